// `loopchart inspect`: serves the inspector's page for a file.

import { spawn } from 'node:child_process';
import { open, readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { readOnce } from '../inspect/log.ts';
import { decodeTrace, parseTrace, TraceError } from '../inspect/parse.ts';
import { serve, type ServeOptions } from '../inspect/server.ts';
import { toText, type Trace } from '../inspect/trace.ts';
import { describe } from '../kernel/errors.ts';

const USAGE = `Usage: loopchart inspect <trace.jsonl> [options]
       loopchart inspect <agents.db> [conversation] [options]

Opens a saved run, a counterexample or the conversations of a SQLite file in the inspector. It changes no file.

  --port <number>  Listen on this port of 127.0.0.1, and not on a free one
  --partial        Open what comes before the damage in a cut trace
  --no-open        Print the URL, and leave the browser alone
  -h, --help       Show this text`;

const OPTIONS = {
  port: { type: 'string' },
  partial: { type: 'boolean' },
  'no-open': { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

const SQLITE_MARK = 'SQLite format 3\0';

/** What is served, and what the terminal is told of it. */
export type Opened = Pick<ServeOptions, 'follow' | 'list'> & { summary: string };

async function isDatabase(path: string): Promise<boolean> {
  const file = await open(path);
  try {
    const { buffer } = await file.read(Buffer.alloc(SQLITE_MARK.length), 0, SQLITE_MARK.length, 0);
    return buffer.toString('latin1') === SQLITE_MARK;
  } finally {
    await file.close();
  }
}

function readTrace(path: string, bytes: Uint8Array, partial: boolean): Trace {
  try {
    return parseTrace(decodeTrace(bytes));
  } catch (cause) {
    if (!(cause instanceof TraceError)) throw cause;
    const problem = `${path}, ${cause.message}`;
    if (!cause.partial) throw new Error(problem, { cause });
    if (!partial) throw new Error(`${problem} Add --partial to open what comes before.`, { cause });
    console.error(problem);
    return cause.partial;
  }
}

async function openTrace(path: string, partial: boolean): Promise<Opened> {
  const { header, entries } = readTrace(path, await readFile(path), partial);
  const text = toText({ header: { ...header, title: header.title ?? basename(path) }, entries });
  return { follow: () => readOnce(text), summary: `${entries.length} entries from ${path}.` };
}

function openBrowser(url: string): void {
  const [command = 'xdg-open', ...args] =
    { darwin: ['open'], win32: ['rundll32', 'url.dll,FileProtocolHandler'] }[process.platform as string] ?? [];
  spawn(command, [...args, url], { stdio: 'ignore', detached: true })
    .on('error', () => console.log('No browser could be started. Open the URL yourself.'))
    .unref();
}

export async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  const [path, id, ...extra] = positionals;
  if (!path) throw new Error(`Name one trace or SQLite file.\n\n${USAGE}`);
  const isSqlite = await isDatabase(path).catch((cause: unknown) => {
    throw new Error(`Cannot read ${path}: ${describe(cause)}`, { cause });
  });
  if (extra.length > 0 || (id !== undefined && !isSqlite))
    throw new Error(`Name one trace or SQLite file.\n\n${USAGE}`);

  const { summary, ...served } = isSqlite
    ? await (await import('./inspect-database.ts')).openDatabase(path, id)
    : await openTrace(path, values.partial === true);
  const { url } = await serve({ ...served, port: Number(values.port ?? 0), keepAlive: true });
  console.log(`Inspector: ${url}\n${summary}\nPress Ctrl+C to stop.`);
  if (process.stdout.isTTY && !values['no-open']) openBrowser(url);
}
