import { armPaths } from "../../experiments/journal/paths.ts";
import type { StepRecord } from "../../experiments/journal/records.ts";
import { groupBy } from "../../util/collections.ts";
import type { OpenCohort, OpenEpisode } from "./cohort-reader.ts";

/** A stretch of steps that the same arms took together. */
export interface TreeBranch {
  arms: [OpenEpisode, ...OpenEpisode[]];
  first: StepRecord;
  /** Its turns are `[from, to)`, counted from 0. */
  from: number;
  to: number;
  /** The arms that have no further step. */
  ended: OpenEpisode[];
  branches: TreeBranch[];
}

/** The tree of a cohort's steps, with one root for each first step. Steps that a resume discarded are left out. */
export function branchesOf({ records, episodes }: OpenCohort): TreeBranch[] {
  const paths = armPaths(records);
  const stepAt = ({ config }: OpenEpisode, depth: number) => paths.get(config.id)?.steps[depth];
  const turnsUpTo = new Map<string | undefined, number>();
  for (const { trajectory } of episodes.values()) {
    for (const [index, { step }] of trajectory.turns.entries()) if (step) turnsUpTo.set(step, index + 1);
  }

  const split = (all: OpenEpisode[], depth: number, from: number): TreeBranch[] =>
    [...groupBy(all, (arm) => stepAt(arm, depth)?.id).values()].flatMap((arms) => {
      const first = stepAt(arms[0], depth);
      if (!first) return [];
      let [end, to] = [depth, from];
      for (let step: StepRecord | undefined = first; step; step = stepAt(arms[0], ++end)) {
        const { id } = step;
        if (arms.some((arm) => stepAt(arm, end)?.id !== id)) break;
        to = turnsUpTo.get(id) ?? to;
      }
      const ended = arms.filter((arm) => !stepAt(arm, end));
      return { arms, first, from, to, ended, branches: split(arms, end, to) };
    });
  return split([...episodes.values()], 0, 0);
}
