import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { findProgram } from "../../../harness/sandbox/host.ts";
import type { Environment } from "../../../harness/sandbox/sandbox.ts";
import { UsageError } from "../../../util/errors.ts";
import { STEP_SECONDS, withSandbox } from "../commands.ts";
import type { FormatTask, Grader, OpenContext } from "../format.ts";
import { GraderError } from "../task.ts";
import { hashTaskData } from "./load.ts";
import { evaluate, fetchTests } from "./official.ts";
import { requirePackage } from "./package.ts";
import { readCountedTests, scoreOf } from "./score.ts";
import { packSubmission, writeStub } from "./submission.ts";
import type { ProgramBenchTask } from "./task.ts";

/** The user that mini-swe-agent works as in the official images. An image of your own may lack it. */
const AGENT_USER = "agent";

function hasAgentUser(environment: Environment): Promise<boolean> {
  return withSandbox(environment.start(randomUUID()), async (sandbox) => {
    const { exitCode } = await sandbox.run(`id ${AGENT_USER}`, { timeoutSeconds: STEP_SECONDS });
    return exitCode !== 1;
  });
}

/** The sandboxes' own engine has the image already. */
function engineFor({ kind }: Environment): string {
  const names = ["docker", "podman"];
  const [engine] = (names.includes(kind) ? [kind] : names).flatMap((name) => findProgram(name) ?? []);
  if (!engine) throw new UsageError("ProgramBench's grader needs Docker or Podman, and neither is installed.");
  return engine;
}

export async function programBenchGrader(
  task: FormatTask<ProgramBenchTask>,
  { prepare, provider }: OpenContext,
): Promise<Grader> {
  const installed = requirePackage();
  const folder = join(installed.tasks, task.name);
  if (hashTaskData(folder) !== task.dataHash) {
    throw new UsageError(
      `${installed.program} has another version of ${task.name}, or none. Install the one that the tasks came from.`,
    );
  }
  const counted = readCountedTests(folder);
  const environment = await prepare(task.environment);
  const engine = engineFor(environment);
  // Before any agent runs, so that a failed download costs nothing.
  const tests = await fetchTests(installed, task.name, counted.branches, await provider.temporaryPath());
  const official = { program: installed.program, engine, task, tests };

  return {
    environment: { ...task.environment, user: (await hasAgentUser(environment)) ? AGENT_USER : undefined },
    async grade(sandbox, { signal, isControl }) {
      if (isControl) await writeStub(sandbox);
      const { archive, flags } = await packSubmission(sandbox, signal);
      const submitted = { submission: archive.toString("base64"), ...(flags.length > 0 && { flags }) };
      const { evaluation, log } = await evaluate(official, archive, await provider.temporaryPath(), signal);
      if (!evaluation)
        throw new GraderError("programbench gave no result.", log, { reachedWork: "unknown", grade: submitted });
      const grade = scoreOf(evaluation, counted, submitted);
      if (isControl && evaluation.error_code)
        throw new GraderError("programbench cannot build any program.", grade.log);
      return grade;
    },
  };
}
