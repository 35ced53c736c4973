import { onAbort } from "../../../util/abort.ts";
import { codeOf, messageOf } from "../../../util/errors.ts";
import { inputTokens, type ModelReply, type ModelRequest } from "../messages.ts";
import { type AttemptOptions, ModelError, type ModelErrorDetails, type ModelErrorKind } from "../model.ts";
import { Draft } from "./draft.ts";
import { classify, type ServerError, unparsedOutput } from "./errors.ts";
import { Connection } from "./http.ts";
import type { Target } from "./target.ts";

const FIRST_TOKEN_SECONDS = 900;
const STALL_SECONDS = 600;
const MAX_MESSAGE = 600;
const NO_CONNECTION =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT|ERR_SSL)|CERT|UNABLE_TO/;

function remedy(kind: ModelErrorKind, problem: string): string {
  if (kind === "credentials") return " Check the key that api_key_env names.";
  if (/\/v1\/responses/.test(problem) && kind !== "transient") return " Give the model api: responses.";
  if (kind === "not_found") return " Check the model's name, and its base_url, which for most servers ends in /v1.";
  if (kind !== "rejected") return "";
  if (/greater than max_model_len/.test(problem)) return " Lower max_output.";
  if (/use 'max_completion_tokens'/i.test(problem)) return " Give the model dialect: openai.";
  const setting = /temperature|top_p|\bseed\b|effort/.exec(problem)?.[0];
  return setting ? ` To send no ${setting}, give the model ${setting}: omit.` : "";
}

/** Thrown by an adapter for an error event. It has the shape of the SDKs' own. */
export class ErrorEvent extends Error {
  readonly error: unknown;

  constructor(error: unknown) {
    super("The stream held an error.");
    this.error = error;
  }
}

function errorInStream(thrown: unknown): string | undefined {
  if (!(thrown instanceof Error)) return undefined;
  if ("error" in thrown && thrown.error) return JSON.stringify(thrown.error);
  // Google's SDK keeps the event only in its message.
  return thrown.name === "ApiError" ? thrown.message.slice(thrown.message.indexOf("{")) : undefined;
}

/** Servers that have given a real reply without counting its prompt. */
const uncounting = new WeakSet<Target>();

/** A gateway whose server is down may answer with nothing. A model that says nothing has still read the prompt. */
function requireModelRan(target: Target, { text, reasoning, calls, usage, prompt, ending = "stop" }: Draft): void {
  const counted = usage ?? prompt;
  if (counted && inputTokens({ ...counted, output: 0 }) > 0) return;
  if (text || reasoning || calls.length > 0) uncounting.add(target);
  else if (ending === "stop" && !uncounting.has(target))
    throw new Error("it was empty, and its prompt was not counted");
}

/** What differs between APIs in making one attempt. */
export interface Exchange<Event> {
  open(connection: Connection, url: string): Promise<AsyncIterable<Event>>;
  /** Gives the function that adds each event to the draft. */
  reader(draft: Draft): (event: Event) => void;
}

/** Makes one streamed attempt, and turns whatever goes wrong into a `ModelError`. */
export async function attempt<Event>(
  target: Target,
  request: ModelRequest,
  { signal, onDelta, replica = 0 }: AttemptOptions,
  exchange: Exchange<Event>,
): Promise<ModelReply> {
  signal?.throwIfAborted();
  const url = target.urls[replica % target.urls.length] ?? "";
  const { first_token = FIRST_TOKEN_SECONDS, stall = STALL_SECONDS } = target.settings.timeouts ?? {};
  const connection = new Connection(target);
  const forget = onAbort(signal, connection.abort);
  // Only tokens count as progress: a busy server sends blank lines and comments for as long as it likes.
  let timer = setTimeout(connection.abort, first_token * 1000);
  let begun = false;
  const draft = new Draft(target, request, (delta) => {
    if (!begun) {
      begun = true;
      clearTimeout(timer);
      timer = setTimeout(connection.abort, stall * 1000);
    }
    onDelta?.(delta);
  });

  function failure(kind: ModelErrorKind, problem: string, details: ModelErrorDetails = {}): ModelError {
    const hidden = target.secrets.reduce((text, secret) => text.replaceAll(secret, "[key]"), problem);
    const told = hidden
      .slice(0, MAX_MESSAGE)
      .replace(/[\s\p{Cc}]+/gu, " ")
      .replace(/[. ]*$/, ".");
    const billed = begun || (kind === "transient" && (connection.accepted || connection.aborted));
    const usage = billed ? draft.billed() : undefined;
    return new ModelError(kind, `${target.model} at ${url} ${told}${remedy(kind, told)}`, { ...details, usage });
  }

  function refusal(error: ServerError): ModelError {
    const { kind, text, details } = classify(error);
    return failure(kind, `answered ${details.status ?? "with an error"}: ${text}`, details);
  }

  function explain(error: unknown): unknown {
    if (signal?.aborted) return signal.reason;
    if (connection.aborted) return failure("transient", `sent no token for ${begun ? stall : first_token} s`);
    if (connection.refusal) return refusal(connection.refusal);
    const streamed = errorInStream(error);
    if (streamed) return refusal({ body: streamed });
    const cause = connection.broken ?? error;
    const code = codeOf(cause) ?? "";
    if (NO_CONNECTION.test(code)) return failure("unreachable", `cannot be reached (${code})`);
    if (connection.broken) return failure("transient", `dropped the connection: ${messageOf(cause)}`);
    if (connection.accepted) return failure("transient", `gave no whole reply: ${messageOf(cause)}`);
    return failure("rejected", `cannot be sent this request: ${messageOf(cause)}`);
  }

  try {
    const read = exchange.reader(draft);
    for await (const event of await exchange.open(connection, url)) {
      read(event);
      if (begun) timer.refresh();
    }
    if (connection.broken) throw connection.broken;
    // A gateway may send [DONE] after its server has broken off, but then it has no usage to send.
    if (!draft.ending && !(draft.usage && connection.complete)) throw new Error("the stream ended early");
    requireModelRan(target, draft);
    return draft.reply(draft.ending);
  } catch (error) {
    const unparsed = unparsedOutput(connection.refusal ?? { body: errorInStream(error) ?? "" });
    const explained = unparsed === undefined ? explain(error) : undefined;
    connection.abort();
    if (unparsed === undefined) throw explained;
    // A malformed call is the model's doing. Retrying it would hide that, and give some arms second chances.
    if (draft.calls.length === 0) draft.add("text", unparsed);
    return draft.reply("unparsed");
  } finally {
    clearTimeout(timer);
    forget();
  }
}
