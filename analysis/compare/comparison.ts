import { sum } from "simple-statistics";
import { bootstrap, ENOUGH_TASKS, type Interval } from "../stats/bootstrap.ts";
import { nominalLevel } from "../stats/sequential.ts";
import { average, countWhere, meanOver } from "../stats/sums.ts";
import { costColumn } from "./cost.ts";
import { type CompareOptions, type Estimate, estimate } from "./estimate.ts";
import {
  type ComparedEpisode,
  hasDiverged,
  knownPairs,
  type Mechanism,
  measure,
  type Pair,
  stoppingOf,
  type TaskPairs,
} from "./pairs.ts";

/** The treatment's total over the baseline's, minus one. -0.4 is a saving of 40%. */
export interface RelativeChange {
  change: number;
  /** The tasks that it rests on. */
  tasks: number;
  /** The complete pairs of episodes in which both arms have the figure, and all complete pairs. */
  known: number;
  of: number;
}

export interface ChangeWithInterval extends RelativeChange, Interval {
  /** Too few tasks differ for the interval to cover as often as it claims. */
  rough: boolean;
}

/** Over one arm's side of the complete pairs. `fired` is the share of episodes in which each mechanism did. */
export interface ArmFigures {
  success: number | null;
  /** Of the metric, where one is compared. */
  mean?: number | null;
  /** Null unless every episode's stop is known. */
  time_limits: number | null;
  fired: Record<Mechanism, number | null>;
}

/** Two arms' paired test, with what else differed between them on the same pairs. */
export interface Comparison extends Estimate {
  /** The share of tasks on which the two arms' requests ever differed. Null where requests were not recorded. */
  diverged: number | null;
  arms: { treatment: ArmFigures; baseline: ArmFigures };
  /** Cache-aware where prices have cache rates, and then `list_cost` is the change at list price. */
  cost: ChangeWithInterval | null;
  list_cost: RelativeChange | null;
  time: ChangeWithInterval | null;
}

/** One arm's mean of a column on each task. */
function taskMeans(tasks: TaskPairs[], side: keyof Pair, column?: string): number[] {
  return tasks.map(({ complete }) => meanOver(complete, (pair) => measure(pair[side], column) ?? 0));
}

function armFigures(tasks: TaskPairs[], side: keyof Pair, metric?: string): ArmFigures {
  const distinct = new Set<ComparedEpisode>();
  for (const { complete } of tasks) for (const pair of complete) distinct.add(pair[side]);
  const episodes = [...distinct];
  const share = (mechanism: Mechanism) =>
    episodes.length > 0 && episodes.every((episode) => typeof episode[mechanism] === "number")
      ? countWhere(episodes, (episode) => episode[mechanism] !== 0) / episodes.length
      : null;
  return {
    success: average(taskMeans(metric ? knownPairs(tasks) : tasks, side)),
    ...(metric && { mean: average(taskMeans(tasks, side, metric)) }),
    time_limits: episodes.every(({ stop }) => stop) ? countWhere(episodes, ({ stop }) => stop === "time_limit") : null,
    fired: {
      elisions: share("elisions"),
      summaries: share("summaries"),
      recalls: share("recalls"),
      plan_updates: share("plan_updates"),
    },
  };
}

/** The change in a column, over the complete pairs in which both arms have it. Null where the baseline's total is 0. */
export function relativeChange(tasks: TaskPairs[], column: string): RelativeChange | null {
  const known = knownPairs(tasks, column);
  const base = sum(taskMeans(known, "baseline", column));
  if (base <= 0) return null;
  const count = (some: TaskPairs[]) => sum(some.map(({ complete }) => complete.length));
  const change = sum(taskMeans(known, "treatment", column)) / base - 1;
  return { change, tasks: known.length, known: count(known), of: count(tasks) };
}

function changeWithInterval(tasks: TaskPairs[], column: string, alpha?: number): ChangeWithInterval | null {
  const change = relativeChange(tasks, column);
  if (!change) return null;
  // Sorted, so that the bootstrap does not depend on the order of rows.
  const known = knownPairs(tasks, column).sort((a, b) => (a.task < b.task ? -1 : 1));
  const [values, bases] = [taskMeans(known, "treatment", column), taskMeans(known, "baseline", column)];
  const differing = values.filter((value, index) => value !== bases[index]).length;
  const { low, high } = differing === 0 ? { low: 1, high: 1 } : bootstrap(values, { bases, alpha });
  return { ...change, low: low - 1, high: high - 1, rough: differing < ENOUGH_TASKS };
}

function costChanges(tasks: TaskPairs[], alpha?: number): Pick<Comparison, "cost" | "list_cost" | "time"> {
  const column = costColumn(tasks.flatMap(({ complete }) => complete.flatMap((p) => [p.treatment, p.baseline])));
  return {
    cost: changeWithInterval(tasks, column, alpha),
    list_cost: column === "cost_usd" ? null : relativeChange(tasks, "cost_usd"),
    time: changeWithInterval(tasks, "seconds", alpha),
  };
}

function divergedShare(tasks: TaskPairs[]): number | null {
  const isRecorded = ({ treatment, baseline }: Required<Pair>) => treatment.requestsDigest && baseline.requestsDigest;
  const recorded = tasks.filter(({ complete }) => complete.every(isRecorded));
  return average(recorded.map(({ complete }) => Number(complete.some(hasDiverged))));
}

/** One test on its own, so that `q` is `p`. */
export function comparePairs(planned: TaskPairs[], options: CompareOptions = {}): Comparison {
  const { alpha, metric, costs = true } = options;
  const tasks = knownPairs(planned, metric);
  return {
    ...estimate(planned, options),
    diverged: divergedShare(tasks),
    arms: { treatment: armFigures(tasks, "treatment", metric), baseline: armFigures(tasks, "baseline", metric) },
    ...(costs
      ? costChanges(tasks, nominalLevel(stoppingOf(planned), tasks.length, alpha))
      : { cost: null, list_cost: null, time: null }),
  };
}
