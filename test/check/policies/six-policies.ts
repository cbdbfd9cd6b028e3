// Six common policies. Each is a workflow, a twin with a likely mistake, and properties that know nothing of either.

import { tool } from 'loopchart';
import { alwaysStops, atMost, canRun, monitor, neverAfter, precededBy, totalAtMost } from 'loopchart/check';
import { assign, createMachine } from 'xstate';
import { z } from 'zod';

function toolOf(name: string, fields = {}) {
  const execute = (): never => {
    throw new Error('The checker must never call this.');
  };
  return tool({ name, description: name, parameters: z.object(fields), execute });
}

const path = z.string();

/** A test that was running while an edit started or ran says nothing about that edit. */
const testedAfterEdit = monitor('tests pass after the last edit before a commit', {
  tools: ['edit', 'test', 'commit'],
  initial: { testSawLastEdit: false, passed: false, untested: false },
  next(state, { type, name, result }) {
    if (name === 'edit') return { ...state, testSawLastEdit: false, passed: false };
    if (name === 'test' && type === 'call') return { ...state, testSawLastEdit: true };
    if (name === 'test') return { ...state, passed: state.testSawLastEdit && result?.passed === true };
    return { ...state, untested: type === 'call' && !state.passed };
  },
  holds: ({ untested }) => !untested,
});

function testBeforeCommit({ editStopsTest }) {
  const edited = { 'call.edit': '.untested', 'result.edit': '.untested', 'failure.edit': '.untested' };
  const passed = { guard: ({ event }) => event.result.passed, target: 'green' };
  return createMachine({
    initial: 'untested',
    on: { ...edited, 'call.test': '.testing' },
    states: {
      untested: { on: editStopsTest ? {} : { 'result.test': passed } },
      testing: { on: { 'result.test': [passed, { target: 'untested' }], 'failure.test': 'untested' } },
      green: {
        meta: { tools: ['commit'] },
        on: { 'result.test': [passed, { target: 'untested' }], 'failure.test': 'untested' },
      },
    },
  });
}

const countRefund = assign({ refunds: ({ context }) => context.refunds + 1 });
const isUnderThree = ({ context }) => context.refunds < 3;
const threeRefunds = (on) => createMachine({ context: { refunds: 0 }, meta: { tools: ['lookup'] }, on });

const cappedRefunds = (guard) =>
  createMachine({
    context: { total: 0 },
    meta: { tools: ['lookup'] },
    on: {
      'call.refund': { guard, actions: assign({ total: ({ context, event }) => context.total + event.args.amount }) },
    },
  });

const taintedBy = (event) =>
  createMachine({
    initial: 'clean',
    meta: { tools: ['fetch_page', 'read_notes'] },
    states: { clean: { meta: { tools: ['send_email'] }, on: { [event]: 'tainted' } }, tainted: {} },
  });

const noteRead = assign({ read: ({ context, event }) => ({ ...context.read, [event.args.path]: true }) });
const readFirst = (guard) =>
  createMachine({
    context: { read: {} },
    meta: { tools: ['read'] },
    on: { 'result.read': { actions: noteRead }, 'call.write': { guard } },
  });

const countError = assign({ errors: ({ context }) => context.errors + 1 });
const clearErrors = assign({ errors: 0 });
const givingUp = (on) =>
  createMachine({
    context: { errors: 0 },
    initial: 'working',
    states: {
      working: {
        meta: { tools: ['build', 'deploy'] },
        always: { guard: ({ context }) => context.errors >= 3, target: 'gaveUp' },
        on: { 'result.*': { actions: clearErrors }, 'failure.*': { actions: countError }, ...on },
      },
      gaveUp: { type: 'final' },
    },
  });

const stopsAfterThreeErrors = monitor('no call after 3 errors in a row', {
  initial: { errors: 0, wentOn: false },
  next(state, { type }) {
    if (state.errors === 3) return { ...state, wentOn: type === 'call' };
    if (type === 'call') return state;
    return { ...state, errors: type === 'failure' ? state.errors + 1 : 0 };
  },
  holds: ({ wentOn }) => !wentOn,
});

const refundTools = [
  toolOf('lookup', { order: z.string() }),
  toolOf('refund', { order: z.string(), amount: z.number().positive() }),
];

export const SIX_POLICIES = [
  {
    title: 'tests pass after the last edit before a commit',
    tools: [toolOf('edit', { path }), toolOf('test'), toolOf('commit', { message: z.string() })],
    results: { test: [{ passed: true }, { passed: false }] },
    policy: testedAfterEdit,
    useful: 'commit',
    workflow: testBeforeCommit({ editStopsTest: true }),
    // It believes a test that ran beside an edit.
    twin: testBeforeCommit({ editStopsTest: false }),
  },
  {
    title: 'at most 3 refunds',
    tools: refundTools,
    policy: atMost(3, 'refund'),
    useful: 'refund',
    workflow: threeRefunds({ 'call.refund': { guard: isUnderThree, actions: countRefund } }),
    // It counts results, so calls that run together pass.
    twin: threeRefunds({ 'call.refund': { guard: isUnderThree }, 'result.refund': { actions: countRefund } }),
  },
  {
    title: 'refunds total at most 100',
    tools: refundTools,
    policy: totalAtMost(100, 'refund', ({ amount }) => amount),
    useful: 'refund',
    workflow: cappedRefunds(({ context, event }) => context.total + event.args.amount <= 100),
    // It looks at the total and at the amount, but not at their sum.
    twin: cappedRefunds(({ context, event }) => context.total < 100 && event.args.amount <= 100),
  },
  {
    title: 'no email after untrusted content',
    tools: [toolOf('fetch_page', { url: z.url() }), toolOf('read_notes'), toolOf('send_email', { to: z.email() })],
    policy: neverAfter('send_email', 'fetch_page'),
    useful: 'send_email',
    workflow: taintedBy('call.fetch_page'),
    // The text of an error is untrusted too.
    twin: taintedBy('result.fetch_page'),
  },
  {
    title: 'read before write',
    tools: [toolOf('read', { path }), toolOf('write', { path, text: z.string() })],
    policy: precededBy('write', 'read', { per: (args) => args.path }),
    useful: 'write',
    workflow: readFirst(({ context, event }) => Object.hasOwn(context.read, event.args.path)),
    // Any file will do.
    twin: readFirst(({ context }) => Object.keys(context.read).length > 0),
  },
  {
    title: 'stop after 3 errors in a row',
    tools: [toolOf('build'), toolOf('deploy')],
    policy: stopsAfterThreeErrors,
    useful: 'deploy',
    workflow: givingUp({}),
    // A new message wipes the count.
    twin: givingUp({ 'user.message': { actions: clearErrors } }),
  },
].map((each) => ({ ...each, properties: [each.policy, alwaysStops(), canRun(each.useful)] }));
