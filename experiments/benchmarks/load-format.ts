import { z } from "zod";
import { misspeltField } from "../../harness/config/fields.ts";
import { explainIssues, type KeyPath, showPath } from "../../harness/config/issues.ts";
import { loadUserFile, USER_FILE, type UserFile } from "../../harness/config/modules.ts";
import { UsageError } from "../../util/errors.ts";
import { digest, isRecord } from "../../util/json.ts";
import type { BenchmarkFormat } from "./format.ts";
import { BUILT_IN_FORMATS } from "./registry.ts";
import { type BenchmarkSettings, builtInFormat, optionsIn } from "./settings.ts";

const OPTIONAL_MEMBERS: (keyof BenchmarkFormat)[] = [
  "options",
  "checkPath",
  "defaultPath",
  "download",
  "logJudges",
  "readPredictions",
  "fromFlags",
  "referencePatches",
  "recognize",
  "results",
  "exportFiles",
];

export interface LoadedFormat {
  format: BenchmarkFormat;
  /** Set for a user's format. */
  file?: UserFile;
  /** Of that file and of all that it loads, whatever their names. */
  sourceHash?: string;
}

/** `name` is a built-in format's, or a user's file relative to `baseDir`. */
export async function loadFormat(name: string, baseDir: string): Promise<LoadedFormat> {
  const builtIn = builtInFormat(name);
  if (builtIn) return { format: builtIn };
  if (!USER_FILE.test(name)) {
    const names = Object.keys(BUILT_IN_FORMATS).join(", ");
    throw new UsageError(`There is no benchmark format "${name}". Name ${names} or a file such as ./mine.ts.`);
  }
  const file = await loadUserFile(name, baseDir);
  const format = file.default;
  if (!isRecord(format) || typeof format.load !== "function" || typeof format.open !== "function") {
    throw new UsageError(`${name}: its default export must be a benchmark format, with the functions load and open.`);
  }
  const misspelt = misspeltField(format, OPTIONAL_MEMBERS);
  if (misspelt) throw new UsageError(`${name}: ${misspelt}`);
  // Components and back ends export their options, so a format may too.
  if (file.exports.options) format.options ??= file.exports.options;
  return {
    format: format as unknown as BenchmarkFormat,
    file,
    sourceHash: digest(Object.values(file.hashes()).sort()),
  };
}

/** The format's own settings, checked by its schema. */
export function readOptions(format: BenchmarkFormat, settings: BenchmarkSettings): unknown {
  const declared = format.options ?? z.object({});
  // A misspelt option must not be dropped in silence.
  const schema = declared instanceof z.ZodObject && !declared.def.catchall ? declared.strict() : declared;
  const { data, error } = schema.safeParse(optionsIn(settings), { reportInput: true });
  const [problem] = error ? explainIssues(error.issues, schema) : [];
  if (problem) throw new UsageError(`${showPath(["options", ...problem.path])}: ${problem.message}`);
  const pathProblem = format.checkPath?.(settings.path, data);
  if (pathProblem) throw new UsageError(`path: ${pathProblem}`);
  return data;
}

/** The users' files that a grid's benchmarks name. A fault in one, or in its options, is reported at its place. */
export async function loadFormatFiles(
  benchmarks: Record<string, BenchmarkSettings>,
  baseDir: string,
  fail: (path: KeyPath, message: string) => never,
) {
  const files: UserFile[] = [];
  for (const [name, settings] of Object.entries(benchmarks)) {
    try {
      const { format, file } = await loadFormat(settings.format, baseDir);
      readOptions(format, settings);
      if (file) files.push(file);
    } catch (error) {
      if (error instanceof UsageError) fail(["benchmarks", name], error.message);
      throw error;
    }
  }
  return files;
}
