import { plural } from "../../util/text.ts";
import { averageOf } from "../compare/averages.ts";
import type { Comparison } from "../compare/comparison.ts";
import { isRepresentative } from "../compare/display.ts";
import { DOUBTS } from "../compare/estimate.ts";
import type { ConfigComparison } from "../compare/families.ts";
import {
  amount,
  capitalized,
  decimal,
  dollars,
  percent,
  points,
  probability,
  range,
  whole,
} from "../compare/format.ts";
import { familyName, modelName } from "../compare/names.ts";
import { normalQuantile } from "../stats/distributions.ts";
import { detectableDifference } from "../stats/power.ts";
import { nominalLevel } from "../stats/sequential.ts";
import { average, countWhere } from "../stats/sums.ts";
import { summarizeRecall } from "../trajectories/summaries.ts";
import { treatmentName } from "./headlines.ts";
import { recallCounts, withRecall } from "./sections/recall.ts";
import { type AnalyzedConfig, byBenchmark, comparable, listed, type Study, sentences } from "./study.ts";

type StudyFamily = Study["families"][number];

export interface ReportFinding {
  lead: string;
  text: string;
}

function effect({ difference, ci_low, ci_high }: Comparison, { level }: Study): string {
  return `${points(difference)} points (${level} interval ${range(ci_low, ci_high)})`;
}

function moreOrLess(change: number): string {
  const size = percent(Math.abs(change), 0);
  if (change === 0) return "the same";
  return `${size === "0%" ? "under 1%" : size} ${change > 0 ? "more" : "less"}`;
}

function price({ cost, list_cost }: Comparison): string {
  if (!cost) return "";
  const part = `${whole(cost.known)} of ${plural(cost.of, "pair")}`;
  if (!isRepresentative(cost.known, cost.of)) return `, with a cost known for only ${part}`;
  const details = [
    ...(list_cost ? [`${moreOrLess(list_cost.change)} at list price`] : []),
    ...(cost.known < cost.of ? [`on ${part}`] : []),
  ];
  return `, at ${moreOrLess(cost.change)} ${list_cost ? "cache-aware " : ""}cost${details.length > 0 ? ` (${details.join(", ")})` : ""}`;
}

/** What the inconclusive tests had an 80% chance of finding, from the discordance that they saw. */
function blindSpot(open: Comparison[], { run, options: { alpha = 0.05 } }: Study): string {
  const typical = (value: (test: Comparison) => number) => average(open.map(value)) ?? 0;
  const tasks = Math.round(typical(({ pairs }) => pairs));
  const discordant = typical(({ wins, losses, pairs }) => (wins + losses) / pairs);
  const reach = typical(({ ci_low, ci_high }) => (ci_high ?? 0) - (ci_low ?? 0)) / 2;
  const exact = detectableDifference({
    tasks,
    discordant,
    alpha: nominalLevel(run.manifest.stopEarly ? "finished" : undefined, tasks, alpha),
  });
  // Exact power is known for one trial. With more, it follows from the width of the intervals.
  const repeated = open.some(({ interval }) => interval !== "score");
  const smallest =
    exact !== null && repeated ? reach * (1 + normalQuantile(0.8) / normalQuantile(1 - alpha / 2)) : exact;
  if (smallest === null) return `With ${plural(tasks, "task")}, no difference of any size could have been detected.`;
  return `With ${plural(tasks, "task")}, a real difference under about ${decimal(100 * smallest, 0)} points could easily have been missed.`;
}

/** Up to this many tests of a family are each given a sentence. */
const FEW_TESTS = 4;

const VERDICT_PHRASES = {
  better: "helped",
  worse: "hurt",
  higher: "raised it",
  lower: "lowered it",
  equivalent: "made no difference beyond the margin",
  inconclusive: "made no detectable difference",
};

function oneTest(test: ConfigComparison, family: StudyFamily, study: Study): string {
  const subject = treatmentName(family, [test]);
  const counts = `Of ${plural(test.pairs, "task")} it won ${test.wins} and lost ${test.losses} (q = ${probability(test.q)}).`;
  return `${subject.startsWith(family.by) ? capitalized(subject) : subject} ${VERDICT_PHRASES[test.verdict]}: ${effect(test, study)}${price(test)}. ${counts}`;
}

function manyTests(tests: ConfigComparison[], family: StudyFamily, study: Study): string {
  const count = (verdict: Comparison["verdict"]) => countWhere(tests, (test) => test.verdict === verdict);
  const tally = (["better", "worse", "equivalent", "inconclusive"] as const).flatMap((verdict) =>
    count(verdict) > 0 ? `${count(verdict)} ${VERDICT_PHRASES[verdict]}` : [],
  );
  const summary =
    tally.length > 1
      ? `Of ${tests.length} comparisons, ${listed(tally)}.`
      : `${tests.length === 2 ? "Both" : `All ${tests.length}`} comparisons ${tally[0]?.replace(/^\d+ /, "")}.`;
  if (tests.length <= FEW_TESTS) {
    const each = (test: ConfigComparison) =>
      `For ${treatmentName(family, [test])}: ${effect(test, study)}${price(test)}${tally.length > 1 ? `, ${test.verdict}` : ""}.`;
    return sentences(summary, ...tests.map(each));
  }
  const ranked = tests.toSorted((a, b) => (b.difference ?? 0) - (a.difference ?? 0));
  const extremes = Object.entries({
    gain: ranked.find(({ verdict }) => verdict === "better"),
    loss: ranked.findLast(({ verdict }) => verdict === "worse"),
  }).map(
    ([kind, test]) =>
      test && `The largest ${kind} was for ${treatmentName(family, [test])}: ${effect(test, study)}${price(test)}.`,
  );
  const windows = family.averages.filter(({ axis, difference }) => axis === "window" && difference !== null);
  // An average over different treatments, such as several models, answers no question.
  const oneTreatment = tests.every(({ value }) => value === tests[0]?.value);
  const overall = windows.length === 0 && oneTreatment && averageOf(study, tests);
  return sentences(
    summary,
    ...extremes,
    overall && overall.pairs > 0 && `The average was ${effect(overall, study)}${price(overall)}.`,
    windows.length > 0 &&
      `The average, in points, was ${listed(windows.map(({ difference, level }) => `${points(difference)} at ${level}`))}.`,
  );
}

function familyFinding(family: StudyFamily, study: Study): ReportFinding {
  const several = Object.keys(study.run.manifest.benchmarks).length > 1;
  const alone = family.tests.length === 1;
  const value = family.tests[0]?.value;
  const sharedValue = family.tests.every((test) => test.value === value) ? value : undefined;
  const lead = `${capitalized(familyName(family, sharedValue))}${several ? `, on ${family.benchmark}` : ""}.`;
  const tests = family.tests.filter(({ pairs }) => pairs > 0);
  const [first] = tests;
  if (!first) return { lead, text: "No task has a verdict in both arms, so nothing was tested." };
  const where = (count: number) => (alone ? "Here" : `In ${plural(count, "comparison")}`);
  const idle = countWhere(tests, ({ diverged }) => diverged === 0);
  const open = tests.filter(({ verdict, diverged }) => verdict === "inconclusive" && diverged !== 0);
  const doubts = DOUBTS.map((kind) => {
    const count = countWhere(tests, (test) => test[kind]?.could_reverse === true);
    return count > 0 && `${where(count)} the ${kind} episodes could reverse the difference.`;
  });
  const { nonInferiority } = study.options;
  const noWorse = countWhere(tests, ({ no_worse }) => no_worse?.shown === true);
  const untested = family.tests.length - tests.length;
  const text = sentences(
    tests.length === 1 ? oneTest(first, family, study) : manyTests(tests, family, study),
    idle > 0 && `${where(idle)} the two arms differed in no request or file, so the treatment was not put to the test.`,
    nonInferiority !== undefined &&
      `No worse than ${amount(100 * nonInferiority)} points: shown in ${noWorse} of ${plural(tests.length, "comparison")}.`,
    open.length > 0 && blindSpot(open, study),
    ...doubts,
    untested > 0 && `${plural(untested, "more comparison has", "more comparisons have")} no complete pair.`,
  );
  return { lead, text };
}

function bestFinding(benchmark: string, entries: AnalyzedConfig[], study: Study): ReportFinding[] {
  const { configs, note } = comparable(study, entries, { costs: false });
  const ranked = configs.toSorted((a, b) => (b.success ?? 0) - (a.success ?? 0) || (a.cost ?? 0) - (b.cost ?? 0));
  const [best] = ranked;
  if (!best) return [];
  const { config, success, interval, cost, known, scored, tasks } = best;
  const model = modelName(config.model);
  const hasSiblings = entries.some((entry) => entry.config.model === config.model && entry.config !== config);
  const hasOtherModels = entries.some((entry) => entry.config.model !== config.model);
  const name = model && !hasSiblings ? model : sentences(config.label, model && hasOtherModels && `with ${model}`);
  const priced = isRepresentative(known[study.cost.column], scored);
  const ties = countWhere(ranked, (entry) => entry.success === success) - 1;
  const text = sentences(
    `${name} resolved ${percent(success)} of ${plural(tasks, "task")} (${study.level} interval ${range(interval?.low, interval?.high, percent)})${priced ? `, for ${dollars(cost)} a task (${study.cost.phrase})` : ""}.`,
    ties > 0 && `${plural(ties, "other config")} did as well.`,
    ranked.length > 2 && `The best of ${ranked.length} is partly lucky, so expect less on new tasks.`,
    note,
  );
  return [{ lead: `${ranked.length > 1 ? "Highest success" : "Success"} on ${benchmark}.`, text }];
}

function recallFinding({ entries }: Study): ReportFinding[] {
  const offered = withRecall(entries);
  if (offered.length === 0) return [];
  const { episodes, able, rateWhenAble } = summarizeRecall(offered.flatMap(({ analyses }) => analyses));
  const { calls, neverShare } = recallCounts(offered.flatMap(({ rows }) => rows));
  const never = countWhere(offered, ({ rows }) => recallCounts(rows).calls === 0);
  const text = sentences(
    calls === 0
      ? `The recall tool was never called, in ${plural(offered.length, "config")} that had it.`
      : `The recall tool was called ${plural(calls, "time")}. It went unused in ${never} of the ${plural(offered.length, "config")} that had it, and in ${percent(neverShare)} of their episodes.`,
    able > 0 &&
      `Of ${plural(able, "episode")} with something to recall, ${calls === 0 ? "none" : percent(rateWhenAble)} called it.`,
    episodes > 0 && able === 0 && "No episode had anything to recall.",
  );
  return [{ lead: "Recall.", text }];
}

function spendFinding({ run: { spent, alone, manifest } }: Study): ReportFinding[] {
  if (manifest.imported || spent.calls === 0) return [];
  const tokens = (spend: typeof spent) => spend.inputTokens + spend.outputTokens;
  const [paid, apart] =
    spent.costUsd === null || alone.costUsd === null
      ? [plural(tokens(spent), "token"), plural(tokens(alone), "token")]
      : [dollars(spent.costUsd), dollars(alone.costUsd)];
  const text = `The run spent ${paid} on ${plural(spent.calls, "model call")}. Run alone, its arms would have spent ${apart} on ${plural(alone.calls, "call")}.`;
  return [{ lead: "Spend.", text }];
}

export function findingsOf(study: Study): ReportFinding[] {
  const none = {
    lead: "No tests.",
    text: "This run declares no comparison. Ask for one with --by and --baseline.",
  };
  return [
    ...study.families.map((family) => familyFinding(family, study)),
    ...byBenchmark(study.entries).flatMap(([benchmark, entries]) => bestFinding(benchmark, entries, study)),
    ...(study.families.length === 0 && study.entries.length > 1 ? [none] : []),
    ...recallFinding(study),
    ...spendFinding(study),
  ];
}
