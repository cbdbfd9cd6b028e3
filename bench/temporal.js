// What a turn costs on Temporal, beside openConversation on the same Postgres. The model and the tool answer at once,
// so all of the time is overhead. The worker and the client share this process, whose CPU is counted.
//
//   .ci/with-services node bench/temporal.js [--no-build]

import { randomUUID } from 'node:crypto';
import { cpus } from 'node:os';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import pg from 'pg';
import { prepare } from './setup.js';

const { LOOPCHART_TEST_TEMPORAL: address, LOOPCHART_TEST_POSTGRES: connectionString } = process.env;
if (!address || !connectionString) {
  console.error('This needs Temporal and Postgres. Run it as: .ci/with-services node bench/temporal.js');
  process.exit(1);
}
prepare({ build: !process.argv.includes('--no-build') });
const { tool } = await import('loopchart');
const { openConversation } = await import('loopchart/durable');
const { postgresStore } = await import('loopchart/postgres');
const { connectConversation, postgresChannel, startWorker } = await import('loopchart/temporal');

const CASES = [
  { name: '20 turns', turns: 20, reps: 3 },
  { name: '200 turns', turns: 200 },
  { name: '20 turns after 10,000 messages', turns: 20, messages: 10_000 },
  { name: '20 turns with both hooks', turns: 20, hooks: true },
  { name: '5 turns of 10 calls', turns: 5, calls: 10 },
  { name: '50 conversations of 5 turns', turns: 5, conversations: 50 },
];

Runtime.install({ logger: new DefaultLogger('ERROR') });
const pool = new pg.Pool({ connectionString });
const storage = { store: postgresStore(pool), channel: postgresChannel(pool) };
const connection = await NativeConnection.connect({ address });
const client = new Client({ connection: await Connection.connect({ address }) });

/** Every turn calls a tool that gives 1 kB, until the turn limit ends the run. */
function agentOptions({ turns, calls = 1, hooks }) {
  const model = {
    provider: 'bench',
    id: 'instant',
    async stream(_request, reply) {
      for (let delta = 0; delta < 20; delta++) reply.text('word ');
      for (let call = 0; call < calls; call++) reply.open('toolCall', { id: randomUUID(), name: 'read' });
      return { stopReason: 'toolUse' };
    },
  };
  const tools = [tool({ name: 'read', description: 'Reads', execute: () => 'x'.repeat(1024) })];
  return { model, tools, limits: { turns }, ...(hooks && { beforeToolCall() {}, shouldStopAfterTurn: () => false }) };
}

async function measure(open, { turns, calls = 1, conversations = 1, messages: length = 0 }) {
  const messages = Array.from({ length }, (_, index) => ({
    role: index % 2 ? 'assistant' : 'user',
    content: 'x'.repeat(200),
  }));
  const agents = await Promise.all(Array.from({ length: conversations }, () => open({ id: randomUUID(), messages })));
  const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()];
  const results = await Promise.all(agents.map((agent) => agent.prompt('Go')));
  const [ms, { user, system }] = [performance.now() - startedAt, process.cpuUsage(cpuBefore)];
  if (results.some((result) => result.messages.length !== 1 + turns * (1 + calls)))
    throw new Error('A run did not take all of its turns.');
  await Promise.all(agents.map((agent) => agent.close()));
  const count = turns * conversations;
  return { id: agents[0].id, ms: ms / count, cpuMs: (user + system) / 1000 / count };
}

async function median(open, shape) {
  const samples = [];
  for (let rep = 0; rep < (shape.reps ?? 1); rep++) samples.push(await measure(open, shape));
  return samples.toSorted((a, b) => a.ms - b.ms)[samples.length >> 1];
}

/** Counts through every continue-as-new. */
async function historyEvents(id, runId) {
  const { events } = await client.workflow.getHandle(`loopchart:${id}`, runId).fetchHistory();
  const earlier = events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  return events.length + (earlier ? await historyEvents(id, earlier) : 0);
}

console.log(`Per turn. ${cpus().length} × ${cpus()[0].model}, Node ${process.versions.node}.\n`);
console.log('| Case | Temporal, ms | CPU, ms | History events | openConversation, ms |\n|---|--:|--:|--:|--:|');
for (const shape of CASES) {
  const [taskQueue, options] = [randomUUID(), agentOptions(shape)];
  const worker = await startWorker({ ...storage, taskQueue, temporal: { connection }, ...options });
  const connect = (given) => connectConversation({ ...storage, client, taskQueue, ...given });
  // A new worker's first workflow pays for its sandbox.
  const warm = await connect({ id: randomUUID() });
  await warm.prompt('Go', { signal: AbortSignal.abort() });
  await warm.close();

  const remote = await median(connect, shape);
  const events = (await historyEvents(remote.id)) / shape.turns;
  await worker.close();
  const local = await median((given) => openConversation({ store: storage.store, ...options, ...given }), shape);
  const figures = [remote.ms.toFixed(0), remote.cpuMs.toFixed(0), events.toFixed(0), local.ms.toFixed(1)];
  console.log(`| ${shape.name} | ${figures.join(' | ')} |`);
}
await Promise.all([connection.close(), client.connection.close(), pool.end()]);
