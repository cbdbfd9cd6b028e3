// The methods, their parameters, and the conversations that a client opens.

import { Agent, ModelError } from 'loopchart';
import { memoryStore } from 'loopchart/durable';
import { serveRpc } from 'loopchart/rpc';
import { scriptedModel } from 'loopchart/testing';
import { PassThrough } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { VERBS } from '../../src/kernel/handle/verbs/names.ts';
import { served } from '../support/rpc-client.ts';
import { calls, heldTool, line, lines, spyTool } from '../support/script.ts';

const echo = () => scriptedModel(({ messages }) => `Heard ${line(messages.at(-1))}`);

test('has a method for every verb of the handle', async () => {
  const { call } = served({ model: echo() });
  for (const verb of Object.keys(VERBS)) {
    const error = await call(verb, { misspelt: 1 }).catch((thrown) => thrown);
    expect([verb, error?.code]).toEqual([verb, -32_602]);
  }
});

test.each(['default', 'other'])('opens %s anew after another process has deleted it', async (conversationId) => {
  const store = memoryStore();
  const { call } = served({ model: echo(), onError: () => {} }, { store });
  await call('open', { conversationId });
  await call('prompt', { conversationId, input: 'One' });
  await store.delete(conversationId);
  const deleted = { data: { code: 'deleted' } };
  await expect(call('prompt', { conversationId, input: 'Two' })).rejects.toMatchObject(deleted);
  await expect(call('open', { conversationId, create: false })).rejects.toMatchObject(deleted);
  await call('open', { conversationId });
  await call('prompt', { conversationId, input: 'Three' });
  expect((await call('state', { conversationId })).messages).toHaveLength(2);
});

test('takes options flat or nested, and null for one that is left out', async () => {
  const model = scriptedModel(['{"n":1}', 'Two'], {});
  const { call } = served({ model, tools: [spyTool('a')] });
  const output = { type: 'object', properties: { n: { type: 'number' } } };
  const first = await call('prompt', { input: 'One', id: 'm1', output, toolChoice: 'none' });
  expect(first).toMatchObject({ reason: 'completed', output: { n: 1 }, messages: [{ id: 'm1' }, {}] });
  expect(model.requests[0].toolChoice).toBe('none');
  const second = await call('prompt', { input: 'Two', options: { id: 'm2' }, output: null, conversationId: null });
  expect(second.messages[0].id).toBe('m2');
  await call('note', { key: 'nothing', value: null });
  expect((await call('state')).notes).toEqual({ nothing: null });
});

test.each([
  ['prompt', {}, /needs the parameter "input"/],
  ['prompt', { input: 'Hi', toolchoice: 'none' }, /no option "toolchoice"/],
  ['prompt', { input: 'Hi', options: 1 }, /"options" must be an object/],
  ['prompt', ['Hi'], /by name/],
  ['approve', { id: 'a' }, /needs the parameter "approvalId"/],
  ['state', { conversationId: 7 }, /"conversationId" must be text/],
  ['delete', {}, /"conversationId" must be text/],
  ['open', { id: 'a' }, /no option "id".*conversationId/],
])('refuses %s with %j', async (method, params, message) => {
  const { call } = served({ model: echo() });
  await expect(call(method, params)).rejects.toEqual({ code: -32_602, message: expect.stringMatching(message) });
});

test("a failed run's error has its code and result, and not its cause", async () => {
  const error = new ModelError('quota', 'No credit', { cause: { headers: { key: 'sk-secret' } } });
  const { call, received } = served({ model: scriptedModel([{ text: 'Hal', error }]) });
  await expect(call('prompt', { input: 'Go' })).rejects.toMatchObject({
    code: -32_000,
    message: 'No credit',
    data: { code: 'quota', result: { reason: 'error', partialText: 'Hal' } },
  });
  expect(JSON.stringify(received)).not.toContain('sk-secret');
});

test('state has the names of the model and the tools, and nothing else of them', async () => {
  class Client {
    key = 'sk-secret';
  }
  const model = { ...echo(), apiKey: 'sk-secret' };
  const tools = [{ ...spyTool('a'), token: 'sk-secret' }];
  const { call } = served({ model, tools, context: { client: new Client() }, deps: { token: 'sk-secret' } });
  const state = await call('state');
  expect(JSON.stringify(state)).not.toContain('sk-secret');
  expect(state).toMatchObject({ status: 'idle', messages: [], contextTokens: expect.any(Number) });
  expect([state.model, state.tools]).toEqual([
    { provider: 'scripted', id: 'scripted' },
    [{ name: 'a', description: 'The a tool' }],
  ]);
});

test('acts on requests in the order of their lines, without waiting for answers', async () => {
  const work = heldTool('work');
  const { call } = served(async () => ({ model: scriptedModel([calls('work'), 'Done']), tools: [work] }));
  const conversationId = 'a';
  const [, run, busy, ticket] = [
    call('open', { conversationId }),
    call('prompt', { conversationId, input: 'One' }),
    call('prompt', { conversationId, input: 'Two' }),
    call('followUp', { conversationId, input: 'Three', id: 'later' }),
  ];
  await expect(busy).rejects.toMatchObject({ code: -32_001, data: { code: 'busy' } });
  expect(await ticket).toEqual({ id: 'later' });
  await call('abort', { conversationId });
  expect((await run).reason).toBe('aborted');
});

describe.each([
  ['in memory', () => undefined],
  ['on a store', memoryStore],
])('conversations %s', (_, newStore) => {
  test('are kept apart, and only the default one has events without an id', async () => {
    const asked = [];
    const agent = ({ conversationId }) => {
      asked.push(conversationId);
      return { model: echo() };
    };
    const { call, seen } = served(agent, { store: newStore() });
    await expect(call('state', { conversationId: 'a' })).rejects.toMatchObject({ data: { code: 'closed' } });
    await call('open', { conversationId: 'a', context: { customer: 7 } });
    await call('prompt', { conversationId: 'a', id: 'm', input: 'A' });
    await call('prompt', { input: 'B' });
    expect(seen.named('agent_end').map(({ conversationId, messages }) => [conversationId, line(messages[0])])).toEqual([
      ['a', 'user: A'],
      [undefined, 'user: B'],
    ]);
    expect((await call('state', { conversationId: 'a' })).context).toEqual({ customer: 7 });
    await expect(call('open', { conversationId: 'a', context: { customer: 8 } })).rejects.toMatchObject({
      data: { code: 'wrong_context' },
    });
    expect((await call('list')).map(({ id }) => id).toSorted()).toEqual(['a', 'default']);
    expect(asked).toEqual(['default', 'a']);
  });

  test('a fork is opened under its id, and lives on when the original is deleted', async () => {
    const { call, seen } = served({ model: echo() }, { store: newStore() });
    await call('prompt', { input: 'One' });
    const { conversationId } = await call('fork');
    await expect(call('fork', { id: conversationId })).rejects.toMatchObject({ data: { code: 'id_taken' } });
    expect(await call('delete', { conversationId: 'default' })).toBe(true);
    await call('prompt', { conversationId, input: 'Two' });
    expect(seen.events.at(-1).conversationId).toBe(conversationId);
    expect((await call('state', { conversationId })).messages).toHaveLength(4);
    expect((await call('state')).messages).toEqual([]);
    await expect(call('open', { conversationId: 'b', create: false })).rejects.toMatchObject({
      data: { code: 'deleted' },
    });
  });

  test('closing one answers the requests that wait on it', async () => {
    const { call } = served({ model: echo() }, { store: newStore() });
    const { id } = await call('steer', { input: 'Later', wake: false });
    const delivered = call('delivered', { id }).catch((error) => error);
    expect([await call('close'), await call('close')]).toEqual([true, false]);
    expect(await delivered).toMatchObject({ data: { code: 'closed' } });
  });
});

test("a client cannot replace the context in the agent's options", async () => {
  const { call } = served({ model: echo(), context: { role: 'guest' } });
  await expect(call('open', { context: { role: 'admin' } })).rejects.toMatchObject({ code: -32_602 });
});

test('an approval that was waiting when the input ended is listed, and decided by the next client', async () => {
  const store = memoryStore();
  const pay = spyTool('pay', { needsApproval: true });
  const agent = { model: scriptedModel([calls('pay'), 'Paid']), tools: [pay] };
  const conversationId = 'order';
  const first = served(agent, { store });
  await first.call('open', { conversationId });
  const [{ approvalId }] = (await first.call('prompt', { conversationId, input: 'Go' })).pendingApprovals;
  await first.end();

  const { call } = served(agent, { store });
  expect(await call('list', { status: 'waiting' })).toMatchObject([{ id: conversationId }]);
  await call('open', { conversationId });
  expect(await call('approve', { conversationId, approvalId })).toBe('accepted');
  expect(lines((await call('waitForIdle', { conversationId })).messages).at(-1)).toBe('assistant: Paid');
  expect(pay.runs).toHaveLength(1);
});

test.each([
  [{ model: 1 }, /"model" needs a model/],
  [() => undefined, /Give an object/],
  [new Agent({ model: echo() }), /and not the agent/],
])('rejects before it reads anything when the options cannot be used', async (agent, message) => {
  await expect(serveRpc(agent, { input: new PassThrough(), output: new PassThrough() })).rejects.toThrow(message);
});
