import { join } from "node:path";
import { HISTORY_FORMAT } from "../experiments/benchmarks/registry.ts";
import { DROP_REASONS, type DropReason } from "../experiments/history/candidate.ts";
import { type CommitRecord, LOG_FILE } from "../experiments/history/commit-log.ts";
import {
  type HistoryOptions,
  type HistoryReport,
  makeTasks,
  testsNeverWorked,
  testsWorked,
} from "../experiments/history/make-tasks.ts";
import type { TaskSettings } from "../experiments/history/task-folder.ts";
import type { InstructionWriter } from "../experiments/history/writer.ts";
import type { KeyPath } from "../harness/config/issues.ts";
import { checkSettings } from "../harness/config/yaml.ts";
import { sandboxSchema } from "../harness/sandbox/settings.ts";
import { groupBy } from "../util/collections.ts";
import { Failure, UsageError } from "../util/errors.ts";
import { plural } from "../util/text.ts";
import { stopSignal } from "./interrupt.ts";
import { formatTable, plain, printJson } from "./output.ts";

interface TasksOptions extends TaskSettings, Pick<HistoryOptions, "out" | "since" | "limit" | "concurrency"> {
  writer?: string;
  models?: string;
  sandbox: string;
  json?: boolean;
}

const FLAG_MEANINGS: Record<string, string> = {
  gives_fix_away: "the instruction gives the fix away",
  omits_new_name: "the tests use a new name that the instruction does not give",
};

/** Commits that needed no test run pass too quickly to read, so only every so many are shown. */
const PROGRESS_EVERY = 200;
const LOG_LINES = 15;

const reasonOf = ({ reason = "" }: CommitRecord) => DROP_REASONS[reason as DropReason] ?? reason;

const showProgress: HistoryOptions["onRecord"] = (record, { done, total, kept }) => {
  const { commit, subject, status, flags = [] } = record;
  const place = `[${done}/${total}, ${kept} kept]`;
  const result = status === "kept" ? ["kept", ...flags].join(", ") : `${status}: ${reasonOf(record)}`;
  if (testsWorked(record) || testsNeverWorked(record))
    console.error(plain(`${place} ${commit.slice(0, 10)} ${subject.slice(0, 50)}: ${result}`));
  else if (done % PROGRESS_EVERY === 0) console.error(place);
};

function checkFlags({ test, writer, models, timeout, sandbox }: TasksOptions): void {
  if (!test.trim()) throw new UsageError('--test is empty. Give a command such as "pytest {tests}".');
  const misspelt = /(?<!\$)\{(?!tests\})\s*(tests?|files?|test_files)\s*\}|\$\{tests\}|\{\{tests\}\}/i.exec(test);
  if (misspelt) throw new UsageError(`--test: write {tests} in place of ${misspelt[0]}.`);
  if (Boolean(writer) !== Boolean(models))
    throw new UsageError("A writer needs both --writer MODEL and --models FILE, such as a grid.");
  if (timeout <= 0) throw new UsageError("--timeout must be above zero.");
  if (sandbox.trim().toLowerCase() === "local")
    throw new UsageError("--sandbox local isolates nothing, and the repository's code runs only in a sandbox.");
}

function summary({ records, total, isShallow }: HistoryReport, out: string, writer?: InstructionWriter): string {
  const kept = records.filter(({ status }) => status === "kept");
  const others = records.filter(({ status }) => status !== "kept");
  const label = (record: CommitRecord) =>
    record.status === "error" ? "an error; the same command tries it again" : reasonOf(record);
  const rows = Array.from(groupBy(others, label), ([reason, group]) => [group.length, reason] as [number, string]);
  const lines = [`Kept ${kept.length} of ${plural(records.length, "commit")} as tasks in ${out}.`];
  if (records.length < total) lines.push(`${plural(total - records.length, "other commit")} not looked at.`);
  if (isShallow) lines.push("This is a shallow clone. `git fetch --unshallow` gets the rest of its history.");
  if (rows.length > 0)
    lines.push(
      "",
      formatTable(
        ["commits", "dropped because"],
        rows.sort(([a], [b]) => b - a),
      ),
    );
  lines.push("", `${join(out, LOG_FILE)} has each commit's reason, and the end of its log.`);
  for (const [flag, meaning] of Object.entries(FLAG_MEANINGS)) {
    const names = kept.filter(({ flags }) => flags?.includes(flag)).map(({ task }) => task);
    if (names.length > 0) lines.push(`Flagged ${flag} (${meaning}): ${names.join(", ")}`);
  }
  if (writer) {
    const { calls, tokens, costUsd } = writer.spent;
    const cost = costUsd === null ? "unpriced" : `$${costUsd.toFixed(4)}`;
    lines.push(
      `The model ${writer.model} wrote the instructions: ${plural(calls, "call")}, ${plural(tokens, "token")}, ${cost}.`,
    );
  }
  return plain(lines.join("\n"));
}

function whyNoTasks({ records, total }: HistoryReport): string {
  const failed = records.filter(testsNeverWorked);
  if (records.some(({ reason }) => reason === "passes_on_exit")) {
    return 'Code that only exits would pass these tests. Give a --test that ends by printing a count, such as "12 passed".';
  }
  if (records.some(testsWorked)) return "No commit has tests that fail before it and pass after it.";
  const [newest] = failed;
  if (!newest) return `None of ${plural(records.length, "commit")} changes both code and a test file.`;
  const tail = (newest.log ?? reasonOf(newest)).split("\n").filter(Boolean).slice(-LOG_LINES);
  const what = failed.every(({ status }) => status === "error")
    ? "Each try ended in an error"
    : "The test command never worked";
  return [
    `${what}, on ${plural(failed.length, "commit")}. For ${newest.commit.slice(0, 10)}:`,
    ...tail.map((line) => `  | ${line.slice(0, 200)}`),
    "Check --test, --setup and --image. The tests run in a sandbox with no network.",
    ...(records.length < total ? ["If they are right, run the same command again to try older commits."] : []),
  ].join("\n");
}

/** `ablate tasks`. */
export async function tasks(repository: string, options: TasksOptions): Promise<void> {
  checkFlags(options);
  const { out, models, image } = options;
  const flagOf = ([key]: KeyPath) => (key === "image" ? "--image" : "--sandbox");
  const sandbox = checkSettings({ kind: options.sandbox, ...(image && { image }) }, sandboxSchema, [], flagOf).value;
  const writer =
    options.writer && models
      ? await (await import("../experiments/history/writer.ts")).openWriter(models, options.writer)
      : undefined;
  const report = await makeTasks({
    ...options,
    repository,
    sandbox,
    writer,
    signal: stopSignal(),
    onRecord: showProgress,
  });
  if (options.json) printJson({ commits: report.records, writer: writer && { model: writer.model, ...writer.spent } });
  else console.log(summary(report, out, writer));
  if (!report.records.some(({ status }) => status === "kept")) throw new Failure(plain(whyNoTasks(report)));
  console.error(
    `To use them, put this under a grid's benchmarks:\n  mine: { format: ${HISTORY_FORMAT}, path: ${JSON.stringify(out)} }`,
  );
}
