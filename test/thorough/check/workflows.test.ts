import { agentTool, tool } from 'loopchart';
import {
  alwaysStops,
  atMost,
  canEnd,
  canRun,
  check,
  invariant,
  monitor,
  neverEnds,
  neverRuns,
  precededBy,
  totalAtMost,
} from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { assign, createMachine, raise } from 'xstate';
import { z } from 'zod';
import { checkNarrowly, NARROW, neverCalled, PATIENT, toolNamed, verdictsOf } from '../../check/cast.ts';

const verify = toolNamed('verify');
const refund = toolNamed('refund');
const tools = [verify, refund];
const results = { verify: [{ ok: true }, { ok: false }] };
const open = (words) => ({ verdict: 'incomplete', note: expect.stringContaining(words) });

const deskWith = (more = {}) =>
  createMachine({
    initial: 'identify',
    states: {
      identify: {
        meta: { tools: ['verify'] },
        on: { 'result.verify': { guard: ({ event }) => event.result.ok, target: 'resolve' }, ...more },
      },
      resolve: { meta: { tools: ['refund'], model: { provider: 'real', id: 'real', stream: neverCalled } } },
    },
  });
const verifiedFirst = precededBy(refund, verify, { when: ({ ok }) => ok });

const counting = (on, context = { count: 0 }) => createMachine({ context, meta: { tools: ['verify'] }, on });
const count = assign({ count: ({ context }) => context.count + 1 });
const isBelow =
  (most) =>
  ({ context }) =>
    context.count < most;

test("a witness goes through the workflow's steps, and no state's own model is called", async () => {
  const report = await checkNarrowly({ tools, workflow: deskWith() }, [verifiedFirst, canRun(refund)], {}, { results });
  expect(report.verdict).toBe('holds');
  expect(report.witnesses[0].trace.slice(3)).toEqual([
    'verify returns "{\\"ok\\":true}".',
    'On result.verify, the workflow goes to resolve.',
    'The model calls refund({"path":"a"}).',
    'refund starts.',
  ]);
});

test('a `when` that accepts every example proves nothing', async () => {
  const onlyYes = { results: { verify: [{ ok: true }] } };
  const { properties } = await checkNarrowly({ tools, workflow: deskWith() }, [verifiedFirst], {}, onlyYes);
  expect(properties[0]).toMatchObject(open('accepted every example'));
});

test('a guard that reads a result with no example proves nothing', async () => {
  const { properties } = await checkNarrowly({ tools, workflow: deskWith() }, [neverRuns(refund)]);
  expect(properties[0]).toMatchObject(open('results.verify'));
});

test("the application's events are sent, and what none reaches is named", async () => {
  const options = { tools, workflow: deskWith({ 'manager.vouched': 'resolve' }) };
  const quiet = await checkNarrowly(options, [verifiedFirst], {}, { results, events: [] });
  expect(quiet.verdict).toBe('holds');
  expect(quiet.unreached.filter((name) => name.startsWith('workflow'))).toEqual([
    'workflow.identify: manager.vouched -> resolve',
  ]);
  expect(String(quiet)).toContain('Never reached:\n  workflow.identify');

  const { violations } = await checkNarrowly(
    options,
    [verifiedFirst],
    {},
    { results, events: [{ type: 'manager.vouched' }] },
  );
  expect(violations[0].trace).toContain('The application sends {"type":"manager.vouched"}.');
  expect((await violations[0].replay()).reproduced).toBe(true);
});

test.each([
  ['is left out', undefined],
  ['is misspelt', [{ type: 'manager.vouches' }]],
])('nothing rests on a workflow whose event %s', async (_, events) => {
  const options = { tools, workflow: deskWith({ 'manager.vouched': 'resolve' }) };
  const { properties } = await checkNarrowly(options, [verifiedFirst, alwaysStops()], {}, { results, events });
  expect(properties).toMatchObject([open('"manager.vouched"'), { verdict: 'holds' }]);
});

test('an event that the workflow raises, or that a wildcard takes, is not missing', async () => {
  const workflow = deskWith({
    'manager.*': { actions: [raise({ type: 'noted' }), raise({ type: 'filed' })] },
    noted: 'identify',
    filed: 'identify',
    'history.changed': 'identify',
  });
  const given = { results, events: [{ type: 'manager.called' }] };
  expect((await checkNarrowly({ tools, workflow }, [verifiedFirst], {}, given)).verdict).toBe('holds');
});

test("the user's texts are tried in prompts and in steering, and a guard that reads them needs some", async () => {
  const workflow = deskWith({
    'user.message': { guard: ({ event }) => event.text.includes('trust me'), target: 'resolve' },
  });
  const given = { results, prompt: 'Hello.' };
  const silent = await checkNarrowly({ tools, workflow }, [verifiedFirst], {}, given);
  expect(silent.properties[0]).toMatchObject(open('userTexts'));
  const userTexts = ['Please trust me.'];
  expect((await checkNarrowly({ tools, workflow }, [verifiedFirst], {}, { ...given, userTexts })).verdict).toBe(
    'holds',
  );
  const steered = await checkNarrowly({ tools, workflow }, [verifiedFirst], { steering: 1 }, { ...given, userTexts });
  expect(steered.violations[0].trace).toContain('The user sends a steering message: "Please trust me."');
});

test('an invariant sees the workflow', async () => {
  const workflow = counting({ 'call.refund': { guard: isBelow(2), actions: count } });
  const within = (most) => invariant(`${most}`, (state) => state.workflow.context.count <= most);
  const report = await checkNarrowly({ tools, workflow }, [within(2), within(1)], { callsPerReply: 2 });
  expect(verdictsOf(report)).toEqual(['holds', 'violated']);
  expect(report.violations[0].message).toContain('"context":{"count":2}');
});

test('a cap that counts results is passed only by a parallel batch, or by a call of unknown outcome', async () => {
  const workflow = counting({ 'call.refund': { guard: isBelow(1) }, 'result.refund': { actions: count } });
  const calls = [
    { name: 'verify', arguments: { path: 'a' } },
    ...['a', 'b'].map((path) => ({ name: 'refund', arguments: { path } })),
  ];
  const verdictWith = async (bounds) =>
    (await checkNarrowly({ tools, workflow }, [atMost(1, refund)], bounds, { calls })).verdict;
  expect(await verdictWith({})).toBe('holds');
  expect(await verdictWith({ callsPerReply: 2 })).toBe('violated');
  expect(await verdictWith({ crashes: 1 })).toBe('violated');
  expect(await verdictWith({ aborts: 1, prompts: 2 })).toBe('violated');
});

test('a repeat under the same key is counted once, and only a call of unknown outcome has one', async () => {
  const workflow = counting({ 'call.refund': { guard: isBelow(2), actions: count } });
  const paidTwiceAtMost = monitor('two results', {
    tools: ['refund'],
    initial: 0,
    next: (paid, { type }) => paid + Number(type === 'result'),
    holds: (paid) => paid <= 2,
  });
  const report = await checkNarrowly({ tools, workflow }, [atMost(2, refund), paidTwiceAtMost], {
    aborts: 1,
    prompts: 2,
  });
  expect(report.verdict).toBe('holds');
});

test('a final state ends the run, and termination can rest on it', async () => {
  const workflow = createMachine({
    initial: 'working',
    states: { working: { meta: { tools: ['verify'] }, on: { 'result.verify': 'over' } }, over: { type: 'final' } },
  });
  const options = { tools: [verify], workflow, limits: { turns: Infinity } };
  const report = await checkNarrowly(options, [alwaysStops(), canEnd('stopped')]);
  expect(report.properties).toMatchObject([{ verdict: 'holds', note: 'rests on the workflow' }, { verdict: 'holds' }]);
  expect((await checkNarrowly(options, [alwaysStops()], { tools: ['fail'] })).verdict).toBe('violated');
});

test('an action that throws on a result ends the run with an error', async () => {
  const workflow = counting({ 'result.verify': { actions: assign(({ event }) => ({ count: event.result.user.id })) } });
  const report = await checkNarrowly({ tools, workflow }, [neverEnds('error')], {}, { results });
  expect(report.violations[0].trace.at(-1)).toContain('The workflow failed');
});

test('a context that grows without bound is incomplete, unless a violation is found first', async () => {
  const workflow = counting({ 'call.refund': { actions: count } });
  const small = invariant('never negative', (state) => state.workflow.context.count >= 0);
  const report = await checkNarrowly({ tools, workflow }, [small, atMost(2, refund)]);
  expect(report.properties).toMatchObject([open('"count", grows without bound'), { verdict: 'violated' }]);
  expect(report.properties[0].note).toMatch(/holds for conversations of up to \d+ turns/);
  expect(report.rules.at(-1)).toMatchObject(open('grows without bound'));
});

test('a guard with a memory of its own proves nothing', async () => {
  let asked = 0;
  const workflow = counting({ 'call.refund': { guard: () => ++asked > 1 } });
  const { properties } = await checkNarrowly({ tools, workflow }, [neverRuns(refund)]);
  expect(properties[0].verdict).not.toBe('holds');
});

describe('generated arguments', () => {
  const pay = tool({
    name: 'pay',
    description: 'Pay',
    parameters: z.object({ amount: z.number() }),
    execute: neverCalled,
  });
  const capped = (isAllowed) =>
    createMachine({
      context: { total: 0 },
      on: {
        'call.pay': {
          guard: ({ context, event }) => isAllowed(event.args.amount) && context.total + event.args.amount <= 100,
          actions: assign({ total: ({ context, event }) => context.total + event.args.amount }),
        },
      },
    });
  const paidOut = totalAtMost(100, pay, ({ amount }) => Math.max(0, amount));
  const checkWith = (workflow) =>
    check({ tools: [pay], workflow }, { properties: [paidOut], bounds: NARROW, budget: PATIENT });

  test('are what a proof covers, and the report prints them', async () => {
    const report = await checkWith(capped((amount) => amount > 0));
    expect(report.verdict).toBe('holds');
    expect(report.calls).toContainEqual({ name: 'pay', arguments: { amount: 100 } });
    expect(String(report)).toContain('pay({"amount":100})');
  });

  test('are not all that the hunt tries: a negative amount makes room under the cap', async () => {
    const { violations } = await checkWith(capped(() => true));
    expect(violations[0].trace.join()).toMatch(/pay\(\{"amount":-/);
  });
});

test('tools that nothing tells apart are explored once', async () => {
  const statesWith = async (count) => {
    const many = Array.from({ length: count }, (_, at) => toolNamed(`tool_${at}`, { needsApproval: at === 1 }));
    const apart = invariant(
      'not after',
      ({ ran, succeeded }) => !succeeded.includes('tool_0') || ran.includes('tool_0'),
    );
    const report = await checkNarrowly({ tools: many }, [alwaysStops(), apart], { callsPerReply: 2 });
    expect(report.verdict).toBe('holds');
    return report.states;
  };
  expect(await statesWith(40)).toBe(await statesWith(4));
});

describe('nested agents', () => {
  const child = (name, options) => agentTool({ name, description: name, model: scriptedModel([]), ...options });
  const callsFor = (...names) => ({
    calls: [
      ...names.map((name) => ({ name, arguments: { prompt: 'Help.' } })),
      ...tools.map(({ name }) => ({ name, arguments: { path: 'a' } })),
    ],
    results,
  });

  test("a child's own workflow keeps its order, and starts afresh for each call", async () => {
    const workflow = createMachine({
      initial: 'identify',
      states: {
        identify: { meta: { tools: ['verify'] }, on: { 'result.verify': 'resolve' } },
        resolve: { on: { 'call.refund': 'done' } },
        done: {},
      },
    });
    const options = { tools: [child('desk', { tools, workflow })] };
    const report = await checkNarrowly(options, [precededBy(refund, verify), atMost(1, refund)], {}, callsFor('desk'));
    expect(verdictsOf(report)).toEqual(['holds', 'violated']);
    expect(report.violations[0].trace.filter((line) => line === 'In desk: refund starts.')).toHaveLength(2);
  });

  test("a parent's workflow can put its own call before a child's", async () => {
    const workflow = createMachine({
      initial: 'identify',
      states: {
        identify: { meta: { tools: ['verify'] }, on: { 'result.verify': 'resolve' } },
        resolve: { meta: { tools: ['desk'] } },
      },
    });
    const options = { tools: [verify, child('desk', { tools: [refund] })] };
    const verdictWith = async (more) =>
      (await checkNarrowly({ ...options, ...more }, [precededBy(refund, verify)], {}, callsFor('desk'))).verdict;
    expect([await verdictWith({ workflow }), await verdictWith({})]).toEqual(['holds', 'violated']);
  });

  test("an invariant sees a child's calls", async () => {
    const properties = [
      invariant('ran', ({ ran }) => !ran.includes('refund')),
      invariant('succeeded', ({ succeeded }) => !succeeded.includes('verify')),
      invariant('running', ({ running }) => running.length < 2),
      invariant('one each', ({ running }) => running.length < 3),
    ];
    const report = await checkNarrowly({ tools: [child('desk', { tools })] }, properties, {}, callsFor('desk'));
    expect(verdictsOf(report)).toEqual(['violated', 'violated', 'violated', 'holds']);
  });

  test("a child's workflow that starts from the context proves nothing, unless that is frozen", async () => {
    const workflow = createMachine({
      context: ({ input }) => ({ isAdmin: input.isAdmin }),
      on: { 'call.refund': { guard: ({ context }) => context.isAdmin } },
    });
    const verdictWith = async (context) =>
      (
        await checkNarrowly(
          { tools: [child('desk', { tools, workflow })], context },
          [neverRuns(refund)],
          {},
          callsFor('desk'),
        )
      ).verdict;
    expect(await verdictWith({ isAdmin: false })).toBe('incomplete');
    expect(await verdictWith(Object.freeze({ isAdmin: false }))).toBe('holds');
  });

  test("a child's request shows the arguments that its call would run with", async () => {
    const deploy = toolNamed('deploy', {
      parameters: z.object({ env: z.string().default('prod') }),
      needsApproval: true,
    });
    const property = invariant('never prod', (state) =>
      state.pendingApprovals.every((one) => one.arguments.env !== 'prod'),
    );
    const calls = [{ name: 'desk', arguments: { prompt: 'Help.' } }, { name: 'deploy' }];
    const report = await checkNarrowly({ tools: [child('desk', { tools: [deploy] })] }, [property], {}, { calls });
    expect(report.verdict).toBe('violated');
  });

  test('a child that is nested too deep never starts', async () => {
    const verdictAt = async (maxDepth) => {
      const options = { tools: [child('lead', { maxDepth, tools: [child('worker', { tools })] })] };
      return (await checkNarrowly(options, [neverRuns(refund)], {}, callsFor('lead', 'worker'))).verdict;
    };
    expect([await verdictAt(1), await verdictAt(2)]).toEqual(['holds', 'violated']);
  });

  test("a child with no limit of its own ends by its parent's tokens, or by its call's timeout", async () => {
    const endless = { tools, limits: { turns: Infinity } };
    const verdictOf = async (options) => (await checkNarrowly(options, [alwaysStops()], {}, callsFor('desk'))).verdict;
    expect(await verdictOf({ tools: [child('desk', endless)], limits: { tokens: 100 } })).toBe('holds');
    expect(await verdictOf({ tools: [child('desk', { ...endless, timeoutMs: 1000 })] })).toBe('holds');
  });

  test("a parent's hook sees how its child ended", async () => {
    const options = {
      tools: [child('desk', { tools, limits: { turns: 2 } })],
      shouldStopAfterTurn: ({ toolResults }) => toolResults.some(({ details }) => details?.reason === 'limit'),
    };
    const report = await checkNarrowly(
      options,
      [neverEnds('stopped')],
      { tools: ['succeed', 'fail'] },
      callsFor('desk'),
    );
    expect(report.verdict).toBe('violated');
  });
});

test('a guard that no generated arguments pass proves nothing of what lies behind it', async () => {
  const guard = ({ event }) => event.args.path.length === 77;
  const options = { tools, workflow: deskWith({ 'result.verify': { guard, target: 'resolve' } }) };
  const { properties } = await checkNarrowly(options, [neverRuns(refund)], {}, { results, calls: [] });
  expect(properties[0]).toMatchObject(open('a guard of result.verify'));
});

test('a rule with `per` is not proved by calls that all have one value', async () => {
  const perPath = precededBy(refund, verify, { per: ({ path }) => path });
  const { properties } = await checkNarrowly({ tools, workflow: deskWith() }, [perPath], {}, { results });
  expect(properties[0]).toMatchObject(open('"per" gave "a" for every call'));
});
