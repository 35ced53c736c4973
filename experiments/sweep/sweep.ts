import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { Budget } from "../../harness/models/budget.ts";
import { isDiskFull } from "../../harness/sandbox/disk.ts";
import { onAbort } from "../../util/abort.ts";
import { Failure, UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { resolveConfigs } from "../grid/configs.ts";
import { type Grid, modelsCalledBy } from "../grid/load.ts";
import { type GridBenchmark, loadTasks, type Selection } from "../grid/tasks.ts";
import { manifestPath, writeManifest } from "../journal/folder.ts";
import { lockRun } from "../journal/lock.ts";
import { openRun } from "../results/open.ts";
import type { SummaryMemo } from "../results/summary-cache.ts";
import type { Backend, BackendSetup, OpenBackend } from "./backend.ts";
import { Backlog } from "./backlog.ts";
import { CheckpointQuota } from "./checkpoint-quota.ts";
import { FailureStreaks, failingText } from "./failing-arms.ts";
import { jobsOf } from "./jobs.ts";
import { localBackend } from "./local.ts";
import { buildManifest, checkContinuation, limitsStated } from "./manifest.ts";
import { type Progress, ProgressMeter, progressOf, saveProgress } from "./progress.ts";
import { runJobs, type Schedule } from "./schedule.ts";

const PROGRESS_MS = 500;

export interface SweepOptions
  extends Selection,
    Pick<Schedule, "onJournalClosed">,
    Pick<BackendSetup, "concurrency" | "maxWaitSeconds"> {
  /** The run folder. One that exists is resumed. */
  out: string;
  /** A hard cap on what the run spends, over all its starts. Default: the folder's last cap. */
  budgetUsd?: number | "off";
  /** The most that finished cohorts' checkpoints may take, in GB. Default: the folder's last limit, or 10. */
  keepCheckpointsGb?: number;
  /** False starts every arm on its own. */
  share?: boolean;
  /** Runs afresh what a changed task, prompt or setting affects, rather than refusing. */
  acceptChanges?: boolean;
  /** Default: this machine. */
  backend?: OpenBackend;
  /** Stops cleanly, and leaves the rest pending. */
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
  onNotice?(text: string): void;
}

/** Runs or resumes a grid, and says how far the selected tasks got. Read the results with `openRun`. */
export async function runSweep(grid: Grid, options: SweepOptions): Promise<Progress> {
  const benchmarks = await loadTasks(grid, options);
  const stop = new AbortController();
  options.signal?.throwIfAborted();
  const forget = onAbort(options.signal, () => stop.abort(options.signal?.reason));
  try {
    mkdirSync(options.out, { recursive: true });
    const unlock = await lockRun(options.out, (error) => stop.abort(error));
    return await sweepLocked(grid, benchmarks, options, stop).finally(unlock);
  } catch (error) {
    if (!isDiskFull(error)) throw error;
    throw new Failure(`The disk is full, so the run stopped. Free some space, then run the same command to resume.`, {
      cause: error,
    });
  } finally {
    forget();
  }
}

/** Opens the backend and brings the folder's manifest up to date, or refuses before anything is spent. */
async function begin(
  grid: Grid,
  benchmarks: Record<string, GridBenchmark>,
  options: SweepOptions,
  signal: AbortSignal,
) {
  const { out, concurrency, maxWaitSeconds, share = true, onNotice } = options;
  const memo: SummaryMemo = new Map();
  const previous = existsSync(manifestPath(out)) ? openRun(out, memo) : undefined;
  const dir = realpathSync(out);
  const budgetUsd = options.budgetUsd === "off" ? undefined : (options.budgetUsd ?? previous?.manifest.budgetUsd);
  if (budgetUsd !== undefined && options.budgetUsd === undefined) {
    onNotice?.(
      `The run's budget of $${budgetUsd} still holds. Give another with --budget, or lift it with --budget off.`,
    );
  }
  const keepCheckpointsGb = options.keepCheckpointsGb ?? previous?.manifest.keepCheckpointsGb;
  const budget = budgetUsd === undefined ? undefined : new Budget(budgetUsd);
  const tasks = Object.values(benchmarks).flatMap(({ selected }) => selected);
  const setup = { grid, dir, runId: digest(dir), tasks, concurrency, budget, maxWaitSeconds, signal, onNotice };
  const backend = await (options.backend ?? localBackend)(setup);
  try {
    const configs = resolveConfigs(grid, {
      ...(previous && limitsStated(previous.manifest)),
      ...backend.contextLimits,
    });
    const manifest = buildManifest(
      { grid, configs, benchmarks, share, sandboxes: backend.sandboxes, out, budgetUsd, keepCheckpointsGb },
      previous?.manifest,
    );
    const notices = previous ? checkContinuation(previous, manifest, options.acceptChanges ?? false) : [];
    writeManifest(out, manifest);
    const run = openRun(out, memo);
    if (budget && run.spent.costUsd === null) {
      throw new UsageError(`A budget cannot be kept, because ${out} holds calls to a model that has no price.`);
    }
    budget?.charge(run.spent.costUsd ?? 0);
    for (const [benchmark, { excluded }] of Object.entries(benchmarks)) {
      notices.push(...excluded.map(({ name, reason }) => `${benchmark}: ${name} is left out of every arm: ${reason}`));
    }
    if (manifest.stopEarly && manifest.families.length === 0) {
      notices.push("stop_early has no effect, since the grid holds no comparison.");
    }
    for (const notice of [...configs.notices, ...notices]) onNotice?.(notice);
    const { jobs, rows } = jobsOf(run, grid, benchmarks, share);
    return {
      backend,
      backlog: new Backlog(run, jobs),
      streaks: new FailureStreaks(manifest),
      quota: new CheckpointQuota(run),
      meter: new ProgressMeter(manifest, progressOf(run, rows)),
    };
  } catch (error) {
    await backend.close();
    throw error;
  }
}

function withEndpoints(progress: Progress, grid: Grid, backend: Backend, halts: Map<string, string>): Progress {
  const models = progress.models.map((each) => {
    const states = modelsCalledBy(grid.settings, each.model).map((name) => backend.gateState(name));
    const paused = states.find((state) => state?.paused)?.paused;
    const silentSeconds = states.find((state) => state?.silentSeconds)?.silentSeconds;
    return { ...each, paused, silentSeconds, stopped: halts.get(each.model) };
  });
  return { ...progress, models, workers: backend.workers?.() };
}

async function sweepLocked(
  grid: Grid,
  benchmarks: Record<string, GridBenchmark>,
  options: SweepOptions,
  stop: AbortController,
) {
  const { backend, backlog, streaks, quota, meter } = await begin(grid, benchmarks, options, stop.signal);
  const halts = new Map<string, string>();
  const told = new Set<string>();
  const tellOnce = (subject: string, text: string) => {
    if (!told.has(subject)) options.onNotice?.(text);
    told.add(subject);
  };
  const current = () =>
    withEndpoints(
      meter.now((model) => backlog.withSkipped(model)),
      grid,
      backend,
      halts,
    );
  const tell = () => {
    try {
      const progress = current();
      saveProgress(options.out, progress);
      options.onProgress?.(progress);
    } catch (error) {
      stop.abort(error);
    }
  };
  tell();
  const timer = setInterval(tell, PROGRESS_MS);
  try {
    await runJobs({
      dir: options.out,
      backlog,
      backend,
      stop,
      quota,
      onRecord({ key }, record) {
        meter.observe(key.model, record);
        if (record.type === "environment" && record.unshared) {
          tellOnce(key.task, `${key.task}: its arms share no step, as it cannot be forked: ${record.unshared}`);
        }
        if (record.type !== "end") return;
        for (const config of record.arms) streaks.add(config, record);
        for (const arm of streaks.failing()) tellOnce(arm.config, failingText(arm));
      },
      onJournalClosed: options.onJournalClosed,
      onHalt(model, reason) {
        if (!halts.has(model)) options.onNotice?.(`${model} has stopped: ${reason}`);
        halts.set(model, reason);
      },
      onNotice: (text) => options.onNotice?.(text),
    });
  } finally {
    clearInterval(timer);
    await backend.close();
  }
  if (!options.signal?.aborted) stop.signal.throwIfAborted();
  return current();
}
