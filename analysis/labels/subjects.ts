import type { Row } from "../../experiments/journal/row.ts";
import type { Run, Trajectory, Turn } from "../../experiments/journal/run.ts";
import { recordedCohorts } from "../../experiments/results/cohorts.ts";
import type { ToolLabel } from "../../harness/effects.ts";
import { patchWrites } from "./commands.ts";
import type { Kind, Subject } from "./labeller.ts";
import { type ObservedOperation, samePath } from "./operations.ts";
import { changesOf } from "./patches.ts";
import { callOperations, pathOf } from "./tools.ts";
import { KnownFiles } from "./workspace.ts";

type Call = Turn["calls"][number];

const DECLARED = {
  Localize: { kind: "read" },
  Reproduce: { kind: "run", own: true },
  Verify: { kind: "test" },
  Other: { kind: "housekeeping" },
} as const;

/** What a tool's declared label means. An edit's files come from its arguments, or else from the turn's diff. */
function declaredOperations(label: ToolLabel, call: Call, turn: Turn, workspace: KnownFiles): ObservedOperation[] {
  // Read under any label, since that is how `workspace` learns of the files that the call names.
  const writes = callOperations(call, workspace).filter(({ kind }) => kind === "write");
  if (label !== "Fix") return [DECLARED[label]];
  if (writes.length > 0) return writes;
  const path = pathOf(call);
  // Where no call names its file, the whole diff is the first one's, or each further call would count as a re-patch.
  const first = turn.calls.find(({ result }) => result?.label === "Fix" && !result.failed && !result.denied);
  if (path === undefined) return patchWrites((call === first && turn.diff?.()) || "", workspace);
  const file = workspace.resolve(path);
  const [, change] = [...(changesOf(turn.diff?.() ?? "") ?? [])].find(([each]) => samePath(each, file)) ?? [];
  return [workspace.patch(path, change)];
}

function operationsOf(call: Call, turn: Turn, workspace: KnownFiles): ObservedOperation[] {
  const label = call.result?.label;
  const nested = (call.nested ?? []).flatMap(({ turns }) => turns);
  const bySubagents = nested.flatMap((inner) => inner.calls.flatMap((each) => operationsOf(each, inner, workspace)));
  if (bySubagents.length > 0 && (!label || bySubagents.some(({ kind }) => kind === "write"))) return bySubagents;
  const operations = label ? declaredOperations(label, call, turn, workspace) : callOperations(call, workspace);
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
