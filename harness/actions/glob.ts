import { type Context, createContext, runInContext } from "node:vm";
import picomatch from "picomatch";
import { z } from "zod";
import { isRecord } from "../../util/json.ts";
import { ToolError } from "./operation.ts";
import { fromRaw, type RawPath } from "./script.ts";
import { inThread, type ThreadTask } from "./thread.ts";

export const globPattern = z.string().max(1000);

const OPTIONS = { dot: true, posix: true, flags: "s", windows: false };

/** How long a glob may hold up other episodes. One that needs more starts again in a thread. */
const IN_PLACE_MS = 50;

const SLOW_MATCH: ThreadTask = {
  library: "picomatch",
  source: `(picomatch, { glob, options, names }) => {
    const matches = picomatch(glob, options);
    return names.map((name) => matches(name));
  }`,
  seconds: 5,
  failureMessage: "The glob takes too long to match. Use fewer wildcards.",
};

/** The paths that a glob matches. Wildcards match a leading dot too. */
export async function matching(pattern: string, paths: RawPath[], signal?: AbortSignal): Promise<RawPath[]> {
  // Picomatch would read these as parts of a regular expression, but in a file's name they are themselves.
  const glob = pattern.replace(/\\.|[()|+"]/g, (text) => (text.length > 1 ? text : `\\${text}`));
  const names = paths.map(fromRaw);
  const matched =
    ifQuick(() => {
      const matches = picomatch(glob, OPTIONS);
      return names.map((name) => matches(name));
    }) ?? (await inThread<boolean[]>(SLOW_MATCH, { glob, options: OPTIONS, names }, signal));
  return paths.filter((_, at) => matched[at]);
}

let context: Context | undefined;

/** A glob can backtrack without end, and only `vm` can stop a regular expression that is running. */
function ifQuick<T>(work: () => T): T | undefined {
  context ??= createContext();
  context.work = work;
  try {
    return runInContext("work()", context, { timeout: IN_PLACE_MS });
  } catch (error) {
    if (isRecord(error) && error.code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw new ToolError("The glob is not valid.");
  } finally {
    context.work = undefined;
  }
}
