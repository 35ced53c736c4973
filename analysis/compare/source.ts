import { columnName } from "../../experiments/exchange/table.ts";
import { partition } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { suggest } from "../../util/text.ts";
import { isInterim, type RunResults } from "./families.ts";
import { configLevels, type Levels } from "./levels.ts";
import { type ComparedEpisode, episodesByConfig } from "./pairs.ts";

/** Episodes that agree in every column that a comparison names. */
export interface Group {
  levels: Levels;
  episodes: ComparedEpisode[];
}

/** A run or a table. */
export interface Source {
  name: string;
  /** Absent for a table. */
  run?: RunResults;
  /** Some episodes used a scripted model, not an LLM. */
  scripted: boolean;
  /** Some episodes are still pending. */
  interim: boolean;
  /** The column that is compared in place of success, as the source spells it. */
  metric?: string;
  /** A column's real name, from what a user typed. */
  column(typed: string): string;
  /** The columns to hold fixed while others vary, given those that the user named. */
  held(varied: string[], named?: string[]): string[];
  groups(held: string[], varied: string[]): Group[];
}

/** `resolved` is the default outcome, so naming it is the same as naming no metric. */
export const isCustomMetric = (typed?: string): typed is string => Boolean(typed && columnName(typed) !== "resolved");

function metricColumn(name: string, { manifest, episodes }: RunResults, typed: string): string {
  const numeric = new Set<string>();
  for (const { row } of episodes) for (const column in row) if (typeof row[column] === "number") numeric.add(column);
  const columns = [...numeric].filter(
    (column) => column !== "trial" && column !== "task_order" && !manifest.axes.includes(column),
  );
  const found = numeric.has(typed) ? typed : columns.find((column) => columnName(column) === columnName(typed));
  if (found && columns.includes(found)) return found;
  throw new UsageError(`${name}: no episode has a number for "${typed}". ${suggest(typed, columns)}`.trim());
}

export function runSource(name: string, run: RunResults, { metric }: { metric?: string } = {}): Source {
  const { configs, axes } = run.manifest;
  const columns = ["benchmark", "model", ...axes];
  const byConfig = episodesByConfig(run.episodes);
  const groups = configs.map((config) => ({ levels: configLevels(config), episodes: byConfig.get(config.id) ?? [] }));
  return {
    name,
    run,
    scripted: run.episodes.some(({ row }) => row.scripted),
    interim: isInterim(run),
    metric: isCustomMetric(metric) ? metricColumn(name, run, metric) : undefined,
    column(typed) {
      const found = columns.find((column) => columnName(column) === columnName(typed));
      if (!found) throw new UsageError(`${name}: no axis "${typed}". ${suggest(typed, columns)}`);
      return found;
    },
    held(varied, named) {
      const keys = [...varied, ...(named ?? [])].map((column) => (group: Group) => group.levels[column]);
      const tellsConfigsApart = partition(groups, ...keys).length === groups.length;
      return named && tellsConfigsApart ? named : columns.filter((column) => !varied.includes(column));
    },
    groups: () => groups,
  };
}
