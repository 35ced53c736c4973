import { partition } from "../../util/collections.ts";
import { type Comparison, comparePairs } from "./comparison.ts";
import type { CompareOptions } from "./estimate.ts";
import { type ConfigComparison, comparesArms, type FamilyResult, type PairsOf } from "./families.ts";
import { levelName } from "./format.ts";
import { poolPairs } from "./pairs.ts";

interface Pairing {
  pairsOf: PairsOf;
  options: CompareOptions;
}

/** Several tests as one difference. It was not a planned test, so only its interval is shown. */
export interface Average extends Comparison {
  /** What the tests share, such as `window` and `32k`. */
  axis: string;
  level: string;
  tests: number;
}

export function averageOf({ pairsOf, options }: Pairing, tests: ConfigComparison[]): Comparison {
  return comparePairs(poolPairs(tests.map(({ treatment, baseline }) => pairsOf(treatment.id, baseline.id))), options);
}

/** A family's tests averaged for each window, each of its own values and each model, where they differ in those. */
export function averagesOf(study: Pairing, family: FamilyResult): Average[] {
  if (comparesArms(family)) return [];
  const { by, tests } = family;
  const made = tests.filter(({ pairs }) => pairs > 0);
  return [...new Set(["window", by, "model"])].flatMap((axis) => {
    const levelOf = ({ treatment }: ConfigComparison) =>
      axis === "model" ? treatment.model : (treatment.axes[axis] ?? "");
    const groups = partition(made, levelOf);
    if (groups.length === 1 || groups.length === made.length) return [];
    return groups.map((group) => ({
      axis,
      level: levelName(axis, levelOf(group[0])),
      tests: group.length,
      ...averageOf(study, group),
    }));
  });
}
