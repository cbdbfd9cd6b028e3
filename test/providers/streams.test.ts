import { getEventListeners } from 'node:events';
import { Agent } from 'loopchart';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { eventsOf, frame, framesOf, WIRES } from '../support/provider-server/index.ts';
import { unstamped } from '../support/script.ts';
import { call, failureOf, fetchModel, start, streamOf, when } from './setup.ts';

const encode = (text: string): Uint8Array => new TextEncoder().encode(text);

const KEEP_ALIVES = {
  anthropic: ': hello\n\nevent: ping\ndata: {"type":"ping"}\n\n',
  responses: ': hello\n\nevent: keepalive\ndata: {"type":"keepalive"}\n\n',
  chat: ': hello\n\ndata: {"choices":[]}\n\ndata: {"choices":[{"delta":{"content":""}}]}\n\n',
};

/** Events that add nothing, at least when they come again. */
const IDLE_EVENTS = {
  anthropic: [
    { type: 'content_block_stop', index: 0 },
    { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: '' } },
    { type: 'content_block_delta', index: 0, delta: { type: 'new_delta', value: '' } },
  ],
  responses: [
    { type: 'response.in_progress', response: {} },
    { type: 'response.web_search_call.searching', output_index: 1 },
    { type: 'response.refusal.delta', output_index: 0, delta: '' },
  ],
  chat: [{ choices: [{ delta: { reasoning_details: [{ type: 'reasoning.text', text: '' }] } }] }],
};

/** Sends one piece a minute on a fake clock, to an agent that gives up after 90 idle seconds. */
async function runByTheMinute(wire: (typeof WIRES)[number], pieces: string[]) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const state = { sent: 0, cancelled: false };
  const pull = async (controller: ReadableStreamDefaultController) => {
    await new Promise((resolve) => setTimeout(resolve, 60_000));
    if (!state.cancelled && pieces[state.sent]) controller.enqueue(encode(pieces[state.sent++]!));
  };
  const model = fetchModel(wire, () => new ReadableStream({ pull, cancel: () => void (state.cancelled = true) }));
  const agent = new Agent({ model, timeouts: { streamIdleMs: 90_000 }, retry: { attempts: 1 } });
  const outcome = agent.prompt('Go').catch((error) => error);
  await vi.advanceTimersByTimeAsync(60_000 * (pieces.length + 3));
  return { outcome: await outcome, ...state };
}

describe.each(WIRES)('a stream from %s', (wire) => {
  it('gives its thinking, text and arguments as deltas', async () => {
    const first = { thinking: 'Let me think.', text: 'Let me look.', calls: [call({ path: 'a' })] };
    const { agent, eventsOf: seen } = await start(wire, [first, {}]);
    await agent.prompt('Go');
    expect(seen('message_update').map(({ delta }) => [delta.type, delta.index, delta.text])).toEqual([
      ['thinking', 0, 'Let me t'],
      ['thinking', 0, 'hink.'],
      ['text', 1, 'Let me l'],
      ['text', 1, 'ook.'],
      ['toolArguments', 2, '{"path":'],
      ['toolArguments', 2, '"a"}'],
    ]);
  });

  it('counts cached tokens as part of the input', async () => {
    const usage = { input: 100, output: 7, cacheRead: 60, cacheWrite: 30 };
    const { agent } = await start(wire, [{ text: 'Hi.', usage }]);
    expect((await agent.prompt('Go')).usage).toEqual({ ...usage, total: 107 });
  });

  it.each([
    ['after one delta', { text: 'A long answer', cutAfter: 3 }],
    ['inside a call', { calls: [call({ path: 'a long path' })], cutAfter: 3 }],
    ['after a whole call', { calls: [call()], cutAfter: 'content' }],
    ['before any event', { cutAfter: 0 }],
  ] as const)('fault 22: is retried when it closes %s', async (_, cut) => {
    const { agent, ran, eventsOf: seen } = await start(wire, [cut as any, 'Whole.']);
    expect((await agent.prompt('Go')).text).toBe('Whole.');
    expect([ran, seen('retry').map(({ error }) => error.code)]).toEqual([[], ['network']]);
  });

  it('fault 22: is not mistaken for a page or a plain JSON answer', async () => {
    const page = { status: 200, headers: { 'content-type': 'text/html' }, body: '<p>Sign in</p>' };
    const json = { status: 200, error: { code: 'insufficient_quota' } };
    const { agent } = await start(wire, [page, json], { retry: { attempts: 1 } });
    expect((await failureOf(agent.prompt('Go'))).message).toMatch(/text\/html.*baseURL/);
    expect((await failureOf(agent.continue())).code).toBe('quota');
  });

  it('fault 23: may finish with nothing, which shows as an empty answer', async () => {
    const { agent } = await start(wire, [{}]);
    const result = await agent.prompt('Go');
    expect(result).toMatchObject({ reason: 'completed', text: '' });
    expect(result.messages[1]).toMatchObject({ content: [] });
  });

  it('fault 23: is retried when it promises a call and holds none', async () => {
    // Responses has no stop reason for tool use. Its like is a call that is announced and never finished.
    const announced = eventsOf(wire, { calls: [call()] }).slice(0, 2);
    const broken = wire === 'responses' ? { events: [...announced, eventsOf(wire, {}).at(-1)] } : { stop: 'toolUse' };
    const { agent, eventsOf: seen } = await start(wire, [broken, 'Whole.']);
    expect((await agent.prompt('Go')).text).toBe('Whole.');
    expect(seen('retry')).toMatchObject([{ error: { code: 'bad_reply' } }]);
  });

  it('fault 24: times out and is closed when only keep-alives come', async () => {
    const opening = framesOf(wire, { text: 'A long answer', cutAfter: 3 }).join('');
    const { outcome, sent, cancelled } = await runByTheMinute(wire, [opening, ...Array(9).fill(KEEP_ALIVES[wire])]);
    expect([outcome.code, cancelled]).toEqual(['timeout', true]);
    expect(sent).toBeLessThan(4);
  });

  it.each<object>(IDLE_EVENTS[wire])('fault 24: times out when only %j comes', async (event) => {
    const opening = framesOf(wire, { text: 'A long answer', cutAfter: 3 }).join('');
    const { outcome, sent } = await runByTheMinute(wire, [opening, ...Array(9).fill(frame(wire, event))]);
    expect(outcome.code).toBe('timeout');
    expect(sent).toBeLessThan(5);
  });

  it('fault 24: is not cut while it is slow but live', async () => {
    const frames = framesOf(wire, { thinking: 'Hm', redacted: true, text: 'A long answer' });
    const { outcome } = await runByTheMinute(wire, frames);
    expect(outcome.text).toBe('A long answer');
  });

  it('fault 24: ends at its final marker, and a socket that stays open is then closed', async () => {
    const { agent, server } = await start(wire, [{ text: 'Whole.', ending: 'hold' }]);
    expect((await agent.prompt('Go')).text).toBe('Whole.');
    await server.requests[0]!.closed;
  });

  it('fault 25: keeps its text and an invented stop reason, and is no whole answer', async () => {
    const { agent } = await start(wire, [{ text: 'So far', stop: 'constructor' }]);
    const result = await agent.prompt('Go');
    expect(result).toMatchObject({ reason: 'truncated', partialText: 'So far' });
    expect(result.messages[1]).toMatchObject({ stopReason: 'unknown', rawStopReason: 'constructor' });
  });

  it('fault 25: reports a refusal, runs none of its calls, and lets the conversation go on', async () => {
    const { agent, ran } = await start(wire, [{ thinking: 'Hm', calls: [call()], stop: 'refusal' }, 'Hi.']);
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'refused', refusal: 'Not allowed.' });
    expect([(await agent.prompt('Again')).text, ran]).toEqual(['Hi.', []]);
  });

  it('fault 27: reads the same byte by byte, with a BOM, mixed line ends and no last blank line', async () => {
    const frames = framesOf(wire, { thinking: 'Größe', text: ['日本', '😀 ok'] });
    const ends = ['\r\n', '\n', '\r'];
    const untidy = frames.map((text, at) => (KEEP_ALIVES[wire] + text).replaceAll('\n', ends[at % 3]!)).join('');
    const bytes = [...encode(`\ufeff${untidy.trimEnd()}`)].map((byte) => Uint8Array.of(byte));
    const read = async (body: BodyInit) =>
      unstamped((await new Agent({ model: fetchModel(wire, () => body) }).prompt('Go')).messages);
    expect(await read(streamOf(bytes))).toEqual(await read(frames.join('')));
  });

  it('fault 27: needs no usage', async () => {
    const events = JSON.parse(
      JSON.stringify(eventsOf(wire, { text: 'Hi.' }), (key, value) => (key === 'usage' ? undefined : value)),
    );
    const { agent } = await start(wire, [{ events }]);
    expect(await agent.prompt('Go')).toMatchObject({ text: 'Hi.', usage: { total: 0 } });
  });

  it('fault 35: keeps its text when aborted, ends iteration and closes the request', async () => {
    const { agent, server } = await start(wire, [
      { text: ['One ', 'two'], cutAfter: wire === 'chat' ? 3 : 4, ending: 'hold' },
    ]);
    const events = agent.events();
    const run = agent.prompt('Go');
    for await (const event of events) {
      if (event.type === 'message_update' && event.delta.text === 'two') agent.abort();
      if (event.type === 'agent_end') break;
    }
    // Only Anthropic reports usage before the end.
    const usage = { input: wire === 'anthropic' ? 10 : 0 };
    expect(await run).toMatchObject({ reason: 'aborted', partialText: 'One two', usage });
    await server.requests[0]!.closed;
  });

  it('fault 35: is closed when aborted before its headers', async () => {
    const never = () => {
      agent.abort();
      return new Promise<string>(() => {});
    };
    const { agent, server } = await start(wire, [never]);
    expect((await agent.prompt('Go')).reason).toBe('aborted');
    await server.requests[0]!.closed;
  });

  it('fault 34: is not followed by another request after an abort', async () => {
    const { agent, server } = await start(wire, [{ calls: [call()] }]);
    void when(agent, ({ type }) => type === 'tool_execution_start').then(() => agent.abort());
    expect((await agent.prompt('Go')).reason).toBe('aborted');
    expect(server.requests).toHaveLength(1);
  });

  it('fault 37: leaves no listener on the signal, whether it succeeds or fails', async () => {
    const { server } = await start(wire, ['Hi.', { status: 500 }, { cutAfter: 1 }]);
    const model = server.model(wire);
    const { signal } = new AbortController();
    const request = {
      systemPrompt: '',
      messages: [{ role: 'user', content: [{ type: 'text', text: 'Go' }] }],
      tools: [],
      signal,
    };
    const writer = new Proxy({}, { get: () => () => 0 });
    for (let left = 3; left; left--) await model.stream(request as any, writer as any).catch(() => {});
    expect([server.requests.length, getEventListeners(signal, 'abort')]).toEqual([3, []]);
  });
});
