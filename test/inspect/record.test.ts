import { mkdtemp, readFile, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { Agent, agentTool, ModelError, toolResult } from 'loopchart';
import { anthropic } from 'loopchart/anthropic';
import { recordTrace } from 'loopchart/inspect';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { widened } from '../support/widen.ts';
import { entriesOf, gate, readingAgent, toolThat } from './entries.ts';

describe('a trace', () => {
  test('has each transition with its guard, through transient states too', async () => {
    const agent = readingAgent();
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    const steps = entriesOf(trace, 'step');
    expect(steps).toContainEqual(
      expect.objectContaining({ from: 'replied', to: 'tool-preflight', guard: 'hasCallsLeft' }),
    );
    expect(steps).toContainEqual(expect.objectContaining({ actor: '0', from: 'new', to: 'checking', event: '' }));
    expect(steps.at(-1)).toMatchObject({ actor: 'agent', from: 'running', to: 'idle' });
  });

  test('leaves no hole in any actor’s path, wherever the recording starts', async () => {
    const run = async (startAt, calls, toolExecution) => {
      const toolCalls = Array.from({ length: calls }, () => ({ name: 'read' }));
      const tools = [toolThat('read', () => 'ok', { needsApproval: true })];
      const model = scriptedModel([{ text: ['a', 'b'], toolCalls }, 'Done.']);
      const agent = new Agent({ model, tools, toolExecution, onApproval: () => true });
      let [trace, seen] = [undefined, 0];
      agent.subscribe(({ type }) => {
        if (seen++ === startAt || type === 'agent_end') trace ??= recordTrace(agent);
      });
      await agent.prompt('Go');

      const states = new Map();
      for (const { type, actor, state, from, to } of entriesOf(trace)) {
        if (type === 'step') expect(`${states.get(actor)}.`).toMatch(new RegExp(`^${from}\\.`));
        if (type === 'step' || type === 'actor') states.set(actor, state ?? to);
      }
      expect(states.get('agent')).toBe('idle');
      expect(entriesOf(trace, 'message').map(({ role }) => role)).toEqual(['user', 'assistant', 'assistant']);
      expect(entriesOf(trace, 'call_end')).toHaveLength(calls);
    };
    const inputs = [fc.nat(40), fc.integer({ min: 1, max: 3 }), fc.constantFrom('parallel', 'sequential')];
    await fc.assert(fc.asyncProperty(...inputs, run), { seed: 5, numRuns: widened(16) });
  });

  test('begun in the middle of a run has the history, the open call and the queues', async () => {
    const [started, finish] = [gate(), gate()];
    const agent = readingAgent(() => (started.open(), finish.opened));
    const result = agent.prompt('Go');
    await started.opened;
    agent.steer('Be quick.');
    const trace = recordTrace(agent);
    expect(entriesOf(trace, 'actor')).toMatchObject([
      { chart: 'agent', state: 'running', earlier: true },
      { chart: 'run', state: 'tool-batch' },
      { chart: 'tool', state: 'executing', call: 'call_0_0' },
    ]);
    expect(entriesOf(trace, 'call_start')).toMatchObject([{ name: 'read', args: '{"path":"a.txt"}' }]);
    expect(entriesOf(trace, 'queued')).toMatchObject([{ queue: 'steering', text: 'Be quick.' }]);
    finish.open('ok');
    await result;
    expect(entriesOf(trace, 'message')[2]).toMatchObject({ queue: 'steering', blocks: [{ text: 'Be quick.' }] });
    expect(entriesOf(trace, 'unqueued')).toHaveLength(1);
  });

  test('begun in the middle of a batch has the calls that had finished', async () => {
    const [ended, finish] = [gate(), gate()];
    const model = scriptedModel([{ toolCalls: [{ name: 'fast' }, { name: 'slow' }] }, 'Done.']);
    const tools = [toolThat('fast', () => 'ok'), toolThat('slow', () => finish.opened)];
    const agent = new Agent({ model, tools });
    agent.actor.system.inspect(({ event }) => event?.type === 'answered' && setImmediate(() => ended.open()));
    const result = agent.prompt('Go');
    await ended.opened;
    expect(entriesOf(recordTrace(agent), 'actor').slice(2)).toMatchObject([
      { call: 'call_0_0', state: 'done', final: true },
      { call: 'call_0_1', state: 'executing' },
    ]);
    finish.open('ok');
    await result;
  });

  test('follows a nested agent, and names the call that started it', async () => {
    const tools = [agentTool({ name: 'research', description: 'Research', model: scriptedModel(['Found.']) })];
    const model = scriptedModel([{ toolCalls: [{ name: 'research', arguments: { prompt: 'Look' } }] }, 'Done.']);
    const agent = new Agent({ model, tools });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    expect(entriesOf(trace, 'agent').at(-1)).toMatchObject({ agent: 2, name: 'research', parent: 1, call: 'call_0_0' });
    expect(entriesOf(trace, 'run_end').map((entry) => entry.agent)).toEqual([2, 1]);
  });

  test('finds a nested agent that was running before it was asked to watch', async () => {
    let trace;
    const child = scriptedModel([() => ((trace = recordTrace(agent)), 'Found.')]);
    const tools = [agentTool({ name: 'research', description: 'Research', model: child })];
    const model = scriptedModel([{ toolCalls: [{ name: 'research', arguments: { prompt: 'Look' } }] }, 'Done.']);
    const agent = new Agent({ model, tools });
    await agent.prompt('Go');
    expect(entriesOf(trace, 'agent').at(-1)).toMatchObject({ agent: 2, name: 'research', parent: 1, call: 'call_0_0' });
    expect(entriesOf(trace, 'run_end').map((entry) => entry.agent)).toEqual([2, 1]);
  });

  test('of a handle with no charts in this process has them worked out from its events', async () => {
    const agent = readingAgent();
    const handle = {
      get state() {
        return { ...agent.state, model: undefined, tools: undefined, systemPrompt: undefined };
      },
      ...Object.fromEntries(['subscribe', 'onChange', 'onNested'].map((verb) => [verb, agent[verb].bind(agent)])),
    };
    const traces = [recordTrace(agent), recordTrace(handle)];
    await agent.prompt('Go');
    const [real, inferred] = traces.map((trace) => {
      const steps = entriesOf(trace, 'step').filter(({ from, to }) => from !== to);
      const pathOf = (id) => steps.filter(({ actor }) => actor === id).map(({ to }) => to);
      return [...['agent', 'run', '0'].map(pathOf), entriesOf(trace, 'message').map(({ blocks }) => blocks)];
    });
    expect(inferred).toEqual(real);
  });

  test('has no word of a reply that afterReply did not pass', async () => {
    const agent = new Agent({ model: scriptedModel(['SECRET', 'SECRET']), afterReply: () => ({ text: 'Passed.' }) });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    await agent.prompt('Again');
    expect(trace.text()).toContain('Passed.');
    expect(trace.text()).not.toContain('SECRET');
  });

  test('names a hook that took long, and none that was quick', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const afterToolCall = async () => void vi.advanceTimersByTime(3_000);
    const agent = readingAgent(undefined, { afterToolCall, beforeToolCall: async () => {} });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    expect(entriesOf(trace, 'wait')).toMatchObject([{ name: 'afterToolCall', call: 'call_0_0', since: 0, t: 3_000 }]);
  });

  test('notes a reset, and nothing after stop()', async () => {
    const agent = new Agent({ model: scriptedModel(() => 'Hello.') });
    const trace = recordTrace(agent);
    await agent.prompt('One');
    agent.reset();
    trace.note('Here.');
    trace.stop();
    await agent.prompt('Two');
    expect(entriesOf(trace).slice(-2)).toMatchObject([{ type: 'reset' }, { type: 'note', text: 'Here.' }]);
  });

  test('survives progress that is not JSON', async () => {
    const cycle = { self: {} };
    cycle.self = cycle;
    const agent = readingAgent((_, { update }) => (update(cycle), 'ok'));
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    expect(entriesOf(trace, 'call_update')).toMatchObject([{ text: '[not JSON]' }]);
    expect(entriesOf(trace, 'run_end')).toMatchObject([{ reason: 'completed' }]);
  });

  test('is saved for its owner only', async () => {
    const folder = await mkdtemp(join(tmpdir(), 'loopchart-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const trace = recordTrace(readingAgent());
    await trace.save(join(folder, 'trace.jsonl'));
    const saved = await readFile(join(folder, 'trace.jsonl'), 'utf8');
    expect(entriesOf({ text: () => saved })).toEqual(entriesOf(trace));
    expect((await stat(join(folder, 'trace.jsonl'))).mode & 0o777).toBe(0o600);
  });

  test.each([
    [{ contents: false }, 'no option "contents"'],
    [{ content: 'false' }, '"content" must be true or false'],
    [{ maxBytes: 0 }, '"maxBytes" must be a number above 0'],
  ])('is refused with the options %j', (options, message) => {
    expect(() => recordTrace(readingAgent(), options)).toThrow(message);
  });
});

describe('bounded memory', () => {
  test('drops the oldest entries, and keeps what is still open', async () => {
    const [started, finish] = [gate(), gate()];
    const agent = readingAgent((_, { update }) => {
      for (let step = 0; step < 2_000; step++) update(`step ${step}`);
      started.open();
      return finish.opened;
    });
    const trace = recordTrace(agent, { maxBytes: 10_000 });
    agent.followUp('Later.', { wake: false });
    const result = agent.prompt('Go');
    await started.opened;
    expect(trace.text().length).toBeLessThan(12_000);
    expect(entriesOf(trace, 'gap')[0].dropped).toBeGreaterThan(1_800);
    expect(entriesOf(trace, 'step').map(({ to }) => to)).toEqual(['running', 'tool-batch', 'executing']);
    expect(entriesOf(trace, 'call_start')).toMatchObject([{ name: 'read' }]);
    expect(entriesOf(trace, 'queued')).toMatchObject([{ text: 'Later.' }]);
    agent.abort();
    finish.open('ok');
    await result;
  });

  test('does not grow with the number of runs or of nested agents', async () => {
    const tools = [agentTool({ name: 'ask', description: 'Ask', model: scriptedModel(() => 'Yes.') })];
    const call = { toolCalls: [{ name: 'ask', arguments: { prompt: 'Well?' } }] };
    const agent = new Agent({ model: scriptedModel((_, index) => (index % 2 ? 'Done.' : call)), tools });
    const trace = recordTrace(agent, { maxBytes: 5_000 });
    for (let run = 0; run < 130; run++) await agent.prompt('Go');
    expect(new Set(entriesOf(trace, 'agent').map((entry) => entry.agent)).size).toBeLessThan(105);
    expect(trace.text().length).toBeLessThan(45_000);
  });
});

describe('secrets', () => {
  test('a provider’s key and headers stay out, even when its error quotes the key', async () => {
    const apiKey = 'sk-ant-made-up-0123456789';
    const body = { type: 'error', error: { type: 'authentication_error', message: `Refused ${apiKey}` } };
    const fetch = async () => Response.json(body, { status: 401, headers: { 'set-cookie': 'made-up-cookie' } });
    const client = { apiKey, baseURL: 'http://127.0.0.1:1', fetch, defaultHeaders: { 'x-team': 'made-up-header' } };
    const agent = new Agent({ model: anthropic('claude-sonnet-4-6', client) });
    const trace = recordTrace(agent);
    await expect(agent.prompt('Go')).rejects.toThrow('Refused');
    expect(entriesOf(trace, 'run_end')[0].detail).toMatch(/^authentication: .*Refused/);
    expect(trace.text()).not.toContain('made-up');
  });

  test.each([
    [
      'Headers.append: "SECRET\nSECRET" is an invalid header value.',
      'Headers.append: "[hidden]" is an invalid header value.',
    ],
    ['Sent Authorization: Bearer SECRET to the proxy', 'Sent Authorization: Bearer [hidden] to the proxy'],
    ['GET /v1?key=SECRET&alt=sse failed', 'GET /v1?key=[hidden]&alt=sse failed'],
    ['No route to https://me:SECRET@proxy.test/v1', 'No route to https://[hidden]@proxy.test/v1'],
    ['{"x-api-key":"SECRET"}', '{"x-api-key":"[hidden]"}'],
    ['Incorrect API key provided: ab12****cd34.', 'Incorrect API key provided: [hidden]'],
    [`Bad credentials ghp_${'made0up'.repeat(5)}`, 'Bad credentials [hidden]'],
    ['Refused AKIAMADEUP0000000000 and eyJtYWRlIjox.eyJ1cCJ9.c2ln', 'Refused [hidden] and [hidden]'],
  ])('the error %j is recorded as %j', async (message, recorded) => {
    const agent = new Agent({ model: scriptedModel([new ModelError('invalid_request', message)]) });
    const trace = recordTrace(agent);
    await agent.prompt('Go').catch(() => {});
    expect(entriesOf(trace, 'run_end')[0].detail).toBe(`invalid_request: ${recorded}`);
  });

  async function recordedError(message, options = {}) {
    const agent = readingAgent(() => Promise.reject(new Error(message)), options);
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    return entriesOf(trace, 'call_end')[0].text;
  }

  test.each([
    'Unknown key: temperature in table customer_orders_2024_archive',
    'Request req_011CSHoEeqs5C35K2UUqR7Fy failed, trace 4bf92f3577b34da6a3ce929d0e0e4736',
    'Unexpected token: } after key=name',
    'Invalid password: too short. Basic plans have no Bearer authentication',
    'claude-sonnet-4-5-20250929 takes max_tokens: 64000',
    'No commit 9fceb02d0ae598e95dc970b74767f19372d61af8 for task-sk-12',
  ])('the error %j keeps its words', async (message) => {
    expect(await recordedError(message)).toBe(message);
  });

  test('a key of any form stays out if the environment, a provider or the options hold it', async () => {
    vi.stubEnv('PAYMENTS_API_KEY', 'from the environment');
    vi.stubEnv('DATABASE_URL', 'postgres://me:plainword@db.test/shop');
    onTestFinished(() => void vi.unstubAllEnvs());
    anthropic('claude-sonnet-4-6', { apiKey: 'ofaprovider', baseURL: 'http://127.0.0.1:1' });
    const context = { crm: { accessToken: 'inthecontext' }, customer: 'somebodyelse' };
    expect(
      await recordedError('from the environment, plainword, ofaprovider, inthecontext, somebodyelse', { context }),
    ).toBe('[hidden], [hidden], [hidden], [hidden], somebodyelse');
  });

  test('a key stays out when a nested agent’s error or a tool’s quotes it', async () => {
    const tools = [
      agentTool({ name: 'ask', description: 'Ask', model: scriptedModel([new Error('Refused sk-made-up')]) }),
      toolThat('get', () => new Headers({ authorization: 'made-up\nkey' })),
    ];
    const toolCalls = [{ name: 'ask', arguments: { prompt: 'Well?' } }, { name: 'get' }];
    const agent = new Agent({ model: scriptedModel([{ toolCalls }, 'Done.']), tools });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    const hidden = { isError: true, text: expect.stringContaining('[hidden]') };
    expect(entriesOf(trace, 'call_end')).toMatchObject([hidden, hidden]);
    expect(trace.text()).not.toContain('made-up');
  });

  test('context, details and image data stay out', async () => {
    const content = [{ type: 'image', data: 'SECRET', mimeType: 'image/png' }];
    const agent = readingAgent(() => toolResult({ content, details: 'SECRET' }), { context: 'SECRET' });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    expect(entriesOf(trace, 'call_end')).toMatchObject([{ text: '[image/png, 1 kB]' }]);
    expect(trace.text()).not.toContain('SECRET');
  });

  test('content: false leaves out every text, and keeps the steps', async () => {
    const toolCalls = ['read', 'deploy'].map((name) => ({ name, arguments: { SECRET: 'SECRET' } }));
    const busy = new ModelError('overloaded', 'SECRET');
    const agent = new Agent({
      systemPrompt: 'SECRET',
      messages: [{ role: 'note', text: 'SECRET' }],
      retry: { baseDelayMs: 0 },
      model: scriptedModel([busy, { text: 'SECRET', thinking: 'SECRET', toolCalls }, new Error('SECRET')]),
      tools: [
        toolThat('read', (_, { update }) => (update('SECRET'), agent.steer('SECRET'), 'SECRET')),
        toolThat('deploy', () => 'SECRET', { needsApproval: true }),
      ],
    });
    agent.subscribe((event) => event.type === 'approval_request' && agent.deny(event.approvalId, 'SECRET'));
    const [full, bare] = [recordTrace(agent), recordTrace(agent, { content: false })];
    await expect(agent.prompt('SECRET')).rejects.toThrow('SECRET');
    expect(new Set(entriesOf(full).flatMap((e) => (JSON.stringify(e).includes('SECRET') ? e.type : []))).size).toBe(12);
    expect(bare.text()).not.toContain('SECRET');
    expect(entriesOf(bare, 'step').map(({ to }) => to)).toEqual(entriesOf(full, 'step').map(({ to }) => to));
  });
});
