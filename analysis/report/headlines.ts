import { sum } from "simple-statistics";
import type { Config } from "../../experiments/journal/manifest.ts";
import { partition } from "../../util/collections.ts";
import { axisText } from "../../util/text.ts";
import { averageOf } from "../compare/averages.ts";
import type { Comparison } from "../compare/comparison.ts";
import { type ConfigComparison, comparesArms, type FamilyResult } from "../compare/families.ts";
import { axisNames, baselineName, modelName } from "../compare/names.ts";
import { type Study, sentences } from "./study.ts";

/** One row of the first screen: a test, or the average of several. */
export interface Headline extends Comparison {
  benchmark: string;
  name: string;
  tests: ConfigComparison[];
}

/** As many as fit on a first screen. */
const MOST_HEADLINES = 12;

const isBuiltInTier = ({ value }: ConfigComparison) => /^T\d$/.test(String(value));

/**
 * Such as `T4 at 32k`, or with `versus`, `planning on vs off with my-model`. It names the settings that `tests` share
 * and the rest of their family does not.
 */
export function treatmentName(family: FamilyResult, tests: ConfigComparison[], versus?: string): string {
  const { by } = family;
  const [all, own] = [family.tests, tests].map((some) => some.map(({ treatment }) => treatment)) as [
    Config[],
    Config[],
  ];
  const [first] = own;
  if (!first) return "";
  const isFirstModel = ({ model }: Config) => model === first.model;
  const model = by !== "model" && own.every(isFirstModel) && !all.every(isFirstModel) && modelName(first.model);
  const name = (treatment: string, setting = "") =>
    sentences(
      treatment,
      versus && `${versus} ${baselineName(family)}`,
      setting && `at ${setting}`,
      model && `with ${model}`,
    );
  if (comparesArms(family)) return name(first.label);

  const values = [...new Set(tests.map(({ value }) => axisText(by, value)))].sort();
  const value = values.join() === "T1,T2,T3,T4" ? "T1–T4" : values.join("/");
  const axis = by === "model" || tests.every(isBuiltInTier) ? "" : by;
  const mixed = Object.keys(first.axes).filter((each) => own.some(({ axes }) => axes[each] !== first.axes[each]));
  return name(sentences(axis, value), axisNames(all, [by, ...mixed])(first));
}

/** Ways to group a family's tests, from the finest. Only the built-in tiers are alike enough to be averaged together. */
function groupings(tests: ConfigComparison[]): ConfigComparison[][][] {
  const window = ({ treatment }: ConfigComparison) => treatment.axes.window;
  const kind = (test: ConfigComparison) => (isBuiltInTier(test) ? "" : test.value);
  const value = (test: ConfigComparison) => test.value;
  const windows = partition(tests, window).length > 1;
  return [
    tests.map((test) => [test]),
    partition(tests, value, window),
    partition(tests, windows ? kind : value, window),
    partition(tests, kind),
  ];
}

/** The declared tests as a screenful of rows, and the number of tests that even averaging left no room for. */
export function headlinesOf(study: Study): { headlines: Headline[]; omitted: number } {
  const families = study.families.map((family) => ({
    family,
    ways: groupings(family.tests.filter(({ pairs }) => pairs > 0)),
  }));
  const rows = ({ ways }: (typeof families)[number]) => ways[0]?.length ?? 0;
  while (sum(families.map(rows)) > MOST_HEADLINES) {
    // Of two families with as many rows, the one with fewer tests loses less by averaging.
    const [longest] = families
      .filter(({ ways }) => ways.length > 1)
      .sort((a, b) => rows(b) - rows(a) || a.family.tests.length - b.family.tests.length);
    if (!longest) break;
    longest.ways.shift();
  }
  const all = families.flatMap(({ family, ways: [groups = []] }) =>
    groups.map((tests): Headline => {
      const [only] = tests.length === 1 ? tests : [];
      const figures = only ?? averageOf(study, tests);
      return { ...figures, benchmark: family.benchmark, name: treatmentName(family, tests, "vs"), tests };
    }),
  );
  const strongest = new Set(all.toSorted((a, b) => (a.p ?? 1) - (b.p ?? 1)).slice(0, MOST_HEADLINES));
  const omitted = all.filter((headline) => !strongest.has(headline));
  return {
    // The table names each benchmark once, so its rows must stand together.
    headlines: partition(all, ({ benchmark }) => benchmark)
      .flat()
      .filter((each) => strongest.has(each)),
    omitted: sum(omitted.map(({ tests }) => tests.length)),
  };
}
