import type { Row } from "../../experiments/journal/row.ts";
import { partition } from "../../util/collections.ts";
import { countWhere } from "../stats/sums.ts";
import { type ConfigSummary, type SummaryOptions, stoppingOfRows, summarizeRows } from "./summary.ts";

/** Configs of one benchmark that can stand side by side, because their figures are over the same tasks. */
export interface SameTasks<T> {
  /** Summarized again on those tasks. Empty where they have none in common. */
  configs: T[];
  tasks: Set<string>;
  /** Configs with too few tasks to take part. */
  leftOut: T[];
  /** Some config has a scored episode that these figures leave out. */
  narrowed: boolean;
}

export interface SameTasksOptions extends SummaryOptions {
  /** Counts only the episodes that have this column, such as a cost. */
  having?: string;
  /** Counts only the tasks with this many such episodes. Default: 1. */
  trials?: number;
}

/** A config with less than this share of the fullest one's tasks may not narrow them, or the others would lose most of theirs. */
const LEAST_COVERAGE = 0.5;

function tasksOf(rows: Row[], trials: number): Set<string> {
  const enough =
    trials > 1
      ? partition(rows, ({ task }) => task)
          .filter(({ length }) => length >= trials)
          .flat()
      : rows;
  return new Set(enough.map(({ task }) => task));
}

/** The share of its benchmark's tasks that a config needed. It is below 1 where the config stopped early. */
export const neededShare = ({ rows }: ConfigSummary) =>
  1 - countWhere(rows, ({ needed }) => needed === false) / (rows.length || 1);

export const stoppedEarly = (summary: ConfigSummary) => neededShare(summary) < 1;

/** The tasks that all of the groups have, and the groups that took part. `share` is as `neededShare` gives it. */
export function commonTasks<T extends { tasks: Set<string>; share: number }>(
  groups: T[],
): { kept: T[]; tasks: Set<string> } {
  const coverage = ({ tasks, share }: T) => tasks.size / share;
  const fullest = Math.max(1, ...groups.map(coverage));
  const full = groups.filter((group) => coverage(group) >= LEAST_COVERAGE * fullest);
  const common = [...(full[0]?.tasks ?? [])].filter((task) => full.every(({ tasks }) => tasks.has(task)));
  const kept = groups.filter(({ tasks }) => common.length > 0 && common.every((task) => tasks.has(task)));
  return { kept, tasks: new Set(common) };
}

/** Tasks differ far more than arms do, so two rates over different tasks must not be ranked or plotted together. */
export function onSameTasks<T extends ConfigSummary>(summaries: T[], options: SameTasksOptions = {}): SameTasks<T> {
  const { having, trials = 1 } = options;
  const { kept, tasks } = commonTasks(
    summaries.map((summary) => {
      const rows = summary.rows.filter(
        (row) => row.status === "scored" && row.needed !== false && (!having || typeof row[having] === "number"),
      );
      return { summary, rows, tasks: tasksOf(rows, trials), share: neededShare(summary) };
    }),
  );
  const stopping = summaries.some(({ rows }) => stoppingOfRows(rows) === "partial") ? "partial" : undefined;
  const configs = kept.map(({ summary, rows: own }) => {
    const rows = own.filter(({ task }) => tasks.has(task));
    return rows.length === summary.scored
      ? summary
      : { ...summary, ...summarizeRows(rows, { stopping, ...options }), rows };
  });
  return {
    configs,
    tasks,
    leftOut: summaries.filter((each) => !kept.some(({ summary }) => summary === each)),
    narrowed: configs.some((each) => !summaries.includes(each)),
  };
}
