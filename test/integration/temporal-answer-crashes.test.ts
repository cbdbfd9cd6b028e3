// respond(), an edited approve() and abortCall(), while the client or the worker dies at each thing that it writes.

import { randomUUID } from 'node:crypto';
import { textOf, tool } from 'loopchart';
import { readLog } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { assertPaired } from '../support/contract.ts';
import { calls, deferred, fail, resultsIn, spyTool } from '../support/script.ts';
import { channel, client, connect, store, work } from './temporal/services.ts';

/** What a process reaches the others through. Once armed, it dies before or after its write of number `at`. */
function mortal(at = Infinity, when?: string) {
  const death = deferred();
  let isArmed = false;
  let writes = 0;
  let isDead = false;
  function die() {
    isDead = true;
    death.resolve('died');
    return fail(new Error('The process has died.'));
  }
  const whileAlive =
    (act) =>
    async (...args) =>
      isDead ? die() : act(...args);
  const asWrite = (write) =>
    whileAlive(async (...args) => {
      if (!isArmed || writes++ < at) return write(...args);
      isDead = true;
      if (when === 'after') await write(...args);
      return die();
    });
  const shared = {
    store: { ...store, read: whileAlive(store.read), append: asWrite(store.append) },
    storeTimeoutMs: 3_000,
    onError() {},
  };
  const signalWithStart = asWrite((type, options) => client.workflow.signalWithStart(type, options));
  const publish = (topic, text) => (text.includes('SECRET') ? asWrite : whileAlive)(channel.publish)(topic, text);
  return {
    arm: () => (isArmed = true),
    writes: () => writes,
    death: death.promise,
    worker: { ...shared, leaseMs: 2_000 },
    client: {
      ...shared,
      channel: { ...channel, publish },
      client: { workflow: { signalWithStart, getHandle: (name) => client.workflow.getHandle(name) } },
    },
  };
}

const asksOutside = () => tool({ name: 'card', description: 'Asks for a card.' });

const ANSWERS = {
  respond: {
    makeTool: asksOutside,
    give: (agent) => agent.respond('call', 'Visa'),
    record: 'call_response',
    result: /^Visa$/,
  },
  'respond with afterToolCall': {
    makeTool: asksOutside,
    hooks: { afterToolCall: ({ result }) => ({ content: textOf(result).replace('SECRET', '***') }) },
    give: (agent) => agent.respond('call', 'Visa SECRET'),
    record: 'call_response',
    result: /^Visa \*\*\*$/,
  },
  'an edited approve': {
    makeTool: (paid) =>
      spyTool('card', {
        needsApproval: true,
        execute: ({ amount }) => (paid.push(amount), `Paid ${amount}`),
        reconcile: () => (paid.length > 0 ? { outcome: 'done', result: `Paid ${paid[0]}` } : { outcome: 'not-run' }),
      }),
    give: (agent, { pendingApprovals }) => agent.approve(pendingApprovals[0].approvalId, { args: { amount: 50 } }),
    record: 'approval_decision',
    result: /^Paid 50/,
    payments: [50],
  },
  abortCall: {
    makeTool: asksOutside,
    give: (agent) => agent.abortCall('call'),
    record: 'call_abort',
    result: /abort/i,
  },
};

/** Counts the writes of a process that lives, and then has one die before, and one after, each of them. */
async function atEveryWrite(diesIn: (process: ReturnType<typeof mortal>) => Promise<boolean>) {
  const survivor = mortal();
  expect(await diesIn(survivor)).toBe(false);
  const doomed = Array.from({ length: survivor.writes() }, (_, at) => [mortal(at, 'before'), mortal(at, 'after')]);
  const deaths = await Promise.all(doomed.flat().map(diesIn));
  // Records may share a write in one run and not in the next, so the last processes may live.
  expect(deaths.slice(0, 6)).toEqual(Array(6).fill(true));
}

describe.each(Object.entries(ANSWERS))('%s', (_, answer) => {
  const { makeTool, hooks, give, record, result, payments = [] } = answer as Record<string, any>;

  async function suspendedRun(workerOptions = {}) {
    const [id, paid] = [randomUUID(), []];
    const call = calls({ name: 'card', id: 'call', arguments: { amount: 80 } });
    const model = scriptedModel(({ messages }) => (resultsIn(messages).length > 0 ? 'Done' : call));
    const options = { model, tools: [makeTool(paid)], retry: { baseDelayMs: 0 }, ...hooks };
    const worker = await work(id, { ...options, ...workerOptions });
    const agent = await connect(id, id);
    const suspended = await agent.prompt('Go');
    async function expectAnsweredOnce() {
      const { text, messages } = await agent.waitForIdle();
      assertPaired(messages);
      expect([text, ...resultsIn(messages).map(textOf)]).toEqual(['Done', expect.stringMatching(result)]);
      expect(paid).toEqual(payments);
      const log = await readLog(store, id);
      expect(log.filter(({ type }) => type === record)).toHaveLength(1);
      expect(JSON.stringify(log)).not.toContain('SECRET');
    }
    return { id, agent, worker, options, suspended, expectAnsweredOnce };
  }

  test('takes effect once if its client dies at any write, and another gives it again', async () => {
    await atEveryWrite(async (process) => {
      const { id, agent, worker, suspended, expectAnsweredOnce } = await suspendedRun();
      const doomed = await connect(id, id, process.client);
      process.arm();
      const first = await Promise.race([process.death, give(doomed, suspended)]);
      expect(await give(agent, suspended)).toMatch(first === 'died' ? /accepted|duplicate/ : 'duplicate');
      await expectAnsweredOnce();
      await Promise.all([worker.close(), doomed.close()]);
      return first === 'died';
    });
  });

  test('takes effect once if the worker dies at any write', async () => {
    await atEveryWrite(async (process) => {
      const { id, agent, worker, options, suspended, expectAnsweredOnce } = await suspendedRun(process.worker);
      process.arm();
      const answered = give(agent, suspended).then((outcome) => {
        expect(outcome).toBe('accepted');
        return expectAnsweredOnce();
      });
      const hasDied = (await Promise.race([process.death, answered])) === 'died';
      await worker.close();
      const successor = await work(id, options);
      await answered;
      await successor.close();
      return hasDied;
    });
  });
});
