// What a workflow may be, and how its transitions judge a call. Its life on each handle is in behaviours-workflow.ts.

import fc from 'fast-check';
import { Agent, agentTool, runLoop, textOf, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import {
  and,
  assign,
  createMachine,
  emit,
  enqueueActions,
  fromPromise,
  log,
  not,
  raise,
  setup,
  spawnChild,
  stateIn,
} from 'xstate';
import { z } from 'zod';
import { scripted } from '../support/agent.ts';
import { calls, fail, resultsIn, spyTool } from '../support/script.ts';
import { widened } from '../support/widen.ts';

const pay = (amount) => ({ name: 'pay', arguments: { amount } });
const yes = () => true;
const no = () => false;
const count = assign({ count: ({ context }) => context.count + 1 });

/** Two regions, each with a transition for `call.pay` from its state `x`. The state `out` lies outside both. */
function twoMoves(first, second) {
  const region = (move) => ({ initial: 'x', states: { x: { on: { 'call.pay': move } }, y: {} } });
  const both = { type: 'parallel', on: { leave: 'out' }, states: { a: region(first), b: region(second) } };
  return { initial: 'both', states: { both, out: { id: 'out' } } };
}

/** Has the model make one batch of calls. */
async function attempt(config, batch, options = {}) {
  const tools = [spyTool('pay', options.pay), spyTool('look')];
  const { pay: _, ...rest } = options;
  const workflow = createMachine({ context: { count: 0 }, ...config });
  const { agent, model, seen } = scripted([calls(...batch), 'Done'], { tools, workflow, ...rest });
  const result = await agent.prompt('Go').catch((error) => error.result);
  const texts = resultsIn(result.messages).map(textOf);
  return { paid: tools[0].runs, texts, model, result, seen, last: seen.named('workflow_change').at(-1) };
}

describe('a machine that cannot be a workflow is refused at construction', () => {
  const inner = (state) => ({ initial: 'a', states: { a: state } });
  test.each([
    ['invoke', inner({ invoke: { src: fromPromise(async () => 1) } }), /state "a" has "invoke"/],
    ['after', inner({ after: { 10: {} } }), /state "a" has "after"/],
    ['spawnChild', { entry: spawnChild(fromPromise(async () => 1)) }, /spawnChild/],
    ['a function as an action', inner({ on: { 'call.pay': { actions: () => {} } } }), /a function/],
    ['log', inner({ exit: log('x') }), /\(log\)/],
    ['emit', { always: { guard: no, actions: emit({ type: 'x' }) } }, /\(emit\)/],
    ['enqueueActions', { entry: enqueueActions(() => {}) }, /enqueueActions/],
    ['a delayed raise', { entry: raise({ type: 'x' }, { delay: 5 }) }, /raise with a delay/],
    ['an action that is not defined', { entry: 'missing' }, /action "missing"/],
    ['a guard that is not defined', { on: { 'call.pay': { guard: 'missing' } } }, /guard "missing"/],
    ['one inside and()', { on: { 'call.pay': { guard: and([yes, 'missing']) } } }, /guard "missing"/],
    ['an async guard', { on: { 'call.pay': { guard: and([async () => false]) } } }, /async guard/],
    ['an async assign', { on: { 'call.pay': { actions: assign(async () => ({})) } } }, /async assign/],
    ['a misspelt state', inner({ on: { 'call.pay': { guard: not(stateIn('a.frozn')) } } }), /stateIn\("a.frozn"\)/],
    ['a misspelt id', inner({ on: { 'call.pay': { guard: not(stateIn('#frozn')) } } }), /#frozn/],
    ['a misspelt guard field', { on: { 'call.pay': [{ gaurd: no, actions: count }] } }, /with "gaurd"/],
    ['a count that another region would cut off', twoMoves('#out', { target: 'y', actions: count }), /would drop/],
    ['a way out that another region would cut off', twoMoves('y', '#out'), /"both.b.x".*would drop.*"both.a.x"/],
    ['a Set in the context', { context: { seen: { ids: new Set() } } }, /context\.seen\.ids is an instance of Set/],
    ['Infinity in the context', { context: { caps: [Infinity] } }, /context\.caps\[0\] is Infinity/],
    ['an unknown tool in meta', { meta: { tools: ['pya'] } }, /"pya".*pay/],
    ['an unknown tool in a call', { on: { 'call.pya': { guard: yes } } }, /"pya"/],
    ['an unknown tool in a result', inner({ on: { 'result.pya': {} } }), /"pya"/],
    ['an empty list of rules', { on: { 'call.pay': [] } }, /empty array/],
    ['a misspelt meta field', { meta: { systemprompt: 'x' } }, /meta\.systemprompt/],
    ['a name as meta.model', { meta: { model: 'opus' } }, /meta\.model/],
    ...['call.pay', 'call.*', '*'].map((event) => [
      `"${event}" below a rule for the tool`,
      { on: { 'call.pay': { guard: yes } }, ...inner({ on: { [event]: { guard: yes } } }) },
      /would shadow "call.pay" of the root state/,
    ]),
    [
      'a rule below a call.* that counts',
      { on: { 'call.*': { actions: count } }, ...inner({ on: { 'call.pay': { guard: yes } } }) },
      /would shadow "call.\*"/,
    ],
  ])('%s', (_, config, cause) => {
    const options = { model: scriptedModel([]), tools: [spyTool('pay')], workflow: createMachine(config) };
    expect(() => new Agent(options)).toThrow(cause);
  });

  test('a named action that is a function, and what is no machine', () => {
    const workflow = setup({ actions: { mail: () => {} } }).createMachine({ entry: 'mail' });
    expect(() => new Agent({ model: scriptedModel([]), workflow })).toThrow(/"mail" \(a function\)/);
    expect(() => new Agent({ model: scriptedModel([]), workflow: { initial: 'a' } })).toThrow(/XState 5 machine/);
  });

  test('configure cannot take away a tool that it names', () => {
    const { agent } = scripted([], { tools: [spyTool('pay')], workflow: createMachine({ meta: { tools: ['pay'] } }) });
    expect(() => agent.configure({ tools: [] })).toThrow(/"pay"/);
    expect(agent.state.tools).toHaveLength(1);
  });
});

describe('a call', () => {
  const regions = (a, b) => ({ type: 'parallel', states: { a: { on: a }, b: { on: b } } });
  const capped = { 'call.pay': { guard: no, description: 'Over the cap.' } };
  test.each([
    ['a parallel region', regions(capped, { 'call.pay': { actions: count } })],
    ['call.* in a region', regions({ 'call.*': { actions: count } }, capped)],
    ['call.* beside it', { on: { ...capped, 'call.*': { actions: count } } }],
    ['call.* above it', { on: { 'call.*': { guard: yes } }, initial: 'a', states: { a: { on: capped } } }],
    ['meta.tools', { meta: { tools: ['pay'] }, on: capped }],
  ])('whose guard fails is not rescued by %s', async (_, config) => {
    const { paid, texts, last } = await attempt(config, [pay(1)]);
    expect([paid, texts, last]).toEqual([[], [expect.stringContaining('Over the cap.')], undefined]);
  });

  test('must pass a guard on every call above it too', async () => {
    const states = { a: { on: { 'call.pay': { guard: yes } } } };
    const { paid } = await attempt({ on: { 'call.*': { guard: no } }, initial: 'a', states }, [pay(1)]);
    expect(paid).toEqual([]);
  });

  test.each([[{}], [undefined], [{ description: 'Closed.' }], [[{ guard: no, actions: count }, {}]]])(
    'is forbidden by the empty transition %j',
    async (empty) => {
      const { paid, seen } = await attempt({ meta: { tools: ['pay'] }, on: { 'call.pay': empty } }, [pay(1)]);
      expect(paid).toEqual([]);
      expect(seen.named('tool_execution_end')[0]).toMatchObject({ refused: true, refusal: 'workflow' });
      expect(seen.named('tool_execution_end')[0].forbiddenBy[0]).toEqual({ state: '', event: 'call.pay', index: 0 });
    },
  );

  test('is allowed by a guard alone, and counted in every region', async () => {
    expect((await attempt({ on: { 'call.pay': { guard: yes } } }, [pay(1)])).paid).toHaveLength(1);
    const { last } = await attempt(regions({ 'call.pay': { actions: count } }, { 'call.*': { actions: count } }), [
      pay(1),
    ]);
    expect(last).toMatchObject({
      context: { count: 2 },
      event: 'call.pay',
      transitions: [{ state: 'a' }, { state: 'b' }],
    });
  });

  test.each([
    ['both stay', twoMoves('y', { target: 'y', actions: count }), { both: { a: 'y', b: 'y' } }],
    ['one has no target', twoMoves('#out', { actions: count }), 'out'],
    ['both go to one state', twoMoves({ target: '#out', actions: count }, '#out'), 'out'],
    ['one only moves among states that are left', twoMoves({ target: '#out', actions: count }, 'y'), 'out'],
    ['one leaves by raise', twoMoves({ actions: raise({ type: 'leave' }) }, { target: 'y', actions: count }), 'out'],
  ])('moves two regions, if %s', async (_, config, value) => {
    expect((await attempt(config, [pay(1)])).last).toMatchObject({ value, context: { count: 1 } });
  });

  test.each(['both.b.x', { both: { b: 'x' } }, { both: 'b.x' }, '#(machine).both'])(
    'may ask stateIn(%j)',
    async (value) => {
      expect((await attempt(twoMoves({ guard: stateIn(value) }, 'y'), [pay(1)])).paid).toHaveLength(1);
    },
  );

  test('passes a guard on every call above it that has a description to fall back on', async () => {
    const on = { 'call.*': [{ guard: ({ event }) => event.args.amount < 2 }, { description: 'Too much.' }] };
    const states = { a: { on: { 'call.pay': { actions: count } } } };
    const { paid, texts } = await attempt({ on, initial: 'a', states }, [pay(1), pay(2)]);
    expect([paid.length, texts[1]]).toEqual([1, expect.stringContaining('Too much.')]);
  });

  test.each([
    ['a guard that gives a promise', { guard: () => Promise.resolve(false) }, /promise/],
    ['a guard that throws', { guard: () => fail('Broken') }, /Broken/],
    ['an action that throws', { actions: assign(() => fail('Broken')) }, /Broken/],
    [
      'an action that changes the context in place',
      { actions: assign(({ context }) => ({ count: ++context.count })) },
      /read only/,
    ],
    ['a context that stops being JSON', { actions: assign({ count: Number.NaN }) }, /context\.count is NaN/],
    ['a spawn', { actions: assign({ count: ({ spawn }) => spawn(fromPromise(async () => 1)).id }) }, /spawned/],
    ['an endless cycle', { actions: raise({ type: 'again' }) }, /Infinite loop/],
  ])('is refused by %s', async (_, transition, cause) => {
    const again = { actions: raise({ type: 'again' }) };
    const { paid, texts, result } = await attempt({ on: { 'call.pay': transition, again } }, [pay(1)]);
    expect([paid, texts, result.reason]).toEqual([[], [expect.stringMatching(cause)], 'completed']);
  });

  test('to a tool that is not offered reaches no hook, and hears of no hidden tool', async () => {
    const { texts, model } = await attempt({ meta: { tools: ['look'] } }, [pay(1), 'missing'], {
      beforeToolCall: fail,
    });
    expect(model.requests[0].tools.map(({ name }) => name)).toEqual(['look']);
    expect(model.requests[1].tools).toBe(model.requests[0].tools);
    expect(texts).toEqual([
      expect.stringMatching(/not available.*are: look\.$/),
      expect.stringMatching(/Unknown.*are: look\.$/),
    ]);
  });

  test('is judged by the arguments that execute gets, which neither can change for the other', async () => {
    const heard = [];
    const meddle = assign(({ event }) => {
      heard.push({ ...event.args });
      event.args.amount = 0;
      return {};
    });
    const { paid } = await attempt(
      { on: { 'call.pay': { actions: meddle }, 'result.pay': { actions: meddle } } },
      [pay('5')],
      {
        pay: { parameters: z.object({ amount: z.number(), to: z.string().default('me') }) },
        beforeToolCall: ({ args }) => void (args.amount *= 2),
      },
    );
    expect(paid).toEqual([{ amount: 10, to: 'me' }]);
    expect(new Set(heard.map((args) => JSON.stringify(args)))).toEqual(new Set(['{"amount":10,"to":"me"}']));
  });

  test('never passes a cap, whatever the batches, the concurrency and the speed of the store', async () => {
    const batches = fc.array(fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1, maxLength: 5 }), {
      maxLength: 4,
    });
    const workflow = createMachine({
      context: { total: 0 },
      on: {
        'call.pay': {
          guard: ({ context, event }) => context.total + event.args.amount <= 100,
          actions: assign({ total: ({ context, event }) => context.total + event.args.amount }),
        },
      },
    });
    await fc.assert(
      fc.asyncProperty(
        batches,
        fc.integer({ min: 1, max: 5 }),
        fc.nat(4),
        async (amounts, maxConcurrentTools, ticks) => {
          const tool = spyTool('pay');
          const model = scriptedModel([...amounts.map((batch) => calls(...batch.map(pay))), 'Done']);
          const commit = async () => {
            for (let tick = 0; tick < ticks; tick++) await Promise.resolve();
          };
          await runLoop('Go', { model, tools: [tool], workflow, maxConcurrentTools, commit });
          let total = 0;
          const allowed = amounts.flat().filter((amount) => total + amount <= 100 && (total += amount));
          expect(tool.runs.map(({ amount }) => amount)).toEqual(allowed);
        },
      ),
      { seed: 15, numRuns: widened(12) },
    );
  });
});

describe('the event after a call', () => {
  const keep = { actions: assign(({ event }) => ({ type: event.type, result: event.result })) };
  const config = { context: {}, meta: { tools: ['pay'] }, on: { 'result.pay': keep, 'failure.pay': keep } };
  const redact = ({ result }) => ({ content: textOf(result).replace('4242', '****') });
  const success = (result) => ({ type: 'result.pay', result });
  test.each([
    ['JSON', () => ({ ok: true }), undefined, success({ ok: true })],
    ['a string that looks like JSON', () => '5', undefined, success('5')],
    ['nothing', () => {}, undefined, success(undefined)],
    ['a toolResult', () => toolResult({ content: 'Paid', details: { id: 1 } }), undefined, success({ id: 1 })],
    ['redacted JSON', () => ({ card: '4242' }), redact, success({ card: '****' })],
    ['redacted text', () => 'card 4242', redact, success('card ****')],
    ['details from the hook', () => 'Paid', () => ({ details: { id: 2 } }), success({ id: 2 })],
    ['a throw', () => fail(), undefined, { type: 'failure.pay' }],
    ['an error result', () => toolResult({ content: 'No', isError: true }), undefined, { type: 'failure.pay' }],
    ['a hook that throws', () => 'Paid', () => fail(), undefined],
    ['a hook that blocks the result', () => 'Paid', () => ({ content: 'Hidden', isError: true }), undefined],
    ['a lost call', () => toolResult({ isError: true, abandoned: true }), undefined, undefined],
    ['a result that cannot be stored', () => new WeakMap(), undefined, undefined],
  ])('for %s', async (_, execute, afterToolCall, context) => {
    const { last } = await attempt(config, [pay(1)], { pay: { execute }, afterToolCall });
    expect(last?.context).toEqual(context);
  });

  test('has the whole of a result that is cut for the model', async () => {
    const execute = () => ({ text: 'x'.repeat(500) });
    const { last } = await attempt(config, [pay(1)], { pay: { execute }, limits: { toolResultChars: 100 } });
    expect(last.context.result).toEqual(execute());
  });
});

test("the active states' meta shapes the request, the innermost model winning", async () => {
  const [outer, innermost] = [scriptedModel([]), scriptedModel(['From within'])];
  const workflow = createMachine({
    context: ({ input }) => ({ name: input.name }),
    meta: { systemPrompt: 'Root.', thinkingLevel: 'high', model: outer },
    initial: 'a',
    states: { a: { meta: { systemPrompt: ({ name }) => `Help ${name}.`, model: innermost } } },
  });
  const { agent } = scripted([], { systemPrompt: 'Agent.', thinkingLevel: 'low', context: { name: 'Kim' }, workflow });
  expect((await agent.prompt('Go')).text).toBe('From within');
  expect(innermost.requests[0]).toMatchObject({ systemPrompt: 'Agent.\n\nRoot.\n\nHelp Kim.', thinkingLevel: 'high' });
});

describe('a nested agent', () => {
  const helper = (tools, more = {}) =>
    agentTool({ name: 'helper', description: 'Helps', model: scriptedModel([]), tools, ...more });
  const parentOf = (child, config) => () =>
    new Agent({ model: scriptedModel([]), tools: [spyTool('pay'), child], workflow: createMachine(config) });
  const offered = { meta: { tools: ['helper', 'pay'] } };

  test.each([
    ['guards', { ...offered, on: { 'call.pay': { guard: yes } } }],
    ['watches', { ...offered, on: { 'result.pay': { actions: count } } }],
    [
      'offers only later',
      { meta: { tools: ['helper'] }, initial: 'a', states: { a: {}, b: { meta: { tools: ['pay'] } } } },
    ],
  ])('is refused at any depth if it has a tool that the workflow %s', (_, config) => {
    expect(parentOf(helper([spyTool('pay')]), config)).toThrow(/"helper" runs has the tool "pay"/);
    expect(parentOf(helper([helper([spyTool('pay')], { name: 'deeper' })]), config)).toThrow(/the tool "pay"/);
  });

  test('may share a tool that the workflow only offers', () => {
    expect(parentOf(helper([spyTool('pay')]), offered)).not.toThrow();
  });

  test('starts its own workflow afresh for each call', async () => {
    const tool = spyTool('pay');
    const once = createMachine({ initial: 'a', states: { a: { on: { 'call.pay': 'b' } }, b: {} } });
    const model = scriptedModel(({ messages }) => (messages.length === 1 ? calls(pay(1), pay(2)) : 'Done'));
    const ask = calls({ name: 'helper', arguments: { prompt: 'Pay' } });
    await scripted([ask, ask, 'Done'], { tools: [helper([tool], { model, workflow: once })] }).agent.prompt('Go');
    expect(tool.runs).toEqual([{ amount: 1 }, { amount: 1 }]);
  });
});
