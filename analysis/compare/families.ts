import type { AxisValue, Config, Family } from "../../experiments/journal/manifest.ts";
import type { Run } from "../../experiments/journal/run.ts";
import { type Comparison, comparePairs } from "./comparison.ts";
import { type CompareOptions, correctFamily } from "./estimate.ts";
import { episodesByConfig, pairUp, type TaskPairs } from "./pairs.ts";

export interface ConfigComparison extends Comparison {
  /** The treatment's value of the family's axis. */
  value: AxisValue;
  treatment: Config;
  baseline: Config;
}

export interface FamilyResult extends Omit<Family, "tests"> {
  tests: ConfigComparison[];
}

export type Results = Pick<Run, "manifest" | "episodes">;

/** Episodes are still to come. Those that an import lacks never will. */
export const isInterim = ({ manifest, episodes }: Results) =>
  !manifest.imported && episodes.some(({ row }) => row.status === "pending");

/** Gives the pairs of any two configs of one benchmark, by their ids. */
export type PairsOf = (treatment: string, baseline: string) => TaskPairs[];

export function pairer({ episodes }: Results): PairsOf {
  const byConfig = episodesByConfig(episodes);
  const paired = new Map<string, TaskPairs[]>();
  return (treatment, baseline) => {
    const key = JSON.stringify([treatment, baseline]);
    const pairs = paired.get(key) ?? pairUp(byConfig.get(treatment) ?? [], byConfig.get(baseline) ?? []);
    paired.set(key, pairs);
    return pairs;
  };
}

/** The grid's `margin` holds for tests of success, unless another is given. */
export function withGridMargin<T extends CompareOptions>(options: T, run?: Results): T {
  return options.metric ? options : { ...options, margin: options.margin ?? run?.manifest.margin };
}

/** The tests that the run's grid declared, each family corrected on its own. */
export function compareFamilies(run: Results, given: CompareOptions = {}, pairsOf = pairer(run)): FamilyResult[] {
  const options = withGridMargin(given, run);
  const configs = new Map(run.manifest.configs.map((config) => [config.id, config]));
  return run.manifest.families.map((family) => {
    const tests = family.tests.flatMap((test) => {
      const [treatment, baseline] = [configs.get(test.treatment), configs.get(test.baseline)];
      if (!treatment || !baseline) return [];
      const value = family.by === "model" ? treatment.model : (treatment.axes[family.by] ?? treatment.label);
      return { value, treatment, baseline, ...comparePairs(pairsOf(treatment.id, baseline.id), options) };
    });
    return { ...family, tests: correctFamily(tests, options) };
  });
}

/** A family of arms that no axis relates to their baseline. Its tests go by the arms' labels, and have no average. */
export const comparesArms = ({ by, tests }: FamilyResult) =>
  by !== "model" && tests.every(({ treatment }) => !(by in treatment.axes));
