import { appendFileSync, cpSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { rules } from "../../analysis/labels/rules.ts";
import { analyzeRun } from "../../analysis/trajectories/analyze.ts";
import { cacheKey, rulesDigest } from "../../analysis/trajectories/cache.ts";
import { readCacheFile, writeCacheFile } from "../../experiments/results/cache-file.ts";
import { journalFiles, openRun } from "../../experiments/results/open.ts";
import { packagePath } from "../../util/package.ts";
import { ablate } from "../support/cli.ts";
import { scratch } from "../support/files.ts";

test("a run saves its analyses, which stand in for its journals only while they are current", async () => {
  const dir = join(scratch(), "run");
  const grid = packagePath("grids/quickstart.yaml");
  const { status } = await ablate(["run", grid, "--out", dir, "--tasks", "incident-trace,lru-expiry", "--no-report"]);
  expect(status).toBe(0);
  const run = openRun(dir);
  // Only the rules themselves are saved, so a copy of them reads every journal.
  const expected = analyzeRun(run, { ...rules });
  expect(expected.some(({ recall }) => recall.events.length > 0)).toBe(true);
  const journalsRead = () => {
    let reads = 0;
    const trajectories = (key) => {
      reads++;
      return run.trajectories(key);
    };
    expect(analyzeRun({ ...run, trajectories })).toEqual(expected);
    return reads;
  };
  expect(journalsRead()).toBe(0);
  expect(JSON.parse((await ablate(["label", dir, "--json"])).stdout).episodes).toEqual(expected);

  const [journal] = journalFiles(dir);
  const saved = journal.replace(/jsonl$/, "labels.json");
  appendFileSync(journal, '{"type":');
  expect([journalsRead(), journalsRead()]).toEqual([1, 0]);
  writeFileSync(saved, '{"key":');
  expect([journalsRead(), journalsRead()]).toEqual([1, 0]);

  // Another build, in which one rule differs, saved this file.
  const build = scratch();
  for (const part of ["analysis", "util", "experiments/results"]) {
    cpSync(packagePath("dist", part), join(build, part), { recursive: true });
  }
  const current = rulesDigest(build);
  appendFileSync(join(build, "analysis/labels/commands.js"), "READERS.lastIndex = 0;");
  const key = ["repair", "terminal"].map((kind) => cacheKey(journal, kind)).find((each) => readCacheFile(saved, each));
  writeCacheFile(saved, key.replace(current, rulesDigest(build)), readCacheFile(saved, key));
  expect([journalsRead(), journalsRead()]).toEqual([1, 0]);

  // A folder in its place stands for a run that cannot be written to.
  rmSync(saved);
  mkdirSync(saved);
  expect([journalsRead(), journalsRead(), readdirSync(saved)]).toEqual([1, 1, []]);
}, 180_000);
