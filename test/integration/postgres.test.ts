import { once } from 'node:events';
import { connect as dial, createServer } from 'node:net';
import { textOf, tool } from 'loopchart';
import { openConversation } from 'loopchart/durable';
import { postgresStore } from 'loopchart/postgres';
import { scriptedModel } from 'loopchart/testing';
import pg from 'pg';
import { afterAll, expect, test } from 'vitest';
import { storeTests } from '../support/store-faults.ts';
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
