import { sleep } from "../../util/abort.ts";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import type { Budget } from "./budget.ts";
import { withTrivialPrompt } from "./capacity.ts";
import { createModel } from "./create.ts";
import {
  type Answered,
  BudgetExhausted,
  type CallOptions,
  type Endpoint,
  EndpointClosed,
  EndpointPaused,
  type FailedAttempt,
} from "./endpoint.ts";
import { FAIL_FAST_SECONDS, type Gate, type GateRefusal, LocalGate, type Permit } from "./gate.ts";
import { DEFAULT_MAX_TOKENS, type Delta, type ModelRequest, type Usage } from "./messages.ts";
import { type Model, ModelError } from "./model.ts";
import { billedCost, type Price, today } from "./prices.ts";
import type { ModelSettings } from "./settings.ts";
import { estimateUsage } from "./tokens.ts";
import { jitter } from "./traffic/health.ts";
import { worstCost } from "./traffic/worst-case.ts";

const FIRST_RETRY_SECONDS = 0.1;
const LONGEST_RETRY_SECONDS = 5;
const FAIL_FAST_ATTEMPTS = 3;
/** Refused requests, with no reply yet, after which the model's settings are suspected. */
const REFUSALS_TO_SUSPECT = 3;

const ERRORS = { paused: EndpointPaused, closed: EndpointClosed, budget: BudgetExhausted };
const errorFor = ({ refused, reason }: GateRefusal) => new ERRORS[refused](reason);

export interface CostSettings {
  price?: Price;
  /** The model's own cap on a reply, which overrides a request's. */
  maxOutput?: number;
  /** The gate holds a budget, so each call needs a cap and a reservation. */
  budgeted?: boolean;
}

export function openEndpoint(model: Model, gate: Gate, { price, maxOutput, budgeted }: CostSettings = {}): Endpoint {
  // Hashing a request is slow, so it is done only for one that has failed.
  const names = new WeakMap<ModelRequest, string>();
  const controls = new WeakSet<ModelRequest>();
  let hasReplied = false;
  let refusals = 0;

  /** One attempt. It settles its permit, and returns an error only where a retry may fix it. */
  async function attempt(request: ModelRequest, sent: ModelRequest, permit: Permit, options: CallOptions) {
    const { signal, affinity, failFast } = options;
    const started = performance.now();
    const seconds = () => (performance.now() - started) / 1000;
    const day = today();
    const cost = (usage: Usage | undefined) => (usage && billedCost({ usage, day }, price)) ?? 0;
    let streamed: string | undefined;
    const onDelta = (delta: Delta) => {
      if (streamed === undefined) gate.streaming?.(permit);
      streamed = (streamed ?? "") + (delta.kind === "call" ? delta.name : delta.text);
      options.onDelta?.(delta);
    };
    const report = (failure: Omit<FailedAttempt, "seconds" | "day">) =>
      options.onFailedAttempt?.({ ...failure, seconds: seconds(), day });

    let answered: Answered;
    try {
      const reply = await model.complete(sent, { signal, onDelta, replica: permit.replica, cacheKey: affinity });
      answered = { reply, seconds: seconds(), day };
    } catch (error) {
      if (!(error instanceof ModelError)) {
        const usage = price && estimateUsage(sent, streamed ?? "");
        await gate.settle(permit, { costUsd: cost(usage) });
        if (signal?.aborted) await report({ kind: "transient", message: "The call was cancelled.", usage });
        throw error;
      }
      const { kind, message } = error;
      const { status, retryAfterSeconds, usage } = error.details;
      const name = names.get(request) ?? digest([affinity, request]);
      names.set(request, name);
      const failure = {
        kind,
        message,
        status,
        retryAfterSeconds,
        request: name,
        failFast,
        control: controls.has(request),
      };
      const { retry, refusal } = await gate.settle(permit, { costUsd: cost(usage), failure });
      await report({ kind, message, status, usage });
      if (!retry || (options.onDelta && streamed !== undefined)) throw error;
      if (refusal) throw failFast ? error : errorFor(refusal);
      return error;
    }
    hasReplied = true;
    await gate.settle(permit, { costUsd: cost(answered.reply.usage), replied: true });
    return answered;
  }

  async function callWithRetries(request: ModelRequest, options: CallOptions): Promise<Answered> {
    const { signal, affinity, failFast } = options;
    const maxTokens = maxOutput ?? request.maxTokens ?? DEFAULT_MAX_TOKENS;
    const sent = budgeted ? { ...request, maxTokens } : request;
    const reserveUsd = budgeted && price ? worstCost(request, maxTokens, price) : 0;
    for (let attempts = 1; ; attempts++) {
      const permit = await gate.admit({ reserveUsd, affinity, request: names.get(request), failFast }, signal);
      if ("refused" in permit) throw errorFor(permit);
      if (signal?.aborted) await gate.settle(permit, { costUsd: 0 });
      signal?.throwIfAborted();
      const result = await attempt(request, sent, permit, options);
      if (!(result instanceof ModelError)) return result;

      const backoff = Math.min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2 ** (attempts - 1));
      const asked = result.details.retryAfterSeconds ?? 0;
      if (failFast && (attempts >= FAIL_FAST_ATTEMPTS || asked > FAIL_FAST_SECONDS)) throw result;
      await sleep(asked + jitter(backoff), signal);
    }
  }

  /** Sends the request's tools and settings with a trivial prompt. If that is refused too, the gate closes. */
  async function testSettings(request: ModelRequest, { onDelta: _, ...options }: CallOptions): Promise<void> {
    const control = withTrivialPrompt(request);
    controls.add(control);
    try {
      const { reply, seconds, day } = await callWithRetries(control, options);
      const message = "A control call, to test whether the server takes these settings.";
      await options.onFailedAttempt?.({ kind: "control", message, seconds, day, usage: reply.usage });
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
    }
  }

  return {
    maxOutput,
    async call(request, options = {}) {
      try {
        return await callWithRetries(request, options);
      } catch (error) {
        const refused = error instanceof ModelError && error.kind === "rejected" && !hasReplied;
        if (refused && !options.failFast && !options.hasFallback && ++refusals >= REFUSALS_TO_SUSPECT)
          await testSettings(request, options);
        throw error;
      }
    },
    async ready(signal) {
      const refusal = await gate.ready(signal);
      if (refusal) throw errorFor(refusal);
    },
  };
}

export interface OpenOptions {
  /** The folder that the settings' paths are relative to. */
  baseDir: string;
  /** Shared by every model, each of which then needs a price. */
  budget?: Budget;
  maxWaitSeconds?: number;
}

export interface OpenModel {
  model: Model;
  gate: LocalGate;
  endpoint: Endpoint;
}

/** The gate alone, for a coordinator whose workers make the calls. It needs no key. */
export function openGate(name: string, settings: ModelSettings, options: Omit<OpenOptions, "baseDir">): LocalGate {
  const { budget, maxWaitSeconds } = options;
  if (budget && !settings.price) {
    throw new UsageError(
      `A budget cannot be kept, because the model "${name}" has no price. ` +
        "Give it one, such as price: { input: 0.05, output: 0.20 } in USD per million tokens, or zeros if it is free.",
    );
  }
  const replicas = Array.isArray(settings.base_url) ? settings.base_url.length : 1;
  return new LocalGate({ maxConcurrency: settings.max_concurrency, replicas, budget, maxWaitSeconds });
}

export function costSettingsOf(settings: ModelSettings, budgeted: boolean): CostSettings {
  return { price: settings.price, maxOutput: settings.max_output, budgeted };
}

/** Calls nothing. Throws a `UsageError` for a missing key or address, and for a budget with an unpriced model. */
export async function openEndpoints(
  models: Record<string, ModelSettings>,
  options: OpenOptions,
): Promise<Record<string, OpenModel>> {
  const opened: [string, OpenModel][] = [];
  for (const [name, settings] of Object.entries(models)) {
    const gate = openGate(name, settings, options);
    const model = await createModel(name, settings, options.baseDir);
    const endpoint = openEndpoint(model, gate, costSettingsOf(settings, options.budget !== undefined));
    opened.push([name, { model, gate, endpoint }]);
  }
  return Object.fromEntries(opened);
}
