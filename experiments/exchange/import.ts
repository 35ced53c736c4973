import { basename, resolve } from "node:path";
import { groupBy } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { axisText, plural, suggest } from "../../util/text.ts";
import { importFormats, openDataset } from "../benchmarks/dataset.ts";
import type { BenchmarkFormat } from "../benchmarks/format.ts";
import { SETUP_FAILED } from "../benchmarks/setup-failure.ts";
import type { Config, Family, TaskEntry } from "../journal/manifest.ts";
import type { ParsedEpisode } from "../trajectories/parsed.ts";
import { flagChangedTasks, refuseStoppedRuns, separateLimits } from "./conditions.ts";
import {
  configKey,
  type NamedEpisode,
  numberTrials,
  separateAgentOptions,
  separateSources,
  unifyModelNames,
} from "./grouping.ts";
import { writeImportedRun } from "./imported-run.ts";
import { readPaths } from "./paths.ts";
import { axisValue } from "./results-table.ts";
import { columnName } from "./table.ts";
import { chooseReward, failWhereVerifierWorks } from "./verdicts.ts";

export interface ImportOptions {
  /** Each of these three overrides what the files say. */
  benchmark?: string;
  model?: string;
  kind?: TaskEntry["kind"];
  /** The tasks, whose reference patches give the failure stages. */
  dataset?: string;
  /** Their benchmark format: a built-in one, or a user's file. */
  format?: string;
  /** Columns of a table that tell configs apart. */
  axes?: string[];
  /** Each `column=baseline` is a family of tests. */
  compare?: string[];
  /** Several runs of one agent and model are trials of one config. */
  asTrials?: boolean;
  /** Which of an episode's named rewards counts. */
  reward?: string;
  /** Scores errors as unresolved unless they have a full reward, as most leaderboards do. */
  errorsAsFailures?: boolean;
}

export interface ImportSummary {
  episodes: number;
  trajectories: number;
  /** All that was left out or assumed. */
  notes: string[];
}

/** Fills in the names that the files leave out, and applies the options. */
function withNames(
  episode: ParsedEpisode,
  options: ImportOptions,
  recognize: BenchmarkFormat["recognize"],
): NamedEpisode {
  const usual = recognize?.(episode.task) ?? { benchmark: "imported tasks", kind: "terminal" };
  const failed = options.errorsAsFailures && episode.status === "error";
  // Files that know only of passing and failing give 1 or 0. A blank in a column of rewards stays unknown.
  const stated = episode.reward ?? episode.metrics.reward;
  const reward = stated === undefined ? Number(episode.resolved === true) : stated;
  return {
    ...episode,
    benchmark: options.benchmark ?? episode.benchmark ?? usual.benchmark,
    model: options.model ?? episode.model ?? basename(episode.source, ".json"),
    kind: options.kind ?? episode.kind ?? usual.kind,
    metrics: { ...episode.metrics, reward: failed ? (reward ?? 0) : reward },
    ...(failed && {
      status: "scored",
      resolved: (episode.reward ?? 0) >= 1,
      stop: episode.stop ?? "error",
      error: undefined,
    }),
  };
}

function noteMissing(episodes: NamedEpisode[], notes: string[]): void {
  const ungraded = episodes.filter(({ status }) => status === "pending").length;
  if (ungraded > 0)
    notes.push(`No verdict was found for ${plural(ungraded, "episode")}. An episode without one counts as missing.`);
  const tasksBy = (key: (episode: NamedEpisode) => string) => {
    const tasks = new Map<string, Set<string>>();
    for (const each of episodes) tasks.set(key(each), (tasks.get(key(each)) ?? new Set<string>()).add(each.task));
    return (episode: NamedEpisode) => tasks.get(key(episode))?.size;
  };
  const [ofConfig, ofBenchmark] = [tasksBy(configKey), tasksBy(({ benchmark }) => benchmark)];
  if (episodes.some((episode) => ofConfig(episode) !== ofBenchmark(episode))) {
    notes.push("The configs do not all have the same tasks. One that a config lacks counts as missing there.");
  }
}

function noteDoubts(episodes: NamedEpisode[], notes: string[]): void {
  const scored = episodes.filter(({ status }) => status === "scored");
  const unexplained = scored.filter(({ stop, isFullRecord }) => stop === null && isFullRecord).length;
  if (unexplained > 0) notes.push(`The files do not show why ${plural(unexplained, "scored episode")} stopped.`);
  const flagged = scored.filter(({ flags }) => flags?.includes(SETUP_FAILED)).length;
  if (flagged > 0) {
    notes.push(
      `The verifier could not install its tools in ${plural(flagged, "episode")}. ` +
        `The score is kept and flagged ${SETUP_FAILED}, and the report bounds the effect.`,
    );
  }
}

const settingsOf = ({ model, axes }: Config): Config["axes"] => ({ model, ...axes });

/** For each benchmark, every config against the one that differs from it only by having the baseline. */
function familiesOf(configs: Config[], by: string, baseline: string | number): Family[] {
  const rest = (config: Config) => JSON.stringify([config.benchmark, { ...settingsOf(config), [by]: null }]);
  const baselines = new Map(
    configs.filter((config) => settingsOf(config)[by] === baseline).map((config) => [rest(config), config.id]),
  );
  return [...new Set(configs.map(({ benchmark }) => benchmark))].flatMap((benchmark) => {
    const tests = configs.flatMap((config) => {
      const against = baselines.get(rest(config));
      const paired = config.benchmark === benchmark && against && against !== config.id;
      return paired ? { treatment: config.id, baseline: against } : [];
    });
    return tests.length > 0 ? { benchmark, by, baseline: { [by]: baseline }, tests } : [];
  });
}

function askedFamilies(configs: Config[], setting: string): Family[] {
  const [, name, wanted = ""] = /^([^=]+)=(.*)$/.exec(setting) ?? [];
  if (!name) throw new UsageError(`--compare ${setting}: expected column=baseline, such as tier=T0.`);
  const by = columnName(name);
  const values = [...new Set(configs.flatMap((config) => settingsOf(config)[by] ?? []))];
  const columns = configs[0] ? Object.keys(settingsOf(configs[0])) : [];
  if (values.length === 0) throw new UsageError(`--compare ${setting}: no column "${by}". ${suggest(by, columns)}`);
  const baseline = values.find((value) => String(value) === String(axisValue(by, wanted.trim())));
  if (baseline === undefined) {
    throw new UsageError(`--compare ${setting}: no ${by} is "${wanted}". ${suggest(wanted, values.map(String))}`);
  }
  const families = familiesOf(configs, by, baseline);
  if (families.length === 0) throw new UsageError(`--compare ${setting}: no two configs differ in ${by} alone.`);
  return families;
}

/** Each column against its first value. Models are compared only where nothing else can be. */
function defaultFamilies(configs: Config[], notes: string[]): Family[] {
  const against = (by: string) => {
    const first = configs.map((config) => settingsOf(config)[by]).find((value) => value !== "") ?? "";
    const families = familiesOf(configs, by, first);
    if (families.length > 0)
      notes.push(`The baseline for ${by} is ${axisText(by, first)}. To choose another, pass --compare ${by}=VALUE.`);
    return families;
  };
  const families = Object.keys(configs[0]?.axes ?? {}).flatMap(against);
  return families.length > 0 ? families : against("model");
}

/** Reads other tools' files and writes them as a run folder. Nothing is written unless all of them can be read. */
export async function importRun(paths: string[], out: string, options: ImportOptions = {}): Promise<ImportSummary> {
  const { compare = [], axes = [], dataset, format } = options;
  const notes: string[] = [];
  const compared = compare.map((setting) => setting.split("=")[0] ?? "");
  const { formats, recognize } = await importFormats(format);
  const parsed = await readPaths(paths, formats, [...axes, ...compared], notes);
  chooseReward(parsed, options.reward, notes);
  failWhereVerifierWorks(parsed, notes);
  const named = parsed.map((episode) => withNames(episode, options, recognize));
  const absent = axes.find((axis) => !named.some((episode) => columnName(axis) in episode.axes));
  if (absent) throw new UsageError(`--axes: no table has a column "${absent}" that can be an axis.`);
  refuseStoppedRuns(named);
  flagChangedTasks(named, notes);
  separateLimits(named, notes);
  unifyModelNames(named, notes);
  if (!options.asTrials) {
    for (const job of groupBy(named, ({ source }) => source).values()) separateAgentOptions(job);
    separateSources(named, notes);
  }
  // Jobs that are pooled, on request or because they share no task, must have had the same options.
  separateAgentOptions(named);
  const references = dataset ? await (await openDataset({ dataset }, format)).referencePatches() : undefined;
  const episodes = numberTrials(named, notes);
  for (const { trajectory, task, resolved, metrics, log = "", patch, diff, kind } of episodes) {
    if (!trajectory) continue;
    trajectory.referencePatch = references?.get(task);
    const submitted = kind === "repair" ? patch : undefined;
    trajectory.diff = diff ?? (submitted || undefined);
    if (resolved === null) trajectory.errorLog = log || undefined;
    else trajectory.grade = { resolved, reward: metrics.reward ?? Number(resolved), log, patch: submitted };
  }
  const unknown = episodes.filter((each) => references && each.kind === "repair" && !references.has(each.task));
  if (unknown.length > 0)
    notes.push(`${dataset} lacks the task of ${plural(unknown.length, "episode")}, such as ${unknown[0]?.task}.`);
  noteMissing(episodes, notes);
  noteDoubts(episodes, notes);
  await writeImportedRun(out, {
    name: basename(resolve(out)),
    format: [...new Set(episodes.map(({ format }) => format))].join(", "),
    episodes,
    families: (configs) =>
      compare.length > 0 ? compare.flatMap((each) => askedFamilies(configs, each)) : defaultFamilies(configs, notes),
  });
  return { episodes: episodes.length, trajectories: episodes.filter((each) => each.trajectory).length, notes };
}
