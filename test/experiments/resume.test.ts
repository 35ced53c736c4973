import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { openRun } from "../../experiments/index.ts";
import { journalFiles } from "../../experiments/results/open.ts";
import * as tiers from "../../harness/context/tiers.ts";
import { writeFiles } from "../support/files.ts";
import { chatServer, rowsOf, sameRows, study } from "../support/study.ts";
import { noise, playing, taskFiles, turnOf } from "../support/turns.ts";

vi.mock("../../harness/context/tiers.ts", { spy: true });

const TURNS = ["echo a > f", "echo b >> f", "cat f", "[ $(wc -l < f) = 2 ] && touch done"];

/** A study whose first run stops when the model is asked for turn 3. */
async function interrupted(turns = TURNS, settings = {}) {
  const stop = new AbortController();
  const fault = (request) => {
    if (turnOf(request) !== 3 || stop.signal.aborted) return undefined;
    stop.abort();
    return "stall";
  };
  const server = await chatServer({ reply: playing(turns), fault });
  const grid = study({ server, sweep: { tier: ["T0", "T1"] }, ...settings });
  return { server, grid, first: await grid.run({ signal: stop.signal }) };
}

test("a run resumes in mid-episode, past a torn line, and pays for no recorded call again", async () => {
  const { server, grid, first } = await interrupted();
  expect(rowsOf(first)).toMatchObject(Array(2).fill({ status: "pending", resolved: null }));
  appendFileSync(journalFiles(grid.out)[0], '{"type":"step","id":"to');
  const resumed = await grid.run();
  expect(rowsOf(resumed)).toMatchObject(
    Array(2).fill({ resolved: true, turns: 5, shared_turns: 5, recovery: "restored", restores: 1 }),
  );
  expect(server.billed.calls).toBe(5);
  expect(sameRows(resumed)).toEqual(sameRows(await grid.run({ out: join(grid.dir, "clean") })));
});

test("a component that asks for something else on resuming is an error", async () => {
  const files = {
    "clock.ts": "export default () => { let turn = 0; return { aside: () => turn++ && String(Math.random()) }; };",
  };
  const { grid } = await interrupted(TURNS, { files, sweep: { planning: "clock.ts" } });
  expect(rowsOf(await grid.run())).toMatchObject([
    { status: "error", error: expect.stringContaining("its recorded step") },
  ]);
});

test("adding arms, models, tasks and trials runs only what is new, and a changed price only reprices", async () => {
  const server = await chatServer({ reply: playing(["touch done"]) });
  const grid = study({ server, sweep: { tier: ["T0"] } });
  const episodesRun = async (changes, options) => {
    const before = server.billed.calls;
    grid.write(changes);
    await grid.run(options);
    return (server.billed.calls - before) / 2;
  };
  const entry = (input) => ({ base_url: server.url, price: { input, output: 0 } });
  const sweep = { tier: ["T0", "T2"] };
  expect(await episodesRun({})).toBe(1);
  expect(await episodesRun({})).toBe(0);
  expect(await episodesRun({ sweep })).toBe(1);
  writeFiles(grid.dir, taskFiles({ two: {} }));
  expect(await episodesRun({ sweep }, { limit: 1 })).toBe(0);
  expect(await episodesRun({ sweep })).toBe(2);
  expect(await episodesRun({ sweep, trials: 2 })).toBe(4);
  expect(await episodesRun({ sweep, trials: 2, models: { m: entry(1), n: entry(1) } })).toBe(8);
  expect(await episodesRun({ sweep, trials: 2, models: { m: entry(5) } }, { limit: 1 })).toBe(0);

  const run = openRun(grid.out);
  expect(rowsOf(run)).toHaveLength(8);
  for (const row of rowsOf(run)) expect(row.cost_usd).toBeCloseTo((5 * row.input_tokens) / 1e6, 10);
  expect(run.spent.calls).toBe(server.billed.calls);
  expect(run.spent.costUsd).toBeCloseTo((3 * server.billed.prompt) / 1e6, 10);
});

test("a changed setting, prompt, model or task is named, and never mixed with old results", async () => {
  const server = await chatServer({ reply: playing(["touch done"]) });
  const grid = study({ server });
  const before = sameRows(await grid.run());
  for (const [changes, message] of [
    [{ defaults: { temperature: 0.7 } }, "temperature changed from 0 to 0.7"],
    [{ defaults: { prompts: { task: "Do: {{task}}" } } }, 'prompts.task changed from unset to "Do: {{task}}"'],
    [{ models: { m: { base_url: server.url, model: "other" } } }, 'm: model changed from "m" to "other"'],
  ]) {
    grid.write(changes);
    await expect(grid.run()).rejects.toThrow(message);
  }
  grid.write();
  writeFiles(grid.dir, taskFiles({ one: { test: "false" } }));
  await expect(grid.run()).rejects.toThrow("the task one of b changed");
  expect(sameRows(openRun(grid.out))).toEqual(before);
  expect(rowsOf(await grid.run({ acceptChanges: true }))).toMatchObject([{ resolved: false }]);

  writeFiles(grid.dir, taskFiles({ one: {} }));
  expect(sameRows(await grid.run({ acceptChanges: true }))).toEqual(before);
  expect(server.billed.calls).toBe(4);
});

test("a context limit that is taken out of the grid no longer cuts the window", async () => {
  const server = await chatServer({ reply: playing(["touch done"]) });
  const grid = study({ server });
  grid.write({ models: { m: { base_url: server.url, context_limit: "64k" } } });
  await grid.run();
  grid.write();
  await expect(grid.run()).rejects.toThrow("window changed from 49152 to 131072");
});

test("a damaged journal gives errors that name the line, loses nothing, and stops no other cohort", async () => {
  const { grid } = await interrupted();
  const [file] = journalFiles(grid.out);
  const lines = readFileSync(file, "utf8").split("\n");
  const damaged = lines.with(4, "\0\0\0").join("\n");
  writeFileSync(file, damaged);
  writeFiles(grid.dir, taskFiles({ two: {} }));
  const rows = rowsOf(await grid.run());
  expect(rows.map(({ status }) => status)).toEqual(["error", "error", "scored", "scored"]);
  expect(rows[0].error).toContain(`${file}:5: this line is damaged`);
  expect(readFileSync(file, "utf8")).toBe(damaged);

  writeFileSync(file, `${lines.slice(0, 4).join("\n")}\n`);
  expect(rowsOf(await grid.run()).map(({ resolved }) => resolved)).toEqual([true, true, true, true]);
});

test("the journal holds each text once, and its rows do not depend on the cached figures", async () => {
  const turns = Array.from({ length: 40 }, (_, turn) => `echo ↩1:; ${noise(`turn ${turn}.`, 5000)}`);
  const server = await chatServer({ reply: playing(turns) });
  const grid = study({ server, sweep: { tier: ["T0", "T1"] } });
  const run = await grid.run();
  const [file] = journalFiles(grid.out);
  expect(readFileSync(file).length).toBeLessThan(40 * 5000 * 1.5);
  const [row] = rowsOf(run);
  const recorded = run.trajectories(row).get(row.config).turns;
  const texts = ({ messages }) => messages.map(({ text }) => text);
  expect(recorded.map((turn) => texts(turn.request()))).toEqual(server.requests.map(texts));

  const cache = file.replace(/jsonl$/, "summary.json");
  expect(existsSync(cache)).toBe(true);
  rmSync(cache);
  expect(openRun(grid.out).episodes).toEqual(run.episodes);
});

test("a turn's request is the same in whatever order the turns are read", async () => {
  const run = await study({ server: await chatServer({ reply: playing(TURNS) }) }).run();
  const [{ row }] = run.episodes;
  const turnsOf = () => run.trajectories(row).get(row.config).turns;
  const turns = turnsOf();
  for (const at of [2, 3, 3, 1, 0, 4, 2]) {
    const request = turns[at].request();
    expect(request).toEqual(turnsOf()[at].request());
    request.messages.length = 0;
  }
});

test("the cache-aware cost prices what repeats the arm's last request as cached", async () => {
  const server = await chatServer({ reply: playing(Array.from({ length: 10 }, (_, turn) => noise(turn, 4000))) });
  const models = { m: { base_url: server.url, price: { input: 1, cached_input: 0, output: 0 } } };
  for (const row of rowsOf(await study({ server, models, sweep: { planning: ["on", "off"] } }).run())) {
    // With a free cache, each token is paid for about once: as much as the longest prompt.
    expect((row.cache_aware_cost_usd * 1e6) / row.peak_context).toBeCloseTo(1, 1);
    expect(row.cost_usd).toBeGreaterThan(5 * row.cache_aware_cost_usd);
  }
});

test("any line that is removed, repeated or moved in a journal is an error that names the place", async () => {
  const grid = study({ server: await chatServer({ reply: playing(TURNS) }), sweep: { tier: ["T0", "T2"] } });
  await grid.run();
  const [file] = journalFiles(grid.out);
  const lines = readFileSync(file, "utf8").split("\n");
  rmSync(file.replace(/jsonl$/, "summary.json"));
  for (let at = 0; at < lines.length - 2; at++) {
    const edits = [
      [lines.toSpliced(at, 1), at + 1],
      [lines.toSpliced(at, 0, lines[at]), at + 2],
      [lines.toSpliced(at, 2, lines[at + 1], lines[at]), at + 1],
    ];
    for (const [edited, line] of edits) {
      writeFileSync(file, edited.join("\n"));
      expect(rowsOf(openRun(grid.out)).map(({ error }) => error)).toContainEqual(
        expect.stringContaining(`${file}:${line}: this line is damaged`),
      );
    }
  }
});

test("a field of a journal that is renamed gives rows or names its line, and crashes no reader", async () => {
  const grid = study({ server: await chatServer({ reply: playing(["touch done"]) }) });
  await grid.run();
  const [file] = journalFiles(grid.out);
  const text = readFileSync(file, "utf8");
  const named = new Set();
  for (const { index, 1: field } of text.matchAll(/"(?!version)(\w+)":/g)) {
    rmSync(file.replace(/jsonl$/, "summary.json"), { force: true });
    writeFileSync(file, `${text.slice(0, index + 1)}_${text.slice(index + 2)}`);
    const run = openRun(grid.out);
    const [{ row }] = run.episodes;
    try {
      run.trajectories(row);
    } catch (error) {
      expect(error.message).toContain("this line is damaged");
    }
    if (row.error?.includes(`${file}:${text.slice(0, index).split("\n").length}: `)) named.add(field);
  }
  expect([...named]).toEqual(expect.arrayContaining(["effect", "result", "request", "calls"]));
});

test("a changed built-in threshold is named, and never mixed with old results", async () => {
  const grid = study({ server: await chatServer({ reply: playing(["touch done"]) }) });
  await grid.run();
  vi.mocked(tiers.mechanismsOf).mockReturnValue({ elide_at: 0.5, summarize_at: 0.85, recall: "on" });
  onTestFinished(() => vi.mocked(tiers.mechanismsOf).mockReset());
  await expect(grid.run()).rejects.toThrow("elide_at changed from 0.6 to 0.5");
});
