// Does a task again and again. It keeps the process alive only while somebody waits for the next round.

export class Poller {
  readonly #task: () => Promise<void>;
  readonly #interval: () => number;
  readonly #report: (error: unknown) => void;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #round: Promise<void> | undefined;
  #waiters: (() => void)[] = [];
  #failing = false;
  #stopped = false;

  constructor(task: () => Promise<void>, interval: () => number, report: (error: unknown) => void) {
    [this.#task, this.#interval, this.#report] = [task, interval, report];
    this.#schedule();
  }

  /** Resolves after the next round. */
  next(): Promise<void> {
    this.#timer?.ref?.();
    return this.#stopped ? Promise.resolve() : new Promise((resolve) => this.#waiters.push(resolve));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    await this.#round;
    this.#wake();
  }

  #schedule(): void {
    this.#timer = setTimeout(() => void (this.#round = this.#run()), this.#interval());
    this.#timer.unref?.();
  }

  async #run(): Promise<void> {
    try {
      await this.#task();
      this.#failing = false;
    } catch (error) {
      // An outage is reported once, not at every round.
      if (!this.#failing) this.#report(error);
      this.#failing = true;
    }
    if (!this.#stopped) this.#schedule();
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }
}
