// A model's attempts: what it writes, how it fails, and how long the loop waits.

import { ModelError, textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { after, fakeClock, modelOf, pass, scripted, timed } from '../support/agent.ts';
import { assertEventOrder } from '../support/contract.ts';
import { calls, fail, lines, never, spyTool } from '../support/script.ts';

beforeEach(fakeClock);

const failing = (code: string, options = {}) => new ModelError(code, `Failed with ${code}`, options);

describe('a reply', () => {
  test.each([
    ['22: is cut off after a call', { text: 'Hal', ...calls('a'), error: failing('network') }, 'network'],
    ['23: stops for a tool and has no call', { text: 'Hal', stopReason: 'toolUse' }, 'bad_reply'],
    ['28: fails after some text', { text: 'Hal', error: failing('overloaded') }, 'overloaded'],
  ])('fault %s, and is retried with nothing run or doubled', async (_, reply, code) => {
    const a = spyTool('a');
    const { agent, seen } = scripted([reply, 'Whole'], { tools: [a] });
    const { result } = await timed(agent.prompt('Go'));
    expect(lines(result.messages)).toEqual(['user: Go', 'assistant: Whole']);
    expect(seen.named('retry')).toMatchObject([{ error: { code } }]);
    expect(a.runs).toEqual([]);
  });

  test.each([undefined, {}, { stopReason: 'end_turn' }])('fault 22: is no answer if it ends with %j', async (end) => {
    const { agent } = scripted([], { model: modelOf(async (_, reply) => (reply.text('Hal'), end)) });
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'model_error', result: { partialText: 'Hal' } });
  });

  test('fault 23: with no content can be told from an answer', async () => {
    expect((await scripted(['']).agent.prompt('Go')).messages[1].content).toEqual([]);
  });

  test.each([
    [{ stopReason: 'unknown', rawStopReason: 'sunspots' }, { reason: 'truncated' }],
    [
      { stopReason: 'refusal', rawStopReason: 'content_filter', refusal: 'Unsafe' },
      { reason: 'refused', refusal: 'Unsafe' },
    ],
  ])('fault 25: that ends with %j keeps its text and runs nothing', async (end, expected) => {
    const a = spyTool('a');
    const model = modelOf(async (_, reply) => (reply.text('Hal'), reply.open('toolCall', { name: 'a' }), end));
    const result = await scripted([], { model, tools: [a] }).agent.prompt('Go');
    expect(result).toMatchObject({ ...expected, partialText: 'Hal', messages: [{}, end, { isError: true }] });
    expect(a.runs).toEqual([]);
  });

  test('fault 25: that is always paused spends turns', async () => {
    const { agent, model } = scripted(() => ({ text: '.', stopReason: 'paused' }), { limits: { turns: 5 } });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'limit', limit: 'turns', partialText: '.....' });
    expect(model.requests).toHaveLength(5);
  });

  test('fault 25: that is paused goes on before steering is let in', async () => {
    const { agent } = scripted([() => (agent.steer('Now'), { text: 'A', stopReason: 'paused' }), 'B', 'C']);
    expect((await agent.prompt('Go')).messages.map(textOf)).toEqual(['Go', 'A', 'B', 'Now', 'C']);
  });

  test('faults 26 and 27: is the same when its blocks are interleaved one character at a time', async () => {
    const pieces = ['{"n":"one 😀"}', 'Some text', '{"n":"two"}'];
    const model = modelOf(async (_, reply) => {
      const blocks = ['toolCall', 'text', 'toolCall'].map((type) => reply.open(type));
      for (let at = 0; at < 20; at++) for (const block of blocks) reply.append(block, pieces[block].charAt(at));
      for (const block of [2, 0]) reply.update(block, { id: `id${block}`, name: 'a' });
      return { stopReason: 'toolUse' };
    });
    const { messages } = await scripted([], { model, limits: { turns: 1 } }).agent.prompt('Go');
    expect(messages[1].content).toEqual([
      { type: 'toolCall', id: 'id0', name: 'a', arguments: { n: 'one 😀' } },
      { type: 'text', text: 'Some text' },
      { type: 'toolCall', id: 'id2', name: 'a', arguments: { n: 'two' } },
    ]);
  });

  test('fault 27: takes the latest usage, and counts nonsense as nothing', async () => {
    const model = modelOf(async (_, reply) => {
      reply.usage({ input: 5, output: 1 });
      reply.usage({ input: 5, output: 7, cacheRead: NaN, cacheWrite: -1 });
      return { stopReason: 'stop' };
    });
    const { usage } = await scripted([], { model }).agent.prompt('Go');
    expect(usage).toEqual({ input: 5, output: 7, cacheRead: 0, cacheWrite: 0, total: 12 });
  });

  test('stays plain JSON, whatever the model adds to it', async () => {
    const providerData = { at: new Date(0), size: 1n };
    const model = modelOf(async (_, reply) => {
      reply.open('text', { text: 'Hi', providerData });
      return { stopReason: 'stop', providerData, role: 'user', content: 'Hi' };
    });
    const [, message] = (await scripted([], { model }).agent.prompt('Go')).messages;
    const saved = { at: '1970-01-01T00:00:00.000Z', size: '1' };
    expect(message).toMatchObject({ role: 'assistant', providerData: saved, content: [{ providerData: saved }] });
  });

  test('with more than 2,000 calls ends the run at a limit, and runs none', async () => {
    const a = spyTool('a');
    const { agent } = scripted([calls(...Array(2001).fill('a'))], { tools: [a] });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'limit', limit: 'callsPerReply' });
    expect(a.runs).toEqual([]);
  });

  test('fault 46: has its 300 KB argument parsed once, and keeps no scratch field', async () => {
    const json = JSON.stringify({ text: 'x'.repeat(300_000) });
    const model = modelOf(async (_, reply) => {
      const block = reply.open('toolCall', { id: 'x', name: 'a' });
      for (let at = 0; at < json.length; at += 40) reply.append(block, json.slice(at, at + 40));
      return { stopReason: 'toolUse' };
    });
    const { agent } = scripted([], { model, tools: [spyTool('a')], limits: { turns: 1 } });
    agent.subscribe(() => agent.state.streamingMessage);
    const parse = vi.spyOn(JSON, 'parse');
    const { messages } = await agent.prompt('Go');
    const parsed = parse.mock.calls.reduce((sum, [text]) => sum + text.length, 0);
    parse.mockRestore();
    expect(parsed).toBeLessThan(2 * json.length);
    expect(messages[1].content).toEqual([{ type: 'toolCall', id: 'x', name: 'a', arguments: JSON.parse(json) }]);
  });

  test('fault 47: twice as long gives events twice as large, and no more chart events', async () => {
    async function measure(deltas: number) {
      let chartEvents = 0;
      const inspect = ({ type }) => void (type === '@xstate.event' && chartEvents++);
      const { agent, seen } = scripted([{ text: Array(deltas).fill('word ') }], { inspect });
      await agent.prompt('Go');
      return { bytes: JSON.stringify(seen.events).length, chartEvents };
    }
    const [short, long] = [await measure(1000), await measure(2000)];
    expect(long.bytes).toBeLessThanOrEqual(2 * short.bytes);
    expect(long.chartEvents).toBe(short.chartEvents);
  });
});

describe('the idle timeout', () => {
  const options = { timeouts: { streamIdleMs: 1000 }, retry: { attempts: 1 } };

  test('fault 24: ends a stalled attempt, counted from its last write, and closes the request', async () => {
    let signal;
    const model = modelOf(async (request, reply) => {
      ({ signal } = request);
      reply.text(await after(600, 'Hal'));
      return never();
    });
    const outcome = await timed(scripted([], { model, ...options }).agent.prompt('Go'));
    expect(outcome).toMatchObject({ ms: 1600, error: { code: 'timeout', result: { partialText: 'Hal' } } });
    expect(signal.aborted).toBe(true);
  });

  test('fault 24: leaves a slow but live stream alone', async () => {
    const model = modelOf(async (_, reply) => {
      for (const write of [
        () => reply.alive(),
        () => reply.usage({ input: 1 }),
        () => reply.thinking('.'),
        () => reply.text('Ok'),
      ])
        await after(999).then(write);
      return { stopReason: 'stop' };
    });
    expect(await timed(scripted([], { model, ...options }).agent.prompt('Go'))).toMatchObject({
      result: { text: 'Ok' },
    });
  });

  test('fault 24: is five minutes by default, and what the stalled attempt writes later goes nowhere', async () => {
    let attempts = 0;
    const model = modelOf(async (_, reply) => {
      reply.text(await (attempts++ === 0 ? after(301_000, 'Late') : after(5000, 'Fresh')));
      return { stopReason: 'stop' };
    });
    const { agent, seen } = scripted([], { model, retry: { baseDelayMs: 0 } });
    expect(await timed(agent.prompt('Go'))).toMatchObject({ ms: 305_000, result: { text: 'Fresh' } });
    expect(seen.named('message_update').map(({ delta }) => delta.text)).toEqual(['Fresh']);
  });

  test.each([Infinity, 2 ** 40])('of %d does not fire at once', async (streamIdleMs) => {
    const { agent } = scripted([{ text: 'Ok', delayMs: 2 ** 30 }], { timeouts: { streamIdleMs } });
    expect((await timed(agent.prompt('Go'))).result.text).toBe('Ok');
  });
});

describe('retries', () => {
  test('rule 14: back off by doubling, with jitter, up to maxDelayMs', async () => {
    const { agent, seen } = scripted(() => failing('overloaded'), { retry: { attempts: 6, maxDelayMs: 3000 } });
    const { ms } = await timed(agent.prompt('Go'));
    const delays = seen.named('retry').map(({ delayMs }) => delayMs);
    const shares = [500, 1000, 2000, 3000, 3000].map((most, index) => delays[index] / most);
    expect(shares.every((share) => share >= 0.75 && share <= 1)).toBe(true);
    expect(new Set(shares).size).toBeGreaterThan(1);
    expect(ms).toBe(delays.reduce((sum, delay) => sum + delay));
    assertEventOrder(seen.events);
  });

  test('rule 14: count afresh for each turn, and their tokens count for the run', async () => {
    const failure = { error: failing('network'), usage: { input: 10 } };
    const script = [failure, calls('a'), failure, { text: 'Ok', usage: { input: 1 } }];
    const { agent } = scripted(script, { tools: [spyTool('a')], retry: { attempts: 2 } });
    expect((await timed(agent.prompt('Go'))).result).toMatchObject({ text: 'Ok', usage: { total: 21 } });
  });

  test('rule 14: stop at limits.tokens', async () => {
    const script = () => ({ error: failing('network'), usage: { input: 10 } });
    const { agent } = scripted(script, { retry: { attempts: Infinity }, limits: { tokens: 25 } });
    expect((await timed(agent.prompt('Go'))).result).toMatchObject({ limit: 'tokens', usage: { total: 30 } });
  });

  test.each([0, 7000, 60_000])('fault 29: wait the %i ms that the provider asks for', async (retryAfterMs) => {
    const { agent, seen } = scripted([failing('rate_limit', { retryAfterMs }), 'Ok']);
    expect(await timed(agent.prompt('Go'))).toMatchObject({ ms: retryAfterMs, result: { text: 'Ok' } });
    expect(seen.named('retry')).toMatchObject([{ delayMs: retryAfterMs }]);
  });

  test('fault 29: fail at once on a wait of three days, and report it', async () => {
    const retryAfterMs = 3 * 86_400_000;
    const outcome = await timed(scripted([failing('rate_limit', { retryAfterMs })]).agent.prompt('Go'));
    expect(outcome).toMatchObject({ ms: 0, error: { code: 'rate_limit', result: { error: { retryAfterMs } } } });
    expect(outcome.error.message).toContain('259200 s');
  });

  test.each([NaN, -5000, null])('fault 29: use the backoff when the wait is %s', async (retryAfterMs) => {
    const { ms, result } = await timed(scripted([failing('rate_limit', { retryAfterMs }), 'Ok']).agent.prompt('Go'));
    expect(result?.text).toBe('Ok');
    expect(ms).toBeGreaterThanOrEqual(375);
  });

  test('fault 29: show their wait as a state, and an abort ends it at once', async () => {
    const { agent, model } = scripted([failing('rate_limit', { retryAfterMs: 5000 })]);
    const run = agent.prompt('Go');
    await pass(100);
    expect(agent.state).toMatchObject({ status: 'retrying', streamingMessage: undefined });
    agent.abort();
    expect(await timed(run)).toMatchObject({ ms: 0, result: { reason: 'aborted' } });
    expect(model.requests).toHaveLength(1);
  });

  test.each([
    [new ModelError('invalid_request', 'Request req_503 is overloaded', { status: 400 }), 1],
    [new ModelError('quota', 'Rate limit', { status: 429 }), 1],
    [failing('authentication'), 1],
    [failing('server_error', { retryable: false }), 1],
    [new Error('503 overloaded'), 1],
    [new ModelError('network', 'Invalid request'), 4],
    [new ModelError('rate_limit', 'Too many tokens, the prompt is too long'), 4],
  ])('fault 30: follow the code of "%s", and not its words', async (cause, attempts) => {
    const { agent, model } = scripted(() => cause, { onOverflow: () => fail() });
    const { error } = await timed(agent.prompt('Go'));
    expect([error.code, error.cause, model.requests.length]).toEqual([cause.code ?? 'model_error', cause, attempts]);
  });
});

describe('the fallback model', () => {
  test('gets attempts of its own, and its error ends the run', async () => {
    const fallbackModel = scriptedModel(() => failing('network'), { id: 'spare' });
    const { agent, seen } = scripted(() => failing('overloaded'), { fallbackModel, retry: { attempts: 2 } });
    const { error } = await timed(agent.prompt('Go'));
    expect(error).toMatchObject({ code: 'network', result: { messages: [{}, { model: 'spare' }] } });
    expect(seen.named('retry').map(({ fallback }) => fallback)).toEqual([false, true, true]);
  });

  test('takes over at once when the provider asks for too long a wait', async () => {
    const { agent } = scripted([failing('rate_limit', { retryAfterMs: 1e9 })], {
      fallbackModel: scriptedModel(['Ok']),
    });
    expect(await timed(agent.prompt('Go'))).toMatchObject({ ms: 0, result: { text: 'Ok' } });
  });

  test('does not hide a request that is wrong', async () => {
    const { agent } = scripted([failing('invalid_request')], { fallbackModel: scriptedModel(['Ok']) });
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'invalid_request' });
  });
});

describe('an overflow', () => {
  test('fault 31: is its own error, and is not retried without onOverflow', async () => {
    const { agent, model } = scripted(() => failing('context_overflow'));
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'context_overflow' });
    expect(model.requests).toHaveLength(1);
  });

  test('fault 31: is given to onOverflow three times at most', async () => {
    const attempts: number[] = [];
    const onOverflow = ({ messages, attempt }) => (attempts.push(attempt), messages);
    const { agent } = scripted(() => failing('context_overflow'), { onOverflow });
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'context_overflow' });
    expect(attempts).toEqual([1, 2, 3]);
  });

  test.each([
    ['transformContext', { transformContext: (messages) => messages.slice(-3) }],
    ['onOverflow', { onOverflow: ({ messages }) => messages.slice(-3) }],
  ])('fault 31: in the middle of a run is avoided or mended by %s, on every turn', async (_, hooks) => {
    const a = spyTool('a');
    const script = ({ messages }) =>
      messages.length > 4 ? failing('context_overflow') : a.runs.length < 8 ? calls('a') : 'Done';
    const result = await scripted(script, { tools: [a], ...hooks }).agent.prompt('Go');
    expect([result.text, result.messages.length]).toEqual(['Done', 18]);
  });
});
