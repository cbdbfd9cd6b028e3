// A store that is down or silent, and handles that go away with work still to do.

import { readLog } from 'loopchart/durable';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { mortal } from '../support/store-faults.ts';
import { call, desk, gate, never, texts } from './desk.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const outcome = (promise) => {
  const seen = { value: 'pending' };
  promise.then(
    (value) => (seen.value = value?.reason ?? value),
    (error) => (seen.value = error.code),
  );
  return seen;
};

/** While `line.fault` is set, every request fails or hangs. */
function faulty(store) {
  const line = { fault: undefined };
  const through =
    (method) =>
    async (...args) => {
      if (line.fault === 'fails') throw new Error('Connection refused');
      return line.fault === 'hangs' ? never() : store[method](...args);
    };
  return { line, store: { ...store, read: through('read'), append: through('append'), heads: through('heads') } };
}

/** The store as a machine sees it whose clock is `ms` behind those of the store and of the other machines. */
function seenFromBehind(store, ms) {
  const later = (data) => data.replace(/"at":(\d+)/, (_, at) => `"at":${Number(at) + ms}`);
  async function read(id, after) {
    const log = await store.read(id, after);
    const entries = log?.entries.map(({ seq, data }) => ({
      seq,
      data: data.includes('"run_start"') ? later(data) : data,
    }));
    return log && { ...log, entries, now: Date.now() + ms };
  }
  return { ...store, read };
}

test("entries are dated by the store's clock", async () => {
  const d = desk([]);
  const agent = await d.open({ store: seenFromBehind(d.store, 60_000) });
  await agent.note('key', 1);
  expect((await readLog(d.store, 'chat')).at(-1).at).toBe(Date.now() + 60_000);
});

describe('an outage', () => {
  test("does not cost a finished tool's result", async () => {
    const d = desk([[call('pay')]]);
    const { line, store } = faulty(d.store);
    const tools = [d.tool('pay', { execute: () => ((line.fault = 'fails'), 'paid') })];
    const result = (await d.open({ store, tools })).prompt('Go.');
    await pass(5_000);
    line.fault = undefined;
    await pass(1_000);
    expect([(await result).text, texts(await d.open())]).toEqual(['Done.', ['Go.', '', 'paid', 'Done.']]);
  });

  test.each(['the owner', 'another handle'])('does not drop an abort from %s, however long it lasts', async (who) => {
    const d = desk([{ delayMs: 100, toolCalls: [call('pay')] }]);
    const { line, store } = faulty(d.store);
    const options = { store, tools: [d.tool('pay')], storeTimeoutMs: 2_000 };
    const owner = await d.open(options);
    const result = outcome(owner.prompt('Go.'));
    await pass(10);
    const aborter = who === 'the owner' ? owner : await d.open(options);
    line.fault = 'fails';
    const aborted = outcome(aborter.abort());
    await pass(60_000);
    expect([aborted.value, result.value]).toEqual([
      'store_unavailable',
      who === 'the owner' ? 'aborted' : 'commit_failed',
    ]);
    line.fault = undefined;
    await pass(5_000);
    expect([(await (await d.open()).waitForIdle()).reason, d.runs]).toEqual(['aborted', []]);
  });

  describe.each(['abort', 'stop'])('that holds up %s()', (verb) => {
    /** One handle loses the store and calls the verb. Gives how the run ends that is open when the store is back. */
    async function heldUp({ forMs, knowsRun, isLaterRun, behindMs = 0 }) {
      const d = desk([[call('pay')], [call('pay')]]);
      const { line, store } = faulty(seenFromBehind(d.store, behindMs));
      let paying = gate();
      const tools = [d.tool('pay', { repeatable: true, execute: () => paying.promise })];
      const owner = await d.open({ tools, shouldStopAfterTurn: () => isLaterRun && d.runs.length === 1 });
      const cutOff = await d.open({ store, tools, storeTimeoutMs: 2_000 });
      if (!knowsRun) line.fault = 'fails';
      let result = outcome(owner.prompt('First.'));
      await pass(500);
      line.fault = 'fails';
      outcome(cutOff[verb]());
      await pass(forMs);
      if (isLaterRun) {
        paying.open('paid');
        paying = gate();
        await pass(10);
        result = outcome(owner.prompt('Second.'));
        await pass(10);
      }
      line.fault = undefined;
      await pass(1_000);
      paying.open('paid');
      await pass(3_000);
      return result.value;
    }
    const cases = [
      ...[500, 10_000].flatMap((forMs) => [true, false].map((knowsRun) => ({ forMs, knowsRun }))),
      ...[60_000, -60_000].map((behindMs) => ({ forMs: 500, knowsRun: false, behindMs })),
    ];

    test.each(cases)('spares a run that began later: %o', async (given) => {
      expect(await heldUp({ ...given, isLaterRun: true })).toBe('completed');
    });

    test.each(cases)('ends the run that was open: %o', async (given) => {
      expect(await heldUp({ ...given, isLaterRun: false })).toBe(verb === 'abort' ? 'aborted' : 'stopped');
    });
  });

  test('that holds up an abort does not spare the run of input that was given before it', async () => {
    const d = desk(['Done.', [call('pay')]]);
    const { line, store } = faulty(d.store);
    const tools = [d.tool('pay', { execute: never })];
    const ending = gate();
    async function append(id, entry) {
      if (entry.data?.includes('"run_end"')) await ending.promise;
      return d.store.append(id, entry);
    }
    const owner = await d.open({ store: { ...d.store, append }, tools });
    const cutOff = await d.open({ store, tools });
    void owner.prompt('First.');
    await pass(100);
    await cutOff.steer('Too late for that run.').accepted;
    line.fault = 'fails';
    outcome(cutOff.abort());
    await pass(300);
    ending.open();
    await pass(10);
    line.fault = undefined;
    await pass(10_000);
    expect([owner.state.status, cutOff.state.status]).toEqual(['idle', 'idle']);
  });

  test.each(['fails', 'hangs'])('in which the store %s is reported once, and only if it lasts', async (fault) => {
    const d = desk([]);
    const { line, store } = faulty(d.store);
    await d.open({ store, storeTimeoutMs: 2_000 });
    line.fault = 'fails';
    await pass(1_000);
    line.fault = undefined;
    await pass(1_000);
    expect(d.errors).toEqual([]);
    line.fault = fault;
    await pass(20_000);
    expect(d.errors).toMatchObject([{ code: 'store_unavailable', message: expect.stringContaining('"chat"') }]);
  });

  test('lets an abort that it held up be stored before a tool starts', async () => {
    for (let ms = 200; ms < 420; ms += 20) {
      const d = desk([{ delayMs: 100, toolCalls: [call('pay')] }]);
      const { line, store } = faulty(d.store);
      const result = (await d.open({ store, tools: [d.tool('pay')], leaseMs: 15_000 })).prompt('Go.');
      await pass(10);
      const other = await d.open({ store });
      line.fault = 'fails';
      const aborted = other.abort();
      await pass(ms);
      line.fault = undefined;
      await pass(2_000);
      expect([await aborted, (await result).reason, d.runs]).toEqual([undefined, 'aborted', []]);
    }
  });

  test.each(['fails', 'hangs'])('in which the store %s ends every wait', async (fault) => {
    const d = desk([[call('pay')]]);
    const { line, store } = faulty(d.store);
    const options = { store, tools: [d.tool('pay', { needsApproval: true })], storeTimeoutMs: 1_000 };
    const [suspended, idle] = [await d.open(options), await d.open({ ...options, id: 'other' })];
    const [{ approvalId }] = (await suspended.prompt('Go.')).pendingApprovals;
    line.fault = fault;
    const ticket = suspended.steer('S');
    const failing = [d.open(options), ticket.accepted, suspended.approve(approvalId), suspended.note('a', 1)];
    const waits = [...failing, idle.prompt('Go.'), ticket.delivered, suspended.waitForIdle()].map(outcome);
    await pass(5_000);
    waits.push(outcome(suspended.close()), outcome(idle.close()));
    await pass(5_000);
    expect(waits.map(({ value }) => value)).not.toContain('pending');
    expect(waits.slice(0, 4).map(({ value }) => value)).toEqual(failing.map(() => 'store_unavailable'));
    expect([d.runs, vi.getTimerCount()]).toEqual([[], 0]);
  });

  test('that outlasts a cancel leaves the message queued, and its ticket says what becomes of it', async () => {
    const d = desk([]);
    const { line, store } = faulty(d.store);
    const agent = await d.open({ store, storeTimeoutMs: 1_000 });
    const ticket = agent.steer('Never mind.', { wake: false });
    await ticket.accepted;
    line.fault = 'fails';
    expect([ticket.cancel(), agent.state.queued]).toEqual([true, []]);
    await pass(2_000);
    line.fault = undefined;
    await Promise.all([agent.continue(), pass(500)]);
    expect([await ticket.delivered, texts(agent)]).toEqual([true, ['Never mind.', 'Done.']]);
  });
});

describe('what a handle has accepted', () => {
  test('is answered though the owner closes its handle with the run open', async () => {
    const d = desk([[call('pay')]]);
    const paying = gate();
    const tools = [d.tool('pay', { execute: () => paying.promise })];
    const owner = await d.open({ tools });
    void owner.prompt('Go.');
    await pass(1);
    const other = await d.open({ tools });
    await other.steer('S').accepted;
    const closed = owner.close();
    paying.open('paid');
    await closed;
    await pass(500);
    expect(texts(other)).toEqual(['Go.', '', 'paid', 'S', 'Done.']);
  });

  test.each([
    ['that suspended', true],
    ['that was opened for it', false],
  ])('starts before the handle %s closes, if it is an approved call', async (_, isSame) => {
    const d = desk([[call('pay')]]);
    const tools = [d.tool('pay', { needsApproval: true })];
    const first = await d.open({ tools });
    const [{ approvalId }] = (await first.prompt('Go.')).pendingApprovals;
    const agent = isSame ? first : await d.open({ tools });
    await agent.approve(approvalId);
    await agent.close();
    expect([d.runs.length, d.model.requests.length, JSON.stringify(await d.log())]).toEqual([
      1,
      1,
      expect.stringContaining('pay ok'),
    ]);
  });

  test('is given up after three runs that the store has failed', async () => {
    const d = desk([]);
    const append = (id, write) =>
      write.data?.includes('Done.') ? Promise.reject(new Error('Too large')) : d.store.append(id, write);
    const agent = await d.open({ store: { ...d.store, append }, storeTimeoutMs: 500 });
    agent.steer('S');
    await pass(60_000);
    expect([d.model.requests.length, agent.state.status]).toEqual([3, 'interrupted']);
  });
});

test('waitForIdle on a suspended run sees at once that another process has finished it', async () => {
  const d = desk([[call('pay')]]);
  const options = { tools: [d.tool('pay', { needsApproval: true })] };
  const first = await d.open(options);
  const [{ approvalId }] = (await first.prompt('Go.')).pendingApprovals;
  const second = await d.open(options);
  await second.approve(approvalId);
  await second.waitForIdle();
  expect(await first.waitForIdle()).toMatchObject({ reason: 'completed', text: 'Done.' });
});

test('an abort parks the input of another handle whose run has yet to be stored', async () => {
  const d = desk([]);
  const start = gate();
  async function append(id, entry) {
    if (entry.data?.includes('"run_start"')) await start.promise;
    return d.store.append(id, entry);
  }
  const [slow, other] = [await d.open({ store: { ...d.store, append } }), await d.open()];
  slow.steer('Pay.');
  await pass(10);
  await other.abort();
  start.open();
  await pass(1_000);
  expect([d.model.requests, slow.state.status, slow.state.queued.length]).toEqual([[], 'idle', 1]);
});

test.each(['steer', 'prompt'])('an abort right after %s holds on a handle that is behind the log', async (verb) => {
  const d = desk([{ text: 'One.', delayMs: 100 }]);
  const run = (await d.open()).prompt('Go.');
  await pass(10);
  const behind = await d.open({ store: { ...d.store, channel: undefined }, pollMs: 300 });
  await Promise.all([run, pass(150)]);
  expect(behind.state.status).toBe('running-elsewhere');
  void behind[verb]('Pay.');
  await behind.abort();
  await pass(1_000);
  expect([d.model.requests.length, behind.state.queued.length]).toEqual([1, verb === 'steer' ? 1 : 0]);
});

test('the events of a run end for a follower when its owner is lost', async () => {
  const d = desk([[call('pay')]]);
  const process = mortal(d.store);
  void (await d.open({ store: process.store, tools: [d.tool('pay', { execute: never })] })).prompt('Go.');
  await pass(1);
  const next = (await d.open()).events().next();
  process.kill();
  await pass(1_200);
  expect((await next).value).toMatchObject({ type: 'agent_end', reason: 'suspended' });
});

test('a conversation that is gone says so by its code, and create: false does not bring it back', async () => {
  const d = desk([]);
  const agent = await d.open();
  await d.store.delete('chat');
  await expect(agent.prompt('Go.')).rejects.toMatchObject({ code: 'deleted' });
  await expect(agent.note('a', 1)).rejects.toMatchObject({ code: 'deleted' });
  await expect(d.open({ create: false })).rejects.toMatchObject({ code: 'deleted' });
  expect(await d.store.list()).toEqual([]);
});

test('of two processes that prompt with one id, one runs, and both get its result', async () => {
  const d = desk([{ text: 'Once.', delayMs: 100 }]);
  const both = [await d.open(), await d.open()];
  const results = Promise.all(both.map((agent) => agent.prompt('Go.', { id: 'request-1' })));
  await pass(500);
  expect([(await results).map(({ text }) => text), d.model.requests.length]).toEqual([['Once.', 'Once.'], 1]);
});

test('a prompt that is sent again after a crash resumes its run', async () => {
  const d = desk([{ text: 'At last.', delayMs: 100 }]);
  await d.crashAfter({}, (agent) => agent.prompt('Go.', { id: 'request-1' }));
  const agent = await d.open();
  const [result] = await Promise.all([agent.prompt('Go.', { id: 'request-1' }), pass(500)]);
  expect([result.text, texts(agent)]).toEqual(['At last.', ['Go.', 'At last.']]);
});
