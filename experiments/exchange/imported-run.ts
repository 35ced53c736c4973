import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { openJournal } from "../journal/file.ts";
import { plannedCohorts, writeManifest } from "../journal/folder.ts";
import { withImportedLabels } from "../journal/imported-labels.ts";
import { type Config, type Family, FORMAT_VERSION, type Manifest, type TaskEntry } from "../journal/manifest.ts";
import type { CohortKey } from "../journal/run.ts";
import { cohortName } from "../results/cohorts.ts";
import { closeJournal } from "../results/summary-cache.ts";
import type { ImportedEpisode } from "../trajectories/parsed.ts";

export interface ImportedRun {
  name: string;
  format: string;
  episodes: ImportedEpisode[];
  /** Given the run's configs, since families refer to them by id. */
  families?: (configs: Config[]) => Family[];
}

const configId = ({ benchmark, model, axes }: ImportedEpisode) => digest([benchmark, model, axes]);
const slot = (cohort: CohortKey, config: string) => cohortName(cohort) + config;

function manifestOf({ name, format, episodes, families }: ImportedRun): Manifest {
  const axes = [...new Set(episodes.flatMap((episode) => Object.keys(episode.axes)))];
  const configs = new Map<string, Omit<Config, "label">>();
  const models = new Map<string, Manifest["models"][string]>();
  const tasks = new Map<string, Map<string, TaskEntry>>();
  for (const episode of episodes) {
    const { benchmark, model, task, kind, scripted = false } = episode;
    const id = configId(episode);
    const values = Object.fromEntries(axes.map((axis) => [axis, episode.axes[axis] ?? ""]));
    configs.set(id, { id, benchmark, model, axes: values, identity: values });
    models.set(model, { hash: "", scripted: scripted || (models.get(model)?.scripted ?? false) });
    tasks.set(benchmark, (tasks.get(benchmark) ?? new Map()).set(task, { name: task, hash: "", kind }));
  }
  const labelled = withImportedLabels([...configs.values()], name);
  return {
    version: FORMAT_VERSION,
    name,
    imported: format,
    axes,
    configs: labelled,
    models: Object.fromEntries(models),
    benchmarks: Object.fromEntries(
      [...tasks].map(([benchmark, entries]) => [benchmark, { format, tasks: [...entries.values()], excluded: [] }]),
    ),
    families: families?.(labelled) ?? [],
    trials: episodes.reduce((most, { trial }) => Math.max(most, trial), 1),
    starts: [],
  };
}

/** Writes another tool's episodes as a run, in a new or empty folder. Those that a config lacks are `pending`. */
export async function writeImportedRun(dir: string, run: ImportedRun): Promise<void> {
  if (existsSync(dir) && readdirSync(dir).length > 0) {
    throw new UsageError(`${dir} is not empty. Import into a new folder.`);
  }
  const bySlot = new Map<string, ImportedEpisode>();
  for (const episode of run.episodes) {
    const key = slot(episode, configId(episode));
    if (bySlot.has(key)) {
      throw new UsageError(`Two episodes are for ${episode.task} with ${episode.model} in trial ${episode.trial}.`);
    }
    bySlot.set(key, episode);
  }
  const manifest = manifestOf(run);
  mkdirSync(dir, { recursive: true });
  for (const { key, id, configs } of plannedCohorts(manifest)) {
    const journal = openJournal(dir, { key, id });
    for (const config of configs) {
      const episode = bySlot.get(slot(key, config.id));
      if (!episode) continue;
      const { status, resolved, stop, error, flags, metrics, componentMetrics, trajectory } = episode;
      journal.append({
        type: "imported",
        arms: [config.id],
        status,
        resolved,
        stop,
        error,
        flags,
        metrics,
        componentMetrics,
        trajectory,
      });
    }
    await closeJournal(journal, { flush: false });
  }
  writeManifest(dir, manifest);
}
