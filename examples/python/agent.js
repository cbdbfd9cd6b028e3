// The agent that chat.py drives. Its model follows a script, so it needs no key. For a real one, import
// { anthropic } from 'loopchart/anthropic' and put anthropic(id) in its place.

import { textOf, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';

const refund = tool({
  name: 'refund',
  description: 'Pays the money for an order back.',
  parameters: {
    type: 'object',
    properties: { order: { type: 'string' }, amount: { type: 'number' } },
    required: ['order', 'amount'],
  },
  needsApproval: true,
  execute({ order, amount }) {
    const what = `${String(amount)} for order ${String(order)}`;
    // This goes to standard error, and cannot disturb the protocol.
    console.log(`refunding ${what}`);
    return `Refunded ${what}.`;
  },
});

const inWords = (text) => ({ text: text.split(/(?<= )/), delayMs: 30 });

export default () => ({
  tools: [refund],
  model: scriptedModel([
    {
      ...inWords('I am sorry about the lamp. Let me refund it.'),
      toolCalls: [{ name: 'refund', arguments: { order: 'A-17', amount: 40 } }],
    },
    ({ messages }) => {
      const result = messages.findLast(({ role }) => role === 'toolResult');
      return inWords(`${textOf(result)} You also said: ${textOf(messages.at(-1))}`);
    },
  ]),
});
