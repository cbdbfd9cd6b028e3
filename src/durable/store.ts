// What a database has to do to hold conversations. It needs to know nothing of their contents. Whatever is optional
// here only makes something quicker, or adds to `list`.

import type { Channel } from './channel.ts';

/** The records of one write, as JSON text. `seq` counts a conversation's entries from 1. */
export interface StoredEntry {
  seq: number;
  data: string;
}

export interface StoredLog {
  /** Tells this log from an earlier one of the same id that was deleted. */
  logId: string;
  entries: StoredEntry[];
  /** The lease, expired or not. `expiresInMs` is by the store's clock. */
  lease?: { owner: string; expiresInMs: number };
  /** The time by the store's clock, in milliseconds since the epoch. With it, machines whose clocks differ date entries alike. */
  now?: number;
}

/** A log without its entries. */
export interface LogHead extends Omit<StoredLog, 'entries'> {
  id: string;
  /** That of the last entry. */
  seq: number;
  /** The `seq` of the last entry that was appended as a checkpoint, or else 1. */
  checkpoint: number;
}

/** What `list` needs to know of a log. */
export interface LogSummary {
  /** `tool-waiting`: a running tool waits for an approval. Like `running`, that lasts only as long as the lease. */
  status: 'idle' | 'running' | 'waiting' | 'tool-waiting';
  title?: string;
}

export interface Append {
  logId: string;
  /** If given, the write is refused unless this is the last entry's `seq`. */
  after?: number;
  /** Left out to only renew or release the lease. */
  data?: string;
  /**
   * The write is refused unless `owner` has the lease or, with `take`, nobody has one that is unexpired.
   * The lease then lasts `ms` more; 0 releases it. A store may end it early once the writer's process has died,
   * unless `outlivesProcess`.
   */
  lease?: { owner: string; ms: number; take: boolean; outlivesProcess?: boolean };
  /** The conversation can be opened from this entry on. */
  checkpoint?: boolean;
  /** Takes the place of the summary so far. */
  summary?: LogSummary;
}

export type ConversationStatus = 'idle' | 'running' | 'waiting' | 'interrupted';

export interface ConversationInfo {
  id: string;
  /** In milliseconds since the epoch. */
  createdAt: number;
  updatedAt: number;
  /** The stores of this package always give it. */
  status?: ConversationStatus;
  /** The conversation's note `title`, if that is text. */
  title?: string;
}

export interface ListOptions {
  /** The last conversation of the page before, or its id. */
  after?: string | Pick<ConversationInfo, 'id' | 'updatedAt'> | undefined;
  limit?: number;
  status?: ConversationStatus;
  /** Only the ids that start with this. */
  prefix?: string;
  /** `id`, the default, is the order of the ids' UTF-8 bytes. `newest` puts the last one written to first. */
  order?: 'id' | 'newest';
}

export interface ConversationStore {
  /** Starts a log with its first entry, unless the id has one. */
  create(id: string, logId: string, data: string, summary?: LogSummary): Promise<void>;
  /** The entries after `after` and the lease, as of one moment. Undefined if there is no such log. */
  read(id: string, after: number): Promise<StoredLog | undefined>;
  /** All or nothing, and durable before it resolves. False if it was refused. */
  append(id: string, append: Append): Promise<boolean>;
  /** In the order of the ids' UTF-8 bytes. To page, pass the last id as `after`. */
  list(page?: { after?: string; limit?: number }): Promise<ConversationInfo[]>;
  /** False if there was no such log. */
  delete(id: string): Promise<boolean>;
  /** The heads of those of the logs that exist. With it, one query polls all open conversations. */
  heads?(ids: readonly string[]): Promise<LogHead[]>;
  /** With it, deltas and tool updates reach the handles of other processes. */
  readonly channel?: Channel | undefined;
}

/** A store that keeps each log's summary, and lists by it. All the stores of this package do. */
export interface IndexedStore extends ConversationStore {
  list(options?: ListOptions): Promise<(ConversationInfo & { status: ConversationStatus })[]>;
  heads(ids: readonly string[]): Promise<LogHead[]>;
}
