import { randomUUID } from "node:crypto";
import { type Job, Worker } from "bullmq";
import type { Redis } from "ioredis";
import PQueue from "p-queue";
import { BudgetExhausted } from "../../harness/models/endpoint.ts";
import { abortable, sleep } from "../../util/abort.ts";
import { isHalt } from "../cohort/faults.ts";
import type { CohortJob } from "../cohort/job.ts";
import type { JournalRecord } from "../journal/records.ts";
import type { Halt, JobAction } from "./dispatcher.ts";
import { download } from "./downloads.ts";
import { BEATS_PER_LEASE, QUEUE } from "./protocol.ts";
import { withCleanUpTimeout } from "./redis.ts";
import { FilesChanged, type WorkerSession, type WorkerSetup } from "./worker-setup.ts";

const POLL_SECONDS = 0.02;
const FIRST_BACKOFF_SECONDS = 0.1;

/**
 * Runs cohorts as BullMQ jobs. BullMQ renews their locks, retries them and finds those that have stalled. Only its
 * fixed concurrency is replaced, since a cohort may fill many slots, or none while its model is paused.
 */
export class CohortWorker extends Worker<CohortJob> {
  readonly #session: WorkerSession;
  readonly #setup: WorkerSetup;
  readonly #leaseSeconds: number;
  /** Jobs that will want a slot once their files and images are here. */
  readonly #preparing = new Set<Job>();
  readonly #running = new Set<Job>();
  /** BullMQ's commands that `close` should wait for. */
  readonly #unsettled = new PQueue();
  #errorsInARow = 0;

  constructor(redis: Redis, session: WorkerSession, setup: WorkerSetup, leaseSeconds: number) {
    const beat = Math.ceil((1000 * leaseSeconds) / BEATS_PER_LEASE);
    super(QUEUE.name, (job) => this.#process(job), {
      connection: redis,
      prefix: QUEUE.prefix,
      autorun: false,
      drainDelay: 0.5,
      lockDuration: BEATS_PER_LEASE * beat,
      lockRenewTime: beat,
      stalledInterval: beat,
      // The coordinator limits a cohort's losses itself, since it counts them from the last recorded step.
      maxStalledCount: 2 ** 31,
    });
    this.#session = session;
    this.#setup = setup;
    this.#leaseSeconds = leaseSeconds;
    // The connection reports outages. If a lock is lost, the coordinator drops this worker before another starts.
    this.on("error", () => {});
  }

  /** Ends when the session is stopping and no cohort is running. `onBusy` is called all the while that one is. */
  async work(onBusy: () => void): Promise<void> {
    this.#track(this.#takeJobs());
    while (this.#running.size > 0 || !this.#session.stopping.aborted) {
      if (this.#running.size > 0) onBusy();
      await sleep(POLL_SECONDS);
    }
  }

  override async close(): Promise<void> {
    await withCleanUpTimeout(this.#unsettled.onIdle());
    await withCleanUpTimeout(super.close(true));
  }

  #track(work: Promise<unknown>): void {
    this.#unsettled.add(() => work.catch((error) => this.#session.stop(error)));
  }

  async #takeJobs(): Promise<void> {
    const { stopping } = this.#session;
    const { runner, capabilities } = this.#setup;
    this.lockManager.start();
    await this.startStalledCheckTimer();
    while (!stopping.aborted) {
      while (this.#preparing.size + runner.demand >= capabilities.slots) await sleep(POLL_SECONDS, stopping);
      // A broken machine fails fast, and would otherwise take most of the queue.
      if (this.#errorsInARow > 0)
        await sleep(Math.min(this.#leaseSeconds, FIRST_BACKOFF_SECONDS * 2 ** this.#errorsInARow), stopping);
      const token = randomUUID();
      const job = await this.getNextJob(token).catch(() => sleep(1, stopping));
      if (!job) continue;
      this.#preparing.add(job);
      this.#track(this.processJob(job, token, () => false));
    }
  }

  async #process(job: Job<CohortJob>): Promise<void> {
    this.#running.add(job);
    // The fault is this machine's, such as a full disk. It leaves, and its cohorts go on elsewhere.
    const action = await this.#attempt(job).catch((error) => this.#session.stop(error));
    this.#preparing.delete(job);
    this.#running.delete(job);
    if (action !== "complete") throw new Error("The cohort is for another worker.");
  }

  async #attempt(job: Job<CohortJob>): Promise<JobAction> {
    const { call, stopping } = this.#session;
    const id = String(job.id);
    stopping.throwIfAborted();
    const started = await abortable(call("start", id), stopping);
    if (typeof started === "string") return started;
    let erred = false;
    const append = async (record: JournalRecord) => {
      // A scheduler that stops a worker signals its commands and verifiers too, so their results are not the agent's.
      if (record.type === "step" && ["tool", "grade"].includes(record.effect.kind)) stopping.throwIfAborted();
      await call("append", id, record);
      if (record.type === "environment") this.#preparing.delete(job);
      if (record.type !== "end") return;
      if (record.status === "scored") this.#errorsInARow = 0;
      else if (!erred) this.#errorsInARow += 1;
      erred ||= record.status === "error";
    };
    try {
      const task = await abortable(this.#setup.fetchTask(job.data.task), stopping);
      const arms = job.data.arms.filter(({ config }) => started.includes(config));
      const records: JournalRecord[] = [];
      for await (const record of download<JournalRecord>(() => call("nextPage", id))) records.push(record);
      await this.#setup.runner.run({ ...job.data, task, arms }, { records, append }, stopping);
    } catch (error) {
      return call("finish", id, haltOf(error));
    }
    return call("finish", id);
  }
}

function haltOf(error: unknown): Halt {
  if (isHalt(error)) return { kind: error instanceof BudgetExhausted ? "budget" : "closed", reason: error.message };
  if (error instanceof FilesChanged) return { kind: "fatal", reason: error.message };
  throw error;
}
