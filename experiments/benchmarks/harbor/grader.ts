import { existsSync } from "node:fs";
import { join } from "node:path";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import { whyUnhealthy } from "../../../harness/sandbox/environment/health.ts";
import type { EnvironmentSpec, Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { outputOf, runStep } from "../commands.ts";
import type { FormatTask, Grader, OpenContext, StepGrader } from "../format.ts";
import { GraderError } from "../task.ts";
import { packArtifacts, packSidecarArtifacts, unpackArtifacts } from "./artifacts.ts";
import { MAIN } from "./config.ts";
import { privateLogFolders } from "./private-logs.ts";
import { combineRewards, meetsThreshold } from "./reward.ts";
import { filesOf, type HarborStep, type HarborTask } from "./task.ts";
import { uploadOver } from "./upload.ts";
import { HostVariables } from "./variables.ts";
import { Verifier } from "./verifier.ts";

const SOLUTION_SECONDS = 3600;
const SETUP_SECONDS = 3600;
const AS_ROOT = { user: "root", cwd: "/", bare: true };

const logFolders = (sandbox: Sandbox) =>
  ["agent", "artifacts", "verifier"].map((name) => quote(`${sandbox.root}/logs/${name}`)).join(" ");

async function makeLogFolders(sandbox: Sandbox): Promise<void> {
  const folders = logFolders(sandbox);
  await runStep(sandbox, "make /logs", `mkdir -p ${folders} && chmod 777 ${folders}`, { user: "root" });
}

const withHostVariables = (spec: EnvironmentSpec, host: HostVariables) => ({ ...spec, env: host.expand(spec.env) });

/** Solves and grades a task of one step, or one of a task's steps. */
async function solverAndGrader(
  task: FormatTask<HarborTask>,
  step: HarborStep | undefined,
  host: HostVariables,
  { prepare }: OpenContext,
): Promise<Pick<Grader, "solve" | "grade">> {
  const { verifier: settings, timeLimit = SOLUTION_SECONDS } = step ?? task;
  const { separate, collect } = settings;
  const verifier = new Verifier(task, step, host);
  const verifierEnvironment = separate && (await prepare(withHostVariables(separate.spec, host)));
  const { solution } = filesOf(task.folder, step?.name);
  const isLast = step === task.steps?.at(-1);

  async function solve(sandbox: Sandbox, signal?: AbortSignal): Promise<string> {
    const script = quote(`${sandbox.root}/solution/solve.sh`);
    await sandbox.upload(solution, `${sandbox.root}/solution`);
    await runStep(sandbox, "prepare the solution", `chmod +x ${script}`, { user: "root", signal });
    const env = { DEBIAN_FRONTEND: "noninteractive", ...host.expand(task.solutionEnv) };
    const result = await sandbox.run(script, { timeoutSeconds: timeLimit, env, signal });
    return host.redact(outputOf(result));
  }

  /** As in Harbor, a hook that fails is ignored. */
  async function runHooks(sandbox: Sandbox, inMain: boolean, signal?: AbortSignal): Promise<void> {
    for (const { command, service, timeout_sec, user } of collect.filter(
      (hook) => (hook.service === MAIN) === inMain,
    )) {
      const options = { timeoutSeconds: timeout_sec, user, signal };
      await (inMain ? sandbox.run(command, options) : sandbox.sidecars?.run(service, command, options));
    }
  }

  return {
    solve: existsSync(join(solution, "solve.sh")) ? solve : undefined,
    async grade(sandbox, context) {
      const { signal } = context;
      await runHooks(sandbox, true, signal);
      if (!verifierEnvironment) {
        await runHooks(sandbox, false, signal);
        return verifier.grade(sandbox, context);
      }
      const archives = [await packArtifacts(sandbox, separate.artifacts, signal)];
      // The agent's processes must not disturb what the sidecars have recorded.
      if (sandbox.sidecars && isLast) await sandbox.run("kill -KILL -1", { timeoutSeconds: 60, ...AS_ROOT });
      await runHooks(sandbox, false, signal);
      archives.push(...(await packSidecarArtifacts(sandbox, separate.artifacts, signal)));
      const copyIn = async (fresh: Sandbox) => {
        await makeLogFolders(fresh);
        for (const archive of archives) await unpackArtifacts(fresh, archive, signal);
      };
      return context.inNewSandbox(verifierEnvironment, (fresh) => verifier.grade(fresh, context), copyIn);
    },
  };
}

function stepLifecycle(folder: string, step: HarborStep, host: HostVariables): Omit<StepGrader, "solve" | "grade"> {
  const { name, healthcheck, minReward = {}, verifier } = step;
  const files = join(folder, "steps", name, "workdir");
  return {
    name,
    allowsNext: (rewards) => meetsThreshold(rewards, minReward),
    async setUp(sandbox, signal) {
      if (existsSync(files)) await uploadOver(sandbox, files, sandbox.workdir, signal);
      if (existsSync(join(files, "setup.sh"))) {
        const script = `bash ${quote(`${sandbox.workdir}/setup.sh`)}`;
        await runStep(sandbox, `set up the step ${name}`, script, { timeoutSeconds: SETUP_SECONDS, signal }).catch(
          (error: unknown) => {
            throw error instanceof GraderError
              ? new GraderError(host.redact(error.message), host.redact(error.log))
              : error;
          },
        );
      }
      const problem = healthcheck && (await whyUnhealthy(sandbox, healthcheck));
      if (problem) throw new GraderError(host.redact(problem));
    },
    async cleanUp(sandbox, signal) {
      const tests = verifier.separate ? "" : `${quote(`${sandbox.root}/tests`)} ${privateLogFolders(sandbox)}`;
      // A log folder may be a volume, which can only be emptied.
      const script = `set -e; rm -rf ${tests}
        for folder in ${logFolders(sandbox)}; do [ ! -d "$folder" ] || find "$folder" -mindepth 1 -delete; done`;
      await runStep(sandbox, `remove the tests of the step ${name}`, script, { ...AS_ROOT, signal });
    },
  };
}

export async function harborGrader(task: FormatTask<HarborTask>, context: OpenContext): Promise<Grader> {
  const host = new HostVariables(task.name);
  const environment = withHostVariables(task.environment, host);
  const { steps = [] }: HarborTask = task;
  const needsLogs = environment.image || [task, ...steps].some(({ verifier }) => verifier.separate);
  const setUp = needsLogs ? makeLogFolders : undefined;
  const graders: StepGrader[] = [];
  for (const step of steps) {
    graders.push({ ...stepLifecycle(task.folder, step, host), ...(await solverAndGrader(task, step, host, context)) });
  }
  const [first] = graders;
  if (!first) return { environment, setUp, ...(await solverAndGrader(task, undefined, host, context)) };
  return {
    environment,
    grade: first.grade,
    async setUp(sandbox) {
      await setUp?.(sandbox);
      await first.setUp(sandbox);
    },
    steps: {
      graders,
      combine(rewards) {
        const reward = combineRewards(rewards, task.rewardStrategy);
        return { reward, resolved: reward >= task.verifier.passAt };
      },
    },
  };
}
