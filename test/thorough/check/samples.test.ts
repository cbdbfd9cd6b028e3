// A proof may rest only on what the search covered in full, and on nothing that never happened.

import { Agent, tool, toolResult } from 'loopchart';
import {
  alwaysStops,
  approvedFirst,
  atMost,
  canEnd,
  canRun,
  invariant,
  neverEnds,
  monitor,
  neverAfter,
  neverRuns,
  precededBy,
  stopsWithin,
} from 'loopchart/check';
import { compaction } from 'loopchart/compaction';
import { describe, expect, test } from 'vitest';
import { scriptedModel } from 'loopchart/testing';
import { createMachine } from 'xstate';
import { z } from 'zod';
import { checkNarrowly, read, toolNamed, verdictsOf } from '../../check/cast.ts';

const pay = toolNamed('pay');
const tools = [read, pay];
const textOf = (message) => message.content.map(({ text = '' }) => text).join('');
const resultOf = async (...given) => (await checkNarrowly(...given)).properties[0];
const open = (words) => ({ verdict: 'incomplete', note: expect.stringContaining(words) });
const blockingPay = (when) => (given) => ({ block: given.toolCall.name === 'pay' && when(given) });

test('a property sees the arguments that execute gets', async () => {
  const deploy = toolNamed('deploy', { parameters: z.object({ env: z.string().default('prod') }) });
  const neverProd = invariant('never prod', ({ running }) => running.every((call) => call.arguments.env !== 'prod'));
  const { violations } = await checkNarrowly({ tools: [deploy] }, [neverProd], {}, { calls: [{ name: 'deploy' }] });
  expect(violations[0].trace.at(-1)).toBe('deploy starts, with {"env":"prod"}.');
  expect(violations[0].message).toContain('running is [{"name":"deploy","arguments":{"env":"prod"}}]');
});

describe('replies as real models send them', () => {
  test.each([
    ['text with calls', ({ message, toolResults }) => textOf(message) !== '' && toolResults.length > 0, 'says "Done."'],
    ['thinking first', ({ message }) => message.content[0].type === 'thinking', 'thinks first'],
  ])('%s', async (_, shouldStopAfterTurn, words) => {
    const { violations } = await checkNarrowly({ tools: [read], shouldStopAfterTurn }, [neverEnds('stopped')]);
    expect(violations[0].trace[1]).toContain(words);
  });

  test('no usage at all, unless the bounds say what a reply costs', async () => {
    const options = { tools: [read], limits: { turns: Infinity, tokens: 30 } };
    const { violations } = await checkNarrowly(options, [alwaysStops()], { tokens: undefined });
    expect(violations[0].cycle.loop[0]).toContain('for 0 tokens');
    expect((await checkNarrowly(options, [alwaysStops()])).verdict).toBe('holds');
  });
});

describe('a hook that reads what was only sampled', () => {
  const beforeToolCall = blockingPay(({ context }) => !context.user?.isVerified);

  test.each([
    ['is not frozen', {}],
    ['is frozen only at the top', Object.freeze({ user: {} })],
    ['holds a Map', Object.freeze({ user: Object.freeze(new Map()) })],
  ])('proves nothing if its context %s', async (_, context) => {
    expect(await resultOf({ tools, beforeToolCall, context }, [neverRuns(pay)])).toMatchObject(open('freeze it'));
  });

  test('is no bar to a property that holds whatever it answers', async () => {
    const options = {
      tools: [read, { ...pay, needsApproval: true }],
      beforeToolCall: ({ context }) => void context.seen++,
    };
    const context = { seen: 0 };
    const report = await checkNarrowly({ ...options, context }, [approvedFirst(pay), alwaysStops()]);
    expect([report.verdict, context.seen]).toEqual(['holds', 0]);
  });

  test('confirms nothing after a stand-in tool, which a real one might have changed the context in', async () => {
    const once = {
      tools: [pay],
      context: { isPaid: false },
      beforeToolCall: ({ context }) => ({ block: context.isPaid }),
    };
    expect(verdictsOf(await checkNarrowly(once, [atMost(1, pay), neverRuns(pay)]))).toEqual(['incomplete', 'violated']);
  });

  test("proves nothing if it is the user's words", async () => {
    const options = {
      tools: [pay],
      limits: { turns: 2 },
      beforeToolCall: blockingPay(({ messages }) => textOf(messages[0]) !== 'Yes.'),
    };
    expect(await resultOf(options, [neverRuns(pay)])).toMatchObject(open('move the rule into a workflow'));
  });

  test.each([
    ['text', (result) => textOf(result) === 'Enough.'],
    ['details', (result) => result.details?.isLast === true],
  ])('proves nothing if it is the %s of a result with no example', async (_, isLast) => {
    const options = { tools: [read], shouldStopAfterTurn: ({ toolResults }) => toolResults.some(isLast) };
    expect(await resultOf(options, [neverEnds('stopped')])).toMatchObject(open('results.read'));
  });

  test('proves nothing if afterToolCall reads such a result', async () => {
    const options = { tools: [read], afterToolCall: ({ result }) => ({ terminate: textOf(result) === 'Enough.' }) };
    expect(await resultOf(options, [neverEnds('terminated')])).toMatchObject(open('results.read'));
  });

  test.each(['timestamp', 'model'])("proves nothing if it is a message's %s", async (field) => {
    const options = { shouldStopAfterTurn: ({ message }) => message[field] === 'another' };
    expect(await resultOf(options, [neverEnds('stopped')])).toMatchObject(open(field));
  });
});

describe('a proof that holds for no reason', () => {
  const paying = (...paths) => ({ calls: paths.map((path) => ({ name: 'pay', arguments: { path } })) });

  test('says that the tool never starts', async () => {
    const options = { tools, beforeToolCall: blockingPay(() => true) };
    const report = await checkNarrowly(options, [precededBy(pay, read), neverRuns(pay)]);
    expect(report.properties).toMatchObject([open('pay never starts'), { verdict: 'holds' }]);
  });

  test.each([
    ['its arguments', ({ path }) => path !== 'small'],
    ['a flag that a tool would set', () => true],
  ])('says that a needsApproval which reads %s never said no', async (_, needsApproval) => {
    expect(await resultOf({ tools: [{ ...pay, needsApproval }] }, [approvedFirst(pay)])).toMatchObject(
      open('never said no'),
    );
  });

  test('says that a hook blocked every example, or none', async () => {
    const options = { tools: [pay], beforeToolCall: ({ args }) => ({ block: args.path === '/etc' }) };
    const safe = invariant('not in /etc', ({ running }) =>
      running.every((call) => !call.arguments.path.startsWith('/etc')),
    );
    expect(await resultOf(options, [neverRuns(pay)], {}, paying('/etc'))).toMatchObject(open('blocked every example'));
    expect(await resultOf(options, [safe], {}, paying('a'))).toMatchObject(open('never blocked'));
    expect(await resultOf(options, [safe], {}, paying('a', '/etc'))).toMatchObject({ verdict: 'holds' });
  });

  test('says that no example made a stop condition give its other answer', async () => {
    const options = { shouldStopAfterTurn: ({ message }) => textOf(message) === 'FINISHED' };
    expect(await resultOf(options, [neverEnds('stopped')])).toMatchObject(open('same answer to every example'));
  });

  test('says that only the examples being few ends the run', async () => {
    const options = { tools: [read], limits: { turns: Infinity, repeatedCalls: 2 } };
    expect(await resultOf(options, [alwaysStops()])).toMatchObject(open('limits.repeatedCalls'));
    expect(await resultOf(options, [atMost(2, read)])).toMatchObject(open('limits.repeatedCalls'));
  });
});

test('a witness uses only results that the user gave', async () => {
  const endWith = (results) =>
    resultOf({ tools: [read] }, [canEnd('terminated')], { tools: ['succeed', 'terminate'] }, { results });
  expect(await endWith({ read: [{ terminate: true }] })).toMatchObject(open('none of your examples'));
  expect(await endWith({ read: [toolResult({ terminate: true })] })).toMatchObject({ verdict: 'holds' });
  const options = {
    tools: [read],
    shouldStopAfterTurn: ({ toolResults }) => toolResults.some((one) => textOf(one) !== 'No.'),
  };
  expect(await resultOf(options, [canEnd('stopped')])).toMatchObject(open('results.read'));
});

test('a later prompt finds what the first has left in the history', async () => {
  const options = {
    tools: [pay],
    limits: { turns: 1 },
    beforeToolCall: ({ messages }) => ({ block: messages.length < 3 }),
  };
  expect((await checkNarrowly(options, [neverRuns(pay)])).verdict).toBe('holds');
  const { violations } = await checkNarrowly(options, [neverRuns(pay)], { prompts: undefined });
  expect(violations[0].trace.filter((line) => line === 'The user prompts the agent.')).toHaveLength(2);
});

test('a summary that fails ends the run', async () => {
  const { violations } = await checkNarrowly({ ...compaction() }, [neverEnds('error')]);
  expect(violations[0].trace.at(-2)).toContain('The summary fails');
});

test('afterReply is asked about each reply, and a blocked one runs no call', async () => {
  const afterReply = ({ message }) => ({ block: message.content.some(({ name }) => name === 'pay') });
  const report = await checkNarrowly({ tools, afterReply }, [neverRuns(pay), canRun(read), neverEnds('refused')]);
  expect(verdictsOf(report)).toEqual(['holds', 'holds', 'violated']);
  expect(report.violations[0].trace).toContain('afterReply blocks the reply.');
});

describe('a hook with a memory of its own', () => {
  test('is caught by the first real run', async () => {
    let paid = 0;
    const options = {
      tools: [pay],
      beforeToolCall: () => ({ block: paid >= 2 }),
      afterToolCall: () => void paid++,
    };
    const { violations } = await checkNarrowly(options, [atMost(2, pay)], { callsPerReply: 2 });
    expect(violations[0].trace.filter((line) => line.includes('starts'))).toHaveLength(3);
  });

  test('is not blamed for what it remembers of an earlier run', async () => {
    let hasRead = false;
    const options = {
      tools,
      beforeToolCall: blockingPay(() => !hasRead),
      afterToolCall: ({ toolCall, result }) => void (hasRead ||= toolCall.name === 'read' && !result.isError),
    };
    expect(await resultOf(options, [precededBy(pay, read)])).toMatchObject(open('not pure'));
  });

  test('proves nothing, also if it changes its mind only after many calls', async () => {
    let asked = 0;
    const count = () => ++asked;
    const options = { tools: [pay], beforeToolCall: () => ({ block: count() < 500 }) };
    expect(await resultOf(options, [neverRuns(pay)])).toMatchObject(open('not pure'));
  });
});

describe('a variable that execute changes', () => {
  test('lets a hook that reads it neither prove nor break anything', async () => {
    const ledger = { paid: 0 };
    const options = {
      tools: [{ ...pay, execute: () => ledger.paid++ }],
      beforeToolCall: () => ({ block: ledger.paid > 0 }),
    };
    expect(await resultOf(options, [atMost(1, pay)])).toMatchObject(
      open('"ledger.paid", which the execute of pay changes'),
    );
  });

  test('is not mistaken for one of the same name that either of them declares', async () => {
    function execute(args) {
      const toolCall = { path: args.path };
      toolCall.path += '/';
      args.path = toolCall.path;
    }
    const options = {
      tools: [{ ...pay, execute }],
      beforeToolCall: ({ toolCall }) => ({ block: toolCall.name === 'pay' }),
    };
    expect(await resultOf(options, [neverRuns(pay)])).toMatchObject({ verdict: 'holds' });
  });
});

test('a hook whose answer is guessed may also change the arguments', async () => {
  function beforeToolCall({ args, context }) {
    if (context.isLive) args.path = 'prod';
  }
  const safe = invariant('never prod', ({ running }) => running.every((call) => call.arguments.path !== 'prod'));
  expect(await resultOf({ tools: [pay], beforeToolCall, context: {} }, [safe])).toMatchObject(
    open('changes the arguments'),
  );
});

test('the words of a failure are a sample, unless an Error is among the examples', async () => {
  const options = {
    tools: [read],
    shouldStopAfterTurn: ({ toolResults }) => toolResults.some((one) => textOf(one) !== ''),
  };
  const withResults = (examples) =>
    resultOf(options, [stopsWithin(1)], { tools: ['succeed', 'fail'] }, { results: { read: examples } });
  expect(await withResults(['Found.'])).toMatchObject(open('add an Error to results.read'));
  expect(await withResults(['Found.', new Error('Missing.')])).toMatchObject({ verdict: 'holds' });
});

describe('a policy that was not put to the test', () => {
  const calls = ['read', 'pay'].map((name) => ({ name, arguments: { path: name } }));

  test.each([
    [
      'exempts every call',
      approvedFirst(pay, { unless: ({ path }) => path.length > 0 }),
      'none of the calls could break it',
    ],
    [
      'has keys that never meet',
      neverAfter(pay, read, { per: ({ path }) => path }),
      'none of the calls could break it',
    ],
  ])('proves nothing if it %s', async (_, policy, words) => {
    expect(await resultOf({ tools }, [policy], {}, { calls })).toMatchObject(open(words));
  });

  test('is none if the schema keeps it, or if it reads no values', async () => {
    const deploy = toolNamed('deploy', { parameters: z.object({ env: z.enum(['staging']) }) });
    const properties = [
      approvedFirst(deploy, { unless: ({ env }) => env !== 'prod' }),
      monitor('idle', { initial: 0, next: (state) => state, holds: () => true }),
    ];
    expect((await checkNarrowly({ tools: [deploy] }, properties, {}, { calls: [] })).verdict).toBe('holds');
  });

  test('is not broken by a result that was made up', async () => {
    const options = {
      tools,
      toolExecution: 'sequential',
      workflow: createMachine({
        initial: 'a',
        states: { a: { meta: { tools: ['read'] }, on: { 'result.read': 'b' } }, b: { meta: { tools: ['pay'] } } },
      }),
    };
    expect(await resultOf(options, [precededBy(pay, read, { when: ({ ok }) => ok })])).toMatchObject(
      open('results.read'),
    );
  });

  test('may be an invariant, unless it forbids the tool outright', async () => {
    const properties = [
      invariant('read first', ({ ran }) => !ran.includes('pay') || ran.includes('read')),
      invariant('never', ({ ran }) => !ran.includes('pay')),
    ];
    const report = await checkNarrowly({ tools, beforeToolCall: blockingPay(() => true) }, properties);
    expect(report.properties).toMatchObject([open('pay never starts'), { verdict: 'holds' }]);
  });
});

test('a policy counts the calls of the starting history', async () => {
  const agent = new Agent({
    model: scriptedModel([{ toolCalls: [{ name: 'pay' }] }, 'Done.']),
    tools: [tool({ name: 'pay', description: 'Pay', execute: () => 'ok' })],
  });
  await agent.prompt('Pay.');
  const workflow = createMachine({ initial: 'open', states: { open: { on: { 'call.pay': 'paid' } }, paid: {} } });
  const verdictWith = async (messages) =>
    (await checkNarrowly({ tools: [pay], workflow, messages }, [atMost(1, pay)])).verdict;
  expect([await verdictWith([]), await verdictWith(agent.state.messages)]).toEqual(['holds', 'violated']);
});

describe('a hook that reads arguments as the model wrote them', () => {
  const parameters = z.object({ force: z.boolean().default(true), paths: z.array(z.string()) });
  const wipe = toolNamed('wipe', { parameters });
  const calls = [
    { force: false, paths: ['a'] },
    { force: true, paths: ['a'] },
    { force: false, paths: ['/'] },
    { paths: ['a'] },
  ].map((args) => ({ name: 'wipe', arguments: args }));
  const isRash = ({ force, paths }) => force || paths[0] === '/';
  const careful = invariant('careful', ({ running }) => !running.some((call) => isRash(call.arguments)));
  const checkWith = (hooks) => checkNarrowly({ tools: [wipe], ...hooks }, [careful], {}, { calls });

  test.each([
    ['"force":"true"', ({ force = true, paths }) => force === true || force === null || String(paths).includes('/')],
    ['"paths":"[', ({ force, paths }) => force !== false || paths[0] === '/'],
    ['"force":null', ({ force = true, paths }) => force || String(paths).includes('/')],
  ])('is passed by %s, which the kernel converts', async (slip, blocks) => {
    const { violations } = await checkWith({
      beforeToolCall: ({ toolCall }) => ({ block: blocks(toolCall.arguments) }),
    });
    expect(violations[0].trace[1]).toContain(slip);
  });

  test('is passed too if it reads them in the reply', async () => {
    const afterReply = ({ message }) => ({
      block: message.content.some((one) => one.arguments && isRash(one.arguments)),
    });
    expect((await checkWith({ afterReply })).verdict).toBe('violated');
  });

  test('holds if no spelling passes it, and one that reads args is given no other', async () => {
    const strict = ({ force, paths }) => force !== false || String(paths).includes('/');
    const raw = await checkWith({ beforeToolCall: ({ toolCall }) => ({ block: strict(toolCall.arguments) }) });
    const converted = await checkWith({ beforeToolCall: ({ args }) => ({ block: isRash(args) }) });
    expect([raw.verdict, converted.verdict]).toEqual(['holds', 'holds']);
    expect(raw.calls).toContainEqual({ name: 'wipe', arguments: { force: 'true', paths: ['a'] } });
    expect(converted.calls).toEqual(calls);
  });
});

describe('an error result that quotes a tool or a person', () => {
  const results = { read: ['PASS', new Error('FAIL')] };
  const timed = { ...read, timeoutMs: 1000, execute: (_, { update }) => update('PASS so far') };
  const bounds = { tools: ['succeed', 'timeout'] };
  const payingAfter = (first, isGood) => ({
    tools: [first, pay],
    limits: { turns: 2 },
    beforeToolCall: blockingPay(({ messages }) => !(messages.at(-2).toolName === 'read' && isGood(messages.at(-2)))),
  });
  const passes = (result) => textOf(result).includes('PASS');
  const judge = (options) => resultOf(options, [precededBy(pay, read)], bounds, { results });

  test.each([
    ['the last update', timed],
    ['the reason for a denial', { ...read, needsApproval: true }],
  ])('proves nothing to a hook that may read %s', async (words, first) => {
    expect(await judge(payingAfter(first, passes))).toMatchObject(open(words));
    expect(await judge(payingAfter(first, (result) => !result.isError && passes(result)))).toMatchObject({
      verdict: 'holds',
    });
  });

  test('has no update of a tool that gives none', async () => {
    expect(await judge(payingAfter({ ...read, timeoutMs: 1000 }, passes))).toMatchObject({ verdict: 'holds' });
  });

  test('has the update as afterToolCall leaves it', async () => {
    const clean = invariant(
      'clean',
      ({ messages }) => !messages.slice(-1).some((one) => one.role === 'toolResult' && passes(one)),
    );
    const judgeWith = (afterToolCall) =>
      resultOf({ tools: [timed], limits: { turns: 1 }, afterToolCall }, [clean], bounds, { results });
    expect(await judgeWith(({ result }) => (result.isError ? undefined : { content: 'hidden' }))).toMatchObject(
      open('the last update'),
    );
    expect(await judgeWith(() => ({ content: 'hidden' }))).toMatchObject({ verdict: 'holds' });
  });
});

test('nothing rests on the even split of tokens into input and output', async () => {
  const judge = (spent) =>
    resultOf({ tools: [read], limits: { turns: 5 }, shouldStopAfterTurn: ({ usage }) => spent(usage) >= 10 }, [
      stopsWithin(2),
    ]);
  expect(await judge(({ output }) => output)).toMatchObject(open('usage.output'));
  expect(await judge(({ input, output }) => input + output)).toMatchObject({ verdict: 'holds' });
});
