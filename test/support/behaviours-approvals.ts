// Approvals, and calls whose outcome is unknown. Registered by behaviours.ts.

import { textOf } from 'loopchart';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Start } from './behaviours.ts';
import { assertEventOrder } from './contract.ts';
import { calls, fail, lines, never, resultsIn, spyTool } from './script.ts';

const payTool = (options = {}) =>
  spyTool('pay', { parameters: z.object({ amount: z.number().default(1) }), needsApproval: true, ...options });
const pay = (amount: unknown) => ({ name: 'pay', arguments: { amount } });

export function approvalBehaviours(start: Start): void {
  test('rules 16 and 17: suspends with the validated arguments, and one decision runs the call once', async () => {
    const tool = payTool();
    const { agent, seen } = await start([calls(pay('5')), 'Paid'], { tools: [tool] });
    const result = await agent.prompt('Go');
    expect(result).toMatchObject({ reason: 'suspended', pendingApprovals: [{ toolName: 'pay', args: { amount: 5 } }] });
    const [{ approvalId }] = result.pendingApprovals;
    expect(await seen.until('approval_request')).toMatchObject({ approvalId, toolName: 'pay', args: { amount: 5 } });
    expect((await agent.state).pendingApprovals).toEqual(result.pendingApprovals);
    expect(tool.runs).toEqual([]);
    expect(await agent.approve('no-such-id')).toBe('unknown');
    expect(await agent.approve(approvalId)).toBe('accepted');
    expect(await agent.deny(approvalId, 'Too late')).toBe('duplicate');
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed', text: 'Paid' });
    expect(await agent.approve(approvalId)).toBe('duplicate');
    expect(tool.runs).toEqual([{ amount: 5 }]);
  });

  test('rules 4 and 16: asks for a whole batch together, and binds each decision to its call', async () => {
    const [tool, free] = [payTool(), spyTool('free')];
    const { agent } = await start([calls(pay(1), 'free', pay(2)), 'Done'], { tools: [tool, free] });
    const [first, second] = (await agent.prompt('Go')).pendingApprovals;
    await agent.approve(second.approvalId);
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'suspended', pendingApprovals: [first] });
    expect([...tool.runs, ...free.runs]).toEqual([]);
    await agent.deny(first.approvalId, 'Wrong account');
    const { messages } = await agent.waitForIdle();
    expect(resultsIn(messages).map(textOf)).toEqual([expect.stringContaining('Wrong account'), 'free ran', 'pay ran']);
    expect(tool.runs).toEqual([{ amount: 2 }]);
  });

  test('rule 16: an approval does not cover the same call in a later turn', async () => {
    const tool = payTool();
    const { agent } = await start([calls(pay(1)), calls(pay(1))], { tools: [tool] });
    const [first] = (await agent.prompt('Go')).pendingApprovals;
    await agent.approve(first.approvalId);
    const [second] = (await agent.waitForIdle()).pendingApprovals;
    expect(second.approvalId).not.toBe(first.approvalId);
    expect(await agent.approve(first.approvalId)).toBe('duplicate');
    expect(tool.runs).toHaveLength(1);
    await agent.abort();
  });

  test('rule 16: needsApproval decides from the arguments, and onApproval answers in process', async () => {
    const tool = payTool({ needsApproval: ({ amount }) => amount > 10 });
    const { agent } = await start([calls(pay(5), pay(50), pay(500)), 'Done'], {
      tools: [tool],
      toolExecution: 'sequential',
      onApproval: async ({ args }) => args.amount === 50,
    });
    expect((await agent.prompt('Go')).reason).toBe('completed');
    expect(tool.runs).toEqual([{ amount: 5 }, { amount: 50 }]);
  });

  test.each([
    ['needsApproval throws', { needsApproval: () => fail() }, { onApproval: () => true }],
    ['onApproval throws', {}, { onApproval: () => fail() }],
    ['onApproval gives something other than true', {}, { onApproval: () => 'no' }],
    ['the deadline passes', {}, { onApproval: never, timeouts: { approvalMs: 1 } }],
  ])('rule 16: refuses the call when %s', async (_, fields, options) => {
    const tool = payTool(fields);
    const { agent } = await start([calls(pay(1)), 'Done'], { tools: [tool], ...options });
    expect(resultsIn((await agent.prompt('Go')).messages)).toMatchObject([{ isError: true }]);
    expect(tool.runs).toEqual([]);
  });

  test('rule 16: a running tool can ask for an approval of its own', async () => {
    const execute = (_, { requestApproval }) => requestApproval({ toolName: 'inner', args: { n: 1 } });
    const { agent } = await start([calls('outer'), 'Done'], { tools: [spyTool('outer', { execute })] });
    const { pendingApprovals } = await agent.prompt('Go');
    expect(pendingApprovals).toMatchObject([{ toolName: 'inner', args: { n: 1 } }]);
    expect(await agent.deny(pendingApprovals[0].approvalId, 'No')).toBe('accepted');
    const [result] = resultsIn((await agent.waitForIdle()).messages);
    expect(JSON.parse(textOf(result))).toEqual({ approved: false, reason: 'No' });
  });

  test('rule 17: a suspended run stays open, and steering waits for its batch', async () => {
    const { agent } = await start([calls(pay(1)), 'Done'], { tools: [payTool()] });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    await expect(agent.prompt('Another')).rejects.toThrow(/steer/);
    const ticket = await agent.steer('Meanwhile');
    await ticket.accepted;
    await agent.approve(approvalId);
    const { messages } = await agent.waitForIdle();
    expect(lines(messages).slice(2)).toEqual(['toolResult: pay ran', 'user: Meanwhile', 'assistant: Done']);
  });

  test('rule 17: abort ends the wait, and a later approval runs nothing', async () => {
    const tool = payTool();
    const { agent, seen } = await start([calls(pay(1))], { tools: [tool] });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    await agent.abort();
    expect(await seen.until('agent_end')).toMatchObject({ reason: 'aborted' });
    expect(await agent.approve(approvalId)).not.toBe('accepted');
    expect((await agent.state).pendingApprovals).toEqual([]);
    expect(tool.runs).toEqual([]);
    assertEventOrder(seen.events);
  });

  /** Its first run never ends. `keys` has the idempotency key of each run. */
  function stuckOnce(options = {}) {
    const keys: string[] = [];
    const execute = (_, { idempotencyKey }) => (keys.push(idempotencyKey) === 1 ? never() : 'Paid');
    return { keys, tool: payTool({ needsApproval: false, timeoutMs: 100, execute, ...options }) };
  }

  test('rule 18: the repeat of an abandoned call needs approval and keeps its idempotency key', async () => {
    const { keys, tool } = stuckOnce();
    const { agent } = await start([calls(pay(1)), calls(pay(2)), calls(pay(1)), 'Done'], { tools: [tool] });
    const result = await agent.prompt('Go');
    expect(resultsIn(result.messages).map(textOf)).toEqual([expect.stringMatching(/may still be running/), 'Paid']);
    expect(result.pendingApprovals).toMatchObject([{ args: { amount: 1 } }]);
    await agent.approve(result.pendingApprovals[0].approvalId);
    expect((await agent.waitForIdle()).text).toBe('Done');
    expect(keys[2]).toBe(keys[0]);
    expect(keys[1]).not.toBe(keys[0]);
  });

  test.each([
    [false, 0, 'suspended'],
    [true, 1, 'completed'],
  ])('rule 18: with repeatable %s, %i more calls of the sequential batch run', async (repeatable, count, reason) => {
    const [{ tool }, next] = [stuckOnce({ repeatable, executionMode: 'sequential' }), spyTool('next')];
    const { agent } = await start([calls(pay(1), 'next'), calls(pay(1)), 'Done'], { tools: [tool, next] });
    expect((await agent.prompt('Go')).reason).toBe(reason);
    expect(next.runs).toHaveLength(count);
    await agent.abort();
  });
}
