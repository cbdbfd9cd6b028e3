// Reading a conversation's log for the first time, and starting one. Stored conversations and Temporal both do it here.

import { describe } from '../kernel/errors.ts';
import { ConversationData } from '../kernel/handle/conversation-data.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import type { LogRecord } from '../kernel/handle/log-records.ts';
import { randomId, sameJson, storedJson, type Json } from '../kernel/json.ts';
import { stampAll } from '../kernel/messages/stamp.ts';
import type { AgentOptions } from '../kernel/options/options.ts';
import { resolveMessages } from '../kernel/options/settings.ts';
import { ConversationDeleted, wrongContext } from './errors.ts';
import { encode } from './format.ts';
import { summaryAfter } from './listing.ts';
import type { LogCopy } from './log-copy.ts';
import { patiently } from './patience.ts';
import type { ConversationStore, StoredLog } from './store.ts';

/** `context` and `messages` start a new conversation. One that exists has its own. */
export interface OpenOptions<Context = unknown> extends Pick<AgentOptions<Context>, 'context' | 'messages'> {
  store: ConversationStore;
  id: string;
  /** False fails with the code `deleted` if there is no such conversation. */
  create?: boolean;
  /** For how long a store that fails or is silent is tried, before a verb or a run fails. */
  storeTimeoutMs?: number;
}

export function checkMilliseconds(values: Record<string, number>): void {
  for (const [name, value] of Object.entries(values))
    if (!Number.isInteger(value) || value <= 0 || value >= 2 ** 31)
      throw new RangeError(`${name} must be a whole number of milliseconds above 0, but it is ${describe(value)}.`);
}

export function contextAsJson(context: unknown): Json | undefined {
  if (context === undefined) return undefined;
  return storedJson(context, 'context', 'The option "context"', ' Give what is not JSON as "deps".');
}

/** Fills `copy` from the log, which is started first if need be. It refuses a conversation with another context. */
export async function openLog(copy: LogCopy, options: OpenOptions & { storeTimeoutMs: number }): Promise<void> {
  const { store, id, create = true, storeTimeoutMs } = options;
  if (typeof create !== 'boolean') throw new TypeError('The option "create" must be true or false.');
  const context = contextAsJson(options.context);
  const messages = stampAll(resolveMessages(options.messages), { newId: randomId, now: Date.now });

  async function read(): Promise<boolean> {
    const sentAt = Date.now();
    return takeLog(copy, await patiently(id, storeTimeoutMs, () => readFromCheckpoint(store, id)), sentAt);
  }
  let exists = await read();
  if (!exists && create) {
    await createLog(store, id, [{ type: 'conversation', context, messages }], storeTimeoutMs);
    exists = await read();
  }
  if (!exists) throw new ConversationDeleted(id, 'has been deleted, or was never created');
  // Either choice could act for the wrong customer.
  if (context !== undefined && copy.data.context !== undefined && !sameJson(context, copy.data.context))
    throw wrongContext(id);
}

/** Gives the `logId` that the log has, if this call was the one to start it. */
async function createLog(
  store: ConversationStore,
  id: string,
  first: readonly LogRecord[],
  ms: number,
): Promise<string> {
  const logId = randomId();
  const entry = encode(first);
  await patiently(id, ms, () => store.create(id, logId, entry, summaryAfter(new ConversationData(), first)));
  return logId;
}

/** Starts the log of a fork, under an id that nothing has yet. */
export async function createFork(
  store: ConversationStore,
  id: string,
  first: readonly LogRecord[],
  ms: number,
): Promise<void> {
  const logId = await createLog(store, id, first, ms);
  const log = await patiently(id, ms, () => store.read(id, 1));
  if (log?.logId !== logId)
    throw new ConversationError('id_taken', `There is a conversation "${id}" already. Give the fork another id.`);
}

/** Reads from the latest checkpoint on, where the store knows of one. False if there is no such log. */
export async function readInto(copy: LogCopy, store: ConversationStore): Promise<boolean> {
  const sentAt = Date.now();
  return takeLog(copy, await readFromCheckpoint(store, copy.id), sentAt);
}

async function readFromCheckpoint(store: ConversationStore, id: string): Promise<StoredLog | undefined> {
  const [head] = (await store.heads?.([id])) ?? [];
  const log = await store.read(id, (head?.checkpoint ?? 1) - 1);
  // It has been deleted and started again in between.
  return head && log && log.logId !== head.logId ? store.read(id, 0) : log;
}

function takeLog(copy: LogCopy, log: StoredLog | undefined, sentAt: number): boolean {
  if (!log) return false;
  copy.logId = log.logId;
  copy.takeHead(log, sentAt);
  for (const entry of log.entries) copy.takeForeign(entry);
  return true;
}
