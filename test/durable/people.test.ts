import { agentTool, textOf, tool } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { calls, deferred, heldTool, never, resultsIn, spyTool } from '../support/script.ts';
import { expireLease, mortal } from '../support/store-faults.ts';

afterEach(() => void vi.useRealTimers());

/** Each call of `open` stands for another process. */
function conversation(reply, shared) {
  const store = memoryStore();
  const model = scriptedModel([reply, 'Done']);
  async function open(options = {}) {
    const agent = await openConversation({ store, id: 'chat', model, pollMs: 2, ...shared, ...options });
    if (!options.store) onTestFinished(() => agent.close({ graceMs: 0 }));
    return agent;
  }
  return { store, model, open, status: async () => (await store.list())[0].status };
}

const askTool = (more = {}) => tool({ name: 'ask', description: 'Ask', resultSchema: z.string(), ...more });
const ask = (id) => ({ id, name: 'ask', arguments: {} });
const texts = (result) => resultsIn(result.messages).map(textOf);

test('a wait for a result holds no lease, shows the same after reopening, and is listed as waiting', async () => {
  const { store, open, status } = conversation(calls(ask('a'), ask('b')), { tools: [askTool()] });
  const first = await open();
  const { pendingResults } = await first.prompt('Go');
  expect([(await store.read('chat', 0)).lease?.ms || 0, await status()]).toEqual([0, 'waiting']);
  await first.close();
  const second = await open();
  expect(second.state).toMatchObject({ status: 'awaiting-result', pendingResults });
  await expect(second.respond('a', {})).rejects.toMatchObject({ code: 'invalid_result' });
  await second.respond('a', 'One');
  expect((await second.waitForIdle()).pendingResults).toEqual([pendingResults[1]]);
  expect(await status()).toBe('waiting');
  await second.respond('b', 'Two');
  expect([texts(await second.waitForIdle()), await status()]).toEqual([['One', 'Two'], 'idle']);
});

test('of the responses of several processes one wins, and an onApproval starts no fight for the run', async () => {
  const { open, model } = conversation(calls(ask('a'), ask('b')), { tools: [askTool()], onApproval: () => true });
  const agents = [await open(), await open(), await open()];
  await agents[0].prompt('Go');
  const winners = [];
  for (const id of ['a', 'b']) {
    const outcomes = await Promise.all(agents.toReversed().map((agent, at) => agent.respond(id, `From ${at}`)));
    expect(outcomes.toSorted()).toEqual(['accepted', 'duplicate', 'duplicate']);
    winners.push(`From ${outcomes.indexOf('accepted')}`);
    await Promise.all(agents.map((agent) => agent.waitForIdle()));
  }
  expect([texts(await agents[0].waitForIdle()), model.requests.length]).toEqual([winners, 2]);
});

test('the deadline for a result holds though no process was there to see it pass', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const { open } = conversation(calls('ask'), { tools: [askTool({ timeoutMs: 60_000 })] });
  const first = await open();
  await first.prompt('Go');
  await first.close();
  vi.setSystemTime(Date.now() + 60_001);
  const second = await open();
  expect(await second.respond('ask', 'Late')).toBe('duplicate');
  expect(texts(await second.waitForIdle())).toEqual([expect.stringMatching(/timed out/)]);
});

test('abortCall reaches a tool that runs in another process', async () => {
  const slow = heldTool('slow');
  const { open } = conversation(calls('slow'), { tools: [slow] });
  const [driver, other] = [await open(), await open()];
  const running = driver.prompt('Go');
  const { update, signal } = await slow.started;
  update('Half');
  expect(await other.abortCall('slow')).toBe('accepted');
  expect([texts(await running), signal.aborted]).toEqual([[expect.stringMatching(/Half$/)], true]);
});

test('abortCall ends a call whose reconcile hangs after a crash', async () => {
  const slow = heldTool('slow');
  const asked = deferred();
  const { store, open } = conversation(calls('slow'), {});
  const first = mortal(store);
  void (await open({ store: first.store, tools: [slow] })).prompt('Go');
  await slow.started;
  first.kill();
  await expireLease(store, 'chat');
  const second = await open({ tools: [spyTool('slow', { reconcile: () => asked.resolve() ?? never() })] });
  const running = second.continue();
  await asked.promise;
  await second.abortCall('slow');
  expect(resultsIn((await running).messages)).toMatchObject([{ outcome: 'unknown' }]);
});

function withClerk() {
  const pay = spyTool('pay', { parameters: z.object({ amount: z.number().max(100) }), needsApproval: true });
  const model = scriptedModel([calls({ name: 'pay', arguments: { amount: 80 } }), 'Paid']);
  const tools = [agentTool({ name: 'clerk', description: 'Pays', model, tools: [pay] })];
  return { pay, ...conversation(calls({ name: 'clerk', arguments: { prompt: 'Pay' } }), { tools }) };
}

test("the process that runs a nested agent judges another's edit of its request", async () => {
  const { pay, open } = withClerk();
  const [driver, other] = [await open(), await open()];
  const [{ approvalId }] = (await driver.prompt('Go')).pendingApprovals;
  await expect(other.approve(approvalId, { args: { amount: 101 } })).rejects.toMatchObject({ code: 'edit_refused' });
  expect(await other.approve(approvalId, { args: { amount: 50 } })).toBe('accepted');
  expect([(await other.waitForIdle()).text, pay.runs]).toEqual(['Done', [{ amount: 50 }]]);
});

test('an edit does not wait for ever for a nested agent whose process has died', async () => {
  const { pay, store, open } = withClerk();
  const first = mortal(store);
  const [{ approvalId }] = (await (await open({ store: first.store })).prompt('Go')).pendingApprovals;
  first.kill();
  const other = await open();
  const left = new Promise((resolve) => other.onChange(resolve));
  const outcome = other.approve(approvalId, { args: { amount: 50 } });
  await left;
  await expireLease(store, 'chat');
  expect(await outcome).not.toBe('accepted');
  expect(pay.runs).toEqual([]);
});
