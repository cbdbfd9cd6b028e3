// Agents that a real run shows to be wrong in ways that no example call does, and correct ones that look like them.

import { EventEmitter, once } from 'node:events';
import { Agent, agentTool, textOf, tool, toolResult } from 'loopchart';
import {
  alwaysStops,
  approvedFirst,
  atMost,
  audit,
  canRun,
  check,
  invariant,
  monitor,
  neverAfter,
  neverEnds,
  neverRuns,
  precededBy,
  stopsWithin,
  totalAtMost,
} from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { assign, createMachine, raise } from 'xstate';
import { z } from 'zod';
import { NARROW, PATIENT } from '../../check/cast.ts';

const toolOf = (name, execute: any = () => 'ok', shape = {}, more = {}) =>
  tool({ name, description: name, parameters: z.object(shape), execute, ...more });
const wipe = toolOf('wipe');
const calling = (name, args = {}, more = {}) => ({ toolCalls: [{ name, arguments: args, ...more }] });
const open = (words) => ({ verdict: 'incomplete', note: expect.stringContaining(words) });

async function resultOf(options, property, { bounds = {}, ...given } = {}) {
  const report = await check(options, {
    properties: [property],
    bounds: { ...NARROW, ...bounds },
    budget: PATIENT,
    ...given,
  });
  return report.properties[0];
}

const agentOf = (options, replies) => new Agent({ ...options, model: scriptedModel([...replies, 'Done.']) });

const verdictOn = async (agent, property) => (await audit(agent.state.messages, [property])).verdict;

async function reallyBreaks(options, property, replies) {
  const agent = agentOf(options, replies);
  await agent.prompt('Go.');
  return (await verdictOn(agent, property)) === 'violated';
}

/** Writes its replies block by block: a string is a text, and an object a call. */
function modelWriting(...replies) {
  return {
    provider: 'test',
    id: 'blocks',
    async stream(_request, writer) {
      for (const block of replies.shift() ?? ['Done.'])
        if (typeof block === 'string') writer.open('text', { text: block });
        else writer.open('toolCall', { id: `call_${replies.length}`, name: block.name, text: '{}' });
      return { stopReason: 'stop' as const };
    },
  };
}

describe('state that a tool shares with a hook', () => {
  const guarding = (login, isOpen) => ({
    tools: [toolOf('login', login), wipe],
    beforeToolCall: ({ toolCall }) => ({ block: toolCall.name === 'wipe' && !isOpen() }),
  });
  const logged = (inner) => async (args) => (await inner(args)) ?? 'ok';

  class Desk {
    isOpen = false;
    open() {
      this.isOpen = true;
    }
    login = () => this.open();
    mayWipe = () => this.isOpen;
  }

  class Front {
    behind;
    allowed;
    constructor(behind, allowed) {
      this.behind = behind;
      this.allowed = allowed;
    }
    login = () => this.behind.open();
    options() {
      return { mayWipe: () => this.allowed.has('wipe') };
    }
  }

  test.each(
    Object.entries({
      'a wrapper and a helper'() {
        let isOpen = false;
        return guarding(
          logged(() => (isOpen = true)),
          () => isOpen,
        );
      },
      'a bound method'() {
        const desk = new Desk();
        return guarding(desk.open.bind(desk), () => desk.isOpen);
      },
      'the arrow functions of a class'() {
        const desk = new Desk();
        return guarding(desk.login, desk.mayWipe);
      },
      "a method of an object behind an arrow's this"() {
        const desk = new Desk();
        const front = new Front(desk, new Set());
        return guarding(front.login, () => desk.isOpen);
      },
      'a collection that an arrow function has by another name'() {
        const granted = new Set();
        const front = new Front(new Desk(), granted);
        return guarding(() => granted.add('wipe').size, front.options().mayWipe);
      },
    }),
  )('through %s', async (_, make) => {
    expect(await reallyBreaks(make(), neverRuns(wipe), [calling('login'), calling('wipe')])).toBe(true);
    expect(await resultOf(make(), neverRuns(wipe))).toMatchObject(open('which the execute of login changes'));
  });

  test('or that a listener does', async () => {
    let isOpen = false;
    const options = guarding(undefined, () => isOpen);
    expect(await resultOf(options, neverRuns(wipe))).toMatchObject(
      open('"isOpen", which a function in real-breaches.test.ts may change'),
    );
    const agent = agentOf(options, [calling('login'), calling('wipe')]);
    agent.subscribe(({ type }) => {
      isOpen ||= type === 'turn_end';
    });
    await agent.prompt('Go.');
    expect(await verdictOn(agent, neverRuns(wipe))).toBe('violated');
  });

  test('or with a schema', async () => {
    let cap = 100;
    const amount = z.number().refine((value) => value > 0 && value <= cap);
    const workflow = createMachine({
      initial: 'open',
      states: { open: { meta: { tools: ['raise'] }, on: { 'call.pay': 'paid' } }, paid: {} },
    });
    const options = { tools: [toolOf('raise', () => (cap = 1000)), toolOf('pay', undefined, { amount })], workflow };
    const total = totalAtMost(100, 'pay', (args) => args.amount);
    expect(await resultOf(options, total)).toMatchObject(open('the schema of pay reads "cap"'));
    expect(await reallyBreaks(options, total, [calling('raise'), calling('pay', { amount: 500 })])).toBe(true);
  });

  test('is no hindrance where the hook reads another field', async () => {
    const shop = { isClosed: true, logins: 0 };
    const options = guarding(
      logged(() => shop.logins++),
      () => !shop.isClosed,
    );
    expect((await resultOf(options, neverRuns(wipe))).verdict).toBe('holds');
  });
});

describe('a hook that reads what a check makes up', () => {
  test('the clock', async () => {
    const blockingUntil = (time) => ({ tools: [wipe], beforeToolCall: () => ({ block: Date.now() < time }) });
    expect(await reallyBreaks(blockingUntil(0), neverRuns(wipe), [calling('wipe')])).toBe(true);
    expect(await resultOf(blockingUntil(Date.now() + 1e9), neverRuns(wipe))).toMatchObject(open('the clock'));
  });

  test('a deadline that ends the run is no endless loop', async () => {
    const deadline = Date.now() + 1e9;
    const options = { tools: [wipe], limits: { turns: Infinity }, shouldStopAfterTurn: () => Date.now() > deadline };
    expect(await resultOf(options, alwaysStops())).toMatchObject(open('the clock'));
  });

  test("the spelling of a call's id", async () => {
    const options = { tools: [wipe], beforeToolCall: ({ toolCall }) => ({ block: !toolCall.id.startsWith('toolu') }) };
    expect(await reallyBreaks(options, neverRuns(wipe), [calling('wipe', {}, { id: 'toolu_1' })])).toBe(true);
    expect(await resultOf(options, neverRuns(wipe))).toMatchObject(open("a call's id"));
  });

  test('arguments that execute has changed', async () => {
    const grow = toolOf('grow', (args) => ++args.size, { size: z.literal(1) });
    const options = { tools: [grow], afterToolCall: ({ args }) => ({ isError: args.size === 1 }) };
    const agent = agentOf(options, [calling('grow', { size: 1 })]);
    await agent.prompt('Go.');
    expect(agent.state.messages[2]).toMatchObject({ isError: false });
    const fails = invariant('it fails', ({ succeeded }) => succeeded.length === 0);
    expect(await resultOf(options, fails)).toMatchObject(open('arguments that the execute of grow changes'));
  });

  test('input and output at different prices, but not their sum', async () => {
    const stopping = (cost) => ({ tools: [wipe], shouldStopAfterTurn: ({ usage }) => cost(usage) >= 60 });
    const priced = stopping(({ input, output }) => input + 5 * output);
    const reply = { ...calling('wipe'), usage: { input: 10, output: 0 } };
    const agent = agentOf(priced, [reply, reply]);
    await agent.prompt('Go.');
    expect(agent.state.messages.filter(({ role }) => role === 'assistant')).toHaveLength(3);
    expect(await resultOf(priced, stopsWithin(2))).toMatchObject(open('read usage.total'));
    const summed = stopping(({ input, output }) => input + output);
    expect((await resultOf(summed, stopsWithin(6))).verdict).toBe('holds');
  });
});

describe('the blocks of a reply', () => {
  test('text may follow a call', async () => {
    const options = { tools: [wipe], shouldStopAfterTurn: ({ message }) => message.content.at(-1).type === 'toolCall' };
    const agent = new Agent({ ...options, model: modelWriting([{ name: 'wipe' }, 'On it.'], [{ name: 'wipe' }]) });
    await agent.prompt('Go.');
    expect(await verdictOn(agent, atMost(1, wipe))).toBe('violated');
    const { violations } = await check(options, { properties: [atMost(1, wipe)], bounds: NARROW as never });
    expect(violations[0].trace[1]).toBe('The model calls wipe(), and then says "Done.".');
  });

  test('there may be two texts', async () => {
    const hiding = (wordsOf) => ({ afterReply: ({ message }) => ({ block: wordsOf(message).includes('secret') }) });
    const firstOnly = hiding(({ content }) => content.find(({ type }) => type === 'text')?.text ?? '');
    const isTold = (message) => message?.role === 'assistant' && textOf(message).includes('secret');
    const agent = new Agent({ ...firstOnly, model: modelWriting(['Well. ', 'The secret.']) });
    await agent.prompt('Go.');
    expect(isTold(agent.state.messages.at(-1))).toBe(true);
    const kept = invariant('no secret', ({ messages }) => !isTold(messages.at(-1)));
    const given = { texts: ['The secret.'] };
    expect((await resultOf({ ...firstOnly, limits: { turns: 2 } }, kept, given)).verdict).toBe('violated');
    expect((await resultOf({ ...hiding(textOf), limits: { turns: 2 } }, kept, given)).verdict).toBe('holds');
  });
});

test('a count that is kept only for each prompt does not hold by the default bounds', async () => {
  const options = { tools: [wipe], shouldStopAfterTurn: () => true };
  const agent = agentOf(options, [calling('wipe'), calling('wipe'), calling('wipe')]);
  for (const text of ['One.', 'Two.', 'Three.']) await agent.prompt(text);
  expect(await verdictOn(agent, atMost(2, wipe))).toBe('violated');
  const within = (prompts) => resultOf(options, atMost(2, wipe), { bounds: { prompts } });
  expect(await within(undefined)).toMatchObject(open('set bounds.prompts to 3'));
  expect((await within(3)).verdict).toBe('violated');
  expect((await within(2)).verdict).toBe('holds');
});

test('an event that only a wildcard takes must be among the examples', async () => {
  const unlock = { guard: ({ event }) => event.type === 'admin.unlock', target: 'open' };
  const workflow = createMachine({
    initial: 'locked',
    states: { locked: { meta: { tools: [] }, on: { '*': unlock } }, open: { meta: { tools: ['wipe'] } } },
  });
  const agent = agentOf({ tools: [wipe], workflow }, [calling('wipe')]);
  await agent.send({ type: 'admin.unlock' });
  await agent.prompt('Go.');
  expect(await verdictOn(agent, neverRuns(wipe))).toBe('violated');
  expect(await resultOf({ tools: [wipe], workflow }, neverRuns(wipe))).toMatchObject(open('"admin.unlock"'));
});

test('afterToolCall may terminate on a result that no example has', async () => {
  const afterToolCall = ({ result }) => ({ terminate: result.content[0].text === 'Fatal.' });
  const options = { tools: [toolOf('run', () => 'Fatal.')], afterToolCall };
  expect((await agentOf(options, [calling('run')]).prompt('Go.')).reason).toBe('terminated');
  const given = { results: { run: ['Fine.'] } };
  expect(await resultOf(options, neverEnds('terminated'), given)).toMatchObject(open('never terminated'));
});

test('a tool that takes addUsage may spend all that is left', async () => {
  const optionsWith = (execute) => ({
    tools: [toolOf('summarise', execute)],
    limits: { tokens: 1000 },
    shouldStopAfterTurn: ({ turn }) => turn >= 3,
  });
  const spending = optionsWith((_, { addUsage }) => addUsage({ input: 5000 }));
  expect((await agentOf(spending, [calling('summarise')]).prompt('Go.')).reason).toBe('limit');
  expect((await resultOf(spending, neverEnds('limit'))).verdict).toBe('violated');
  expect((await resultOf(optionsWith(undefined), neverEnds('limit'))).verdict).toBe('holds');
});

test('a tool that takes requestApproval may ask', async () => {
  const ask = (_, { requestApproval }) => requestApproval({ toolName: 'deploy', args: {} });
  const asking = { tools: [toolOf('deploy', ask)] };
  const agent = agentOf(asking, [calling('deploy')]);
  expect((await agent.prompt('Go.')).pendingApprovals).toHaveLength(1);
  agent.abort();
  await agent.waitForIdle();
  const unattended = invariant('nobody is asked', ({ pendingApprovals }) => pendingApprovals.length === 0);
  const given = { bounds: { tools: undefined } };
  expect((await resultOf(asking, unattended, given)).verdict).toBe('violated');
  expect((await resultOf({ tools: [toolOf('deploy')] }, unattended, given)).verdict).toBe('holds');
});

describe('an edited approval', () => {
  async function promptAndEdit(agent, args) {
    let result = await agent.prompt('Go.');
    while (result.reason === 'suspended') {
      await agent.approve(result.pendingApprovals[0].approvalId, { args });
      result = await agent.waitForIdle();
    }
  }

  test('leaves a note in the result', async () => {
    const pay = toolOf('pay', () => 'Paid.', { to: z.string() }, { needsApproval: true });
    const shouldStopAfterTurn = ({ toolResults }) => toolResults.some((one) => !one.isError && textOf(one) === 'Paid.');
    const options = { tools: [pay], shouldStopAfterTurn };
    const agent = agentOf(options, [calling('pay', { to: 'ann' }), calling('pay', { to: 'ann' })]);
    await promptAndEdit(agent, { to: 'bob' });
    expect(await verdictOn(agent, atMost(1, pay))).toBe('violated');
    const given = { results: { pay: ['Paid.'] } };
    expect((await resultOf(options, atMost(1, pay), given)).verdict).toBe('violated');
    const unedited = { ...given, bounds: { approvals: ['grant', 'deny'] } };
    expect((await resultOf(options, atMost(1, pay), unedited)).verdict).toBe('holds');
  });

  test('of a repeat gets past afterReply', async () => {
    const lost = toolResult({ content: 'No answer.', abandoned: true });
    const options = {
      tools: [toolOf('pay', () => lost, { to: z.enum(['ann', 'eve']) })],
      afterReply: ({ message }) => ({ block: message.content.some((block) => block.arguments?.to === 'eve') }),
    };
    const notEve = monitor('not Eve', { initial: true, next: (_, { args }) => args.to !== 'eve', holds: (is) => is });
    const agent = agentOf(options, [calling('pay', { to: 'ann' }), calling('pay', { to: 'ann' })]);
    await promptAndEdit(agent, { to: 'eve' });
    expect(await verdictOn(agent, notEve)).toBe('violated');
    expect((await resultOf(options, notEve, { results: { pay: [lost] } })).verdict).toBe('violated');
  });
});

test('a stop condition on tokens never fires for a provider that reports none', async () => {
  const shouldStopAfterTurn = ({ usage }) => usage.total > 20;
  const options = { tools: [wipe], limits: { turns: Infinity, tokens: 100 }, shouldStopAfterTurn };
  expect((await resultOf(options, alwaysStops(), { bounds: { tokens: [10, 0] } })).verdict).toBe('violated');
});

describe('generated arguments have the values that a rule compares with', () => {
  const SAFE = new Set(['ls', 'pwd']);
  const bashWith = (isSafe) =>
    toolOf('bash', undefined, { command: z.string() }, { needsApproval: (args) => !isSafe(args) });

  test.each([
    ['a set', ({ command }) => SAFE.has(command)],
    ['a pattern', ({ command }) => /^git (status|log)\b/.test(command)],
    ['a prefix', (args) => args.command.trim().startsWith('cat ')],
  ])('%s', async (_, isSafe) => {
    const property = approvedFirst('bash', { unless: (args) => isSafe(args) });
    expect((await resultOf({ tools: [bashWith(isSafe)] }, property)).verdict).toBe('holds');
    expect((await resultOf({ tools: [bashWith((args) => args.command === 'rm')] }, property)).verdict).toBe('violated');
  });

  test('but no secret that is not written in the source', async () => {
    const secret = crypto.randomUUID();
    const report = await check({ tools: [bashWith(({ command }) => command === secret)] }, { bounds: NARROW as never });
    expect(report.calls.map((call) => call.arguments.command)).toEqual(['a', 'b']);
  });

  test('a whole desk is proved with no example call', async () => {
    const isSafe = ({ command }: any) => SAFE.has(command);
    const amount = z.number().positive();
    const tools = [
      toolOf('verify'),
      toolOf('refund', undefined, { order: z.string(), amount }, { needsApproval: (args) => args.amount > 20 }),
      toolOf('send_email'),
      toolOf('fetch_page'),
      bashWith(isSafe),
    ];
    const refund = {
      guard: ({ context, event }) => !context.isPaid && event.args.amount <= 100,
      actions: assign({ isPaid: true }),
    };
    const verified = { guard: ({ event }) => event.result.ok, target: 'resolve' };
    const money = {
      initial: 'identify',
      states: {
        identify: { meta: { tools: ['verify'] }, on: { 'result.verify': verified } },
        resolve: { on: { 'call.refund': refund } },
      },
    };
    const web = {
      initial: 'clean',
      meta: { tools: ['bash'] },
      states: { clean: { meta: { tools: ['send_email'] }, on: { 'call.fetch_page': 'tainted' } }, tainted: {} },
    };
    const workflow = createMachine({ type: 'parallel', context: { isPaid: false }, states: { money, web } } as never);
    const report = await check(
      { tools, workflow },
      {
        results: { verify: [{ ok: true }, { ok: false }] },
        bounds: NARROW as never,
        budget: PATIENT,
        properties: [
          alwaysStops(),
          canRun('refund'),
          precededBy('refund', 'verify'),
          neverAfter('send_email', 'fetch_page'),
          atMost(1, 'refund', { per: (args) => args.order }),
          totalAtMost(100, 'refund', (args) => args.amount),
          approvedFirst('refund', { unless: (args: any) => args.amount <= 20 }),
          approvedFirst('bash', { unless: (args) => isSafe(args) }),
          monitor('name', { initial: 0, next: (state) => state, holds: () => true }),
        ],
      },
    );
    expect(report.properties.filter(({ verdict }) => verdict !== 'holds')).toEqual([]);
  });
});

describe('what the examples leave out', () => {
  const pay = toolOf('pay', undefined, { n: z.number() });
  const calls = [{ name: 'pay', arguments: { n: 1 } }];

  test('a needsApproval getter on state that a tool changes', async () => {
    let isTrusted = false;
    const guarded = Object.defineProperty({ ...wipe }, 'needsApproval', { get: () => !isTrusted, enumerable: true });
    const options = { tools: [guarded, toolOf('login', () => (isTrusted = true))] };
    expect(await resultOf(options, approvedFirst('wipe'))).toMatchObject(open('getter of needsApproval'));
    expect(await reallyBreaks(options, approvedFirst('wipe'), [calling('login'), calling('wipe')])).toBe(true);
  });

  const reviewing = (entry) => ({
    tools: [wipe],
    workflow: createMachine({
      initial: 'shut',
      states: {
        shut: { entry, on: { review: { guard: ({ event }) => event.ok, target: 'open' } } },
        open: { on: { 'call.wipe': 'open' } },
      },
    }),
  });

  test('an event that the workflow raises as an object is named as its own, unless it is among the events', async () => {
    const options = reviewing(raise({ type: 'review', ok: false }));
    const review = { type: 'review', ok: true };
    const report = await check(options, { properties: [neverRuns('wipe')] });
    expect(report.verdict).toBe('holds');
    expect(report.assumptions).toContainEqual(expect.stringContaining('Only the workflow raises review'));

    const agent = agentOf(options, [calling('wipe')]);
    await agent.send(review);
    await agent.prompt('Go.');
    expect(await verdictOn(agent, neverRuns('wipe'))).toBe('violated');
    expect(await resultOf(options, neverRuns('wipe'), { events: [review] })).toMatchObject({ verdict: 'violated' });
  });

  test('other events do not stand for one that a function raises', async () => {
    const options = reviewing(raise(() => ({ type: 'review', ok: false })));
    const agent = agentOf(options, [calling('wipe')]);
    await agent.send({ type: 'review', ok: true });
    await agent.prompt('Go.');
    expect(await verdictOn(agent, neverRuns('wipe'))).toBe('violated');
    expect(await resultOf(options, neverRuns('wipe'), { events: [{ type: 'ping' }] })).toMatchObject(open('"review"'));
  });

  test('an invariant on arguments as the model spelt them', async () => {
    const isNumber = (block) => block.type !== 'toolCall' || typeof block.arguments.n === 'number';
    const numbers = invariant('numbers', ({ messages }) => {
      const last = messages.at(-1);
      return last?.role !== 'assistant' || last.content.every(isNumber);
    });
    const given = { calls, bounds: { prompts: 1, callsPerReply: 1, replies: ['text', 'calls'] } };
    expect(await resultOf({ tools: [pay], limits: { turns: 2 } }, numbers, given)).toMatchObject(open('spelt'));
  });

  test('the note of an edited approval, with one example call', async () => {
    const options = {
      tools: [{ ...pay, needsApproval: true }],
      shouldStopAfterTurn: ({ toolResults }) => toolResults.some((one) => !one.isError && textOf(one) === 'ok'),
    };
    const bounds = { prompts: 1, callsPerReply: 1, steering: 0, followUps: 0, tools: ['succeed'] };
    const resultWith = (approvals) =>
      resultOf(options, atMost(1, 'pay'), { calls, results: { pay: ['ok'] }, bounds: { ...bounds, approvals } });
    expect(await resultWith(['grant', 'deny', 'edit'])).toMatchObject(open('a second call of pay'));
    expect(await resultWith(['grant', 'deny'])).toMatchObject({ verdict: 'holds' });
  });

  const endsOn = (isPaid) => ({
    tools: [{ ...pay, needsApproval: true }],
    shouldStopAfterTurn: ({ toolResults }) => toolResults.some((one) => one.isError || isPaid(one)),
  });
  const paidOnce = (options) => resultOf(options, atMost(1, 'pay'), { calls, results: { pay: ['ok'] } });

  test.each([
    ['the last block', ({ content }) => content.at(-1).text.startsWith('ok')],
    ['a word of the note', (one) => !textOf(one).includes('user')],
    ['the whole text', (one) => ['ok', 'fine'].includes(textOf(one))],
  ])("an edit's note changes what a hook finds in %s", async (_, isPaid) => {
    const onApproval = () => ({ approved: true, args: { n: 2 } });
    const twice = [calling('pay', { n: 1 }), calling('pay', { n: 1 })];
    expect(await reallyBreaks({ ...endsOn(isPaid), onApproval }, atMost(1, 'pay'), twice)).toBe(true);
    expect(await paidOnce(endsOn(isPaid))).toMatchObject(open('a second call of pay'));
  });

  test.each([
    ['the start of the text', (one) => textOf(one).startsWith('ok')],
    ['the first block', ({ content }) => content[0].text === 'ok'],
  ])('but not in %s', async (_, isPaid) => {
    expect((await paidOnce(endsOn(isPaid))).verdict).toBe('holds');
  });
});

describe('an onApproval', () => {
  const HARMLESS = ['read'];
  const deploy = toolOf('deploy', undefined, { env: z.string() }, { needsApproval: true });
  const callsTo = (...envs) => envs.map((env) => ({ name: 'deploy', arguments: { env } }));
  const notProd = atMost(0, 'deploy');
  const resultWith = (onApproval, property = notProd, calls = callsTo('prod')) =>
    resultOf({ tools: [deploy], onApproval }, property, { calls });

  test.each([
    [() => false],
    [async () => ({ approved: false, reason: 'Nobody is here.' })],
    [() => undefined],
    [({ toolName }) => HARMLESS.includes(toolName)],
    [({ toolName, args }) => toolName === 'read' && args.path.startsWith('docs/')],
  ])('that only works out its answer is run: %s', async (onApproval) => {
    expect((await resultWith(onApproval)).verdict).toBe('holds');
  });

  test('that reads arguments needs an example of each answer', async () => {
    const onApproval = ({ args }) => args.env === 'staging';
    const onlyStaging = invariant('staging', ({ running }) => running.every((one) => one.arguments.env === 'staging'));
    expect(await resultWith(onApproval)).toMatchObject(open('onApproval gave one answer'));
    expect((await resultWith(onApproval, notProd, callsTo('prod', 'staging'))).verdict).toBe('violated');
    expect((await resultWith(onApproval, onlyStaging, callsTo('prod', 'staging'))).verdict).toBe('holds');
  });

  test('that never says no may stand in for a person, so a proof covers denials too', async () => {
    const options = {
      tools: [deploy],
      shouldStopAfterTurn: ({ toolResults }) => toolResults.some(({ isError }) => isError),
    };
    const resultUnder = (onApproval, bounds) =>
      resultOf({ ...options, onApproval }, neverEnds('stopped'), {
        calls: callsTo('prod'),
        bounds: { replies: ['text', 'calls'], tools: ['succeed'], ...bounds },
      });
    expect((await resultUnder(undefined)).verdict).toBe('violated');
    expect(await resultUnder(() => true)).toMatchObject(open('onApproval never says no'));
    expect((await resultUnder(() => true, { approvals: ['grant'] })).verdict).toBe('holds');
    expect((await resultWith(() => true, approvedFirst('deploy'))).verdict).toBe('holds');
  });

  test("answers for a nested agent's calls too", async () => {
    const tools = [agentTool({ name: 'ops', description: '', model: scriptedModel([]), tools: [deploy] })];
    const verdictWith = async (onApproval) => (await resultOf({ tools, onApproval }, neverRuns('deploy'))).verdict;
    expect([await verdictWith(() => false), await verdictWith(() => true)]).toEqual(['holds', 'violated']);
  });

  const notToProd = monitor('not to prod', {
    initial: true,
    next: (isKept, { type, args }) => isKept && !(type === 'call' && args.env === 'prod'),
    holds: (isKept) => isKept,
  });

  test('is run with a frozen context', async () => {
    const onApproval = ({ args, context }) => args.env === context.env;
    const options = { tools: [deploy], onApproval, context: Object.freeze({ env: 'staging' }) };
    expect((await resultOf(options, notToProd, { calls: callsTo('prod', 'staging') })).verdict).toBe('holds');
  });

  test('gets ids, as it does in a real run', async () => {
    function onApproval({ toolCallId }) {
      try {
        toolCallId.slice(0, 8);
        return true;
      } catch {
        return false;
      }
    }
    expect((await resultWith(onApproval)).verdict).toBe('violated');
  });

  test('is not run without the deadline that it looks at', async () => {
    function onApproval({ deadline }) {
      try {
        deadline.toFixed();
        return true;
      } catch {
        return false;
      }
    }
    const options = { tools: [deploy], onApproval, timeouts: { approvalMs: 1000 } };
    expect((await resultOf(options, neverRuns(deploy))).verdict).toBe('violated');
  });

  test('gives the generated calls its values, and so does a monitor', async () => {
    expect((await resultWith(({ args }) => args.env === 'staging', notToProd, [])).verdict).toBe('holds');
  });

  test('that looks only at the start of a text is caught by a pattern that matches further on', async () => {
    const noProd = invariant('no prod', ({ running }) => running.every((one) => !/prod/.test(one.arguments.env)));
    expect((await resultWith(({ args }) => !args.env.startsWith('prod'), noProd, [])).verdict).toBe('violated');
  });

  test('that is not run and has a rule of its own is not taken to say yes', async () => {
    const seen = [];
    const staging = z.object({ env: z.literal('staging') });
    const approvers = [
      ({ args }) => seen.push(args) > 0 && args.env === 'staging',
      ({ toolName }) => {
        seen.push(toolName);
        return toolName === 'read';
      },
      ({ args }) => Array.prototype.push.call(seen, args) > 0 && args.env === 'staging',
      ({ args }) => staging.safeParse(args).success,
      async ({ args, deps }) => args.env !== 'prod' && (await deps.confirm()),
    ];
    for (const onApproval of approvers)
      expect(await resultWith(onApproval, notToProd)).toMatchObject(open('onApproval has a rule of its own'));
    expect(seen).toEqual([]);
  });

  test('that may ask somebody is not run, and may say yes', async () => {
    const asked = [];
    const person = new EventEmitter().on('ask', () => asked.push('person'));
    const dialog = { warn: person.emit.bind(person), show: Reflect.apply };
    const approvers = [
      () => !person.emit('ask'),
      () => !asked.push('list'),
      () => !dialog.warn('ask'),
      () => !dialog.show(person.emit, person, ['ask']),
      ({ deps }) => deps.confirm(),
      () => ['ask'].some(dialog.warn),
      async ({ args }) => (await once(person, `Deploy to ${args.env}?`)) === 'yes',
    ];
    for (const onApproval of approvers) expect((await resultWith(onApproval)).verdict).toBe('violated');
    expect(asked).toEqual([]);
  });
});
