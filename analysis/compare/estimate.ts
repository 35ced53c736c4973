import { doubtsVerdict } from "../../experiments/results/flags.ts";
import { adjust, type Correction } from "../../util/corrections.ts";
import type { Interval } from "../stats/bootstrap.ts";
import { type DifferenceDesign, type IntervalMethod, pAbove, testDifference } from "../stats/difference.ts";
import { pAboveInSequence, testSequence } from "../stats/sequential.ts";
import { countWhere, meanOver } from "../stats/sums.ts";
import { type ComparedEpisode, knownPairs, measure, type Pair, stoppingOf, type TaskPairs } from "./pairs.ts";

export interface CompareOptions {
  /** Default: `bh`. */
  correction?: Correction;
  /** The level of the tests, and one minus that of the intervals. Default: 0.05. */
  alpha?: number;
  /** A difference too small to matter. Without one, no verdict is `equivalent`. */
  margin?: number;
  /** Adds a test that each arm is not worse than its baseline by this much. */
  nonInferiority?: number;
  midP?: boolean;
  /** A numeric column to compare in place of success. Differences and margins are then in its unit. */
  metric?: string;
  /** Which way `metric` is better. Without it, a significant difference is `higher` or `lower`. */
  better?: "higher" | "lower";
  /** Whether to bootstrap the changes in cost and time. Default: yes. */
  costs?: boolean;
}

export type TestVerdict = "better" | "worse" | "higher" | "lower" | "equivalent" | "inconclusive";

/** The least and the greatest difference that some episodes allow, whatever their true verdicts are. */
export interface Bounds extends Interval {
  episodes: number;
  /** They could erase the difference, turn it round, or take it past a margin that it was found to be within. */
  could_reverse: boolean;
}

/** The kinds of episode whose verdict is absent or in doubt. */
export const DOUBTS = ["missing", "drifted", "flagged"] as const;

/**
 * A paired difference and its test. Figures are null where there is no complete pair. Each kind of doubt is null
 * where it has no episode, and for a metric, which has no worst case.
 */
export interface Estimate extends Record<(typeof DOUBTS)[number], Bounds | null> {
  /** Tasks with a complete pair, and those on which the treatment, or the baseline, scored higher. */
  pairs: number;
  wins: number;
  losses: number;
  difference: number | null;
  ci_low: number | null;
  ci_high: number | null;
  p: number | null;
  q: number | null;
  verdict: TestVerdict;
  interval: IntervalMethod | null;
  planned_pairs: number;
  /** Where the run stops early: the tasks past the stopping point, which `planned_pairs` leaves out. */
  skipped_pairs?: number;
  /** The non-inferiority test, where `nonInferiority` asked for one. */
  no_worse?: { margin: number; p: number; q: number; shown: boolean };
}

const keepsSign = ({ low, high }: Interval, difference: number | null) =>
  difference !== null && (difference > 0 ? low > 0 : difference < 0 && high < 0);

function boundsOf(
  tasks: Pair[][],
  inDoubt: (episode?: ComparedEpisode) => boolean,
  difference: number | null,
  scale: number,
): Bounds | null {
  if (!tasks.some((pairs) => pairs.some((pair) => inDoubt(pair.treatment) || inDoubt(pair.baseline)))) return null;
  const doubted = tasks
    .flat()
    .flatMap(({ treatment, baseline }) => [treatment, baseline])
    .filter(inDoubt);
  // Pooled arms share their baseline's episodes, and an absent row has no episode to tell it by.
  const episodes = new Set(doubted.map((episode, index) => episode ?? index)).size;
  const score = (episode: ComparedEpisode | undefined, guess: number) =>
    inDoubt(episode) ? guess : Number(episode?.resolved);
  const [low = -1, high = 1] = [0, 1].map((guess) => {
    const gain = ({ treatment, baseline }: Pair) => score(treatment, guess) - score(baseline, 1 - guess);
    return scale * meanOver(tasks, (pairs) => meanOver(pairs, gain));
  });
  return { episodes, low, high, could_reverse: !keepsSign({ low, high }, difference) };
}

function designOf(tasks: TaskPairs[], metric?: string): DifferenceDesign {
  const isBinary = (episode: ComparedEpisode) => [0, 1].includes(measure(episode, metric) ?? 0);
  const binary =
    !metric || tasks.every(({ complete }) => complete.every((p) => isBinary(p.treatment) && isBinary(p.baseline)));
  if (tasks.every(({ complete }) => complete.length === 1)) return { kind: "pair", binary };
  const repeatsTrial = ({ complete }: TaskPairs) =>
    new Set(complete.map(({ baseline }) => baseline.trial)).size < complete.length;
  return { kind: tasks.some(repeatsTrial) ? "contrast" : "trials", binary };
}

function withVerdict<T extends Estimate>(test: T, { alpha = 0.05, margin, metric, better }: CompareOptions): T {
  const { q, difference, ci_low, ci_high, no_worse } = test;
  if (q === null || difference === null || ci_low === null || ci_high === null) return test;
  const signs = metric && !better ? (["higher", "lower"] as const) : (["better", "worse"] as const);
  const direction = signs[difference > 0 === (better === "lower") ? 1 : 0];
  // A metric's interval has no width where a few tasks happen to differ alike, and then it shows nothing.
  const close = margin !== undefined && -margin < ci_low && ci_low < ci_high && ci_high < margin;
  const verdict = q <= alpha ? direction : close ? "equivalent" : "inconclusive";
  const worst = better === "lower" ? ci_high : -ci_low;
  const noWorse = no_worse && { ...no_worse, shown: no_worse.q <= alpha && worst < no_worse.margin };
  const passesMargin = ({ low, high }: Interval) =>
    (verdict === "equivalent" && Math.max(-low, high) >= (margin ?? 0)) ||
    (noWorse?.shown === true && -low >= noWorse.margin);
  const doubts = DOUBTS.map((kind) => {
    const bounds = test[kind];
    return [kind, bounds && { ...bounds, could_reverse: !keepsSign(bounds, difference) || passesMargin(bounds) }];
  });
  return { ...test, ...Object.fromEntries(doubts), verdict, ...(noWorse && { no_worse: noWorse }) };
}

const neededInOrder = (tasks: TaskPairs[]) =>
  tasks.filter(({ unread }) => unread !== "skipped").sort((a, b) => (a.order ?? 0) - (b.order ?? 0));

/** One test on its own, so that `q` is `p`. Each task's difference is `scale` times the mean over its pairs. */
export function estimate(given: TaskPairs[], options: CompareOptions = {}, scale = 1): Estimate {
  const { metric, nonInferiority, better } = options;
  const stopping = stoppingOf(given);
  const planned = stopping ? neededInOrder(given) : given;
  const tasks = knownPairs(planned, metric);
  const gain = ({ treatment, baseline }: Pair) => (measure(treatment, metric) ?? 0) - (measure(baseline, metric) ?? 0);
  const differences = tasks.map(({ complete }) => scale * meanOver(complete, gain));
  const design = designOf(tasks, metric);
  const sequence = stopping && { ...design, stopping, scale };
  const testOf = () =>
    sequence ? testSequence(differences, sequence, options) : testDifference(differences, design, options);
  const test = tasks.length > 0 ? testOf() : undefined;
  const difference = test?.difference ?? null;
  const bounds = (pairs: Pair[][], inDoubt: (episode?: ComparedEpisode) => boolean) =>
    metric ? null : boundsOf(pairs, inDoubt, difference, scale);
  const [all, complete] = [planned.map((task) => task.planned), tasks.map((task) => task.complete)];
  const found: Estimate = {
    pairs: tasks.length,
    wins: countWhere(differences, (each) => each > 0),
    losses: countWhere(differences, (each) => each < 0),
    difference,
    ci_low: test?.interval?.low ?? null,
    ci_high: test?.interval?.high ?? null,
    p: test?.p ?? null,
    q: test?.p ?? null,
    verdict: "inconclusive",
    interval: test?.interval?.method ?? null,
    planned_pairs: planned.length,
    ...(stopping && { skipped_pairs: given.length - planned.length }),
    missing: bounds(all, (episode) => measure(episode) === null),
    drifted: bounds(complete, (episode) => episode?.recovery === "drifted"),
    flagged: bounds(complete, (episode) => doubtsVerdict(episode?.flags)),
  };
  if (test && nonInferiority !== undefined) {
    const gains = better === "lower" ? differences.map((each) => -each) : differences;
    const p = sequence ? pAboveInSequence(gains, sequence, -nonInferiority) : pAbove(gains, design, -nonInferiority);
    found.no_worse = { margin: nonInferiority, p, q: p, shown: false };
  }
  return withVerdict(found, options);
}

/** Corrects tests together. One with no complete pair was not made, so it does not count. */
export function correctFamily<T extends Estimate>(tests: T[], options: CompareOptions = {}): T[] {
  const corrected = (pOf: (test: T) => number | null | undefined) =>
    adjust(
      tests.flatMap((test) => pOf(test) ?? []),
      options.correction,
    ).values();
  const [qValues, marginQValues] = [corrected(({ p }) => p), corrected(({ no_worse }) => no_worse?.p)];
  return tests.map((test) => {
    const q = test.p === null ? null : (qValues.next().value ?? null);
    const margin = test.no_worse && { no_worse: { ...test.no_worse, q: marginQValues.next().value ?? 1 } };
    return withVerdict({ ...test, q, ...margin }, options);
  });
}
