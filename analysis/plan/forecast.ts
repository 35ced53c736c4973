import { sum } from "simple-statistics";
import type { TaskSample } from "../../experiments/forecast/pilot.ts";
import type { CohortUsage } from "../../experiments/forecast/usage.ts";
import { DEFAULT_CHECKPOINTS_GB } from "../../experiments/sweep/checkpoint-quota.ts";
import { type PredictionInterval, predictTotal } from "../stats/prediction.ts";

/** Each with its 90% range, and null where the pilot or the grid lacks what it needs. */
export interface Forecast {
  cost_usd: PredictionInterval | null;
  tokens: PredictionInterval | null;
  hours: PredictionInterval | null;
  disk_bytes: PredictionInterval | null;
  /** What the arms would take if they shared no step. */
  alone_cost_usd: PredictionInterval | null;
  alone_tokens: PredictionInterval | null;
}

/** The cohorts of one benchmark and model. */
export interface ForecastPart {
  samples: TaskSample[];
  tasks: number;
}

function combine(
  predictions: PredictionInterval[],
  adjust: (total: number) => number = (total) => total,
): PredictionInterval {
  const add = (figure: keyof PredictionInterval) => adjust(sum(predictions.map((each) => each[figure])));
  return { estimate: add("estimate"), low: add("low"), high: add("high") };
}

/** The ends of the parts' ranges are added, since a task that is long for one model tends to be long for all. */
export function forecastOf(
  parts: ForecastPart[],
  { trials, concurrency }: { trials: number; concurrency: number },
): Forecast {
  const predict = (figure: keyof CohortUsage, adjust = (total: number) => total) => {
    const values = parts.map(({ samples }) => samples.flatMap(({ usage }) => usage[figure] ?? []));
    if (values.some(({ length }) => length < 2)) return null;
    const predictions = values.map((sample, index) => predictTotal(sample, parts[index]?.tasks ?? 0));
    return combine(predictions, (total) => adjust(trials * total));
  };
  const disk = [
    predict("journalBytes"),
    predict("checkpointBytes", (bytes) => Math.min(bytes, DEFAULT_CHECKPOINTS_GB * 1e9)),
  ];
  return {
    cost_usd: predict("costUsd"),
    tokens: predict("tokens"),
    hours: predict("seconds", (seconds) => seconds / 3600 / concurrency),
    disk_bytes: combine(disk.flatMap((each) => each ?? [])),
    alone_cost_usd: predict("aloneCostUsd"),
    alone_tokens: predict("aloneTokens"),
  };
}
