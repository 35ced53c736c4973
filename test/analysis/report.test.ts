import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { summarizeConfigs } from "../../analysis/compare/summary.ts";
import { paretoFrontier } from "../../analysis/figures/scatter.ts";
import { askJudge } from "../../analysis/labels/ask-judge.ts";
import { writeReport } from "../../analysis/report/write.ts";
import { writeImportedRun } from "../../experiments/exchange/imported-run.ts";
import { readTable } from "../../experiments/exchange/table.ts";
import { openRun } from "../../experiments/results/open.ts";
import { trajectory } from "../labels/support.ts";
import { ablate } from "../support/cli.ts";
import { scratch } from "../support/files.ts";
import { startChatServer } from "../support/servers/chat.ts";
import { edit, read, report, TWO_ARMS, twoArms } from "./report-support.ts";
import { syntheticRun } from "./synthetic.ts";

describe("a report", { timeout: 180_000 }, () => {
  test("on the paper's arms has every kind of figure, and methods from the run's settings", async () => {
    const run = syntheticRun({ models: ["small", "large"], benchmarks: { bench: 16 } });
    for (const { arm } of run.manifest.configs) Object.assign(arm, { temperature: 0.7, stuck_stop: 9 });
    const { texts, path } = await report(run, { correction: "holm" });
    expect(texts("svg > title").map((title) => title.replace(" on bench", ""))).toEqual([
      ...[
        "What helped",
        "Success",
        "Success against cost",
        "Success against cost, by model",
        "Tier against T0",
        "Paired differences",
      ],
      ...["Success against the window", "Context and cost against the window", "Recall", "What was recalled"],
      ...["T2 against T1", "Trajectory profiles", "Termination stages", "Failure stages"],
    ]);
    expect(texts("p").join()).toMatch(
      /44 configs on bench \(16 tasks\).*temperature 0\.7.*stuck_stop 9.*Holm.*32 tests/,
    );
    expect(readdirSync(join(path, ".."))).toEqual(["report.html"]);
  });

  test("opens with what helped, at what cost, and what could not have been seen", async () => {
    const run = syntheticRun({ arms: TWO_ARMS, scripted: false });
    const outcome = (wins) => {
      for (const [index, { row }] of run.episodes.entries()) {
        const cost = row.planning === "on" ? 3 : 2;
        Object.assign(row, { resolved: index < wins, cost_usd: cost, cache_aware_cost_usd: cost });
      }
      return report(run);
    };
    const helped = await outcome(10);
    expect(helped.texts("li")[0]).toMatch(
      /on against off\. Planning on helped: \+25\.0 points .* at 50% more cost.* won 10 and lost 0 \(q = 0\.002\)/,
    );
    expect(helped.texts("li").at(-1)).toMatch(/spent \$1\.00 .* alone.* \$4\.00/);
    expect(helped.html).not.toMatch(/no LLM/i);
    expect((await outcome(2)).texts("li")[0]).toMatch(
      /no detectable difference.*With 40 tasks.* under about 19 points/,
    );
  });

  test("says in every file that no LLM was involved, and keeps names as text", async () => {
    const model = "=<script>x</script>&|_%\\input\u0007";
    const run = syntheticRun({
      models: [model],
      benchmarks: { "../<b>": 6 },
      arms: [{ label: "<img src=x>" }, TWO_ARMS[1]],
    });
    const { texts, files } = await report(run, { files: true });
    expect(texts(".notice")[0]).toMatch(/no LLM/);
    expect(texts("script, img, link")).toEqual([]);
    expect(texts("td")).toContain(model);
    const file = (name) => readFileSync(join(files, name), "utf8");
    const exhibits = readdirSync(files).filter((name) => name !== ".written");
    for (const name of exhibits) expect(file(name), name).toMatch(name.endsWith(".png") ? /^.PNG/ : /no LLM/);
    expect(file("table-each-config-on-b.tex")).toContain("\\&\\textbar{}\\_\\%\\textbackslash{}input");
    expect(file("table-each-config-on-b.md")).toContain("=\\<script\\>x\\</script\\>\\&\\|");
    expect(file("table-each-config-on-b.csv")).toContain("\n'=<script>");
    const rates = readTable(join(files, "table-each-config-on-b.csv")).numbers("success");
    expect(rates).toEqual(summarizeConfigs(run).map(({ success }) => success));
  });

  test("warns of pending, failed, drifted and flagged episodes, and of a changed server", async () => {
    const run = syntheticRun({ arms: TWO_ARMS, benchmarks: { bench: 8 }, trials: 2 });
    const changes = [
      { status: "pending", resolved: null },
      { status: "error", resolved: null },
      { recovery: "drifted" },
      { flags: "test_hook" },
    ];
    for (const [index, change] of changes.entries()) Object.assign(run.episodes[index].row, change);
    const images = ["app:latest", "app:latest", "Dockerfile", "Dockerfile"].map((name, id) => ({ name, id }));
    const { texts } = await report({ ...run, servedBy: { m: ["v1", "v2"] }, images, unenforced: ["cpus"] });
    const expected = [
      /^Interim: 1 of 32/,
      /error left 1 of 32/,
      /rebuilt/,
      /1 flagged episode/,
      /could not enforce these limits: cpus/,
      /^1 image changed.*app:latest/,
      /changed.*v1 and v2/,
    ];
    expect(texts(".warning")).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
    expect(texts("svg").filter((figure) => !figure.includes("Interim"))).toEqual([]);
    expect(texts("th")).toEqual(expect.arrayContaining(["Bounds", "pass@k", "pass^k", "Audited success"]));
  });

  test("gives a route's share of steps and its decider's cost", async () => {
    const run = syntheticRun({ models: ["auto"], arms: [TWO_ARMS[0]], benchmarks: { bench: 4 } });
    run.manifest.models.auto.route = { fast: "small", strong: "large", decider: "rules" };
    for (const episode of run.episodes)
      Object.assign(episode, { turnsByModel: { small: 3, large: 1 }, deciderCostUsd: 0.02, fallbacks: 2 });
    const cells = (await report(run)).texts("#table-routes td");
    expect(cells.slice(3, 10)).toEqual(["small", "75.0%", "large", "25.0%", "50.0%", "rules", "$0.020"]);
  });

  test("takes a judge's labels, and gives its agreement with the rules and its cost", async () => {
    const server = await startChatServer({ reply: () => ({ text: JSON.stringify({ 1: "Localize", 2: "Localize" }) }) });
    onTestFinished(server.close);
    const cwd = scratch({ "models.yaml": JSON.stringify({ models: { umpire: { base_url: server.url } } }) });
    const episode = { benchmark: "b", task: "t", kind: "repair", model: "m", trial: 1, axes: {}, metrics: {} };
    const ending = { status: "scored", resolved: true, stop: "finished", trajectory: trajectory(["ls", "pytest"]) };
    const dir = join(cwd, "run");
    await writeImportedRun(dir, { name: "run", format: "test", episodes: [{ ...episode, ...ending }] });
    await askJudge(openRun(dir), { models: join(cwd, "models.yaml"), judge: "umpire" });
    const { texts } = read((await writeReport(openRun(dir), { files: false })).path);
    expect(texts("p").at(-1)).toMatch(/the judge umpire\. On 2 turns .* agreed 50\.0% of the time/);
    expect(texts("#table-spend td").slice(0, 2)).toEqual(["Labelling by umpire", "1"]);
  });

  test("on a run with nothing scored says so", async () => {
    const run = syntheticRun({ benchmarks: { bench: 2 } });
    for (const { row } of run.episodes) Object.assign(row, { status: "pending", resolved: null });
    const { texts } = await report(run);
    expect(texts("li")[0]).toMatch(/nothing was tested/);
    expect(texts("svg")).toEqual([]);
  });

  test("is written by ablate report, even from bare outcomes", async () => {
    const cwd = scratch();
    const episodes = ["a", "b"].map((model) => {
      return {
        benchmark: "b",
        task: "t",
        kind: "repair",
        model,
        trial: 1,
        axes: {},
        status: "scored",
        resolved: true,
        stop: null,
        metrics: {},
      };
    });
    await writeImportedRun(join(cwd, "run"), { name: "run", format: "table", episodes });
    const { status, stdout } = await ablate(["report", "run", "--out", "out/study.html"], { cwd });
    expect([status, stdout]).toEqual([0, "out/study.html\n"]);
    expect(read(join(cwd, "out/study.html")).texts("th")).not.toContain("Cost");
    expect(readdirSync(join(cwd, "out/study-files"))).toContain("figure-success-on-b.png");

    writeFileSync(join(cwd, "out/study-files/figure-mine.svg"), "");
    const renamed = episodes.map((episode) => ({ ...episode, benchmark: "c" }));
    await writeImportedRun(join(cwd, "next"), { name: "next", format: "table", episodes: renamed });
    await ablate(["report", "next", "--out", "out/study.html"], { cwd });
    const figures = readdirSync(join(cwd, "out/study-files")).filter((name) => /(mine|success-on-.)\.svg/.test(name));
    expect(figures).toEqual(["figure-mine.svg", "figure-success-on-c.svg"]);
  });
});

describe("what a report says of a run's own additions", { timeout: 120_000 }, () => {
  test("it tests restores, warns where they seem to matter, and counts interruptions by arm", async () => {
    const run = twoArms({ benchmarks: { bench: 12 } });
    const branches = run.manifest.configs.map(({ id }) => [id]);
    run.forks = run.manifest.benchmarks.bench.tasks.map(({ name }, task) => ({
      cohort: { benchmark: "bench", task: name, model: "m", trial: 1 },
      ...{ branches, kept: task % 2 },
    }));
    const isKept = ({ planning }, task) => (planning === "on") === (task % 2 === 0);
    edit(run, (row, task) => ({ resolved: isKept(row, task), restores: Number(!isKept(row, task)) }));
    Object.assign(run.episodes[0], { callsGivenUp: 3 }).row.recovery = "rewound";
    Object.assign(run.episodes[1].row, { stop: "sandbox_broken", flags: "sandbox_broken" });
    const { texts, rows } = await report(run);
    expect(texts(".warning")).toEqual([expect.stringMatching(/100\.0% .* 0\.0% in restored.*--no-share/)]);
    expect(texts("p").join()).toContain("At 12 forks a draw picked");
    expect(rows("table-restores-and-interruptions")).toMatchObject([
      { Arm: "plan", "From a checkpoint": "6", Rewound: "1", "Calls given up": "3" },
      { Arm: "no plan", "From a checkpoint": "6", Rewound: "0", "Calls given up": "0" },
    ]);
    expect(rows("table-how-episodes-ended-on-bench")[0]["Sandbox broken"]).toBe("1");
    expect((await report(edit(run, () => ({ resolved: true })))).texts(".warning")).toEqual([]);
  });

  test("it names by label the arms that no axis relates to their baseline, and gives the means of components' metrics", async () => {
    const arms = ["T0", "T1", "T3"].map((tier) => ({ label: `${tier} mask`, tier }));
    const run = edit(syntheticRun({ arms, benchmarks: { bench: 4 } }), (_, task) => ({ "mask.hidden": task }));
    const ids = run.manifest.configs.map(({ id }) => id);
    const tests = [1, 2].map((at) => ({ treatment: ids[at], baseline: ids[0] }));
    run.manifest.families = [{ benchmark: "bench", by: "arm", baseline: { arm: "T0 mask" }, tests }];
    const { rows, texts } = await report({ ...run, metrics: ["mask.hidden"] });
    expect(rows("table-what-helped").map((row) => row.Treatment)).toEqual(["T1 mask vs T0 mask", "T3 mask vs T0 mask"]);
    expect(texts("li")[0]).toMatch(/^Arm against T0 mask\..*For T3 mask:/);
    expect(rows("table-components-metrics-on-bench")[0]["mask.hidden"]).toBe("1.5");
  });
});

test("the Pareto frontier keeps what nothing beats", () => {
  const points = [
    [3, 0.5],
    [1, 0.2],
    [2, 0.5],
    [2, 0.4],
    [4, 0.9],
  ].map(([cost, success]) => ({ cost, success }));
  expect(paretoFrontier(points)).toEqual([points[1], points[2], points[4]]);
});
