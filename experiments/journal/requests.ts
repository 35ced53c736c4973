import type { ModelEffect, SingleEffect } from "../../harness/effects.ts";
import type { Message, ModelRequest } from "../../harness/models/messages.ts";
import { digest } from "../../util/json.ts";
import { memoized, runningFold, runningSum, sharedLength } from "../../util/memo.ts";

/** A request stored as a delta from its base: the arm's previous request with the same `baseKey`. */
export interface StoredRequest extends Omit<ModelRequest, "messages" | "tools"> {
  /** A pair is a range `[start, end)` of the base's messages. */
  messages: (Message | [number, number])[];
  /** Absent where they are the base's. */
  tools?: ModelRequest["tools"];
  /** The share of the prompt that repeats the start of the base, and so could be read from a cache. */
  repeated: number;
}

export const baseKey = ({ model, purpose, scope }: Pick<ModelEffect, "model" | "purpose" | "scope">) =>
  `${scope ? JSON.stringify(scope) : purpose} ${model}`;

const measure = memoized((part: Message | ModelRequest["tools"]) => ({ digest: digest(part), size: sizeOf(part) }));

function sizeOf(part: Message | ModelRequest["tools"]): number {
  if (!("role" in part)) return JSON.stringify(part).length;
  if (part.role !== "assistant") return part.text.length;
  return part.calls.reduce(
    (sum, call) => sum + call.arguments.length,
    part.text.length + (part.reasoning?.length ?? 0),
  );
}

const same = (a: Message | ModelRequest["tools"], b: typeof a | undefined) =>
  a === b || (b !== undefined && measure(a).digest === measure(b).digest);

const chainedDigest = runningFold(
  () => "",
  (chain, message: Message) => digest(chain + measure(message).digest),
);
const totalSize = runningSum((message: Message) => measure(message).size);

export function effectDigest(effect: SingleEffect): string {
  if (effect.kind !== "model") return digest(effect);
  const { messages, tools, ...settings } = effect.request;
  const parts = chainedDigest(messages);
  return digest([
    effect.model,
    effect.scope ?? effect.purpose,
    effect.fallible ?? false,
    settings,
    measure(tools).digest,
    parts,
  ]);
}

/** The base's copy of a result or a user message may have had the plan appended. A reply never has. */
const isStartOf = (message: Message, earlier: Message | undefined) =>
  message.role !== "assistant" && earlier?.role === message.role && earlier.text.startsWith(message.text);

function repeatedShare({ messages, tools }: ModelRequest, base: ModelRequest | undefined): number {
  if (!base || !same(tools, base.tools)) return 0;
  const total = measure(tools).size + totalSize(messages);
  const shared = sharedLength(messages, base.messages);
  let [repeated, matching] = [total, true];
  for (const [offset, message] of messages.slice(shared).entries()) {
    const earlier: Message | undefined = matching ? base.messages[shared + offset] : undefined;
    matching = same(message, earlier);
    if (!matching && !isStartOf(message, earlier)) repeated -= measure(message).size;
  }
  return Number((repeated / total).toFixed(4));
}

export function storeRequest(request: ModelRequest, base: ModelRequest | undefined): StoredRequest {
  const earlier = base?.messages ?? [];
  let positions: Map<string, number> | undefined;
  // Only what follows the common start is indexed, which in most turns is next to nothing.
  const indexFrom = (start: number) =>
    new Map(earlier.slice(start).map((each, index) => [measure(each).digest, start + index]));
  const shared = sharedLength(request.messages, earlier);
  const messages: StoredRequest["messages"] = shared > 0 ? [[0, shared]] : [];
  for (const message of request.messages.slice(shared)) {
    const last = messages.at(-1);
    if (Array.isArray(last) && same(message, earlier[last[1]])) {
      last[1] += 1;
      continue;
    }
    const first = last === undefined && same(message, earlier[0]);
    if (!first) positions ??= indexFrom(Array.isArray(last) ? last[1] : 0);
    const position = first ? 0 : positions?.get(measure(message).digest);
    messages.push(position === undefined ? message : [position, position + 1]);
  }
  const tools = same(request.tools, base?.tools) ? undefined : request.tools;
  return { ...request, messages, tools, repeated: repeatedShare(request, base) };
}

export function restoreRequest(stored: StoredRequest, base: ModelRequest | undefined): ModelRequest {
  const { repeated: _, messages, tools, ...settings } = stored;
  return {
    ...settings,
    messages: messages.flatMap((part) => (Array.isArray(part) ? (base?.messages.slice(...part) ?? []) : part)),
    tools: tools ?? base?.tools ?? [],
  };
}
