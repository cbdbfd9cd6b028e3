// Ways for a store to fail, and the tests that every store runs.

import { openConversation, readLog, storeConformance } from 'loopchart/durable';
import { expect, test } from 'vitest';
import { drivePeople, peopleOptions, verifyPeople } from './people-scenario.ts';
import { driveRefunds, refundOptions, verifyRefunds } from './refund-scenario.ts';
import { indexTests } from './store-index.ts';
import { verifyWorkflow, workflowOptions } from './workflow-scenario.ts';

/** The store as one process sees it. Once that process is dead, none of its calls arrives or returns. */
export function mortal(store, diesAt = (_append, _moment) => false) {
  let dead = false;
  let announce;
  const died = new Promise((resolve) => (announce = resolve));
  const forever = new Promise(() => {});
  const kill = () => {
    dead = true;
    announce();
    return forever;
  };
  return {
    died,
    kill: () => void kill(),
    store: {
      ...store,
      read: (...args) => (dead ? forever : store.read(...args)),
      heads: (...args) => (dead ? forever : store.heads(...args)),
      async append(id, append) {
        if (dead || diesAt(append, 'before')) return kill();
        const stored = await store.append(id, append);
        return dead || diesAt(append, 'after') ? kill() : stored;
      },
    },
  };
}

/** Stands in for waiting until a dead process's lease has run out. */
export async function expireLease(store, id) {
  const { logId, entries, lease } = (await store.read(id, 0)) ?? {};
  if (lease)
    await store.append(id, { logId, after: entries.length, lease: { owner: lease.owner, ms: 0, take: false } });
}

export function storeTests(getStore) {
  indexTests(getStore);
  for (const { name, run } of storeConformance)
    test(`conformance: ${name}`, () => expect(run(getStore())).resolves.toBeUndefined());

  test('a workflow survives a crash before and after every write', async () => {
    const store = getStore();
    const verdicts = [];
    for (let point = 0, crashed = true; crashed; point++) {
      const paid = [];
      const options = {
        id: `workflow-${point}-${Math.random()}`,
        ...workflowOptions((order) => void paid.push(order)),
      };
      let moments = 0;
      const first = mortal(store, () => moments++ === point);
      const victim = await openConversation({ ...options, store: first.store, onError() {} });
      crashed = await Promise.race([first.died.then(() => true), victim.prompt('Pay my orders.').then(() => false)]);
      if (!crashed) await victim.close();
      await expireLease(store, options.id);
      const agent = await openConversation({ ...options, store });
      if (agent.state.messages.length === 0) await agent.prompt('Pay my orders.');
      else if (agent.state.status !== 'idle') await agent.continue();
      verdicts.push(verifyWorkflow(agent.state, paid));
      await agent.close();
    }
    expect(verdicts.length).toBeGreaterThan(15);
    expect(verdicts).toContainEqual({ hasUnknownOutcome: true });
  });

  test('an edit, a response and an abortCall survive a crash before and after every write', async () => {
    const store = getStore();
    let point = 0;
    for (let crashed = true; crashed; point++) {
      const paid = [];
      const accepted = [];
      const options = { id: `people-${point}-${Math.random()}`, ...peopleOptions(paid) };
      let moments = 0;
      const first = mortal(store, () => moments++ === point);
      const victim = await openConversation({ ...options, store: first.store, onError() {} });
      crashed = await Promise.race([first.died.then(() => true), drivePeople(victim, accepted).then(() => false)]);
      if (!crashed) await victim.close();
      await expireLease(store, options.id);
      const agent = await openConversation({ ...options, store });
      await drivePeople(agent, accepted);
      verifyPeople(agent, await readLog(store, options.id), paid, accepted);
      await agent.close();
    }
    expect(point).toBeGreaterThan(20);
  });

  test.each([false, true])('survives a crash before and after every write (insistent model: %s)', async (insistent) => {
    const store = getStore();
    let unknownOutcomes = 0;
    for (let point = 0; ; point++) {
      const id = `crash-${insistent}-${point}-${Math.random()}`;
      const [effects, acknowledged] = [[], []];
      const options = () => ({ id, ...refundOptions({ insistent, effect: (key) => void effects.push(key) }) });
      const acknowledge = (item) => acknowledged.push(item);
      let moments = 0;
      const first = mortal(store, () => moments++ === point);
      const victim = await openConversation({ ...options(), store: first.store, onError() {} });
      const crashed = await Promise.race([first.died.then(() => true), driveRefunds(victim, acknowledge)]);
      if (!crashed) {
        await victim.close();
        expect(point).toBeGreaterThan(25);
        expect(unknownOutcomes).toBeGreaterThan(0);
        return;
      }
      await expireLease(store, id);
      const before = effects.length;
      const agent = await openConversation({ ...options(), store });
      expect(effects).toHaveLength(before);
      await driveRefunds(agent, acknowledge);
      verifyRefunds({ agent, log: await readLog(store, id), effects, acknowledged });
      if (JSON.stringify(agent.state.messages).includes('Outcome unknown')) unknownOutcomes++;
      await agent.close();
    }
  });
}
