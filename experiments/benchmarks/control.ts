import type { Grade } from "../../harness/effects.ts";
import { isDiskFull } from "../../harness/sandbox/disk.ts";
import { SandboxError, SandboxLost } from "../../harness/sandbox/sandbox.ts";
import { messageOf } from "../../util/errors.ts";
import { GraderError, logOf, withFlag } from "./task.ts";

// Decides who caused a grading to give no verdict: the agent's work, or the task and the machine.

/** How often a grading that did not reach the agent's work is repeated before the agent is blamed. */
const RETRIES = 3;

export interface FailedGrading {
  error: unknown;
  /** Whether it got as far as the agent's work. A sandbox that is gone cannot say. */
  reachedWork: boolean | "unknown";
}

export type GradingResult = { grade: Grade } | FailedGrading;

export interface Gradings {
  /** Grades the agent's work. It rejects only for faults that cannot be the agent's, such as a failed start. */
  first(): Promise<GradingResult>;
  /** Grades the same work again. It rejects as `first` does, and where that work is gone. */
  retry(): Promise<GradingResult>;
  /**
   * Grades the task without the agent's work. Undefined means that it gave a verdict. It corrects `failure.reachedWork`
   * if the files that were read turn out to be the task's own.
   */
  control(failure: FailedGrading): Promise<FailedGrading | undefined>;
}

function flagOf(error: unknown): string | null {
  if (isDiskFull(error)) return "disk_full";
  if (error instanceof SandboxError) return "sandbox_broken";
  const flag = error instanceof GraderError ? error.details.flag : undefined;
  return flag === undefined ? "grading_failed" : flag;
}

function agentsFailure({ error }: FailedGrading): Grade {
  const flag = flagOf(error);
  const known = error instanceof GraderError ? error.details.grade : {};
  const grade = { reward: 0, ...known, resolved: false, log: logOf(error) };
  if (!flag) return grade;
  const note = `[${messageOf(error)} Without the agent's work, the grading gives a verdict.]`;
  return withFlag({ ...grade, log: `${grade.log}\n${note}\n` }, flag);
}

/** Rejects if the grading fails without the agent's work too. */
async function requireControl(gradings: Gradings, failure: FailedGrading, tries = 1): Promise<void> {
  const control = await gradings.control(failure);
  if (!control) return;
  const { error, reachedWork } = control;
  // A control that was cut short says nothing, and giving up would let a resume grade the agent's work again.
  const cutShort =
    error instanceof SandboxLost || isDiskFull(error) || (failure.reachedWork === true && reachedWork === false);
  if (cutShort && tries <= RETRIES) return requireControl(gradings, failure, tries + 1);
  const [own, controls] = [messageOf(failure.error), messageOf(error)];
  const message = `${own} It fails without the agent's work too${own === controls ? "." : `: ${controls}`}`;
  if (error instanceof SandboxError) throw new SandboxError(message);
  throw new GraderError(message, logOf(failure.error) || logOf(error));
}

async function findCause(gradings: Gradings, first: FailedGrading): Promise<Grade> {
  await requireControl(gradings, first);
  // The first grading that reaches the agent's work is final.
  if (first.reachedWork === true) return agentsFailure(first);

  // After a failure of unknown reach, one good retry could be a flaky program's luck. All of them must be clean.
  let unexplained = first.reachedWork === "unknown" ? 1 : 0;
  let verdict: Grade | undefined;
  let last = first;
  for (let retries = 0; retries < RETRIES && unexplained < 2; retries++) {
    const result = await gradings.retry();
    if ("grade" in result) {
      if (unexplained === 0) return result.grade;
      verdict ??= result.grade;
      continue;
    }
    last = result;
    if (result.reachedWork === "unknown") unexplained++;
    if (result.reachedWork === true) break;
  }
  if (verdict && unexplained < 2) return verdict;
  // An outage may have begun after the first control.
  await requireControl(gradings, last);
  return agentsFailure(last);
}

/** A verdict, or a flagged failure where the agent's work kept the grading from giving one. Otherwise it rejects. */
export async function gradeWithControl(gradings: Gradings): Promise<Grade> {
  const first = await gradings.first();
  if ("grade" in first) return first.grade;
  return findCause(gradings, first);
}
