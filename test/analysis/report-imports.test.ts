import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { writeReport } from "../../analysis/report/write.ts";
import { writeImportedRun } from "../../experiments/exchange/imported-run.ts";
import { openRun } from "../../experiments/results/open.ts";
import { chat, importFiles, LS, mini, SUBMIT, trial, report as verdict } from "../exchange/support.ts";
import { trajectory } from "../labels/support.ts";
import { ablate } from "../support/cli.ts";
import { scratch } from "../support/files.ts";
import { describeReports } from "./report-support.ts";
import { familiesOf } from "./synthetic.ts";

describeReports("the report of an import", (test, { open }) => {
  const imported = async (episodes, families) => {
    const dir = join(scratch(), "run");
    await writeImportedRun(dir, { name: "run", format: "harbor", episodes, families });
    return open((await writeReport(openRun(dir), { files: false })).path);
  };
  const episodes = (make) =>
    ["a", "b"].flatMap((arm) =>
      Array.from({ length: 10 }, (_, task) => ({
        ...{ benchmark: "b", task: `t${task}`, kind: "terminal", model: "m", trial: 1, axes: { arm } },
        ...{ status: "scored", resolved: arm === "b" || task > 7, stop: null, metrics: {}, ...make(arm, task) },
      })),
    );

  test("says so on the page and in each file, and gives only what was recorded", async () => {
    const { text, seen, files, rows } = await imported(
      episodes((_, task) => ({
        stop: task < 5 ? "finished" : null,
        metrics: { cost_usd: 1, cache_aware_cost_usd: 1 },
        trajectory: trajectory(["ls"]),
      })),
      (configs) => familiesOf(configs, { arm: "a" }),
    );
    expect(await seen(".notice")).toEqual([expect.stringMatching(/^Imported from harbor files/)]);
    for (const [name, content] of await files()) expect(String(content), name).toContain("Imported from harbor files");
    expect(text).toContain("Costs are as recorded");
    expect(text).not.toMatch(/list price|[Pp]ending|Overflow|Time limits/);
    expect((await rows("table-how-episodes-ended-on-b"))[0]).toMatchObject({
      Finished: "5",
      "Not recorded": "5",
      Missing: "0",
    });
  });

  const importedFiles = async (files) =>
    open((await writeReport((await importFiles(files)).run, { files: false })).path);

  test("Harbor trials that hit their limit or ended silently are not finished, and a verifier without its tools is flagged", async () => {
    const noTools = { "verifier/test-stdout.txt": "E: Unable to locate package curl\n" };
    const { page, text, seen, rows } = await importedFiles({
      ...trial("a__1", { files: chat(SUBMIT), kwargs: { max_turns: 2 }, reward: 1 }),
      ...trial("b__1", { files: chat(LS, LS), kwargs: { max_turns: 2 } }),
      ...trial("c__1", { files: chat(LS), kwargs: { max_turns: 2 } }),
      ...trial("d__1", { files: { ...chat(SUBMIT), ...noTools }, kwargs: { max_turns: 2 } }),
    });
    expect(await rows(await page.locator("[id^=table-how-episodes-ended]").getAttribute("id"))).toMatchObject([
      { Finished: "2", "Step limit": "1", "Not recorded": "1" },
    ]);
    expect(text).not.toMatch(/Overflow|unknown/);
    expect(await seen(".warning")).toEqual([expect.stringContaining("1 flagged episode")]);
    expect(await rows("table-flags")).toMatchObject([{ Success: "25.0%", Bounds: "25.0% to 50.0%" }]);
  });

  test("one SWE-bench run, in which a model's name is spelt in two ways and two reports agree, is one config", async () => {
    const tasks = [1, 2, 3, 4].map((number) => `acme__lib-${number}`);
    const files = tasks.flatMap((task, at) => [
      [`trajs/${task}.traj.json`, mini(task, { model: at ? "acme/one" : "@acme/one" })],
      [`logs/${task}/report.json`, verdict(task, at < 3)],
    ]);
    const whole = JSON.stringify({ resolved_ids: tasks.slice(0, 3), unresolved_ids: tasks.slice(3) });
    const { seen } = await importedFiles({
      ...Object.fromEntries(files),
      "trajs/sb-cli-reports/verified__test__mini.json": whole,
    });
    expect(await seen(".overview")).toEqual(["1 config, 4 tasks, 1 trial. 4 of 4 episodes scored."]);
    expect((await seen("li"))[0]).toMatch(/acme\/one resolved 75\.0% of 4 tasks/);
  });

  test("bounds the effect of flagged verifiers", async () => {
    const { seen, rows } = await imported(
      episodes((arm, task) => (arm === "a" && task < 8 ? { flags: "verifier_setup" } : {})),
      (configs) => familiesOf(configs, { arm: "a" }),
    );
    expect((await seen(".warning"))[0]).toContain("8 flagged episodes");
    expect(await rows("table-flags")).toMatchObject([{ Success: "20.0%", Bounds: "20.0% to 100.0%" }]);
    expect((await rows("table-what-helped"))[0].Verdict).toMatch(/^better .*could reverse/);
    expect((await seen("li"))[0]).toContain("the flagged episodes could reverse the difference");
  });

  test("of a table shows its recall counts, and names arms with no placeholder, also where the release imported it", async () => {
    const arms = ["T0,131072,on,tools", "T1,131072,on,tools", "T4,131072,on,tools", "T4,131072,off,tools"];
    const lines = arms.flatMap((arm) =>
      [0, 1, 2, 3].map((task) => `t${task},${arm},1,${arm.includes("4,131072,on") ? task : 0}`),
    );
    const cwd = scratch({ "t.csv": `task,tier,window,planning,actions,resolved,recalls\n${lines.join("\n")}\n` });
    expect((await ablate(["import", "t.csv", "--out", "run"], { cwd })).status).toBe(0);
    const dir = join(cwd, "run");
    const check = async () => {
      const { page, text, rows } = await open((await writeReport(openRun(dir), { files: false })).path);
      expect(text).not.toMatch(/unknown|off tools/);
      expect(await rows(await page.locator("[id^=table-recall-on-]").getAttribute("id"))).toEqual([
        { Arm: "T4 128k", Episodes: "4", "Calls per task": "1.500", "Never called": "25.0%" },
        { Arm: "T4 128k planning=off", Episodes: "4", "Calls per task": "0.000", "Never called": "100.0%" },
      ]);
    };
    await check();
    const manifest = JSON.parse(readFileSync(join(dir, "run.json"), "utf8"));
    const configs = manifest.configs.map((config) => ({ ...config, label: Object.values(config.axes).join(" ") }));
    writeFileSync(join(dir, "run.json"), JSON.stringify({ ...manifest, version: 1, configs }));
    await check();
  });
});
