import type { Json, JsonObject } from "../util/json.ts";
import type { AssistantMessage, ModelReply, ModelRequest, Usage } from "./models/messages.ts";

// An episode does no I/O. It yields effects, which are plain data, and a driver hands back their results.

/** `nested` is a call by a tool, a hook or a sub-agent. */
export type Purpose = "agent" | "summary" | "decider" | "nested";

/**
 * Where a nested call belongs, outermost level first. `call` is the index of the enclosing turn's tool call, if it
 * is one's, and `index` tells apart the scopes that one tool call or hook opens.
 */
export type NestedScope = { name: string; call?: number; index: number }[];

export type LimitStop = `${"step" | "time" | "cost"}_limit`;
export type Stop = "finished" | "overflow" | LimitStop | "stuck" | "format_errors" | "stopped";

export interface ModelEffect {
  kind: "model";
  /** A key of the config's `models`. */
  model: string;
  purpose: Purpose;
  scope?: NestedScope;
  request: ModelRequest;
  /** No check can discard this reply, so it may be streamed. */
  final?: boolean;
  /** The caller has a fallback, so it may be handed a failure. */
  fallible?: boolean;
}

/** `day` is when the call was made, which decides its price. */
export type ModelResult = { seconds: number } & (
  | { reply: ModelReply; day?: string }
  /** The server refused the prompt and counted this many tokens in it, more than the window. */
  | { tooLong: number }
  /** Only for a `fallible` effect. */
  | { failure: string }
);

/** One operation on the sandbox. `args` holds everything that can change its result, limits included. */
export interface ToolEffect {
  kind: "tool";
  operation: string;
  args: JsonObject;
}

/** Whether its result depends on the sandbox. A page is fetched from the host. */
export const usesSandbox = ({ operation }: ToolEffect) => operation !== "web_fetch";

export interface ToolResult {
  /** What the model is shown. */
  text: string;
  failed: boolean;
  seconds: number;
  exitCode?: number;
  /** What the tool's own code needs to know, such as a content hash. */
  data?: JsonObject;
}

export interface Question {
  instructions: string;
  /** Each option, with its description. */
  options: Record<string, string | null>;
}

/** Questions for a route's decision service. */
export interface DecideEffect {
  kind: "decide";
  route: string;
  state: string;
  questions: Record<string, Question>;
}

export type DecideResult = { seconds: number; costUsd: number | null } & (
  | { answers: Record<string, Record<string, number>>; model?: string }
  | { failure: string }
);

/** A question for the person at the terminal. */
export interface AskEffect {
  kind: "ask";
  question: JsonObject;
}

export interface AskResult {
  answer: Json;
  seconds: 0;
}

export interface GradeEffect {
  kind: "grade";
  /** Of a multi-step task, the steps before the one to grade. */
  earlier?: StepScore[];
}

export interface StepScore {
  name: string;
  /** Empty where the agent's work kept the step from giving any. */
  rewards: Record<string, number>;
  flags?: string[];
}

export interface Grade {
  resolved: boolean;
  reward: number;
  /** The grader's raw output. */
  log: string;
  /** The agent's change as a unified diff, where the benchmark has one. */
  patch?: string;
  /** The archive that was graded, in Base64, where the benchmark takes one. */
  submission?: string;
  /** Things a reader should know, such as `test_hooks` or `patch_not_applied`. */
  flags?: string[];
  /** Of one step of a multi-step task: each reward by name. */
  rewards?: Record<string, number>;
  /** Of a multi-step task: its steps so far. */
  steps?: StepScore[];
  /** Another step follows, and the sandbox has been readied for it. */
  continues?: true;
}

/** The effect that grades what follows `previous`, or a task's first step. */
export const gradeAfter = (previous?: Grade): GradeEffect =>
  previous ? { kind: "grade", earlier: previous.steps } : { kind: "grade" };

export type GradeResult = Grade & { seconds: number };

export interface PlanItem {
  content: string;
  status: "pending" | "in_progress" | "completed";
  activeForm: string;
}

/** The phases of work that trajectories are labelled with. */
export const TOOL_LABELS = ["Localize", "Reproduce", "Fix", "Verify", "Other"] as const;
export type ToolLabel = (typeof TOOL_LABELS)[number];

export interface Observation {
  text: string;
  failed: boolean;
  /** Refused by the permission layer or by a person. Not a failure. */
  denied?: boolean;
  /** The label that the tool declares. */
  label?: ToolLabel;
  /** The tool declares that it is a shell whose `cd` lasts from call to call. */
  keepsFolder?: boolean;
}

/** What happened inside one arm. Notes are recorded, and split no arms. */
export type Note =
  | {
      kind: "turn";
      reply: AssistantMessage;
      /** One for each of the reply's calls. */
      results: Observation[];
      /** What the harness or a person said after the reply, such as a format error. */
      feedback?: string;
      model?: string;
      usage?: Usage;
    }
  /** `events` are the ids of the observations replaced; `before` and `after` are prompt tokens. */
  | { kind: "elision"; events: number[]; before: number; after: number }
  /** Observations that a component's own code replaced and marked as `elided`. */
  | { kind: "masked"; events: number[] }
  | { kind: "summary"; text: string; turns: number; before: number; after: number }
  | { kind: "summary_failed"; reason: string }
  /** `turn` (from 0) made the observation; `elided` says whether it was out of sight. Both null for an unknown id. */
  | { kind: "recall"; event: number; turn: number | null; elided: boolean | null }
  | { kind: "plan"; items: PlanItem[] }
  | { kind: "reminder"; streak: number }
  | { kind: "route"; model: string; reason: string; detail?: JsonObject }
  | { kind: "metric"; name: string; amount: number }
  /** A sub-agent's note. It counts for none of the episode's columns. */
  | { kind: "nested"; scope: NestedScope; note: Note }
  /** For a user's own component. */
  | { kind: "custom"; name: string; data?: Json };

export interface NoteEffect {
  kind: "note";
  note: Note;
}

export interface Results {
  model: ModelResult;
  tool: ToolResult;
  decide: DecideResult;
  ask: AskResult;
  grade: GradeResult;
}

export type SingleEffect = ModelEffect | ToolEffect | DecideEffect | AskEffect | GradeEffect;
export type SingleResult = Results[keyof Results];

/** Effects that may run at once. Their results keep this order. */
export interface AllEffect {
  kind: "all";
  effects: SingleEffect[];
}

export type Effect = SingleEffect | AllEffect | NoteEffect;

/** A piece of an episode. Pieces compose by `yield*`. */
export type Steps<T> = Generator<Effect, T, unknown>;

export function* perform<E extends SingleEffect>(effect: E): Steps<Results[E["kind"]]> {
  return (yield effect) as Results[E["kind"]];
}

export function* note(note: Note): Steps<void> {
  yield { kind: "note", note };
}

const METRIC_NAME = /^[A-Za-z][\w.-]{0,63}$/;

/** Adds `amount` to the column `name` of the episode's row. */
export function* metric(name: string, amount = 1): Steps<void> {
  if (typeof name !== "string" || !METRIC_NAME.test(name)) {
    throw new Error(`"${name}" cannot name a metric. Use a letter, then up to 63 letters, digits, "_", "-" or ".".`);
  }
  if (!Number.isFinite(amount)) throw new Error(`The metric ${name} needs a finite number, not ${String(amount)}.`);
  yield* note({ kind: "metric", name, amount });
}

/** Runs pieces side by side, so that their effects are performed at once. */
export function* together<T>(pieces: Steps<T>[]): Steps<T[]> {
  const values = new Array<T>(pieces.length);
  let running = pieces.map((piece, index) => ({ piece, index, input: undefined as unknown }));
  while (running.length > 0) {
    const waiting = [];
    for (const { piece, index, input } of running) {
      let next = piece.next(input);
      while (!next.done && next.value.kind === "note") next = piece.next(yield next.value);
      if (next.done) values[index] = next.value;
      else waiting.push({ piece, index, effect: next.value as SingleEffect | AllEffect });
    }
    const effects = waiting.flatMap(({ effect }) => (effect.kind === "all" ? effect.effects : effect));
    const results = effects.length > 0 ? [...((yield { kind: "all", effects }) as SingleResult[])] : [];
    running = waiting.map(({ piece, index, effect }) => ({
      piece,
      index,
      input: effect.kind === "all" ? results.splice(0, effect.effects.length) : results.shift(),
    }));
  }
  return values;
}
