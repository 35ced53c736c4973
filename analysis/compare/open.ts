import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { runSource, type Source } from "./source.ts";
import { type TableSourceOptions, tableSource } from "./table-source.ts";

/** A run's folder, or a CSV or JSON Lines table. */
export async function openSource(path: string, options: TableSourceOptions = {}): Promise<Source> {
  const dir = basename(path) === "run.json" ? dirname(path) : path;
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) return tableSource(path, options);
  const { openRun } = await import("../../experiments/results/open.ts");
  return runSource(dir, openRun(dir), options);
}
