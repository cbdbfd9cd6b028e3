// An edit or a response whose hook hangs, on an Agent and on a stored conversation with two handles.

import { Agent, tool } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { calls, deferred, never, spyTool } from '../support/script.ts';

async function inMemory(options) {
  const agent = new Agent(options);
  return [agent, agent];
}

function stored(options) {
  const store = memoryStore();
  return Promise.all([1, 2].map(() => openConversation({ store, id: 'c', ...options })));
}

describe.each([inMemory, stored])('%o', (open) => {
  test('abortCall ends a respond that hangs in afterToolCall', async () => {
    const entered = deferred<AbortSignal>();
    const [first, second] = await open({
      model: scriptedModel([calls('ask'), 'Done']),
      tools: [tool({ name: 'ask', description: 'Ask' })],
      afterToolCall: ({ signal }) => (entered.resolve(signal), never()),
    });
    await first.prompt('Go');
    const responding = second.respond('ask', 'Blue');
    const signal = await entered.promise;
    expect([await second.abortCall('ask'), await responding]).toEqual(['accepted', 'duplicate']);
    expect([(await second.waitForIdle()).text, signal.aborted]).toEqual(['Done', true]);
    expect(await second.abortCall(undefined)).toBe('unknown');
  });

  test('deny ends an edit that hangs in beforeToolCall', async () => {
    const entered = deferred();
    const [first, second] = await open({
      model: scriptedModel([calls('pay'), 'Done']),
      tools: [spyTool('pay', { needsApproval: true })],
      beforeToolCall: ({ args }) => args.amount && (entered.resolve(), never()),
    });
    const [{ approvalId }] = (await first.prompt('Go')).pendingApprovals;
    const approving = second.approve(approvalId, { args: { amount: 5 } });
    await entered.promise;
    expect([await second.deny(approvalId), await approving]).toEqual(['accepted', 'duplicate']);
    expect((await second.waitForIdle()).text).toBe('Done');
  });
});

test('close() gives up a response that hangs in afterToolCall, and the call waits on', async () => {
  const entered = deferred();
  const [first, second] = await stored({
    model: scriptedModel([calls('ask')]),
    tools: [tool({ name: 'ask', description: 'Ask' })],
    afterToolCall: () => (entered.resolve(), never()),
  });
  await first.prompt('Go');
  const responding = second.respond('ask', 'Blue').catch((error) => error);
  await entered.promise;
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  await Promise.all([second.close(), vi.advanceTimersByTimeAsync(1_000)]);
  expect(await responding).toMatchObject({ code: 'closed' });
  expect(second.state.pendingResults).toHaveLength(1);
});
