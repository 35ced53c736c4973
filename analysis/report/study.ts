import { sum } from "simple-statistics";
import type { Run } from "../../experiments/journal/run.ts";
import { identicalTrials } from "../../experiments/results/identical-trials.ts";
import { partition } from "../../util/collections.ts";
import { plural } from "../../util/text.ts";
import { type Average, averagesOf } from "../compare/averages.ts";
import { type CostBasis, costBasis } from "../compare/cost.ts";
import type { CompareOptions } from "../compare/estimate.ts";
import { compareFamilies, type FamilyResult, type PairsOf, pairer, withGridMargin } from "../compare/families.ts";
import { confidence, whole } from "../compare/format.ts";
import { configNames, modelName } from "../compare/names.ts";
import type { RestoreTest } from "../compare/restores.ts";
import {
  commonTasks,
  neededShare,
  onSameTasks,
  type SameTasks,
  type SameTasksOptions,
  stoppedEarly,
} from "../compare/same-tasks.ts";
import { type ConfigSummary, summarizeConfigs } from "../compare/summary.ts";
import type { Judge } from "../labels/judge.ts";
import type { Kind } from "../labels/labeller.ts";
import type { Compact, EpisodeAnalysis } from "../trajectories/analysis.ts";
import { analysesByConfig } from "../trajectories/configs.ts";

/** A config's figures, with the analyses of its trajectories. */
export interface AnalyzedConfig extends ConfigSummary {
  analyses: Compact<EpisodeAnalysis>[];
}

/** Everything that a report is written from. */
export interface Study {
  run: Run;
  options: CompareOptions;
  entries: AnalyzedConfig[];
  families: (FamilyResult & { averages: Average[] })[];
  pairsOf: PairsOf;
  /** Such as `95%`. */
  level: string;
  cost: CostBasis;
  /** The models whose trials repeated one another, as behind a caching gateway. */
  identicalTrials: ReturnType<typeof identicalTrials>;
  /** Whether being restored changed success, where arms shared steps. */
  restores?: RestoreTest;
  /** The model that labelled the run, if one did. */
  judge?: Judge;
}

export function studyOf(run: Run, analyses: Compact<EpisodeAnalysis>[], given: CompareOptions = {}): Study {
  const options = withGridMargin(given, run);
  const byConfig = analysesByConfig(analyses);
  const entries = summarizeConfigs(run, options).map((each) => ({
    ...each,
    analyses: byConfig.get(each.config.id) ?? [],
  }));
  const pairsOf = pairer(run);
  return {
    run,
    options,
    entries,
    families: compareFamilies(run, options, pairsOf)
      .filter(({ tests }) => tests.length > 0)
      .map((family) => ({ ...family, averages: averagesOf({ pairsOf, options }, family) })),
    pairsOf,
    level: confidence(options.alpha),
    cost: costBasis(run),
    identicalTrials: identicalTrials(run),
  };
}

export function byBenchmark(entries: AnalyzedConfig[]): [string, AnalyzedConfig[]][] {
  return partition(entries, ({ config }) => config.benchmark).map((group) => [group[0].config.benchmark, group]);
}

const MOST_NAMED = 3;

/** Says which configs a figure leaves out, and why. */
function leftOutText(leftOut: AnalyzedConfig[], all: AnalyzedConfig[], reason: string): string | false {
  const name = configNames(all.map(({ config }) => config));
  const names =
    leftOut.length > MOST_NAMED ? plural(leftOut.length, "config") : listed(leftOut.map(({ config }) => name(config)));
  return leftOut.length > 0 && `Left out, with too few ${reason}: ${names}.`;
}

/** Entries of one benchmark on the tasks that they share. `note` says so, where that leaves anything out. */
export function comparable(
  study: Study,
  entries: AnalyzedConfig[],
  options: SameTasksOptions = {},
): SameTasks<AnalyzedConfig> & { note: string } {
  const found = onSameTasks(entries, { ...study.options, costColumn: study.cost.column, ...options });
  const tasks = study.run.manifest.benchmarks[entries[0]?.config.benchmark ?? ""]?.tasks.length ?? 0;
  const which = options.having ? "scored episodes with this figure" : "scored episodes";
  const note = sentences(
    found.tasks.size < tasks &&
      `On the ${whole(found.tasks.size)} of ${plural(tasks, "task")} that every config shown has.`,
    options.having &&
      found.narrowed &&
      found.tasks.size === tasks &&
      "Some scored episodes are not counted, since they lack this figure.",
    leftOutText(found.leftOut, entries, which),
  );
  return { ...found, note };
}

/** For a table of each config's own figures, which may not stand side by side once some configs have stopped early. */
export function ownOrComparable(study: Study, entries: AnalyzedConfig[]): { configs: AnalyzedConfig[]; note: string } {
  return entries.some(stoppedEarly) ? comparable(study, entries) : { configs: entries, note: "" };
}

/** A benchmark's configs with the trajectories of one kind of task, on the tasks that they share. */
export interface TrajectoryGroup {
  kind: Kind;
  name: string;
  note: string;
  entries: AnalyzedConfig[];
}

/** A benchmark may hold both kinds of task, and each has its own labels. */
export function byKind({ entries }: Study): TrajectoryGroup[] {
  return byBenchmark(entries).flatMap(([benchmark, group]) => {
    const tasksOf = (entry: AnalyzedConfig) =>
      new Set(entry.analyses.flatMap(({ row }) => (row.needed === false ? [] : row.task)));
    const { kept, tasks } = commonTasks(
      group.map((entry) => ({ entry, tasks: tasksOf(entry), share: neededShare(entry) })),
    );
    const shared = kept.map(({ entry }) => ({
      ...entry,
      analyses: entry.analyses.filter(({ row }) => tasks.has(row.task)),
    }));
    const count = (some: AnalyzedConfig[]) => sum(some.map(({ analyses }) => analyses.length));
    const scored = sum(shared.map((entry) => entry.scored));
    const leftOut = group.filter((each) => !kept.some(({ entry }) => entry === each));
    const kinds = [...new Set(shared.flatMap(({ analyses }) => analyses.map(({ kind }) => kind)))].sort();
    return kinds.map((kind) => {
      const own = shared.map((entry) => ({ ...entry, analyses: entry.analyses.filter((each) => each.kind === kind) }));
      const note = sentences(
        count(shared) < scored &&
          `From ${whole(count(own))} of ${plural(scored, "episode")}, on the tasks with a trajectory in every config shown.`,
        leftOutText(leftOut, group, "trajectories"),
      );
      return { kind, name: kinds.length > 1 ? `${benchmark}, ${kind} tasks` : benchmark, note, entries: own };
    });
  });
}

/** Rows are arms and panels are models, unless each model has just one arm. */
export function layout(entries: AnalyzedConfig[]): (entry: AnalyzedConfig) => { panel: string; row: string } {
  const configs = entries.map(({ config }) => config);
  const models = new Set(configs.map(({ model }) => model)).size;
  const name = configNames(configs);
  if (models === entries.length && models > 1) return ({ config }) => ({ panel: "", row: name(config) });
  return ({ config }) => ({ panel: config.label === config.model ? "" : modelName(config.model), row: config.label });
}

export const sentences = (...parts: (string | false | undefined)[]) => parts.filter(Boolean).join(" ");
export const listed = (items: string[]) => new Intl.ListFormat("en-GB").format(items);
