import { onAbort } from "../../../util/abort.ts";
import { isRecord, parseJson } from "../../../util/json.ts";
import { memoized } from "../../../util/memo.ts";
import { dispatchers } from "../traffic/dispatchers.ts";
import { wellFormed } from "./body.ts";
import type { ServerError } from "./errors.ts";
import { ResponseHandler } from "./response-handler.ts";
import type { Target } from "./target.ts";

/** Far above the longest reply, with the framing of each of its tokens. */
const MAX_REPLY_BYTES = 256 * 1024 * 1024;
/** An SDK also picks up headers from the environment, meant for its maker. Only these are passed on. */
const SDK_HEADERS = ["accept", "user-agent", "anthropic-version", "anthropic-beta"];
/** A run asks each server for its limit before it starts, so this wait is short. */
const DESCRIPTION_SECONDS = 4;

// An attempt has its own timeouts: undici's would give up on a slow model at 300 s.
const dispatcherFor = dispatchers({ headersTimeout: 0, bodyTimeout: 0, maxResponseSize: MAX_REPLY_BYTES });

const headersToPost = memoized((given: NonNullable<RequestInit["headers"]>): Target["headers"] => {
  const passed = [...new Headers(given)].filter(([name]) => SDK_HEADERS.includes(name));
  return { "content-type": "application/json", ...Object.fromEntries(passed) };
});

function addressed(target: Target, url: URL, headers: Target["headers"]) {
  const betas = [headers["anthropic-beta"], target.headers["anthropic-beta"]].filter(Boolean).join();
  return {
    origin: url.origin,
    path: url.pathname + url.search,
    headers: { ...headers, ...target.headers, ...(betas && { "anthropic-beta": betas }) },
  };
}

/** A server's description of itself, or undefined where it gives none in time. */
export async function getJson<T>(target: Target, url: string, signal?: AbortSignal, headers = {}) {
  signal?.throwIfAborted();
  // Not `AbortSignal.timeout` inside `AbortSignal.any`: Node may collect that timer before it fires.
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), DESCRIPTION_SECONDS * 1000);
  const forget = onAbort(signal, () => controller.abort());
  try {
    const address = new URL(url);
    const { statusCode, body } = await dispatcherFor(address).request({
      ...addressed(target, address, headers),
      method: "GET",
      signal: controller.signal,
    });
    const parsed = parseJson(await body.text());
    return statusCode === 200 && isRecord(parsed) ? (parsed as T) : undefined;
  } catch {
    signal?.throwIfAborted();
    return undefined;
  } finally {
    clearTimeout(timer);
    forget();
  }
}

/** One attempt's connection. It keeps what went wrong, since the SDKs' errors leave out most of it. */
export class Connection {
  refusal?: ServerError;
  /** The server took the request on, so it may bill for it. */
  accepted = false;
  aborted = false;
  #isWhole = false;
  #response?: ResponseHandler;
  readonly #target: Target;

  constructor(target: Target) {
    this.#target = target;
  }

  get broken(): Error | undefined {
    return this.#response?.broken;
  }

  /** The server marked the reply's end: with `[DONE]`, which the SDK does not pass on, or by sending it whole. */
  get complete(): boolean {
    return this.#isWhole || /(^|\n)data: ?\[DONE\]\s*$/.test(this.#response?.tail ?? "");
  }

  readonly abort = (): void => {
    this.aborted = true;
    this.#response?.abort(new Error("aborted"));
  };

  /** The SDKs' `fetch`, for posting JSON. It adds the credentials, and takes less CPU than Node's own. */
  readonly fetch = async (url: string | URL | Request, init: RequestInit = {}): Promise<Response> => {
    const headers = headersToPost(init.headers ?? {});
    const body = typeof init.body === "string" ? wellFormed(init.body) : (init.body as Uint8Array);
    const events = await this.#post(new URL(String(url)), headers, body);
    this.accepted = true;
    return new Response(events);
  };

  /** The reply's server-sent events. */
  async #post(url: URL, headers: Target["headers"], body: string | Uint8Array): Promise<ReadableStream | string> {
    if (this.aborted) throw new Error("aborted");
    const response = new ResponseHandler();
    this.#response = response;
    dispatcherFor(url).dispatch({ ...addressed(this.#target, url, headers), method: "POST", body }, response);
    const head = await response.head;
    if (head.status === 200 && !/application\/json|text\/html/.test(String(head.headers["content-type"])))
      return response.body;
    const text = await new Response(response.body).text();
    if (response.broken) throw response.broken;
    const whole = parseJson(text);
    if (head.status !== 200 || !isRecord(whole) || !(whole.choices || whole.candidates)) {
      this.refusal = { ...head, body: text };
      throw new Error("refused");
    }
    // A server that does not stream sends its reply whole, which reads as a stream of one event.
    this.#isWhole = Boolean(whole.choices);
    return `data: ${JSON.stringify(whole)}\n\n`;
  }
}

/** Options for the OpenAI and Anthropic clients, which then use the `fetch` that comes with each request. */
export const clientOptions = {
  // The real key is added by the connection, so no SDK can log it or fall back on one from the environment.
  apiKey: "unused",
  maxRetries: 0,
  timeout: 2 ** 31 - 1,
  logLevel: "off" as const,
  fetch: (url: string | URL | Request, init?: RequestInit) => (init as { via: Connection }).via.fetch(url, init),
};

export const via = (connection: Connection) => ({ stream: true, fetchOptions: { via: connection } as object });
