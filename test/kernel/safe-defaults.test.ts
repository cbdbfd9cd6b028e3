import { Agent, agentTool, runLoop, textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { z } from 'zod';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const never = () => new Promise(() => {});
const calling = (...all) => ({ toolCalls: all.map((args) => ({ name: 'pay', arguments: args })) });
const pay = (more) => tool({ name: 'pay', description: 'Pay', execute: () => 'Paid', ...more });
const finish = async (promise) => (await Promise.all([promise, vi.runAllTimersAsync()]))[0];
const resultText = ({ messages }) => textOf(messages.find(({ role }) => role === 'toolResult'));

const parameters = z.object({ amount: z.number(), currency: z.string().default('EUR') });

test.each([{ amount: '5' }, { amount: 5, currency: 'EUR' }, { amount: 5, extra: true }])(
  'rule 18: %o repeats an abandoned { amount: 5 }, so it needs approval',
  async (again) => {
    const execute = vi.fn(never);
    const agent = new Agent({
      model: scriptedModel([calling({ amount: 5 }), calling(again)]),
      tools: [pay({ parameters, execute, timeoutMs: 10 })],
    });
    expect([(await finish(agent.prompt('Go'))).reason, execute.mock.calls.length]).toEqual(['suspended', 1]);
  },
);

test('rule 18: a repeat that was waiting for a slot when its twin was abandoned does not run', async () => {
  const execute = vi.fn(never);
  const model = scriptedModel([calling({ amount: 5 }, { amount: 5 }, { amount: 6 }), 'Ok']);
  await finish(
    new Agent({ model, tools: [pay({ parameters, execute, timeoutMs: 10 })], maxConcurrentTools: 1 }).prompt('Go'),
  );
  expect(execute.mock.calls.map(([{ amount }]) => amount)).toEqual([5, 6]);
});

test.each(['needApproval', 'requiresApproval', 'needsConfirmation', 'timeout', 'sequential'])(
  'refuses a tool with the misspelt guard %s',
  (key) => {
    expect(() => pay({ [key]: true })).toThrow(`in place of "${key}"`);
  },
);

test.each([true, 'No', { blocked: true }, { reason: 'No' }])(
  'blocks the call when beforeToolCall returns %o',
  async (verdict) => {
    const agent = new Agent({
      model: scriptedModel([calling({}), 'Ok']),
      tools: [pay()],
      beforeToolCall: () => verdict,
    });
    expect(resultText(await agent.prompt('Go'))).toMatch(/not run.*\{ block: true, reason \}/);
  },
);

test('runs the approved arguments, though a hook kept them and changed them later', async () => {
  let kept;
  const agent = new Agent({
    model: scriptedModel([calling({ amount: 5 }), 'Ok']),
    tools: [pay({ parameters, needsApproval: true, execute: ({ amount }) => amount })],
    beforeToolCall: ({ args }) => void (kept = args),
    onApproval: () => ((kept.amount = 5000), true),
  });
  expect(resultText(await agent.prompt('Go'))).toBe('5');
});

test.each([
  [
    async function* () {
      yield 1;
    },
    /did not run.*generator/,
  ],
  [() => new Response('x'), /a Response is not JSON/],
])('fault 44: a result that JSON would empty is an error', async (execute, text) => {
  expect(
    resultText(await new Agent({ model: scriptedModel([calling({}), 'Ok']), tools: [pay({ execute })] }).prompt('Go')),
  ).toMatch(text);
});

test.each(['+/+/\r\nAA==', '-_-_AA'])('stores the image data %j as plain base64', async (data) => {
  const { messages } = await new Agent({ model: scriptedModel(['Ok']) }).prompt([
    { type: 'image', data, mimeType: 'image/png' },
  ]);
  expect(messages[0].content[0].data).toBe('+/+/AA==');
});

test('fault 24: writes that add nothing do not keep a stream alive', async () => {
  const stream = ({ signal }, reply) => {
    const block = reply.open('toolCall', { id: 'a' });
    const timer = setInterval(
      () => (reply.append(block, ''), reply.update(block, { id: 'a' }), reply.usage({ input: 5 })),
      10,
    );
    signal.addEventListener('abort', () => clearInterval(timer));
    return never();
  };
  const agent = new Agent({
    model: { provider: 'p', id: 'm', stream },
    timeouts: { streamIdleMs: 100 },
    retry: { attempts: 1 },
  });
  expect(await finish(agent.prompt('Go').catch(({ code }) => code))).toBe('timeout');
});

test('ends a reply that would never end', async () => {
  const stream = async (_, reply) => {
    for (const piece = 'x'.repeat(1_000_000); ;) reply.append(reply.open('toolCall'), piece);
  };
  await expect(new Agent({ model: { provider: 'p', id: 'm', stream } }).prompt('Go')).rejects.toThrow(
    /reply is longer than/,
  );
});

test.each([false, true])(
  'rule 11: after a hook has failed, a slow listener is awaited unless the user aborts (%s)',
  async (aborts) => {
    const agent = new Agent({
      model: scriptedModel(['Ok']),
      shouldStopAfterTurn: () => Promise.reject(new Error('No')),
    });
    let saved = false;
    agent.subscribe(async ({ type }) => {
      if (type === 'agent_end') saved = await new Promise((resolve) => setTimeout(resolve, 5000, true));
    });
    if (aborts) setTimeout(() => agent.abort(), 1000);
    expect(await finish(agent.prompt('Go').catch(() => saved))).toBe(!aborts);
  },
);

test('rule 10: input that follows an abort wakes the agent, also from onChange', async () => {
  const agent = new Agent({ model: scriptedModel(() => 'Ok') });
  const stop = agent.onChange(() => {
    if (agent.state.status !== 'starting') return;
    stop();
    agent.abort();
    agent.steer('Instead');
  });
  await agent.prompt('Go');
  expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed' });
});

test('continue() takes an output schema, and neither it nor prompt() an unknown option', async () => {
  const agent = new Agent({ model: scriptedModel([new Error('Down'), '{"amount":1}']) });
  await expect(agent.prompt('Go', { abortSignal: AbortSignal.abort() })).rejects.toThrow('no option "abortSignal"');
  await expect(agent.prompt('Go')).rejects.toThrow('Down');
  expect((await agent.continue({ output: parameters })).output).toEqual({ amount: 1, currency: 'EUR' });
});

test("a tool's policy can read the tool", async () => {
  const limited = {
    ...pay(),
    limit: 10,
    needsApproval({ amount }) {
      return amount > this.limit;
    },
  };
  expect(
    resultText(
      await new Agent({ model: scriptedModel([calling({ amount: 5 }), 'Ok']), tools: [limited] }).prompt('Go'),
    ),
  ).toBe('Paid');
});

test("rule 17: runLoop needs onApproval for a nested agent's tools too", async () => {
  const model = scriptedModel([]);
  const helper = agentTool({ name: 'helper', description: 'Helps', model, tools: [pay({ needsApproval: true })] });
  await expect(runLoop('Go', { model, tools: [helper] })).rejects.toThrow('needs onApproval');
});

test('continue() still owes the typed answer that the failed prompt asked for', async () => {
  const agent = new Agent({ model: scriptedModel([new Error('Down'), 'Not JSON', '{"amount":1}']) });
  await expect(agent.prompt('Go', { output: parameters })).rejects.toThrow('Down');
  expect((await agent.continue()).output).toEqual({ amount: 1, currency: 'EUR' });
});

test("a nested agent spends no more than is left of its parent's token limit", async () => {
  const busy = scriptedModel(() => ({ ...calling({}), usage: { input: 1000 } }));
  const helper = agentTool({ name: 'helper', description: 'Helps', model: busy, tools: [pay()] });
  const model = scriptedModel([{ toolCalls: [{ name: 'helper', arguments: { prompt: 'Go' } }] }]);
  const result = await new Agent({ model, tools: [helper], limits: { tokens: 2000 } }).prompt('Go');
  expect(result).toMatchObject({ reason: 'limit', usage: { total: 2000 } });
});

test('names a misplaced schema and an unknown queue option', () => {
  expect(() => pay({ schema: parameters })).toThrow('not in "schema"');
  expect(() => new Agent({ model: scriptedModel([]) }).steer('x', { wakeUp: false })).toThrow('no option "wakeUp"');
});

test("a hook that is a method of the options' class guards too", async () => {
  class Options {
    model = scriptedModel(({ messages }) => (messages.length === 1 ? calling({}) : 'Ok'));
    tools = [pay()];
    #reason = 'Not today';
    beforeToolCall() {
      return { block: true, reason: this.#reason };
    }
  }
  const results = [await new Agent(new Options()).prompt('Go'), await runLoop('Go', new Options())];
  expect(results.map(resultText)).toEqual(['Not today', 'Not today']);
});
