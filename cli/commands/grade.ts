import { type Command, Option } from "commander";
import type { GradeOptions } from "../grade.ts";
import { positiveInteger } from "../options.ts";

export default (program: Command) => {
  program
    .command("grade")
    .description("Regrade a run without its agents, or grade any tool's patches or logs")
    .argument("[source]", "a run folder, or a predictions file")
    .option("--dataset <rows>", "the tasks: a JSON Lines, JSON or Parquet file, or a Hugging Face name")
    .option("--format <format>", "the dataset's benchmark format, or a file such as ./mine.ts")
    .option("--grid <file>", "for a run: the grid that says where its tasks are now")
    .option("--logs <dir>", "judge each DIR/<instance>/test_output.txt, and run nothing")
    .option("--rerun", "for a run's patches: run the tests again, rather than read their logs")
    .option("--dry-run", "for a run: show the verdicts that would change, and store nothing")
    .option("--out <dir>", "for predictions: where the logs go (default: beside the file)")
    .addOption(
      new Option("--sandbox <kind>", "the kind of sandbox (default: the run's, or auto)").choices([
        "auto",
        "docker",
        "podman",
        "apptainer",
        "bubblewrap",
        "local",
      ]),
    )
    .addOption(
      new Option("--network <access>", "the network of the tests (default: public)").choices(["public", "none"]),
    )
    .option("--image <name>", "replaces the official images; {id} stands for the instance")
    .option("--concurrency <n>", "tasks graded at once", positiveInteger, 4)
    .option("--json", "print JSON")
    .action(async (source: string | undefined, options: GradeOptions) =>
      (await import("../grade.ts")).grade(source, options),
    );
};
