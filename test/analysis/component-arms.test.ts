import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { analyzeRun } from "../../analysis/index.ts";
import { planGrid } from "../../analysis/plan/plan.ts";
import { analyzeClosedJournal } from "../../analysis/trajectories/analyze.ts";
import { tokensOf } from "../../bench/support/shapes.ts";
import { loadGrid, openRun } from "../../experiments/index.ts";
import { storeRequest } from "../../experiments/journal/requests.ts";
import { packagePath } from "../../util/package.ts";
import { SMALL, tasksNamed } from "../savings/support.ts";
import { ablate } from "../support/cli.ts";
import { play } from "../support/components.ts";
import { chatServer, rowsOf, study } from "../support/study.ts";
import { byTurn, playing } from "../support/turns.ts";

const example = (name) => packagePath("examples", `${name}.ts`);
const HINT = `export const options = z.object({ after: z.int().default(3), text: z.string().default("Hurry") });
  export default (_, { after, text }) => ({ system: text + after });`;

async function reportOf(run) {
  await ablate(["report", run.dir, "--no-files", "--out", join(run.dir, "out")]);
  return readFileSync(join(run.dir, "out/report.html"), "utf8");
}

test("a cached prefix ends at a reply whose reasoning was dropped, but not at a plan that was appended", () => {
  const request = (...messages) => ({ tools: [], messages: [{ role: "user", text: "t".repeat(98) }, ...messages] });
  const reply = { role: "assistant", text: "", calls: [{ arguments: "a".repeat(100) }] };
  expect(storeRequest(request(reply), request({ ...reply, reasoning: "Hm." })).repeated).toBe(0.5);
  const result = { role: "tool", text: "r".repeat(100) };
  expect(storeRequest(request(result), request({ ...result, text: `${result.text} plan` })).repeated).toBe(1);
});

test("a hook that changes only files has put its treatment to the test", async () => {
  const finisher = `export default (arm) => ({ *beforeFinish(_, context) {
    yield* runCommand({ command: "echo formatted > start.txt" }, arm, context); } });`;
  const { run } = await play({ finisher }, playing(["true"]), { sweep: { finisher: ["off", "on"] } });
  const { stdout, stderr } = await ablate(["compare", run.dir]);
  expect(stdout).toMatch(/diverged[\s\S]*100%/);
  expect(stderr).not.toContain("not put to the test");
});

test("an arm with a component off is in no test of its option, and is the baseline for each value", async () => {
  const sweep = [{ hint: "off" }, { "hint.after": [1, 2] }];
  const { run } = await play({ hint: HINT }, playing([]), { sweep });
  const compare = (by, baseline) => ablate(["compare", run.dir, "--by", by, "--baseline", baseline, "--json"]);
  const tested = async (by, baseline) =>
    JSON.parse((await compare(by, baseline)).stdout).map((each) => [each.value, each["hint.after"]]);
  expect(await tested("hint", "off")).toEqual([
    ["on", 1],
    ["on", 2],
  ]);
  expect(await tested("hint.after", "1")).toEqual([[2, undefined]]);
  expect((await compare("hint.after", "3")).stderr).toContain('hint.after is never "3"');
  const report = await reportOf(run);
  expect(report).toContain("hint.after (1, 2)");
  expect(report).toMatch(/Where it was on, hint had text (&quot;|&#34;|")Hurry/);
});

test("a report names what every arm has, and tests recall only where T1 lacks it", async () => {
  const usual = await reportOf((await play({ hint: HINT }, playing([]), { sweep: { tier: ["T1", "T2"] } })).run);
  expect(usual).toContain("Every arm had the component hint, with after 3 and text");
  expect(usual).toContain("T2 is T1 with the recall tool");
  const sweep = { tier: ["T0", "T1", "T2"], recall: ["on"] };
  expect(await reportOf((await play({}, playing([]), { sweep })).run)).not.toContain("T2 is T1 with the recall tool");
});

test("an edit tool's files are known from the labels that a sweep saves, and its label survives an export", async () => {
  const editor = `export default (arm) => ({ tools: [defineTool({ name: "put", description: "", label: "Fix",
    schema: z.object({ to: z.string() }),
    run: ({ to }, context) => runCommand({ command: "echo new > " + to }, arm, context) })] });`;
  const put = (to) => ({ name: "put", args: { to } });
  const { grid } = await play({ editor }, playing([put("a.txt"), [put("b.txt"), put("c.txt")]]));
  const run = await grid.run({ out: join(grid.dir, "saved"), onJournalClosed: analyzeClosedJournal });
  const [{ activity, labels }] = analyzeRun(run);
  expect(activity.repatches).toBe(0);
  expect(activity.editedFiles).toEqual(
    expect.arrayContaining(["a", "b", "c"].map((name) => expect.stringContaining(`${name}.txt`))),
  );
  expect(labels.slice(0, 2)).toEqual(["Write", "Write"]);
  for (const format of ["atif", "mini"]) {
    const [files, out] = [join(grid.dir, format), join(grid.dir, `${format}-run`)];
    await ablate(["export", run.dir, "--format", format, "--out", files]);
    await ablate(["import", files, "--out", out]);
    expect(analyzeRun(openRun(out))).toMatchObject([{ labels, activity: { repatches: 0 } }]);
  }
});

test("a pilot whose outputs were masked still gives the sizes of what the agent saw", async () => {
  const print = (turn) => `yes ' the the the the the the ${turn}' | head -c ${2000 + 100 * turn}`;
  const server = await chatServer({ record: false, reply: byTurn((turn) => (turn < 10 ? print(turn) : undefined)) });
  const defaults = { ...SMALL, tier: "T0", "mask.keep": 1 };
  const grid = study({
    server,
    tasks: tasksNamed(2),
    components: { mask: example("mask") },
    defaults,
    sweep: { mask: "on" },
  });
  const pilot = await grid.run({ out: join(grid.dir, "pilot") });
  grid.write({ sweep: { mask: ["off", "on"] } });
  const full = await grid.run();
  const { forecast } = await planGrid(await loadGrid(grid.file), { pilot });
  expect(rowsOf(full)).toHaveLength(4);
  expect(Math.abs(forecast.alone_tokens.estimate / tokensOf(full.alone) - 1)).toBeLessThan(0.1);
});
