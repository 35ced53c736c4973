import { mean, quantile, sampleStandardDeviation } from "simple-statistics";
import { seededRandom } from "../../util/random.ts";
import type { Interval } from "./bootstrap.ts";

const RESAMPLES = 2000;

export interface PredictionInterval extends Interval {
  estimate: number;
}

/**
 * The sum of `count` new values, from a sample of two or more that cannot be negative, with a 90% range. Costs have a
 * long upper tail that a small sample often misses, so the range is a studentized bootstrap, which leans upwards.
 */
export function predictTotal(sample: number[], count: number): PredictionInterval {
  const [centre, spread] = [mean(sample), sampleStandardDeviation(sample)];
  const random = seededRandom("prediction");
  const errors: number[] = [];
  for (let resample = 0; resample < RESAMPLES; resample++) {
    const drawn = sample.map(() => sample[Math.floor(random() * sample.length)] ?? 0);
    const own = sampleStandardDeviation(drawn);
    if (own > 1e-9 * centre) errors.push((centre - mean(drawn)) / own);
  }
  // The new values vary too, as the sample did.
  const reach = (at: number) =>
    errors.length > 0 ? quantile(errors, at) * spread * Math.sqrt(1 + sample.length / count) : 0;
  return {
    estimate: count * centre,
    low: count * Math.max(0, centre + reach(0.05)),
    high: count * (centre + reach(0.95)),
  };
}
