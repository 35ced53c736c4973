import type { Steps } from "../effects.ts";
import type { ModelRequest } from "../models/messages.ts";
import { countRequest, messageBytes } from "../models/tokens.ts";
import type { DeciderAnswer } from "./deciders.ts";
import { NO_TOOL, NOTES, QUESTIONS, type QuestionId } from "./questions.ts";
import type { DecisionPoint, Tier } from "./settings.ts";
import { act, type Decision, fires, type RoutingStep, withNotes } from "./step.ts";
import { pickTool, shortlist, type ToolPick, toolQuestions } from "./tool-select.ts";

/** Which model writes the step, and what it is sent. */
export interface ModelChoice {
  tier: Tier;
  reason: string;
  /** The request with any notes. Rechecks and fallbacks start from it. */
  base: ModelRequest;
  /** `base`, with any tool forced or shortlisted. */
  shaped: ModelRequest;
  /** A guess that the reply is to be checked against. */
  expectedTool?: Decision;
}

function outgrowsFast({ routing, route, request }: RoutingStep): boolean {
  const limit = routing.contextLimits?.[route.fast];
  if (limit === undefined) return false;
  const room = limit - (request.maxTokens ?? 0);
  // Bytes bound tokens, so a prompt far from the limit is never tokenized.
  const bytes = request.messages.reduce((sum, each) => sum + messageBytes(each), 0);
  return bytes + Buffer.byteLength(JSON.stringify(request.tools)) > room && countRequest(request) > room;
}

/** The reason that this step goes to the strong model with no question asked, if there is one. */
export function forcedStrong(step: RoutingStep): string | undefined {
  const { route, state } = step;
  if (state.step < route.first_steps_strong) return "first_steps";
  if (state.sticky > 0) return "stick";
  if (route.max_fast_streak > 0 && state.fastStreak >= route.max_fast_streak) return "fast_streak";
  return outgrowsFast(step) ? "context" : undefined;
}

/** Asks, in one request, what the decision points need before a reply: those in shadow mode, or all the others. */
export function* askBefore(step: RoutingStep, shadow: boolean, forced: string | undefined) {
  const { routing, reflection, stop, tool_select } = step.points;
  const later = step.state.step > 0;
  const inMode = ({ mode }: { mode: string }, acting: string) => mode === (shadow ? "shadow" : acting);
  const asked: [DecisionPoint, QuestionId][] = [];
  if (!forced && inMode(routing, "cascade")) asked.push(["routing", "next_step"]);
  if (later && inMode(reflection, "trigger")) asked.push(["reflection", "needs_reflection"]);
  if (later && !shadow && stop.mode === "trigger") asked.push(["stop", "already_done"]);
  const actsOnTools = {
    cascade: !forced,
    assist: forced !== "first_steps" && step.request.tools.length >= tool_select.min_tools,
    guard: forced !== "first_steps",
    shadow: false,
    off: false,
  }[tool_select.mode];
  const toolRound = (shadow ? tool_select.mode === "shadow" : actsOnTools) ? toolQuestions(step) : {};

  const answers = yield* step.ask({ ...Object.fromEntries(asked.map(([, id]) => [id, QUESTIONS[id]])), ...toolRound });
  const decided: Partial<Record<DecisionPoint, Decision>> = {};
  for (const [point, id] of asked) decided[point] = step.record(point, id, answers[id] as DeciderAnswer);
  const toolAnswers = Object.keys(toolRound).map((id) => answers[id] as DeciderAnswer);
  return { ...decided, tool: toolAnswers.length > 0 ? yield* pickTool(step, toolAnswers) : undefined };
}

function routed({ route, points, state }: RoutingStep, hardness: Decision | undefined): [Tier, string] {
  const { mode, tau } = points.routing;
  if (mode === "guard") return ["fast", "guard"];
  if (mode !== "cascade") return ["strong", mode === "off" ? "routing_off" : "shadow"];
  if (hardness?.p_act === undefined) return [route.on_error, "decision_error"];
  if (fires(hardness)) return ["strong", "hard"];
  return state.last === "strong" && hardness.p_act >= tau - route.switch_margin
    ? ["strong", "cache"]
    : ["fast", "routine"];
}

export const namesTool = (decision: Decision) => fires(decision) && decision.choice !== NO_TOOL;

function applyTool({ points }: RoutingStep, choice: ModelChoice, { decision, ranking }: ToolPick): ModelChoice {
  const { mode, k, tier, force } = points.tool_select;
  if (mode === "guard") return { ...choice, expectedTool: decision };
  if (decision.error) return choice;
  if (mode === "assist") {
    const shaped = shortlist(choice.base, ranking, k);
    if (shaped.tools.length === choice.base.tools.length) return choice;
    act(decision, "shortlist");
    return { ...choice, shaped };
  }
  if (!namesTool(decision) || !["routine", "guard", "routing_off", "shadow"].includes(choice.reason)) {
    const doubt = decision.choice === NO_TOOL ? "no_tool" : "unsure";
    decision.effect = `defer_${namesTool(decision) ? choice.reason : doubt}`;
    return choice;
  }
  act(decision, force === "on" ? "forced" : "tier");
  const shaped = force === "on" ? { ...choice.base, toolChoice: { name: decision.choice as string } } : choice.base;
  return { ...choice, tier, reason: "tool_cascade", shaped };
}

/** Everything that is settled before a model is called. */
export function* choose(step: RoutingStep, forced: string | undefined): Steps<ModelChoice> {
  const { routing, reflection, stop, tool } = yield* askBefore(step, false, forced);
  let [tier, reason]: [Tier, string] = forced ? ["strong", forced] : routed(step, routing);
  if (routing) Object.assign(routing, { acted: reason === "hard", effect: reason });

  const notes: string[] = [];
  if (stop && fires(stop)) {
    act(stop, "finish_note_on_strong");
    notes.push(NOTES.finish);
    [tier, reason] = ["strong", "stop_trigger"];
  }
  const { mode, every } = step.points.reflection;
  const due = mode === "always" && step.state.step > 0 && step.state.step % every === 0;
  if (due || (reflection && fires(reflection))) {
    act(reflection, "reflect_on_strong");
    notes.unshift(NOTES.reflect);
    [tier, reason] = ["strong", "reflection"];
  }

  const base = withNotes(step.request, notes);
  const choice = { tier, reason, base, shaped: base };
  return tool ? applyTool(step, choice, tool) : choice;
}
