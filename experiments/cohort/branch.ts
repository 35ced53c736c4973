import { changes } from "../../harness/actions/operations.ts";
import type { GradeEffect, ModelEffect, SingleResult, ToolEffect } from "../../harness/effects.ts";
import { EndpointPaused } from "../../harness/models/endpoint.ts";
import { seededRandom } from "../../util/random.ts";
import type { RestoreRecord } from "../journal/records.ts";
import { isSandboxFault, SandboxFaults } from "./faults.ts";
import { type ArmGroup, configsOf } from "./group.ts";
import { callModel, endpointOf } from "./model-call.ts";
import { performGrade, performQuestion, performTools } from "./perform.ts";
import { rebuild } from "./rebuild.ts";
import type { CohortContext } from "./services.ts";
import { type EpisodeStepper, onlyReads } from "./stepper.ts";
import { type Checkpoints, Workspace } from "./workspace.ts";

/** What a branch needs of its cohort's driver. */
export interface BranchContext extends CohortContext {
  /** Queues a branch that has split off. */
  enqueue(branch: Branch): void;
  /** The task cannot be forked faithfully, for this reason. */
  onUnshared(reason: string): Promise<void>;
}

/** Resolves once a paused endpoint may be called again. */
type Wait = () => Promise<void>;

/** Arms that have had the same steps so far. It performs each of their effects once, and splits where they differ. */
export class Branch {
  readonly group: ArmGroup;
  readonly #context: BranchContext;
  readonly #workspace: Workspace;
  readonly #faults: SandboxFaults;
  /** Why it has no sandbox, while it has none. */
  #cause: RestoreRecord["cause"];

  constructor(context: BranchContext, group: ArmGroup, checkpoints: Checkpoints, cause: RestoreRecord["cause"]) {
    const { cohort, services, task } = context;
    this.group = group;
    this.#context = context;
    this.#workspace = new Workspace(context, checkpoints);
    this.#faults = new SandboxFaults(() => task.environment.start(cohort.id), services.signal);
    this.#cause = cause;
  }

  /** Runs until its arms have ended. At an outage it closes its sandbox and returns what to wait for. */
  async run(): Promise<Wait | undefined> {
    const workspace = this.#workspace;
    try {
      for (;;) {
        await this.group.recordEnds(() => workspace.diff(this.#context.cohort.id, this.group.path.sandboxStep));
        if (this.group.steppers.length === 0) return undefined;
        const wait = await this.#advanceOrRecover();
        if (wait) return wait;
      }
    } finally {
      // Whatever stops the arms, they go on from here later.
      if (this.group.steppers.length > 0 && !workspace.isAhead) await this.#checkpoint().catch(() => {});
      await workspace.close();
    }
  }

  async #advanceOrRecover(): Promise<Wait | undefined> {
    const { inPlace, signal } = this.#context.services;
    const isRecoverable = (error: unknown) => isSandboxFault(error) && !inPlace && !signal.aborted;
    try {
      return await this.#faults.attempt(() =>
        this.#advance().catch(async (error: unknown) => {
          // Close the sandbox to free its disk before the next retry.
          if (isRecoverable(error)) await this.#workspace.close();
          throw error;
        }),
      );
    } catch (error) {
      if (!isRecoverable(error)) throw error;
      this.#cause = "interruption";
      const fault = await this.#faults.judge(error);
      if (fault) for (const stepper of this.group.steppers) stepper.abandon(fault.flag, fault.reason);
      return undefined;
    }
  }

  /** Performs the arms' next effect, for those of them that stay. */
  async #advance(): Promise<Wait | undefined> {
    const { group } = this;
    this.#context.services.signal.throwIfAborted();
    await this.#splitWhereArmsDiffer();
    if (!this.#workspace.sandbox) {
      const { path } = group;
      await this.#open();
      // After a rewind the arms ask for something else.
      if (group.path !== path) return undefined;
    }
    const effects = group.next.map(({ effect }) => effect);
    const [effect] = effects;
    if (effect?.kind === "model") return this.#callModel(effect);
    if (effect?.kind === "tool") await this.#runTools(effects as ToolEffect[]);
    else if (effect?.kind === "grade") await this.#grade(effect);
    else if (effect) await group.record(await performQuestion(effect, this.#context));
    return undefined;
  }

  async #open(): Promise<void> {
    await rebuild(this.group, this.#workspace, this.#cause, this.#context);
    if (this.group.path.steps || this.group.steppers.length < 2) return;
    const { omits } = await this.#checkpoint();
    if (!omits) return;
    await this.#context.onUnshared(omits);
    await this.#separate();
  }

  #checkpoint() {
    return this.#workspace.checkpoint({ arms: this.group.arms, step: this.group.path.sandboxStep });
  }

  async #splitWhereArmsDiffer(): Promise<void> {
    const parts = this.group.byNextEffects();
    if (parts.length === 1) return;
    await this.#checkpoint();
    await this.#fork(parts);
  }

  /** Ends all sharing, where no checkpoint holds the sandbox's whole state. */
  #separate(): Promise<void> {
    return this.#fork(this.group.steppers.map((stepper) => [stepper]));
  }

  /** A seeded draw picks the part that keeps the sandbox, so that no arm is restored more often for its place in a list. */
  async #fork(parts: EpisodeStepper[][]): Promise<void> {
    const { cohort, services, enqueue } = this.#context;
    const { path } = this.group;
    const branches = parts.map(configsOf);
    const kept = Math.floor(seededRandom(path.step, JSON.stringify(branches))() * parts.length);
    const isLive = this.#workspace.sandbox !== undefined;
    if (isLive && path.sandboxStep !== cohort.id) {
      await services.journal.append({ type: "fork", step: path.step, branches, kept });
    }
    this.group.steppers = parts[kept] ?? [];
    for (const steppers of parts.toSpliced(kept, 1)) {
      const group = this.group.part(steppers);
      enqueue(new Branch(this.#context, group, new Map(this.#workspace.checkpoints), isLive ? "fork" : this.#cause));
    }
  }

  async #callModel(effect: ModelEffect): Promise<Wait | undefined> {
    const { cohort, services } = this.#context;
    const { group } = this;
    const window = Math.max(...group.steppers.map(({ spec }) => spec.window));
    let result: SingleResult;
    try {
      result = await this.#workspace.checkpointDuring({ arms: group.arms, step: group.path.sandboxStep }, () =>
        callModel(effect, { cohort: cohort.id, step: group.path.step, window }, services),
      );
    } catch (error) {
      if (error instanceof EndpointPaused) return this.#sitOut(effect.model);
      throw error;
    }
    await group.record(result);
    return undefined;
  }

  /** A branch gives up its sandbox and its slot for an outage, unless that would lose some of its state. */
  async #sitOut(model: string): Promise<Wait | undefined> {
    const { services } = this.#context;
    const ready = () => endpointOf(services, model).ready(services.signal);
    if ((await this.#checkpoint()).omits) return ready().then(() => undefined);
    this.#cause = "outage";
    return ready;
  }

  /** `effects` are reads, or a single effect. */
  async #runTools(effects: ToolEffect[]): Promise<void> {
    const { group } = this;
    const workspace = this.#workspace;
    const isSharedCommand = () => group.steppers.length > 1 && effects.some((each) => changes(each) === "anything");
    if (isSharedCommand() && (await this.#checkpoint()).omits) await this.#separate();
    const { value: results, pause } = await workspace.use(!effects.every(onlyReads), (sandbox) =>
      performTools(effects, sandbox, this.#context),
    );
    // Each other arm restores the checkpoint before the command, and runs it to get a process of its own.
    if (isSharedCommand() && (await workspace.hasLiveState())) await this.#separate();
    for (const [index, result] of results.entries()) await group.record(result, index === 0 ? pause : undefined);
    workspace.isAhead = false;
    this.#faults.clear();
  }

  /** Between two steps of a task, a grading is a shared command too: tests or the next setup may leave a process. */
  async #grade(effect: GradeEffect): Promise<void> {
    const workspace = this.#workspace;
    const isShared = () => this.group.steppers.length > 1;
    const mayContinue = (effect.earlier?.length ?? 0) + 1 < (this.#context.cohort.task.steps?.length ?? 0);
    const { id, omits } = await this.#checkpoint();
    if (mayContinue && omits && isShared()) await this.#separate();
    const { value, pause } = await workspace.use(true, (sandbox) =>
      performGrade(effect, sandbox, omits ? undefined : id, this.#context),
    );
    if (!value.continues) return this.group.record(value);
    if (isShared() && (await workspace.hasLiveState())) await this.#separate();
    await this.group.record(value, pause);
    workspace.isAhead = false;
    this.#faults.clear();
  }
}
