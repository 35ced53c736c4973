import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { summarizeConfigs } from "../../analysis/compare/summary.ts";
import { doubtsVerdict } from "../../experiments/results/flags.ts";
import { openRun } from "../../experiments/results/open.ts";
import { scratch } from "../support/files.ts";
import {
  bash,
  chat,
  importFiles,
  importPaths,
  LS,
  MARKER,
  mini,
  report,
  SUBMIT,
  trajectoryOf,
  trial,
} from "./support.ts";

const json = JSON.stringify;

const atif = (step) => ({
  "agent/trajectory.json": json({ agent: { name: "agent" }, steps: [{ source: "agent", message: "", ...step }] }),
});
const ANSWER = { role: "assistant", content: "Done." };
const MINI_FILE = "agent/mini-swe-agent.trajectory.json";

describe("a Harbor trial", () => {
  test.each([
    ["submits", { files: chat(LS, SUBMIT) }, "finished"],
    ["submits at its last step", { files: chat(LS, SUBMIT), kwargs: { max_turns: 2 } }, "finished"],
    ["submits on a later line", { files: chat(bash(`ls\necho "${MARKER}"`)) }, "finished"],
    ["prints the marker among other words", { files: chat(bash(`echo So: ${MARKER}`, `So: ${MARKER}`)) }, "finished"],
    ["only mentions the marker", { files: chat(bash(`ls # then ${MARKER}`)) }, null],
    ["gives a final answer", { files: chat(LS, ANSWER) }, "finished"],
    [
      "marks the task complete",
      { files: atif({ tool_calls: [{ tool_call_id: "c", function_name: "mark_task_complete", arguments: {} }] }) },
      "finished",
    ],
    ["replies that it is complete", { files: atif({ message: json({ task_complete: true }) }) }, "finished"],
    ["replies that it is not", { files: atif({ message: json({ task_complete: false }) }) }, null],
    ["reaches the limit in its options", { files: chat(LS, LS), kwargs: { max_turns: "2" } }, "step_limit"],
    [
      "reaches the limit that it recorded",
      { files: { ...chat(LS, LS), "agent/usage.json": json({ max_steps: 2 }) } },
      "step_limit",
    ],
    ["ends below its limit", { files: chat(LS), kwargs: { max_turns: 2 } }, null],
    ["ends on a format error", { files: chat(ANSWER, { role: "user", content: "Call a tool." }) }, null],
    ["submitted, and went on", { files: chat(SUBMIT, LS) }, null],
    ["has no trajectory", {}, null],
    ["times out as it submits", { files: chat(SUBMIT), exception: "AgentTimeoutError" }, "time_limit"],
    [
      "has an exit status in a second file",
      { files: { ...atif({ message: "Next." }), [MINI_FILE]: mini("a", { status: "LimitsExceeded" }) } },
      "step_or_cost_limit",
    ],
  ])("that %s has the right stop", async (_, options, stop) => {
    const { run, rows } = await importFiles(trial("a__1", options));
    expect(rows).toMatchObject([{ status: "scored", resolved: false, stop }]);
    expect(summarizeConfigs(run)[0].overflow).toBe(stop === null ? null : 0);
  });

  test("is an error where its agent recorded a crash that Harbor did not see", async () => {
    const { rows } = await importFiles(trial("a__1", { files: { [MINI_FILE]: mini("a", { status: "APIError" }) } }));
    expect(rows).toMatchObject([{ status: "error", error: "mini-swe-agent stopped with APIError" }]);
  });

  test("keeps its score and gets a flag where the verifier could not install its tools", async () => {
    const failure = "E: Could not get lock /var/lib/dpkg/lock\n/tests/test.sh: line 9: uvx: command not found\n";
    const logged = (log) => ({ ...chat(SUBMIT), "verifier/test-stdout.txt": log });
    const { run, rows, notes } = await importFiles({
      ...trial("a__1", { files: logged(failure) }),
      ...trial("b__1", { files: logged("\u001b[31mE:\u001b[0m Unable to locate package curl\n") }),
      ...trial("c__1", { files: logged(`${failure}=== test session starts ===\n`) }),
      ...trial("d__1", { files: logged(failure), reward: 1 }),
    });
    expect(rows.map(({ resolved, flags }) => [resolved, flags])).toEqual([
      [false, "verifier_setup_failed"],
      [false, "verifier_setup_failed"],
      [false, null],
      [true, null],
    ]);
    expect(doubtsVerdict(rows[0].flags)).toBe(true);
    expect(trajectoryOf(run, rows[0]).grade.log).toBe(failure);
    expect(notes).toContain("could not install its tools in 2 episodes");
  });

  test("with other options than its job's other trials is another config, and no key is stored", async () => {
    const { run, rows } = await importFiles({
      ...trial("a__1", { kwargs: { summarize: true, api_key: "first-key", temperature: 1 } }),
      ...trial("a__2", { kwargs: { summarize: false, api_key: "second-key", temperature: 1 } }),
    });
    expect(rows).toMatchObject([
      { trial: 1, variant: expect.stringMatching(/^summarize=true api_key=\w{6}$/) },
      { trial: 1, variant: expect.stringMatching(/^summarize=false api_key=\w{6}$/) },
    ]);
    expect(json(run.manifest)).not.toContain("-key");
  });
});

describe("one SWE-bench run", () => {
  const [A, B, C] = ["acme__lib-1", "acme__lib-2", "acme__lib-3"];
  const trajectories = {
    "trajs/a.traj.json": mini(A, { model: "@acme/one" }),
    "trajs/b.traj.json": mini(B),
    "trajs/c.traj.json": mini(C),
  };
  const logs = Object.fromEntries([A, B, C].map((task) => [`logs/${task}/report.json`, report(task, task !== C)]));
  const whole = json({ resolved_ids: [A, B], unresolved_ids: [C] });
  const fromSbCli = { "trajs/sb-cli-reports/swe-bench_verified__test__mini-v1.15.0.json": whole };

  test.each([
    ["reports of instances and from sb-cli", { ...trajectories, ...logs, ...fromSbCli }],
    ["a report from sb-cli", { ...trajectories, ...fromSbCli }],
    ["reports of instances and from the harness", { ...trajectories, ...logs, "acme__one.first.json": whole }],
    ["a renamed report", { ...trajectories, "summary.json": whole }],
    ["reports and no trajectories", { ...logs, "acme__one.first.json": whole }],
  ])("with %s is one config", async (_, files) => {
    const summaries = summarizeConfigs((await importFiles(files)).run);
    expect(summaries).toMatchObject([{ config: { model: "acme/one" }, planned: 3, scored: 3, resolved: 2 }]);
  });

  test("says which name it changed, and never merges models that differ or that ran the same task", async () => {
    expect((await importFiles(trajectories)).notes).toContain("@acme/one was taken to be acme/one in 1 episode");
    for (const other of [mini(B, { model: "acme/two" }), mini(A, { model: "other/one" })]) {
      const { run } = await importFiles({ "a.traj.json": mini(A), "b.traj.json": other });
      expect(run.manifest.configs).toHaveLength(2);
    }
  });

  test("keeps a second grading that disagrees apart", async () => {
    const regraded = { "summary.json": json({ resolved_ids: [A], unresolved_ids: [B, C] }) };
    const { run } = await importFiles({ ...logs, ...regraded });
    expect(summarizeConfigs(run).map(({ resolved }) => resolved)).toEqual([2, 1]);
  });
});

test("a recorded cost is not given as the cache-aware one too", async () => {
  const { rows } = await importFiles({ "a.traj.json": mini("a").replace('"instance_cost":0', '"instance_cost":2') });
  expect(rows).toMatchObject([{ cost_usd: 2, cache_aware_cost_usd: null }]);
});

test.each([
  ["task,arm,resolved\na,short,1\na,,0\n", ["short", "no arm"]],
  ["task,model,resolved\na,unknown,1\n", ["run"]],
])("a config with no model and no axis has no placeholder for a label, in either format", async (text, labels) => {
  const { run } = await importPaths([join(scratch({ "t.csv": text }), "t.csv")]);
  expect(run.manifest.configs.map(({ label }) => label)).toEqual(labels);
  const file = join(run.dir, "run.json");
  const manifest = JSON.parse(readFileSync(file, "utf8"));
  const configs = manifest.configs.map((config) => ({ ...config, label: "unknown" }));
  writeFileSync(file, json({ ...manifest, version: 1, configs }));
  expect(openRun(run.dir).manifest.configs.map(({ label }) => label)).toEqual(labels);
});
