// A run under a workflow, which any process can pick up at any point, and what must be true of it afterwards.

import assert from 'node:assert/strict';
import { textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { assign, createMachine } from 'xstate';

const bump = (field) => assign({ [field]: ({ context }) => context[field] + 1 });

const workflow = createMachine({
  context: { paid: 0, confirmed: 0, heard: 0 },
  on: { 'user.message': { actions: bump('heard') } },
  initial: 'identify',
  states: {
    identify: { meta: { tools: ['verify'] }, on: { 'result.verify': 'resolve' } },
    resolve: {
      on: {
        'call.pay': {
          guard: ({ context, event }) => context.paid + event.args.amount <= 100,
          actions: assign({ paid: ({ context, event }) => context.paid + event.args.amount }),
        },
        'result.pay': { actions: bump('confirmed') },
      },
    },
  },
});

const pay = (order) => ({ name: 'pay', arguments: { order, amount: 40 } });
const REPLIES = [{ toolCalls: [{ name: 'verify' }] }, { toolCalls: [pay(1), pay(2), pay(3)] }, 'All done.'];

/** `onPay` gets the order and the idempotency key of each payment. */
export function workflowOptions(onPay) {
  const model = scriptedModel(({ messages }) => REPLIES[messages.filter(({ role }) => role === 'assistant').length]);
  const parameters = { type: 'object' };
  const execute = ({ order }, { idempotencyKey }) => onPay(order, idempotencyKey);
  const tools = [
    tool({ name: 'verify', description: 'Verify', repeatable: true, execute: () => 'Known' }),
    tool({ name: 'pay', description: 'Pay', parameters, execute }),
  ];
  return { model, tools, workflow, retry: { baseDelayMs: 0 } };
}

/** Throws unless the workflow's state is just what the finished conversation's history adds up to. */
export function verifyWorkflow({ messages, workflow: state }, paidOrders) {
  const payments = messages.filter(({ toolName }) => toolName === 'pay');
  assert.equal(textOf(messages.at(-1)), 'All done.');
  assert.deepEqual(
    payments.map(({ started }) => started),
    [true, true, false],
  );
  const confirmed = payments.filter(({ isError }) => !isError).length;
  assert.deepEqual(state, { value: 'resolve', context: { paid: 80, confirmed, heard: 1 } });
  assert.deepEqual(paidOrders, [...new Set(paidOrders)], 'an order was paid twice');
  assert.ok(!paidOrders.includes(3) && paidOrders.length >= confirmed);
  return { hasUnknownOutcome: confirmed < 2 };
}
