import { Agent } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test } from 'vitest';
import { assign, createMachine } from 'xstate';

async function open(store, options = {}) {
  const agent = await openConversation({ store, id: 'chat', model: scriptedModel(() => 'Hello'), ...options });
  onTestFinished(() => agent.close());
  return agent;
}

test('a regenerate() with a wrong option leaves the history as it was', async () => {
  const agent = new Agent({ model: scriptedModel(['Hello']) });
  await agent.prompt('Hi');
  await expect(agent.regenerate({ toolChoice: { name: 'none' } })).rejects.toThrow('toolChoice');
  expect(agent.state.messages).toHaveLength(2);
});

test('a regenerate() that cannot go back says why', async () => {
  const actions = assign(() => {
    throw new Error('Cannot forget');
  });
  const agent = await open(memoryStore(), { workflow: createMachine({ on: { 'history.changed': { actions } } }) });
  await agent.prompt('Hi');
  await expect(agent.regenerate()).rejects.toThrow('Cannot forget');
});

test('an id is free after a reset by another handle', async () => {
  const store = memoryStore();
  const first = await open(store);
  await first.prompt('Hi', { id: 'one' });
  const second = await open(store);
  await first.reset();
  expect((await second.prompt('Hi again', { id: 'one' })).text).toBe('Hello');
});
