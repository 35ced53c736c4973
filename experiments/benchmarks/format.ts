import type { z } from "zod";
import type { Grade } from "../../harness/effects.ts";
import type { Environment, EnvironmentSpec, Sandbox, SandboxProvider } from "../../harness/sandbox/sandbox.ts";
import type { ParsedEpisode } from "../trajectories/parsed.ts";
import type { LoadedTasks, TaskBase } from "./task.ts";

// The interface of a benchmark format, for the built-in ones and for users' files alike.

/** A task as a format describes it. A format may add fields of its own, which must be JSON values. */
export interface TaskDefinition extends Partial<Omit<TaskBase, "hash" | "environment">> {
  name: string;
  instruction: string;
  /** Leaves it out unless the benchmark's `tasks` matches it, as suits an example. */
  onlyIfNamed?: boolean;
  /** Default: no image, no variables and no network. */
  environment?: Partial<EnvironmentSpec>;
}

/** A format's own task, with the defaults filled in. */
export type FormatTask<T> = T & TaskBase;

/** One entry of a grid's `benchmarks`. */
export interface TaskSource<Options> {
  /** Absolute, and it exists. Without a `path` in the grid it is `defaultPath`, or else the grid's folder. */
  path: string;
  options: Options;
  /** Scale the tests' own time limit by this. `timeLimit` and `environment.buildSeconds` are scaled for you. */
  timeoutMultiplier: number;
}

export interface OpenContext {
  /** Pulls or builds the image of a further environment. It is released with the task. */
  prepare(spec: EnvironmentSpec): Promise<Environment>;
  /** The same object for all tasks of one run in one process, so it can key a cache. */
  provider: SandboxProvider;
}

export interface GradeContext {
  signal?: AbortSignal;
  /** Set while the reference solution is graded to find the cause of a failure. Do not answer from a cache then. */
  isControl: boolean;
  /**
   * Closes the agent's sandbox, and grades in a new one. `copyIn` puts the agent's work there. Both may be called
   * again, in another sandbox, if the first grading fails before it reaches that work.
   */
  inNewSandbox(
    environment: Environment,
    test: (sandbox: Sandbox) => Promise<Grade>,
    copyIn?: (sandbox: Sandbox) => Promise<void>,
  ): Promise<Grade>;
  /** Calls `use` on a new sandbox in which the reference solution, if there is one, has run. */
  onReference<R>(use: (sandbox: Sandbox) => Promise<R>): Promise<R>;
  /** Whether the agent made files or services, and the grading has so far used none of them. */
  workIsUnused(): Promise<boolean>;
}

/** How one task is set up, solved and graded. */
export interface Grader {
  /** Replaces the task's `environment`, to add what must not be stored, such as a key. */
  environment?: EnvironmentSpec;
  /** Runs in each new sandbox before the agent sees it. */
  setUp?(sandbox: Sandbox): Promise<void>;
  /** Runs the reference solution. It may return that solution's output. */
  solve?(sandbox: Sandbox, signal?: AbortSignal): Promise<unknown>;
  /** Grades what is in the sandbox. Throw where there is no verdict, and a control will decide who caused that. */
  grade(sandbox: Sandbox, context: GradeContext): Promise<Grade>;
  /** For a format whose grades hold a `patch`: grades one without the agent's sandbox. */
  gradePatch?(patch: string, context: GradeContext): Promise<Grade>;
  /** For a task with `steps`. It replaces `solve` and `grade`, and `setUp` must ready the first step. */
  steps?: TaskSteps;
}

/** One step. Its grade must hold `rewards`, or no step follows it. */
export interface StepGrader extends Pick<Grader, "solve" | "grade"> {
  name: string;
  /** Readies the sandbox for this step. It throws a `GraderError` if it cannot, and a control finds the cause. */
  setUp(sandbox: Sandbox, signal?: AbortSignal): Promise<void>;
  /** Removes this step's tests and their output, before the next step. */
  cleanUp(sandbox: Sandbox, signal?: AbortSignal): Promise<void>;
  allowsNext(rewards: Record<string, number>): boolean;
}

export interface TaskSteps {
  graders: StepGrader[];
  /** The task's reward, from those of the steps that were reached. */
  combine(rewards: Record<string, number>[]): Pick<Grade, "reward" | "resolved">;
}

/** Judges a stored log again, and runs nothing. */
export type LogJudge = (graded: { log: string; patch: string }) => Grade;

/** An episode that has a grade, for `ablate export`. */
export interface GradedEpisode {
  benchmark: string;
  model: string;
  /** The config's id and its label. */
  config: string;
  label: string;
  task: string;
  trial: number;
  grade: Grade;
  /** Names that are safe in a path: one for the config and trial, and one for the task. */
  names: { folder: string; task: string };
}

export type ExportedFile = [path: string, content: string | Uint8Array];

/** A patch that any tool made for a task. */
export interface Prediction {
  task: string;
  patch: string;
}

/** The flags by which `ablate grade` is given a benchmark without a grid. */
export interface DatasetFlags {
  dataset: string;
  image?: string;
  network?: "public" | "none";
}

/** An `ablate import` that is under way. */
export interface ImportScan {
  /** Those that were found so far, by any reader. A reader adds its own. */
  readonly episodes: ParsedEpisode[];
  /** False where the path was reached before, by a link or by another argument. */
  visit(path: string): boolean;
  /** Tells the user what was left out or assumed, as "2 NOUNs WHAT: a, b". It says nothing if there are no items. */
  note(items: string[], noun: string, what: string): void;
}

/** Reads what a benchmark's own runner or grader wrote. */
export interface ResultsReader {
  /** Gets each JSON file. Returns whether it was one of this format's. */
  readJson(file: string, data: unknown): boolean;
  /** Gets each folder before its files. Returns true if nothing more in it should be read. */
  readFolder?(folder: string): boolean;
  /** The folder to read in place of a file that the user named. */
  folderOf?(file: string): string | undefined;
  /** Is called after the last file, when grades can be matched with trajectories. */
  finish?(): void;
}

export interface BenchmarkFormat<T extends TaskDefinition = TaskDefinition, Options = unknown> {
  /** Checks the benchmark's `options`. A format without it takes none. */
  options?: z.ZodType<Options>;
  /** What is wrong with giving this `path`, or with giving none. */
  checkPath?(path: string | undefined, options: Options): string | undefined;
  /** Where the data is when the grid gives no `path`. */
  defaultPath?(options: Options): string;
  /** Puts the data at `defaultPath`. It is called only when nothing is there. */
  download?(options: Options): Promise<void>;
  load(source: TaskSource<Options>): T[] | LoadedTasks<T> | Promise<T[] | LoadedTasks<T>>;
  open(task: FormatTask<T>, context: OpenContext): Grader | Promise<Grader>;
  /** For `ablate grade`: a judge for each task, by name. */
  logJudges?(source: TaskSource<Options>): Promise<Map<string, LogJudge>>;
  /** For `ablate grade FILE`: reads the patches that another tool made. */
  readPredictions?(file: string): Prediction[] | Promise<Prediction[]>;
  /** For `ablate grade --dataset`: what the flags stand for. Default: the dataset is the `path`. */
  fromFlags?(flags: DatasetFlags): { path?: string; options?: Record<string, unknown> };
  /** For `ablate import --dataset`: the reference patch of each task, by name. Default: those that `load` gives. */
  referencePatches?(path: string): Promise<Map<string, string | undefined>>;
  /** For `ablate import`: the benchmark and kind of a task, where its name shows that it is one of this format's. */
  recognize?(task: string): { benchmark: string; kind: TaskBase["kind"] } | undefined;
  /** For `ablate import`: what the benchmark's own tools write, by its name in messages, and its reader. */
  results?: { title: string; open(scan: ImportScan): ResultsReader | Promise<ResultsReader> };
  /** For `ablate export`: the files that the benchmark's own tools take. Their paths are relative. */
  exportFiles?(episodes: Iterable<GradedEpisode>): Iterable<ExportedFile>;
}

/** Returns its argument. It lets TypeScript infer the types of the tasks and options. */
export function defineFormat<T extends TaskDefinition, Options = unknown>(
  format: BenchmarkFormat<T, Options>,
): BenchmarkFormat<T, Options> {
  return format;
}
