import { UsageError } from "../../util/errors.ts";
import { type BenchmarkSettings, loadBenchmark } from "./benchmark.ts";
import type { BenchmarkFormat, DatasetFlags, Prediction } from "./format.ts";
import { loadFormat } from "./load-format.ts";
import { BUILT_IN_FORMATS, DEFAULT_DATASET_FORMAT } from "./registry.ts";

/** A benchmark that a command is given by `--format` and `--dataset`, with no grid. */
export interface Dataset {
  settings: BenchmarkSettings;
  readPredictions(file: string): Promise<Prediction[]>;
  referencePatches(): Promise<Map<string, string | undefined>>;
}

export async function openDataset(flags: DatasetFlags, name: string = DEFAULT_DATASET_FORMAT): Promise<Dataset> {
  const { format } = await loadFormat(name, ".");
  if (!format.fromFlags && (flags.image || flags.network)) {
    throw new UsageError(`The format ${name} takes neither --image nor --network.`);
  }
  const { path, options } = format.fromFlags?.(flags) ?? { path: flags.dataset };
  const settings = { format: name, path, options };
  return {
    settings,
    async readPredictions(file) {
      if (!format.readPredictions) throw new UsageError(`The format ${name} does not read predictions.`);
      const predictions = await format.readPredictions(file);
      const tasks = new Set<string>();
      for (const { task, patch } of predictions) {
        if (typeof patch !== "string") throw new UsageError(`${name}: readPredictions must return { task, patch }.`);
        if (tasks.has(task)) throw new UsageError(`${file}: ${task} has two predictions. Keep one of them.`);
        tasks.add(task);
      }
      return predictions;
    },
    async referencePatches() {
      if (format.referencePatches) return format.referencePatches(flags.dataset);
      const { tasks } = await loadBenchmark(settings, ".");
      return new Map(tasks.map((task) => [task.name, task.referencePatch]));
    },
  };
}

/** The formats that an import uses: the named one alone recognizes tasks, and any one may read results. */
export async function importFormats(name?: string) {
  const builtIn: Pick<BenchmarkFormat, "recognize" | "results">[] = Object.values(BUILT_IN_FORMATS);
  const named = name ? [(await loadFormat(name, ".")).format] : undefined;
  return {
    formats: [...new Set([...(named ?? []), ...builtIn])],
    recognize: (task: string) => (named ?? builtIn).map((format) => format.recognize?.(task)).find(Boolean),
  };
}
