import { Agent } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { describe, onTestFinished } from 'vitest';
import { chatBehaviours } from '../support/chat-behaviours.ts';

describe('a chat on an Agent', () => {
  chatBehaviours((options) => {
    const agent = new Agent(options);
    return { id: 'c/1', replicas: [() => agent], peek: () => agent };
  });
});

describe('a chat on a stored conversation that each request opens anew', () => {
  chatBehaviours((options) => {
    const store = memoryStore();
    const open = ({ id, create }) => openConversation({ store, id, create, pollMs: 5, ...options });
    async function peek() {
      const agent = await open({ id: 'c/1', create: false });
      onTestFinished(() => agent.close());
      return agent;
    }
    return { id: 'c/1', replicas: [open], peek };
  });
});
