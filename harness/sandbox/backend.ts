// The interface between `ablate` and a kind of sandbox, built in or a user's. A back end only starts a bash in a new,
// isolated place. Commands, files and checkpoints all work through that bash's input and output.
// Every method may be asynchronous, except `expect` and `writableLayer`.
import type { Readable, Writable } from "node:stream";
import type { EnvironmentSpec, LimitName } from "./sandbox.ts";
import type { ResourceLimits, SandboxSettings } from "./settings.ts";
import type { Sidecars } from "./sidecars.ts";

type Awaitable<T> = T | Promise<T>;

/** Called once in each process that runs sandboxes. It throws `BackendUnavailable` if this machine cannot run any. */
export type BackendFactory<Options = Record<string, unknown>> = (
  context: BackendContext,
  options: Options,
) => Awaitable<SandboxBackend>;

export interface BackendContext {
  settings: SandboxSettings;
  /** The limits for a task, after the grid's own. */
  limits(spec: EnvironmentSpec): ResourceLimits;
  /** The grid's folder. On a queue's worker, a folder with copies of the grid's code. */
  baseDir: string;
  /** Host folders that a sandbox must never show. */
  hidden: string[];
  scratch: {
    /** A path that nothing uses yet. What is put there is removed at the end, or by the next start after a crash. */
    path(): string;
    /** The folder of those paths. Its name starts with this process's PID. */
    own: string;
    /** Its parent, which is the same for every process of the run on this machine. */
    shared: string;
    /** Whether an earlier process of the run died without cleaning up. */
    crashed: boolean;
  };
  /** Tells the user something, once however often it is called with that text. */
  notify(text: string): void;
}

export class BackendUnavailable extends Error {
  override name = "BackendUnavailable";
}

export interface SandboxBackend {
  /** Gets ready to start a task's sandboxes, as by pulling its image. */
  prepare(spec: EnvironmentSpec, signal?: AbortSignal): Awaitable<PreparedTask>;
  /** Why it cannot run this task, if it cannot. A run asks about every task before it spends anything. */
  whyNot?(spec: EnvironmentSpec): Awaitable<string | undefined>;
  /** Whether it shows all of `mountsOf(spec)` in its sandboxes. Other agents need that. */
  canMount?: boolean;
  /** Whether its shells have `startSidecars` where the task has `sidecars`. */
  canRunSidecars?: boolean;
  /** Says that the task will be prepared later. */
  expect?(spec: EnvironmentSpec): void;
  /** Called last, when every sandbox has been closed. */
  close?(): unknown;
}

/** An image's `Config`, as the OCI image format names it. */
export interface ImageConfig {
  User?: string;
  WorkingDir?: string;
  Entrypoint?: string[] | null;
  Volumes?: Record<string, unknown> | null;
  /** Its times are nanoseconds. */
  Healthcheck?: { Test?: string[]; Interval?: number; Timeout?: number; StartPeriod?: number; Retries?: number } | null;
}

export interface PreparedTask {
  /**
   * Starts a new sandbox, with the same files each time. `home` names the cohort that it is for. One that is
   * `untouched` only shows what the image holds, and needs no sidecars.
   */
  start(home: string, untouched?: boolean): Awaitable<Shell>;
  /** Required if the task names an image. */
  image?: { name: string; id: string; platform: string; config?: ImageConfig };
  /** The limits that it enforces. The run records the others as unenforced. */
  enforces?: LimitName[];
  /** Root is its only user, so a task's `user` is ignored. */
  singleUser?: boolean;
  /** Sandboxes of one `home` live at one host path, so only one may be open at a time. */
  takesTurns?: boolean;
  /** Called when a sandbox did not start. If it resolves to true, the start is tried once more. */
  recover?(): Promise<boolean>;
  /** Called once, when the task and all of its sandboxes are done with. */
  release?(): unknown;
}

/** A program for us to run, whose input and output are those of the sandbox's bash. By default it gets only `PATH`. */
export interface ShellProgram {
  argv: string[];
  env?: NodeJS.ProcessEnv;
}

/** The input and output of a bash that is running already, perhaps on another machine. */
export interface ShellStreams {
  stdin: Writable;
  stdout: Readable;
  /** Quoted in the error if the sandbox dies. */
  stderr?: Readable;
}

/** A bash with no terminal. It runs as root and as process 1, with files of its own, and ends when its input does. */
export type Shell = (ShellProgram | ShellStreams) & {
  /** Frees what the sandbox took. `exited` says whether the program is known to have ended cleanly. */
  close?(exited: boolean): unknown;
  /** Called once the bash answers, before any command. */
  ready?(): unknown;
  /** Called after `ready`. It resolves once the task's sidecars are ready. */
  startSidecars?(): Promise<Sidecars>;
  /** More lines for /etc/hosts. */
  hosts?: string;
  /** Shell lines that run once, at the start. */
  setup?: string;
  /** Shell lines that run before each command, in its process. */
  beforeCommand?: string;
  /** The path of ripgrep in the sandbox, which makes searches quicker. */
  ripgrep?: string;
  /** The host folder of an overlay's writable layer, which makes checkpoints quicker. It gets `/proc/self/mountinfo`. */
  writableLayer?(mountinfo: string): string | undefined;
  /** For a sandbox with no image: the new host folder that is its `/`, and holds nothing but mount points. */
  rootFolder?: string;
  /** Set only by `local`, whose bash runs on the host and works under `rootFolder`. */
  unisolated?: {
    /** A folder for the channel's own files. */
    control: string;
    /** Shell lines that end every job. */
    onClose: string;
    /** The processes that jobs have left, given the process groups that may still have members. */
    survivors(groups: Set<number>): number[];
  };
};
