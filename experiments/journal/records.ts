import type { Grade, ModelEffect, Note, SingleEffect, SingleResult } from "../../harness/effects.ts";
import type { FailedAttempt } from "../../harness/models/endpoint.ts";
import type { Environment } from "../../harness/sandbox/sandbox.ts";
import type { StoredRequest } from "./requests.ts";
import type { Metrics, Status } from "./row.ts";
import type { CohortKey, Trajectory } from "./run.ts";

// The lines of a cohort's journal. `arms` always lists config ids.

/** The first line. */
export interface CohortRecord extends CohortKey {
  type: "cohort";
  version: number;
  instruction?: string;
  referencePatch?: string;
}

/** Written each time the cohort starts or resumes. */
export interface EnvironmentRecord extends Pick<Environment, "kind" | "image" | "unenforced"> {
  type: "environment";
  /** Why the task cannot be forked faithfully, where it cannot. Its arms then share no step. */
  unshared?: string;
}

export type StoredEffect =
  | Exclude<SingleEffect, ModelEffect>
  | (Pick<ModelEffect, "kind" | "model" | "purpose" | "scope"> & { request: StoredRequest });

/** What some arms noted since their previous step. Without `arms`, it holds for all arms of the record. */
export interface ArmNotes {
  arms?: string[];
  notes: Note[];
}

/** One effect, performed once for all of `arms`. */
export interface StepRecord {
  type: "step";
  id: string;
  parent: string;
  arms: string[];
  before?: ArmNotes[];
  /** A hash of the whole effect. */
  digest: string;
  effect: StoredEffect;
  result: SingleResult;
  /** Seconds since the previous step in the sandbox ended, in which background jobs went on. */
  pause?: number;
  /** Other arms took and paid for this step, under the same id, before these were added to the run. */
  reused?: true;
}

/** A model call that gave no reply. It is part of what the sweep spent, and of no arm's figures. */
export interface AttemptRecord extends FailedAttempt {
  type: "attempt";
  parent: string;
  model: string;
}

/** The arms' files after `step`, or as the sandbox started where that is the cohort's id. */
export interface CheckpointRecord {
  type: "checkpoint";
  arms: string[];
  step: string;
  /** Its name in the cohort's checkpoint file. */
  id: string;
  /** False where the sandbox also held something that no checkpoint can, such as a live process. */
  whole: boolean;
  /** The id of the image that it differs from. */
  image?: string;
}

/** Arms split after `step`. A seeded draw left the sandbox to the branch at index `kept`, and the others restore it. */
export interface ForkRecord {
  type: "fork";
  step: string;
  branches: string[][];
  kept: number;
}

/** The arms went on in a new sandbox: from a checkpoint or from the task's start, with later steps run again. */
export interface RestoreRecord {
  type: "restore";
  arms: string[];
  cause: "fork" | "outage" | "interruption";
  checkpoint?: string;
  replayed: number;
}

/** The arms gave up their steps from the id `from` on. Those steps still count as spent. */
export interface RewindRecord {
  type: "rewind";
  arms: string[];
  from: string;
}

/** Only in format 1, which ran a lost sandbox's commands again and compared their exit codes. */
export interface RebuiltRecord {
  type: "rebuilt";
  arms: string[];
  drifted: boolean;
}

/** An arm's last `end` record is final, unless a later `step` or `rewind` shows that it was resumed. */
export type EndRecord = {
  type: "end";
  arms: string[];
  before?: ArmNotes[];
} /** `failedAt` is the digest of the effect with which the agent broke its sandbox. */ & (
  | { status: "scored"; stop: string; grade: Grade; diff?: string; failedAt?: string }
  | { status: "ungraded"; stop: string }
  /** `stop` is set where the agent had finished and only its grading failed. */
  | { status: "error"; error: string; log?: string; stop?: string }
);

/** Part of a checkpoint on its way to or from a queue's worker, in base64. It is never written to a journal. */
export interface ObjectsRecord {
  type: "objects";
  data: string;
}

/** A whole episode as another tool reported it. */
export interface ImportedRecord {
  type: "imported";
  arms: [string];
  status: Status;
  resolved: boolean | null;
  stop: string | null;
  error?: string;
  flags?: string;
  metrics: Partial<Metrics>;
  /** The sums of `metric()`, in an export of ablate's own. */
  componentMetrics?: Record<string, number>;
  trajectory?: Trajectory;
}

export type JournalRecord =
  | CohortRecord
  | EnvironmentRecord
  | StepRecord
  | AttemptRecord
  | CheckpointRecord
  | ForkRecord
  | RestoreRecord
  | RewindRecord
  | RebuiltRecord
  | EndRecord
  | ImportedRecord
  | ObjectsRecord;

/** What a cohort's driver needs of its journal, which may be on another machine. */
export interface Journal {
  /** What was recorded before now. */
  records: readonly JournalRecord[];
  /** The file of its checkpoints, where that is on this machine. Otherwise they come and go as `objects` records. */
  checkpointFile?: string;
  /** The record is safe once this settles. A failure here must stop the cohort. */
  append(record: JournalRecord): void | Promise<void>;
}

export function notesFor(arm: string, record: StepRecord | EndRecord): Note[] {
  return record.before?.find(({ arms }) => arms?.includes(arm) ?? true)?.notes ?? [];
}
