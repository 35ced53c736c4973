import type {
  DecideEffect,
  DecideResult,
  Effect,
  ModelEffect,
  ModelResult,
  Note,
  SingleEffect,
  SingleResult,
  Steps,
} from "../harness/effects.ts";
import { type Budget, type Reservation, reserveIn } from "../harness/models/budget.ts";
import { type Answered, BudgetExhausted, type FailedAttempt } from "../harness/models/endpoint.ts";
import { DEFAULT_MAX_TOKENS, type Delta, type ModelRequest, type Usage } from "../harness/models/messages.ts";
import { billedCost } from "../harness/models/prices.ts";
import type { ModelSettings } from "../harness/models/settings.ts";
import { worstCost } from "../harness/models/traffic/worst-case.ts";
import { type Decider, worstDecisionCost } from "../harness/routing/service.ts";
import { type Route, type ServiceSettings, serviceModel } from "../harness/routing/settings.ts";
import { digest } from "../util/json.ts";
import type { ProxyConfig } from "./config.ts";
import { asProxyError, ProxyError } from "./errors.ts";
import type { Call } from "./log.ts";
import type { SessionTurn } from "./sessions.ts";
import type { Upstreams } from "./upstreams.ts";

export interface RequestContext {
  config: ProxyConfig;
  upstreams: Upstreams;
  turn: SessionTurn;
  route?: Route;
  /** The requests that were put to the route. */
  routed: Set<ModelRequest>;
  sessionBudget?: Budget;
  signal: AbortSignal;
  /** Takes the deltas of a reply that no check can discard. */
  onDelta?: (delta: Delta) => void;
}

/** Performs one request's effects, and lists every upstream call for the log. */
export class EffectRunner {
  readonly calls: Call[] = [];
  readonly notes: Note[] = [];
  /** Part of a reply has reached the client, so no other can take its place. */
  streamed = false;
  readonly #context: RequestContext;

  constructor(context: RequestContext) {
    this.#context = context;
  }

  async run<T>(steps: Steps<T>): Promise<T> {
    let next = steps.next();
    while (!next.done) next = steps.next(await this.#perform(next.value));
    return next.value;
  }

  /** An audit is a call on the decider's behalf that carries the agent's own request. */
  #purposeOf({ purpose, request }: ModelEffect): Call["purpose"] {
    if (purpose !== "decider") return "agent";
    return this.#context.routed.has(request) ? "audit" : "decider";
  }

  async #perform(effect: Effect): Promise<unknown> {
    if (effect.kind === "note") return void this.notes.push(effect.note);
    if (effect.kind !== "all") return this.#single(effect);
    // Wait for all of them, so that each call is charged even if another fails.
    const running = effect.effects.map((each) => this.#single(each));
    await Promise.allSettled(running);
    return Promise.all(running);
  }

  async #single(effect: SingleEffect): Promise<SingleResult> {
    if (effect.kind === "tool") {
      throw new ProxyError(400, "no_sandbox", "A component tried to use the sandbox, which only a grid's episode has.");
    }
    if (effect.kind === "model" && this.#purposeOf(effect) !== "decider") return this.#model(effect);
    const { answers } = this.#context.turn.attempt;
    const key = digest(effect);
    const known = answers.get(key);
    if (known) return known;
    const result = await (effect.kind === "model" ? this.#model(effect) : this.#decide(effect as DecideEffect));
    if ("answers" in result) answers.set(key, { ...result, seconds: 0, costUsd: 0 });
    if ("reply" in result) {
      const usage = { fresh: 0, cacheRead: null, cacheWrite: null, output: 0 };
      answers.set(key, { seconds: 0, reply: { ...result.reply, usage } });
    }
    return result;
  }

  async #model(effect: ModelEffect): Promise<ModelResult> {
    const { route, signal } = this.#context;
    const started = performance.now();
    const timed = this.#purposeOf(effect) === "decider" && route?.decider.type === "model" ? route.decider : undefined;
    const deadline = timed && AbortSignal.timeout(Math.ceil(timed.timeout * 1000));
    try {
      return await this.#call(effect, deadline ? AbortSignal.any([signal, deadline]) : signal);
    } catch (error) {
      if (!effect.fallible || signal.aborted || (effect.final && this.streamed)) throw error;
      const failure = deadline?.aborted ? "timed out" : asProxyError(error).code;
      return { failure, seconds: (performance.now() - started) / 1000 };
    }
  }

  async #call(effect: ModelEffect, signal: AbortSignal): Promise<Answered> {
    const { model, request, final } = effect;
    const { config, upstreams, turn, sessionBudget, onDelta } = this.#context;
    const { price, max_output } = config.models[model] as ModelSettings;
    const maxTokens = max_output ?? request.maxTokens ?? DEFAULT_MAX_TOKENS;
    const worstUsd = sessionBudget && price ? worstCost(request, maxTokens, price) : 0;
    const hold = () => reserveIn([sessionBudget], worstUsd, signal);
    let reservation = await hold();
    const charge = ({ seconds, day }: Answered | FailedAttempt, usage: Usage | undefined, error?: string) => {
      const cost_usd = usage ? billedCost({ usage, day }, price) : error === "cancelled" ? null : 0;
      this.calls.push({
        model,
        purpose: this.#purposeOf(effect),
        seconds,
        day,
        usage: usage && { ...usage },
        cost_usd,
        error,
      });
      return cost_usd;
    };
    const onFailedAttempt = async (attempt: FailedAttempt) => {
      const usd = charge(attempt, attempt.usage, signal.aborted ? "cancelled" : attempt.kind);
      if (!usd) return;
      reservation.settle(usd);
      // Reserve again for the retry.
      if (!signal.aborted) reservation = await hold();
    };
    const pass = (delta: Delta) => {
      this.streamed = true;
      onDelta?.(delta);
    };
    try {
      const answered = await upstreams.endpoint(model).call(sessionBudget ? { ...request, maxTokens } : request, {
        signal,
        affinity: turn.affinity,
        failFast: true,
        onFailedAttempt,
        onDelta: final && onDelta ? pass : undefined,
      });
      reservation.settle(charge(answered, answered.reply.usage) ?? 0);
      return answered;
    } finally {
      reservation.settle(0);
    }
  }

  async #decide(effect: DecideEffect): Promise<DecideResult> {
    const { upstreams, route, sessionBudget, signal } = this.#context;
    const settings = route?.decider as ServiceSettings;
    const worstUsd = worstDecisionCost(effect, settings);
    let reservation: Reservation | undefined;
    let costUsd: number | null = 0;
    try {
      reservation = await reserveIn([sessionBudget, upstreams.budget], worstUsd, signal);
      const result = await (upstreams.deciders.get(effect.route) as Decider)(effect, signal);
      // A service that reports no usage is charged the most that it could have cost.
      costUsd = result.costUsd ?? (settings.price ? worstUsd : null);
      const error = "failure" in result ? result.failure : undefined;
      this.calls.push({
        model: serviceModel(settings),
        purpose: "decider",
        seconds: result.seconds,
        cost_usd: costUsd,
        error,
      });
      return { ...result, costUsd };
    } catch (error) {
      if (error instanceof BudgetExhausted) return { failure: "insufficient_quota", seconds: 0, costUsd: 0 };
      throw error;
    } finally {
      reservation?.settle(costUsd ?? 0);
    }
  }
}
