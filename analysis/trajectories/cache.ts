import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { readCacheFile, writeCacheFile } from "../../experiments/results/cache-file.ts";
import { mapValues } from "../../util/collections.ts";
import { digest } from "../../util/json.ts";
import { packagePath, version } from "../../util/package.ts";
import type { Kind, Label } from "../labels/labeller.ts";
import type { Compact, TrajectoryAnalysis } from "./analysis.ts";

// Beside each journal is what the rules made of its episodes, so that a report need not read gigabytes of text.

/** The code that makes an analysis, as paths in the build. */
const RULES_CODE = ["analysis/labels", "analysis/trajectories", "util/shell.js", "experiments/results/trajectory.js"];

/** A hash of that code, so that any change to the rules makes the saved files stale. */
export function rulesDigest(build: string): string {
  const paths = RULES_CODE.map((path) => join(build, path)).filter(existsSync);
  const files = paths.flatMap((path) =>
    path.endsWith(".js") ? path : readdirSync(path).map((name) => join(path, name)),
  );
  return digest(
    files
      .filter((file) => file.endsWith(".js"))
      .sort()
      .map((file) => readFileSync(file, "utf8")),
  );
}

let builtRules: string | undefined;

/** By config id. Null for a finished episode that has no trajectory. */
export type CohortAnalyses = Record<string, Compact<TrajectoryAnalysis> | null>;

/** Most turns have one of a few lists of labels, so a turn is stored as an index into `lists`. */
interface Stored {
  lists: Label[][];
  episodes: Record<string, (Omit<Compact<TrajectoryAnalysis>, "units"> & { turns: number[] }) | null>;
}

const cachePath = (journal: string) => journal.replace(/jsonl$/, "labels.json");

/** All that a saved analysis depends on. Undefined where there is no journal. */
export function cacheKey(journal: string, kind: Kind): string | undefined {
  const bytes = statSync(journal, { throwIfNoEntry: false })?.size;
  builtRules ??= rulesDigest(packagePath("dist"));
  return bytes === undefined ? undefined : `${version} ${builtRules} ${kind} ${bytes}`;
}

function pack(analyses: CohortAnalyses): Stored {
  const lists: Label[][] = [];
  const indexes = new Map<string, number>();
  const indexOf = (list: Label[]) => {
    const key = list.join();
    if (!indexes.has(key)) indexes.set(key, lists.push(list) - 1);
    return indexes.get(key) ?? 0;
  };
  const episodes = mapValues(analyses, (analysis) => {
    if (!analysis) return null;
    const { units, ...rest } = analysis;
    return { ...rest, turns: units.map(indexOf) };
  });
  return { lists, episodes };
}

function unpack({ lists, episodes }: Stored): CohortAnalyses {
  return mapValues(episodes, (stored) => {
    if (!stored) return null;
    const { turns, ...rest } = stored;
    return { ...rest, units: turns.map((at) => lists[at] ?? []) };
  });
}

/** The same analyses with their turns' lists of labels shared, which takes a fifth of the memory. */
export const compacted = (analyses: CohortAnalyses) => unpack(structuredClone(pack(analyses)));

export function saveAnalyses(journal: string, key: string, analyses: CohortAnalyses): void {
  writeCacheFile(cachePath(journal), key, pack(analyses));
}

export function savedAnalyses(journal: string, key: string): CohortAnalyses | undefined {
  const saved = readCacheFile<Stored>(cachePath(journal), key);
  return saved && unpack(saved);
}
