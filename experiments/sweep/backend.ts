import type { Budget } from "../../harness/models/budget.ts";
import type { GateState } from "../../harness/models/gate.ts";
import { type Task, taskFolder } from "../benchmarks/benchmark.ts";
import type { CohortJob } from "../cohort/job.ts";
import type { ContextLimits } from "../grid/configs.ts";
import type { Grid } from "../grid/load.ts";
import type { Journal } from "../journal/records.ts";

/** Cohorts that get ready while others hold every slot. */
export const COHORTS_AHEAD = 2;

export interface WorkerState {
  name: string;
  slots: number;
  cohorts: number;
}

/** Where a sweep's cohorts run: on this machine, or on a queue's workers. */
export interface Backend {
  /** Its cohorts run elsewhere, so their checkpoints must be sent with their journals. */
  remote?: boolean;
  /** The most cohorts of one model that may be under way. It changes as workers come and go. */
  readonly capacity: number;
  /** The kinds of sandbox that the tasks will run in, where that is known. */
  sandboxes: string[];
  /** What each server states. A model whose server did not answer is absent. */
  contextLimits: ContextLimits;
  /** Rejects as `runCohort` does. */
  run(job: CohortJob, journal: Journal, signal: AbortSignal): Promise<void>;
  gateState(model: string): GateState | undefined;
  workers?(): WorkerState[];
  close(): Promise<void>;
}

export interface BackendSetup {
  grid: Grid;
  /** The run folder, and a name for it that is the same on every resume. */
  dir: string;
  runId: string;
  tasks: Task[];
  concurrency?: number;
  budget?: Budget;
  maxWaitSeconds?: number;
  signal: AbortSignal;
  onNotice?(text: string): void;
}

/** The folders that no agent may see. */
export const hiddenFolders = ({ dir, tasks }: BackendSetup) => [
  dir,
  ...tasks.flatMap((task) => taskFolder(task) ?? []),
];

/** Throws a `UsageError` for whatever would stop the run, before anything is spent. */
export type OpenBackend = (setup: BackendSetup) => Promise<Backend>;
