import type { SingleEffect, SingleResult } from "../../harness/effects.ts";
import { sleep } from "../../util/abort.ts";
import { Failure } from "../../util/errors.ts";

/** A replay waits this much longer for its sandbox to fail than the first run did. */
const EXTRA_SECONDS = 1;

/** Where an episode's answers from outside its sandbox come from. `ask` gets a new one. */
export interface Replies {
  answer(effect: SingleEffect, ask: () => Promise<SingleResult>, signal: AbortSignal): Promise<SingleResult>;
}

/** Conversations that run side by side may ask in another order. Their texts are left out, since outputs vary. */
const askerOf = (effect: SingleEffect) =>
  effect.kind === "model"
    ? JSON.stringify([effect.model, effect.purpose, effect.request.tools.map(({ name }) => name)])
    : effect.kind;

/** Keeps an episode's replies, so that a control can make the agent run the same commands again. */
export class RecordedReplies implements Replies {
  readonly #byAsker = new Map<string, SingleResult[]>();
  #lastAt = 0;

  get isEmpty(): boolean {
    return this.#byAsker.size === 0;
  }

  async answer(effect: SingleEffect, ask: () => Promise<SingleResult>): Promise<SingleResult> {
    const result = await ask();
    const asker = askerOf(effect);
    const results = this.#byAsker.get(asker) ?? [];
    results.push(result);
    this.#byAsker.set(asker, results);
    this.#lastAt = performance.now();
    return result;
  }

  /** Call at the fault. Each source that it makes gives the replies again at their pace, which background jobs need. */
  replays(): () => Replies {
    const secondsToFault = (performance.now() - this.#lastAt) / 1000;
    return () => {
      const left = new Map([...this.#byAsker].map(([asker, results]) => [asker, results.values()]));
      return {
        async answer(effect, _, signal) {
          const result = left.get(askerOf(effect))?.next().value;
          await sleep(result?.seconds ?? secondsToFault + EXTRA_SECONDS, signal);
          if (!result) throw new Failure("The sandbox has outlasted the recorded replies.");
          return result;
        },
      };
    };
  }
}
