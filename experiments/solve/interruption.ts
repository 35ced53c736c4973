import { performOperation } from "../../harness/actions/operations.ts";
import type { Answered, CallOptions, Endpoint } from "../../harness/models/endpoint.ts";
import type { ModelRequest, Usage } from "../../harness/models/messages.ts";
import { ModelError } from "../../harness/models/model.ts";
import { today } from "../../harness/models/prices.ts";
import type { Sandbox } from "../../harness/sandbox/sandbox.ts";

const NO_USAGE: Usage = { fresh: 0, cacheRead: null, cacheWrite: null, output: 0, estimated: true };
const MAX_BROKEN_STREAMS = 5;
/** What a shell reports of a command that Ctrl-C ended. */
const INTERRUPTED_EXIT_CODE = 130;

/** Cuts short the reply or command under way. Each still gives a result, so that the episode can go on. */
export class Interruption {
  #controller = new AbortController();

  get raised(): boolean {
    return this.#controller.signal.aborted;
  }

  raise(): void {
    this.#controller.abort();
  }

  clear(): void {
    if (this.raised) this.#controller = new AbortController();
  }

  endpoint(endpoint: Endpoint): Endpoint {
    return {
      call: (request, options = {}) => this.#call(endpoint, request, options),
      ready: (signal) =>
        endpoint.ready(this.#or(signal)).catch((error: unknown) => {
          if (!this.raised || signal?.aborted) throw error;
        }),
    };
  }

  /** Only a command is killed: a typed tool that stopped halfway could leave half a file. */
  readonly operate: typeof performOperation = (effect, access) => {
    if (effect.operation !== "bash") return performOperation(effect, access);
    const run: Sandbox["run"] = async (command, options) => {
      const result = await access.sandbox.run(command, { ...options, signal: this.#or(options?.signal) });
      return this.raised && result.timedOut ? { ...result, timedOut: false, exitCode: INTERRUPTED_EXIT_CODE } : result;
    };
    return performOperation(effect, { ...access, sandbox: Object.assign(Object.create(access.sandbox), { run }) });
  };

  #or(signal: AbortSignal | undefined): AbortSignal {
    return AbortSignal.any([this.#controller.signal, ...(signal ? [signal] : [])]);
  }

  /** An interrupted reply is what had streamed, marked as cut off, so that nothing acts on it. */
  async #call(endpoint: Endpoint, request: ModelRequest, options: CallOptions): Promise<Answered> {
    const { signal, onDelta, onFailedAttempt } = options;
    for (let streams = 1; ; streams++) {
      let text = "";
      let cancelled = { usage: NO_USAGE, seconds: 0, day: today() };
      let streamed = false;
      try {
        return await endpoint.call(request, {
          ...options,
          signal: this.#or(signal),
          onDelta:
            onDelta &&
            ((delta) => {
              streamed = true;
              if (delta.kind === "text") text += delta.text;
              onDelta(delta);
            }),
          onFailedAttempt: (attempt) => {
            if (!this.raised || signal?.aborted) return onFailedAttempt?.(attempt);
            cancelled = { usage: attempt.usage ?? NO_USAGE, seconds: attempt.seconds, day: attempt.day };
          },
        });
      } catch (error) {
        if (this.raised && !signal?.aborted) {
          const message = { role: "assistant" as const, text: `${text}\n[interrupted]`.trim(), calls: [] };
          const { usage, ...timing } = cancelled;
          return { reply: { message, finish: "length", usage }, ...timing };
        }
        // An endpoint does not retry once part of a reply has been shown. A terminal can show it again.
        const broke = streamed && error instanceof ModelError && ["transient", "throttled"].includes(error.kind);
        if (!broke || streams === MAX_BROKEN_STREAMS) throw error;
      }
    }
  }
}
