import { BudgetExhausted } from "./endpoint.ts";
import { WaitQueue } from "./traffic/wait-queue.ts";

/** Money set aside for one call. */
export interface Reservation {
  /** Replaces it with what the call cost. An unknown cost is the whole amount. Only the first settlement counts. */
  settle(costUsd?: number): void;
}

/** A budget, in this process or in another. */
export interface Reserver {
  /** Waits until the amount fits beside other reservations. Rejects with `BudgetExhausted` if it never can. */
  reserve(usd: number, signal?: AbortSignal): Promise<Reservation>;
}

/** A hard cap on spend. Each call reserves its worst case first, so calls in flight cannot pass the cap together. */
export class Budget implements Reserver {
  readonly capUsd: number;
  readonly #ownerLabel: string;
  #spent: number;
  #reserved = 0;
  #openReservations = 0;
  readonly #waiting = new WaitQueue<number, boolean>(() => this.#serve());

  /** `ownerLabel` names the budget in a refusal, as in "this session's". */
  constructor(capUsd: number, spentUsd = 0, ownerLabel = "the") {
    this.capUsd = capUsd;
    this.#spent = spentUsd;
    this.#ownerLabel = ownerLabel;
  }

  get spentUsd(): number {
    return this.#spent;
  }

  get reservedUsd(): number {
    return this.#reserved;
  }

  async reserve(usd: number, signal?: AbortSignal): Promise<Reservation> {
    if (!(await this.#waiting.join(usd, signal))) {
      const [spent, needed] = [this.#spent, usd].map((amount) => Number(amount.toPrecision(4)));
      throw new BudgetExhausted(
        `$${spent} of ${this.#ownerLabel} $${this.capUsd} budget is spent, and the next call could cost $${needed}.`,
      );
    }
    let settled = false;
    return {
      settle: (costUsd = usd) => {
        if (settled) return;
        settled = true;
        this.#openReservations -= 1;
        // Reset at zero, so that rounding errors do not build up.
        this.#reserved = this.#openReservations === 0 ? 0 : this.#reserved - usd;
        this.#spent += costUsd;
        this.#serve();
      },
    };
  }

  /** Counts what was spent with no reservation, as before a resume. */
  charge(usd: number): void {
    this.#spent += usd;
  }

  #serve(): void {
    for (const { request: usd, answer } of this.#waiting) {
      if (usd > 0 && this.#spent + usd > this.capUsd) {
        answer(false);
      } else if (usd === 0 || this.#spent + this.#reserved + usd <= this.capUsd) {
        this.#openReservations += 1;
        this.#reserved += usd;
        answer(true);
      } else {
        // First come, first served: short prompts must not starve the arms with long ones.
        return;
      }
    }
  }
}

/** Reserves `usd` in each budget that is given, and releases them all if one refuses. */
export async function reserveIn(
  budgets: (Reserver | undefined)[],
  usd: number,
  signal?: AbortSignal,
): Promise<Reservation> {
  const held: Reservation[] = [];
  const settle = (costUsd?: number) => {
    for (const reservation of held) reservation.settle(costUsd);
  };
  try {
    for (const budget of budgets) if (budget) held.push(await budget.reserve(usd, signal));
  } catch (error) {
    settle(0);
    throw error;
  }
  return { settle };
}
