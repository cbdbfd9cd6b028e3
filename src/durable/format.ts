// The stored form of a conversation. Logs outlive releases: a change to these records needs a new FORMAT, and a
// reader for every earlier one.

import { randomId, type Json } from '../kernel/json.ts';
import type { AgentMessage } from '../kernel/messages/messages.ts';
import type { AgentRecord } from '../kernel/records/records.ts';
import type { ConversationStore, StoredEntry } from './store.ts';

export const FORMAT = 1;

export type LogRecord =
  | AgentRecord
  | { type: 'conversation'; format: number; context?: Json; messages: AgentMessage[] }
  /** Asks the open run to end, wherever it runs. */
  | { type: 'abort' | 'stop'; runId?: string };

interface Entry {
  /** In milliseconds since the epoch. */
  at: number;
  records: LogRecord[];
}

// The nonce lets a process recognise its own write, when another could have made the very same one.
export const encode = (records: LogRecord[]): string =>
  JSON.stringify({ at: Date.now(), nonce: randomId().slice(0, 7), records });

export function decode(id: string, { seq, data }: StoredEntry): Entry {
  let entry: Entry | undefined;
  try {
    entry = JSON.parse(data) as Entry;
  } catch (cause) {
    throw new Error(`Entry ${seq} of conversation "${id}" is damaged: it is not JSON.`, { cause });
  }
  const [first] = Array.isArray(entry?.records) ? entry.records : [];
  if (!first || (seq === 1 && first.type !== 'conversation'))
    throw new Error(`Entry ${seq} of conversation "${id}" is damaged, or was written by a newer loopchart.`);
  if (first.type === 'conversation' && first.format !== FORMAT)
    throw new Error(
      `Conversation "${id}" is stored in format ${first.format}, and this loopchart reads format ${FORMAT}. Upgrade loopchart to open it.`,
    );
  return entry;
}

const MAX_ID_LENGTH = 512;

export function checkAddress(store: ConversationStore, id: string): void {
  if (typeof store?.append !== 'function')
    throw new TypeError(
      'The option "store" needs a store, such as sqliteStore(path), postgresStore(pool) or memoryStore().',
    );
  if (typeof id !== 'string' || !id || id.length > MAX_ID_LENGTH || id.includes('\0') || !id.isWellFormed())
    throw new TypeError(`A conversation's id must be text of 1 to ${MAX_ID_LENGTH} characters, without NUL.`);
}

/** A record, with the number and the time of the write that stored it. */
export type LogLine = LogRecord & { seq: number; at: number };

/** A conversation's audit trail, oldest first. Empty if there is no such conversation. */
export async function readLog(store: ConversationStore, id: string): Promise<LogLine[]> {
  checkAddress(store, id);
  const log = await store.read(id, 0);
  return (log?.entries ?? []).flatMap((entry) => {
    const { at, records } = decode(id, entry);
    return records.map((record) => ({ seq: entry.seq, at, ...record }));
  });
}
