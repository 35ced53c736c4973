import { type Command, Option } from "commander";
import { commaList, duration, gigabytes, positiveInteger, positiveNumber, repeated } from "../options.ts";
import type { RunFlags } from "../run.ts";

const budget = (text: string) => (text.trim().toLowerCase() === "off" ? "off" : positiveNumber(text));

export default (program: Command) => {
  program
    .command("run")
    .description("Run a grid, or resume it")
    .argument("<grid>", "the grid's YAML file")
    .requiredOption("--out <dir>", "the run's folder")
    .option("--concurrency <n>", "the most live sandboxes (default: 4 for each core, up to 32)", positiveInteger)
    .option("--budget <usd>", "a hard cap on the run's spend, which holds until another is given, or off", budget)
    .option("--keep-checkpoints <gb>", "disk for finished cohorts' checkpoints (default: 10)", gigabytes)
    .option("--max-wait <duration>", "how long to wait out an outage (default: 6h)", duration)
    .option("--no-share", "start every arm on its own")
    .option("--tasks <names>", "only these tasks; * matches any text", commaList)
    .option("--limit <n>", "only the first tasks of each benchmark", positiveInteger)
    .addOption(
      new Option("--sample <n>", "only a seeded random sample of each benchmark's tasks, as a pilot")
        .argParser(positiveInteger)
        .conflicts("limit"),
    )
    .option("--set <key=value>", "override a setting, such as defaults.window=32k", repeated)
    .option("--accept-changes", "run afresh whatever a changed task, prompt or setting affects")
    .addOption(new Option("--queue <url>", "run on the workers of this Redis server").conflicts("concurrency"))
    .option("--lease <duration>", "how long a worker may be silent before its cohorts move (default: 60s)", duration)
    .option("--no-report", "write no report at the end")
    .option("--json", "print how far the run got as JSON")
    .action(async (file: string, options: RunFlags) => (await import("../run.ts")).run(file, options));
};
