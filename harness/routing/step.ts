import type { Question, Steps } from "../effects.ts";
import type { ModelRequest } from "../models/messages.ts";
import { type DeciderAnswer, decide, type Routing } from "./deciders.ts";
import { NOTE_TAG, QUESTIONS, type QuestionId } from "./questions.ts";
import type { DecisionPoint, Route, Tier } from "./settings.ts";
import { type Situation, situationOf, stateText } from "./situation.ts";

/** What a route carries from one step to the next. */
export interface RouteState {
  step: number;
  fastStreak: number;
  /** How many more steps go to the strong model after a hard one. */
  sticky: number;
  last?: Tier;
}

export const stateAt = (step: number): RouteState => ({ step, fastStreak: 0, sticky: 0 });

/** One question and what came of it, as a journal or a log holds it. It has no text from the conversation. */
export type Decision = {
  point: DecisionPoint;
  mode: string;
  question: string;
  n_options: number;
  /** The ten likeliest options. */
  p?: Record<string, number>;
  choice?: string;
  tau: number;
  /** The probability that is compared with tau. Absent when the decision failed. */
  p_act?: number;
  acted: boolean;
  effect: string;
  why?: string;
  error?: string;
  model?: string;
  latency_s: number;
  cost_usd: number | null;
  rounds?: number;
  /** What the strong model did, in the question's own options. */
  label?: string;
  /** The step would have been labelled whatever the decider had said. */
  fit_ok?: boolean;
  risk?: string;
  recheck?: "same" | "changed" | "no_call";
};

export const fires = ({ p_act, tau }: Decision) => p_act !== undefined && p_act >= tau;

export function ranked(p: Record<string, number> = {}): [string, number][] {
  return Object.entries(p).sort(([, a], [, b]) => b - a);
}

/** One request on its way through a route, with the decisions made about it. */
export class RoutingStep {
  readonly routing: Routing;
  readonly route: Route;
  readonly points: Route["decisions"];
  readonly state: RouteState;
  readonly request: ModelRequest;
  readonly decisions: Decision[] = [];
  #situation?: Situation;
  #text?: string;

  constructor(routing: Routing, state: RouteState, request: ModelRequest) {
    this.routing = routing;
    this.route = routing.route;
    this.points = routing.route.decisions;
    this.state = state;
    this.request = request;
  }

  get situation(): Situation {
    this.#situation ??= situationOf(this.request);
    return this.#situation;
  }

  get stateText(): string {
    this.#text ??= stateText(this.situation);
    return this.#text;
  }

  ask(questions: Record<string, Question>, proposal?: string, risk?: string): Steps<Record<string, DeciderAnswer>> {
    const state = () => (proposal ? `${this.stateText}\n\n${proposal}` : this.stateText);
    return decide(this.routing, { step: this.state.step, situation: this.situation, state, questions, risk });
  }

  *askOne(point: DecisionPoint, id: QuestionId, proposal: string, risk?: string): Steps<Decision> {
    const answers = yield* this.ask({ [id]: QUESTIONS[id] }, proposal, risk);
    return this.record(point, id, answers[id] as DeciderAnswer);
  }

  record(point: DecisionPoint, id: QuestionId | "next_tool", answer: DeciderAnswer, optionCount = 2): Decision {
    const { mode, tau } = this.points[point];
    const likeliest = ranked(answer.p).slice(0, 10);
    const choice = likeliest[0]?.[0];
    const compared = id === "next_tool" ? choice : Object.keys(QUESTIONS[id].options)[0];
    const decision: Decision = {
      point,
      mode,
      question: id,
      n_options: optionCount,
      p: answer.p && Object.fromEntries(likeliest),
      choice,
      tau,
      p_act: answer.p?.[compared ?? ""],
      acted: false,
      effect: mode === "shadow" ? "logged" : "none",
      why: answer.why,
      error: answer.error?.slice(0, 200),
      model: answer.model,
      latency_s: answer.seconds,
      cost_usd: answer.costUsd,
    };
    this.decisions.push(decision);
    return decision;
  }
}

export function act(decision: Decision | undefined, effect: string): void {
  if (decision) Object.assign(decision, { acted: true, effect });
}

/** Notes join the last message, so the prefix that a provider has cached stays whole. */
export function withNotes(request: ModelRequest, notes: string[]): ModelRequest {
  if (notes.length === 0) return request;
  const text = notes.map((note) => `${NOTE_TAG} ${note}`).join("\n\n");
  const last = request.messages.at(-1);
  const messages =
    last?.role === "tool" || last?.role === "user"
      ? request.messages.with(-1, { ...last, text: `${last.text}\n\n${text}` })
      : [...request.messages, { role: "user" as const, text }];
  return { ...request, messages };
}
