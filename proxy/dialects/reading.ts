import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { firstProblem, type KeyPath, showPath } from "../../harness/config/issues.ts";
import type { Image, Message, ToolCall } from "../../harness/models/messages.ts";
import { isRecord, type JsonObject } from "../../util/json.ts";
import { invalid, unsupported } from "../errors.ts";

// What the dialects share in reading a request. Lists are read an item at a time, so the first fault ends the work.

const MAX_ITEMS = 50_000;
const MAX_DEPTH = 100;

export function read<S extends z.ZodType>(schema: S, value: unknown, at: KeyPath): z.output<S> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problem = firstProblem(schema, value);
  throw invalid(showPath([...at, ...(problem?.path ?? [])]), problem?.message ?? "this is not valid.");
}

export const list = z.custom<unknown[]>(
  (value) => Array.isArray(value) && value.length <= MAX_ITEMS,
  `expected a list of at most ${MAX_ITEMS} items`,
);

function nestsWithin(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((inner) => nestsWithin(inner, depth - 1));
}

export const jsonObject = z.custom<JsonObject>(
  (value) => isRecord(value) && nestsWithin(value, MAX_DEPTH),
  `expected an object that nests at most ${MAX_DEPTH} deep`,
);

/** Clients send null for what they leave unset. */
export const maybe = <S extends z.ZodType>(schema: S) => schema.nullish().transform((value) => value ?? undefined);

export const commonFields = {
  model: z.string().min(1).max(200),
  stream: maybe(z.boolean()),
  temperature: maybe(z.number().min(0).max(2)),
  top_p: maybe(z.number().min(0).max(1)),
  tools: maybe(list),
};

export const tokenCap = maybe(z.int().positive());

export const schemaFormat = z.object({
  name: z.string().default("response"),
  schema: jsonObject,
  strict: maybe(z.boolean()),
});

/** Stands for every value of a field that cannot change a reply. */
export const ANY = Symbol();

/** Reads the fields that `schema` knows. Any other is refused, unless it holds one of its `harmless` values. */
export function readFields<S extends z.ZodObject>(
  schema: S,
  body: unknown,
  harmless: Record<string, unknown[] | typeof ANY>,
  ignored: readonly string[],
  at: string[] = [],
): z.output<S> {
  const fields = read(schema, body, at);
  for (const [field, value] of Object.entries(body as object)) {
    if (value === null || Object.hasOwn(schema.shape, field)) continue;
    const values = Object.hasOwn(harmless, field) ? harmless[field] : [];
    if (values === ANY || values?.some((each) => isDeepStrictEqual(each, value))) continue;
    refuseUnless(ignored, [...at, field.slice(0, 100)].join("."));
  }
  return fields;
}

export function refuseUnless(ignored: readonly string[], field: string): void {
  if (!ignored.includes(field)) {
    throw unsupported(
      field,
      `Leave it out, or add "${field}" to ignore_fields in the proxy's config to have it dropped.`,
    );
  }
}

export interface Content {
  text: string;
  images?: Image[];
}

const textPart = z.object({ text: z.string() });
/** An argument that Codex believes encrypted. It is plain text, since no upstream is asked to encrypt. */
const encryptedPart = z.object({ encrypted_content: z.string() });
const typed = z.object({ type: z.string().max(100) });
const urlPart = z.object({
  image_url: z.union([z.string(), z.object({ url: z.string() }).transform(({ url }) => url)]),
});
const sourcePart = z.object({ source: z.object({ media_type: z.string(), data: z.string() }) });

export const typeOf = (item: unknown, at: KeyPath) => read(typed, item, at).type;

function imageOf(part: unknown, at: KeyPath): Image {
  const source = sourcePart.safeParse(part).data?.source;
  if (source) return { mime: source.media_type, data: source.data };
  const url = urlPart.safeParse(part).data?.image_url ?? "";
  const [prefix, mime] = /^data:(image\/[\w.+-]{1,40});base64,/.exec(url) ?? [];
  if (!prefix || !mime) throw unsupported(showPath(at), "It fetches nothing, so send the image itself, in base64.");
  return { mime, data: url.slice(prefix.length) };
}

/** A string, or a list of any dialect's text and image parts. */
export function contentOf(content: unknown, at: KeyPath): Content {
  if (typeof content === "string") return { text: content };
  if (!Array.isArray(content)) throw invalid(showPath(at), "expected text, or a list of parts.");
  const texts: string[] = [];
  const images: Image[] = [];
  for (const [index, part] of read(list, content, at).entries()) {
    const here = [...at, index];
    const type = typeOf(part, here);
    if (/^(input_|output_)?text$/.test(type)) texts.push(read(textPart, part, here).text);
    else if (type === "refusal") texts.push(read(z.object({ refusal: z.string() }), part, here).refusal);
    else if (type === "encrypted_content") texts.push(read(encryptedPart, part, here).encrypted_content);
    else if (/^(image_url|input_image|image)$/.test(type)) images.push(imageOf(part, here));
    else throw unsupported(showPath(here), `A part must be text or an image, not "${type}".`);
  }
  return { text: texts.join("\n"), ...(images.length > 0 && { images }) };
}

export function textOf(content: unknown, at: KeyPath): string {
  const { text, images } = contentOf(content ?? "", at);
  if (images) throw unsupported(showPath(at), "Only a user's message or a tool's result may hold an image.");
  return text;
}

/** Collects a request's messages. */
export class MessageList {
  readonly #messages: Message[] = [];
  readonly #toolNames = new Map<string, string>();

  add(message: Message): void {
    this.#messages.push(message);
    if (message.role === "assistant") for (const { id, name } of message.calls) this.#toolNames.set(id, name);
  }

  /** For a dialect that gives one turn as several items. */
  continueTurn(text: string, call?: ToolCall): void {
    const last = this.#messages.at(-1);
    const turn = last?.role === "assistant" ? last : { role: "assistant" as const, text: "", calls: [] as ToolCall[] };
    if (turn !== last) this.#messages.push(turn);
    turn.text += text;
    if (!call) return;
    turn.calls.push(call);
    this.#toolNames.set(call.id, call.name);
  }

  addResult(callId: string, content: Content, at: KeyPath): void {
    const name = this.#toolNames.get(callId);
    if (name === undefined) throw invalid(showPath(at), "this result answers no earlier tool call.");
    this.#messages.push({ role: "tool", callId, name, ...content });
  }

  finish(field: string): Message[] {
    if (this.#messages.length === 0) throw invalid(field, "expected at least one message.");
    return this.#messages;
  }
}
