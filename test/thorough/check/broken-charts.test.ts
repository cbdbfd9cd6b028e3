import { alwaysStops, stopsWithin } from 'loopchart/check';
import { agentMachine, runMachine, toolMachine } from 'loopchart/machines';
import { expect, test } from 'vitest';
import { assign, createMachine, enqueueActions } from 'xstate';
import { checkNarrowly, deploy, PATIENT, read } from '../../check/cast.ts';

const [yes, no, nothing] = [() => true, () => false, () => {}];

function changed(machine, { states = {}, ...implementations } = {}, actors = {}) {
  const edited = Object.entries(states).map(([key, state]) => [key, { ...machine.config.states[key], ...state }]);
  const config = { ...machine.config, states: { ...machine.config.states, ...Object.fromEntries(edited) } };
  return createMachine(config, machine.implementations).provide({ ...implementations, actors });
}

const variant = ({ agent, run, tool }) =>
  changed(agentMachine, agent, { run: changed(runMachine, run, tool && { tool: changed(toolMachine, tool) }) });

const { guards } = runMachine.implementations;
const withLimit = (guard, counter, change) => (facts) => {
  const { policy } = facts.context;
  const limits = { ...policy.limits, [counter]: change(policy.limits[counter]) };
  return guard({ ...facts, context: { ...facts.context, policy: { ...policy, limits } } });
};

const FAULTS = {
  'steering that comes as the run ends is stranded': {
    agent: { guards: { hasWakingInput: no } },
    bounds: { steering: 1 },
    breaks: 'input is never lost',
  },
  'every ending parks the input': {
    agent: { guards: { wasHalted: yes } },
    bounds: { followUps: 1 },
    breaks: 'input is never lost',
  },
  'input that waited through an abort starts a run': {
    agent: { actions: { parkInput: nothing } },
    bounds: { followUps: 1, aborts: 1 },
    breaks: 'wakes nothing',
  },
  'a delivered message stays in its queue': {
    agent: { actions: { dequeue: nothing } },
    bounds: { steering: 1 },
    // The queue grows without end.
    budget: { states: 10_000 },
    breaks: 'alwaysStops()',
  },
  'a tool starts after an abort': {
    run: { actions: { cancel: nothing } },
    bounds: { aborts: 1 },
    breaks: 'nothing starts after an abort',
  },
  'any one result terminates the batch': {
    run: {
      actions: {
        noteOutcome: assign(({ context: { calls, outcome }, event }) => ({
          calls: calls.with(Number(event.actorId), 'done'),
          outcome: { ...outcome, terminate: event.output.terminate || (calls.includes('done') && outcome.terminate) },
        })),
      },
    },
    bounds: { callsPerReply: 2, tools: ['succeed', 'terminate'] },
    breaks: 'unless all of them terminate',
  },
  'the limit is skipped on follow-ups': {
    run: { guards: { followUpWouldPassLimit: no } },
    bounds: { followUps: 1 },
    breaks: 'more turns than its limit',
  },
  'the limit is one too high': {
    run: {
      guards: { nextTurnWouldPassLimit: withLimit(guards.nextTurnWouldPassLimit, 'turns', (limit) => limit + 1) },
    },
    breaks: 'stopsWithin(3)',
  },
  'the limit is never asked': { run: { guards: { nextTurnWouldPassLimit: no } }, breaks: 'alwaysStops()' },
  'attempts are not counted': {
    run: { actions: { backOff: nothing } },
    bounds: { replies: ['text', 'retryableError'] },
    breaks: 'alwaysStops()',
  },
  'the fallback takes over again and again': {
    run: { guards: { canFallBack: yes } },
    bounds: { replies: ['text', 'retryableError'] },
    breaks: 'alwaysStops()',
  },
  'one approval is used for the whole batch': {
    run: {
      actions: {
        passToCall: enqueueActions(({ context, event, enqueue }) => {
          for (const [call, status] of context.calls.entries()) if (status !== 'done') enqueue.sendTo(`${call}`, event);
        }),
      },
    },
    bounds: { callsPerReply: 2 },
    breaks: 'only once it is approved',
  },
  'a denial counts as an approval': { tool: { guards: { isApproved: yes } }, breaks: 'only once it is approved' },
  'no approval is asked for': { tool: { guards: { needsApproval: no } }, breaks: 'only once it is approved' },
  'a denied call is never answered': { tool: { states: { refusing: { entry: [] } } }, breaks: 'alwaysStops()' },
  'stop() is ignored': {
    run: { actions: { noteStop: nothing } },
    bounds: { stops: 1 },
    breaks: 'no turn follows a stop',
  },
  'the calls of a cut reply run': {
    tool: { guards: { isRefused: no } },
    bounds: { replies: ['text', 'cut'] },
    breaks: 'no call of a cut reply runs',
  },
  'a follow-up comes before the answer to the results': {
    run: { guards: { owesReply: no } },
    bounds: { followUps: 1 },
    breaks: 'a follow-up waits',
  },
  'the calls of a reply are passed over': {
    run: { guards: { hasCallsLeft: no } },
    breaks: 'every call gets one result',
  },
  'a sequential batch runs at once': {
    run: { guards: { canCheckNext: (facts) => guards.isChecked(facts) && guards.hasCallsLeft(facts) } },
    options: { toolExecution: 'sequential' },
    bounds: { callsPerReply: 2 },
    breaks: 'at once',
  },
  'a call that had started is run again after a crash': {
    tool: { guards: { isRepeatable: yes } },
    bounds: { crashes: 1 },
    breaks: 'no call starts twice',
  },
  'a call that was denied is run after a crash': {
    tool: {
      guards: { wasDenied: no, wasApproved: ({ context }) => ['approved', 'denied'].includes(context.resume?.at) },
    },
    bounds: { crashes: 1 },
    breaks: 'only once it is approved',
  },
  'the kernel is asked about a call that does not exist': {
    run: { guards: { hasCallsLeft: ({ context }) => context.calls.length <= context.reply.calls } },
    breaks: 'never throw',
  },
};

const checkVariant = ({ options, bounds, budget = PATIENT, ...changes }) =>
  checkNarrowly({ tools: [read, deploy], limits: { turns: 3 }, ...options }, [alwaysStops(), stopsWithin(3)], bounds, {
    chart: variant(changes),
    budget,
  });

test.each(Object.entries(FAULTS))('catches charts in which %s', async (_, fault) => {
  const report = await checkVariant(fault);
  const violation = report.violations.find(({ property }) => property.includes(fault.breaks));
  expect(violation, String(report)).toBeDefined();
  expect(await violation.replay()).toMatchObject({ reproduced: true });
});

test('finds nothing in a variant with no change', async () => {
  const bounds = { steering: 1, stops: 1, aborts: 1, replies: ['text', 'calls', 'cut', 'retryableError'] };
  expect((await checkVariant({ bounds })).verdict).toBe('holds');
});
