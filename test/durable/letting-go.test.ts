// A handle that lets go of its run, because it is closed or its store fails.

import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { call, desk, gate, never, texts } from './desk.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Lets the time pass for which a failing store is tried. */
async function patiently(promise) {
  await Promise.allSettled([promise, vi.advanceTimersByTimeAsync(16_000)]);
  return promise;
}

describe('close', () => {
  test('keeps the result of a tool that finishes in the grace period, and starts nothing more', async () => {
    const d = desk([[call('pay')]]);
    const paying = gate();
    const first = await d.open({ tools: [d.tool('pay', { execute: () => paying.promise })] });
    const result = first.prompt('Go.');
    await vi.advanceTimersByTimeAsync(1);
    const closed = first.close();
    await vi.advanceTimersByTimeAsync(500);
    paying.open('paid');
    await closed;
    expect(await result).toMatchObject({ reason: 'suspended' });
    expect(d.model.requests).toHaveLength(1);
    const agent = await d.open({ tools: [d.tool('pay')] });
    await agent.continue();
    expect([texts(agent)[2], d.runs.length, d.errors]).toEqual(['paid', 1, []]);
  });

  test('signals a tool that does not, and frees the run at once', async () => {
    const d = desk([[call('pay')]]);
    let signal;
    const first = await d.open({
      tools: [d.tool('pay', { execute: (_, context) => (({ signal } = context), never()) })],
    });
    void first.prompt('Go.');
    await vi.advanceTimersByTimeAsync(1);
    await Promise.all([first.close(), vi.advanceTimersByTimeAsync(1001)]);
    expect([signal.aborted, (await d.open()).state.status, vi.getTimerCount()]).toEqual([true, 'interrupted', 1]);
  });
});

describe('a store that fails', () => {
  const failing = (d, when, { lands = false } = {}) => ({
    ...d.store,
    async append(id, append) {
      if (!when(append.data ?? '')) return d.store.append(id, append);
      if (lands) await d.store.append(id, append);
      throw new Error('No space left on device');
    },
  });

  test('stops the run before the tool starts, and the run can be resumed', async () => {
    const d = desk([[call('pay')]]);
    let full = true;
    const agent = await d.open({
      tools: [d.tool('pay')],
      store: failing(d, (data) => full && data.includes('tool_start')),
    });
    expect(await patiently(agent.prompt('Go.').catch((error) => error))).toMatchObject({
      code: 'commit_failed',
      message: expect.stringContaining('No space left'),
    });
    await agent.waitForIdle();
    expect([d.runs, agent.state.status, texts(agent)]).toEqual([[], 'interrupted', ['Go.', '']]);
    full = false;
    expect(await patiently(agent.continue())).toMatchObject({ reason: 'completed' });
    expect(d.runs).toHaveLength(1);
  });

  test('acknowledges neither input nor a decision', async () => {
    const d = desk([[call('pay')]]);
    const agent = await d.open({
      tools: [d.tool('pay', { needsApproval: true })],
      store: failing(d, (data) => /"queued"|approval_decision/.test(data)),
    });
    const { pendingApprovals } = await agent.prompt('Go.');
    const ticket = agent.steer('S');
    await expect(patiently(ticket.accepted)).rejects.toThrow('No space left');
    await expect(patiently(agent.approve(pendingApprovals[0].approvalId))).rejects.toThrow('No space left');
    await agent.waitForIdle();
    expect([await ticket.delivered, d.runs]).toEqual([false, []]);
    expect(agent.state).toMatchObject({ queued: [], pendingApprovals });
  });

  test('goes on when only the answer to a write was lost', async () => {
    const d = desk([[call('pay')]]);
    const agent = await d.open({ tools: [d.tool('pay')], store: failing(d, Boolean, { lands: true }) });
    expect(await patiently(agent.prompt('Go.'))).toMatchObject({ reason: 'completed' });
    expect(texts(await d.open())).toEqual(['Go.', '', 'pay ok', 'Done.']);
  });
});

describe('a tool that is still running when its run is let go', () => {
  const slowPayment = (d, paying) =>
    d.tool('pay', { execute: () => paying.promise, reconcile: () => ({ outcome: 'not-run' }) });

  test('by close() does not run again, though reconcile sees nothing of it yet', async () => {
    const d = desk([[call('pay')]]);
    const tools = [slowPayment(d, gate())];
    const first = await d.open({ tools });
    void first.prompt('Go.');
    await vi.advanceTimersByTimeAsync(1);
    await Promise.all([first.close(), vi.advanceTimersByTimeAsync(1001)]);
    const agent = await d.open({ tools });
    await agent.continue();
    expect([d.runs.length, texts(agent)[2]]).toEqual([1, expect.stringMatching(/^Outcome unknown/)]);
  });

  test("by the failed write of a sibling's result does not either", async () => {
    const d = desk([[call('pay'), call('look')]]);
    let full = true;
    const append = (id, write) =>
      full && /tool_(result|adrift)/.test(write.data) ? Promise.reject(new Error('Full')) : d.store.append(id, write);
    const agent = await d.open({ tools: [slowPayment(d, gate()), d.tool('look')], store: { ...d.store, append } });
    await expect(patiently(agent.prompt('Go.'))).rejects.toThrow('Full');
    full = false;
    await patiently(agent.continue());
    expect(d.runs.map(({ name }) => name)).toEqual(['pay', 'look']);
  });

  test('keeps its result if close() is given all the time it needs', async () => {
    const d = desk([[call('pay')]]);
    const paying = gate();
    const first = await d.open({ tools: [slowPayment(d, paying)] });
    void first.prompt('Go.');
    await vi.advanceTimersByTimeAsync(1);
    await expect(first.close({ graceMs: -1 })).rejects.toThrow(/graceMs/);
    const closed = first.close({ graceMs: Infinity });
    await vi.advanceTimersByTimeAsync(5000);
    paying.open('paid');
    await closed;
    expect(JSON.stringify(await d.log())).toContain('paid');
  });

  test('takes its own approval with it', async () => {
    const d = desk([[call('pay')]]);
    const tools = [
      d.tool('pay', { execute: (_, { requestApproval }) => requestApproval({ toolName: 'wire', args: {} }) }),
    ];
    const first = await d.open({ tools });
    const { pendingApprovals } = await first.prompt('Go.');
    await first.close();
    const agent = await d.open({ tools });
    expect(await agent.approve(pendingApprovals[0].approvalId)).toBe('unknown');
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed' });
  });
});

test.each([
  ['closed', (agent) => agent.close()],
  ['deleted', (_, d) => d.store.delete('chat')],
])('nobody is left waiting on a conversation that is %s', async (word, end) => {
  const d = desk([]);
  const agent = await d.open();
  const ticket = agent.steer('S', { wake: false });
  await ticket.accepted;
  const next = agent.events().next();
  await end(agent, d);
  await vi.advanceTimersByTimeAsync(500);
  await expect(ticket.delivered).rejects.toThrow(word);
  expect([await next, await agent.waitForIdle()]).toEqual([{ done: true, value: undefined }, undefined]);
});
