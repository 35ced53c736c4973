import type { Grade } from "../../../harness/effects.ts";
import type { Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { outputOf, STEP_SECONDS } from "../commands.ts";
import type { LogJudge } from "../format.ts";
import { setupFailure } from "../setup-failure.ts";
import { GraderError, OUT_OF_MEMORY, withFlag } from "../task.ts";
import { touchesTestHooks } from "./hooks.ts";
import { expectedTests, readRows, type SweBenchTask } from "./load.ts";
import { resetTestFiles } from "./test-files.ts";
import { type ExpectedTests, judgeLog, MARKERS } from "./verdict.ts";

const MAX_LOG_BYTES = 64 << 20;
const PATCH_FILE = "/tmp/patch.diff";

/** Flags of a log that a broken image or a slow machine would give as well as a bad patch. */
const NO_VERDICT = ["tests_timed_out", "no_test_results", "patch_not_applied"];

/** The official grader's attempts, in its order, each on a clean tree. */
const APPLY = `
reset() { git checkout -- .; git clean -fd; }
git apply --verbose ${PATCH_FILE} ||
  { reset; git apply --verbose --3way ${PATCH_FILE}; } ||
  { reset; git apply --verbose --reject ${PATCH_FILE}; } ||
  { reset; patch --batch --forward --fuzz=5 -p1 -i ${PATCH_FILE}; } ||
  git apply --check --reverse ${PATCH_FILE}`;

export async function applyPatch(sandbox: Sandbox, patch: string, signal?: AbortSignal) {
  await sandbox.write(PATCH_FILE, Buffer.from(patch));
  const result = await sandbox.run(APPLY, { timeoutSeconds: STEP_SECONDS, signal });
  signal?.throwIfAborted();
  const output = outputOf(result);
  if (result.timedOut) throw new GraderError("Applying the patch timed out.", output);
  return { applied: result.exitCode === 0, output };
}

/** The row's script does not print the test command's exit code. The official grader adds that too. */
function withExitCode(script: string): string {
  const end = new RegExp(`^.*${MARKERS.end}.*$`, "m");
  return script.replace(end, (line) => `tests_exit=$?\n${line}\necho "${MARKERS.exitCode}: $tests_exit"`);
}

/** A grade from a log alone, so that a run can be graded again offline. */
export function gradeLog(tests: ExpectedTests, patch: string, log: string): Grade {
  const { resolved, invalid } = judgeLog(tests, log);
  const setup = log.slice(0, Math.max(0, log.indexOf(MARKERS.start)));
  const testPatch = setup.slice(Math.max(0, setup.lastIndexOf("\n+ git apply")));
  const flags = [
    ...(invalid ? [invalid] : []),
    ...(touchesTestHooks(patch) ? ["test_hooks"] : []),
    ...(/^error: .*(already exists in working|patch does not apply)/m.test(testPatch)
      ? ["test_patch_not_applied"]
      : []),
  ];
  return { resolved, reward: Number(resolved), log, patch, ...(flags.length > 0 && { flags }) };
}

export async function logJudges(path: string): Promise<Map<string, LogJudge>> {
  const judges = (await readRows(path)).map((row): [string, LogJudge] => [
    row.instance_id,
    ({ log, patch }) => {
      const tests = expectedTests(row);
      if (typeof tests === "string") throw new GraderError(tests);
      return gradeLog(tests, patch, log);
    },
  ]);
  return new Map(judges);
}

async function runTests(task: SweBenchTask, sandbox: Sandbox, patch: string, signal?: AbortSignal): Promise<Grade> {
  if (patch.trim()) {
    const { applied, output } = await applyPatch(sandbox, patch, signal);
    if (!applied) return gradeLog(task.tests, patch, `${MARKERS.applyFailed}:\n${output}`);
    await resetTestFiles(sandbox, task.grader.script, task.baseCommit, signal);
  }
  await sandbox.write("/eval.sh", Buffer.from(withExitCode(task.grader.script)));
  const options = { timeoutSeconds: task.grader.seconds, maxBytes: MAX_LOG_BYTES, signal };
  const result = await sandbox.run("bash /eval.sh", options);
  signal?.throwIfAborted();
  const grade = gradeLog(task.tests, patch, outputOf(result) + (result.timedOut ? `\n${MARKERS.timedOut}\n` : ""));
  return withFlag(grade, OUT_OF_MEMORY, Boolean(result.outOfMemory));
}

/** Applies `patch` in a sandbox that no agent has touched, and runs the row's eval script. */
export async function evaluate(task: SweBenchTask, sandbox: Sandbox, patch: string, signal?: AbortSignal) {
  const grade = await runTests(task, sandbox, patch, signal);
  if (grade.resolved) return grade;
  const { log, flags } = grade;
  const flag = flags?.find((each) => NO_VERDICT.includes(each)) ?? null;
  const start = log.indexOf(MARKERS.start);
  const { script, environment } = task.grader;
  const lostDownload = environment.network === "public" && setupFailure(log.slice(0, Math.max(0, start)), script);
  if (!flag && !lostDownload) return grade;
  // Before the tests, the script reinstalls the project. That step downloads, and it runs the patch's setup.py too.
  const inSetup = flag !== "patch_not_applied" && (start < 0 || lostDownload);
  const message = flag
    ? `The tests gave no verdict (${flag}).`
    : `The project could not be installed: ${lostDownload}.`;
  throw new GraderError(message, log, { flag, grade: { patch, flags }, reachedWork: inSetup ? "unknown" : true });
}
