import type { Delta, ModelReply, ModelRequest, Usage } from "./messages.ts";
import type { ModelErrorKind } from "./model.ts";

/** An attempt that gave no usable reply, or a `control` call to find out why. `usage` is what it may have been billed. */
export interface FailedAttempt {
  kind: ModelErrorKind | "control";
  message: string;
  status?: number;
  seconds: number;
  day: string;
  usage?: Usage;
}

export interface CallOptions {
  signal?: AbortSignal;
  /** Calls with the same affinity keep to one replica, for its cache, until that one fails. */
  affinity?: string;
  /** Once a delta has been passed on, a failure is final: the caller has seen part of the reply. */
  onDelta?: (delta: Delta) => void;
  /** For a caller that cannot wait out trouble: three quick attempts at most, then the last one's `ModelError`. */
  failFast?: boolean;
  /** The caller has another model to ask, so refusals do not close this endpoint. */
  hasFallback?: boolean;
  /** Called for every failed attempt, the last and a cancelled one included, and awaited. */
  onFailedAttempt?: (attempt: FailedAttempt) => void | Promise<void>;
}

export interface Answered {
  reply: ModelReply;
  /** Of the attempt that succeeded. Waits and failed attempts are left out. */
  seconds: number;
  /** When that attempt began, which decides its price. */
  day: string;
}

/** The endpoint is down or out of quota. Release any sandbox, await `ready`, and call again. */
export class EndpointPaused extends Error {
  override name = "EndpointPaused";
}

/** No more calls will be made: the key or the settings are wrong, or an outage has outlasted the longest wait. */
export class EndpointClosed extends Error {
  override name = "EndpointClosed";
}

/** The next call could pass the budget. */
export class BudgetExhausted extends Error {
  override name = "BudgetExhausted";
}

/** A model behind its concurrency limit, retries, pauses and budget. */
export interface Endpoint {
  /** The model's own cap on a reply, which overrides a request's. */
  maxOutput?: number;
  /** Rejects with one of the errors above, a `ModelError` that no retry can fix, or the signal's reason. */
  call(request: ModelRequest, options?: CallOptions): Promise<Answered>;
  /** Resolves when a call is worth making: at once unless paused. Rejects with `EndpointClosed`. */
  ready(signal?: AbortSignal): Promise<void>;
}

/** Calls the model, and waits out any pause. For a caller that holds no sandbox. */
export async function callWhenReady(
  endpoint: Endpoint,
  request: ModelRequest,
  signal?: AbortSignal,
): Promise<Answered> {
  for (;;) {
    try {
      return await endpoint.call(request, { signal });
    } catch (error) {
      if (!(error instanceof EndpointPaused)) throw error;
      await endpoint.ready(signal);
    }
  }
}
