import { analyzeClosedJournal } from "../analysis/trajectories/analyze.ts";
import { loadGrid } from "../experiments/grid/load.ts";
import { openRun } from "../experiments/results/open.ts";
import { runSweep } from "../experiments/sweep/sweep.ts";
import { Failure, UsageError } from "../util/errors.ts";
import { plural } from "../util/text.ts";
import { stopSignal } from "./interrupt.ts";
import { collectGarbageSooner } from "./memory.ts";
import { printJson } from "./output.ts";
import { openDisplay, spendLine } from "./progress.ts";
import { errorLines, summaryText } from "./run-summary.ts";

export interface RunFlags {
  out: string;
  concurrency?: number;
  budget?: number | "off";
  keepCheckpoints?: number;
  maxWait?: number;
  share: boolean;
  tasks?: string[];
  limit?: number;
  sample?: number;
  set?: string[];
  acceptChanges?: boolean;
  queue?: string;
  lease?: number;
  report: boolean;
  json?: boolean;
}

/** `ablate run`: the sweep with its live progress, then a short table and the report. */
export async function run(file: string, { budget, maxWait, set, report, json, ...options }: RunFlags): Promise<void> {
  const { queue: url, lease: leaseSeconds } = options;
  if (url === undefined && leaseSeconds !== undefined) throw new UsageError("--lease is for a run with --queue.");
  const grid = await loadGrid(file, { settings: set });
  const display = await openDisplay();
  const signal = stopSignal(display.say);
  const backend =
    url === undefined
      ? undefined
      : (await import("../experiments/queue/coordinator.ts")).queueBackend({
          url,
          leaseSeconds,
          onNotice: display.say,
        });
  const progress = await runSweep(grid, {
    ...options,
    backend,
    budgetUsd: budget,
    keepCheckpointsGb: options.keepCheckpoints,
    maxWaitSeconds: maxWait,
    signal,
    onJournalClosed: analyzeClosedJournal,
    onProgress: display.update,
    onNotice: display.say,
  }).finally(display.close);

  const finished = openRun(options.out);
  collectGarbageSooner(finished);
  const scored = progress.models.some((model) => model.scored > 0);
  const reporting = report && scored && !signal.aborted && (await import("../analysis/report/write.ts"));
  const written = reporting ? await reporting.writeReport(finished, { files: false }) : undefined;
  if (json) printJson({ ...progress, report: written?.path ?? null });
  else if (scored)
    console.log(`${summaryText(finished)}\n\n${spendLine(progress)}${written ? `\nReport: ${written.path}` : ""}`);

  const left = progress.models.reduce((sum, { planned, scored, skipped }) => sum + planned - scored - skipped, 0);
  if (left === 0) return;
  const errors = errorLines(finished);
  for (const line of errors) console.error(line);
  throw new Failure(
    `The run is incomplete, with ${plural(left, "episode")} not scored. Run it again to resume${errors.length > 0 ? ", once the errors' causes are mended" : ""}.`,
  );
}
