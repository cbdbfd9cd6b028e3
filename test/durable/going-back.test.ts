import { Agent, agentTool, tool } from 'loopchart';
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

test('an abort ends a prompt whose id a reset by another handle has freed', async () => {
  const store = memoryStore();
  const first = await open(store);
  await first.prompt('Hi', { id: 'one' });
  const second = await open(store);
  await first.reset();
  const [result] = await Promise.all([second.prompt('Hi again', { id: 'one' }), second.abort()]);
  expect(result.reason).toBe('aborted');
});

test.each([
  ['an Agent', () => new Agent({ model: scriptedModel(() => 'Hello') })],
  ['a store', () => open(memoryStore())],
])('on %s, an abort ends a prompt that repeats the id of parked input', async (_, make) => {
  const agent = await make();
  agent.steer('Hi', { id: 'one' });
  await agent.abort();
  await agent.waitForIdle();
  const [result] = await Promise.all([agent.prompt('Hi', { id: 'one' }), agent.abort()]);
  expect(result.reason).toBe('aborted');
});

test('a signal ends a prompt that repeats the id of waiting input', async () => {
  const agent = new Agent({ model: scriptedModel(() => 'Hello') });
  agent.steer('Hi', { id: 'one', wake: false });
  expect((await agent.prompt('Hi', { id: 'one', signal: AbortSignal.abort() })).reason).toBe('aborted');
});

test("a grandchild's call is guarded, though its arguments are not kept in the conversation", async () => {
  let payments = 0;
  let tasks = 0;
  const parameters = { type: 'object', properties: { card: { type: 'string' } } };
  const pay = tool({ name: 'pay', description: 'Pays.', parameters, execute: () => ++payments });
  const calling = (name: string, args: () => object) =>
    scriptedModel(({ messages }) => (messages.length === 1 ? { toolCalls: [{ name, arguments: args() }] } : 'Done'));
  const task = () => ({ prompt: `Task ${++tasks}` });
  const payer = calling('pay', () => ({ card: '4242 4242' }));
  const clerk = agentTool({ name: 'clerk', description: 'Pays.', model: payer, tools: [pay] });
  const desk = agentTool({ name: 'desk', description: 'Pays.', model: calling('clerk', task), tools: [clerk] });
  const agent = await open(memoryStore(), { model: calling('desk', task), tools: [desk], onApproval: () => false });
  await agent.prompt('Pay');
  expect(JSON.stringify(agent.state.messages)).not.toContain('4242 4242');
  await agent.regenerate();
  expect([tasks, payments]).toEqual([4, 1]);
});
