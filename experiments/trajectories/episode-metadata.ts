import { z } from "zod";
import { type Observation, TOOL_LABELS } from "../../harness/effects.ts";
import type { Manifest, TaskEntry } from "../journal/manifest.ts";
import type { Row } from "../journal/row.ts";
import type { Trajectory } from "../journal/run.ts";

const VERSION = 1;

/** Stored under an export's `ablate` key, so that importing the export gives the same row. */
export const metadataSchema = z.object({
  version: z.literal(VERSION),
  benchmark: z.string(),
  task: z.string(),
  kind: z.enum(["repair", "terminal"]),
  model: z.string(),
  trial: z.int().min(1).max(1000),
  axes: z.record(z.string(), z.union([z.string(), z.number()])),
  status: z.enum(["scored", "ungraded", "error", "pending", "skipped"]),
  resolved: z.boolean().nullable(),
  stop: z.string().nullable(),
  error: z.string().optional(),
  flags: z.string().optional(),
  scripted: z.boolean(),
  metrics: z.record(z.string(), z.number().nullable()),
  /** The sums of `metric()`, by the names that components gave. */
  componentMetrics: z.record(z.string(), z.number()).optional(),
  /** The patch that was graded. */
  patch: z.string().optional(),
  /** What the whole episode did to the files, where that is not the patch. */
  diff: z.string().optional(),
  /** The format that the episode was imported from, if ablate did not run it. */
  imported: z.string().optional(),
  /** A comparison of its run stopped early, so ordinary tests of the run are not valid. */
  stoppedEarly: z.boolean().optional(),
});

export type EpisodeMetadata = z.output<typeof metadataSchema>;

export function metadataOf(
  row: Row,
  kind: TaskEntry["kind"],
  manifest: Manifest,
  trajectory: Trajectory,
): EpisodeMetadata {
  const { benchmark, task, model, trial, status, resolved, stop, error, scripted, flags, task_order: _, ...rest } = row;
  const axes = manifest.configs.find(({ id }) => id === row.config)?.axes ?? {};
  const metrics = Object.fromEntries(
    Object.entries(rest).flatMap(([key, value]) =>
      !(key in axes) && (value === null || typeof value === "number") ? [[key, value]] : [],
    ),
  );
  const outcome = { status, resolved, stop, error: error ?? undefined, flags: flags ?? undefined };
  const patch = trajectory.grade?.patch;
  const changes = { patch, diff: trajectory.diff === patch ? undefined : trajectory.diff };
  const origin = { scripted, imported: manifest.imported };
  return { version: VERSION, benchmark, task, kind, model, trial, axes, ...outcome, ...origin, metrics, ...changes };
}

/** What labels depend on and no format has a field for, as it is exported beside a tool's result. */
export const resultMetadataSchema = z.object({
  denied: z.boolean().optional(),
  label: z.enum(TOOL_LABELS).optional(),
  keepsFolder: z.boolean().optional(),
});

export const resultMetadata = ({ denied, label, keepsFolder }: Observation) =>
  denied || label || keepsFolder ? { denied, label, keepsFolder } : undefined;
