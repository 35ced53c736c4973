import { max, mean, median, sum } from "simple-statistics";
import { dominantLabel, type Label } from "../labels/labeller.ts";
import type { Compact, EpisodeAnalysis, TrajectoryAnalysis } from "./analysis.ts";
import type { FailureStage, Termination } from "./stages.ts";

// Each function takes any group of episodes, such as one config's. A figure that no episode gives is null.

function over(values: (number | null)[], statistic: (known: number[]) => number): number | null {
  const known = values.filter((value) => value !== null);
  return known.length > 0 ? statistic(known) : null;
}

const ratio = (part: number, whole: number) => (whole > 0 ? part / whole : null);

function tally<K extends string>(keys: (K | null)[]): Partial<Record<K, number>> {
  const counts = new Map<K, number>();
  for (const key of keys) if (key !== null) counts.set(key, (counts.get(key) ?? 0) + 1);
  return Object.fromEntries(counts) as Partial<Record<K, number>>;
}

/** `window` is the usable window in tokens, where the episodes have one. */
export function summarizeMeasures(episodes: Compact<EpisodeAnalysis>[], window?: number) {
  const each = (value: (episode: Compact<EpisodeAnalysis>) => number | null, statistic = mean) =>
    over(episodes.map(value), statistic);
  const total = (value: (episode: Compact<EpisodeAnalysis>) => number) => sum(episodes.map(value));
  return {
    episodes: episodes.length,
    medianTurns: each(({ units }) => units.length, median),
    meanCalls: each(({ activity }) => activity.calls),
    inputTokensPerCall: ratio(
      total(({ context }) => context.tokens),
      total(({ context }) => context.requests),
    ),
    meanRepatches: each(({ activity }) => activity.repatches),
    medianLargestEdit: each(({ activity }) => activity.largestEdit, median),
    wholeWriteShare: ratio(
      total(({ activity }) => activity.wholeWrites),
      total(({ activity }) => activity.writes),
    ),
    shellShare: ratio(
      total(({ activity }) => activity.shellCalls),
      total(({ activity }) => activity.calls),
    ),
    peakContextShare: each(({ row }) => (window && row.peak_context !== null ? row.peak_context / window : null)),
    // Episodes that ended in a way that was not recorded may well be those that overflowed.
    overflowRate: episodes.every(({ row }) => row.stop !== null)
      ? each(({ row }) => Number(row.stop === "overflow"))
      : null,
    elisionsPerTask: each(({ row }) => row.elisions),
    summariesPerTask: each(({ row }) => row.summaries),
    recallsPerTask: each(({ row }) => row.recalls),
  };
}

/** Over the episodes that were offered the recall tool. */
export function summarizeRecall(episodes: Compact<TrajectoryAnalysis>[]) {
  const offered = episodes.map(({ recall }) => recall).filter((recall) => recall.offered);
  const able = offered.filter(({ elided }) => elided > 0);
  const events = offered.flatMap((recall) => recall.events);
  const sources = events.flatMap(({ source }) => source ?? []);
  const callers = (group: typeof offered) => group.filter((recall) => recall.events.length > 0).length;
  const ages = sources.map(({ age }) => age);
  return {
    episodes: offered.length,
    calls: events.length,
    callsPerTask: ratio(events.length, offered.length),
    neverShare: ratio(offered.length - callers(offered), offered.length),
    /** Episodes with something to recall, and the share of them that called the tool. */
    able: able.length,
    rateWhenAble: ratio(callers(able), able.length),
    unknownIds: events.length - sources.length,
    /** Recalls of something that was still in sight. */
    needless: sources.filter(({ elided }) => !elided).length,
    medianAge: over(ages, median),
    oldestAge: over(ages, max),
    byTool: tally(sources.map(({ tool }) => tool)),
    byLabel: tally(sources.map(({ label }) => label)),
  };
}

/** The share of turns (repair) or calls (terminal) that has each label. */
export function labelShares(episodes: Compact<TrajectoryAnalysis>[]): Partial<Record<Label, number>> {
  // Counted in place: the paper's study has five million turns.
  const counts = new Map<Label, number>();
  for (const { units } of episodes) {
    for (const turn of units) for (const label of turn) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  const all = sum([...counts.values()]);
  return Object.fromEntries(Array.from(counts, ([label, count]) => [label, count / all]));
}

/** For each turn, from 1, the share of all episodes with each label. They add up to the share still running. */
export function labelProfile(episodes: Compact<TrajectoryAnalysis>[]): { turn: number; label: Label; share: number }[] {
  const turns = episodes.reduce((most, { units }) => Math.max(most, units.length), 0);
  const labelOf = (turn?: Label[]) => (turn ? dominantLabel(turn) : null);
  const tallies = Array.from({ length: turns }, (_, index) =>
    tally(episodes.map(({ units }) => labelOf(units[index]))),
  );
  const seen = [...new Set(tallies.flatMap(Object.keys))] as Label[];
  return tallies.flatMap((counts, index) => {
    return seen.map((label) => ({ turn: index + 1, label, share: (counts[label] ?? 0) / episodes.length }));
  });
}

export function countStages(episodes: Compact<TrajectoryAnalysis>[]) {
  return {
    termination: tally<Termination>(episodes.map(({ termination }) => termination)),
    failure: tally<FailureStage>(episodes.map(({ failure }) => failure)),
  };
}

/** From the mean calls per task of each config that has the recall tool. */
export function recallAcrossConfigs(callsPerTask: number[]) {
  const never = callsPerTask.filter((calls) => calls === 0).length;
  const configs = callsPerTask.length;
  return { configs, never, neverShare: ratio(never, configs), highest: over(callsPerTask, max) };
}
