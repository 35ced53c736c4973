import type { IncomingMessage, ServerResponse } from "node:http";
import { deltasOf } from "../harness/models/deltas.ts";
import type { Delta, ModelReply } from "../harness/models/messages.ts";
import { messageOf } from "../util/errors.ts";
import type { ReplyEncoder } from "./dialects/dialect.ts";
import { invalid, ProxyError } from "./errors.ts";

const utf8 = new TextDecoder("utf-8", { fatal: true });

function readBytes(request: IncomingMessage, maxMegabytes: number): Promise<Buffer> {
  const limit = maxMegabytes * 1024 * 1024;
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const refuse = () => {
      // The rest is read and thrown away. A client that is cut off while it sends never sees the reason.
      request.off("data", take).resume();
      reject(
        new ProxyError(413, "request_too_large", `The body is over the limit of ${maxMegabytes} MB (max_body_mb).`),
      );
    };
    const take = (chunk: Buffer) => {
      size += chunk.length;
      if (size > limit) refuse();
      else chunks.push(chunk);
    };
    request.on("data", take).on("end", () => resolve(Buffer.concat(chunks)));
    request.on("error", () => reject(invalid("", "it was cut short.")));
    if (Number(request.headers["content-length"]) > limit) refuse();
  });
}

export async function readJson(request: IncomingMessage, maxMegabytes: number): Promise<unknown> {
  if ((request.headers["content-encoding"] ?? "identity") !== "identity") {
    throw new ProxyError(415, "unsupported_encoding", "Send the body uncompressed.");
  }
  const bytes = await readBytes(request, maxMegabytes);
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw invalid("", `this is not JSON in UTF-8. ${messageOf(error)}`);
  }
}

export function sendJson(response: ServerResponse, body: object, status = 200, headers = {}): void {
  const bytes = Buffer.from(JSON.stringify(body));
  response.writeHead(status, { "content-type": "application/json", "content-length": bytes.length, ...headers });
  response.end(bytes);
}

/** A streamed reply. It opens with its first token or keepalive, so an earlier failure still gets a true status. */
export class EventStream {
  readonly #response: ServerResponse;
  readonly #writer: ReplyEncoder;
  #live = false;
  #waiting = "";

  constructor(response: ServerResponse, writer: ReplyEncoder, keepaliveSeconds: number) {
    this.#response = response;
    this.#writer = writer;
    const timer = setInterval(() => this.#write(() => writer.keepalive()), keepaliveSeconds * 1000);
    response.on("close", () => clearInterval(timer));
  }

  pass = (delta: Delta): void => {
    this.#live = true;
    this.#write(() => this.#writer.delta(delta));
  };

  deliver = (reply: ModelReply): void => {
    if (!this.#live) deltasOf(reply.message).forEach(this.pass);
    this.#end(() => this.#writer.close(reply));
  };

  fail(error: ProxyError): void {
    this.#end(() => this.#writer.fail(error));
  }

  /** Takes a function because events are numbered as they are made, and the opening ones come first. */
  #write(events: () => string): void {
    const response = this.#response;
    if (response.writableEnded) return;
    // Collect the events of one tick, to send them in a single write.
    if (!this.#waiting) setImmediate(() => this.#waiting && response.write(this.#take()));
    if (!response.headersSent) {
      response.writeHead(200, {
        "content-type": "text/event-stream",
        "cache-control": "no-cache",
        "x-accel-buffering": "no",
      });
      this.#waiting += this.#writer.open();
    }
    this.#waiting += events();
  }

  #end(events: () => string): void {
    this.#write(events);
    this.#response.end(this.#take());
  }

  #take(): string {
    const text = this.#waiting;
    this.#waiting = "";
    return text;
  }
}
