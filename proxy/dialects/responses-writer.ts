import { deltasOf } from "../../harness/models/deltas.ts";
import { type Delta, inputTokens, type ModelReply, type Usage } from "../../harness/models/messages.ts";
import { isRecord, parseJson } from "../../util/json.ts";
import type { ProxyError } from "../errors.ts";
import { newId, type ReplyEncoder, sse, unixTime } from "./dialect.ts";
import { type ClientTool, customInput, type ToolTable } from "./tools.ts";

/** An output item as it grows. `text` is a call's arguments. */
interface Item {
  kind: "text" | "reasoning" | ClientTool["kind"];
  id: string;
  index: number;
  text: string;
  call?: { call_id: string; name: string; namespace?: string };
}

const ID_PREFIXES = {
  text: "msg_",
  reasoning: "rs_",
  function: "fc_",
  custom: "ctc_",
  local_shell: "lsh_",
  tool_search: "tsc_",
};
const CUT_SHORT: Record<string, string> = { length: "max_output_tokens", content_filter: "content_filter" };

function shellAction(args: string) {
  const parsed = parseJson(args);
  const { command = [], workdir, timeout_ms } = isRecord(parsed) ? parsed : {};
  const argv = typeof command === "string" ? ["bash", "-lc", command] : command;
  return { type: "exec", command: argv, env: {}, working_directory: workdir, timeout_ms };
}

const partOf = ({ kind, text }: Item) =>
  kind === "text" ? { type: "output_text", text, annotations: [] } : { type: "summary_text", text };

function wireItem(item: Item, status: string) {
  const { kind, id, text, call } = item;
  const parts = status === "in_progress" ? [] : [partOf(item)];
  if (kind === "text") return { id, type: "message", status, role: "assistant", content: parts };
  if (kind === "reasoning") return { id, type: "reasoning", summary: parts };
  if (kind === "function") return { id, type: "function_call", status, ...call, arguments: text };
  if (kind === "custom") return { id, type: "custom_tool_call", status, ...call, input: customInput(text) };
  if (kind === "tool_search") {
    const parsed = parseJson(text);
    const args = isRecord(parsed) ? parsed : {};
    return { id, type: "tool_search_call", status, call_id: call?.call_id, execution: "client", arguments: args };
  }
  return { id, type: "local_shell_call", status, call_id: call?.call_id, action: shellAction(text) };
}

const usageOf = (usage: Usage) => ({
  input_tokens: inputTokens(usage),
  input_tokens_details: { cached_tokens: usage.cacheRead ?? 0 },
  output_tokens: usage.output,
  output_tokens_details: { reasoning_tokens: usage.reasoning ?? 0 },
  total_tokens: inputTokens(usage) + usage.output,
});

/** Codex gives up at once on three codes, and tries again on any other. */
function failureCode({ code, status, worthRetrying }: ProxyError): string {
  if (["context_length_exceeded", "insufficient_quota", "rate_limit_exceeded"].includes(code)) return code;
  return worthRetrying || status === 500 ? "server_error" : "invalid_prompt";
}

/** `echo` holds the fields of the request that a response repeats. */
export function responsesWriter(echo: object, tools: ToolTable): ReplyEncoder {
  const head = { id: newId("resp_"), object: "response", created_at: unixTime(), ...echo, store: false };
  const pending = { ...head, status: "in_progress", output: [], usage: null, error: null, incomplete_details: null };
  const items: Item[] = [];
  const calls: Item[] = [];
  let prose: Item | undefined;
  let sequence = 0;

  const event = (name: string, data: object) =>
    sse({ type: `response.${name}`, sequence_number: sequence++, ...data }, `response.${name}`);
  const about = ({ kind, id, index }: Item, name: string, data: object) => {
    const within = kind === "text" ? { content_index: 0 } : kind === "reasoning" ? { summary_index: 0 } : {};
    return event(name, { item_id: id, output_index: index, ...within, ...data });
  };
  const ofPart = (item: Item, stage: string) =>
    about(item, `${item.kind === "text" ? "content" : "reasoning_summary"}_part.${stage}`, { part: partOf(item) });
  const ofText = (item: Item, stage: string, data: object) =>
    item.kind === "text"
      ? about(item, `output_text.${stage}`, { ...data, logprobs: [] })
      : about(item, `reasoning_summary_text.${stage}`, data);

  function begin(kind: Item["kind"], call?: Item["call"]): string {
    const ended = endProse("completed");
    const item = { kind, id: newId(ID_PREFIXES[kind]), index: items.length, text: "", call };
    items.push(item);
    if (call) calls.push(item);
    else prose = item;
    const added = event("output_item.added", { output_index: item.index, item: wireItem(item, "in_progress") });
    return ended + added + (call ? "" : ofPart(item, "added"));
  }

  function end(item: Item, status: string): string {
    const { kind, text } = item;
    let events = "";
    if (kind === "function") {
      events = about(item, "function_call_arguments.done", { name: item.call?.name, arguments: text });
    } else if (kind === "custom") {
      const input = customInput(text);
      events = about(item, "custom_tool_call_input.delta", { delta: input });
      events += about(item, "custom_tool_call_input.done", { input });
    } else if (!item.call) {
      events = ofText(item, "done", { text }) + ofPart(item, "done");
    }
    return events + event("output_item.done", { output_index: item.index, item: wireItem(item, status) });
  }

  function endProse(status: string): string {
    const events = prose ? end(prose, status) : "";
    prose = undefined;
    return events;
  }

  function delta(piece: Delta): string {
    if (piece.kind === "call") {
      const { kind, ...tool } = tools.clientTool(piece.name);
      return begin(kind, { call_id: piece.id, ...tool });
    }
    const begun = piece.kind === "arguments" || prose?.kind === piece.kind ? "" : begin(piece.kind);
    const item = (piece.kind === "arguments" ? calls[piece.index] : prose) as Item;
    item.text += piece.text;
    if (!item.call) return begun + ofText(item, "delta", { delta: piece.text });
    return item.kind === "function" ? about(item, "function_call_arguments.delta", { delta: piece.text }) : "";
  }

  function finished({ finish, usage }: ModelReply) {
    const reason = CUT_SHORT[finish];
    const status = reason ? "incomplete" : "completed";
    const output = items.map((item) => wireItem(item, item.call || item === items.at(-1) ? status : "completed"));
    return { ...pending, status, output, usage: usageOf(usage), incomplete_details: reason ? { reason } : null };
  }

  return {
    whole(reply) {
      deltasOf(reply.message).forEach(delta);
      return finished(reply);
    },
    open: () => event("created", { response: pending }) + event("in_progress", { response: pending }),
    delta,
    // Codex's idle timer ignores comments.
    keepalive: () => event("in_progress", { response: pending }),
    close(reply) {
      const response = finished(reply);
      // A client may run a call as soon as it is done, so none is done before the whole reply has arrived.
      const ended = endProse(response.status) + calls.map((call) => end(call, response.status)).join("");
      return ended + event(response.status, { response });
    },
    fail: (error) =>
      event("failed", {
        response: { ...pending, status: "failed", error: { code: failureCode(error), message: error.message } },
      }),
  };
}
