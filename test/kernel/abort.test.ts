// Abort, whatever the code that the loop calls does about it.

import { getEventListeners } from 'node:events';
import { ModelError, textOf } from 'loopchart';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { after, fakeClock, modelOf, pass, scripted, timed } from '../support/agent.ts';
import { assertEventOrder, assertPaired } from '../support/contract.ts';
import { calls, deferred, heldTool, line, lines, never, resultsIn, spyTool } from '../support/script.ts';

beforeEach(fakeClock);

const HOOKS = 'transformContext convertToLlm onOverflow beforeToolCall onApproval afterToolCall shouldStopAfterTurn';
const EVENTS = `agent_start turn_start message_start message_update message_end retry tool_execution_start approval_request
  approval_end tool_execution_update tool_execution_end turn_end agent_end`;
const PLACES = `model validation needsApproval execute output ${HOOKS} ${EVENTS}`.split(/\s+/);

/** A run that visits every place where the loop calls user code. It gets stuck on its first visit to `place`. */
function stuckAt(place: string, options = {}) {
  const stuck = deferred<unknown>();
  const visits: string[] = [];
  const visit = (name: string, value?: unknown) => {
    const first = !visits.includes(name);
    visits.push(name);
    return name === place && first ? stuck.promise.then(() => value) : value;
  };
  const schema = (name: string) => ({
    '~standard': { validate: (value) => visit(name, { value }), jsonSchema: { input: () => ({ type: 'object' }) } },
  });
  const a = spyTool('a', {
    parameters: schema('validation'),
    needsApproval: () => visit('needsApproval', true),
    execute: (_, { update }) => (update('Working'), visit('execute', 'Result')),
  });
  const script = [new ModelError('context_overflow', 'Too long'), { text: 'Hm', ...calls('a') }];
  const started = scripted((_, index) => visit('model', script[index] ?? '{}'), {
    tools: [a],
    transformContext: (messages) => visit('transformContext', messages),
    convertToLlm: (messages) => visit('convertToLlm', messages),
    onOverflow: ({ messages }) => visit('onOverflow', messages),
    beforeToolCall: () => visit('beforeToolCall'),
    onApproval: () => visit('onApproval', true),
    afterToolCall: () => visit('afterToolCall'),
    shouldStopAfterTurn: () => visit('shouldStopAfterTurn', false),
    ...options,
  });
  started.agent.subscribe(({ type }) => visit(type));
  const run = started.agent.prompt('Go', { output: schema('output') });
  return { ...started, run, stuck, visits };
}

describe.each(['resolves', 'rejects'])('with code that ignores the abort and %s much later', (how) => {
  test.each(PLACES)('rule 9, fault 32: a run stuck in %s ends within the grace period', async (place) => {
    const { agent, run, seen, stuck, visits } = stuckAt(place);
    await pass(1000);
    expect(visits).toContain(place);
    const before = visits.length;
    agent.abort();
    const { result, ms } = await timed(run);
    expect(ms).toBeLessThanOrEqual(250);
    expect(result.reason).toBe(place === 'agent_end' ? 'completed' : 'aborted');
    expect(visits.slice(before).filter((name) => !EVENTS.includes(name) || name === 'approval_request')).toEqual([]);
    assertPaired(agent.state.messages);

    const [state, count] = [agent.state, visits.length];
    if (how === 'resolves') stuck.resolve(undefined);
    else stuck.reject(new Error('Late'));
    await pass(1000);
    expect([agent.state === state, visits.slice(count), vi.getTimerCount()]).toEqual([true, [], 0]);
    expect((await timed(agent.prompt('Next'))).result.reason).toBe('completed');
    assertEventOrder(seen.events);
  });
});

test.each([0, 5000])('rule 9: the grace period can be %i ms, and a second abort does not renew it', async (ms) => {
  const { agent, run } = stuckAt('execute', { timeouts: { abortGraceMs: ms } });
  await pass();
  agent.abort();
  setTimeout(() => agent.abort(), ms / 2);
  expect((await timed(run)).ms).toBe(ms);
});

test('rule 9: a stuck tool and a stuck listener share one grace period', async () => {
  const { agent, run } = stuckAt('execute');
  await pass();
  agent.subscribe(never);
  agent.abort();
  expect((await timed(run)).ms).toBe(250);
});

test.each(HOOKS.split(' '))('rule 9: the signal reaches %s, whose rejection is then no error', async (hook) => {
  const waitForAbort = (...args) => {
    const { signal } = args.findLast((arg) => arg.signal);
    return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  };
  const { agent, run, errors } = stuckAt('nowhere', { [hook]: waitForAbort });
  await pass();
  agent.abort();
  expect(await timed(run)).toMatchObject({ ms: 0, result: { reason: 'aborted' } });
  expect(errors).toEqual([]);
});

test('rule 9: a tool that finishes within the grace period keeps its result', async () => {
  const { agent } = scripted([calls('a')], { tools: [spyTool('a', { execute: () => after(100, 'Saved') })] });
  const run = agent.prompt('Go');
  await pass();
  agent.abort();
  const { result, ms } = await timed(run);
  expect([result.reason, ms, line(result.messages[2])]).toEqual(['aborted', 100, 'toolResult: Saved']);
});

test('rule 9: a result that afterToolCall has not passed is not stored', async () => {
  const { agent, run } = stuckAt('afterToolCall');
  await pass();
  agent.abort();
  expect(resultsIn((await timed(run)).result.messages).map(textOf)).toEqual([expect.stringMatching(/ran.*withheld/)]);
});

test('rule 9: a call that waits for a free slot never starts', async () => {
  const [a, b] = [spyTool('a', { execute: () => after(100) }), spyTool('b')];
  const { agent } = scripted([calls('a', 'b')], { tools: [a, b], maxConcurrentTools: 1 });
  const run = agent.prompt('Go');
  await pass();
  agent.abort();
  expect(textOf((await timed(run)).result.messages[3])).toContain('not run');
  expect(b.runs).toEqual([]);
});

test('rule 9: a tool that aborts its own run keeps its siblings from starting', async () => {
  const [a, b] = [spyTool('a', { execute: () => agent.abort() }), spyTool('b')];
  const { agent } = scripted([calls('a', 'b')], { tools: [a, b] });
  expect((await agent.prompt('Go')).reason).toBe('aborted');
  expect(b.runs).toEqual([]);
});

test("fault 33: an abort in the second call's preflight starts no tool and asks for nothing", async () => {
  const tools = ['a', 'b', 'c'].map((name) => spyTool(name, { needsApproval: name === 'c' }));
  const checked: string[] = [];
  const { agent, seen } = scripted([calls('a', 'b', 'c')], {
    tools,
    beforeToolCall: ({ toolCall }) => void (checked.push(toolCall.name) === 2 && agent.abort()),
  });
  const { messages } = await agent.prompt('Go');
  expect([checked, tools.flatMap(({ runs }) => runs), seen.named('approval_request')]).toEqual([['a', 'b'], [], []]);
  expect(resultsIn(messages).map(textOf)).toEqual(Array(3).fill(expect.stringContaining('not run')));
  assertEventOrder(seen.events);
});

test('fault 34: an abort with steering queued makes no further request', async () => {
  const a = heldTool('a');
  const { agent, model, seen } = scripted([calls('a')], { tools: [a] });
  const run = agent.prompt('Go');
  await a.started;
  agent.steer('Now');
  agent.abort();
  a.finish();
  await timed(run);
  expect(seen.named('agent_end')).toMatchObject([{ reason: 'aborted' }]);
  expect([model.requests.length, agent.state.queued.length, agent.state.status]).toEqual([1, 1, 'idle']);
});

test('rule 10: input that follows an abort starts the next run', async () => {
  const { agent } = scripted([never, 'Ok']);
  const run = agent.prompt('Go');
  await pass();
  agent.abort();
  agent.steer('Instead');
  expect((await run).reason).toBe('aborted');
  expect(lines((await agent.waitForIdle()).messages)).toEqual(['user: Instead', 'assistant: Ok']);
});

test('fault 35: an abort from a loop over events() ends it cleanly, with the text and usage so far', async () => {
  const model = modelOf(async (_, reply) => {
    reply.usage({ input: 9 });
    for (const word of ['One', ' two']) reply.text(word);
    return never();
  });
  const { agent } = scripted([], { model });
  const events = agent.events();
  const run = agent.prompt('Go');
  let last;
  for await (last of events) if (last.delta?.text === ' two') agent.abort();
  expect(last).toMatchObject({ type: 'agent_end', reason: 'aborted' });
  expect(await run).toMatchObject({ partialText: 'One two', usage: { input: 9 } });
});

describe("a prompt's signal", () => {
  test('that has fired already keeps the prompt and sends nothing', async () => {
    const { agent, model } = scripted(['Ok']);
    expect((await agent.prompt('Go', { signal: AbortSignal.abort() })).reason).toBe('aborted');
    expect(model.requests).toEqual([]);
    expect((await agent.continue()).text).toBe('Ok');
    expect(lines(model.requests[0].messages)).toEqual(['user: Go']);
  });

  test('aborts its own run, also while that is suspended, and no later one', async () => {
    const [first, second] = [new AbortController(), new AbortController()];
    const { agent } = scripted(['Ok', calls('a')], { tools: [spyTool('a', { needsApproval: true })] });
    await agent.prompt('One', { signal: first.signal });
    await agent.prompt('Two', { signal: second.signal });
    first.abort();
    expect((await agent.waitForIdle()).reason).toBe('suspended');
    second.abort();
    expect((await agent.waitForIdle()).reason).toBe('aborted');
  });

  test('fault 37: has one listener through fifty turns and retries, and none after', async () => {
    const { signal } = new AbortController();
    const counts = new Set<number>();
    const script = (_, index) => {
      counts.add(getEventListeners(signal, 'abort').length);
      return index % 2 ? calls('a', 'a') : new ModelError('network', 'Reset');
    };
    const a = spyTool('a', {
      execute: (_, context) => {
        context.signal.addEventListener('abort', () => {});
        counts.add(getEventListeners(context.signal, 'abort').length);
      },
    });
    const { agent } = scripted(script, { tools: [a], limits: { turns: 50 } });
    expect((await timed(agent.prompt('Go', { signal }))).result.reason).toBe('limit');
    expect([[...counts], getEventListeners(signal, 'abort')]).toEqual([[1], []]);
  });
});
