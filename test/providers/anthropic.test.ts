import { Agent } from 'loopchart';
import { expect, it } from 'vitest';
import { eventsOf } from '../support/provider-server/index.ts';
import { call, failureOf, kinds, start } from './setup.ts';

/** A reply made of these blocks, each with its deltas. */
function blocks(stop: string, ...content: [block: object, ...deltas: object[]][]) {
  const [opening, ...ending] = eventsOf('anthropic', { stop });
  const events = content.flatMap(([content_block, ...deltas], index) => [
    { type: 'content_block_start', index, content_block },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index },
  ]);
  return { events: [opening, ...events, ...ending] };
}

const search = { type: 'server_tool_use', id: 'srv_1', name: 'web_search', input: {} };
const query = (partial_json: string) => ({ type: 'input_json_delta', partial_json });
const found = { type: 'web_search_tool_result', tool_use_id: 'srv_1', content: [{ encrypted_content: 'x' }] };
const text = (words: string) => ({ type: 'text', text: words });

it('caches the system prompt and the history by default', async () => {
  const { agent, server, body } = await start('anthropic', () => 'Hi.', { systemPrompt: 'Be brief.' });
  const markers = async (options: object) => {
    agent.configure({ model: server.model('anthropic', { ...options }) });
    await agent.prompt('Go');
    return [body().messages.at(-1).content.at(-1).cache_control, body().system[0].cache_control];
  };
  expect(await markers({})).toEqual(Array(2).fill({ type: 'ephemeral' }));
  expect(await markers({ cache: '1h' })).toEqual(Array(2).fill({ type: 'ephemeral', ttl: '1h' }));
  expect(await markers({ cache: false })).toEqual([undefined, undefined]);
  expect(() => server.model('anthropic', { cache: 'long' })).toThrow(/"cache" must be/);
});

const adaptive = { type: 'adaptive', display: 'summarized' };

it.each([
  ['claude-opus-5-6', 'max', 64_000, adaptive, 'max'],
  ['claude-opus-5-6', 'minimal', 64_000, adaptive, 'low'],
  ['claude-opus-5-6', 'off', 64_000, undefined, 'low'],
  ['claude-fable-5', 'off', 64_000, undefined, 'low'],
  ['claude-haiku-5-5', 'off', 64_000, { type: 'disabled' }, undefined],
  ['us.anthropic.claude-opus-4-6-v1', 'xhigh', 64_000, adaptive, 'high'],
  ['claude-haiku-4-5-20251001', 'medium', 64_000, { type: 'enabled', budget_tokens: 10_000 }, undefined],
  ['claude-opus-4-20250514', 'max', 32_000, { type: 'enabled', budget_tokens: 24_000 }, undefined],
  ['claude-3-5-haiku-latest', 'high', 8_192, undefined, undefined],
  ['some-gateway-model', 'high', 32_000, adaptive, 'high'],
])('asks %s for the level %s in the form that it takes', async (id, thinkingLevel, maxTokens, thinking, effort) => {
  const { agent, body } = await start('anthropic', ['Hi.'], { modelOptions: { id }, thinkingLevel });
  await agent.prompt('Go');
  expect([body().max_tokens, body().thinking, body().output_config?.effort]).toEqual([maxTokens, thinking, effort]);
});

it('keeps a thinking budget below maxTokens, and says so when none fits', async () => {
  const modelOptions = { id: 'claude-haiku-4-5', maxTokens: 1_100 };
  const { agent, server, body } = await start('anthropic', ['Hi.'], { modelOptions, thinkingLevel: 'high' });
  await agent.prompt('Go');
  expect(body().thinking.budget_tokens).toBe(1_024);
  agent.configure({ model: server.model('anthropic', { ...modelOptions, maxTokens: 500 }) });
  expect((await failureOf(agent.prompt('Go'))).message).toContain('"maxTokens" above 1024');
});

it('fault 9: holds a thinking budget back until a tool loop that began without one is over', async () => {
  const script = [{ calls: [call()] }, 'Done.', { thinking: 'Hm', calls: [call()] }, { calls: [call()] }, 'Done.'];
  const { agent, server } = await start('anthropic', script, {
    modelOptions: { id: 'claude-haiku-4-5' },
    thinkingLevel: 'low',
  });
  await agent.prompt('Go');
  await agent.prompt('Again');
  expect(server.requests.map(({ body }) => 'thinking' in body)).toEqual([true, false, true, true, true]);
});

it('lets a thinking setting in the request replace its own', async () => {
  const request = { thinking: { type: 'between_tools' }, output_config: { format: null } };
  const { agent, body } = await start('anthropic', ['Hi.'], { modelOptions: { request }, thinkingLevel: 'low' });
  await agent.prompt('Go');
  expect([body().thinking, body().output_config]).toEqual([request.thinking, { effort: 'low', format: null }]);
});

it('fault 25: resumes a paused turn by sending it back with nothing added', async () => {
  const citation = { type: 'web_search_result_location', encrypted_index: 'e' };
  const script = [
    blocks('paused', [text('Searching. ')], [search, query('{"q":'), query('"a"}')]),
    blocks('stop', [found], [text('Found.'), { type: 'citations_delta', citation }]),
    'Hi.',
  ];
  const { agent, settings, body } = await start('anthropic', script);
  expect((await agent.prompt('Go')).text).toBe('Searching. Found.');
  const paused = { role: 'assistant', content: [text('Searching. '), { ...search, input: { q: 'a' } }] };
  expect(body().messages.slice(1)).toEqual([paused]);

  await new Agent({ ...settings, messages: JSON.parse(JSON.stringify(agent.state.messages)) }).prompt('Again');
  const resumed = { role: 'assistant', content: [found, { ...text('Found.'), citations: [citation] }] };
  expect(body().messages.slice(1, 3)).toEqual([paused, resumed]);
});

it('fault 1: leaves out a server call that will never get its result', async () => {
  const script = [
    blocks('length', [text('Cut.')], [search, query('{"q":')]),
    blocks('paused', [text('Paused.')], [search]),
    { status: 401 },
    'Hi.',
  ];
  const { agent, sent } = await start('anthropic', script);
  await agent.prompt('Go');
  await failureOf(agent.prompt('Again'));
  await agent.prompt('Never mind');
  expect(kinds(sent())).toBe('user text user text user');
});

it('fault 2: leaves out a server result whose call was trimmed', async () => {
  const script = [blocks('paused', [search]), blocks('stop', [found], [text('Found.')]), 'Hi.'];
  const transformContext = (messages: object[]) => (messages.length > 2 ? messages.toSpliced(1, 1) : messages);
  const { agent, sent } = await start('anthropic', script, { transformContext });
  await agent.prompt('Go');
  await agent.prompt('Again');
  expect(kinds(sent())).toBe('user text user');
});

it("returns the caller and the container of a call that the server's code made", async () => {
  const caller = { type: 'code_execution_20250825', tool_id: 'srv_1' };
  const use = { type: 'tool_use', id: 'a', name: 'echo', input: { n: 1 }, caller };
  const message = { content: [search, use], stop_reason: 'tool_use', container: { id: 'box' } };
  const events = [{ type: 'message_start', message }, { type: 'message_stop' }];
  const { agent, ran, body } = await start('anthropic', [{ events }, blocks('stop', [found], [text('Done.')])]);
  await agent.prompt('Go');
  expect([ran, body().container, body().messages[1].content]).toEqual([[{ n: 1 }], 'box', [search, use]]);
});

it('fault 27: keeps the text of an opening event, and passes over events and deltas that it does not know', async () => {
  const reply = blocks('stop', [text('Hel'), { type: 'new_delta' }, { type: 'text_delta', text: 'lo' }]);
  const { agent } = await start('anthropic', [{ events: reply.events.toSpliced(1, 0, { type: 'new_event' }) }]);
  expect((await agent.prompt('Go')).text).toBe('Hello');
});

it.each([
  ['stop_sequence', 'completed'],
  ['model_context_window_exceeded', 'truncated'],
])('fault 25: ends the run on %s as %s', async (stop, reason) => {
  const { agent } = await start('anthropic', [{ text: 'So far', stop }]);
  expect((await agent.prompt('Go')).reason).toBe(reason);
});

it('fault 25: discards and retries a reply that broke its schema', async () => {
  const { agent, ran } = await start('anthropic', [{ calls: [call()], stop: 'schema_enforcement_failed' }, 'Whole.']);
  expect([(await agent.prompt('Go')).text, ran]).toEqual(['Whole.', []]);
});

it.each([
  ['claude-sonnet-4-6', 6, 'image'],
  ['claude-sonnet-4-6', 11, 'user'],
  ['us.anthropic.claude-sonnet-4-6', 6, 'user'],
])('sends %s an image of %i MB only if it is within the limit', async (id, megabytes, kind) => {
  const { agent, sent } = await start('anthropic', ['Hi.'], { modelOptions: { id } });
  await agent.prompt([{ type: 'image', mimeType: 'image/png', data: 'iVBORw0KGgo'.padEnd(megabytes * 1e6, 'A') }]);
  expect(sent().map((entry) => entry.kind)).toEqual([kind]);
});
