import { seededRandom } from "../../util/random.ts";
import { perform, type Steps, together } from "../effects.ts";
import type { AssistantMessage } from "../models/messages.ts";
import { askIfDone, callShape, checksFinish, flagCalls, isFinal } from "./checks.ts";
import { askBefore } from "./choose.ts";
import { NO_TOOL } from "./questions.ts";
import type { Tier } from "./settings.ts";
import type { Decision, RoutingStep } from "./step.ts";

/** What the models wrote during a step. */
export interface StepReplies {
  first: AssistantMessage;
  firstTier: Tier;
  /** Each model's reply to the request as it came, with no note and no tool forced. */
  unaided: Partial<Record<Tier, AssistantMessage>>;
}

function* audit(step: RoutingStep, tier: Tier, unaided: StepReplies["unaided"]): Steps<void> {
  if (unaided[tier]) return;
  const { route, request } = step;
  const result = yield* perform({ kind: "model", model: route[tier], purpose: "decider", request, fallible: true });
  if ("reply" in result) unaided[tier] = result.reply.message;
}

function labelOf(step: RoutingStep, { question }: Decision, { firstTier, unaided: { fast, strong } }: StepReplies) {
  if (!strong) return undefined;
  if (question === "next_tool") return strong.calls[0]?.name ?? NO_TOOL;
  if (question === "task_done" && firstTier === "fast") return isFinal(step, strong) ? "done" : "not_done";
  if (question !== "next_step" || !fast) return undefined;
  // Two replies in words cannot be compared, so they never count for the fast model.
  const same = strong.calls.length > 0 && fast.calls.map(callShape).join() === strong.calls.map(callShape).join();
  return same ? "routine" : "hard";
}

/** Whether such a question gets its label whatever the answer. Labels that depend on the answer would bias a fit. */
function alwaysLabelled(step: RoutingStep, { question, mode }: Decision): boolean {
  if (question === "task_done") return mode === "shadow" && checksFinish(step);
  const allStrong = ["off", "shadow"].includes(step.points.routing.mode);
  return question === "next_tool" && allStrong && ["shadow", "guard"].includes(mode);
}

/** Shadow questions, audits and labels. Nothing here can change a reply, so no reply need wait for it. */
export function* observe(step: RoutingStep, forced: string | undefined, replies: StepReplies): Steps<void> {
  const { route, points, routing, state, decisions } = step;
  const { first, unaided } = replies;
  const shadowQuestions: Steps<unknown>[] = [askBefore(step, true, forced)];
  if (points.stop.mode === "shadow" && isFinal(step, first)) shadowQuestions.push(askIfDone(step, first));
  if (points.action.mode === "shadow") shadowQuestions.push(flagCalls(step, first.calls));
  yield* together(shadowQuestions);

  const answered = (...ids: string[]) => decisions.some(({ question, error }) => ids.includes(question) && !error);
  const audited = route.audit > 0 && seededRandom("audit", routing.seed, state.step)() < route.audit;
  if (audited && answered("next_step", "next_tool", "task_done")) {
    const tiers: Tier[] = answered("next_step") ? ["fast", "strong"] : ["strong"];
    yield* together(tiers.map((tier) => audit(step, tier, unaided)));
  }
  for (const decision of decisions) {
    decision.label = labelOf(step, decision, replies);
    if (decision.label) decision.fit_ok = audited || alwaysLabelled(step, decision);
  }
}
