import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadGrid, openRun, runSweep } from "../../experiments/index.ts";
import { packagePath } from "../../util/package.ts";
import { localQueue, needsRedis } from "../queue/support.ts";
import { ablate } from "../support/cli.ts";
import { scratch } from "../support/files.ts";
import { describeNeeding, program } from "../support/needs.ts";
import { chatServer, rowsOf, sameRows, study, trajectoryOf } from "../support/study.ts";
import { playing } from "../support/turns.ts";

const example = (name) => packagePath("examples", name);
const lastRequest = ({ turns }) => turns.at(-1).request();
const callsOf = ({ turns }) => turns.flatMap(({ calls }) => calls);
const textsOf = (trajectory, wanted) => lastRequest(trajectory).messages.filter(({ role }) => role === wanted);

/** For each example, by its file: whether an episode shows what it is there to change. */
const SHOWS = {
  mask: (trajectory) => textsOf(trajectory, "tool")[0].text === "[output omitted: event 1]",
  "drop-reasoning": (trajectory) => textsOf(trajectory, "assistant")[0].reasoning === undefined,
  gate: ({ grade }) => grade.resolved,
  "agents-md": ({ system }) => system.includes("Run `sh check.sh` before you finish."),
  patch: (trajectory) => callsOf(trajectory).some(({ name, result }) => name === "apply_patch" && !result.failed),
  explorer: (trajectory) =>
    callsOf(trajectory).some(({ nested }) => nested?.[0].turns[0].calls[0].result.text.includes("src/greet.sh:1:")),
  shell: (trajectory) => callsOf(trajectory)[2].result.text === "greet.sh\n",
};
const NAMES = Object.keys(SHOWS);
const shown = (trajectory) => NAMES.filter((name) => SHOWS[name](trajectory));

const everyExample = {
  models: { scripted: { api: "scripted", script: example("model.ts") } },
  benchmarks: { demo: { format: "harbor", path: example("tasks") } },
  components: Object.fromEntries(NAMES.map((name) => [name, example(`${name}.ts`)])),
  defaults: { planning: "off", "mask.keep": 2, "gate.command": "sh check.sh" },
};

async function solve(settings, options, ...flags) {
  const [cwd, out] = [scratch(), join(scratch(), "run")];
  cpSync(example("tasks/greeting/environment"), cwd, { recursive: true });
  const { file } = study({ ...everyExample, ...settings });
  const set = options.flatMap((option) => ["--set", option]);
  const { status } = await ablate(["solve", "Greet.", "--grid", file, "--out", out, ...set, ...flags], { cwd });
  const run = openRun(out);
  return { cwd, status, row: rowsOf(run)[0], trajectory: trajectoryOf(run, rowsOf(run)[0]) };
}

async function runExample(name) {
  const out = join(scratch(), "run");
  await runSweep(await loadGrid(example(`${name}.yaml`), { settings: ["sandbox.kind=local"] }), { out });
  const run = openRun(out);
  return { run, rows: rowsOf(run), trajectories: rowsOf(run).map((row) => trajectoryOf(run, row)) };
}

test.each(NAMES)("%s.ts has at most 40 lines", (name) => {
  expect(
    readFileSync(example(`${name}.ts`), "utf8")
      .trimEnd()
      .split("\n").length,
  ).toBeLessThanOrEqual(40);
});

describeNeeding("the examples", [program("git")], () => {
  test.each(NAMES)("the grid of %s changes what it should, and tests every arm", async (name) => {
    const { run, rows, trajectories } = await runExample(name);
    const axis = name.replace("-", "_");
    expect(new Set(rows.map((row) => row[axis]))).toEqual(new Set(["off", "on"]));
    expect(trajectories.map(shown)).toEqual(rows.map((row) => (row[axis] === "on" ? [name] : [])));
    const tests = run.manifest.families.find(({ by }) => by === axis).tests;
    expect(tests.map(({ treatment }) => treatment)).toEqual(
      rows.filter((row) => row[axis] === "on").map((row) => row.config),
    );
  });

  test("any two can be crossed, and so can all seven", async () => {
    const pairs = NAMES.flatMap((first, index) => NAMES.slice(index + 1).map((second) => [first, second]));
    const arms = [...pairs, NAMES];
    const run = await study({
      ...everyExample,
      sweep: arms.map((names) => Object.fromEntries(names.map((name) => [name, "on"]))),
    }).run();
    expect(rowsOf(run).map((row) => shown(trajectoryOf(run, row)))).toEqual(arms);
  });

  test("solve takes all seven at once", async () => {
    const { cwd, status, row, trajectory } = await solve(
      {},
      [...NAMES.map((name) => `${name}=on`), "mask.keep=1"],
      "--yolo",
    );
    expect([status, row]).toMatchObject([0, { "mask.keep": 1, sent_back: 1, stop: "finished" }]);
    expect(shown({ ...trajectory, grade: { resolved: true } })).toEqual(NAMES);
    expect(readFileSync(join(cwd, "src/greet.sh"), "utf8")).toBe('greeting=Hello\necho "$greeting, $1!"\n');
  });

  test("solve asks about a sub-agent's calls too, and a refusal ends the sub-agent", async () => {
    const server = await chatServer({
      reply: ({ tools }) => ({
        calls: [tools.length > 3 ? { name: "explore", args: { question: "?" } } : { name: "list_files", args: {} }],
      }),
    });
    const models = { m: { base_url: server.url } };
    const { trajectory } = await solve({ models }, ["explorer=on", "workspace_guard=off"], "--allow", "explore");
    expect(callsOf(trajectory)).toMatchObject([{ nested: [{ turns: [{ calls: [{ result: { denied: true } }] }] }] }]);
    expect(server.received).toBe(2);
  });

  test("options and metrics are columns", async () => {
    const { rows } = await runExample("crossed");
    expect(rows.map((row) => [row.mask, row["mask.keep"], row.gate, row.masked_turns, row.sent_back])).toEqual([
      ["off", 3, "off", 0, 0],
      ["off", 3, "on", 0, 1],
      ["on", 3, "off", 2, 0],
      ["on", 3, "on", 4, 1],
      ["on", 1, "off", 4, 0],
      ["on", 2, "off", 3, 0],
    ]);
  });
});

describeNeeding("the examples under a queue", [program("git"), ...needsRedis], () => {
  test("a worker runs all seven, and gives the rows of a local run", async () => {
    const grid = study({ ...everyExample, sweep: Object.fromEntries(NAMES.map((name) => [name, "on"])) });
    const local = await grid.run({ out: join(grid.dir, "local") });
    const { backend, worker } = await localQueue();
    worker({ allowCode: true });
    const run = await grid.run({ backend });
    expect(sameRows(run)).toEqual(sameRows(local));
    expect(shown(trajectoryOf(run, rowsOf(run)[0]))).toEqual(NAMES);
  });
});

test("the persistent shell keeps variables, functions and exit codes, and saves no variable that it was given", async () => {
  const commands = [
    `export A='one "\n two'; list=(x "y z"); f() { echo "f $1"; }; PATH=/extra:$PATH; set -eu; exit 3`,
    `sh -c 'echo "$A"'; f "\${list[1]}"; echo "\${PATH%%:*}"; grep -c HOME= "$TMPDIR"/tmp.*; false`,
  ];
  const server = await chatServer({ reply: playing(commands) });
  const run = await study({ server, components: { shell: example("shell.ts") }, defaults: { shell: "on" } }).run();
  expect(callsOf(trajectoryOf(run, rowsOf(run)[0])).map(({ result }) => result.text)).toEqual([
    "[exit code 3]",
    'one "\n two\nf y z\n/extra\n0\n[exit code 1]',
  ]);
});

test.each(["IFS=,", "PATH=/nowhere", "trap 'true' EXIT"])(
  "the persistent shell keeps its state after %s",
  async (slip) => {
    const server = await chatServer({
      reply: playing(["A=1", `mkdir sub; cd sub; B=2; ${slip}`, 'echo "$A $B ${PWD##*/}"']),
    });
    const run = await study({ server, components: { shell: example("shell.ts") }, defaults: { shell: "on" } }).run();
    expect(callsOf(trajectoryOf(run, rowsOf(run)[0])).at(-1).result.text).toBe("1 2 sub\n");
  },
);
