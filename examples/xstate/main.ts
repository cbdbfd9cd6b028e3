// Takes one ticket through its machine, with a scripted model: npx tsx examples/xstate/main.ts

import { Agent, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { createActor, toPromise, waitFor } from 'xstate';
import { z } from 'zod';
import { ticketMachine } from './ticket.ts';

const refund = tool({
  name: 'refund',
  description: 'Refund an order',
  parameters: z.object({ order: z.string() }),
  needsApproval: true,
  execute: ({ order }) => `Refunded ${order}.`,
});

const script = [
  { toolCalls: [{ name: 'refund', arguments: { order: 'A-17' } }] },
  JSON.stringify({ solved: true, reply: 'Your refund is on its way.' }),
];
const machine = ticketMachine(() => new Agent({ model: scriptedModel(script), tools: [refund] }));
const ticket = createActor(machine, { input: { complaint: 'Order A-17 arrived broken.' } }).start();

const { context } = await waitFor(ticket, (state) => state.matches({ open: 'in-review' }));
for (const { approvalId, toolName, args } of context.reviews) {
  console.log(`Approving ${toolName} ${JSON.stringify(args)}`);
  ticket.send({ type: 'review', approvalId, approved: true });
}
await toPromise(ticket);
console.log(ticket.getSnapshot().value, ticket.getSnapshot().context.reply);
