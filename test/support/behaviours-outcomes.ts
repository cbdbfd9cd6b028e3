// What a call's end says of it, and the guard that an unknown outcome leaves. Registered by behaviours.ts.

import { toolResult } from 'loopchart';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Start } from './behaviours.ts';
import { calls, fail, heldTool, never, resultsIn, spyTool } from './script.ts';

const charge = (amount: unknown) => calls({ name: 'charge', arguments: { amount } });
const parameters = z.object({ amount: z.number(), currency: z.string().default('EUR') });

export function outcomeBehaviours(start: Start): void {
  test('says whether a call was refused or abandoned, whatever the words of its result', async () => {
    const tools = [
      spyTool('fine'),
      spyTool('fails', { execute: () => fail() }),
      spyTool('slow', { timeoutMs: 10, execute: never }),
      spyTool('strict', { parameters }),
      spyTool('blocked'),
      spyTool('denied', { needsApproval: true }),
    ];
    const { agent, seen } = await start([calls(...tools.map(({ name }) => name), 'missing'), 'Done'], {
      tools,
      limits: { toolResultChars: 3 },
      beforeToolCall: ({ toolCall }) => ({ block: toolCall.name === 'blocked' }),
      onApproval: () => false,
    });
    await agent.prompt('Go');
    const ends = seen
      .named('tool_execution_end')
      .map((end) => [end.toolName, [end.refused, end.abandoned, end.refusal]]);
    expect(Object.fromEntries(ends)).toEqual({
      fine: [false, false, undefined],
      fails: [false, false, undefined],
      slow: [false, true, undefined],
      strict: [true, false, 'invalidArguments'],
      blocked: [true, false, 'blocked'],
      denied: [true, false, 'denied'],
      missing: [true, false, 'unknownTool'],
    });
  });

  test('a result keeps whether its call started, and the arguments that ran if they differ', async () => {
    const tools = [spyTool('charge', { parameters })];
    const exact = calls({ name: 'charge', arguments: { amount: 1, currency: 'NOK' } });
    const { agent } = await start([charge('5'), exact, charge('many'), 'Done'], { tools });
    const results = resultsIn((await agent.prompt('Go')).messages);
    expect(results.map(({ started, executedArgs }) => [started, executedArgs])).toEqual([
      [true, { amount: 5, currency: 'EUR' }],
      [true, undefined],
      [false, undefined],
    ]);
  });

  test.each(['ignores its signal', 'throws on its signal'])(
    'rule 18: an aborted call that %s guards later runs, also after a reset, until its repeat is approved',
    async (how) => {
      const held = heldTool('held');
      const keys: string[] = [];
      const execute = (args, context) =>
        keys.push(context.idempotencyKey) > 1 ? 'Charged' : held.execute(args, context);
      const script = [charge(5), charge('5'), 'Denied', charge(5), 'Charged', charge(5), 'Charged anew'];
      const { agent } = await start(script, {
        tools: [spyTool('charge', { parameters, execute })],
        timeouts: { abortGraceMs: 10 },
      });
      const running = agent.prompt('Go');
      const { signal } = await held.started;
      if (how === 'throws on its signal') signal.addEventListener('abort', () => held.crash(signal.reason));
      await agent.abort();
      await running;

      await agent.deny((await agent.prompt('Again')).pendingApprovals[0].approvalId);
      await agent.waitForIdle();
      await agent.reset();
      await agent.approve((await agent.prompt('And again')).pendingApprovals[0].approvalId);
      await agent.waitForIdle();
      expect(keys).toEqual([keys[0], keys[0]]);
      expect((await agent.prompt('A new order')).text).toBe('Charged anew');
      expect(keys[2]).not.toBe(keys[0]);
    },
  );

  test('rule 18: a repeat that is lost too leaves the guard in place', async () => {
    const tool = spyTool('charge', { execute: () => toolResult({ isError: true, abandoned: true }) });
    const { agent, seen } = await start([charge(1), charge(1), charge(1), 'Done'], {
      tools: [tool],
      onApproval: () => true,
    });
    await agent.prompt('Go');
    expect(seen.named('approval_request')).toHaveLength(2);
  });
}
