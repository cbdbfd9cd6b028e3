import { expect, it } from 'vitest';
import { eventsOf } from '../support/provider-server/index.ts';
import { call, failureOf, kinds, start } from './setup.ts';

const REASONED = { thinking: 'Hm', text: 'Looking.', calls: [call({ a: 1 }, 'c1')] };

/** The events of `REASONED`, with `edit` applied to a copy of each. */
const edited = (edit: (event: any) => unknown) => ({
  events: eventsOf('responses', REASONED)
    .map((event) => JSON.parse(JSON.stringify(event)))
    .filter((event) => edit(event) !== false),
});

const withoutEncryption = (event: any): void => {
  for (const item of [event.item ?? {}, ...(event.response?.output ?? [])]) delete item.encrypted_content;
};

it('fault 10: stores nothing, asks for encrypted reasoning, and returns each item with its id and phase', async () => {
  const { agent, body } = await start('responses', [REASONED, 'Done.']);
  await agent.prompt('Go');
  expect(body()).toMatchObject({ store: false, include: ['reasoning.encrypted_content'] });
  expect(body().input.slice(1)).toMatchObject([
    { type: 'reasoning', id: 'rs_1_0_r' },
    { type: 'message', id: 'msg_1_1_r', phase: 'commentary' },
    { type: 'function_call', id: 'fc_1_2_r', call_id: 'c1', status: 'completed' },
    { type: 'function_call_output', call_id: 'c1' },
  ]);
});

it('fault 10: leaves out reasoning that cannot be read back, and the ids that are tied to it', async () => {
  const { agent, sent, body } = await start('responses', [edited(withoutEncryption), 'Done.']);
  await agent.prompt('Go');
  expect(kinds(sent())).toBe('user text call result');
  expect(body().input.filter((item: any) => item.id)).toEqual([]);
  expect(body().input[1].phase).toBe('commentary');
});

it('fault 10: refers to stored reasoning when storage is on', async () => {
  const options = { modelOptions: { request: { store: true } } };
  const { agent, sent } = await start('responses', [edited(withoutEncryption), 'Done.'], options);
  await agent.prompt('Go');
  expect(kinds(sent())).toBe('user thinking text call result');
});

it.each([
  ['encrypted reasoning', (event: any) => void delete event.item?.encrypted_content],
  ['the finished items', (event: any) => event.type !== 'response.output_item.done'],
  ['everything', (event: any) => event.type === 'response.completed'],
])('takes %s from the final event if nothing else had it', async (_, edit) => {
  const { agent, ran, sent } = await start('responses', [edited(edit), 'Done.']);
  await agent.prompt('Go');
  expect([ran, kinds(sent())]).toEqual([[{ a: 1 }], 'user thinking text call result']);
});

it('fault 27: gives deltas for items that came without any', async () => {
  const { agent, eventsOf: seen } = await start('responses', [edited(({ type }) => !type.endsWith('.delta')), {}]);
  await agent.prompt('Go');
  expect(seen('message_update').map(({ delta }) => delta.text)).toEqual(['Hm', 'Looking.', '{"a":1}']);
});

it("fault 10: returns a hosted tool's item only with the reasoning before it", async () => {
  const hosted = { type: 'web_search_call', id: 'ws_1_9_r', status: 'completed' };
  const { events } = edited(({ type }) => type === 'response.completed');
  events[0].response.output.splice(1, 0, hosted);
  const rejected = { status: 400, error: { code: 'invalid_encrypted_content' } };
  const { agent, sent, body } = await start('responses', [{ events }, rejected, 'Done.']);
  await agent.prompt('Go');
  expect([body(1).input[2], kinds(sent(2))]).toEqual([hosted, 'user text call result']);
});

it.each([
  ['content_filter', 'refused'],
  ['max_messages', 'truncated'],
])('fault 25: ends the run on %s as %s', async (stop, reason) => {
  const { agent } = await start('responses', [{ text: 'So far', stop }]);
  expect(await agent.prompt('Go')).toMatchObject({ reason, partialText: 'So far' });
});

it.each([
  [{ type: 'response.failed', response: { status: 'failed', error: { code: 'server_error' } } }, 'server_error'],
  [{ type: 'response.failed', response: { status: 'failed', error: { code: 'invalid_prompt' } } }, 'invalid_request'],
  [{ type: 'response.failed', response: { error: null } }, 'server_error'],
  [{ type: 'error', code: 'rate_limit_exceeded', message: 'Slow down' }, 'rate_limit'],
])('fault 28: reads %j as %s', async (event, code) => {
  const { agent } = await start('responses', [{ events: [event] }], { retry: { attempts: 1 } });
  expect((await failureOf(agent.prompt('Go'))).code).toBe(code);
});

it.each([
  ['gpt-5.5', 'high', { effort: 'high', summary: 'auto' }],
  ['gpt-5.5', 'off', { effort: 'none' }],
  ['gpt-4.1', 'high', undefined],
])('asks %s for the level %s', async (id, thinkingLevel, reasoning) => {
  const { agent, body } = await start('responses', ['Hi.'], { modelOptions: { id, maxTokens: 1 }, thinkingLevel });
  await agent.prompt('Go');
  expect([body().reasoning, 'include' in body(), body().max_output_tokens]).toEqual([reasoning, !!reasoning, 16]);
});

it('adds to its own request fields', async () => {
  const request = { reasoning: { summary: undefined }, include: ['web_search_call.results'] };
  const { agent, body } = await start('responses', ['Hi.'], { modelOptions: { request }, thinkingLevel: 'low' });
  await agent.prompt('Go');
  expect([body().reasoning, body().include.length]).toEqual([{ effort: 'low' }, 2]);
});
