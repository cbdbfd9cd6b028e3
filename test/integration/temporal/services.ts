// The real Temporal server and Postgres that .ci/with-services starts, and agents that run on them.

import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { postgresStore } from 'loopchart/postgres';
import { connectConversation, postgresChannel, startWorker } from 'loopchart/temporal';
import pg from 'pg';
import { afterAll, onTestFinished } from 'vitest';

const { LOOPCHART_TEST_TEMPORAL: address, LOOPCHART_TEST_POSTGRES: connectionString } = process.env;
if (!address || !connectionString)
  throw new Error('These tests need Temporal and Postgres. Run them with .ci/with-services npm run test:integration.');

const logger = new DefaultLogger('ERROR');
Runtime.install({ logger, telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } } });

const workflowsPath = fileURLToPath(new URL('../../../src/temporal/workflow.ts', import.meta.url));
export const workflowBundle = await bundleWorkflowCode({ workflowsPath, logger });

const connection = await NativeConnection.connect({ address });
export const client = new Client({ connection: await Connection.connect({ address }) });
export const pool = new pg.Pool({ connectionString });
export const store = postgresStore(pool);
export const channel = postgresChannel(pool);

afterAll(async () => {
  await Promise.all([connection.close(), client.connection.close(), pool.end()]);
});

/** A worker in this process, for the length of the test. */
export async function work(taskQueue, { temporal, ...options }) {
  const worker = await startWorker({
    store,
    channel,
    taskQueue,
    temporal: {
      connection,
      workflowBundle,
      shutdownGraceTime: 1,
      stickyQueueScheduleToStartTimeout: 1_000,
      ...temporal,
    },
    ...options,
  });
  onTestFinished(() => worker.close());
  return worker;
}

/** A handle for the length of the test. */
export async function connect(taskQueue, id, options = {}) {
  const agent = await connectConversation({ client, store, channel, taskQueue, id, ...options });
  onTestFinished(() => agent.close());
  return agent;
}

/** A new conversation with a worker and a task queue of its own, which is named like it. */
export async function start({ context, messages, ...options }) {
  const id = randomUUID();
  const worker = await work(id, options);
  return { id, worker, agent: await connect(id, id, { context, messages }) };
}

export const workflowOf = (id, runId?) => client.workflow.getHandle(`loopchart:${id}`, runId);

/** The histories of a conversation's latest workflow and of those that it continues, oldest first. */
export async function historiesOf(id, runId?) {
  const history = await workflowOf(id, runId).fetchHistory();
  const earlier = history.events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  return [...(earlier ? await historiesOf(id, earlier) : []), history];
}

/** Every string and payload in a history, as one text. */
export function textIn(value): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (typeof value === 'string') return value;
  return typeof value === 'object' && value ? Object.values(value).map(textIn).join('') : '';
}
