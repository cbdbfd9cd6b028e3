// A conversation's log as the workers and clients on Temporal share it.

import { Journal, type Write } from '../durable/journal.ts';
import type { ConversationStore } from '../durable/store.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { Channel } from './channel.ts';

export interface Storage {
  store: ConversationStore;
  /** Carries deltas, and word of each write, between the processes. */
  channel: Channel;
}

/** Checks the options that workers and clients have in common. */
export function checkShared({ store, channel }: Storage, taskQueue: string): void {
  if (typeof store?.append !== 'function')
    throw new TypeError('The option "store" needs a store that every process can reach, such as postgresStore(pool).');
  if (typeof channel?.publish !== 'function')
    throw new TypeError('The option "channel" needs a channel, such as postgresChannel(pool).');
  if (typeof taskQueue !== 'string' || !taskQueue) throw new TypeError('The option "taskQueue" must be a name.');
}

/** Events that no record stands for. They came after log entry `after`. */
export interface LiveEvents {
  after: number;
  events: AgentEvent[];
}

/** How often the log is read in case the channel lost word of a write. */
export const POLL_MS = 1_000;

// Temporal outlives any of its workers, so its lease on a run does not expire. The run's end releases it.
const OWNER = 'temporal';
const LEASE_MS = 100 * 365 * 24 * 3_600_000;

export class SharedLog {
  readonly journal: Journal;
  readonly #channel: Channel;
  readonly #report: (error: unknown) => void;
  #nextPull: Promise<void> | undefined;
  #pulling: Promise<unknown> = Promise.resolve();
  #announcing = 0;
  #failing = false;

  constructor({ store, channel }: Storage, id: string, report: (error: unknown) => void) {
    this.journal = new Journal(store, id, LEASE_MS, OWNER);
    [this.#channel, this.#report] = [channel, report];
  }

  /** Reads all that was written before the call. Callers that come together share a read. */
  pull(): Promise<void> {
    this.#nextPull ??= this.#pulling.then(() => {
      this.#nextPull = undefined;
      return this.journal.pull();
    });
    this.#pulling = this.#nextPull.catch(() => {});
    return this.#nextPull;
  }

  /** Stores records as `Journal.write` does, and tells the other processes. */
  async write(write: Write): Promise<boolean> {
    const stored = await this.journal.write(write);
    // Writes that come while an announcement is on its way share the next.
    if (stored && this.#announcing++ === 0) void this.#announce();
    return stored;
  }

  /** Calls `listener` when another process has written something that this one has not read. */
  onWritten(listener: () => void): Promise<() => Promise<void>> {
    return this.#channel.subscribe(`log:${this.journal.id}`, (seq) => Number(seq) > this.journal.seq && listener());
  }

  publishLive(live: LiveEvents): Promise<void> {
    return this.#publish('live', JSON.stringify(live));
  }

  onLive(listener: (live: LiveEvents) => void): Promise<() => Promise<void>> {
    return this.#channel.subscribe(`live:${this.journal.id}`, (text) => listener(JSON.parse(text) as LiveEvents));
  }

  /** Asks any worker that is still running the tool of this call to say so in the log. */
  callRoll(call: number): Promise<void> {
    return this.#channel.publish(`roll:${this.journal.id}`, String(call));
  }

  onRollCall(listener: (call: number) => void): Promise<() => Promise<void>> {
    return this.#channel.subscribe(`roll:${this.journal.id}`, (call) => listener(Number(call)));
  }

  async #announce(): Promise<void> {
    while (this.#announcing > 0) {
      const covered = this.#announcing;
      await this.#publish('log', String(this.journal.seq));
      this.#announcing -= covered;
    }
  }

  /** Never rejects. An outage is reported once. */
  async #publish(topic: string, text: string): Promise<void> {
    try {
      await this.#channel.publish(`${topic}:${this.journal.id}`, text);
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) this.#report(error);
      this.#failing = true;
    }
  }
}
