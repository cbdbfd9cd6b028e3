import fc from 'fast-check';
import { runMachine, supplyEffects, toolMachine } from 'loopchart/machines';
import { expect, test } from 'vitest';
import { createActor } from 'xstate';
import { shareTransitions } from '../../machines/memoize.ts';

const flag = fc.boolean();
const event = fc.oneof(
  fc.record({
    type: fc.constantFrom(
      'ask',
      'asked',
      'go',
      'go',
      'abort',
      'tool.elapsed',
      'approval.elapsed',
      'call.asked',
      'call.returned',
      'call.lost',
    ),
  }),
  fc.record({ type: fc.constant('checked'), needsApproval: flag, isGuardedRepeat: flag }),
  fc.record({ type: fc.constant('started'), timeoutMs: fc.constantFrom(undefined, 5, 9) }),
  fc.record({ type: fc.constant('call.decided'), approved: flag, pending: fc.nat(1) }),
  fc.record({ type: fc.constant('reconciled'), repeatable: flag, notRun: flag, mayStillRun: flag }),
  fc.record({ type: fc.constant('answered'), terminate: flag, abandoned: flag }),
);
const input = fc.record({
  refusal: fc.constantFrom(undefined, undefined, 'cut'),
  approvalMs: fc.constantFrom(undefined, 7),
  resume: fc.option(
    fc.record({ at: fc.constantFrom('new', 'approved', 'denied', 'started', 'asked'), deadline: fc.nat(2000) }),
    { nil: undefined, freq: 2 },
  ),
});

function observe(logic, { id, input: given, events, watchedFrom }) {
  const [effects, seen] = [[], { '@xstate.microstep': [], '@xstate.action': [], '@xstate.snapshot': [] }];
  const inspect = ({ type, actorRef, snapshot, action, _transitions }) =>
    seen[type]?.push([actorRef.id, snapshot?.value, action, _transitions?.map(({ guard }) => guard)]);
  const actor = createActor(logic, { id: String(id), input: given });
  shareTransitions(actor);
  supplyEffects(actor, (effect, from) => effects.push([effect, from === actor]));
  actor.start();
  for (const [at, next] of events.entries()) {
    if (at === watchedFrom) actor.system.inspect(inspect);
    if (actor.getSnapshot().status === 'active') actor.send(next);
  }
  return { effects, seen, end: actor.getPersistedSnapshot() };
}

test('the tool actors of a run do, and show an observer, just what the plain chart does', () => {
  const remembered = runMachine.implementations.actors.tool;
  expect(remembered).not.toBe(toolMachine);
  const scenario = fc.record({
    id: fc.nat(3),
    input,
    watchedFrom: fc.nat(12),
    events: fc.array(event, { minLength: 10, maxLength: 40 }),
  });
  fc.assert(
    fc.property(scenario, (steps) => void expect(observe(remembered, steps)).toEqual(observe(toolMachine, steps))),
    { seed: 1, numRuns: 1000 },
  );
});
