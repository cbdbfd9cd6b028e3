// How runs end: results, limits, retries, typed output and abort. Registered by behaviours.ts.

import { ModelError, textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Start } from './behaviours.ts';
import { assertEventOrder, assertPaired } from './contract.ts';
import { calls, deferred, heldTool, lines, never, resultsIn, spyTool } from './script.ts';

const overloaded = () => new ModelError('overloaded', 'Overloaded');

export function endingBehaviours(start: Start): void {
  test('rule 9: abort keeps finished results, answers every call, and starts nothing more', async () => {
    const [slow, quick] = [heldTool('slow'), spyTool('quick')];
    const { agent, model, seen } = await start([calls('slow', 'quick'), 'Again'], {
      tools: [slow, quick],
      timeouts: { abortGraceMs: 0 },
    });
    const run = agent.prompt('Go');
    const { signal } = await slow.started;
    const signalled = new Promise((resolve) => signal.addEventListener('abort', resolve));
    await seen.until('tool_execution_end quick');
    await agent.abort();
    const result = await run;
    await signalled;
    expect(result.reason).toBe('aborted');
    expect(resultsIn(result.messages).map(textOf)).toEqual([
      expect.stringMatching(/aborted.*may still be running/),
      'quick ran',
    ]);
    expect(model.requests).toHaveLength(1);
    await seen.until('agent_end');
    assertEventOrder(seen.events);
    expect((await agent.prompt('Next')).text).toBe('Again');
  });

  test('rule 9: abort signals the model and keeps the text so far', async () => {
    const signalled = deferred();
    const model = {
      provider: 'test',
      id: 'endless',
      stream({ signal }, reply) {
        signal.addEventListener('abort', () => signalled.resolve());
        reply.text('So far');
        return never();
      },
    };
    const { agent, seen } = await start([], { model });
    const run = agent.prompt('Go');
    await seen.until('message_update');
    await agent.abort();
    const result = await run;
    await signalled.promise;
    expect(result).toMatchObject({ reason: 'aborted', partialText: 'So far' });
    expect(result.messages.at(-1)).toMatchObject({ role: 'assistant', stopReason: 'aborted' });
  });

  test('rule 9: abort and stop do nothing to an idle agent or its next run', async () => {
    const { agent } = await start([calls('a'), 'Done'], { tools: [spyTool('a')] });
    await agent.abort();
    await agent.stop();
    expect((await agent.prompt('Go')).reason).toBe('completed');
  });

  test('rule 12: a refusal has only partial text, and runs none of its calls', async () => {
    const a = spyTool('a');
    const { agent } = await start([{ text: 'No', ...calls('a'), stopReason: 'refusal' }], { tools: [a] });
    const result = await agent.prompt('Go');
    expect([result.reason, result.partialText, result.text]).toEqual(['refused', 'No', undefined]);
    expect(a.runs).toEqual([]);
    assertPaired(result.messages);
  });

  test('rule 12: a failure rejects with its code and result, and continue() tries again', async () => {
    const { agent, model, seen } = await start([{ text: 'Hal', error: new ModelError('quota', 'No credit') }, 'Whole']);
    const error = await agent.prompt('Go').catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'RunError', code: 'quota', result: { reason: 'error', partialText: 'Hal' } });
    expect(error.result.text).toBeUndefined();
    await seen.until('agent_end');
    expect((await agent.state).errorMessage).toBe('No credit');
    expect((await agent.continue()).text).toBe('Whole');
    expect(lines(model.requests[1].messages)).toEqual(['user: Go']);
  });

  test('continue() says so when there is nothing to continue', async () => {
    const { agent } = await start(['Done']);
    await agent.prompt('Go');
    await expect(agent.continue()).rejects.toThrow(/nothing to continue/);
  });

  test('tells shouldStopAfterTurn the turn and both usages, and ends as stopped', async () => {
    const turns: unknown[] = [];
    const { agent } = await start(() => ({ text: 'More', ...calls('a'), usage: { input: 10, output: 1 } }), {
      tools: [spyTool('a')],
      shouldStopAfterTurn({ turn, message, toolResults, usage, messages }) {
        turns.push([turn, message.usage.total, usage.total, toolResults.length, messages.length]);
        return turn === 2;
      },
    });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'stopped', partialText: 'More' });
    expect(turns).toEqual([
      [1, 11, 11, 1, 3],
      [2, 11, 22, 1, 5],
    ]);
  });

  test.each([
    ['turns', 3, 3],
    ['tokens', 25, 3],
    ['repeatedCalls', 2, 2],
  ])('ends an endless run at limits.%s, and counts afresh in the next', async (limit, value, runs) => {
    const a = spyTool('a');
    const script = () => ({ ...calls('a'), usage: { input: 10 } });
    const { agent } = await start(script, { tools: [a], limits: { [limit]: value } });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'limit', limit });
    expect(a.runs).toHaveLength(runs);
    expect(await agent.continue()).toMatchObject({ reason: 'limit', limit });
    expect(a.runs).toHaveLength(2 * runs);
  });

  test('rule 14: retry closes a failed attempt, whose text is dropped', async () => {
    const a = spyTool('a');
    const { agent, seen } = await start([calls('a'), { text: 'Hal', error: overloaded() }, 'Whole'], { tools: [a] });
    const result = await agent.prompt('Go');
    await seen.until('agent_end');
    expect(lines(result.messages).slice(2)).toEqual(['toolResult: a ran', 'assistant: Whole']);
    expect(seen.labels().slice(-7, -2)).toEqual([
      'turn_start',
      'message_start assistant',
      'retry',
      'message_start assistant',
      'message_end assistant',
    ]);
    expect(seen.named('retry')).toMatchObject([{ attempt: 2, error: { code: 'overloaded' } }]);
    expect(a.runs).toHaveLength(1);
  });

  test('rule 14: makes four attempts, the first included', async () => {
    const { agent, model } = await start(overloaded);
    await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'overloaded' });
    expect(model.requests).toHaveLength(4);
  });

  test('hands the rest of a run to the fallback model when the attempts are spent', async () => {
    const fallbackModel = scriptedModel([calls('a'), 'From the fallback']);
    const { agent, model } = await start([overloaded(), overloaded(), 'Back'], {
      fallbackModel,
      tools: [spyTool('a')],
      retry: { attempts: 2, baseDelayMs: 0 },
    });
    expect((await agent.prompt('Go')).text).toBe('From the fallback');
    expect(model.requests).toHaveLength(2);
    expect((await agent.prompt('Again')).text).toBe('Back');
  });

  test('lets onOverflow shrink the request, and keeps the history whole', async () => {
    const { agent, model } = await start(['Old answer', new ModelError('context_overflow', 'Too long'), 'Done'], {
      onOverflow: ({ messages }) => messages.slice(-1),
    });
    await agent.prompt('Old');
    expect((await agent.prompt('New')).text).toBe('Done');
    expect(model.requests.slice(1).map(({ messages }) => messages.length)).toEqual([3, 1]);
  });

  test('gives a validated output, after a correction that names the field', async () => {
    const { agent, model } = await start(['{"count":"many"}', '{"count":3}']);
    const result = await agent.prompt('Count', { output: z.object({ count: z.number() }) });
    expect(result).toMatchObject({ reason: 'completed', output: { count: 3 } });
    expect(model.requests[0].systemPrompt).toContain('"count"');
    expect(textOf(model.requests[1].messages.at(-1))).toContain('count');
  });

  test('fails with invalid_output when the corrections are spent', async () => {
    const { agent, model } = await start(() => 'Three');
    const run = agent.prompt('Count', { output: z.object({ count: z.number() }) });
    await expect(run).rejects.toMatchObject({ code: 'invalid_output', result: { partialText: 'Three' } });
    expect(model.requests).toHaveLength(3);
  });
}
