import { createRequire } from 'node:module';
import { postgresStore } from 'loopchart/postgres';
import { sqliteStore } from 'loopchart/sqlite';

const require = createRequire(import.meta.url);

export const hasNodeSqlite = process.getBuiltinModule('node:sqlite') !== undefined;

/** This Node's SQLite: its own, or else better-sqlite3. */
export const openSqlite = (path) =>
  new (hasNodeSqlite ? require('node:sqlite').DatabaseSync : require('better-sqlite3'))(path);

/** `address` is a Postgres URL or a file's path. */
export function connect(address) {
  if (!address.startsWith('postgres')) {
    const store = sqliteStore(hasNodeSqlite ? address : openSqlite(address));
    return { store, close: async () => store.close() };
  }
  const pool = new (require('pg').Pool)({ connectionString: address, max: 4 });
  return { store: postgresStore(pool), close: () => pool.end() };
}
