import { memoryStore, openConversation } from 'loopchart/durable';
import { onTestFinished } from 'vitest';
import { behaviours } from '../support/behaviours.ts';

behaviours(async (options) => {
  const agent = await openConversation({ store: memoryStore(), id: 'chat', ...options });
  onTestFinished(() => agent.close({ graceMs: 0 }));
  return agent;
});
