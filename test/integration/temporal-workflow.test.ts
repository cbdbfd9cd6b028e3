import { randomUUID } from 'node:crypto';
import { readLog } from 'loopchart/durable';
import { expect, test } from 'vitest';
import { deferred } from '../support/script.ts';
import { verifyWorkflow, workflowOptions } from '../support/workflow-scenario.ts';
import { connect, store, work } from './temporal/services.ts';

const POINTS = 72;

test("a workflow survives its worker's crash before and after every write", { timeout: 400_000 }, async () => {
  const queue = randomUUID();
  const [isDown, payments] = [deferred(), []];
  const options = workflowOptions((order, key) => void payments.push({ order, key }));
  // One worker has all the conversations, and loses each at another point.
  const crashes = new Map(
    Array.from({ length: POINTS }, (_, point) => [`${queue}-${point}`, { point, moments: 0, died: deferred() }]),
  );
  async function passMoment(id, isWrite = true) {
    const crash = crashes.get(id);
    if (isWrite) crash.moments++;
    if (crash.moments <= crash.point) return;
    crash.died.resolve(true);
    await isDown.promise;
    throw new Error('This worker is gone.');
  }
  const mortalStore = {
    ...store,
    async read(id, ...rest) {
      await passMoment(id, false);
      return store.read(id, ...rest);
    },
    async append(id, append) {
      await passMoment(id);
      const stored = await store.append(id, append);
      await passMoment(id);
      return stored;
    },
  };
  const victim = await work(queue, {
    ...options,
    store: mortalStore,
    onError: () => {},
    temporal: {
      maxConcurrentWorkflowTaskExecutions: 2 * POINTS,
      maxConcurrentLocalActivityExecutions: 4 * POINTS,
      maxConcurrentActivityTaskExecutions: 4 * POINTS,
    },
  });
  const agents = await Promise.all([...crashes.keys()].map((id) => connect(queue, id)));
  const runs = agents.map((agent) => agent.prompt('Pay my orders.'));
  const crashed = await Promise.all(
    [...crashes.values()].map(({ died }, at) => Promise.race([died.promise, runs[at].then(() => false)])),
  );
  // The last points lie past the last write, so none was left out.
  expect([crashed[0], crashed.at(-1)]).toEqual([true, false]);
  // Its store is still silent, and that must not keep it from stopping.
  await victim.close();
  isDown.resolve();

  await work(queue, options);
  await Promise.all(runs);
  const verdicts = await Promise.all(
    agents.map(async (agent) => {
      const log = await readLog(store, agent.id);
      const { runId } = log.find(({ type }) => type === 'run_start');
      return verifyWorkflow(
        agent.state,
        payments.filter(({ key }) => key.startsWith(runId)).map(({ order }) => order),
      );
    }),
  );
  expect(verdicts).toContainEqual({ hasUnknownOutcome: true });
});
