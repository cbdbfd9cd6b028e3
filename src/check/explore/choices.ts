// Runs ordinary code once for each way that its choices can go.

export class Choices {
  readonly #made: { picked: number; of: number }[] = [];
  #at = 0;

  /** The same code must ask the same questions, given the same answers. */
  pick<T>(options: readonly T[]): T {
    if (options.length === 1) return options[0] as T;
    const choice = (this.#made[this.#at++] ??= { picked: 0, of: options.length });
    return options[choice.picked] as T;
  }

  /** Prepares the next way. False when all have been taken. */
  next(): boolean {
    this.#at = 0;
    for (let last = this.#made.at(-1); last; last = this.#made.at(-1)) {
      if (++last.picked < last.of) return true;
      this.#made.pop();
    }
    return false;
  }
}
