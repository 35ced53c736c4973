import type { Manifest } from "../../experiments/journal/manifest.ts";
import { axisText, plural } from "../../util/text.ts";
import { ENOUGH_TASKS } from "../stats/bootstrap.ts";
import { countWhere } from "../stats/sums.ts";
import type { ChangeWithInterval, Comparison, RelativeChange } from "./comparison.ts";
import { type CompareOptions, DOUBTS, type Estimate } from "./estimate.ts";
import {
  amount,
  capitalized,
  confidence,
  percent,
  points,
  probability,
  range,
  relative,
  signedAmount,
  UNKNOWN,
  whole,
} from "./format.ts";
import type { Levels } from "./levels.ts";
import { modelName } from "./names.ts";
import type { QueryResult, Test } from "./query.ts";
import type { Source } from "./source.ts";

export const SCRIPTED_NOTICE = "Scripted model: no LLM was involved, so this is no finding about one.";

/** What must stand beside the output of these models. Default: all that a config has. */
export function scriptedNotice({ models, configs }: Manifest, shown = configs.map(({ model }) => model)) {
  const names = [...new Set(shown)];
  const scripted = names.filter((name) => models[name]?.scripted);
  if (scripted.length === 0) return undefined;
  return scripted.length === names.length ? SCRIPTED_NOTICE : `Scripted, with no LLM involved: ${scripted.join(", ")}.`;
}

/** What must stand beside figures that ablate did not measure itself. */
export function importedNotice({ imported }: Manifest): string | undefined {
  return imported && `Imported from ${imported} files: ablate did not run or grade these episodes.`;
}

export function levelsText(levels: Levels): string {
  const named = Object.entries(levels)
    .filter(([column, value]) => column !== "model" || modelName(String(value)))
    .map(([column, value]) => `${column} ${axisText(column, value)}`);
  return named.join(", ");
}

/** A figure that fewer than this share of the episodes have says little about the rest, and is not given. */
const LEAST_KNOWN = 0.5;

export const isRepresentative = (known: number, of: number) => known > 0 && known >= LEAST_KNOWN * of;

/** A change with its interval where it has one. It says so where only some of the pairs have the figure. */
export function changeText(change: RelativeChange | ChangeWithInterval | null | undefined): string {
  if (!change) return UNKNOWN;
  const part = `${whole(change.known)} of ${plural(change.of, "pair")}`;
  if (!isRepresentative(change.known, change.of)) return `known for only ${part}`;
  const details = [
    ...("low" in change ? [range(change.low, change.high, (end) => points(end, 0))] : []),
    ...(change.known < change.of ? [`on ${part}`] : []),
  ];
  return `${relative(change.change)}${details.length > 0 ? ` (${details.join(", ")})` : ""}${hasRoughInterval(change) ? "†" : ""}`;
}

export const STOPPED_NOTE =
  "Comparisons that were settled stopped early. Their p-values and intervals allow for that, but a difference that stopped its own test tends to be overstated, so go by its interval.";

export const ROUGH_NOTE = `† Fewer than ${ENOUGH_TASKS} tasks differ, so this bootstrap interval may be too narrow.`;

const hasRoughInterval = (change?: RelativeChange | ChangeWithInterval | null) =>
  Boolean(change && "rough" in change && change.rough && isRepresentative(change.known, change.of));

export const isRough = ({ cost, time }: Partial<Comparison>) => hasRoughInterval(cost) || hasRoughInterval(time);

/** What missing, drifted and flagged episodes could make of a difference. Empty where there are none. */
export function doubtText(test: Estimate): string {
  const texts = DOUBTS.flatMap((kind) => {
    const bounds = test[kind];
    if (!bounds) return [];
    return `${bounds.episodes} ${kind}: ${range(bounds.low, bounds.high)}${bounds.could_reverse ? ", could reverse" : ""}`;
  });
  return texts.join("; ");
}

/** One flat record for `--json`. A column of the user's that shares a figure's name is kept as `within_NAME`. */
export function testRecord({ within, by, value, baseline, ...figures }: Test, source: Source) {
  const { scripted, interim, metric, run } = source;
  const about = { ...(metric && { metric }), scripted, interim, imported: run?.manifest.imported };
  const own = { by, value, baseline, ...figures, ...about };
  const held = Object.entries(within).map(([name, level]) => [name in own ? `within_${name}` : name, level]);
  return { by, value, baseline, ...Object.fromEntries(held), ...figures, ...about };
}

export type TextColumn = [name: string, text: (test: Test) => string];

/** A family's title, which holds what all its tests share, and the columns that tell them apart. */
export function familyNames(tests: Test[], metric?: string): { title: string; fixed: Levels; columns: TextColumn[] } {
  const { by = "", baseline = "", within = {}, differs_by } = tests[0] ?? {};
  const shared = Object.entries(within).filter(([name, level]) => tests.every((test) => test.within[name] === level));
  const held = new Set(tests.flatMap((test) => Object.keys(test.within)));
  const varying = [...held].filter((name) => !shared.some(([each]) => each === name));
  const oneBaseline = tests.every((test) => test.baseline === baseline);
  const columns: TextColumn[] = [
    ...varying.map((name): TextColumn => [name, (test) => axisText(name, test.within[name] ?? "")]),
    [by, (test) => axisText(by, test.value) || `no ${by}`],
  ];
  if (!oneBaseline) columns.push(["baseline", (test) => axisText(by, test.baseline)]);
  if (differs_by) {
    const { column } = differs_by;
    columns.push([
      column,
      (test) => test.differs_by?.values.map((each) => axisText(column, each)).join(" minus ") ?? "",
    ]);
  }
  const subject = oneBaseline ? `${by} against ${axisText(by, baseline)}` : "arms against their baselines";
  const title = `${metric ? `${metric}: ` : ""}${subject}${differs_by ? `, effect by ${differs_by.column}` : ""}`;
  return { title, fixed: Object.fromEntries(shared), columns };
}

export function noWorseColumn({ metric, nonInferiority = 0 }: CompareOptions): [string, (test: Estimate) => string] {
  return [
    `no worse than ${metric ? amount(nonInferiority) : `${amount(100 * nonInferiority)} points`}`,
    ({ no_worse }) => (no_worse ? `${no_worse.shown ? "yes" : "not shown"} (q ${probability(no_worse.q)})` : ""),
  ];
}

/** A family's figures as text: in points of success, or in the metric's own unit. */
export function figureColumns(options: CompareOptions): TextColumn[] {
  const { alpha, metric } = options;
  const write = metric ? signedAmount : points;
  return [
    ["pairs", ({ pairs, planned_pairs }) => (pairs === planned_pairs ? `${pairs}` : `${pairs}/${planned_pairs}`)],
    ["skipped", ({ skipped_pairs }) => (skipped_pairs ? String(skipped_pairs) : "")],
    ["means", ({ arms }) => (metric && arms ? `${amount(arms.treatment.mean)} v ${amount(arms.baseline.mean)}` : "")],
    ["effects", ({ effects }) => effects?.map((effect) => write(effect)).join(" v ") ?? ""],
    [metric ? "higher" : "wins", ({ wins }) => String(wins)],
    [metric ? "lower" : "losses", ({ losses }) => String(losses)],
    [metric ? "difference" : "points", ({ difference }) => write(difference)],
    [`${confidence(alpha)} interval`, ({ ci_low, ci_high }) => range(ci_low, ci_high, metric ? write : undefined)],
    ["p", ({ p }) => probability(p)],
    ["q", ({ q }) => probability(q)],
    ["verdict", ({ verdict }) => verdict],
    noWorseColumn(options),
    ["diverged", ({ diverged }) => (typeof diverged === "number" ? percent(diverged, 0) : "")],
    ["cost", ({ cost }) => (cost ? changeText(cost) : "")],
    ["at list price", ({ list_cost }) => (list_cost ? changeText(list_cost) : "")],
    ["time", ({ time }) => (time ? changeText(time) : "")],
    [
      "time limits",
      ({ arms }) =>
        arms?.treatment.time_limits || arms?.baseline.time_limits
          ? `${whole(arms.treatment.time_limits)} v ${whole(arms.baseline.time_limits)}`
          : "",
    ],
    ["in doubt", doubtText],
  ];
}

/** One family for a terminal. */
export function familyText(
  tests: Test[],
  options: CompareOptions,
): { title: string; header: string[]; rows: string[][] } {
  const { title, fixed, columns } = familyNames(tests, options.metric);
  const shown = [...columns, ...figureColumns(options)].filter(([, text]) => tests.some((test) => text(test) !== ""));
  return {
    title: `${title}${Object.keys(fixed).length > 0 ? ` (${levelsText(fixed)})` : ""}: ${plural(tests.length, "test")}`,
    header: shown.map(([name]) => name),
    rows: tests.map((test) => shown.map(([, text]) => text(test))),
  };
}

function some(items: string[], separator: string): string {
  return items.slice(0, 5).join(separator) + (items.length > 5 ? `${separator}and ${items.length - 5} more` : "");
}

/** All that a reader must know before trusting the tests. */
export function cautions(source: Source, answers: QueryResult[]): string[] {
  const tests = answers.flatMap(({ families }) => families.flat());
  const unmatched = [...new Set(tests.flatMap((test) => test.unmatched))];
  const withoutBaselines = answers.flatMap(({ withoutBaseline }) => withoutBaseline.map(levelsText));
  const reversals = DOUBTS.map((kind) => {
    const count = countWhere(tests, (test) => test[kind]?.could_reverse === true);
    return (
      count > 0 && `${capitalized(kind)} episodes could reverse ${count} of ${plural(tests.length, "difference")}.`
    );
  });
  const partial = source.metric ? countWhere(tests, ({ pairs, planned_pairs }) => pairs < planned_pairs) : 0;
  const sparse = countWhere(tests, ({ interval, wins, losses }) => interval === "t" && wins + losses < ENOUGH_TASKS);
  const undiverged = countWhere(tests, ({ diverged }) => diverged === 0);
  const notes = [
    source.interim &&
      "Interim: some episodes are pending. Testing again as they arrive raises the rate of false findings.",
    tests.some(({ skipped_pairs }) => skipped_pairs) && STOPPED_NOTE,
    unmatched.length > 0 &&
      `${plural(unmatched.length, "unmatched task")}, with a row in only one arm, counted as missing: ${some(unmatched, ", ")}.`,
    withoutBaselines.length > 0 &&
      `No baseline, and so no test, for ${withoutBaselines.length > 1 ? `${withoutBaselines.length} cells such as ` : ""}${withoutBaselines[0]}.`,
    ...reversals,
    undiverged > 0 &&
      `In ${undiverged} of ${plural(tests.length, "test")}, the arms differed in no request or file, so the treatment was not put to the test.`,
    partial > 0 &&
      `In ${partial} of ${plural(tests.length, "test")}, some tasks lack ${source.metric} in an arm and are left out.`,
    sparse > 0 &&
      `In ${sparse} of ${plural(tests.length, "test")}, fewer than ${ENOUGH_TASKS} tasks differ, so the t interval may be too narrow.`,
    tests.some(({ list_cost }) => list_cost) && "Costs are cache-aware, with the change at list price beside them.",
    tests.some(isRough) && ROUGH_NOTE,
  ];
  return notes.filter((note) => note !== false);
}
