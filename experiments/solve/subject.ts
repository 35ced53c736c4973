import { basename } from "node:path";
import { environmentInPlace } from "../../harness/sandbox/backends/local.ts";
import { openSandboxes } from "../../harness/sandbox/provider.ts";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { suggest } from "../../util/text.ts";
import { loadBenchmark, openTask, type Task, taskFolder } from "../benchmarks/benchmark.ts";
import type { TaskBase } from "../benchmarks/task.ts";
import type { Services } from "../cohort/services.ts";
import type { Grid } from "../grid/load.ts";
import { allScripted, settingsInUse } from "../sweep/models.ts";

/** What one episode works on: the user's folder, or a benchmark's task. */
export interface SolveTarget {
  benchmark: string;
  format: string;
  task: TaskBase;
  /** Set where it is the user's own, which has no sandbox and no grader. */
  folder?: string;
  /** Throws a `UsageError` where no sandbox can run the task. */
  open(
    dir: string,
    signal: AbortSignal,
  ): Promise<Pick<Services, "openTask"> & { kind: string; close(): Promise<void> }>;
}

/** The system prompt speaks of a sandbox, and a model that believes it takes liberties. */
const IN_PLACE_NOTE =
  "Note: this is no sandbox. You are in the user's own folder on their machine, and nothing you change is undone. " +
  "Touch only what the task needs.";

export function folderSubject(folder: string, request: string): SolveTarget {
  const instruction = `${request}\n\n${IN_PLACE_NOTE}`;
  const environment = { env: {}, network: "public" as const, buildSeconds: 0 };
  const grade = () => Promise.reject(new Error("A folder has no grader."));
  return {
    benchmark: "folder",
    format: "folder",
    task: { name: basename(folder) || "root", hash: digest(instruction), kind: "terminal", instruction, environment },
    folder,
    open: async () => ({
      kind: "local",
      openTask: async () => ({ environment: environmentInPlace(folder), grade }),
      close: async () => {},
    }),
  };
}

/** A task that `ablate check` found broken can be chosen too, since that is one to debug. */
async function findTask(grid: Grid, id: string) {
  const entries = Object.entries(grid.settings.benchmarks);
  const named = entries.filter(([benchmark]) => id.startsWith(`${benchmark}/`));
  const names: string[] = [];
  const matches: { benchmark: string; format: string; task: Task }[] = [];
  for (const [benchmark, settings] of named.length > 0 ? named : entries) {
    const { tasks, refused } = await loadBenchmark(settings, grid.baseDir);
    const isMeant = ({ name }: { name: string }) => id === name || id === `${benchmark}/${name}`;
    const refusal = refused.find(isMeant);
    if (refusal) throw new UsageError(`--task ${id}: it cannot run here: ${refusal.reason}`);
    matches.push(...tasks.filter(isMeant).map((task) => ({ benchmark, format: settings.format, task })));
    for (const { name } of tasks) names.push(name);
  }
  const [match, ...more] = matches;
  if (!match) throw new UsageError(`--task ${id}: there is no such task. ${suggest(id, names)}`);
  if (more.length === 0) return match;
  const spelt = matches.map(({ benchmark, task }) => `${benchmark}/${task.name}`);
  throw new UsageError(`--task ${id}: several benchmarks have it. Write ${spelt.join(" or ")}.`);
}

export async function benchmarkSubject(grid: Grid, id: string): Promise<SolveTarget> {
  const found = await findTask(grid, id);
  const { task } = found;
  return {
    ...found,
    async open(dir, signal) {
      const provider = openSandboxes({
        settings: grid.settings.sandbox,
        baseDir: grid.baseDir,
        runId: digest(dir),
        allowLocal: allScripted(settingsInUse(grid).models),
        hidden: [dir, taskFolder(task) ?? []].flat(),
      });
      const kind = await provider.kindFor(task.environment).catch(async (error: unknown) => {
        await provider.close();
        throw error;
      });
      return { kind, openTask: () => openTask(task, provider, signal), close: () => provider.close() };
    },
  };
}
