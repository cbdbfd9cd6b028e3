// What durability costs: CPU and bytes for each turn beside pi-durable and LangGraph, and the time to reopen a long conversation.

import { mkdtempSync, rmSync } from 'node:fs';
import { inProcess, startServer } from './harness/processes.js';
import { SCRATCH, Series, start } from './harness/series.js';
import { SMALL } from './harness/workloads.js';
import { CONVERSATIONS, REOPENED, reopenSentence, turnTable } from './report/durable.js';
import { writePage } from './report/page.js';
import { prepareSqliteAddon } from './setup.js';

const flags = start();
prepareSqliteAddon();
const { limit } = flags;
const series = new Series('durable', flags);
const server = await startServer();
// The system's temporary folder may be in memory, where a flush costs nothing.
const folder = mkdtempSync(`${SCRATCH}/databases-`);
process.on('exit', () => rmSync(folder, { recursive: true }));

async function converse(contender, turns, stored) {
  const shape = { ...SMALL, toolTurns: turns - 1, deltas: 20, resultChars: 1024 };
  if (!stored) return server.sample({ contender, wire: 'anthropic', shape, limit });
  const database = `${mkdtempSync(`${folder}/`)}/conversations.db`;
  const measured = await server.sample({ contender, wire: 'anthropic', shape, limit, database });
  const db = new (process.getBuiltinModule('node:sqlite').DatabaseSync)(database);
  const { bytes } = db.prepare('SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size').get();
  db.close();
  return { ...measured, storedKb: bytes / 1000 };
}

const fills = {};
async function reopen(messages) {
  const task = { database: `${folder}/${messages}.db`, messages };
  fills[messages] ??= await inProcess('durable/reopen.js', { ...task, fill: true }, limit);
  return fills[messages].overLimit ? fills[messages] : inProcess('durable/reopen.js', task, limit);
}

try {
  for (const { turns, contenders, reps } of CONVERSATIONS)
    await series.interleave(
      contenders.flatMap((name) =>
        ['stored', 'plain'].map((mode) => ({
          key: `${turns}/${name}/${mode}`,
          reps,
          take: () => converse(name, turns, mode === 'stored'),
        })),
      ),
    );
  await series.interleave(REOPENED.map((size) => ({ key: `reopen/${size}`, reps: 5, take: () => reopen(size) })));
} finally {
  server.stop();
}
console.log(`\n${turnTable(series.results)}\n\n${reopenSentence(series.results)}`);
if (flags.publish) writePage();
