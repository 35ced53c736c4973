import { randomUUID } from "node:crypto";
import { FormData, fetch, type RequestInit } from "undici";
import { sleep } from "../../../../util/abort.ts";
import { messageOf } from "../../../../util/errors.ts";
import { isRecord, parseJson } from "../../../../util/json.ts";
import { SandboxError } from "../../sandbox.ts";

/** How long a connection may stay cut. A channel gives its sandbox up after a minute of silence. */
const OUTAGE_SECONDS = 45;
const QUICK_SECONDS = 20;
const SLOW_SECONDS = 290;
/** What SWE-ReX answers when the request itself raised an exception. */
const EXCEPTION = 511;

interface Timeouts {
  /** For one attempt. */
  seconds?: number;
  /** For all of them. */
  outageSeconds?: number;
}

/** The HTTP API of one SWE-ReX server. A request that gets no answer is repeated. */
export class SwerexClient {
  readonly #url: string;
  readonly #token: string;
  readonly #gone: AbortSignal;

  /** `gone` aborts once the server is known to have ended. */
  constructor(url: string, token: string, gone: AbortSignal) {
    this.#url = url.replace(/\/+$/, "");
    this.#token = token;
    this.#gone = gone;
  }

  async awaitAlive(outageSeconds: number): Promise<void> {
    await this.#request("is_alive", { method: "GET" }, { outageSeconds });
  }

  /** Resolves to what the program prints. The server does nothing else meanwhile. */
  async execute(purpose: string, command: string[]): Promise<string> {
    // The server answers a repeat of its last request's id without running it again.
    const reply = await this.#post("execute", { command }, { seconds: SLOW_SECONDS }, { "X-Request-ID": randomUUID() });
    if (reply.exit_code === 0) return String(reply.stdout);
    throw this.#error(`could not ${purpose}: ${String(reply.stderr).trim().slice(-1000)}`);
  }

  async readFile(path: string): Promise<string> {
    return String((await this.#post("read_file", { path })).content);
  }

  async writeFile(path: string, content: string, timeouts?: Timeouts): Promise<void> {
    await this.#post("write_file", { path, content }, timeouts);
  }

  async upload(path: string, bytes: Buffer): Promise<void> {
    const body = new FormData();
    body.set("file", new Blob([new Uint8Array(bytes)]), "upload");
    body.set("target_path", path);
    await this.#request("upload", { body }, { seconds: SLOW_SECONDS });
  }

  #post(route: string, data: object, timeouts?: Timeouts, headers = {}) {
    const init = { body: JSON.stringify(data), headers: { "Content-Type": "application/json", ...headers } };
    return this.#request(route, init, timeouts);
  }

  async #request(route: string, init: RequestInit, timeouts: Timeouts = {}): Promise<Record<string, unknown>> {
    const { seconds = QUICK_SECONDS, outageSeconds = OUTAGE_SECONDS } = timeouts;
    let deadline: number | undefined;
    for (let pause = 0.02; ; pause = Math.min(1.5 * pause, 0.5)) {
      const answer = await this.#attempt(route, init, seconds);
      if (typeof answer !== "string") return answer;
      deadline ??= performance.now() + 1000 * outageSeconds;
      if (performance.now() >= deadline) throw this.#error(`does not answer: ${answer}`);
      await sleep(pause, this.#gone);
    }
  }

  /** A string says why no answer came. */
  async #attempt(route: string, init: RequestInit, seconds: number): Promise<Record<string, unknown> | string> {
    this.#gone.throwIfAborted();
    let status: number;
    let reply: unknown;
    try {
      const response = await fetch(`${this.#url}/${route}`, {
        method: "POST",
        ...init,
        headers: { ...init.headers, "X-API-Key": this.#token },
        // A redirect would take the token elsewhere.
        redirect: "manual",
        signal: AbortSignal.timeout(1000 * seconds),
      });
      [status, reply] = [response.status, parseJson(await response.text())];
    } catch (error) {
      return messageOf(error instanceof Error && error.cause ? error.cause : error);
    }
    if (status === 200 && isRecord(reply)) return reply;
    if (status === 401 || status === 403) throw this.#error("refused the token that the start command printed.");
    if (status !== EXCEPTION) return `HTTP ${status}`;
    const exception = isRecord(reply) && isRecord(reply.swerexception) ? reply.swerexception.message : "";
    throw this.#error(`failed on /${route}: ${exception}`);
  }

  #error(problem: string): SandboxError {
    return new SandboxError(`The SWE-ReX server ${problem}`.replaceAll(this.#token, "[token]"));
  }
}
