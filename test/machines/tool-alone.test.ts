import { supplyEffects, toolMachine } from 'loopchart/machines';
import { expect, test } from 'vitest';
import { createActor } from 'xstate';

test('a tool actor runs with no parent to report to', () => {
  const asked = [];
  const actor = createActor(toolMachine, { id: '0', input: { resume: { at: 'approved' } } });
  supplyEffects(actor, ({ type }) => asked.push(type));
  actor.start();
  actor.send({ type: 'go' });
  actor.send({ type: 'started' });
  actor.send({ type: 'answered', terminate: true, abandoned: false });
  expect(asked).toEqual(['start', 'execute']);
  expect(actor.getSnapshot().output).toEqual({ terminate: true, abandoned: false });
});
