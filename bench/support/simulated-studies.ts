import { sum } from "simple-statistics";
import { correctFamily, estimate } from "../../analysis/compare/estimate.ts";
import { type ComparedEpisode, pairAll } from "../../analysis/compare/pairs.ts";
import { summarizeRows } from "../../analysis/compare/summary.ts";
import { average, countWhere } from "../../analysis/stats/sums.ts";
import type { Manifest } from "../../experiments/journal/manifest.ts";
import type { Row } from "../../experiments/journal/row.ts";
import { markSkipped } from "../../experiments/stopping/early-stopping.ts";
import { seededRandom } from "../../util/random.ts";

// Studies that stop early, with drawn outcomes in place of episodes. The rule and the analysis are the real ones.

export interface Scenario {
  /** Each treatment's true difference from the one baseline. */
  effects: number[];
  tasks: number;
  trials?: number;
  /** The share of episodes that end in an error. */
  missing?: number;
  margin?: number;
  /** Each treatment helps on some tasks and harms on others, by amounts that cancel but are not symmetric. */
  uneven?: boolean;
}

/** The share of tasks on which a treatment changes a request. Elsewhere it shares the baseline's episode. */
const FIRES = 0.6;
const BASELINE_RATE = 0.5;

function drawRows({ effects, tasks, trials = 1, missing = 0, uneven }: Scenario, random: () => number): Row[][] {
  const arms = [0, ...effects].map((): Row[] => []);
  for (let task = 0; task < tasks; task++) {
    const chance = BASELINE_RATE + (random() < 0.5 ? -0.25 : 0.25);
    const chances = effects.map((effect) => {
      const lean = uneven ? (random() < 0.2 ? 0.2 : -0.05) : 0;
      return random() < FIRES ? chance + effect / FIRES + lean : undefined;
    });
    for (let trial = 1; trial <= trials; trial++) {
      const shared = random() < chance;
      for (const [arm, own] of [undefined, ...chances].entries()) {
        const resolved = random() < missing ? null : own === undefined ? shared : random() < own;
        const status = resolved === null ? "error" : "scored";
        arms[arm]?.push({
          benchmark: "b",
          model: "m",
          task: `${task}`,
          trial,
          config: `${arm}`,
          status,
          resolved,
        } as Row);
      }
    }
  }
  return arms;
}

function simulateStudy(scenario: Scenario, seed: number) {
  const { effects, tasks, trials = 1, margin } = scenario;
  const [baseline = [], ...treatments] = drawRows(scenario, seededRandom(JSON.stringify(scenario), seed));
  const manifest = {
    stopEarly: true,
    trials,
    margin,
    benchmarks: { b: { tasks: Array.from({ length: tasks }, (_, task) => ({ name: `${task}` })) } },
    configs: [0, ...effects].map((_, arm) => ({ id: `${arm}`, benchmark: "b" })),
    families: [{ benchmark: "b", tests: effects.map((_, arm) => ({ treatment: `${arm + 1}`, baseline: "0" })) }],
  } as unknown as Manifest;
  const rows = [baseline, ...treatments].flat();
  markSkipped(manifest, rows);
  const pairs = pairAll(treatments.map((treatment) => ({ treatment: treatment as ComparedEpisode[], baseline })));
  const tests = correctFamily(
    pairs.map((each) => estimate(each)),
    { margin },
  );
  const found = tests.flatMap(({ verdict, difference }, arm) =>
    /better|worse/.test(verdict) ? Math.sign(difference ?? 0) === Math.sign(effects[arm] ?? 0) : [],
  );
  const needed = (treatments[0] ?? []).map((row) => (row.needed ? row : { ...row, status: "skipped" as const }));
  const { interval } = summarizeRows(needed, { costs: false });
  const holds = (low: number | null = null, high: number | null = null, truth = 0) =>
    low !== null && high !== null && low <= truth && truth <= high;
  return {
    falseShare: countWhere(found, (right) => !right) / (found.length || 1),
    covered: tests.map(({ ci_low, ci_high }, arm) => Number(holds(ci_low, ci_high, effects[arm]))),
    rateCovered: Number(holds(interval?.low, interval?.high, BASELINE_RATE + (effects[0] ?? 0))),
    skipped: countWhere(rows, ({ needed }) => !needed) / rows.length,
  };
}

/** A discovery with the wrong sign counts as false. `worstCoverage` is that of the treatment that is covered least. */
export function simulateStudies(scenario: Scenario, count: number) {
  const studies = Array.from({ length: count }, (_, seed) => simulateStudy(scenario, seed));
  const mean = (value: (study: (typeof studies)[number]) => number) => average(studies.map(value)) ?? 0;
  const coverages = scenario.effects.map((_, arm) => mean(({ covered }) => covered[arm] ?? 0));
  return {
    falseDiscoveryRate: mean(({ falseShare }) => falseShare),
    coverage: sum(coverages) / coverages.length,
    worstCoverage: Math.min(...coverages),
    rateCoverage: mean(({ rateCovered }) => rateCovered),
    skipped: mean(({ skipped }) => skipped),
  };
}
