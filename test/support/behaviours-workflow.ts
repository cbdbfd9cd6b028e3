// A user's workflow on any handle. Registered by behaviours.ts.

import { ModelError, textOf, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import type { Start } from './behaviours.ts';
import { calls, deferred, fail, heldTool, lines, never, resultsIn, spyTool } from './script.ts';

const pay = (amount: number, to = 'a') => ({ id: `pay-${amount}-${to}`, name: 'pay', arguments: { amount, to } });
const add = (sign: number) => assign({ paid: ({ context, event }) => context.paid + sign * event.args.amount });
const payRules = {
  'call.pay': {
    description: 'At most 5,000 in all.',
    guard: ({ context, event }) => context.paid + event.args.amount <= 5_000,
    actions: add(1),
  },
  'failure.pay': { actions: add(-1) },
};
const capped = createMachine({ context: { paid: 0 }, on: payRules });

export const deskMachine = createMachine({
  context: { paid: 0 },
  initial: 'identify',
  states: {
    identify: {
      meta: { tools: ['verify'], systemPrompt: 'Identify.' },
      on: { 'result.verify': { guard: ({ event }) => event.result.ok, target: 'resolve' } },
    },
    resolve: { meta: { systemPrompt: 'Resolve.' }, on: payRules },
  },
});

export function workflowBehaviours(start: Start): void {
  test('offers tools and prompts by state, lasts across runs, and restarts on reset', async () => {
    const tools = [spyTool('verify', { execute: () => ({ ok: true }) }), spyTool('pay')];
    const script = [calls(pay(1)), calls('verify'), 'Known', calls(pay(2)), 'Paid'];
    const { agent, model, seen } = await start(script, { tools, workflow: deskMachine });
    await agent.prompt('Hello');
    await agent.prompt('Pay');
    expect(model.requests.map((request) => [request.systemPrompt, ...request.tools.map(({ name }) => name)])).toEqual([
      ...Array.from({ length: 2 }, () => ['Identify.', 'verify']),
      ...Array.from({ length: 3 }, () => ['Resolve.', 'pay']),
    ]);
    expect(tools[1].runs).toEqual([{ amount: 2, to: 'a' }]);
    expect((await agent.state).workflow).toEqual({ value: 'resolve', context: { paid: 2 } });
    expect(seen.named('workflow_change')).toMatchObject([
      { value: 'resolve', context: { paid: 0 }, event: 'result.verify', toolCallId: 'verify' },
      { value: 'resolve', context: { paid: 2 }, event: 'call.pay' },
    ]);
    await agent.reset();
    await agent.send({ type: 'ignored' });
    expect((await agent.state).workflow).toEqual({ value: 'identify', context: { paid: 0 } });
  });

  test("counts approved parallel calls at their start, in the model's order, and a denied one never", async () => {
    const tool = spyTool('pay', { needsApproval: true });
    const batch = calls(pay(9_000), ...['denied', 'a', 'b', 'c'].map((to) => pay(2_000, to)));
    const { agent } = await start([batch, 'Done'], { tools: [tool], workflow: capped });
    const [denied, ...others] = (await agent.prompt('Go')).pendingApprovals;
    expect((await agent.state).workflow.context).toEqual({ paid: 0 });
    await agent.deny(denied.approvalId);
    for (const { approvalId } of others.toReversed()) await agent.approve(approvalId);
    const { messages } = await agent.waitForIdle();
    expect(tool.runs.map(({ to }) => to).toSorted((a, b) => a.localeCompare(b))).toEqual(['a', 'b']);
    expect(textOf(resultsIn(messages).at(-1))).toContain('At most 5,000 in all.');
    expect((await agent.state).workflow.context).toEqual({ paid: 4_000 });
  });

  test('gives back what failed, keeps what timed out, and does not count its repeat', async () => {
    const outcomes = [() => fail(), never, () => 'Paid'];
    const tool = spyTool('pay', { timeoutMs: 50, execute: () => outcomes.shift()() });
    const script = [calls(pay(4_000, 'fails')), calls(pay(4_000)), calls(pay(4_000)), 'Done'];
    const { agent } = await start(script, { tools: [tool], workflow: capped, onApproval: () => true });
    const { messages } = await agent.prompt('Go');
    expect(resultsIn(messages)).toMatchObject([
      { isError: true },
      { outcome: 'unknown' },
      { repeat: true, isError: false },
    ]);
    expect((await agent.state).workflow.context).toEqual({ paid: 4_000 });
  });

  test.each([
    ['both fail', [fail, fail], 0],
    ['the first fails', [fail, () => 'Paid'], 4_000],
    ['the second fails', [() => 'Paid', fail], 4_000],
  ])('gives back at most once for two repeats under one key, if %s', async (_, endings, paid) => {
    const outcomes = [() => toolResult({ content: 'No answer.', abandoned: true }), ...endings];
    const bothRun = deferred();
    // The repeats end at the same moment, which on Temporal is in two tasks.
    async function execute() {
      const end = outcomes.shift();
      if (outcomes.length === 0) bothRun.resolve();
      if (outcomes.length < 2) await bothRun.promise;
      return end();
    }
    const script = [calls(pay(4_000)), calls(pay(4_000), { ...pay(4_000), id: 'twin' }), 'Done'];
    const options = { tools: [spyTool('pay', { execute })], workflow: capped, onApproval: () => true };
    const { agent } = await start(script, options);
    await agent.prompt('Go');
    expect([outcomes, (await agent.state).workflow.context]).toEqual([[], { paid }]);
  });

  test('keeps the count of a call that fails because it was aborted', async () => {
    const tool = heldTool('pay');
    const { agent } = await start([calls(pay(7))], { tools: [tool], workflow: capped });
    const running = agent.prompt('Go');
    (await tool.started).signal.addEventListener('abort', () => tool.crash(new Error('Cancelled')));
    await agent.abort();
    await running;
    expect((await agent.state).workflow.context).toEqual({ paid: 7 });
  });

  test("hears each of the user's messages once, and none of the loop's", async () => {
    const hear = assign({ heard: ({ context, event }) => [...context.heard, event.text] });
    const workflow = createMachine({ context: { heard: [] }, on: { 'user.message': { actions: hear } } });
    const { agent, model } = await start([new ModelError('overloaded', 'Busy'), 'A', 'Not JSON', '1'], { workflow });
    await agent.steer('Steered', { wake: false }).accepted;
    await agent.followUp('Later', { wake: false }).accepted;
    await agent.prompt('Prompted', { output: { type: 'number' } });
    expect(model.requests).toHaveLength(4);
    expect((await agent.state).workflow.context).toEqual({ heard: ['Prompted', 'Steered', 'Later'] });
  });

  test("takes the application's events while idle, and before an approved call starts", async () => {
    const tool = spyTool('pay', { needsApproval: true });
    const workflow = createMachine({
      context: { by: null },
      initial: 'closed',
      states: {
        closed: { on: { opened: { target: 'open', actions: assign({ by: ({ event }) => event.by }) } } },
        open: { meta: { tools: ['pay'] }, on: { frozen: 'closed' } },
      },
    });
    const { agent, seen } = await start([calls(pay(1)), 'Done'], { tools: [tool], workflow });
    await agent.send({ type: 'opened', by: 'Kim' });
    expect((await agent.state).workflow).toEqual({ value: 'open', context: { by: 'Kim' } });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    await agent.send({ type: 'frozen' });
    await agent.approve(approvalId);
    await agent.waitForIdle();
    expect(tool.runs).toEqual([]);
    expect(seen.named('workflow_change').map(({ event }) => event)).toEqual(['opened', 'frozen']);
  });

  test('loses neither an event nor a result that come together', async () => {
    const tool = heldTool('pay');
    const tick = { actions: assign({ ticks: ({ context }) => context.ticks + 1 }) };
    const workflow = createMachine({
      context: { ticks: 0 },
      meta: { tools: ['pay'] },
      on: { tick, 'result.pay': tick },
    });
    const { agent } = await start([calls(pay(1)), 'Done'], { tools: [tool], workflow });
    const running = agent.prompt('Go');
    await tool.started;
    const sent = [agent.send({ type: 'tick' }), agent.send({ type: 'tick' })];
    tool.finish();
    await Promise.all([...sent, agent.send({ type: 'tick' }), running]);
    expect((await agent.state).workflow.context).toEqual({ ticks: 4 });
  });

  test('refuses a forged event, one that is not JSON and one that makes the machine throw', async () => {
    const workflow = createMachine({
      context: { paid: 0 },
      on: { ...payRules, broken: { guard: () => fail(new Error('Broken')) } },
    });
    const { agent } = await start([], { tools: [spyTool('pay')], workflow });
    const send = async (event) => agent.send(event);
    for (const type of ['call.pay', 'result.pay', 'failure.pay', 'user.message', 'xstate.stop', '*'])
      await expect(send({ type, args: { amount: 1 } })).rejects.toThrow(/only the loop/);
    await expect(send({ type: 'at', when: new Date() })).rejects.toThrow(/event\.when/);
    await expect(send({ type: 'broken' })).rejects.toThrow(/Broken/);
    await send({ type: 'ignored' });
    expect((await agent.state).workflow.context).toEqual({ paid: 0 });
  });

  test('stops after the turn in which it ends, and offers no tool from then on', async () => {
    const workflow = createMachine({
      initial: 'open',
      states: { open: { meta: { tools: ['close'] }, on: { 'result.close': 'closed' } }, closed: { type: 'final' } },
      meta: { tools: ['pay'] },
    });
    const tools = [spyTool('close'), spyTool('pay')];
    const { agent, model } = await start([calls('close'), calls(pay(1)), 'We are closed'], { tools, workflow });
    expect((await agent.prompt('Bye')).reason).toBe('stopped');
    expect((await agent.prompt('One more thing')).text).toBe('We are closed');
    expect([model.requests[1].tools, tools[1].runs]).toEqual([[], []]);
  });

  test('ends the run with an error if it throws on a result, and keeps the result', async () => {
    const workflow = createMachine({
      meta: { tools: ['pay'] },
      on: { 'result.pay': { guard: () => fail(new Error('Broken')) } },
    });
    const tools = [spyTool('pay', { execute: () => toolResult({ content: 'Paid' }) })];
    const { agent } = await start([calls(pay(1))], { tools, workflow, onError: () => {} });
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'workflow_error' });
    expect(lines((await agent.state).messages).at(-1)).toBe('toolResult: Paid');
  });

  test('hands over to another model, which the fallback of the first does not displace', async () => {
    const second = scriptedModel(['From the second'], { id: 'second' });
    const fallbackModel = scriptedModel([calls('transfer')], { id: 'fallback' });
    const workflow = createMachine({
      initial: 'first',
      states: { first: { on: { 'call.transfer': 'second' } }, second: { meta: { model: second } } },
    });
    const options = { tools: [spyTool('transfer')], workflow, fallbackModel, retry: { attempts: 1 } };
    const { agent } = await start([new ModelError('overloaded', 'Busy')], options);
    expect((await agent.prompt('Go')).text).toBe('From the second');
  });

  test('goes back to the state that a history state remembers, runs later', async () => {
    const workflow = createMachine({
      initial: 'work',
      states: {
        work: {
          initial: 'one',
          on: { hold: 'held' },
          states: { one: { on: { next: 'two' } }, two: {}, back: { type: 'history' } },
        },
        held: { on: { 'user.message': 'work.back' } },
      },
    });
    const { agent } = await start(['Hello'], { workflow });
    for (const type of ['next', 'hold']) await agent.send({ type });
    await agent.prompt('Again');
    expect((await agent.state).workflow.value).toEqual({ work: 'two' });
  });
}
