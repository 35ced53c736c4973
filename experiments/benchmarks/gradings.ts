import { randomUUID } from "node:crypto";
import type { Grade } from "../../harness/effects.ts";
import { DiskFull, isDiskFull } from "../../harness/sandbox/disk.ts";
import {
  type Environment,
  FileError,
  type Sandbox,
  SandboxBroken,
  SandboxError,
  SandboxLost,
} from "../../harness/sandbox/sandbox.ts";
import { messageOf } from "../../util/errors.ts";
import { withSandbox } from "./commands.ts";
import type { FailedGrading, GradingResult, Gradings } from "./control.ts";
import type { GradeContext, Grader } from "./format.ts";
import { SETUP_FAILED } from "./setup-failure.ts";
import { GraderError, logOf } from "./task.ts";
import { checksums, WorkWatch } from "./work-watch.ts";

// Runs the gradings that the control asks for, in sandboxes, and measures how far each one got.

/** The agent's work: a sandbox with a way to start it again, or a patch. */
export type Work = { sandbox: Sandbox; again?: () => Promise<Sandbox> } | { patch: string };

export interface GradingSetup {
  grader: Grader;
  environment: Environment;
  referencePatch?: string;
  home: string;
  signal?: AbortSignal;
}

/** The files that a failed grading read, if they may all be the task's own and not the agent's. */
interface ReadFiles {
  files: string[];
  checksums: string;
  /** The reach if they are. */
  otherwise: false | "unknown";
}

interface Place {
  sandbox?: Sandbox;
  watch?: WorkWatch;
  home?: string;
  isControl?: boolean;
}

const isSetupFailure = (error: unknown) => error instanceof GraderError && error.details.flag === SETUP_FAILED;

/** The last line that a failure printed, without the numbers and temporary names that differ between two runs. */
function symptomOf(error: unknown): string {
  return `${messageOf(error)} ${logOf(error).trim().split("\n").at(-1)}`.replace(/\S*[\d/]\S*/g, "");
}

export class SandboxGradings implements Gradings {
  readonly #setup: GradingSetup;
  readonly #work: Work;
  readonly #failures = new Map<unknown, FailedGrading>();
  readonly #read = new Map<FailedGrading, ReadFiles>();
  /** Errors that cannot be the agent's: a new sandbox did not start, or the reference broke. */
  readonly #faults = new Set<unknown>();
  /** Checksums that the untouched task gave too. */
  readonly #untouched = new Set<string>();
  /** Grades again, once the work has been taken out of the agent's sandbox. */
  #repeat?: () => Promise<Grade>;
  /** Grades again in the agent's own sandbox, while that is open. */
  #inPlace?: () => Promise<Grade>;
  /** Whether the agent's jobs have written more since the first grading. */
  #hasWorkChanged?: () => Promise<boolean>;
  #firstError: unknown;
  #verdictInPlace?: GradingResult;

  constructor(setup: GradingSetup, work: Work) {
    this.#setup = setup;
    this.#work = work;
  }

  async first(): Promise<GradingResult> {
    const work = this.#work;
    if ("patch" in work) return this.#attempt(() => this.#gradePatch(work.patch, this.#context({})));
    const watch = this.#watch(work.sandbox);
    this.#inPlace = () => this.#grade(work.sandbox, watch);
    const result = await this.#attempt(this.#inPlace);
    if ("grade" in result) return result;
    this.#firstError = result.error;
    // A sandbox that will not be used again is closed at once, since it may have filled the disk.
    if (work.again || result.error instanceof SandboxLost) await this.#close(work.sandbox);
    // A failed install did not depend on the agent's files, so what its jobs write next makes no second chance.
    else if (watch && !isSetupFailure(result.error)) {
      const fingerprint = () => watch.fingerprint().catch(() => undefined);
      const before = await fingerprint();
      this.#hasWorkChanged = async () => (await fingerprint()) !== before;
    }
    return result;
  }

  async retry(): Promise<GradingResult> {
    const again = "again" in this.#work && this.#work.again;
    if (this.#repeat) return this.#attempt(this.#repeat);
    if (again)
      return withSandbox(again(), (sandbox) => this.#attempt(() => this.#grade(sandbox, this.#watch(sandbox))));
    // The caller can rebuild a lost sandbox from the agent's commands, and counts how often it is lost.
    if (!this.#inPlace) throw this.#firstError;
    return this.#retryInPlace(this.#inPlace);
  }

  async control(failure: FailedGrading): Promise<FailedGrading | undefined> {
    const { grader, referencePatch = "", signal } = this.#setup;
    const compareUntouched = async (untouched: Sandbox) => {
      const read = this.#read.get(failure);
      if (!read || read.checksums !== (await checksums(untouched, read.files, signal))) return;
      this.#untouched.add(read.checksums);
      failure.reachedWork = read.otherwise;
    };
    const grade = (sandbox: Sandbox, home: string) =>
      this.#measured(sandbox, grader.solve && this.#watch(sandbox), () =>
        grader.grade(sandbox, this.#context({ sandbox, home, isControl: true })),
      );
    try {
      if ("patch" in this.#work) await this.#gradePatch(referencePatch, this.#context({ isControl: true }));
      else await this.#onReference(grade, compareUntouched);
      return undefined;
    } catch (error) {
      signal?.throwIfAborted();
      return this.#failures.get(error) ?? { error, reachedWork: "unknown" };
    }
  }

  /** No checkpoint holds the agent's live processes, so the tests run again where they are. */
  async #retryInPlace(grade: () => Promise<Grade>): Promise<GradingResult> {
    // A job that has finished meanwhile would otherwise be graded after the episode's end.
    if (await this.#hasWorkChanged?.()) return { error: this.#firstError, reachedWork: true };
    this.#hasWorkChanged = undefined;
    const result = await this.#attempt(grade);
    if ("grade" in result) this.#verdictInPlace ??= result;
    if ("grade" in result || symptomOf(result.error) === symptomOf(this.#firstError)) return result;
    // A new kind of failure may come from what the earlier runs of the tests left behind.
    if (this.#verdictInPlace || result.reachedWork === true) return this.#verdictInPlace ?? result;
    const message = "The grading failed before it reached the agent's work, and cannot run twice in one sandbox.";
    throw new GraderError(message, logOf(result.error));
  }

  /** A format that grades patches only reads the agent's sandbox, and runs no test there. */
  #watch(sandbox: Sandbox): WorkWatch | undefined {
    return this.#setup.grader.gradePatch ? undefined : new WorkWatch(sandbox, this.#setup.signal);
  }

  #grade(sandbox: Sandbox, watch?: WorkWatch): Promise<Grade> {
    return this.#measured(sandbox, watch, () => this.#setup.grader.grade(sandbox, this.#context({ sandbox, watch })));
  }

  async #gradePatch(patch: string, context: GradeContext): Promise<Grade> {
    const { grader } = this.#setup;
    if (!grader.gradePatch) throw new GraderError("This task's format does not grade patches.");
    return grader.gradePatch(patch, context);
  }

  async #attempt(grade: () => Promise<Grade>): Promise<GradingResult> {
    try {
      return { grade: await grade() };
    } catch (error) {
      this.#setup.signal?.throwIfAborted();
      const filledDisk = error instanceof DiskFull && error.filledIt;
      // Another sandbox may have filled the disk. Only the caller knows of those.
      if (this.#faults.has(error) || (isDiskFull(error) && !filledDisk)) throw error;
      // Nothing outside a sandbox fills it with files or removes its bash, but something outside may kill it.
      return (
        this.#failures.get(error) ?? { error, reachedWork: filledDisk || error instanceof SandboxBroken || "unknown" }
      );
    }
  }

  /** Runs `test`. If it fails, records how far it got while its sandbox can still tell. */
  async #measured(sandbox: Sandbox, watch: WorkWatch | undefined, test: () => Promise<Grade>): Promise<Grade> {
    // A sandbox that is gone before the tests start is the caller's to judge.
    await watch?.start().catch((error: unknown) => {
      if (error instanceof SandboxLost) this.#faults.add(error);
      throw error;
    });
    try {
      return await test();
    } catch (error) {
      const isOrdinary = error instanceof GraderError || error instanceof FileError;
      if (!isOrdinary || this.#failures.has(error) || this.#faults.has(error)) throw error;
      const stated = error instanceof GraderError ? error.details.reachedWork : undefined;
      const failure: FailedGrading = { error, reachedWork: stated ?? "unknown" };
      this.#failures.set(error, failure);
      // If the sandbox is lost meanwhile, the reach stays unknown.
      if (watch && stated === undefined) await this.#measure(failure, sandbox, watch).catch(() => {});
      throw error;
    }
  }

  async #measure(failure: FailedGrading, sandbox: Sandbox, watch: WorkWatch): Promise<void> {
    const used = await watch.used();
    if (!used) return;
    const sums = used.service ? undefined : await checksums(sandbox, used.files, this.#setup.signal);
    const otherwise = used.doubtful && "unknown";
    failure.reachedWork = used.service || (used.files.length > 0 && !(sums && this.#untouched.has(sums))) || otherwise;
    // Either the verifier lost a download after it had read the work, or the work printed that. Only retries can tell.
    if (failure.reachedWork && used.network && isSetupFailure(failure.error)) failure.reachedWork = "unknown";
    if (sums) this.#read.set(failure, { files: used.files, checksums: sums, otherwise });
  }

  #context({ sandbox, watch, home = this.#setup.home, isControl = false }: Place): GradeContext {
    const { signal } = this.#setup;
    let current = watch;
    return {
      signal,
      isControl,
      inNewSandbox: async (environment, test, copyIn) => {
        if (sandbox) await this.#close(sandbox);
        const grade = () =>
          withSandbox(this.#faultless(environment.start(home)), async (fresh) => {
            await copyIn?.(fresh);
            current = copyIn && new WorkWatch(fresh, signal);
            return this.#measured(fresh, current, () => test(fresh));
          });
        if (!isControl) this.#repeat = grade;
        return grade();
      },
      onReference: (use) => this.#faultless(this.#onReference(use)),
      workIsUnused: async () => {
        if (isControl) return true;
        const used = current?.hasWork ? await current.used() : undefined;
        return used !== undefined && used.files.length === 0 && !used.service && !used.doubtful;
      },
    };
  }

  #onReference<R>(
    use: (sandbox: Sandbox, home: string) => Promise<R>,
    first?: (sandbox: Sandbox) => Promise<void>,
  ): Promise<R> {
    const { grader, environment, signal } = this.#setup;
    // The agent's sandbox may still be open, and some back ends allow only one for each home.
    const home = `${this.#setup.home}-reference-${randomUUID()}`;
    return withSandbox(environment.start(home), async (sandbox) => {
      await first?.(sandbox);
      await grader.solve?.(sandbox, signal);
      return use(sandbox, home);
    });
  }

  #faultless<R>(work: Promise<R>): Promise<R> {
    return work.catch((error: unknown) => {
      // The caller would blame the agent for a sandbox that is lost or broken.
      const fault =
        error instanceof SandboxLost || error instanceof SandboxBroken ? new SandboxError(error.message) : error;
      this.#faults.add(fault);
      throw fault;
    });
  }

  async #close(sandbox: Sandbox): Promise<void> {
    if ("sandbox" in this.#work && sandbox === this.#work.sandbox) this.#inPlace = undefined;
    await sandbox.close();
  }
}
