import pLimit from "p-limit";
import { BudgetExhausted, EndpointClosed } from "../../harness/models/endpoint.ts";
import { allowanceBytes, Disk, DiskFull, isDiskFull } from "../../harness/sandbox/disk.ts";
import { type Sandbox, SandboxBroken, SandboxError, SandboxLost } from "../../harness/sandbox/sandbox.ts";
import { sleep } from "../../util/abort.ts";
import { messageOf } from "../../util/errors.ts";

/** A step that meets the same fault this often in a row is taken for its cause. */
const MAX_IN_A_ROW = 3;
/** Other sandboxes may still be deleting their files. */
const SECONDS_BEFORE_CONTROLS = [0, 0.25, 0.5, 1, 2, 4];

const CONTROL_MARGIN = 1.25;
const SHORTEST_SILENCE_SECONDS = 0.5;

/** Steps that were under way when the disk filled are tried again one at a time, so only its cause fails again. */
const oneAtATime = pLimit(1);

/** The agent's own doing, which ends its episode as a failure. */
export interface AgentFault {
  flag: "sandbox_broken" | "disk_full";
  reason: string;
}

const FILLED_DISK: AgentFault = { flag: "disk_full", reason: "The agent's files filled the sandbox's disk." };

/** No more calls will be made to a model. Its episodes stay pending, and those of other models go on. */
export const isHalt = (error: unknown): error is BudgetExhausted | EndpointClosed =>
  error instanceof BudgetExhausted || error instanceof EndpointClosed;

export const isSandboxFault = (error: unknown) =>
  error instanceof SandboxLost || error instanceof SandboxBroken || isDiskFull(error);

/** Decides who caused the faults of one branch's sandboxes. The control is a new sandbox without the agent's work. */
export class SandboxFaults {
  readonly #startControl: () => Promise<Sandbox>;
  readonly #signal: AbortSignal;
  #losses = 0;
  #fullDisks = 0;
  #fillersSeen = Disk.fillers;

  constructor(startControl: () => Promise<Sandbox>, signal: AbortSignal) {
    this.#startControl = startControl;
    this.#signal = signal;
  }

  attempt<T>(work: () => Promise<T>): Promise<T> {
    return this.#fullDisks > 0 ? oneAtATime(work) : work();
  }

  /** A step in the sandbox has succeeded. */
  clear(): void {
    [this.#losses, this.#fullDisks, this.#fillersSeen] = [0, 0, Disk.fillers];
  }

  /**
   * Call once the sandbox is closed. Undefined says to try again in a new one. It rejects where the infrastructure is at
   * fault for good, with the disk's own error if that stays full.
   */
  async judge(error: unknown): Promise<AgentFault | undefined> {
    if (isDiskFull(error)) return this.#judgeFullDisk(error);
    if (error instanceof SandboxLost && ++this.#losses < MAX_IN_A_ROW) return undefined;
    await this.#control();
    if (error instanceof SandboxLost && error.seconds) await this.#controlForTimeLimits(error.seconds);
    return { flag: "sandbox_broken", reason: `The agent broke its sandbox. ${messageOf(error)}` };
  }

  async #judgeFullDisk(error: unknown): Promise<AgentFault | undefined> {
    const { freeBytes, totalBytes } = await this.#control(error);
    if (error instanceof DiskFull && error.filledIt) return FILLED_DISK;
    const anotherFilledIt = Disk.fillers !== this.#fillersSeen;
    this.#fillersSeen = Disk.fillers;
    if (anotherFilledIt || ++this.#fullDisks < MAX_IN_A_ROW) return undefined;
    // Its files did not show it, as when they are deleted and still open, but it took all this room each time.
    if (freeBytes >= allowanceBytes(totalBytes)) return FILLED_DISK;
    throw new SandboxError(
      `The sandboxes' disk has only ${Math.round(freeBytes / 2 ** 20)} MB free, too little for this episode.`,
    );
  }

  /** A hosted sandbox may end at some age, or after some silence. So one without the agent's work must outlast both. */
  async #controlForTimeLimits({ alive, silent }: { alive: number; silent: number }): Promise<void> {
    const seconds = CONTROL_MARGIN * Math.max(silent, SHORTEST_SILENCE_SECONDS);
    const sandbox = await this.#startControl();
    try {
      for (let left = CONTROL_MARGIN * alive; left > 0; left -= seconds) {
        await sandbox.run(`sleep ${seconds}`, { timeoutSeconds: seconds + 60, bare: true, signal: this.#signal });
        this.#signal.throwIfAborted();
      }
    } catch (error) {
      if (!(error instanceof SandboxLost)) throw error;
      throw new SandboxError(
        `A sandbox that only waits is lost too, so its back end may limit its age or its idle time. ${error.message}`,
      );
    } finally {
      await sandbox.close();
    }
  }

  /** Resolves to the space on its disk, once a new sandbox can run a command. */
  async #control(fullDisk?: unknown): Promise<{ freeBytes: number; totalBytes: number }> {
    let failure = fullDisk;
    for (const seconds of SECONDS_BEFORE_CONTROLS) {
      await sleep(seconds, this.#signal);
      try {
        const sandbox = await this.#startControl();
        const { output } = await sandbox
          .run("df -Pk .", { timeoutSeconds: 60, bare: true })
          .finally(() => sandbox.close());
        const [, total = 0, free = 0] = (/ (\d+) +\d+ +(\d+) +\d+%/.exec(output.toString()) ?? []).map(Number);
        return { freeBytes: 1024 * free, totalBytes: 1024 * total || Number.POSITIVE_INFINITY };
      } catch (error) {
        if (isDiskFull(error)) failure = error;
        // An engine whose disk is full does not always say so.
        else if (!(failure && error instanceof SandboxError)) throw error;
      }
    }
    throw failure;
  }
}
