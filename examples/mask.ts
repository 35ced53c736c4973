// Observation masking: only the latest turns keep their tool output.
import { type Arm, type Component, type HistoryEvent, metric } from "harness-ablation/harness";
import { z } from "zod";

export const options = z.object({ keep: z.int().min(1).default(10) });

// The id lets the agent ask for the output again, in a tier that offers recall_event.
const masked = (event: HistoryEvent): HistoryEvent => ({
  ...event,
  elided: true,
  message: { ...event.message, text: `[output omitted: event ${event.id}]` },
});

export default (_arm: Arm, { keep }: z.output<typeof options>): Component => ({
  *manage(history) {
    // What `manage` returns is kept, so each turn is masked once.
    const due = history.turns.slice(0, -keep).filter(({ events }) => events.some(({ elided }) => !elided));
    if (due.length === 0) return history;
    yield* metric("masked_turns", due.length);
    const turns = history.turns.map((turn) =>
      due.includes(turn) ? { ...turn, events: turn.events.map(masked) } : turn,
    );
    return { ...history, turns };
  },
});
