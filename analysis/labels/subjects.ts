import type { Row } from "../../experiments/journal/row.ts";
import type { Run, Trajectory, Turn } from "../../experiments/journal/run.ts";
import { recordedCohorts } from "../../experiments/results/cohorts.ts";
import type { ToolLabel } from "../../harness/effects.ts";
import { patchWrites } from "./commands.ts";
import type { Kind, Subject } from "./labeller.ts";
import type { ObservedOperation } from "./operations.ts";
import { changesOf } from "./patches.ts";
import { callOperations } from "./tools.ts";
import { KnownFiles } from "./workspace.ts";

type Call = Turn["calls"][number];

const DECLARED = {
  Localize: { kind: "read" },
  Reproduce: { kind: "run", own: true },
  Verify: { kind: "test" },
  Other: { kind: "housekeeping" },
} as const;

/** What a tool's declared label means. An edit's files come from its arguments, or else from the turn's diff. */
function declaredOperations(
  label: ToolLabel,
  inferred: ObservedOperation[],
  turn: Turn,
  workspace: KnownFiles,
): ObservedOperation[] {
  if (label !== "Fix") return [DECLARED[label]];
  const writes = inferred.filter(({ kind }) => kind === "write");
  return writes.length > 0 ? writes : patchWrites(turn.diff?.() ?? "", workspace);
}

function operationsOf(call: Call, turn: Turn, workspace: KnownFiles): ObservedOperation[] {
  const label = call.result?.label;
  const nested = (call.nested ?? []).flatMap(({ turns }) => turns);
  const bySubagents = nested.flatMap((inner) => inner.calls.flatMap((each) => operationsOf(each, inner, workspace)));
  if (bySubagents.length > 0 && (!label || bySubagents.some(({ kind }) => kind === "write"))) return bySubagents;
  const inferred = callOperations(call, workspace);
  const operations = label ? declaredOperations(label, inferred, turn, workspace) : inferred;
  // A script's exit status is that of its last command, and says nothing of the writes before it.
  const undone =
    call.result?.denied || (label && call.result?.failed)
      ? operations
      : call.result?.failed
        ? operations.slice(-1)
        : [];
  for (const operation of undone) if (operation.kind === "write") operation.failed = true;
  return operations;
}

export function subjectOf(trajectory: Trajectory, kind: Kind): Subject {
  // The agent's patch may create its scratch files too, so only those that it changes are surely the repository's.
  const changed = [...(changesOf(trajectory.grade?.patch ?? "") ?? [])].filter(([, { created }]) => !created);
  const reference = changesOf(trajectory.referencePatch ?? "")?.keys() ?? [];
  const workspace = new KnownFiles(kind, [...reference, ...changed.map(([file]) => file)]);
  const operations = trajectory.turns.map((turn) => turn.calls.map((call) => operationsOf(call, turn, workspace)));
  return { kind, trajectory, operations };
}

export function* subjectsOf(run: Run): Generator<{ row: Row; subject: Subject }> {
  for (const { kind, episodes } of recordedCohorts(run)) {
    for (const { row, trajectory } of episodes) yield { row, subject: subjectOf(trajectory, kind) };
  }
}
