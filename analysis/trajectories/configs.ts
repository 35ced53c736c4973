import type { Manifest } from "../../experiments/journal/manifest.ts";
import { windowOf } from "../../harness/config/arm.ts";
import { groupBy } from "../../util/collections.ts";
import type { Compact, EpisodeAnalysis } from "./analysis.ts";
import { countStages, labelShares, summarizeMeasures, summarizeRecall } from "./summaries.ts";

/** By config id. An imported episode that infrastructure cut short would pass for a brief one, so it is left out. */
export function analysesByConfig(episodes: Compact<EpisodeAnalysis>[]): Map<string, Compact<EpisodeAnalysis>[]> {
  const whole = episodes.filter(({ row }) => row.status !== "error");
  return groupBy(whole, ({ row }) => row.config);
}

/** Each config's trajectories in figures. One that has tasks of both kinds has an entry for each. */
export function summarizeTrajectories({ configs }: Manifest, episodes: Compact<EpisodeAnalysis>[]) {
  const byConfig = analysesByConfig(episodes);
  return configs.flatMap(({ id, benchmark, model, label, axes, arm }) =>
    Array.from(
      groupBy(byConfig.get(id) ?? [], ({ kind }) => kind),
      ([kind, group]) => ({
        config: id,
        benchmark,
        model,
        label,
        axes,
        kind,
        scripted: group.some(({ row }) => row.scripted),
        shares: labelShares(group),
        ...countStages(group),
        measures: summarizeMeasures(group, windowOf(arm)),
        recall: summarizeRecall(group),
      }),
    ),
  );
}

export type ConfigTrajectories = ReturnType<typeof summarizeTrajectories>[number];
