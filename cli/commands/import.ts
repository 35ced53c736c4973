import { type Command, Option } from "commander";
import { plural } from "../../util/text.ts";
import { commaList, repeated } from "../options.ts";
import { formatTable, plain, printJson } from "../output.ts";

export default (program: Command) => {
  program
    .command("import")
    .description("Make a run from other tools' trajectories and results, or from a table")
    .argument("<paths...>", "files or folders; each file's format is told by its content")
    .requiredOption("--out <dir>", "the new run folder")
    .option("--dataset <rows>", "the tasks, whose reference patches give the failure stages")
    .option("--format <format>", "the tasks' benchmark format, or a file such as ./mine.ts")
    .option("--compare <column=baseline>", "a family of tests for the report; may be repeated", repeated)
    .option("--axes <columns>", "further columns of a table that tell configs apart", commaList)
    .option("--as-trials", "pool several runs of one agent and model as trials of one config")
    .option("--reward <name>", "which of an episode's named rewards counts (default: `reward`, or else the lowest)")
    .option("--errors-as-failures", "score errors as unresolved, as most leaderboards do")
    .option("--benchmark <name>", "override the benchmark's name")
    .option("--model <name>", "override the model's name")
    .addOption(new Option("--kind <kind>", "which labels apply").choices(["repair", "terminal"]))
    .option("--json", "print the summary as JSON")
    .action(async (paths: string[], options) => {
      const { importRun } = await import("../../experiments/exchange/import.ts");
      const { openRun } = await import("../../experiments/results/open.ts");
      const { summarizeConfigs } = await import("../../analysis/compare/summary.ts");
      const { percent } = await import("../../analysis/compare/format.ts");
      const { nameOf } = await import("../progress.ts");
      const summary = await importRun(paths, options.out, options);
      const configs = summarizeConfigs(openRun(options.out));
      if (options.json) return printJson({ ...summary, configs });
      for (const note of summary.notes) console.error(plain(note));
      const rows = configs.map(({ config, scored, planned, success, scripted }) => [
        config.benchmark,
        nameOf({ model: config.model, scripted }),
        config.label,
        scored,
        planned - scored,
        percent(success),
      ]);
      console.log(formatTable(["benchmark", "model", "config", "scored", "missing", "resolved"], rows));
      const trajectories = plural(summary.trajectories, "trajectory", "trajectories");
      console.error(`Imported ${plural(summary.episodes, "episode")} with ${trajectories} into ${options.out}`);
    });
};
