// A check has the user's input only at the moments that differ. With `chart` it has it at every moment.

import { invariant, monitor, neverEnds } from 'loopchart/check';
import { agentMachine } from 'loopchart/machines';
import { expect, test } from 'vitest';
import { checkNarrowly, read, verdictsOf } from '../../check/cast.ts';

const LETTERS = { 'Do the task.': 'P', 'Change course.': 'S', 'One more thing.': 'F' };

/** Broken by a conversation that starts so: P, S and F are a prompt, steering and a follow-up, and C and R a call and its result. */
function neverStarts(order: string) {
  const after = (seen, letter) => (seen !== null && order.startsWith(seen + letter) ? seen + letter : null);
  return monitor(order, {
    initial: '',
    next: (seen, { type }) => after(seen, type === 'call' ? 'C' : 'R'),
    onUserMessage: (seen, text) => after(seen, LETTERS[text]),
    holds: (seen) => seen !== order,
  });
}

const ORDERS = ['PSF', 'PFS', 'PCS', 'PCF', 'PCSFP', 'PCFSP', 'PCRSFP', 'PCRFCRS', 'PCRSCRF', 'PCPS', 'PSS', 'PCRCR'];

test.each([
  ['nothing halts a run', {}, {}],
  ['an abort parks input', {}, { aborts: 1 }],
  ['a limit or stop() parks it', { limits: { turns: 1 } }, { stops: 1 }],
])('both find the same orders of input and calls when %s', async (_, options, bounds) => {
  const properties = [...ORDERS.map(neverStarts), neverEnds('stopped')];
  const verdictsWith = async (more) => {
    const all = { prompts: 2, steering: 1, followUps: 1, ...bounds };
    return verdictsOf(
      await checkNarrowly({ tools: [read], ...options }, properties, all, { userTexts: ['Hi.'], ...more }),
    );
  };
  const verdicts = await verdictsWith({});
  expect(new Set(verdicts)).toEqual(new Set(['holds', 'violated']));
  expect(verdicts).toEqual(await verdictsWith({ chart: agentMachine }));
});

test('an invariant that watches the queues sees a message wait while a tool runs', async () => {
  const property = invariant('none waits', ({ running, queued }) => running.length === 0 || queued.steering === 0);
  expect((await checkNarrowly({ tools: [read] }, [property], { steering: 1 })).verdict).toBe('violated');
});
