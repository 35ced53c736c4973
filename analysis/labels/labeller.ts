import type { TaskEntry } from "../../experiments/journal/manifest.ts";
import type { Trajectory } from "../../experiments/journal/run.ts";
import type { ObservedOperation } from "./operations.ts";

export type Kind = TaskEntry["kind"];

/** A repair task is labelled by turn, and a terminal task by tool call. */
export const LABELS = {
  repair: ["Localize", "Reproduce", "Fix", "Verify", "Other"],
  terminal: ["Understand", "Write", "Verify", "Other"],
} as const;

export type Label = (typeof LABELS)[Kind][number];

/** An episode to be labelled. */
export interface Subject {
  kind: Kind;
  trajectory: Trajectory;
  /** What each call of each turn did, as the rules read it. */
  operations: ObservedOperation[][][];
}

export interface Labeller {
  name: string;
  /** For each turn, one label (repair) or one for each call (terminal). Undefined where it cannot label them all. */
  label(subject: Subject): Label[][] | undefined;
  /** Whether an edit in the right place was wrong, or went unchecked. */
  refine?(subject: Subject): "patch" | "verification" | undefined;
}

const PRECEDENCE: Label[] = ["Fix", "Write", "Verify", "Reproduce", "Localize", "Understand"];

/** The label of something that does several things: changing outranks running, and running outranks reading. */
export function dominantLabel(labels: Label[]): Label {
  if (labels.length === 1) return labels[0] as Label;
  return PRECEDENCE.find((label) => labels.includes(label)) ?? "Other";
}
