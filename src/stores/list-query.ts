// The SQL of `list`, as far as SQLite and Postgres have it in common.

import { pastPrefix, ROWS_WITH_STATUS, statusOf, type ListQuery } from '../durable/listing.ts';
import type { ConversationInfo, ConversationStatus, LogSummary } from '../durable/store.ts';

export interface Dialect {
  /** Adds a parameter, and gives its placeholder. */
  bind(value: string | number): string;
  /** An expression that is true while the row's lease is unexpired. */
  hasLease: string;
  /** An expression for the creation time, in milliseconds since the epoch. */
  createdAt: string;
  /** The column with the time of the last write, in milliseconds since the epoch. */
  updatedAt: string;
}

export interface ListRow {
  id: string;
  created: number;
  updated: number | string;
  status: LogSummary['status'] | null;
  has_lease: boolean | number | null;
  /** As JSON, since Postgres refuses NUL in text. */
  title: string | null;
}

/** Each status is one or two ranges of an index that is in the wanted order, so a page costs what it holds. */
export function listSql({ after, limit, status, prefix = '', order }: ListQuery, dialect: Dialect): string {
  const { bind, hasLease, createdAt, updatedAt } = dialect;
  const isNewest = order === 'newest';
  const page = (time: string): string =>
    `ORDER BY ${isNewest ? `${time} DESC, id DESC` : 'id'}${limit === undefined ? '' : ` LIMIT ${limit}`}`;

  function select(rows?: (typeof ROWS_WITH_STATUS)[ConversationStatus][number]): string {
    const conditions = ['true'];
    const past = pastPrefix(prefix);
    if (rows) conditions.push(`status = '${rows.stored}'`);
    if (rows?.hasLease !== undefined) conditions.push(rows.hasLease ? hasLease : `NOT ${hasLease}`);
    if (prefix) conditions.push(`id >= ${bind(prefix)}`);
    if (past) conditions.push(`id < ${bind(past)}`);
    if (after && isNewest) conditions.push(`(${updatedAt}, id) < (${bind(after.updatedAt)}, ${bind(after.id)})`);
    else if (after) conditions.push(`id > ${bind(after.id)}`);
    const columns = `id, ${createdAt} AS created, ${updatedAt} AS updated, status, ${hasLease} AS has_lease, title`;
    return `SELECT ${columns} FROM loopchart_conversations WHERE ${conditions.join(' AND ')} ${page(updatedAt)}`;
  }

  if (!status) return select();
  const ranges = ROWS_WITH_STATUS[status].map((rows, index) => `SELECT * FROM (${select(rows)}) AS range${index}`);
  return `${ranges.join(' UNION ALL ')} ${page('updated')}`;
}

export const infoOf = (row: ListRow): ConversationInfo & { status: ConversationStatus } => ({
  id: row.id,
  createdAt: row.created,
  updatedAt: Number(row.updated),
  status: statusOf(row.status ?? 'idle', Boolean(row.has_lease)),
  ...(row.title !== null && { title: JSON.parse(row.title) as string }),
});

export const titleColumn = (summary: LogSummary | undefined): string | null =>
  summary?.title === undefined ? null : JSON.stringify(summary.title);
