import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Redis } from "ioredis";
import { isDiskFull } from "../../harness/sandbox/disk.ts";
import { abortable, onAbort, sleep } from "../../util/abort.ts";
import { Failure, messageOf, UsageError } from "../../util/errors.ts";
import { defaultConcurrency } from "../sweep/runner.ts";
import { CohortWorker } from "./cohort-worker.ts";
import { type Permissions, parseGrant } from "./permissions.ts";
import { type Announcement, answersKey, callsKey, readAnnouncement, VERSION } from "./protocol.ts";
import { connect, parseAddress, withCleanUpTimeout } from "./redis.ts";
import { type QueueMessage, Session, SessionEnded } from "./session.ts";
import { receive } from "./stream.ts";
import { type SetupOptions, setUpWorker, type WorkerSession, type WorkerSetup } from "./worker-setup.ts";

const POLL_SECONDS = 0.5;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const ENDINGS = {
  lost: "The coordinator was lost. ",
  dropped: "This worker was dropped. ",
  refused: "This worker was refused. ",
  left: "",
};

export interface WorkerOptions extends Permissions {
  /** `redis://` or `rediss://`. */
  url: string;
  /** The most live sandboxes. */
  concurrency?: number;
  /** Ends the worker once it has had no cohort for this long. */
  idleSeconds?: number;
  /** Hands its cohorts back and ends. */
  signal?: AbortSignal;
  onNotice?(text: string): void;
}

interface ServeOptions extends SetupOptions {
  onBusy(): void;
  signal: AbortSignal;
  say(text: string): void;
}

export function openSession(redis: Redis, { id, leaseSeconds }: Announcement, worker: string): WorkerSession {
  const own = randomUUID();
  const session: WorkerSession = new Session(redis, { session: own, worker, outbox: callsKey(id), leaseSeconds });
  const watchCoordinator = async () => {
    for (; ; await sleep(POLL_SECONDS, session.closed)) {
      const found = await readAnnouncement(redis).catch(() => undefined);
      if (found && found.id !== id) session.lose("Another has started.");
    }
  };
  const receiving = receive(redis, answersKey(own), session.closed, (message: QueueMessage) =>
    session.receive(message),
  );
  Promise.all([receiving, watchCoordinator()]).catch((error) => session.close(error));
  return session;
}

/** Works for one coordinator, and throws the reason that this came to an end. */
async function serve(redis: Redis, announced: Announcement, options: ServeOptions): Promise<never> {
  const session = openSession(redis, announced, `${hostname()}:${process.pid}`);
  const { call, stopping } = session;
  const forget = onAbort(options.signal, () => session.stop(options.signal.reason));
  let setup: WorkerSetup | undefined;
  let jobs: CohortWorker | undefined;
  try {
    if (announced.version !== VERSION) {
      const clash = `It is ablate ${VERSION}, and the coordinator is ${announced.version}.`;
      throw new SessionEnded("refused", `${clash} Install one version everywhere.`);
    }
    const plan = await abortable(call("plan"), stopping);
    setup = await setUpWorker(plan, announced.runId, session, options);
    await abortable(call("join", setup.capabilities), stopping);
    options.say(`Working on "${announced.name}".`);
    jobs = new CohortWorker(redis, session, setup, announced.leaseSeconds);
    await jobs.work(options.onBusy);
  } catch (error) {
    session.stop(error);
  }
  forget();
  const { reason: cause } = stopping;
  const reason = isDiskFull(cause) ? new Failure("The worker's disk is full.", { cause }) : cause;
  await withCleanUpTimeout(session.close(reason));
  await Promise.all([jobs?.close(), setup?.close()]);
  throw reason;
}

/** Takes cohorts from a queue, for one run after another. Throws where it is refused, or its machine is at fault. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const { concurrency = defaultConcurrency(), idleSeconds, onNotice: say = () => {} } = options;
  const address = parseAddress(options.url);
  const allowEnv = options.allowEnv?.map(parseGrant);
  const idle = new AbortController();
  const signal = AbortSignal.any([idle.signal, ...(options.signal ? [options.signal] : [])]);
  const leave = () => idle.abort(new Failure(`It had no cohort for ${idleSeconds} s.`));
  const timer =
    idleSeconds === undefined ? undefined : setTimeout(leave, Math.min(1000 * idleSeconds, LONGEST_TIMER_MS));
  const onBusy = () => timer?.refresh();
  let redis: Redis | undefined;
  try {
    redis = await connect(address, { signal, say, waitForServer: true });
    say(`Waiting for a run on ${address.shown}.`);
    for (; ; await sleep(POLL_SECONDS, signal)) {
      const announced = await abortable(readAnnouncement(redis), signal);
      if (!announced) continue;
      await serve(redis, announced, { ...options, concurrency, allowEnv, signal, say, onBusy }).catch((error) => {
        if (!(error instanceof SessionEnded)) throw error;
        const why = ENDINGS[error.kind] + error.message;
        if (error.kind === "refused") throw new UsageError(why);
        say(`${why} Waiting for a run.`);
      });
    }
  } catch (error) {
    if (!signal.aborted || error !== signal.reason) throw error;
    if (idle.signal.aborted) say(`This worker is leaving. ${messageOf(error)}`);
  } finally {
    clearTimeout(timer);
    redis?.disconnect();
  }
}
