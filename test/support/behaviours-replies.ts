// Control over one reply: toolChoice, the guardrail afterReply, and events that need no state beside them.
// Registered by behaviours.ts.

import { ModelError, textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import type { Start } from './behaviours.ts';
import { calls, deferred, fail, heldTool, never, spyTool } from './script.ts';

const busy = () => new ModelError('overloaded', 'Busy');
const secretCall = { text: ['The ', 'SECRET'], thinking: 'Hm', toolCalls: [{ name: 'a', arguments: { x: 1 } }] };

export function replyBehaviours(start: Start): void {
  test('toolChoice holds for every attempt at the first reply, and for no later one', async () => {
    const { agent, model } = await start([busy(), calls('a'), 'Done', 'Again'], { tools: [spyTool('a')] });
    await agent.prompt('Go', { toolChoice: { name: 'a' } });
    await agent.prompt('More');
    expect(model.requests.map(({ toolChoice }) => toolChoice)).toEqual([
      { name: 'a' },
      { name: 'a' },
      undefined,
      undefined,
    ]);
  });

  test("a call that the first reply makes despite toolChoice 'none' is refused, and a later one runs", async () => {
    const tool = spyTool('a', { needsApproval: ({ n }) => n === 1 });
    const script = [1, 2].map((n) => calls({ name: 'a', id: `c${n}`, arguments: { n } }));
    const { agent, seen } = await start([busy(), ...script, 'Done'], { tools: [tool] });
    const result = await agent.prompt('Go', { toolChoice: 'none' });
    await seen.until('agent_end');
    expect([result.text, tool.runs]).toEqual(['Done', [{ n: 2 }]]);
    expect(seen.named('tool_execution_end').map(({ refusal }) => refusal)).toEqual(['toolChoice', undefined]);
  });

  test.each(['any', { name: 1 }, { name: 'missing' }, 'required'])(
    'toolChoice %j is refused without a request',
    async (toolChoice) => {
      const { agent, model } = await start([], { onError: () => {} });
      await expect(agent.prompt('Go', { toolChoice })).rejects.toThrow(/toolChoice/);
      expect(model.requests).toEqual([]);
    },
  );

  test("afterReply's text is all that listeners, the history and the result see, and the calls run", async () => {
    const tool = spyTool('a');
    const afterReply = ({ message }) => ({ text: textOf(message).replace('SECRET', '***') });
    const { agent, seen } = await start([secretCall, 'No SECRET'], { tools: [tool], afterReply });
    const result = await agent.prompt('Go');
    await seen.until('agent_end');
    expect([result.text, tool.runs]).toEqual(['No ***', [{ x: 1 }]]);
    expect(JSON.stringify([seen.events, result, (await agent.state).messages])).not.toContain('SECRET');
    const texts = seen.named('message_update').filter(({ delta }) => delta.type === 'text');
    expect(texts.map(({ delta }) => delta.text)).toEqual(['The ***', 'No ***']);
  });

  test.each([
    ['blocks', () => ({ block: true, reason: 'Not here.' }), 'Not here.'],
    ['throws', ({ message }) => fail(new Error(textOf(message))), expect.stringContaining('afterReply failed')],
    ['misspells its answer', () => ({ blocked: true }), expect.stringContaining('afterReply failed')],
  ])('a reply that afterReply %s is seen by nobody, runs nothing and is paid for', async (_, afterReply, refusal) => {
    const tool = spyTool('a');
    const { agent, seen } = await start([{ ...secretCall, usage: { output: 9 } }], {
      tools: [tool],
      afterReply,
      onError: () => {},
    });
    const result = await agent.prompt('Go');
    await seen.until('agent_end');
    expect(result).toMatchObject({ reason: 'refused', refusal, partialText: '', usage: { total: 9 } });
    expect(JSON.stringify([seen.events, result, (await agent.state).messages])).not.toMatch(/SECRET|Hm|toolCall/);
    expect(tool.runs).toEqual([]);
  });

  test('with afterReply, nothing is kept of a reply that fails or is aborted', async () => {
    const asked = deferred();
    const script = [{ text: 'SECRET', error: new ModelError('quota', 'None') }, 'SECRET'];
    const { agent, seen } = await start(script, { afterReply: () => (asked.resolve(), never()), onError: () => {} });
    const failed = await agent.prompt('Go').catch((error) => error.result);
    const running = agent.continue();
    await asked.promise;
    const { streamingMessage } = await agent.state;
    await agent.abort();
    const aborted = await running;
    expect([failed.reason, aborted.reason]).toEqual(['error', 'aborted']);
    expect(JSON.stringify([seen.events, failed, aborted, streamingMessage])).not.toContain('SECRET');
  });

  test("an event marks a call's real start, after its approval, and a refused call has none", async () => {
    const tools = [spyTool('a', { needsApproval: true })];
    const { agent, seen } = await start([calls({ name: 'a', arguments: { x: 1 } }, 'missing'), 'Done'], {
      tools,
      onApproval: () => true,
    });
    await agent.prompt('Go');
    await seen.until('agent_end');
    expect(seen.named('tool_run_start')).toMatchObject([{ toolCallId: 'a', toolName: 'a', args: { x: 1 } }]);
    const order = seen.events.filter((event) => event.toolCallId === 'a').map(({ type }) => type);
    expect(order.slice(-4)).toEqual(['approval_request', 'approval_end', 'tool_run_start', 'tool_execution_end']);
  });

  test('a retry says when it is the switch to the fallback', async () => {
    const fallbackModel = scriptedModel([busy(), 'Done']);
    const { agent, seen } = await start([busy(), busy()], { fallbackModel, retry: { attempts: 2, baseDelayMs: 0 } });
    await agent.prompt('Go');
    await seen.until('agent_end');
    expect(seen.named('retry').map(({ fallback, switched }) => [fallback, switched])).toEqual([
      [false, false],
      [true, true],
      [true, false],
    ]);
  });

  test('a stop says whether the hook or stop() caused it', async () => {
    const tool = heldTool('a');
    const shouldStopAfterTurn = ({ message }) => textOf(message) === 'Enough';
    const { agent, seen } = await start(['Enough', calls('a')], { tools: [tool], shouldStopAfterTurn });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'stopped', stoppedBy: 'hook' });
    const running = agent.prompt('Again');
    await tool.started;
    await agent.stop();
    tool.finish();
    expect(await running).toMatchObject({ reason: 'stopped', stoppedBy: 'stop' });
    expect(await seen.until('agent_end', 2)).toMatchObject({ stoppedBy: 'stop' });
  });
}
