// How a journal's store has been answering, and so how long it is waited for.

import { LONGEST_PAUSE_MS, pauseAfter, within } from './patience.ts';

export class StoreHealth {
  /** When the store last failed. */
  failedAt = -Infinity;
  /** It has not answered since. */
  isFailing = false;

  readonly #timeoutMs: number;
  /** How often the journal has paused since a write was last answered. */
  #pauses = 0;
  /** When the request began that the store has failed, or has yet to answer. */
  #stalledSince: number | undefined;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** For how long the store has kept the next write waiting. */
  get stalledMs(): number {
    return this.#stalledSince === undefined ? 0 : Date.now() - this.#stalledSince;
  }

  /** When to give up a write that was asked for at `since`. Its wait behind writes that went through does not count. */
  deadlineOf({ since }: { since: number }): number {
    return Math.max(since, this.#stalledSince ?? Date.now()) + this.#timeoutMs;
  }

  /** Makes one request, and waits for it only until the deadline of `awaited`, the next write that has a caller. */
  async ask<T>(request: () => Promise<T>, awaited: { since: number } | undefined): Promise<T> {
    const wasStalled = this.#stalledSince !== undefined;
    this.#stalledSince ??= Date.now();
    const ms = awaited ? this.deadlineOf(awaited) - Date.now() : this.#timeoutMs;
    try {
      const answer = await within(Math.max(ms, LONGEST_PAUSE_MS), request());
      // A store may answer reads while it fails writes, so only `noteWriteAnswered` ends an earlier stall.
      if (!wasStalled) this.#stalledSince = undefined;
      this.isFailing = false;
      return answer;
    } catch (error) {
      this.isFailing = true;
      this.failedAt = Date.now();
      throw error;
    }
  }

  noteWriteAnswered(): void {
    this.#stalledSince = undefined;
    this.#pauses = 0;
  }

  noteNothingWaits(): void {
    this.#stalledSince = undefined;
  }

  /** The wait before the next try. It keeps the process alive only if `isAwaited`. */
  pause(isAwaited: boolean): Promise<unknown> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, pauseAfter(this.#pauses++));
      if (!isAwaited) timer.unref?.();
    });
  }
}
