import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { z } from "zod";
import { groupBy } from "../../../util/collections.ts";
import { UsageError } from "../../../util/errors.ts";
import { isRecord } from "../../../util/json.ts";
import { type ParsedEpisode, validate } from "../../trajectories/parsed.ts";
import type { ImportScan, ResultsReader } from "../format.ts";
import { MARKERS } from "./verdict.ts";

const instanceSchema = z.object({
  resolved: z.boolean(),
  infra_failure: z.boolean().optional(),
  infra_failure_reason: z.string().nullish(),
});

const INSTANCE_LOG = "run_instance.log";
const SB_CLI_REPORT = /^swe-bench[\w-]*__(dev|test)__/;

const ids = z.array(z.string()).default([]);
const runSchema = z.object({
  resolved_ids: ids,
  unresolved_ids: ids,
  empty_patch_ids: ids,
  error_ids: ids,
  infra_failure_ids: ids,
});

/** A grade from SWE-bench's harness. */
interface SwebenchVerdict extends ParsedEpisode {
  /** Names the grading run that gave it. */
  evaluation: string;
  /** It comes from the report of a whole run, and not from its instance's `report.json`. */
  fromRunReport?: boolean;
}

function verdict(file: string, task: string, resolved: boolean, error?: string) {
  const outcome =
    error && !resolved ? { status: "error" as const, resolved: null, error } : { status: "scored" as const, resolved };
  return { file, format: "swebench", task, kind: "repair" as const, axes: {}, stop: null, metrics: {}, ...outcome };
}

/** The harness writes no report for a patch that does not apply or whose tests never end. Only its log tells. */
function patchFault(instanceFolder: string): string | undefined {
  const file = join(instanceFolder, INSTANCE_LOG);
  if (!existsSync(file) || existsSync(join(instanceFolder, "report.json"))) return undefined;
  const log = readFileSync(file, "utf8");
  if (log.includes(MARKERS.applyFailed)) return "patch_not_applied";
  return /Test timed out after \d+ seconds/.test(log) ? "tests_timed_out" : undefined;
}

function readRunReport(file: string, data: unknown): SwebenchVerdict[] {
  const report = validate(runSchema, data, file, "SWE-bench run report");
  const evaluation = basename(file, ".json");
  // The harness writes <model>.<run>.json. sb-cli writes <dataset>__<split>__<run>.json, which names no model.
  const model = SB_CLI_REPORT.test(evaluation)
    ? undefined
    : /^(.+)\.[^.]*$/.exec(evaluation)?.[1]?.replaceAll("__", "/");
  const resolved = new Set(report.resolved_ids);
  const errors = new Set([...report.error_ids, ...report.infra_failure_ids]);
  // Its logs are in logs/run_evaluation/<run>/<model>, beside it.
  const [, modelFolder = "", run = ""] = /^(.+)\.([^.]*)$/.exec(evaluation) ?? [];
  const outcomeOf = (task: string) => {
    if (!errors.has(task)) return verdict(file, task, resolved.has(task));
    const folder = join(dirname(file), "logs/run_evaluation", run, modelFolder, basename(task));
    const flags = report.infra_failure_ids.includes(task) ? undefined : patchFault(folder);
    return {
      ...verdict(file, task, resolved.has(task), flags ? undefined : "SWE-bench's harness gave no verdict"),
      flags,
    };
  };
  return Array.from(new Set(Object.values(report).flat()), (task) => ({
    ...outcomeOf(task),
    evaluation,
    fromRunReport: true,
    source: file,
    model,
  }));
}

function readInstanceReport(file: string, task: string, data: unknown): SwebenchVerdict {
  const report = validate(instanceSchema, data, file, "SWE-bench report");
  const ownFolder = basename(dirname(file)) === task;
  const source = ownFolder ? dirname(dirname(file)) : dirname(file);
  // The harness writes run_evaluation/<run>/<model>/<instance>/report.json.
  const [marker, run, model] = source.split(sep).slice(-3);
  const official = marker === "run_evaluation";
  const patchFile = join(dirname(file), "patch.diff");
  const error = report.infra_failure ? (report.infra_failure_reason ?? "infrastructure failure") : undefined;
  return {
    ...verdict(file, task, report.resolved, error),
    evaluation: official ? `${model}.${run}` : source,
    source,
    model: official ? model?.replaceAll("__", "/") : undefined,
    patch: ownFolder && existsSync(patchFile) ? readFileSync(patchFile, "utf8") : undefined,
  };
}

/** The failure in an instance's folder that has no report. Undefined for any other folder. */
function readUnreportedFailure(folder: string): SwebenchVerdict | undefined {
  const flags = patchFault(folder);
  if (!flags) return undefined;
  return { ...readInstanceReport(join(folder, INSTANCE_LOG), basename(folder), { resolved: false }), flags };
}

const isReport = (value: unknown) => isRecord(value) && "resolved" in value && "patch_exists" in value;

/** Undefined where the file is no report. */
function readVerdicts(file: string, data: unknown): SwebenchVerdict[] | undefined {
  if (!isRecord(data)) return undefined;
  if ("resolved_ids" in data) return readRunReport(file, data);
  if (isReport(data)) {
    const task = basename(file).replace(/\.?(report)?\.json$/, "") || basename(dirname(file));
    return [readInstanceReport(file, task, data)];
  }
  const reports = Object.entries(data);
  if (!isReport(reports[0]?.[1])) return undefined;
  return reports.map(([task, report]) => readInstanceReport(file, task, report));
}

const sameModel = (one?: string, other?: string) => one !== undefined && basename(one) === basename(other ?? "");

function sharedFolders(one: string, other: string): number {
  const folders = other.split(sep);
  return one.split(sep).findIndex((folder, index) => folder !== folders[index]);
}

/** How well the verdict matches the episode. Undefined where it graded another patch or another model. */
function matchScore(verdict: SwebenchVerdict, episode: ParsedEpisode): number | undefined {
  const compared = verdict.patch !== undefined && episode.patch !== undefined;
  if (compared && verdict.patch?.trim() !== episode.patch?.trim()) return undefined;
  const named = verdict.model !== undefined && episode.model !== undefined;
  const modelMatches = sameModel(verdict.model, episode.model);
  if (named && !modelMatches && !compared) return undefined;
  const shared = sharedFolders(verdict.file, episode.file);
  const beside = dirname(verdict.file) === dirname(episode.file);
  return (beside ? 4000 : 0) + (compared ? 2000 : 0) + (modelMatches ? 1000 : 0) + shared;
}

const byTask = <T extends ParsedEpisode>(items: Iterable<T>) => groupBy(items, ({ task }) => task);

/** Pairs the verdicts and the episodes of one task, the best match first. */
function* pairs(verdicts: SwebenchVerdict[], episodes: ParsedEpisode[]) {
  let open = verdicts
    .flatMap((verdict) => episodes.map((episode) => ({ verdict, episode, score: matchScore(verdict, episode) ?? -1 })))
    .filter(({ score }) => score >= 0)
    .sort((a, b) => b.score - a.score);
  for (let best = open[0]; best; best = open[0]) {
    const { verdict, episode, score } = best;
    const taken = (other: typeof best) => other.verdict === verdict || other.episode === episode;
    const rival = open.slice(1).find((other) => taken(other) && other.score === score);
    if (rival) {
      const files = new Set([verdict, episode, rival.verdict, rival.episode].map(({ file }) => file));
      throw new UsageError(
        `It is unclear which report belongs to which trajectory of ${verdict.task}: ${[...files].join(", ")}. ` +
          "Put each run's reports in the folder of its trajectories.",
      );
    }
    yield best;
    open = open.filter((other) => !taken(other));
  }
}

/**
 * A run's report repeats its instances' reports, but only the harness's own folders show which belong together.
 * Elsewhere, it is joined with the nearest set of instance reports that all agree with it.
 */
function joinRunReports(verdicts: SwebenchVerdict[], episodes: ParsedEpisode[]): void {
  const evaluations = (list: SwebenchVerdict[]) => groupBy(list, ({ evaluation }) => evaluation);
  const instanceSets = evaluations(verdicts.filter(({ fromRunReport }) => !fromRunReport));
  const runReports = evaluations(verdicts.filter(({ fromRunReport }) => fromRunReport));
  const free = new Set(Array.from(instanceSets).flatMap(([name, set]) => (runReports.has(name) ? [] : [set])));
  for (const [name, report] of runReports) {
    if (instanceSets.has(name)) continue;
    const [{ model, file }] = report;
    const listed = new Map(report.map(({ task, resolved }) => [task, resolved]));
    const fitsEpisodes = episodes.length === 0 || episodes.some((each) => sameModel(model, each.model));
    const [nearest] = [...free]
      .filter(([first]) => model === undefined || (first.model ? sameModel(model, first.model) : fitsEpisodes))
      .filter((set) =>
        set.every(({ task, resolved }) => listed.has(task) && Boolean(listed.get(task)) === Boolean(resolved)),
      )
      .sort(([a], [b]) => sharedFolders(b.file, file) - sharedFolders(a.file, file));
    if (!nearest) continue;
    free.delete(nearest);
    const joined = { evaluation: nearest[0].evaluation, model: model ?? nearest[0].model };
    for (const each of [...report, ...nearest]) Object.assign(each, joined);
  }
}

/** Gives each episode its verdict. Returns those that have no trajectory, as episodes of their own. */
function attachVerdicts(episodes: ParsedEpisode[], verdicts: SwebenchVerdict[]): ParsedEpisode[] {
  joinRunReports(verdicts, episodes);
  const distinct = new Map<string, SwebenchVerdict>();
  for (const each of verdicts) {
    const key = JSON.stringify([each.evaluation, each.task]);
    if (!each.fromRunReport || !distinct.has(key)) distinct.set(key, each);
  }
  const unmatched = new Set(distinct.values());
  const waiting = byTask(episodes.filter(({ status, isFullRecord }) => status !== "scored" && !isFullRecord));
  const graded = new Map<string, ParsedEpisode>();
  for (const [task, ofTask] of byTask(unmatched)) {
    for (const { verdict, episode } of pairs(ofTask, waiting.get(task) ?? [])) {
      unmatched.delete(verdict);
      graded.set(verdict.evaluation, episode);
      // A crash leaves an empty patch, which SWE-bench counts against the agent. We do not.
      if (episode.status === "error" && !verdict.resolved) continue;
      const { status, resolved, error, flags = episode.flags } = verdict;
      Object.assign(episode, { status, resolved, error, flags });
    }
  }
  // The harness writes no report for an empty patch. Leaving those out would raise the success rate.
  const gradedSources = new Set(Array.from(graded.values(), ({ source }) => source));
  for (const episode of episodes) {
    const gaveUp = episode.status === "pending" && episode.stop !== null && episode.patch?.trim() === "";
    if (gaveUp && gradedSources.has(episode.source)) Object.assign(episode, { status: "scored", resolved: false });
  }
  return Array.from(unmatched, (each) => {
    if (!graded.has(each.evaluation)) graded.set(each.evaluation, each);
    const { model, axes, source } = graded.get(each.evaluation) ?? each;
    return { ...each, model, axes, source };
  });
}

export function reportsReader(scan: ImportScan): ResultsReader {
  const verdicts: SwebenchVerdict[] = [];
  return {
    readJson(file, data) {
      const read = readVerdicts(file, data);
      for (const each of read ?? []) verdicts.push(each);
      return read !== undefined;
    },
    readFolder(folder) {
      const failure = readUnreportedFailure(folder);
      if (failure) verdicts.push(failure);
      return false;
    },
    finish() {
      const unmatched = attachVerdicts(scan.episodes, verdicts);
      const tasks = unmatched.map(({ task }) => task);
      if (scan.episodes.length > 0) scan.note(tasks, "report", "matched no trajectory, and kept as outcomes alone");
      for (const each of unmatched) scan.episodes.push(each);
    },
  };
}
