import { changes } from "../../harness/actions/operations.ts";
import { type Grade, gradeAfter, type Note, perform, type SingleEffect, type Steps } from "../../harness/effects.ts";
import { effectDigest } from "../journal/requests.ts";

/** Bounds the loop in `abandon`, since a user's tool may yield effects for ever. */
const MAX_ABANDONED_EFFECTS = 10_000;

/** One arm's episode, as the driver is given it. */
export interface EpisodeSpec {
  config: string;
  /** In tokens. A prompt that the server refuses counts as an overflow only if it is longer than this. */
  window: number;
  /** Arms share steps only with others of the same pool. */
  pool: string;
  /** Its task has no grader. */
  ungraded?: boolean;
  /** The agent's work on a task, or on a multi-step task's step with this index. Returns why it stopped. */
  episode(step: number): Steps<string>;
}

export interface PendingEffect {
  effect: SingleEffect;
  digest: string;
}

export const onlyReads = (effect: SingleEffect) => effect.kind === "tool" && changes(effect) === "nothing";

/** A multi-step task's stop reason: that of its first step that did not finish, even if a later one did. */
export const stopOfSteps = (stops: string[]) => stops.find((stop) => stop !== "finished") ?? "finished";

/** Runs an episode's generator from one effect to the next. */
export class EpisodeStepper {
  readonly spec: EpisodeSpec;
  /** Why the agent stopped. It is set before the episode is graded. */
  stop: string | undefined;
  grade: Grade | undefined;
  ended = false;
  /** The digest of the effect at which it was abandoned. */
  failedAt: string | undefined;
  /** What the episode's own code threw, as a user's component may. */
  fault: unknown;
  /** The notes that the episode has yielded since its last recorded step. */
  notes: Note[] = [];
  readonly #steps: Steps<void>;
  #pending: PendingEffect[] = [];
  /** Set while the episode waits on an `all`. */
  #results: unknown[] | undefined;

  constructor(spec: EpisodeSpec) {
    this.spec = spec;
    this.#steps = this.#graded();
    this.#advance(undefined);
  }

  /** The effects to perform now: reads that may overlap, or one effect of any kind. Empty once it has ended. */
  get next(): PendingEffect[] {
    const end = this.#pending.findIndex(({ effect }) => !onlyReads(effect));
    return end < 0 ? this.#pending : this.#pending.slice(0, Math.max(end, 1));
  }

  /** Answers the first effect of `next`, whose step has been recorded with the notes so far. */
  feed(result: unknown): void {
    this.notes = [];
    this.#answer(result);
  }

  /** Ends the episode as a failure. The turn's calls are answered with `reason`, so that the turn is on record. */
  abandon(flag: string, reason: string): void {
    const stop = this.stop ?? flag;
    this.failedAt = this.#pending[0]?.digest;
    for (let count = 0; count < MAX_ABANDONED_EFFECTS && this.#pending[0]?.effect.kind === "tool"; count++) {
      this.#answer({ text: `[${reason}]`, failed: true, seconds: 0 });
    }
    [this.stop, this.ended, this.fault, this.#pending] = [stop, true, undefined, []];
    this.grade = { resolved: false, reward: 0, log: reason, flags: [flag] };
  }

  /** Every ending is graded on the workspace as it stands. */
  *#graded(): Steps<void> {
    const stops: string[] = [];
    let previous: Grade | undefined;
    do {
      this.stop = undefined;
      stops.push(yield* this.spec.episode(stops.length));
      this.stop = stopOfSteps(stops);
      if (this.spec.ungraded) return;
      const { seconds: _, ...grade } = yield* perform(gradeAfter(previous));
      previous = grade;
    } while (previous.continues);
    this.grade = previous;
  }

  #answer(result: unknown): void {
    this.#pending = this.#pending.slice(1);
    this.#results?.push(result);
    if (this.#pending.length === 0) this.#advance(this.#results ?? result);
  }

  #advance(result: unknown): void {
    try {
      for (let input = result; ; ) {
        const next = this.#steps.next(input);
        if (next.done) {
          this.ended = true;
          return;
        }
        const effect = next.value;
        input = effect.kind === "all" ? [] : undefined;
        if (effect.kind === "note") {
          this.notes.push(effect.note);
          continue;
        }
        const effects = effect.kind === "all" ? effect.effects : [effect];
        for (const each of effects) checkEffect(each);
        this.#results = effect.kind === "all" ? [] : undefined;
        this.#pending = effects.map((each) => ({ effect: each, digest: effectDigest(each) }));
        if (effects.length > 0) return;
      }
    } catch (error) {
      this.#pending = [];
      this.fault = error ?? "The episode failed.";
    }
  }
}

/** A user's component may yield anything, and that must fail its own arm alone. */
function checkEffect(effect: SingleEffect): void {
  if (effect.kind === "tool") changes(effect);
  else if (!["model", "decide", "ask", "grade"].includes(effect.kind)) {
    throw new Error("A component yielded something that is not an effect. Call helpers with yield*, not yield.");
  }
}
