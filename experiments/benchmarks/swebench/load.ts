import { z } from "zod";
import type { EnvironmentSpec } from "../../../harness/sandbox/sandbox.ts";
import { parseJson } from "../../../util/json.ts";
import type { TaskDefinition, TaskSource } from "../format.ts";
import type { LoadedTasks } from "../task.ts";
import { PARSERS, REPOSITORIES } from "./parsers.ts";
import { instanceId, readRecords } from "./records.ts";
import { ACTIVATE, REPOSITORY } from "./testbed.ts";
import type { ExpectedTests } from "./verdict.ts";

const TEST_SECONDS = 1800;
const PULL_SECONDS = 3600;
const OFFICIAL_IMAGE = "swebench/sweb.eval.x86_64.{id}:latest";

type Source = TaskSource<{ image?: string; grading_network?: "public" | "none" }>;

export interface SweBenchTask extends TaskDefinition {
  baseCommit: string;
  /** A Python module that must import before the agent starts. */
  module?: string;
  tests: ExpectedTests;
  grader: { script: string; seconds: number; environment: EnvironmentSpec };
}

const testList = z.preprocess(
  (list) => (typeof list === "string" ? (parseJson(list) ?? list) : list),
  z.array(z.string()),
);

const rowSchema = z.object({
  instance_id: instanceId,
  repo: z.string(),
  base_commit: z.string(),
  problem_statement: z.string(),
  FAIL_TO_PASS: testList,
  PASS_TO_PASS: testList,
  patch: z.string().nullish(),
  eval_script: z.string().nullish(),
  log_parser: z.string().nullish(),
  eval_type: z.string().nullish(),
  image: z.string().nullish(),
});

export type InstanceRow = z.output<typeof rowSchema>;

export const readRows = (path: string) => readRecords(path, rowSchema);

const repositoryOf = (row: InstanceRow) => REPOSITORIES.find(({ repo }) => repo === row.repo);

/** What the row's log must show, or the reason that no log of it can be judged. */
export function expectedTests(row: InstanceRow): ExpectedTests | string {
  const parser = row.log_parser || repositoryOf(row)?.parser;
  if (!parser || !PARSERS.has(parser)) return `Not supported: the log parser ${parser ?? `of ${row.repo}`}.`;
  if (row.eval_type && row.eval_type !== "pass_and_fail") return `Not supported: the eval_type ${row.eval_type}.`;
  return { parser, failToPass: row.FAIL_TO_PASS, passToPass: row.PASS_TO_PASS };
}

function imageOf({ instance_id: id, image }: InstanceRow, template: string | undefined): string {
  // The official names spell `__` as `_1776_`.
  return (template || image || OFFICIAL_IMAGE).replaceAll("{id}", id.toLowerCase().replaceAll("__", "_1776_"));
}

/** The task, or the reason that it cannot be run. */
function toTask(row: InstanceRow, { options, timeoutMultiplier: scale }: Source): SweBenchTask | string {
  const tests = expectedTests(row);
  if (typeof tests === "string") return tests;
  if (!row.eval_script)
    return "The row has no eval_script. Use SWE-bench 5 rows, such as SWE-bench/SWE-bench_Verified.";
  const shared = {
    image: { name: imageOf(row, options.image) },
    workdir: REPOSITORY,
    buildSeconds: PULL_SECONDS,
  };
  return {
    name: row.instance_id,
    kind: "repair",
    instruction:
      `Resolve the issue below by changing the repository in ${REPOSITORY}. ` +
      `Its dependencies are installed, and there is no network.\n\n<issue>\n${row.problem_statement.trim()}\n</issue>`,
    referencePatch: row.patch || undefined,
    baseCommit: row.base_commit,
    module: repositoryOf(row)?.module,
    tests,
    environment: { ...shared, env: { LANG: "C.UTF-8" }, prelude: ACTIVATE, network: "none" },
    grader: {
      script: row.eval_script,
      seconds: TEST_SECONDS * scale,
      environment: {
        ...shared,
        env: {},
        network: options.grading_network ?? "public",
        buildSeconds: PULL_SECONDS * scale,
      },
    },
  };
}

export async function loadSweBench(source: Source): Promise<LoadedTasks<SweBenchTask>> {
  const loaded: LoadedTasks<SweBenchTask> = { tasks: [], refused: [] };
  for (const row of await readRows(source.path)) {
    const task = toTask(row, source);
    if (typeof task === "string") loaded.refused.push({ name: row.instance_id, reason: task });
    else loaded.tasks.push(task);
  }
  return loaded;
}
