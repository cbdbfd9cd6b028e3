// Tools without `execute`, whose results come through `respond`. Registered by behaviours.ts.

import { textOf, tool, toolResult } from 'loopchart';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Lacks, Start } from './behaviours.ts';
import { cappedAt100 } from './people-scenario.ts';
import { calls, never, resultsIn, spyTool } from './script.ts';

const askTool = (more = {}) =>
  tool({
    name: 'ask',
    description: 'Ask the user',
    parameters: z.object({ about: z.string().default('it') }),
    ...more,
  });
const ask = (id: string) => ({ id, name: 'ask', arguments: {} });

export function resultBehaviours(start: Start, lacks: Lacks): void {
  test('suspends once its siblings are done, also with onApproval and one slot, and takes one response', async () => {
    const look = spyTool('look');
    const { agent, seen } = await start([calls('ask', 'look'), 'Done'], {
      tools: [askTool(), look],
      maxConcurrentTools: 1,
      onApproval: () => true,
    });
    const pendingResults = [{ toolCallId: 'ask', toolName: 'ask', args: { about: 'it' } }];
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'suspended', pendingApprovals: [], pendingResults });
    expect(await agent.state).toMatchObject({ status: 'awaiting-result', pendingResults });
    expect(look.runs).toHaveLength(1);
    await expect(agent.prompt('More')).rejects.toThrow(/waits for respond/);
    expect([await agent.respond('look', 1), await agent.respond('none', 1)]).toEqual(['unknown', 'unknown']);
    const outcomes = await Promise.all([agent.respond('ask', 'Blue', { by: 'ada' }), agent.respond('ask', 'Red')]);
    expect(outcomes).toEqual(['accepted', 'duplicate']);
    expect((await agent.state).pendingResults).toEqual([]);
    expect(resultsIn((await agent.waitForIdle()).messages).map(textOf)).toEqual(['Blue', 'look ran']);
    expect(await agent.respond('ask', 'Late')).toBe('duplicate');
    expect(seen.events.filter(({ type }) => type.startsWith('result_'))).toMatchObject([
      { type: 'result_request', ...pendingResults[0] },
      { type: 'result_end', how: 'responded', by: 'ada' },
    ]);
  });

  test('holds a value to resultSchema, and passes it through afterToolCall to the workflow', async () => {
    const resultSchema = z.object({ ok: z.boolean(), card: z.string().default('1234') });
    const pay = tool({ name: 'pay', description: 'Pay', needsApproval: true, resultSchema });
    const { agent } = await start([calls({ name: 'pay', arguments: { amount: 80 } }), 'Done'], {
      tools: [pay],
      workflow: cappedAt100,
      afterToolCall: ({ result }) => ({ content: textOf(result).replace('1234', '****') }),
    });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    expect(await agent.respond('pay', { ok: true })).toBe('unknown');
    await agent.approve(approvalId, { args: { amount: 50 } });
    expect((await agent.waitForIdle()).pendingResults).toMatchObject([{ args: { amount: 50 } }]);
    for (const value of [{ ok: 3 }, undefined])
      await expect(agent.respond('pay', value)).rejects.toMatchObject({ code: 'invalid_result' });
    expect(await agent.respond('pay', { ok: true })).toBe('accepted');
    await agent.waitForIdle();
    expect((await agent.state).workflow.context).toEqual({ paid: 50, results: [{ ok: true, card: '****' }] });
  });

  test('the first of two responses wins, also if afterToolCall is slower with it', async () => {
    const heard: string[] = [];
    const { agent } = await start([calls('ask'), 'Done'], {
      tools: [askTool()],
      async afterToolCall({ result }) {
        heard.push(textOf(result));
        if (textOf(result) === 'Blue') await new Promise((resolve) => setImmediate(resolve));
      },
    });
    await agent.prompt('Go');
    const outcomes = await Promise.all([agent.respond('ask', 'Blue'), agent.respond('ask', 'Red')]);
    expect(resultsIn((await agent.waitForIdle()).messages).map(textOf)).toEqual(['Blue']);
    expect([outcomes, heard]).toEqual([['accepted', 'duplicate'], ['Blue']]);
  });

  test('takes an error, but reads no control from plain data', async () => {
    const { agent } = await start([calls(ask('a'), ask('b')), 'Done'], {
      tools: [askTool({ resultSchema: z.looseObject({}) })],
      toolExecution: 'sequential',
    });
    expect((await agent.prompt('Go')).pendingResults).toMatchObject([{ toolCallId: 'a' }]);
    await agent.respond('a', 'No camera.', { isError: true });
    expect((await agent.waitForIdle()).pendingResults).toMatchObject([{ toolCallId: 'b' }]);
    await agent.respond('b', { isError: true });
    expect(resultsIn((await agent.waitForIdle()).messages)).toMatchObject([
      { isError: true, content: [{ text: 'No camera.' }] },
      { isError: false, content: [{ text: '{"isError":true}' }] },
    ]);
  });

  test('a listener can respond, and then the run never suspends', async () => {
    const { agent } = await start([calls(ask('a'), ask('b')), 'Done'], { tools: [askTool()] });
    await agent.subscribe((event) => {
      if (event.type === 'result_request') void agent.respond(event.toolCallId, 'Yes');
    });
    expect((await agent.prompt('Go')).text).toBe('Done');
  });

  test('a deadline that passes is an unknown outcome, also while a listener waits for the person', async () => {
    const { agent, seen } = await start([calls('ask'), 'Done'], { tools: [askTool({ timeoutMs: 30 })] });
    await agent.subscribe((event) => (event.type === 'result_request' ? never() : undefined));
    await agent.prompt('Go');
    await seen.until('agent_end');
    expect(seen.named('result_request')[0].deadline).toBeLessThanOrEqual(Date.now() + 1);
    expect(seen.named('result_end')).toMatchObject([{ how: 'timedOut' }]);
    expect(seen.named('tool_execution_end')).toMatchObject([{ isError: true, abandoned: true }]);
    expect(await agent.respond('ask', 'Late')).toBe('duplicate');
  });

  test('abort() ends the wait', async () => {
    const { agent } = await start([calls('ask')], { tools: [askTool()] });
    await agent.prompt('Go');
    await agent.abort();
    const { reason, messages } = await agent.waitForIdle();
    expect([reason, resultsIn(messages)[0].outcome]).toEqual(['aborted', 'unknown']);
    expect((await agent.state).pendingResults).toEqual([]);
    expect(await agent.respond('ask', 'Late')).toBe('duplicate');
  });

  if (lacks.toolResult) return;
  test('takes a toolResult, and holds its details to resultSchema', async () => {
    const { agent } = await start([calls('ask')], {
      tools: [askTool({ resultSchema: z.object({ width: z.number() }) })],
    });
    await agent.prompt('Go');
    await expect(agent.respond('ask', toolResult({ content: 'A cat.' }))).rejects.toThrow(/resultSchema/);
    await agent.respond('ask', toolResult({ content: 'A cat.', details: { width: 3 }, terminate: true }));
    const { reason, messages } = await agent.waitForIdle();
    expect([reason, resultsIn(messages)[0].details]).toEqual(['terminated', { width: 3 }]);
  });
}
