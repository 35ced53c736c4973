import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UsageError } from "../../util/errors.ts";
import { plural } from "../../util/text.ts";
import type { BenchmarkFormat, ImportScan, ResultsReader } from "../benchmarks/format.ts";
import { type ParsedEpisode, readJson, validate } from "../trajectories/parsed.ts";
import { readTrajectory, TRAJECTORY_FORMATS } from "../trajectories/registry.ts";
import { whatImportReads } from "./format-names.ts";
import { readResultsTable } from "./results-table.ts";

/** Files that lie beside other tools' results and hold none, so they are left out with no note. */
const NO_RESULTS = /^(result|config|lock|run|preds)\.json$/;

/** The least that a reader must give, which is checked since it may be a user's. */
const episodeSchema = z
  .object({
    file: z.string(),
    format: z.string(),
    source: z.string(),
    task: z.string(),
    status: z.enum(["scored", "ungraded", "error", "pending", "skipped"]),
    resolved: z.boolean().nullable(),
    stop: z.string().nullable(),
    axes: z.object({}),
    metrics: z.object({}),
  })
  .refine(({ status, resolved }) => status !== "scored" || resolved !== null, {
    path: ["resolved"],
    error: "a scored episode needs true or false",
  });

const examples = (files: string[]) => `${files.slice(0, 2).join(", ")}${files.length > 2 ? ", ..." : ""}`;

class FileScanner implements ImportScan {
  episodes: ParsedEpisode[] = [];
  readonly readers: ResultsReader[] = [];
  readonly unrecognized: string[] = [];
  readonly notes: string[] = [];
  readonly #visited = new Set<string>();

  visit(path: string): boolean {
    return this.#visited.size < this.#visited.add(realpathSync(path)).size;
  }

  note(items: string[], noun: string, what: string): void {
    if (items.length > 0) this.notes.push(`${plural(items.length, noun)} ${what}: ${examples(items)}`);
  }

  /** Whether the file was of a known format. */
  addJson(file: string): boolean {
    const data = readJson(file);
    if (this.readers.some((reader) => reader.readJson(file, data))) return true;
    const episode = readTrajectory(file, data);
    if (episode) this.episodes.push(episode);
    return episode !== undefined;
  }

  addFolder(folder: string): void {
    if (this.readers.some((reader) => reader.readFolder?.(folder))) return;
    for (const name of readdirSync(folder).sort()) {
      const path = join(folder, name);
      const stats = statSync(path, { throwIfNoEntry: false });
      if (name.startsWith(".") || name === "node_modules" || !stats) continue;
      if (stats.isDirectory()) {
        if (this.visit(path)) this.addFolder(path);
      } else if (name.endsWith(".json") && this.visit(path) && !this.addJson(path)) {
        if (!NO_RESULTS.test(name)) this.unrecognized.push(path);
      }
    }
  }
}

/** Every episode in these files and folders. What was left out or assumed is added to `notes`. */
export async function readPaths(
  paths: string[],
  formats: Pick<BenchmarkFormat, "results">[],
  axes: string[],
  notes: string[],
): Promise<ParsedEpisode[]> {
  const scanner = new FileScanner();
  for (const { results } of formats) if (results) scanner.readers.push(await results.open(scanner));
  let rows: ParsedEpisode[] = [];
  for (const given of paths) {
    if (!existsSync(given)) throw new UsageError(`${given}: there is no such file or folder.`);
    const real = realpathSync(given);
    const path = scanner.readers.map((reader) => reader.folderOf?.(real)).find(Boolean) ?? real;
    const refusal = Array.from(TRAJECTORY_FORMATS.values(), (format) => format.refusal?.(path)).find(Boolean);
    if (!scanner.visit(path)) continue;
    if (statSync(path).isDirectory()) scanner.addFolder(path);
    else if (refusal) throw new UsageError(`${given}: ${refusal} ${whatImportReads()}`);
    else if (!path.endsWith(".json")) rows = rows.concat(readResultsTable(given, axes, notes));
    else if (scanner.addJson(path)) continue;
    else if (Array.isArray(readJson(path))) rows = rows.concat(readResultsTable(given, axes, notes));
    else throw new UsageError(`${given}: its format is unknown. ${whatImportReads()}`);
  }
  const parts = new Set(scanner.episodes.flatMap((episode) => episode.parts ?? []));
  scanner.episodes = scanner.episodes.filter(({ file }) => !parts.has(file));
  scanner.note([...parts], "file", "counted as part of another trajectory");
  scanner.note(scanner.unrecognized, "JSON file", "of no known format left out");
  for (const reader of scanner.readers) reader.finish?.();
  for (const episode of scanner.episodes) validate(episodeSchema, episode, episode.file ?? "results", "episode");
  const partial = scanner.episodes.flatMap(({ file, reward = 0 }) => (reward > 0 && reward < 1 ? file : []));
  scanner.note(partial, "trial", "with a reward between 0 and 1 counted as unresolved");
  notes.push(...scanner.notes);
  const all = [...scanner.episodes, ...rows];
  if (all.length === 0) throw new UsageError(`No episodes were found in ${examples(paths)}. ${whatImportReads()}`);
  return all;
}
