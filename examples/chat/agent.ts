// A shop's help desk: a tool that moves money, a question that the browser answers, and a scripted model so that the
// example needs no key.

import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { textOf, tool, type AgentOptions, type Message } from 'loopchart';
import { scriptedModel, type ScriptedReply } from 'loopchart/testing';
import { z } from 'zod';

/** In dollars. */
const PRICES = new Map([
  ['42', 18],
  ['77', 240],
]);

export const priceOf = (order: unknown): number => PRICES.get(String(order)) ?? Infinity;

const words = (text: string): ScriptedReply => ({ text: text.split(/(?= )/), delayMs: 40 });

const OPENINGS = ['Thanks for writing.', 'Happy to help.', 'Let me see.'];

/** Long enough to reload the page in the middle of it, or to stop it. */
const TERMS = Array.from({ length: 200 }, (_, at) => `Clause ${at + 1}: the customer is right.`).join(' ');

function nextReply(messages: readonly Message[], requestNumber: number): ScriptedReply {
  const last = messages.at(-1);
  const orders = messages.flatMap((message) =>
    message.role === 'user' ? (/\b(42|77)\b/.exec(textOf(message))?.[0] ?? []) : [],
  );
  const order = orders.at(-1) ?? '';
  if (last?.role === 'toolResult' && last.isError) return words('I have left the order as it is.');
  if (last?.role === 'toolResult' && last.toolName === 'refund')
    return words('All done. It can take three days to show.');
  if (last?.role === 'toolResult')
    return {
      ...words('Thank you. Here is the refund.'),
      toolCalls: [{ name: 'refund', arguments: { order, to: textOf(last) } }],
    };
  if (/\bterms\b/i.test(textOf(last))) return words(TERMS);
  if (order && textOf(last).includes(order)) {
    const question = { question: 'Where should the money go?', choices: ['My card', 'Store credit'] };
    return { ...words(`Order ${order} cost $${priceOf(order)}.`), toolCalls: [{ name: 'ask', arguments: question }] };
  }
  const files = last?.role === 'user' ? last.content.filter(({ type }) => type !== 'text').length : 0;
  const opening = files > 0 ? 'I have your attachment.' : OPENINGS[requestNumber % OPENINGS.length];
  return words(`${opening} I can refund order 42, a mug, or order 77, a coffee grinder. Tell me which one it is.`);
}

/** Put `anthropic(...)` or `openai(...)` in its place to use a real one. */
const model = scriptedModel(({ messages }, index) => nextReply(messages, index));

/** It has no `execute`: the run suspends until the page gives the result. */
const ask = tool({
  name: 'ask',
  description: 'Have the customer pick one of several choices.',
  parameters: z.object({ question: z.string(), choices: z.array(z.string()).min(2) }),
  resultSchema: z.string().max(100),
});

/** `payments` is a folder that stands in for a payment provider, which takes each idempotency key once. */
export function helpDesk(payments: string): Omit<AgentOptions, 'commit'> {
  const receipt = (order: string): string => `Refunded $${priceOf(order)} for order ${order}.`;
  const refund = tool({
    name: 'refund',
    description: 'Refund an order in full.',
    parameters: z.object({ order: z.enum([...PRICES.keys()]), to: z.enum(['My card', 'Store credit']) }),
    needsApproval: true,
    async execute({ order }, { idempotencyKey }) {
      await mkdir(payments, { recursive: true });
      await writeFile(`${payments}/${idempotencyKey}`, order, { flag: 'wx', flush: true });
      return receipt(order);
    },
    // After a crash in the middle of `execute`, ask the provider instead of guessing.
    async reconcile({ order }, { idempotencyKey }) {
      const paid = await readFile(`${payments}/${idempotencyKey}`).catch(() => undefined);
      // `not-run` is safe even if the first attempt is only slow, because the second has the same key.
      return paid ? { outcome: 'done', result: receipt(order) } : { outcome: 'not-run' };
    },
  });
  return { model, systemPrompt: 'You handle refunds. Ask where the money should go first.', tools: [ask, refund] };
}
