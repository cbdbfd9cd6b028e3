import fc from 'fast-check';
import { agentMachine, runMachine, supplyEffects, toolMachine } from 'loopchart/machines';
import { expect, test, vi } from 'vitest';
import { createActor, setup, StateMachine } from 'xstate';
import { allowKnownPaths, withKnownPaths } from '../../machines/known-paths.ts';
import { widened } from '../support/widen.ts';

/** Each call picks from a list by the next of the numbers. */
function picker(numbers) {
  let used = 0;
  return (choices) => choices[numbers[used++ % numbers.length] % choices.length];
}

function answerTo({ type, call, timer }, pick) {
  const seldom = () => pick([false, false, false, true]);
  const answered = () => ({ type: 'answered', terminate: seldom(), abandoned: seldom() });
  const reply = () => ({
    stopReason: pick(['toolUse', 'toolUse', 'toolUse', 'length', 'stop', 'paused']),
    calls: pick([0, 1, 2, 3, 3]),
    sequential: seldom(),
  });
  const failure = () => ({
    code: pick(['network', 'context_overflow', 'media_rejected']),
    retryable: true,
    jitter: 0,
    tokens: 0,
  });
  const answers = {
    begin: () => ({ type: 'begun' }),
    peek: () => ({ type: 'peeked', steering: seldom() ? ['s'] : [], followUp: seldom() ? ['f'] : [] }),
    admit: () => ({ type: 'admitted', count: pick([0, 1]) }),
    request: () => (seldom() ? { type: 'attempt.failed', ...failure() } : { type: 'replied', reply: reply() }),
    retry: () => ({ type: 'retry.noted' }),
    compact: () => ({ type: 'compacted' }),
    check: () => (seldom() ? answered() : { type: 'checked', needsApproval: seldom(), isGuardedRepeat: false }),
    ask: () => ({ type: 'asked' }),
    expire: () => ({ type: 'call.decided', call, approved: false, pending: 0 }),
    start: () => ({ type: 'started', timeoutMs: pick([undefined, 5]) }),
    execute: () => pick([answered(), answered(), { type: 'call.lost' }, { type: 'result.requested', until: 9 }]),
    reconcile: () => ({ type: 'reconciled', repeatable: seldom(), notRun: seldom(), mayStillRun: false }),
    receive: answered,
    refuse: answered,
    deliver: () => ({ type: 'delivered' }),
    endTurn: () => ({ type: 'turn.ended', shouldStop: false, tokens: 1 }),
    settle: () => ({ type: 'settled' }),
    windDown: () => ({ type: 'wound-down' }),
    end: () => ({ type: 'ended' }),
    timer: () => ({ type: `${timer}.elapsed` }),
  };
  return answers[type]?.();
}

function fromOutside(pick) {
  const call = pick([0, 1, 2]);
  if (pick([true, false, false, false, false])) return { type: pick(['abort', 'stop', 'failed', 'release']) };
  const type = pick(['call.decided', 'call.decided', 'call.responded', 'call.aborted', 'call.asked']);
  return { type, call, approved: pick([true, true, false]), pending: 0 };
}

/** All that the charts ask for and show, while their effects are answered in the order that `numbers` gives. */
function play({ numbers, policy, watchedFrom, watchedUntil }, takesKnownPaths) {
  const pick = picker(numbers);
  const [log, open, actors] = [[], [], new Set()];
  const agent = createActor(agentMachine, { id: 'agent', input: { policy } });
  if (takesKnownPaths) allowKnownPaths(agent);
  supplyEffects(agent, (effect, actor) => {
    log.push([actor.id, effect]);
    actors.add(actor);
    if (effect.type !== 'timer' || effect.op === 'start') open.push([effect, actor]);
  });
  agent.start();
  let watch;
  for (let step = 0; step < 80; step++) {
    if (step === watchedFrom)
      watch = agent.system.inspect(({ type, actorRef, snapshot }) => log.push([type, actorRef.id, snapshot?.value]));
    if (step === watchedUntil) watch?.unsubscribe();
    if (!agent.getSnapshot().matches('running')) agent.send({ type: 'run', owed: 'reply' });
    else if (open.length === 0 || pick([true, ...Array(9).fill(false)])) agent.send(fromOutside(pick));
    else {
      const [[effect, actor]] = open.splice(pick([...open.keys()]), 1);
      const answer = answerTo(effect, pick);
      if (answer && actor.getSnapshot().status === 'active') actor.send(answer);
    }
    log.push(
      agent.getPersistedSnapshot(),
      [...actors].map((actor) => actor.getSnapshot().status),
    );
  }
  return log.map((entry) => JSON.stringify(entry, (key, value) => (key === 'syncSnapshot' ? Boolean(value) : value)));
}

const policy = fc.record({
  limits: fc.constantFrom({ turns: 3, attempts: 2, overflows: 1 }, {}),
  sequential: fc.constantFrom(false, false, true),
  maxConcurrentTools: fc.constantFrom(undefined, 1, 2),
  takeAll: fc.constant({ steering: false, followUp: true }),
  baseDelayMs: fc.nat(1),
  maxDelayMs: fc.constant(10),
  hasFallback: fc.boolean(),
  compacts: fc.boolean(),
  hasApprover: fc.boolean(),
  approvalMs: fc.constantFrom(undefined, 7),
  graceMs: fc.constant(3),
});
const scenario = fc.record({
  numbers: fc.noBias(fc.array(fc.nat(100_000), { minLength: 200, maxLength: 200 })),
  policy,
  watchedFrom: fc.noBias(fc.nat(240)),
  watchedUntil: fc.nat(80),
});

test('on known paths the charts do, and show an observer, just what XState alone makes of them', () => {
  fc.assert(
    fc.property(scenario, (steps) => void expect(play(steps, true)).toEqual(play(steps, false))),
    { seed: 1, numRuns: widened(30), endOnFailure: true },
  );
});

test('XState works no path out a second time', () => {
  const [steps] = fc.sample(scenario, { seed: 2, numRuns: 1 });
  const workedOut = vi.spyOn(StateMachine.prototype, 'getTransitionData');
  const chartsWorkedOut = (takesKnownPaths) => {
    workedOut.mockClear();
    play({ ...steps, watchedFrom: Infinity }, takesKnownPaths);
    return new Set(workedOut.mock.contexts.map(({ id }) => id));
  };
  try {
    expect(chartsWorkedOut(false)).toEqual(new Set(['agent', 'run', 'tool']));
    chartsWorkedOut(true);
    expect(chartsWorkedOut(true)).toEqual(new Set(['agent']));
  } finally {
    workedOut.mockRestore();
  }
});

/** Gives a function that starts an actor of a small chart, whose one guard is `isOpen`. */
function starterOfDoors(isOpen) {
  const chart = withKnownPaths(
    setup({ guards: { isOpen } }).createMachine({
      context: ({ input }) => input,
      initial: 'new',
      states: { new: { always: [{ guard: 'isOpen', target: 'open' }, { target: 'shut' }] }, open: {}, shut: {} },
    }),
  );
  // Only an actor below the root is made after its system has been allowed known paths.
  const parent = createActor(setup({}).createMachine({}));
  allowKnownPaths(parent);
  return (input) => createActor(chart, { input, parent }).getSnapshot();
}

test('a guard that gives a truthy value says yes, and misleads no later actor', () => {
  const start = starterOfDoors(({ context }) => context.open);
  expect([1, true, 0, false].map((open) => start({ open }).value)).toEqual(['open', 'open', 'shut', 'shut']);
});

test('a guard that throws as an actor starts fails that actor, and no later one', () => {
  const start = starterOfDoors(({ context }) => context.door.open);
  expect(start({})).toMatchObject({ status: 'error', error: expect.any(TypeError) });
  expect(start({ door: { open: true } }).value).toBe('open');
});

test.each([runMachine, toolMachine])('the $id chart uses nothing that a known path would skip', (chart) => {
  const { context: _context, output: _output, ...config } = chart.config;
  const skipped = [];
  JSON.stringify(config, (key, value) => {
    // A function here is an inline guard, an inline action or computed params.
    if (typeof value === 'function' || ['after', 'invoke', 'history'].includes(key)) skipped.push(key);
    return value;
  });
  expect(skipped).toEqual([]);
});
