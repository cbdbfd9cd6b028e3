import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { textOf } from 'loopchart';
import { openConversation, readLog } from 'loopchart/durable';
import { postgresChannel } from 'loopchart/temporal';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { assertEventOrder, assertPaired } from '../support/contract.ts';
import { calls, deferred, fail, heldTool, lines, never, resultsIn, spyTool, watch } from '../support/script.ts';
import { channel, client, connect, historiesOf, pool, start, store, work, workflowOf } from './temporal/services.ts';

/** Wraps every activity of a worker. */
const around = (execute) => ({
  interceptors: { activity: [(context) => ({ inbound: { execute: execute(context) } })] },
});

describe('a worker that goes away', () => {
  test('during a request costs the chart one attempt', async () => {
    const stalls = { provider: 'test', id: 'stalls', stream: (_, reply) => (reply.text('Hal'), never()) };
    const { id, agent, worker } = await start({ model: stalls, retry: { baseDelayMs: 0 } });
    const seen = watch(agent);
    const run = agent.prompt('Go');
    await seen.until('message_update');
    await worker.close();
    await work(id, { model: scriptedModel(['Whole']) });
    expect(lines((await run).messages)).toEqual(['user: Go', 'assistant: Whole']);
    expect(seen.named('retry')).toMatchObject([{ attempt: 2, error: { code: 'network' } }]);
    assertEventOrder(seen.events);
  });

  test.each([
    ['nothing', {}, 0, /^Outcome unknown/],
    ['repeatable', { repeatable: true }, 1, /^pay ran/],
    ['a reconcile that finds the result', { reconcile: () => ({ outcome: 'done', result: 'Found' }) }, 0, /^Found/],
    ['a reconcile that has not seen it yet', { reconcile: () => ({ outcome: 'not-run' }) }, 0, /^Outcome unknown/],
  ])('during a tool with %s is recovered from as a crash is', async (_, fields, runs, text) => {
    const model = scriptedModel([calls('pay'), 'Done']);
    const first = heldTool('pay', fields);
    const { id, agent, worker } = await start({ model, tools: [first] });
    const run = agent.prompt('Go');
    const { idempotencyKey, signal } = await first.started;
    await worker.close();
    expect(signal.aborted).toBe(true);
    const keys = [];
    const execute = (_args, context) => (keys.push(context.idempotencyKey), 'pay ran');
    await work(id, { model, tools: [spyTool('pay', { ...fields, execute })] });
    expect(resultsIn((await run).messages).map(textOf)).toEqual([expect.stringMatching(text)]);
    expect(keys).toEqual(Array(runs).fill(idempotencyKey));
  });

  test('during the approval of a running tool withdraws the request', async () => {
    const execute = (_, { requestApproval }) => requestApproval({ toolName: 'inner', args: {} });
    const options = { model: scriptedModel([calls('outer'), 'Done']), tools: [spyTool('outer', { execute })] };
    const { id, agent, worker } = await start(options);
    const seen = watch(agent);
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    await worker.close();
    await work(id, options);
    const { messages } = await seen.until('agent_end');
    expect(resultsIn(messages).map(textOf)).toEqual([expect.stringMatching(/^Outcome unknown/)]);
    expect(await agent.approve(approvalId)).toBe('duplicate');
  });
});

describe('a worker that Temporal has given up on', () => {
  /** Once cut off, it sends no heartbeat, and hears and reads nothing until it has tried to write. */
  async function startZombie(options) {
    const [id, finished] = [randomUUID(), deferred()];
    let state = 'connected';
    const zombieStore = {
      ...store,
      read: async (...args) => (state === 'cut off' ? fail(new Error('Network down')) : store.read(...args)),
      append(...args) {
        if (state === 'cut off') state = 'has tried';
        return store.append(...args);
      },
    };
    const temporal = around((context) => (input, next) => {
      Object.assign(context, { heartbeat() {} });
      return next(input).finally(() => state === 'has tried' && finished.resolve());
    });
    const worker = await work(id, {
      ...options,
      store: zombieStore,
      channel: { ...channel, subscribe: async () => async () => {} },
      leaseMs: 1_000,
      onError() {},
      temporal: { ...temporal, shutdownGraceTime: '1 minute' },
    });
    return {
      id,
      agent: await connect(id, id),
      cutOff() {
        state = 'cut off';
        void worker.close();
      },
      /** Resolves once the activity that tried to write has ended. */
      finished: finished.promise,
    };
  }

  test('cannot store the result of a call that has been answered', async () => {
    const [late, next] = [heldTool('pay'), heldTool('next')];
    const model = scriptedModel([calls('pay'), calls('next'), 'Done']);
    const zombie = await startZombie({ model, tools: [late] });
    const run = zombie.agent.prompt('Go');
    await late.started;
    zombie.cutOff();
    await work(zombie.id, { model, tools: [late, next] });
    await next.started;
    late.finish('Too late');
    await zombie.finished;
    next.finish();
    expect(resultsIn((await run).messages).map(textOf)).toEqual([
      expect.stringMatching(/^Outcome unknown/),
      'next ran',
    ]);
    expect(late.runs).toHaveLength(1);
    expect(JSON.stringify(await readLog(store, zombie.id))).not.toContain('Too late');
  });

  test('has its call run again if reconcile finds that it never ran', async () => {
    const [silent, model] = [heldTool('pay'), scriptedModel([calls('pay'), 'Done'])];
    const zombie = await startZombie({ model, tools: [silent] });
    const run = zombie.agent.prompt('Go');
    await silent.started;
    zombie.cutOff();
    await work(zombie.id, { model, tools: [spyTool('pay', { reconcile: () => ({ outcome: 'not-run' }) })] });
    expect(resultsIn((await run).messages).map(textOf)).toEqual(['pay ran']);
    silent.finish();
    await zombie.finished;
  });

  test('cannot store a reply once the run has ended', async () => {
    const [asked, reply] = [deferred(), deferred()];
    const model = scriptedModel([() => (asked.resolve(), reply.promise)]);
    const zombie = await startZombie({ model, retry: { baseDelayMs: 0 } });
    const seen = watch(zombie.agent);
    const run = zombie.agent.prompt('Go');
    await asked.promise;
    zombie.cutOff();
    await work(zombie.id, { model: scriptedModel(['In time']) });
    await run;
    reply.resolve('Too late');
    await zombie.finished;
    await zombie.agent.waitForIdle();
    expect(JSON.stringify([await readLog(store, zombie.id), seen.events])).not.toContain('Too late');
  });
});

describe('work that is done again after it has committed', () => {
  /** Two batches with an approval, a denial and steering. The model answers by the history, so a repeat changes nothing. */
  function scenario() {
    const [a, pay] = [spyTool('a'), spyTool('pay', { needsApproval: true })];
    const model = scriptedModel(({ messages }) => {
      const turn = messages.filter(({ role }) => role === 'assistant').length;
      const call = (name, n) => ({ name, id: `${turn}-${n}`, arguments: { turn, n } });
      return turn < 2 ? calls(call('a', 0), call('pay', 1), call('missing', 2)) : 'Done';
    });
    async function drive(agent) {
      agent.followUp('Later', { wake: false });
      let result = await agent.prompt('Go');
      for (; result.reason === 'suspended'; result = await agent.waitForIdle()) {
        const [{ approvalId, args }] = result.pendingApprovals;
        await agent.steer(`Steering ${args.turn}`).accepted;
        await (args.turn === 0 ? agent.approve(approvalId) : agent.deny(approvalId));
      }
      assertPaired(result.messages);
      expect(lines(result.messages.filter(({ role }) => role !== 'toolResult'))).toEqual(
        ['Go', '[a pay missing]', 'Steering 0', '[a pay missing]', 'Steering 1', 'Done', 'Later', 'Done'].map(
          (text, index) => `${index % 2 ? 'assistant' : 'user'}: ${text}`,
        ),
      );
      expect(resultsIn(result.messages).map(({ isError }) => isError)).toEqual([false, false, true, false, true, true]);
      expect([a.runs.length, pay.runs.length, result.reason]).toEqual([2, 1, 'completed']);
    }
    return { options: { model, tools: [a, pay], retry: { baseDelayMs: 0 } }, drive };
  }

  test('changes nothing, whichever answers are lost', async () => {
    const losses = fc.array(fc.noBias(fc.integer({ min: 0, max: 2 })), { minLength: 120, maxLength: 120 });
    const survives = async (dice) => {
      const { options, drive } = scenario();
      const left = [...dice];
      const temporal = around(() => async (input, next) => {
        const first = await next(input);
        return left.pop() === 0 ? next(input) : first;
      });
      await drive((await start({ ...options, temporal })).agent);
    };
    await fc.assert(fc.asyncProperty(losses, survives), {
      seed: 1,
      numRuns: Number(process.env.RUNS ?? 6),
      endOnFailure: true,
    });
  });

  test('changes nothing when the workflow is put back by several steps', async () => {
    const [held, a] = [heldTool('held'), spyTool('a')];
    const model = scriptedModel([calls('a'), calls('a'), calls('held'), 'Done']);
    const { id, agent } = await start({ model, tools: [a, held] });
    const run = agent.prompt('Go');
    await held.started;
    const [{ events }] = await historiesOf(id);
    await client.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: `loopchart:${id}` },
      workflowTaskFinishEventId: events.filter((event) => event.workflowTaskCompletedEventAttributes)[1].eventId,
      requestId: randomUUID(),
    });
    const texts = resultsIn((await run).messages).map(textOf);
    expect(texts).toEqual(['a ran', 'a ran', expect.stringMatching(/^Outcome unknown/)]);
    expect([a.runs.length, held.runs.length]).toEqual([2, 1]);
  });

  test('changes nothing when the store fails before or after it writes', async () => {
    const { options, drive } = scenario();
    let count = 0;
    const flaky = {
      ...store,
      async append(...args) {
        const fault = ++count % 7;
        if (fault === 2) fail(new Error('Connection refused'));
        const stored = await store.append(...args);
        return fault === 5 ? fail(new Error('Connection lost')) : stored;
      },
    };
    await drive((await start({ ...options, store: flaky, retry: { attempts: 10, baseDelayMs: 0 } })).agent);
    expect(count).toBeGreaterThan(30);
  });
});

describe('an operator', () => {
  test('who cancels the workflow aborts the run', async () => {
    const held = heldTool('held');
    const { id, agent } = await start({ model: scriptedModel([calls('held'), 'Again']), tools: [held] });
    const run = agent.prompt('Go');
    await held.started;
    await workflowOf(id).cancel();
    expect((await run).reason).toBe('aborted');
    await expect(workflowOf(id).result()).rejects.toMatchObject({ cause: { name: 'CancelledFailure' } });
    expect((await agent.prompt('Next')).text).toBe('Again');
  });

  test('who terminates the workflow leaves a run that continue() resumes', async () => {
    const held = heldTool('held');
    const { id, agent } = await start({ model: scriptedModel([calls('held'), 'Done']), tools: [held] });
    const run = agent.prompt('Go');
    await held.started;
    await workflowOf(id).terminate();
    await expect(run).rejects.toThrow(/workflow has ended.*continue\(\)/);
    expect(await agent.chartState()).toBe('interrupted');
    expect(lines((await agent.continue()).messages).slice(2)).toEqual([
      expect.stringMatching(/Outcome unknown/),
      'assistant: Done',
    ]);
  });

  test('who deletes the conversation ends its workflow', async () => {
    const held = heldTool('held');
    const id = randomUUID();
    await work(id, { model: scriptedModel([calls('held')]), tools: [held], onError() {} });
    const run = (await connect(id, id, { onError() {} })).prompt('Go');
    await held.started;
    await store.delete(id);
    held.finish();
    await expect(run).rejects.toThrow(/has been deleted/);
    await expect(workflowOf(id).result()).rejects.toMatchObject({
      cause: { message: expect.stringMatching(/has been deleted/), nonRetryable: true },
    });
  });
});

test('a prompt that Temporal could not be told of is kept for continue()', async () => {
  const { id, agent } = await start({ model: scriptedModel(['Done']) });
  const down = { workflow: { signalWithStart: async () => fail(new Error('Unavailable')) } };
  await expect((await connect(id, id, { client: down })).prompt('Go')).rejects.toThrow(/stored.*Unavailable.*continue/);
  expect(lines((await agent.continue()).messages)).toEqual(['user: Go', 'assistant: Done']);
});

describe('postgresChannel', () => {
  test('carries any text whole and in order, to its topic only', async () => {
    const text = fc.tuple(fc.string({ unit: 'binary' }), fc.constantFrom(1, 2_000)).map(([part, n]) => part.repeat(n));
    const carries = async (topic, texts) => {
      const heard = [];
      const ends = [
        await channel.subscribe(topic, (got) => heard.push(got)),
        await channel.subscribe(`${topic}"; --`, () => heard.push('stray')),
      ];
      for (const one of [...texts, ...texts]) await channel.publish(topic, one);
      await channel.caughtUp();
      expect(heard).toEqual([...texts, ...texts]);
      await Promise.all(ends.map((end) => end()));
    };
    await fc.assert(fc.asyncProperty(fc.string({ maxLength: 200 }), fc.array(text), carries), { seed: 1, numRuns: 30 });
  });

  test('listens again after its connection is dropped, and gives it back at the end', async () => {
    const connections = [];
    const connect = async () => connections[connections.push(await pool.connect()) - 1];
    const own = postgresChannel({ query: (...args) => pool.query(...args), connect });
    const heard = [];
    const unsubscribe = await own.subscribe('topic', (text) => heard.push(text));
    await pool.query('SELECT pg_terminate_backend($1)', [connections[0].processID]);
    await expect.poll(() => own.publish('topic', 'Hi').then(() => heard), { timeout: 30_000 }).toContain('Hi');
    await unsubscribe();
    expect([connections.length, pool.totalCount - pool.idleCount]).toEqual([2, 0]);
  });
});

// Both wait for a timer of one minute on the server, so they wait together.
test('a workflow that hears nothing completes if it is idle, and reads the log if it is suspended', async () => {
  const idle = await start({ model: scriptedModel(['One', 'Two']) });
  await idle.agent.prompt('Go');
  const options = { model: scriptedModel([calls('pay'), 'Paid']), tools: [spyTool('pay', { needsApproval: true })] };
  const { id, agent } = await start(options);
  const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
  const local = await openConversation({ store, id, ...options, model: scriptedModel([]) });
  onTestFinished(() => local.close());
  expect(await local.approve(approvalId)).toBe('accepted');

  expect((await local.waitForIdle()).text).toBe('Paid');
  await workflowOf(idle.id).result();
  expect((await idle.agent.prompt('Again')).text).toBe('Two');
});
