import { existsSync, readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { openRun } from "../../experiments/index.ts";
import { client } from "../queue/manual-worker.ts";
import { localQueue, needsRedis, until } from "../queue/support.ts";
import { startAblate } from "../support/cli.ts";
import { writeFiles } from "../support/files.ts";
import { describeNeeding, program } from "../support/needs.ts";
import { chatServer, rowsOf, study, trajectoryOf } from "../support/study.ts";
import { byTurn, playing, turnOf } from "../support/turns.ts";
import { agentStudy, needsLinux, ownAgent, recordsOf, sum } from "./support.ts";

const solving = playing(["echo one > a.txt", "touch done"]);
/** A turn is sure to have a checkpoint only where the model takes some time. */
const unhurried = (reply) => (request) => sleep(300, reply(request));
const lastResult = ({ messages }) => messages.findLast(({ role }) => role === "tool")?.text ?? "";

async function runOne(reply, settings = {}, serverOptions = {}) {
  const server = await chatServer({ reply, ...serverOptions });
  const grid = agentStudy({ server, ...settings });
  const run = await grid.run();
  const [row] = rowsOf(run);
  return { server, grid, run, row, trajectory: trajectoryOf(run, row) };
}

describeNeeding("an agent of the user's own", needsLinux, () => {
  test("has turns, tokens, requests and diffs as the loop has", async () => {
    const { server, row, trajectory } = await runOne(unhurried(solving));
    expect(row).toMatchObject({ resolved: true, stop: "finished", turns: 3, tool_calls: 2, recovery: "none" });
    expect(row).toMatchObject({ input_tokens: server.billed.prompt, output_tokens: server.billed.output });
    expect(row).toMatchObject({ planning: "off", actions: "own", tier: "T0", window: "off", shared_turns: 0 });
    // Nothing is added to its request.
    expect(server.requests[0].messages.map(({ text }) => text)).toEqual(["You are an agent.", "one"]);
    expect(server.requests[0].body).not.toHaveProperty("temperature");
    expect(trajectory.turns[2].request().messages).toHaveLength(6);
    expect(trajectory.turns[0].diff()).toContain("+one");
    expect(trajectory.turns[2].diff()).toBe("");
    expect(trajectory.diff).toMatch(/a\.txt/);
    expect(trajectory.diff).not.toMatch(/task\.md|output\.log/);
  });

  test("its title, sub-agent and summary are charged, and are no turns", async () => {
    const main = playing([{ name: "delegate", args: { command: "Help." } }, "echo kept", "touch done"]);
    const reply = (request) => {
      const [first, last] = [request.messages[0].text, request.messages.at(-1).text];
      if (first.startsWith("Give this")) return "A title";
      if (first === "You are a helper.") return playing(["echo helped"])(request);
      if (last === "Sum up.") return "All is well.";
      return last === "All is well."
        ? { text: "turn 2", calls: [{ name: "bash", args: { command: "touch done" } }] }
        : main(request);
    };
    const { server, row, trajectory } = await runOne(reply, { defaults: { agent_args: ["--title", "--compact=2"] } });
    expect(row).toMatchObject({ resolved: true, turns: 4, tool_calls: 3, input_tokens: server.billed.prompt });
    expect(server.billed.calls).toBe(8);
    expect(trajectory.turns.map(({ calls }) => calls[0]?.result.text)).toEqual(["turn 1", "kept\n", "", undefined]);
    const scopes = trajectory.turns.flatMap(({ nested = [] }) => nested);
    expect(scopes.map(({ name }) => name)).toEqual(["subagent", "side request"]);
  });

  test.each([
    ["--rewrite", [], { turns: 3, flags: null }, 3],
    ["--plan", [], { turns: 3, flags: null }, 4],
    // A call followed by a new conversation is also how a sub-agent starts.
    ["--plan", [{ name: "plan", args: {} }], { flags: "main_conversation_unclear" }, 1],
  ])(
    "with %s, its loop gets the treatment or its verdict is in doubt (%j)",
    async (option, calls, expected, treated) => {
      const reply = (request) =>
        request.messages[0].text.startsWith("Plan.") ? { text: "A plan.", calls } : solving(request);
      const { server, row } = await runOne(reply, { defaults: { agent_args: [option], add_system: "Be brief." } });
      expect(row).toMatchObject({ resolved: true, ...expected });
      expect(server.requests.filter(({ messages }) => messages[0].text.includes("Be brief."))).toHaveLength(treated);
    },
  );

  test("a user's component runs commands while the agent waits, and sends it back to work", async () => {
    const gate = `import { runCommand } from "harness-ablation/harness";
export default (arm) => ({ *beforeFinish(_, context) {
  if ((yield* runCommand({ command: "test -e done" }, arm, context)).failed) return "Not done yet.";
} });`;
    const settings = { files: { "gate.ts": gate }, components: { gate: "./gate.ts" }, defaults: { gate: "on" } };
    const { row, trajectory } = await runOne(playing(["true", undefined, "touch done"]), settings);
    expect(row).toMatchObject({ resolved: true, turns: 4 });
    expect(trajectory.turns[1].feedback).toBe("Not done yet.");
  });

  test.each([
    [{ max_steps: 3 }, "touch done", { stop: "step_limit", turns: 3 }],
    [{ cost_limit: 0.0001 }, "touch done", { stop: "cost_limit" }],
    [{}, "touch done; kill -9 $PPID", { stop: "agent_exit", turns: 1 }],
  ])("under %j it is stopped and graded", async (defaults, command, expected) => {
    const { row } = await runOne(
      byTurn(() => command),
      { defaults },
    );
    expect(row).toMatchObject({ status: "scored", resolved: true, ...expected });
  });

  test("at its time limit, a command in a process group of its own ends too, and an earlier job does not", async () => {
    const job = "sleep 600 >/dev/null 2>&1 & echo $! > job; sleep 0.1";
    const tasks = { one: { test: "kill -0 $(cat job) && ! grep -qs '^State:.[RS]' /proc/$(cat command)/status" } };
    const defaults = { time_limit: 8, agent_args: ["--detach"] };
    const { row } = await runOne(playing([job, "echo $$ > command; sleep 600"]), { tasks, defaults });
    expect(row).toMatchObject({ resolved: true, stop: "time_limit", turns: 2, seconds: expect.closeTo(8, -1) });
  });

  test("a job that it leaves running is there when it is graded", async () => {
    const tasks = { one: { test: "kill -0 $(cat pid)" } };
    const { row } = await runOne(playing(["sleep 600 >/dev/null 2>&1 & echo $! > pid"]), { tasks });
    expect(row.resolved).toBe(true);
  });

  test.each([
    [
      { agents: { mine: { command: "echo no such module; exit 3" } } },
      /status 3 before it called the model.*\nno such module/,
    ],
    [{ defaults: { agent_args: ['--body={"n":2}'] } }, /was refused\. n: the proxy cannot honour/],
    [{ defaults: { drop_tools: ["bsah"] } }, /has no tool "bsah"\. It offers bash, delegate/],
  ])("case %# is an error, and no failure of the agent", async (settings, error) => {
    const { row } = await runOne(solving, settings);
    expect(row).toMatchObject({ status: "error", resolved: null, error: expect.stringMatching(error) });
  });

  test("with no window, the server's refusal reaches the agent, and its exit is an overflow", async () => {
    const reply = byTurn(() => "yes word | head -c 8000");
    const { row } = await runOne(reply, {}, { contextLimit: 5000, statesLimit: false });
    expect(row).toMatchObject({ status: "scored", stop: "overflow", turns: 3 });
  });

  test.each([
    [[], "rewound"],
    [["--retry"], "none"],
    // It asks again before it has closed its first connection.
    [["--retry", "--hang-up=5200"], "none"],
  ])("an outage is on nobody's clock, though the agent times out (%j)", async (args, recovery) => {
    const slowDown = { status: 429, headers: { "retry-after": "8" }, body: { error: { message: "Slow down." } } };
    const fault = ({ index }) => index === 1 && slowDown;
    const defaults = { agent_args: ["--timeout=5000", ...args] };
    const { row, run, server } = await runOne(solving, { defaults }, { fault });
    expect(row).toMatchObject({ resolved: true, stop: "finished", turns: 3, recovery });
    expect(row.seconds).toBeLessThan(8);
    expect(run.spent.inputTokens).toBe(server.billed.prompt);
  });

  test("one that times out while the run is suspended starts again", async () => {
    const reply = byTurn((turn) => [wait, "touch done"][turn]);
    const agents = {
      mine: { ...ownAgent, command: `${ownAgent.command} --timeout=8000 || { touch $FOLDER/gone; exit 1; }` },
    };
    const grid = agentStudy({ server: await chatServer({ reply }), agents });
    grid.write({ defaults: { agent: "mine", agent_env: { FOLDER: grid.dir } } });
    const wait = "touch $FOLDER/waiting; until [ -e $FOLDER/suspended ]; do sleep 0.05; done";
    const untilMade = (name) => vi.waitUntil(() => existsSync(`${grid.dir}/${name}`), { timeout: 100_000 });
    const { child, done } = startAblate(["run", grid.file, "--out", grid.out, "--no-report"]);
    onTestFinished(() => child.kill("SIGINT") && done);
    await untilMade("waiting");
    child.kill("SIGSTOP");
    writeFiles(grid.dir, { suspended: "" });
    await untilMade("gone").finally(() => child.kill("SIGCONT"));
    await done;
    expect(rowsOf(openRun(grid.out))).toMatchObject([{ resolved: true, stop: "finished", recovery: "rewound" }]);
  });

  test("a timeout that the model alone would have caused is the agent's failure", async () => {
    const slowDown = { status: 429, headers: { "retry-after": "1" }, body: { error: { message: "Slow down." } } };
    const reply = (request) => sleep(5000, solving(request));
    const { row } = await runOne(
      reply,
      { defaults: { agent_args: ["--timeout=3000"] } },
      { fault: ({ index }) => index === 0 && slowDown },
    );
    expect(row).toMatchObject({ resolved: false, stop: "agent_exit", recovery: "none" });
  });

  test("one that a stop cut off starts again, and what it gave up stays as spend", async () => {
    const stop = new AbortController();
    const reply = (request) => {
      if (turnOf(request) === 1 && !stop.signal.aborted) {
        stop.abort(new Error("Stop."));
        return sleep(600_000, "", { ref: false });
      }
      return playing(["echo one >> a.txt", "touch done"])(request);
    };
    const server = await chatServer({ reply });
    const grid = agentStudy({ server, tasks: { one: { test: '[ "$(cat a.txt)" = one ]' } } });
    expect(rowsOf(await grid.run({ signal: stop.signal }))).toMatchObject([{ status: "pending" }]);
    const run = await grid.run();
    expect(rowsOf(run)).toMatchObject([{ resolved: true, turns: 3, recovery: "rewound" }]);
    expect(run.spent.inputTokens).toBeGreaterThan(sum(rowsOf(run), "input_tokens"));
  });

  test("one whose command kills its sandbox gets no new replies, and one that lost it otherwise starts again", async () => {
    // Under `local`, a sandbox is a shell. The agent is not its child, so a component notes its id.
    const kill = "kill -9 $(cat sandbox.pid)";
    const starts = { always: 0, once: 0, unlucky: 0 };
    const reply = byTurn((turn, { messages }) => {
      const task = messages[1].text;
      if (turn === 0) starts[task] += 1;
      const butNotInReplay = `mkdir ${grid.dir}/${task}${starts[task]} 2>/dev/null && { ${kill}; }`;
      const command = task === "always" ? kill : butNotInReplay;
      return ["echo $RANDOM", starts[task] === 1 || task === "unlucky" ? command : "true", "touch done"][turn];
    });
    const note = `import { runCommand } from "harness-ablation/harness";
export default (arm) => ({ *onStart(context) {
  yield* runCommand({ command: "ps -o ppid= -p $PPID > sandbox.pid" }, arm, context);
} });`;
    const grid = agentStudy({
      server: await chatServer({ reply }),
      tasks: { always: {}, once: {}, unlucky: {} },
      files: { "note.ts": note },
      components: { note: "./note.ts" },
      defaults: { note: "on" },
    });
    expect(rowsOf(await grid.run())).toMatchObject([
      { status: "scored", resolved: false, flags: "sandbox_broken", recovery: "none" },
      { resolved: true, flags: null, recovery: "rewound" },
      { status: "error", error: expect.stringContaining("The sandbox failed 3 times") },
    ]);
    expect(starts).toEqual({ always: 1, once: 2, unlucky: 3 });
  });

  test("a sandbox that keeps dying before the model's first reply is an error", async () => {
    // The command then waits, or the model could reply before the loss is noticed.
    const kill = `import { runCommand } from "harness-ablation/harness";
export default (arm) => ({ *onStart(context) {
  yield* runCommand({ command: "kill -9 $(ps -o ppid= -p $PPID); sleep 60" }, arm, context);
} });`;
    const settings = { files: { "kill.ts": kill }, components: { kill: "./kill.ts" }, defaults: { kill: "on" } };
    const { row } = await runOne(solving, settings);
    expect(row).toMatchObject({ status: "error", error: expect.stringContaining("before the model had replied") });
  });

  test.each([
    [{ agent: "mine" }, 0, { status: "scored", stop: "overflow" }],
    [{ agent: "react", tier: "T0", window: 5000 }, 0, { status: "scored", stop: "overflow" }],
    [{ agent: "react", tier: "T0", window: 5000 }, 2000, { status: "error" }],
  ])("a refusal in unknown words is an overflow only if it is about length (%j, %d)", async (defaults, banned, row) => {
    // The second output takes more of this server's tokens than the first led the loop to expect.
    const count = (text) => Math.ceil(text.length / (text.includes("rare") ? 2.5 : 4));
    const refusal = (message) => ({ status: 400, body: { error: { message } } });
    const fault = ({ promptTokens, index, tools }) =>
      (banned && tools.length > 0 && promptTokens > banned && refusal("Inhalt verboten.")) ||
      (promptTokens > 5000 && refusal(`Anfrage r${index} ist zu lang: ${promptTokens}.`));
    const reply = playing(["yes 'a word' | head -c 6000", "yes 'a rare word of some length' | head -c 9000"]);
    const settings = { defaults: defaults.agent === "react" ? { ...defaults, actions: "bash", planning: "off" } : {} };
    const { server, row: actual } = await runOne(reply, settings, { fault, count });
    expect(actual).toMatchObject(row);
    expect(server.requests.some(({ outcome }) => outcome.status === 400)).toBe(true);
  });

  test("added files are there for react and for it, and in no patch", async () => {
    const reply = playing(["cat start.txt docs/a/*; git init -q && git add -A; touch done"]);
    const server = await chatServer({ reply: unhurried(reply) });
    const add_files = [{}, { "start.txt": "./notes.md", docs: "./folder" }];
    const run = await agentStudy({
      server,
      files: { "notes.md": "my notes\n", "folder/a/b.md": "deep\n" },
      tasks: { one: { test: '[ -e done ] && [ ! -e docs ] && [ "$(cat start.txt)" = start ]' } },
      sweep: [{ agent: ["react", "mine"], add_files }],
    }).run();
    const rows = rowsOf(run);
    expect(rows.map(({ resolved, shared_turns }) => [resolved, shared_turns])).toEqual(Array(4).fill([true, 0]));
    const trajectories = rows.map((row) => trajectoryOf(run, row));
    expect(trajectories.map(({ turns }) => turns[0].calls[0].result.text.includes("my notes\ndeep"))).toEqual([
      false,
      true,
      false,
      true,
    ]);
    for (const { diff, turns } of trajectories) {
      for (const each of [diff, turns[0].diff()])
        expect(each.match(/^diff --git \S+/gm)).toEqual(["diff --git a/done"]);
    }
  });
});

describeNeeding("another agent in a sandbox", [...needsLinux, program("bwrap")], () => {
  const sandbox = { kind: "bubblewrap" };

  test("finds no key, and its token fails once its episode has ended", async () => {
    const key = `canary-${crypto.randomUUID()}`;
    vi.stubEnv("OPENAI_API_KEY", key);
    vi.stubEnv("ANTHROPIC_API_KEY", key);
    const search = `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n'; grep -rhs canary- $AGENT_DIR $AGENT_HOME /tmp /root /etc /app; ls -a $AGENT_DIR`;
    const status = (token) =>
      `node -e 'fetch(process.env.OPENAI_BASE_URL + "/models", { headers: { "x-api-key": "${token}" } }).then((r) => console.log("status", r.status))'`;
    const [tokens, results] = [[], []];
    const reply = byTurn((turn, request) => {
      if (turn > 0) results.push(lastResult(request));
      if (turn === 1) tokens.push(/^OPENAI_API_KEY=(.+)$/m.exec(lastResult(request))[1]);
      return [search, status(tokens[0])][turn];
    });
    const server = await chatServer({ reply, key });
    const grid = agentStudy({
      sandbox,
      trials: 2,
      files: { "mine/.env": `KEY=${key}`, "mine/main.mjs": readFileSync(`${ownAgent.files}/main.mjs`) },
      agents: { mine: { ...ownAgent, files: "mine" } },
      models: { m: { base_url: server.url, api_key_env: "OPENAI_API_KEY" } },
    });
    await grid.run({ concurrency: 1 }).finally(vi.unstubAllEnvs);
    expect(new Set(tokens).size).toBe(2);
    expect([results[1], results[3]]).toEqual(["status 200\n", "status 401\n"]);
    expect(results[0]).toContain("main.mjs");
    expect(JSON.stringify([results, recordsOf(grid)])).not.toContain(key);
  });

  test("keeps its model when it stops every node but its own, and cannot change its files", async () => {
    const reply = playing([
      "for p in $(pgrep -f node); do [ $p = $PPID -o $p = $$ ] || kill -9 $p; done; touch $AGENT_DIR/x",
      "touch done",
    ]);
    const { row, trajectory } = await runOne(reply, { sandbox });
    expect(row).toMatchObject({ resolved: true, stop: "finished" });
    expect(trajectory.turns[0].calls[0].result.text).toContain("Read-only file system");
  });

  test("one whose grading was cut off is graded again, and does not run again", async () => {
    const server = await chatServer({ reply: solving });
    const grid = agentStudy({ server, sandbox, tasks: { one: { test: "sleep 2; [ -e done ]" } } });
    const stop = new AbortController();
    const running = grid.run({ signal: stop.signal });
    const isSaved = (records) => {
      const ending = records.find(({ result }) => result?.data?.stop);
      return ending && records.some(({ type, step }) => type === "checkpoint" && step === ending.id);
    };
    await vi.waitUntil(() => isSaved(recordsOf(grid)), { timeout: 100_000, interval: 10 });
    stop.abort(new Error("Stop."));
    await running;
    expect(rowsOf(await grid.run())).toMatchObject([{ resolved: true, turns: 3, recovery: "restored" }]);
    expect(server.billed.calls).toBe(3);
  });

  test("is refused where its files hold the tasks", async () => {
    const grid = agentStudy({
      server: await chatServer({}),
      sandbox,
      agents: { mine: { ...ownAgent, files: "tasks" } },
    });
    await expect(grid.run()).rejects.toThrow(/which the agent must not see/);
  });
});

describeNeeding("another agent under a queue", [...needsLinux, ...needsRedis], () => {
  test("runs on a worker that allows code", async () => {
    const server = await chatServer({ reply: solving });
    const { backend, worker } = await localQueue();
    const grid = study({
      server,
      agents: { mine: { command: "node main.mjs" } },
      defaults: { agent: "mine", add_files: { "main.mjs": `${ownAgent.files}/main.mjs` } },
    });
    const running = grid.run({ backend });
    expect((await worker().ended).message).toContain("--allow-code");
    worker({ allowCode: true });
    expect(rowsOf(await running)).toMatchObject([{ resolved: true, turns: 3, input_tokens: server.billed.prompt }]);
  });

  test("is refused where its files hold the tasks", async () => {
    const agents = { mine: { files: "tasks", command: "true" } };
    const grid = study({ server: await chatServer({ reply: solving }), agents, defaults: { agent: "mine" } });
    await expect(grid.run({ backend: (await localQueue()).backend })).rejects.toThrow("the agent must not see");
  });

  test("gets its files as the run began with them, and without those that may hold keys", async () => {
    const files = { "own/lib/main.mjs": readFileSync(`${ownAgent.files}/main.mjs`), "own/lib/.env": "KEY=secret" };
    const server = await chatServer({ reply: solving });
    const agents = { mine: { files: "own", command: "node $AGENT_DIR/lib/main.mjs" } };
    const grid = study({ server, files, agents, defaults: { agent: "mine" } });
    const { backend, worker, redis, notices, joined } = await localQueue();
    const monitor = await client(redis.url).monitor();
    onTestFinished(() => monitor.disconnect());
    const traffic = [];
    monitor.on("monitor", (_, args) => traffic.push(args.join(" ")));
    const running = grid.run({ backend });
    await until(() => notices.length > 0);
    writeFiles(grid.dir, { "own/late.txt": "" });
    expect((await worker({ allowCode: true }).ended).message).toContain("The files of the agent mine have changed");
    rmSync(`${grid.dir}/own/late.txt`);
    worker({ allowCode: true });
    await joined(1);
    rmSync(`${grid.dir}/own`, { recursive: true });
    expect(rowsOf(await running)).toMatchObject([{ resolved: true, turns: 3 }]);
    await until(() => traffic.join().includes('"finish"'));
    expect(traffic.join()).toContain("lib/main.mjs");
    expect(traffic.join()).not.toContain("lib/.env");
  });
});
