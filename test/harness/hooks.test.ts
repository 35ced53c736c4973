import { join } from "node:path";
import { expect, test } from "vitest";
import { analyzeRun, analyzeTrajectory, summarizeRecall } from "../../analysis/index.ts";
import { openRun } from "../../experiments/index.ts";
import { inputTokens } from "../../harness/index.ts";
import { ablate } from "../support/cli.ts";
import { play } from "../support/components.ts";
import { chatServer, requestsOf, rowsOf, sameRows, trajectoryOf } from "../support/study.ts";
import { bash, byTurn, noise, playing } from "../support/turns.ts";

const toolWith = (run, more = "") =>
  `export default (arm) => ({ tools: [defineTool({ name: "own", description: "", schema: z.object({}), ${more}
    *run(_, context) { ${run} } })] });`;
const OWN = { name: "own", args: {} };
const isNested = ({ messages }) => messages.some(({ role, text }) => role === "user" && text.startsWith("Nested"));

test("hooks run in the grid's order, each on what the one before returned", async () => {
  const tagging = (tag) => `export default () => { let asked = 0; return {
    system: "system ${tag}",
    aside: () => "aside ${tag}",
    *onStart() { return "start ${tag}"; },
    *manage(history) { return { ...history, summary: (history.summary ?? "") + "${tag}" }; },
    *afterTool(call, { text }) { return { text: text.trim() + " ${tag}:" + call.name }; },
    *beforeFinish() { if (asked++ === 0) return "again ${tag}"; },
  }; };`;
  const { run, row, trajectory } = await play({ z: tagging("z"), a: tagging("a") }, playing(["echo hi"]));
  const [first, second] = requestsOf(run, row);
  expect(first.messages[0].text).toMatch(/\n\nsystem z\n\nsystem a\n\nstart z\n\nstart a$/);
  expect(first.messages[1].text).toMatch(/>\nza\n<.*\n\naside z\n\naside a$/);
  expect(second.messages.at(-1).text).toMatch(/^hi z:bash a:bash\n/);
  expect(trajectory.turns.map(({ feedback }) => feedback)).toEqual([undefined, "again z", "again a", undefined]);
  expect(row.stop).toBe("finished");
});

test("a submit command is seen through afterTool, and beforeFinish can refuse it until the step limit", async () => {
  const noisy = `export default () => ({ *afterTool(_, { text }) { return { text: "> " + text + "x".repeat(1e5) }; } });`;
  const [reply, defaults] = [byTurn(() => "echo TASK_COMPLETE"), { finish: "submit", max_steps: 3 }];
  const { row, trajectory } = await play({ noisy }, reply, { defaults });
  expect(row).toMatchObject({ stop: "finished", turns: 1 });
  expect(trajectory.turns[0].calls[0].result.text.length).toBeLessThanOrEqual(24_000);
  const never = `export default () => ({ beforeFinish: () => "No." });`;
  expect((await play({ never }, reply, { defaults })).row).toMatchObject({ stop: "step_limit", turns: 3 });
});

test.each([
  ["context.complete", `context.complete([{ role: "user", text }])`],
  [
    "a bare effect",
    `perform({ kind: "model", model: "m", purpose: "agent", request: { messages: [{ role: "user", text }], tools: [] } })`,
  ],
])("a tool's call through %s is charged, and is no request of the agent's", async (_, call) => {
  const asker = toolWith(`const text = "Nested " + "word ".repeat(5000);
    return { text: (yield* ${call}).reply.message.text, failed: false };`);
  const reply = (request) => (isNested(request) ? { text: "An answer." } : playing([OWN])(request));
  const { run, row, trajectory } = await play({ asker }, reply);
  const [turn, last] = trajectory.turns;
  const [{ name, instruction, turns: nested }] = turn.calls[0].nested;
  expect([name, instruction.slice(0, 6), nested.map(({ text }) => text)]).toEqual(["own", "Nested", ["An answer."]]);
  expect(nested[0].request().messages).toHaveLength(1);
  expect(turn.request().messages[1].text).toBe("one");
  const sizes = [turn, nested[0], last].map(({ usage }) => inputTokens(usage));
  expect(sizes[1]).toBeGreaterThan(sizes[2]);
  expect(row).toMatchObject({ turns: 2, peak_context: sizes[2], input_tokens: sizes[0] + sizes[1] + sizes[2] });
  expect(turn.costUsd + last.costUsd).toBeCloseTo(run.spent.costUsd, 10);
});

const SUBAGENTS = toolWith(`
  const advisor = defineTool({ name: "advise", description: "", schema: z.object({}),
    *run(_, inner) { yield* metric("advice"); yield* inner.complete([{ role: "user", text: "Nested advice" }]); return { text: "ok" }; } });
  const tools = [...bashOnly(arm).tools, advisor];
  const answers = yield* together(["a", "b"].map((name) => context.subagent({ name, instruction: "Nested " + name, tools })));
  return { text: answers.map(({ stop, text }) => stop + " " + text).join(), failed: false };`);

const subagentModel = (request) => {
  const name = /^Nested (\w+)/.exec(request.messages.find(({ role }) => role === "user").text)?.[1];
  if (name === "advice") return { text: "Some advice." };
  return playing(name ? [`echo ${name} | tee -a done`, { name: "advise", args: {} }] : [["true", OWN]])(request);
};

test("sub-agents that run side by side each keep a scope, in the episode's sandbox", async () => {
  const { row, trajectory } = await play({ team: SUBAGENTS }, subagentModel);
  expect(row).toMatchObject({ resolved: true, turns: 2, tool_calls: 2, advice: 2 });
  const [plain, call] = trajectory.turns[0].calls;
  expect([plain.nested, call.result.text]).toEqual([undefined, "finished turn 2,finished turn 2"]);
  expect(call.nested.map(({ name }) => name)).toEqual(["a", "b"]);
  for (const { name, turns } of call.nested) {
    expect(turns[0].calls[0].result.text).toBe(`${name}\n`);
    expect(turns[1].calls[0].nested).toMatchObject([{ name: "advise", turns: [{ text: "Some advice." }] }]);
    expect(
      turns[2]
        .request()
        .messages.slice(1, 4)
        .map(({ text }) => text),
    ).toEqual([`Nested ${name}`, "turn 0", `${name}\n`]);
  }
});

test("arms share a sub-agent's steps, and a run that is stopped inside one resumes to the same rows", async () => {
  const sweep = { tier: ["T0", "T1"] };
  const { run, server, grid } = await play({ team: SUBAGENTS }, subagentModel, { sweep });
  expect([server.received, run.alone.calls]).toEqual([10, 20]);

  const stop = new AbortController();
  let calls = 0;
  const stopping = await chatServer({
    reply(request) {
      if (++calls === 6) stop.abort();
      return subagentModel(request);
    },
  });
  grid.write({ models: { m: { base_url: stopping.url, price: { input: 1, output: 2 } } } });
  const out = `${grid.out}2`;
  await grid.run({ out, signal: stop.signal }).catch(() => {});
  const withoutRestores = (each) => sameRows(each).map(({ restores, ...row }) => row);
  expect(withoutRestores(await grid.run({ out }))).toEqual(withoutRestores(run));
  expect(calls).toBeLessThanOrEqual(11);
});

test.each([
  [{ max_steps: 4 }, "step limit", { stop: "finished" }, 4 + 2],
  [{ cost_limit: 0.01 }, "cost limit", { stop: "cost_limit" }, 1 + 2],
])("a tool that calls the model for ever is stopped by %j", async (defaults, cause, expected, calls) => {
  const endless = toolWith(
    `for (;;) yield* context.complete([{ role: "user", text: "Nested " + "word ".repeat(6000) }]);`,
  );
  const reply = (request) => (isNested(request) ? { text: "More." } : playing([OWN])(request));
  const { row, trajectory, server } = await play({ endless }, reply, { defaults });
  expect(trajectory.turns[0].calls[0].result).toMatchObject({ failed: true, text: expect.stringContaining(cause) });
  expect([row, server.received]).toMatchObject([expected, calls]);
});

test("a nested request over the window is never sent, and a sub-agent ends at its own step limit", async () => {
  const both = toolWith(`const { tooLong } = yield* context.complete([{ role: "user", text: "word ".repeat(9000) }]);
    const { stop } = yield* context.subagent({ instruction: "Nested", tools: bashOnly(arm).tools, maxSteps: 2 });
    return { text: (tooLong > 8192) + " " + stop };`);
  const reply = (request) => (isNested(request) ? byTurn((turn) => `echo ${turn}`) : playing([OWN]))(request);
  const { trajectory, server } = await play({ both }, reply, { defaults: { window: "8k" } });
  expect([trajectory.turns[0].calls[0].result.text, server.received]).toEqual(["true step_limit", 4]);
});

test("manage's request over the window is never sent either", async () => {
  const big = `export default () => ({ *manage(history, tools) {
    const { tooLong } = yield* tools.complete([{ role: "user", text: "word ".repeat(9000) }]);
    yield* metric("too_long", Number(tooLong > 8192));
    return history;
  } });`;
  const { row, server } = await play({ big }, playing([]), { defaults: { window: "8k" } });
  expect([row.too_long, server.received]).toEqual([1, 1]);
});

test("a hook that runs commands for ever is stopped by the time limit", async () => {
  const polling = `export default (arm) => ({ *afterTool(_, __, context) {
    while ((yield* runCommand({ command: "sleep 0.2; false" }, arm, context)).failed);
  } });`;
  const { row } = await play({ polling }, playing(["true"]), { defaults: { time_limit: 1 } });
  expect(row).toMatchObject({ status: "scored", stop: "time_limit" });
});

test("a sub-agent keeps the tools that the agent is denied, and sees nothing of its system prompt", async () => {
  const helper = toolWith(`return yield* context.subagent({ instruction: "Nested", tools: bashOnly(arm).tools });`);
  const reply = (request) => (isNested(request) ? { text: "An answer." } : playing([OWN])(request));
  const defaults = { drop_tools: "bash", add_system: "Always delegate." };
  const { server } = await play({ helper }, reply, { defaults });
  const [main, nested] = server.requests.map(({ tools, messages }) => [
    tools.some(({ name }) => name === "bash"),
    messages[0].text.includes("Always delegate."),
  ]);
  expect({ main, nested }).toEqual({ main: [false, true], nested: [true, false] });
});

test("sub-agents with hooks of their own can be started side by side", async () => {
  const both = toolWith(`const components = [{ *onStart() { yield* metric("started"); } }];
    const answers = yield* together(["a", "b"].map((name) => context.subagent({ instruction: "Nested" + name, components })));
    return { text: answers.map(({ stop }) => stop).join() };`);
  const reply = (request) => (isNested(request) ? { text: "An answer." } : playing([OWN])(request));
  const { row, trajectory } = await play({ both }, reply);
  expect([row.started, trajectory.turns[0].calls[0].result.text]).toEqual([2, "finished,finished"]);
});

test("compare says when an option that is read never changed a request", async () => {
  const idle = `export const options = z.object({ after: z.int().default(50) });
    export default (_, { after }) => { let turn = 0; return { aside: () => (++turn > after ? "Hurry." : "") }; };`;
  const caution = async (values) => {
    const { run } = await play({ idle }, playing(["true"]), { sweep: { "idle.after": values } });
    return (await ablate(["compare", run.dir])).stderr;
  };
  expect(await caution([50, 60])).toContain("In 1 of 1 test, the arms differed in no request or file");
  expect(await caution([50, 1])).not.toContain("differed in no");
});

test("metrics are columns again after an export and an import", async () => {
  const counter = `export default () => ({ *afterTool() { yield* metric("seen", 0.5); yield* metric("turns", 7); } });`;
  const { run, grid } = await play({ counter }, playing(["true"]), { sweep: { counter: ["off", "on"] } });
  for (const format of ["atif", "mini"]) {
    const [files, out] = [join(grid.dir, format), join(grid.dir, `${format}-run`)];
    await ablate(["export", run.dir, "--format", format, "--out", files]);
    await ablate(["import", files, "--out", out]);
    const columns = rowsOf(openRun(out)).map((row) => [row.counter, row.seen, row["metric.turns"], row.turns]);
    expect(columns.sort()).toEqual([
      ["off", 0, 0, 2],
      ["on", 0.5, 7, 2],
    ]);
  }
});

test("a metric is a column of every row, and cannot overwrite another", async () => {
  const counter = `export default () => ({ *afterTool() { yield* metric("seen", 0.5); yield* metric("turns", 100); } });`;
  const { run } = await play({ counter }, playing(["true", "true"]), { sweep: { counter: ["off", "on"] } });
  expect(run.metrics).toEqual(["seen", "metric.turns"]);
  expect(rowsOf(run)).toMatchObject([
    { seen: 0, "metric.turns": 0, turns: 3, shared_turns: 3 },
    { seen: 1, "metric.turns": 200, turns: 3, shared_turns: 3 },
  ]);
});

test.each([
  [`*afterTool() { return "text"; }`, "bad.afterTool must return { text, failed }"],
  [`*beforeFinish() { return { text: "No." }; }`, "bad.beforeFinish must return text"],
  [`*manage(history) { if (history.turns.length === 0) return history; }`, "bad.manage must return a history"],
  [`*afterTool(_, observation) { observation.text = ""; }`, "read only"],
  [`*onStart() { yield* metric("m", Number.NaN); }`, "needs a finite number"],
  [`*onStart() { for (let n = 0; ; n++) yield* metric("m" + n); }`, "over the limit of 100"],
  [`*manage(history) { return { ...history, summary: null }; }`, "its summary is not text"],
  [`*manage({ turns }) { return { turns: turns.map((turn) => ({ ...turn, events: [] })) }; }`, "has lost its result"],
  [`*manage({ turns }) { return { turns: turns.map((turn) => turn.reply) }; }`, "each turn needs a reply"],
  [`*manage(history, tools) { tools.complete(ASK); return history; }`, "called complete without yield*"],
  [`*onStart(context) { context.complete(ASK); }`, "bad.onStart called complete without yield*"],
  [`*onStart(context) { context.subagent({ instruction: "Nested" }); }`, "called subagent without yield*"],
  [`*onStart() { together([]); }`, "called together without yield*"],
  [`*onStart() { yield metric("m"); }`, "with yield*, not yield"],
  [
    `*onStart(context) { yield* context.complete("Nested"); }`,
    "bad.onStart: Bad argument for complete: expected a list",
  ],
  [`*onStart(context) { yield* context.complete([{ role: "user", content: "Hi" }]); }`, "text: this is required"],
  [`*onStart(context) { yield* context.subagent({ prompt: "Nested" }); }`, "prompt: unknown key"],
  [`*onStart(context) { yield* context.subagent({ instruction: "", components: [bashOnly] }); }`, "Call its factory"],
  [`*onStart(context) { yield* context.subagent({ instruction: "", tools: bashOnly(arm) }); }`, "expected a list"],
  [`*onStart(context) { yield* runCommand("ls", arm, context); }`, "Bad argument for runCommand"],
  [`*onStart() { yield* runCommand({ command: "ls" }, arm); }`, "runCommand takes three arguments"],
  [`*onStart() { yield* note({ kind: "custom", name: "n", data: 1n }); }`, "bad.onStart: Do not know how to serialize"],
])("%s is an error, and not an arm that does nothing", async (hook, message) => {
  const { row } = await play({ bad: `export default (arm) => ({ ${hook} });` }, playing(["true"]));
  expect(row).toMatchObject({ status: "error", error: expect.stringContaining(message) });
});

test("a tool's declared label is its calls' label, and its edit is counted", async () => {
  const editor = toolWith(
    `return yield* runCommand({ command: "echo new > start.txt" }, arm, context);`,
    `label: "Fix",`,
  );
  const { trajectory } = await play({ editor }, playing([bash("cat start.txt"), OWN]));
  const { labels, activity } = analyzeTrajectory(trajectory, { kind: "repair" });
  expect([labels.slice(0, 2), activity.editedFiles]).toEqual([
    ["Localize", "Fix"],
    [expect.stringMatching(/start\.txt$/)],
  ]);
  expect(analyzeTrajectory(trajectory, { kind: "terminal" }).labels[1]).toBe("Write");
});

test("effort is an axis, and reaches the agent's and the nested requests", async () => {
  const asker = toolWith(`yield* context.complete([{ role: "user", text: "Nested" }]); return { text: "" };`);
  const reply = (request) => (isNested(request) ? { text: "Yes." } : playing([OWN])(request));
  const { run } = await play({ asker }, reply, { sweep: { effort: ["default", "low"] } });
  const efforts = rowsOf(run).map((row) => {
    const [turn] = trajectoryOf(run, row).turns;
    return [row.effort, turn.request().effort, turn.calls[0].nested[0].turns[0].request().effort];
  });
  expect(efforts).toEqual([
    ["default", undefined, undefined],
    ["low", "low", "low"],
  ]);
});

test("with recall: late, T2 and T4 share every turn before their first stub, and can recall after it", async () => {
  const offers = ({ tools }) => tools.some(({ name }) => name === "recall_event");
  const reply = byTurn((turn, request) => {
    if (turn < 14) return noise(turn, 2400);
    return turn === 14 && offers(request) ? { name: "recall_event", args: { id: 1 } } : undefined;
  });
  const sweep = { tier: ["T0", "T1", "T2", "T3", "T4"] };
  const { run } = await play({}, reply, { sweep, defaults: { recall: "late", window: 8000 } });
  const [t0, t1, t2, t3, t4] = rowsOf(run).map((row) => trajectoryOf(run, row).turns);
  for (const turns of [t2, t4]) {
    const first = turns.findIndex(({ notes }) => notes.some(({ kind }) => kind === "elision"));
    expect(first).toBeGreaterThan(3);
    expect(turns.flatMap(({ notes }) => notes.map(({ kind }) => kind))).not.toContain("masked");
    expect(turns.slice(0, first).map(({ step }) => step)).toEqual(t0.slice(0, first).map(({ step }) => step));
    expect(turns.map((turn) => offers(turn.request()))).toEqual(turns.map((_, index) => index >= first));
    expect(turns[14].calls[0].result.text).toBe(turns[0].calls[0].result.text);
  }
  expect([...t1, ...t3].some((turn) => offers(turn.request()))).toBe(false);
});

const RECALL_FIRST = { name: "recall_event", args: { id: 1 } };

test("with recall: late, the recall rates also count the episodes that never called the tool", async () => {
  // One task recalls, one has a stub and does not recall, and one ends before its first stub.
  const reply = byTurn((turn, request) => {
    const asks = (word) => request.messages[1].text.includes(word);
    if (turn < (asks("short") ? 2 : 14)) return noise(turn, 2400);
    return turn === 14 && asks("recalls") ? RECALL_FIRST : undefined;
  });
  const tasks = Object.fromEntries(["recalls", "long", "short"].map((name) => [name, { instruction: name }]));
  const { run } = await play({}, reply, { tasks, defaults: { tier: "T2", recall: "late", window: 8000 } });
  expect(summarizeRecall(analyzeRun(run))).toMatchObject({
    episodes: 3,
    callsPerTask: 1 / 3,
    able: 2,
    rateWhenAble: 0.5,
  });
});

const MASK_AT_ONCE = `export default () => ({ *manage({ turns }) {
  const masked = (event) => ({ ...event, elided: true, message: { ...event.message, text: "event " + event.id } });
  return { turns: turns.map((turn) => ({ ...turn, events: turn.events.map(masked) })) };
} });`;

test.each(["on", "late"])(
  "with recall: %s, what components mask can be recalled, and counts as such",
  async (recall) => {
    const components = { mask: MASK_AT_ONCE, again: MASK_AT_ONCE };
    const reply = byTurn((turn) => [bash("echo original"), RECALL_FIRST][turn]);
    const { run, row, trajectory } = await play(components, reply, { defaults: { tier: "T2", recall } });
    expect(trajectory.turns[1].calls[0].result.text).toBe("original\n");
    const masked = trajectory.turns.flatMap(({ notes }) => notes.filter(({ kind }) => kind === "masked"));
    expect(masked.map(({ events }) => events)).toEqual([[1], [2]]);
    expect(summarizeRecall(analyzeRun(run))).toMatchObject({ able: 1, rateWhenAble: 1, needless: 0 });
    expect(row.elisions).toBe(0);
  },
);

test("reasoning that manage removes is not sent from the provider's own copy", async () => {
  const forget = `export default () => ({ *manage({ turns }) {
    return { turns: turns.map((turn) => ({ ...turn, reply: { ...turn.reply, reasoning: undefined } })) };
  } });`;
  const reply = (request) => ({ ...playing(["true"])(request), reasoning: "Hmm." });
  const { run } = await play({ forget }, reply, { sweep: { forget: ["off", "on"] } });
  const sent = rowsOf(run).map((row) => requestsOf(run, row)[1].messages[2]);
  expect(sent.map(({ native }) => native !== undefined)).toEqual([true, false]);
});
