// A count of things under way, and a way to wait until there are none.

export class Pending {
  #count = 0;
  #waiters: (() => void)[] = [];
  #era = 0;

  /** Counts a promise until it settles, either way. */
  add(promise: Promise<unknown>): void {
    const era = this.#era;
    const done = (): void => {
      if (era === this.#era && --this.#count === 0) this.#wake();
    };
    this.#count++;
    promise.then(done, done);
  }

  /** Undefined when nothing is under way, so that a caller can skip the wait. */
  none(): Promise<void> | undefined {
    if (this.#count > 0) return new Promise<void>((resolve) => this.#waiters.push(resolve)).then(() => this.none());
    return undefined;
  }

  /** Stops waiting for what is under way now. */
  forget(): void {
    this.#era++;
    this.#count = 0;
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }
}
