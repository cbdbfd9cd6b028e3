import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { mortal } from '../support/store-faults.ts';
import { call, desk, never, texts } from './desk.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe('reopening', () => {
  test('restores the history, the context and both queues, and runs nothing', async () => {
    const d = desk(['Hello.']);
    const first = await d.open({ context: { customer: 7 }, messages: [{ role: 'user', content: 'Earlier.' }] });
    await first.prompt('Hi.');
    await first.steer('S', { wake: false }).accepted;
    first.followUp('Cancelled', { wake: false }).cancel();
    await first.followUp('F', { wake: false }).accepted;
    await first.close();

    await expect(d.open({ context: { customer: 8 } })).rejects.toThrow(/another context/);
    const agent = await d.open();
    await vi.advanceTimersByTimeAsync(5000);
    expect(agent.state).toMatchObject({
      status: 'idle',
      context: { customer: 7 },
      messages: first.state.messages,
      queued: first.state.queued,
    });
    expect(d.model.requests).toHaveLength(1);
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed', text: 'Hello.' });
    await agent.continue();
    expect(texts(agent)).toEqual(['Earlier.', 'Hi.', 'Hello.', 'S', 'Done.', 'F', 'Done.']);
  });

  test('a reset outlasts the process, and the log keeps what was there', async () => {
    const d = desk(['Hello.']);
    const first = await d.open();
    await first.prompt('Hi.');
    const ticket = first.steer('S', { wake: false });
    void first.reset();
    await first.prompt('Again.');
    expect(await ticket.delivered).toBe(false);
    expect(texts(first)).toEqual(['Again.', 'Hello.']);
    expect(texts(await d.open())).toEqual(['Again.', 'Hello.']);
    expect(JSON.stringify(await d.log())).toContain('Hi.');
  });

  test('refuses a prompt while a run is interrupted, and says how to go on', async () => {
    const d = desk([[call('pay')]]);
    await d.crashAfter({ tools: [d.tool('pay', { execute: never })] }, (agent) => agent.prompt('Go.'));
    const agent = await d.open({ tools: [d.tool('pay')] });
    expect(agent.state.status).toBe('interrupted');
    await expect(agent.prompt('More.')).rejects.toThrow(/interrupted run.*continue\(\)/);
    await expect(agent.reset()).rejects.toThrow(/interrupted run/);
    void agent.abort();
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'aborted' });
    expect(texts(agent).at(-1)).toMatch(/may have taken effect/);
    expect([d.runs.length, d.model.requests.length]).toEqual([1, 1]);
    expect(await agent.prompt('More.')).toMatchObject({ reason: 'completed' });
  });
});

describe('a call that a crash caught', () => {
  const crashed = async (replies, more = {}) => {
    const d = desk(replies);
    await d.crashAfter({ tools: [d.tool('look'), d.tool('pay', { ...more, execute: never })] }, (agent) =>
      agent.prompt('Go.'),
    );
    return { d, agent: await d.open({ tools: [d.tool('look'), d.tool('pay', more)] }) };
  };

  test('fault 48: a finished one keeps its result, and one in flight has an unknown outcome', async () => {
    const { d, agent } = await crashed([[call('look'), call('pay')]]);
    const events = [];
    agent.subscribe(({ type, toolName }) => events.push([type, toolName].join(' ').trim()));
    expect(await agent.continue()).toMatchObject({ reason: 'completed', messages: { length: 5 } });
    expect(d.runs.map(({ name }) => name)).toEqual(['look', 'pay']);
    expect(texts(agent).slice(2, 4)).toEqual(['look ok', expect.stringMatching(/^Outcome unknown/)]);
    expect(events.slice(0, 4)).toEqual([
      'agent_start',
      'turn_start',
      'tool_execution_start pay',
      'tool_execution_end pay',
    ]);
  });

  test('fault 48: a repeatable one runs again, under the same idempotency key', async () => {
    const { d, agent } = await crashed([[call('pay')]], { repeatable: true });
    await agent.continue();
    expect(d.runs).toEqual([d.runs[0], d.runs[0]]);
    expect(texts(agent)[2]).toBe('pay ok');
  });

  test.each([
    ['done', () => ({ outcome: 'done', result: 'found it' }), 1, /^found it$/],
    ['not-run', () => ({ outcome: 'not-run' }), 2, /^pay ok$/],
    ['unknown', () => ({ outcome: 'unknown' }), 1, /^Outcome unknown/],
    ['a throw', () => Promise.reject(new Error('down')), 1, /^Outcome unknown/],
    ['nothing in time', never, 1, /^Outcome unknown/],
  ])('reconcile answers %s', async (_, answer, runs, text) => {
    const reconcile = vi.fn(answer);
    const { d, agent } = await crashed([[call('pay', { n: 1 })]], { reconcile, timeoutMs: 500 });
    await Promise.all([agent.continue(), vi.advanceTimersByTimeAsync(600)]);
    expect(reconcile.mock.calls).toMatchObject([[{ n: 1 }, { idempotencyKey: d.runs[0].key }]]);
    expect(d.runs).toHaveLength(runs);
    expect(texts(agent)[2]).toMatch(text);
  });

  test('a model that asks for it again needs approval, and gets the same key (rule 18)', async () => {
    const { d, agent } = await crashed([[call('pay', { a: 1, b: 2 })], [call('pay', { b: 2, a: 1 })]]);
    const { reason, pendingApprovals } = await agent.continue();
    expect([reason, d.runs.length]).toEqual(['suspended', 1]);
    await agent.approve(pendingApprovals[0].approvalId);
    await agent.waitForIdle();
    expect(d.runs.map(({ key }) => key)).toEqual([d.runs[0].key, d.runs[0].key]);
  });

  test('the rest of its sequential batch is refused', async () => {
    const { d, agent } = await crashed([[call('pay'), call('look')]], { executionMode: 'sequential' });
    await agent.continue();
    expect(d.runs.map(({ name }) => name)).toEqual(['pay']);
    expect(texts(agent)[3]).toMatch(/not run/);
  });
});

describe('what a run had spent or been told', () => {
  test.each([
    [{ turns: 2 }, 'turns'],
    [{ tokens: 20 }, 'tokens'],
  ])('the limit %o counts what came before the crash', async (limits, limit) => {
    const d = desk([[call('look')], [call('pay')], [call('look')]]);
    await d.crashAfter({ limits, tools: [d.tool('look'), d.tool('pay', { execute: never })] }, (agent) =>
      agent.prompt('Go.'),
    );
    const agent = await d.open({ limits, tools: [d.tool('look'), d.tool('pay')] });
    expect(await agent.continue()).toMatchObject({ reason: 'limit', limit, usage: { total: 20 } });
  });

  test('a stop condition that the crash cut short is asked again', async () => {
    const d = desk([[call('look')]]);
    await d.crashAfter({ tools: [d.tool('look')], shouldStopAfterTurn: never }, (agent) => agent.prompt('Go.'));
    const agent = await d.open({ tools: [d.tool('look')], shouldStopAfterTurn: ({ turn }) => turn === 1 });
    expect(await agent.continue()).toMatchObject({ reason: 'stopped' });
    expect(d.model.requests).toHaveLength(1);
  });

  test.each([
    ['abort', 'aborted'],
    ['stop', 'stopped'],
  ])('%s() outlasts a crash', async (verb, reason) => {
    const d = desk([[call('pay')]]);
    let first;
    const execute = () => (first[verb](), never());
    await d.crashAfter({ tools: [d.tool('pay', { execute })], timeouts: { abortGraceMs: 1e6 } }, (agent) =>
      (first = agent).prompt('Go.'),
    );
    expect(await (await d.open({ tools: [d.tool('pay')] })).continue()).toMatchObject({ reason });
    expect(d.model.requests).toHaveLength(1);
  });

  test('the refinements of a typed answer apply to a run that a decision resumes', async () => {
    const d = desk([[call('pay')], '{"n":-5}', '{"n":5}']);
    const output = z.object({ n: z.number().refine((n) => n > 0) });
    const tools = [d.tool('pay', { needsApproval: true })];
    const { pendingApprovals } = await (await d.open({ tools })).prompt('Go.', { output });
    const agent = await d.open({ tools, output });
    await agent.approve(pendingApprovals[0].approvalId);
    expect(await agent.waitForIdle()).toMatchObject({ output: { n: 5 } });
  });

  test('the schema of a typed answer is kept', async () => {
    const d = desk([[call('pay')], '{"n":"x"}', '{"n":1}']);
    const output = z.object({ n: z.number() });
    await d.crashAfter({ tools: [d.tool('pay', { execute: never })] }, (agent) => agent.prompt('Go.', { output }));
    expect(await (await d.open({ tools: [d.tool('pay')] })).continue()).toMatchObject({ output: { n: 1 } });
  });
});

describe('approvals', () => {
  const suspended = async (d, more = {}, options = {}) => {
    const first = await d.open({ tools: [d.tool('pay', { needsApproval: true, ...more })], ...options });
    const { pendingApprovals } = await first.prompt('Go.');
    await first.close();
    return pendingApprovals;
  };

  test('a suspended run holds no lease, and a closed handle no timer', async () => {
    const d = desk([[call('pay')]]);
    const agent = await d.open({ tools: [d.tool('pay', { needsApproval: true })], timeouts: { approvalMs: 1e9 } });
    await agent.prompt('Go.');
    expect((await d.store.read('chat', 0)).lease).toBeUndefined();
    await agent.close();
    expect(vi.getTimerCount()).toBe(0);
    await expect(agent.approve('x')).rejects.toThrow(/closed/);
    expect(() => agent.steer('x')).toThrow(/closed/);
  });

  test.each([
    ['approve', 1, /pay ok/],
    ['deny', 0, /denied/],
  ])('fault 49: %s is honoured though the policy is gone', async (verb, runs, text) => {
    const d = desk([[call('pay')]]);
    const pending = await suspended(d);
    const agent = await d.open({ tools: [d.tool('pay')], beforeToolCall: () => ({ block: true }) });
    expect(agent.state).toMatchObject({ status: 'awaiting-approval', pendingApprovals: pending });
    expect(await agent[verb](pending[0].approvalId)).toBe('accepted');
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed' });
    expect(d.runs).toHaveLength(runs);
    expect(texts(agent)[2]).toMatch(text);
    expect((await d.log()).filter(({ type }) => type === 'approval_request')).toHaveLength(1);
  });

  test('fault 50: each decision binds to one call, across processes', async () => {
    const d = desk([[call('pay', { n: 1 }), call('pay', { n: 2 })]]);
    const [one, two] = await suspended(d);
    const tools = [d.tool('pay', { needsApproval: true })];
    const second = await d.open({ tools });
    expect(await second.approve(two.approvalId)).toBe('accepted');
    expect(await second.waitForIdle()).toMatchObject({ reason: 'suspended', pendingApprovals: [one] });
    expect((await d.store.read('chat', 0)).lease).toBeUndefined();
    const third = await d.open({ tools });
    expect([await third.deny(two.approvalId), await third.approve('stale'), await third.deny(one.approvalId)]).toEqual([
      'duplicate',
      'unknown',
      'accepted',
    ]);
    await third.waitForIdle();
    expect(await second.approve(one.approvalId)).toBe('duplicate');
    expect(await (await d.open({ tools })).approve(one.approvalId)).toBe('duplicate');
    expect(d.runs.map(({ args }) => args)).toEqual([{ n: 2 }]);
    await vi.advanceTimersByTimeAsync(500);
    expect(second.state).toMatchObject({ status: 'idle', messages: third.state.messages, pendingApprovals: [] });
  });

  test('the arguments that were approved are those that run, whatever a default gives now', async () => {
    let next = 0;
    const parameters = z.object({ reference: z.number().default(() => ++next) });
    const d = desk([[call('pay')]]);
    const [{ approvalId, args }] = await suspended(d, { parameters });
    const agent = await d.open({ tools: [d.tool('pay', { parameters })] });
    await agent.approve(approvalId);
    await agent.waitForIdle();
    expect(d.runs.map((run) => run.args)).toEqual([args]);
  });

  test('a schema that would now change the approved arguments refuses the call', async () => {
    const d = desk([[call('pay', { amount: 5 })]]);
    const [{ approvalId }] = await suspended(d);
    const agent = await d.open({
      tools: [d.tool('pay', { parameters: z.object({ amount: z.number().transform((n) => n * 100) }) })],
    });
    await agent.approve(approvalId);
    await agent.waitForIdle();
    expect([d.runs, texts(agent)[2]]).toEqual([[], expect.stringMatching(/no longer validate/)]);
  });

  test('a deadline passes while no process is open', async () => {
    const d = desk([[call('pay')]]);
    const [{ approvalId }] = await suspended(d, {}, { timeouts: { approvalMs: 1000 } });
    await vi.advanceTimersByTimeAsync(1001);
    const agent = await d.open({ tools: [d.tool('pay')] });
    expect(await agent.approve(approvalId)).toBe('duplicate');
    await agent.waitForIdle();
    expect([d.runs, texts(agent)[2]]).toEqual([[], expect.stringMatching(/timed out/)]);
  });

  test('a resumed run asks onApproval again', async () => {
    const d = desk([[call('pay')]]);
    const tools = [d.tool('pay', { needsApproval: true })];
    await d.crashAfter({ tools, onApproval: never }, (agent) => agent.prompt('Go.'));
    expect(await (await d.open({ tools, onApproval: () => true })).continue()).toMatchObject({ reason: 'completed' });
    expect(d.runs).toHaveLength(1);
  });
});

test('an approval that is sent again after a crash resumes the run', async () => {
  const d = desk([[call('pay')]]);
  const tools = [d.tool('pay', { needsApproval: true })];
  const first = await d.open({ tools });
  const [{ approvalId }] = (await first.prompt('Go.')).pendingApprovals;
  await first.close();
  const process = mortal(d.store, ({ data }, moment) => moment === 'after' && data?.includes('approval_decision'));
  void (await d.open({ tools, store: process.store })).approve(approvalId);
  await process.died;
  const agent = await d.open({ tools });
  expect(await agent.approve(approvalId)).toBe('duplicate');
  const [result] = await Promise.all([agent.waitForIdle(), vi.advanceTimersByTimeAsync(1200)]);
  expect([result.reason, d.runs.length]).toEqual(['completed', 1]);
});
