import { table as arqueroTable } from "arquero";
import { columnName, readTable, type Table } from "../../experiments/exchange/table.ts";
import type { AxisValue } from "../../experiments/journal/manifest.ts";
import { UsageError } from "../../util/errors.ts";
import { levelKey } from "./levels.ts";
import { type ComparedEpisode, MECHANISMS } from "./pairs.ts";
import { type Group, isCustomMetric, type Source } from "./source.ts";

export interface TableSourceOptions {
  /** Whether to read a table's costs and times. */
  costs?: boolean;
  metric?: string;
}

/** The first spelling of each level stands for all of them, as a number where it is one. */
function levelsOf(table: Table, column: string, blank: boolean): AxisValue[] {
  const first = new Map<string, AxisValue>();
  return table.map(
    column,
    (text) => {
      const key = levelKey(text);
      if (!first.has(key))
        first.set(key, /^[-\d][\d.,\s]*$/.test(text) && String(Number(key)) === key ? Number(key) : text);
      return text === "" && !blank ? undefined : first.get(key);
    },
    "a value in every row",
  );
}

/** Two benchmarks may each have a task of one name. Then every task's name starts with its benchmark. */
function taskNames(table: Table): string[] {
  const tasks = table.map("task", (cell) => cell || undefined, "the task's name");
  const benchmarks = table.has("benchmark") ? table.map("benchmark", levelKey) : [];
  const homes = new Map(tasks.map((task, row) => [task, benchmarks[row]]));
  const clash = tasks.some((task, row) => homes.get(task) !== benchmarks[row]);
  return clash ? tasks.map((task, row) => `${benchmarks[row]}/${task}`) : tasks;
}

/** The columns that the rows of a run that stops early have. */
function sequenceOf(table: Table, status: string[]) {
  if (table.has("task_order") && table.has("needed")) {
    return { order: table.numbers("task_order"), needed: table.booleans("needed") };
  }
  if (!status.includes("skipped")) return undefined;
  throw new UsageError(
    `${table.file} has skipped episodes, so its run stopped early. Tests of it need the columns task_order and needed, as "ablate results" writes them.`,
  );
}

function tableEpisodes(table: Table, costs: boolean, metric?: string): ComparedEpisode[] {
  const text = (column: string) => (table.has(column) ? table.map(column, (cell) => cell.toLowerCase()) : []);
  const resolved = table.has("resolved") ? table.booleans("resolved") : undefined;
  const [status, stop, recovery, flags] = [text("status"), text("stop"), text("recovery"), text("flags")];
  const trials = table.has("trial") ? table.map("trial", levelKey) : [];
  const sequence = sequenceOf(table, status);
  const episodes = taskNames(table).map((task, row): ComparedEpisode => {
    const missing = ["error", "pending", "skipped"].includes(status[row] ?? "");
    return {
      task,
      trial: trials[row],
      resolved: missing ? null : (resolved?.[row] ?? null),
      // A table of a metric alone has no verdicts, and its episodes count as ended.
      status: resolved || missing ? status[row] : "ungraded",
      stop: stop[row],
      recovery: recovery[row],
      flags: flags[row],
      ...(sequence && { task_order: sequence.order[row], needed: sequence.needed[row] }),
    };
  });
  const optional = [...MECHANISMS, ...(costs ? ["cost_usd", "cache_aware_cost_usd", "seconds"] : [])];
  for (const column of [...optional.filter((each) => table.has(each)), ...(metric ? [metric] : [])]) {
    const values = table.numbers(column);
    for (const [row, episode] of episodes.entries()) episode[column] = values[row];
  }
  return episodes;
}

/** Columns that say what came of an episode, and so are never the reason for two rows. */
const RESULT_COLUMN =
  /^(|config|status|resolved|stop|turns|tool_calls|.*_tokens|peak_context|seconds|.*cost.*|elisions|summar.*|recalls|plan_updates|dropped_reasoning|denials|oom_kills|shared_turns|recovery|restores|reward|task_order|needed|flags|error)$/;

function duplicateError(table: Table, task: string, repeats: [number, number][]): UsageError {
  const [[first, second] = [0, 0]] = repeats;
  const differing = table.columns.filter((column) => {
    const cells = RESULT_COLUMN.test(column) ? [] : table.text(column);
    return repeats.some(([one, other]) => cells[one] !== cells[other]);
  });
  const remedy =
    differing.length > 0
      ? `They differ in ${differing.join(", ")}: add to --within what should be held fixed, or name a column of repeats "trial"`
      : 'Remove one, or number repeats in a column named "trial"';
  const others = repeats.length > 1 ? ` (${repeats.length} rows are repeats)` : "";
  return new UsageError(
    `${table.file}:${table.line(second)}: task "${task}" is already on line ${table.line(first)} for this arm${others}. ${remedy}.`,
  );
}

function refuseRepeats(table: Table, episodes: ComparedEpisode[], groups: number[][]): void {
  const repeats: [number, number][] = [];
  const firstTrial = episodes[0]?.trial;
  for (const rows of groups) {
    const first = new Map<string | undefined, number>();
    for (const row of rows) {
      const episode = episodes[row];
      const key = episode?.trial === firstTrial ? episode?.task : `${episode?.trial}\0${episode?.task}`;
      const earlier = first.get(key);
      if (earlier === undefined) first.set(key, row);
      else repeats.push([earlier, row]);
    }
  }
  const [repeat] = repeats;
  if (repeat) throw duplicateError(table, episodes[repeat[0]]?.task ?? "", repeats);
}

function tableGroups(table: Table, episodes: ComparedEpisode[], columns: string[], varied: string[]): Group[] {
  const values = columns.map((column) => levelsOf(table, column, !varied.includes(column)));
  const levels = arqueroTable(Object.fromEntries(values.map((cells, index) => [`level${index}`, cells])));
  const groups = levels.groupby(levels.columnNames()).partitions() as number[][];
  refuseRepeats(table, episodes, groups);
  return groups.map((rows) => ({
    levels: Object.fromEntries(columns.map((column, index) => [column, values[index]?.[rows[0] ?? 0] ?? ""])),
    episodes: rows.map((row) => episodes[row]).filter((episode) => episode !== undefined),
  }));
}

/** A CSV or JSON Lines table with `task`, and `resolved` or the metric. */
export function tableSource(file: string, options: TableSourceOptions = {}): Source {
  const metric = isCustomMetric(options.metric) ? columnName(options.metric) : undefined;
  if (metric === "task" || metric === "trial") throw new UsageError(`${metric} names an episode, and is no metric.`);
  const table = readTable(file, ["task", metric ?? "resolved"]);
  const episodes = tableEpisodes(table, options.costs ?? false, metric);
  const grouped = new Map<string, Group[]>();
  return {
    name: file,
    scripted: table.has("scripted") && table.booleans("scripted").includes(true),
    interim: episodes.some(({ status }) => status === "pending"),
    metric,
    column: columnName,
    held: (_, named) => named ?? [],
    groups(held, varied) {
      const columns = [...held, ...varied].sort();
      const groups = grouped.get(columns.join()) ?? tableGroups(table, episodes, columns, varied);
      grouped.set(columns.join(), groups);
      return groups;
    },
  };
}
