import type { CellValue } from "../../../experiments/exchange/table.ts";
import { partition } from "../../../util/collections.ts";
import { plural } from "../../../util/text.ts";
import { isRepresentative } from "../../compare/display.ts";
import { decimal, dollars, percent, UNKNOWN, whole } from "../../compare/format.ts";
import { familyName } from "../../compare/names.ts";
import { stoppedEarly } from "../../compare/same-tasks.ts";
import { type AveragedColumn, usualTrials } from "../../compare/summary.ts";
import { forest } from "../../figures/forest.ts";
import { COLORS } from "../../figures/theme.ts";
import {
  type Block,
  type Column,
  configColumns,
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
import {
  type AnalyzedConfig,
  byBenchmark,
  comparable,
  layout,
  ownOrComparable,
  type Study,
  sentences,
} from "../study.ts";
import { costFigures } from "./tradeoff.ts";

const MARKS = ["*", "†", "‡", "§", "¶"];

/** A mark for each family in which a config differs significantly from its baseline, and the key to the marks. */
function significance({ families }: Study, benchmark: string) {
  const marked = families
    .filter((family) => family.benchmark === benchmark)
    .map((family, index) => ({
      mark: (MARKS[index % MARKS.length] ?? "").repeat(1 + Math.floor(index / MARKS.length)),
      name: familyName(family),
      configs: family.tests.flatMap(({ verdict, treatment }) =>
        verdict === "better" || verdict === "worse" ? treatment.id : [],
      ),
    }))
    .filter(({ configs }) => configs.length > 0);
  const key = marked.map(({ mark, name }) => `${mark} ${name}`).join(", ");
  const of = ({ config }: AnalyzedConfig) => marked.filter(({ configs }) => configs.includes(config.id));
  return {
    key: key && ` Marks show a significant difference, after correction, in: ${key}.`,
    marks: (entry: AnalyzedConfig) =>
      of(entry)
        .map(({ mark }) => mark)
        .join(""),
    names: (entry: AnalyzedConfig) =>
      of(entry)
        .map(({ name }) => name)
        .join("; "),
  };
}

/** A mean, which says so where only some of the scored episodes have the figure, and is withheld where few do. */
function meanColumn(
  name: string,
  column: AveragedColumn,
  write: (value: number | null) => string,
): Column<AnalyzedConfig> {
  const field = slug(name, "_");
  return {
    name,
    numeric: true,
    text({ means, known: { [column]: known }, scored }) {
      if (known === 0 || known === scored) return write(means[column]);
      const part = `${whole(known)} of ${whole(scored)}`;
      return isRepresentative(known, scored) ? `${write(means[column])} (on ${part})` : `known for ${part}`;
    },
    data: ({ means, known: { [column]: known }, scored }) => ({
      [field]: isRepresentative(known, scored) ? means[column] : null,
      ...(known < scored && { [`${field}_known_for`]: known }),
    }),
  };
}

function successColumn({ marks, names }: ReturnType<typeof significance>): Column<AnalyzedConfig> {
  return {
    name: "Success",
    numeric: true,
    text: (entry) => percent(entry.success) + marks(entry),
    data: (entry) => ({ success: entry.success, significant_in: names(entry) }),
  };
}

/** The paper's main table: a row for each arm, and columns for each model. */
function armsByModel(study: Study, benchmark: string, all: AnalyzedConfig[]): Block[] {
  const { configs: entries, note } = comparable(study, all, { costs: false });
  const marks = significance(study, benchmark);
  const models = [...new Set(entries.map(({ config }) => config.model))];
  const arms: AnalyzedConfig[][] = partition(entries, ({ config }) => config.label);
  const across = models.flatMap((model) =>
    [successColumn(marks), meanColumn("Cost", study.cost.column, dollars)].map(
      ({ name, text, data }): Column<AnalyzedConfig[]> => {
        const own = (arm: AnalyzedConfig[]) => arm.filter(({ config }) => config.model === model);
        const fields = (entry: AnalyzedConfig) =>
          Object.entries(data(entry)).map(([field, cell]): [string, CellValue] => [`${model} ${field}`, cell]);
        return {
          name: `${model} ${name.toLowerCase()}`,
          numeric: true,
          text: (arm) => own(arm).map(text)[0] ?? UNKNOWN,
          data: (arm) => Object.fromEntries(own(arm).flatMap(fields)),
        };
      },
    ),
  );
  return table(
    `Success and cost on ${benchmark}`,
    sentences(`Costs are means for a task, ${study.cost.phrase}.`, note) + marks.key,
    models.length > 1 && arms.length > 1 && arms.length < entries.length ? arms : [],
    [words("Arm", ([first]) => first?.config.label ?? ""), ...across],
  );
}

function eachConfig(study: Study, benchmark: string, all: AnalyzedConfig[]): Block[] {
  const { configs: entries, note } = ownOrComparable(study, all);
  const own = ({ config }: AnalyzedConfig) => all.find((entry) => entry.config === config) as AnalyzedConfig;
  const { column, phrase } = study.cost;
  const marks = significance(study, benchmark);
  const cost = meanColumn("Cost", column, dollars);
  const hasPartialCredit = entries.some(({ rows }) =>
    rows.some(({ reward, resolved }) => typeof reward === "number" && reward !== Number(resolved)),
  );
  const isPriced = ({ known, scored }: AnalyzedConfig) => isRepresentative(known[column], scored);
  const caption = sentences(
    note
      ? `${note} Only the counts are of all of a config's episodes.`
      : "Rates and means are over each config's own scored episodes.",
    hasPartialCredit && "Success ignores partial credit, which the reward counts. Test that with --metric reward.",
    entries.some(isPriced) && `Costs are for one task, ${phrase}.`,
    entries.some(({ planned, scored }) => planned > scored) &&
      "Where episodes are missing, the rows rest on different tasks, so compare them by the paired tests. The bounds count every missing episode as failed, and as resolved.",
  );
  return table(`Each config on ${benchmark}`, caption + marks.key, entries, [
    ...configColumns,
    counts("Planned", (entry) => own(entry).planned + own(entry).skipped),
    counts("Scored", (entry) => own(entry).scored),
    counts("Skipped", (entry) => (study.run.manifest.stopEarly ? own(entry).skipped : null)),
    counts("Missing", (entry) => own(entry).planned - own(entry).scored),
    successColumn(marks),
    intervalColumn(`${study.level} interval`, ["ci_low", "ci_high"], ({ interval }) => interval, percent),
    intervalColumn(
      "Bounds",
      ["worst_case", "best_case"],
      (entry) => (entry.planned > entry.scored ? entry.bounds : null),
      percent,
    ),
    ...(hasPartialCredit ? [meanColumn("Reward", "reward", (value) => decimal(value, 3))] : []),
    {
      ...cost,
      data(entry) {
        const interval = isPriced(entry) ? entry.costInterval : null;
        return { ...cost.data(entry), cost_low: interval?.low, cost_high: interval?.high };
      },
    },
    ...(column === "cost_usd" ? [] : [meanColumn("At list price", "cost_usd", dollars)]),
    figures("Cost per resolved task", (entry) => (isPriced(entry) ? entry.costPerResolved : null), dollars),
    meanColumn("Seconds", "seconds", decimal),
  ]);
}

function repeatedTrials(study: Study, benchmark: string, all: AnalyzedConfig[]): Block[] {
  const copied = study.identicalTrials.filter((each) => each.benchmark === benchmark).map(({ model }) => model);
  const entries = all.filter(({ config }) => !copied.includes(config.model));
  const trials = usualTrials(entries.map(({ passes }) => passes.length));
  if (trials < 2) return [];
  const { configs, note } = comparable(study, entries, { trials, costs: false });
  return table(
    `Repeated trials on ${benchmark}`,
    sentences(
      `pass@k is the chance that at least one of k trials resolves a task, and pass^k that all do. Only tasks with ${plural(trials, "scored trial")} count.`,
      note,
    ),
    configs.flatMap(({ config, passes }) => passes.map((pass) => ({ config, ...pass })).slice(0, trials)),
    [
      ...configColumns,
      counts("k", ({ k }) => k),
      counts("Tasks", ({ tasks }) => tasks),
      { ...shares("pass@k", ({ passAt }) => passAt), data: ({ passAt }) => ({ pass_at_k: passAt }) },
      { ...shares("pass^k", ({ passAll }) => passAll), data: ({ passAll }) => ({ pass_all_k: passAll }) },
    ],
  );
}

const DOT = { name: "", color: COLORS.blue };

function successForest(study: Study, benchmark: string, entries: AnalyzedConfig[]): Block[] {
  const { configs, note } = comparable(study, entries, { costs: false });
  const place = layout(configs);
  const rates = configs.flatMap((entry) =>
    entry.interval ? { ...place(entry), ...entry.interval, value: entry.success ?? 0, style: DOT } : [],
  );
  return figure(
    `Success on ${benchmark}`,
    rates.length > 1
      ? `Bars are ${study.level} intervals for each config alone. Two that overlap can still differ in a paired test.`
      : `The bar is a ${study.level} interval.`,
    rates,
    () => forest(rates, { label: "Success (%)", domain: [0, 1] }),
    note,
  );
}

/** With no test to show, these figures open the report in place of the comparisons. */
export const successFigures = (study: Study): Block[] =>
  byBenchmark(study.entries).flatMap(([benchmark, entries]) => successForest(study, benchmark, entries));

/** All configs share only as many tasks as the first to stop had, so those that never stopped are shown again. */
function unstopped(study: Study, benchmark: string, all: AnalyzedConfig[]): Block[] {
  const entries = all.filter((entry) => !stoppedEarly(entry));
  if (entries.length === all.length) return [];
  return [successForest, costFigures, eachConfig]
    .flatMap((part): Block[] => part(study, benchmark, entries))
    .map((block) =>
      typeof block === "string" ? block : { ...block, title: `${block.title}, without stopped configs` },
    );
}

export const hasTests = ({ families }: Study) => families.some(({ tests }) => tests.some(({ pairs }) => pairs > 0));

export function successSection(study: Study): Section {
  const parts = [...(hasTests(study) ? [successForest] : []), costFigures, armsByModel, eachConfig, repeatedTrials];
  const blocks = byBenchmark(study.entries).flatMap(([benchmark, entries]) => [
    ...parts.flatMap((part) => part(study, benchmark, entries)),
    ...unstopped(study, benchmark, entries),
  ]);
  return { title: "Success and cost", blocks };
}
