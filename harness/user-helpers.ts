import { z } from "zod";
import * as bash from "./actions/bash.ts";
import { checkArgument } from "./component-checks.ts";
import * as elision from "./context/elision.ts";
import * as summary from "./context/summary.ts";
import * as effects from "./effects.ts";
import { mustYield } from "./loop/user-steps.ts";

// The helpers as users' components get them: each checks how it is called.

const commandSchema = z.looseObject({ command: z.string() });
const noteSchema = z.looseObject({ kind: z.string() });

/** Runs a shell command under the arm's limits. */
export const runCommand = mustYield("runCommand", (...[args, arm, context]: Parameters<typeof bash.runCommand>) => {
  checkArgument("runCommand", commandSchema, args);
  if (!arm?.command_timeout || context?.secondsLeft === undefined) {
    throw new Error("runCommand takes three arguments: ({ command }, arm, context).");
  }
  return bash.runCommand(args, arm, context);
});

/** Leaves a note in the journal and the viewer. */
export const note = mustYield("note", (given: effects.Note) => {
  checkArgument("note", noteSchema, given);
  // It is written later. By then its data may have changed, and a value that JSON cannot hold would stop the run.
  return effects.note(JSON.parse(JSON.stringify(given)));
});

/** Adds an amount to a column of the episode's row. */
export const metric = mustYield("metric", effects.metric);
/** Runs pieces side by side, so that their effects are performed at once. */
export const together = mustYield("together", effects.together);
export const perform = mustYield("perform", effects.perform);
export const elide = mustYield("elide", elision.elide);
export const summarize = mustYield("summarize", summary.summarize);
