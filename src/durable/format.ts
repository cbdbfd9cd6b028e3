// The stored form of a conversation. Logs outlive releases: a change to these records needs a new FORMAT, and a
// reader for every earlier one.

import { ConversationError } from '../kernel/handle/errors.ts';
import type { LogRecord } from '../kernel/handle/log-records.ts';
import { randomId } from '../kernel/json.ts';
import type { AgentMessage } from '../kernel/messages/messages.ts';
import { stamp } from '../kernel/messages/stamp.ts';
import type { ConversationStore, StoredEntry } from './store.ts';

/** Each entry names its own format. One that names none is in format 1. */
export const FORMAT = 2;

export interface Entry {
  format: number;
  /** In milliseconds since the epoch. */
  at: number;
  records: LogRecord[];
}

/**
 * A reader of format 1 ignores the fields that it does not know, and looks for a format only in a `conversation`
 * record. So this goes before the first newer records of a log that began in format 1, and makes that reader stop.
 */
const FORMAT_MARK = { type: 'conversation', format: FORMAT };

function storedForm(record: LogRecord): object {
  if (record.type === 'conversation') return { ...record, format: FORMAT };
  // The message is in the `queued` record already, and may be large.
  if (record.type === 'message' && record.ticketId) return { ...record, message: undefined };
  return record;
}

export function encode(records: readonly LogRecord[], logFormat = FORMAT, at = Date.now()): string {
  const stored = records.map(storedForm);
  if (logFormat < FORMAT) stored.unshift(FORMAT_MARK);
  // The nonce lets a process recognise its own write, when another could have made the very same one.
  return JSON.stringify({ format: FORMAT, at, nonce: randomId().slice(0, 7), records: stored });
}

export const damaged = (id: string, seq: number, how: string, cause?: unknown): Error =>
  new ConversationError('unreadable', `Entry ${seq} of conversation "${id}" is damaged. ${how}`, { cause });

/** Input that came from a queue has no `message` yet: see `withMessage`. */
export function decode(id: string, { seq, data }: StoredEntry): Entry {
  let entry: Partial<Entry> | null;
  try {
    entry = JSON.parse(data) as Partial<Entry> | null;
  } catch (cause) {
    throw damaged(id, seq, 'It is not JSON.', cause);
  }
  const { at = 0, records } = entry ?? {};
  const first = Array.isArray(records) ? records[0] : undefined;
  const declared = first?.type === 'conversation' ? (first as { format?: number }).format : undefined;
  const format = Math.max(entry?.format ?? 1, declared ?? 1);
  if (!(format <= FORMAT)) {
    const reads = `this loopchart reads formats 1 to ${FORMAT}. Upgrade loopchart to open it.`;
    throw new ConversationError(
      'unreadable',
      `Entry ${seq} of conversation "${id}" is in format ${format}, and ${reads}`,
    );
  }
  if (!records || !first || (seq === 1 && first.type !== 'conversation'))
    throw damaged(id, seq, 'It does not hold the records of a conversation.');
  if (format === 1)
    return { format, at, records: records.map((record, index) => fromFormat1(record, `${seq}-${index}`, at)) };
  return { format, at, records: seq > 1 && first.type === 'conversation' ? records.slice(1) : records };
}

/** Format 1 gave messages no id and no time. Their place in the log never changes, so that gives them both. */
function fromFormat1(record: LogRecord, place: string, at: number): LogRecord {
  const stamped = <M extends AgentMessage>(message: M, id = `message-${place}`): M => stamp(message, id, at);
  switch (record.type) {
    case 'conversation':
      return { ...record, messages: record.messages.map((each, index) => stamped(each, `message-${place}-${index}`)) };
    case 'queued':
      return { ...record, message: stamped(record.message, record.id) };
    case 'run_start':
      return { ...record, prompt: record.prompt && stamped(record.prompt) };
    case 'message':
      return { ...record, message: stamped(record.message, record.ticketId) };
    case 'tool_result':
      return { ...record, result: stamped(record.result) };
    default:
      return record;
  }
}

/** Gives input that came from a queue its message back. */
export function withMessage(record: LogRecord, queued: ReadonlyMap<string, { message: AgentMessage }>): LogRecord {
  if (record.type !== 'message' || !record.ticketId) return record;
  const message = queued.get(record.ticketId)?.message ?? (record.message as AgentMessage | undefined);
  if (!message) throw new Error(`It delivers the input "${record.ticketId}", which is not queued.`);
  return { ...record, message };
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
  return linesOf(id, log?.entries ?? []);
}

export function linesOf(id: string, entries: readonly StoredEntry[]): LogLine[] {
  const queued = new Map<string, { message: AgentMessage }>();
  const lines: LogLine[] = [];
  for (const entry of entries) {
    const { at, records } = decode(id, entry);
    for (const record of records) {
      if (record.type === 'queued') queued.set(record.id, record);
      lines.push({ seq: entry.seq, at, ...withMessage(record, queued) });
    }
  }
  return lines;
}
