import { sum } from "simple-statistics";
import type { Row } from "../../experiments/journal/row.ts";
import type { Run, Trajectory } from "../../experiments/journal/run.ts";
import { finishedCohorts, taskKinds } from "../../experiments/results/cohorts.ts";
import { journalOf } from "../../experiments/results/open.ts";
import { trajectoriesOf } from "../../experiments/results/trajectory.ts";
import type { ClosedJournal } from "../../experiments/sweep/schedule.ts";
import { inputTokens } from "../../harness/models/messages.ts";
import { dominantLabel, type Kind, type Labeller } from "../labels/labeller.ts";
import { failureStageOf } from "../labels/localization.ts";
import { rules } from "../labels/rules.ts";
import { subjectOf } from "../labels/subjects.ts";
import { activityOf } from "./activity.ts";
import type { Compact, EpisodeAnalysis, TrajectoryAnalysis } from "./analysis.ts";
import { type CohortAnalyses, cacheKey, compacted, saveAnalyses, savedAnalyses } from "./cache.ts";
import { recallOf } from "./recall.ts";
import { terminationOf } from "./stages.ts";

export const withLabels = <T extends Compact<TrajectoryAnalysis>>(analysis: T) => ({
  ...analysis,
  labels: analysis.units.map(dominantLabel),
});

function analyzeCompactly(
  trajectory: Trajectory,
  kind: Kind,
  resolved: boolean | null,
  labeller: Labeller,
): Compact<TrajectoryAnalysis> {
  const subject = subjectOf(trajectory, kind);
  const judged = labeller.label(subject);
  const units = judged ?? rules.label(subject);
  const activity = activityOf(subject);
  const edited = units.map(dominantLabel).includes(kind === "repair" ? "Fix" : "Write");
  const failure = kind === "repair" && resolved === false ? failureStageOf(trajectory, activity.editedFiles) : null;
  const sizes = trajectory.turns.flatMap(({ usage }) => (usage ? inputTokens(usage) : []));
  return {
    kind,
    labeller: judged ? labeller.name : rules.name,
    units,
    termination: resolved === null ? null : terminationOf(units.flat(), resolved, edited),
    failure: failure === "patch_or_verification" ? (labeller.refine?.(subject) ?? failure) : failure,
    activity,
    context: { requests: sizes.length, tokens: sum(sizes) },
    recall: recallOf(trajectory, units),
  };
}

/** `resolved` defaults to the trajectory's own grade. */
export function analyzeTrajectory(
  trajectory: Trajectory,
  { kind, resolved = trajectory.grade?.resolved ?? null }: { kind: Kind; resolved?: Row["resolved"] },
  labeller: Labeller = rules,
): TrajectoryAnalysis {
  return withLabels(analyzeCompactly(trajectory, kind, resolved, labeller));
}

/** By the rules, from the file beside the journal where that is current. Otherwise the file is written. */
function analyzeCohort(run: Run, rows: [Row, ...Row[]], kind: Kind, labeller: Labeller): CohortAnalyses {
  const journal = journalOf(run, rows[0]);
  const key = labeller === rules ? cacheKey(journal, kind) : undefined;
  const saved = key && savedAnalyses(journal, key);
  if (saved && rows.every(({ config }) => config in saved)) return saved;
  const trajectories = run.trajectories(rows[0]);
  const entries = rows.map(({ config, resolved }) => {
    const trajectory = trajectories.get(config);
    return [config, trajectory ? analyzeCompactly(trajectory, kind, resolved, labeller) : null] as const;
  });
  const analyses = Object.fromEntries(entries);
  // The journal may have been graded again since the rows were read.
  const current = rows.every(
    ({ config, resolved }) => (trajectories.get(config)?.grade?.resolved ?? resolved) === resolved,
  );
  if (key && (current || run.manifest.imported)) saveAnalyses(journal, key, analyses);
  return compacted(analyses);
}

/** Every finished episode that has a trajectory. One that `labeller` has not seen whole gets the rules' labels. */
export function analyzeRun(run: Run, labeller: Labeller = rules): EpisodeAnalysis[] {
  return analyzeRunCompactly(run, labeller).map(withLabels);
}

export function analyzeRunCompactly(run: Run, labeller: Labeller = rules): Compact<EpisodeAnalysis>[] {
  const kindOf = taskKinds(run.manifest);
  const episodes = finishedCohorts(run).flatMap((rows) => {
    const analyses = analyzeCohort(run, rows, kindOf(rows[0]), labeller);
    return rows.flatMap((row) => {
      const analysis = analyses[row.config];
      return analysis ? { row, ...analysis } : [];
    });
  });
  // An episode that ended before a late offer of recall still counts in its config's rates.
  const withRecall = new Set(episodes.flatMap(({ row, recall }) => (recall.offered ? row.config : [])));
  for (const { row, recall } of episodes) recall.offered = withRecall.has(row.config);
  return episodes;
}

/** Saves the analysis of a journal that a sweep has just closed, while its records are still in memory. */
export function analyzeClosedJournal({ file, checkpointFile, kind, records }: ClosedJournal): void {
  try {
    const key = cacheKey(file, kind);
    // Prices do not enter an analysis.
    const graded = [...trajectoriesOf(records, {}, checkpointFile)].filter(([, { grade }]) => grade);
    const entries = graded.map(
      ([config, trajectory]) =>
        [config, analyzeCompactly(trajectory, kind, trajectory.grade?.resolved ?? null, rules)] as const,
    );
    if (key && entries.length > 0) saveAnalyses(file, key, Object.fromEntries(entries));
  } catch {
    // This only saves time later, so it must not stop a sweep. The report meets the same error, and shows it.
  }
}
