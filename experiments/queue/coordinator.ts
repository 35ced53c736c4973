import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import { LocalGate } from "../../harness/models/gate.ts";
import { openGate } from "../../harness/models/open.ts";
import { DEFAULT_MAX_WAIT_SECONDS } from "../../harness/models/traffic/health.ts";
import { abortable, onAbort, sleep } from "../../util/abort.ts";
import { Failure, messageOf, UsageError } from "../../util/errors.ts";
import { plural } from "../../util/text.ts";
import type { CohortJob } from "../cohort/job.ts";
import type { ContextLimits } from "../grid/configs.ts";
import type { Journal, JournalRecord } from "../journal/records.ts";
import { type Backend, type BackendSetup, COHORTS_AHEAD, type OpenBackend } from "../sweep/backend.ts";
import { requirePrices } from "../sweep/deciders.ts";
import { Dispatcher, type Halt } from "./dispatcher.ts";
import { nextPage, readFiles } from "./downloads.ts";
import { type SharedGate, WorkerPermits } from "./permits.ts";
import { type Plan, planOf } from "./plan.ts";
import {
  ANNOUNCEMENT_KEY,
  type Announcement,
  announce,
  answersKey,
  BUDGET_GATE,
  beatSecondsOf,
  callsKey,
  readAnnouncement,
  VERSION,
} from "./protocol.ts";
import { connect, parseAddress, withCleanUpTimeout } from "./redis.ts";
import { type QueueMessage, Session, SessionEnded } from "./session.ts";
import { receive } from "./stream.ts";

const ENDINGS = { lost: "was lost", dropped: "has lost the coordinator", left: "has left", refused: "was refused" };
const runEnded = () => new SessionEnded("left", "The run has ended.");

export interface QueueOptions {
  /** `redis://` or `rediss://`. */
  url: string;
  /** How long a worker may be silent before its cohorts move. Default: 60. */
  leaseSeconds?: number;
  onNotice?(text: string): void;
}

/** What a worker has to offer. */
export interface Capabilities extends Pick<Backend, "sandboxes" | "contextLimits"> {
  slots: number;
}

interface RemoteWorker {
  name: string;
  session: Session;
  permits: WorkerPermits;
  /** Zero until it has joined. */
  slots: number;
  downloads: Map<string, Iterator<unknown>>;
}

/** What a worker may call. */
export type CoordinatorApi = ReturnType<Coordinator["apiFor"]>;

/** Holds all that workers must agree on: the journals, the endpoints' limits and the budget. */
class Coordinator implements Backend {
  readonly remote = true;
  sandboxes: string[] = [];
  contextLimits: ContextLimits = {};
  readonly #setup: BackendSetup;
  readonly #redis: Redis;
  readonly #say: (text: string) => void;
  readonly #announcement: Announcement;
  readonly #plan: Plan;
  readonly #gates = new Map<string, SharedGate>();
  readonly #dispatcher: Dispatcher;
  /** By the ids of their sessions. */
  readonly #workers = new Map<string, RemoteWorker>();
  readonly #stopped = new AbortController();
  readonly #closed = new AbortController();
  #onJoin = () => {};

  constructor(setup: BackendSetup, redis: Redis, leaseSeconds: number, say: (text: string) => void) {
    const { runId, grid, budget } = setup;
    this.#setup = setup;
    this.#redis = redis;
    this.#announcement = { version: VERSION, id: randomUUID(), runId, name: grid.name, leaseSeconds };
    this.#say = say;
    this.#plan = planOf(setup);
    requirePrices(this.#plan.routes, budget);
    for (const [name, model] of Object.entries(this.#plan.models)) {
      this.#gates.set(name, { gate: openGate(name, model, setup), replicated: [model.base_url].flat().length > 1 });
    }
    this.#gates.set(BUDGET_GATE, { gate: new LocalGate({ maxConcurrency: Infinity, budget }) });
    const hasOthers = (name: string) => this.#hasOthers(name);
    this.#dispatcher = new Dispatcher(redis, { hasOthers, stopped: this.#stopped.signal, say });
  }

  /** Resolves once a worker has joined, since only one with the keys can ask the servers for their limits. */
  async open(shownAddress: string): Promise<void> {
    const { signal } = this.#setup;
    // The folder's lock shows that an earlier coordinator of this run is gone, so this one may take its place.
    await announce(this.#redis, this.#announcement, "runId", signal);
    // BullMQ pauses a queue to delete it, and a coordinator that was killed just then leaves it paused.
    await this.#dispatcher.queue.resume();
    onAbort(signal, () => this.#stop(signal.reason));
    signal.throwIfAborted();
    this.#say(`Waiting for a worker. Start one with: ablate worker --queue ${shownAddress}`);
    const calls = callsKey(this.#announcement.id);
    const receiving = receive(this.#redis, calls, this.#closed.signal, (message: QueueMessage) =>
      this.#receive(message),
    );
    Promise.all([receiving, this.#restoreRedisState(), this.#failWithoutWorkers()]).catch((error) => this.#stop(error));
    await abortable(new Promise<void>((resolve) => (this.#onJoin = resolve)), this.#stopped.signal);
  }

  /** A cohort that waits for another worker must not keep the first one idle. */
  get capacity(): number {
    return this.#joined().reduce((sum, { slots }) => sum + slots, COHORTS_AHEAD + this.#dispatcher.moving);
  }

  run(job: CohortJob, journal: Journal): Promise<void> {
    return this.#dispatcher.add(job, journal);
  }

  gateState(model: string) {
    return this.#gates.get(model)?.gate.state();
  }

  workers() {
    return this.#joined().map((each) => ({
      name: each.name,
      slots: each.slots,
      cohorts: this.#dispatcher.ownedBy(each).length,
    }));
  }

  /** The sweep calls it once every cohort is released, so no worker has anything left to record. */
  async close(): Promise<void> {
    this.#stop(runEnded());
    for (const { session } of this.#workers.values()) void session.close(runEnded());
    this.#closed.abort();
    const cleanUp = async () => {
      if ((await readAnnouncement(this.#redis))?.id !== this.#announcement.id) return;
      await this.#dispatcher.queue.obliterate({ force: true });
      await this.#redis.del(ANNOUNCEMENT_KEY);
    };
    await withCleanUpTimeout(cleanUp());
    this.#redis.disconnect();
  }

  /** Its return type is the protocol, so a change here needs a new `PROTOCOL` number. */
  apiFor(worker: RemoteWorker) {
    const [dispatcher, { permits, downloads }] = [this.#dispatcher, worker];
    return {
      admit: permits.admit.bind(permits),
      settle: permits.settle.bind(permits),
      ready: permits.ready.bind(permits),
      plan: () => this.#plan,
      join: (capabilities: Capabilities) => this.#join(worker, capabilities),
      /** Gives the arms to run, and opens a download of the cohort's records under the job's id. */
      start: (jobId: string) => {
        const started = dispatcher.start(jobId, worker);
        if (typeof started === "string") return started;
        downloads.set(jobId, started.records.values());
        return started.arms;
      },
      append: (jobId: string, record: JournalRecord) => dispatcher.append(jobId, worker, record),
      finish: (jobId: string, halt?: Halt) => dispatcher.finish(jobId, worker, halt),
      /** `key` is the id of a job that the worker has started, or the hash of a task or of an agent's files. */
      nextPage: (key: string) => nextPage(downloads, key, () => readFiles(this.#setup.tasks, this.#plan.agents, key)),
    };
  }

  #receive(message: QueueMessage): void {
    if (message.seq === 1 && !this.#workers.has(message.session) && !this.#stopped.signal.aborted)
      this.#accept(message);
    this.#workers.get(message.session)?.session.receive(message);
  }

  #accept({ session: id, worker: name }: QueueMessage): void {
    const { leaseSeconds } = this.#announcement;
    const methods = () => this.apiFor(worker);
    const session = new Session(this.#redis, {
      session: id,
      worker: name,
      outbox: answersKey(id),
      leaseSeconds,
      methods,
    });
    const permits = new WorkerPermits({
      gates: this.#gates,
      graceSeconds: leaseSeconds,
      hasOthers: () => this.#hasOthers(name),
      onUnusable: (reason) => queueMicrotask(() => session.close(new SessionEnded("refused", reason))),
    });
    const worker: RemoteWorker = { name, session, permits, slots: 0, downloads: new Map() };
    this.#workers.set(id, worker);
    onAbort(session.closed, () => {
      this.#workers.delete(id);
      this.#drop(worker, session.closed.reason);
    });
  }

  #join(worker: RemoteWorker, { slots, sandboxes, contextLimits }: Capabilities): void {
    if (this.sandboxes.length === 0) [this.sandboxes, this.contextLimits] = [sandboxes, contextLimits];
    if (sandboxes.includes("local") !== this.sandboxes.includes("local")) {
      const clash = `It would use ${sandboxes.join(" and ")}, and the run began with ${this.sandboxes.join(" and ")}.`;
      throw new SessionEnded("refused", `${clash} Name one kind in sandbox.kind.`);
    }
    worker.slots = slots;
    this.#say(`The worker ${worker.name} has joined, with ${plural(slots, "slot")}.`);
    this.#onJoin();
  }

  #drop(worker: RemoteWorker, reason: unknown): void {
    const kind = reason instanceof SessionEnded ? reason.kind : undefined;
    // One of its calls failed here. A journal that cannot be written stops the run, as it does on one machine.
    if (!kind) this.#stop(reason);
    const held = this.#dispatcher.ownedBy(worker).length;
    worker.permits.close();
    this.#dispatcher.release(worker, kind === "lost");
    if (!kind || this.#stopped.signal.aborted) return;
    const moving = held > 0 ? ` ${plural(held, "cohort")} will go on elsewhere.` : "";
    this.#say(`The worker ${worker.name} ${ENDINGS[kind]}. ${messageOf(reason)}${moving}`);
  }

  /** Renews the announcement and restores lost jobs, until the run stops. */
  async #restoreRedisState(): Promise<never> {
    const [{ signal }, warned] = [this.#stopped, new Set<string>()];
    for (; ; await sleep(beatSecondsOf(this.#announcement.leaseSeconds), signal)) {
      try {
        await announce(this.#redis, this.#announcement, "id", signal);
        await this.#dispatcher.restoreLostJobs();
      } catch (error) {
        if (error instanceof UsageError || signal.aborted) throw error;
        if (!warned.has(messageOf(error))) this.#say(`Redis: ${messageOf(error)}`);
        warned.add(messageOf(error));
      }
    }
  }

  async #failWithoutWorkers(): Promise<never> {
    const maxWait = Math.max(this.#setup.maxWaitSeconds ?? DEFAULT_MAX_WAIT_SECONDS, this.#announcement.leaseSeconds);
    for (let secondsAlone = 0; secondsAlone <= maxWait; ) {
      await sleep(1, this.#stopped.signal);
      secondsAlone = this.#joined().length > 0 ? 0 : secondsAlone + 1;
    }
    throw new Failure(`There has been no worker for ${maxWait} s. Start one, and run this again.`);
  }

  #joined(): RemoteWorker[] {
    return [...this.#workers.values()].filter(({ slots }) => slots > 0);
  }

  #hasOthers(name: string): boolean {
    return this.#joined().some((other) => other.name !== name);
  }

  #stop(reason: unknown): void {
    this.#stopped.abort(reason);
    for (const { session } of this.#workers.values()) session.stop(runEnded());
  }
}

/** The `backend` that runs a sweep's cohorts on the workers of a Redis server. */
export function queueBackend({ url, leaseSeconds = 60, onNotice: say = () => {} }: QueueOptions): OpenBackend {
  const address = parseAddress(url);
  if (!(leaseSeconds >= 1 && leaseSeconds <= 600)) throw new UsageError("--lease: expected from 1s to 10m.");
  return async (setup) => {
    const redis = await connect(address, { signal: setup.signal, say });
    let coordinator: Coordinator | undefined;
    try {
      coordinator = new Coordinator(setup, redis, leaseSeconds, say);
      await coordinator.open(address.shown);
      return coordinator;
    } catch (error) {
      await coordinator?.close();
      redis.disconnect();
      throw error;
    }
  };
}
