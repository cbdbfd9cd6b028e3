import { Agent } from 'loopchart';
import { openaiChat } from 'loopchart/openai';
import { expect, it } from 'vitest';
import { API_KEY, framesOf } from '../support/provider-server/index.ts';
import { call, failureOf, only, start } from './setup.ts';

const DONE = 'data: [DONE]\n\n';
const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
const deltas = (...all: object[]) => ({ events: [...all.map((delta) => chunk(delta)), chunk({}, 'stop'), DONE] });
const piece = (index: number | undefined, id: string | undefined, name: string | undefined, json: unknown) => ({
  tool_calls: [{ index, id, function: { name, arguments: json } }],
});
const _ = undefined;

it.each([
  ['two ids on one index', [piece(0, 'a', 'echo', '{"n":'), piece(0, _, _, '1}'), piece(0, 'b', 'echo', '{"n":2}')]],
  [
    'two ids interleaved on one index',
    [piece(0, 'a', 'echo', '{"n":'), piece(0, 'b', 'echo', '{"n":'), piece(0, 'a', _, '1}'), piece(0, 'b', _, '2}')],
  ],
  [
    'the id and name in every chunk',
    [piece(0, 'a', 'echo', '{"n":'), piece(0, 'a', 'echo', '1}'), piece(1, 'b', 'echo', '{"n":2}')],
  ],
  ['no index', [piece(_, 'a', 'echo', '{"n":1}'), piece(_, 'b', 'echo', '{"n":'), piece(_, _, _, '2}')]],
  [
    'text between fragments',
    [piece(0, 'a', 'echo', '{"n":'), { content: 'Wait' }, piece(1, 'b', 'echo', '{"n":2}'), piece(0, '', '', '1}')],
  ],
  [
    'a new id on every fragment',
    [piece(0, 'a', 'echo', '{"n":'), piece(0, 'x', _, '1}'), piece(1, 'b', 'echo', '{"n":2}')],
  ],
  ['the id and name last', [piece(0, _, _, '{"n":1}'), piece(0, 'a', 'echo', ''), piece(1, 'b', 'echo', '{"n":2}')]],
  ['arguments as objects', [piece(0, 'a', 'echo', { n: 1 }), piece(1, 'b', 'echo', { n: 2 })]],
])('fault 26: finds two calls in a stream with %s', async (_name, fragments) => {
  const { agent, sent } = await start('chat', [deltas(...fragments), 'Done.']);
  await agent.prompt('Go');
  expect(only(sent(), 'call')).toEqual([
    { kind: 'call', id: 'a', name: 'echo', args: { n: 1 } },
    { kind: 'call', id: 'b', name: 'echo', args: { n: 2 } },
  ]);
});

it.each([
  [_, _],
  [0, ''],
  [0, 'a'],
])('fault 26: finds three calls to one tool that all have the index %s and the id %j', async (index, id) => {
  const named = (json: string) => piece(index, id, 'echo', json);
  const fragments = [
    named('{"n":"}'),
    named('{"}'),
    named('{"n":2}'),
    named(''),
    piece(index, _, _, '{"n":3}'),
    named(''),
  ];
  const { agent, ran } = await start('chat', [deltas(...fragments), 'Done.']);
  await agent.prompt('Go');
  expect(ran).toEqual([{ n: '}{' }, { n: 2 }, { n: 3 }]);
});

it.each(['{"n":1}', '{}'])('does not run a call twice that is sent again after %s', async (first) => {
  const reply = deltas(piece(0, 'a', 'echo', first), piece(0, 'a', 'echo', '{"n":1}'));
  const { agent, ran, sent } = await start('chat', [reply, 'Done.']);
  await agent.prompt('Go');
  expect([ran, only(sent(), 'result')]).toMatchObject([[], [{ text: expect.stringMatching(/JSON/) }]]);
});

it('runs a call in the old function_call form', async () => {
  const { agent, ran } = await start('chat', [deltas({ function_call: { name: 'echo', arguments: '{"n":1}' } }), 'Ok']);
  await agent.prompt('Go');
  expect(ran).toEqual([{ n: 1 }]);
});

it.each([
  ['a finish reason alone', { events: [chunk({ content: 'Hi.' }, 'stop')] }],
  ['[DONE] alone', { events: [chunk({ content: 'Hi.' }), DONE] }],
  ['a finish reason before the socket drops', { events: [chunk({ content: 'Hi.' }, 'stop')], ending: 'reset' }],
  ['a finish reason and usage on an open socket', { text: 'Hi.', cutAfter: 4, ending: 'hold' }],
])('fault 22: takes %s as the finish', async (_name, reply) => {
  const { agent } = await start('chat', [reply as any], { retry: { attempts: 1 } });
  expect((await agent.prompt('Go')).text).toBe('Hi.');
});

it.each([
  ['nothing but [DONE]', [DONE], 'network'],
  ['a failure as its finish reason', [chunk({ content: 'Hi' }, 'insufficient_system_resource'), DONE], 'server_error'],
  ['an error after its finish reason', [chunk({ content: 'Hi' }, 'stop'), { error: { code: 429 } }], 'rate_limit'],
  ['an error as a string', [{ error: 'out of memory' }], 'server_error'],
])('fault 28: fails on a stream with %s', async (_name, events, code) => {
  const { agent } = await start('chat', [{ events }], { retry: { attempts: 1 } });
  expect((await failureOf(agent.prompt('Go'))).code).toBe(code);
});

it.each([
  [['content_filter'], 'refused'],
  [['model_length'], 'truncated'],
  [['length', 'stop'], 'truncated'],
])('fault 25: ends the run on %j as %s', async (reasons, reason) => {
  const { agent } = await start('chat', [{ events: [...reasons.map((word) => chunk({ content: 'a' }, word)), DONE] }]);
  expect((await agent.prompt('Go')).reason).toBe(reason);
});

const parts = [{ type: 'thinking', thinking: [{ type: 'text', text: 'Hm' }] }];
const detail = (fields: object) => ({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] });

it.each([
  ['reasoning_content', [{ reasoning_content: 'Hm', reasoning: 'Hm' }], { reasoning_content: 'Hm' }],
  ['reasoning', [{ reasoning_content: '', reasoning: 'H' }, { reasoning: 'm' }], { reasoning: 'Hm' }],
  ['content parts', [{ content: parts }], { content: parts }],
  [
    'reasoning_details',
    [{ reasoning: 'Hm', ...detail({ text: 'H', signature: '' }) }, detail({ text: 'm' }), detail({ signature: 's' })],
    detail({ text: 'Hm', signature: 's' }),
  ],
])('fault 8: returns reasoning that came as %s in that form', async (_name, thinking, fields) => {
  const { agent, body } = await start('chat', [deltas(...thinking, piece(0, 'a', 'echo', '{}')), 'Done.']);
  await agent.prompt('Go');
  expect((agent.state.messages[1] as any).content[0].thinking).toBe('Hm');
  expect(body().messages[1]).toEqual({ role: 'assistant', content: '', tool_calls: expect.anything(), ...fields });
});

it("fault 8: returns a call's own id and signature to its model only", async () => {
  const extra_content = { google: { thought_signature: 's' } };
  const made = { id: 'functions.echo:0', type: 'function', function: { name: 'echo', arguments: '{}' }, extra_content };
  const { agent, server, body } = await start('chat', [deltas({ tool_calls: [made] }), 'Done.', 'Hi.']);
  await agent.prompt('Go');
  expect(body().messages[1].tool_calls).toEqual([made]);
  agent.configure({ model: server.model('chat', { id: 'other' }) });
  await agent.prompt('Again');
  expect(JSON.stringify(body())).not.toMatch(/signature|functions\.echo/);
});

it.each([
  ['gpt-5.5', _, { max_completion_tokens: 50, reasoning_effort: 'none' }],
  ['gpt-4o', _, { max_completion_tokens: 50 }],
  ['qwen3', _, { max_tokens: 50, reasoning_effort: 'none' }],
  ['deepseek-chat', _, { max_tokens: 50, thinking: { type: 'disabled' } }],
  ['my-deployment', 'openai', { max_completion_tokens: 50, reasoning_effort: 'none' }],
])('spells the limit and the thinking level as %s wants them', async (id, dialect, fields) => {
  const modelOptions = { id, dialect, maxTokens: 50, request: { stream_options: undefined } };
  const { agent, body } = await start('chat', [{ calls: [call()] }, 'Hi.'], { modelOptions, thinkingLevel: 'off' });
  await agent.prompt('Go');
  expect(body()).toEqual({ model: id, stream: true, tools: expect.anything(), messages: expect.anything(), ...fields });
});

it("knows OpenAI's own server by its address", async () => {
  const bodies: any[] = [];
  const fetch = async (_url: unknown, init: any) => {
    bodies.push(JSON.parse(init.body));
    return new Response(framesOf('chat', {}).join(''));
  };
  const model = openaiChat('ft:mine', { apiKey: API_KEY, baseURL: null, fetch, maxTokens: 50 });
  await new Agent({ model }).prompt('Go');
  expect(bodies[0].max_completion_tokens).toBe(50);
});

it('refuses an unknown dialect', async () => {
  const { server } = await start('chat', []);
  expect(() => server.model('chat', { dialect: 'groq' })).toThrow(/"dialect" must be one of/);
});
