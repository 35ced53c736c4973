#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { Command, CommanderError } from "commander";
import { codeOf, Failure, fileProblem, messageOf, UsageError } from "../util/errors.ts";
import { version } from "../util/package.ts";
import check from "./commands/check.ts";
import compare from "./commands/compare.ts";
import exportCommand from "./commands/export.ts";
import fit from "./commands/fit.ts";
import grade from "./commands/grade.ts";
import importCommand from "./commands/import.ts";
import init from "./commands/init.ts";
import label from "./commands/label.ts";
import plan from "./commands/plan.ts";
import proxy from "./commands/proxy.ts";
import report from "./commands/report.ts";
import results from "./commands/results.ts";
import run from "./commands/run.ts";
import solve from "./commands/solve.ts";
import status from "./commands/status.ts";
import tasks from "./commands/tasks.ts";
import view from "./commands/view.ts";
import worker from "./commands/worker.ts";
import { provideBundledEntries } from "./entries.ts";

// Node 20 optimises functions so early that compiling them takes a quarter of a run's CPU. Later versions lack the flag.
if (process.versions.node.startsWith("20.")) setFlagsFromString("--interrupt-budget=1000000");
provideBundledEntries();

const program = new Command("ablate")
  .description("Find out which parts of a coding agent's harness matter.")
  .version(version)
  .showSuggestionAfterError()
  .exitOverride();

// Each file in commands/ declares flags and imports its code only when it runs, which keeps the start quick.
// --help lists the commands in this order.
for (const add of [init, plan, check, run, status, results, compare, label, report, view]) add(program);
for (const add of [tasks, grade, importCommand, exportCommand, solve, proxy, fit, worker]) add(program);
// Loading the formats would slow every start, and only the help needs their names.
if (process.argv.some((word) => ["help", "--help", "-h"].includes(word))) {
  (await import("./format-help.ts")).addFormatHelp(program);
}

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error) => {
  if (codeOf(error) !== "EPIPE") throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    const expected = error instanceof Failure || codeOf(error) !== undefined;
    console.error(expected ? `error: ${fileProblem(error) ?? messageOf(error)}` : error);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
