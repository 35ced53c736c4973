import { z } from "zod";
import { defineTool, type Tool } from "../component.ts";
import { note } from "../effects.ts";
import type { History } from "../history.ts";
import { originalText } from "./originals.ts";

export interface RecallStore {
  tool: Tool;
  /**
   * Stores the history's new observations. Call it before compacting, so that none is lost, and again after, so that
   * a recall can record whether its observation was elided.
   */
  observe(history: History): void;
}

const schema = z.strictObject({ id: z.int().describe("The id that the elided output's stub gives.") });

/** Keeps every observation, and offers `recall_event`. */
export function recallStore(): RecallStore {
  const stored = new Map<number, { text: string; turn: number }>();
  let current: History = { turns: [] };
  let nextTurn = 0;
  return {
    observe(history) {
      current = history;
      const start = history.turns.findLastIndex((turn) => turn.index < nextTurn) + 1;
      for (const { index, events } of history.turns.slice(start)) {
        for (const event of events) stored.set(event.id, { text: originalText(event), turn: index });
        nextTurn = index + 1;
      }
    },
    tool: defineTool({
      name: "recall_event",
      description: "Bring back, word for word, an earlier tool output that was elided to save space.",
      schema,
      readOnly: true,
      *run({ id }) {
        const event = stored.get(id);
        const visible = current.turns.some((turn) => turn.events.some((each) => each.id === id && !each.elided));
        yield* note({ kind: "recall", event: id, turn: event?.turn ?? null, elided: event ? !visible : null });
        if (event) return { text: event.text, failed: false };
        return { text: `No event has the id ${id}. Use an id from the stub of an elided output.`, failed: true };
      },
    }),
  };
}
