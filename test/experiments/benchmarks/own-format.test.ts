import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packagePath } from "../../../util/package.ts";
import { importPaths } from "../../exchange/support.ts";
import { localQueue, needsRedis, oneArm } from "../../queue/support.ts";
import { ablate } from "../../support/cli.ts";
import { scratch, writeFiles } from "../../support/files.ts";
import { describeNeeding } from "../../support/needs.ts";
import { chatServer, rowsOf, study } from "../../support/study.ts";
import { byTurn } from "../../support/turns.ts";
import { attempt, load, sandboxes } from "./fixtures.ts";

/** A task for each folder under `path`. Its `check.sh` is copied in only for grading. */
const FORMAT = `import { readdirSync, readFileSync } from "node:fs";
import { defineFormat, runStep } from "harness-ablation/experiments";
import { wanted } from "./wanted.ts";
export default defineFormat({
  load: ({ path }) => readdirSync(path).map((name) => ({
    name, instruction: name, folder: path + "/" + name, check: path + "/" + name + "/check.sh",
    environment: { files: path + "/" + name + "/start" },
  })),
  open: (task) => ({
    solve: (sandbox) => runStep(sandbox, "solve", "echo 'echo 42' >run.sh"),
    async grade(sandbox) {
      const log = await runStep(sandbox, "run the program", readFileSync(task.check, "utf8"));
      return { resolved: log === wanted, reward: Number(log === wanted), log };
    },
  }),
});`;
const FILES = {
  "mine.ts": FORMAT,
  "wanted.ts": 'export const wanted = "start\\n42\\n";',
  ...Object.fromEntries(
    ["right", "wrong", "crash"].flatMap((name) => [
      [`data/${name}/start/given.txt`, "start\n"],
      [`data/${name}/check.sh`, "cat given.txt; bash run.sh"],
    ]),
  ),
};
const SETTINGS = { format: "./mine.ts", path: "data" };
const PROGRAMS = { right: "echo 42", wrong: "echo 41", crash: "exit 3" };
const VERDICTS = [
  { task: "crash", resolved: false, flags: "grading_failed" },
  { task: "right", resolved: true, flags: null },
  { task: "wrong", resolved: false, flags: null },
];

async function ownStudy() {
  const reply = byTurn((turn, { messages }) => {
    const name = Object.keys(PROGRAMS).find((each) =>
      messages.some(({ role, text }) => role === "user" && text.includes(each)),
    );
    return [`echo '${PROGRAMS[name]}' >run.sh`][turn];
  });
  return study({ server: await chatServer({ reply }), files: FILES, benchmarks: { b: SETTINGS }, defaults: oneArm });
}

describe("a format in a user's file", () => {
  test("is planned, checked, run under the control, and regraded by its present code", async () => {
    const grid = await ownStudy();
    const cli = (...args) => ablate(args, { cwd: grid.dir });
    expect((await cli("plan", "grid.yaml")).stdout).toContain("3 episodes");
    expect((await cli("check", "grid.yaml", "--only", "tasks")).stdout).toContain("Tasks: 3 ok");
    expect(rowsOf(await grid.run())).toMatchObject(VERDICTS);
    writeFiles(grid.dir, { "wanted.ts": 'export const wanted = "start\\n41\\n";' });
    const regraded = JSON.parse((await cli("grade", "run", "--json")).stdout);
    expect(regraded.map(({ resolved }) => resolved)).toEqual([false, false, true]);
  }, 120_000);

  test("exports a run, and grades the predictions in that export", async () => {
    const patches = `import { readFileSync } from "node:fs";
      const grade = (patch) => ({ resolved: patch === "echo 42\\n", reward: 0, log: "", patch });
      export default {
        load: () => ["right", "wrong"].map((name) => ({ name, instruction: name })),
        open: () => ({
          grade: async (sandbox) => grade(String(await sandbox.read("run.sh", 100))),
          gradePatch: async (patch) => grade(patch),
        }),
        exportFiles: (episodes) => [["all.json", JSON.stringify(Array.from(episodes, (e) => [e.task, e.grade.patch]))]],
        readPredictions: (file) => JSON.parse(readFileSync(file, "utf8")).map(([task, patch]) => ({ task, patch })),
      };`;
    const grid = await ownStudy();
    const cli = (...args) => ablate([...args, "--format", "./mine.ts"], { cwd: grid.dir });
    expect((await cli("grade", "grid.yaml", "--dataset", "data")).stderr).toContain("does not read predictions");
    writeFiles(grid.dir, { "mine.ts": patches });
    await grid.run();
    expect((await cli("export", "run")).stdout.trim()).toBe("run/export/mine");
    const graded = await cli("grade", "run/export/mine/all.json", "--dataset", "data", "--sandbox", "local", "--json");
    expect(JSON.parse(graded.stdout)).toMatchObject({ right: { resolved: true }, wrong: { resolved: false } });
  }, 120_000);

  test("reads its own tools' results in an import", async () => {
    const source = `export default {
      load: () => [],
      open: () => ({}),
      results: { title: "marks", open: (scan) => ({
        readJson: (file, { exercise, passed }) => exercise !== undefined && scan.episodes.push({
          file, format: "marks", source: "exam", task: exercise, status: "scored", resolved: passed,
          stop: null, axes: {}, metrics: {},
        }) > 0,
      }) },
    };`;
    const mark = (exercise, passed?) => JSON.stringify({ exercise, passed });
    const dir = scratch({ "mine.ts": source, "marks/1.json": mark("a", true), "marks/2.json": mark("b", false) });
    const read = () => importPaths([join(dir, "marks")], { format: join(dir, "mine.ts") });
    expect((await read()).rows).toMatchObject([
      { task: "a", resolved: true },
      { task: "b", resolved: false },
    ]);
    writeFiles(dir, { "marks/3.json": mark("c") });
    await expect(read()).rejects.toThrow("3.json: not a valid episode. resolved");
  });

  test("gives each task a hash that follows the source and the task's files, and not their place", async () => {
    const [dir, copy] = [scratch(FILES), scratch()];
    const hash = async (folder) => (await load(folder, SETTINGS)).tasks[0].hash;
    cpSync(dir, copy, { recursive: true });
    const hashes = [await hash(dir)];
    expect(await hash(copy)).toBe(hashes[0]);
    for (const file of ["mine.ts", "wanted.ts", "data/crash/check.sh"]) {
      hashes.push(await hash(writeFiles(dir, { [file]: `${FILES[file]};;` })));
    }
    expect(new Set(hashes).size).toBe(4);
  });

  const format = (tasks, open = "() => ({})") => `export default { load: () => ${tasks}, open: ${open} };`;
  const ONE = '{ name: "a", instruction: "b" }';

  test.each([
    ["export default () => 1;", {}, "must be a benchmark format"],
    [format("{ throw new Error('no header'); }"), {}, /mine.ts could not load .*no header/],
    [format("undefined"), {}, "must return a list"],
    [format('[{ name: "a" }]'), {}, 'the task "a": instruction'],
    [format(`[${ONE}, ${ONE}]`), {}, 'two tasks are named "a"'],
    [format(`[{ ...${ONE}, steps: ["Add.", "Carry."] }]`), {}, "steps[0]: expected"],
    [format(`[{ ...${ONE}, instruction: () => "Go." }]`), {}, "not a function"],
    [format(`[{ ...${ONE}, cases: new Map() }]`), {}, "cases must be a JSON value"],
    [format(`[{ ...${ONE}, environment: { files: "here" } }]`), {}, "absolute path of a folder"],
    [format(`[${ONE}]`), { options: { split: "dev" } }, /options.*split/],
    [format(`[{ ...${ONE}, environment: { file: "/" } }]`), {}, 'environment.file: unknown key. Did you mean "files"'],
    [format(`[{ ...${ONE}, enviroment: {} }]`), {}, 'Did you mean "environment"'],
    [format(`[{ ...${ONE}, time_limit: 5 }]`), {}, 'Did you mean "timeLimit"'],
    [format(`[{ ...${ONE}, files: "/tmp" }]`), {}, "put files under environment"],
    [format("[], logjudges() {}"), {}, 'Did you mean "logJudges"'],
  ])("is refused with a reason: %s", async (source, settings, message) => {
    await expect(load(scratch({ "mine.ts": source }), { format: "./mine.ts", ...settings })).rejects.toThrow(message);
  });

  test("cannot store a grade that has no verdict", async () => {
    const dir = scratch({ "mine.ts": format(`[${ONE}]`, "() => ({ grade: async () => ({ passed: true }) })") });
    const [task] = (await load(dir, { format: "./mine.ts" })).tasks;
    await expect(attempt(task, sandboxes("local"), "true")).rejects.toThrow("grade must return");
  });

  test("refuses a grader's misspelt setUp, which would leave the agent without its files", async () => {
    const dir = scratch({ "mine.ts": format(`[${ONE}]`, "() => ({ setup() {}, grade() {} })") });
    const [task] = (await load(dir, { format: "./mine.ts" })).tasks;
    await expect(attempt(task, sandboxes("local"), "true")).rejects.toThrow('Did you mean "setUp"');
  });

  test("may export its options, keep fields of its own, and leave out the sandbox's limits", async () => {
    const source = `import { z } from "zod";
      export const options = z.object({ want: z.string().default("42") });
      export default {
        load: ({ options }) => [{ ...${ONE}, files: { want: options.want } }],
        open: ({ files }) => ({ async grade(sandbox) {
          await sandbox.write("want", files.want);
          await sandbox.run("sleep 0.1; cp want got");
          return { resolved: true, reward: 1, log: String(await sandbox.read("got")) };
        } }),
      };`;
    const [task] = (await load(scratch({ "mine.ts": source }), { format: "./mine.ts" })).tasks;
    expect(await attempt(task, sandboxes("local"), "true")).toMatchObject({ log: "42" });
  });

  test("in examples/ is short, passes its check and runs", async () => {
    const [grid, out] = [packagePath("examples/answers.yaml"), join(scratch(), "run")];
    expect(readFileSync(packagePath("examples/answers.ts"), "utf8").split("\n").length).toBeLessThanOrEqual(40);
    expect((await ablate(["check", grid])).stdout).toContain("Tasks: 2 ok");
    expect((await ablate(["run", grid, "--out", out])).status).toBe(0);
    expect((await ablate(["results", out, "--format", "jsonl"])).stdout.match(/"status":"scored"/g)).toHaveLength(2);
  }, 120_000);
});

describeNeeding("a user's format under a queue", needsRedis, () => {
  test("reaches a worker with its tasks' files, if the worker allows code", async () => {
    const [grid, queue] = [await ownStudy(), await localQueue()];
    const refusing = queue.worker();
    const running = grid.run({ backend: queue.backend });
    expect((await refusing.ended).message).toContain("--allow-code");
    queue.worker({ allowCode: true });
    expect(rowsOf(await running)).toMatchObject(VERDICTS);
  }, 120_000);
});
