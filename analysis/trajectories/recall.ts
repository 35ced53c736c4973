import { STEP_NOTE } from "../../experiments/benchmarks/task.ts";
import type { Trajectory } from "../../experiments/journal/run.ts";
import type { Label } from "../labels/labeller.ts";

export const RECALL_TOOL = "recall_event";

export interface RecallEvent {
  /** The turn that asked, from 0. */
  turn: number;
  event: number;
  /** What was recalled. Null where the id was unknown. */
  source: {
    /** Turns since the observation was made. */
    age: number;
    /** It was out of sight, so the recall showed the model something. */
    elided: boolean;
    tool: string;
    label: Label;
    characters: number;
  } | null;
}

export interface RecallUse {
  /** The episode had the tool. In a run's analysis: some episode of its config had it. */
  offered: boolean;
  /** Observations that were elided before some reply. With none, there was nothing to recall. */
  elided: number;
  events: RecallEvent[];
}

export function recallOf({ turns }: Trajectory, units: Label[][]): RecallUse {
  // Each call's result is an event, and they are numbered from 1 over the whole episode, or over each step of a multi-step task.
  const made = turns.flatMap(({ calls }, turn) =>
    calls.map((call, at) => ({ call, turn, label: units[turn]?.[at] ?? units[turn]?.[0] ?? "Other" })),
  );
  const events: RecallEvent[] = [];
  let elided = 0;
  let firstStubTurn = 0;
  let inStep = made;
  for (const [turn, { notes }] of turns.entries()) {
    for (const note of notes) {
      if (note.kind === "custom" && note.name === STEP_NOTE) inStep = made.filter((each) => each.turn >= turn);
      if (note.kind === "elision" || note.kind === "masked") {
        if (elided === 0) firstStubTurn = turn;
        elided += note.events.length;
      }
      if (note.kind !== "recall") continue;
      const from = note.turn === null ? undefined : inStep[note.event - 1];
      const source = from && {
        age: turn - from.turn,
        elided: note.elided === true,
        tool: from.call.name,
        label: from.label,
        characters: from.call.result?.text.length ?? 0,
      };
      events.push({ turn, event: note.event, source: source ?? null });
    }
  }
  // Under `recall: late`, the tool comes with the first stub.
  const hasTool = (turn: number) => turns[turn]?.request?.().tools.some(({ name }) => name === RECALL_TOOL);
  const offered = events.length > 0 || [...new Set([0, firstStubTurn])].some(hasTool);
  return { offered, elided, events };
}
