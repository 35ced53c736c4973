import type { JsonObject } from "../../../util/json.ts";
import { memoized } from "../../../util/memo.ts";
import type { AssistantMessage, Image, Message, ModelRequest, ToolCall, ToolSpec } from "../messages.ts";
import {
  argumentsText,
  BREAKPOINT,
  cachePoints,
  dataUrl,
  ILLEGAL_ANYWHERE,
  legalId,
  legalName,
  NOTHING,
  ownData,
  splitSystem,
  takesBreakpoints,
  wellFormed,
  withExtra,
} from "../wire/body.ts";
import { UNSIGNED } from "../wire/signature.ts";
import type { Target } from "../wire/target.ts";
import { dialectOf, hasMistralRules, type ServerDialect } from "./dialect.ts";
import type { Opaque } from "./reply.ts";

/** Each piece of a body opens with a comma, so that the pieces can be joined as they are. */
const piece = (value: unknown) => Buffer.from(`,${wellFormed(JSON.stringify(value))}`);
const withoutComma = memoized((first: Buffer) => first.subarray(1));
/** Mistral allows no user message straight after a tool's result. */
const BRIDGE = piece({ role: "assistant", content: "Noted." });
const [OPENING, CLOSING] = [Buffer.from(',"messages":['), Buffer.from("]}")];

const imagePart = (image: Image) => ({ type: "image_url", image_url: { url: dataUrl(image) } });

function contentOf(text: string, images: Image[] = [], mark?: typeof BREAKPOINT) {
  if (images.length === 0 && !(mark && text)) return text;
  return [...(text ? [{ type: "text", text, ...mark }] : []), ...images.map(imagePart)];
}

function fieldsOf(request: ModelRequest, target: Target, dialect: ServerDialect, cacheKey?: string) {
  const { toolChoice, responseFormat: format, effort } = request;
  const { type, ...json_schema } = format ?? {};
  return {
    model: target.model,
    stream: true,
    // Mistral always sends usage, and refuses fields that it does not know.
    stream_options: dialect === "mistral" ? undefined : { include_usage: true },
    ...(request.tools.length > 0 && {
      tool_choice: typeof toolChoice === "object" ? { type: "function", function: toolChoice } : toolChoice,
      parallel_tool_calls: request.parallelCalls,
    }),
    [dialect === "openai" ? "max_completion_tokens" : "max_tokens"]: request.maxTokens,
    temperature: request.temperature,
    top_p: request.topP,
    [dialect === "mistral" ? "random_seed" : "seed"]: request.seed,
    stop: request.stop,
    response_format: type === "json_schema" ? { type, json_schema } : format,
    prompt_cache_key: dialect === "openai" || dialect === "mistral" ? cacheKey?.slice(0, 64) : undefined,
    // OpenRouter would otherwise cut the middle out of a long prompt, which is a context policy of its own.
    ...(dialect === "openrouter"
      ? { reasoning: effort && { effort }, plugins: [{ id: "context-compression", enabled: false }] }
      : { reasoning_effort: effort }),
  };
}

function reasoningFields(message: AssistantMessage, opaque: Opaque | undefined, dialect: ServerDialect): JsonObject {
  const { reasoning, native, text } = message;
  // With no native fields, the reasoning is a client's echo, and nothing says which name this server reads.
  const echoed = native ? undefined : reasoning;
  if (dialect === "deepseek") return { reasoning_content: (opaque ? reasoning : echoed) ?? "" };
  if (!opaque) return dialect === "generic" && echoed ? { reasoning: echoed, reasoning_content: echoed } : {};
  const { names = [], thinking, ...asTheyCame } = opaque;
  return {
    ...Object.fromEntries(names.map((name) => [name, reasoning])),
    ...(thinking && { content: text ? [...thinking, { type: "text", text }] : thinking }),
    ...asTheyCame,
  };
}

/** Gives the function that writes a request's body, in pieces. A turn encodes only its new messages. */
export function chatWriter(target: Target): (request: ModelRequest, cacheKey?: string) => Buffer[] {
  const dialect = dialectOf(target);
  const mistral = hasMistralRules(target);
  const idRule = mistral ? /^[A-Za-z\d]{9}$/ : dialect === "openai" ? /^.{1,40}$/ : /./;
  const illegalInNames = dialect === "generic" && !mistral ? ILLEGAL_ANYWHERE : undefined;
  const mark = takesBreakpoints(target.model) ? BREAKPOINT : undefined;
  const asksForCache = dialect === "openrouter" && /^~?anthropic\//.test(target.model);

  const wireCall = (call: ToolCall, index: number) => ({
    id: legalId(call.id, idRule),
    type: "function",
    function: { name: legalName(call.name, illegalInNames), arguments: argumentsText(call) },
    extra_content:
      ownData(call, target) ??
      (dialect === "gemini" && index === 0 ? { google: { thought_signature: UNSIGNED } } : undefined),
  });

  function wireMessage(message: Message) {
    const { role, text } = message;
    // Many chat templates allow one system message, at the start.
    if (role === "system") return { role: dialect === "openai" ? role : "user", content: text };
    if (role === "user") return { role, content: contentOf(text, message.images, mark) };
    if (role === "tool")
      return { role, tool_call_id: legalId(message.callId, idRule), content: contentOf(text, [], mark) };
    const calls = message.calls.length > 0 ? message.calls.map(wireCall) : undefined;
    const content = text || (calls ? "" : NOTHING);
    return { role, content, tool_calls: calls, ...reasoningFields(message, ownData(message, target), dialect) };
  }

  function markedForCache(wire: { role: string; content: unknown }): Buffer {
    if (typeof wire.content !== "string" || !wire.content) return piece(wire);
    return piece({ ...wire, content: [{ type: "text", text: wire.content, cache_control: { type: "ephemeral" } }] });
  }

  const messagePiece = memoized((message: Message) => piece(wireMessage(message)));
  const toolsPiece = memoized((tools: readonly ToolSpec[]) => {
    const wire = tools.map((tool) => ({ type: "function", function: tool }));
    return Buffer.from(tools.length > 0 ? `,"tools":${wellFormed(JSON.stringify(wire))}` : "");
  });

  let opening = { system: "", pieces: [] as Buffer[] };

  function messagePieces(all: readonly Message[]): Buffer[] {
    const { system, rest: messages } = splitSystem(all);
    if (system !== opening.system) {
      const write = asksForCache ? markedForCache : piece;
      opening = { system, pieces: system ? [write({ role: "system", content: contentOf(system, [], mark) })] : [] };
    }
    const marked = asksForCache ? cachePoints(messages) : [];
    const pieces = [...opening.pieces];
    let images: Image[] = [];
    messages.forEach((message, index) => {
      pieces.push(marked.includes(index) ? markedForCache(wireMessage(message)) : messagePiece(message));
      if (message.role !== "tool") return;
      if (message.images) images = [...images, ...message.images];
      const next = messages[index + 1]?.role;
      if (next === "tool") return;
      if (mistral && (next === "user" || next === "system" || images.length > 0)) pieces.push(BRIDGE);
      // A tool message holds only text, so its images follow the turn's last result.
      if (images.length > 0) pieces.push(piece({ role: "user", content: contentOf("From the tools:", images) }));
      images = [];
    });
    return pieces;
  }

  return (request, cacheKey) => {
    const fields = withExtra(fieldsOf(request, target, dialect, cacheKey), target.settings.extra_body);
    const head = Buffer.from(JSON.stringify(fields).slice(0, -1));
    const pieces = messagePieces(request.messages);
    if (pieces[0]) pieces[0] = withoutComma(pieces[0]);
    const start: Buffer[] = [head, toolsPiece(request.tools), OPENING];
    return start.concat(pieces, CLOSING);
  };
}
