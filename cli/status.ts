import { importedNotice } from "../analysis/compare/display.ts";
import { projectTotal } from "../experiments/forecast/projection.ts";
import { isSettled } from "../experiments/journal/row.ts";
import { openRun } from "../experiments/results/open.ts";
import type { SummaryMemo } from "../experiments/results/summary-cache.ts";
import { failingText } from "../experiments/sweep/failing-arms.ts";
import { statusOf } from "../experiments/sweep/status.ts";
import { formatTable, plain, printJson } from "./output.ts";
import { modelLines, projectionLine, spendLine } from "./progress.ts";
import { errorLines } from "./run-summary.ts";

/** `ablate status`: how far a run is, what it will cost, and what is going wrong. */
export function status(dir: string, { json }: { json?: boolean }): void {
  const memo: SummaryMemo = new Map();
  const run = openRun(dir, memo);
  const [now, projected] = [statusOf(run), projectTotal(run, memo)];
  if (json) {
    printJson({ ...now, projected: projected ?? null });
    return;
  }
  const complete = run.episodes.every(({ row }) => isSettled(row));
  const state = now.running ? "running" : complete ? "complete" : "incomplete, and not running";
  const imported = importedNotice(run.manifest);
  const workers = now.workers?.map(({ name, slots, cohorts }) => [name, slots, cohorts]);
  const lines = [
    `${plain(now.name)}: ${state}`,
    ...now.failing.map((arm) => plain(failingText(arm))),
    imported && plain(imported),
    ...modelLines(now),
    !imported && spendLine(now),
    projected && projectionLine(projected, run.manifest.stopEarly),
    ...errorLines(run),
    workers && (workers.length > 0 ? formatTable(["worker", "slots", "cohorts"], workers) : "No worker."),
  ];
  console.log(lines.filter(Boolean).join("\n"));
}
