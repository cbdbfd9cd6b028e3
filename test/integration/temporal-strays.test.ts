// Tools, workflows and handles that outlive what they belonged to.

import { randomUUID } from 'node:crypto';
import { textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { calls, deferred, fail, heldTool, never, resultsIn, spyTool, watch } from '../support/script.ts';
import { client, connect, start, store, work, workflowOf } from './temporal/services.ts';

const paying = () => ({
  model: scriptedModel([calls('pay'), 'Paid']),
  tools: [spyTool('pay', { needsApproval: true })],
});

test('a tool whose worker has lost only Temporal does not run twice on the word of reconcile', async () => {
  const [id, model] = [randomUUID(), scriptedModel([calls('pay'), 'Done'])];
  const reconcile = () => ({ outcome: 'not-run' });
  const [first, second] = [heldTool('pay', { reconcile }), spyTool('pay', { reconcile })];
  const silence = (context) => (Object.assign(context, { heartbeat() {} }), {});
  const temporal = { interceptors: { activity: [silence] }, shutdownGraceTime: '1 minute' };
  const cutOff = await work(id, { model, tools: [first], leaseMs: 1_000, temporal });
  const run = (await connect(id, id)).prompt('Go');
  await first.started;
  void cutOff.close();
  await work(id, { model, tools: [second] });
  const { messages } = await run;
  first.finish();
  expect(second.runs).toHaveLength(0);
  expect(resultsIn(messages).map(textOf)).toEqual([expect.stringMatching(/^Outcome unknown/)]);
});

test.each([
  ['is abandoned', () => never()],
  ['returns', (signal) => new Promise((resolve) => signal.addEventListener('abort', () => resolve('Stopped')))],
])('the usage of a tool that %s after an abort counts once', async (_, wait) => {
  const spent = deferred();
  const execute = (_args, { addUsage, signal }) => (addUsage({ input: 7 }), spent.resolve(), wait(signal));
  const { agent } = await start({ model: scriptedModel([calls('spend')]), tools: [spyTool('spend', { execute })] });
  const run = agent.prompt('Go');
  await spent.promise;
  await agent.abort();
  expect(await run).toMatchObject({ reason: 'aborted', usage: { input: 7 } });
});

describe('the id of a deleted conversation serves a new one', () => {
  test.each([
    ['an approval', { needsApproval: true }],
    ["a running tool's approval", { execute: (_, tool) => tool.requestApproval({ toolName: 'inner', args: {} }) }],
  ])('though the old one waited for %s', async (_, fields) => {
    const model = scriptedModel(({ messages }) => (textOf(messages[0]) === 'Old' ? calls('pay') : 'Fresh'));
    const { id, agent } = await start({ model, tools: [spyTool('pay', fields)], onError() {} });
    expect((await agent.prompt('Old')).reason).toBe('suspended');
    await agent.close();
    await store.delete(id);
    expect((await (await connect(id, id)).prompt('New')).text).toBe('Fresh');
  });
});

describe('a handle whose workflow is on another task queue', () => {
  test('starts no run on the wrong agent, and says what to do', async () => {
    const { id, agent } = await start({ model: scriptedModel(['Sales', 'Sales again']) });
    await agent.prompt('Go');
    const support = randomUUID();
    await work(support, { model: scriptedModel(['Support']) });
    const other = await connect(support, id, { onError() {} });
    const refusal = new RegExp(`task queue "${id}", not "${support}".*terminate`);
    await expect(other.prompt('Help')).rejects.toThrow(refusal);
    await expect(other.followUp('Help').accepted).rejects.toThrow(refusal);
    expect([other.state.messages.length, other.state.queued]).toEqual([2, []]);
    await workflowOf(id).terminate();
    expect((await other.prompt('Help')).text).toBe('Support');
  });
});

test('closing a handle ends its event streams', async () => {
  const { agent } = await start(paying());
  const types = [];
  const reading = (async () => {
    for await (const { type } of agent.events()) types.push(type);
  })();
  await agent.prompt('Go');
  await agent.close();
  await reading;
  expect(types.at(-1)).toBe('approval_request');
});

describe('a client that dies between storing and signalling', () => {
  /** Its signals stop arriving once it has written. */
  async function doomed(id) {
    let hasWritten = false;
    const append = (...args) => store.append(...args).finally(() => (hasWritten = true));
    const signalWithStart = async (...args) => (hasWritten ? fail() : client.workflow.signalWithStart(...args));
    const workflow = { signalWithStart, getHandle: (name) => client.workflow.getHandle(name) };
    return connect(id, id, { store: { ...store, append }, client: { workflow }, onError() {} });
  }

  test('has its prompt and its decision acted on all the same', async () => {
    const { id, agent } = await start(paying());
    const seen = watch(agent);
    await expect((await doomed(id)).prompt('Go')).rejects.toThrow(/could not be told/);
    const { approvalId } = await seen.until('approval_request');
    await expect((await doomed(id)).approve(approvalId)).rejects.toThrow(/could not be told/);
    expect(await seen.until('agent_end')).toMatchObject({ reason: 'completed' });
  });
});

test('a handle with another context is refused, and closing settles the tickets that still wait', async () => {
  const { id, agent } = await start({ model: scriptedModel([]), context: { customer: 'alice' } });
  await expect(connect(id, id, { context: { customer: 'bob' } })).rejects.toMatchObject({ code: 'wrong_context' });
  await expect(connect(id, randomUUID(), { context: { at: new Date() } })).rejects.toThrow(/context\.at/);
  await expect(connect(id, randomUUID(), { create: false })).rejects.toMatchObject({ code: 'deleted' });
  const ticket = agent.steer('Later', { wake: false });
  await agent.close();
  await expect(ticket.delivered).rejects.toMatchObject({ code: 'closed' });
});
