// What a database has to do to hold conversations. It needs to know nothing of their contents.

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
}

export interface Append {
  logId: string;
  /** If given, the write is refused unless this is the last entry's `seq`. */
  after?: number;
  /** Left out to only renew or release the lease. */
  data?: string;
  /**
   * The write is refused unless `owner` has the lease or, with `take`, nobody has one that is unexpired.
   * The lease then lasts `ms` more; 0 releases it.
   */
  lease?: { owner: string; ms: number; take: boolean };
}

export interface ConversationInfo {
  id: string;
  /** In milliseconds since the epoch. */
  createdAt: number;
  updatedAt: number;
}

export interface ConversationStore {
  /** Starts a log with its first entry, unless the id has one. */
  create(id: string, logId: string, data: string): Promise<void>;
  /** The entries after `after` and the lease, as of one moment. Undefined if there is no such log. */
  read(id: string, after: number): Promise<StoredLog | undefined>;
  /** All or nothing, and durable before it resolves. False if it was refused. */
  append(id: string, append: Append): Promise<boolean>;
  /** In the order of the ids' UTF-8 bytes. To page, pass the last id as `after`. */
  list(page?: { after?: string; limit?: number }): Promise<ConversationInfo[]>;
  /** False if there was no such log. */
  delete(id: string): Promise<boolean>;
}
