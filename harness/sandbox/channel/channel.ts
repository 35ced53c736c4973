import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import { onAbort } from "../../../util/abort.ts";
import { afterActiveMs } from "../../../util/active-time.ts";
import type { ShellProgram, ShellStreams } from "../backend.ts";
import { type DiskSpace, failureOf } from "../disk.ts";
import { trySignal } from "../host.ts";
import { SandboxLost } from "../sandbox.ts";
import { framed, quote, runRequest, type ServerOptions, serverScript } from "./server.ts";
import { type Transport, transportTo } from "./transport.ts";

const NEWLINE = 10;
const NO_BYTES = Buffer.alloc(0);
const START_MS = 300_000;
const CHECK_RUNNER_MS = 250;
const TERM_TO_KILL_MS = 1000;
/** How long the server may take to obey before the sandbox counts as dead. */
const SILENCE_MS = 60_000;

interface ChannelOptions extends ServerOptions {
  /** Without a PID namespace: the processes left by jobs, given the process groups that may still have members. */
  survivors?(groups: Set<number>): number[];
}

export interface Job {
  /** Runs in a subshell of the server. */
  script: string;
  input?: Uint8Array | { length: number; stream: Readable };
  timeoutSeconds: number;
  signal?: AbortSignal;
  onOutput(bytes: Buffer): void;
}

/** What the server saw when the last job ended. */
export interface SandboxState {
  hasShell: boolean;
  /** /dev has changed, there is a System V IPC object, or a server that has ended still holds its port. */
  hasKernelState: boolean;
  /** /dev/shm, /etc/hosts or /etc/resolv.conf has changed. */
  touchedMounts: boolean;
  space?: DiskSpace;
}

interface JobEnd {
  exitCode: number;
  timedOut: boolean;
  outOfMemory: boolean;
}

interface Exchange {
  deadlineMs: number;
  send(id: number): void;
  /** True while the server's input is a script or a job's data, which another request would corrupt. */
  isSendingData?(): boolean;
  onOutput?: Job["onOutput"];
  onPid?(pid: number): void;
}

interface Current {
  id: number;
  output?(bytes: Buffer): void;
  message(kind: string, fields: string[]): void;
  fail(error: Error): void;
}

function parseSpace(text: string): DiskSpace | undefined {
  const [blockSize = 0, free = 0, total = 0, freeFiles = 0, files = 0] = text.split(",").map(Number);
  if (!(blockSize * total > 0)) return undefined;
  return { free: { bytes: free * blockSize, files: freeFiles }, total: { bytes: total * blockSize, files } };
}

/** The one connection to a sandbox. It runs jobs one at a time. */
export class Channel {
  readonly #options: ChannelOptions;
  readonly #transport: Transport;
  // The first character occurs only once and is rare in output, so little is held back between chunks.
  readonly #token = `@${randomBytes(8).toString("hex")}`;
  readonly #tokenBytes = Buffer.from(this.#token);
  readonly #groups = new Set<number>();
  #unparsed: Buffer = NO_BYTES;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #current?: Current;
  #lost?: SandboxLost;
  readonly #openedAt = performance.now();
  #heardAt = this.#openedAt;
  #nextId = 0;
  #oomKills = 0;
  #survivors: number[] = [];
  state: SandboxState = { hasShell: true, hasKernelState: false, touchedMounts: false };

  static async open(shell: ShellProgram | ShellStreams, options: ChannelOptions): Promise<Channel> {
    const channel = new Channel(transportTo(shell), options);
    try {
      await channel.#exchange({
        deadlineMs: START_MS,
        send: () => channel.#transport.stdin.write(`${serverScript(channel.#token, options)}\0`),
        isSendingData: () => true,
      });
      return channel;
    } catch (error) {
      await channel.close();
      if (!(error instanceof SandboxLost)) throw error;
      throw failureOf(`The sandbox did not start: ${error.cause}`);
    }
  }

  private constructor(transport: Transport, options: ChannelOptions) {
    this.#options = options;
    this.#transport = transport;
    transport.stdout.on("data", (bytes) => this.#parse(bytes));
    void transport.ended.then((cause) => this.#lose(cause));
  }

  /** The last job left a process, which may still be running. */
  get hadSurvivors(): boolean {
    return this.#survivors.length > 0;
  }

  run(job: Job): Promise<JobEnd> {
    return this.#inTurn(() => this.#run(job));
  }

  /** From now on `state` has the space on the sandbox's disk. */
  reportSpace(): void {
    this.#send("_report_space");
  }

  hasSurvivors(): Promise<boolean> {
    return this.#inTurn(async () => {
      if (this.#lost) throw this.#lost;
      const send = (id: number) => this.#send(`_begin; _end ${id} 0`);
      if (this.#survivors.length > 0) await this.#exchange({ deadlineMs: SILENCE_MS, send });
      return this.#survivors.length > 0;
    });
  }

  /** Resolves to whether the sandbox ended by itself once its input closed. Jobs reject with `reason` from now on. */
  async close(reason?: SandboxLost): Promise<boolean> {
    this.#lost ??= reason;
    this.#lose("it was closed");
    if (await this.#transport.close()) return true;
    // A killed server could not end its jobs, and without a PID namespace nothing else does.
    for (const pid of this.#options.survivors?.(this.#groups) ?? []) {
      trySignal(-pid, "SIGKILL");
      trySignal(pid, "SIGKILL");
    }
    return false;
  }

  /** Each turn passes here three times, so it is a plain chain, which makes far fewer promises than `p-limit`. */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const turn = this.#lastTurn.then(work, work);
    this.#lastTurn = turn;
    return turn;
  }

  async #run({ script, input, timeoutSeconds, signal, onOutput }: Job): Promise<JobEnd> {
    if (signal?.aborted) return { exitCode: 137, timedOut: true, outOfMemory: false };
    const timeoutMs = timeoutSeconds * 1000;
    const before = { oomKills: this.#oomKills, survivors: new Set(this.#survivors) };
    const timers: NodeJS.Timeout[] = [];
    let pid: number | undefined;
    let timedOut = false;
    let cancelTimeout: (() => void) | undefined;
    let forgetSignal: (() => void) | undefined;
    // Without a PID namespace the server must be told the job's process.
    const canSignal = () => this.#options.processLimit !== undefined || pid !== undefined;
    const terminate = () => {
      timedOut = true;
      if (!canSignal()) return;
      this.#send(`_terminate ${pid ?? ""}`);
      timers.push(setInterval(() => this.#send("_kill"), TERM_TO_KILL_MS));
    };
    const start = (id: number) => {
      if (this.hadSurvivors) this.#send(`_kill_fork_bomb; _relay; _say begin ${id}`);
      if (input) {
        this.#send(`_run_with_input ${id} ${quote(script)} ${input.length}`);
        if (input instanceof Uint8Array) this.#transport.stdin.write(input);
        else input.stream.on("error", (error) => this.#lose(error.message)).pipe(this.#transport.stdin, { end: false });
        return;
      }
      this.#send(runRequest(id, script));
      cancelTimeout = afterActiveMs(timeoutMs, terminate);
      forgetSignal = onAbort(signal, terminate);
    };
    const started = (group: number) => {
      pid = group;
      if (this.#options.survivors && !input) this.#send(`_groups='${[...this.#groups.add(group)].join(" ")}'`);
      if (timedOut) terminate();
    };
    try {
      const exitCode = await this.#exchange({
        deadlineMs: timeoutMs + SILENCE_MS,
        send: start,
        isSendingData: () => input !== undefined && "stream" in input && !input.stream.readableEnded,
        onOutput,
        onPid: started,
      });
      if (timedOut && canSignal()) this.#send("_kill");
      if (this.#survivors.some((each) => !before.survivors.has(each))) this.#send("_kill_fork_bomb; _replace_pipe");
      if (this.#options.survivors) this.#send(`_groups='${[...this.#groups].join(" ")}'`);
      return { exitCode, timedOut, outOfMemory: this.#oomKills > before.oomKills };
    } finally {
      cancelTimeout?.();
      for (const timer of timers) clearTimeout(timer);
      forgetSignal?.();
    }
  }

  /** Sends a request and resolves to the exit code in the `end` message that answers it. */
  #exchange({ deadlineMs, send, isSendingData, onOutput, onPid }: Exchange): Promise<number> {
    if (this.#lost) return Promise.reject(this.#lost);
    const id = this.#nextId++;
    // A process that the answer depends on can be killed at any time, and still seems alive just after that.
    const checks = setInterval(() => isSendingData?.() || this.#send(`_check_runner ${id}`), CHECK_RUNNER_MS);
    const cancel = afterActiveMs(deadlineMs, () => this.#lose("it stopped answering"));
    return new Promise<number>((resolve, reject) => {
      const current: Current = {
        id,
        // What a survivor printed may still be on its way, so the output then starts at a message.
        output: this.hadSurvivors ? undefined : onOutput,
        fail: reject,
        message: (kind, [value, oomKills, others = "", state = "", space = ""]) => {
          if (kind === "begin") current.output = onOutput;
          if (kind === "pid") onPid?.(Number(value));
          if (kind !== "end") return;
          this.#current = undefined;
          this.#oomKills = Number(oomKills);
          this.state = {
            hasShell: !state.includes("s"),
            hasKernelState: state.includes("k"),
            touchedMounts: state.includes("m"),
            space: parseSpace(space),
          };
          this.#survivors = this.#options.survivors?.(this.#groups) ?? others.split(",").filter(Boolean).map(Number);
          resolve(Number(value));
        },
      };
      this.#current = current;
      send(id);
    }).finally(() => {
      cancel();
      clearInterval(checks);
    });
  }

  #send(request: string): void {
    if (!this.#lost) this.#transport.stdin.write(framed(this.#token, request));
  }

  #parse(chunk: Buffer): void {
    this.#heardAt = performance.now();
    let bytes = this.#unparsed.length > 0 ? Buffer.concat([this.#unparsed, chunk]) : chunk;
    this.#unparsed = NO_BYTES;
    while (bytes.length > 0) {
      const at = bytes.indexOf(this.#tokenBytes);
      const outputEnd = at >= 0 ? at : Math.max(0, bytes.length - this.#token.length + 1);
      if (outputEnd > 0) this.#current?.output?.(bytes.subarray(0, outputEnd));
      const lineEnd = at >= 0 ? bytes.indexOf(NEWLINE, at) : -1;
      if (lineEnd < 0) {
        this.#unparsed = bytes.subarray(outputEnd);
        return;
      }
      const [kind = "", id, ...fields] = bytes.toString("latin1", at + this.#token.length, lineEnd).split(" ");
      if (Number(id) === this.#current?.id) this.#current.message(kind, fields);
      bytes = bytes.subarray(lineEnd + 1);
    }
  }

  #lose(cause: string): void {
    const [alive, silent] = [this.#openedAt, this.#heardAt].map((time) => (performance.now() - time) / 1000);
    this.#lost ??= Object.assign(new SandboxLost(`The sandbox is gone: ${cause}`, { cause }), {
      seconds: { alive, silent },
    });
    this.#transport.hangUp();
    this.#current?.fail(this.#lost);
    this.#current = undefined;
  }
}
