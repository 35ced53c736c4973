import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { Grade } from "../../harness/effects.ts";
import type { SandboxProvider } from "../../harness/sandbox/sandbox.ts";
import { Failure } from "../../util/errors.ts";
import { loadBenchmark, openTask } from "../benchmarks/benchmark.ts";
import { runStep, STEP_SECONDS, withSandbox } from "../benchmarks/commands.ts";
import { HISTORY_FORMAT } from "../benchmarks/registry.ts";
import { GraderError, type OpenTask } from "../benchmarks/task.ts";
import type { DropReason } from "./candidate.ts";
import { exitAtOnce } from "./early-exit.ts";
import { ARCHIVE, passedTestsIn, setupScript, type TestChecks, WORKDIR } from "./scripts.ts";
import { SETUP_SECONDS, type TaskFolder } from "./task-folder.ts";

const MAX_ARCHIVE_BYTES = 1 << 30;

export interface Rejection {
  reason: DropReason;
  log: string;
}

/** With no image to build on, what the setup command leaves in the working directory becomes the task's files. */
export async function setUpInPlace(folder: TaskFolder, setup: string, provider: SandboxProvider, signal: AbortSignal) {
  const files = join(folder.path, "environment");
  const spec = { files, workdir: WORKDIR, env: {}, network: "public", buildSeconds: SETUP_SECONDS } as const;
  const environment = await provider.prepare(spec, signal);
  await withSandbox(environment.start(randomUUID()), async (sandbox) => {
    await runStep(sandbox, "run the setup command", setupScript(setup), { timeoutSeconds: SETUP_SECONDS, signal });
    await runStep(sandbox, "pack the repository", `tar -czf /tmp/${ARCHIVE} .`, { signal });
    folder.write(`environment/${ARCHIVE}`, await sandbox.read(`/tmp/${ARCHIVE}`, MAX_ARCHIVE_BYTES));
  }).finally(() => environment.release());
}

/** The code that is graded: the parent's, the commit's, or the commit's made to exit as soon as it is loaded. */
type Code = "before" | "after" | "exiting";

/** Grades the task in one folder as a run would, with any version of its test script. */
class Grading {
  readonly #folder: TaskFolder;
  readonly #provider: SandboxProvider;
  readonly #signal: AbortSignal;
  /** All stay open, so that the task's image is built once. */
  readonly #opened: OpenTask[] = [];

  constructor(folder: TaskFolder, provider: SandboxProvider, signal: AbortSignal) {
    this.#folder = folder;
    this.#provider = provider;
    this.#signal = signal;
  }

  /** Without `checks`, the test script stays as it is. */
  async open(checks?: TestChecks) {
    if (checks) this.#folder.writeTestScript(checks);
    const { tasks, refused } = await loadBenchmark({ format: HISTORY_FORMAT, path: this.#folder.path }, ".");
    if (!tasks[0]) throw new Failure(refused[0]?.reason);
    const task = await openTask(tasks[0], this.#provider, this.#signal);
    this.#opened.push(task);
    return async (code: Code) => {
      const { resolved, log } = await this.#grade(task, code);
      return { resolved, log, passed: passedTestsIn(log) };
    };
  }

  async release(): Promise<void> {
    for (const task of this.#opened) await task.release();
  }

  #grade(task: OpenTask, code: Code): Promise<Pick<Grade, "resolved" | "log">> {
    const [home, signal] = [randomUUID(), this.#signal];
    return withSandbox(task.environment.start(home), async (sandbox) => {
      if (code !== "before") await task.solve(sandbox, signal);
      if (code === "exiting") await sandbox.run(exitAtOnce(this.#folder.sources), { timeoutSeconds: STEP_SECONDS });
      return task.grade(sandbox, home, signal);
    }).catch((error) => {
      // The reference solution got no verdict, as when its tests time out.
      if (error instanceof GraderError) return { resolved: false, log: `${error.log}\n${error.message}` };
      throw error;
    });
  }
}

/** A whole suite also runs the tests inside the commit's code, such as doctests, which a right solution need not have. */
async function testsInCode(grading: Grading): Promise<number> {
  const grade = await grading.open({ emptiesTests: true });
  return Math.max(0, (await grade("after")).passed - (await grade("before")).passed);
}

/** For tests that print no count. Where they cannot be made to, the exit status alone decides. */
async function checksWithoutCount(grading: Grading): Promise<TestChecks> {
  const { resolved, passed } = await (await grading.open({ reportsEnds: true }))("after");
  return resolved && passed > 0 ? { reportsEnds: true, leastPassed: passed } : {};
}

/** Grades the task twice with the commit's code and twice without, and sets its checks. Undefined if it is sound. */
export async function validate(
  folder: TaskFolder,
  provider: SandboxProvider,
  signal: AbortSignal,
): Promise<Rejection | undefined> {
  const grading = new Grading(folder, provider, signal);
  try {
    const first = await grading.open();
    const after = await first("after");
    if (!after.resolved) return { reason: "fails_after", log: after.log };
    const before = await first("before");
    if (before.resolved) return { reason: "passes_before", log: before.log };

    const optional = folder.runsWholeSuite && after.passed > 1 ? await testsInCode(grading) : 0;
    const leastPassed = Math.max(1, after.passed - optional);
    const checks = after.passed > 0 ? { leastPassed } : await checksWithoutCount(grading);
    const final = await grading.open(checks);
    for (const code of ["after", "before"] as const) {
      const { resolved, log } = await final(code);
      if (resolved !== (code === "after")) return { reason: "flaky", log };
    }
    if (after.passed > 0) return undefined;
    const { resolved, log } = await final("exiting");
    return resolved ? { reason: "passes_on_exit", log } : undefined;
  } finally {
    await grading.release();
  }
}
