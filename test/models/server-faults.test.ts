import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { writeReport } from "../../analysis/report/write.ts";
import { summaryText } from "../../cli/run-summary.ts";
import { startAblate } from "../support/cli.ts";
import { chatServer, rowsOf, study } from "../support/study.ts";
import { bash, byTurn, isSummaryRequest, noise, playing, turnOf } from "../support/turns.ts";
import { serve } from "./served.ts";

// Whole runs against servers with faults of their own. None of these may be scored as the agent's.

const manyTasks = (count) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`task-${index}`, {}]));
const isControl = ({ messages }) => messages.at(-1).text.endsWith("Reply with the one word OK.");
const refusal = (message) => ({ status: 400, body: { error: { message, type: "invalid_request_error" } } });
const reportOf = async (run) => readFileSync((await writeReport(run, { files: false })).path, "utf8");

async function runNoting(grid, options = {}) {
  const notices = [];
  const run = await grid.run({ ...options, onNotice: (text) => notices.push(text) });
  return { run, rows: rowsOf(run), notices: notices.join("\n") };
}

test("time in a server's queue is not the episode's, unless clock: all asks for that", async () => {
  const oneAtATime = pLimit(1);
  const planning = { name: "update_plan", args: { plan: [] } };
  const reply = (request) => oneAtATime(() => sleep(90, playing([planning, planning, planning])(request)));
  const server = await chatServer({ reply });
  const stops = async (defaults) => {
    const run = await study({ server, tasks: manyTasks(3), defaults: { time_limit: 0.25, ...defaults } }).run();
    return rowsOf(run).map(({ stop }) => stop);
  };
  expect(await stops({})).toEqual(Array(3).fill("finished"));
  expect(await stops({ clock: "all" })).toEqual(Array(3).fill("time_limit"));
});

describe("a prompt that the server refuses as too long", () => {
  const defaults = { planning: "off", actions: "bash", window: 8000, max_output: 1000 };
  const sweep = [{ tier: ["T0", "T1", "T4"] }];
  /** Digits cost this server far more than we estimate, so the last output takes the prompt over unforeseen. */
  const count = (text) => Math.ceil(text.length / 4) + (text.match(/7/g)?.length ?? 0);
  const reply = playing([...[0, 1, 2].map((turn) => noise(turn, 3000)), "printf '777%.0s' {1..1650}", "touch done"]);

  async function runAgainst(limit, wording, status = 400) {
    const fault = (request) =>
      request.promptTokens + request.maxTokens > limit && { ...refusal(wording(request)), status };
    const server = await chatServer({ count, reply, fault });
    const { run, rows, notices } = await runNoting(study({ server, defaults, sweep }));
    expect(run.spent.inputTokens).toBe(server.billed.prompt);
    expect(server.requests.some((request) => request.outcome !== "answered" && !isControl(request))).toBe(true);
    return { outcomes: rows.map(({ status, stop }) => stop ?? status), notices };
  }

  test.each([
    [
      "its size",
      ({ promptTokens }) => `maximum context length is 9000. Your messages resulted in ${promptTokens} tokens.`,
    ],
    ["a total", () => "maximum context length is 9000 tokens. However, you requested about 9500 tokens (…)"],
    ["no number", () => "Input is too long for requested model."],
  ])("goes to each tier's policy when the refusal gives %s", async (_, wording) => {
    expect(await runAgainst(9000, wording)).toEqual({ outcomes: ["overflow", "finished", "finished"], notices: "" });
  });

  test.for([
    [9000, ["overflow", "finished", "finished"]],
    [7000, Array(3).fill("pending")],
  ])(
    "is told from an outage when a server that holds %d tokens gives a 5xx in unknown words",
    async ([limit, outcomes]) => {
      expect(await runAgainst(limit, () => "Bad gateway.", 502)).toMatchObject({ outcomes });
    },
  );

  test("is not suspected of a server that fails for a while, in the words that it has for length too", async () => {
    let failures = 0;
    const isDown = (request) => !isControl(request) && turnOf(request) === 2 && failures++ < 6;
    const fault = (request) => (isDown(request) || request.promptTokens > 3000) && { status: 500, body: "Error." };
    const server = await chatServer({ reply: playing([noise(0, 3000), noise(1, 3000), "touch done"]), fault });
    expect(rowsOf(await study({ server, defaults }).run())).toMatchObject([{ stop: "finished", resolved: true }]);
    expect(server.requests.some(isControl)).toBe(true);
  });

  test("stops the model, with no tier scored or in error, when the server is smaller than the window", async () => {
    const { outcomes, notices } = await runAgainst(7000, () => "Your input exceeds the context window.");
    expect(outcomes).toEqual(Array(3).fill("pending"));
    expect(notices).toMatch(/m has stopped: .*window of 8000 tokens.*context_limit/);
  });
});

describe("a server that cuts a reply short of max_output", () => {
  const defaults = { planning: "off", actions: "bash", tier: "T0", window: 8000, max_output: 4000 };
  const play = playing([...[0, 1, 2].map((turn) => noise(turn, 7000)), "touch done"]);

  /** The model thinks for 3,000 tokens before each call. */
  async function runWith(room, limit) {
    const reply = (request) =>
      isControl(request) || room(request) >= 3000
        ? { ...play(request), outputTokens: isControl(request) ? 1 : 3000 }
        : { text: `turn ${turnOf(request)}`, finish: "length", outputTokens: room(request) };
    const fault = ({ promptTokens }) => promptTokens > limit && refusal("Zu lang.");
    return runNoting(study({ server: await chatServer({ reply, fault }), defaults }));
  }

  test("is stopped if its context was full, since only arms that fill the window would fail", async () => {
    const { rows, notices } = await runWith(({ promptTokens }) => 8000 - promptTokens, 8000);
    expect(rows).toMatchObject([{ status: "pending" }]);
    expect(notices).toMatch(/m has stopped: .*must hold max_output too/);
  });

  test("goes on if it has a lower cap of its own", async () => {
    expect((await runWith(() => 2000, 12_000)).rows).toMatchObject([{ status: "scored", stop: "format_errors" }]);
  });
});

describe("a server whose counts stop growing", () => {
  const defaults = { planning: "off", actions: "bash", tier: "T0", window: "32k" };
  const reply = byTurn((turn) => (turn < 14 ? noise(turn, 7500) : turn === 14 ? "touch done" : undefined));

  /** The last message is never cut. */
  const withoutOldest = ({ messages, promptTokens }) =>
    messages
      .slice(0, -1)
      .reduce((left, { text }) => (left > 24_576 ? left - Math.ceil(text.length / 4) : left), promptTokens);

  test.each([
    ["keeps 24k tokens", ({ promptTokens }) => Math.min(promptTokens, 24_576)],
    ["drops its oldest messages to keep 24k", withoutOldest],
    ["keeps 4k tokens", ({ promptTokens }) => Math.min(promptTokens, 4096)],
  ])("is stopped if it %s of a 32k window, and the episode goes on once it is fixed", async (_, kept) => {
    let counted = kept;
    const server = await chatServer({ reply, counted: (request) => counted(request) });
    const grid = study({ server, defaults });
    const { run, rows, notices } = await runNoting(grid);
    expect(rows).toMatchObject([{ status: "pending" }]);
    expect(notices).toMatch(/m has stopped: .*silently cut/);
    expect(run.spent.inputTokens).toBe(server.billed.prompt);
    counted = ({ promptTokens }) => promptTokens;
    expect(rowsOf(await grid.run())).toMatchObject([{ resolved: true, turns: 16 }]);
  });

  test("is tested once and then trusted if it only leaves its cache out of the count", async () => {
    const counted = (request) => (isControl(request) ? request.promptTokens : Math.min(request.promptTokens, 20_000));
    const server = await chatServer({ reply, counted });
    const run = await study({ server, defaults, tasks: manyTasks(2) }).run();
    expect(rowsOf(run)).toMatchObject(Array(2).fill({ resolved: true }));
    expect(server.requests.filter(isControl)).toHaveLength(3);
  });

  test("is not suspected for elisions, summaries or a moving plan", async () => {
    const server = await chatServer({ reply, counted: ({ promptTokens }) => promptTokens + 500 });
    await study({ server, defaults: { window: "16k" }, sweep: [{ tier: ["T1", "T3"] }] }).run();
    expect(server.requests.some(isSummaryRequest)).toBe(true);
    expect(server.requests.filter(isControl)).toEqual([]);
  });
});

test.each([
  ["are waited out if its server has stopped counting prompts", [1, 0], { stop: "finished", resolved: true, turns: 2 }],
  ["are the model's if its server counts their prompts", [1, 1], { stop: "format_errors" }],
  ["are the model's if its server counts no prompt at all", [0, 0], { stop: "format_errors" }],
])("empty replies %s", async (_, [usually, meanwhile], row) => {
  const isEmpty = ({ index }) => index >= 1 && index <= 3;
  const server = await chatServer({
    reply: ({ index }) => (index === 0 ? { calls: [bash("touch done")] } : isEmpty({ index }) ? "" : "Done."),
    counted: (request) => request.promptTokens * (isEmpty(request) ? meanwhile : usually),
  });
  expect(rowsOf(await study({ server }).run())).toMatchObject([row]);
});

test("an impossible count causes no overflow and no cost", async () => {
  const counted = (request) => (turnOf(request) === 1 ? 2 ** 31 - 1 : request.promptTokens);
  const server = await chatServer({ reply: playing(["ls", "touch done"]), counted });
  const [row] = rowsOf(await study({ server }).run());
  expect(row).toMatchObject({ stop: "finished", resolved: true });
  expect(row.input_tokens / server.promptTokens).toBeCloseTo(1, 0);
});

test("a call with no name is an observation, and later requests are still accepted", async () => {
  const server = await chatServer({ reply: playing([{ name: "", args: { command: "ls" } }, "touch done"]) });
  expect(rowsOf(await study({ server }).run())).toMatchObject([{ resolved: true }]);
  expect(server.requests[1].messages.at(-1).text).toContain("names no tool");
});

test("an endpoint that never answers is reported, and the run's folder is made", async () => {
  const server = createServer(() => {});
  await once(server.listen(0, "127.0.0.1"), "listening");
  const grid = study({ models: { m: { base_url: `http://127.0.0.1:${server.address().port}/v1` } } });
  const { child, done } = startAblate(["run", grid.file, "--out", grid.out]);
  onTestFinished(() => {
    child.kill("SIGKILL");
    server.close();
  });
  let said = "";
  child.stderr.on("data", (data) => {
    said += data;
  });
  await vi.waitUntil(() => /m .*its server has not answered for \d+ s/.test(said), { timeout: 100_000 });
  expect(existsSync(join(grid.out, "run.json"))).toBe(true);
  child.kill("SIGINT");
  await done;
});

describe("trials", () => {
  async function outputs(reply) {
    const run = await study({ server: await chatServer({ reply }), tasks: manyTasks(2), trials: 3 }).run();
    return [summaryText(run), await reportOf(run)];
  }

  test("that a gateway answers from its cache are said to be identical, and get no pass@k", async () => {
    const withNewIds = (request) =>
      turnOf(request) === 0
        ? { text: "turn 0", calls: [{ ...bash("touch done"), id: `id${request.index}` }] }
        : "Done.";
    const [summary, report] = await outputs(withNewIds);
    for (const text of [summary, report]) expect(text).toContain("are not independent: 4 of 4 repeats");
    expect(report).not.toContain("pass^k");
  });

  test("whose replies differ get pass@k, even where their requests do not", async () => {
    const [summary, report] = await outputs(({ index }) => `Done, ${index}.`);
    expect(summary + report).not.toContain("not independent");
    expect(report).toContain("pass^k");
  });
});

describe("a model that refuses", () => {
  const reply = playing(["touch done"]);

  test("every request is stopped, and leaves the rest pending", async () => {
    const wording =
      "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses.";
    const server = await chatServer({ fault: () => refusal(wording) });
    const { rows, notices } = await runNoting(study({ server, tasks: manyTasks(12) }), { concurrency: 1 });
    expect(notices).toMatch(/m has stopped: Every request is refused.*Give the model api: responses\.$/);
    expect(rows.filter(({ status }) => status === "pending")).toHaveLength(10);
  });

  const banned = ["yes 'a word' | head -c 9000", "echo $'b\\141nned'"];
  const isBanned = ({ messages }) => messages.some(({ role, text }) => role === "tool" && text.includes("banned"));
  const isLongFiller = ({ tools, promptTokens }) => tools.length === 0 && promptTokens > 3000;
  const defaults = { actions: "bash", planning: "off", tier: "T0", window: 5000 };

  test.each([400, 502])(
    "a prompt's content, as it does length, with status %d, gives an error and no overflow",
    async (status) => {
      const fault = (request) =>
        (isBanned(request) || request.promptTokens > 5000) && { ...refusal("Provider error."), status };
      const server = await chatServer({ reply: playing(banned), fault });
      expect(rowsOf(await study({ server, defaults }).run())).toMatchObject([{ status: "error" }]);
      expect(server.requests.some(({ promptTokens }) => promptTokens > 5000)).toBe(true);
    },
  );

  test("many prompts' content is sent long filler once, which counts as spend", async () => {
    const server = await chatServer({
      reply: playing(banned),
      fault: (each) => isBanned(each) && refusal("Verboten."),
    });
    const run = await study({ server, defaults, tasks: manyTasks(3) }).run({ concurrency: 1 });
    expect(rowsOf(run).map(({ status }) => status)).toEqual(Array(3).fill("error"));
    expect(server.requests.filter(isLongFiller)).toHaveLength(1);
    expect(run.spent.inputTokens).toBe(server.billed.prompt);
  });

  test("a prompt's content, and throttles the filler for its size, is not paused", async () => {
    const throttled = { status: 429, body: { error: { message: "Request too large for tokens per min." } } };
    const fault = (request) => (isBanned(request) && refusal("Verboten.")) || (isLongFiller(request) && throttled);
    const server = await chatServer({ reply: playing(banned), fault });
    const rows = rowsOf(await study({ server, defaults }).run());
    expect(rows).toMatchObject([{ status: "error", error: expect.stringContaining("Verboten") }]);
  });

  test("only its first tasks goes on to the others", async () => {
    const fault = ({ messages }) => /task-[0-3]/.test(messages[1]?.text) && refusal("Your input was flagged.");
    const server = await chatServer({ reply, fault });
    const { rows } = await runNoting(study({ server, tasks: manyTasks(6) }), { concurrency: 1 });
    expect(rows.map(({ status }) => status)).toEqual([...Array(4).fill("error"), "scored", "scored"]);
  });

  test("the default sampling is not sent it, as its identity and the methods say", async () => {
    const [claude, local] = [await serve("anthropic", { reply }), await serve("chat", { reply })];
    const hosted = { api: "anthropic", base_url: claude.url, model: "claude-sonnet-5" };
    const run = await study({ models: { hosted, local: { base_url: local.url } } }).run();
    expect(Object.keys(claude.requests[0].body).filter((key) => /temperature|top_p/.test(key))).toEqual([]);
    expect(local.requests[0].body).toMatchObject({ temperature: 0, top_p: 0.95 });
    expect(run.manifest.configs[0].identity.model).toMatchObject({ temperature: "omit", top_p: "omit" });
    expect(await reportOf(run)).toMatch(/no temperature sent; no top_p sent.*temperature 0 \(except with hosted\)/);

    const chosen = await study({ models: { hosted }, defaults: { temperature: 1 } }).run();
    expect(claude.requests.at(-1).body.temperature).toBe(1);
    expect(await reportOf(chosen)).toMatch(/Every arm had [^.]*temperature 1, max_output/);
  });
});
