import { sum } from "simple-statistics";
import type { Row } from "../../../experiments/journal/row.ts";
import { mechanismsOf } from "../../../harness/context/tiers.ts";
import { averageOf } from "../../compare/averages.ts";
import { compareFamilies } from "../../compare/families.ts";
import { decimal, points, range } from "../../compare/format.ts";
import { bars } from "../../figures/stacks.ts";
import { COLORS } from "../../figures/theme.ts";
import { average, countWhere } from "../../stats/sums.ts";
import { summarizeRecall } from "../../trajectories/summaries.ts";
import { type Block, configColumns, counts, figure, figures, type Section, shares, table, words } from "../blocks.ts";
import { type AnalyzedConfig, byBenchmark, comparable, layout, type Study, sentences } from "../study.ts";
import { byModel, forestFigure, testTable } from "./comparisons.ts";

const BAR = { name: "", color: COLORS.blue };
const AGES = [1, 3, 6, 11, 21, 51, 101];

/** From the rows, since an import may have the counts and no trajectory. */
export function recallCounts(rows: Row[]) {
  const counts = rows.flatMap(({ status, recalls }) => (status === "scored" && recalls !== null ? recalls : []));
  const neverShare = average(counts.map((count) => Number(count === 0)));
  return { episodes: counts.length, calls: sum(counts), callsPerTask: average(counts), neverShare };
}

/** The configs that had the recall tool, and whose rows count its calls. */
export function withRecall(entries: AnalyzedConfig[]): AnalyzedConfig[] {
  return entries.filter(({ config, analyses, means, known }) => {
    const byTier = !config.arm && ["T2", "T4"].includes(String(config.axes.tier)) && config.axes.recall !== "off";
    return known.recalls > 0 && (means.recalls || byTier || analyses.some(({ recall }) => recall.offered));
  });
}

/** T2 is T1 with recall, so their difference is recall's own effect. */
function againstT1(study: Study, benchmark: string, entries: AnalyzedConfig[]): Block[] {
  const configs = entries.map(({ config }) => config);
  const place = ({ model, axes }: AnalyzedConfig["config"], tier = axes.tier) =>
    JSON.stringify([model, { ...axes, tier }]);
  // `recall` can be set for a whole grid, and then the two tiers do not differ in it. An import has no arm.
  const recallIs = (offered: boolean, { arm }: AnalyzedConfig["config"]) =>
    !arm || (mechanismsOf(arm).recall !== "off") === offered;
  const ids = new Map(configs.filter((config) => recallIs(false, config)).map((config) => [place(config), config.id]));
  const pairs = configs.flatMap((config) => {
    const baseline = config.axes.tier === "T2" && recallIs(true, config) && ids.get(place(config, "T1"));
    return baseline ? { treatment: config.id, baseline } : [];
  });
  const families = [{ benchmark, by: "tier", baseline: { tier: "T1" }, tests: pairs }];
  const [family] = compareFamilies(
    { ...study.run, manifest: { ...study.run.manifest, families } },
    study.options,
    study.pairsOf,
  );
  if (!family?.tests.some((test) => test.pairs > 0)) return [];
  const { difference, ci_low, ci_high } = averageOf(
    { ...study, options: { ...study.options, costs: false } },
    family.tests.filter(({ pairs }) => pairs > 0),
  );
  const title = `T2 against T1 on ${benchmark}`;
  return [
    `T2 is T1 with the recall tool. On ${benchmark} it differed from T1 by ${points(difference)} points on average (${study.level} interval ${range(ci_low, ci_high)}). Every report adds these tests as a family of their own.`,
    ...forestFigure(study, title, byModel(family)),
    ...testTable(study, title, family.tests),
  ];
}

/** `narrowed` says that the table before it counts only some of the episodes. */
function recalled(benchmark: string, entries: AnalyzedConfig[], narrowed: boolean): Block[] {
  const analyses = entries.flatMap((entry) => entry.analyses);
  const { byTool, byLabel } = summarizeRecall(analyses);
  const ages = analyses.flatMap(({ recall }) => recall.events.flatMap(({ source }) => source?.age ?? []));
  const byAge = AGES.map((from, index): [string, number] => {
    const to = AGES[index + 1] ?? Number.POSITIVE_INFINITY;
    return [
      index + 1 < AGES.length ? `${from}–${to - 1} turns old` : `${from}+ turns old`,
      countWhere(ages, (age) => age >= from && age < to),
    ];
  });
  const kinds = {
    Age: byAge.slice(
      Math.max(
        0,
        byAge.findIndex(([, count]) => count > 0),
      ),
      byAge.findLastIndex(([, count]) => count > 0) + 1,
    ),
    Tool: Object.entries(byTool),
    Label: Object.entries(byLabel),
  };
  const rows = Object.entries(kinds).flatMap(([by, tally]) => tally.map(([row, value = 0]) => ({ by, row, value })));
  const caption = "Recalls by the age of the observation, the tool that made it, and the label of that call.";
  const note = narrowed ? "From every finished episode, and not only the tasks that all configs have." : undefined;
  const styles = [COLORS.blue, COLORS.orange, COLORS.sky].map((color, index) => ({
    name: Object.keys(kinds)[index] ?? "",
    color,
  }));
  const layers = rows.map((row) => ({ ...row, panel: "", style: styles.find(({ name }) => name === row.by) ?? BAR }));
  const title = `What was recalled on ${benchmark}`;
  return [
    ...figure(title, caption, layers, () => bars(layers, { label: "Recalls" }), note),
    ...table(title, sentences(caption, note), rows, [
      words("By", ({ by }) => by),
      words("Group", ({ row }) => row),
      counts("Recalls", ({ value }) => value),
    ]),
  ];
}

export function recallSection(study: Study): Section {
  const blocks = byBenchmark(study.entries).flatMap(([benchmark, entries]) => {
    const { configs, tasks, note, narrowed } = comparable(study, withRecall(entries), {
      having: "recalls",
      costs: false,
    });
    const rows = configs.map((entry) => {
      const details = summarizeRecall(entry.analyses.filter(({ row }) => tasks.has(row.task)));
      return { ...entry, ...recallCounts(entry.rows), details: details.episodes > 0 ? details : undefined };
    });
    const place = layout(rows);
    const layers = rows.map((row) => ({ ...place(row), value: row.callsPerTask ?? 0, style: BAR }));
    const title = `Recall on ${benchmark}`;
    return [
      ...figure(
        title,
        "Calls of recall_event, in the configs that have it.",
        rows.some(({ calls }) => calls > 0) ? layers : [],
        () => bars(layers, { label: "Calls per task" }),
        note,
      ),
      ...table(
        title,
        sentences(
          "Calls of recall_event, in the configs that have it.",
          rows.some(({ details }) => details) &&
            "An episode is able to recall once an observation has been elided. A needless recall asks for something still in sight. Ages are in turns.",
          note,
        ),
        rows,
        [
          ...configColumns,
          counts("Episodes", (row) => row.episodes),
          figures(
            "Calls per task",
            (row) => row.callsPerTask,
            (value) => decimal(value, 3),
          ),
          shares("Never called", (row) => row.neverShare),
          counts("Able", ({ details }) => details?.able),
          shares("Called when able", ({ details }) => details?.rateWhenAble),
          counts("Needless", ({ details }) => details?.needless),
          counts("Unknown ids", ({ details }) => details?.unknownIds),
          figures("Median age", ({ details }) => details?.medianAge),
          counts("Oldest", ({ details }) => details?.oldestAge),
        ],
      ),
      ...recalled(benchmark, entries, narrowed),
      ...againstT1(study, benchmark, entries),
    ];
  });
  return { title: "Recall", blocks };
}
