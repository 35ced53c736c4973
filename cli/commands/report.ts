import type { Command } from "commander";
import type { ReportOptions } from "../../analysis/report/write.ts";
import { collectGarbageSooner, exposeGarbageCollector } from "../memory.ts";
import { printJson } from "../output.ts";
import { withTestOptions } from "../statistics-options.ts";

export default (program: Command) => {
  const command = program
    .command("report")
    .description("Write a run's findings as one HTML file, with figures and tables for a paper")
    .argument("<dir>", "the run's folder")
    .option("--out <path>", "an .html file, or a folder (default: report.html in the run's folder)")
    .option("--no-files", "skip the SVG, PNG, CSV, Markdown and LaTeX files")
    .option("--json", "print the paths as JSON");
  withTestOptions(command).action(async (dir: string, { json, ...options }: ReportOptions & { json?: boolean }) => {
    const { openRun } = await import("../../experiments/results/open.ts");
    const run = openRun(dir);
    const { writeReport } = await import("../../analysis/report/write.ts");
    collectGarbageSooner(run);
    exposeGarbageCollector();
    const written = await writeReport(run, options);
    if (json) return printJson(written);
    console.log(written.path);
    if (written.files) console.error(`Figures and tables are in ${written.files}`);
  });
};
