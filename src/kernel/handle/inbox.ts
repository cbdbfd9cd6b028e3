// The messages behind the ticket ids in the agent chart's queues.

import type { AgentMessage } from '../messages/messages.ts';
import type { QueuedInput } from '../records/records.ts';

export interface Ticket {
  readonly id: string;
  /** Takes the message back. False if that is too late. */
  cancel(): boolean;
  /** Settles once the message is committed. */
  readonly accepted: Promise<void>;
  /** True once the message is in the history; false if it was cancelled, or the agent was reset. */
  readonly delivered: Promise<boolean>;
}

interface Entry {
  input: QueuedInput;
  /** The commit, while it is under way. */
  accepted?: Promise<void>;
  /** A run is moving it into the history. */
  claimed?: boolean;
  settle(delivered: boolean | Promise<boolean>): void;
}

export class Inbox {
  readonly #entries = new Map<string, Entry>();
  #list: readonly QueuedInput[] | undefined;

  get list(): readonly QueuedInput[] {
    return (this.#list ??= Object.freeze(Array.from(this.#entries.values(), ({ input }) => input)));
  }

  /** Gives the ticket's `delivered`. */
  add(input: QueuedInput, accepted?: Promise<void>): Promise<boolean> {
    this.#list = undefined;
    const delivered = new Promise<boolean>((settle) =>
      this.#entries.set(input.id, { input: Object.freeze(input), accepted, settle }),
    );
    // Most callers never look at it.
    delivered.catch(() => {});
    return delivered;
  }

  has(id: string): boolean {
    return this.#entries.has(id);
  }

  canCancel(id: string): boolean {
    return this.has(id) && !this.#entries.get(id)?.claimed;
  }

  async claim(id: string): Promise<AgentMessage | undefined> {
    await this.#entries.get(id)?.accepted?.catch(() => {});
    const entry = this.#entries.get(id);
    if (entry) entry.claimed = true;
    return entry?.input.message;
  }

  /** What a run claimed and did not deliver can be cancelled again. */
  releaseClaims(): void {
    for (const entry of this.#entries.values()) entry.claimed = false;
  }

  /** What becomes of these messages will not be seen from here. */
  abandon(why: Error): void {
    const failure = Promise.reject<boolean>(why);
    failure.catch(() => {});
    for (const entry of this.#entries.values()) entry.settle(failure);
  }

  remove(id: string, delivered: boolean | Promise<boolean>): void {
    this.#entries.get(id)?.settle(delivered);
    this.#entries.delete(id);
    this.#list = undefined;
  }
}
