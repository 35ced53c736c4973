import { amount, decimal, dollars, percent, range, UNKNOWN, whole } from "../analysis/compare/format.ts";
import { FIRING_RATES } from "../analysis/plan/family-power.ts";
import type { Forecast } from "../analysis/plan/forecast.ts";
import type { GridPlan } from "../analysis/plan/plan.ts";
import type { PredictionInterval } from "../analysis/stats/prediction.ts";
import { axisText, plural } from "../util/text.ts";
import { formatTable } from "./output.ts";
import { compact, nameOf } from "./progress.ts";

// The paragraphs of `ablate plan` on power and on the forecast.

type PlannedFamily = GridPlan["families"][number];
type NumberFormat = (value: number) => string;

const inPoints: NumberFormat = (fraction) => decimal(100 * fraction);

/** The least and the greatest of a family's figures, and how many of its tests have none. */
function span(values: (number | null | undefined)[], write: NumberFormat): string {
  const known = values.filter((value) => typeof value === "number");
  if (known.length === 0) return UNKNOWN;
  const ends = new Set([Math.min(...known), Math.max(...known)].map(write));
  return [...ends].join(" to ") + (known.length < values.length ? ` (${values.length - known.length} cannot)` : "");
}

function baselineText({ by, baseline }: PlannedFamily): string {
  return Object.entries(baseline)
    .map(([name, value]) => `${name === by ? "" : `${name}=`}${axisText(name, value)}`)
    .join(" ");
}

export function powerText({ families, trials, forecast }: GridPlan, difference: number | undefined): string[] {
  if (families.length === 0) return ["There is nothing to compare."];
  type Column = [string, (family: PlannedFamily) => string | number];
  const ofTests = (
    name: string,
    figure: (test: PlannedFamily["tests"][number]) => number | null | undefined,
    write: NumberFormat,
  ): Column => [name, ({ tests }) => span(tests.map(figure), write)];
  const assumed = FIRING_RATES.map(
    (rate, index): Column => [
      `fires on ${percent(rate, 0)}`,
      ({ detectable }) => span([detectable[index]?.difference], inPoints),
    ],
  );
  const piloted = [
    ofTests(
      "fires on",
      ({ fires }) => fires,
      (rate) => percent(rate, 0),
    ),
    ofTests("detectable", ({ detectable }) => detectable, inPoints),
  ];
  const needs = [
    ofTests("tasks needed", ({ tasks_needed }) => tasks_needed, whole),
    ofTests("or trials", ({ trials_needed }) => trials_needed, whole),
  ];
  const columns: Column[] = [
    ["benchmark", ({ benchmark }) => benchmark],
    ["by", ({ by }) => by],
    ["baseline", baselineText],
    ["tests", ({ size }) => size],
    ...(forecast ? piloted : assumed),
    ...(difference ? needs : []),
  ];
  const lines = [
    `${forecast ? '"Detectable" is' : 'Under "fires on" is'} the smallest difference, in points, that a test finds with 80% power at ${plural(trials, "trial")},`,
    "after its family's correction and if it is the only real one there.",
    forecast
      ? "How often a treatment changes a request, and how often episodes then disagree, come from the pilot."
      : "A treatment fires where it changes a request. Episodes that differ are assumed to disagree on 20% of tasks.",
    difference &&
      `The last two columns are for ${inPoints(difference)} points: tasks at ${plural(trials, "trial")}, or trials on the tasks at hand.`,
    (trials > 1 || difference) &&
      "Unless a pilot with several trials shows otherwise, a task's trials count as independent, which is the best case.",
  ];
  const table = formatTable(
    columns.map(([name]) => name),
    families.map((family) => columns.map(([, cell]) => cell(family))),
  );
  return [table, lines.filter(Boolean).join("\n")];
}

const bytes: NumberFormat = (count) => (count < 1e9 ? `${amount(count / 1e6)} MB` : `${amount(count / 1e9)} GB`);
const tokens: NumberFormat = (count) => compact.format(count);

function withRange(prediction: PredictionInterval | null, write: NumberFormat): string {
  if (!prediction) return UNKNOWN;
  return `${write(prediction.estimate)} (${range(prediction.low, prediction.high, (end) => write(end ?? 0))})`;
}

function savingText({ cost_usd, alone_cost_usd, tokens: spent, alone_tokens }: Forecast): string | false {
  if (!spent || !alone_tokens || alone_tokens.estimate < 1.05 * spent.estimate) return false;
  const cost = cost_usd && alone_cost_usd ? `${dollars(alone_cost_usd.estimate)} and ` : "";
  return `Run alone, the arms would take ${cost}${tokens(alone_tokens.estimate)} tokens, ${decimal(alone_tokens.estimate / spent.estimate)}× as many.`;
}

export function forecastText({ forecast }: GridPlan): string[] {
  if (!forecast) return [];
  const { parts, concurrency, notices } = forecast;
  const figures = (each: Forecast) => [
    withRange(each.cost_usd, dollars),
    withRange(each.tokens, tokens),
    withRange(each.hours, amount),
    withRange(each.disk_bytes, bytes),
  ];
  const rows = parts.map((part) => [
    part.benchmark,
    nameOf({ model: part.model, scripted: false }),
    part.tasks,
    part.pilot_tasks,
    ...figures(part),
  ]);
  const played = parts.reduce((sum, part) => sum + part.arms_played, 0);
  const lines = [
    `Ranges are 90%. Hours are for --concurrency ${concurrency}, without pulling images or waiting for a server.`,
    savingText(forecast),
    played > 0 &&
      `The pilot did not run ${plural(played, "config")}. Their figures come from playing its episodes' sizes through their context policies,\nso they assume that an arm's episodes would be as long.`,
    !forecast.cost_usd && "A model has no price, so the cost is unknown.",
    !forecast.hours && "The pilot records no times, so the hours are unknown.",
    ...notices,
  ];
  const table = formatTable(
    ["benchmark", "model", "tasks", "in pilot", "cost", "tokens", "hours", "disk"],
    parts.length > 1 ? [...rows, ["all", "", "", "", ...figures(forecast)]] : rows,
  );
  return [table, lines.filter(Boolean).join("\n")];
}
