import { dirname, resolve } from "node:path";
import { USER_FILE } from "../../harness/config/modules.ts";
import { type SandboxSettings, sandboxSchema } from "../../harness/sandbox/settings.ts";
import { UsageError } from "../../util/errors.ts";
import type { BenchmarkSettings } from "../benchmarks/benchmark.ts";
import { loadGrid } from "../grid/load.ts";
import type { GridSettings } from "../grid/schema.ts";
import type { Manifest } from "../journal/manifest.ts";

export interface RegradeSourceOptions {
  /** Regrade only the benchmarks of this format, by these settings. Paths are relative to the working directory. */
  benchmark?: BenchmarkSettings;
  /** A grid file whose benchmarks replace those that the run was started with. */
  grid?: string;
  sandboxKind?: string;
}

/** Where a run's tasks are now, and the sandbox settings that it ran with. */
export interface RegradeSource {
  benchmarks: [name: string, BenchmarkSettings][];
  baseDir: string;
  sandbox: SandboxSettings;
  /** The folder that a sandbox back end of the user's is named from. */
  sandboxDir?: string;
}

export async function findSource(
  dir: string,
  manifest: Manifest,
  options: RegradeSourceOptions,
): Promise<RegradeSource> {
  const { benchmark, grid: gridFile, sandboxKind } = options;
  const grid = gridFile === undefined ? undefined : await loadGrid(gridFile);
  const settings = grid?.settings ?? (manifest.grid as Partial<GridSettings> | undefined);
  const otherKind = sandboxKind &&
    sandboxKind !== settings?.sandbox?.kind && { kind: sandboxKind, options: undefined, start: undefined };
  const sandbox = sandboxSchema.parse({ ...settings?.sandbox, ...otherKind });
  const baseDir = grid?.baseDir ?? (manifest.gridFile && dirname(resolve(dir, manifest.gridFile)));
  const sandboxDir = otherKind ? undefined : baseDir;
  const names = Object.keys(manifest.benchmarks);
  if (benchmark) {
    // The run names a user's format from its grid's folder, and the command from the working directory.
    const place = (format = "", from = ".") => (USER_FILE.test(format) ? resolve(from, format) : format);
    const matching = names.filter(
      (name) => place(manifest.benchmarks[name]?.format, baseDir) === place(benchmark.format),
    );
    if (matching.length === 0) {
      throw new UsageError(`${dir} has no episodes of the format ${benchmark.format}. Leave out --dataset.`);
    }
    return { benchmarks: matching.map((name) => [name, benchmark]), baseDir: ".", sandbox, sandboxDir };
  }
  if (!baseDir) throw new UsageError(`${dir} does not say where its tasks are. Pass --grid FILE, or --dataset ROWS.`);
  const benchmarks = names.map((name): [string, BenchmarkSettings] => {
    const found = settings?.benchmarks?.[name];
    if (!found) throw new UsageError(`${gridFile ?? dir}: its grid has no benchmark named ${name}.`);
    return [name, found];
  });
  return { benchmarks, baseDir, sandbox, sandboxDir };
}
