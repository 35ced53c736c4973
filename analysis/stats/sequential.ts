import { anytimeP, EARLY_SHARE } from "../../experiments/stopping/evidence.ts";
import type { Interval } from "./bootstrap.ts";
import { type DifferenceDesign, type DifferenceTest, pAbove, testDifference } from "./difference.ts";
import { bisect, normalCdf, normalQuantile } from "./distributions.ts";

// Tests and intervals for a run that looks at its results as they come. They hold wherever it stops.

/** `finished`: it might have stopped, and ran every task. `partial`: it stopped, or has yet to finish. */
export type StoppingState = "finished" | "partial";

/** Makes the normal mixture's boundary tightest at about 100 tasks. */
const MIXTURE = 0.1;
const BISECTIONS = 16;

/** The level at which an ordinary interval on `tasks` tasks is as wide as a normal-mixture confidence sequence. */
export function nominalLevel(stopping: StoppingState | undefined, tasks: number, alpha = 0.05): number {
  if (!stopping) return alpha;
  if (stopping === "finished") return (1 - EARLY_SHARE) * alpha;
  const spread = Math.max(1, tasks) * MIXTURE;
  return 2 * normalCdf(-Math.sqrt((1 + 1 / spread) * Math.log((1 + spread) / (EARLY_SHARE * alpha) ** 2)));
}

/** The inverse of `nominalLevel`: what an ordinary p-value is worth. */
function fromNominal(stopping: StoppingState, tasks: number, p: number): number {
  if (stopping === "finished") return Math.min(1, p / (1 - EARLY_SHARE));
  const spread = tasks * MIXTURE;
  const e = Math.exp((normalQuantile(p / 2) ** 2 * spread) / (2 + 2 * spread)) / Math.sqrt(1 + spread);
  return Math.min(1, 1 / (EARLY_SHARE * e));
}

/** The mean differences that the e-value has never ruled out. */
function confidenceSequence(differences: number[], estimate: number, alpha: number): Interval {
  const plausible = (supposed: number) => anytimeP(differences, supposed, alpha) > alpha;
  // Starting from zero where the test has an answer for it keeps the two in agreement.
  const end = (limit: number) => {
    if (limit * estimate > 0) return bisect(estimate, limit, plausible, BISECTIONS);
    return plausible(0) ? bisect(0, limit, plausible, BISECTIONS) : bisect(estimate, 0, plausible, BISECTIONS);
  };
  return { low: end(-1), high: end(1) };
}

export interface SequentialDesign extends DifferenceDesign {
  stopping: StoppingState;
  /** No difference of binary values is larger than this. */
  scale: number;
}

/** As `testDifference`, for differences in the order that their tasks ran. */
export function testSequence(
  differences: number[],
  design: SequentialDesign,
  { alpha = 0.05, midP = false } = {},
): DifferenceTest {
  const { stopping, binary, scale } = design;
  const tasks = differences.length;
  const ordinary = testDifference(differences, design, { midP, alpha: nominalLevel(stopping, tasks, alpha) });
  if (!binary) return { ...ordinary, p: fromNominal(stopping, tasks, ordinary.p) };

  const { difference } = ordinary;
  const bounded = differences.map((each) => each / scale);
  const sequence = confidenceSequence(bounded, difference / scale, alpha);
  const [p, low, high] = [anytimeP(bounded), scale * sequence.low, scale * sequence.high];
  if (stopping === "partial" || !ordinary.interval)
    return { difference, p, interval: { low, high, method: "sequence" } };
  const { interval } = ordinary;
  return {
    difference,
    p: Math.min(p, fromNominal(stopping, tasks, ordinary.p)),
    interval: { ...interval, low: Math.max(low, interval.low), high: Math.min(high, interval.high) },
  };
}

/** As `pAbove`. */
export function pAboveInSequence(differences: number[], design: SequentialDesign, floor: number): number {
  const { stopping, binary, scale } = design;
  const ordinary = fromNominal(stopping, differences.length, pAbove(differences, design, floor));
  if (!binary) return ordinary;
  const bounded = differences.map((each) => each / scale);
  const isAbove = differences.reduce((sum, each) => sum + each - floor, 0) > 0;
  return Math.min(isAbove ? anytimeP(bounded, floor / scale) : 1, stopping === "finished" ? ordinary : 1);
}
