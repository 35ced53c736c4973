import { existsSync, renameSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { mapValues } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { digest, isRecord, parseJson } from "../../util/json.ts";
import { readText } from "../../util/text.ts";
import { withImportedLabels } from "./imported-labels.ts";
import { FORMAT_VERSION, type Manifest, manifestSchema, type TaskEntry } from "./manifest.ts";
import type { CohortKey } from "./run.ts";

// Where things are in a run folder.

export const JOURNALS = "journal";
export const CHECKPOINTS = "checkpoints";
const MAX_MANIFEST_MEGABYTES = 200;

export const manifestPath = (dir: string) => join(dir, "run.json");

/** A reader never sees half of the file. */
export function replaceFile(file: string, text: string, options?: { flush: boolean }): void {
  writeFileSync(`${file}.new`, text, options);
  renameSync(`${file}.new`, file);
}

/** Covers all that decides which episodes a run has. */
function episodesChecksum({ trials, configs, models, benchmarks }: Manifest): string {
  return digest([
    trials,
    configs.map(({ id, benchmark, model }) => [id, benchmark, model]),
    mapValues(models, ({ hash }) => hash),
    mapValues(benchmarks, ({ tasks }) => tasks.map(({ name, hash }) => [name, hash])),
  ]);
}

export function writeManifest(dir: string, manifest: Manifest): void {
  const stored = { ...manifest, episodesChecksum: episodesChecksum(manifest) };
  replaceFile(manifestPath(dir), `${JSON.stringify(stored, null, 1)}\n`, { flush: true });
}

const howToMend = (imported: unknown) =>
  imported
    ? "Restore it, or import the run again."
    : "Restore it, or remove it and run the grid again: the journals hold every result.";

/** For a run whose journals hold episodes that its manifest does not list. Only a change of grid may have left them out. */
export function refuseEditedEpisodes(dir: string, manifest: Manifest): void {
  if ([undefined, episodesChecksum(manifest)].includes(manifest.episodesChecksum)) return;
  throw new UsageError(
    `${manifestPath(dir)} is damaged: its configs, models, tasks or trials were changed, and it leaves out recorded episodes. ` +
      `${howToMend(manifest.imported)} If you meant to leave them out, remove its episodesChecksum.`,
  );
}

export function refuseNewerFormat(file: string, version: number): void {
  if (version <= FORMAT_VERSION) return;
  throw new UsageError(`${file} has format ${version}, and this ablate reads up to ${FORMAT_VERSION}. Upgrade ablate.`);
}

export function readManifest(dir: string): Manifest {
  const file = manifestPath(dir);
  if (!existsSync(file)) {
    throw new UsageError(`${dir} is not a run: it has no run.json. Give the folder that --out named.`);
  }
  const manifest = parseJson(readText(file, MAX_MANIFEST_MEGABYTES));
  if (isRecord(manifest) && typeof manifest.version === "number") refuseNewerFormat(file, manifest.version);
  const { data, error } = manifestSchema.safeParse(manifest);
  // Format 1 labelled an import's configs with bare values, such as "T4 128k off tools".
  if (data?.imported && data.version === 1) return { ...data, configs: withImportedLabels(data.configs, data.name) };
  if (data) return data;
  const [issue] = error.issues;
  const cause = issue?.path.length ? ` at ${issue.path.join(".")} (${issue.message})` : ": it is not a JSON object";
  throw new UsageError(`${file} is damaged${cause}. ${howToMend(isRecord(manifest) && manifest.imported)}`);
}

/** A changed task or model gives another id, so its episodes never meet the old ones. */
export function cohortId(key: CohortKey, task: Pick<TaskEntry, "hash">, manifest: Pick<Manifest, "models">): string {
  return digest([key.benchmark, key.task, task.hash, key.model, manifest.models[key.model]?.hash, key.trial]);
}

const slug = (name: string) => name.replace(/^\.|[^\w.-]+/g, "_").slice(0, 80) || "_";

export function journalPath(dir: string, { benchmark, task, model, trial }: CohortKey, id: string): string {
  return join(dir, JOURNALS, slug(benchmark), slug(task), `${slug(model)}.${trial}.${id.slice(0, 12)}.jsonl`);
}

/** The file of a cohort's checkpoints, given that of its journal. */
export function checkpointPath(dir: string, journal: string): string {
  return join(dir, CHECKPOINTS, relative(join(dir, JOURNALS), journal).replace(/jsonl$/, "pack"));
}

export interface PlannedCohort {
  key: CohortKey;
  id: string;
  configs: Manifest["configs"];
}

/** In the order that they run, which keeps a half-finished sweep paired. */
export function* plannedCohorts(manifest: Manifest): Generator<PlannedCohort> {
  for (let trial = 1; trial <= manifest.trials; trial++) {
    for (const [benchmark, { tasks }] of Object.entries(manifest.benchmarks)) {
      const byModel = Object.keys(manifest.models).map((model) => ({
        model,
        configs: manifest.configs.filter((config) => config.benchmark === benchmark && config.model === model),
      }));
      for (const task of tasks) {
        for (const { model, configs } of byModel) {
          const key = { benchmark, task: task.name, model, trial };
          if (configs.length > 0) yield { key, id: cohortId(key, task, manifest), configs };
        }
      }
    }
  }
}
