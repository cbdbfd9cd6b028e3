// A stored workflow: between two handles, and after its machine has changed.

import { memoryStore, openConversation, readLog } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import { calls, deferred, spyTool } from '../support/script.ts';

async function open(store, workflow, options = {}) {
  const agent = await openConversation({ store, id: 'c', model: scriptedModel(() => 'Hi'), workflow, ...options });
  onTestFinished(() => agent.close());
  return agent;
}

test('an event that another handle has stored stops a call that had passed preflight', async () => {
  const [store, pay, checked, sent] = [memoryStore(), spyTool('pay'), deferred(), deferred()];
  const workflow = createMachine({
    initial: 'open',
    states: { open: { meta: { tools: ['pay'] }, on: { frozen: 'shut' } }, shut: {} },
  });
  const tools = [{ ...pay, needsApproval: () => (checked.resolve(), sent.promise.then(() => false)) }];
  const owner = await open(store, workflow, { tools, model: scriptedModel([calls('pay'), 'Done']), pollMs: 60_000 });
  const running = owner.prompt('Go');
  await checked.promise;
  await (await open(store, workflow, { tools })).send({ type: 'frozen' });
  sent.resolve();
  await running;
  expect([pay.runs, owner.state.workflow.value]).toEqual([[], 'shut']);
});

test('events from two handles at once are all counted', async () => {
  const store = memoryStore();
  const workflow = createMachine({
    context: { n: 0 },
    on: { tick: { actions: assign({ n: ({ context }) => context.n + 1 }) } },
  });
  const handles = [await open(store, workflow), await open(store, workflow)];
  await Promise.all(Array.from({ length: 20 }, (_, at) => handles[at % 2].send({ type: 'tick' })));
  expect((await open(store, workflow)).state.workflow.context).toEqual({ n: 20 });
});

describe('a stored state that the machine no longer has', () => {
  const machineWith = (inner) =>
    createMachine({
      context: { n: 1 },
      initial: 'work',
      states: {
        work: {
          initial: 'first',
          on: { hold: 'held' },
          states: { first: { on: { next: inner } }, [inner]: {}, back: { type: 'history' } },
        },
        held: { on: { resume: 'work.back' } },
      },
    });
  async function storedAfter(...types) {
    const store = memoryStore();
    const agent = await open(store, machineWith('old'));
    for (const type of types) await agent.send({ type });
    await agent.close();
    return store;
  }

  test.each([[['next']], [['next', 'hold']]])('is an error that changes nothing, after %j', async (types) => {
    const store = await storedAfter(...types);
    const before = await readLog(store, 'c');
    await expect(open(store, machineWith('new'))).rejects.toThrow(/"work\.old".*migrateWorkflow/);
    expect(await readLog(store, 'c')).toEqual(before);
  });

  test('is migrated, and stored as migrated with the next change', async () => {
    const store = await storedAfter('next');
    const migrateWorkflow = ({ value, context }) =>
      value.work === 'old' ? { value: { work: 'new' }, context: { ...context, added: true } } : undefined;
    const agent = await open(store, machineWith('new'), { migrateWorkflow });
    expect(agent.state.workflow).toEqual({ value: { work: 'new' }, context: { n: 1, added: true } });
    await agent.send({ type: 'hold' });
    const reopened = await open(store, machineWith('new'));
    await reopened.send({ type: 'resume' });
    expect(reopened.state.workflow).toEqual({ value: { work: 'new' }, context: { n: 1, added: true } });
  });
});
