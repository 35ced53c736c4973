import { type Command, Option } from "commander";
import type { RowFormat } from "../../experiments/exchange/rows.ts";
import { UsageError } from "../../util/errors.ts";
import { printJson } from "../output.ts";

export default (program: Command) => {
  program
    .command("results")
    .description("Print one row for each episode of a run")
    .argument("<dir>", "the run's folder")
    .addOption(
      new Option("--format <format>", "how to write the rows").choices(["jsonl", "csv", "arrow"]).default("jsonl"),
    )
    .addOption(new Option("--json", "print one JSON array").conflicts("format"))
    .action(async (dir: string, { format, json }: { format: RowFormat; json?: boolean }) => {
      if (format === "arrow" && process.stdout.isTTY) {
        throw new UsageError("Arrow is binary. Send it to a file, as in: > results.arrow");
      }
      const { openRun } = await import("../../experiments/results/open.ts");
      const { formatRows } = await import("../../experiments/exchange/rows.ts");
      const run = openRun(dir);
      if (json) printJson(run.episodes.map(({ row }) => row));
      else process.stdout.write(await formatRows(run, format));
    });
};
