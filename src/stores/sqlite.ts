// Conversations in a SQLite file, which the processes of one machine can share.

import { statusFromLog, toListQuery } from '../durable/listing.ts';
import { memoryChannel } from '../durable/memory-channel.ts';
import type { IndexedStore, StoredEntry, StoredLog } from '../durable/store.ts';
import { infoOf, listSql, titleColumn, type ListRow } from './list-query.ts';
import { holderHasDied, holderOf } from './process-identity.ts';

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

export interface SqliteStore extends IndexedStore {
  /** Closes the database. Close its conversations first. */
  close(): void;
}

const BUSY_MS = 5_000;

// The tables as version 0.1 made them. In WAL mode only `synchronous = FULL` makes a commit survive a power cut.
const SCHEMA = `
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  CREATE TABLE IF NOT EXISTS loopchart_conversations (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, log_id TEXT NOT NULL, seq INTEGER NOT NULL,
    lease_owner TEXT, lease_until INTEGER NOT NULL DEFAULT 0, created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS loopchart_entries (
    conversation INTEGER NOT NULL, seq INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (conversation, seq));`;

// What has been added since. A row with no status has yet to be indexed.
const MIGRATION = `
  ALTER TABLE loopchart_conversations ADD COLUMN checkpoint INTEGER NOT NULL DEFAULT 1;
  ALTER TABLE loopchart_conversations ADD COLUMN lease_holder TEXT;
  ALTER TABLE loopchart_conversations ADD COLUMN title TEXT;
  ALTER TABLE loopchart_conversations ADD COLUMN status TEXT;
  CREATE INDEX loopchart_by_status ON loopchart_conversations (status, id);
  CREATE INDEX loopchart_by_status_and_time ON loopchart_conversations (status, updated_at, id);
  CREATE INDEX loopchart_by_time ON loopchart_conversations (updated_at, id);
  CREATE INDEX loopchart_held ON loopchart_conversations (lease_holder) WHERE lease_holder IS NOT NULL;`;

interface Head {
  key: number;
  id: string;
  log_id: string;
  seq: number;
  checkpoint: number;
  lease_owner: string | null;
  lease_until: number;
  /** The process that has the lease. */
  lease_holder: string | null;
  updated_at: number;
  status: string | null;
  title: string | null;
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

function makeTables(db: SqliteDatabase): void {
  db.exec(`PRAGMA busy_timeout = ${BUSY_MS}`);
  // Two processes that both switch a new file to WAL would deadlock, so SQLite fails one at once, timeout or not.
  const until = Date.now() + BUSY_MS;
  for (;;)
    try {
      db.exec(SCHEMA);
      return;
    } catch (error) {
      if (Date.now() > until || !String(error).includes('database is locked')) throw error;
    }
}

function rollBack(db: SqliteDatabase): void {
  try {
    db.exec('ROLLBACK');
  } catch {
    // After some errors, a full disk among them, SQLite has rolled back already.
  }
}

function migrate(db: SqliteDatabase): void {
  const column = db.prepare("SELECT 1 FROM pragma_table_info('loopchart_conversations') WHERE name = 'status'");
  if (column.get()) return;
  db.exec('BEGIN IMMEDIATE');
  try {
    // Another process may have done it while this one waited for the lock.
    if (!column.get()) db.exec(MIGRATION);
    db.exec('COMMIT');
  } catch (error) {
    rollBack(db);
    throw error;
  }
}

/** When a lease runs out. That of a process which has died already has. */
const leaseEnd = (head: Head): number =>
  head.lease_until > Date.now() && holderHasDied(head.lease_holder, head.lease_owner) ? 0 : head.lease_until;

function leaseOf(head: Head): Pick<StoredLog, 'lease'> {
  const { lease_owner: owner } = head;
  return owner === null ? {} : { lease: { owner, expiresInMs: leaseEnd(head) - Date.now() } };
}

function prepareAll(db: SqliteDatabase) {
  const update = (columns: string) => db.prepare(`UPDATE loopchart_conversations SET ${columns} WHERE key = ?`);
  return {
    write: db.prepare('BEGIN IMMEDIATE'),
    read: db.prepare('BEGIN'),
    commit: db.prepare('COMMIT'),
    head: db.prepare('SELECT * FROM loopchart_conversations WHERE id = ?'),
    heads: db.prepare('SELECT * FROM loopchart_conversations WHERE id IN (SELECT value FROM json_each(?))'),
    held: db.prepare('SELECT * FROM loopchart_conversations WHERE lease_holder IS NOT NULL'),
    unindexed: db.prepare('SELECT * FROM loopchart_conversations WHERE status IS NULL LIMIT 1000'),
    create: db.prepare(
      'INSERT INTO loopchart_conversations (id, log_id, seq, created_at, updated_at, status, title) VALUES (?, ?, 1, ?, ?, ?, ?)',
    ),
    advance: update('seq = ?, checkpoint = ?, updated_at = ?'),
    lease: update('lease_owner = ?, lease_until = ?, lease_holder = ?'),
    renew: update('lease_until = ?'),
    summarise: update('status = ?, title = ?'),
    index: db.prepare('UPDATE loopchart_conversations SET status = ? WHERE key = ? AND status IS NULL'),
    insert: db.prepare('INSERT INTO loopchart_entries VALUES (?, ?, ?)'),
    entries: db.prepare('SELECT seq, data FROM loopchart_entries WHERE conversation = ? AND seq > ? ORDER BY seq'),
    deleteHead: db.prepare('DELETE FROM loopchart_conversations WHERE key = ?'),
    deleteEntries: db.prepare('DELETE FROM loopchart_entries WHERE conversation = ?'),
  };
}

/** Takes a file's path, or an open `node:sqlite` or better-sqlite3 database. */
export function sqliteStore(database: string | SqliteDatabase): SqliteStore {
  if (!database || (typeof database !== 'string' && typeof database.prepare !== 'function'))
    throw new TypeError("sqliteStore takes a file's path, or an open node:sqlite or better-sqlite3 database.");
  const db = typeof database === 'string' ? openFile(database) : database;
  makeTables(db);
  migrate(db);
  const sql = prepareAll(db);
  const headOf = (id: string): Head | undefined => sql.head.get(id) as Head | undefined;

  async function transaction<T>(mode: 'read' | 'write', work: () => T): Promise<T> {
    sql[mode].run();
    try {
      const result = work();
      sql.commit.run();
      return result;
    } catch (error) {
      rollBack(db);
      throw error;
    }
  }

  /** Gives a status to the logs that version 0.1 wrote, and frees the leases of processes that have died. */
  async function updateIndex(): Promise<void> {
    for (let heads = sql.unindexed.all() as Head[]; heads.length > 0; heads = sql.unindexed.all() as Head[]) {
      const statuses = await Promise.all(heads.map(({ id, seq }) => statusFromLog(store, id, seq)));
      await transaction('write', () => heads.forEach(({ key }, at) => sql.index.run(statuses[at] ?? 'idle', key)));
    }
    const dead = (): Head[] => (sql.held.all() as Head[]).filter((head) => leaseEnd(head) === 0);
    if (dead().length > 0)
      await transaction('write', () => dead().forEach(({ key }) => sql.lease.run(null, 0, null, key)));
  }

  const store: SqliteStore = {
    channel: memoryChannel(),

    create: (id, logId, data, summary) =>
      transaction('write', () => {
        if (headOf(id)) return;
        sql.create.run(id, logId, Date.now(), Date.now(), summary?.status ?? 'idle', titleColumn(summary));
        sql.insert.run((headOf(id) as Head).key, 1, data);
      }),

    read: (id, after) =>
      transaction('read', () => {
        const head = headOf(id);
        if (!head) return undefined;
        const entries = head.seq > after ? (sql.entries.all(head.key, after) as StoredEntry[]) : [];
        return { logId: head.log_id, entries, ...leaseOf(head) };
      }),

    heads: async (ids) =>
      (sql.heads.all(JSON.stringify(ids)) as Head[]).map((head) => {
        const { id, log_id: logId, seq, checkpoint } = head;
        return { id, logId, seq, checkpoint, ...leaseOf(head) };
      }),

    append: (id, { logId, after, data, lease, checkpoint, summary }) =>
      transaction('write', () => {
        const now = Date.now();
        const head = headOf(id);
        if (head?.log_id !== logId || head.seq !== (after ?? head.seq)) return false;
        const { key } = head;
        if (lease) {
          const isOwn = head.lease_owner === lease.owner;
          if (!isOwn && !(lease.take && leaseEnd(head) <= now)) return false;
          if (lease.ms === 0) sql.lease.run(null, 0, null, key);
          else if (isOwn) sql.renew.run(now + lease.ms, key);
          else sql.lease.run(lease.owner, now + lease.ms, lease.outlivesProcess ? null : holderOf(lease.owner), key);
        }
        if (data === undefined) return true;
        const seq = head.seq + 1;
        sql.insert.run(key, seq, data);
        sql.advance.run(seq, checkpoint ? seq : head.checkpoint, now, key);
        // Most writes change neither, and then the indexes need not be touched again.
        if (summary && (summary.status !== head.status || titleColumn(summary) !== head.title))
          sql.summarise.run(summary.status, titleColumn(summary), key);
        return true;
      }),

    async list(options = {}) {
      const query = await toListQuery(options, async (id) => headOf(id)?.updated_at);
      await updateIndex();
      const values: Value[] = [];
      const text = listSql(query, {
        bind(value) {
          values.push(value);
          return '?';
        },
        hasLease: `(lease_until > ${Date.now()})`,
        createdAt: 'created_at',
        updatedAt: 'updated_at',
      });
      return (db.prepare(text).all(...values) as ListRow[]).map(infoOf);
    },

    delete: (id) =>
      transaction('write', () => {
        const head = headOf(id);
        if (!head) return false;
        sql.deleteEntries.run(head.key);
        sql.deleteHead.run(head.key);
        return true;
      }),

    close() {
      db.close();
    },
  };
  return store;
}
