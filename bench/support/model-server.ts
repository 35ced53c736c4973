// A Chat Completions, Responses and Messages server, run as its own process. It parses no request, so it costs every
// client the same and little. The model's name says how it acts: `AGENT-N` runs N commands, `AGENT-N-MS` also
// waits before each reply, and any other name writes 50 words and a call.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export interface Served {
  calls: number;
  /** Episodes that showed the output of each command in turn, and were then told to end. */
  finished: number;
  /** By turn: milliseconds from the end of each reply to the start of the next request. For one episode at a time. */
  gaps: number[][];
}

const PROSE = Array.from({ length: 50 }, (_, index) => `word${index} `);
const LAST_LINE = " line 30: ";

type Reply = { pieces: string[]; call?: { name: string; arguments: string } };

const calling = (name: string, args: object): Reply => ({
  pieces: ["Next."],
  call: { name, arguments: JSON.stringify(args) },
});
const bash = (command: string) => calling("bash", { command });
const typing = (commands: object[]): Reply => ({
  pieces: [JSON.stringify({ analysis: "Fine.", plan: "Next.", commands, task_complete: commands.length === 0 })],
});

/** Each agent's way to run a command, and to end. */
const AGENTS: Record<string, { run(command: string): Reply; end: Reply }> = {
  ablate: { run: bash, end: { pieces: ["Done."] } },
  codex: { run: (cmd) => calling("exec_command", { cmd }), end: { pieces: ["Done."] } },
  claude: { run: (command) => calling("Bash", { command }), end: { pieces: ["Done."] } },
  mini: { run: bash, end: bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") },
  inspect: { run: bash, end: calling("submit", { answer: "Done." }) },
  // Terminus waits for as long as the model says, so this asks for about the least that lets the output appear.
  harbor: { run: (command) => typing([{ keystrokes: `${command}\n`, duration: 0.01 }]), end: typing([]) },
};

/** Prints 2,400 bytes. Its last line is nowhere in its text, so only running it moves an episode on. */
function commandOf(turn: number): string {
  const seq = `seq -f 'step ${String(turn).padStart(4, "0")} line %02g: ${"ab ".repeat(20)}'`;
  return process.argv.includes("--variables") ? `last=30; ${seq} $last` : `${seq} 30`;
}

function turnOf(body: Buffer): number {
  const at = body.lastIndexOf(LAST_LINE);
  return at < 0 ? 0 : Number(body.toString("latin1", at - 4, at)) + 1;
}

let served: Served = { calls: 0, finished: 0, gaps: [] };
let repliedAt = 0;

const modelOf = (body: Buffer) => /"model": ?"(\w+)-(\d+)(?:-(\d+))?"/.exec(field(body, '"model"')) ?? [];

function replyTo(body: Buffer, arrivedAt: number): Reply {
  const [, name = "", turns] = modelOf(body);
  const agent = AGENTS[name];
  if (!agent) return { ...bash("ls"), pieces: PROSE };
  const turn = turnOf(body);
  served.gaps[turn] ??= [];
  served.gaps[turn].push(arrivedAt - repliedAt);
  if (turn < Number(turns)) return agent.run(commandOf(turn));
  served.finished += 1;
  return agent.end;
}

/** The text from a key on. Quotes inside a message are escaped, so only a real key matches. */
function field(body: Buffer, key: string): string {
  const at = body.indexOf(key);
  return at < 0 ? "" : body.toString("latin1", at, at + 40);
}

const named = (events: { type: string }[]) =>
  events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");

function responsesEvents(id: string, { pieces, call }: Reply, input_tokens: number): string {
  const said = {
    type: "message",
    id: `msg_${id}`,
    role: "assistant",
    content: [{ type: "output_text", text: pieces.join("") }],
  };
  const output = [said, ...(call ? [{ type: "function_call", id: `fc_${id}`, call_id: id, ...call }] : [])];
  const usage = { input_tokens, output_tokens: 50, total_tokens: input_tokens + 50 };
  const events = [
    { type: "response.created", response: { id, output: [] } },
    ...output.flatMap((item, output_index) =>
      ["added", "done"].map((stage) => ({ type: `response.output_item.${stage}`, output_index, item })),
    ),
    { type: "response.completed", response: { id, status: "completed", output, usage } },
  ];
  return named(events);
}

function messagesEvents(id: string, { pieces, call }: Reply, input_tokens: number): string {
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id, name: call.name, input: {} },
        { type: "input_json_delta", partial_json: call.arguments },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: pieces.join("") },
      ];
  const message = {
    id,
    type: "message",
    role: "assistant",
    model: "bench",
    content: [],
    usage: { input_tokens, output_tokens: 0 },
  };
  const events = [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage: { output_tokens: 50 } },
    { type: "message_stop" },
  ];
  return named(events);
}

const EVENTS_AT: Record<string, typeof messagesEvents> = {
  "/v1/responses": responsesEvents,
  "/v1/messages": messagesEvents,
};

const server = createServer((request, response) => {
  const arrivedAt = performance.now();
  const chunks: Buffer[] = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", async () => {
    if (request.url === "/served") {
      response.end(JSON.stringify(served));
      served = { calls: 0, finished: 0, gaps: [] };
      return;
    }
    const eventsOf = EVENTS_AT[request.url?.split("?")[0] ?? ""];
    if (!eventsOf && request.url !== "/v1/chat/completions") return void response.writeHead(404).end();
    const body = Buffer.concat(chunks);
    const { pieces, call } = replyTo(body, arrivedAt);
    const id = `call${++served.calls}`;
    const delayMs = Number(modelOf(body)[3] ?? 0);
    if (delayMs > 0) await sleep(delayMs);
    if (eventsOf) {
      return void response
        .setHeader("content-type", "text/event-stream")
        .end(eventsOf(id, { pieces, call }, body.length >> 2));
    }
    const tool_calls = call && [{ index: 0, id, type: "function", function: call }];
    const finish_reason = call ? "tool_calls" : "stop";
    const prompt_tokens = body.length >> 2;
    const usage = { prompt_tokens, completion_tokens: 50, total_tokens: prompt_tokens + 50 };
    const json = (object: string, rest: object) => JSON.stringify({ id, object, created: 1, model: "bench", ...rest });
    if (/^"stream": ?true/.test(field(body, '"stream"'))) {
      const event = (rest: object) => response.write(`data: ${json("chat.completion.chunk", rest)}\n\n`);
      response.setHeader("content-type", "text/event-stream");
      for (const content of pieces) event({ choices: [{ index: 0, delta: { role: "assistant", content } }] });
      event({ choices: [{ index: 0, delta: { tool_calls }, finish_reason }] });
      event({ choices: [], usage });
      response.end("data: [DONE]\n\n");
    } else {
      const message = { role: "assistant", content: pieces.join(""), tool_calls };
      response.setHeader("content-type", "application/json");
      response.end(json("chat.completion", { choices: [{ index: 0, message, finish_reason }], usage }));
    }
    repliedAt = performance.now();
  });
});

server.keepAliveTimeout = 0;
server.listen({ port: 0, host: "127.0.0.1", backlog: 1024 }, () => {
  process.send?.((server.address() as AddressInfo).port);
});
process.on("disconnect", () => process.exit());
