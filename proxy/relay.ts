import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import type { ModelReply } from "../harness/models/messages.ts";
import { addCosts } from "../harness/models/prices.ts";
import { modelIdentity } from "../harness/models/settings.ts";
import { readLog } from "../harness/routing/logs.ts";
import { describeDecider, routeIdentity, routeModels } from "../harness/routing/settings.ts";
import type { RoutingStep } from "../harness/routing/step.ts";
import { mapValues } from "../util/collections.ts";
import { codeOf, Failure } from "../util/errors.ts";
import { digest } from "../util/json.ts";
import { version } from "../util/package.ts";
import type { Client } from "./api.ts";
import type { ProxyConfig } from "./config.ts";
import type { ClientRequest } from "./dialects/dialect.ts";
import { EffectRunner } from "./effect-runner.ts";
import { asProxyError } from "./errors.ts";
import { ProxyHarness } from "./harness.ts";
import { type Call, LogFile, type StepRow, stepRowSchema } from "./log.ts";
import { Memory } from "./memory.ts";
import { RequestResponder } from "./responder.ts";
import { Sessions } from "./sessions.ts";
import { Tally } from "./tally.ts";
import { openUpstreams, Spending } from "./upstreams.ts";

/** Locks the log folder, since two proxies on one log would each spend the whole budget. */
async function lockBudget({ log_dir, budget_usd, session_budget_usd }: ProxyConfig) {
  if ((budget_usd ?? session_budget_usd) === undefined) return undefined;
  const retries = { retries: 12, factor: 1, minTimeout: 1000 };
  // A lock goes stale while the machine sleeps. Keep serving when that happens.
  const options = { lockfilePath: join(log_dir, "lock"), retries, onCompromised() {} };
  return lockfile.lock(log_dir, options).catch((error) => {
    if (codeOf(error) !== "ELOCKED") throw error;
    throw new Failure(`${log_dir}: another proxy keeps its budget here. Stop it, or choose another log_dir.`);
  });
}

/** The proxy without HTTP: it answers requests from models and routes, and keeps the logs. */
export async function openRelay(config: ProxyConfig) {
  const { log_dir: dir, models, routes } = config;
  const harness = config.harness && (await ProxyHarness.load(config.harness, config.baseDir));
  mkdirSync(dir, { recursive: true });
  const unlock = await lockBudget(config);
  const spent = new Spending();
  const stepsFile = join(dir, "steps.jsonl");
  if (unlock && existsSync(stepsFile)) await readLog(stepsFile, stepRowSchema, (row) => spent.add(row));
  const upstreams = await openUpstreams(config, spent).catch(async (error) => {
    await unlock?.();
    throw error;
  });
  const memory = new Memory(dir);
  await memory.load();
  const sessions = new Sessions(memory);
  const [steps, decisions, starts] = ["steps", "decisions", "configs"].map(
    (name) => new LogFile(join(dir, `${name}.jsonl`)),
  ) as [LogFile, LogFile, LogFile];
  const states = config.log_states === "on" ? new LogFile(join(dir, "states.jsonl")) : undefined;

  const prices = mapValues(models, ({ price }) => price);
  const contextLimits = mapValues(models, ({ context_limit }) => context_limit);
  const identity = {
    models: mapValues(models, (settings, name) => modelIdentity(name, settings, config.baseDir)),
    routes: mapValues(routes, routeIdentity),
    prices,
    harness: harness?.identity,
  };
  const configId = digest(identity);
  starts.write({ ts: new Date().toISOString(), config: configId, version, ...identity });

  const tally = new Tally();
  const decisionCalls: Record<string, { asked: number; acted: number; errors: number }> = {};
  const startedAt = performance.now();

  const warned = new Set<string>();

  /** A fallback hides a failure from the client, so the operator is told of each kind once. */
  function warnOf({ model, purpose, error }: Call): void {
    const warning = `warning: a call to ${model} (${purpose}) failed: ${error}. steps.jsonl records each such failure.`;
    if (error && error !== "cancelled" && !warned.has(warning) && warned.add(warning)) console.error(warning);
  }

  function logDecisions(head: object, step: RoutingStep): void {
    const scripted = routeModels(step.route).some((model) => models[model]?.api === "scripted") || undefined;
    for (const decision of step.decisions) {
      decisions.write({ ...head, scripted, ...decision });
      const { asked = 0, acted = 0, errors = 0 } = decisionCalls[decision.point] ?? {};
      decisionCalls[decision.point] = {
        asked: asked + 1,
        acted: acted + +decision.acted,
        errors: errors + +!!decision.error,
      };
    }
    states?.write({ ...head, state: step.stateText });
  }

  /** `owner` names the client's token. */
  async function answer({ name, request }: ClientRequest, client: Client, owner?: string): Promise<void> {
    const started = performance.now();
    const { signal, kind } = client;
    const side = kind === "main" ? undefined : kind;
    const turn = sessions.turnOf(request, name, owner, client.session);
    const { session, state, attempt, repeat } = turn;
    const route = Object.hasOwn(routes, name) ? routes[name] : undefined;
    const sessionBudget = upstreams.sessionBudget(owner, session);
    const responder = new RequestResponder(name, route && { name, route, seed: session, contextLimits, prices }, state);
    const runner = new EffectRunner({
      ...{ config, upstreams, turn, route, routed: responder.requests, sessionBudget, signal },
      // A component may answer a call itself and ask again, so under a harness no reply is streamed.
      onDelta: harness ? undefined : client.onDelta,
    });
    const head = {
      ts: new Date().toISOString(),
      config: configId,
      model_name: name,
      owner,
      session,
      step: state.step,
      repeat: repeat || undefined,
    };
    const log = (kind: StepRow["kind"], fields?: Partial<StepRow>) => {
      const calls = runner.calls.splice(0);
      const latency_s = kind === "step" ? (performance.now() - started) / 1000 : undefined;
      const row = {
        kind,
        ...head,
        ...fields,
        latency_s,
        cost_usd: addCosts(...calls.map((call) => call.cost_usd)),
        calls,
      };
      calls.forEach(warnOf);
      tally.add(row);
      steps.write(row);
    };

    let reply: ModelReply;
    try {
      const scope = JSON.stringify([owner, client.session, name]);
      // The server's refusal of a long prompt is thrown, so a result always has a reply.
      reply = harness
        ? await harness.answer({ request: turn.request, scope, side, responder, run: (steps) => runner.run(steps) })
        : ((await runner.run(responder.respond(turn.request))) as { reply: ModelReply }).reply;
    } catch (error) {
      const failure = signal.aborted ? undefined : asProxyError(error);
      attempt.status = "failed";
      log("step", { error: failure?.code ?? "cancelled" });
      for (const { step } of responder.steps) logDecisions(head, step);
      if (failure) throw failure;
      return;
    }

    const { step, routed } = responder.steps.at(-1) ?? {};
    const noted = runner.notes.map(({ kind }) => kind).filter((kind) => kind !== "turn");
    const { tier, reason = "pinned", redo = [] } = routed ?? {};
    const model = route && tier ? route[tier] : name;
    attempt.status = "answered";
    log("step", {
      model,
      scripted: models[model]?.api === "scripted" || undefined,
      tier,
      reason,
      redo: redo.length > 0 ? redo : undefined,
      switched: (tier && state.last && tier !== state.last) || undefined,
      p_hard: step?.decisions.find(({ question }) => question === "next_step")?.p_act,
      finish: reply.finish,
      notes: noted.length > 0 ? noted : undefined,
      n_tool_calls: reply.message.calls.length,
    });
    turn.remember(reply.message, routed?.state ?? { ...state, step: state.step + 1 });
    client.deliver(reply);

    try {
      for (const each of responder.steps) if (each.routed) await runner.run(each.routed.observe());
    } catch (error) {
      if (!signal.aborted) console.error(error);
    }
    if (runner.calls.length > 0) log("observation");
    for (const each of responder.steps) logDecisions(head, each.step);
  }

  return {
    answer,
    stats() {
      const summary = tally.summary();
      return {
        version,
        uptime_s: (performance.now() - startedAt) / 1000,
        budget_usd: config.budget_usd ?? null,
        spent_usd: upstreams.budget?.spentUsd ?? summary.cost_usd,
        reserved_usd: upstreams.budget?.reservedUsd ?? null,
        ...summary,
        decision_calls: decisionCalls,
        routes: mapValues(routes, (route) => ({ ...routeIdentity(route), decider: describeDecider(route) })),
      };
    },
    async close() {
      for (const file of [steps, decisions, starts, states, memory]) file?.close();
      await unlock?.().catch(() => {});
    },
  };
}
