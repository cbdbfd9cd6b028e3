// Conversations in Postgres. Each operation is one statement, so it needs no transaction and no connection of its own.

import type { Channel } from '../durable/channel.ts';
import { statusFromLog, toListQuery } from '../durable/listing.ts';
import type { IndexedStore, StoredLog } from '../durable/store.ts';
import { checkKeys } from '../kernel/options/settings.ts';
import { infoOf, listSql, titleColumn, type ListRow } from './list-query.ts';
import { postgresChannel, type ChannelPool } from './postgres-channel.ts';

/** The part of a `pg` pool that the store uses. */
export interface PostgresPool extends Partial<Pick<ChannelPool, 'connect' | 'options'>> {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; rowCount: number | null }>;
  on?(event: 'error', listener: (error: Error) => void): unknown;
}

export interface PostgresStoreOptions {
  /** False keeps deltas from reaching other processes, and with that leaves the pool's connections all to you. */
  channel?: boolean;
}

// The tables as version 0.1 made them, and then what has been added. A row with no status has yet to be indexed.
// `data` is text and not jsonb, which refuses \u0000 and reorders keys. The lock keeps two first starts apart.
const SCHEMA = `
  SELECT pg_advisory_xact_lock(hashtext('loopchart'));
  CREATE TABLE IF NOT EXISTS loopchart_conversations (
    id text COLLATE "C" PRIMARY KEY, log_id text NOT NULL, seq integer NOT NULL, lease_owner text, lease_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(), updated_at timestamptz NOT NULL DEFAULT now());
  CREATE TABLE IF NOT EXISTS loopchart_entries (
    conversation text COLLATE "C" REFERENCES loopchart_conversations ON DELETE CASCADE, seq integer, data text NOT NULL,
    PRIMARY KEY (conversation, seq));
  ALTER TABLE loopchart_conversations
    ADD COLUMN IF NOT EXISTS checkpoint integer NOT NULL DEFAULT 1, ADD COLUMN IF NOT EXISTS updated_ms bigint,
    ADD COLUMN IF NOT EXISTS title text, ADD COLUMN IF NOT EXISTS status text;
  CREATE INDEX IF NOT EXISTS loopchart_by_status ON loopchart_conversations (status, id);
  CREATE INDEX IF NOT EXISTS loopchart_by_status_and_time ON loopchart_conversations (status, updated_ms, id);
  CREATE INDEX IF NOT EXISTS loopchart_by_time ON loopchart_conversations (updated_ms, id);`;

const IS_MIGRATED = `
  SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass('loopchart_conversations') AND attname = 'status'`;

// A page of the newest goes on from a time in whole milliseconds, so that is what the index holds.
const inMs = (time: string): string => `floor(extract(epoch FROM ${time}) * 1000)::bigint`;
const EXPIRES_IN = '(extract(epoch FROM lease_until - clock_timestamp()) * 1000)::float8 AS expires_in';

const CREATE = `
  WITH head AS (
    INSERT INTO loopchart_conversations (id, log_id, seq, updated_ms, status, title)
    VALUES ($1, $2, 1, ${inMs('now()')}, $4, $5) ON CONFLICT DO NOTHING RETURNING id)
  INSERT INTO loopchart_entries SELECT id, 1, $3 FROM head`;

const READ = `
  SELECT log_id, lease_owner, ${EXPIRES_IN}, ${inMs('statement_timestamp()')}::float8 AS now, e.seq, data
  FROM loopchart_conversations c LEFT JOIN loopchart_entries e ON conversation = $1 AND e.seq > $2
  WHERE id = $1 ORDER BY e.seq`;

const HEADS = `SELECT id, log_id, seq, checkpoint, lease_owner, ${EXPIRES_IN} FROM loopchart_conversations WHERE id = ANY($1)`;

// A writer that waited for the row's lock checks the WHERE again on the new row, so only one of two racers passes.
const APPEND = `
  WITH given AS (SELECT $4::text AS data, $5::text AS owner, $6::float8 AS ms, $7::boolean AS take,
    $8::boolean AS is_checkpoint, $9::text AS new_status, $10::text AS new_title),
  head AS (
    UPDATE loopchart_conversations SET
      seq = seq + (data IS NOT NULL)::int,
      updated_at = CASE WHEN data IS NULL THEN updated_at ELSE now() END,
      updated_ms = CASE WHEN data IS NULL THEN updated_ms ELSE ${inMs('now()')} END,
      checkpoint = CASE WHEN is_checkpoint THEN seq + 1 ELSE checkpoint END,
      status = coalesce(new_status, status),
      title = CASE WHEN new_status IS NULL THEN title ELSE new_title END,
      lease_owner = CASE WHEN owner IS NULL THEN lease_owner WHEN ms > 0 THEN owner END,
      lease_until = CASE WHEN owner IS NULL THEN lease_until WHEN ms > 0 THEN clock_timestamp() + ms * interval '1 ms' END
    FROM given WHERE id = $1 AND log_id = $2 AND seq = coalesce($3::int, seq)
      AND (owner IS NULL OR lease_owner = owner OR (take AND (lease_owner IS NULL OR lease_until <= clock_timestamp())))
    RETURNING id, seq, data),
  entry AS (INSERT INTO loopchart_entries SELECT id, seq, data FROM head WHERE data IS NOT NULL)
  SELECT 1 FROM head`;

const UNINDEXED = 'SELECT id, seq FROM loopchart_conversations WHERE status IS NULL LIMIT 1000';
const INDEX = `
  UPDATE loopchart_conversations c SET status = found.status, updated_ms = ${inMs('updated_at')}
  FROM unnest($1::text[], $2::text[]) AS found (id, status) WHERE c.id = found.id COLLATE "C" AND c.status IS NULL`;
/** How many old logs are read at once while they are indexed. */
const INDEX_READERS = 4;

/** The channel keeps a connection while a run is open. A smaller pool has none to spare. */
const LEAST_POOL_FOR_CHANNEL = 4;

interface HeadRow {
  id: string;
  log_id: string;
  seq: number;
  checkpoint: number;
  lease_owner: string | null;
  expires_in: number;
}

type LogRow = Pick<HeadRow, 'log_id' | 'lease_owner' | 'expires_in'> & {
  now: number;
  seq: number | null;
  data: string;
};

const leaseOf = ({ lease_owner: owner, expires_in: expiresInMs }: LogRow | HeadRow): Pick<StoredLog, 'lease'> =>
  owner === null ? {} : { lease: { owner, expiresInMs } };

/** The pools that have had a store, each with the channel that its stores share. */
const channels = new WeakMap<PostgresPool, Channel | undefined>();

function channelOf(pool: PostgresPool): Channel | undefined {
  if (channels.has(pool)) return channels.get(pool);
  // Unheard, the drop of an idle connection ends the process. The pool replaces the connection by itself.
  pool.on?.('error', () => {});
  const hasRoom = (pool.options?.max ?? 0) >= LEAST_POOL_FOR_CHANNEL;
  const channel = hasRoom ? postgresChannel(pool as ChannelPool) : undefined;
  channels.set(pool, channel);
  return channel;
}

/** Makes its two tables on first use, in the pool's current schema, or brings those of an earlier version up to date. */
export function postgresStore(pool: PostgresPool, options: PostgresStoreOptions = {}): IndexedStore {
  if (typeof pool?.query !== 'function')
    throw new TypeError('postgresStore takes a pool: postgresStore(new pg.Pool({ ... })).');
  checkKeys(options, ['channel']);
  const channel = channelOf(pool);

  let ready: Promise<void> | undefined;
  async function makeTables(): Promise<void> {
    try {
      // Looking first lets a role that may not change tables use those that are up to date.
      const { rowCount } = await pool.query(IS_MIGRATED);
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

  /** Gives a status to the logs that version 0.1 wrote. */
  async function updateIndex(): Promise<void> {
    for (let rows = await query<HeadRow>(UNINDEXED); rows.length > 0; rows = await query<HeadRow>(UNINDEXED)) {
      const statuses = new Map<string, string>();
      const readAll = async (): Promise<void> => {
        for (let row = rows.pop(); row; row = rows.pop())
          statuses.set(row.id, await statusFromLog(store, row.id, row.seq));
      };
      await Promise.all(Array.from({ length: INDEX_READERS }, readAll));
      await query(INDEX, [...statuses.keys()], [...statuses.values()]);
    }
  }

  async function updatedAtOf(id: string): Promise<number | undefined> {
    const [row] = await query<{ ms: string }>(
      `SELECT ${inMs('updated_at')} AS ms FROM loopchart_conversations WHERE id = $1`,
      id,
    );
    return row && Number(row.ms);
  }

  const store: IndexedStore = {
    channel: options.channel === false ? undefined : channel,

    async create(id, logId, data, summary) {
      await query(CREATE, id, logId, data, summary?.status ?? 'idle', titleColumn(summary));
    },

    async read(id, after) {
      const rows = await query<LogRow>(READ, id, after);
      const [head] = rows;
      if (!head) return undefined;
      const entries = rows.flatMap(({ seq, data }) => (seq === null ? [] : { seq, data }));
      return { logId: head.log_id, entries, now: head.now, ...leaseOf(head) };
    },

    heads: async (ids) =>
      (await query<HeadRow>(HEADS, ids)).map((row) => {
        const { id, log_id: logId, seq, checkpoint } = row;
        return { id, logId, seq, checkpoint, ...leaseOf(row) };
      }),

    async append(id, { logId, after, data, lease, checkpoint, summary }) {
      const ofLease = [lease?.owner, lease?.ms, lease?.take];
      const ofIndex = [checkpoint, summary?.status, titleColumn(summary)];
      return (await query(APPEND, id, logId, after, data, ...ofLease, ...ofIndex)).length > 0;
    },

    async list(given = {}) {
      const wanted = await toListQuery(given, updatedAtOf);
      await updateIndex();
      const values: unknown[] = [];
      const text = listSql(wanted, {
        bind: (value) => `$${values.push(value)}`,
        hasLease: 'coalesce(lease_until > now(), false)',
        createdAt: `${inMs('created_at')}::float8`,
        updatedAt: 'updated_ms',
      });
      return (await query<ListRow>(text, ...values)).map(infoOf);
    },

    delete: async (id) => (await query('DELETE FROM loopchart_conversations WHERE id = $1 RETURNING 1', id)).length > 0,
  };
  return store;
}
