import { op } from "arquero";
import { mean } from "simple-statistics";
import type { Config } from "../../experiments/journal/manifest.ts";
import type { Metrics, Row } from "../../experiments/journal/row.ts";
import { groupBy, partition } from "../../util/collections.ts";
import { bootstrap, type Interval } from "../stats/bootstrap.ts";
import { rateInterval } from "../stats/intervals.ts";
import { passAll, passAt } from "../stats/passes.ts";
import { nominalLevel, type StoppingState } from "../stats/sequential.ts";
import { average, countWhere } from "../stats/sums.ts";
import { type CostColumn, costColumn } from "./cost.ts";
import type { CompareOptions } from "./estimate.ts";
import type { RunResults } from "./families.ts";
import { tableOf } from "./table.ts";

const AVERAGED = [
  "reward",
  "cost_usd",
  "cache_aware_cost_usd",
  "seconds",
  "turns",
  "tool_calls",
  "input_tokens",
  "output_tokens",
  "peak_context",
  "elisions",
  "summaries",
  "recalls",
  "plan_updates",
] as const satisfies (keyof Metrics)[];

export type AveragedColumn = (typeof AVERAGED)[number];

/** Counts are of episodes. Rates and means are over scored episodes, each task counting once, and null with none. */
export interface Summary {
  /** Without those that were skipped. */
  planned: number;
  skipped: number;
  scored: number;
  errors: number;
  pending: number;
  /** Only in runs stored in format version 1: episodes in which a command ended differently when it was run again. */
  drifted: number;
  resolved: number;
  /** Tasks with a scored episode. */
  tasks: number;
  success: number | null;
  interval: Interval | null;
  /** The success rate if every missing episode failed, and if every one resolved. */
  bounds: Interval;
  means: Record<AveragedColumn, number | null>;
  /** The scored episodes that each mean rests on. An import may lack a figure for most of them. */
  known: Record<AveragedColumn, number>;
  /** The mean cost of a task, cache-aware where prices have cache rates. */
  cost: number | null;
  costInterval: Interval | null;
  /** Over the episodes whose cost is known. */
  costPerResolved: number | null;
  /** Scored episodes by how they stopped. */
  stops: Record<string, number>;
  /** The share of them that overflowed the window. Null unless every stop is known. */
  overflow: number | null;
  /** The largest k is the median number of scored trials. Every k uses the tasks that have at least that many. */
  passes: { k: number; tasks: number; passAt: number; passAll: number }[];
}

export interface ConfigSummary extends Summary {
  config: Config;
  /** No LLM was involved. */
  scripted: boolean;
  /** Every planned episode. */
  rows: Row[];
}

export interface SummaryOptions extends Pick<CompareOptions, "alpha" | "costs"> {
  /** Default: as `costColumn` chooses for the rows. */
  costColumn?: CostColumn;
  /** How far a run that stops early got. Default: as the rows show. */
  stopping?: StoppingState;
}

const isScored = ({ status }: Row) => status === "scored";

type TaskFigures = { task: string; trials: number; resolved: number } & Partial<Record<AveragedColumn, number>>;

/**
 * For each group of rows, each task's scored trials, successes and mean of each column. Tasks are in order of name, so
 * that no bootstrap depends on the order of rows.
 */
function taskFigures(groups: Row[][], columns: readonly AveragedColumn[]): TaskFigures[][] {
  const scored = groups.flatMap((rows, group) => rows.filter(isScored).map((row) => ({ row, group })));
  const figures = groups.map((): TaskFigures[] => []);
  if (scored.length === 0) return figures;
  const read = ["task", ...columns].map((column) => [column, ({ row }: { row: Row }) => row[column]]);
  const means = Object.fromEntries(columns.map((column) => [column, op.mean(column)]));
  const byTask = tableOf(scored, {
    group: ({ group }) => group,
    resolved: ({ row }) => Number(row.resolved),
    ...Object.fromEntries(read),
  })
    .groupby("group", "task")
    .rollup({ trials: op.count(), resolved: op.sum("resolved"), ...means })
    .orderby("task");
  for (const task of byTask.objects() as (TaskFigures & { group: number })[]) figures[task.group]?.push(task);
  return figures;
}

/** The upper median of the number of scored trials for a task. */
export function usualTrials(counts: number[]): number {
  return counts.toSorted((a, b) => a - b)[Math.floor(counts.length / 2)] ?? 0;
}

function passesOf(tasks: TaskFigures[]): Summary["passes"] {
  const largest = usualTrials(tasks.map(({ trials }) => trials));
  const full = tasks.filter(({ trials }) => trials >= largest);
  return Array.from({ length: largest }, (_, index) => {
    const k = index + 1;
    const chance = (draw: typeof passAt) => mean(full.map(({ resolved, trials }) => draw(resolved, trials, k)));
    return { k, tasks: full.length, passAt: chance(passAt), passAll: chance(passAll) };
  });
}

const successRates = (tasks: TaskFigures[]) => tasks.map(({ resolved, trials }) => resolved / trials);
const eachColumn = <T>(value: (column: AveragedColumn) => T) =>
  Object.fromEntries(AVERAGED.map((column) => [column, value(column)])) as Record<AveragedColumn, T>;

/** `partial` if the stopping rule has dropped an episode, or one is pending. Undefined without `stop_early`. */
export function stoppingOfRows(rows: Row[]): StoppingState | undefined {
  if (rows[0]?.needed === undefined) return undefined;
  return rows.some(({ needed, status }) => !needed || status === "pending") ? "partial" : "finished";
}

function summaryOf(all: Row[], tasks: TaskFigures[], options: SummaryOptions): Summary {
  const { costs = true, costColumn: priceBy = costColumn(all), stopping = stoppingOfRows(all) } = options;
  const alpha = nominalLevel(stopping, tasks.length, options.alpha);
  const rows = all.filter(({ status }) => status !== "skipped");
  const scored = rows.filter(isScored);
  const perTask = (column: AveragedColumn) =>
    tasks.map((task) => task[column]).filter((each) => typeof each === "number");
  const rates = successRates(tasks);
  const success = average(rates);
  const means = eachColumn((column) => average(perTask(column)));
  const [cost, taskCosts] = [means[priceBy], perTask(priceBy)];
  const priced = scored.filter((row) => typeof row[priceBy] === "number");
  const pricedSuccess =
    priced.length === scored.length ? success : average(successRates(taskFigures([priced], []).flat()));
  const resolved = countWhere(scored, (row) => row.resolved === true);
  const stopOf = ({ stop }: Row) => stop ?? "unknown";
  const stops = Object.fromEntries(Array.from(groupBy(scored, stopOf), ([stop, { length }]) => [stop, length]));
  return {
    planned: rows.length,
    skipped: all.length - rows.length,
    scored: scored.length,
    errors: countWhere(rows, ({ status }) => status === "error"),
    pending: countWhere(rows, ({ status }) => status === "pending"),
    drifted: countWhere(scored, ({ recovery }) => recovery === "drifted"),
    resolved,
    tasks: tasks.length,
    success,
    interval: success === null ? null : rateInterval(rates, alpha),
    bounds: { low: resolved / (rows.length || 1), high: 1 - (scored.length - resolved) / (rows.length || 1) },
    means,
    known: eachColumn((column) => countWhere(scored, (row) => typeof row[column] === "number")),
    cost,
    costInterval: costs && taskCosts.length > 1 ? bootstrap(taskCosts, { alpha }) : null,
    costPerResolved: pricedSuccess && cost !== null ? cost / pricedSuccess : null,
    stops,
    overflow: scored.length === 0 || stops.unknown ? null : (stops.overflow ?? 0) / scored.length,
    passes: passesOf(tasks),
  };
}

/** Any rows of one benchmark: a config's, or several configs' for their average. */
export function summarizeRows(rows: Row[], options: SummaryOptions = {}): Summary {
  return summaryOf(rows, taskFigures([rows], AVERAGED).flat(), options);
}

/** One for each config, in the manifest's order. `costs: false` skips the bootstrap of the cost. */
export function summarizeConfigs({ manifest, episodes }: RunResults, options: SummaryOptions = {}): ConfigSummary[] {
  const all = episodes.map(({ row }) => row);
  const byConfig = new Map(partition(all, ({ config }) => config).map((rows) => [rows[0].config, rows]));
  const groups = manifest.configs.map(({ id }): Row[] => byConfig.get(id) ?? []);
  const figures = taskFigures(groups, AVERAGED);
  const settings = { costColumn: costColumn(all), ...options };
  return manifest.configs.map((config, index) => {
    const rows = groups[index] ?? [];
    const scripted = manifest.models[config.model]?.scripted === true || rows.some((row) => row.scripted);
    return { config, scripted, rows, ...summaryOf(rows, figures[index] ?? [], settings) };
  });
}
