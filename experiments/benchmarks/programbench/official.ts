import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { execute } from "../../../harness/sandbox/host.ts";
import { SandboxError } from "../../../harness/sandbox/sandbox.ts";
import { parseJson } from "../../../util/json.ts";
import type { ProgramBenchPackage } from "./package.ts";
import { evaluationSchema } from "./score.ts";
import type { ProgramBenchTask } from "./task.ts";

// Runs the `programbench` program, which starts containers of its own.

const OFFICIAL_CPUS = 10;
const DOWNLOAD_SECONDS = 3600;
/** The grader limits each of its own steps. */
const EVAL_SECONDS = 48 * 3600;
const LABEL = "ablate.grading";

/** The grader runs this in place of `docker`. The label lets us remove what an interrupted grading leaves. */
const ENGINE_SCRIPT = `#!/bin/sh
[ "$1" != run ] || { shift; set -- run $ABLATE_RUN_OPTIONS "$@"; }
exec "$ABLATE_ENGINE" "$@"
`;

/** Resolves to all that the program printed, whether or not it failed. */
async function run(argv: string[], logFile: string, options: Parameters<typeof execute>[1]): Promise<string> {
  await execute(["sh", "-c", 'exec "$@" >"$0" 2>&1', logFile, ...argv], options).catch(() => {});
  options?.signal?.throwIfAborted();
  return existsSync(logFile) ? readFileSync(logFile, "utf8") : "";
}

/**
 * The folder that holds `TASK/tests/BRANCH.tar.gz`. The package downloads those, except for its own example, whose
 * tests it carries as folders. `scratch` is an unused path.
 */
export async function fetchTests(installed: ProgramBenchPackage, name: string, branches: string[], scratch: string) {
  const archive = (root: string, branch: string) => join(root, name, "tests", `${branch}.tar.gz`);
  const carried = (branch: string) => join(installed.tasks, name, "tests", branch);
  mkdirSync(join(scratch, name, "tests"), { recursive: true });
  if (branches.every((branch) => existsSync(carried(branch)))) {
    const { create } = await import("tar");
    for (const branch of branches)
      await create({ cwd: carried(branch), file: archive(scratch, branch), gzip: true }, ["."]);
    return scratch;
  }
  const log = await run([installed.program, "blob", "sync", name], join(scratch, "log"), { seconds: DOWNLOAD_SECONDS });
  const folder = /^Blobs cached at (.+)$/m.exec(log)?.[1];
  const missing = branches.find((branch) => !folder || !existsSync(archive(dirname(folder), branch)));
  if (folder && !missing) return dirname(folder);
  const cause = folder ? `${folder} lacks the branch ${missing}.` : log.trim().split("\n").slice(-3).join(" ");
  throw new SandboxError(`\`programbench blob sync ${name}\` did not get the task's tests. ${cause}`);
}

async function removeLeftovers(engine: string, label: string): Promise<void> {
  for (const [list, remove] of [
    ["ps", "rm"],
    ["images", "rmi"],
  ] as const) {
    const ids = (await execute([engine, list, "--quiet", "--all", "--filter", `label=${label}`])).match(/\S+/g);
    if (ids) await execute([engine, remove, "--force", ...ids]);
  }
}

export interface OfficialGrader {
  program: string;
  engine: string;
  task: ProgramBenchTask;
  /** From `fetchTests`. */
  tests: string;
}

/** Runs `programbench eval` on one submission. It gives no evaluation where it crashed. `folder` is an unused path. */
export async function evaluate(grader: OfficialGrader, archive: Buffer, folder: string, signal?: AbortSignal) {
  const { program, engine, task, tests } = grader;
  const { imageOrg, imageTag, network, cpus = Math.min(OFFICIAL_CPUS, availableParallelism()) } = task.grading;
  const [submissions, label] = [join(folder, "submissions"), `${LABEL}=${randomUUID()}`];
  const env = {
    ...process.env,
    PROGRAMBENCH_DOCKER_EXECUTABLE: join(folder, "engine"),
    PROGRAMBENCH_DOCKER_ORG: imageOrg,
    PROGRAMBENCH_BLOB_DIR: tests,
    ABLATE_ENGINE: engine,
    ABLATE_RUN_OPTIONS: `--label ${label}${network === "none" ? " --network none" : ""}`,
  };
  try {
    mkdirSync(join(submissions, task.name), { recursive: true });
    writeFileSync(join(submissions, task.name, "submission.tar.gz"), archive);
    writeFileSync(env.PROGRAMBENCH_DOCKER_EXECUTABLE, ENGINE_SCRIPT, { mode: 0o755 });
    const argv = [program, "eval", submissions, "--image-tag", imageTag, "--docker-cpus", String(cpus)];
    const log = await run(argv, join(folder, "log"), { env, signal, seconds: EVAL_SECONDS });
    const file = join(submissions, task.name, `${task.name}.eval.json`);
    const written = existsSync(file) ? parseJson(readFileSync(file, "utf8")) : undefined;
    return { log, evaluation: evaluationSchema.safeParse(written).data };
  } finally {
    await removeLeftovers(engine, label).catch(() => {});
    rmSync(folder, { recursive: true, force: true });
  }
}
