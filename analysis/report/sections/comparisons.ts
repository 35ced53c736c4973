import type { Config } from "../../../experiments/journal/manifest.ts";
import { partition } from "../../../util/collections.ts";
import { CORRECTIONS } from "../../../util/corrections.ts";
import type { Average } from "../../compare/averages.ts";
import { type Comparison, type RelativeChange, relativeChange } from "../../compare/comparison.ts";
import { changeText, isRepresentative, isRough, noWorseColumn, ROUGH_NOTE } from "../../compare/display.ts";
import { DOUBTS } from "../../compare/estimate.ts";
import { type ConfigComparison, comparesArms, type FamilyResult } from "../../compare/families.ts";
import { capitalized, levelName, percent, points, probability, range, UNKNOWN, whole } from "../../compare/format.ts";
import { axisNames, configNames, familyName, modelName } from "../../compare/names.ts";
import { knownPairs, MECHANISMS } from "../../compare/pairs.ts";
import { forest } from "../../figures/forest.ts";
import type { Interval } from "../../stats/bootstrap.ts";
import {
  type Block,
  type Column,
  counts,
  figure,
  figures,
  intervalColumn,
  type Section,
  shares,
  slug,
  table,
  words,
} from "../blocks.ts";
import { type Study, sentences } from "../study.ts";
import { VERDICT_STYLES } from "../verdicts.ts";

const pointsColumn: Column<Comparison> = {
  ...figures("Points", ({ difference }) => difference, points),
  data: ({ difference }) => ({ difference }),
};

function differenceColumns({ level }: Study): Column<Comparison>[] {
  return [
    pointsColumn,
    {
      name: `${level} interval`,
      numeric: true,
      text: ({ ci_low, ci_high }) => range(ci_low, ci_high),
      data: ({ ci_low, ci_high, interval }) => ({ ci_low, ci_high, interval }),
    },
  ];
}

/** `field` is the change's name in CSV. */
function changeColumn<T>(
  name: string,
  field: string,
  changeOf: (item: T) => (RelativeChange & Partial<Interval>) | null,
): Column<T> {
  return {
    name,
    numeric: true,
    text: (item) => changeText(changeOf(item)),
    data(item) {
      const change = changeOf(item);
      const given = change && isRepresentative(change.known, change.of) ? change : undefined;
      const stem = field.replace(/_change$/, "");
      return {
        [field]: given?.change,
        ...(change?.low !== undefined && { [`${stem}_low`]: given?.low, [`${stem}_high`]: given?.high }),
        ...(change && change.known < change.of && { [`${stem}_known_pairs`]: change.known }),
      };
    },
  };
}

const costColumns = [
  changeColumn<Comparison>("Cost", "cost_change", ({ cost }) => cost),
  changeColumn<Comparison>("At list price", "list_cost_change", ({ list_cost }) => list_cost),
];

export const pairsColumn: Column<Comparison> = {
  name: "Pairs",
  numeric: true,
  text: ({ pairs, planned_pairs, skipped_pairs }) =>
    `${pairs}${pairs < planned_pairs ? ` of ${planned_pairs}` : ""}${skipped_pairs ? ", stopped" : ""}`,
  data: ({ pairs, planned_pairs, skipped_pairs }) => ({
    planned_pairs,
    pairs,
    ...(skipped_pairs !== undefined && { skipped_pairs }),
  }),
};

const costNotes = ({ cost }: Study, tests: Comparison[]) =>
  sentences(tests.some((test) => test.cost) && `Costs are ${cost.phrase}.`, tests.some(isRough) && ROUGH_NOTE);

const testColumns: Column<ConfigComparison>[] = [
  words("Model", ({ treatment }) => modelName(treatment.model)),
  words("Arm", ({ treatment }) => treatment.label),
];

/** What missing, drifted and flagged episodes could make of each difference. */
function doubtTable(title: string, tests: ConfigComparison[]): Block[] {
  const rows = tests.flatMap((test) =>
    DOUBTS.flatMap((kind) => (test[kind] ? { ...test, kind, bounds: test[kind] } : [])),
  );
  const caption = "The least and the most that each difference could be, had those episodes gone either way.";
  return table(`${title}: episodes in doubt`, caption, rows, [
    ...testColumns,
    words("Doubt", ({ kind }) => kind),
    counts("Episodes", ({ bounds }) => bounds.episodes),
    pointsColumn,
    intervalColumn("Bounds", ["worst_case", "best_case"], ({ bounds }) => bounds),
    words("Could reverse", ({ bounds }) => (bounds.could_reverse ? "yes" : "no")),
  ]);
}

export function testTable(study: Study, title: string, tests: ConfigComparison[]): Block[] {
  const method = CORRECTIONS[study.options.correction ?? "bh"];
  const caption = `Wins are tasks on which the arm did better than its baseline. q is p after ${method} correction within this table.`;
  const name = tests.some(({ treatment, baseline }) => treatment.model !== baseline.model)
    ? configNames(tests.flatMap(({ treatment, baseline }) => [treatment, baseline]))
    : ({ label }: Config) => label;
  const [marginName, marginText] = noWorseColumn(study.options);
  const results = table(title, sentences(caption, costNotes(study, tests)), tests, [
    ...testColumns,
    { name: "Baseline", text: ({ baseline }) => name(baseline), data: () => ({}) },
    {
      ...pairsColumn,
      data: (test) => ({
        baseline_model: modelName(test.baseline.model),
        baseline_arm: test.baseline.label,
        ...pairsColumn.data(test),
      }),
    },
    counts("Wins", ({ wins }) => wins),
    counts("Losses", ({ losses }) => losses),
    ...differenceColumns(study),
    figures("p", ({ p }) => p, probability),
    figures("q", ({ q }) => q, probability),
    words("Verdict", ({ verdict }) => verdict),
    {
      name: capitalized(marginName),
      text: marginText,
      data: ({ no_worse }) => ({ no_worse: no_worse?.shown, no_worse_q: no_worse?.q }),
    },
    ...costColumns,
    changeColumn("Time", "time_change", ({ time }) => time),
  ]);
  return [...results, ...doubtTable(title, tests)];
}

function bothArms(
  name: string,
  value: (side: Comparison["arms"]["baseline"]) => number | null,
  write: (value: number | null) => string,
): Column<Comparison> {
  const field = slug(name, "_");
  return {
    name,
    numeric: true,
    text: ({ arms: { treatment, baseline } }) =>
      value(treatment) === null ? UNKNOWN : `${write(value(treatment))} / ${write(value(baseline))}`,
    data: ({ arms }) => ({ [field]: value(arms.treatment), [`baseline_${field}`]: value(arms.baseline) }),
  };
}

function treatmentTable({ pairsOf }: Study, title: string, tests: ConfigComparison[]): Block[] {
  const growth = (column: string) => {
    const changes = new Map(
      tests.map((test) => [test, relativeChange(knownPairs(pairsOf(test.treatment.id, test.baseline.id)), column)]),
    );
    const name = `Change in ${column.replace("_", " ")}`;
    return changeColumn<ConfigComparison>(name, `change_in_${column}`, (test) => changes.get(test) ?? null);
  };
  const anyArm = (has: (arm: Comparison["arms"]["treatment"]) => boolean) =>
    tests.some(({ arms }) => has(arms.treatment));
  const caption = sentences(
    tests.some(({ diverged }) => diverged !== null) &&
      "Arms differed is the share of tasks on which the two arms differed in any request, file or verdict.",
    anyArm(({ fired }) => Object.values(fired).some((share) => share !== null)) &&
      "Each mechanism has the share of episodes in which it fired, as arm / baseline.",
    anyArm(({ time_limits }) => time_limits !== null) &&
      "Time limits counts the episodes that ended on one, as arm / baseline.",
    "Everything is over the paired tasks.",
  );
  const columns: Column<ConfigComparison>[] = [
    shares("Arms differed", ({ diverged }) => diverged),
    ...MECHANISMS.map((name) =>
      bothArms(
        capitalized(name.replace("_", " ")),
        ({ fired }) => fired[name],
        (share) => percent(share, 0),
      ),
    ),
    bothArms("Time limits", ({ time_limits }) => time_limits, whole),
    ...["turns", "tool_calls", "input_tokens"].map(growth),
  ];
  const recorded = tests.some((test) => test.pairs > 0 && columns.some(({ text }) => text(test) !== UNKNOWN));
  return table(`${title}: did the treatment happen`, caption, recorded ? tests : [], [...testColumns, ...columns]);
}

type Placed = { panel: string; row: string; test: Comparison };

export function forestFigure({ level }: Study, title: string, placed: Placed[]): Block[] {
  const estimates = placed.flatMap(({ test: { difference: value, ci_low: low, ci_high: high, verdict }, ...place }) =>
    value === null || low === null || high === null
      ? []
      : { ...place, value, low, high, style: VERDICT_STYLES[verdict] },
  );
  const caption = `Each arm's success minus its baseline's, on the same tasks. Bars are ${level} intervals, uncorrected. Verdicts come from the corrected tests, so a bar can miss zero and still be inconclusive.`;
  return figure(title, caption, estimates, () => forest(estimates, { label: "Difference (points)" }));
}

/** A panel for each model, and a row for each arm. */
export function byModel(family: FamilyResult): Placed[] {
  const { by, tests } = family;
  const name = axisNames(tests.map(({ treatment }) => treatment));
  return tests.map((test) => ({
    panel: modelName(test.treatment.model),
    row: comparesArms(family) ? test.treatment.label : name(test.treatment) || levelName(by, test.value),
    test,
  }));
}

const onePerModel = ({ tests }: FamilyResult) =>
  new Set(tests.map(({ treatment }) => treatment.model)).size === tests.length &&
  (tests.every(({ value }) => value === tests[0]?.value) ||
    tests.every(({ value, treatment }) => value === treatment.model));

/** Families with one test for each model, such as planning and the action space, share a figure. */
function sideBySide(families: FamilyResult[]): Placed[] {
  return families.flatMap((family) =>
    family.tests.map((test) => ({
      panel: capitalized(familyName(family, family.by === "model" ? undefined : test.value)),
      row: modelName(test.treatment.model) || test.treatment.label,
      test,
    })),
  );
}

export function comparisonSection(study: Study): Section {
  const blocks = partition(study.families, ({ benchmark }) => benchmark).flatMap((families) => {
    const [{ benchmark }] = families;
    const titleOf = (family: FamilyResult) => `${capitalized(familyName(family))} on ${benchmark}`;
    return [
      ...families.flatMap((family) =>
        onePerModel(family) ? [] : forestFigure(study, titleOf(family), byModel(family)),
      ),
      ...forestFigure(study, `Paired differences on ${benchmark}`, sideBySide(families.filter(onePerModel))),
      ...families.flatMap((family) => [
        ...testTable(study, titleOf(family), family.tests),
        ...table<Average>(
          `${titleOf(family)}: averages`,
          sentences(
            "The family's differences averaged within each task, then over the tasks that all of them have. These are not tests, and are not corrected.",
            costNotes(study, family.averages),
          ),
          family.averages,
          [
            words("For", ({ level }) => level),
            counts("Comparisons", ({ tests }) => tests),
            pairsColumn,
            ...differenceColumns(study),
            ...costColumns,
          ],
        ),
        ...treatmentTable(study, titleOf(family), family.tests),
      ]),
    ];
  });
  return { title: "Comparisons", blocks };
}
