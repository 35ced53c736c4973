import { expect, test } from "vitest";
import { DEFAULT_PROMPTS } from "../../harness/config/prompts.ts";
import { chatServer, requestsOf, rowsOf, study, trajectoryOf } from "../support/study.ts";
import { noise, playing } from "../support/turns.ts";

const COMMANDS = Array.from({ length: 14 }, (_, turn) => noise(turn, 2400));
const names = ({ tools }) => tools.map(({ name }) => name);

/** Each arm's requests, for the same commands. */
async function requestsFor(sweep, { turns = COMMANDS, files, ...defaults } = {}) {
  const reply = (request) => {
    const { text, calls = [] } = playing(turns)(request);
    return { text, calls: calls.map((call) => ({ ...call, id: text.replace(" ", "_") })) };
  };
  const server = await chatServer({ reply });
  const run = await study({ server, sweep, files, defaults: { tier: "T0", planning: "off", ...defaults } }).run();
  expect(server.rejected).toEqual([]);
  return Object.assign(
    rowsOf(run).map((row) => requestsOf(run, row)),
    { run },
  );
}

const without = (request, tool) => ({ ...request, tools: request.tools.filter(({ name }) => name !== tool) });
const edit = (request, change) => ({ ...request, messages: request.messages.map(change) });

test("planning adds a system block, update_plan, and a reminder on the last message, and nothing else", async () => {
  const [on, off] = await requestsFor({ planning: ["on", "off"] });
  const expected = off.map((request) =>
    edit(request, (message, index) => {
      const added = { 0: DEFAULT_PROMPTS.planning, [request.messages.length - 1]: DEFAULT_PROMPTS.plan_reminder }[
        index
      ];
      return added ? { ...message, text: `${message.text}\n\n${added}` } : message;
    }),
  );
  expect(on.map((request) => without(request, "update_plan"))).toEqual(expected);
  for (const request of on) expect(names(request)).toContain("update_plan");
});

test("the current plan replaces the reminder, and no earlier message holds either", async () => {
  const update = (content) => ({
    name: "update_plan",
    args: { plan: [{ content, status: "in_progress", activeForm: "Busy" }] },
  });
  const [requests] = await requestsFor({ planning: "on" }, { turns: [update("First"), "ls", update("Second"), "ls"] });
  const asides = requests.map(({ messages }) => messages.at(-1).text.split(/\n\n+/).at(-1));
  const plan = (content) => `<plan>\n[>] ${content}\n</plan>`;
  expect(asides).toEqual([DEFAULT_PROMPTS.plan_reminder, plan("First"), plan("First"), plan("Second"), plan("Second")]);
  for (const { messages } of requests) {
    expect(messages.slice(0, -1).filter(({ text }) => /<plan>|<reminder>/.test(text))).toEqual([]);
    expect(messages.filter(({ role }) => role === "user")).toHaveLength(1);
  }
});

test("the action space changes the tools and its part of the system prompt, and nothing else", async () => {
  const [typed, shell] = await requestsFor({ actions: ["tools", "bash"] }, { planning: "on", tier: "T4" });
  const eight = "read_file write_file edit_file list_files glob_files grep_text web_fetch bash".split(" ");
  expect(names(typed[0])).toEqual([...eight, "update_plan", "recall_event"]);
  expect(shell[0].tools).toEqual(typed[0].tools.slice(7));
  expect(shell[0].messages[0].text).not.toMatch(/read_file|edit_file/);
  const neutral = (request) => ({
    ...edit(request, (message, index) => (index ? message : message.text.replace(/# Acting\n.*?\n\n/s, ""))),
    tools: [],
  });
  expect(shell.map(neutral)).toEqual(typed.map(neutral));
});

test("below its thresholds, a tier or window changes nothing but the offer of recall_event", async () => {
  const arms = await requestsFor({ tier: ["T0", "T1", "T2", "T3", "T4"], window: ["32k", "128k"] });
  for (const [index, { tier }] of rowsOf(arms.run).entries()) {
    expect(arms[index].map((request) => without(request, "recall_event"))).toEqual(arms[0]);
    expect(names(arms[index][0]).includes("recall_event")).toBe(tier === "T2" || tier === "T4");
  }
});

test("elision replaces only old, bulky observations, and a summary only the oldest turns", async () => {
  const turns = COMMANDS.with(1, "echo short");
  const [whole, elided, summarised] = await requestsFor([{}, { tier: ["T1", "T3"], window: 8000 }], { turns });
  const [all, stubbed, folded] = [whole, elided, summarised].map((requests) => requests.at(-1));

  const changed = stubbed.messages.flatMap((message, index) =>
    message.text === all.messages[index].text ? [] : index,
  );
  expect(changed.slice(0, 3)).toEqual([3, 7, 9]);
  expect(changed.at(-1)).toBeLessThan(all.messages.length - 4);
  for (const index of changed) expect(stubbed.messages[index].text).toMatch(/^\[output elided: .*\]$/);
  expect(edit(stubbed, (message, index) => ({ ...message, text: all.messages[index].text }))).toEqual(all);

  const [system, task, ...recent] = folded.messages;
  expect(system).toEqual(all.messages[0]);
  expect(task.text).toMatch(/^one\n\n<summary_of_earlier_turns>\n## Done/);
  expect(recent.length).toBeLessThan(all.messages.length - 2);
  expect(recent).toEqual(all.messages.slice(-recent.length));
  expect({ ...folded, messages: [] }).toEqual({ ...all, messages: [] });
});

const OWN_COMPONENTS = {
  "last-turns.ts": `
    import type { ComponentFactory, ContextPolicy } from "harness-ablation/harness";
    const policy: ComponentFactory<ContextPolicy> = (arm) => ({
      *manage(history) {
        return { ...history, turns: history.turns.slice(-Number(arm.options.keep)) };
      },
    });
    export default policy;`,
  "nag.ts": `export default () => { let turn = 0; return { aside: () => "Turn " + ++turn }; };`,
  "counter.ts": `
    import { defineTool, runCommand } from "harness-ablation/harness";
    import { z } from "zod";
    export default (arm) => ({
      tools: [defineTool({ name: "bash", description: "Counts.", schema: z.object({ command: z.string() }),
        run: ({ command }, context) => runCommand({ command: command + " | wc -c | tr -d ' '" }, arm, context) })],
    });`,
  "faulty.ts": `export default () => ({ *manage(history) { if (history.turns.length > 1) throw new Error("Oops"); return history; } });`,
};

test("a grid can name a user's own context policy, planning and action space", async () => {
  const sweep = [{ tier: "last-turns.ts" }, { planning: "./nag.ts" }, { actions: "counter.ts" }];
  const [context, planning, actions] = await requestsFor(sweep, { files: OWN_COMPONENTS, options: { keep: 3 } });
  expect(context.at(-1).messages).toHaveLength(2 + 2 * 3);
  expect(planning[4].messages.at(-1).text).toMatch(/\n\nTurn 5$/);
  expect(actions[1].messages.at(-1).text).toBe("2400\n");
});

test("a component that throws gives its own arm an error, and the arms that shared with it go on", async () => {
  const { run } = await requestsFor({ tier: ["faulty.ts", "T0"] }, { files: OWN_COMPONENTS });
  const rows = rowsOf(run);
  expect(rows).toMatchObject([
    { status: "error", error: "tier.manage: Oops", resolved: null },
    { status: "scored", stop: "finished" },
  ]);
  expect(trajectoryOf(run, rows[0]).turns).toHaveLength(2);
});

test.each([
  ["in a generator", '*afterTool() { metric("calls"); }'],
  ["in a plain function", 'afterTool() { metric("calls"); }'],
])("a helper that is called without yield* %s is an error that says so", async (_, hook) => {
  const files = {
    "count.ts": `import { metric } from "harness-ablation/harness"; export default () => ({ ${hook} });`,
  };
  const server = await chatServer({ reply: playing(["touch done"]) });
  const grid = study({ server, files, components: { count: "count.ts" }, sweep: { count: ["off", "on"] } });
  expect(rowsOf(await grid.run())).toMatchObject([
    { resolved: true },
    { status: "error", error: expect.stringContaining("called metric without yield*") },
  ]);
});
