import type { Grade, Note, Observation } from "../../harness/effects.ts";
import type { ModelRequest, ToolCall, Usage } from "../../harness/models/messages.ts";
import type { Manifest } from "./manifest.ts";
import type { Row } from "./row.ts";

export interface Episode {
  row: Row;
  /** A hash of its requests and its final diff: equal where two arms never differed. Null where none was recorded. */
  requests: string | null;
  /** A hash of the agent's replies in order, without call ids. */
  replies?: string;
  /** Turns answered by each model, which differ from `row.model` under a route. */
  turnsByModel: Record<string, number>;
  /** Turns on which a route's decider or fast model failed, so that the route fell back. */
  fallbacks: number;
  /** Model calls that a rewind gave up. */
  callsGivenUp?: number;
  /** What its components passed to `metric()`, by name. Each is in `row` too. */
  metrics?: Record<string, number>;
  /** The part of `cost_usd` that routing decisions took. */
  deciderCostUsd: number | null;
}

export interface Spend {
  calls: number;
  inputTokens: number;
  outputTokens: number;
  /** Null when a model is unpriced. */
  costUsd: number | null;
}

export interface Turn {
  text: string;
  reasoning?: string;
  /** `result` is absent where the episode ended before the call was answered. */
  calls: (ToolCall & { result?: Observation; nested?: Scope[] })[];
  /** What the harness or a person said after the reply. */
  feedback?: string;
  model?: string;
  /** Of the reply that was kept, so its input is the context size. */
  usage?: Usage;
  /** With this turn's summary and routing calls. */
  costUsd: number | null;
  seconds: number | null;
  /** Elisions and summaries before the request; recalls, plans and reminders after it. */
  notes: Exclude<Note, { kind: "turn" }>[];
  /** The id of the model step. Arms that shared the turn have the same one. */
  step?: string;
  /** A hash of the request. */
  requestDigest?: string;
  /** Exactly what the model saw. Absent in an import. */
  request?: () => ModelRequest;
  /** What the turn did to the files, as a unified diff. Undefined where no checkpoint shows it. */
  diff?: () => string | undefined;
  /** Model calls that belong to none of its tool calls, such as a hook's. */
  nested?: Scope[];
}

/** Model calls made inside a turn: a sub-agent's, or a single one as a scope of one turn. */
export interface Scope {
  name: string;
  instruction?: string;
  turns: Turn[];
}

export interface Trajectory {
  system?: string;
  instruction: string;
  /** The reference solution as a unified diff, where the task has one. */
  referencePatch?: string;
  turns: Turn[];
  /** Compaction that no reply followed, as before an overflow. */
  lastNotes: Turn["notes"];
  grade?: Grade;
  /** What the whole episode did to the files, as a unified diff. */
  diff?: string;
  /** The grader's output where it gave no verdict. */
  errorLog?: string;
}

export type CohortKey = Pick<Row, "benchmark" | "task" | "model" | "trial">;

/** A run folder as it stood when it was opened. */
export interface Run {
  dir: string;
  manifest: Manifest;
  /** Every planned episode, pending ones included, in a fixed order. */
  episodes: Episode[];
  /** The columns that components added with `metric()`. */
  metrics?: string[];
  /** Each split at which a draw chose the branch that kept the sandbox. `branches` lists config ids. */
  forks: { cohort: CohortKey; branches: string[][]; kept: number }[];
  /** What the sweep really paid for, failed attempts included, and what its arms would have cost alone. */
  spent: Spend;
  alone: Spend;
  /** The part of `spent` that went on each model's or route's episodes. */
  spentByModel: Record<string, Spend>;
  /** For each model, the names that its replies gave. More than one means the server changed. */
  servedBy: Record<string, string[]>;
  /** Each image that a cohort ran on. */
  images: { name: string; id: string; platform: string }[];
  /** The sandbox limits, such as `cpus`, that some cohort's machine could not enforce. */
  unenforced?: string[];
  /** One cohort's trajectories by config id. It reads one journal, so hold few at a time. */
  trajectories(cohort: CohortKey): Map<string, Trajectory>;
}
