import { posix } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Disk, DiskFull, DiskUse } from "../disk.ts";
import {
  type Checkpoint,
  CheckpointError,
  type EnvironmentSpec,
  FileError,
  type FileProblem,
  type ObjectStore,
  type RunOptions,
  type RunResult,
  type Sandbox,
  SandboxBroken,
  SandboxError,
  type SandboxLost,
} from "../sandbox.ts";
import type { Sidecars } from "../sidecars.ts";
import type { Channel, Job, SandboxState } from "./channel.ts";
import { BoundedOutput } from "./output.ts";
import { quote } from "./server.ts";
import { mayUseSubshell } from "./subshell.ts";

const MAX_OUTPUT_BYTES = 2 ** 20;
const MAX_FILE_BYTES = 2 ** 26;
const COMMAND_SECONDS = 600;
/** Linux refuses a single argument of 128 KiB. */
const MAX_ARGUMENT_BYTES = 100_000;
const SCRIPT_SECONDS = 1800;
/** A script lists some millions of files at most. */
const MAX_SCRIPT_BYTES = 2 ** 29;
const DISK_WATCH_MS = 100;
/** What a shell exits with when it cannot start a program, or itself. */
const CANNOT_START = [126, 127];
/** The command travels in a variable, so that `pgrep -f` and `pkill -f` cannot match the shell that runs it. */
const RUN_COMMAND = 'export -n _command; eval "$_command"';

const PROBLEMS: Record<number, [FileProblem, string]> = {
  70: ["missing", "does not exist"],
  71: ["not_a_file", "is not a regular file"],
  72: ["denied", "may not be read"],
};

/** What differs between kinds of sandbox, once a channel is open. */
export interface SandboxConnection {
  channel: Channel;
  control: string;
  workdir: string;
  root: string;
  disk: Disk;
  rg?: string;
  sidecars?: Sidecars;
  /** Where there are several users: the shell words that start a program as `user`, or as the default one. */
  asUser?(user: string | undefined): string;
  /** `ended` says whether the sandbox went away by itself when its channel closed. */
  dispose(ended: boolean): Promise<void>;
}

type SessionJob = Omit<Job, "onOutput"> & Partial<Job>;

/** A sandbox of any kind: its commands and file operations, as jobs on its channel. */
export class SandboxSession implements Sandbox {
  readonly workdir: string;
  readonly root: string;
  readonly sidecars: Sidecars | undefined;
  /** Absent where the files are someone's own. */
  files?: {
    take(store: ObjectStore): Promise<Checkpoint>;
    diskUse(): Promise<DiskUse>;
    deleteLargeFiles(): Promise<void>;
  };
  #disk: Disk;
  #diskFull?: Promise<DiskFull>;
  #isWriting = false;
  readonly #connection: SandboxConnection;
  readonly #spec: Pick<EnvironmentSpec, "env" | "prelude">;
  #longCommands = 0;
  #rg?: Promise<string | undefined>;
  #closed?: Promise<void>;
  readonly #diskWatch: NodeJS.Timeout;

  constructor(connection: SandboxConnection, spec: Pick<EnvironmentSpec, "env" | "prelude">) {
    this.workdir = connection.workdir;
    this.root = connection.root;
    this.sidecars = connection.sidecars;
    this.#connection = connection;
    this.#spec = spec;
    this.#disk = connection.disk;
    // A runaway command is stopped while the disk, which may hold the journals too, still has some room.
    this.#diskWatch = setInterval(() => {
      const mayWrite = this.#isWriting || connection.channel.hadSurvivors;
      if (mayWrite && this.#disk.isFull()) this.#closeForFullDisk().catch(() => {});
    }, DISK_WATCH_MS).unref();
  }

  /** For a sandbox whose disk is known only once it has started. */
  setDisk(disk: Disk): void {
    this.#disk = disk;
    if (!disk.folder) this.#connection.channel.reportSpace();
  }

  async run(command: string, options: RunOptions = {}): Promise<RunResult> {
    const text = this.#spec.prelude && !options.bare ? `${this.#spec.prelude}\n${command}` : command;
    if (Buffer.byteLength(text) > MAX_ARGUMENT_BYTES) {
      const file = quote(`${this.#connection.control}/command-${this.#longCommands++}`);
      await this.runScript("store a long command", `cat >${file}`, { input: Buffer.from(text) });
      const result = await this.run(`eval "$(<${file})"`, { ...options, bare: true });
      await this.runScript("delete a long command", `rm -f ${file}; :`);
      return result;
    }
    const env = { ...this.#spec.env, ...options.env };
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    const workdir = quote(this.workdir);
    const script = [
      // An agent that deletes its working directory must still be able to run commands.
      options.cwd
        ? `cd ${quote(this.#resolve(options.cwd))} 2>/dev/null || { echo "bash: cd: "${quote(options.cwd)}": No such directory"; exit 1; }`
        : `cd ${workdir} 2>/dev/null || { mkdir -p ${workdir} && cd ${workdir}; } || exit`,
      options.bare
        ? this.#bash(text, options.user, variables)
        : this.#bash(RUN_COMMAND, options.user, [...variables, `_command=${text}`], mayUseSubshell(text, env)),
    ].join("; ");
    const { timeoutSeconds = COMMAND_SECONDS, signal, maxBytes = MAX_OUTPUT_BYTES } = options;
    const result = await this.#writingJob({ script, timeoutSeconds, signal }, maxBytes);
    if (CANNOT_START.includes(result.exitCode) || !this.state.hasShell) await this.#requireShell();
    return result;
  }

  async read(path: string, maxBytes = MAX_FILE_BYTES): Promise<Buffer> {
    const script = `[ -e "$f" ] || exit 70; [ -f "$f" ] || exit 71; [ -r "$f" ] || exit 72; exec head -c ${maxBytes + 1} "$f"`;
    const bytes = await this.#onFile(path, script, Math.max(maxBytes + 1, 1000));
    if (bytes.length > maxBytes) throw new FileError("too_large", `${path} is larger than ${maxBytes} bytes`);
    return bytes;
  }

  async write(path: string, content: Uint8Array | string): Promise<void> {
    const script = `[ ! -e "$f" ] || [ -f "$f" ] || exit 71; [ -d "\${f%/*}/" ] || mkdir -p "\${f%/*}" || exit; exec cat >"$f"`;
    await this.#onFile(path, script, MAX_OUTPUT_BYTES, typeof content === "string" ? Buffer.from(content) : content);
  }

  async upload(hostFolder: string, path: string): Promise<void> {
    const folder = quote(this.#resolve(path));
    await this.unpack(hostFolder, path, `{ rm -rf ${folder} || { chmod -R u+rwx ${folder} && rm -rf ${folder}; }; }`);
  }

  /** Copies a host folder's contents into `path`, after the shell command `first`. */
  async unpack(hostFolder: string, path: string, first = ":"): Promise<void> {
    const { create } = await import("tar");
    const input = await buffer(create({ cwd: hostFolder, strict: true }, ["."]));
    const folder = quote(this.#resolve(path));
    const script = `${first} && mkdir -p ${folder} && exec tar -xpf - --no-same-owner -C ${folder}`;
    await this.runScript(`copy ${hostFolder} to ${path}`, script, { input, writes: true });
  }

  program(): Promise<string | undefined> {
    const { rg } = this.#connection;
    if (!rg) return Promise.resolve(undefined);
    this.#rg ??= this.#job({ script: `exec ${quote(rg)} --version`, timeoutSeconds: SCRIPT_SECONDS }, 1000).then(
      ({ exitCode }) => (exitCode === 0 ? rg : undefined),
    );
    return this.#rg;
  }

  async hasLiveProcess(): Promise<boolean> {
    // A process that has just been killed takes a moment to go.
    for (const ms of [5, 25]) {
      if (!(await this.#connection.channel.hasSurvivors())) return false;
      await sleep(ms);
    }
    return this.#connection.channel.hasSurvivors();
  }

  get state(): SandboxState {
    return this.#connection.channel.state;
  }

  async checkpoint(store: ObjectStore): Promise<Checkpoint> {
    if (!this.files) throw new CheckpointError(`${this.workdir} is worked on in place, and has no checkpoints.`);
    const checkpoint = await this.files.take(store);
    // If it was closed meanwhile, its files were being deleted while they were listed.
    await this.#connection.channel.hasSurvivors();
    return this.sidecars ? { ...checkpoint, omits: "it has sidecars" } : checkpoint;
  }

  close(): Promise<void> {
    return this.#close();
  }

  #close(reason?: SandboxLost): Promise<void> {
    clearInterval(this.#diskWatch);
    this.#closed ??= this.#connection.channel.close(reason).then((ended) => this.#connection.dispose(ended));
    return this.#closed;
  }

  /** Runs a script of our own with the server's rights, and resolves to its output unless `onOutput` takes that. */
  async runScript(
    purpose: string,
    script: string,
    { writes, ...options }: Partial<Pick<Job, "input" | "onOutput">> & { writes?: boolean } = {},
  ): Promise<Buffer> {
    const job = { script, timeoutSeconds: SCRIPT_SECONDS, ...options };
    const { exitCode, output } = await (writes
      ? this.#writingJob(job, MAX_SCRIPT_BYTES)
      : this.#job(job, MAX_SCRIPT_BYTES));
    if (exitCode === 0 && output.length < MAX_SCRIPT_BYTES / 2) return output;
    const reason = exitCode === 0 ? "it printed too much" : output.subarray(-1000).toString().trim();
    throw new SandboxError(`The sandbox could not ${purpose}: ${reason || `status ${exitCode}`}`);
  }

  async #requireShell(): Promise<void> {
    const job = { script: this.#bash("echo ok", undefined), timeoutSeconds: SCRIPT_SECONDS };
    const { output } = await this.#job(job, 1000);
    if (!output.toString().endsWith("ok\n"))
      throw new SandboxBroken(`bash no longer starts in the sandbox. ${output}`.trim());
  }

  /** Not normalised, since `link/..` need not be where it seems. */
  #resolve(path: string): string {
    return posix.isAbsolute(path) ? path : `${this.workdir}/${path}`;
  }

  #bash(text: string, user: string | undefined, variables: string[] = [], inSubshell = false): string {
    const asUser = this.#connection.asUser?.(user);
    const words = variables.map(quote).join(" ");
    if (asUser) return `${asUser} env -- ${words} bash -c ${quote(text)}`;
    const inNewShell = `exec -a bash "$BASH" -c ${quote(text)}`;
    const run = inSubshell ? `if _imitate_new_shell; then ${text}; else ${inNewShell}; fi` : inNewShell;
    return `${words && `export -- ${words} 2>/dev/null;`} ${run}`;
  }

  async #onFile(path: string, steps: string, maxBytes: number, input?: Uint8Array): Promise<Buffer> {
    if (path.includes("\0")) throw new FileError("failed", "A path cannot hold a NUL character");
    const text = `export LC_ALL=C; f=${quote(this.#resolve(path))}; ${steps}`;
    const script = this.#connection.asUser?.(undefined) ? this.#bash(text, undefined) : text;
    const job = { script, input, timeoutSeconds: 60 };
    const { exitCode, output } = await (input ? this.#writingJob(job, maxBytes) : this.#job(job, maxBytes));
    if (exitCode === 0) return output;
    const known = PROBLEMS[exitCode];
    if (known) throw new FileError(known[0], `${path} ${known[1]}`);
    const reason = output.toString().trim().split(": ").at(-1) || "the operation failed";
    throw new FileError(/denied|Read-only|not permitted/.test(reason) ? "denied" : "failed", `${path}: ${reason}`);
  }

  async #job(job: SessionJob, maxBytes: number): Promise<RunResult> {
    const kept = new BoundedOutput(maxBytes);
    const { outOfMemory, ...end } = await this.#connection.channel.run({ onOutput: kept.add, ...job });
    return { ...end, ...kept.result(), ...(outOfMemory && { outOfMemory }) };
  }

  /** Rejects with `DiskFull` if the disk was full at any time while the job ran. */
  async #writingJob(job: SessionJob, maxBytes: number): Promise<RunResult> {
    const hasBeenFull = this.#disk.watch();
    this.#isWriting = true;
    const result = await this.#job(job, maxBytes).finally(() => {
      this.#isWriting = false;
    });
    if (hasBeenFull(this.state.space) || this.#diskFull) throw await this.#closeForFullDisk();
    return result;
  }

  #closeForFullDisk(): Promise<DiskFull> {
    this.#diskFull ??= (async () => {
      const error = this.#disk.errorFor(await this.files?.diskUse().catch(() => undefined));
      // A disk that the host cannot watch fills to its last byte, and the engine may need room to remove the sandbox.
      if (!this.#disk.folder) await this.files?.deleteLargeFiles().catch(() => {});
      await this.#close(error);
      return error;
    })();
    return this.#diskFull;
  }
}
