import type { AxisValue, Config, Family } from "../../experiments/journal/manifest.ts";
import type { Run } from "../../experiments/journal/run.ts";
import { type Comparison, comparePairs } from "./comparison.ts";
import { type CompareOptions, correctFamily } from "./estimate.ts";
import { episodesByConfig, pairAll, type TaskPairs } from "./pairs.ts";

export interface ConfigComparison extends Comparison {
  /** The treatment's value of the family's axis. */
  value: AxisValue;
  treatment: Config;
  baseline: Config;
}

export interface FamilyResult extends Omit<Family, "tests"> {
  tests: ConfigComparison[];
}

export type RunResults = Pick<Run, "manifest" | "episodes">;

/** Episodes are still to come. Those that an import lacks never will. */
export const isInterim = ({ manifest, episodes }: RunResults) =>
  !manifest.imported && episodes.some(({ row }) => row.status === "pending");

/** Gives the pairs of any two configs of one benchmark, by their ids. */
export type PairsOf = (treatment: string, baseline: string) => TaskPairs[];

export function pairer({ manifest, episodes }: RunResults): PairsOf {
  const byConfig = episodesByConfig(episodes);
  const joined = new Map<string, TaskPairs[]>();
  const declared = manifest.families.flatMap(({ tests }) => tests);
  const keyOf = (treatment: string, baseline: string) => JSON.stringify([treatment, baseline]);
  return (treatment, baseline) => {
    const key = keyOf(treatment, baseline);
    if (!joined.has(key)) {
      // The declared tests are asked for together, and one join for all of them is quicker than one for each.
      const isDeclared = declared.some((test) => test.treatment === treatment && test.baseline === baseline);
      const tests = isDeclared ? declared : [{ treatment, baseline }];
      const rowsOf = (config: string) => byConfig.get(config) ?? [];
      const pairs = pairAll(
        tests.map((test) => ({ treatment: rowsOf(test.treatment), baseline: rowsOf(test.baseline) })),
      );
      for (const [index, test] of tests.entries()) joined.set(keyOf(test.treatment, test.baseline), pairs[index] ?? []);
    }
    return joined.get(key) ?? [];
  };
}

/** The grid's `margin` holds for tests of success, unless another is given. */
export function withGridMargin<T extends CompareOptions>(options: T, run?: RunResults): T {
  return options.metric ? options : { ...options, margin: options.margin ?? run?.manifest.margin };
}

/** The tests that the run's grid declared, each family corrected on its own. */
export function compareFamilies(run: RunResults, given: CompareOptions = {}, pairsOf = pairer(run)): FamilyResult[] {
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
