import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { compareFamilies, type RunResults } from "../../analysis/compare/families.ts";
import type { EpisodeShape } from "../../experiments/forecast/shape.ts";
import type { Run } from "../../experiments/journal/run.ts";
import { shapeStudy, tierArms, tokensOf } from "./shapes.ts";

// What sharing and stopping save on the paper's tier arms.

export const LATE_RECALL = tierArms({ recall: "late" });

/** The treatments that differ significantly from their baselines. */
export function discoveries(run: RunResults): string[] {
  const tests = compareFamilies(run, { costs: false }).flatMap((family) => family.tests);
  return tests.flatMap(({ verdict, treatment }) => (/better|worse/.test(verdict) ? `${treatment.id} ${verdict}` : []));
}

export const saving = ({ spent }: Run, { alone }: Run) => tokensOf(alone) / tokensOf(spent);

/** A run that stops early, and a copy of it in which stopping was turned off and the rest was run. */
export async function stoppedAndFull(dir: string, shapes: Map<string, EpisodeShape>, arms: object = LATE_RECALL) {
  const study = shapeStudy(dir, { shapes });
  const stopped = await study.run("stopped", { ...arms, stop_early: "on" });
  if (!existsSync(join(dir, "full"))) cpSync(stopped.dir, join(dir, "full"), { recursive: true });
  return { stopped, full: await study.run("full", arms) };
}

/**
 * T1 at 64k, added to a finished run of T0 at 128k, and run alone. No two commands print the same. The model's luck is
 * the same in both, so any verdict that differs is a fault.
 */
export async function addedAndAlone(dir: string, shapes: Map<string, EpisodeShape>) {
  const [first, later] = [
    { tier: "T0", window: "128k" },
    { tier: "T1", window: "64k" },
  ];
  const { defaults } = tierArms();
  const study = shapeStudy(dir, { shapes, noisy: true });
  // With several at a time, a model that answers at once would leave an arm no time for its checkpoints.
  const before = await study.run("added", { defaults, sweep: [first] }, { concurrency: 1 });
  const after = await study.run("added", { defaults, sweep: [first, later] });
  const alone = await study.run("alone", {
    defaults,
    sweep: [later],
  });
  const rowsOf = (run: Run) =>
    run.episodes.flatMap(({ row }) => (row.config === alone.manifest.configs[0]?.id ? row : []));
  return {
    added: { tokens: tokensOf(after.spent) - tokensOf(before.spent), rows: rowsOf(after) },
    alone: { tokens: tokensOf(alone.spent), rows: rowsOf(alone) },
  };
}
