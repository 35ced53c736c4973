import { randomUUID } from "node:crypto";
import { Queue } from "bullmq";
import type { Redis } from "ioredis";
import { BudgetExhausted, EndpointClosed } from "../../harness/models/endpoint.ts";
import { onAbort } from "../../util/abort.ts";
import { Failure } from "../../util/errors.ts";
import type { CohortJob } from "../cohort/job.ts";
import type { Journal, JournalRecord } from "../journal/records.ts";
import { QUEUE } from "./protocol.ts";
import type { Session } from "./session.ts";

/** A cohort that loses this many workers at one step is probably what kills them. */
const MAX_LOSSES = 5;
const RETRY_MS = 1000;
const HALTS = { budget: BudgetExhausted, closed: EndpointClosed, fatal: Failure };

/** Why no worker can go on with a model's cohorts. */
export type Halt = { kind: keyof typeof HALTS; reason: string };
/** What a worker does with its BullMQ job when it is not running it. */
export type JobAction = "complete" | "retry";

type Worker = { name: string; session: Session };

interface QueuedCohort {
  /** Its BullMQ job's id. */
  id: string;
  job: CohortJob;
  journal: Journal;
  resolve(): void;
  reject(error: unknown): void;
  armsLeft: Set<string>;
  losses: number;
  /** The only worker that may write to its journal. */
  owner?: Worker;
  /** The name of the worker on which an arm met an error, which may have been that machine's own. */
  erredOn?: string;
}

interface DispatcherOptions {
  hasOthers(workerName: string): boolean;
  /** Gives up the cohorts: at once where no worker has them, and the others as they are released. */
  stopped: AbortSignal;
  say(text: string): void;
}

/** Makes a BullMQ job of each cohort that the sweep starts, and writes its records for the worker that took it. */
export class Dispatcher {
  readonly queue: Queue<CohortJob>;
  readonly #options: DispatcherOptions;
  readonly #entries = new Map<string, QueuedCohort>();

  constructor(redis: Redis, options: DispatcherOptions) {
    this.#options = options;
    this.queue = new Queue(QUEUE.name, {
      connection: redis,
      prefix: QUEUE.prefix,
      streams: { events: { maxLen: 100 } },
      defaultJobOptions: { removeOnComplete: true, attempts: 2 ** 31, backoff: RETRY_MS, stackTraceLimit: 0 },
    });
    // The connection reports outages, and a command that fails rejects.
    this.queue.on("error", () => {});
    onAbort(options.stopped, () => {
      for (const entry of this.ownedBy(undefined)) this.#settle(entry);
    });
  }

  add(job: CohortJob, journal: Journal): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#options.stopped.throwIfAborted();
      const armsLeft = new Set(job.arms.map(({ config }) => config));
      const entry = { id: randomUUID(), job, journal, resolve, reject, armsLeft, losses: 0 };
      this.#entries.set(entry.id, entry);
      // If this fails, `restoreLostJobs` tries again and reports it.
      this.#enqueue([entry]).catch(() => {});
    });
  }

  /** Where fewer jobs wait than should, adds them all again. BullMQ ignores an id that it has. */
  async restoreLostJobs(): Promise<void> {
    const waiting = await this.queue.getJobCountByTypes("waiting", "delayed");
    const untaken = this.ownedBy(undefined);
    if (waiting < untaken.length) await this.#enqueue(untaken);
  }

  ownedBy(worker: Worker | undefined): QueuedCohort[] {
    return [...this.#entries.values()].filter(({ owner }) => owner === worker);
  }

  /** How many cohorts met an error, and wait for another worker. */
  get moving(): number {
    return this.ownedBy(undefined).filter(({ erredOn }) => erredOn).length;
  }

  /** Makes the worker the cohort's owner, and gives the arms that are left and all that is recorded. */
  start(id: string, worker: Worker): JobAction | { arms: string[]; records: readonly JournalRecord[] } {
    const entry = this.#entries.get(id);
    if (!entry) return "complete";
    if (entry.owner) {
      // BullMQ gives a job out again once it is handed back or its lock is gone, so an owner that works on has stalled.
      const { session } = entry.owner;
      if (!session.stopping.aborted) session.lose("Its lock on a cohort ran out.");
      return "retry";
    }
    if (entry.erredOn === worker.name && this.#options.hasOthers(worker.name)) return "retry";
    try {
      const { records } = entry.journal;
      entry.owner = worker;
      return { arms: [...entry.armsLeft], records };
    } catch (error) {
      return this.#settle(entry, error);
    }
  }

  append(id: string, worker: Worker, record: JournalRecord): void | Promise<void> {
    const entry = this.#owned(id, worker);
    const { hasOthers, say } = this.#options;
    if (record.type === "end") {
      if (record.status === "error" && (entry.erredOn ?? worker.name) === worker.name && hasOthers(worker.name)) {
        // The arms stay unfinished, and another worker goes on from their last step.
        if (!entry.erredOn) say(`${describe(entry.job)} will move, since on ${worker.name}: ${record.error}`);
        entry.erredOn = worker.name;
        return;
      }
      for (const arm of record.arms) entry.armsLeft.delete(arm);
    }
    if (record.type === "step") entry.losses = 0;
    return entry.journal.append(record);
  }

  finish(id: string, worker: Worker, halt?: Halt): JobAction {
    const entry = this.#owned(id, worker);
    if (!halt) return this.#settle(entry);
    const error = new HALTS[halt.kind](halt.reason);
    // The model's waiting cohorts would fetch their images only to meet the same halt.
    for (const other of this.ownedBy(undefined)) {
      if (other.job.key.model === entry.job.key.model) this.#settle(other, error);
    }
    return this.#settle(entry, error);
  }

  /** A lost worker's jobs stay active in BullMQ, which finds them stalled and gives them to others. */
  release(worker: Worker, lost: boolean): void {
    for (const entry of this.ownedBy(worker)) {
      if (lost && ++entry.losses === MAX_LOSSES) {
        this.#options.say(
          `${describe(entry.job)} stays pending, since ${MAX_LOSSES} workers were lost at one of its steps.`,
        );
      }
      this.#settle(entry);
    }
  }

  #enqueue(entries: QueuedCohort[]): Promise<unknown> {
    return this.queue.addBulk(entries.map(({ id, job }) => ({ name: "cohort", data: job, opts: { jobId: id } })));
  }

  #owned(id: string, worker: Worker): QueuedCohort {
    const entry = this.#entries.get(id);
    if (entry?.owner !== worker) throw new Failure(`The worker ${worker.name} used a cohort that it does not hold.`);
    return entry;
  }

  /** Leaves the cohort with no owner, and ends its `add` unless another worker should take it. */
  #settle(entry: QueuedCohort, error: unknown = this.#options.stopped.reason): JobAction {
    entry.owner = undefined;
    if (entry.armsLeft.size === 0 || entry.losses === MAX_LOSSES) entry.resolve();
    else if (error) entry.reject(error);
    else return "retry";
    this.#entries.delete(entry.id);
    return "complete";
  }
}

const describe = ({ key }: CohortJob) => `The cohort of ${key.task} and ${key.model}`;
