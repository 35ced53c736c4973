import { LRUCache } from "lru-cache";
import type { ModelErrorKind } from "../model.ts";

export const DEFAULT_MAX_WAIT_SECONDS = 6 * 3600;
/** An address at which nothing has ever answered is more likely a typo than an outage. */
const NEVER_ANSWERED_SECONDS = 15;
/** Failures of one request in a row, with no reply to anyone in between, that make an outage. */
const FAILURES_TO_PAUSE = 6;
/** A request is blamed once it has failed this often while other requests succeeded. */
const FAILURES_TO_BLAME_REQUEST = 10;
/** How long a request may be the only one to fail, with no other to compare it with. */
const ALONE_SECONDS = 600;
/** Up to this Retry-After, callers wait and keep their sandboxes. Above it, the endpoint pauses and they release them. */
const LONGEST_HOLD_SECONDS = 60;

export interface AttemptFailure {
  kind: ModelErrorKind;
  message: string;
  status?: number;
  retryAfterSeconds?: number;
  /** Identifies the request. */
  request: string;
  /** Its caller soon gives up by itself, so it never waits an outage out and must not close the endpoint for others. */
  failFast?: boolean;
  /** The request had a trivial prompt, so a refusal is about its settings. */
  control?: boolean;
}

/** What the endpoint's other calls say about a failure. */
export interface OtherCalls {
  /** Every replica is failing. */
  widespread: boolean;
  /** Some are in flight. */
  busy: boolean;
  /** Some that began before the failed one are still in flight, so they were not refused. */
  earlier: boolean;
}

interface Outage {
  since: number;
  /** Failures of each request since the last reply. Throttling counts for less. */
  failures: Map<string, { count: number; weight: number }>;
}

export interface Pause {
  reason: string;
  until: number;
  seconds: number;
  /** Set while only this request has failed: the endpoint may be healthy, so other requests are still sent. */
  only?: string;
}

export const jitter = (seconds: number) => seconds * (0.5 + Math.random() / 2);

/** Tells an outage from a brief fault and from one bad request. Times are in seconds. */
export class Health {
  pause?: Pause;
  /** Why the endpoint has been given up for good. */
  closed?: string;
  readonly #maxWait?: number;
  readonly #requestFailures = new LRUCache<string, number>({ max: 10_000 });
  #outage?: Outage;
  #reached = false;
  #replied = false;

  constructor(maxWaitSeconds?: number) {
    this.#maxWait = maxWaitSeconds;
  }

  replied(): void {
    this.#reached = this.#replied = true;
    this.#outage = this.pause = undefined;
  }

  /** False where the request itself is at fault. Otherwise it may be retried, as far as `closed` and `pause` allow. */
  failed(failure: AttemptFailure, now: number, { widespread, busy, earlier }: OtherCalls): boolean {
    const { kind, request, message } = failure;
    this.#reached ||= kind !== "unreachable";
    if (kind === "rejected" && failure.control && !this.#replied && !earlier) {
      this.closed ??= `Every request is refused, whatever its prompt. ${message}`;
      return true;
    }
    if (kind === "overflow" || kind === "rejected") {
      // The server answered, so any outage is over.
      if (failure.status !== undefined) this.#outage = this.pause = undefined;
      return false;
    }
    // Once a model has replied, a 404 is a gateway whose server is being restarted.
    if (kind === "credentials" || (kind === "not_found" && !this.#replied)) {
      this.closed ??= message;
      return true;
    }

    this.#outage ??= { since: now, failures: new Map() };
    const { since, failures } = this.#outage;
    const weight = kind === "throttled" ? 0.25 : 1;
    const before = failures.get(request) ?? { count: 0, weight: 0 };
    const own = { count: before.count + 1, weight: before.weight + weight };
    failures.set(request, own);
    const elapsed = now - since;

    const mayBeRequest = kind === "transient" || kind === "throttled";
    const alone = mayBeRequest && failures.size === 1;
    if (mayBeRequest && own.count === 1 && this.#failedTooOften(request, weight)) return false;
    const blamesRequest = kind === "transient" && (failure.status ?? 500) === 500;
    if (alone && blamesRequest && this.#replied && elapsed > ALONE_SECONDS && own.count >= FAILURES_TO_BLAME_REQUEST)
      return false;

    const retryAfter = kind === "quota" ? 0 : (failure.retryAfterSeconds ?? 0);
    const mustPause = kind === "quota" || retryAfter > LONGEST_HOLD_SECONDS;
    if (!mustPause && (!widespread || (alone && busy))) return true;

    const maxWait = this.#maxWait ?? (this.#reached ? DEFAULT_MAX_WAIT_SECONDS : NEVER_ANSWERED_SECONDS);
    const left = failure.failFast ? Number.POSITIVE_INFINITY : maxWait - elapsed;
    const paused = this.pause !== undefined && (this.pause.only === undefined || this.pause.only === request);
    if (left <= retryAfter && (mustPause || paused || own.count >= 4)) {
      this.closed ??= `${message} (gave up after ${Math.round(elapsed)} s)`;
    } else if (mustPause || this.pause || own.weight >= FAILURES_TO_PAUSE) {
      const backoff = kind === "quota" ? Math.min(300, Math.max(1, elapsed / 2)) : Math.min(30, 0.5 + elapsed / 4);
      const seconds = Math.max(retryAfter, Math.min(left, jitter(backoff)), 0.1);
      this.pause = { reason: message, until: now + seconds, seconds, only: alone && !mustPause ? request : undefined };
    }
    return true;
  }

  #failedTooOften(request: string, weight: number): boolean {
    const failures = (this.#requestFailures.get(request) ?? 0) + weight;
    this.#requestFailures.set(request, failures >= FAILURES_TO_BLAME_REQUEST ? 0 : failures);
    return failures >= FAILURES_TO_BLAME_REQUEST;
  }
}
