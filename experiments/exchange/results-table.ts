import { basename } from "node:path";
import { armSchema } from "../../harness/config/arm.ts";
import { UsageError } from "../../util/errors.ts";
import { UNNAMED_MODEL } from "../journal/imported-labels.ts";
import type { AxisValue } from "../journal/manifest.ts";
import type { Metrics } from "../journal/row.ts";
import type { ParsedEpisode } from "../trajectories/parsed.ts";
import { columnName, readTable } from "./table.ts";

const METRICS = [
  ...["reward", "turns", "tool_calls", "input_tokens", "cached_tokens", "output_tokens", "peak_context", "seconds"],
  ...["cost_usd", "cache_aware_cost_usd", "elisions", "summaries", "recalls", "plan_updates"],
  ...["summary_failures", "dropped_reasoning", "denials", "oom_kills", "shared_turns", "restores"],
] as (keyof Metrics)[];
const FIXED = ["benchmark", "task", "model", "trial", "status", "resolved", "stop", "error", "flags", "scripted"];
const USUAL_AXES = ["arm", "agent", "harness", "variant", "source", ...Object.keys(armSchema.shape)];
const TOTAL = /^((grand |sub)?totals?|sum|average|mean):?$/i;
const MAX_TRIALS = 1000;

/** An arm's option reads as in a grid, so `32k` is 32768 and `t4` is `T4`. */
export function axisValue(name: string, text: string): AxisValue {
  const option = Object.entries(armSchema.shape).find(([key]) => key === name)?.[1];
  const value: unknown = text && option?.safeParse(text).data;
  if (typeof value === "boolean") return value ? "on" : "off";
  if (typeof value === "string" || typeof value === "number") return value;
  return String(Number(text)) === text ? Number(text) : text;
}

/** A plain table with `task` and `resolved`. `named` are columns to take as axes beside the usual ones. */
export function readResultsTable(file: string, named: string[], notes: string[]): ParsedEpisode[] {
  const table = readTable(file, ["task", "resolved"]);
  const known = [...FIXED, ...METRICS];
  const wanted = [...USUAL_AXES, ...named.map(columnName)];
  const axisNames = table.columns.filter((column) => wanted.includes(column) && !known.includes(column));
  if (axisNames.length === 0 && table.has("config")) axisNames.push("config");
  const unused = table.columns.filter((column) => column && ![...known, ...axisNames].includes(column));
  if (unused.length > 0) notes.push(`${file}: these columns were left out: ${unused.join(", ")}.`);

  const optional = (column: string) => (table.has(column) ? table.text(column) : []);
  const [benchmarks, models, statuses, stops, errors] = ["benchmark", "model", "status", "stop", "error"].map(optional);
  if (statuses?.some((status) => status.toLowerCase() === "skipped") && table.has("task_order")) {
    throw new UsageError(
      `${file} is of a run that stopped early, and an import would test it as if it had not. Use "ablate compare" on the file itself.`,
    );
  }
  const flags = optional("flags");
  const resolved = table.booleans("resolved");
  const scripted = table.has("scripted") ? table.booleans("scripted") : [];
  const trialOf = (text: string) =>
    /^\d+(\.0+)?$/.test(text) && Number(text) <= MAX_TRIALS ? Number(text) : undefined;
  const trials = table.has("trial") ? table.map("trial", trialOf, `a whole number up to ${MAX_TRIALS}`) : [];
  const firstTrial = trials.includes(0) ? 0 : 1;
  const metrics = METRICS.filter((name) => table.has(name)).map((name) => [name, table.numbers(name)] as const);
  // A row has a `config` column of its own.
  const axes = axisNames.map(
    (name) => [name === "config" ? "arm" : name, table.map(name, (text) => axisValue(name, text))] as const,
  );

  const seen = new Map<string, number>();
  return table
    .map("task", (text) => text || undefined, "the task's name")
    .map((task, row) => {
      const stated = statuses?.[row]?.toLowerCase();
      const verdict = stated === "error" || stated === "pending" ? null : (resolved[row] ?? null);
      const failed = stated === "error" || (stated !== "pending" && Boolean(errors?.[row]));
      const status = verdict !== null ? "scored" : failed ? "error" : "pending";
      const identity = {
        benchmark: benchmarks?.[row] || undefined,
        task,
        model: models?.[row] || (axes.length > 0 ? UNNAMED_MODEL : basename(file).replace(/\.\w+$/, "")),
        trial: (trials[row] ?? firstTrial) + 1 - firstTrial,
        axes: Object.fromEntries(axes.map(([name, values]) => [name, values[row] ?? ""])),
      };
      if (TOTAL.test(task) && !models?.[row] && Object.values(identity.axes).every((value) => value === "")) {
        throw new UsageError(`${file}:${table.line(row)}: "${task}" looks like a total, not a task. Remove the row.`);
      }
      const key = JSON.stringify(identity);
      if (seen.has(key)) {
        const hint =
          unused.length > 0 ? `, or name the column that tells them apart with --axes (${unused.join(", ")})` : "";
        throw new UsageError(
          `${file}:${table.line(row)}: ${task} repeats line ${seen.get(key)}. Remove one, or number them in a trial column${hint}.`,
        );
      }
      seen.set(key, table.line(row));
      return {
        file,
        format: "table",
        source: file,
        ...identity,
        status,
        resolved: verdict,
        stop: stops?.[row] || null,
        error: status === "error" ? errors?.[row] || "the table gives no cause" : undefined,
        flags: flags[row] || undefined,
        scripted: scripted[row] ?? false,
        metrics: Object.fromEntries(metrics.map(([name, values]) => [name, values[row] ?? null])),
      };
    });
}
