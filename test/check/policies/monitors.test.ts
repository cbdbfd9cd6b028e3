import fc from 'fast-check';
import {
  approvedFirst,
  atMost,
  monitor,
  neverAfter,
  precededBy,
  totalAtMost,
} from '../../../src/check/policies/index.ts';
import { describe, expect, test } from 'vitest';

const call = (name, args = {}, more = {}) => ({ type: 'call', name, args, ...more });
const result = (name, args = {}, value = 'ok') => ({ type: 'result', name, args, result: value });
const failure = (name, args = {}) => ({ type: 'failure', name, args });
const per = ({ id }) => id;

/** The last state, or the words for the first breach and its position. */
function run(policy, events) {
  let state = policy.initial;
  for (const [at, event] of events.entries()) {
    const stepped = policy.step(state, event);
    if (stepped.broken) return { at, broken: stepped.broken };
    ({ state } = stepped);
  }
  return { state };
}

const anyEvent = fc.record({
  type: fc.constantFrom('call', 'call', 'result', 'failure'),
  name: fc.constantFrom('a', 'b'),
  args: fc.record({ id: fc.constantFrom('x', 1, '1', '__proto__'), amount: fc.integer({ min: -3, max: 6 }) }),
});

const starts = (events, name) => events.filter((event) => event.type === 'call' && event.name === name);

// Each is true if a start of `a` is allowed, given the events before it.
const DEFINITIONS = [
  [
    'precededBy',
    (options) => precededBy('a', 'b', options),
    (past) => past.some(({ type, name }) => type === 'result' && name === 'b'),
  ],
  ['neverAfter', (options) => neverAfter('a', 'b', options), (past) => starts(past, 'b').length === 0],
  ['atMost', (options) => atMost(2, 'a', options), (past) => starts(past, 'a').length < 2],
  [
    'totalAtMost',
    (options) => totalAtMost(7, 'a', ({ amount }) => amount, options),
    (past, { args }) => starts(past, 'a').reduce((sum, event) => sum + event.args.amount, args.amount) <= 7,
  ],
];

test.each(DEFINITIONS)('%s breaks at the event at which its definition does', (_, make, allows) => {
  fc.assert(
    fc.property(fc.array(anyEvent, { maxLength: 25, size: 'max' }), fc.boolean(), (events, apart) => {
      const expected = events.findIndex((event, at) => {
        const past = events.slice(0, at).filter(({ args }) => !apart || args.id === event.args.id);
        return event.type === 'call' && event.name === 'a' && !allows(past, event);
      });
      expect(run(make(apart ? { per } : {}), events).at ?? -1).toBe(expected);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test.each([
  [
    precededBy('write', 'read', { per }),
    [result('read', { id: 1 }), call('write', { id: 2 })],
    'write({"id":2}) starts with no success of read for 2 before it.',
  ],
  [
    precededBy('pay', 'verify', { when: ({ ok }) => ok }),
    [result('verify', {}, { ok: false }), call('pay')],
    'pay() starts with no accepted result of verify before it.',
  ],
  [
    neverAfter('send', ['fetch', 'open']),
    [call('open'), failure('open'), call('send')],
    'send() starts after fetch or open has started.',
  ],
  [
    atMost(1, { name: 'pay' }, { per }),
    [call('pay', { id: 'A' }), call('pay', { id: 'A' })],
    'pay({"id":"A"}) is start number 2 for "A", and the limit is 1.',
  ],
  [
    totalAtMost(100, 'pay', ({ n }) => n),
    [call('pay', { n: 51 }), call('pay', { n: 51 })],
    'pay({"n":51}) takes the total from 51 to 102, and the limit is 100.',
  ],
  [
    totalAtMost(100, 'pay', ({ n }) => n),
    [call('pay')],
    'The amount of pay() is undefined, which cannot be added to the total.',
  ],
  [
    approvedFirst('sh', { unless: ({ cmd }) => cmd === 'ls' }),
    [call('sh', { cmd: 'ls' }), call('sh', { cmd: 'rm' }, { approved: true }), call('sh', { cmd: 'rm' })],
    'sh({"cmd":"rm"}) starts without an approval.',
  ],
  [atMost(1, 'pay', { per: ({ order }) => order.id }), [call('pay')], expect.stringMatching(/^Its "per" throws: /)],
])('$name shows the values that broke it', (policy, events, broken) => {
  expect(run(policy, events)).toEqual({ at: events.length - 1, broken });
});

test('adds decimal amounts as people do', () => {
  const policy = totalAtMost(0.3, 'pay', ({ n }) => n);
  expect(run(policy, [call('pay', { n: 0.1 }), call('pay', { n: 0.2 })])).toEqual({ state: 0.3 });
});

test('has one state for histories that differ only in order', () => {
  const policy = totalAtMost(9, 'pay', ({ n }) => n, { per });
  const events = [
    call('pay', { id: { a: 1, b: 2 }, n: 1 }),
    call('pay', { id: 'y', n: 2 }),
    call('pay', { id: 'z', n: 0 }),
  ];
  const swapped = [events[1], call('pay', { id: { b: 2, a: 1 }, n: 1 })];
  expect(JSON.stringify(run(policy, events))).toBe(JSON.stringify(run(policy, swapped)));
});

describe('a monitor of your own', () => {
  const own = (more) => monitor('mine', { initial: 0, next: (state) => state, holds: () => true, ...more });

  test('hears events as a workflow does, of the tools that it names', () => {
    const policy = own({ tools: ['a'], initial: [], next: (heard, event) => [...heard, event] });
    const { state } = run(policy, [call('a', {}, { approved: true }), call('b'), result('a')]);
    expect(state).toEqual([call('a'), result('a')]);
  });

  test('may change the state that it is given', () => {
    const policy = own({
      initial: { n: 0 },
      next: (state) => Object.assign(state, { n: state.n + 1 }),
      holds: ({ n }) => n < 2,
    });
    expect(run(policy, [call('a'), failure('a')]).broken).toBe(
      'After a() fails, its state is {"n":2}, which does not hold.',
    );
    expect(policy.initial).toEqual({ n: 0 });
  });

  test('can be broken from the start', () => {
    expect(own({ holds: () => false }).brokenAtStart).toBe('At the start, its state is 0, which does not hold.');
  });

  test.each([
    [{ initial: { seen: new Set() } }, '"initial" has a Set at .seen'],
    [{ next: () => undefined }, 'what "next" gave is undefined'],
    [{ next: async () => 1 }, 'what "next" gave is a Promise'],
    [{ next: () => Number.NaN }, 'what "next" gave is NaN'],
    [{ holds: async () => true }, 'must give true or false'],
    [{ holds: undefined }, 'needs the functions'],
    [{ hold: () => true }, 'has no option "hold"'],
  ])('is refused if it could hold by mistake: %o', (more, words) => {
    expect(() => run(own(more), [call('a')])).toThrow(words);
  });
});

test.each([
  [() => atMost('refund', 3), 'a whole number'],
  [() => atMost(1, 'refund', { by: per }), 'has no option "by"'],
  [() => atMost(1, 'refund', per), 'as an object'],
  [() => atMost(1, 'refund', { per: 'order' }), 'needs a function as "per"'],
  [() => precededBy('refund'), 'takes a tool, or its name'],
  [() => neverAfter([], 'a'), 'takes a tool, or its name'],
  [() => totalAtMost(100, 'refund'), 'gives the amount'],
  [() => totalAtMost(Number.NaN, 'refund', per), 'a limit of 0 or more'],
  [() => run(approvedFirst('a', { unless: async () => false }), [call('a')]), 'must answer at once'],
  [() => run(atMost(1, 'a', { per: async () => 1 }), [call('a')]), 'must give JSON'],
])('refuses a mistake: %s', (make, words) => {
  expect(make).toThrow(words);
});
