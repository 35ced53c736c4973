import { join, parse } from "node:path";
import type { Command } from "commander";
import { plural } from "../../util/text.ts";
import { printJson } from "../output.ts";

export default (program: Command) => {
  program
    .command("export")
    .description("Write a run's episodes in another tool's format")
    .argument("<dir>", "the run folder")
    .requiredOption("--format <format>", "a trajectory format, a benchmark format, or a file such as ./mine.ts")
    .option("--out <dir>", "a new folder (default: DIR/export/FORMAT)")
    .option("--json", "list the files as JSON")
    .action(async (dir: string, options) => {
      const { exportRun } = await import("../../experiments/exchange/export.ts");
      const { openRun } = await import("../../experiments/results/open.ts");
      const { loadFormat } = await import("../../experiments/benchmarks/load-format.ts");
      const { USER_FILE } = await import("../../harness/config/modules.ts");
      const format = USER_FILE.test(options.format) ? (await loadFormat(options.format, ".")).format : options.format;
      const out = options.out ?? join(dir, "export", parse(options.format).name);
      const run = openRun(dir);
      const files = exportRun(run, format, out);
      if (options.json) printJson({ out, files });
      else console.log(out);
      const unscored = run.episodes.filter(({ row }) => row.status !== "scored" && row.status !== "skipped").length;
      const without = unscored > 0 ? ` The run has ${plural(unscored, "episode")} with no verdict.` : "";
      console.error(`Wrote ${plural(files.length, "file")}.${without}`);
      if (run.episodes.some(({ row }) => row.status === "skipped")) {
        console.error("Some arms stopped early, so configs hold different tasks. Compare them with `ablate compare`.");
      }
    });
};
