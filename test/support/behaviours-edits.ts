// Approvals with edited arguments, and who decided. Registered by behaviours.ts.

import { agentTool, textOf, toolResult } from 'loopchart';
import { atMost, audit } from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Start } from './behaviours.ts';
import { cappedAt100 } from './people-scenario.ts';
import { calls, fail, resultsIn, spyTool } from './script.ts';

const pay = (amount: unknown, id = 'pay') => ({ id, name: 'pay', arguments: { amount } });
const parameters = z.object({ amount: z.number() });
const payTool = (more = {}) => spyTool('pay', { parameters, needsApproval: true, ...more });
const idsIn = (result) => result.pendingApprovals.map(({ approvalId }) => approvalId);

export function editBehaviours(start: Start): void {
  test('runs the edit, tells the model, and says who decided', async () => {
    const tool = payTool();
    const { agent, model, seen } = await start([calls(pay(80), pay(9, 'other')), 'Done'], {
      tools: [tool],
      limits: { toolResultChars: 200 },
      afterToolCall: ({ toolCall, args }) => ({ content: JSON.stringify([toolCall.arguments, args]).padEnd(500) }),
    });
    const [first, second] = idsIn(await agent.prompt('Go'));
    expect(await agent.approve(first, { args: { amount: '50' }, by: 'ada' })).toBe('accepted');
    expect(await agent.approve(first, { args: { amount: 'any' } })).toBe('duplicate');
    expect(await agent.approve('none', { args: {} })).toBe('unknown');
    await agent.deny(second, 'No', { by: 'bob' });
    const [edited, denied] = resultsIn((await agent.waitForIdle()).messages);
    expect(tool.runs).toEqual([{ amount: 50 }]);
    expect(edited).toMatchObject({ edited: true, executedArgs: { amount: 50 } });
    expect(denied).toMatchObject({ denied: true, started: false });
    expect(textOf(resultsIn(model.requests[1].messages)[0])).toMatch(
      /^\[{"amount":"50"},{"amount":50}\].*Truncated.*edited.*{"amount":"50"}\]$/s,
    );
    expect(seen.named('approval_end')).toMatchObject([
      { approved: true, by: 'ada', args: { amount: 50 } },
      { approved: false, by: 'bob', reason: 'No' },
    ]);
  });

  test('refuses an edit that fails the schema, the hook, the workflow or the policy, and keeps the request open', async () => {
    const tool = payTool({ needsApproval: ({ amount }) => amount > 0 || fail(new Error('No policy for that.')) });
    const { agent, seen } = await start([calls(pay(80)), 'Done'], {
      tools: [tool],
      workflow: cappedAt100,
      beforeToolCall({ toolCall, args }) {
        if (args.amount === 7) throw new Error('The hook broke.');
        return { block: toolCall.arguments.amount === 13, reason: 'Unlucky.' };
      },
    });
    const [id] = idsIn(await agent.prompt('Go'));
    for (const [amount, cause] of [
      ['many', /amount/],
      [13, /Unlucky/],
      [7, /hook broke/],
      [101, /At most 100/],
      [0, /No policy/],
    ])
      await expect(agent.approve(id, { args: { amount } })).rejects.toMatchObject({
        code: 'edit_refused',
        message: expect.stringMatching(cause),
      });
    expect([idsIn(await agent.waitForIdle()), seen.named('approval_end')]).toEqual([[id], []]);
    await agent.approve(id, { args: { amount: 100 } });
    await agent.waitForIdle();
    expect([tool.runs, (await agent.state).workflow.context.paid]).toEqual([[{ amount: 100 }], 100]);
  });

  test('counts edits against a cap as they start, and keeps the note from the workflow and an audit', async () => {
    const tool = payTool({ execute: () => ({ ok: true }) });
    const { agent } = await start([calls(pay(10, 'a'), pay(20, 'b')), 'Done'], {
      tools: [tool],
      workflow: cappedAt100,
    });
    for (const id of idsIn(await agent.prompt('Go'))) await agent.approve(id, { args: { amount: 60 } });
    const { messages } = await agent.waitForIdle();
    expect((await agent.state).workflow.context).toEqual({ paid: 60, results: [{ ok: true }] });
    expect(resultsIn(messages).map(textOf)[1]).toMatch(/At most 100.*edited/s);
    expect((await audit(messages, [atMost(0, 'pay')])).violations).toMatchObject([{ call: { args: { amount: 60 } } }]);
  });

  test("transforms an edit once, and takes the request's own arguments as a plain approval", async () => {
    const tool = payTool({ parameters: z.object({ amount: z.number().transform((euros) => euros * 100) }) });
    const { agent } = await start([calls(pay(1, 'a'), pay(2, 'b')), 'Done'], { tools: [tool] });
    const [a, b] = (await agent.prompt('Go')).pendingApprovals;
    await agent.approve(a.approvalId, { args: a.args });
    await agent.approve(b.approvalId, { args: { amount: 3 } });
    const results = resultsIn((await agent.waitForIdle()).messages);
    expect(tool.runs.map(({ amount }) => amount).toSorted((a, b) => a - b)).toEqual([100, 300]);
    expect(results.map(({ edited }) => edited)).toEqual([undefined, true]);
  });

  test('an edit of a guarded repeat is a new call, with its own key, count and guard', async () => {
    const keys: string[] = [];
    const execute = (_args, { idempotencyKey }) => {
      keys.push(idempotencyKey);
      return toolResult({ isError: true, abandoned: true });
    };
    const script = [calls(pay(40)), calls(pay(40)), calls(pay(40)), calls(pay(50)), 'Done'];
    const { agent } = await start(script, {
      tools: [payTool({ needsApproval: false, execute })],
      workflow: cappedAt100,
    });
    const [id] = idsIn(await agent.prompt('Go'));
    await expect(agent.approve(id, { args: { amount: 70 } })).rejects.toThrow(/At most 100/);
    await agent.approve(id, { args: { amount: 50 } });
    await agent.approve(idsIn(await agent.waitForIdle())[0]);
    await agent.approve(idsIn(await agent.waitForIdle())[0]);
    await agent.waitForIdle();
    expect(keys[1]).not.toBe(keys[0]);
    expect(keys.slice(2)).toEqual(keys.slice(0, 2));
    expect((await agent.state).workflow.context.paid).toBe(90);
  });

  test("a nested agent's request names its own call, and its own rules judge an edit", async () => {
    const tool = payTool();
    const model = scriptedModel([calls(pay(80, 'inner')), 'Paid']);
    const clerk = agentTool({ name: 'clerk', description: 'Pays', model, tools: [tool], workflow: cappedAt100 });
    const ask = calls({ name: 'clerk', arguments: { prompt: 'Pay' } });
    const { agent } = await start([ask, 'Done'], { tools: [clerk] });
    const [request] = (await agent.prompt('Go')).pendingApprovals;
    expect(request).toMatchObject({ toolCallId: 'clerk', childToolCallId: 'inner', toolName: 'pay' });
    await expect(agent.approve(request.approvalId, { args: { amount: 101 } })).rejects.toThrow(/At most 100/);
    expect(await agent.approve(request.approvalId, { args: { amount: 50 }, by: 'ada' })).toBe('accepted');
    expect((await agent.waitForIdle()).text).toBe('Done');
    expect(tool.runs).toEqual([{ amount: 50 }]);
    expect(textOf(model.requests[1].messages.at(-1))).toMatch(/edited.*"amount":50/);
  });

  test("a running tool's request can be edited only if the tool checks the edit", async () => {
    const execute = async (_args, { requestApproval }) => {
      const request = { toolName: 'pay', args: { amount: 80 } };
      return [await requestApproval(request), await requestApproval({ ...request, checkEdit: parameters.parse })];
    };
    const { agent, seen } = await start([calls('desk'), 'Done'], { tools: [spyTool('desk', { execute })] });
    const [first] = idsIn(await agent.prompt('Go'));
    await expect(agent.approve(first, { args: { amount: 1 } })).rejects.toThrow(/no checkEdit/);
    await agent.approve(first);
    const { approvalId } = await seen.until('approval_request', 2);
    await expect(agent.approve(approvalId, { args: { amount: 'x' } })).rejects.toThrow(/expected number/);
    await agent.approve(approvalId, { args: { amount: 1, extra: 2 } });
    const [result] = resultsIn((await agent.waitForIdle()).messages);
    expect(JSON.parse(textOf(result)).map(({ args }) => args)).toEqual([undefined, { amount: 1 }]);
  });
}
