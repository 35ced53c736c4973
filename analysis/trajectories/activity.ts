import { isShellCall } from "../../harness/actions/shell-calls.ts";
import type { Subject } from "../labels/labeller.ts";
import { UNKNOWN_FILE } from "../labels/operations.ts";

/** Counts from one episode's calls. In a repair task, an edit is a write to a repository file. */
export interface Activity {
  calls: number;
  shellCalls: number;
  /** Of any file, scratch files included. A call that writes one file twice counts once. */
  writes: number;
  /** Writes that create or replace a whole file. */
  wholeWrites: number;
  edits: number;
  /** Edits of a file that an earlier call had edited. */
  repatches: number;
  /** In lines. Null where no edit's size can be read from its call. */
  largestEdit: number | null;
  editedFiles: string[];
}

export function activityOf({ trajectory, operations }: Subject): Activity {
  const calls = trajectory.turns.flatMap((turn) => turn.calls);
  const edited = new Set<string>();
  const counts = { writes: 0, wholeWrites: 0, edits: 0, repatches: 0 };
  let largestEdit: number | null = null;
  for (const call of operations.flat()) {
    const written = new Set<string>();
    for (const operation of call) {
      if (operation.kind !== "write" || operation.failed) continue;
      if (!operation.scratch && operation.lines !== null) largestEdit = Math.max(largestEdit ?? 0, operation.lines);
      if (written.has(operation.path)) continue;
      written.add(operation.path);
      counts.writes++;
      if (operation.whole) counts.wholeWrites++;
      if (operation.scratch) continue;
      counts.edits++;
      if (edited.has(operation.path) && operation.path !== UNKNOWN_FILE) counts.repatches++;
      edited.add(operation.path);
    }
  }
  const shellCalls = calls.filter(isShellCall).length;
  return { calls: calls.length, shellCalls, ...counts, largestEdit, editedFiles: [...edited] };
}
