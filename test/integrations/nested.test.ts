import { Agent, agentTool, ModelError, textOf, tool, toolResult } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { calls, heldTool, resultsIn, spyTool, watch } from '../support/script.ts';
import { expireLease, mortal } from '../support/store-faults.ts';

const ask = (name = 'helper', prompt = 'Look') => calls({ name, arguments: { prompt } });
const helper = (script, options = {}) =>
  agentTool({ name: 'helper', description: 'Helps', model: scriptedModel(script), ...options });
const parentOf = (child, options = {}) =>
  new Agent({ model: scriptedModel([ask(), 'Done']), tools: [child], ...options });
const firstResult = async (child) => resultsIn((await parentOf(child).prompt('Go')).messages)[0];

describe('the answer', () => {
  test('is the text of a child that starts afresh with each call', async () => {
    const child = helper(['One', 'Two'], { systemPrompt: 'Be brief.' });
    const agent = new Agent({ model: scriptedModel([ask('helper', 'A'), ask('helper', 'B'), 'Done']), tools: [child] });
    expect(resultsIn((await agent.prompt('Go')).messages).map(textOf)).toEqual(['One', 'Two']);
    expect(child.agent.model.requests.map(({ messages }) => messages.map(textOf))).toEqual([['A'], ['B']]);
    expect({ ...child }.agent.systemPrompt).toBe('Be brief.');
  });

  test('is validated JSON when the child has an output schema', async () => {
    const result = await firstResult(helper(['no', '```json\n{"n": 1}\n```'], { output: z.object({ n: z.number() }) }));
    expect(textOf(result)).toBe('{"n":1}');
  });

  test('is the result of the tool that terminated the child', async () => {
    const submit = spyTool('submit', { execute: () => toolResult({ content: '42', terminate: true }) });
    const { messages } = await parentOf(helper([calls('submit')], { tools: [submit] })).prompt('Go');
    expect(messages.map(textOf)).toEqual(['Go', '', '42', 'Done']);
  });

  test.each([
    ['truncated', { text: 'Half', stopReason: 'length' }, {}],
    ['refused', { text: 'Half', stopReason: 'refusal' }, {}],
    ['limit', { text: 'Half', ...calls('read') }, { limits: { turns: 1 } }],
    ['stopped', { text: 'Half' }, { shouldStopAfterTurn: () => true }],
    ['error', { text: 'Half', error: new ModelError('quota', 'No credit') }, {}],
  ])('is an error when the child ends as %s', async (reason, reply, options) => {
    const result = await firstResult(helper([reply], { tools: [spyTool('read')], ...options }));
    expect(result).toMatchObject({ isError: true, details: { reason } });
    expect(textOf(result)).toMatch(new RegExp(`did not finish \\(${reason}[^]*not an answer:\nHalf`));
  });

  test('is an error, with no child started, when the prompt is blank', async () => {
    const child = helper([]);
    const { messages } = await parentOf(child, { model: scriptedModel([ask('helper', ' '), 'Done']) }).prompt('Go');
    expect(textOf(messages[2])).toMatch(/prompt is empty/);
  });
});

test("gives the child's tools the parent's context, also when they are instances of a class", async () => {
  class WhoAmI {
    name = 'who';
    description = '';
    #label = 'customer';
    needsApproval() {
      return this.#label === 'guest';
    }
    execute(_args, { context }) {
      return `${this.#label} ${context.id}`;
    }
  }
  const child = helper([calls('who'), ({ messages }) => textOf(messages.at(-1))], { tools: [new WhoAmI()] });
  const { messages } = await parentOf(child, { context: { id: 7 } }).prompt('Go');
  expect(textOf(messages[2])).toBe('customer 7');
});

test("counts every level's tokens once, retried attempts too", async () => {
  const usage = (input) => ({ usage: { input } });
  const inner = helper([{ text: 'Deep', ...usage(1) }]);
  const failed = { error: new ModelError('overloaded', 'Busy'), ...usage(10) };
  const outer = helper([failed, { ...ask(), ...usage(100) }, 'Up'], { tools: [inner], retry: { baseDelayMs: 0 } });
  const agent = parentOf(outer, { limits: { tokens: 111 } });
  expect(await agent.prompt('Go')).toMatchObject({ reason: 'limit', limit: 'tokens', usage: { total: 111 } });
});

test('an abort reaches every level, and nothing late is stored', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const slow = heldTool('slow');
  const inner = helper([{ ...calls('slow'), usage: { input: 5 } }, 'Late'], { tools: [slow] });
  const outer = helper([ask(), 'Late'], { tools: [inner] });
  const agent = parentOf(outer);
  const running = agent.prompt('Go');
  const { signal } = await slow.started;
  agent.abort();
  expect(signal.aborted).toBe(true);
  await vi.runAllTimersAsync();
  expect(await running).toMatchObject({ reason: 'aborted', usage: { total: 5 } });
  const stored = agent.state.messages;
  slow.finish();
  await vi.runAllTimersAsync();
  expect(agent.state.messages).toBe(stored);
  expect(stored.at(-1)).toMatchObject({ role: 'toolResult', isError: true });
  expect([agent.state, outer.agent, inner.agent].map(({ model }) => model.requests.length)).toEqual([1, 1, 1]);
});

describe('approvals', () => {
  const payer = (pay) =>
    helper(
      ({ messages }) =>
        messages.length === 1
          ? calls({ name: 'pay', arguments: { to: textOf(messages[0]) } })
          : textOf(messages.at(-1)),
      { tools: [pay] },
    );

  test('of two children suspend the parent, and each decision reaches its own call', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const both = calls(...['ann', 'bob'].map((id) => ({ id, name: 'helper', arguments: { prompt: id } })));
    const agent = parentOf(payer(pay), { model: scriptedModel([both, 'Done']) });
    const { reason, pendingApprovals } = await agent.prompt('Go');
    expect(reason).toBe('suspended');
    expect(pendingApprovals).toMatchObject(
      ['ann', 'bob'].map((to) => ({ toolName: 'pay', toolCallId: to, args: { to } })),
    );
    const [ann, bob] = pendingApprovals.map(({ approvalId }) => approvalId);
    expect(await agent.approve(bob)).toBe('accepted');
    expect(await agent.approve(bob)).toBe('duplicate');
    await agent.deny(ann, 'Not Ann');
    const { messages } = await agent.waitForIdle();
    expect(pay.runs).toEqual([{ to: 'bob' }]);
    expect(resultsIn(messages).map(textOf)).toEqual([expect.stringContaining('Reason: Not Ann'), 'pay ran']);
  });

  test("of a grandchild reach the top's onApproval", async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const onApproval = vi.fn(() => true);
    await parentOf(helper([ask('helper', 'cy'), 'Up'], { tools: [payer(pay)] }), { onApproval }).prompt('Go');
    expect(onApproval.mock.calls).toMatchObject([[{ toolName: 'pay', args: { to: 'cy' } }]]);
    expect(pay.runs).toHaveLength(1);
  });

  test('that are pending run nothing once the parent is aborted', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const agent = parentOf(payer(pay));
    const { pendingApprovals } = await agent.prompt('Go');
    agent.abort();
    await agent.approve(pendingApprovals[0].approvalId);
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'aborted' });
    expect(pay.runs).toEqual([]);
  });

  const lost = () => toolResult({ content: 'Lost', isError: true, abandoned: true });
  test.each([
    ['timed out', () => heldTool('pay', { timeoutMs: 1 }), 'suspended'],
    ['lost track of its call', () => spyTool('pay', { execute: lost }), 'suspended'],
    ['timed out in a grandchild', () => ({ ...payer(heldTool('pay', { timeoutMs: 1 })), name: 'pay' }), 'suspended'],
    ['is repeatable', () => heldTool('pay', { timeoutMs: 1, repeatable: true }), 'completed'],
  ])('of a repeat, when a child answered after a tool that %s', async (_what, make, reason) => {
    const paying = calls({ name: 'pay', arguments: { prompt: 'Pay' } });
    const child = helper(({ messages }) => (messages.length === 1 ? paying : 'Not sure'), { tools: [make()] });
    const agent = parentOf(child, { model: scriptedModel([ask(), ask(), 'Done']) });
    expect(await agent.prompt('Go')).toMatchObject({ reason });
  });

  test('guard a repeat of a child that failed with a call still running', async () => {
    const child = helper([calls('pay')], { tools: [heldTool('pay', { timeoutMs: 1 })], limits: { turns: 1 } });
    const agent = parentOf(child, { model: scriptedModel([ask(), ask()]) });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'suspended', pendingApprovals: [{ toolName: 'helper' }] });
  });
});

test.each([
  [undefined, 3],
  [1, 1],
])(
  'an agent that calls itself, through a plain tool, with maxDepth %s starts %i children',
  async (maxDepth, children) => {
    const tools = [];
    const self = helper(({ messages }) => (messages.length === 1 ? ask() : textOf(messages.at(-1))), {
      tools,
      maxDepth,
    });
    tools.push(tool({ ...self, agent: undefined, execute: (args, context) => self.execute(args, context) }));
    expect(textOf(await firstResult(self))).toMatch(/as deep as allowed/);
    expect(self.agent.model.requests).toHaveLength(2 * children);
  },
);

test('onNested gives the child before its first event', async () => {
  const agent = parentOf(helper(['Hi']));
  const seen = [];
  agent.onNested((child, toolCallId) => seen.push({ toolCallId, events: watch(child) }));
  await agent.prompt('Go');
  expect(seen.map(({ toolCallId, events }) => [toolCallId, events.labels(/agent/)])).toEqual([
    ['helper', ['agent_start', 'agent_end']],
  ]);
});

test.each([
  [{ limit: {} }, /no option "limit"/],
  [{ model: undefined }, /needs a model/],
  [{ maxDepth: Infinity }, /maxDepth/],
  [{ name: 'a b' }, /tool name/],
  [{ timeouts: { approvalMs: 5 } }, /on the parent/],
])('refuses %o when the tool is made', (options, message) => {
  expect(() => helper([], options)).toThrow(message);
});

describe('after a crash', () => {
  async function crashDuring(child, reached) {
    const store = memoryStore();
    const process = mortal(store);
    const first = await openConversation({
      store: process.store,
      id: 'c',
      model: scriptedModel([ask()]),
      tools: [child],
    });
    await reached(first, first.prompt('Go'));
    process.kill();
    await expireLease(store, 'c');
    return async (tool) => {
      const next = await openConversation({ store, id: 'c', model: scriptedModel(['Done']), tools: [tool] });
      onTestFinished(() => next.close());
      return next;
    };
  }

  test.each([
    [false, /Outcome unknown/, 0],
    [true, /^Again$/, 1],
  ])('a child with repeatable %s gives %s', async (repeatable, text, requests) => {
    const slow = heldTool('slow');
    const reopen = await crashDuring(helper([calls('slow')], { tools: [slow], repeatable }), () => slow.started);
    const child = helper(['Again'], { repeatable });
    const next = await reopen(child);
    expect(await next.continue()).toMatchObject({ text: 'Done' });
    expect(textOf(resultsIn(next.state.messages)[0])).toMatch(text);
    expect(child.agent.model.requests).toHaveLength(requests);
  });

  test("approving the lost child's call runs nothing", async () => {
    const pay = spyTool('pay', { needsApproval: true });
    let approvalId;
    const reopen = await crashDuring(helper([calls('pay')], { tools: [pay] }), async (_agent, result) => {
      [{ approvalId }] = (await result).pendingApprovals;
    });
    const next = await reopen(helper([calls('pay')], { tools: [pay] }));
    await next.approve(approvalId);
    expect(await next.waitForIdle()).toMatchObject({ text: 'Done' });
    expect(textOf(resultsIn(next.state.messages)[0])).toMatch(/Outcome unknown/);
    expect(pay.runs).toEqual([]);
  });
});
