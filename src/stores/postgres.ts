// Conversations in Postgres. Each operation is one statement, so it needs no transaction and no connection of its own.

import type { ConversationStore } from '../durable/store.ts';

/** The part of a `pg` pool that the store uses. */
export interface PostgresPool {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; rowCount: number | null }>;
  on?(event: 'error', listener: (error: Error) => void): unknown;
}

// `data` is text and not jsonb, which refuses \u0000 and reorders keys. The lock keeps two first starts apart.
const SCHEMA = `
  SELECT pg_advisory_xact_lock(hashtext('loopchart'));
  CREATE TABLE IF NOT EXISTS loopchart_conversations (
    id text COLLATE "C" PRIMARY KEY, log_id text NOT NULL, seq integer NOT NULL, lease_owner text, lease_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(), updated_at timestamptz NOT NULL DEFAULT now());
  CREATE TABLE IF NOT EXISTS loopchart_entries (
    conversation text COLLATE "C" REFERENCES loopchart_conversations ON DELETE CASCADE, seq integer, data text NOT NULL,
    PRIMARY KEY (conversation, seq));`;

const CREATE = `
  WITH head AS (INSERT INTO loopchart_conversations (id, log_id, seq) VALUES ($1, $2, 1) ON CONFLICT DO NOTHING RETURNING id)
  INSERT INTO loopchart_entries SELECT id, 1, $3 FROM head`;

const READ = `
  SELECT log_id, lease_owner, (extract(epoch FROM lease_until - clock_timestamp()) * 1000)::float8 AS expires_in, e.seq, data
  FROM loopchart_conversations c LEFT JOIN loopchart_entries e ON conversation = $1 AND e.seq > $2
  WHERE id = $1 ORDER BY e.seq`;

// A writer that waited for the row's lock checks the WHERE again on the new row, so only one of two racers passes.
const APPEND = `
  WITH given AS (SELECT $4::text AS data, $5::text AS owner, $6::float8 AS ms, $7::boolean AS take),
  head AS (
    UPDATE loopchart_conversations SET
      seq = seq + (data IS NOT NULL)::int,
      updated_at = CASE WHEN data IS NULL THEN updated_at ELSE now() END,
      lease_owner = CASE WHEN owner IS NULL THEN lease_owner WHEN ms > 0 THEN owner END,
      lease_until = CASE WHEN owner IS NULL THEN lease_until WHEN ms > 0 THEN clock_timestamp() + ms * interval '1 ms' END
    FROM given WHERE id = $1 AND log_id = $2 AND seq = coalesce($3::int, seq)
      AND (owner IS NULL OR lease_owner = owner OR (take AND (lease_owner IS NULL OR lease_until <= clock_timestamp())))
    RETURNING id, seq, data),
  entry AS (INSERT INTO loopchart_entries SELECT id, seq, data FROM head WHERE data IS NOT NULL)
  SELECT 1 FROM head`;

const LIST = `
  SELECT id, floor(extract(epoch FROM created_at) * 1000)::float8 AS "createdAt",
    floor(extract(epoch FROM updated_at) * 1000)::float8 AS "updatedAt"
  FROM loopchart_conversations WHERE id > $1 ORDER BY id LIMIT $2`;

interface LogRow {
  log_id: string;
  lease_owner: string | null;
  expires_in: number;
  seq: number | null;
  data: string;
}

const guarded = new WeakSet<PostgresPool>();

/** Makes its two tables on first use, in the pool's current schema. */
export function postgresStore(pool: PostgresPool): ConversationStore {
  if (typeof pool?.query !== 'function')
    throw new TypeError('postgresStore takes a pool: postgresStore(new pg.Pool({ ... })).');
  // Unheard, the drop of an idle connection ends the process. The pool replaces the connection by itself.
  if (!guarded.has(pool)) pool.on?.('error', () => {});
  guarded.add(pool);

  let ready: Promise<void> | undefined;
  async function makeTables(): Promise<void> {
    try {
      // Looking first lets a role that may not create tables use those that exist.
      const { rowCount } = await pool.query("SELECT 1 WHERE to_regclass('loopchart_entries') IS NOT NULL");
      if (!rowCount) await pool.query(SCHEMA);
    } catch (error) {
      ready = undefined;
      throw error;
    }
  }
  async function query<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    await (ready ??= makeTables());
    return (await pool.query(text, values)).rows as Row[];
  }

  return {
    create: async (id, logId, data) => void (await query(CREATE, id, logId, data)),

    async read(id, after) {
      const rows = await query<LogRow>(READ, id, after);
      const [head] = rows;
      if (!head) return undefined;
      const entries = rows.flatMap(({ seq, data }) => (seq === null ? [] : { seq, data }));
      const { lease_owner: owner, expires_in: expiresInMs } = head;
      return { logId: head.log_id, entries, ...(owner !== null && { lease: { owner, expiresInMs } }) };
    },

    append: async (id, { logId, after, data, lease }) =>
      (await query(APPEND, id, logId, after, data, lease?.owner, lease?.ms, lease?.take)).length > 0,

    list: ({ after = '', limit } = {}) => query(LIST, after, limit),

    delete: async (id) => (await query('DELETE FROM loopchart_conversations WHERE id = $1 RETURNING 1', id)).length > 0,
  };
}
