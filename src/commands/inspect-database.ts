// The conversations of a SQLite file, for `loopchart inspect`. `sqliteStore` would set the file up and migrate it, so
// this opens it for reading only, and asks for nothing that an earlier version's tables lack.

import { basename } from 'node:path';
import type { DatabaseSync } from 'node:sqlite';
import { linesOf } from '../durable/format.ts';
import type { StoredEntry } from '../durable/store.ts';
import { readOnce } from '../inspect/log.ts';
import type { Listed } from '../inspect/server.ts';
import { factsOfLog } from '../inspect/stored.ts';
import { FORMAT, toLine, VERSION } from '../inspect/trace.ts';
import { describe } from '../kernel/errors.ts';
import type { Opened } from './inspect.ts';

const LISTED = 200;
const PRINTED = 20;

const NEWEST = `SELECT id, updated_at AS updatedAt FROM loopchart_conversations
  WHERE instr(lower(id), lower(?)) > 0 ORDER BY updated_at DESC, id LIMIT ${LISTED + 1}`;
const ENTRIES = `SELECT entry.seq, entry.data FROM loopchart_entries entry
  JOIN loopchart_conversations ON key = conversation WHERE id = ? ORDER BY entry.seq`;

function openForReading(path: string): DatabaseSync {
  const sqlite = process.getBuiltinModule('node:sqlite') as typeof import('node:sqlite') | undefined;
  if (!sqlite)
    throw new Error(
      `${path} is a SQLite file, and Node ${process.versions.node} has no node:sqlite. Use Node 22.13 or later, or call inspector.load(store, id) from a program.`,
    );
  try {
    const database = new sqlite.DatabaseSync(path, { readOnly: true });
    database.exec('PRAGMA busy_timeout = 5000');
    database.prepare(NEWEST);
    return database;
  } catch (cause) {
    throw new Error(`${path} holds no conversations of loopchart that can be read: ${describe(cause)}`, { cause });
  }
}

/** An id is the application's text, and must not be able to steer the terminal. */
const printable = (id: string): string => id.replaceAll(/\p{Cc}/gu, '\uFFFD');

export async function openDatabase(path: string, first: string | undefined): Promise<Opened> {
  const database = openForReading(path);
  function list(find: string): Listed {
    const found = database.prepare(NEWEST).all(find) as unknown as Listed['conversations'];
    return { conversations: found.slice(0, LISTED), more: found.length > LISTED };
  }

  function traceOf(id: string | undefined): string {
    const header = { format: FORMAT, version: VERSION, title: basename(path), library: true } as const;
    if (id === undefined) return toLine({ ...header, startedAt: new Date().toISOString() });
    const lines = linesOf(id, database.prepare(ENTRIES).all(id) as unknown as StoredEntry[]);
    if (!lines[0]) throw new Error(`${path} has no conversation "${printable(id)}".`);
    const entries = factsOfLog(lines, { name: id, showsContent: true }).map(({ fact, t }) =>
      toLine({ t, agent: 1, ...fact }),
    );
    return toLine({ ...header, startedAt: new Date(lines[0].at).toISOString() }) + entries.join('');
  }

  // A wrong id is told at once, and not on the page.
  if (first !== undefined) traceOf(first);
  const { conversations } = list('');
  const { count } = database.prepare('SELECT count(*) AS count FROM loopchart_conversations').get() as {
    count: number;
  };
  const rows = conversations
    .slice(0, PRINTED)
    .map(({ id, updatedAt }) => `  ${new Date(updatedAt).toISOString().slice(0, 19)}Z  ${printable(id)}`);
  const rest = count > PRINTED ? [`  and ${count - PRINTED} more, which the page finds by their ids`] : [];
  return {
    list,
    follow: ({ conversation }) => readOnce(traceOf(conversation ?? first ?? list('').conversations[0]?.id)),
    summary: [`${count} ${count === 1 ? 'conversation' : 'conversations'} in ${path}`, ...rows, ...rest].join('\n'),
  };
}
