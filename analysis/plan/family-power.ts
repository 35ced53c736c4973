import type { GridSettings } from "../../experiments/grid/schema.ts";
import type { Family } from "../../experiments/journal/manifest.ts";
import { detectableDifference, tasksNeeded, trialsNeeded, USUAL_DISCORDANCE } from "../stats/power.ts";
import { nominalLevel } from "../stats/sequential.ts";
import type { PairRates } from "./rates.ts";

/** Shares of tasks on which a treatment changes a request. Elsewhere the two arms share one episode. */
export const FIRING_RATES = [1, 0.4, 0.1];

const ASSUMED: PairRates = { fires: 1, discordant: USUAL_DISCORDANCE, correlation: 0 };

interface PowerQuestion extends Pick<GridSettings, "trials" | "stop_early"> {
  /** Null where the task data is not at hand. */
  tasks: number | null;
  ratesOf?(test: Family["tests"][number]): PairRates;
  /** A difference in success, as a fraction, to say the needed tasks and trials for. */
  difference?: number;
}

/** What a family's tests can find with 80% power, each at the level that it faces as its family's only real difference. */
export function familyPower({ tests, ...family }: Family, question: PowerQuestion) {
  const { tasks, trials, stop_early, ratesOf = () => ASSUMED, difference } = question;
  const alpha = nominalLevel(stop_early === "on" ? "finished" : undefined, tasks ?? 0) / tests.length;
  const known = new Map<string, ReturnType<typeof figuresAt>>();
  function figuresAt(rates: PairRates) {
    const study = { ...rates, trials, alpha };
    return {
      ...rates,
      detectable: tasks && detectableDifference({ ...study, tasks }),
      ...(difference && {
        tasks_needed: tasksNeeded({ ...study, difference }),
        trials_needed: tasks && trialsNeeded({ ...study, tasks, difference }),
      }),
    };
  }
  return {
    ...family,
    size: tests.length,
    alpha,
    detectable: FIRING_RATES.map((fires) => ({
      fires,
      difference: tasks && detectableDifference({ tasks, trials, fires, alpha }),
    })),
    tests: tests.map((test) => {
      const rates = ratesOf(test);
      const figures = known.get(JSON.stringify(rates)) ?? figuresAt(rates);
      known.set(JSON.stringify(rates), figures);
      return { ...test, ...figures };
    }),
  };
}
