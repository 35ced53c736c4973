import { expect, onTestFinished, test, vi } from "vitest";
import { SandboxSession } from "../../harness/sandbox/channel/session.ts";
import { chatServer, rowsOf, study, trajectoryOf } from "../support/study.ts";
import { bash, byTurn, playing, turnOf } from "../support/turns.ts";

async function episode(reply, defaults = {}) {
  const server = await chatServer({ reply });
  const run = await study({ server, defaults: { planning: "off", ...defaults } }).run();
  expect(server.rejected).toEqual([]);
  const [row] = rowsOf(run);
  const { turns } = trajectoryOf(run, row);
  return { row, turns, server, results: turns.flatMap(({ calls }) => calls.map(({ result }) => result)) };
}

test("the paper's sampling settings reach the server", async () => {
  const { server, row } = await episode(playing(["touch done"]));
  expect(server.requests[0].body).toMatchObject({ temperature: 0, top_p: 0.95 });
  expect(server.requests[0].maxTokens).toBe(16_384);
  expect(row).toMatchObject({ stop: "finished", resolved: true, turns: 2, tool_calls: 1 });
  expect([row.input_tokens, row.output_tokens]).toEqual([server.billed.prompt, server.billed.output]);
  expect(row.cost_usd).toBeCloseTo((server.billed.prompt + 2 * server.billed.output) / 1e6, 10);
});

test("a bad call is an observation, and three malformed turns in a row end the episode", async () => {
  const [unknown, broken, wrong] = [
    { name: "bsah" },
    { name: "bash", args: '{"command": "ls' },
    { name: "bash", args: { cmd: "ls" } },
  ];
  const { row, results } = await episode(playing([unknown, broken, "touch done", wrong, unknown, broken, "ls"]));
  expect(results[0].text).toContain('Did you mean "bash"?');
  expect(results[1].text).toContain("valid JSON");
  expect(results[3].text).toContain("command");
  expect(row).toMatchObject({ stop: "format_errors", turns: 6, resolved: true });
});

test.each([
  ["cut off", { text: "turn 0", calls: [bash("touch done")], finish: "length" }],
  ["written as text", { text: 'turn 0 <tool_call>{"name": "bash"}</tool_call>' }],
])("a reply that is %s neither runs nor ends the episode", async (problem, first) => {
  const { row, server } = await episode((request) => (turnOf(request) === 0 ? first : "turn 1"));
  expect(server.requests[1].messages.at(-1).text).toContain(problem);
  expect(row).toMatchObject({ stop: "finished", turns: 2, resolved: false });
});

test("five identical calls earn one reminder, and eight that fail end the episode", async () => {
  const failing = await episode(byTurn(() => "false"));
  expect(failing.row).toMatchObject({ stop: "stuck", turns: 8 });
  const reminded = failing.server.requests.filter(({ raw }) => raw.includes("keeps failing"));
  expect(reminded.map(turnOf)).toEqual([5]);

  const idle = await episode(
    byTurn(() => "true"),
    { max_steps: 12 },
  );
  expect(idle.row).toMatchObject({ stop: "step_limit", turns: 12 });
  expect(idle.server.requests.filter(({ raw }) => raw.includes("nothing new"))).toHaveLength(1);
});

test("a denial is counted, and is no failure", async () => {
  const { row } = await episode(
    byTurn(() => "sudo ls"),
    { max_steps: 10 },
  );
  expect(row).toMatchObject({ stop: "step_limit", denials: 10 });
});

test.each([
  ["cost_limit", { cost_limit: 0.004 }],
  ["time_limit", { time_limit: 1, clock: "tools" }],
])("an episode that stops on its %s is graded as it stands", async (stop, defaults) => {
  // On a busy machine the limit would cut the first command short.
  const { run } = SandboxSession.prototype;
  const patient = vi.spyOn(SandboxSession.prototype, "run").mockImplementation(function (command, options) {
    return run.call(this, command, { ...options, timeoutSeconds: 100 });
  });
  onTestFinished(() => patient.mockRestore());
  const { row } = await episode(
    byTurn((turn) => `touch done; sleep 0.2; echo ${turn}`),
    defaults,
  );
  expect(row).toMatchObject({ status: "scored", stop, resolved: true });
});

test("the results of one turn keep the order of its calls, reads and writes alike", async () => {
  const read = (path) => ({ name: "read_file", args: { path } });
  const { results } = await episode(
    playing([[read("start.txt"), read("new"), "echo made > new", read("new"), read("start.txt")]]),
  );
  expect(results.map(({ failed }) => failed)).toEqual([false, true, false, false, false]);
  expect(results.slice(3).map(({ text }) => text.trim())).toEqual(["1\tmade", "1\tstart"]);
});
