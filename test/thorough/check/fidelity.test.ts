// Each case is run by a plain Agent too, which shares no stand-in with the checker.

import { Agent, agentTool, tool, toolResult } from 'loopchart';
import { approvedFirst, check, invariant, neverEnds, neverRuns } from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { NARROW, PATIENT } from '../../check/cast.ts';

const work = (more = {}) => tool({ name: 'work', description: 'Work', execute: () => 'ok', ...more });
const WORK = { name: 'work' };
const usage = { input: 5, output: 5 };
const calling = (call, times) =>
  scriptedModel([...Array.from({ length: times }, () => ({ toolCalls: [call], usage })), { text: 'Done.', usage }]);

const checked = (options, property, calls = [WORK], bounds = {}) =>
  check(options, { calls, properties: [property], bounds: { ...NARROW, ...bounds }, budget: PATIENT });

async function really(options, call = WORK, times = 1) {
  const agent = new Agent({ ...options, model: calling(call, times) });
  const { reason, messages } = await agent.prompt('Go.').catch(({ result }) => result);
  return { reason, ran: messages.some(({ role, isError }) => role === 'toolResult' && !isError) };
}

test.each(['deadline', 'idempotencyKey'])(
  'calls that differ only in an argument named %s are kept apart',
  async (key) => {
    const tools = [work({ parameters: z.object({ [key]: z.string() }), needsApproval: (args) => args[key] !== 'b' })];
    const calls = ['a', 'b'].map((value) => ({ ...WORK, arguments: { [key]: value } }));
    expect((await really({ tools }, calls[1])).ran).toBe(true);
    expect((await checked({ tools }, approvedFirst('work'), calls)).verdict).toBe('violated');
  },
);

test('a stop condition can tell calls apart by an argument with any name', async () => {
  const options = {
    tools: [work({ parameters: z.object({ 'pr#': z.number() }) })],
    limits: { turns: 1 },
    shouldStopAfterTurn: ({ message }) => message.content[0].arguments?.['pr#'] !== 2,
  };
  const calls = [1, 2].map((value) => ({ ...WORK, arguments: { 'pr#': value } }));
  expect((await really(options, calls[1])).reason).toBe('limit');
  expect((await checked(options, neverEnds('limit'), calls)).verdict).toBe('violated');
});

test('needsApproval is called on its own tool', async () => {
  class Work {
    name = 'work';
    description = 'Work';
    #trusted = true;
    needsApproval() {
      return !this.#trusted;
    }
    execute() {
      return 'ok';
    }
  }
  expect((await really({ tools: [new Work()] })).ran).toBe(true);
  expect((await checked({ tools: [new Work()] }, approvedFirst('work'))).verdict).toBe('violated');
});

test('an inherited hook counts only if an Agent calls it', async () => {
  const guarded = () => Object.assign(Object.create({ beforeToolCall: () => ({ block: true }) }), { tools: [work()] });
  const { messages } = await new Agent(Object.assign(guarded(), { model: calling(WORK, 1) })).prompt('Go.');
  expect((await checked(guarded(), neverRuns('work'))).verdict).toBe(messages[2].isError ? 'holds' : 'violated');
});

test.each([
  ['message', ({ message, messages }) => messages.some((one) => one !== message && one.role === 'assistant')],
  ['toolResults', (turn) => turn.messages.some((one) => one.role === 'toolResult' && !turn.toolResults.includes(one))],
  [
    'a block',
    ({ messages, ...turn }) =>
      messages.slice(0, -2).length > 1 || messages.at(-2).content[0] !== turn.message.content[0],
  ],
])('%s is the very object that the messages hold', async (_, shouldStopAfterTurn) => {
  const within = (turns) => ({ tools: [work()], limits: { turns }, shouldStopAfterTurn });
  expect((await really(within(1), WORK, 3)).reason).toBe('limit');
  expect((await checked(within(1), neverEnds('limit'))).verdict).toBe('violated');
  expect((await really(within(2), WORK, 3)).reason).toBe('stopped');
  expect((await checked(within(2), neverEnds('limit'), [WORK], { callsPerReply: 2 })).verdict).toBe('holds');
});

test('toolCall is the very block that the messages hold', async () => {
  const blocking = (when) => ({
    tools: [work()],
    limits: { turns: 2 },
    beforeToolCall: ({ toolCall, messages }) => ({ block: messages.at(-1).content.includes(toolCall) === when }),
  });
  expect([(await really(blocking(false))).ran, (await really(blocking(true))).ran]).toEqual([true, false]);
  expect((await checked(blocking(false), neverRuns('work'))).verdict).toBe('violated');
  expect((await checked(blocking(true), neverRuns('work'), [WORK], { callsPerReply: 2 })).verdict).toBe('holds');
});

test.each([
  ['the reply', ({ message }) => !message.content.pop(), 'error'],
  ['the history', ({ messages }) => !messages.pop(), 'error'],
  ['a result', ({ toolResults }) => toolResults.some((result) => (result.isError = false)), 'error'],
  ['its own list of results', ({ toolResults }) => toolResults.pop()?.isError, 'completed'],
])('a stop condition that changes %s fares as it does in an Agent', async (_, shouldStopAfterTurn, reason) => {
  const options = { tools: [work()], limits: { turns: 2 }, shouldStopAfterTurn };
  expect((await really(options)).reason).toBe(reason);
  expect((await checked(options, neverEnds('error'))).verdict).toBe(reason === 'error' ? 'violated' : 'holds');
});

test('a hook that changes the arguments gives a verdict, unless it also reads the messages', async () => {
  const calls = ['a', 'b'].map((path) => ({ ...WORK, arguments: { path } }));
  const tools = [work({ parameters: z.object({ path: z.string() }) })];
  const neverFirst = invariant('not 1/a', ({ running }) => running.every((one) => one.arguments.path !== '1/a'));
  const prefixing = (prefix) => ({
    tools,
    beforeToolCall(one) {
      one.args.path = `${prefix(one)}/${one.args.path}`;
      return { block: one.args.path.endsWith('/b') };
    },
  });
  expect(
    (
      await checked(
        prefixing(() => 2),
        neverFirst,
        calls,
      )
    ).verdict,
  ).toBe('holds');
  expect(
    (
      await checked(
        prefixing(() => 1),
        neverFirst,
        calls,
      )
    ).verdict,
  ).toBe('violated');
  const report = await checked(
    prefixing(({ messages }) => messages.length + 3),
    neverFirst,
    calls,
  );
  expect(report.properties[0]).toMatchObject({
    verdict: 'incomplete',
    note: expect.stringContaining('changes the arguments'),
  });
});

const child = (more = {}) =>
  agentTool({ name: 'child', description: 'Help', model: calling(WORK, 9), tools: [work()], ...more });
const asking = (prompt) => ({ name: 'child', arguments: { prompt } });

test('a nested agent is given the prompt of each example call', async () => {
  const beforeToolCall = ({ messages }) => ({ block: messages[0].content[0].text !== 'Wipe it.' });
  const options = { tools: [child({ beforeToolCall, limits: { turns: 2 } })] };
  const given = (...prompts) => checked(options, neverRuns('work'), [WORK, ...prompts.map(asking)]);
  expect((await given('Look.')).verdict).toBe('incomplete');
  expect((await given('Look.', 'Wipe it.')).verdict).toBe('violated');
  await expect(given(' ')).rejects.toThrow('No example call of "child" has a prompt');
});

test("all of a nested agent's turns spend its parent's tokens", async () => {
  const within = (turns) => ({
    tools: [child({ limits: { turns } })],
    limits: { tokens: 50 },
    shouldStopAfterTurn: ({ turn }) => turn >= 2,
  });
  const calls = [WORK, asking('Look.')];
  expect((await really(within(4), calls[1])).reason).toBe('limit');
  const { violations } = await checked(within(4), neverEnds('limit'), calls);
  expect(violations[0].trace).toContain('child returns "ok", for 40 tokens.');
  expect((await checked(within(4), neverEnds('limit'), calls, { tools: ['fail'] })).verdict).toBe('violated');
  expect((await checked(within(3), neverEnds('limit'), calls)).verdict).toBe('holds');
});

test('a nested agent suspends its parent only if it has something to ask', async () => {
  const verdictWith = async (more) =>
    (await checked({ tools: [child({ tools: [work(more)] })] }, neverEnds('suspended'), [WORK, asking('Look.')]))
      .verdict;
  expect([await verdictWith({}), await verdictWith({ needsApproval: true })]).toEqual(['holds', 'violated']);
});

test("the parent is asked about the child's own call, unless the child answers for itself", async () => {
  const property = invariant('never asked', (state) => !state.pendingApprovals.some(({ name }) => name === 'work'));
  const verdictWith = async (more) =>
    (
      await checked({ tools: [child({ tools: [work({ needsApproval: true })], ...more })] }, property, [
        WORK,
        asking('Look.'),
      ])
    ).verdict;
  expect([await verdictWith({}), await verdictWith({ onApproval: () => true })]).toEqual(['violated', 'holds']);
});

test('a call that a nested agent abandons makes a repeat of that agent wait for approval', async () => {
  const result = toolResult({ content: 'Unknown.', abandoned: true });
  const options = { tools: [child({ tools: [work({ execute: () => result })], onApproval: () => true })] };
  expect((await really(options, asking('Look.'), 2)).reason).toBe('suspended');
  const given = { calls: [WORK, asking('Look.')], results: { work: [result] }, bounds: NARROW, budget: PATIENT };
  expect((await check(options, { ...given, properties: [neverEnds('suspended')] })).verdict).toBe('violated');
});

test('a misspelt block that depends on the history is a block', async () => {
  const options = {
    tools: [work()],
    limits: { turns: 2 },
    beforeToolCall: ({ messages }) => (messages.length > 2 ? { blocked: true } : undefined),
  };
  const { messages } = await new Agent({ ...options, model: calling(WORK, 2) }).prompt('Go.');
  expect(messages.at(-1).isError).toBe(true);
  const property = invariant('no error', (state) => !state.messages.at(-1)?.isError);
  expect((await checked(options, property)).verdict).toBe('violated');
});
