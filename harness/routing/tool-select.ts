import type { Question, Steps } from "../effects.ts";
import type { ModelRequest } from "../models/messages.ts";
import { addCosts } from "../models/prices.ts";
import type { DeciderAnswer } from "./deciders.ts";
import { NO_TOOL, TOOL_INSTRUCTIONS } from "./questions.ts";
import { cutMiddle } from "./situation.ts";
import { type Decision, type RoutingStep, ranked } from "./step.ts";

type Option = [name: string, description: string | null];

export interface ToolPick {
  decision: Decision;
  /** Likeliest first. */
  ranking: string[];
}

const questionOf = (options: Option[]): Question => ({
  instructions: TOOL_INSTRUCTIONS,
  options: Object.fromEntries(options),
});

/** Empty where there is nothing to choose. */
function optionsOf({ tools, toolChoice }: ModelRequest): Option[] {
  if (toolChoice === "none" || typeof toolChoice === "object") return [];
  const options = new Map<string, string | null>(
    tools.map(({ name, description }) => [name, cutMiddle(/\S.*/.exec(description)?.[0] ?? "", 160) || null]),
  );
  if (toolChoice !== "required") options.set(NO_TOOL, "Answer in words, and call nothing.");
  return options.size < 2 ? [] : [...options];
}

/** The first round: one question, or one for each chunk of a list that is too long for the decider. */
export function toolQuestions({ request, points }: RoutingStep): Record<string, Question> {
  const options = optionsOf(request);
  const chunks = Math.ceil(options.length / points.tool_select.max_options);
  const edge = (index: number) => Math.ceil((index * options.length) / chunks);
  return Object.fromEntries(
    Array.from({ length: chunks }, (_, index) => [
      chunks === 1 ? "next_tool" : `next_tool_${index + 1}`,
      questionOf(options.slice(edge(index), edge(index + 1))),
    ]),
  );
}

function* playOff(step: RoutingStep, options: Option[], toolRound: DeciderAnswer[]): Steps<DeciderAnswer> {
  const { k, max_options: most } = step.points.tool_select;
  const seconds = toolRound[0]?.seconds ?? 0;
  const costUsd = addCosts(...toolRound.map((answer) => answer.costUsd));
  const failed = toolRound.find((answer) => !answer.p);
  if (failed) return { ...failed, costUsd };
  const advancing = Math.max(2, Math.min(Math.max(k, 3), most - 1));
  const leaders = Object.fromEntries(toolRound.flatMap(({ p }) => ranked(p).slice(0, advancing)));
  let finalists = ranked(leaders)
    .slice(0, most)
    .map(([name]) => name);
  if (options.at(-1)?.[0] === NO_TOOL && !finalists.includes(NO_TOOL)) {
    finalists = [...finalists.slice(0, most - 1), NO_TOOL];
  }
  const answers = yield* step.ask({ next_tool: questionOf(options.filter(([name]) => finalists.includes(name))) });
  const final = answers.next_tool as DeciderAnswer;
  return { ...final, seconds: seconds + final.seconds, costUsd: addCosts(costUsd, final.costUsd) };
}

/** The decider's choice, given its answers to `toolQuestions`. */
export function* pickTool(step: RoutingStep, toolRound: DeciderAnswer[]): Steps<ToolPick> {
  const options = optionsOf(step.request);
  const answer = toolRound.length === 1 ? (toolRound[0] as DeciderAnswer) : yield* playOff(step, options, toolRound);
  const decision = step.record("tool_select", "next_tool", answer, options.length);
  if (toolRound.length > 1) decision.rounds = 2;
  return { decision, ranking: ranked(answer.p).map(([name]) => name) };
}

/** The `k` likeliest tools and every one that the history uses, in their own order. */
export function shortlist(request: ModelRequest, ranking: string[], k: number): ModelRequest {
  const used = request.messages.flatMap((message) => (message.role === "assistant" ? message.calls : []));
  const kept = new Set([...ranking.filter((name) => name !== NO_TOOL).slice(0, k), ...used.map(({ name }) => name)]);
  return { ...request, tools: request.tools.filter(({ name }) => kept.has(name)) };
}
