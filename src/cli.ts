#!/usr/bin/env node
// The `loopchart` command.

import { spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import type { Reader } from './inspect/log.ts';
import { decodeTrace, parseTrace, TraceError } from './inspect/parse.ts';
import { serve } from './inspect/server.ts';
import { toText, type Trace } from './inspect/trace.ts';
import { describe } from './kernel/errors.ts';

const USAGE = `Usage: loopchart inspect <trace.jsonl> [options]

Opens a saved run, or a counterexample, in the inspector.

  --port <number>  Listen on this port of 127.0.0.1, and not on a free one
  --partial        Open what comes before the damage in a cut file
  --no-open        Print the URL, and leave the browser alone
  -h, --help       Show this text`;

const OPTIONS = {
  port: { type: 'string' },
  partial: { type: 'boolean' },
  'no-open': { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

async function readTrace(path: string, partial = false): Promise<Trace> {
  const bytes = await readFile(path).catch((cause: unknown) => {
    throw new Error(`Cannot read ${path}: ${describe(cause)}`, { cause });
  });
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

function openBrowser(url: string): void {
  const [command = 'xdg-open', ...args] =
    { darwin: ['open'], win32: ['rundll32', 'url.dll,FileProtocolHandler'] }[process.platform as string] ?? [];
  spawn(command, [...args, url], { stdio: 'ignore', detached: true })
    .on('error', () => console.log('No browser could be started. Open the URL yourself.'))
    .unref();
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  const [command, path, ...extra] = positionals;
  if (command !== 'inspect') throw new Error(command ? `Unknown command "${command}".\n\n${USAGE}` : USAGE);
  if (!path || extra.length > 0) throw new Error(`Name one trace file.\n\n${USAGE}`);

  const { header, entries } = await readTrace(path, values.partial);
  const text = toText({ header: { ...header, title: header.title ?? basename(path) }, entries });
  const follow = (): Reader => {
    const chunks = [text];
    return () => chunks.pop();
  };
  const { url } = await serve({ port: Number(values.port ?? 0), follow, keepAlive: true });
  console.log(`Inspector: ${url}\n${entries.length} entries from ${path}. Press Ctrl+C to stop.`);
  if (process.stdout.isTTY && !values['no-open']) openBrowser(url);
}

await main().catch((error: unknown) => {
  console.error(describe(error));
  process.exitCode = 1;
});
