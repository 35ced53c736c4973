import { realpathSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { groupBy } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import type { BenchmarkSettings } from "../benchmarks/benchmark.ts";
import { mapAtMost } from "../benchmarks/commands.ts";
import { GraderError, type OpenTask } from "../benchmarks/task.ts";
import { withProvider } from "../check/provider.ts";
import { JournalFile } from "../journal/file.ts";
import { checkpointPath, type PlannedCohort, plannedCohorts } from "../journal/folder.ts";
import { lockRun } from "../journal/lock.ts";
import { armPaths } from "../journal/paths.ts";
import { type EndRecord, notesFor } from "../journal/records.ts";
import type { CohortKey, Run } from "../journal/run.ts";
import { journalOf, openRun } from "../results/open.ts";
import { closeJournal } from "../results/summary-cache.ts";
import { fromCheckpoint, fromLog, fromPatch, type NewGrade, type RegradeMethod } from "./methods.ts";
import { loadJudges, loadPresentTasks, type Rerun, requireNames, withTask } from "./present-tasks.ts";
import { type GradeSummary, orFault, summaryOf } from "./result.ts";
import { findSource, type RegradeSourceOptions } from "./source.ts";

/** `was` is null for an episode whose first grading gave no verdict. One that gets none now keeps what it had. */
export type Regraded = CohortKey & { config: string; was: boolean | null } & GradeSummary;

export interface RegradeOptions extends RegradeSourceOptions, Omit<Rerun, "provider"> {
  /** False shows what would change, and stores nothing. */
  save: boolean;
  /** Runs the tests again, even where a format can judge the stored logs. */
  rerun: boolean;
}

const HELD_BACK = "another episode of this task and trial cannot be regraded, and all must be judged by the same tests";

function saveGrade(journal: JournalFile, config: string, end: EndRecord, { grade, diff }: NewGrade): void {
  if (end.status === "scored" && isDeepStrictEqual({ ...end.grade, seconds: 0 }, { ...grade, seconds: 0 })) return;
  const notes = notesFor(config, end);
  journal.append({
    type: "end",
    arms: [config],
    before: notes.length > 0 ? [{ notes }] : undefined,
    status: "scored",
    stop: end.stop ?? "",
    grade,
    diff: end.status === "scored" ? end.diff : diff,
  });
}

/**
 * Regrades every arm and model of one task and trial, or none of them. A new verdict replaces the old one whichever
 * is better, so no arm gets a second chance.
 */
async function regradeTogether(run: Run, cohorts: PlannedCohort[], method: RegradeMethod, options: RegradeOptions) {
  const opened = cohorts.map((cohort) => ({ ...cohort, journal: new JournalFile(journalOf(run, cohort.key)) }));
  const episodes = opened.flatMap(({ id: cohortId, key, configs, journal }) => {
    const { records, file } = journal;
    const paths = armPaths(records);
    return configs.flatMap(({ id: config }) => {
      const path = paths.get(config);
      const end = path?.end;
      const plan = end && method({ cohortId, records, checkpointFile: checkpointPath(run.dir, file), path, end });
      return plan ? [{ key, config, journal, end, plan }] : [];
    });
  });
  const graded = new Map<unknown, NewGrade | GraderError>();
  for (const episode of episodes) {
    if ("reason" in episode.plan) graded.set(episode, new GraderError(episode.plan.reason));
  }
  let isComplete = graded.size === 0;
  for (const episode of episodes) {
    if (!isComplete || "reason" in episode.plan) break;
    const result = await orFault(episode.plan, options.signal);
    graded.set(episode, result);
    isComplete = !(result instanceof GraderError);
    options.onGraded?.(episode.key.task, summaryOf(result instanceof GraderError ? result : result.grade));
  }
  const results = episodes.map((episode): Regraded => {
    const { key, config, journal, end } = episode;
    const own = graded.get(episode);
    const result = own && (isComplete || own instanceof GraderError) ? own : new GraderError(HELD_BACK);
    if (options.save && !(result instanceof GraderError)) saveGrade(journal, config, end, result);
    const was = end.status === "scored" ? end.grade.resolved : null;
    return { ...key, config, was, ...summaryOf(result instanceof GraderError ? result : result.grade) };
  });
  if (options.save) for (const journal of new Set(episodes.map(({ journal }) => journal))) await closeJournal(journal);
  return results;
}

/** Loads what a benchmark's episodes are graded by, and stops at once if that is missing. */
async function planBenchmark(settings: BenchmarkSettings, baseDir: string, names: string[], options: RegradeOptions) {
  const judges = await loadJudges(settings, baseDir);
  if (judges) requireNames(judges, names, settings);
  const tasks = judges && !options.rerun ? undefined : await loadPresentTasks(settings, baseDir);
  return names.map((name) => {
    const [judge, task] = [judges?.get(name), tasks?.get(name)];
    const method = (open: () => Promise<OpenTask>, signal: AbortSignal): RegradeMethod => {
      if (!judge) return fromCheckpoint(task, open, signal);
      return options.rerun ? fromPatch(open, name, signal) : fromLog(judge);
    };
    return { name, task, method };
  });
}

/** Grades a run's finished episodes again. A new grade is added to the journal, and the old one stays in it. */
export async function regradeRun(dir: string, options: RegradeOptions): Promise<Regraded[]> {
  const { manifest } = openRun(dir);
  if (manifest.imported) {
    throw new UsageError(`${dir} is an import. Export it in its benchmark's format, and grade those predictions.`);
  }
  const { benchmarks, baseDir, sandbox, sandboxDir } = await findSource(dir, manifest, options);
  const planned = groupBy([...plannedCohorts(manifest)], ({ key }) => key.benchmark);
  const jobs: (Awaited<ReturnType<typeof planBenchmark>>[number] & { cohorts: PlannedCohort[] })[] = [];
  for (const [benchmark, settings] of benchmarks) {
    const byTask = groupBy(planned.get(benchmark) ?? [], ({ key }) => key.task);
    const tasks = await planBenchmark(settings, baseDir, [...byTask.keys()], options);
    jobs.push(...tasks.map((each) => ({ ...each, cohorts: byTask.get(each.name) ?? [] })));
  }
  const usesSandboxes = jobs.some(({ task }) => task !== undefined);
  const unlock = options.save || usesSandboxes ? await lockRun(dir) : undefined;
  const sandboxes = {
    settings: sandbox,
    baseDir: sandboxDir,
    // The run's own id gives `local` sandboxes the paths that the agent saw.
    runId: digest(realpathSync(dir)),
    allowLocal: Object.values(manifest.models).every(({ scripted }) => scripted),
    hidden: [dir, ...jobs.flatMap(({ task }) => (typeof task === "object" && task.folder) || [])],
  };
  try {
    const run = openRun(dir);
    const results = await withProvider(sandboxes, options.signal, (provider, signal) =>
      mapAtMost(options.concurrency, jobs, ({ task = "", method, cohorts }) =>
        withTask(task, { ...options, provider, signal }, async (open) => {
          const ofTask: Regraded[] = [];
          for (const trial of groupBy(cohorts, ({ key }) => key.trial).values()) {
            ofTask.push(...(await regradeTogether(run, trial, method(open, signal), { ...options, signal })));
          }
          return ofTask;
        }),
      ),
    );
    return results.flat();
  } finally {
    await unlock?.();
  }
}
