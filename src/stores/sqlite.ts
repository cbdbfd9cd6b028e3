// Conversations in a SQLite file, which the processes of one machine can share.

import type { ConversationInfo, ConversationStore, StoredEntry } from '../durable/store.ts';

type Value = string | number | null;

/** What `node:sqlite` and better-sqlite3 have in common. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): {
    run(...values: Value[]): { changes: number | bigint };
    get(...values: Value[]): unknown;
    all(...values: Value[]): unknown[];
  };
  close(): unknown;
}

export interface SqliteStore extends ConversationStore {
  /** Closes the database. Close its conversations first. */
  close(): void;
}

const BUSY_MS = 5_000;

// In WAL mode only `synchronous = FULL` makes a commit survive a power cut.
const SCHEMA = `
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  CREATE TABLE IF NOT EXISTS loopchart_conversations (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, log_id TEXT NOT NULL, seq INTEGER NOT NULL,
    lease_owner TEXT, lease_until INTEGER NOT NULL DEFAULT 0, created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS loopchart_entries (
    conversation INTEGER NOT NULL, seq INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (conversation, seq));`;

interface Head {
  key: number;
  log_id: string;
  seq: number;
  lease_owner: string | null;
  lease_until: number;
  updated_at: number;
}

function openFile(path: string): SqliteDatabase {
  const sqlite = process.getBuiltinModule('node:sqlite') as typeof import('node:sqlite') | undefined;
  if (!sqlite)
    throw new Error(
      `Node ${process.versions.node} has no node:sqlite. Use Node 22.13 or later, or pass an open better-sqlite3 database: sqliteStore(new Database(path)).`,
    );
  try {
    return new sqlite.DatabaseSync(path);
  } catch (cause) {
    throw new Error(`The database "${path}" cannot be opened. Check that its folder exists and is writable.`, {
      cause,
    });
  }
}

function setUp(db: SqliteDatabase): void {
  db.exec(`PRAGMA busy_timeout = ${BUSY_MS}`);
  // Two processes that both switch a new file to WAL would deadlock, so SQLite fails one at once, timeout or not.
  for (const until = Date.now() + BUSY_MS; ;)
    try {
      return void db.exec(SCHEMA);
    } catch (error) {
      if (Date.now() > until || !String(error).includes('database is locked')) throw error;
    }
}

/** Takes a file's path, or an open `node:sqlite` or better-sqlite3 database. */
export function sqliteStore(database: string | SqliteDatabase): SqliteStore {
  if (!database || (typeof database !== 'string' && typeof database.prepare !== 'function'))
    throw new TypeError("sqliteStore takes a file's path, or an open node:sqlite or better-sqlite3 database.");
  const db = typeof database === 'string' ? openFile(database) : database;
  setUp(db);
  const sql = {
    write: db.prepare('BEGIN IMMEDIATE'),
    read: db.prepare('BEGIN'),
    commit: db.prepare('COMMIT'),
    head: db.prepare('SELECT * FROM loopchart_conversations WHERE id = ?'),
    create: db.prepare(
      'INSERT INTO loopchart_conversations (id, log_id, seq, created_at, updated_at) VALUES (?, ?, 1, ?, ?)',
    ),
    advance: db.prepare(
      'UPDATE loopchart_conversations SET seq = ?, lease_owner = ?, lease_until = ?, updated_at = ? WHERE key = ?',
    ),
    insert: db.prepare('INSERT INTO loopchart_entries VALUES (?, ?, ?)'),
    entries: db.prepare('SELECT seq, data FROM loopchart_entries WHERE conversation = ? AND seq > ? ORDER BY seq'),
    list: db.prepare(
      'SELECT id, created_at AS createdAt, updated_at AS updatedAt FROM loopchart_conversations WHERE id > ? ORDER BY id LIMIT ?',
    ),
    deleteHead: db.prepare('DELETE FROM loopchart_conversations WHERE key = ?'),
    deleteEntries: db.prepare('DELETE FROM loopchart_entries WHERE conversation = ?'),
  };
  const headOf = (id: string): Head | undefined => sql.head.get(id) as Head | undefined;

  async function transaction<T>(mode: 'read' | 'write', id: string, work: (head: Head | undefined) => T): Promise<T> {
    sql[mode].run();
    try {
      const result = work(headOf(id));
      sql.commit.run();
      return result;
    } catch (error) {
      try {
        db.exec('ROLLBACK');
      } catch {
        // After some errors, a full disk among them, SQLite has rolled back already.
      }
      throw error;
    }
  }

  return {
    create: (id, logId, data) =>
      transaction('write', id, (head) => {
        if (head) return;
        sql.create.run(id, logId, Date.now(), Date.now());
        sql.insert.run((headOf(id) as Head).key, 1, data);
      }),

    read: (id, after) =>
      transaction('read', id, (head) => {
        if (!head) return undefined;
        const { lease_owner: owner, lease_until: until } = head;
        const entries = head.seq > after ? (sql.entries.all(head.key, after) as StoredEntry[]) : [];
        return {
          logId: head.log_id,
          entries,
          ...(owner !== null && { lease: { owner, expiresInMs: until - Date.now() } }),
        };
      }),

    append: (id, { logId, after, data, lease }) =>
      transaction('write', id, (head) => {
        const now = Date.now();
        if (head?.log_id !== logId || head.seq !== (after ?? head.seq)) return false;
        if (lease && head.lease_owner !== lease.owner && !(lease.take && head.lease_until <= now)) return false;
        const [owner, until] = !lease
          ? [head.lease_owner, head.lease_until]
          : lease.ms > 0
            ? [lease.owner, now + lease.ms]
            : [null, 0];
        if (data === undefined) sql.advance.run(head.seq, owner, until, head.updated_at, head.key);
        else {
          sql.insert.run(head.key, head.seq + 1, data);
          sql.advance.run(head.seq + 1, owner, until, now, head.key);
        }
        return true;
      }),

    list: async ({ after = '', limit = -1 } = {}) =>
      (sql.list.all(after, limit) as ConversationInfo[]).map(({ id, createdAt, updatedAt }) => ({
        id,
        createdAt,
        updatedAt,
      })),

    delete: (id) =>
      transaction('write', id, (head) => {
        if (!head) return false;
        sql.deleteEntries.run(head.key);
        sql.deleteHead.run(head.key);
        return true;
      }),

    close: () => void db.close(),
  };
}
