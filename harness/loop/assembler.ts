import type { ContextTools } from "../component.ts";
import type { Arm } from "../config/arm.ts";
import { Meter } from "../context/meter.ts";
import { type History, messagesOf, Transcript } from "../history.ts";
import type { Message, ModelRequest, ToolSpec, UserMessage } from "../models/messages.ts";
import { complete } from "./complete.ts";
import { mustYield } from "./user-steps.ts";

/** The episode's limits are checked between turns, so they would not end a `manage` that calls the model for ever. */
const MAX_SUMMARY_CALLS = 1000;

/** A request without its history, and before any component adds to it. Reuse its lists while they do not change. */
export interface RequestBase {
  /** The system prompt and the task, which are never compacted. */
  preamble: readonly Message[];
  /** Tools that the caller runs. A component's tool replaces one of the same name. */
  tools: readonly ToolSpec[];
  settings: Omit<ModelRequest, "messages" | "tools">;
}

const joined = <M extends Message>(message: M, more: string): M => ({ ...message, text: `${message.text}\n\n${more}` });

function withSystemText(preamble: readonly Message[], text: string): readonly Message[] {
  if (!text) return preamble;
  const [first, ...rest] = preamble;
  if (first?.role !== "system") return [{ role: "system", text }, ...preamble];
  return [first.text ? joined(first, text) : { ...first, text }, ...rest];
}

/** Sizes and hashes are cached by identity, so a result is made again only when an argument changes. */
function keepingLast<Args extends unknown[], T>(make: (...args: Args) => T): (...args: Args) => T {
  let last: { args: Args; value: T } | undefined;
  return (...args) => {
    if (!last || args.some((each, index) => each !== last?.args[index])) last = { args, value: make(...args) };
    return last.value;
  };
}

/** Assembles one episode's requests from their base, history and aside, and measures them. */
export class Assembler {
  readonly #arm: Arm;
  readonly #ownTools: () => readonly ToolSpec[] | undefined;
  readonly #meter = new Meter(() => this.#tools());
  readonly #transcript = new Transcript();
  #base: RequestBase = { preamble: [], tools: [], settings: {} };
  #preamble: readonly Message[] = [];
  #aside: UserMessage | undefined;

  readonly #withSystemText = keepingLast(withSystemText);
  readonly #mergeTools = keepingLast((theirs: readonly ToolSpec[], ours: readonly ToolSpec[] | undefined) =>
    ours ? [...theirs.filter((tool) => !ours.some(({ name }) => name === tool.name)), ...ours] : theirs,
  );
  readonly #summarized = keepingLast((preamble: readonly Message[], summary: string) => {
    const text = `<summary_of_earlier_turns>\n${summary}\n</summary_of_earlier_turns>`;
    const alone: UserMessage = { role: "user", text };
    const last = preamble.at(-1);
    return { alone, preamble: last?.role === "user" ? preamble.with(-1, joined(last, text)) : [...preamble, alone] };
  });

  /** `ownTools` gives the components' tools, which may change during the episode. */
  constructor(arm: Arm, ownTools: () => readonly ToolSpec[] | undefined) {
    this.#arm = arm;
    this.#ownTools = ownTools;
  }

  /** `systemText` is what the components add to the system prompt. */
  setBase(base: RequestBase, systemText: string): void {
    this.#base = base;
    this.#preamble = this.#withSystemText(base.preamble, systemText);
  }

  /** Sets the text that the next request carries and the history never holds. */
  setAside(texts: (string | undefined)[]): void {
    const text = texts.filter(Boolean).join("\n\n");
    if (text !== this.#aside?.text) this.#aside = text ? { role: "user", text } : undefined;
  }

  get task(): string {
    return this.#preamble.findLast(({ role }) => role === "user")?.text ?? "";
  }

  /** The settings that also suit a call with no tools. */
  get sampling(): RequestBase["settings"] {
    const { temperature, topP, maxTokens, effort } = this.#base.settings;
    return { temperature, topP, maxTokens, ...(effort && { effort }) };
  }

  /** The summary and the aside join a message that is already there: many chat templates punish a new user message. */
  request(history: History): ModelRequest {
    const messages = (this.#summaryOf(history)?.preamble ?? this.#preamble).concat(this.#transcript.of(history));
    const last = messages.at(-1);
    if (this.#aside && last) {
      if (this.#arm.aside === "message") messages.push(this.#aside);
      else messages[messages.length - 1] = joined(last, this.#aside.text);
    }
    return { ...this.#base.settings, messages, tools: this.#tools() };
  }

  /** Takes the server's count of the request that `history` made. */
  anchor(history: History, tokens: number): void {
    this.#meter.anchor(this.#parts(history), tokens);
  }

  overflows(history: History): boolean {
    return this.#meter.reaches(this.#parts(history), this.#arm.window + 1);
  }

  contextTools(summarizer: string): ContextTools {
    const { window } = this.#arm;
    const count = (messages: readonly Message[]) => this.#meter.count(messages);
    let calls = 0;
    return {
      window,
      task: this.task,
      size: (history) => this.#meter.size(this.#parts(history)),
      reaches: (history, share) => this.#meter.reaches(this.#parts(history), share * window),
      count,
      middle: (history) => this.#middle(history),
      complete: mustYield("complete", (messages) => {
        if (++calls > MAX_SUMMARY_CALLS)
          throw new Error(`Over the limit of ${MAX_SUMMARY_CALLS} model calls in one turn.`);
        return complete(messages, { model: summarizer, purpose: "summary", sampling: this.sampling, window, count });
      }),
    };
  }

  #tools(): readonly ToolSpec[] {
    return this.#mergeTools(this.#base.tools, this.#ownTools());
  }

  #middle({ turns }: History): number {
    let room = this.#arm.recent * this.#arm.window;
    const lastOutside = turns.findLastIndex((turn) => {
      room -= this.#meter.count(messagesOf(turn));
      return room < 0;
    });
    return Math.max(0, Math.min(lastOutside + 1, turns.length - this.#arm.recent_turns));
  }

  /** The request's pieces before any is joined to another, so that each is tokenized once. */
  #parts(history: History): Message[] {
    return this.#preamble.concat(
      this.#summaryOf(history)?.alone ?? [],
      this.#transcript.of(history),
      this.#aside ?? [],
    );
  }

  #summaryOf({ summary }: History) {
    return summary === undefined ? undefined : this.#summarized(this.#preamble, summary);
  }
}
