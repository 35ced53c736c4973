import { digest, parseJson } from "../../util/json.ts";
import { type Steps, together } from "../effects.ts";
import type { AssistantMessage, ToolCall } from "../models/messages.ts";
import { type ModelChoice, namesTool } from "./choose.ts";
import { NOTES } from "./questions.ts";
import { askedAnyway, riskOf } from "./risk.ts";
import type { Tier } from "./settings.ts";
import { cutMiddle, showAction, showCall } from "./situation.ts";
import { act, type Decision, fires, type RoutingStep } from "./step.ts";

/** A check's reason to have the strong model write the step again. */
export interface RedoRequest {
  reason: "action_guard" | "tool_guard" | "route_guard" | "stop_guard" | "finish_check";
  note?: string;
  flagged?: Flagged[];
}

export interface Flagged {
  call: ToolCall;
  decision: Decision;
}

/** The same for calls that differ only in their ids, the order of their keys or their spacing. */
export function callShape({ name, arguments: args }: ToolCall): string {
  const line = args.replace(/\s+/g, " ");
  return digest([name, parseJson(line) ?? line]);
}

/** Whether the reply would end the episode. */
export function isFinal({ request, points }: RoutingStep, { calls }: AssistantMessage): boolean {
  if (calls.length === 0) return request.tools.length > 0;
  return points.stop.submit.some((pattern) => calls.some((call) => new RegExp(pattern).test(showCall(call))));
}

export const guardsActions = ({ points, request }: RoutingStep) =>
  (points.action.mode === "guard" || points.action.mode === "deny") && request.tools.length > 0;

/** Whether every final reply of the fast model is redone. */
export function checksFinish({ points: { stop }, route }: RoutingStep): boolean {
  return stop.mode === "strong" || (route.verify_finish === "on" && ["trigger", "shadow"].includes(stop.mode));
}

const guardsStop = ({ points: { stop } }: RoutingStep, tier: Tier) =>
  stop.mode === "guard" && (tier === "fast" || stop.scope === "all");

/** Whether `check` could ask to redo a reply that is not yet written. If not, the reply may be streamed. */
export function mayRequestRedo(step: RoutingStep, { tier, reason, expectedTool }: ModelChoice): boolean {
  const mayFinish = step.request.tools.length > 0;
  return (
    guardsActions(step) ||
    (expectedTool !== undefined && namesTool(expectedTool)) ||
    reason === "guard" ||
    (mayFinish && (guardsStop(step, tier) || (tier === "fast" && checksFinish(step))))
  );
}

const proposal = (title: string, reply: AssistantMessage) =>
  `PROPOSED ${title}: ${cutMiddle(showAction(reply), 1500, 300)}`;

export const askIfDone = (step: RoutingStep, reply: AssistantMessage) =>
  step.askOne("stop", "task_done", proposal("FINAL REPLY", reply));

/** Asks about every call that passes the prefilter, and returns those found risky. */
export function* flagCalls(step: RoutingStep, calls: ToolCall[]): Steps<Flagged[]> {
  const settings = step.points.action;
  function* judge(call: ToolCall): Steps<Flagged[]> {
    const risk = riskOf(call, settings);
    if (!risk && !askedAnyway(call, settings)) return [];
    const shown = `PROPOSED ACTION: ${cutMiddle(showCall(call), 1500)}`;
    const decision = Object.assign(yield* step.askOne("action", "action_risk", shown, risk), { risk });
    return fires(decision) || (decision.error && settings.on_error === "recheck") ? [{ call, decision }] : [];
  }
  return (yield* together(calls.map(judge))).flat();
}

export function* checkActions(step: RoutingStep, calls: ToolCall[]): Steps<RedoRequest | undefined> {
  const flagged = guardsActions(step) ? yield* flagCalls(step, calls) : [];
  if (flagged.length === 0) return undefined;
  const denies = step.points.action.mode === "deny";
  for (const { decision } of flagged) act(decision, denies ? "denied" : "recheck");
  const list = flagged.map(({ call }) => `- ${cutMiddle(showCall(call), 300)}`).join("\n");
  return { reason: "action_guard", note: (denies ? NOTES.denied : NOTES.recheck)(list), flagged };
}

function checkTool({ expectedTool }: ModelChoice, reply: AssistantMessage): RedoRequest | undefined {
  if (!expectedTool || !namesTool(expectedTool) || expectedTool.choice === reply.calls[0]?.name) return undefined;
  act(expectedTool, "redo");
  return { reason: "tool_guard", note: NOTES.tool(expectedTool.choice as string) };
}

function* checkRoute(
  step: RoutingStep,
  { reason }: ModelChoice,
  reply: AssistantMessage,
): Steps<RedoRequest | undefined> {
  if (reason !== "guard" || (checksFinish(step) && isFinal(step, reply))) return undefined;
  const decision = yield* step.askOne("routing", "fast_step_ok", proposal("NEXT STEP", reply));
  if (decision.error ? step.route.on_error === "fast" : !fires(decision)) return undefined;
  act(decision, "redo");
  return { reason: "route_guard" };
}

function* checkStop(step: RoutingStep, { tier }: ModelChoice, reply: AssistantMessage): Steps<RedoRequest | undefined> {
  if (!isFinal(step, reply)) return undefined;
  if (!guardsStop(step, tier)) return tier === "fast" && checksFinish(step) ? { reason: "finish_check" } : undefined;
  const decision = yield* askIfDone(step, reply);
  if (decision.error) return tier === "fast" ? { reason: "finish_check" } : undefined;
  if (fires(decision)) return undefined;
  act(decision, "redo");
  // With no note, the strong model would only repeat itself.
  return { reason: "stop_guard", note: tier === "strong" ? NOTES.unfinished : undefined };
}

/** Every reason to redo a reply, the most serious first. */
export function* check(step: RoutingStep, choice: ModelChoice, reply: AssistantMessage): Steps<RedoRequest[]> {
  const [action, route, stop] = yield* together([
    checkActions(step, reply.calls),
    checkRoute(step, choice, reply),
    checkStop(step, choice, reply),
  ]);
  return [action, checkTool(choice, reply), route, stop].filter((redoRequest) => redoRequest !== undefined);
}
