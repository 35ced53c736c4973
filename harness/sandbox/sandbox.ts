import type { ImageSource, Sidecars, SidecarsSpec } from "./sidecars.ts";

/** A built-in kind, such as `podman`, or the file of a user's back end. */
export type SandboxKind = string;

export type Network = "public" | "none";

/** A limit, by its key in a grid's `sandbox`. */
export type LimitName = "cpus" | "memory_mb" | "processes";

/** What a task needs of its sandbox. Plain data. */
export interface EnvironmentSpec {
  /** Without an image, the sandbox is the host's programs or the default image. */
  image?: ImageSource;
  /** Containers that run beside it. No checkpoint holds their state. */
  sidecars?: SidecarsSpec;
  /** A host folder whose contents are copied into the working directory. */
  files?: string;
  /** Host folders or files to show read-only, each under a name. `SandboxProvider.prepare` says where they appear. */
  mounts?: Record<string, string>;
  /** A Unix socket on the host that commands may connect to, even without a network. */
  hostSocket?: string;
  /** Default: the image's own, else `/app`. */
  workdir?: string;
  /** A name or uid. Default: the image's own. */
  user?: string;
  env: Record<string, string>;
  /** Shell lines that run before every command, such as activating conda. */
  prelude?: string;
  network: Network;
  cpus?: number;
  memoryMb?: number;
  /** The deadline for pulling or building the image. */
  buildSeconds: number;
  healthcheck?: {
    command: string;
    intervalSeconds: number;
    timeoutSeconds: number;
    startPeriodSeconds: number;
    startIntervalSeconds: number;
    retries: number;
  };
}

/** Where a sandbox's commands find the `mounts` and `hostSocket` of its spec. */
export interface MountPaths {
  mounts: Record<string, string>;
  hostSocket?: string;
}

export interface RunOptions {
  /** Default: 600. */
  timeoutSeconds?: number;
  /** Absolute, or relative to the working directory. */
  cwd?: string;
  env?: Record<string, string>;
  /** Default: the environment's user. */
  user?: string;
  /** Skips the environment's prelude. */
  bare?: boolean;
  /** Output past this keeps its head and tail. Default: 1 MiB. */
  maxBytes?: number;
  /** Kills the command, as a timeout does. */
  signal?: AbortSignal;
}

export interface RunResult {
  exitCode: number;
  /** Both streams in order, or their first part if `cut` is set. */
  output: Buffer;
  cut?: { omittedBytes: number; tail: Buffer };
  timedOut: boolean;
  /** The kernel killed a process for passing the memory limit. */
  outOfMemory?: boolean;
}

/** Paths are absolute, or relative to the working directory. Read-only calls may overlap. */
export interface Sandbox {
  readonly workdir: string;
  /** Where the task's `/tests`, `/solution` and `/logs` are: "" everywhere but under `local`. */
  readonly root: string;
  readonly sidecars?: Sidecars;
  /** Runs `command` in a fresh bash with no input. Jobs that it leaves behind live until `close`. */
  run(command: string, options?: RunOptions): Promise<RunResult>;
  /** Rejects with `FileError`, also for a file over `maxBytes`, which is 64 MiB by default. */
  read(path: string, maxBytes?: number): Promise<Buffer>;
  /** Makes parent folders, and keeps an existing file's mode. Rejects with `FileError`. */
  write(path: string, content: Uint8Array | string): Promise<void>;
  /** Replaces the folder `path` with a copy of a host folder. */
  upload(hostFolder: string, path: string): Promise<void>;
  /** The path in the sandbox of a static Linux or native host program that we bring along, if it can run there. */
  program(name: "rg"): Promise<string | undefined>;
  /** Whether a command left a process alive. No checkpoint can hold one. */
  hasLiveProcess(): Promise<boolean>;
  /** `hasKernelState` says that it left something else that none can, such as a port that is still taken. */
  readonly state?: { hasKernelState: boolean };
  /** Stores the files as they are now. No command may run meanwhile. Rejects with `CheckpointError`. */
  checkpoint(store: ObjectStore): Promise<Checkpoint>;
  close(): Promise<void>;
}

/** Holds bytes under the hash of their content. Its methods throw `CheckpointError`. */
export interface ObjectStore {
  put(content: Uint8Array): string;
  get(id: string): Buffer;
  has(id: string): boolean;
  /** How many more bytes it may take. */
  room(): number;
}

export interface Checkpoint {
  id: string;
  /** Why a restore would lack some of the sandbox's state, such as "a process is alive". */
  omits?: string;
}

/** A task's environment, with its image at hand. */
export interface Environment {
  readonly kind: SandboxKind;
  readonly image?: { name: string; id: string; platform: string };
  /** The limits that were asked for, and that this machine cannot enforce. */
  readonly unenforced?: LimitName[];
  /** Where commands find the mounts of its spec. */
  readonly paths?: MountPaths;
  /** Sandboxes of one `home` live at one path, so only one may be open at a time. */
  readonly takesTurns: boolean;
  /** `home` names a cohort: the same name always gives the same paths. */
  start(home: string): Promise<Sandbox>;
  /** A new sandbox with a checkpoint's files, in which nothing has run. Rejects with `CheckpointError`. */
  restore(home: string, store: ObjectStore, id: string): Promise<Sandbox>;
  /** Lets the image go once nothing else needs it. */
  release(): Promise<void>;
}

export interface SandboxProvider {
  /**
   * The kind that would run `spec`. Throws a `UsageError` that says what to install when none can.
   * Ask about every task first: an image that is still to be used is the last to be removed.
   */
  kindFor(spec: EnvironmentSpec): Promise<SandboxKind>;
  /** Pulls or builds each image once, however many callers ask. Rejects with `SandboxError`. */
  prepare(spec: EnvironmentSpec, signal?: AbortSignal): Promise<Environment & { readonly paths: MountPaths }>;
  /** An unused path in the run's temporary folder on this machine. */
  temporaryPath(): Promise<string>;
  /** Removes everything that this run made. */
  close(): Promise<void>;
}

/** A fault of infrastructure, unless a control shows that the agent caused it. */
export class SandboxError extends Error {
  override name = "SandboxError";
}

/** The sandbox died. The episode can go on in a new one. */
export class SandboxLost extends SandboxError {
  override name = "SandboxLost";
  /** How long it had run, and for how long of that it had lately printed nothing. */
  seconds?: { alive: number; silent: number };
}

/** The sandbox is there, and can no longer start a shell. */
export class SandboxBroken extends SandboxError {
  override name = "SandboxBroken";
}

/** A checkpoint could not be taken or restored. The sandbox that it was taken of is unharmed. */
export class CheckpointError extends SandboxError {
  override name = "CheckpointError";
}

export type FileProblem = "missing" | "not_a_file" | "too_large" | "denied" | "failed";

/** An ordinary refusal by the sandbox's file system, which the agent is told about. */
export class FileError extends Error {
  override name = "FileError";
  readonly problem: FileProblem;

  constructor(problem: FileProblem, message: string) {
    super(message);
    this.problem = problem;
  }
}
