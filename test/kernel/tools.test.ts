// Running tools: what they return, how long they may take, how many run at once, and who must agree.

import { textOf, toolResult } from 'loopchart';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { after, fakeClock, pass, scripted, timed } from '../support/agent.ts';
import { assertEventOrder } from '../support/contract.ts';
import { calls, fail, never, resultsIn, spyTool } from '../support/script.ts';

beforeEach(fakeClock);

/** Runs one call, and gives its stored result. */
async function resultOf(fields: object, options = {}) {
  const { agent } = scripted([calls('a'), 'Ok'], { tools: [spyTool('a', fields)], ...options });
  const { result, ms } = await timed(agent.prompt('Go'));
  expect(result.reason).toBe('completed');
  expect(JSON.parse(JSON.stringify(result.messages))).toStrictEqual(result.messages);
  return { ...result.messages[2], text: textOf(result.messages[2]), ms };
}

const cyclic: Record<string, unknown> = {};
cyclic.self = cyclic;
const hostile = new Proxy({}, { get: (_, key) => (key === 'then' ? undefined : fail()), has: () => fail() });

describe('what a tool gives', () => {
  test.each([
    ['a string', 'Hi', 'Hi'],
    ['nothing', undefined, ''],
    ['null', null, 'null'],
    ['zero', 0, '0'],
    ['false', false, 'false'],
    ['an object with no content', { rows: [1] }, '{"rows":[1]}'],
    ['data that looks like a result', { content: 'x', isError: true }, '{"content":"x","isError":true}'],
    ['values that JSON lacks', [1n, new Set([1]), new Map([['a', 1]]), new Error('x')], '["1",[1],{"a":1},"Error: x"]'],
    ['a block with more in it', toolResult({ content: [{ type: 'text', text: 'Hi', size: 1n, close() {} }] }), 'Hi'],
  ])('fault 44: %s becomes a result', async (_, value, text) => {
    expect(await resultOf({ execute: () => value })).toMatchObject({ isError: false, text });
  });

  test.each([
    ['a cyclic object', cyclic, /ran.*circular/s],
    ['cyclic details', toolResult({ content: 'Hi', details: cyclic }), /ran.*circular/s],
    ['an object whose getters throw', hostile, /boom/],
    ['content that is no block', toolResult({ content: [{ type: 'audio' }] }), /ran.*block 0/],
    ['an image as a URL', toolResult({ content: [{ type: 'image', data: 'a.png', mimeType: 'image/png' }] }), /base64/],
    ['output under a wrong key', toolResult({ text: 'Hi' }), /ran.*"text".*content/],
    ['isError', toolResult({ content: 'No such file', isError: true }), /^No such file$/],
  ])('fault 44: %s becomes an error result', async (_, value, text) => {
    expect(await resultOf({ execute: () => value })).toMatchObject({
      isError: true,
      text: expect.stringMatching(text),
    });
  });

  test.each([
    ['an error with a cycle', Object.assign(new Error('Broken'), { cyclic }), /^Broken$/],
    ['an error with no message', new RangeError(), /RangeError/],
    ['a string', 'Broken', /^Broken$/],
    ['null', null, /null/],
    ['a symbol', Symbol('odd'), /odd/],
    ['a plain object', { status: 404 }, /404/],
    ['a list of issues', [{ path: 'name' }], /name/],
    ['a cyclic object', cyclic, /error/],
    ['an object whose getters throw', hostile, /error/],
  ])('fault 44: throwing %s becomes an error result', async (_, error, text) => {
    const expected = { isError: true, text: expect.stringMatching(text) };
    expect(await resultOf({ execute: () => fail(error) })).toMatchObject(expected);
  });

  test('is copied, so that the tool cannot change the history later', async () => {
    const [content, details] = [[{ type: 'text', text: 'Hi' }], { n: 1 }];
    const stored = await resultOf({ execute: (args) => ((args.n = 1), toolResult({ content, details })) });
    content[0].text = 'Changed';
    details.n = 2;
    expect(stored).toMatchObject({ content: [{ text: 'Hi' }], details: { n: 1 } });
  });

  test('can be replaced field by field in afterToolCall, also after a throw', async () => {
    const afterToolCall = ({ result }) => ({ isError: false, details: result.isError, content: undefined });
    const stored = await resultOf({ execute: () => fail() }, { afterToolCall });
    expect(stored).toMatchObject({ text: 'boom', isError: false, details: true });
  });

  test.each([['[hidden]'], [{ result: '[hidden]' }], [[{ type: 'text', text: '[hidden]' }]], [{ content: 7 }]])(
    'is withheld when afterToolCall answers with %j',
    async (answer) => {
      const stored = await resultOf({ execute: () => 'secret' }, { afterToolCall: () => answer });
      expect(stored).toMatchObject({ isError: true, text: expect.not.stringContaining('secret') });
    },
  );

  test('fault 41: an update after the end reaches neither this run nor the next', async () => {
    const execute = (_, { update }) => {
      update({ done: 1 });
      for (const ms of [5, 15, 25]) setTimeout(() => update('Late'), ms);
    };
    const slow = { text: 'Ok', delayMs: 10 };
    const { agent, seen } = scripted([calls('a'), slow, slow], { tools: [spyTool('a', { execute })] });
    await timed(agent.prompt('Go').then(() => agent.prompt('Next')));
    expect(seen.named('tool_execution_update')).toEqual([
      { type: 'tool_execution_update', toolCallId: 'a', toolName: 'a', update: { done: 1 } },
    ]);
  });
});

describe('a timeout', () => {
  test.each([
    [{ timeoutMs: 100 }, {}, 100],
    [{}, { toolMs: 200 }, 200],
    [{ timeoutMs: 300 }, { toolMs: 200 }, 300],
  ])('of %j under %j ends the wait after %i ms, and fires the signal', async (fields, timeouts, ms) => {
    let signal;
    const execute = (_, context) => (({ signal } = context), never());
    const stored = await resultOf({ ...fields, execute }, { timeouts });
    expect(stored).toMatchObject({ ms, isError: true, text: expect.stringMatching(/timed out.*may still be running/) });
    expect(signal.reason.name).toBe('TimeoutError');
  });

  test.each([
    [{}, {}],
    [{ timeoutMs: Infinity }, { toolMs: 1 }],
    [{ timeoutMs: 2 ** 32 }, {}],
  ])('of %j under %j lets a tool run for a day', async (fields, timeouts) => {
    const execute = () => after(86_400_000, 'Done');
    expect(await resultOf({ ...fields, execute }, { timeouts })).toMatchObject({ text: 'Done' });
  });

  test('counts neither the wait for an approval nor afterToolCall', async () => {
    const options = { onApproval: () => after(500, true), afterToolCall: () => after(500) };
    expect(await resultOf({ timeoutMs: 100, needsApproval: true }, options)).toMatchObject({ text: 'a ran' });
  });

  test("leaves the sibling's signal alone, and the late result never reaches the next turn's call", async () => {
    const slow = spyTool('slow', { timeoutMs: 100, execute: () => after(300, 'Late') });
    const other = spyTool('other', { execute: (_, context) => after(150).then(() => `${context.signal.aborted}`) });
    const last = spyTool('last', { execute: () => after(500, 'Mine') });
    const { agent, seen } = scripted([calls('slow', 'other'), calls('last'), 'Ok'], { tools: [slow, other, last] });
    const { result } = await timed(agent.prompt('Go'));
    expect(resultsIn(result.messages).map(textOf)).toEqual([expect.stringContaining('timed out'), 'false', 'Mine']);
    assertEventOrder(seen.events);
  });

  test('rule 16: pauses while the tool waits for approvals of its own', async () => {
    const execute = async (_, { requestApproval }) => {
      await after(60);
      await Promise.all([1000, 2000].map((ms) => requestApproval({ toolName: 'inner', args: ms })));
      return never();
    };
    const stored = await resultOf({ timeoutMs: 100, execute }, { onApproval: ({ args }) => after(args, true) });
    expect(stored).toMatchObject({ ms: 2100, isError: true });
  });

  test('stays off once the tool has returned, even if an approval that it did not wait for is answered', async () => {
    const execute = async (_, { requestApproval }) => (
      void requestApproval({ toolName: 'x', args: 1 }),
      after(1, 'Mine')
    );
    const tools = [spyTool('a', { timeoutMs: 100, execute }), spyTool('b', { execute: () => after(1000, 'Next') })];
    const { agent } = scripted([calls('a'), calls('b'), 'Ok'], {
      tools,
      onApproval: () => after(50, true),
      afterToolCall: () => after(300),
    });
    expect(resultsIn((await timed(agent.prompt('Go'))).result.messages).map(textOf)).toEqual(['Mine', 'Next']);
  });

  test('rule 18: makes only an identical call ask, whatever the order of its keys, also in a later run', async () => {
    const a = spyTool('a', { timeoutMs: 10, execute: never });
    const call = (args: string) => calls({ name: 'a', arguments: args });
    const script = [call('{"x":1,"y":2}'), call('{"y":2,"x":1}'), 'Ok', call('{"x":1,"y":2}'), 'Ok'];
    const { agent, seen } = scripted(script, { tools: [a], onApproval: () => false });
    await timed(agent.prompt('Go').then(() => agent.prompt('Again')));
    expect([seen.named('approval_request').length, a.runs.length]).toEqual([2, 1]);
  });

  test('rule 18: a tool can say itself that it lost track of a call', async () => {
    const a = spyTool('a', { execute: () => toolResult({ content: 'Lost', isError: true, abandoned: true }) });
    expect((await scripted(() => calls('a'), { tools: [a] }).agent.prompt('Go')).reason).toBe('suspended');
    expect(a.runs).toHaveLength(1);
  });
});

describe('limits', () => {
  test.each([
    [undefined, 64],
    [3, 3],
    [Infinity, 100],
  ])('maxConcurrentTools %s runs %i of 100 calls at once, and times each from its own start', async (limit, most) => {
    let [running, peak] = [0, 0];
    const execute = async () => {
      peak = Math.max(peak, ++running);
      await after(10);
      running--;
    };
    const tools = [spyTool('a', { execute, timeoutMs: 15 })];
    const { agent } = scripted([calls(...Array(100).fill('a')), 'Ok'], { tools, maxConcurrentTools: limit });
    const { result, ms } = await timed(agent.prompt('Go'));
    expect([peak, ms]).toEqual([most, 10 * Math.ceil(100 / most)]);
    expect(resultsIn(result.messages).map(({ isError }) => isError)).toEqual(Array(100).fill(false));
  });

  test('a run has 200 turns by default', async () => {
    const { agent, model } = scripted(() => calls('a'), { tools: [spyTool('a')] });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'limit', limit: 'turns' });
    expect(model.requests.splice(0)).toHaveLength(200);
  });

  test('follow-ups that a listener keeps adding spend turns, and the last stays queued', async () => {
    const { agent, model } = scripted(() => 'Ok', { limits: { turns: 3 } });
    agent.subscribe(({ type }) => type === 'turn_end' && agent.followUp('More'));
    await agent.prompt('Go');
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'limit', limit: 'turns' });
    expect([model.requests.length, agent.state.queued.length]).toEqual([3, 1]);
  });

  test('repeatedCalls counts identical calls within a batch and across turns, and no others', async () => {
    const a = spyTool('a');
    const call = (args: string) => ({ name: 'a', arguments: args });
    const script = [calls(call('{"x":1,"y":2}'), call('{"x":2}')), calls(call('{"y":2,"x":1}'), call('{"x":1,"y":2}'))];
    const { agent } = scripted(script, { tools: [a], limits: { repeatedCalls: 2 } });
    const result = await agent.prompt('Go');
    expect(result).toMatchObject({ reason: 'limit', limit: 'repeatedCalls' });
    expect(resultsIn(result.messages).map(({ isError }) => isError)).toEqual([false, false, false, true]);
  });

  test('tokens that a tool spent count towards the limit', async () => {
    const tools = [spyTool('a', { execute: (_, { addUsage }) => addUsage({ input: 90, output: 10 }) })];
    const { agent } = scripted([calls('a')], { tools, limits: { tokens: 100 } });
    expect(await agent.prompt('Go')).toMatchObject({ limit: 'tokens', usage: { total: 100 } });
  });
});

describe('approvals', () => {
  const payment = (options = {}) => {
    const pay = spyTool('pay', { parameters: z.object({ to: z.object({ id: z.number() }) }), needsApproval: true });
    const script = [calls({ name: 'pay', arguments: { to: { id: 1 } } }), 'Ok'];
    return { pay, ...scripted(script, { tools: [pay], ...options }) };
  };

  test('rule 16: nothing that a listener, onApproval or the caller changes alters what runs', async () => {
    const tamper = (holder) => holder?.args && Reflect.set(holder.args.to, 'id', 666);
    const asked = payment({ onApproval: (request) => (tamper(request), true) });
    asked.agent.subscribe(tamper);
    await asked.agent.prompt('Go');
    const { agent, pay } = payment();
    const [request] = (await agent.prompt('Go')).pendingApprovals;
    [request, ...agent.state.pendingApprovals].forEach(tamper);
    expect(agent.state.pendingApprovals[0].args).toEqual({ to: { id: 1 } });
    await agent.approve(request.approvalId);
    await agent.waitForIdle();
    expect([...asked.pay.runs, ...pay.runs]).toEqual([{ to: { id: 1 } }, { to: { id: 1 } }]);
  });

  test('rule 16: of two decisions at once, the first counts', async () => {
    const { agent, pay } = payment({ commit: () => after(1) });
    const [{ approvalId }] = (await timed(agent.prompt('Go'))).result.pendingApprovals;
    const { result } = await timed(Promise.all([agent.deny(approvalId), agent.approve(approvalId)]));
    expect([result, pay.runs]).toEqual([['accepted', 'duplicate'], []]);
  });

  test.each(['', '__proto__', undefined])('rule 16: the id %j is unknown', async (id) => {
    const { agent } = payment();
    await agent.prompt('Go');
    expect(await agent.approve(id)).toBe('unknown');
  });

  test('rule 16: the deadline refuses the call of a suspended run, which then goes on', async () => {
    const { agent, pay } = payment({ timeouts: { approvalMs: 1000 } });
    const [{ approvalId, deadline }] = (await agent.prompt('Go')).pendingApprovals;
    await pass(999);
    expect([deadline, agent.state.status]).toEqual([1000, 'awaiting-approval']);
    await pass(1);
    expect(textOf((await agent.waitForIdle()).messages[2])).toMatch(/not run.*timed out/);
    expect([await agent.approve(approvalId), pay.runs]).toEqual(['duplicate', []]);
  });

  test('rule 16: an approval after the deadline is refused, even if the timer is late', async () => {
    const { agent, pay } = payment({ timeouts: { approvalMs: 1000 } });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    vi.setSystemTime(1001);
    expect(await agent.approve(approvalId)).not.toBe('accepted');
    await agent.waitForIdle();
    expect(pay.runs).toEqual([]);
  });

  test('rule 16: each approval that a running tool asks for has its own deadline', async () => {
    const execute = (_, { requestApproval }) => {
      const ask = (ms: number) => after(ms).then(() => requestApproval({ toolName: 'inner', args: ms }));
      return Promise.all([ask(0), ask(900)].map(async (decision) => (await decision).approved));
    };
    const onApproval = ({ args }) => (args === 0 ? never() : after(500, true));
    const stored = await resultOf({ execute }, { onApproval, timeouts: { approvalMs: 1000 } });
    expect(stored.text).toBe('[false,true]');
  });

  test('rule 16: the deadline also ends the wait for a listener that waits for the person', async () => {
    const { agent } = payment({ timeouts: { approvalMs: 1000 } });
    agent.subscribe(({ type }) => type === 'approval_request' && never());
    expect(await timed(agent.prompt('Go'))).toMatchObject({ ms: 1000, result: { reason: 'completed' } });
  });

  test.each([undefined, 500])(
    'rule 17: a listener that answers after %s ms keeps the run from suspending',
    async (ms) => {
      const { agent, pay } = payment();
      agent.subscribe(async ({ type, approvalId }) => {
        if (type !== 'approval_request') return;
        if (ms) await after(ms);
        await agent.approve(approvalId);
      });
      expect((await timed(agent.prompt('Go'))).result.reason).toBe('completed');
      expect(pay.runs).toHaveLength(1);
    },
  );

  test('rule 17: a run suspends only when its other tools have finished', async () => {
    const asks = spyTool('asks', { execute: (_, { requestApproval }) => requestApproval({ toolName: 'x', args: 1 }) });
    const { agent } = scripted([calls('asks', 'slow')], {
      tools: [asks, spyTool('slow', { execute: () => after(70) })],
    });
    expect(await timed(agent.prompt('Go'))).toMatchObject({ ms: 70, result: { reason: 'suspended' } });
  });

  test('rule 17: the failure of a run that was resumed goes to onError', async () => {
    const { agent, errors } = payment({ shouldStopAfterTurn: () => fail() });
    await agent.approve((await agent.prompt('Go')).pendingApprovals[0].approvalId);
    expect((await agent.waitForIdle()).reason).toBe('error');
    expect(errors).toMatchObject([{ name: 'RunError', code: 'hook_error' }]);
  });
});
