import { type Budget, type Reservation, reserveIn } from "./budget.ts";
import { BudgetExhausted } from "./endpoint.ts";
import { type AttemptFailure, Health } from "./traffic/health.ts";
import { Replicas } from "./traffic/replicas.ts";
import { WaitQueue } from "./traffic/wait-queue.ts";

// A gate holds what all of an endpoint's callers share: its concurrency limit, its health and the budget.
// Values are plain JSON, so a gate can be called from another machine.

export interface PermitRequest {
  /** The most that the call can cost. */
  reserveUsd: number;
  affinity?: string;
  /** Identifies the request, if it has failed before. */
  request?: string;
  /** Refuse rather than hold the call through a long Retry-After. */
  failFast?: boolean;
}

export interface Permit {
  id: number;
  replica: number;
}

export interface GateRefusal {
  refused: "paused" | "closed" | "budget";
  reason: string;
}

/** With neither `replied` nor `failure`, the caller cancelled the call. */
export interface AttemptOutcome {
  /** Where it is unknown, the whole reservation is charged. */
  costUsd?: number;
  replied?: boolean;
  failure?: AttemptFailure;
}

/** `retry` says whether a failed request is worth asking for again. */
export interface RetryAdvice {
  retry: boolean;
  refusal?: GateRefusal;
}

export interface Gate {
  /** Waits for a slot and for room in the budget. Every permit must be settled. */
  admit(ask: PermitRequest, signal?: AbortSignal): Promise<Permit | GateRefusal>;
  /** A reply has begun to arrive. A gate on another machine need not be told. */
  streaming?(permit: Permit): void;
  /** Settling a permit again does nothing. */
  settle(permit: Permit, outcome: AttemptOutcome): Promise<RetryAdvice>;
  /** Resolves when a call is worth making, or with a refusal once the gate has closed. */
  ready(signal?: AbortSignal): Promise<GateRefusal | undefined>;
}

export interface GateState {
  inFlight: number;
  waiting: number;
  limit: number;
  /** Why, where it is paused or closed. */
  paused?: string;
  closed?: string;
  /** Set while it has taken calls and sent nothing back for unusually long. */
  silentSeconds?: number;
}

export interface GateOptions {
  maxConcurrency?: number;
  replicas?: number;
  budget?: Budget;
  /** How long an outage may last. Default: six hours, or 15 s where nothing has ever answered. */
  maxWaitSeconds?: number;
}

const DEFAULT_CONCURRENCY = 256;
/** The longest that a `failFast` caller is held. */
export const FAIL_FAST_SECONDS = 2;

/** How long all calls may go unanswered before that is reported: at the start, and once the endpoint has replied. */
const SILENCE_SECONDS = { first: 4, later: 120 };

const now = () => performance.now() / 1000;

export class LocalGate implements Gate {
  readonly #maxLimit: number;
  readonly #budget?: Budget;
  readonly #health: Health;
  readonly #replicas: Replicas;
  readonly #forSlot = new WaitQueue<PermitRequest, GateRefusal | undefined>(() => this.#serve());
  readonly #forRecovery = new WaitQueue<null, GateRefusal | undefined>(() => this.#serve());
  readonly #reservations = new Map<number, Reservation>();
  #limit: number;
  #slotsTaken = 0;
  #lastId = 0;
  /** Calls made before the limit last fell say nothing about the new one. */
  #loweredAtId = 0;
  #hold = { until: 0, reason: "" };
  #nextProbe = 0;
  readonly #streaming = new Set<number>();
  #silentSince = 0;
  #heard = false;
  #timer?: NodeJS.Timeout;

  constructor({ maxConcurrency = DEFAULT_CONCURRENCY, replicas = 1, budget, maxWaitSeconds }: GateOptions = {}) {
    this.#maxLimit = this.#limit = maxConcurrency;
    this.#budget = budget;
    this.#health = new Health(maxWaitSeconds);
    this.#replicas = new Replicas(replicas);
  }

  state(): GateState {
    const { closed, pause } = this.#health;
    const paused = closed ? undefined : pause?.reason;
    const limit = Math.floor(this.#limit);
    const inFlight = this.#reservations.size;
    const silence = inFlight > 0 && this.#streaming.size === 0 ? Math.floor(now() - this.#silentSince) : 0;
    const silentSeconds = silence >= SILENCE_SECONDS[this.#heard ? "later" : "first"] ? silence : undefined;
    return { inFlight, waiting: this.#forSlot.size, limit, paused, closed, silentSeconds };
  }

  streaming({ id }: Permit): void {
    this.#streaming.add(id);
  }

  async admit(ask: PermitRequest, signal?: AbortSignal): Promise<Permit | GateRefusal> {
    const refusal = this.#refusal(ask) ?? (await this.#forSlot.join(ask, signal));
    if (refusal) return refusal;
    try {
      const reservation = await reserveIn([this.#budget], ask.reserveUsd, signal);
      if (this.#reservations.size === 0) this.#silentSince = now();
      this.#reservations.set(++this.#lastId, reservation);
      return { id: this.#lastId, replica: this.#replicas.take(ask.affinity, now()) };
    } catch (error) {
      this.#freeSlot();
      if (error instanceof BudgetExhausted) return { refused: "budget", reason: error.message };
      throw error;
    }
  }

  async settle({ id, replica }: Permit, { costUsd, replied, failure }: AttemptOutcome): Promise<RetryAdvice> {
    const reservation = this.#reservations.get(id);
    if (!reservation) return { retry: true };
    this.#reservations.delete(id);
    if (this.#streaming.delete(id) || replied) {
      this.#heard = true;
      this.#silentSince = now();
    }
    reservation.settle(costUsd);
    this.#replicas.release(replica, replicaResult(replied, failure), now());

    let retry = false;
    if (replied) {
      this.#health.replied();
      this.#limit = Math.min(this.#maxLimit, this.#limit + 1 / this.#limit);
    } else if (failure) {
      const [oldest = id] = this.#reservations.keys();
      const others = { widespread: this.#replicas.allFailing, busy: this.#reservations.size > 0, earlier: oldest < id };
      retry = this.#health.failed(failure, now(), others);
      if (failure.kind === "throttled") this.#slowDown(id, failure);
    }
    this.#freeSlot();
    return { retry, refusal: retry ? this.#refusal({ reserveUsd: 0, request: failure?.request }) : undefined };
  }

  ready(signal?: AbortSignal): Promise<GateRefusal | undefined> {
    return this.#forRecovery.join(null, signal);
  }

  #freeSlot(): void {
    this.#slotsTaken -= 1;
    this.#serve();
  }

  #slowDown(id: number, { retryAfterSeconds = 0, message }: AttemptFailure): void {
    const until = now() + retryAfterSeconds;
    if (until > this.#hold.until) this.#hold = { until, reason: message };
    if (id <= this.#loweredAtId) return;
    this.#loweredAtId = this.#lastId;
    this.#limit = Math.max(1, Math.min(this.#limit, this.#slotsTaken) / 2);
  }

  #refusal({ request, failFast }: PermitRequest): GateRefusal | undefined {
    const { closed, pause } = this.#health;
    if (closed) return { refused: "closed", reason: closed };
    if (pause && now() < pause.until && (pause.only === undefined || pause.only === request)) {
      return { refused: "paused", reason: pause.reason };
    }
    const held = failFast && this.#hold.until - now() > FAIL_FAST_SECONDS;
    return held ? { refused: "paused", reason: this.#hold.reason } : undefined;
  }

  #serve(): void {
    const { closed, pause } = this.#health;
    const time = now();
    const held = time < this.#hold.until;
    for (const { request: ask, answer } of this.#forSlot) {
      const refusal = this.#refusal(ask);
      if (refusal) {
        answer(refusal);
      } else if (!held && this.#slotsTaken + 1 <= this.#limit) {
        this.#slotsTaken += 1;
        answer(undefined);
      } else if (!held && !pause) {
        break;
      }
    }
    for (const { answer } of this.#forRecovery) {
      if (pause && !closed) {
        // One caller at a time tries a paused endpoint, so that a sweep does not rebuild every sandbox to find it down.
        if (time < Math.max(pause.until, this.#nextProbe)) break;
        this.#nextProbe = time + Math.min(pause.seconds, 30);
      }
      answer(closed ? { refused: "closed", reason: closed } : undefined);
    }

    clearTimeout(this.#timer);
    const wake = Math.min(
      held && this.#forSlot.size > 0 ? this.#hold.until : Number.POSITIVE_INFINITY,
      pause && this.#forRecovery.size > 0 ? Math.max(pause.until, this.#nextProbe) : Number.POSITIVE_INFINITY,
    );
    if (Number.isFinite(wake)) this.#timer = setTimeout(() => this.#serve(), Math.min(wake - time, 3600) * 1000 + 1);
  }
}

function replicaResult(replied: boolean | undefined, failure: AttemptFailure | undefined) {
  if (replied) return "answered";
  if (failure?.kind === "unreachable" || failure?.kind === "not_found") return "dead";
  return failure?.kind === "transient" || failure?.kind === "throttled" ? "fault" : "unknown";
}
