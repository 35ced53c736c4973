import type { History, HistoryEvent } from "../history.ts";

// A component may replace an output before the tier has seen it, and a recall must still return the output itself.

const originals = new WeakMap<HistoryEvent, string>();

export const originalText = (event: HistoryEvent) => originals.get(event) ?? event.message.text;

/** Records that `stub` stands for `event`, and returns it. */
export function asStubOf(event: HistoryEvent, stub: HistoryEvent): HistoryEvent {
  originals.set(stub, originalText(event));
  return stub;
}

/** Records the stubs that a `manage` made by itself. Returns the ids of the events that it was the first to elide. */
export function recordMasks(managed: History, given: History): number[] {
  const unchanged = new Set(given.turns);
  const stubs = managed.turns
    .flatMap((turn) => (unchanged.has(turn) ? [] : turn.events))
    .filter((event) => event.elided && !originals.has(event));
  if (stubs.length === 0) return [];
  const before = new Map(given.turns.flatMap(({ events }) => events.map((event) => [event.id, event])));
  return stubs.flatMap((stub) => {
    const event = before.get(stub.id);
    if (event) asStubOf(event, stub);
    return event && !event.elided ? stub.id : [];
  });
}
