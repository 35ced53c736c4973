import { type Command, Option } from "commander";
import { duration, positiveInteger } from "../options.ts";

export default (program: Command) => {
  program
    .command("tasks")
    .description("Turn a git history into tasks: commits whose tests fail before and pass after")
    .argument("<repo>", "the folder of a git clone")
    .requiredOption("--out <dir>", "where the tasks go; the same command resumes there")
    .requiredOption("--test <command>", "runs the tests; {tests} stands for the commit's test files")
    .option("--image <name>", "the container image to work in (default: this machine's programs, in a sandbox)")
    .option("--setup <command>", "installs the dependencies at each commit, with a network")
    .option("--since <date|commit>", "only commits from this date, or after this commit or tag")
    .option("--limit <n>", "stop at N tasks, newest first", positiveInteger)
    .option("--writer <model>", "have this model write each instruction as a bug report")
    .option("--models <file>", "a grid, or any YAML file whose models block has the writer")
    .addOption(new Option("--timeout <duration>", "for one run of the tests").argParser(duration).default(600, "10m"))
    .option("--sandbox <kind>", "auto, docker, podman, apptainer, bubblewrap or a file of your own", "auto")
    .option("--concurrency <n>", "commits tried at once", positiveInteger, 4)
    .option("--json", "print what became of each commit")
    .action(async (repo: string, options) => (await import("../tasks.ts")).tasks(repo, options));
};
