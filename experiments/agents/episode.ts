import { type Grade, type GradeResult, gradeAfter, type ToolResult } from "../../harness/effects.ts";
import { isDiskFull } from "../../harness/sandbox/disk.ts";
import { CheckpointError } from "../../harness/sandbox/sandbox.ts";
import { Failure, messageOf } from "../../util/errors.ts";
import { atStep, GraderError } from "../benchmarks/task.ts";
import { type AgentFault, isHalt, isSandboxFault, SandboxFaults } from "../cohort/faults.ts";
import { isSandboxStep, rootPath } from "../cohort/path.ts";
import { performGrade } from "../cohort/perform.ts";
import { usablePaths } from "../cohort/resume.ts";
import type { CohortContext } from "../cohort/services.ts";
import { stopOfSteps } from "../cohort/stepper.ts";
import { Workspace } from "../cohort/workspace.ts";
import { type ArmPath, emptyPath, extendPaths } from "../journal/paths.ts";
import type { Journal, StepRecord } from "../journal/records.ts";
import { AGENT_AT_WORK, type AgentExit, runAttempt, TimedOutWaiting } from "./attempt.ts";
import type { AgentEpisodeSpec } from "./episode-spec.ts";
import { Recorder } from "./recorder.ts";
import { RecordedReplies, type Replies } from "./replies.ts";

/** An agent that times out this often in a row while it waits for its model cannot run under these settings. */
const MAX_TIMEOUTS = 3;
/** A sandbox that fails this often in one episode, and never in a replay, is too unreliable for it. */
const MAX_UNEXPLAINED_FAULTS = 3;

function endingIn({ effect, result }: StepRecord): AgentExit | undefined {
  const isAgent = effect.kind === "tool" && effect.operation === AGENT_AT_WORK.operation;
  return isAgent ? ((result as ToolResult).data as AgentExit | undefined) : undefined;
}

/**
 * Takes another agent's episode from wherever the journal left it to its end. Its process cannot be saved, so an
 * episode that was cut off starts again, unless the agent had finished and its files were saved.
 */
class AgentEpisode {
  readonly #spec: AgentEpisodeSpec;
  readonly #context: CohortContext;
  readonly #journal: Journal;
  readonly #path: ArmPath;
  readonly #arms: string[];
  #recorder: Recorder;
  #unexplainedFaults = 0;

  constructor(spec: AgentEpisodeSpec, context: CohortContext) {
    const { journal } = context.services;
    const paths = new Map([[spec.config, usablePaths(context).get(spec.config) ?? emptyPath()]]);
    this.#spec = spec;
    this.#arms = [spec.config];
    this.#path = paths.get(spec.config) as ArmPath;
    this.#journal = {
      records: journal.records,
      append(record) {
        extendPaths(paths, record);
        return journal.append(record);
      },
    };
    this.#context = { ...context, services: { ...context.services, journal: this.#journal } };
    this.#recorder = this.#newRecorder();
  }

  /** Set once the agent has finished. */
  get ending(): AgentExit | undefined {
    return this.#path.steps.slice(-2).map(endingIn).find(Boolean);
  }

  async run(): Promise<void> {
    const { cohort, services, task } = this.#context;
    const faults = new SandboxFaults(() => task.environment.start(cohort.id), services.signal);
    for (let timeouts = 0; ; ) {
      const replies = new RecordedReplies();
      try {
        return await faults.attempt(() => this.#runOnce(replies));
      } catch (error) {
        services.signal.throwIfAborted();
        if (error instanceof TimedOutWaiting) {
          if (++timeouts < MAX_TIMEOUTS) continue;
          throw new Failure(
            `The agent gave up ${MAX_TIMEOUTS} times on a reply that an outage or a queue held back. ` +
              "Raise its timeouts, or lower --concurrency.",
          );
        }
        if (!isSandboxFault(error)) throw error;
        const fault = await this.#judge(error, faults, replies);
        if (!fault) continue;
        const grade = { resolved: false, reward: 0, log: fault.reason, flags: [fault.flag] };
        return this.#end(this.ending?.stop ?? fault.flag, grade);
      }
    }
  }

  /**
   * Starting again would draw new replies, which is a second chance if the old ones broke the sandbox. So the agent is
   * first given those again, as our loop repeats its step. Nothing of that is recorded, and no model is called.
   */
  async #judge(error: unknown, faults: SandboxFaults, replies: RecordedReplies): Promise<AgentFault | undefined> {
    const { services } = this.#context;
    const replay = replies.replays();
    const journal = { records: [], append: async () => {} };
    const unrecorded = { ...this.#context, services: { ...services, journal } };
    for (let latest = error; ; ) {
      const fault = await faults.judge(latest);
      if (fault && replies.isEmpty && !this.ending)
        throw new Failure(`The sandbox failed before the model had replied. ${messageOf(latest)}`);
      if (fault || replies.isEmpty) return fault;
      const control = new AgentEpisode(this.#spec, unrecorded);
      latest = await faults.attempt(() => control.#runOnce(replay())).catch((again: unknown) => again);
      services.signal.throwIfAborted();
      if (!isSandboxFault(latest)) break;
    }
    // The replay has cleared the agent, so these faults must not add up to a failure of its own.
    faults.clear();
    if (++this.#unexplainedFaults < MAX_UNEXPLAINED_FAULTS) return undefined;
    throw new Failure(
      `The sandbox failed ${MAX_UNEXPLAINED_FAULTS} times, and the same replies did not make it fail again. ${messageOf(error)}`,
    );
  }

  async #runOnce(replies: Replies): Promise<void> {
    const { cohort, task } = this.#context;
    const workspace = new Workspace(this.#context, new Map(this.#path.checkpoints));
    try {
      if (!(await this.#restoreFinished(workspace))) {
        const [first] = this.#path.steps;
        if (first) await this.#journal.append({ type: "rewind", arms: this.#arms, from: first.id });
        this.#recorder = this.#newRecorder();
        workspace.attach(await task.environment.start(cohort.id));
        await workspace.checkpoint({ arms: this.#arms, step: cohort.id });
        await this.#attempt(workspace, 0, replies);
      }
      let result = this.#recordedGrade() ?? (await this.#grade(workspace));
      while (result.continues) {
        await workspace.checkpoint({ arms: this.#arms, step: this.#recorder.path.sandboxStep });
        await this.#attempt(workspace, result.steps?.length ?? 0, replies);
        result = await this.#grade(workspace);
      }
      const endings = this.#path.steps.flatMap((step) => endingIn(step) ?? []);
      const stop = stopOfSteps(endings.map((ending) => ending.stop));
      const { sandboxStep } = this.#recorder.path;
      const { seconds: _, ...grade } = result;
      const all = [...(grade.flags ?? []), ...new Set(endings.flatMap(({ flags }) => flags))];
      await this.#end(stop, all.length > 0 ? { ...grade, flags: all } : grade, workspace.diff(cohort.id, sandboxStep));
    } finally {
      await workspace.close();
    }
  }

  async #attempt(workspace: Workspace, step: number, replies: Replies): Promise<void> {
    const { task, notes } = atStep(this.#spec.setup.task, step);
    for (const note of notes) this.#recorder.note(note);
    const spec = { ...this.#spec, setup: { ...this.#spec.setup, task } };
    await runAttempt({ spec, context: this.#context, recorder: this.#recorder, workspace, replies });
  }

  /** An agent that has finished is never run again only because its grading was cut off. */
  async #restoreFinished(workspace: Workspace): Promise<boolean> {
    const { cohort, task } = this.#context;
    const { store } = workspace;
    if (!this.ending) return false;
    this.#recorder = this.#newRecorder();
    const graded = this.#recordedGrade();
    if (graded && !graded.continues) return true;
    const checkpoint = this.#path.checkpoints.get(this.#recorder.path.sandboxStep);
    if (!checkpoint?.whole || !store) return false;
    try {
      workspace.attach(await task.environment.restore(cohort.id, store, checkpoint.id), checkpoint.id);
    } catch (error) {
      if (error instanceof CheckpointError) return false;
      throw error;
    }
    const restore = { cause: "interruption", checkpoint: checkpoint.id, replayed: 0 } as const;
    await this.#journal.append({ type: "restore", arms: this.#arms, ...restore });
    return true;
  }

  #recordedGrade(): GradeResult | undefined {
    const last = this.#path.steps.at(-1);
    return last?.effect.kind === "grade" ? (last.result as GradeResult) : undefined;
  }

  async #grade(workspace: Workspace): Promise<GradeResult> {
    const { id, omits } = await workspace.checkpoint({ arms: this.#arms, step: this.#recorder.path.sandboxStep });
    const previous = this.#path.steps.findLast(({ effect }) => effect.kind === "grade");
    const effect = gradeAfter(previous?.result as GradeResult | undefined);
    const { value } = await workspace.use(true, (sandbox) =>
      performGrade(effect, sandbox, omits ? undefined : id, this.#context),
    );
    await this.#recorder.record(effect, value);
    return value;
  }

  async #end(stop: string, grade: Grade, diff?: string): Promise<void> {
    const before = this.#recorder.takeNotes();
    await this.#journal.append({ type: "end", arms: this.#arms, before, status: "scored", stop, grade, diff });
  }

  /** It stands after the arm's recorded steps. */
  #newRecorder(): Recorder {
    const { steps, givenUp } = this.#path;
    const root = rootPath(this.#context.cohort.id, givenUp.length);
    const sandboxStep = steps.findLast((step) => step.effect.kind === "tool" || isSandboxStep(step))?.id ?? root.step;
    return new Recorder(this.#journal, this.#spec.config, {
      ...root,
      step: steps.at(-1)?.id ?? root.step,
      sandboxStep,
    });
  }
}

/** Runs an episode in the slot that the caller holds. Throws what keeps it pending, and records any other error. */
export async function runAgentEpisode(spec: AgentEpisodeSpec, context: CohortContext): Promise<void> {
  const { journal, signal } = context.services;
  const episode = new AgentEpisode(spec, context);
  try {
    await episode.run();
  } catch (error) {
    if (signal.aborted || isHalt(error) || isDiskFull(error)) throw error;
    const log = error instanceof GraderError ? error.log : undefined;
    const stop = episode.ending?.stop;
    await journal.append({ type: "end", arms: [spec.config], status: "error", error: messageOf(error), log, stop });
  }
}
