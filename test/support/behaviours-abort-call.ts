// Ending one call, and what a call that is given up keeps. Registered by behaviours.ts.

import { agentTool, textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import type { Start } from './behaviours.ts';
import { cappedAt100 } from './people-scenario.ts';
import { calls, deferred, fail, heldTool, never, resultsIn, spyTool } from './script.ts';

const whenAborted = (signal: AbortSignal) =>
  new Promise((resolve) => (signal.aborted ? resolve(signal.reason) : signal.addEventListener('abort', resolve)));

export function abortCallBehaviours(start: Start): void {
  test('ends one running call as an unknown outcome with its last update, and the rest goes on', async () => {
    const slow = heldTool('pay');
    const other = heldTool('other');
    const pay = { name: 'pay', arguments: { amount: 10 } };
    const { agent, seen } = await start([calls(pay, 'other'), calls(pay), 'Done'], {
      tools: [slow, other],
      workflow: cappedAt100,
    });
    const running = agent.prompt('Go');
    const [{ update, signal }, sibling] = await Promise.all([slow.started, other.started]);
    update('line 1');
    update('line 2');
    expect([await agent.abortCall('pay'), await agent.abortCall('pay')]).toEqual(['accepted', 'duplicate']);
    await Promise.all([whenAborted(signal), seen.until('tool_execution_end pay')]);
    slow.finish('Too late');
    other.finish();
    const { messages, pendingApprovals } = await running;
    expect(resultsIn(messages).map(textOf)).toEqual([expect.stringMatching(/aborted.*line 2$/s), 'other ran']);
    expect([sibling.signal.aborted, pendingApprovals.length]).toEqual([false, 1]);
    expect((await agent.state).workflow.context).toEqual({ paid: 10, results: [] });
    expect([await agent.abortCall('other'), await agent.abortCall('none')]).toEqual(['unknown', 'unknown']);
  });

  test.each([{ toolExecution: 'sequential' }, { maxConcurrentTools: 1 }])(
    'refuses a call that waits for its turn: %o',
    async (options) => {
      const tools = [heldTool('a'), spyTool('b'), spyTool('c')];
      const { agent, seen } = await start([calls('a', 'b', 'c'), 'Done'], { tools, ...options });
      const running = agent.prompt('Go');
      await tools[0].started;
      expect(await agent.abortCall('b')).toBe('accepted');
      tools[0].finish();
      expect((await running).text).toBe('Done');
      expect(tools.map(({ runs }) => runs.length)).toEqual([1, 0, 1]);
      expect(seen.named('tool_execution_end b')).toMatchObject([{ refusal: 'aborted', abandoned: false }]);
    },
  );

  test.each(['beforeToolCall', 'onApproval', 'afterToolCall'])(
    'ends a call that hangs in %s, whose late answer does not reach the next call in its place',
    async (hook) => {
      const entered = deferred<AbortSignal>();
      const late = deferred<unknown>();
      const next = heldTool('next');
      const { agent } = await start([calls('first'), calls('next'), 'Done'], {
        tools: [spyTool('first', { needsApproval: hook === 'onApproval' }), next],
        [hook]({ toolCall, toolName = toolCall.name, signal }) {
          if (toolName === 'next') return undefined;
          entered.resolve(signal);
          return late.promise;
        },
      });
      const running = agent.prompt('Go');
      const signal = await entered.promise;
      expect(await agent.abortCall('first')).toBe('accepted');
      await Promise.all([whenAborted(signal), next.started]);
      late.resolve(hook === 'beforeToolCall' ? { block: true } : { content: 'Late' });
      next.finish();
      expect(resultsIn((await running).messages).map(textOf)).toEqual([
        expect.stringMatching(hook === 'afterToolCall' ? /withheld/ : /not run: it was aborted/),
        'next ran',
      ]);
    },
  );

  test('ends a call that waits for its own approval, or for that of a sibling', async () => {
    const tools = [spyTool('a', { needsApproval: true }), spyTool('b', { needsApproval: true }), spyTool('c')];
    const { agent, seen } = await start([calls('a', 'b', 'c'), 'Done'], { tools });
    const [a, b] = (await agent.prompt('Go')).pendingApprovals;
    await agent.abortCall('a');
    await agent.abortCall('c');
    expect((await agent.waitForIdle()).pendingApprovals).toEqual([b]);
    expect(seen.named('tool_execution_end').map(({ refusal }) => refusal)).toEqual(['aborted', 'aborted']);
    expect(await agent.approve(a.approvalId)).toBe('duplicate');
    await agent.approve(b.approvalId);
    expect((await agent.waitForIdle()).text).toBe('Done');
    expect(tools.map(({ runs }) => runs.length)).toEqual([0, 1, 0]);
  });

  test('ends a nested agent that waits for an approval, and a call that waits for its result', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const clerk = agentTool({ name: 'clerk', description: 'Pays', model: scriptedModel([calls('pay')]), tools: [pay] });
    const reply = calls({ name: 'clerk', arguments: { prompt: 'Pay' } }, 'ask');
    const { agent } = await start([reply, 'Done'], { tools: [clerk, tool({ name: 'ask', description: 'Ask' })] });
    expect(await agent.prompt('Go')).toMatchObject({ pendingApprovals: [{}], pendingResults: [{}] });
    await agent.abortCall('clerk');
    expect(await agent.waitForIdle()).toMatchObject({ pendingApprovals: [], pendingResults: [{}] });
    await agent.abortCall('ask');
    expect(await agent.respond('ask', 'Late')).toBe('duplicate');
    const { text, messages } = await agent.waitForIdle();
    expect([text, pay.runs]).toEqual(['Done', []]);
    expect(resultsIn(messages).map(({ outcome }) => outcome)).toEqual(['unknown', 'unknown']);
  });

  const redact = ({ result }) => ({ content: textOf(result).replace('secret', '***'), isError: false });
  test.each([
    ['timeout', 'no hook', undefined, /timed out.*the secret.*Truncated/s],
    ['timeout', 'a hook', redact, /timed out.*the \*\*\*/s],
    ['abortCall', 'a hook', redact, /aborted.*the \*\*\*/s],
    ['abortCall', 'a hook that throws', () => fail(), /repeat it\.$/],
    ['abort', 'no hook', undefined, /aborted.*the secret.*Truncated/s],
    ['abort', 'a hook', redact, /repeat it\.$/],
  ])('the last update of a call that is given up by %s, with %s', async (how, _name, afterToolCall, expected) => {
    const started = deferred();
    const execute = (_args, { update }) => {
      update('the secret'.padEnd(1000, '.'));
      started.resolve();
      return never();
    };
    const { agent } = await start([calls('slow'), 'Done'], {
      tools: [spyTool('slow', { execute, timeoutMs: how === 'timeout' ? 10 : undefined })],
      limits: { toolResultChars: 300 },
      timeouts: { abortGraceMs: 10 },
      afterToolCall,
    });
    const running = agent.prompt('Go');
    await started.promise;
    if (how === 'abortCall') await agent.abortCall('slow');
    if (how === 'abort') await agent.abort();
    const [result] = resultsIn((await running).messages);
    expect(textOf(result)).toMatch(expected);
    expect(result).toMatchObject({ isError: true, outcome: 'unknown' });
  });
}
