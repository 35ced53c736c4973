import type { Row } from "../../experiments/journal/row.ts";
import type { Trajectory } from "../../experiments/journal/run.ts";
import { isRecord, parseJson } from "../../util/json.ts";
import { type Kind, LABELS } from "../labels/labeller.ts";
import type { TrajectoryAnalysis } from "../trajectories/analysis.ts";
import { RECALL_TOOL, type RecallEvent } from "../trajectories/recall.ts";
import { FAILURES, TERMINATIONS } from "../trajectories/stages.ts";

const EXCERPT = 400;

export interface RecallCall extends RecallEvent {
  /** The start of what came back. */
  excerpt: string;
}

/** A trajectory's summary for the viewer's lists, small enough to keep for every episode. */
export interface EpisodeOutline {
  /** The labels of its turns, how it ended, and the stage at which it failed. */
  labels: string[];
  recalls: RecallCall[];
}

/** False where an episode's row already rules the label out, so that its journal need not be read. */
export function couldHave(label: string, { turns, resolved }: Row, kind: Kind): boolean {
  if (turns === 0) return false;
  if (Object.hasOwn(TERMINATIONS, label)) return resolved === (label === "resolved");
  if (Object.hasOwn(FAILURES, label)) return kind === "repair" && resolved === false;
  return LABELS[kind].some((each) => each === label);
}

function recalledText({ turns }: Trajectory, { turn, event }: RecallEvent): string {
  const call = turns[turn]?.calls.find(({ name, arguments: text }) => {
    const args = parseJson(text);
    return name === RECALL_TOOL && isRecord(args) && Number(args.id) === event;
  });
  return call?.result?.text ?? "";
}

export function outlineOf(
  trajectory: Trajectory,
  { units, termination, failure, recall }: TrajectoryAnalysis,
): EpisodeOutline {
  const stages = trajectory.turns.length > 0 ? [termination ?? [], failure ?? []].flat() : [];
  // A slice of a string keeps the whole of it in memory. A clone does not.
  return structuredClone({
    labels: [...new Set(units.flat()), ...stages],
    recalls: recall.events.map((event) => ({ ...event, excerpt: recalledText(trajectory, event).slice(0, EXCERPT) })),
  });
}
