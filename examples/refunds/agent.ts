// The refund agent: one tool that moves money, and a scripted model so that the example needs no key.

import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { textOf, tool, type AgentOptions } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { z } from 'zod';

/** Put `anthropic(...)` or `openai(...)` in its place to use a real one. */
const model = scriptedModel(({ messages }) => {
  const last = messages.at(-1);
  if (last?.role === 'toolResult') return textOf(last);
  const order = /\d+/.exec(textOf(last))?.[0];
  return order ? { toolCalls: [{ name: 'refund', arguments: { order } }] } : 'Which order number?';
});

/** `payments` is a folder that stands in for a payment provider, which takes each idempotency key once. */
export function refundAgent(payments: string): AgentOptions {
  const receipt = (order: string): string => `Order ${order} is refunded.`;
  const refund = tool({
    name: 'refund',
    description: 'Refund an order in full.',
    parameters: z.object({ order: z.string() }),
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
  return { model, systemPrompt: 'You handle refunds.', tools: [refund] };
}
