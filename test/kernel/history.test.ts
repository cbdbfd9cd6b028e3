// Histories that a provider would refuse, and what the model is sent in their place.

import fc from 'fast-check';
import { Agent, ModelError, textOf, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { modelOf, scripted } from '../support/agent.ts';
import { assertPaired, assertValidRequest } from '../support/contract.ts';
import { calls, heldTool, lines, never, resultsIn, spyTool, unstamped } from '../support/script.ts';
import { widened } from '../support/widen.ts';

const text = (value: string) => ({ type: 'text', text: value });
const call = (id: string, name = 'a', args = {}) => ({ type: 'toolCall', id, name, arguments: args });
const user = (content: unknown) => ({ role: 'user', content });
const assistant = (content: unknown, stopReason = 'stop') => ({ role: 'assistant', content, stopReason });
const result = (toolCallId: string, value = `result of ${toolCallId}`) => ({
  role: 'toolResult',
  toolCallId,
  toolName: 'a',
  content: [text(value)],
  isError: false,
});
const image = { type: 'image', data: 'aGk=', mimeType: 'image/png' };

/** What the model is sent when "Next" follows these messages. */
async function sent(messages: unknown[], options = {}) {
  const { agent, model } = scripted(['Ok'], { messages, ...options });
  await agent.prompt('Next');
  return model.requests[0].messages;
}

describe('pairs of calls and results', () => {
  test('fault 1: a loaded call with no result gets one that leaves its outcome open', async () => {
    const messages = await sent([user('Go'), assistant([call('x'), call('y')]), result('y')]);
    expect(resultsIn(messages).map(textOf)).toEqual([expect.stringMatching(/unknown.*may have/), 'result of y']);
  });

  test('fault 1: continue() does not run a loaded call that has no result', async () => {
    const a = spyTool('a');
    const { agent } = scripted(['Ok'], { messages: [user('Go'), assistant([call('x')])], tools: [a] });
    expect((await agent.continue()).text).toBe('Ok');
    expect(a.runs).toEqual([]);
  });

  test.each(['fails', 'is aborted'])('fault 1: a stream that %s after a call leaves no open call', async (how) => {
    const a = spyTool('a');
    const { agent, model } = scripted([{ ...calls('a'), error: new Error('Cut') }, 'Ok'], { tools: [a] });
    if (how === 'is aborted') agent.subscribe((event) => event.delta?.type === 'toolArguments' && agent.abort());
    await agent.prompt('Go').catch(() => {});
    assertPaired(agent.state.messages);
    await agent.prompt('Next');
    expect(lines(model.requests[1].messages)).toEqual(['user: Go', 'user: Next']);
    expect(a.runs).toEqual([]);
  });

  test.each([
    ['its reply failed', [user('Go'), assistant([call('x')], 'error'), result('x')]],
    ['its reply was aborted', [user('Go'), assistant([call('x')], 'aborted'), result('x')]],
    ['it comes first', [result('x'), user('Go')]],
    ['its reply has no calls', [user('Go'), assistant('Hi'), result('x')]],
  ])('fault 2: a result is left out when %s', async (_, messages) => {
    expect(resultsIn(await sent(messages))).toEqual([]);
  });

  test('fault 2: the check follows transformContext, and leaves healthy pairs as they are', async () => {
    const messages = [user('Go'), assistant([call('x')]), result('x'), assistant([call('y')]), result('y')];
    const { agent, model } = scripted(['Ok'], { messages, transformContext: (all) => all.slice(2) });
    await agent.prompt('Next');
    expect(model.requests[0].messages.slice(1)).toEqual(unstamped(agent.state.messages.slice(3, 6)));
  });

  test('fault 2: a second result for one call is left out', async () => {
    const messages = await sent([user('Go'), assistant([call('x')]), result('x', 'One'), result('x', 'Two')]);
    expect(resultsIn(messages).map(textOf)).toEqual(['One']);
  });

  test.each([
    ['user', 'Wait', 'user: Wait'],
    ['custom', { role: 'note' }, 'note'],
  ])('fault 3: a %s message steered into a batch comes after its results', async (_, input, expected) => {
    const [a, b] = [heldTool('a'), spyTool('b')];
    const { agent } = scripted([calls('a', 'b'), 'Ok'], { tools: [a, b] });
    const run = agent.prompt('Go');
    await a.started;
    agent.steer(input);
    a.finish();
    expect(lines((await run).messages).slice(2, 5)).toEqual(['toolResult: a ran', 'toolResult: b ran', expected]);
  });

  test('faults 3 and 4: loaded results are moved up to their calls, in order', async () => {
    const history = [user('Go'), assistant([call('x'), call('y')]), user('One'), result('y'), user('Two'), result('x')];
    expect(lines(await sent(history)).slice(2)).toEqual([
      'toolResult: result of x',
      'toolResult: result of y',
      'user: One',
      'user: Two',
      'user: Next',
    ]);
  });

  test('fault 4: a finished result survives the abort of an earlier call', async () => {
    const tools = [spyTool('a', { execute: never }), spyTool('b')];
    const { agent, seen } = scripted([calls('a', 'b')], { tools, timeouts: { abortGraceMs: 0 } });
    const run = agent.prompt('Go');
    await seen.until('tool_execution_end b');
    expect(agent.state.pendingToolCalls).toEqual(['a']);
    agent.abort();
    expect(resultsIn((await run).messages)).toMatchObject([
      { toolCallId: 'a', isError: true },
      { toolCallId: 'b', isError: false, content: [text('b ran')] },
    ]);
  });
});

describe('empty and ill-formed content', () => {
  test('fault 5: a reply aborted before its first token is not sent', async () => {
    const { agent, model } = scripted([() => (agent.abort(), never()), 'Ok']);
    await agent.prompt('Go');
    await agent.prompt('Next');
    expect(lines(model.requests[1].messages)).toEqual(['user: Go', 'user: Next']);
  });

  test.each([
    '',
    '\n',
    ' \t\r\n',
    '\u00a0\ufeff',
    undefined,
    toolResult({ content: [] }),
    toolResult({ isError: true }),
  ])('fault 5: the blank tool output %j becomes a placeholder', async (value) => {
    const { agent, model } = scripted([calls('a'), 'Ok'], { tools: [spyTool('a', { execute: () => value })] });
    await agent.prompt('Go');
    expect(textOf(model.requests[1].messages[2])).toBe('(no output)');
  });

  test('fault 5: a prompt that is only an image gets no text block', async () => {
    const { agent, model } = scripted(['Ok']);
    await agent.prompt([text(' '), image]);
    expect(model.requests[0].messages).toEqual([user([image])]);
  });

  test('fault 5: blank replies and blank blocks are left out', async () => {
    const history = [user('Go'), assistant([]), user(''), assistant('\n\n'), assistant([text(' '), call('x')])];
    expect(lines(await sent([...history, result('x')]))).toEqual([
      'user: Go',
      'assistant: [a]',
      'toolResult: result of x',
      'user: Next',
    ]);
  });

  test('fault 6: half an emoji is mended wherever it is', async () => {
    const half = '\ud83d';
    const a = spyTool('a', {
      description: half,
      parameters: { type: 'object', description: half },
      execute: () => `Cut ${half}`,
    });
    const reply = {
      text: half,
      thinking: half,
      ...calls({ id: half, name: 'a', arguments: { [half]: [{ k: half }] } }),
    };
    const { agent, model } = scripted([reply, 'Ok'], { tools: [a], systemPrompt: half });
    await agent.prompt(`Go \ude00`);
    assertValidRequest(model.requests[1]);
    expect(textOf(model.requests[1].messages[2])).toBe('Cut \ufffd');
  });

  test('fault 6: an emoji that is split over two deltas survives', async () => {
    const { agent, model } = scripted([{ text: ['\ud83d', '\ude00'] }, 'Ok']);
    expect((await agent.prompt('Go')).text).toBe('😀');
    await agent.prompt('Next');
    expect(textOf(model.requests[1].messages[1])).toBe('😀');
  });
});

describe('the size of results', () => {
  const big = 'x'.repeat(11_000_000);

  test.each([
    ['returned', { execute: () => big }, {}],
    ['returned as JSON', { execute: () => ({ big }) }, {}],
    ['thrown', { execute: () => Promise.reject(new Error(big)) }, {}],
    ['given by afterToolCall', {}, { afterToolCall: () => ({ content: big }) }],
    ['given as the reason for a block', {}, { beforeToolCall: () => ({ block: true, reason: big }) }],
  ])('fault 7: 11 MB of text that is %s is cut and marked before it is stored', async (_, fields, options) => {
    const { agent, seen } = scripted([calls('a'), 'Ok'], { tools: [spyTool('a', fields)], ...options });
    const [stored] = resultsIn((await agent.prompt('Go')).messages);
    expect(textOf(stored)).toHaveLength(200_000);
    expect(textOf(stored).slice(-100)).toMatch(/Truncated.*110000\d\d characters/);
    expect(seen.named('tool_execution_end')[0].result).toBe(stored);
  });

  test('fault 7: the cut keeps a prefix and the images, and never splits a character', async () => {
    const piece = fc.string({ unit: fc.constantFrom('a', '😀'), maxLength: 120, size: 'max' });
    const blocks = fc.array(fc.oneof(piece.map(text), fc.constant(image)), { maxLength: 5 });
    const property = fc.asyncProperty(blocks, fc.integer({ min: 1, max: 300 }), async (content, toolResultChars) => {
      const tools = [spyTool('a', { execute: () => toolResult({ content }) })];
      const agent = new Agent({ model: scriptedModel([calls('a'), 'Ok']), tools, limits: { toolResultChars } });
      const [stored] = resultsIn((await agent.prompt('Go')).messages);
      const whole = textOf({ content });
      const [kept, mark] = textOf(stored).split('\n[Truncated');
      expect(mark !== undefined).toBe(whole.length > toolResultChars);
      expect(whole.startsWith(kept) && kept.isWellFormed() && kept.length <= toolResultChars).toBe(true);
      expect(stored.content.filter(({ data }) => data)).toEqual(content.filter(({ data }) => data));
    });
    await fc.assert(property, { seed: 7, numRuns: widened(20) });
  });
});

describe('thinking and images', () => {
  const thinking = (value: string, providerData?: object) => ({ type: 'thinking', thinking: value, providerData });
  const kinds = (messages) => messages.flatMap(({ content }) => content.map(({ type }) => type));

  test('fault 8: signed, empty and provider blocks go back as they came, after a save and a restore', async () => {
    const model = modelOf(async (_, reply) => {
      reply.open('thinking', { text: ' Hm \n', providerData: { signature: 's1' } });
      reply.open('thinking', { providerData: { signature: 's2' } });
      reply.open('provider', { providerData: { redacted: 'xyz' } });
      reply.open('toolCall', { id: 'x', name: 'a', providerData: { item: 1 } });
      return { stopReason: 'stop', providerData: { container: 'c' } };
    });
    const first = scripted([], { model, tools: [spyTool('a')], limits: { turns: 1 } });
    await first.agent.prompt('Go');
    const messages = JSON.parse(JSON.stringify(first.agent.state.messages));
    const second = scripted(['Ok'], { messages, transformContext: (all) => all });
    await second.agent.continue();
    expect(second.model.requests[0].messages[1]).toMatchObject({
      providerData: { container: 'c' },
      content: [
        thinking(' Hm \n', { signature: 's1' }),
        thinking('', { signature: 's2' }),
        { type: 'provider', providerData: { redacted: 'xyz' } },
        { ...call('x'), providerData: { item: 1 } },
      ],
    });
  });

  test('faults 9 and 10: the thinking of a reply that was aborted is not sent', async () => {
    const { agent, model } = scripted([{ thinking: 'Hm', text: ['So', ' far'] }, 'Ok']);
    agent.subscribe((event) => event.delta?.text === 'So' && agent.abort());
    await agent.prompt('Go');
    await agent.prompt('Next');
    expect(model.requests[1].messages[1].content).toEqual([text('So')]);
  });

  test('fault 9: thinking that the provider rejects is dropped for good, and later thinking is kept', async () => {
    const messages = [user('Go'), assistant([thinking('Old', { signature: 's' }), text('Hi')])];
    const script = [new ModelError('thinking_rejected', 'Bad signature'), { thinking: 'New', text: 'Ok' }, 'Ok'];
    const { agent, model } = scripted(script, { messages });
    await agent.prompt('Next');
    await agent.prompt('Again');
    expect(kinds(model.requests[1].messages)).not.toContain('thinking');
    expect(model.requests[2].messages.flatMap(({ content }) => content.flatMap((b) => b.thinking ?? []))).toEqual([
      'New',
    ]);
    expect(kinds(agent.state.messages.slice(0, 2))).toContain('thinking');
  });

  test('fault 9: a rejection that dropping does not mend ends the run', async () => {
    const { agent, model } = scripted(() => new ModelError('thinking_rejected', 'Bad signature'));
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'thinking_rejected' });
    expect(model.requests).toHaveLength(2);
  });

  test('fault 11: the images of two results reach the model, an error result too', async () => {
    const shot = (name: string, isError: boolean) =>
      spyTool(name, { execute: () => toolResult({ content: [image], isError }) });
    const { agent, model } = scripted([calls('a', 'b'), 'Ok'], { tools: [shot('a', true), shot('b', false)] });
    await agent.prompt([text('Compare'), image]);
    expect(model.requests[1].messages).toMatchObject([
      { content: [text('Compare'), image] },
      { role: 'assistant' },
      { content: [image], isError: true },
      { content: [image], isError: false },
    ]);
  });
});

describe('call ids and names', () => {
  test.each([
    ['shared', ['x', 'x', 'x']],
    ['empty', ['', '', '']],
    ['like the stand-ins', ['call_1', '', 'call_2']],
  ])('fault 12: with %s ids, used again each turn, every call runs once and has its own result', async (_, ids) => {
    const a = spyTool('a', { execute: ({ n }) => `n=${n}` });
    const reply = (from: number) => calls(...ids.map((id, n) => ({ id, name: 'a', arguments: { n: from + n } })));
    const { agent } = scripted([reply(0), reply(3), 'Ok', reply(6), 'Ok'], { tools: [a] });
    await agent.prompt('Go');
    await agent.prompt('Again');
    assertPaired(agent.state.messages);
    expect(resultsIn(agent.state.messages).map(textOf)).toEqual([...Array(9).keys()].map((n) => `n=${n}`));
    expect(a.runs).toHaveLength(9);
  });

  test('faults 12 and 13: loaded ids that repeat keep their results, and get the same stand-ins each time', async () => {
    const long = `${'x'.repeat(98)}|`;
    const ids = ['', '', `${long}1`, `${long}2`, `${long}1`];
    const turn = [assistant(ids.map((id) => call(id))), ...ids.map((id, n) => result(id, `r${n}`))];
    const { agent, model } = scripted(['Ok', 'Ok'], { messages: [user('Go'), ...turn, ...turn] });
    await agent.prompt('Next');
    await agent.prompt('Again');
    const [first, second] = model.requests.map(({ messages }) => messages);
    expect(resultsIn(first).map(textOf).join(' ')).toBe('r0 r1 r2 r3 r4 r0 r1 r2 r3 r4');
    expect(second.slice(0, first.length)).toEqual(first);
  });

  test.each(['', 'nope', 'functions.a', 'a b<|end|>', 'é'.repeat(200), 'constructor', '__proto__'])(
    'fault 14: a call to "%s" gets an error, and is sent back under a legal name',
    async (name) => {
      const { agent, model } = scripted([calls({ name, id: 'x' }), 'Ok'], { tools: [spyTool('a')] });
      expect((await agent.prompt('Go')).reason).toBe('completed');
      const [, reply, answer] = model.requests[1].messages;
      expect(answer).toMatchObject({ isError: true, toolName: reply.content[0].name });
      expect(textOf(answer)).toContain('The tools are: a.');
    },
  );
});

describe('any history', () => {
  const word = fc.constantFrom('', ' ', 'hi', '\ud83d', '😀');
  const id = fc.constantFrom('', 'x', 'y', 'call_1', '\ud83d', '\ud83e');
  const block = fc.oneof(
    word.map(text),
    word.map((thinking) => ({ type: 'thinking', thinking })),
    fc.tuple(id, word).map(([callId, name]) => call(callId, name, { [name]: name })),
  );
  const stopReason = fc.constantFrom('stop', 'toolUse', 'paused', 'length', 'error', 'aborted');
  const message = fc.oneof(
    word.map(user),
    fc.tuple(fc.array(block, { maxLength: 3 }), stopReason).map((parts) => assistant(...parts)),
    fc.tuple(id, word).map((parts) => result(...parts)),
    fc.constant({ role: 'note' }),
    fc.constant({ ...assistant([{ type: 'thinking', thinking: 'Hm' }]), thinkingReset: true }),
  );

  async function request(messages: readonly unknown[]) {
    const model = scriptedModel(['Ok']);
    await new Agent({ model, transformContext: () => messages }).prompt('Go');
    assertValidRequest(model.requests[0]);
    return model.requests[0].messages;
  }

  test('rule 13: gives a valid request, which needs no second repair and loses no user text', async () => {
    const greetings = (messages) =>
      messages.filter((m) => m.role === 'user' && (m.content[0]?.text ?? m.content) === 'hi');
    const property = fc.asyncProperty(fc.array(message, { maxLength: 8 }), async (messages) => {
      const once = await request(messages);
      expect(greetings(once)).toHaveLength(greetings(messages).length);
      expect(resultsIn(await request(once))).toEqual(resultsIn(once));
    });
    await fc.assert(property, { seed: 13, numRuns: widened(40) });
  });

  test('rule 13: gives the same request whichever other parts of it were sent before', async () => {
    const cuts = fc.array(fc.tuple(fc.nat(10), fc.nat(14)), { minLength: 2, maxLength: 4 });
    const property = fc.asyncProperty(
      fc.array(message, { minLength: 6, maxLength: 10 }),
      cuts,
      async (given, forks) => {
        const { messages } = new Agent({ model: scriptedModel([]), messages: given }).state;
        for (const [end, gap] of forks) {
          const fork = messages.slice(0, end).toSpliced(gap, 1);
          expect(await request(fork)).toEqual(await request(structuredClone(fork)));
        }
      },
    );
    await fc.assert(property, { seed: 13, numRuns: widened(20) });
  });
});
