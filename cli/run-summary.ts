import { costBasis } from "../analysis/compare/cost.ts";
import { SCRIPTED_NOTICE } from "../analysis/compare/display.ts";
import { dollars, percent, UNKNOWN } from "../analysis/compare/format.ts";
import { onSameTasks, stoppedEarly } from "../analysis/compare/same-tasks.ts";
import { type ConfigSummary, summarizeConfigs, summarizeRows } from "../analysis/compare/summary.ts";
import type { Run } from "../experiments/journal/run.ts";
import { identicalTrials } from "../experiments/results/identical-trials.ts";
import { errorsByCause } from "../experiments/sweep/status.ts";
import { partition } from "../util/collections.ts";
import { plural } from "../util/text.ts";
import { formatTable, plain } from "./output.ts";
import { nameOf, oneLine } from "./progress.ts";

const MAX_ROWS = 30;
const MAX_CAUSES = 10;

const STOPPED_TABLE =
  "Some arms stopped early, so these figures are on the tasks that all of them ran. `ablate compare` tests each pair on all of its own.";

const UNEVEN_TABLE =
  "The arms have verdicts on different tasks, so these figures are on the tasks that they share. An arm with too few has none.";

type Column = [string, (summary: ConfigSummary) => string];

/** A short table of a run: every config, or where there are many, the best for each benchmark and model. */
export function summaryText(run: Run): string {
  const all = summarizeConfigs(run, { costs: false });
  const best = partition(
    all,
    ({ config }) => config.benchmark,
    ({ config }) => config.model,
  ).flatMap((group) => {
    const { configs } = onSameTasks(group, { costs: false });
    const [first] = configs.toSorted((a, b) => (b.success ?? 0) - (a.success ?? 0));
    return group.find(({ config }) => config === first?.config) ?? [];
  });
  const listed = all.length > MAX_ROWS ? best : all;
  const own = new Map(listed.map((summary) => [summary.config, summary]));
  const compared = partition(listed, ({ config }) => config.benchmark).map((group) =>
    onSameTasks(group, { costs: false }),
  );
  const shared = new Map(compared.flatMap(({ configs }) => configs.map((summary) => [summary.config, summary])));
  const shown = listed.map((summary) => shared.get(summary.config) ?? { ...summary, ...summarizeRows([]) });
  const isUneven = shown.some(({ config, scored }) => scored !== own.get(config)?.scored);
  const someStopped = listed.some(stoppedEarly);
  const ifVaried = (column: Column) => (new Set(shown.map(column[1])).size > 1 ? [column] : []);
  const skipped: Column = ["skipped", ({ config }) => String(own.get(config)?.skipped)];
  const onTasks: Column = ["on tasks", ({ tasks }) => String(tasks)];
  const columns: Column[] = [
    ...ifVaried(["benchmark", ({ config }) => config.benchmark]),
    ...ifVaried(["model", ({ config, scripted }) => nameOf({ model: config.model, scripted })]),
    [listed === all ? "arm" : "best arm", ({ config }) => config.label],
    ["scored", ({ config }) => `${own.get(config)?.scored}/${own.get(config)?.planned}`],
    ...(someStopped ? [skipped] : []),
    ...(someStopped || isUneven ? [onTasks] : []),
    ["resolved", ({ success }) => percent(success, 0)],
    ["overflowed", ({ stops, scored }) => (scored > 0 ? String(stops.overflow ?? 0) : UNKNOWN)],
    [costBasis(run).column === "cost_usd" ? "mean cost" : "cache-aware cost", ({ cost }) => dollars(cost)],
  ];
  const table = formatTable(
    columns.map(([name]) => name),
    shown.map((summary) => columns.map(([, cell]) => cell(summary))),
  );
  const notices = all.some(({ scripted }) => scripted) ? [SCRIPTED_NOTICE] : [];
  const basis = someStopped ? [STOPPED_TABLE] : isUneven ? [UNEVEN_TABLE] : [];
  return [...notices, table, ...basis, ...identicalTrials(run).map(({ text }) => plain(text))].join("\n\n");
}

export function errorLines(run: Run): string[] {
  const causes = errorsByCause(run);
  const lines = causes.map(({ cause, episodes, tasks }) => {
    const where = tasks.length === 1 ? tasks[0] : `${tasks[0]} and ${plural(tasks.length - 1, "other task")}`;
    return `  ${plural(episodes, "episode")} (${oneLine(where ?? "")}): ${oneLine(cause)}`;
  });
  const more = lines.length > MAX_CAUSES ? [`  and ${plural(lines.length - MAX_CAUSES, "other cause")}`] : [];
  return lines.length > 0 ? ["Errors, none of which counts as a failure:", ...lines.slice(0, MAX_CAUSES), ...more] : [];
}
