import { once } from 'node:events';
import { connect as dial, createServer } from 'node:net';
import { textOf, tool } from 'loopchart';
import { openConversation } from 'loopchart/durable';
import { postgresStore } from 'loopchart/postgres';
import { scriptedModel } from 'loopchart/testing';
import pg from 'pg';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { modelOf } from '../support/agent.ts';
import { deferred, spyTool, watch } from '../support/script.ts';
import { storeTests } from '../support/store-faults.ts';
import { expectMigrated, RELEASED_LOGS } from '../support/store-index.ts';
import { connect } from './durable/connect.ts';
import { survivesKills } from './durable/kills.ts';

const address = process.env.LOOPCHART_TEST_POSTGRES;
if (!address) throw new Error('These tests need Postgres. Run them with .ci/with-services npm run test:integration.');

const { store, close } = connect(address);
afterAll(close);
storeTests(() => store);

test('several processes can make the tables at once', async () => {
  const schema = `first_${Date.now()}`;
  const pools = [1, 2, 3, 4].map(() => new pg.Pool({ connectionString: address, options: `-c search_path=${schema}` }));
  await pools[0].query(`CREATE SCHEMA ${schema}`);
  expect(await Promise.all(pools.map((pool) => postgresStore(pool).list()))).toEqual([[], [], [], []]);
  await Promise.all(pools.map((pool) => pool.end()));
});

/** A pool on a schema of its own, for the length of the test. */
async function ownPool() {
  const schema = `own_${Math.random().toString(36).slice(2)}`;
  const pool = new pg.Pool({ connectionString: address, options: `-c search_path=${schema}` });
  onTestFinished(() => pool.end());
  await pool.query(`CREATE SCHEMA ${schema}`);
  return pool;
}

test('the tables of version 0.1 are migrated in place', async () => {
  const pool = await ownPool();
  await pool.query(`
    CREATE TABLE loopchart_conversations (
      id text COLLATE "C" PRIMARY KEY, log_id text NOT NULL, seq integer NOT NULL, lease_owner text, lease_until timestamptz,
      created_at timestamptz NOT NULL DEFAULT now(), updated_at timestamptz NOT NULL DEFAULT now());
    CREATE TABLE loopchart_entries (
      conversation text COLLATE "C" REFERENCES loopchart_conversations ON DELETE CASCADE, seq integer, data text NOT NULL,
      PRIMARY KEY (conversation, seq));`);
  for (const [id, entries] of Object.entries(RELEASED_LOGS)) {
    await pool.query("INSERT INTO loopchart_conversations VALUES ($1, 'log', $2)", [id, entries.length]);
    for (const [at, data] of entries.entries())
      await pool.query('INSERT INTO loopchart_entries VALUES ($1, $2, $3)', [id, at + 1, data]);
  }
  await expectMigrated(postgresStore(pool));
});

test('a handle in another process gets the reply so far, and then its deltas and tool updates as they come', async () => {
  const [begun, heard, updated] = [deferred(), deferred(), deferred()];
  const model = modelOf(async ({ messages }, reply) => {
    if (messages.length > 1) return { stopReason: 'stop' };
    reply.text('Before ');
    begun.resolve();
    await heard.promise;
    reply.text('and after.');
    reply.open('toolCall', { id: 'a', name: 'a' });
    return { stopReason: 'toolUse' };
  });
  const tools = [spyTool('a', { execute: (_, { update }) => (update('Half way'), updated.promise) })];
  const other = connect(address);
  const options = { id: `live-${Date.now()}`, model, tools, pollMs: 5_000 };
  const owner = await openConversation({ store, ...options });
  const result = owner.prompt('Go.');
  await begun.promise;
  const follower = await openConversation({ store: other.store, ...options });
  const seen = watch(follower);
  await seen.until('message_update');
  expect(textOf(follower.state.streamingMessage)).toBe('Before ');
  heard.resolve();
  expect(await seen.until('tool_execution_update')).toMatchObject({ update: 'Half way' });
  updated.resolve();
  await Promise.all([result, seen.until('agent_end')]);
  expect(seen.named('message_update').map(({ delta }) => delta.text)).toEqual(['Before ', 'and after.']);
  await Promise.all([owner.close(), follower.close()]);
  // This waits for the connection that listened.
  await other.close();
});

test('a dropped connection stops the run, and no tool runs twice once it is back', async () => {
  const url = new URL(address);
  const { hostname, port } = url;
  const sockets = new Set();
  let down = false;
  const proxy = createServer((socket) => {
    if (down) return void socket.destroy();
    const upstream = dial(Number(port), hostname);
    for (const end of [socket, upstream]) sockets.add(end.on('error', () => {}));
    socket.pipe(upstream).pipe(socket);
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  url.port = String(proxy.address().port);
  const through = connect(url.href);

  let runs = 0;
  const execute = () => {
    down = true;
    for (const socket of sockets) socket.destroy();
    return ++runs;
  };
  const agent = await openConversation({
    store: through.store,
    id: `dropped-${Date.now()}`,
    model: scriptedModel([{ toolCalls: [{ name: 'pay' }] }, 'Checked.']),
    tools: [tool({ name: 'pay', description: 'Pay', execute })],
    storeTimeoutMs: 300,
    onError: () => {},
  });
  await expect(agent.prompt('Pay.')).rejects.toMatchObject({ code: 'commit_failed' });
  await expect(agent.steer('Lost?').accepted).rejects.toThrow(/connect|ECONN|EPIPE/i);
  down = false;
  expect(await agent.continue()).toMatchObject({ text: 'Checked.' });
  expect([runs, textOf(agent.state.messages[2])]).toEqual([1, expect.stringMatching(/^Outcome unknown/)]);
  await agent.close();
  await through.close();
  proxy.close();
});

test('survives 60 SIGKILLs', { timeout: 600_000 }, async () => {
  const { killed, unknownOutcomes } = await survivesKills(address, 60);
  expect(killed).toBeGreaterThanOrEqual(60);
  expect(unknownOutcomes).toBeGreaterThan(0);
});
