import { memoryStore, openConversation } from 'loopchart/durable';
import { onTestFinished } from 'vitest';
import { handleBehaviours } from '../support/handles.ts';
import { expireLease } from '../support/store-faults.ts';
import { widened } from '../support/widen.ts';

handleBehaviours(async (options) => {
  const store = memoryStore();
  async function reopen() {
    const agent = await openConversation({ store, id: 'chat', onError() {}, ...options });
    onTestFinished(() => agent.close({ graceMs: 0 }));
    return agent;
  }
  return { agent: await reopen(), reopen, crash: () => expireLease(store, 'chat').then(reopen) };
}, widened(4));
