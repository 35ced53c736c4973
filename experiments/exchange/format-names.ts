import type { BenchmarkFormat } from "../benchmarks/format.ts";
import { BUILT_IN_FORMATS } from "../benchmarks/registry.ts";
import { builtInFormat } from "../benchmarks/settings.ts";
import { TRAJECTORY_FORMATS } from "../trajectories/registry.ts";

// What help texts and error messages say of the formats.

/** The names of the built-in benchmark formats, or of those that have `member`. */
export const benchmarkFormatNames = (member: keyof BenchmarkFormat = "load") =>
  Object.keys(BUILT_IN_FORMATS).filter((name) => builtInFormat(name)?.[member]);

export const writableTrajectoryFormats = () =>
  [...TRAJECTORY_FORMATS].flatMap(([name, { writer }]) => (writer ? name : []));

export function whatImportReads(): string {
  const trajectories = Array.from(TRAJECTORY_FORMATS.values(), ({ title }) => title);
  const results = Object.values(BUILT_IN_FORMATS).flatMap((format) => format.results?.title ?? []);
  return `Import reads trajectories (${trajectories.join(", ")}), ${results.join(", ")}, and a table of outcomes named by its own path.`;
}
