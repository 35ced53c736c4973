import PQueue from "p-queue";
import { PackFile } from "../../harness/sandbox/checkpoints/store.ts";
import { messageOf } from "../../util/errors.ts";
import { isHalt } from "../cohort/faults.ts";
import type { CohortJob } from "../cohort/job.ts";
import { JournalDamaged, type JournalFile, openJournal } from "../journal/file.ts";
import { checkpointPath, journalPath } from "../journal/folder.ts";
import type { Journal, JournalRecord } from "../journal/records.ts";
import { closeJournal } from "../results/summary-cache.ts";
import type { Backend } from "./backend.ts";
import type { Backlog } from "./backlog.ts";
import type { CheckpointQuota } from "./checkpoint-quota.ts";
import { objectRecords, receiveObjects } from "./checkpoint-store.ts";

const RESIZE_MS = 500;

/** A cohort's journal that nothing is writing to any more, with all of its records. */
export interface ClosedJournal {
  file: string;
  checkpointFile: string;
  kind: CohortJob["task"]["kind"];
  records: readonly JournalRecord[];
}

export interface Schedule {
  dir: string;
  backlog: Backlog;
  backend: Backend;
  quota: CheckpointQuota;
  /** Aborted here too, by a fault that no cohort can survive. */
  stop: AbortController;
  onRecord(job: CohortJob, record: JournalRecord): void;
  /** Called for each cohort that ran to its end. */
  onJournalClosed?(journal: ClosedJournal): void;
  /** The model will make no more calls. */
  onHalt(model: string, reason: string): void;
  onNotice(text: string): void;
}

async function runJob(
  job: CohortJob,
  { dir, backlog, backend, stop, quota, onRecord, onJournalClosed }: Schedule,
): Promise<void> {
  const checkpointFile = checkpointPath(dir, journalPath(dir, job.key, job.id));
  let file: JournalFile | undefined;
  let received: PackFile | undefined;
  // Many cohorts may wait on a queue, so a journal is read only when a worker starts its cohort.
  const open = () => (file ??= openJournal(dir, job, job.task));
  const pack = () => (received ??= new PackFile(checkpointFile));
  const unscored = new Set(job.arms.map(({ config }) => config));
  const journal: Journal = {
    checkpointFile: backend.remote ? undefined : checkpointFile,
    get records() {
      return [...(backend.remote ? objectRecords(pack()) : []), ...open().contents.records];
    },
    append(record) {
      if (record.type === "objects") return receiveObjects(pack(), record);
      open().append(record);
      if (record.type === "end" && record.status === "scored") for (const arm of record.arms) unscored.delete(arm);
      if (record.type === "end") backlog.end(job, record);
      onRecord(job, record);
    },
  };
  try {
    await backend.run(job, journal, stop.signal);
  } finally {
    received?.close();
    if (file) await closeJournal(file);
    if (unscored.size === 0) quota.add(checkpointFile);
  }
  if (file) onJournalClosed?.({ file: file.file, checkpointFile, kind: job.task.kind, records: file.contents.records });
}

/** Runs one model's cohorts in order, and adds it to `halted` if it will make no more calls. */
async function runModel(model: string, schedule: Schedule, halted: Set<string>): Promise<void> {
  const { backend, backlog, stop } = schedule;
  const queue = new PQueue({ concurrency: backend.capacity });
  const run = async (due: CohortJob) => {
    try {
      const job = backlog.start(due);
      if (job.arms.length > 0 && !stop.signal.aborted) await runJob(job, schedule);
    } catch (error) {
      if (error instanceof JournalDamaged) return schedule.onNotice(error.message);
      halted.add(model);
      queue.clear();
      if (isHalt(error)) schedule.onHalt(model, messageOf(error));
      else stop.abort(error);
    }
  };
  // Workers come and go.
  const timer = setInterval(() => (queue.concurrency = backend.capacity), RESIZE_MS);
  for (const job of backlog.due()) if (job.key.model === model) void queue.add(() => run(job));
  await queue.onIdle();
  clearInterval(timer);
}

/** Runs all that is due. Each model has its own queue, so that one that is paused holds up no other. */
export async function runJobs(schedule: Schedule): Promise<void> {
  const { backlog, stop } = schedule;
  const halted = new Set<string>();
  const dueModels = () => [...new Set(backlog.due().map(({ key }) => key.model))].filter((model) => !halted.has(model));
  // The verdict of a retried error can reopen a comparison, so that skipped episodes are due after all.
  for (let models = dueModels(); models.length > 0 && !stop.signal.aborted; models = dueModels()) {
    await Promise.all(models.map((model) => runModel(model, schedule, halted)));
  }
}
