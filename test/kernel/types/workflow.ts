// Compiled by types.test.ts. A line under @ts-expect-error must not compile.

import { Agent, agentTool, tool, toolResult, type WorkflowEvent, type WorkflowTypes } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { assign, setup } from 'xstate';
import { z } from 'zod';

const model = scriptedModel([]);
const tools = [
  tool({
    name: 'verify',
    description: '',
    parameters: z.object({ pin: z.string() }),
    execute: async () => ({ ok: true }),
  }),
  tool({
    name: 'refund',
    description: '',
    parameters: z.object({ amount: z.number().default(1) }),
    execute: ({ amount }) => toolResult({ content: 'Done', details: { paid: amount } }),
  }),
  agentTool({ name: 'research', description: '', model }),
];

const base = setup({
  types: {} as WorkflowTypes<typeof tools, { refunded: number }, { type: 'raised'; by: number }, { cap: number }>,
});

const workflow = base.createMachine({
  context: ({ input }) => ({ refunded: -input.cap }),
  meta: { tools: ['verify', 'research'], systemPrompt: ({ refunded }) => refunded.toFixed(2), model },
  on: {
    'result.verify': { guard: ({ event }) => event.result.ok && event.args.pin.length === 4 },
    'call.refund': { actions: assign({ refunded: ({ context, event }) => context.refunded + event.args.amount }) },
    'result.refund': { guard: ({ event }) => event.result.paid > 0 },
    'result.research': { guard: ({ event }) => event.result.reason === 'completed' && event.args.prompt !== '' },
    'failure.*': { guard: ({ event }) => event.type === 'failure.refund' },
    'user.message': { guard: ({ event }) => event.text.includes('yes') },
    raised: { guard: ({ event }) => event.by > 0 },
  },
});

export const agent = new Agent({ model, tools, workflow, context: { cap: 100 } });

// @ts-expect-error a misspelt tool in a transition
base.createMachine({ context: { refunded: 0 }, on: { 'call.refnd': {} } });
// @ts-expect-error a misspelt tool in meta
base.createMachine({ context: { refunded: 0 }, meta: { tools: ['verfy'] } });
base.createMachine({
  context: { refunded: 0 },
  // @ts-expect-error an argument that the tool does not have
  on: { 'call.refund': { guard: ({ event }) => event.args.pin === '' } },
});
// @ts-expect-error a field that the result does not have
base.createMachine({ context: { refunded: 0 }, on: { 'result.verify': { guard: ({ event }) => event.result.okay } } });

setup({ types: { events: {} as WorkflowEvent<typeof tools> } }).createMachine({
  on: { 'call.refund': { guard: ({ event }) => event.args.amount < 5 } },
});
