import type { Command } from "commander";
import { DEFAULT_DATASET_FORMAT, HISTORY_FORMAT } from "../experiments/benchmarks/registry.ts";
import {
  benchmarkFormatNames,
  whatImportReads,
  writableTrajectoryFormats,
} from "../experiments/exchange/format-names.ts";

/** Lists the built-in formats in the help of each command that takes or writes one. */
export function addFormatHelp(program: Command): void {
  const ofDataset = `Benchmark formats: ${benchmarkFormatNames().join(", ")}. The default is ${DEFAULT_DATASET_FORMAT}.`;
  const paragraphs: Record<string, string[]> = {
    tasks: [`The tasks are written in the format ${HISTORY_FORMAT}.`],
    grade: [ofDataset],
    import: [whatImportReads(), ofDataset],
    export: [
      `Trajectory formats: ${writableTrajectoryFormats().join(", ")}.`,
      `Benchmark formats: ${benchmarkFormatNames("exportFiles").join(", ")}.`,
    ],
  };
  for (const command of program.commands) {
    const lines = paragraphs[command.name()];
    if (lines) command.addHelpText("after", `\n${command.createHelp().boxWrap(lines.join("\n"), 80)}`);
  }
}
