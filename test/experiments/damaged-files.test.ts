import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { analyzeRun } from "../../analysis/trajectories/analyze.ts";
import { readManifest, writeManifest } from "../../experiments/journal/folder.ts";
import { journalFiles, openRun } from "../../experiments/results/open.ts";
import { UsageError } from "../../util/errors.ts";
import { scratch } from "../support/files.ts";

// The files beside the journals: run.json, and what is kept for speed.

/** A run of the first release, whose saved figures are of an older version. */
function olderRun() {
  const dir = join(scratch(), "run");
  cpSync(fileURLToPath(new URL("format-1/finished", import.meta.url)), dir, { recursive: true });
  const [journal] = journalFiles(dir);
  return { dir, journal, beside: (name) => journal.replace(/jsonl$/, `${name}.json`) };
}

function results(dir) {
  const run = openRun(dir);
  return { episodes: run.episodes, spent: run.spent, analyses: analyzeRun(run) };
}

test.each(["summary", "labels"])("a damaged or edited %s file is ignored, and made again", (name) => {
  const { dir, beside } = olderRun();
  const expected = results(dir);
  const saved = readFileSync(beside(name), "utf8");
  const edits = [
    saved.slice(0, -20),
    "",
    "null",
    saved.replace(/"episodes":\{"\w/, '"episodes":{"_'),
    saved.replace('"episodes"', '"episodez"'),
    saved.replace(/"(turns|calls)":\d/, '"$1":9'),
    saved.replace(/"resolved"(:true)?/, (found) => (found.includes(":") ? '"resolved":false' : '"no_edit"')),
  ];
  for (const edited of edits) {
    expect(edited).not.toBe(saved);
    writeFileSync(beside(name), edited);
    expect(results(dir)).toEqual(expected);
    expect(readFileSync(beside(name), "utf8")).toBe(saved);
  }
});

test("an older run's journals are read again only once changed, or each time where nothing can be saved", () => {
  const { dir, journal, beside } = olderRun();
  utimesSync(journal, 1, 1);
  const { episodes } = openRun(dir);
  const whole = readFileSync(journal);
  writeFileSync(journal, " ".repeat(whole.length));
  expect(openRun(dir).episodes).not.toEqual(episodes);
  utimesSync(journal, 1, 1);
  expect(openRun(dir).episodes).toEqual(episodes);

  // A folder in its place stands for a run that cannot be written to.
  writeFileSync(journal, whole);
  rmSync(beside("summary"));
  mkdirSync(beside("summary"));
  expect(openRun(dir).episodes).toEqual(episodes);
  expect(statSync(beside("summary")).isDirectory()).toBe(true);
});

test("nothing is saved by the viewer's way of reading, or for a journal that is damaged or has a torn line", () => {
  const { dir, journal, beside } = olderRun();
  rmSync(beside("summary"));
  openRun(dir, new Map());
  const whole = readFileSync(journal, "utf8");
  for (const text of [`${whole}{"type":`, whole.replace('"type":"step"', '"type":"stop"')]) {
    writeFileSync(journal, text);
    openRun(dir);
  }
  expect(existsSync(beside("summary"))).toBe(false);
});

/** Each copy of a JSON value in which one part is removed, repeated or replaced, with the path of that part. */
function* edited(value, path = "") {
  if (typeof value !== "object" || value === null) return;
  const list = Array.isArray(value);
  for (const [key, part] of Object.entries(value)) {
    const put = (next) => (list ? value.with(Number(key), next) : { ...value, [key]: next });
    yield [`${path}.${key} removed`, list ? value.toSpliced(Number(key), 1) : put(undefined)];
    if (list) yield [`${path}.${key} repeated`, [...value, part]];
    for (const other of [null, "x", 0]) yield [`${path}.${key} = ${other}`, put(other)];
    for (const [how, next] of edited(part, `${path}.${key}`)) yield [how, put(next)];
  }
}

test("any one edit of run.json is refused with its name, or leaves every episode's result as it was", () => {
  const { dir } = olderRun();
  writeManifest(dir, readManifest(dir));
  const file = join(dir, "run.json");
  const outcomes = ({ episodes }) => episodes.map(({ row }) => [row.task, row.config, row.resolved, row.turns]);
  const expected = outcomes(openRun(dir));
  const faults = [];
  let refused = 0;
  for (const [how, manifest] of edited(JSON.parse(readFileSync(file, "utf8")))) {
    writeFileSync(file, JSON.stringify(manifest));
    try {
      expect(outcomes(openRun(dir))).toEqual(expected);
    } catch (error) {
      if (error instanceof UsageError && error.message.startsWith(`${file} is damaged`)) refused++;
      else faults.push(`${how}: ${error.message}`);
    }
  }
  expect(faults).toEqual([]);
  expect(refused).toBeGreaterThan(100);
});
