import type { Grade, Note, StepScore } from "../../harness/effects.ts";
import type { Image } from "../../harness/models/messages.ts";
import type { Environment, EnvironmentSpec, Sandbox } from "../../harness/sandbox/sandbox.ts";

/** A variable of the host that a task reads when it runs. */
export interface VariableRequest {
  name: string;
  required: boolean;
}

/** A part of a multi-step task. The agent starts each with no history and with its limits renewed. */
export interface TaskStep {
  name: string;
  instruction: string;
  /** Seconds. */
  timeLimit?: number;
}

/** The name of the custom note with which each step begins. */
export const STEP_NOTE = "task step";

/** What the agent is given at a step, and the notes that mark its start. */
export function atStep(task: TaskBase, index: number): { task: TaskBase; notes: Note[] } {
  const step = task.steps?.[index];
  if (!step) return { task, notes: [] };
  const { name, instruction, timeLimit } = step;
  return {
    task: { ...task, instruction, timeLimit },
    notes: [{ kind: "custom", name: STEP_NOTE, data: { name, instruction } }],
  };
}

/** What every task has, whatever its format. A task is plain data, so it can be sent to a worker. */
export interface TaskBase {
  name: string;
  /** Covers everything that can change an episode or its grade, and no path on this machine. */
  hash: string;
  /** Which labels suit its trajectories. */
  kind: "repair" | "terminal";
  instruction: string;
  images?: Image[];
  environment: EnvironmentSpec;
  /** The folder that typed tools may touch. Default: the working directory. */
  workspace?: string;
  /** Seconds. */
  timeLimit?: number;
  /** Why a restore could change its verdict, where `ablate check` found that. Its arms then run unshared. */
  unrestorable?: string;
  /** Set for a multi-step task, whose `instruction` is then only for readers. */
  steps?: TaskStep[];
  /** The reference solution as a unified diff, where there is one. */
  referencePatch?: string;
  /** The host folder with the task's files. It is hashed, hidden from the agent and copied to workers. */
  folder?: string;
  /** The entries of `folder` that are read after loading. Default: all of it. */
  folderParts?: string[];
  /** A worker must allow each of these before it runs the task. */
  hostVariables?: VariableRequest[];
}

/** A loaded task. It also holds whatever fields its format added. */
export interface Task extends TaskBase {
  /** The name of a built-in format, or a user's file as the grid names it. */
  format: string;
  /** Set for a user's format: the folder that its file name is relative to, and the hash of its source. */
  source?: { baseDir: string; hash: string };
  /** The hash of the files in `folder`. */
  filesHash?: string;
}

export interface GraderErrorDetails {
  /** The row's flag if the agent turns out to be the cause. Default: `grading_failed`. */
  flag?: string | null;
  /** More fields of the grade that the agent then gets. */
  grade?: Partial<Pick<Grade, "reward" | "rewards" | "patch" | "submission" | "flags">>;
  /** Whether the grading got as far as the agent's work, where the format knows. Default: it is measured. */
  reachedWork?: boolean | "unknown";
}

/** Grading gave no verdict. From a format, it leads to a control. From `OpenTask.grade`, the control failed too. */
export class GraderError extends Error {
  override name = "GraderError";
  /** The grader's raw output. */
  readonly log: string;
  readonly details: GraderErrorDetails;

  constructor(message: string, log = "", details: GraderErrorDetails = {}) {
    super(message);
    this.log = log;
    this.details = details;
  }
}

export const logOf = (error: unknown) => (error instanceof GraderError ? error.log : "");

export interface LoadedTasks<T> {
  tasks: T[];
  /** Tasks that cannot run here. They are left out of every arm. */
  refused: { name: string; reason: string }[];
}

/** A task whose images have been pulled or built. */
export interface OpenTask {
  environment: Environment;
  /**
   * May change or close `sandbox`. `again` starts a new one with the agent's work as it was before grading. A failure
   * that the agent's work caused is a flagged grade, so this rejects only for a fault of the task or the machine.
   * Of a multi-step task it grades the step after `earlier`, and leaves `sandbox` open if another step follows.
   */
  grade(
    sandbox: Sandbox,
    home: string,
    signal?: AbortSignal,
    again?: () => Promise<Sandbox>,
    earlier?: StepScore[],
  ): Promise<Grade>;
  /** Where the benchmark grades patches: runs the tests on one, even an empty one. */
  gradePatch?(patch: string, home: string, signal?: AbortSignal): Promise<Grade>;
  /** Runs the reference solution and gives its output, or undefined where the task has none. */
  solve(sandbox: Sandbox, signal?: AbortSignal, step?: number): Promise<string | undefined>;
  release(): Promise<void>;
}

/** The flag of a grade whose tests passed the sandbox's memory limit. */
export const OUT_OF_MEMORY = "out_of_memory";

export function withFlag(grade: Grade, flag: string, applies = true): Grade {
  return applies ? { ...grade, flags: [...new Set([...(grade.flags ?? []), flag])] } : grade;
}

/** The grade of an agent that changed nothing, where a format grades patches. */
export const EMPTY_PATCH: Grade = { resolved: false, reward: 0, log: "", patch: "", flags: ["empty_patch"] };
