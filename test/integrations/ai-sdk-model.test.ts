import { createGoogleGenerativeAI as google3 } from '@ai-sdk/google';
import { createGoogleGenerativeAI as google4 } from 'ai-sdk-google-4';
import { MockLanguageModelV4 } from 'ai/test';
import { Agent, toolResult } from 'loopchart';
import { fromAiSdk } from 'loopchart/ai-sdk';
import { describe, expect, test } from 'vitest';
import { deferred, spyTool, watch } from '../support/script.ts';

const PNG = { type: 'image', data: 'iVBORw0KGgo=', mimeType: 'image/png' };
const retry = { attempts: 1 };

describe.each([
  ['AI SDK 6', google3],
  ['AI SDK 7', google4],
])("Google's provider of %s", (_version, createGoogle) => {
  const chunk = (parts, finishReason?) => ({
    candidates: [{ content: { role: 'model', parts }, finishReason }],
    usageMetadata: { promptTokenCount: 10, cachedContentTokenCount: 4, candidatesTokenCount: 2, thoughtsTokenCount: 3 },
  });
  const stream = (...chunks) =>
    new Response(chunks.map((data) => `data: ${JSON.stringify(data)}\n\n`).join(''), {
      headers: { 'content-type': 'text/event-stream' },
    });
  const done = () => stream(chunk([{ text: 'Done' }], 'STOP'));
  const refusal = (code, message, headers = {}) =>
    Response.json({ error: { code, message, status: 'FAILED' } }, { status: code, headers });

  function gemini(...responses) {
    const bodies = [];
    const fetch = async (_url, { body }) => (bodies.push(JSON.parse(body)), responses.shift());
    const provider = createGoogle({ apiKey: 'made-up-key', baseURL: 'http://127.0.0.1:9', fetch });
    return { bodies, model: (id = 'gemini-3-pro-preview') => fromAiSdk(provider(id), { maxOutputTokens: 99 }) };
  }

  test('sends thought signatures back after a JSON round trip, and to no other model', async () => {
    const parts = [
      { text: 'Hm', thought: true, thoughtSignature: 'sig-thought' },
      { text: 'Reading', thoughtSignature: 'sig-text' },
      { functionCall: { name: 'read', args: { path: 'a' } }, thoughtSignature: 'sig-call' },
    ];
    const { model, bodies } = gemini(stream(...parts.map((part) => chunk([part])), chunk([], 'STOP')), done(), done());
    const read = spyTool('read');
    const first = await new Agent({
      model: model(),
      tools: [read],
      systemPrompt: 'Be brief.',
      limits: { turns: 1 },
    }).prompt('Go');
    expect(first.usage).toEqual({ input: 10, output: 5, cacheRead: 4, cacheWrite: 0, total: 15 });
    expect(read.runs).toEqual([{ path: 'a' }]);
    expect(bodies[0]).toMatchObject({
      systemInstruction: { parts: [{ text: 'Be brief.' }] },
      generationConfig: { maxOutputTokens: 99 },
      tools: [{ functionDeclarations: [{ name: 'read' }] }],
    });

    const messages = JSON.parse(JSON.stringify(first.messages));
    await new Agent({ model: model(), messages }).continue();
    expect(bodies[1].contents[1].parts).toMatchObject(parts);
    expect(JSON.stringify(bodies[1].contents[2])).toContain('read ran');
    await new Agent({ model: model('gemini-2.5-flash'), messages }).continue();
    expect(JSON.stringify(bodies[2])).not.toMatch(/sig-|Hm/);
  });

  test('sends the images of a prompt and of a result as images', async () => {
    const { model, bodies } = gemini(stream(chunk([{ functionCall: { name: 'shot', args: {} } }], 'STOP')), done());
    const shot = spyTool('shot', { execute: () => toolResult({ content: [PNG] }) });
    await new Agent({ model: model('gemini-2.5-flash'), tools: [shot] }).prompt([PNG]);
    const images = bodies[1].contents.flatMap(({ parts }) => parts).flatMap(({ inlineData }) => inlineData ?? []);
    expect(images).toEqual([PNG, PNG].map(({ data, mimeType }) => ({ data, mimeType })));
  });

  test('sends back an image that the model made', async () => {
    const inlineData = { data: PNG.data, mimeType: PNG.mimeType };
    const { model, bodies } = gemini(stream(chunk([{ inlineData }], 'STOP')), done());
    const agent = new Agent({ model: model() });
    await agent.prompt('Draw');
    await agent.prompt('Bluer');
    expect(bodies[1].contents[1].parts).toEqual([{ inlineData }]);
  });

  test.each([
    ['MAX_TOKENS', 'truncated'],
    ['SAFETY', 'refused'],
    ['NEW_REASON', 'truncated'],
  ])('ends on %s as %s', async (raw, reason) => {
    const result = await new Agent({ model: gemini(stream(chunk([{ text: 'Half' }], raw))).model() }).prompt('Go');
    expect(result).toMatchObject({ reason, partialText: 'Half', messages: [{}, { rawStopReason: raw }] });
  });

  const broken = () => new Response(new ReadableStream({ pull: (body) => body.error(new TypeError('terminated')) }));
  test.each([
    [{ code: 'rate_limit', retryAfterMs: 7_000 }, () => refusal(429, 'Too many tokens', { 'retry-after': '7' })],
    [{ code: 'overloaded' }, () => refusal(503, 'Busy')],
    [{ code: 'authentication' }, () => refusal(403, 'No')],
    [{ code: 'invalid_request' }, () => refusal(400, 'Request 503 is bad')],
    [
      { code: 'context_overflow' },
      () => refusal(400, 'The input token count (9) exceeds the maximum number of tokens allowed (8).'),
    ],
    [{ code: 'bad_reply' }, () => stream(chunk([], 'MALFORMED_FUNCTION_CALL'))],
    [{ code: 'network' }, () => stream(chunk([{ text: 'Half' }]))],
    [{ code: 'network' }, broken],
  ])('fails with %o, after one request', async (error, respond) => {
    const { model, bodies } = gemini(respond());
    await expect(new Agent({ model: model(), retry }).prompt('Go')).rejects.toMatchObject({ result: { error } });
    expect(bodies).toHaveLength(1);
  });
});

describe('any model', () => {
  const finish = (unified = 'stop', raw = unified) => ({
    type: 'finish',
    finishReason: { unified, raw },
    usage: { inputTokens: {}, outputTokens: {} },
  });
  const mock = (...replies) =>
    new MockLanguageModelV4({ doStream: async () => ({ stream: ReadableStream.from(replies.shift() ?? [finish()]) }) });
  const start = (id) => ({ type: 'tool-input-start', id, toolName: 'read' });
  const call = (toolCallId, input, more = {}) => ({ type: 'tool-call', toolCallId, toolName: 'read', input, ...more });

  test('joins interleaved fragments to their calls, and streams them', async () => {
    const delta = (id, text) => ({ type: 'tool-input-delta', id, delta: text });
    const fragments = [delta('a', '{"n":'), delta('b', '{"n":2}'), delta('a', '1}')];
    const source = mock([
      start('a'),
      start('b'),
      ...fragments,
      call('b', '{"n":2}'),
      call('a', '{"n":1}'),
      finish('tool-calls'),
    ]);
    const read = spyTool('read');
    const agent = new Agent({ model: fromAiSdk(source), tools: [read], thinkingLevel: 'off' });
    const { named } = watch(agent);
    await agent.prompt('Go');
    expect(read.runs).toEqual([{ n: 1 }, { n: 2 }]);
    expect(named('message_update').map(({ delta: { index } }) => index)).toEqual([0, 1, 0]);
    expect(source.doStreamCalls[0].reasoning).toBe('none');
  });

  test('does not run a call that was begun and never finished', async () => {
    const read = spyTool('read');
    const agent = new Agent({ model: fromAiSdk(mock([start('a'), finish()])), tools: [read], retry });
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'bad_reply' });
    expect(read.runs).toEqual([]);
  });

  test('replays a tool that the provider ran, and does not run it', async () => {
    const result = { type: 'tool-result', toolCallId: 'a', toolName: 'read', result: { hits: 1 } };
    const source = mock([call('a', '{"q":1}', { providerExecuted: true }), result, finish('stop', 'pause_turn')]);
    const read = spyTool('read');
    await new Agent({ model: fromAiSdk(source), tools: [read] }).prompt('Go');
    expect(read.runs).toEqual([]);
    expect(source.doStreamCalls[1].prompt.at(-1).content).toMatchObject([
      { type: 'tool-call', input: { q: 1 }, providerExecuted: true },
      { type: 'tool-result', output: { type: 'json', value: { hits: 1 } } },
    ]);
  });

  test('drops item ids with the reasoning that they belong to', async () => {
    const providerMetadata = { openai: { itemId: 'item', phase: 'final' } };
    const said = (type) => ({ type: `${type}-delta`, id: '0', delta: type, providerMetadata });
    const rejected = { type: 'error', error: { code: 'invalid_encrypted_content' } };
    const source = mock([said('reasoning'), said('text'), finish()], [rejected]);
    const agent = new Agent({ model: fromAiSdk(source) });
    await agent.prompt('One');
    await agent.prompt('Two');
    const options = source.doStreamCalls
      .slice(1)
      .map(({ prompt }) => prompt[1].content.map((part) => part.providerOptions));
    expect(options).toEqual([[providerMetadata, providerMetadata], [{ openai: { phase: 'final' } }]]);
  });

  test('retries an error inside the stream', async () => {
    const source = mock([{ type: 'error', error: { type: 'overloaded_error', message: 'Busy' } }]);
    const agent = new Agent({ model: fromAiSdk(source), retry: { baseDelayMs: 0 } });
    const { named } = watch(agent);
    await agent.prompt('Go');
    expect(named('retry')).toMatchObject([{ error: { code: 'overloaded' } }]);
  });

  test('closes the stream on an abort, and keeps the text', async () => {
    const cancelled = deferred();
    const stream = new ReadableStream({
      start: (parts) => parts.enqueue({ type: 'text-delta', id: '0', delta: 'Half' }),
      cancel: cancelled.resolve,
    });
    const agent = new Agent({ model: fromAiSdk(new MockLanguageModelV4({ doStream: async () => ({ stream }) })) });
    agent.subscribe(({ type }) => type === 'message_update' && agent.abort());
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'aborted', partialText: 'Half' });
    await cancelled.promise;
  });

  test.each([
    ['google/gemini', /needs a language model/],
    [{ specificationVersion: 'v2' }, /wrapLanguageModel/],
  ])('is refused if it is %o', (model, message) => expect(() => fromAiSdk(model)).toThrow(message));
});
