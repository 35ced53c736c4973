import { sum } from "simple-statistics";
import type { TaskSample } from "../../experiments/forecast/pilot.ts";
import type { Family } from "../../experiments/journal/manifest.ts";
import type { Episode } from "../../experiments/journal/run.ts";
import { groupBy } from "../../util/collections.ts";
import { pairer, type RunResults } from "../compare/families.ts";
import { hasDiverged, type Pair, type TaskPairs } from "../compare/pairs.ts";
import { type PowerAssumptions, USUAL_DISCORDANCE } from "../stats/power.ts";
import { average, countWhere } from "../stats/sums.ts";

// The rates that decide a test's power, as a pilot shows them.

export type PairRates = Required<Pick<PowerAssumptions, "fires" | "discordant" | "correlation">>;
type Test = Family["tests"][number];

/** A pilot is small, so each rate starts from a wider one, which counts for this many tasks. */
const PRIOR_TASKS = 4;

const shrunk = (count: number, of: number, prior: number) => (count + PRIOR_TASKS * prior) / (of + PRIOR_TASKS);
const gain = ({ treatment, baseline }: Required<Pair>) => Number(treatment.resolved) - Number(baseline.resolved);

/** How often two episodes of one task and model disagree, where they went their own ways and neither overflowed. */
function chanceDiscordance(episodes: Episode[]): number {
  const scored = episodes.filter(({ row }) => row.status === "scored" && row.stop !== "overflow");
  const tasks = groupBy(scored, ({ row }) => JSON.stringify([row.benchmark, row.task, row.model]));
  const rates = [...tasks.values()].flatMap((own) => {
    const paths = new Map(own.map(({ row, requests }) => [`${row.trial} ${requests ?? row.config}`, row.resolved]));
    const [count, resolved] = [paths.size, countWhere([...paths.values()], Boolean)];
    return count > 1 ? (2 * resolved * (count - resolved)) / (count * (count - 1)) : [];
  });
  return shrunk(sum(rates), rates.length, USUAL_DISCORDANCE);
}

/** The correlation of a task's difference from one trial to another. Zero where the pilot has one trial. */
function trialCorrelation(tasks: TaskPairs[]): number {
  const gains = tasks.map(({ complete }) => complete.map(gain)).filter(({ length }) => length > 1);
  const centre = average(gains.flat()) ?? 0;
  const deviations = gains.map((own) => own.map((each) => each - centre));
  const squares = (own: number[]) => sum(own.map((each) => each ** 2));
  const within = sum(deviations.map((own) => squares(own) / own.length));
  const between = sum(deviations.map((own) => (sum(own) ** 2 - squares(own)) / (own.length * (own.length - 1))));
  return within > 0 ? Math.max(0, between / within) : 0;
}

/** Gives a test's rates: from the pilot's pairs where it ran both arms, and otherwise from where played arms parted. */
export function pilotRates(pilot: RunResults, samples: TaskSample[]): (test: Test) => PairRates {
  const pairsOf = pairer(pilot);
  const chance = chanceDiscordance(pilot.episodes);
  // An arm that never parted in a small pilot may yet do so.
  const firing = (count: number, of: number) => (count === of ? 1 : Math.max(count, 0.5) / of);
  return ({ treatment, baseline }) => {
    const tasks = pairsOf(treatment, baseline);
    const pairs = tasks.flatMap(({ complete }) => complete);
    if (pairs.length > 0) {
      const parted = countWhere(pairs, hasDiverged);
      const discordant = shrunk(
        countWhere(pairs, (pair) => gain(pair) !== 0),
        parted,
        chance,
      );
      return { fires: firing(parted, pairs.length), discordant, correlation: trialCorrelation(tasks) };
    }
    const played = samples.flatMap(({ lastSteps }) =>
      lastSteps?.has(treatment) && lastSteps.has(baseline) ? [lastSteps] : [],
    );
    const parted = countWhere(played, (steps) => steps.get(treatment) !== steps.get(baseline));
    return { fires: firing(parted, played.length), discordant: chance, correlation: 0 };
  };
}
