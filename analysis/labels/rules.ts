import type { ToolLabel } from "../../harness/effects.ts";
import { dominantLabel, type Label, type Labeller, type Subject } from "./labeller.ts";
import type { FileWrite, ObservedOperation } from "./operations.ts";

const SCRATCH_LABELS: Record<FileWrite["purpose"], Label> = {
  run: "Reproduce",
  read: "Localize",
  edit: "Fix",
  keep: "Other",
};

const IN_TERMINAL_TASKS: Record<ToolLabel, Label> = {
  Localize: "Understand",
  Reproduce: "Verify",
  Fix: "Write",
  Verify: "Verify",
  Other: "Other",
};

function repairLabel(operation: ObservedOperation): Label {
  if (operation.kind === "write") return operation.scratch ? SCRATCH_LABELS[operation.purpose] : "Fix";
  if (operation.kind === "read") return operation.kept ? "Other" : "Localize";
  return ({ run: "Reproduce", test: "Verify", setup: "Other", housekeeping: "Other" } as const)[operation.kind];
}

function terminalLabel(operation: ObservedOperation, hasWritten: boolean): Label {
  const readsOrRuns = operation.kind === "read" || operation.kind === "run";
  if (!readsOrRuns && operation.kind !== "test") return "Write";
  // Before the first Write there is nothing to verify, so even a test run only explores the task.
  return hasWritten && (!readsOrRuns || operation.own) ? "Verify" : "Understand";
}

function terminalCallLabel(call: ObservedOperation[], hasWritten: boolean): Label {
  const labelOf = (some: ObservedOperation[]) => dominantLabel(some.map((each) => terminalLabel(each, hasWritten)));
  // `mkdir`, `rm` or `chmod` beside a check only prepares it.
  const runs = call.some(({ kind }) => kind === "run" || kind === "test");
  const main = labelOf(call.filter(({ kind }) => kind !== "housekeeping"));
  return runs && main === "Verify" ? main : labelOf(call);
}

/** The default labeller. It is free, and gives the same labels every time. */
export const rules = {
  name: "rules",
  label({ kind, operations, trajectory }: Subject): Label[][] {
    let hasWritten = false;
    return operations.map((calls, turn) => {
      const labels = calls.map((call, index) => {
        const declared = trajectory.turns[turn]?.calls[index]?.result?.label;
        // An edit tool writes reproductions too, which are no Fix with any other tool.
        if (kind === "repair") return declared && declared !== "Fix" ? declared : dominantLabel(call.map(repairLabel));
        const label = declared ? IN_TERMINAL_TASKS[declared] : terminalCallLabel(call, hasWritten);
        hasWritten ||= label === "Write";
        return label;
      });
      return kind === "repair" ? [dominantLabel(labels)] : labels;
    });
  },
} satisfies Labeller;
