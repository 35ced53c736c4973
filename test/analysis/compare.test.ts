import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { comparePairs } from "../../analysis/compare/comparison.ts";
import { correctFamily } from "../../analysis/compare/estimate.ts";
import { compareFamilies } from "../../analysis/compare/families.ts";
import { openSource } from "../../analysis/compare/open.ts";
import { pairUp } from "../../analysis/compare/pairs.ts";
import { summarizeConfigs } from "../../analysis/compare/summary.ts";
import { writeImportedRun } from "../../experiments/exchange/imported-run.ts";
import { formatRows } from "../../experiments/exchange/rows.ts";
import { ablate } from "../support/cli.ts";
import { scratch } from "../support/files.ts";
import { describeNeeding, variable } from "../support/needs.ts";
import { familiesOf, syntheticRun } from "./synthetic.ts";

/** One letter for each task: resolved (1), failed (0), missing (?), or resolved after drifting (d). */
const arm = (letters, trial = 1) =>
  [...letters].map((letter, task) => ({
    task: `t${task}`,
    trial,
    resolved: letter === "?" ? null : letter !== "0",
    recovery: letter === "d" ? "drifted" : "none",
  }));
const compare = (treatment, baseline, options) => comparePairs(pairUp(arm(treatment), arm(baseline)), options);

describe("a comparison", () => {
  test("uses complete pairs, and bounds what the missing ones could do", () => {
    expect(compare("111?", "0001")).toMatchObject({ pairs: 3, planned_pairs: 4, wins: 3, difference: 1 });
    expect(compare("111?", "0001").missing).toEqual({ episodes: 1, low: 0.5, high: 0.75, could_reverse: false });
    expect(compare("1???", "01?0").missing).toEqual({ episodes: 4, low: -0.25, high: 0.75, could_reverse: true });
    expect(compare("10", "01").missing).toBeNull();
  });

  test("counts drifted episodes, and bounds them too", () => {
    const drifted = { episodes: 2, low: -0.25, high: 0.25, could_reverse: true };
    expect(compare("dd10", "0110")).toMatchObject({ difference: 0.25, drifted });
  });

  test("with several trials counts tasks, not episodes", () => {
    const trials = (...each) => each.flatMap((letters, index) => arm(letters, index + 1));
    const found = comparePairs(pairUp(trials("110", "100", "1?0"), trials("001", "000", "010")));
    expect(found).toMatchObject({ pairs: 3, wins: 2, losses: 1, interval: "adjusted_t" });
    expect(found.difference).toBeCloseTo((1 + 1 / 2 - 1 / 3) / 3, 12);
  });

  test("is equivalent only within a margin, and never for want of data", () => {
    const same = "10".repeat(100);
    const verdicts = [
      compare("11111111", "00000000"),
      compare("00000000", "11111111"),
      compare(same, same, { margin: 0.03 }),
      compare(same, same),
      compare("10", "10", { margin: 0.03 }),
    ].map(({ verdict }) => verdict);
    expect(verdicts).toEqual(["better", "worse", "equivalent", "inconclusive", "inconclusive"]);
  });

  test("is in doubt where missing episodes could take it past the margin that it was within", () => {
    const same = "10".repeat(100);
    const doubt = (...pair) => compare(...pair).missing.could_reverse;
    const ahead = [`${same}1${"?".repeat(40)}`, `${same}0${"0".repeat(40)}`];
    expect(compare(...ahead, { margin: 0.05 }).verdict).toBe("equivalent");
    expect([doubt(...ahead), doubt(...ahead, { margin: 0.05 }), doubt(...ahead, { margin: 0.2 })]).toEqual([
      false,
      true,
      false,
    ]);
    const behind = ahead.toReversed();
    expect([0.05, 0.2].map((nonInferiority) => doubt(...behind, { nonInferiority }))).toEqual([true, false]);
  });

  test("takes its verdict from q, in a family that leaves out tests with no pair", () => {
    const [six, none, empty] = [compare("111111", "000000"), compare("10", "01"), compare("??", "01")];
    expect(correctFamily([empty, six]).map(({ q }) => q)).toEqual([null, six.p]);
    expect(correctFamily([six, none])[0]).toMatchObject({ q: 2 * six.p, verdict: "inconclusive" });
  });

  test("says how often the treatment happened", () => {
    const run = syntheticRun();
    const { diverged, arms } = compareFamilies(run)[0].tests.find(({ treatment }) => treatment.label === "T1 32k");
    const elided = run.episodes.filter(({ row }) => row.config === "bench/m/T1 32k" && row.elisions > 0).length;
    expect(elided).toBeGreaterThan(0);
    expect([diverged, arms.treatment.fired.elisions, arms.baseline.fired.elisions]).toEqual([
      elided / 40,
      elided / 40,
      0,
    ]);
  });
});

test("one pass and nine errors is 100% of one, with bounds, and an unpriced model is not free", () => {
  const run = syntheticRun({ benchmarks: { bench: 10 }, arms: [{ label: "only" }] });
  for (const [index, { row }] of run.episodes.entries()) {
    Object.assign(row, { cost_usd: null }, index === 0 ? { resolved: true } : { status: "error", resolved: null });
  }
  const counts = { planned: 10, scored: 1, errors: 9, success: 1, bounds: { low: 0.1, high: 1 } };
  expect(summarizeConfigs(run)[0]).toMatchObject({ ...counts, means: { cost_usd: null }, costPerResolved: null });
});

describe("ablate compare and ablate results", { timeout: 180_000 }, () => {
  const json = async (...args) => JSON.parse((await ablate(["compare", ...args, "--json"])).stdout);
  const figures = (tests) =>
    tests.map(({ value, model, window, wins, losses, ci_low, p, q }) => ({
      value,
      model,
      window,
      wins,
      losses,
      ci_low,
      p,
      q,
    }));

  test("a run, its CSV and its JSON Lines give the same tests", async () => {
    const dir = scratch();
    const { episodes } = syntheticRun({ models: ["a", "b"], benchmarks: { bench: 30 } });
    const imported = episodes.map(({ row: { planning, actions, tier, window, ...row } }) => ({
      ...row,
      kind: "repair",
      axes: { planning, actions, tier, window },
      metrics: { cost_usd: row.cost_usd },
    }));
    const run = join(dir, "run");
    await writeImportedRun(run, { name: "run", format: "table", episodes: imported, families: familiesOf });

    const query = ["--by", "tier", "--baseline", "t0"];
    const expected = await json(run, ...query);
    expect(expected).toHaveLength(32);
    expect(expected[0]).toMatchObject({ value: "T1", model: "a", window: 32_768, pairs: 30, scripted: true });
    const declared = figures((await json(run)).filter(({ by }) => by === "tier"));
    expect(declared).toEqual(expect.arrayContaining(figures(expected)));
    for (const format of ["csv", "jsonl"]) {
      const file = join(dir, `rows.${format}`);
      writeFileSync(file, (await ablate(["results", run, "--format", format])).stdout);
      const tests = await json(file, ...query, "--within", "model,planning,actions,window");
      expect(figures(tests)).toEqual(figures(expected));
    }
    const text = await ablate(["compare", run, "--by", "planning", "--baseline", "false", "--cost"]);
    expect(text.stdout).toMatch(/^Scripted model: no LLM[\s\S]*planning against off .*: 2 tests\n.* cost\n/);
  });

  test("unmatched tasks and cells without a baseline are reported", async () => {
    const cwd = scratch({ "t.csv": "task,model,arm,resolved\na,m,x,1\na,m,y,0\nlonely,m,y,1\na,other,y,1\n" });
    const args = ["compare", "t.csv", "--by", "arm", "--baseline", "x", "--within", "model", "--json"];
    const { status, stdout, stderr } = await ablate(args, { cwd });
    expect([status, JSON.parse(stdout)]).toMatchObject([0, [{ pairs: 1, losses: 1, unmatched: ["lonely"] }]]);
    expect(stderr).toMatch(/1 unmatched task.*lonely\.\nNo baseline.*model other\.\nMissing episodes could reverse 1/);
  });

  test("pending rows make a table interim in any spelling, but not an import, to which nothing will come", async () => {
    const dir = scratch({ "t.csv": "task,arm,resolved,status\na,x,1,Scored\na,y,,Pending\n" });
    expect((await openSource(join(dir, "t.csv"))).interim).toBe(true);
    const episodes = ["x", "y"].map((arm) => ({
      ...{ benchmark: "b", task: `only-${arm}`, kind: "repair", model: "m", trial: 1, axes: { arm } },
      ...{ status: "scored", resolved: true, stop: null, metrics: {} },
    }));
    await writeImportedRun(join(dir, "run"), { name: "run", format: "table", episodes });
    const { run, interim } = await openSource(join(dir, "run"));
    expect([run.episodes.some(({ row }) => row.status === "pending"), interim]).toEqual([true, false]);
  });

  test.each([
    ["task,arm,resolved\na,x,1\na,y,0\na,y,1\n", /t\.csv:4: task "a" is already on line 3.*"trial"/],
    ["task,arm,model,resolved\na,x,m,1\na,x,n,0\n", /They differ in model: add to --within/],
    ["task,arm,resolved\na,xx,1\na,y,0\n", /arm is never "x". Did you mean "xx"/],
    ["task,arm,resolved\na,x,1\n", /nothing to compare/],
    ["task,arm,resolved\na,x,1\na,,1\n", /t\.csv:3: arm is empty/],
  ])("%j is refused with its cause", async (table, message) => {
    const cwd = scratch({ "t.csv": table });
    const result = await ablate(["compare", "t.csv", "--by", "arm", "--baseline", "x"], { cwd });
    expect(result).toMatchObject({ status: 2, stdout: "", stderr: expect.stringMatching(message) });
  });
});

describeNeeding("Arrow", [variable("STATS_PYTHON")], () => {
  test("PyArrow reads the same rows, with their types", { timeout: 120_000 }, async () => {
    const run = syntheticRun({ benchmarks: { bench: 2 } });
    Object.assign(run.episodes[0].row, { status: "pending", resolved: null, turns: null, stop: null });
    const script = `import json, sys, pyarrow
table = pyarrow.ipc.open_file(sys.stdin.buffer.read()).read_all()
print(json.dumps([table.to_pylist(), {field.name: str(field.type) for field in table.schema}]))`;
    const input = await formatRows(run, "arrow");
    const [rows, types] = JSON.parse(execFileSync(process.env.STATS_PYTHON, ["-c", script], { input }));
    expect(rows).toEqual(run.episodes.map(({ row }) => row));
    expect(types).toMatchObject({ turns: "int64", cost_usd: "double", resolved: "bool", error: "string" });
  });
});
