// What going back, opening and listing cost, at a usual size and at ten times it. Run `npm run build` first.
// It needs Node 22.13 or later, and adds Postgres if LOOPCHART_TEST_POSTGRES is set.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { DatabaseSync } from 'node:sqlite';
import pg from 'pg';
import { Agent, tool } from '../dist/index.js';
import { memoryStore, openConversation } from '../dist/durable.js';
import { postgresStore } from '../dist/postgres.js';
import { sqliteStore } from '../dist/sqlite.js';
import { scriptedModel } from '../dist/testing.js';

const folder = mkdtempSync(`${tmpdir()}/loopchart-history-`);
process.on('exit', () => rmSync(folder, { recursive: true }));

// A scripted model keeps every request, which would be most of what is measured.
const model = {
  provider: 'bench',
  id: 'bench',
  async stream(_request, reply) {
    reply.text('An answer of a usual length. '.repeat(10));
    return { stopReason: 'stop' };
  },
};
const historyOf = (length) =>
  Array.from({ length }, (_, at) => ({ role: at % 2 ? 'assistant' : 'user', content: `Message ${at}. `.repeat(20) }));

async function time(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

let files = 0;
function sqlite() {
  const db = new DatabaseSync(`${folder}/${files++}.db`);
  return { db, store: sqliteStore(db) };
}

async function timeOpening(store) {
  const times = [];
  for (let count = 0; count < 5; count++) times.push(await time(async () => (await open(store)).close()));
  return times.toSorted((a, b) => a - b)[2];
}

const open = (store, options) => openConversation({ store, id: 'chat', model, ...options });

async function withHandle(handle, work) {
  const ms = await work(handle);
  await handle.close?.();
  return ms;
}

const steers = (count) => (agent) =>
  time(async () => {
    for (let at = 0; at < count; at++) agent.steer('More.', { wake: false });
    await agent.continue();
  });

async function approvals(count) {
  const tools = [tool({ name: 'pay', description: 'Pay', needsApproval: true, execute: () => 'Paid' })];
  const script = scriptedModel([{ toolCalls: Array.from({ length: count }, () => ({ name: 'pay' })) }, 'Done.']);
  return withHandle(await open(memoryStore(), { model: script, tools }), (agent) =>
    time(async () => {
      for (const { approvalId } of (await agent.prompt('Go.')).pendingApprovals) await agent.approve(approvalId);
      await agent.waitForIdle();
    }),
  );
}

const rewind = (agent) => time(() => agent.rewind(agent.state.messages[2].id));

async function afterRegenerations(count) {
  const { db, store } = sqlite();
  db.exec('PRAGMA synchronous = OFF');
  const agent = await open(store, { messages: historyOf(1_000) });
  for (let at = 0; at < count; at++) await agent.regenerate();
  await agent.close();
  return timeOpening(store);
}

async function afterReset(length) {
  const { store } = sqlite();
  await withHandle(await open(store, { messages: historyOf(length) }), (agent) => agent.reset());
  return timeOpening(store);
}

/** The slowest first page of 50, over every status and both orders. One conversation in a thousand waits. */
async function slowestPage(store) {
  await store.list({ limit: 1 });
  let slowest = 0;
  for (const status of ['idle', 'running', 'waiting', 'interrupted'])
    for (const order of ['id', 'newest'])
      slowest = Math.max(slowest, await time(() => store.list({ status, order, limit: 50 })));
  return slowest;
}

async function fill(store, count) {
  const create = (at) =>
    store.create(`chat-${at}`, 'log', '{}', { status: at % 1_000 ? 'idle' : 'waiting', title: 'A title' });
  for (let at = 0; at < count; at += 100)
    await Promise.all(Array.from({ length: 100 }, (_, more) => create(at + more)));
  return store;
}

async function listSqlite(count) {
  const { db, store } = sqlite();
  db.exec('PRAGMA synchronous = OFF');
  return slowestPage(await fill(store, count));
}

async function listPostgres(count) {
  const schema = `history_${Date.now()}`;
  const options = `-c search_path=${schema} -c synchronous_commit=off`;
  const pool = new pg.Pool({ connectionString: process.env.LOOPCHART_TEST_POSTGRES, options });
  await pool.query(`CREATE SCHEMA ${schema}`);
  const ms = await slowestPage(await fill(postgresStore(pool), count));
  await pool.query(`DROP SCHEMA ${schema} CASCADE`);
  await pool.end();
  return ms;
}

const CASES = [
  ['Queue and deliver n steers, Agent', 2_000, (n) => steers(n)(new Agent({ model, steeringMode: 'all' }))],
  [
    'Queue and deliver n steers, stored',
    2_000,
    async (n) => withHandle(await open(memoryStore(), { steeringMode: 'all' }), steers(n)),
  ],
  ['Approve n calls of a batch, stored', 200, approvals],
  ['Rewind in n messages, Agent', 10_000, (n) => rewind(new Agent({ model, messages: historyOf(n) }))],
  [
    'Rewind in n messages, SQLite',
    10_000,
    async (n) => withHandle(await open(sqlite().store, { messages: historyOf(n) }), rewind),
  ],
  ['Open 1,000 messages after n regenerations', 100, afterRegenerations],
  ['Open after a reset of n messages', 10_000, afterReset],
  ['List by status among n, SQLite', 10_000, listSqlite],
  ...(process.env.LOOPCHART_TEST_POSTGRES ? [['List by status among n, Postgres', 10_000, listPostgres]] : []),
];

console.log('| Case | n | ms | ms at 10 n |\n| --- | --: | --: | --: |');
for (const [name, size, measure] of CASES) {
  await measure(size);
  const times = [await measure(size), await measure(10 * size)];
  console.log(
    `| ${String(name)} | ${size.toLocaleString('en')} | ${times.map((ms) => Number(ms.toPrecision(3))).join(' | ')} |`,
  );
}
