import { z } from "zod";
import type { KeyPath } from "../../harness/config/issues.ts";
import type { ModelReply, Usage } from "../../harness/models/messages.ts";
import { argumentsOf } from "../../harness/models/wire/body.ts";
import type { ProxyError } from "../errors.ts";
import { type Dialect, newId, type ReplyEncoder, sse } from "./dialect.ts";
import {
  ANY,
  type Content,
  commonFields,
  contentOf,
  jsonObject,
  list,
  MessageList,
  maybe,
  read,
  readFields,
  textOf,
  tokenCap,
  typeOf,
} from "./reading.ts";
import { ToolTable } from "./tools.ts";

const outputConfig = maybe(
  z.strictObject({ effort: maybe(z.string()), format: maybe(z.object({ schema: jsonObject })) }),
);

const bodySchema = z.object({
  ...commonFields,
  messages: list,
  system: z.unknown().optional(),
  max_tokens: tokenCap,
  stop_sequences: maybe(list.pipe(z.array(z.string()))),
  tool_choice: maybe(
    z.object({
      type: z.enum(["auto", "any", "tool", "none"]),
      name: maybe(z.string()),
      disable_parallel_tool_use: maybe(z.boolean()),
    }),
  ),
  output_config: outputConfig,
  thinking: maybe(z.object({ type: z.enum(["adaptive", "enabled", "disabled"]), budget_tokens: tokenCap })),
  metadata: maybe(z.object({ user_id: maybe(z.string()) })),
});

const HARMLESS = {
  // Each upstream's adapter places its own cache marks.
  cache_control: ANY,
  service_tier: ["auto"],
  // The proxy keeps all reasoning anyway. Any other edit would change the prompt, and is refused.
  context_management: [{}, { edits: [] }, { edits: [{ type: "clear_thinking_20251015", keep: "all" }] }],
} satisfies Parameters<typeof readFields>[2];

const messageSchema = z.object({
  role: z.enum(["user", "assistant", "system"]),
  content: z.union([z.string(), list]),
  output_config: outputConfig,
});
const toolSchema = z.looseObject({ type: maybe(z.string()), input_schema: z.unknown().optional() });
const toolUse = z.object({ id: z.string().min(1), name: z.string(), input: jsonObject });
const toolResult = z.object({ tool_use_id: z.string(), content: z.unknown().optional(), is_error: maybe(z.boolean()) });
const toolReference = z.object({ tool_name: z.string() });
const toolChange = z.object({
  tool: z.union([
    z.object({ type: z.literal("tool_reference"), name: z.string() }),
    z.object({ definition: z.unknown() }),
  ]),
});

function functionOf(item: unknown, at: KeyPath) {
  const { type = "custom", input_schema, ...tool } = read(toolSchema, item, at);
  return { ...tool, type: type === "custom" ? "function" : type, parameters: input_schema };
}

/** A result may refer to deferred tools, which the model is offered from then on. */
function resultContent(content: unknown, at: KeyPath, tools: ToolTable): Content {
  if (!Array.isArray(content)) return contentOf(content ?? "", at);
  const parts = content.map((part, index) => {
    if (typeOf(part, [...at, index]) !== "tool_reference") return part;
    const { tool_name: name } = read(toolReference, part, [...at, index]);
    tools.setOffered(name, true);
    return { type: "text", text: `The tool ${name} is now available.` };
  });
  return contentOf(parts, at);
}

/** Adds a message, and gives the reasoning effort that it sets for the rest of the conversation, if any. */
function addMessage(history: MessageList, item: unknown, at: KeyPath, tools: ToolTable): string | undefined {
  const { role, content, output_config } = read(messageSchema, item, at);
  const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const said = blocks.filter((block, index) => {
    const here = [...at, "content", index];
    const type = typeOf(block, here);
    if (type === "tool_use" && role === "assistant") {
      const { id, name, input } = read(toolUse, block, here);
      history.continueTurn("", { id, name: tools.wireName(name), arguments: JSON.stringify(input) });
    } else if (type === "tool_result" && role === "user") {
      const result = read(toolResult, block, here);
      const { text, images } = resultContent(result.content, [...here, "content"], tools);
      history.addResult(result.tool_use_id, { text: result.is_error ? `[error] ${text}` : text, images }, here);
    } else if (type === "tool_addition" || type === "tool_removal") {
      const { tool } = read(toolChange, block, here);
      if ("name" in tool) tools.setOffered(tool.name, type === "tool_addition");
      else tools.load([functionOf(tool.definition, here)], here);
    } else return !type.endsWith("thinking");
    return false;
  });
  const inContent = [...at, "content"];
  if (role === "assistant") history.continueTurn(textOf(said, inContent));
  else if (said.length > 0 && role === "system") history.add({ role, text: textOf(said, inContent) });
  else if (said.length > 0) history.add({ role: "user", ...contentOf(said, inContent) });
  return output_config?.effort;
}

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
};

function errorBody({ status, message, code }: ProxyError) {
  const type = ERROR_TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  // Clients of this API know an overflow by these words alone.
  const opening = code === "context_length_exceeded" ? "prompt is too long: " : "";
  return { type: "error", error: { type, message: opening + message } };
}

const STOP_REASONS = { stop: "end_turn", tool_calls: "tool_use", length: "max_tokens", content_filter: "refusal" };

const usageOf = ({ fresh, cacheRead, cacheWrite, output }: Usage) => ({
  input_tokens: fresh,
  cache_read_input_tokens: cacheRead ?? 0,
  cache_creation_input_tokens: cacheWrite ?? 0,
  output_tokens: output,
});

function messagesWriter(model: string, tools: ToolTable): ReplyEncoder {
  const head = { id: newId("msg_"), type: "message", role: "assistant", model };
  const event = (type: string, data?: object) => sse({ type, ...data }, type);
  const ending = ({ finish }: ModelReply) => ({ stop_reason: STOP_REASONS[finish], stop_sequence: null });
  const uses = ({ message }: ModelReply) =>
    message.calls.map((call) => {
      return { type: "tool_use", id: call.id, name: tools.clientTool(call.name).name, input: argumentsOf(call) };
    });
  let hasText = false;

  return {
    whole(reply) {
      const { text } = reply.message;
      const content = [...(text ? [{ type: "text", text }] : []), ...uses(reply)];
      return { ...head, content, ...ending(reply), usage: usageOf(reply.usage) };
    },
    open() {
      const usage = { input_tokens: 0, output_tokens: 0 };
      return event("message_start", {
        message: { ...head, content: [], stop_reason: null, stop_sequence: null, usage },
      });
    },
    delta(delta) {
      // A call's input must be a JSON object, which is known only once it is whole.
      if (delta.kind !== "text") return "";
      const start = hasText
        ? ""
        : event("content_block_start", { index: 0, content_block: { type: "text", text: "" } });
      hasText = true;
      return start + event("content_block_delta", { index: 0, delta: { type: "text_delta", text: delta.text } });
    },
    keepalive: () => event("ping"),
    close(reply) {
      const events = hasText ? [event("content_block_stop", { index: 0 })] : [];
      for (const [nth, use] of uses(reply).entries()) {
        const index = nth + Number(hasText);
        const delta = { type: "input_json_delta", partial_json: JSON.stringify(use.input) };
        events.push(
          event("content_block_start", { index, content_block: { ...use, input: {} } }),
          event("content_block_delta", { index, delta }),
          event("content_block_stop", { index }),
        );
      }
      events.push(event("message_delta", { delta: ending(reply), usage: usageOf(reply.usage) }), event("message_stop"));
      return events.join("");
    },
    fail: (error) => sse(errorBody(error), "error"),
  };
}

/** Anthropic's Messages. */
export const messages: Dialect = {
  errorBody,
  read(json, ignored) {
    const body = readFields(bodySchema, json, HARMLESS, ignored);
    const tools = new ToolTable(body.tools?.map((item, index) => functionOf(item, ["tools", index])));
    const history = new MessageList();
    const system = textOf(body.system, ["system"]);
    if (system) history.add({ role: "system", text: system });
    const efforts = body.messages.map((item, index) => addMessage(history, item, ["messages", index], tools));
    const { type: chosen, name, disable_parallel_tool_use: single } = body.tool_choice ?? {};
    const { effort, format } = body.output_config ?? {};
    return {
      name: body.model,
      stream: body.stream ?? false,
      session: body.metadata?.user_id,
      writer: messagesWriter(body.model, tools),
      request: {
        messages: history.finish("messages"),
        tools: tools.specs,
        toolChoice: tools.choice(chosen === "tool" ? { name } : chosen === "any" ? "required" : chosen),
        parallelCalls: single ? false : undefined,
        maxTokens: body.max_tokens,
        temperature: body.temperature,
        topP: body.top_p,
        stop: body.stop_sequences,
        effort: efforts.findLast(Boolean) ?? effort,
        thinkingBudget: ignored.includes("thinking") ? undefined : body.thinking?.budget_tokens,
        responseFormat: format && { type: "json_schema", name: "response", schema: format.schema },
      },
    };
  },
};
