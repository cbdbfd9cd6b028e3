// A result from outside, on its way from a client to the worker that has afterToolCall.

import { randomUUID } from 'node:crypto';
import { textOf, tool } from 'loopchart';
import { readLog } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { calls, resultsIn } from '../support/script.ts';
import { channel, connect, historiesOf, store, textIn, work } from './temporal/services.ts';

async function askedForCards(count, clientOptions = {}) {
  const id = randomUUID();
  const heard = [];
  const ids = Array.from({ length: count }, (_, at) => `card${at}`);
  await work(id, {
    model: scriptedModel([calls(...ids.map((one) => ({ name: 'card', id: one }))), 'Done']),
    tools: [tool({ name: 'card', description: 'Asks for a card.' })],
    afterToolCall({ result }) {
      heard.push(textOf(result));
      return { content: textOf(result).replace('SECRET', '***') };
    },
  });
  const agent = await connect(id, id, clientOptions);
  await agent.prompt('Go');
  return { id, ids, agent, heard };
}

test('what the hook takes out is in neither the log nor workflow history, and it hears each result once', async () => {
  const { id, ids, agent, heard } = await askedForCards(3);
  const outcomes = await Promise.all(ids.map((one) => agent.respond(one, `${one} SECRET`)));
  expect(outcomes).toEqual(ids.map(() => 'accepted'));
  expect(resultsIn((await agent.waitForIdle()).messages).map(textOf)).toEqual(ids.map((one) => `${one} ***`));
  expect(heard).toHaveLength(3);
  expect(JSON.stringify(await readLog(store, id)) + textIn(await historiesOf(id))).not.toContain('SECRET');
});

test('a result that the channel keeps losing is refused, and can be given again', { timeout: 60_000 }, async () => {
  let losses = Infinity;
  const publish = async (topic, text) => {
    if (!text.includes('SECRET') || losses-- <= 0) await channel.publish(topic, text);
  };
  const { agent } = await askedForCards(1, { channel: { ...channel, publish } });
  await expect(agent.respond('card0', 'SECRET')).rejects.toMatchObject({ message: expect.stringContaining('channel') });
  losses = 1;
  expect(await agent.respond('card0', 'SECRET')).toBe('accepted');
  expect(resultsIn((await agent.waitForIdle()).messages).map(textOf)).toEqual(['***']);
});
