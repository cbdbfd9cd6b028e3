// The ways to reach a conversation. Each `start` gives `open`, which takes an agent's options and gives a handle with a
// function that closes it. Servers, workers and clients share this process, so the CPU of all of them is counted.

import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { DatabaseSync } from 'node:sqlite';
import { PassThrough } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { Agent } from 'loopchart';
import { openConversation } from 'loopchart/durable';
import { postgresStore } from 'loopchart/postgres';
import { serveRpc } from 'loopchart/rpc';
import { sqliteStore } from 'loopchart/sqlite';
import { connectConversation, postgresChannel, startWorker } from 'loopchart/temporal';
import pg from 'pg';

const { LOOPCHART_TEST_TEMPORAL: address, LOOPCHART_TEST_POSTGRES: connectionString } = process.env;

export const hasServices = Boolean(address && connectionString);

async function openStored(store, options) {
  const handle = await openConversation({ store, id: randomUUID(), ...options });
  return { handle, close: () => handle.close() };
}

function startPostgres() {
  const pool = new pg.Pool({ connectionString });
  const store = postgresStore(pool);
  return { open: (options) => openStored(store, options), stop: () => pool.end() };
}

/** The names of the parameters of the verbs that the cases call. Options go beside them. */
const PARAMETERS = {
  prompt: ['input', 'options'],
  approve: ['approvalId', 'options'],
  respond: ['toolCallId', 'value'],
  abortCall: ['toolCallId'],
  send: ['event'],
  note: ['key', 'value'],
  rewind: ['messageId'],
  switchTo: ['messageId'],
  fork: ['options'],
  allMessages: [],
  branches: [],
  compact: [],
  regenerate: [],
  reset: [],
  waitForIdle: [],
};

/** The client parses every line, events too, as a real one would. */
async function openOverRpc(options) {
  const input = new PassThrough();
  const output = new PassThrough();
  const served = serveRpc(options, { input, output });
  const waiting = new Map();
  let lastId = 0;
  createInterface({ input: output }).on('line', (line) => {
    const { id, result, error } = JSON.parse(line);
    if (error) waiting.get(id).reject(new Error(error.message));
    else waiting.get(id)?.resolve(result);
    waiting.delete(id);
  });

  function call(method, args) {
    const id = ++lastId;
    const params = Object.fromEntries(args.map((value, at) => [PARAMETERS[method][at], value]));
    input.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    return new Promise((resolve, reject) => waiting.set(id, { resolve, reject }));
  }

  function close() {
    input.end();
    return served;
  }

  const handle = Object.fromEntries(Object.keys(PARAMETERS).map((verb) => [verb, (...args) => call(verb, args)]));
  // The first answer shows that the conversation is open.
  await handle.waitForIdle();
  return { handle, close };
}

async function startTemporal() {
  const { Client, Connection } = await import('@temporalio/client');
  const { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime } = await import('@temporalio/worker');
  const logger = new DefaultLogger('ERROR');
  Runtime.install({ logger });
  const pool = new pg.Pool({ connectionString });
  const storage = { store: postgresStore(pool), channel: postgresChannel(pool) };
  const connection = await NativeConnection.connect({ address });
  const client = new Client({ connection: await Connection.connect({ address }) });
  const workflowsPath = fileURLToPath(import.meta.resolve('loopchart/temporal/workflow'));
  const temporal = { connection, workflowBundle: await bundleWorkflowCode({ workflowsPath, logger }) };

  async function open({ messages, ...options }) {
    const taskQueue = randomUUID();
    const worker = await startWorker({ ...storage, taskQueue, temporal, ...options });
    const connect = (given) => connectConversation({ ...storage, client, taskQueue, id: randomUUID(), ...given });
    // A new worker's first workflow pays for its sandbox.
    const warm = await connect();
    await warm.prompt('Go', { signal: AbortSignal.abort() });
    await warm.close();
    const handle = await connect({ messages });
    return { handle, close: () => handle.close().then(() => worker.close()) };
  }

  return { open, stop: () => Promise.all([connection.close(), client.connection.close(), pool.end()]) };
}

/** `samples` are taken of each size. A case that counts steps has its size divided by `fewerSteps`. */
export const INTERFACES = {
  Agent: { samples: 3, start: () => ({ open: (options) => ({ handle: new Agent(options) }) }) },
  RPC: { samples: 3, hasNoHandle: true, start: () => ({ open: openOverRpc }) },
  SQLite: {
    samples: 3,
    // In memory, so that the figure is the CPU and not the disk.
    start: () => ({ open: (options) => openStored(sqliteStore(new DatabaseSync(':memory:')), options) }),
  },
  Postgres: { samples: 1, needsServices: true, fewerSteps: 2, start: startPostgres },
  Temporal: { samples: 1, needsServices: true, fewerSteps: 25, start: startTemporal },
};
