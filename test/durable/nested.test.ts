import { Agent, agentTool, tool } from 'loopchart';
import { memoryStore, openConversation, readLog } from 'loopchart/durable';
import { replay, scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { calls, deferred, never, spyTool } from '../support/script.ts';
import { expireLease, mortal } from '../support/store-faults.ts';

async function open(store, options) {
  const agent = await openConversation({ store, id: 'chat', pollMs: 2, ...options });
  onTestFinished(() => agent.close({ graceMs: 0 }));
  return agent;
}

/** Makes the calls one after the other, for 100 tokens each, and then answers. */
function calling(id, ...names) {
  let tasks = 0;
  return scriptedModel(
    ({ messages }) => {
      const name = names[messages.filter(({ role }) => role === 'assistant').length];
      if (!name) return { text: 'Done', usage: { input: 1, output: 0 } };
      const args = name.endsWith('Agent') ? { prompt: `Task ${++tasks}` } : {};
      return { toolCalls: [{ name, arguments: args }], usage: { input: 100, output: 0 } };
    },
    { id },
  );
}

const nested = (name, model, tools) => agentTool({ name, description: 'Delegates.', model, tools });
const totals = ({ state }) => Object.fromEntries(Object.entries(state.usage).map(([id, { total }]) => [id, total]));

/** A grandchild pays, and then waits for an approval. */
function family() {
  const pay = spyTool('pay');
  const clerk = nested('clerkAgent', calling('small', 'pay', 'mail'), [pay, spyTool('mail', { needsApproval: true })]);
  const desk = nested('deskAgent', calling('medium', 'clerkAgent'), [clerk]);
  return { pay, options: { model: calling('large', 'deskAgent'), tools: [desk] } };
}

test('the tokens of nested agents show while they run, and are counted once', async () => {
  const agent = new Agent(family().options);
  const { pendingApprovals } = await agent.prompt('Go');
  expect(totals(agent)).toEqual({ large: 100, medium: 100, small: 200 });
  await agent.approve(pendingApprovals[0].approvalId);
  expect((await agent.waitForIdle()).usage.total).toBe(403);
  expect(totals(agent)).toEqual({ large: 101, medium: 101, small: 201 });
});

test('a crash loses neither the tokens of nested agents nor the guard on their calls', async () => {
  const store = memoryStore();
  const { pay, options } = family();
  const first = mortal(store);
  await (await openConversation({ store: first.store, id: 'chat', ...options })).prompt('Go');
  first.kill();
  await expireLease(store, 'chat');

  const agent = await open(store, options);
  expect(totals(agent)).toEqual({ large: 100, medium: 100, small: 200 });
  expect((await agent.continue()).usage.total).toBe(401);
  const { pendingApprovals } = await agent.regenerate();
  expect(pendingApprovals).toMatchObject([{ toolName: 'pay' }]);
  expect(pay.runs).toHaveLength(1);
});

test('the tokens that any tool counts are stored and reported while it runs', async () => {
  const store = memoryStore();
  const think = tool({
    name: 'think',
    description: 'Thinks.',
    execute(_, { addUsage }) {
      addUsage({ input: 7 }, 'thinker');
      return never();
    },
  });
  const options = { model: scriptedModel([calls('think')]), tools: [think] };
  for (const agent of [new Agent(options), await open(store, { ...options, model: scriptedModel([calls('think')]) })]) {
    const counted = deferred();
    agent.onChange(() => agent.state.usage.thinker && counted.resolve());
    void agent.prompt('Go');
    await counted.promise;
  }
  expect(totals(await open(store, options)).thinker).toBe(7);
});

test('a replay counts the tokens that were stored while a call ran', async () => {
  const store = memoryStore();
  const options = {
    ...family().options,
    onApproval: () => true,
    shouldStopAfterTurn: ({ usage }) => usage.total > 400,
  };
  expect((await (await open(store, options)).prompt('Go')).reason).toBe('stopped');
  expect(await replay(await readLog(store, 'chat'), options)).toMatchObject({ same: true });
});

test("a nested agent's request says that it repeats a call of a branch that was left", async () => {
  const agent = new Agent(family().options);
  const first = await agent.prompt('Go');
  expect(first.pendingApprovals[0]).not.toHaveProperty('repeats');
  agent.abort();
  await agent.waitForIdle();
  expect((await agent.regenerate()).pendingApprovals).toMatchObject([{ toolName: 'pay', repeats: 'leftBranch' }]);
  agent.abort();
});

test('a fork from before a message of an open run guards what that run has started, and leaves it open', async () => {
  const { pay, options } = family();
  for (const agent of [new Agent(options), await open(memoryStore(), options)]) {
    pay.runs.length = 0;
    const { pendingApprovals } = await agent.prompt('Go', { id: 'go' });
    await expect(agent.fork()).rejects.toMatchObject({ code: 'busy', message: expect.stringContaining('{ before }') });
    const fork = await agent.fork({ before: 'go' });
    expect(fork.state).toMatchObject({ status: 'idle', messages: [], pendingApprovals: [] });
    expect((await fork.prompt('Again')).pendingApprovals).toMatchObject([{ toolName: 'pay', repeats: 'leftBranch' }]);
    void fork.abort();
    await fork.waitForIdle();
    await fork.close?.();
    await agent.approve(pendingApprovals[0].approvalId);
    expect([(await agent.waitForIdle()).reason, pay.runs.length]).toEqual(['completed', 1]);
  }
});

test.each([1, 64])('another process sees the run suspend for nested agents, with %i slots', async (slots) => {
  const store = memoryStore();
  const clerk = nested('clerk', calling('small', 'mail'), [spyTool('mail', { needsApproval: true })]);
  const task = (prompt) => ({ id: prompt, name: 'clerk', arguments: { prompt } });
  const model = scriptedModel([calls(task('a'), task('b')), 'Done']);
  const options = { model, tools: [clerk], maxConcurrentTools: slots };
  await (await open(store, options)).prompt('Go');

  const follower = await open(store, options);
  const asked = [];
  let result = await follower.waitForIdle();
  while (result.reason === 'suspended') {
    const [{ approvalId, toolCallId }] = result.pendingApprovals;
    asked.push(toolCallId);
    expect(await follower.approve(approvalId)).toBe('accepted');
    result = await follower.waitForIdle();
  }
  expect([asked, result.text]).toEqual([['a', 'b'], 'Done']);
});

/** A store that gives each write of a tool's progress to `onProgress` first. */
function watchingProgress(onProgress) {
  const store = memoryStore();
  async function append(id, entry) {
    if (entry.data?.includes('"call_progress"')) await onProgress(entry);
    return store.append(id, entry);
  }
  return { ...store, append };
}

test('tokensLeft() counts the tokens that are on their way to the store', async () => {
  const sent = deferred();
  const stored = deferred();
  const store = watchingProgress(() => {
    sent.resolve();
    return stored.promise;
  });
  const left = [];
  const think = tool({
    name: 'think',
    description: 'Thinks.',
    async execute(_, { addUsage, tokensLeft }) {
      addUsage({ input: 600 }, 'thinker');
      left.push(tokensLeft());
      await sent.promise;
      left.push(tokensLeft());
      stored.resolve();
      await agent.note('after', true);
      left.push(tokensLeft());
    },
  });
  const agent = await open(store, { model: calling('large', 'think'), tools: [think], limits: { tokens: 1_000 } });
  expect((await agent.prompt('Go')).usage.total).toBe(701);
  expect(left).toEqual([300, 300, 300]);
});

test("a nested agent's call does not run if it cannot be stored", async () => {
  const store = watchingProgress(({ data }) => {
    if (data.includes('nestedCalls')) throw new Error('Disk full');
  });
  const pay = spyTool('pay');
  const tools = [nested('clerkAgent', calling('small', 'pay'), [pay])];
  const agent = await open(store, { model: calling('large', 'clerkAgent'), tools, storeTimeoutMs: 20, onError() {} });
  await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'commit_failed' });
  expect(pay.runs).toEqual([]);
});

test('a tool that counts tokens for every chunk writes about one record a second, and leaves no timer', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const records = [];
  const finished = deferred();
  const think = spyTool('think', {
    async execute(_, { addUsage }) {
      for (let chunk = 0; chunk < 1_000; chunk++) {
        addUsage({ output: 1 }, 'thinker');
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      await finished.promise;
      addUsage({ output: 1 }, 'thinker');
    },
  });
  const commit = (record) => void records.push(record);
  const agent = new Agent({ model: scriptedModel([calls('think'), 'Done']), tools: [think], commit });
  const running = agent.prompt('Go');
  await vi.advanceTimersByTimeAsync(11_000);
  expect(records.filter(({ type }) => type === 'call_progress').length).toBeLessThan(25);
  expect(agent.state.usage.thinker.total).toBe(1_000);
  finished.resolve();
  await running;
  expect([agent.state.usage.thinker.total, vi.getTimerCount()]).toEqual([1_001, 0]);
});

test('close() stores the tokens that a running tool has only just counted', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const store = memoryStore();
  const think = spyTool('think', {
    async execute(_, { addUsage }) {
      for (let chunk = 0; chunk < 300; chunk++) {
        addUsage({ output: 1 }, 'thinker');
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      return never();
    },
  });
  const options = { model: scriptedModel([calls('think')]), tools: [think], pollMs: 1_000 };
  const agent = await open(store, options);
  void agent.prompt('Go');
  await vi.advanceTimersByTimeAsync(3_000);
  expect(totals(agent).thinker).toBeLessThan(300);
  await Promise.all([agent.close({ graceMs: 0 }), vi.advanceTimersByTimeAsync(1)]);
  vi.useRealTimers();
  expect(totals(await open(store, options)).thinker).toBe(300);
});
