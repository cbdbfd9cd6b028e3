// How much searching one check may do.

import { performance } from 'node:perf_hooks';

export interface BudgetOptions {
  /** 200 million by default. */
  states?: number;
  /** By the clock. The default is 20,000, not counting the time that a busy machine gives to other processes. */
  ms?: number;
  /** 1,000 by default. */
  memoryMb?: number;
}

/** The search cannot give an answer. Its message says why, and the verdict is `incomplete`. */
export class Inconclusive extends Error {
  /** Up to how many turns the property was shown to hold, in words. */
  safeFor: string | undefined;
}

/** A search had used its share of the budget, and may get further with more. */
export class ShareSpent extends Inconclusive {}

/** A process grows by this much on garbage alone, so below it only the estimate counts. */
const LEAST_MEASURED_MB = 250;

/** On a busy machine the default budget lasts at most so many times as long. */
const MOST_STRETCH = 4;

/** How long the process has worked, or has waited of its own accord. */
function ownMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000 + performance.eventLoopUtilization().idle;
}

export class Budget {
  readonly limits: Required<BudgetOptions>;
  states = 0;
  /** The time spent in the user's workflow and monitors, as so many states. A share counts it too. */
  effort = 0;
  /**
   * An estimate of what the searches store, with the garbage that comes with it. It stops a search at the same place
   * each time. The growth of the process is measured too, for what no estimate can know: the size of the user's values.
   */
  bytes = 0;
  #shareEnds = { work: Infinity, ms: Infinity };
  readonly #start = performance.now();
  readonly #startBytes = process.memoryUsage.rss();
  /** Undefined if the user gave the time, which is then by the clock. */
  readonly #ownAtStart: number | undefined;
  #lostMs = 0;
  #kept = 0;
  #measuredAt = 0;
  #grownBytes = 0;

  constructor({ states = 200_000_000, ms, memoryMb = 1_000 }: BudgetOptions) {
    this.limits = { states, ms: ms ?? 20_000, memoryMb };
    this.#ownAtStart = ms === undefined ? ownMs() : undefined;
  }

  get elapsedMs(): number {
    return performance.now() - this.#start;
  }

  /** Of the time that has passed, what counts. */
  get usedMs(): number {
    const { elapsedMs } = this;
    if (elapsedMs > this.#measuredAt + 20) this.#measure(elapsedMs);
    return elapsedMs - this.#lostMs;
  }

  #measure(elapsedMs: number): void {
    this.#measuredAt = elapsedMs;
    this.#grownBytes = process.memoryUsage.rss() - this.#startBytes;
    if (this.#ownAtStart === undefined) return;
    const counted = Math.max(ownMs() - this.#ownAtStart, elapsedMs / MOST_STRETCH);
    this.#lostMs = Math.max(0, elapsedMs - counted);
  }

  /** Throws once `part` of the whole budget is used. */
  enforceWhole(part = 1): void {
    const { states, ms, memoryMb } = this.limits;
    const { usedMs } = this;
    const isFull =
      this.bytes >= memoryMb * 1e6 * part || this.#grownBytes >= Math.max(memoryMb * 0.85, LEAST_MEASURED_MB) * 1e6;
    const used =
      (this.states >= states * part && `${states.toLocaleString('en')} states`) ||
      (isFull && `${memoryMb.toLocaleString('en')} MB`) ||
      (usedMs >= ms * part && `${ms / 1000} s`);
    if (used) throw new Inconclusive(`the budget of ${used} ran out`);
  }

  /** Throws once the whole budget is used, or the present share of it. */
  enforce(): void {
    this.enforceWhole();
    const { states, ms } = this.limits;
    if (this.states + this.effort >= this.#shareEnds.work)
      throw new ShareSpent(`the budget of ${states.toLocaleString('en')} states ran out`);
    if (this.usedMs >= this.#shareEnds.ms) throw new ShareSpent(`the budget of ${ms / 1000} s ran out`);
  }

  /** Gives `work` a part of what is left, and no more than `mostStates`. */
  async share<T>(part: number, work: () => Promise<T>, mostStates = Infinity): Promise<T> {
    const outer = this.#shareEnds;
    const { states, effort, usedMs, limits } = this;
    this.#shareEnds = {
      work: Math.min(outer.work, states + effort + Math.min(mostStates, (limits.states - states) * part)),
      ms: Math.min(outer.ms, usedMs + (limits.ms - usedMs) * part),
    };
    try {
      return await work();
    } finally {
      this.#shareEnds = outer;
    }
  }

  /** Counts memory that stays in use until the check ends. */
  keep(bytes: number): void {
    this.bytes += bytes;
    this.#kept += bytes;
  }

  /** What `work` stores is let go when it ends, but for what it `keep`s. */
  async borrow<T>(work: () => Promise<T>): Promise<T> {
    const borrowed = this.bytes - this.#kept;
    try {
      return await work();
    } finally {
      this.bytes = this.#kept + borrowed;
    }
  }
}
