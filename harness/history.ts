import { sharedLength } from "../util/memo.ts";
import type { AssistantMessage, Message, ToolMessage, UserMessage } from "./models/messages.ts";

/** The result of one tool call. Under the text protocol its message has the role `user`. */
export interface HistoryEvent {
  /** From 1, over the whole episode. */
  id: number;
  message: ToolMessage | UserMessage;
  /** Its text has been replaced by a stub. */
  elided?: boolean;
}

/** A reply and its results. Compaction keeps or drops whole turns, since providers refuse a call with no result. */
export interface HistoryTurn {
  /** From 0. */
  index: number;
  reply: AssistantMessage;
  /** One for each of the reply's calls, in order. */
  events: readonly HistoryEvent[];
  /** A format error, or text from `beforeFinish` or a person. */
  feedback?: UserMessage;
}

/** The conversation after the system prompt and the task. A component returns a new one and never changes it. */
export interface History {
  /** Stands for the turns that were dropped, and is shown after the task. */
  summary?: string;
  turns: readonly HistoryTurn[];
}

/** Arms share message objects, whose hashes and sizes are cached, so changing one in place must throw. */
export function frozen<M extends Message>(message: M): M {
  if (Object.isFrozen(message)) return message;
  if (message.role === "assistant") for (const call of Object.freeze(message.calls)) Object.freeze(call);
  return Object.freeze(message);
}

/** A provider's `native` data holds the reasoning too, and would send what a component has changed or removed. */
export function withoutStaleNative(managed: History, original: History): History {
  const reasoningOf = new Map(original.turns.map(({ reply }) => [reply.native, reply.reasoning]));
  const isStale = ({ reply: { native, reasoning } }: HistoryTurn) =>
    native !== undefined && reasoningOf.has(native) && reasoningOf.get(native) !== reasoning;
  if (!managed.turns.some(isStale)) return managed;
  const turns = managed.turns.map((turn) =>
    isStale(turn) ? { ...turn, reply: { ...turn.reply, native: undefined } } : turn,
  );
  return { ...managed, turns };
}

export function messagesOf({ reply, events, feedback }: HistoryTurn): (AssistantMessage | ToolMessage | UserMessage)[] {
  return [reply, ...events.map((event) => event.message), ...(feedback ? [feedback] : [])].map(frozen);
}

/** The messages of one episode's histories. Only the turns that differ from the last history's are visited. */
export class Transcript {
  readonly #turns: HistoryTurn[] = [];
  readonly #messages: Message[] = [];
  /** The number of messages up to the end of each turn. */
  readonly #ends: number[] = [];

  /** The returned list is reused, so it is valid only until the next call. */
  of({ turns }: History): readonly Message[] {
    const kept = sharedLength(this.#turns, turns);
    if (kept === turns.length && kept === this.#turns.length) return this.#messages;
    this.#turns.length = kept;
    this.#ends.length = kept;
    this.#messages.length = this.#ends.at(-1) ?? 0;
    for (const turn of turns.slice(kept)) {
      // A turn that was changed in place would go unseen.
      for (const event of Object.freeze(turn.events)) Object.freeze(event);
      this.#turns.push(Object.freeze(turn));
      this.#ends.push(this.#messages.push(...messagesOf(turn)));
    }
    return this.#messages;
  }
}
