import { binomialCdf, binomialMass, bisect, normalQuantile } from "./distributions.ts";

export const USUAL_DISCORDANCE = 0.2;
const USUAL_POWER = 0.8;
const MOST_TASKS = 1_000_000;
const MOST_TRIALS = 1000;

export interface PowerAssumptions {
  tasks: number;
  /** Default: 1. */
  trials?: number;
  /** Of a task's difference from one trial to another. At 1, more trials add nothing. Default: 0. */
  correlation?: number;
  /** The share of tasks on which two independent episodes disagree. Default: 0.2. */
  discordant?: number;
  /** The share of tasks on which the treatment changes a request. Elsewhere the arms share one episode. Default: 1. */
  fires?: number;
  /** The level of one two-sided test. Default: 0.05. */
  alpha?: number;
}

/** The most losses among `discordant` pairs at which the exact test rejects, or -1. */
function criticalLosses(discordant: number, alpha: number): number {
  let losses = Math.ceil((discordant + normalQuantile(alpha / 2) * Math.sqrt(discordant)) / 2) + 2;
  while (losses >= 0 && 2 * binomialCdf(losses, discordant, 0.5) > alpha) losses--;
  return Math.max(losses, -1);
}

function powerCurve(study: PowerAssumptions): (difference: number) => number {
  const { trials = 1, correlation = 0, discordant = USUAL_DISCORDANCE, fires = 1, alpha = 0.05 } = study;
  // So many tasks of one trial would give their mean difference the same variance.
  const tasks = Math.round((study.tasks * trials) / (1 + (trials - 1) * correlation));
  const critical: number[] = [];
  return (difference) => {
    // A difference needs at least that many discordant pairs.
    const share = Math.max(discordant * fires, Math.abs(difference));
    if (share === 0) return 0;
    const lossChance = (1 - Math.abs(difference) / share) / 2;
    const spread = 7 * Math.sqrt(tasks * share * (1 - share)) + 7;
    let power = 0;
    const last = Math.min(tasks, tasks * share + spread);
    for (let count = Math.max(1, Math.floor(tasks * share - spread)); count <= last; count++) {
      const losses = critical[count] ?? criticalLosses(count, alpha);
      critical[count] = losses;
      power += binomialMass(count, tasks, share) * binomialCdf(losses, count, lossChance);
    }
    return power;
  };
}

/** The chance that the exact test finds a true `difference`, with the right sign. With several trials it is approximate. */
export function power(study: PowerAssumptions & { difference: number }): number {
  return powerCurve(study)(study.difference);
}

/** The smallest difference, as a fraction, that is found with chance `power`. Null where no possible one is. */
export function detectableDifference({
  power = USUAL_POWER,
  ...study
}: PowerAssumptions & { power?: number }): number | null {
  const powerAt = powerCurve(study);
  const largest = study.fires ?? 1;
  if (!(powerAt(largest) >= power)) return null;
  return bisect(largest, 0, (difference) => powerAt(difference) >= power, 20);
}

/** The least count that gives 80% power. Null where none up to `most` does, or the treatment fires too rarely. */
function fewest(most: number, studyWith: (count: number) => PowerAssumptions & { difference: number }): number | null {
  const { difference, fires = 1 } = studyWith(1);
  if (difference > fires) return null;
  const suffices = (count: number) => power(studyWith(count)) >= USUAL_POWER;
  let enough = 1;
  for (; !suffices(enough); enough = Math.min(most, 2 * enough)) if (enough === most) return null;
  return Math.ceil(bisect(enough, enough / 2, (count) => suffices(Math.ceil(count)), Math.log2(enough) + 1));
}

export function tasksNeeded(study: Omit<PowerAssumptions, "tasks"> & { difference: number }): number | null {
  return fewest(MOST_TASKS, (tasks) => ({ ...study, tasks }));
}

export function trialsNeeded(study: PowerAssumptions & { difference: number }): number | null {
  return fewest(MOST_TRIALS, (trials) => ({ ...study, trials }));
}
