import type { Config } from "../../../experiments/journal/manifest.ts";
import { plural } from "../../../util/text.ts";
import { isRepresentative } from "../../compare/display.ts";
import { DOUBTS } from "../../compare/estimate.ts";
import { points, probability, range, relative, UNKNOWN } from "../../compare/format.ts";
import { type ForestPoint, forestColumns } from "../../figures/forest.ts";
import { COLORS, type Style } from "../../figures/theme.ts";
import { countWhere } from "../../stats/sums.ts";
import { type Column, figure, type Section, table, words } from "../blocks.ts";
import { type Headline, headlinesOf } from "../headlines.ts";
import { type Study, sentences } from "../study.ts";
import { VERDICT_STYLES } from "../verdicts.ts";
import { pairsColumn } from "./comparisons.ts";
import { hasTests, successFigures } from "./success.ts";

const AVERAGE: Style = { name: "Average of several tests", color: COLORS.black, shape: "diamond" };
const COST: Style = { name: "", color: COLORS.orange };

const TIERS: Record<string, string> = {
  T0: "does nothing",
  T1: "elides old tool output",
  T2: "elides and can recall",
  T3: "summarizes",
  T4: "elides early, can recall and summarizes",
};

/** What the names of the arms mean, for a reader who has only the page. */
function glossary(configs: Config[]): string {
  const values = (axis: string) => new Set(configs.map(({ axes }) => String(axes[axis] ?? "")));
  const tiers = Object.entries(TIERS).filter(([tier]) => values("tier").has(tier));
  return sentences(
    tiers.length > 0 && `As the context fills, ${tiers.map((tier) => tier.join(" ")).join("; ")}.`,
    values("window").size > 1 && "Sizes in k are context windows, in tokens.",
    values("planning").has("on") && values("planning").has("off") && "Planning gives the agent a plan to keep up.",
    values("actions").has("tools") && values("actions").has("bash") && "Actions are typed tools, or bash alone.",
  );
}

const usableCost = ({ cost }: Headline) => (cost && isRepresentative(cost.known, cost.of) ? cost : undefined);

/** A row's own verdict, or how many of the tests in its average had each. */
function verdictText({ tests, q, verdict }: Headline): string {
  const doubted = tests.some(
    (test) => test.verdict !== "inconclusive" && DOUBTS.some((kind) => test[kind]?.could_reverse),
  );
  const doubt = doubted ? ", could reverse" : "";
  if (tests.every(({ diverged }) => diverged === 0)) return "arms never differed";
  if (tests.length === 1) return `${verdict} (q ${probability(q)})${doubt}`;
  const tally = (["better", "worse", "equivalent"] as const).flatMap((each) => {
    const count = countWhere(tests, (test) => test.verdict === each);
    return count > 0 ? `${each} in ${count}` : [];
  });
  return tally.length > 0 ? `${tally.join(", ")} of ${tests.length}${doubt}` : `all ${tests.length} inconclusive`;
}

function headlineColumns({ level, run }: Study, headlines: Headline[]): Column<Headline>[] {
  const several = Object.keys(run.manifest.benchmarks).length > 1;
  const opensBenchmark = (headline: Headline) =>
    headlines.find((each) => each.benchmark === headline.benchmark) === headline;
  return [
    {
      ...words("Benchmark", ({ benchmark }) => benchmark),
      text: (row) => (several && opensBenchmark(row) ? row.benchmark : ""),
    },
    words("Treatment", ({ name }) => name),
    { ...pairsColumn, name: "Tasks" },
    {
      name: `Points (${level})`,
      numeric: true,
      text: ({ difference, ci_low, ci_high }) =>
        difference === null ? UNKNOWN : `${points(difference)} (${range(ci_low, ci_high)})`,
      data: ({ difference, ci_low, ci_high }) => ({ difference, ci_low, ci_high }),
    },
    {
      name: "Cost",
      numeric: true,
      text: (row) => relative(usableCost(row)?.change),
      data: (row) => ({
        cost_change: usableCost(row)?.change,
        cost_low: usableCost(row)?.low,
        cost_high: usableCost(row)?.high,
      }),
    },
    {
      name: "List price",
      numeric: true,
      text: (row) => relative(usableCost(row) && row.list_cost?.change),
      data: (row) => ({ list_cost_change: usableCost(row) && row.list_cost?.change }),
    },
    words("Verdict", verdictText),
  ];
}

/** The first screen: what helped, by how much, at what cost, and how sure that is. */
export function summarySection(study: Study): Section {
  const { level, run, cost } = study;
  const title = "What helped";
  const terms = glossary(run.manifest.configs);
  const { headlines, omitted } = headlinesOf(study);
  const several = Object.keys(run.manifest.benchmarks).length > 1;
  const place = ({ benchmark, name }: Headline) => ({ panel: several ? benchmark : "", row: name });
  const gains = headlines.flatMap((row): ForestPoint | [] => {
    const { difference: value, ci_low: low, ci_high: high } = row;
    const style = row.tests.length > 1 ? AVERAGE : VERDICT_STYLES[row.verdict];
    return value === null || low === null || high === null ? [] : { ...place(row), value, low, high, style };
  });
  const costs = headlines.flatMap((row): ForestPoint | [] => {
    const change = usableCost(row);
    // An interval has no upper end where the baseline cost nothing on most tasks.
    return change && Number.isFinite(change.high)
      ? { ...place(row), value: change.change, low: change.low, high: change.high, style: COST }
      : [];
  });
  const quantities = [
    { label: "Success (points)", points: gains },
    { label: "Change in cost (%)", points: costs },
  ].filter(({ points }) => points.length > 0);
  const partial = headlines.some((row) => usableCost(row) && row.cost?.known !== row.cost?.of);
  const caption = sentences(
    "Points are percentage points of tasks resolved. Verdicts are corrected for the number of tests.",
    costs.length > 0 && `Costs are ${cost.phrase}${partial ? ", on the pairs that have one" : ""}.`,
    omitted > 0 && `These are the clearest; Comparisons has the other ${plural(omitted, "test")}.`,
  );
  const bars = sentences(
    `Each treatment minus its baseline on the same tasks, with ${level} intervals.`,
    headlines.some((row) => usableCost(row)?.rough) && "Those of cost may be too narrow, since few tasks differ.",
  );
  const blocks = hasTests(study)
    ? [
        ...figure(title, bars, quantities, forestColumns),
        ...table(title, caption, headlines, headlineColumns(study, headlines)),
      ]
    : successFigures(study);
  return { title, blocks: terms ? [...blocks, terms] : blocks };
}
