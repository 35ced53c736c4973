import { partition } from "../../util/collections.ts";
import { type CompareOptions, type Estimate, estimate } from "./estimate.ts";
import { knownPairs, type Pair, placeOf, type TaskPairs } from "./pairs.ts";

export interface EffectComparison extends Estimate {
  /** The two effects, on the tasks and trials that both have. `difference` is the first minus the second. */
  effects: [number | null, number | null];
}

const swapped = <T extends Pair>(pair: T): T => ({ ...pair, treatment: pair.baseline, baseline: pair.treatment });

/** Whether a treatment's effect differs between two settings, such as two windows: a difference of differences. */
export function compareEffects(first: TaskPairs[], second: TaskPairs[], options: CompareOptions): EffectComparison {
  const known = (task: TaskPairs) => knownPairs([task], options.metric)[0]?.complete ?? [];
  const onTrialsOf = (own: TaskPairs, other: TaskPairs): TaskPairs => {
    const trials = new Set(known(other).map(({ baseline }) => baseline.trial));
    return { ...own, complete: known(own).filter(({ baseline }) => trials.has(baseline.trial)) };
  };
  const tasks = partition([...first, ...second], ({ task }) => task).flatMap(([one, other]) =>
    other ? { one: onTrialsOf(one, other), other: onTrialsOf(other, one) } : [],
  );
  const effect = (side: "one" | "other") =>
    estimate(
      tasks.map((task) => task[side]),
      options,
    ).difference;
  // With the second setting's arms swapped, the mean over both settings' pairs is half of the first effect minus the second.
  const contrast = tasks.map(({ one, other }) => ({
    task: one.task,
    ...placeOf([one, other]),
    ...balanced(one, other),
  }));
  return { ...estimate(contrast, options, 2), effects: [effect("one"), effect("other")] };
}

/** Each setting gets half of the weight, even where pooling left one with more pairs. */
function balanced(one: TaskPairs, other: TaskPairs): Omit<TaskPairs, "task"> {
  const merge = <T extends Pair>(own: T[], theirs: T[]) =>
    own.length === theirs.length
      ? [...own, ...theirs.map(swapped)]
      : own.flatMap((pair) => theirs.flatMap((each) => [pair, swapped(each)]));
  return { planned: merge(one.planned, other.planned), complete: merge(one.complete, other.complete) };
}
