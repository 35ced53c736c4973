import type { Delta, ModelReply, ModelRequest } from "../../harness/models/messages.ts";
import type { ProxyError } from "../errors.ts";

/** Writes one reply, whole or as a stream. Each streaming method gives the text of zero or more events. */
export interface ReplyEncoder {
  whole(reply: ModelReply): object;
  open(): string;
  delta(delta: Delta): string;
  keepalive(): string;
  close(reply: ModelReply): string;
  fail(error: ProxyError): string;
}

export interface ClientRequest {
  /** A route, or a model to pin. */
  name: string;
  request: ModelRequest;
  stream: boolean;
  /** What the body calls its conversation. */
  session?: string;
  writer: ReplyEncoder;
}

/** A wire format that clients speak to the proxy. */
export interface Dialect {
  /** Throws a `ProxyError`. `ignored` names the fields that the config allows it to drop. */
  read(body: unknown, ignored: readonly string[]): ClientRequest;
  errorBody(error: ProxyError): object;
}

export const sse = (data: unknown, event?: string) =>
  `${event ? `event: ${event}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

export const newId = (prefix: string) => prefix + crypto.randomUUID().replaceAll("-", "");

export const unixTime = () => Math.floor(Date.now() / 1000);

export function openaiError({ status, code, message, param }: ProxyError) {
  const ofStatus = status === 429 ? "rate_limit_error" : status < 500 ? "invalid_request_error" : "server_error";
  return { error: { message, type: code === "insufficient_quota" ? code : ofStatus, param: param || null, code } };
}
