import { inputTokens, type ToolCall, type Usage } from "../../harness/models/messages.ts";
import { newId, openaiError, type ReplyEncoder, sse, unixTime } from "./dialect.ts";
import { customInput, type ToolTable } from "./tools.ts";

const DONE = "data: [DONE]\n\n";

const usageOf = (usage: Usage) => ({
  prompt_tokens: inputTokens(usage),
  completion_tokens: usage.output,
  total_tokens: inputTokens(usage) + usage.output,
  prompt_tokens_details: { cached_tokens: usage.cacheRead ?? 0 },
  completion_tokens_details: { reasoning_tokens: usage.reasoning ?? 0 },
});

export function chatWriter(model: string, tools: ToolTable, streamsUsage: boolean): ReplyEncoder {
  const head = { id: newId("chatcmpl-"), object: "chat.completion.chunk", created: unixTime(), model };
  const chunk = (delta: object, finish_reason: string | null = null) =>
    sse({ ...head, choices: [{ index: 0, delta, finish_reason }] });
  /** A custom tool's input can be unwrapped only once it is whole. */
  const heldBack = new Set<number>();

  function wireCall({ id, name: wireName, arguments: args }: ToolCall) {
    const { kind, name } = tools.clientTool(wireName);
    return kind === "custom"
      ? { id, type: "custom", custom: { name, input: customInput(args) } }
      : { id, type: "function", function: { name, arguments: args } };
  }

  return {
    whole({ message: { text, calls, reasoning }, finish, usage }) {
      const message = {
        role: "assistant",
        content: text || (calls.length > 0 ? null : ""),
        refusal: null,
        reasoning_content: reasoning,
        tool_calls: calls.length > 0 ? calls.map(wireCall) : undefined,
      };
      const choices = [{ index: 0, message, logprobs: null, finish_reason: finish }];
      return { ...head, object: "chat.completion", choices, usage: usageOf(usage) };
    },
    open: () => chunk({ role: "assistant", content: "" }),
    delta(delta) {
      if (!("index" in delta)) return chunk({ [delta.kind === "text" ? "content" : "reasoning_content"]: delta.text });
      const { index } = delta;
      if (delta.kind === "call" && tools.clientTool(delta.name).kind === "custom") heldBack.add(index);
      if (heldBack.has(index)) return "";
      const piece =
        delta.kind === "call" ? wireCall({ ...delta, arguments: "" }) : { function: { arguments: delta.text } };
      return chunk({ tool_calls: [{ index, ...piece }] });
    },
    keepalive: () => chunk({}),
    close({ message, finish, usage }) {
      const custom = message.calls.map((call, index) =>
        heldBack.has(index) ? chunk({ tool_calls: [{ index, ...wireCall(call) }] }) : "",
      );
      const counted = streamsUsage ? sse({ ...head, choices: [], usage: usageOf(usage) }) : "";
      return custom.join("") + chunk({}, finish) + counted + DONE;
    },
    fail: (error) => sse(openaiError(error)) + DONE,
  };
}
