import { misspeltField } from "../../harness/config/fields.ts";
import type { Grade } from "../../harness/effects.ts";
import {
  type Environment,
  type EnvironmentSpec,
  SandboxError,
  type SandboxProvider,
} from "../../harness/sandbox/sandbox.ts";
import { UsageError } from "../../util/errors.ts";
import { isRecord } from "../../util/json.ts";
import { gradeWithControl } from "./control.ts";
import type { Grader } from "./format.ts";
import { SandboxGradings, type Work } from "./gradings.ts";
import { loadFormat } from "./load-format.ts";
import { StepGrading } from "./steps.ts";
import { GraderError, type OpenTask, type Task } from "./task.ts";

const GRADER_FIELDS: (keyof Grader)[] = ["environment", "setUp", "solve", "grade", "gradePatch", "steps"];

function withSetUp(environment: Environment, grader: Grader): Environment {
  if (!grader.setUp) return environment;
  return {
    ...environment,
    async start(home) {
      const sandbox = await environment.start(home);
      try {
        await grader.setUp?.(sandbox);
        return sandbox;
      } catch (error) {
        await sandbox.close();
        throw error instanceof GraderError ? new SandboxError(error.message) : error;
      }
    },
  };
}

/** A user's format is not type-checked, and a grade with no verdict must not be stored as a failure. */
function checkGrade(grade: Grade, format: string): Grade {
  if (
    isRecord(grade) &&
    typeof grade.resolved === "boolean" &&
    Number.isFinite(grade.reward) &&
    typeof grade.log === "string" &&
    Array.isArray(grade.flags ?? [])
  )
    return grade;
  throw new UsageError(
    `${format}: grade must return { resolved: true or false, reward: a number, log: text }, and any flags as a list.`,
  );
}

async function formatOf({ format: name, source }: Task) {
  const { format, sourceHash } = await loadFormat(name, source?.baseDir ?? ".");
  if (sourceHash !== source?.hash) {
    throw new UsageError(`${name} has changed since its tasks were loaded. Start the run again.`);
  }
  return format;
}

/** Pulls or builds the task's images, and puts its format's grader under the control. */
export async function openTask(task: Task, provider: SandboxProvider, signal?: AbortSignal): Promise<OpenTask> {
  const prepared: Environment[] = [];
  const prepare = async (spec: EnvironmentSpec) => {
    const environment = await provider.prepare(spec, signal);
    prepared.push(environment);
    return environment;
  };
  const release = async () => {
    for (const environment of prepared.splice(0)) await environment.release();
  };
  try {
    const grader = await (await formatOf(task)).open(task, { prepare, provider });
    if (typeof grader?.grade !== "function")
      throw new UsageError(`${task.format}: open must return an object with the function grade.`);
    const misspelt = task.source && misspeltField(grader, GRADER_FIELDS);
    if (misspelt) throw new UsageError(`${task.format}: in what open returns, ${misspelt}`);
    const environment = withSetUp(await prepare(grader.environment ?? task.environment), grader);
    const grade = async (work: Work, home: string, signal?: AbortSignal) => {
      const setup = { grader, environment, referencePatch: task.referencePatch, home, signal };
      return checkGrade(await gradeWithControl(new SandboxGradings(setup, work)), task.format);
    };
    return {
      environment,
      grade: (sandbox, home, signal, again, earlier = []) =>
        grader.steps
          ? new StepGrading(grader.steps, environment, home, signal).grade({ sandbox, again }, earlier)
          : grade({ sandbox, again }, home, signal),
      gradePatch: grader.gradePatch && ((patch, home, signal) => grade({ patch }, home, signal)),
      async solve(sandbox, signal, step = 0) {
        const solver = grader.steps?.graders[step] ?? grader;
        if (!solver.solve) return undefined;
        const output = await solver.solve(sandbox, signal);
        return typeof output === "string" ? output : "";
      },
      release,
    };
  } catch (error) {
    await release();
    throw error;
  }
}
