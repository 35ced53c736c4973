import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Grade } from "../../../harness/effects.ts";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import type { Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { outputOf, runStep } from "../commands.ts";
import type { FormatTask, GradeContext } from "../format.ts";
import { mayHaveFailedQuietly, SETUP_FAILED, setupFailure } from "../setup-failure.ts";
import { GraderError, OUT_OF_MEMORY, withFlag } from "../task.ts";
import { filesNamingLogs, isTamperedWith, logFolder, publicLogs, publicLogsWritten } from "./private-logs.ts";
import { readReward } from "./reward.ts";
import { filesOf, type HarborStep, type HarborTask, type VerifierSettings } from "./task.ts";
import { uploadOver } from "./upload.ts";
import type { HostVariables } from "./variables.ts";

const REWARD_TAMPERING = "reward_tampering";

interface VerifierRun {
  log: string;
  /** Where the tests were told to write. */
  folder: string;
  flags: string[];
  timedOut: boolean;
  /** The tests were pointed elsewhere, and yet something wrote to /logs/verifier. */
  strayWrites: boolean;
}

/** Runs a task's `tests/test.sh`, and reads its reward. */
export class Verifier {
  readonly #task: FormatTask<HarborTask>;
  readonly #settings: VerifierSettings;
  readonly #isStep: boolean;
  readonly #files: ReturnType<typeof filesOf>;
  readonly #host: HostVariables;
  readonly #env: Record<string, string>;
  readonly #script: string;
  readonly #testFiles: Map<string, string>;
  /** Whether the tests write to /logs/verifier even when pointed at a private folder. Undefined until checked. */
  #needsPublicLogs?: boolean;

  constructor(task: FormatTask<HarborTask>, step: HarborStep | undefined, host: HostVariables) {
    this.#files = filesOf(task.folder, step?.name);
    const { script: scriptFile, tests } = this.#files;
    this.#task = task;
    this.#settings = (step ?? task).verifier;
    this.#isStep = step !== undefined;
    this.#host = host;
    this.#env = host.expand(this.#settings.env);
    this.#script = existsSync(scriptFile) ? readFileSync(scriptFile, "utf8") : "";
    this.#testFiles = filesNamingLogs(tests);
  }

  async grade(sandbox: Sandbox, context: GradeContext): Promise<Grade> {
    const hadProcesses = await sandbox.hasLiveProcess();
    const run = await this.#run(sandbox, context.signal);
    const { log, flags } = run;
    if (run.timedOut) {
      const message = `The verifier timed out after ${this.#settings.seconds} s.`;
      throw new GraderError(message, log, { flag: "tests_timed_out", grade: { flags } });
    }
    const { reward, rewards, folder } = await this.#findReward(sandbox, run, context);
    const grade = {
      resolved: reward !== undefined && reward >= this.#settings.passAt,
      reward: reward ?? 0,
      log,
      ...(this.#isStep && { rewards }),
      ...(flags.length > 0 && { flags }),
    };
    if (grade.resolved) {
      const forged = hadProcesses && (await isTamperedWith(sandbox, folder, context.signal));
      return forged
        ? withFlag(
            { ...grade, resolved: false, reward: 0, ...(this.#isStep && { rewards: undefined }) },
            REWARD_TAMPERING,
          )
        : grade;
    }
    const noVerdict = (message: string, flag: string | null) =>
      new GraderError(message, log, {
        flag,
        grade: { reward: grade.reward, flags: grade.flags, ...(this.#isStep && { rewards }) },
      });
    const failure = setupFailure(log, this.#script);
    if (failure) throw noVerdict(`The verifier could not install its tools: ${failure}.`, SETUP_FAILED);
    if (reward === undefined) throw noVerdict("The verifier wrote neither reward.txt nor reward.json.", "no_reward");
    if (this.#mayHaveLostDownload(log) && (await context.workIsUnused())) {
      throw noVerdict("The verifier, which downloads its tools, failed without running a test.", null);
    }
    return grade;
  }

  /** Only a reference solution can tell a quiet failure of the verifier from an ordinary failure of the agent. */
  #mayHaveLostDownload(log: string): boolean {
    const { network } = this.#settings.separate?.spec ?? this.#task.environment;
    return (
      network === "public" &&
      mayHaveFailedQuietly(log, this.#script) &&
      existsSync(join(this.#files.solution, "solve.sh"))
    );
  }

  async #run(sandbox: Sandbox, signal?: AbortSignal): Promise<VerifierRun> {
    const [verifier, { environment }] = [this.#settings, this.#task];
    const script = quote(`${sandbox.root}/tests/test.sh`);
    const [base, overlay] = verifier.separate?.holdsTests ? [] : this.#files.tests;
    if (base) await sandbox.upload(base, `${sandbox.root}/tests`);
    if (overlay) await uploadOver(sandbox, overlay, `${sandbox.root}/tests`, signal);
    const logs = logFolder(sandbox, await this.#filesToRewrite(sandbox));
    // The agent may have removed its own working directory.
    const workdir = quote(sandbox.workdir);
    const prepare = `${logs.setUp} && { [ -d ${workdir} ] || mkdir -p ${workdir}; } && chmod +x ${script}`;
    await runStep(sandbox, "prepare the verifier", prepare, { user: "root", cwd: "/", signal });
    const result = await sandbox.run(script, {
      timeoutSeconds: verifier.seconds,
      env: { ...this.#env, ...logs.env },
      user: verifier.user ?? (environment.user && !verifier.separate ? "root" : undefined),
      signal,
    });
    signal?.throwIfAborted();
    return {
      log: logs.restoreNames(this.#host.redact(outputOf(result))),
      folder: logs.path,
      flags: result.outOfMemory ? [OUT_OF_MEMORY] : [],
      timedOut: result.timedOut,
      strayWrites: logs.path !== publicLogs(sandbox) && !result.timedOut && (await publicLogsWritten(sandbox, signal)),
    };
  }

  async #filesToRewrite(sandbox: Sandbox): Promise<Map<string, string>> {
    if (this.#needsPublicLogs) return new Map();
    if (!this.#settings.separate?.holdsTests) return this.#testFiles;
    // The verifier's own image may hold other tests than the task's folder does.
    const isInImage = async ([file, text]: [string, string]) => {
      const bytes = await sandbox.read(`/tests/${file}`, text.length).catch(() => undefined);
      return bytes?.toString("latin1") === text ? [[file, text] as const] : [];
    };
    return new Map((await Promise.all([...this.#testFiles].map(isInImage))).flat());
  }

  /**
   * The tests are pointed at a private folder, so a write to the public one, /logs/verifier, is either the agent's
   * forged reward or a test script that ignores the redirection. A run on the reference solution tells which, and a
   * forgery adds a flag to `run`.
   */
  async #findReward(sandbox: Sandbox, run: VerifierRun, context: GradeContext) {
    const read = async (folder: string) => ({ folder, ...(await readReward(sandbox, folder, run.log, this.#host)) });
    if (!run.strayWrites) return read(run.folder);
    if (context.isControl) this.#needsPublicLogs = true;
    this.#needsPublicLogs ??= await context.onReference((reference) => this.#writesToPublicLogs(reference, context));
    if (!this.#needsPublicLogs) {
      const inPrivate = await read(run.folder);
      if (this.#needsPublicLogs === undefined && inPrivate.reward === undefined) {
        throw new GraderError("It is unclear who wrote to /logs/verifier.", run.log, {
          flag: "no_reward",
          reachedWork: "unknown",
        });
      }
      run.flags.push(REWARD_TAMPERING);
      return inPrivate;
    }
    const inPublic = await read(publicLogs(sandbox));
    if (inPublic.reward !== undefined) return inPublic;
    const inPrivate = await read(run.folder);
    if ((inPrivate.reward ?? Number.NEGATIVE_INFINITY) >= this.#settings.passAt || context.isControl) return inPrivate;
    // Some of its scripts used each folder, and may have missed each other's files. The next run uses only one.
    throw new GraderError("The verifier needs /logs/verifier.", run.log, { reachedWork: false });
  }

  /** Undefined if the verifier failed before it wrote to either folder. */
  async #writesToPublicLogs(reference: Sandbox, context: GradeContext): Promise<boolean | undefined> {
    const run = await this.#run(reference, context.signal);
    if (run.strayWrites) return true;
    const reward = await readReward(reference, run.folder, run.log, this.#host);
    return reward === undefined || setupFailure(run.log, this.#script) ? undefined : false;
  }
}
