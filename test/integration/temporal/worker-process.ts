// A worker for the kill test. Each run of a tool leaves a line in a file. The tools of the second turn wait for the
// parent's word, so that it can kill a worker while every conversation is in the middle of a batch.

import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { tool } from 'loopchart';
import { postgresStore } from 'loopchart/postgres';
import { postgresChannel, startWorker } from 'loopchart/temporal';
import { scriptedModel } from 'loopchart/testing';
import pg from 'pg';

const [taskQueue, codePath, effects] = process.argv.slice(2);
const released = once(process, 'message');
process.on('disconnect', () => process.exit(1));
Runtime.install({
  logger: new DefaultLogger('ERROR'),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
});

const effect = tool({
  name: 'effect',
  description: 'Must not run twice',
  parameters: { type: 'object', properties: { turn: { type: 'number' } } },
  async execute({ turn }, { context, toolCallId }) {
    appendFileSync(effects, `${context.name} ${toolCallId}\n`);
    if (turn !== 1) return 'ran';
    process.send('holding');
    await released;
    return 'ran';
  },
});

const model = scriptedModel(({ messages }) => {
  const turn = messages.filter(({ role }) => role === 'assistant').length;
  if (turn >= 3) return 'Done';
  return { toolCalls: [0, 1, 2].map((call) => ({ id: `${turn}-${call}`, name: 'effect', arguments: { turn, call } })) };
});

const pool = new pg.Pool({ connectionString: process.env.LOOPCHART_TEST_POSTGRES });
await startWorker({
  store: postgresStore(pool),
  channel: postgresChannel(pool),
  taskQueue,
  model,
  tools: [effect],
  leaseMs: 8_000,
  temporal: {
    connection: await NativeConnection.connect({ address: process.env.LOOPCHART_TEST_TEMPORAL }),
    workflowBundle: { codePath },
    stickyQueueScheduleToStartTimeout: 2_000,
  },
});
process.send('ready');
