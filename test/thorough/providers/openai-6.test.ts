import { Agent } from 'loopchart';
import OpenAI from 'openai-6';
import { describe, expect, it, vi } from 'vitest';
import { API_KEY, FACTORIES } from '../../support/provider-server/index.ts';
import { testServer } from '../../support/provider-server/vitest.ts';
import { anyTool, call, failureOf, when } from '../../providers/setup.ts';

vi.mock('openai', () => import('openai-6'));

describe.each([
  ['responses', 'installed'],
  ['responses', 'as a ready client'],
  ['chat', 'installed'],
  ['chat', 'as a ready client'],
] as const)('%s with openai 6 %s', (wire, how) => {
  async function start(script: any[]) {
    const server = await testServer(script);
    const connection = { apiKey: API_KEY, baseURL: server.url };
    const model = FACTORIES[wire]('test-model', how === 'installed' ? connection : { client: new OpenAI(connection) });
    return { server, agent: new Agent({ model, tools: [anyTool('echo', () => 'é')], retry: { attempts: 1 } }) };
  }

  it('runs a tool loop', async () => {
    const { agent, server } = await start([{ thinking: 'Hm', calls: [call()] }, 'Done.']);
    expect((await agent.prompt('Go')).text).toBe('Done.');
    expect(server.requests[1]!.headers['user-agent']).toMatch(/JS 6\./);
  });

  it.each([
    [
      { status: 429, headers: { 'retry-after': '2' } },
      { code: 'rate_limit', retryAfterMs: 2_000 },
    ],
    [{ status: 429, error: { code: 'insufficient_quota' } }, { code: 'quota' }],
    [{ cutAfter: 0, ending: 'reset' }, { code: 'network' }],
  ])('reads %j, in one attempt', async (reply, error) => {
    const { agent, server } = await start([reply]);
    expect((await failureOf(agent.prompt('Go'))).cause).toMatchObject(error);
    expect(server.requests).toHaveLength(1);
  });

  it('closes the request on abort', async () => {
    const { agent, server } = await start([{ text: 'Some', cutAfter: 3, ending: 'hold' }]);
    void when(agent, ({ type }) => type === 'message_update').then(() => agent.abort());
    expect((await agent.prompt('Go')).partialText).toBe('Some');
    await server.requests[0]!.closed;
  });
});

it('reads an error body with no "error" key, which openai 6 would discard', async () => {
  const server = await testServer([
    { status: 400, body: '{"object":"error","message":"maximum context length is 9"}' },
  ]);
  const error = await failureOf(new Agent({ model: server.model('chat') }).prompt('Go'));
  expect(error.code).toBe('context_overflow');
});
