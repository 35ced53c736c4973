import { OpenAI } from "openai/client";
import { version } from "../../../util/package.ts";
import { type Connection, clientOptions, getJson, via } from "./http.ts";
import type { Target } from "./target.ts";

// What Chat Completions and Responses share.

const headers = new Headers({ accept: "application/json", "user-agent": `ablate/${version}` });

/** The connection has its own headers and timeouts, so making the client's for each request would be wasted work. */
class Client extends OpenAI {
  override async buildRequest({ method, path, body, fetchOptions }: Parameters<OpenAI["buildRequest"]>[0]) {
    return { req: { method, headers, body: body as BodyInit, ...fetchOptions }, url: path, timeout: this.timeout };
  }

  override fetchWithTimeout(url: string | URL | Request, init: RequestInit | undefined) {
    return clientOptions.fetch(url, init);
  }
}

const client = new Client(clientOptions);

/** Posts a body that is already encoded, so that a turn does not encode the whole history again. */
export function openStream<Event>(connection: Connection, url: string, body: Uint8Array) {
  return client.post<AsyncIterable<Event>>(url, { body, ...via(connection) });
}

interface Listed {
  id?: string;
  owned_by?: string;
  /** vLLM and SGLang. */
  max_model_len?: number;
  /** OpenRouter. */
  context_length?: number;
  /** Mistral. */
  max_context_length?: number;
}

async function limitAt(target: Target, url: string, signal?: AbortSignal): Promise<number | undefined> {
  const data = (await getJson<{ data?: Listed[] }>(target, `${url}/models`, signal))?.data;
  if (!Array.isArray(data)) return undefined;
  // A server with one model often answers to any name.
  const listed = data.length === 1 ? data[0] : data.find(({ id }) => id === target.model);
  if (listed?.owned_by !== "llamacpp")
    return listed?.max_model_len ?? listed?.context_length ?? listed?.max_context_length;
  // llama.cpp lists the window that the model was trained for. What one slot has is here.
  type Props = { default_generation_settings?: { n_ctx?: number } };
  return (await getJson<Props>(target, `${url.replace(/\/v1$/, "")}/props`, signal))?.default_generation_settings
    ?.n_ctx;
}

/** The smallest limit that any replica states. */
export async function listedLimit(target: Target, signal?: AbortSignal): Promise<number | undefined> {
  const limits = await Promise.all(target.urls.map((url) => limitAt(target, url, signal)));
  const stated = limits.filter((limit): limit is number => typeof limit === "number" && limit > 0);
  return stated.length > 0 ? Math.min(...stated) : undefined;
}
