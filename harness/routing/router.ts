import { type ModelResult, perform, type Steps } from "../effects.ts";
import type { ModelReply, ModelRequest } from "../models/messages.ts";
import {
  callShape,
  check,
  checkActions,
  type Flagged,
  guardsActions,
  mayRequestRedo,
  type RedoRequest,
} from "./checks.ts";
import { choose, forcedStrong } from "./choose.ts";
import { observe, type StepReplies } from "./observe.ts";
import { NOTE_TAG } from "./questions.ts";
import type { Tier } from "./settings.ts";
import { type RouteState, type RoutingStep, withNotes } from "./step.ts";

/** The first reply, a recheck, and a recheck of the recheck's own calls. */
const MAX_REDOS = 2;

export interface Routed {
  result: Exclude<ModelResult, { failure: string }>;
  tier: Tier;
  reason: string;
  /** The reason of every redo, and `redo_error` or `blocked` where it came to that. */
  redo: string[];
  state: RouteState;
  /** Completes the step's decisions. It may run after the reply has been delivered. */
  observe(): Steps<void>;
}

function noteRecheck(flagged: Flagged[], { message: { calls } }: ModelReply): void {
  const shapes = calls.map(callShape);
  for (const { call, decision } of flagged) {
    decision.recheck = calls.length === 0 ? "no_call" : shapes.includes(callShape(call)) ? "same" : "changed";
  }
}

/** The reply without the calls that were denied. */
function blocked(reply: ModelReply, flagged: Flagged[]): ModelReply {
  const calls = reply.message.calls.filter((call) => !flagged.some((each) => each.call === call));
  const names = flagged.map(({ call }) => call.name).join(", ");
  const text = `${reply.message.text}\n\n${NOTE_TAG} A call to ${names} was refused as risky.`.trim();
  return { ...reply, message: { role: "assistant", text, calls }, finish: calls.length > 0 ? "tool_calls" : "stop" };
}

function nextState({ route, state, decisions }: RoutingStep, tier: Tier): RouteState {
  const hard = decisions.some(({ effect }) => effect === "hard");
  return {
    step: state.step + 1,
    fastStreak: tier === "fast" ? state.fastStreak + 1 : 0,
    sticky: hard ? route.stick_strong : Math.max(0, state.sticky - 1),
    last: tier,
  };
}

/** One step: choose a model, call it, check its reply, and have the strong model redo what a check rejects. */
export function* routeStep(step: RoutingStep): Steps<Routed> {
  const { route, request } = step;
  const unaided: StepReplies["unaided"] = {};
  function* call(tier: Tier, sent: ModelRequest, final: boolean, fallible: boolean): Steps<ModelResult> {
    const flags = { ...(final && { final }), ...(fallible && { fallible }) };
    const result = yield* perform({ kind: "model", model: route[tier], purpose: "agent", request: sent, ...flags });
    if ("reply" in result && sent === request) unaided[tier] ??= result.reply.message;
    return result;
  }

  const forced = forcedStrong(step);
  let choice = yield* choose(step, forced);
  const { base } = choice;
  const hasFallback = route[choice.tier] !== route.strong || choice.shaped !== base;
  let result = yield* call(choice.tier, choice.shaped, !mayRequestRedo(step, choice), hasFallback);
  if (hasFallback && !("reply" in result)) {
    choice = { ...choice, tier: "strong", reason: "fast_error", shaped: base };
    result = yield* call("strong", base, !mayRequestRedo(step, choice), false);
  }

  let { tier, reason } = choice;
  const redo: string[] = [];
  const replies = "reply" in result ? { first: result.reply.message, firstTier: tier, unaided } : undefined;
  let redoRequests: RedoRequest[] = replies ? yield* check(step, choice, replies.first) : [];
  const denies = step.points.action.mode === "deny";
  const notes: string[] = [];
  for (let redos = 1; redoRequests[0]; redos++) {
    const { flagged = [] } = redoRequests[0];
    redo.push(...redoRequests.map((redoRequest) => redoRequest.reason));
    notes.push(...redoRequests.flatMap((redoRequest) => redoRequest.note ?? []));
    const checked = guardsActions(step) && (denies || redos < MAX_REDOS);
    // A reply that the action guard flagged is never what a failed recheck falls back on.
    const mayKeep = route.on_redo_error === "keep" && flagged.length === 0;
    const again = yield* call("strong", withNotes(base, notes), !checked, mayKeep);
    if ("failure" in again) {
      redo.push("redo_error");
      break;
    }
    [result, tier, reason] = [again, "strong", redoRequests[0].reason];
    if (!("reply" in again) || !checked) break;
    noteRecheck(flagged, again.reply);

    // Under `guard`, a call that the strong model repeats after its warning is allowed.
    const confirmed = denies ? [] : flagged.map(({ call }) => callShape(call));
    const unconfirmed = again.reply.message.calls.filter((each) => !confirmed.includes(callShape(each)));
    const redoRequest = yield* checkActions(step, unconfirmed);
    redoRequests = redoRequest && redos < MAX_REDOS ? [redoRequest] : [];
    if (redoRequest?.flagged && redos === MAX_REDOS) {
      result = { ...again, reply: blocked(again.reply, redoRequest.flagged) };
      redo.push("blocked");
    }
  }

  if ("failure" in result) throw new Error(`A call with no fallback was handed a failure: ${result.failure}`);
  return {
    result,
    tier,
    reason,
    redo,
    state: "reply" in result ? nextState(step, tier) : step.state,
    *observe() {
      if (replies) yield* observe(step, forced, replies);
    },
  };
}
