import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { agentTool, ModelError, textOf } from 'loopchart';
import { openConversation, readLog } from 'loopchart/durable';
import { connectConversation } from 'loopchart/temporal';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { assertEventOrder } from '../support/contract.ts';
import { calls, deferred, fail, heldTool, lines, never, resultsIn, spyTool, watch } from '../support/script.ts';
import { channel, client, connect, historiesOf, start, store, textIn, work, workflowOf } from './temporal/services.ts';

const payTool = () => spyTool('pay', { needsApproval: true });

describe('workflow history', () => {
  test('holds references only, so a 3 MB prompt and tool result pass', async () => {
    const big = 'SECRET result '.padEnd(3_000_000, 'x');
    const model = scriptedModel([
      { text: 'Hal', error: new ModelError('overloaded', 'SECRET error') },
      { text: 'SECRET reply', ...calls({ name: 'read', arguments: { path: 'SECRET path' } }, 'pay') },
      'SECRET answer',
    ]);
    const { id, agent } = await start({
      model,
      tools: [spyTool('read', { execute: () => big }), payTool()],
      context: { customer: 'SECRET context' },
      limits: { toolResultChars: Infinity },
      retry: { baseDelayMs: 0 },
      shouldStopAfterTurn: ({ turn }) => turn === 2 && fail(new Error('SECRET hook')),
      onError() {},
    });
    const [{ approvalId }] = (await agent.prompt('SECRET prompt '.padEnd(3_000_000, 'y'))).pendingApprovals;
    await agent.steer('SECRET steering').accepted;
    await agent.deny(approvalId, 'SECRET reason');
    expect((await agent.waitForIdle()).error).toMatchObject({
      code: 'hook_error',
      message: expect.stringContaining('SECRET hook'),
    });
    expect(textOf(resultsIn(agent.state.messages)[0]) === big).toBe(true);
    expect(textOf(resultsIn(model.requests[2].messages)[0]) === big).toBe(true);
    const history = textIn(await historiesOf(id));
    expect(history).toContain('attempt.failed');
    expect(history).not.toContain('SECRET');
    expect(history.length).toBeLessThan(50_000);
  });

  test('gains two activities for a turn with one call', async () => {
    const { id, agent } = await start({
      model: scriptedModel([calls('a'), calls('a'), 'Done']),
      tools: [spyTool('a')],
    });
    await agent.prompt('Go');
    const [{ events }] = await historiesOf(id);
    expect(events.filter((event) => event.activityTaskScheduledEventAttributes)).toHaveLength(2 + 2 + 1);
  });

  test('continues as new with the queues, the pending approvals and the spent limits', async () => {
    const [a, pay] = [spyTool('a'), payTool()];
    const turns: number[] = [];
    const { id, agent } = await start({
      model: scriptedModel((_, index) => (index === 4 ? calls('pay') : index === 6 ? 'Paid' : calls('a'))),
      tools: [a, pay],
      limits: { turns: 9 },
      shouldStopAfterTurn: ({ turn }) => !turns.push(turn),
      maxHistoryEvents: 30,
    });
    const seen = watch(agent);
    const later = agent.followUp('Later', { wake: false });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    const before = await historiesOf(id);
    // Each continue() signals the workflow and lengthens the history, until the workflow renews itself while it waits.
    while ((await historiesOf(id)).length === before.length) await agent.continue();
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'suspended', pendingApprovals: [{ approvalId }] });
    expect(agent.state.queued).toMatchObject([{ id: later.id }]);

    expect(await agent.approve(approvalId)).toBe('accepted');
    const result = await agent.waitForIdle();
    expect(result).toMatchObject({ reason: 'limit', limit: 'turns' });
    expect(lines(result.messages).slice(13, 15)).toEqual(['assistant: Paid', 'user: Later']);
    expect([a.runs.length, pay.runs.length, turns]).toEqual([7, 1, [1, 2, 3, 4, 5, 6, 7, 8, 9]]);
    expect(before.length).toBeGreaterThan(2);
    assertEventOrder(seen.events);
    expect(seen.named('agent_start')).toHaveLength(1);
  });
});

describe('clients', () => {
  test('hear deltas and tool updates while they are made, however long', async () => {
    const long = '😀"\\\0'.repeat(5_000);
    const [heard, updated] = [deferred(), deferred()];
    const model = {
      provider: 'test',
      id: 'slow',
      async stream({ messages }, reply) {
        if (messages.length > 1) return { stopReason: 'stop' };
        reply.text('DELTA');
        await heard.promise;
        reply.text(long);
        reply.open('toolCall', { id: 'a', name: 'a' });
        return { stopReason: 'stop' };
      },
    };
    const execute = (_, { update }) => (update({ done: 1n }), updated.promise);
    const { id, agent } = await start({ model, tools: [spyTool('a', { execute })] });
    const other = await connect(id, id);
    const seen = watch(other);
    const run = agent.prompt('Go');
    await seen.until('message_update');
    expect([textOf(other.state.streamingMessage), other.state.status]).toEqual(['DELTA', 'running']);
    expect(await other.chartState()).toBe('streaming');
    heard.resolve();
    expect(await seen.until('tool_execution_update')).toMatchObject({ toolCallId: 'a', update: { done: '1' } });
    expect((await connect(id, id)).state.pendingToolCalls).toEqual(['a']);
    updated.resolve();
    await run;
    await seen.until('agent_end');
    const deltas = seen.named('message_update').map(({ delta }) => delta.text);
    expect(deltas.join('')).toBe(`DELTA${long}`);
    assertEventOrder(seen.events);
    expect(textIn(await historiesOf(id))).not.toContain('DELTA');
  });

  test('get every result from the log when the channel loses everything', async () => {
    const errors = [];
    const deaf = { ...channel, publish: async () => fail(new Error('Channel down')) };
    const model = scriptedModel([calls('a'), 'Done']);
    const { agent } = await start({ model, tools: [spyTool('a')], channel: deaf, onError: (e) => errors.push(e) });
    expect((await agent.prompt('Go')).text).toBe('Done');
    expect(errors).toMatchObject([{ message: 'Channel down' }]);
  });

  test('have their input, decisions and abort stored while no worker runs', async () => {
    const pay = payTool();
    const options = { model: scriptedModel([calls('pay'), 'Paid']), tools: [pay] };
    const { id, agent, worker } = await start(options);
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    expect((await workflowOf(id).describe()).raw.pendingActivities).toEqual([]);
    await worker.close();

    const other = await connect(id, id);
    expect(await other.waitForIdle()).toMatchObject({ reason: 'suspended', pendingApprovals: [{ approvalId }] });
    await other.steer('Meanwhile').accepted;
    const outcomes = await Promise.all([agent.approve(approvalId), other.approve(approvalId)]);
    expect(outcomes.toSorted()).toEqual(['accepted', 'duplicate']);
    const next = await work(id, options);
    const { messages } = await agent.waitForIdle();
    expect(lines(messages).slice(2)).toEqual(['toolResult: pay ran', 'user: Meanwhile', 'assistant: Paid']);
    expect(pay.runs).toHaveLength(1);

    await next.close();
    const run = agent.prompt('Never mind');
    await agent.abort();
    await work(id, options);
    expect((await run).reason).toBe('aborted');
    expect(options.model.requests).toHaveLength(2);
  });

  test('that prompt at once start one run between them', async () => {
    const held = heldTool('held');
    const { id, agent } = await start({ model: scriptedModel([calls('held'), 'Done']), tools: [held] });
    const runs = [agent, await connect(id, id)].map((handle) => handle.prompt('Go').catch((error) => error));
    expect((await Promise.race(runs)).message).toMatch(/during a run/);
    held.finish();
    expect((await Promise.all(runs)).filter(({ text }) => text === 'Done')).toHaveLength(1);
  });

  test('do not see a run as suspended that their listener answers', async () => {
    const { agent } = await start({ model: scriptedModel([calls('pay'), 'Paid']), tools: [payTool()] });
    agent.subscribe(async (event) => {
      if (event.type !== 'approval_request') return;
      while ((await agent.chartState()) !== 'awaiting-approval');
      await agent.approve(event.approvalId);
    });
    expect((await agent.prompt('Go')).text).toBe('Paid');
  });

  test('do not wait past a deadline for a listener that waits for the person', async () => {
    const model = scriptedModel([calls('pay'), 'Not paid']);
    const { agent } = await start({ model, tools: [payTool()], timeouts: { approvalMs: 1 } });
    agent.subscribe((event) => event.type === 'approval_request' && never());
    expect((await agent.prompt('Go')).text).toBe('Not paid');
  });

  test('wait for the run that their input wakes, also when it is sent after an abort', async () => {
    const held = heldTool('held');
    const { agent } = await start({ model: scriptedModel(['One', calls('held'), 'Two']), tools: [held] });
    agent.followUp('Hi');
    expect((await agent.waitForIdle()).text).toBe('One');
    const run = agent.prompt('Go');
    await held.started;
    void agent.abort();
    agent.steer('Instead');
    expect((await run).reason).toBe('aborted');
    expect(lines((await agent.waitForIdle()).messages)).toEqual(['user: Instead', 'assistant: Two']);
  });

  test('abort a run through its signal', async () => {
    const held = heldTool('held');
    const model = scriptedModel([calls('held')]);
    const { id, agent } = await start({ model, tools: [held] });
    expect((await agent.prompt('Early', { signal: AbortSignal.abort() })).reason).toBe('aborted');
    expect(model.requests).toEqual([]);
    const controller = new AbortController();
    const run = agent.prompt('Go', { signal: controller.signal });
    await held.started;
    controller.abort();
    expect((await run).reason).toBe('aborted');
    const [{ events }] = await historiesOf(id);
    expect(events.filter((event) => event.activityTaskCancelRequestedEventAttributes)).toHaveLength(1);
  });

  test("apply their output schema's transforms and refinements", async () => {
    const { agent } = await start({ model: scriptedModel(() => '{"at":"2020-01-02"}') });
    const date = z.object({ at: z.string().transform((text) => new Date(text)) });
    expect((await agent.prompt('When?', { output: date })).output).toEqual({ at: new Date('2020-01-02') });
    const refined = z.object({ at: z.string().refine((text) => text > '2021', 'Too early') });
    await expect(agent.prompt('When?', { output: refined })).rejects.toMatchObject({
      code: 'invalid_output',
      message: expect.stringContaining('Too early'),
    });
  });

  test('get their input in while other processes keep writing', async () => {
    const { id } = await start({ model: scriptedModel([]) });
    const rival = await connect(id, id);
    const outrun = {
      ...store,
      append: (...args) => rival.followUp('Noise', { wake: false }).accepted.then(() => store.append(...args)),
    };
    const agent = await connect(id, id, { store: outrun });
    await agent.steer('Mine', { wake: false }).accepted;
    expect(lines(agent.state.queued.map(({ message }) => message)).toSorted()).toEqual([
      'user: Mine',
      'user: Noise',
      'user: Noise',
    ]);
  });

  test('can close while the run goes on', async () => {
    const held = heldTool('held');
    const { id, agent } = await start({ model: scriptedModel([calls('held'), 'Done']), tools: [held] });
    const run = agent.prompt('Go');
    await held.started;
    await agent.close();
    expect((await run).reason).toBe('suspended');
    await expect(agent.prompt('More')).rejects.toThrow(/closed/);
    held.finish();
    expect((await (await connect(id, id)).waitForIdle()).text).toBe('Done');
  });

  test('load no Temporal package of their own', async () => {
    const entryPoints = [fileURLToPath(new URL('../../src/temporal/index.ts', import.meta.url))];
    const options = { bundle: true, packages: 'external', format: 'esm', write: false, metafile: true } as const;
    const [{ imports }] = Object.values((await build({ entryPoints, platform: 'node', ...options })).metafile.outputs);
    const kinds = imports.filter(({ path }) => path.startsWith('@temporalio')).map(({ kind }) => kind);
    expect(new Set(kinds)).toEqual(new Set(['dynamic-import']));
  });
});

describe('workers', () => {
  test('pass the approvals of a nested agent on, and count its tokens', async () => {
    const pay = payTool();
    const child = scriptedModel([calls('pay', 'pay'), { text: 'Paid', usage: { input: 7 } }]);
    const helper = agentTool({ name: 'helper', description: 'Helps', model: child, tools: [pay], timeoutMs: 60_000 });
    const model = scriptedModel([calls({ name: 'helper', arguments: { prompt: 'Pay' } }), 'Done']);
    const { agent } = await start({ model, tools: [helper] });
    let result = await agent.prompt('Go');
    await agent.deny(result.pendingApprovals[0].approvalId);
    result = await agent.waitForIdle();
    expect(result.pendingApprovals).toMatchObject([{ toolName: 'pay' }]);
    await agent.approve(result.pendingApprovals[0].approvalId);
    expect(await agent.waitForIdle()).toMatchObject({ text: 'Done', usage: { input: 7 } });
    expect(pay.runs).toHaveLength(1);
  });

  test("stop a tool's clock while it waits for a worker or a person", async () => {
    const asks = (_, { requestApproval }) => requestApproval({ toolName: 'inner', args: {} });
    const { agent } = await start({
      model: scriptedModel([calls('asks', 'asks'), 'Done']),
      tools: [spyTool('asks', { execute: asks, timeoutMs: 500 })],
      timeouts: { approvalMs: 1_000 },
      temporal: { maxConcurrentActivityTaskExecutions: 1 },
    });
    const seen = watch(agent);
    await agent.prompt('Go');
    const { messages } = await seen.until('agent_end');
    expect(resultsIn(messages).map((result) => JSON.parse(textOf(result)).reason)).toEqual(
      Array(2).fill('The approval timed out.'),
    );
  });

  test('abandon a hook that ignores an abort', async () => {
    const entered = deferred();
    const a = spyTool('a');
    const beforeToolCall = () => (entered.resolve(), never());
    const { agent } = await start({ model: scriptedModel([calls('a')]), tools: [a], beforeToolCall });
    const run = agent.prompt('Go');
    await entered.promise;
    await agent.abort();
    expect(resultsIn((await run).messages).map(textOf)).toEqual([expect.stringMatching(/was not run/)]);
  });

  test('configure each conversation by itself, and end a run whose configuration fails', async () => {
    const model = scriptedModel(() => 'Hi');
    const configure = async ({ context }) => ({ systemPrompt: `Speak ${context.language}` });
    const { id, agent } = await start({ model, configure, context: { language: 'Welsh' }, onError() {} });
    await agent.prompt('Go');
    expect(model.requests).toMatchObject([{ systemPrompt: 'Speak Welsh' }]);
    await expect((await connect(id, randomUUID())).prompt('Go')).rejects.toMatchObject({
      code: 'hook_error',
      message: expect.stringMatching(/^configure failed/),
    });
  });

  test('read each entry of the log once, however many turns follow it', async () => {
    let read = 0;
    const counting = {
      ...store,
      async read(...args) {
        const log = await store.read(...args);
        read += log.entries.length;
        return log;
      },
    };
    const model = scriptedModel([calls('a'), calls('a'), 'One', 'Two']);
    const { agent } = await start({ model, tools: [spyTool('a')], store: counting });
    await agent.prompt('Go');
    await agent.prompt('Again');
    // The first entry and the two prompts. The worker wrote the rest itself.
    expect(read).toBe(3);
  });

  test.each([200, 0])('that cache %i conversations serve a new one under a deleted id', async (cachedConversations) => {
    const model = scriptedModel(['One', 'Two']);
    const { id, agent } = await start({ model, cachedConversations });
    await agent.prompt('Old');
    await agent.close();
    await store.delete(id);
    expect((await (await connect(id, id)).prompt('New')).text).toBe('Two');
    expect(lines(model.requests[1].messages)).toEqual(['user: New']);
  });
});

describe('openConversation on the same id', () => {
  async function open(id, options) {
    const agent = await openConversation({ store, id, pollMs: 20, ...options });
    onTestFinished(() => agent.close());
    return agent;
  }

  test('reads the run and adds input, but cannot drive until the run has ended', async () => {
    const held = heldTool('held');
    const { id, agent } = await start({ model: scriptedModel([calls('held'), 'Done', 'Back']), tools: [held] });
    const run = agent.prompt('Go');
    await held.started;
    const model = scriptedModel(['Local']);
    const local = await open(id, { model, tools: [held] });
    expect([local.state.status, ...lines(local.state.messages)]).toEqual([
      'running-elsewhere',
      'user: Go',
      'assistant: [held]',
    ]);
    await expect(local.prompt('Mine')).rejects.toThrow(/another process/);
    await local.steer('From outside').accepted;
    const continued = local.continue();
    held.finish();
    expect(lines((await run).messages).slice(3)).toEqual(['user: From outside', 'assistant: Done']);
    expect((await continued).text).toBe('Done');
    expect([model.requests.length, held.runs.length]).toEqual([0, 1]);

    expect((await local.prompt('Mine')).text).toBe('Local');
    expect((await agent.prompt('Yours')).text).toBe('Back');
    expect(lines(agent.state.messages).slice(5, 7)).toEqual(['user: Mine', 'assistant: Local']);
  });

  test('hands over a run that waits for an approval', async () => {
    const [id, pay] = [randomUUID(), payTool()];
    const options = { model: scriptedModel([calls('pay'), 'Paid']), tools: [pay] };
    const local = await open(id, options);
    const [{ approvalId }] = (await local.prompt('Go')).pendingApprovals;
    await local.close();
    await work(id, options);
    const agent = await connect(id, id);
    expect([await agent.chartState(), agent.state.status]).toEqual(['interrupted', 'awaiting-approval']);
    expect(await agent.approve(approvalId)).toBe('accepted');
    expect((await agent.waitForIdle()).text).toBe('Paid');
    expect(pay.runs).toHaveLength(1);
  });

  test('keeps a run that it is driving', async () => {
    const [id, held] = [randomUUID(), heldTool('held')];
    const run = (await open(id, { model: scriptedModel([calls('held'), 'Local']), tools: [held] })).prompt('Go');
    await held.started;
    const model = scriptedModel([]);
    await work(id, { model, tools: [held] });
    const agent = await connect(id, id);
    await expect(agent.prompt('Mine')).rejects.toThrow(/during a run/);
    const joined = agent.continue();
    while (
      (await workflowOf(id)
        .query('status')
        .catch(() => {})) !== 'running-elsewhere'
    );
    held.finish();
    expect([(await run).text, (await joined).text, model.requests]).toEqual(['Local', 'Local', []]);
    expect((await readLog(store, id)).filter(({ type }) => type === 'run_resume')).toEqual([]);
  });
});

describe('wrong options', () => {
  const model = scriptedModel([]);

  test.each([
    [{ store: undefined }, /"store"/],
    [{ channel: undefined }, /postgresChannel/],
    [{ messages: [] }, /connectConversation/],
    [{ inspect() {} }, /chartState/],
    [{ leaseMs: 10 }, /leaseMs/],
    [{ taskQueue: '' }, /taskQueue/],
    [{ limit: {} }, /no option "limit"/],
  ])('start no worker: %o', async (options, message) => {
    await expect(work('unused', { model, ...options })).rejects.toThrow(message);
  });

  test.each([
    [{ client: undefined }, /"client"/],
    [{ limits: { turns: 1 } }, /go to startWorker/],
    [{ id: '😀'.repeat(250) }, /too long/],
  ])('leave no conversation behind: %#', async (options, message) => {
    const { id = randomUUID() } = options;
    await expect(connectConversation({ client, store, channel, id, ...options })).rejects.toThrow(message);
    expect(await readLog(store, id)).toEqual([]);
  });
});
