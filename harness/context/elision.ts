import type { ContextTools } from "../component.ts";
import { note, type Steps } from "../effects.ts";
import type { History, HistoryEvent } from "../history.ts";
import { asStubOf } from "./originals.ts";

export interface ElisionSettings {
  /** Observations longer than this many characters are bulky. */
  over: number;
  /** Whether a stub names the event, for `recall_event`. */
  recall: boolean;
}

function stub({ id, message: { text } }: HistoryEvent, recall: boolean): string {
  const lines = text.replace(/\n$/, "").split("\n").length;
  return `[output elided: ${lines} lines, ${text.length} characters${recall ? `; recall_event(id=${id}) returns it` : ""}]`;
}

/** One pass: every bulky observation in the middle becomes a one-line stub. */
export function* elide(history: History, tools: ContextTools, { over, recall }: ElisionSettings): Steps<History> {
  const middle = tools.middle(history);
  const bulky = (event: HistoryEvent) => !event.elided && event.message.text.length > over;
  const events = history.turns.slice(0, middle).flatMap((turn) => turn.events.filter(bulky).map(({ id }) => id));
  if (events.length === 0) return history;

  const shorten = (event: HistoryEvent) =>
    bulky(event)
      ? asStubOf(event, { id: event.id, elided: true, message: { ...event.message, text: stub(event, recall) } })
      : event;
  const turns = history.turns.map((turn, index) =>
    index < middle ? { ...turn, events: turn.events.map(shorten) } : turn,
  );
  const elided = { ...history, turns };
  yield* note({ kind: "elision", events, before: tools.size(history), after: tools.size(elided) });
  return elided;
}
