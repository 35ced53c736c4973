import type { CompletionUsage } from "openai/resources/completions";
import { type Json, type JsonObject, parseJson } from "../../../util/json.ts";
import type { ToolCall, Usage } from "../messages.ts";
import { ErrorEvent } from "../wire/attempt.ts";
import type { Draft } from "../wire/draft.ts";
import { endingOf, knownEnding } from "../wire/finish.ts";
import { splitUsage } from "../wire/usage.ts";

const REASONING_NAMES = ["reasoning_content", "reasoning"] as const;

/** What must go back with a message. */
export type Opaque = {
  /** The names that its reasoning came under. A server reads the ones that it writes, and silently drops others. */
  names?: string[];
  /** Mistral's thinking chunks. */
  thinking?: ContentPart[];
  /** OpenRouter's. */
  reasoning_details?: JsonObject[];
  /** Gemini's. */
  extra_content?: Json;
};

type ContentPart = { type: string; text?: string; thinking?: ContentPart[]; signature?: string };

interface CallPiece {
  index?: number;
  id?: string | null;
  function?: { name?: string | null; arguments?: Json };
  extra_content?: Json;
}

/** `id` is the server's own, which the draft may have replaced. */
interface OpenCall {
  id: CallPiece["id"];
  call: ToolCall;
}

interface Piece extends Pick<Opaque, "reasoning_details" | "extra_content"> {
  content?: string | ContentPart[] | null;
  refusal?: string | null;
  reasoning?: string | null;
  reasoning_content?: string | null;
  tool_calls?: CallPiece[] | null;
}

/** A chunk with all that servers add to OpenAI's. */
export interface Chunk {
  object?: string;
  model?: string;
  provider?: string;
  choices?: {
    delta?: Piece;
    message?: Piece;
    finish_reason?: string | null;
    native_finish_reason?: string | null;
    error?: unknown;
  }[];
  usage?: CompletionUsage & { prompt_cache_hit_tokens?: number };
  timings?: { cache_n?: number };
}

function usageOf({ usage, timings }: Chunk): Usage | undefined {
  if (!usage?.prompt_tokens) return undefined;
  const { prompt_tokens: prompt, completion_tokens: completion = 0, prompt_tokens_details: cache } = usage;
  // Gemini and xAI leave thinking out of the completion's count, but not out of the total.
  const output = Math.max(completion, prompt > 0 ? (usage.total_tokens ?? 0) - prompt : 0);
  return splitUsage(prompt, output, {
    read: cache?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? timings?.cache_n,
    written: cache?.cache_write_tokens,
    reasoning: usage.completion_tokens_details?.reasoning_tokens ?? (output - completion || undefined),
  });
}

/** OpenRouter streams a text or summary in fragments, and wants it back whole. */
function addDetail(details: JsonObject[], fragment: JsonObject): void {
  const last = details.at(-1);
  const field = ["text", "summary"].find((name) => fragment.type === `reasoning.${name}`);
  if (!field || !last || last.type !== fragment.type || last.index !== fragment.index) {
    details.push({ ...fragment });
    return;
  }
  const joined = `${last[field] ?? ""}${fragment[field] ?? ""}`;
  Object.assign(last, Object.fromEntries(Object.entries(fragment).filter(([, value]) => value)), { [field]: joined });
}

const isWhole = ({ arguments: args }: ToolCall) => args.trimEnd().endsWith("}") && parseJson(args) !== undefined;

export function chatReader(draft: Draft): (chunk: Chunk) => void {
  const opaque: Opaque = {};
  const open = new Map<number | undefined, OpenCall>();
  let latest: OpenCall | undefined;
  const keep = (fields: Opaque) => {
    draft.opaque = Object.assign(opaque, fields);
  };

  /** The call that a piece continues. Servers are careless with `index`, so the name and the id count too. */
  function continued({ index, id, function: called }: CallPiece): OpenCall | undefined {
    const entry = open.get(index);
    // Gemini and Mistral may give parallel calls one index, or none.
    if (entry) return called?.name && (id ? id !== entry.id : index === undefined) ? undefined : entry;
    // Some servers go on with a call's arguments under a new index.
    const sameId = id ? [...open.values()].findLast((each) => each.id === id) : undefined;
    const candidate = called?.name
      ? sameId?.call.name === called.name && sameId
      : (sameId ?? (called?.arguments && latest));
    return candidate && !isWhole(candidate.call) ? candidate : undefined;
  }

  function readCall(piece: CallPiece, whole: boolean): void {
    const { index, id, function: called, extra_content } = piece;
    const known = whole ? undefined : continued(piece);
    if (!known && !id && !called?.name && !called?.arguments) return;
    const entry = known ?? { id, call: draft.openCall(id, called?.name ?? "") };
    open.set(index, entry);
    latest = entry;
    entry.call.name ||= called?.name ?? "";
    const args = called?.arguments ?? "";
    draft.addArguments(entry.call, typeof args === "string" ? args : JSON.stringify(args));
    if (extra_content) entry.call.native = draft.native(extra_content);
  }

  function readPart({ type, text, thinking = [], signature = opaque.thinking?.[0]?.signature }: ContentPart): void {
    if (type === "text") draft.add("text", text);
    if (type !== "thinking") return;
    for (const thought of thinking) draft.add("reasoning", thought.text);
    keep({
      thinking: [{ type, thinking: [{ type: "text", text: draft.reasoning }], ...(signature && { signature }) }],
    });
  }

  function readPiece(piece: Piece, whole: boolean): void {
    const reasoning = piece.reasoning_content || piece.reasoning;
    if (reasoning && !opaque.names) keep({ names: REASONING_NAMES.filter((name) => piece[name]) });
    draft.add("reasoning", reasoning);
    for (const fragment of piece.reasoning_details ?? []) {
      const { reasoning_details = [] } = opaque;
      addDetail(reasoning_details, fragment);
      keep({ reasoning_details });
    }
    if (piece.extra_content) keep({ extra_content: piece.extra_content });
    if (Array.isArray(piece.content)) piece.content.forEach(readPart);
    else draft.add("text", piece.content || piece.refusal);
    for (const call of piece.tool_calls ?? []) readCall(call, whole);
  }

  return (chunk) => {
    const choice = chunk.choices?.[0];
    draft.usage = usageOf(chunk) ?? draft.usage;
    if (chunk.object === "error" || choice?.error) throw new ErrorEvent(choice?.error ?? chunk);
    if (chunk.model) draft.servedBy = chunk.provider ? `${chunk.model} (${chunk.provider})` : chunk.model;
    readPiece(choice?.delta ?? choice?.message ?? {}, !choice?.delta);
    const reason = choice?.finish_reason;
    // OpenRouter calls it an error when the provider behind it could not parse a call.
    if (reason)
      draft.ending = knownEnding(choice.native_finish_reason ?? "") === "unparsed" ? "unparsed" : endingOf(reason);
  };
}
