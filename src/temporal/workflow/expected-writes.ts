// A client says that it is about to write, and nudges the workflow when it has. If it dies in between, nobody would
// act on what it stored. So until the nudge comes, the workflow reads the log by itself now and then.

import { CancellationScope, condition } from '@temporalio/workflow';

/** They add up to more than a client tries its store for, by default. */
const WAITS_MS = [2_000, 4_000, 12_000];

export class ExpectedWrites {
  readonly #tokens = new Set<string>();
  readonly #readLog: () => void;

  constructor(readLog: () => void) {
    this.#readLog = readLog;
  }

  get tokens(): string[] {
    return [...this.#tokens];
  }

  add(token: string): void {
    this.#tokens.add(token);
    void CancellationScope.nonCancellable(() => this.#watch(token));
  }

  remove(tokens: readonly string[]): void {
    for (const token of tokens) this.#tokens.delete(token);
  }

  async #watch(token: string): Promise<void> {
    for (const ms of WAITS_MS) {
      if (await condition(() => !this.#tokens.has(token), ms)) return;
      this.#readLog();
    }
    this.#tokens.delete(token);
  }
}
