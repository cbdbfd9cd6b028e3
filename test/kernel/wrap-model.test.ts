import { Agent, textOf, wrapModel, type Model } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { scripted } from '../support/agent.ts';
import { calls, fail, resultsIn, spyTool } from '../support/script.ts';

test('a wrapper changes the request and each piece of the reply, and sees the usage', async () => {
  const inner = scriptedModel([{ thinking: 'hm', text: ['a', 'b'], usage: { input: 3 } }], { contextWindow: 9 });
  const spent = [];
  const model = wrapModel(inner, async (request, next) => {
    const end = await next({ ...request, systemPrompt: 'Changed' }, ({ type, text }) =>
      type === 'text' ? text.toUpperCase() : undefined,
    );
    spent.push(end.usage.input);
    return end;
  });
  const { messages, usage } = await new Agent({ model }).prompt('Go');
  expect(messages[1].content).toEqual([
    { type: 'thinking', thinking: 'hm' },
    { type: 'text', text: 'AB' },
  ]);
  expect([inner.requests[0].systemPrompt, spent, usage.input, model.id, model.contextWindow]).toEqual([
    'Changed',
    [3],
    3,
    'scripted',
    9,
  ]);
});

test.each([
  ['secret', '******'],
  ['secret!', '******!'],
])('a block that is repeated whole as %s does not get past the filter', async (whole, expected) => {
  const inner: Model = {
    provider: 'test',
    id: 'test',
    async stream(_request, reply) {
      const block = reply.open('text');
      reply.append(block, 'secret');
      reply.update(block, { text: whole });
      return { stopReason: 'stop' };
    },
  };
  const model = wrapModel(inner, (request, next) => next(request, ({ text }) => text.replace('secret', '******')));
  expect((await new Agent({ model }).prompt('Go')).text).toBe(expected);
});

test('a wrapper can answer by itself', async () => {
  const model = wrapModel(
    scriptedModel([]),
    async (_request, _next, reply) => (reply.text('Kept'), { stopReason: 'stop' }),
  );
  expect((await new Agent({ model }).prompt('Go')).text).toBe('Kept');
});

test('a writer can be spread', async () => {
  const inner = scriptedModel([{ text: 'a', ...calls('read') }, 'b']);
  const stream = (request, reply) => inner.stream(request, { ...reply, text: (text) => reply.text(`${text}!`) });
  expect((await new Agent({ model: { ...inner, stream }, tools: [spyTool('read')] }).prompt('Go')).text).toBe('b!');
});

const circular = new Error('Round');
circular.cause = circular;

test.each([
  [
    new Error('fetch failed', { cause: new AggregateError([new Error('connect ECONNREFUSED')]) }),
    'fetch failed: connect ECONNREFUSED',
  ],
  [new Error('Could not save.', { cause: 'disk full' }), 'Could not save: disk full'],
  [new Error('Failed: boom', { cause: new Error('boom') }), 'Failed: boom'],
  [new Error('Failed', { cause: { headers: { authorization: 'secret' } } }), 'Failed'],
  [circular, 'Round'],
])("a tool's error names its causes: %#", async (error, text) => {
  const { agent } = scripted([calls('a'), 'Ok'], { tools: [spyTool('a', { execute: () => fail(error) })] });
  expect(textOf(resultsIn((await agent.prompt('Go')).messages)[0])).toBe(text);
});
