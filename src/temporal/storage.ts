// A conversation's log as the workers and clients on Temporal share it.

import type { Channel } from '../durable/channel.ts';
import { Journal } from '../durable/journal.ts';
import { LogCopy } from '../durable/log-copy.ts';
import type { ConversationStore } from '../durable/store.ts';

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

/** How often the log is read in case the channel lost word of a write. */
export const POLL_MS = 1_000;

// Temporal outlives any of its workers, so its lease on a run does not expire. The run's end releases it.
const OWNER = 'temporal';
const LEASE_MS = 100 * 365 * 24 * 3_600_000;

/** It has read nothing yet. */
export const sharedJournal = (store: ConversationStore, id: string, storeTimeoutMs: number): Journal =>
  new Journal(store, new LogCopy(id, OWNER), { leaseMs: LEASE_MS, storeTimeoutMs, sharesLease: true });
