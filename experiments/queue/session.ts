import type { Redis } from "ioredis";
import { abortable } from "../../util/abort.ts";
import { Failure, messageOf } from "../../util/errors.ts";
import { beatSecondsOf } from "./protocol.ts";
import { send } from "./stream.ts";

/** How long a worker gets to record what a stop has cut short. */
const WIND_DOWN_SECONDS = 10;

/** `lost`: this side lost the other. `dropped`: the other lost this one. A `refused` worker may not join again. */
export type CloseKind = "lost" | "dropped" | "left" | "refused";

/** The session ended, and not through a fault of this process. */
export class SessionEnded extends Failure {
  readonly kind: CloseKind;

  constructor(kind: CloseKind, reason: string) {
    super(reason);
    this.kind = kind;
  }
}

type Body =
  | { type: "heartbeat" }
  | { type: "call"; method: string; args: unknown[] }
  | { type: "answer"; call: number; value: unknown }
  | { type: "stop"; reason: string }
  | { type: "close"; kind: CloseKind; reason: string };

export type QueueMessage = Body & { session: string; worker: string; seq: number };

type Methods = Record<string, (...args: never[]) => unknown>;

interface SessionOptions extends Pick<QueueMessage, "session" | "worker"> {
  /** The stream that the other side reads. */
  outbox: string;
  leaseSeconds: number;
  /** What the other side may call. A method that throws closes the session. */
  methods?(): Methods;
}

/**
 * One side of a worker's membership of a run: the worker and the coordinator each hold one. After a reconnect a
 * message may arrive twice, and after a restart of Redis not at all. So messages are numbered, a repeat is skipped,
 * and a gap ends the session.
 */
export class Session<Remote extends Methods = Methods> {
  readonly #stop = new AbortController();
  readonly #close = new AbortController();
  /** Work should wind down. Calls still pass until the session is `closed`. */
  readonly stopping = this.#stop.signal;
  readonly closed = this.#close.signal;
  readonly #redis: Redis;
  readonly #options: SessionOptions;
  readonly #pending = new Map<number, (value: never) => void>();
  readonly #heartbeat: NodeJS.Timeout;
  #sent = 0;
  #received = 0;
  #silentSeconds = 0;

  constructor(redis: Redis, options: SessionOptions) {
    this.#redis = redis;
    this.#options = options;
    const { leaseSeconds } = options;
    const beat = beatSecondsOf(leaseSeconds);
    this.#heartbeat = setInterval(() => {
      // Beats are counted, not timed, so that a pause of this process is not taken for the other side's silence.
      this.#silentSeconds += beat;
      if (this.#silentSeconds > leaseSeconds) this.lose(`It was silent for ${leaseSeconds} s.`);
      else void this.#send({ type: "heartbeat" });
    }, 1000 * beat);
  }

  /** Waits through outages, and rejects only once the session is closed. */
  readonly call = async <Method extends keyof Remote & string>(
    method: Method,
    ...args: Parameters<Remote[Method]>
  ): Promise<Awaited<ReturnType<Remote[Method]>>> => {
    void this.#send({ type: "call", method, args });
    const answer = new Promise<never>((resolve) => this.#pending.set(this.#sent, resolve));
    return abortable(answer, this.closed);
  };

  /** Has both sides wind down. */
  stop(reason: unknown): void {
    if (this.stopping.aborted) return;
    void this.#send({ type: "stop", reason: messageOf(reason) });
    this.#stop.abort(reason);
    // Redis or the other side may be down, and no answer may come.
    setTimeout(() => this.close(reason), 1000 * WIND_DOWN_SECONDS).unref();
  }

  /** Tells the other side why, so that it need not wait for the lease. */
  async close(reason: unknown): Promise<void> {
    const kind = reason instanceof SessionEnded ? reason.kind : "left";
    const telling = this.#send({ type: "close", kind: kind === "lost" ? "dropped" : kind, reason: messageOf(reason) });
    this.#end(reason);
    await telling;
  }

  lose(reason: string): void {
    void this.close(new SessionEnded("lost", reason));
  }

  /** Takes the next message from the other side. */
  receive(message: QueueMessage): void {
    // This is what keeps a dropped worker's late records out of the journals.
    if (this.closed.aborted || message.seq <= this.#received) return;
    this.#silentSeconds = 0;
    if (message.seq !== ++this.#received) this.lose("Redis lost a message.");
    else if (message.type === "stop") this.stop(new SessionEnded("left", message.reason));
    else if (message.type === "close") this.#end(new SessionEnded(message.kind, message.reason));
    else if (message.type === "call") this.#answer(message).catch((error) => this.close(error));
    else if (message.type === "answer") {
      this.#pending.get(message.call)?.(message.value as never);
      this.#pending.delete(message.call);
    }
  }

  async #answer({ seq, method, args }: QueueMessage & { type: "call" }): Promise<void> {
    const value = await this.#options.methods?.()[method]?.(...(args as never[]));
    void this.#send({ type: "answer", call: seq, value });
  }

  async #send(body: Body): Promise<void> {
    const { session, worker, outbox } = this.#options;
    if (!this.closed.aborted)
      await send<QueueMessage>(this.#redis, outbox, { ...body, session, worker, seq: ++this.#sent });
  }

  #end(reason: unknown): void {
    clearInterval(this.#heartbeat);
    // Work is stopped first, so that a call that fails is never taken for an episode's error.
    this.#stop.abort(reason);
    this.#close.abort(reason);
  }
}
