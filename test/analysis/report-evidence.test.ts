import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { mean, sum } from "simple-statistics";
import { expect } from "vitest";
import { openRun } from "../../experiments/results/open.ts";
import { digest } from "../../util/json.ts";
import { packagePath } from "../../util/package.ts";
import { ablate } from "../support/cli.ts";
import { scratch } from "../support/files.ts";
import { describeReports, edit, PENDING, twoArms } from "./report-support.ts";
import { syntheticRun } from "./synthetic.ts";

const tooltips = (page) => page.locator(".point title").allTextContents();
const costing = (usd) => ({ cost_usd: usd, cache_aware_cost_usd: usd });

describeReports("a report's figures rest on what they claim", (test, { open, show }) => {
  test("with cache rates, findings, tests and plots use the cache-aware cost, with the list price beside it", async () => {
    const run = edit(twoArms(), ({ planning }) =>
      planning === "on" ? { cost_usd: 0.54, cache_aware_cost_usd: 0.27 } : { cost_usd: 1, cache_aware_cost_usd: 0.2 },
    );
    const { page, seen, rows } = await show(run);
    expect((await seen("li"))[0]).toContain("at 35% more cache-aware cost (46% less at list price)");
    expect(await rows("table-what-helped")).toMatchObject([{ Cost: "+35%", "List price": "-46%" }]);
    expect(await rows("table-planning-against-off-on-bench")).toMatchObject([
      { Cost: "+35% (+35 to +35)", "At list price": "-46%" },
    ]);
    expect((await rows("table-each-config-on-bench"))[0]).toMatchObject({ Cost: "$0.27", "At list price": "$0.54" });
    const [plot] = await seen("#figure-success-against-cost-on-bench svg");
    expect(plot).toMatch(/USD, cache-aware/);
    expect(await tooltips(page)).toEqual([
      expect.stringMatching(/^no plan: .* at \$0\.2$/),
      expect.stringMatching(/^plan: .* at \$0\.27$/),
    ]);
  });

  test("where one arm has only the small tasks, changes and plots are over the tasks that both arms have", async () => {
    // Planning reads half as much again on each task, but has reached only the small ones.
    const run = edit(twoArms(), ({ planning }, task) => {
      const size = (task < 24 ? 100 : 1000) * (planning === "on" ? 1.5 : 1);
      const unfinished = planning === "on" && task >= 24;
      return { input_tokens: size, ...costing(size), resolved: task < 12, ...(unfinished && PENDING) };
    });
    const { page, seen, rows } = await show(run);
    const [treatment] = await rows("table-planning-against-off-on-bench-did-the-treatment-happen");
    expect(treatment["Change in input tokens"]).toBe("+50%");
    expect(await tooltips(page)).toEqual(["no plan: 50% at $100", "plan: 50% at $150"]);
    for (const name of ["success", "success-against-cost"]) {
      expect((await seen(`#figure-${name}-on-bench svg`))[0]).toContain("On the 24 of 40 tasks");
    }
    // One arm is cheaper and no worse, so there is no line to explain.
    expect((await seen("#figure-success-against-cost-on-bench svg"))[0]).not.toContain("Pareto");
    expect(await rows("table-planning-against-off-on-bench-episodes-in-doubt")).toMatchObject([
      { Doubt: "missing", Episodes: "16", Points: "0.0", Bounds: "0.0 to +40.0" },
    ]);
    expect((await rows("table-measures-on-bench")).map((row) => row.Arm)).toEqual(["plan", "no plan"]);
    expect((await seen("#table-measures-on-bench figcaption"))[0]).toContain("From 48 of 64 episodes");
  });

  test("what was recalled says so where it counts more tasks than the table of recalls", async () => {
    const arms = ["T2", "T4"].map((tier) => ({ label: tier, tier, window: 32768 }));
    const run = edit(syntheticRun({ arms }), ({ tier }, task) => (tier === "T2" && task >= 30 ? PENDING : {}));
    const { seen } = await show(run);
    expect((await seen("#table-recall-on-bench figcaption"))[0]).toContain("On the 30 of 40 tasks");
    for (const part of ["#table-what-was-recalled-on-bench figcaption", "#figure-what-was-recalled-on-bench svg"]) {
      expect((await seen(part))[0]).toContain("From every finished episode");
    }
  });

  test("one config gets no word on comparing, and a tool that nobody called gets no rates", async () => {
    const run = edit(syntheticRun({ arms: [{ label: "only", window: 32768 }], benchmarks: { bench: 6 } }), () => ({
      recalls: 0,
    }));
    const { text, seen } = await show(run);
    expect(text).not.toMatch(/--baseline|Two that overlap/);
    expect((await seen("li"))[1]).toMatch(/^Recall\. The recall tool was never called[^%]*$/);
  });

  test("a figure that few episodes have is not given", async () => {
    const run = edit(twoArms(), (_, task) => (task < 2 ? costing(1) : { ...costing(null), turns: null }));
    const { text, seen, rows, files } = await show(run);
    expect((await seen("li"))[0]).toContain("with a cost known for only 2 of 40 pairs");
    expect(text).not.toMatch(/same cost|\$1\.00 a task/);
    expect((await rows("table-what-helped"))[0]).not.toHaveProperty("Cost");
    expect((await rows("table-each-config-on-bench"))[0].Cost).toBe("known for 2 of 40");
    const happened = "table-planning-against-off-on-bench-did-the-treatment-happen";
    expect((await rows(happened))[0]["Change in turns"]).toBe("known for only 2 of 40 pairs");
    expect(String((await files()).get(`${happened}.csv`))).toMatch(
      /change_in_turns,change_in_turns_known_pairs.*\n.*,,2,/,
    );
    expect(await seen("svg text")).toContain("Success against tokens on bench");
  });

  test("a config with few of its episodes is not the best", async () => {
    const run = edit(twoArms(), ({ planning }, task) =>
      planning === "off" ? { resolved: task < 20 } : task < 4 ? { resolved: true } : PENDING,
    );
    const { seen } = await show(run);
    expect((await seen("li"))[1]).toMatch(
      /no plan resolved 50\.0% of 40 tasks.*Left out, with too few scored episodes: plan\./,
    );
  });

  test("pass@k has the same tasks for every config and every k", async () => {
    const run = edit(twoArms({ trials: 3 }), ({ planning, trial }, task) =>
      trial === 3 && (planning === "on" ? task < 5 : task >= 37) ? PENDING : {},
    );
    const passes = await (await show(run)).rows("table-repeated-trials-on-bench");
    expect(passes.map(({ Tasks }) => Tasks)).toEqual(Array(6).fill("32"));
  });

  test("trials that repeat one another get a warning in place of pass@k", async () => {
    const run = twoArms({ benchmarks: { bench: 4 }, trials: 2 });
    for (const episode of run.episodes) episode.replies = "the same";
    const { seen } = await show(run);
    expect(await seen(".warning")).toEqual([expect.stringContaining("are not independent")]);
    expect(await seen("th")).not.toContain("pass@k");
  });

  test("errors put a notice on the first screen, in every figure and in every file", async () => {
    const half = edit(twoArms({ benchmarks: { bench: 6 } }), (_, task) =>
      task < 2 ? { status: "error", resolved: null } : {},
    );
    const { seen, files } = await show(half);
    const notice = "Incomplete: no verdict for 4 of 12 episodes.";
    expect(await seen(".warning")).toEqual([expect.stringMatching(/^An error left 4 of 12/)]);
    const [figures, contents] = [await seen("svg"), [...(await files()).values()]];
    expect([figures.length > 3, contents.length > 10]).toEqual([true, true]);
    for (const text of [...figures, ...contents]) expect(String(text)).toContain(notice);
  });

  test("with trials, a verdict of worse has an interval below zero", async () => {
    const run = edit(twoArms({ benchmarks: { bench: 89 }, trials: 3 }), ({ planning, trial }, task) => ({
      resolved: planning === "off" || trial > 1 || task >= 7,
    }));
    const [row] = await (await show(run)).rows("table-what-helped");
    expect(row).toMatchObject({
      Verdict: expect.stringMatching(/^worse/),
      "Points (95%)": expect.stringMatching(/^-2\.6 \(-[\d.]+ to -[\d.]+\)$/),
    });
  });

  test("the quickstart, stopped by its budget, compares on shared tasks, and its resume replaces every file", async () => {
    const dir = join(scratch(), "run");
    const run = (...more) => ablate(["run", packagePath("grids/quickstart.yaml"), "--out", dir, ...more]);
    const { stdout, stderr } = await run("--budget", "0.1", "--concurrency", "1");
    expect(stderr).toContain("The run is incomplete");
    expect((await ablate(["report", dir])).status).toBe(0);

    const { manifest, episodes } = openRun(dir);
    const scored = episodes.map(({ row }) => row).filter(({ status }) => status === "scored");
    const rowsOf = (label) =>
      scored.filter(({ config }) => config === manifest.configs.find((each) => each.label === label).id);
    const everyArm = ({ task }) => scored.filter((row) => row.task === task).length === 22;
    const tasks = rowsOf("T0 6k").filter(everyArm).length;
    // The stop fell inside a task, so that the arms' own tasks differ.
    expect([tasks > 0, scored.length > 22 * tasks]).toEqual([true, true]);

    const stopped = await open(join(dir, "report.html"));
    const [planned, unplanned] = ["T4 24k", "T4 24k planning=off"].map(rowsOf);
    const tokens = (own, other) =>
      sum(own.filter(({ task }) => other.some((row) => row.task === task)).map((row) => row.input_tokens));
    const [planning] = await stopped.rows("table-planning-against-off-on-bundled-did-the-treatment-happen");
    expect(planning["Change in input tokens"]).toBe(
      `+${Math.round(100 * (tokens(planned, unplanned) / tokens(unplanned, planned) - 1))}%`,
    );

    const [plot] = await stopped.seen("#figure-success-against-cost-on-bundled svg");
    expect(plot).toContain(`On the ${tasks} of 13 tasks that every config shown has.`);
    for (const { label } of manifest.configs) {
      const shared = rowsOf(label).filter(everyArm);
      const success = +(100 * mean(shared.map(({ resolved }) => Number(resolved)))).toFixed(1);
      expect(stdout).toMatch(new RegExp(`^${label} +\\d+/13 +${tasks} +${Math.round(success)}% `, "m"));
      expect(plot).toContain(`${label}: ${success}%, $${+mean(shared.map((row) => row.cost_usd)).toPrecision(3)}`);
    }
    const folder = join(dir, "report-files");
    const saved = () =>
      new Map(
        readdirSync(folder)
          .filter((name) => name !== ".written")
          .map((name) => [name, readFileSync(join(folder, name))]),
      );
    const interim = `Interim: no verdict for ${286 - scored.length} of 286 episodes.`;
    for (const [name, content] of saved()) if (!name.endsWith(".png")) expect(String(content), name).toContain(interim);

    expect((await run("--budget", "off")).status).toBe(0);
    const resumed = await open(join(dir, "report.html"));
    expect(await resumed.seen(".overview")).toEqual([expect.stringContaining("286 of 286 episodes scored")]);
    expect(resumed.text).not.toMatch(/Interim|that every config shown has/);
    const digests = (files) => Array.from(files, ([name, content]) => `${name} ${digest(content)}`).sort();
    expect(digests(saved())).toEqual(digests(await resumed.files()));
  }, 240_000);

  test("requested tests get a section, and a metric's margin is not taken for one of success", async () => {
    const run = syntheticRun({ benchmarks: { bench: 12 } });
    const request = { by: ["tier"], baseline: ["T0"], pool: true, metric: "turns", margin: 5 };
    const { seen, rows } = await show(run, request);
    expect((await rows("table-turns-tier-against-t0")).map((row) => `${row.Tier} ${row.Window}`)).toEqual(
      ["32k", "64k", "96k", "128k"].map((window) => `T1+T2+T3+T4 ${window}`),
    );
    expect((await seen("#figure-turns-tier-against-t0 svg"))[0]).toContain("Difference in turns");
    expect((await rows("table-tier-against-t0-on-bench")).map(({ Verdict }) => Verdict)).not.toContain("equivalent");
    await expect(show(run, { pool: true })).rejects.toThrow(/need --by/);
  });

  test("a user's own column, a difference by window or model, a margin and chosen pairs each get their test, and a finding names its treatment", async () => {
    const arms = ["T0", "T4"].flatMap((tier) =>
      [32, 128].map((k) => ({ label: `${tier} ${k}k`, tier, window: k * 1024 })),
    );
    // T4 resolves every task. T0 does too, except with the small model in the small window.
    const run = edit(syntheticRun({ arms, models: ["small", "large"] }), ({ tier, window, model }, task) => ({
      resolved: tier === "T4" || window > 32768 || model === "large",
      "mask.hidden": tier === "T4" ? 2 + 2 * (task % 2) : 0,
    }));
    expect((await (await show(run)).seen("li"))[0]).toContain("T4 at 32k with small: +100.0 points");
    const asked = async (request) => {
      const { page, rows } = await show({ ...run, metrics: ["mask.hidden"] }, { costs: false, ...request });
      return rows(await page.locator("#requested-tests ~ figure:has(table)").first().getAttribute("id"));
    };
    const tier = { by: ["tier"], baseline: ["T0"] };
    const cells = async (request, ...names) =>
      (await asked(request)).map((row) => names.map((name) => row[name]).join(", "));
    expect(await cells({ ...tier, metric: "mask.hidden" }, "Difference", "Verdict")).toEqual(
      Array(4).fill("+3, higher"),
    );
    expect(await cells({ ...tier, differsBy: "window" }, "Model", "Window", "Points", "Verdict")).toEqual([
      "large, 32k minus 128k, 0.0, inconclusive",
      "small, 32k minus 128k, +100.0, higher",
    ]);
    expect(await cells({ ...tier, differsBy: "model" }, "Window", "Model", "Points", "Verdict")).toEqual([
      "32k, large minus small, -100.0, lower",
      "128k, large minus small, 0.0, inconclusive",
    ]);
    const margin = await cells({ by: ["tier"], baseline: ["T4"], nonInferiority: 0.2 }, "No worse than 20 points");
    expect(margin.map((cell) => cell.startsWith("yes"))).toEqual([true, true, false, true]);
    expect(await cells({ pair: ["T4 32k vs T0 128k", "T0 32k vs T4 128k"] }, "Points")).toEqual([
      "0.0",
      "0.0",
      "0.0",
      "-100.0",
    ]);
  });
});
