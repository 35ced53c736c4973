import { z } from "zod";
import { showPath } from "../../harness/config/issues.ts";
import { inputTokens, type Usage } from "../../harness/models/messages.ts";
import { addCosts } from "../../harness/models/prices.ts";
import { UsageError } from "../../util/errors.ts";
import { parseJson } from "../../util/json.ts";
import { readText } from "../../util/text.ts";
import type { AxisValue, TaskEntry } from "../journal/manifest.ts";
import type { ImportedRecord } from "../journal/records.ts";
import type { CohortKey, Turn } from "../journal/run.ts";

export const MAX_MEGABYTES = 400;

export interface ImportedEpisode extends CohortKey, Omit<ImportedRecord, "type" | "arms"> {
  kind: TaskEntry["kind"];
  axes: Record<string, AxisValue>;
  /** No LLM was involved. */
  scripted?: boolean;
}

/** An episode as read from one file. Missing names get their defaults once every file has been read. */
export interface ParsedEpisode extends Omit<ImportedEpisode, "benchmark" | "model" | "trial" | "kind"> {
  file: string;
  format: string;
  /** The folder or file of the other tool's run. */
  source: string;
  benchmark?: string;
  model?: string;
  kind?: ImportedEpisode["kind"];
  trial?: number;
  /** Orders repeats of a task. */
  started?: string;
  /** The patch that was submitted. */
  patch?: string;
  /** What the episode did to the files, as a unified diff. */
  diff?: string;
  reward?: number;
  /** All of its rewards, by name. */
  rewards?: Record<string, number>;
  /** Its grader gave no verdict, which the agent's work may have caused. The flag that it gets as a failure. */
  noVerdict?: string;
  /** The grader's output. */
  log?: string;
  /** Its runner graded it too, repeats tasks on purpose, and should have left the reason that it stopped. */
  isFullRecord?: boolean;
  /** The options that its runner gave the agent. They are compared and never stored, since they may hold a key. */
  agentOptions?: Record<string, unknown>;
  /** How its runner changed the task's own limits. */
  limits?: string;
  /** A hash of the task's files. */
  taskVersion?: string;
  /** It was exported from a run in which a comparison stopped early. */
  stoppedEarly?: boolean;
  /** Continuations and subagents' trajectories, which must not be imported as episodes of their own. */
  parts?: string[];
}

export const NO_VERDICT = { status: "pending", resolved: null } as const;

/** Undefined where the text is not JSON. */
export const tryReadJson = (file: string): unknown => parseJson(readText(file, MAX_MEGABYTES));

export function readJson(file: string): unknown {
  const data = tryReadJson(file);
  if (data === undefined) throw new UsageError(`${file}: not valid JSON. It may have been cut short. Mend or move it.`);
  return data;
}

export function validate<S extends z.ZodType>(schema: S, data: unknown, file: string, what: string): z.output<S> {
  const result = schema.safeParse(data);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new UsageError(`${file}: not a valid ${what}. ${showPath(issue?.path ?? [])}: ${issue?.message}.`);
}

export const quantity = z.number().nonnegative().nullish();

/** A string or a list of parts, as text. */
export const content = z
  .union([z.string(), z.array(z.object({ type: z.string().optional(), text: z.string().nullish() }))])
  .nullish()
  .transform((value) => (Array.isArray(value) ? value.map((part) => part.text ?? `[${part.type}]`).join("\n") : value))
  .transform((text) => text ?? "");

type Quantity = z.output<typeof quantity>;

/** ATIF and OpenAI's formats count cached tokens inside the prompt's. */
export function usageOf(prompt: Quantity, cached: Quantity, output: Quantity): Usage | undefined {
  if (typeof prompt !== "number") return undefined;
  return { fresh: prompt - (cached ?? 0), cacheRead: cached ?? null, cacheWrite: null, output: output ?? 0 };
}

export interface Totals {
  input?: Quantity;
  cached?: Quantity;
  output?: Quantity;
  cost?: Quantity;
}

/** `totals` are the file's own, which may count calls that left no turn. */
export function metricsOf(turns: Turn[] | undefined, totals: Totals): ParsedEpisode["metrics"] {
  const usages = turns?.flatMap(({ usage }) => usage ?? []) ?? [];
  const complete = usages.length > 0 && usages.length === turns?.length;
  const sum = (values: (number | null)[]) => (complete ? addCosts(...values) : null);
  // Other tools write 0 for a model that has no price.
  const cost = (totals.cost ?? addCosts(...(turns?.map(({ costUsd }) => costUsd) ?? []))) || null;
  return {
    turns: turns?.length ?? null,
    tool_calls: turns?.flatMap(({ calls }) => calls).length ?? null,
    input_tokens: totals.input ?? sum(usages.map(inputTokens)),
    cached_tokens: totals.cached ?? sum(usages.map(({ cacheRead }) => cacheRead)),
    output_tokens: totals.output ?? (sum(usages.map(({ output }) => output)) || null),
    peak_context: usages.reduce((peak, usage) => Math.max(peak, inputTokens(usage)), 0) || null,
    cost_usd: cost,
  };
}

export function addFeedback(turn: Turn, text: string): void {
  if (text) turn.feedback = turn.feedback ? `${turn.feedback}\n\n${text}` : text;
}
