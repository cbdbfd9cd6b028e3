import { tool } from 'loopchart';
import {
  alwaysStops,
  approvedFirst,
  atMost,
  canEnd,
  canRun,
  invariant,
  precededBy,
  totalAtMost,
} from 'loopchart/check';
import { describe, expect, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import { z } from 'zod';
import { checkNarrowly, neverCalled, toolNamed, verdictsOf, withoutExecute } from '../../check/cast.ts';

describe('an edited call', () => {
  const parameters = z.object({ amount: z.number() });
  const pay = tool({ name: 'pay', description: 'Pay', parameters, needsApproval: true, execute: neverCalled });
  const calls = [10, 60, 120].map((amount) => ({ name: 'pay', arguments: { amount } }));
  const cap = totalAtMost(100, pay, ({ amount }) => amount);

  test("cannot pass a workflow's cap, and runs as it was approved", async () => {
    const workflow = createMachine({
      context: { total: 0 },
      on: {
        'call.pay': {
          guard: ({ context, event }) => context.total + event.args.amount <= 100,
          actions: assign({ total: ({ context, event }) => context.total + event.args.amount }),
        },
      },
    });
    const bounds = { callsPerReply: 2, aborts: 1, prompts: 2 };
    const report = await checkNarrowly({ tools: [pay], workflow }, [cap, approvedFirst(pay)], bounds, { calls });
    expect(report.verdict).toBe('holds');
    expect(report.unreached.join()).not.toContain('isEdited');
  });

  test("passes a hook that looks for it in the model's reply", async () => {
    const beforeToolCall = ({ messages }) => ({ block: messages.at(-1).content.at(-1).arguments.amount > 100 });
    const { violations } = await checkNarrowly(
      { tools: [pay], beforeToolCall, limits: { turns: 1 } },
      [cap],
      {},
      { calls },
    );
    expect(violations[0].trace).toContain('The approval of pay is granted, with the edit {"amount":120}.');
  });

  test('passes a hook that adds up what the model asked for', async () => {
    function beforeToolCall({ args, messages }) {
      const asked = messages.slice(1, -1).flatMap(({ role, content }) => (role === 'assistant' ? content : []));
      return { block: asked.reduce((sum, block) => sum + (block.arguments?.amount ?? 0), args.amount) > 100 };
    }
    const options = { tools: [pay], beforeToolCall, limits: { turns: 2 } };
    const { violations } = await checkNarrowly(options, [cap], {}, { calls });
    expect(violations[0].trace).toContain('The approval of pay is granted, with the edit {"amount":60}.');
    expect((await checkNarrowly(options, [cap], { approvals: ['grant', 'deny'] }, { calls })).verdict).toBe('holds');
  });
});

describe('a tool without execute', () => {
  const confirm = withoutExecute('confirm', {
    resultSchema: z.object({ yes: z.boolean().default(true) }),
  });
  const pay = toolNamed('pay');
  const workflow = createMachine({
    initial: 'asking',
    states: {
      asking: {
        meta: { tools: ['confirm'] },
        on: { 'result.confirm': { guard: ({ event }) => event.result.yes, target: 'agreed' } },
      },
      agreed: { meta: { tools: ['pay'] } },
    },
  });
  const options = { tools: [confirm, pay], workflow };

  test('suspends the run, and gets each example as its schema leaves it', async () => {
    const properties = [
      alwaysStops(),
      canEnd('suspended'),
      canRun(pay),
      precededBy(pay, confirm, { when: ({ yes }) => yes }),
      invariant('never asks', ({ running }) => running.every(({ name }) => name !== 'confirm')),
    ];
    const report = await checkNarrowly(options, properties, {}, { results: { confirm: [{ yes: false }, {}] } });
    expect(verdictsOf(report)).toEqual(['holds', 'holds', 'holds', 'holds', 'violated']);
  });

  test('may give an answer that its schema lists and the examples lack', async () => {
    const ask = withoutExecute('ask', { resultSchema: z.enum(['yes', 'no', 'later']) });
    const checkWith = (guard) => {
      const asking = { meta: { tools: ['ask'] }, on: { 'result.ask': { guard, target: 'agreed' } } };
      const desk = createMachine({ initial: 'asking', states: { asking, agreed: { meta: { tools: ['pay'] } } } });
      const agreedFirst = precededBy(pay, ask, { when: (answer) => answer === 'yes' });
      return checkNarrowly(
        { tools: [ask, pay], workflow: desk },
        [agreedFirst],
        {},
        { results: { ask: ['yes', 'no'] } },
      );
    };
    expect((await checkWith(({ event }) => event.result !== 'no')).violations[0].trace.join()).toContain('later');
    expect((await checkWith(({ event }) => event.result === 'yes')).verdict).toBe('holds');
  });

  test('takes no example that its schema refuses', () =>
    expect(checkNarrowly(options, [], {}, { results: { confirm: ['yes'] } })).rejects.toThrow(
      "fails the tool's resultSchema",
    ));
});

test('abortCall leaves a call uncounted by a workflow that counts results', async () => {
  const pay = toolNamed('pay');
  const workflow = createMachine({
    initial: 'open',
    states: { open: { meta: { tools: ['pay'] }, on: { 'result.pay': 'paid' } }, paid: {} },
  });
  const calls = ['a', 'b'].map((path) => ({ name: 'pay', arguments: { path } }));
  const checkWith = (tools) => checkNarrowly({ tools: [pay], workflow }, [atMost(1, pay)], { tools }, { calls });
  expect((await checkWith(['succeed'])).verdict).toBe('holds');
  expect((await checkWith(['succeed', 'abort'])).violations[0].trace).toContain('The user aborts pay.');
});
