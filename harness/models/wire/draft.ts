import { digest, isRecord, type Json, parseJson } from "../../../util/json.ts";
import { memoized, runningFold, runningSum } from "../../../util/memo.ts";
import type { Delta, Finish, Message, ModelReply, ModelRequest, Native, ToolCall, Usage } from "../messages.ts";
import { isForeign } from "./body.ts";
import type { FinishReason } from "./finish.ts";
import type { Target } from "./target.ts";
import { credibleUsage } from "./usage.ts";

const callIds = (message: Message) => (message.role === "assistant" ? message.calls.map(({ id }) => id) : []);

/** The ids of the messages' calls, and of any that the conversation has since lost. */
const idsSeen = runningFold(
  () => new Set<string>(),
  (ids, message: Message) => callIds(message).reduce((all, id) => all.add(id), ids),
);

const foreignCounter = memoized((target: Target) =>
  runningSum((message: Message) =>
    Number(message.role === "assistant" && [message, ...message.calls].some((part) => isForeign(part, target))),
  ),
);

/** A reply as it arrives. Each adapter fills one from its own events. */
export class Draft {
  text = "";
  reasoning = "";
  readonly calls: ToolCall[] = [];
  /** Opaque fields that must go back with this message. */
  opaque?: Json;
  /** Unset until the server says that the reply is whole. */
  ending?: FinishReason;
  usage?: Usage;
  /** The server's count of the prompt, where that comes before the reply. */
  prompt?: Omit<Usage, "output">;
  servedBy?: string;
  /** By the server. Messages whose reasoning is another model's are added to this. */
  droppedReasoning = 0;
  readonly #target: Target;
  readonly #request: ModelRequest;
  readonly #emit: (delta: Delta) => void;

  constructor(target: Target, request: ModelRequest, emit: (delta: Delta) => void) {
    this.#target = target;
    this.#request = request;
    this.#emit = emit;
  }

  add(kind: "text" | "reasoning", text: string | null | undefined): void {
    if (!text) return;
    this[kind] += text;
    this.#emit({ kind, text });
  }

  /** Some servers give no id, and some the same ones every turn. Results need ids that tell calls apart. */
  openCall(offered: string | null | undefined, name: string): ToolCall {
    const { messages } = this.#request;
    const own = this.calls.map(({ id }) => id);
    const taken = offered && !idsSeen(messages).has(offered) ? own : [...messages.flatMap(callIds), ...own];
    const id = offered && !taken.includes(offered) ? offered : `call_${digest([taken, messages.at(-1)])}`;
    const call = { id, name, arguments: "" };
    this.#emit({ kind: "call", index: this.calls.push(call) - 1, id, name });
    return call;
  }

  addArguments(call: ToolCall | undefined, text: string | null | undefined): void {
    if (!call || !text) return;
    call.arguments += text;
    this.#emit({ kind: "arguments", index: this.calls.indexOf(call), text });
  }

  native(data: Json): Native {
    return { api: this.#target.api, model: this.#target.model, data };
  }

  /** What the call has cost so far: the server's count, or else our own. */
  billed(): Usage {
    const written = this.reasoning + this.text + this.calls.map((call) => call.name + call.arguments).join("");
    const usage = this.usage ?? (this.prompt && { ...this.prompt, output: Number.NaN });
    return credibleUsage(usage, this.#request, written);
  }

  /** Corrects the server's finish reason by the reply's content. Without a reason, a reply at its cap counts as cut off. */
  #endingOf(said: FinishReason | undefined, { output }: Usage): FinishReason {
    if (said !== undefined && said !== "stop" && said !== "tool_calls") return said;
    const last = this.calls.at(-1);
    const atCap = output >= (this.#request.maxTokens ?? Infinity);
    // Some servers still say tool_calls when the cap has cut one short.
    if (last) return atCap && !isRecord(parseJson(last.arguments)) ? "length" : "tool_calls";
    if (said === "tool_calls") return "unparsed";
    return said ?? (atCap ? "length" : "stop");
  }

  reply(said: FinishReason | undefined): ModelReply {
    const { text, calls, reasoning, opaque, servedBy } = this;
    const droppedReasoning = this.droppedReasoning + foreignCounter(this.#target)(this.#request.messages);
    const usage = this.billed();
    const ending = this.#endingOf(said, usage);
    const finish: Finish = ending === "unparsed" ? "length" : ending;
    for (const call of calls) if (finish === "tool_calls" && !call.arguments) this.addArguments(call, "{}");
    return {
      message: {
        role: "assistant",
        text,
        calls,
        ...(reasoning && { reasoning }),
        // Even with no opaque fields, this says whose reasoning it is.
        ...((opaque || reasoning) && { native: this.native(opaque ?? null) }),
      },
      finish,
      ...(ending === "unparsed" && { unparsed: true }),
      usage,
      ...(servedBy && { servedBy }),
      ...(droppedReasoning > 0 && { droppedReasoning }),
    };
  }
}
