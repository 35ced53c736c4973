import type { Row } from "../../experiments/journal/row.ts";
import type { Kind, Label } from "../labels/labeller.ts";
import type { Activity } from "./activity.ts";
import type { RecallUse } from "./recall.ts";
import type { FailureStage, Termination } from "./stages.ts";

export interface TrajectoryAnalysis {
  kind: Kind;
  /** `rules`, or the judge's name. */
  labeller: string;
  /** One for each turn. A terminal turn takes the dominant label of its calls. */
  labels: Label[];
  /** For each turn, the units that are counted: its own label (repair), or one for each call (terminal). */
  units: Label[][];
  /** Null without a verdict. */
  termination: Termination | null;
  /** Null unless it is an unresolved repair with a reference patch. */
  failure: FailureStage | null;
  activity: Activity;
  /** The agent's requests whose size is known, and their input tokens. Summary and routing calls are left out. */
  context: { requests: number; tokens: number };
  recall: RecallUse;
}

export interface EpisodeAnalysis extends TrajectoryAnalysis {
  row: Row;
}

/** Without `labels`, which follow from `units` and would take a third of the memory of a large run's report. */
export type Compact<T extends TrajectoryAnalysis> = Omit<T, "labels">;
