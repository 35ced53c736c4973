import { UsageError } from "../../util/errors.ts";
import { suggest } from "../../util/text.ts";
import type { CompareOptions } from "./estimate.ts";
import { configLevels, type Levels, levelKey, pickLevels } from "./levels.ts";
import { pairUp } from "./pairs.ts";
import { cellsOf, familiesOf, type Query, type QueryResult, requireLevel, testOf } from "./query.ts";
import type { Group, Source } from "./source.ts";

/** One side of a pair: a run's arm by its label, or values such as `tier=T4,window=32k`. */
function sideLevels(source: Source, text: string): Levels {
  const configs = source.run?.manifest.configs ?? [];
  const arm = configs.find(({ label }) => label.toLowerCase() === text.toLowerCase());
  if (arm) return arm.label === arm.model ? pickLevels(configLevels(arm), ["model"]) : arm.axes;
  const settings = text.split(",").map((setting) => /^([^=]+)=(.*)$/.exec(setting));
  return Object.fromEntries(
    settings.map((setting) => {
      if (setting) return [source.column(setting[1] ?? ""), setting[2]?.trim() ?? ""];
      const hint = suggest(text, [...new Set(configs.map(({ label }) => label))]);
      throw new UsageError(
        `${source.name}: "${text}" is no arm, and no list such as tier=T4,window=32k. ${hint}`.trim(),
      );
    }),
  );
}

function pairTests(
  source: Source,
  pair: string,
  within: string[] | undefined,
  extra: string[],
  options: CompareOptions,
) {
  const [value, baseline, ...rest] = pair.trim().split(/\s+vs\.?\s+/i);
  if (!value || !baseline || rest.length > 0) {
    throw new UsageError(`Write a pair as "ARM vs BASELINE", such as "T4 32k vs T0 128k", not as "${pair}".`);
  }
  const sides = [sideLevels(source, value), sideLevels(source, baseline)];
  const varied = [...new Set(sides.flatMap(Object.keys))];
  const lacking = varied.find((column) => sides.some((side) => !(column in side)));
  if (lacking) throw new UsageError(`"${pair}" gives ${lacking} on only one side. Name the same columns on both.`);
  const held = [...new Set([...source.held(varied, within), ...extra])].filter((column) => !varied.includes(column));
  const cells = cellsOf(source.groups(held, varied), held, varied);
  for (const [column, level] of sides.flatMap(Object.entries)) requireLevel(source, cells.flat(), column, level);
  const matches = (side: Levels) => (group: Group) =>
    varied.every((column) => levelKey(group.levels[column] ?? "") === levelKey(side[column] ?? ""));
  const tests = cells.flatMap((cell) => {
    const [one, other] = sides.map((side) => cell.find(matches(side)));
    if (!one || !other || one === other) return [];
    const tasks = pairUp(one.episodes, other.episodes);
    return testOf({ by: "arm", value, baseline, within: pickLevels(one.levels, held), tasks }, options);
  });
  if (tests.length > 0) return tests;
  const cell = held.length > 0 ? ` with the same ${held.join(", ")}` : "";
  throw new UsageError(`${source.name}: "${pair}" does not name two different arms${cell}.`);
}

/** Pairs of arms that the user chose, each written as `ARM vs BASELINE`, corrected as one family. */
export function compareChosen(
  source: Source,
  query: Pick<Query, "within" | "familyPer"> & { pairs: string[] },
  options: CompareOptions = {},
): QueryResult {
  const [within, familyPer = []] = [query.within, query.familyPer].map((typed) => typed?.map(source.column));
  const tests = [...new Set(query.pairs)].flatMap((pair) => pairTests(source, pair, within, familyPer, options));
  return { families: familiesOf(tests, familyPer, options), withoutBaseline: [] };
}
