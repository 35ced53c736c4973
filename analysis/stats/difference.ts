import { mean } from "simple-statistics";
import { bootstrap, ENOUGH_TASKS, type Interval } from "./bootstrap.ts";
import { bisect, normalCdf, tTail } from "./distributions.ts";
import { meanWithError, tango, tangoScore, tInterval } from "./intervals.ts";
import { countWhere } from "./sums.ts";
import { signFlip } from "./tests.ts";

/** How each task's difference was made. */
export interface DifferenceDesign {
  /**
   * `pair`: one episode minus another. `trials`: the mean of several such. `contrast`: several arms against one, or
   * one effect minus another, which need not be symmetric about zero when there is no effect.
   */
  kind: "pair" | "trials" | "contrast";
  /** Every episode's value is 0 or 1, as with success. */
  binary: boolean;
}

export type IntervalMethod = "score" | "bootstrap" | "adjusted_t" | "t" | "sequence";

export interface DifferenceTest {
  difference: number;
  /** Two-sided. */
  p: number;
  /** Null where the differences of a metric give no spread to go by. */
  interval: (Interval & { method: IntervalMethod }) | null;
}

/** Adding one task won and one lost, as Bonett and Price do, keeps a t interval honest when few tasks differ. */
const tSample = (differences: number[], { binary }: DifferenceDesign) =>
  binary ? [...differences, 1, -1] : differences;

const signs = (differences: number[]) =>
  [countWhere(differences, (each) => each > 0), countWhere(differences, (each) => each < 0)] as const;

function intervalOf(differences: number[], design: DifferenceDesign, alpha: number): DifferenceTest["interval"] {
  const [wins, losses] = signs(differences);
  if (!design.binary) {
    return differences.length > 1 && wins + losses > 0 ? { ...tInterval(differences, alpha), method: "t" } : null;
  }
  if (design.kind === "pair") return { ...tango(wins, losses, differences.length, alpha), method: "score" };
  if (design.kind === "trials" && wins + losses >= ENOUGH_TASKS && new Set(differences).size > 1) {
    return { ...bootstrap(differences, { alpha }), method: "bootstrap" };
  }
  const { low, high } = tInterval(tSample(differences, design), alpha);
  const estimate = mean(differences);
  // A difference of two effects can be as large as 2.
  const limit = differences.some((each) => Math.abs(each) > 1) ? 2 : 1;
  return {
    low: Math.min(estimate, Math.max(-limit, low)),
    high: Math.max(estimate, Math.min(limit, high)),
    method: "adjusted_t",
  };
}

/** Twice the one-sided p for "the mean difference is above `floor`", so that it agrees with a two-sided interval. */
export function pAbove(differences: number[], design: DifferenceDesign, floor: number): number {
  if (design.binary && design.kind === "pair") {
    return Math.min(1, 2 * normalCdf(-tangoScore(...signs(differences), differences.length, floor)));
  }
  const sample = tSample(differences, design);
  if (sample.length < 2) return 1;
  const { centre, error, degrees } = meanWithError(sample);
  return centre > floor && error > 0 ? Math.min(1, 2 * tTail((centre - floor) / error, degrees)) : 1;
}

/** The mean of one or more per-task differences, with a test and an interval that never contradict each other. */
export function testDifference(differences: number[], design: DifferenceDesign, { alpha = 0.05, midP = false } = {}) {
  // Sorted, so that no bootstrap depends on the order of rows.
  const sorted = design.kind === "trials" ? differences.toSorted((a, b) => a - b) : differences;
  const largest = sorted.reduce((most, each) => Math.max(most, Math.abs(each)), 0);
  // Thirds that cancel can leave 1e-17, which must not count as a direction.
  const difference = Math.abs(mean(sorted)) < 1e-12 * largest ? 0 : mean(sorted);
  let p = signFlip(sorted, { midP });
  // The sign-flip test assumes symmetry, and finds too much without it. Then the t test must agree.
  if (design.kind === "contrast" && (design.binary || new Set(sorted).size > 1)) {
    const upward = sorted.map((each) => each * Math.sign(difference));
    p = Math.max(p, pAbove(upward, design, 0));
  }
  const interval = intervalOf(sorted, design, alpha);
  if (interval && p <= alpha && interval.low <= 0 && interval.high >= 0) {
    // The exact test rules zero out and the approximate interval does not, so that end comes from inverting the test.
    const plausible = (shift: number) => signFlip(sorted.map((each) => each - shift)) > alpha;
    interval[difference > 0 ? "low" : "high"] = bisect(difference, 0, plausible, 10);
  }
  return { difference, p, interval } satisfies DifferenceTest;
}
