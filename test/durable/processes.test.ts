import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { mortal } from '../support/store-faults.ts';
import { call, desk, gate, never, texts } from './desk.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

/** One process is in the middle of a tool, and a second has the conversation open. */
async function twoProcesses(options = {}) {
  const d = desk([[call('pay')]]);
  const paying = gate();
  const tools = [d.tool('pay', { execute: () => paying.promise })];
  const owner = await d.open({ tools, ...(typeof options === 'function' ? options(d) : options) });
  const result = owner.prompt('Go.').catch((error) => error);
  await pass(1);
  return { d, owner, result, paying, other: await d.open({ tools }) };
}

test('the state says that another process has the run, for as long as it renews its lease', async () => {
  const { d, other, paying } = await twoProcesses();
  await pass(10_000);
  expect(other.state.status).toBe('running-elsewhere');
  await expect(other.prompt('Me too.')).rejects.toThrow(/running in another process/);
  await Promise.all([expect(other.continue()).rejects.toThrow(/running in another process/), pass(1000)]);

  const events = [];
  other.subscribe(({ type }) => events.push(type));
  paying.open('paid');
  const [result] = await Promise.all([other.waitForIdle(), pass(200)]);
  expect(result).toMatchObject({ reason: 'completed', text: 'Done.' });
  expect([other.state.status, texts(other), events.at(-1), d.runs.length]).toEqual([
    'idle',
    ['Go.', '', 'paid', 'Done.'],
    'agent_end',
    1,
  ]);
});

test('input from another process reaches the owner once', async () => {
  const { d, owner, other, paying, result } = await twoProcesses();
  const [steering, cancelled, followUp] = [other.steer('S'), other.steer('X'), other.followUp('F')];
  await followUp.accepted;
  expect(cancelled.cancel()).toBe(true);
  await pass(0);
  paying.open('paid');
  await result;
  await pass(1000);
  expect(texts(owner)).toEqual(['Go.', '', 'paid', 'S', 'Done.', 'F', 'Done.']);
  expect(await Promise.all([steering.delivered, cancelled.delivered, followUp.delivered])).toEqual([true, false, true]);
  expect([texts(other), other.state.queued, d.errors]).toEqual([texts(owner), [], []]);
});

test('a cancel that comes too late says so in `delivered`', async () => {
  const { other, paying, result } = await twoProcesses();
  const ticket = other.steer('S');
  await ticket.accepted;
  paying.open('paid');
  await result;
  ticket.cancel();
  expect(await ticket.delivered).toBe(true);
});

test.each([
  ['abort', 'aborted'],
  ['stop', 'stopped'],
])('%s() from another process reaches the owner', async (verb, reason) => {
  const { d, other, paying, result } = await twoProcesses();
  other[verb]();
  await pass(100);
  paying.open('paid');
  await pass(500);
  expect([(await result).reason, d.model.requests.length, other.state.status]).toEqual([reason, 1, 'idle']);
});

test('a decision from another process reaches an owner that holds the lease', async () => {
  const d = desk([[call('pay')]]);
  const owner = await d.open({
    tools: [d.tool('pay', { needsApproval: true, execute: () => 'by the owner' })],
    onApproval: never,
  });
  const result = owner.prompt('Go.');
  await pass(1);
  const other = await d.open({ tools: [d.tool('pay')] });
  expect(await other.approve(other.state.pendingApprovals[0].approvalId)).toBe('accepted');
  await pass(2000);
  expect([(await result).reason, texts(other)[2], d.runs.length]).toEqual(['completed', 'by the owner', 1]);
});

test('a decision resumes the run by itself once a dead owner has run out of lease', async () => {
  const d = desk([[call('pay')]]);
  const tools = [d.tool('pay', { needsApproval: true })];
  const process = mortal(d.store);
  void (await d.open({ tools, onApproval: never, store: process.store })).prompt('Go.');
  await pass(1);
  process.kill();
  const other = await d.open({ tools });
  await other.approve(other.state.pendingApprovals[0].approvalId);
  await pass(900);
  expect(d.runs).toHaveLength(0);
  expect((await Promise.all([other.waitForIdle(), pass(300)]))[0]).toMatchObject({ reason: 'completed' });
  expect(d.runs).toHaveLength(1);
});

test('continue() takes over only once the lease has expired, and the old owner then writes and starts nothing', async () => {
  const thaw = gate();
  let frozen = false;
  const freezable = (store) => {
    const held =
      (method) =>
      async (...args) => (frozen && (await thaw.promise), store[method](...args));
    return { ...store, read: held('read'), append: held('append') };
  };
  const { d, owner, other, paying, result } = await twoProcesses(({ store }) => ({ store: freezable(store) }));
  frozen = true;
  const resumed = other.continue();
  await pass(900);
  expect(d.model.requests).toHaveLength(1);
  await pass(300);
  expect(await resumed).toMatchObject({ reason: 'completed' });

  const log = await d.log();
  paying.open('paid late');
  thaw.open();
  await pass(1000);
  expect(await result).toMatchObject({ code: 'commit_failed', message: expect.stringContaining('lost its lease') });
  expect([await d.log(), d.model.requests.length]).toEqual([log, 2]);
  expect([owner.state.status, texts(owner)]).toEqual(['idle', texts(other)]);
});

test.each([false, true])(
  'of two processes that both approve, one runs the tool (the first still has it open: %s)',
  async (kept) => {
    const d = desk([[call('pay')]]);
    const tools = [d.tool('pay', { needsApproval: true })];
    const first = await d.open({ tools });
    const [{ approvalId }] = (await first.prompt('Go.')).pendingApprovals;
    const both = [await d.open({ tools }), kept ? first : await d.open({ tools })];
    const outcomes = await Promise.all(both.map((agent) => agent.approve(approvalId)));
    await pass(1000);
    expect([outcomes.toSorted(), d.runs.length, d.errors]).toEqual([['accepted', 'duplicate'], 1, []]);
    for (const agent of [first, ...both]) expect(texts(agent)).toEqual(['Go.', '', 'pay ok', 'Done.']);
  },
);

test('of two processes that both prompt, one is refused and leaves no trace', async () => {
  const d = desk([[call('pay')]]);
  const tools = [d.tool('pay', { execute: () => new Promise((resolve) => setTimeout(resolve, 10)) })];
  const both = [await d.open({ tools }), await d.open({ tools })];
  const settled = Promise.allSettled(both.map((agent, index) => agent.prompt(`P${index}`)));
  await pass(1000);
  expect((await settled).map(({ value, reason }) => value?.reason ?? reason.message)).toEqual([
    'completed',
    expect.stringMatching(/another process/),
  ]);
  expect(texts(both[1])).toEqual(texts(both[0]));
});

test('a prompt builds on what another process has added, though this one has not polled', async () => {
  const d = desk(['One.', 'Two.']);
  const [a, b] = [await d.open(), await d.open()];
  await a.prompt('A');
  expect(await b.prompt('B')).toMatchObject({ text: 'Two.', messages: { length: 2 } });
  expect(texts(b)).toEqual(['A', 'One.', 'B', 'Two.']);
});

test('a run in a conversation that is deleted stops', async () => {
  const { d, paying, result } = await twoProcesses();
  await d.store.delete('chat');
  paying.open('paid');
  expect(await result).toMatchObject({ code: 'commit_failed', message: expect.stringContaining('deleted') });
  expect(await d.store.list()).toEqual([]);
});

test('an owner that was frozen after it stored a start does not start the tool', async () => {
  const d = desk([[call('pay')]]);
  const thaw = gate();
  const append = async (id, write) => {
    const stored = await d.store.append(id, write);
    if (write.data?.includes('tool_start')) await thaw.promise;
    return stored;
  };
  const tools = [d.tool('pay', { reconcile: () => ({ outcome: 'not-run' }) })];
  const result = (await d.open({ tools, store: { ...d.store, append } })).prompt('Go.').catch((error) => error);
  await pass(1100);
  await (await d.open({ tools })).continue();
  thaw.open();
  expect([(await result).code, d.runs.length]).toEqual(['commit_failed', 1]);
});

test('a follow-up that lands just before the end of the run wakes its owner', async () => {
  const d = desk([]);
  const other = await d.open();
  let ticket;
  const append = async (id, write) => {
    if (write.data?.includes('run_end') && !ticket) await (ticket = other.followUp('F')).accepted;
    return d.store.append(id, write);
  };
  const owner = await d.open({ store: { ...d.store, append } });
  await owner.prompt('Go.');
  await pass(500);
  expect([await ticket.delivered, texts(owner)]).toEqual([true, ['Go.', 'Done.', 'F', 'Done.']]);
});

test('an abort and steering get through to an owner that writes faster than they can', async () => {
  const d = desk(Array.from({ length: 100 }, () => [call('pay')]));
  const lagging = (ms) => {
    const slow =
      (method) =>
      async (...args) => (await new Promise((resolve) => setTimeout(resolve, ms)), d.store[method](...args));
    return { ...d.store, read: slow('read'), append: slow('append') };
  };
  const opening = Promise.all([d.open({ tools: [d.tool('pay')], store: lagging(1) }), d.open({ store: lagging(5) })]);
  await pass(20);
  const [owner, other] = await opening;
  const result = owner.prompt('Go.');
  await pass(10);
  other.steer('S');
  await pass(40);
  void other.abort();
  await pass(1000);
  expect([(await result).reason, texts(owner).filter((text) => text === 'S'), d.runs.length < 40]).toEqual([
    'aborted',
    ['S'],
    true,
  ]);
});

test("waitForIdle() does not give an earlier run's answer for one that is open", async () => {
  const d = desk(['One.', [call('pay')]]);
  const agent = await d.open();
  await agent.prompt('A');
  void (
    await d.open({ tools: [d.tool('pay', { execute: () => new Promise((resolve) => setTimeout(resolve, 30)) })] })
  ).prompt('B');
  await pass(1);
  expect((await Promise.all([agent.waitForIdle(), pass(500)]))[0]).toMatchObject({ text: 'Done.' });
});

test('a thousand open conversations share one poll', async () => {
  const d = desk([]);
  let queries = 0;
  const counted =
    (method) =>
    (...args) => (queries++, d.store[method](...args));
  const store = { ...d.store, read: counted('read'), heads: counted('heads') };
  const agents = [];
  for (let n = 0; n < 1_000; n++) {
    agents.push(await d.open({ store, id: `chat-${n}`, pollMs: 250, leaseMs: 15_000 }));
    if (n % 100 === 0) await pass(70);
  }
  queries = 0;
  await (await d.open({ id: 'chat-7' })).prompt('Hi.');
  await pass(2_000);
  expect([queries < 10, texts(agents[7])]).toEqual([true, ['Hi.', 'Done.']]);
});

test('a store with only the five required methods works, across processes and a reset', async () => {
  const d = desk(['One.']);
  const { create, read, append, list, delete: remove } = d.store;
  const store = { create, read, append, list, delete: remove };
  const [a, b] = [await d.open({ store }), await d.open({ store })];
  await a.prompt('Old.');
  await a.reset();
  await a.prompt('New.');
  await pass(300);
  expect([texts(b), texts(await d.open({ store }))]).toEqual([texts(a), ['New.', 'One.']]);
});
