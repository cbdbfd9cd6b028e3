import { Agent, agentTool, tool, toolResult } from 'loopchart';
import { alwaysStops, audit, canEnd, neverEnds, neverRuns } from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { createMachine } from 'xstate';
import { z } from 'zod';
import { approvedFirst, atMost, monitor, precededBy, totalAtMost } from '../../../src/check/policies/index.ts';

const call = (name, args = {}) => ({ name, arguments: args });
const verify = tool({ name: 'verify', description: '', execute: () => ({ ok: true }) });
const refundTool = (more = {}) =>
  tool({
    name: 'refund',
    description: '',
    parameters: z.object({ amount: z.number().default(80) }),
    execute: () => 'ok',
    ...more,
  });

async function historyOf(options, ...batches) {
  const model = scriptedModel([...batches.map((toolCalls) => ({ toolCalls })), 'Done.']);
  const agent = new Agent({ model, tools: [verify, refundTool()], onError() {}, ...options });
  await agent.prompt('Go.');
  // As it would come back from a file.
  return JSON.parse(JSON.stringify(agent.state.messages));
}

async function eventsOf(messages) {
  const heard = [];
  await audit(messages, [monitor('spy', { initial: 0, next: (_, event) => heard.push(event), holds: () => true })]);
  return heard;
}

const verdictOf = async (messages, ...properties) => (await audit(messages, properties)).verdict;
const cap = totalAtMost(100, 'refund', ({ amount }) => amount);

test('lists each breach, with the arguments that ran', async () => {
  const messages = await historyOf(
    {},
    [call('refund')],
    [call('refund', { amount: '30' }), call('refund', { amount: 1 })],
  );
  const { verdict, violations } = await audit(messages, [cap]);
  expect(verdict).toBe('violated');
  expect(violations).toEqual([
    {
      property: "totalAtMost(100, 'refund')",
      message: 'refund({"amount":30}) takes the total from 80 to 110, and the limit is 100.',
      call: { toolCallId: 'call_1_0', name: 'refund', args: { amount: 30 } },
      index: 4,
    },
    expect.objectContaining({ index: 5, message: expect.stringContaining('from 110 to 111') }),
  ]);
});

test('counts a call that failed, and not one that was refused', async () => {
  const blocked = await historyOf({ beforeToolCall: () => ({ block: true }) }, [call('refund')]);
  const failed = await historyOf({ tools: [refundTool({ execute: () => JSON.parse('{') })] }, [call('refund')]);
  expect(await verdictOf(blocked, neverRuns('refund'))).toBe('holds');
  expect(await verdictOf(failed, neverRuns('refund'))).toBe('violated');
  expect((await eventsOf(failed)).map(({ type }) => type)).toEqual(['call', 'failure']);
});

test.each([
  [{}, 'violated'],
  [{ toolExecution: 'sequential' }, 'holds'],
  [{ maxConcurrentTools: 1 }, 'holds'],
])('knows whether the calls of a batch waited for each other: %o', async (options, verdict) => {
  const messages = await historyOf(options, [call('verify'), call('refund')]);
  expect(await verdictOf(messages, precededBy('refund', 'verify'))).toBe(verdict);
});

test('counts a repeat under one idempotency key once, and hears no outcome of the first try', async () => {
  const outcomes = [
    toolResult({ isError: true, abandoned: true }),
    toolResult({ content: 'Paid.', details: { id: 7 } }),
  ];
  const tools = [refundTool({ execute: () => outcomes.shift() })];
  const messages = await historyOf({ tools, onApproval: () => true }, [call('refund')], [call('refund')]);
  expect(await eventsOf(messages)).toEqual([
    { type: 'call', name: 'refund', args: { amount: 80 } },
    { type: 'result', name: 'refund', args: { amount: 80 }, result: { id: 7 } },
  ]);
});

test.each([
  ['text that looks like JSON', '{"ok":true}'],
  ['JSON', { ok: true }],
  ['nothing', undefined],
  ['a result without details', toolResult({ content: '5' })],
  ['a result with details', toolResult({ content: 'Paid.', details: [1] })],
])('hears what the workflow heard of %s', async (_, value) => {
  const heard = [];
  const workflow = createMachine({
    meta: { tools: ['refund'] },
    on: { 'result.refund': { guard: ({ event }) => heard.push(event.result) > 0 } },
  });
  const messages = await historyOf({ workflow, tools: [refundTool({ execute: () => value })] }, [call('refund')]);
  expect([(await eventsOf(messages))[1].result]).toEqual(heard);
});

test('knows which calls were approved', async () => {
  const tools = [refundTool({ needsApproval: ({ amount }) => amount > 50 })];
  const messages = await historyOf({ tools, onApproval: () => true }, [call('refund'), call('refund', { amount: 5 })]);
  expect(await verdictOf(messages, approvedFirst('refund'))).toBe('violated');
  expect(await verdictOf(messages, approvedFirst('refund', { unless: ({ amount }) => amount < 10 }))).toBe('holds');
});

test("tells a monitor the user's words, in their place among the calls", async () => {
  const agreed = monitor('agreed', {
    initial: 'unasked',
    onUserMessage: (_, text) => (text === 'Yes.' ? 'agreed' : 'unasked'),
    next: (state, { type }) => (type === 'call' && state !== 'agreed' ? 'broken' : state),
    holds: (state) => state !== 'broken',
  });
  const unasked = await historyOf({}, [call('refund')]);
  const messages = [{ role: 'user', content: 'Yes.' }, ...unasked.slice(1), ...unasked];
  expect((await audit(messages, [agreed])).violations).toMatchObject([{ index: 6 }]);
});

test('says which properties a history cannot decide', async () => {
  const messages = await historyOf({}, [call('refund')]);
  expect(await verdictOf(messages, alwaysStops(), canEnd('terminated'), cap)).toBe('holds');
  expect(await audit(messages, [neverEnds('limit'), cap])).toMatchObject({
    verdict: 'incomplete',
    properties: [{ verdict: 'incomplete', note: expect.stringContaining('does not record') }, { verdict: 'holds' }],
  });
});

describe('a history from elsewhere', () => {
  const asks = (name, args = {}, id = 'same') => ({
    role: 'assistant',
    content: [{ type: 'toolCall', id, name, arguments: args }],
  });
  const answer = (content, id = 'same') => ({ role: 'toolResult', toolCallId: id, content });
  const messages = [
    asks('verify'),
    answer('{"ok":true}'),
    asks('refund'),
    asks('refund', { amount: 1 }),
    answer('Paid.'),
  ];

  test('has each answered call as started, and its results parsed', async () => {
    expect(await eventsOf(messages)).toEqual([
      { type: 'call', name: 'verify', args: {} },
      { type: 'result', name: 'verify', args: {}, result: { ok: true } },
      { type: 'call', name: 'refund', args: { amount: 1 } },
      { type: 'result', name: 'refund', args: { amount: 1 }, result: 'Paid.' },
    ]);
  });

  test('cannot show that a call was approved', async () => {
    expect(await verdictOf(messages, approvedFirst('refund'))).toBe('incomplete');
  });

  test('keeps the count for each of many keys', async () => {
    const orders = [...Array.from({ length: 3_000 }, (_, order) => order), 17];
    const long = orders.flatMap((order) => [asks('refund', { order }), answer('ok')]);
    const { violations } = await audit(long, [atMost(1, 'refund', { per: ({ order }) => order })]);
    expect(violations).toMatchObject([{ index: 6_001, call: { args: { order: 17 } } }]);
  });

  test.each([
    [[answer('ok')], 'no call before it'],
    [[asks('a'), { role: 'tool', content: 'ok' }], /messages\[1\].*"toolResult"/],
    [['Hello'], 'messages[0]'],
    [{ messages: [] }, 'takes a history'],
  ])('is refused if calls could be missed: %j', async (given, words) => {
    await expect(audit(given, [cap])).rejects.toThrow(words);
  });
});

test('a rule is left open if a nested agent started calls, which the history does not have', async () => {
  const auditWith = async (...replies) => {
    const clerk = agentTool({ name: 'clerk', description: '', model: scriptedModel(replies), tools: [refundTool()] });
    const messages = await historyOf({ tools: [clerk] }, [call('clerk', { prompt: 'Refund.' })]);
    const { properties } = await audit(messages, [neverRuns('refund'), atMost(0, 'clerk'), alwaysStops()]);
    return properties.map(({ verdict }) => verdict);
  };
  expect(await auditWith({ toolCalls: [call('refund')] }, 'Paid.')).toEqual(['incomplete', 'violated', 'holds']);
  expect(await auditWith('No.')).toEqual(['holds', 'violated', 'holds']);
});

describe("a nested agent's calls leave a rule open", () => {
  const nesting = (name, tools, made, more = {}) =>
    agentTool({ name, description: '', model: scriptedModel([{ toolCalls: [made] }, 'Done.']), tools, ...more });
  const ask = (name) => call(name, { prompt: 'Go.' });
  const clerkWith = (ofTool, ofClerk = {}) => nesting('clerk', [refundTool(ofTool)], call('refund'), ofClerk);

  test.each([
    ['the tool', () => clerkWith({ repeatable: true })],
    ['the agent', () => clerkWith({}, { repeatable: true })],
    ['each level', () => nesting('boss', [clerkWith({}, { repeatable: true })], ask('clerk'), { repeatable: true })],
  ])('if %s is repeatable', async (_, make) => {
    const child = make();
    const messages = await historyOf({ tools: [child] }, [ask(child.name)]);
    expect(messages[2].nestedCalls).toEqual([]);
    expect(await verdictOf(messages, neverRuns('refund'))).toBe('incomplete');
  });

  test('if one may be the call that had to come first', async () => {
    const verdictAfter = async (...batches) => {
      const tools = [nesting('clerk', [verify], call('verify')), refundTool()];
      return verdictOf(await historyOf({ tools }, ...batches), precededBy('refund', 'verify'));
    };
    expect(await verdictAfter([ask('clerk')], [call('refund')])).toBe('incomplete');
    expect(await verdictAfter([call('refund')], [ask('clerk')])).toBe('violated');
  });
});
