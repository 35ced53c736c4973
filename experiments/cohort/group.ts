import { isDeepStrictEqual } from "node:util";
import type { SingleResult } from "../../harness/effects.ts";
import { groupBy } from "../../util/collections.ts";
import { Failure, messageOf } from "../../util/errors.ts";
import { GraderError } from "../benchmarks/task.ts";
import type { ArmNotes, Journal, StepRecord } from "../journal/records.ts";
import { extend, type Path, rootPath, stepRecord, stepsOf } from "./path.ts";
import { type EpisodeSpec, EpisodeStepper, type PendingEffect } from "./stepper.ts";

export const configsOf = (steppers: EpisodeStepper[]) => steppers.map(({ spec }) => spec.config);

function notesOf(steppers: EpisodeStepper[]): ArmNotes[] | undefined {
  const groups: Required<ArmNotes>[] = [];
  for (const { spec, notes } of steppers) {
    const group = groups.find((each) => isDeepStrictEqual(each.notes, notes));
    if (group) group.arms.push(spec.config);
    else groups.push({ arms: [spec.config], notes });
  }
  const noted = groups.filter(({ notes }) => notes.length > 0);
  if (noted.length === 0) return undefined;
  return groups.length === 1 ? noted.map(({ notes }) => ({ notes })) : noted;
}

/** Starts an episode, and feeds it recorded steps. */
export function fastForward(spec: EpisodeSpec, root: Path, steps: StepRecord[]) {
  const stepper = new EpisodeStepper(spec);
  let path = root;
  for (const step of steps) {
    const [pending] = stepper.next;
    if (pending?.digest !== step.digest) {
      stepper.notes = [];
      stepper.fault ??= new Failure(
        `On resuming, the episode asked for something other than its recorded step ${step.id}. ` +
          "A component must read no clock, file or unseeded random number.",
      );
      break;
    }
    path = extend(path, step, pending);
    stepper.feed(step.result);
  }
  return { stepper, path };
}

/** Arms that stand at the same step, and all that the journal is told of their steps and ends. */
export class ArmGroup {
  steppers: EpisodeStepper[];
  path: Path;
  readonly #journal: Journal;

  constructor(journal: Journal, steppers: EpisodeStepper[], path: Path) {
    this.#journal = journal;
    this.steppers = steppers;
    this.path = path;
  }

  get arms(): string[] {
    return configsOf(this.steppers);
  }

  /** What the arms ask for, once they all ask for the same. */
  get next(): PendingEffect[] {
    return this.steppers[0]?.next ?? [];
  }

  /** The arms, in parts that ask for the same. */
  byNextEffects(): EpisodeStepper[][] {
    if (this.steppers.length < 2) return [this.steppers];
    return [...groupBy(this.steppers, ({ next }) => next.map(({ digest }) => digest).join()).values()];
  }

  /** A group of some of the arms, at the same step. */
  part(steppers: EpisodeStepper[]): ArmGroup {
    return new ArmGroup(this.#journal, steppers, this.path);
  }

  /** Records the result of the first effect of `next`, and hands it to each arm. */
  record(result: SingleResult, pause?: number): Promise<void> {
    return this.#append({ ...stepRecord(this.path, this.arms, this.next[0] as PendingEffect, result), pause });
  }

  /** As `record`, with a step that other arms took and paid for. */
  reuse(step: StepRecord): Promise<void> {
    return this.#append({ ...step, arms: this.arms, reused: true });
  }

  /** Gives up `from` and the steps after it. The arms then ask for its effect again. */
  async rewind(from: StepRecord): Promise<void> {
    const steps = stepsOf(this.path);
    const kept = steps.slice(0, steps.indexOf(from));
    await this.#journal.append({ type: "rewind", arms: this.arms, from: from.id });
    const root = rootPath(steps[0]?.parent ?? "", this.path.givenUp + steps.length - kept.length);
    const forwarded = this.steppers.map(({ spec }) => fastForward(spec, root, kept));
    this.steppers = forwarded.map(({ stepper }) => stepper);
    this.path = forwarded.find(({ stepper }) => !stepper.fault)?.path ?? root;
    await this.#failFaulty();
  }

  /** Records the end of each arm that has ended, and drops it. */
  async recordEnds(diff: () => string | undefined): Promise<void> {
    await this.#failFaulty();
    const ended = this.steppers.filter((stepper) => stepper.ended);
    for (const [stop, steppers] of groupBy(ended, ({ stop = "" }) => stop)) {
      const { grade, failedAt } = steppers[0];
      const ending = grade
        ? { status: "scored" as const, grade, failedAt, diff: diff() }
        : { status: "ungraded" as const };
      await this.#journal.append({
        type: "end",
        arms: configsOf(steppers),
        before: notesOf(steppers),
        stop,
        ...ending,
      });
    }
    if (ended.length > 0) this.steppers = this.steppers.filter((stepper) => !stepper.ended);
  }

  /** Ends arms with an `error`, which is no failure of the agent. A resume continues them. */
  async fail(error: unknown, failing = this.steppers): Promise<void> {
    this.steppers = this.steppers.filter((stepper) => !failing.includes(stepper));
    for (const [stop, steppers] of groupBy(failing, (stepper) => stepper.stop)) {
      await this.#journal.append({
        type: "end",
        arms: configsOf(steppers),
        before: notesOf(steppers),
        status: "error",
        stop,
        error: messageOf(error),
        log: error instanceof GraderError ? error.log : undefined,
      });
    }
  }

  async #append(unnoted: StepRecord): Promise<void> {
    const step = { ...unnoted, before: notesOf(this.steppers) };
    await this.#journal.append(step);
    this.path = extend(this.path, step, this.next[0] as PendingEffect);
    for (const stepper of this.steppers) stepper.feed(step.result);
  }

  async #failFaulty(): Promise<void> {
    for (const stepper of this.steppers.filter(({ fault }) => fault)) await this.fail(stepper.fault, [stepper]);
  }
}
