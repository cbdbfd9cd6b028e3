// The chat handler on two replicas, which share nothing but the services.

import { randomUUID } from 'node:crypto';
import { openConversation } from 'loopchart/durable';
import { postgresStore } from 'loopchart/postgres';
import { connectConversation, postgresChannel } from 'loopchart/temporal';
import pg from 'pg';
import { afterAll, describe, onTestFinished } from 'vitest';
import { chatBehaviours } from '../support/chat-behaviours.ts';
import { client, connect, work } from './temporal/services.ts';

const pools = [1, 2].map(() => new pg.Pool({ connectionString: process.env.LOOPCHART_TEST_POSTGRES }));
const replicas = pools.map((pool) => ({ store: postgresStore(pool), channel: postgresChannel(pool) }));
afterAll(() => Promise.all(pools.map((pool) => pool.end())));

describe('a chat on Postgres', () => {
  chatBehaviours((options) => {
    const id = randomUUID();
    const opens = replicas.map(
      ({ store }) =>
        ({ create }) =>
          openConversation({ store, id, create, ...options }),
    );
    async function peek() {
      const agent = await opens[0]({ create: false });
      onTestFinished(() => agent.close());
      return agent;
    }
    return { id, replicas: opens, peek };
  });
});

describe('a chat on Temporal', () => {
  chatBehaviours(async (options) => {
    const id = randomUUID();
    await work(id, options);
    const opens = replicas.map(
      (storage) =>
        ({ create }) =>
          connectConversation({ ...storage, client, taskQueue: id, id, create }),
    );
    return { id, replicas: opens, peek: () => connect(id, id) };
  });
});
