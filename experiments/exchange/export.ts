import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import type { BenchmarkFormat, ExportedFile, GradedEpisode } from "../benchmarks/format.ts";
import { builtInFormat } from "../benchmarks/settings.ts";
import type { Run } from "../journal/run.ts";
import { recordedCohorts } from "../results/cohorts.ts";
import { metadataOf } from "../trajectories/episode-metadata.ts";
import type { TrajectoryFormat } from "../trajectories/format.ts";
import { TRAJECTORY_FORMATS } from "../trajectories/registry.ts";
import { benchmarkFormatNames, writableTrajectoryFormats } from "./format-names.ts";

/** A task keeps its name, by which other tools know it, unless that is unsafe in a path. */
const fileName = (task: string) => (/^\w[\w.+-]{0,150}$/.test(task) ? task : `task-${digest(task)}`);

function* episodesOf(run: Run) {
  const labels = new Map(run.manifest.configs.map(({ id, label }) => [id, label]));
  for (const { kind, episodes } of recordedCohorts(run)) {
    for (const { row, trajectory } of episodes) {
      const label = labels.get(row.config) ?? "";
      const words = [row.benchmark, row.model, label].join(" ").match(/\w+/g) ?? [];
      const folder = `${words.join("-").slice(0, 100)}_${row.config.slice(0, 8)}_trial${row.trial}`;
      yield { kind, row, trajectory, label, names: { folder, task: fileName(row.task) } };
    }
  }
}

function* gradedEpisodes(run: Run): Generator<GradedEpisode> {
  for (const { row, trajectory, label, names } of episodesOf(run)) {
    const { benchmark, model, config, task, trial } = row;
    if (trajectory.grade) yield { benchmark, model, config, label, task, trial, grade: trajectory.grade, names };
  }
}

function* trajectoryFiles(run: Run, writer: Required<TrajectoryFormat>["writer"]): Generator<ExportedFile> {
  const stoppedEarly = run.episodes.some(({ row }) => row.status === "skipped") || undefined;
  const metricsOf = new Map(run.episodes.map(({ row, metrics }) => [row, metrics]));
  for (const { kind, row, trajectory, names } of episodesOf(run)) {
    const componentMetrics = metricsOf.get(row);
    const metadata = { ...metadataOf(row, kind, run.manifest, trajectory), componentMetrics, stoppedEarly };
    const document = writer.document(trajectory, metadata, digest([row.config, row.task, row.trial]));
    yield [join(names.folder, names.task + writer.suffix), `${JSON.stringify(document, null, 1)}\n`];
  }
}

function filesOf(run: Run, format: string | BenchmarkFormat): { files: Iterable<ExportedFile>; content: string } {
  const writer = typeof format === "string" && TRAJECTORY_FORMATS.get(format)?.writer;
  if (writer) return { files: trajectoryFiles(run, writer), content: "a trajectory" };
  const files = (typeof format === "string" ? builtInFormat(format) : format)?.exportFiles?.(gradedEpisodes(run));
  if (files) return { files, content: "a patch or submission that this format exports" };
  const names = [...writableTrajectoryFormats(), ...benchmarkFormatNames("exportFiles")].join(", ");
  throw new UsageError(`--format: expected ${names}, or a file such as ./mine.ts whose format has exportFiles.`);
}

/**
 * Writes a run's finished episodes as trajectories, or as a benchmark's own tools take them, into a new or empty
 * folder. Gives the files' paths.
 */
export function exportRun(run: Run, format: string | BenchmarkFormat, out: string): string[] {
  const { files, content } = filesOf(run, format);
  if (existsSync(out) && readdirSync(out).length > 0) {
    throw new UsageError(`${out} is not empty. Remove it, or name another folder with --out.`);
  }
  const written = Array.from(files, ([path, data]) => {
    const file = join(out, path);
    if (relative(out, file).split(sep)[0] === "..") throw new UsageError(`exportFiles: ${path} is outside ${out}.`);
    if (existsSync(file)) throw new UsageError(`Two of the files would be named ${path}.`);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, data);
    return file;
  });
  if (written.length > 0) return written;
  throw new UsageError(`${run.dir} has no finished episode with ${content}.`);
}
