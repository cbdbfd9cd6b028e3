// An Agent whose records go to a log that other processes share.

import { describe } from '../kernel/errors.ts';
import { Agent } from '../kernel/handle/agent.ts';
import type { Parts } from '../kernel/handle/parts.ts';
import type { ForkOptions } from '../kernel/options/options.ts';

/* oxlint-disable typescript/no-misused-promises -- a caller that does not wait still gets its writes in order */
/** With a store, these resolve once their record is in it. */
export interface Conversation<Context = unknown, Deps = unknown> extends Agent<Context, Deps> {
  abort(): Promise<void>;
  stop(): Promise<void>;
  reset(): Promise<void>;
  /** Close the fork too when you are done with it. */
  fork(options?: ForkOptions): Promise<Conversation<Context, Deps>>;
}
/* oxlint-enable typescript/no-misused-promises */

export class Conversation<Context = unknown, Deps = unknown> extends Agent<Context, Deps> {
  readonly id: string;
  readonly #close: (graceMs: number) => Promise<void>;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(id: string, parts: Parts, close: (graceMs: number) => Promise<void>) {
    super(undefined, parts);
    this.id = id;
    this.#close = close;
  }

  /**
   * Lets go of the conversation. An open run stays open in the log, for any process to resume. The calls that this
   * handle has approved are started and nothing else is, and tools that are running get `graceMs` to finish.
   */
  async close({ graceMs = 1_000 }: { graceMs?: number } = {}): Promise<void> {
    if (typeof graceMs !== 'number' || !(graceMs >= 0))
      throw new RangeError(`graceMs must be a number of 0 or more, or Infinity, but it is ${describe(graceMs)}.`);
    return (this.#closing ??= this.#close(graceMs));
  }
}
