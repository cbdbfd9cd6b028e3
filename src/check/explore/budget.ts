// How much searching one check may do.

export interface BudgetOptions {
  /** 200 million by default. */
  states?: number;
  /** 20,000 by default. */
  ms?: number;
  /** For what the search stores, by its own estimate. 1,000 by default. */
  memoryMb?: number;
}

/** The search cannot give an answer. Its message says why, and the verdict is `incomplete`. */
export class Inconclusive extends Error {}

export class Budget {
  readonly limits: Required<BudgetOptions>;
  states = 0;
  /** Estimated, and not measured, so that a verdict does not depend on when the garbage was last collected. */
  bytes = 0;
  /** A search, but not the building of a graph, gives way to others at so many states. */
  yieldsAt = Infinity;
  readonly #start = performance.now();

  constructor({ states = 200_000_000, ms = 20_000, memoryMb = 1_000 }: BudgetOptions) {
    this.limits = { states, ms, memoryMb };
  }

  get elapsedMs(): number {
    return performance.now() - this.#start;
  }

  /** Throws once `share` of any part of the budget is used. */
  enforce(share = 1): void {
    const { states, ms, memoryMb } = this.limits;
    const used =
      (this.states >= states * share && `${states.toLocaleString('en')} states`) ||
      (this.bytes >= memoryMb * 1e6 * share && `${memoryMb.toLocaleString('en')} MB`) ||
      (this.elapsedMs >= ms * share && `${ms / 1000} s`);
    if (used) throw new Inconclusive(`the budget of ${used} ran out`);
    if (share === 1 && this.states >= this.yieldsAt) throw new Inconclusive('the budget went to another property');
  }

  /** What `work` stores is let go when it ends. */
  async borrow<T>(work: () => Promise<T>): Promise<T> {
    const { bytes } = this;
    try {
      return await work();
    } finally {
      this.bytes = bytes;
    }
  }
}
