import { LRUCache } from "lru-cache";
import { quickselect } from "simple-statistics";
import { digest } from "../../util/json.ts";

export interface Interval {
  low: number;
  high: number;
}

export const RESAMPLES = 4000;

/** With fewer differing tasks than this, a bootstrap interval covers less often than it claims. */
export const ENOUGH_TASKS = 30;

/** The times that each of `tasks` tasks is drawn, in one resample after another. The seed is fixed. */
function draw(tasks: number): Uint8Array {
  const counts = new Uint8Array(RESAMPLES * tasks);
  const width = tasks / 2 ** 32;
  let state = 0x2545f491;
  for (let start = 0; start < counts.length; start += tasks) {
    for (let drawn = 0; drawn < tasks; drawn++) {
      // Xorshift, inline, since this runs millions of times.
      state ^= state << 13;
      state ^= state >>> 17;
      state ^= state << 5;
      const at = start + (((state >>> 0) * width) | 0);
      counts[at] = (counts[at] ?? 0) + 1;
    }
  }
  return counts;
}

/** A report has hundreds of intervals, and most of them are over the same number of tasks. */
const draws = new LRUCache<number, Uint8Array>({
  maxSize: 16e6,
  sizeCalculation: ({ length }) => length || 1,
  memoMethod: draw,
});

/** The sum of `values` in each resample. Four are summed at once, so that no addition waits for the one before it. */
function resampledSums(values: Float64Array): Float64Array {
  const tasks = values.length;
  const counts = draws.memo(tasks);
  const sums = new Float64Array(RESAMPLES);
  for (let resample = 0; resample < RESAMPLES; resample += 4) {
    let [a, b, c, d] = [0, 0, 0, 0];
    for (let task = 0, at = resample * tasks; task < tasks; task++, at++) {
      const value = values[task] ?? 0;
      a += value * (counts[at] ?? 0);
      b += value * (counts[at + tasks] ?? 0);
      c += value * (counts[at + 2 * tasks] ?? 0);
      d += value * (counts[at + 3 * tasks] ?? 0);
    }
    sums[resample] = a;
    sums[resample + 1] = b;
    sums[resample + 2] = c;
    sums[resample + 3] = d;
  }
  return sums;
}

/** An arm's costs come up in its own interval, and in each comparison that it is part of. */
const knownSums = new LRUCache<string, Float64Array, Float64Array>({
  max: 200,
  memoMethod: (_key, _stale, { context }) => resampledSums(context),
});

function sumsOf(values: number[]): Float64Array {
  const context = Float64Array.from(values);
  return knownSums.memo(digest(new Uint8Array(context.buffer)), { context });
}

/** Used again by each call, which spares the garbage collector. */
const estimates = Array.from({ length: RESAMPLES }, () => Number.NaN);

/**
 * The percentile interval of sum(values) / sum(bases) over resampled tasks. Without `bases` that is the mean.
 * The same tasks in the same order give the same interval.
 */
export function bootstrap(
  values: number[],
  { bases, alpha = 0.05 }: { bases?: number[]; alpha?: number } = {},
): Interval {
  const above = sumsOf(values);
  const below = bases && sumsOf(bases);
  for (let resample = 0; resample < RESAMPLES; resample++) {
    const sum = above[resample] ?? 0;
    const base = below?.[resample] ?? values.length;
    estimates[resample] = sum === base ? 1 : sum / base;
  }
  // Sorting them all would take as long as drawing them.
  const ranked = (rank: number) => {
    quickselect(estimates, rank);
    return estimates[rank] ?? Number.NaN;
  };
  const outside = Math.floor((RESAMPLES * alpha) / 2);
  return { low: ranked(outside), high: ranked(RESAMPLES - 1 - outside) };
}
