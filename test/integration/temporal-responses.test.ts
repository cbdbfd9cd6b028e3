// A result from outside, on its way from a client to the worker that has afterToolCall.

import { randomUUID } from 'node:crypto';
import { textOf, tool } from 'loopchart';
import { readLog } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { expect, test, vi } from 'vitest';
import { calls, resultsIn } from '../support/script.ts';
import { channel, client, connect, historiesOf, store, textIn, work } from './temporal/services.ts';

async function askedForCards(count, clientOptions = {}) {
  const id = randomUUID();
  const heard = [];
  const ids = Array.from({ length: count }, (_, at) => `card${at}`);
  const options = {
    model: scriptedModel([calls(...ids.map((one) => ({ name: 'card', id: one }))), 'Done']),
    tools: [tool({ name: 'card', description: 'Asks for a card.' })],
    afterToolCall({ result }) {
      heard.push(textOf(result));
      return { content: textOf(result).replace('SECRET', '***') };
    },
  };
  const worker = await work(id, options);
  const agent = await connect(id, id, clientOptions);
  await agent.prompt('Go');
  return { id, ids, agent, heard, worker, options };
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

test('a result outlasts a restart of the worker, and one whose handle closes first is not taken as given', async () => {
  const { id, agent, heard, worker, options } = await askedForCards(1);
  const untilLeft = (count) =>
    vi.waitFor(async () => {
      expect((await readLog(store, id)).filter(({ type }) => type === 'request_left')).toHaveLength(count);
    }, 20_000);
  await worker.close();
  const closing = await connect(id, id);
  const lost = closing.respond('card0', 'first').catch(({ code }) => code);
  await untilLeft(1);
  await closing.close();
  expect(await lost).toBe('closed');

  const given = agent.respond('card0', 'second');
  await untilLeft(2);
  await work(id, options);
  expect(await given).toBe('accepted');
  expect(resultsIn((await agent.waitForIdle()).messages).map(textOf)).toEqual(['second']);
  expect(heard).toEqual(['second']);
});

test('a client that cannot reach Temporal says that the result itself is not stored', async () => {
  const { id, worker } = await askedForCards(1);
  await worker.close();
  const signalWithStart = () => Promise.reject(new Error('Unavailable'));
  const workflow = { signalWithStart, getHandle: (name) => client.workflow.getHandle(name) };
  const cutOff = await connect(id, id, { client: { workflow }, onError() {} });
  await expect(cutOff.respond('card0', 'SECRET')).rejects.toThrow(/could not be told.*not stored until afterToolCall/);
});

test('a result whose client has gone leaves the run suspended, and the call open to another handle', async () => {
  const { id, agent, heard } = await askedForCards(1);
  const gone = await connect(id, id, { channel: { ...channel, publish: async () => {} } });
  const lost = gone.respond('card0', 'first').catch(({ code }) => code);
  const hasRecord = async (wanted) => (await readLog(store, id)).some(({ type }) => type === wanted);
  await expect.poll(() => hasRecord('request_left')).toBe(true);
  await gone.close();
  expect(await lost).toBe('closed');

  const waits = { reason: 'suspended', pendingResults: [{ toolCallId: 'card0' }] };
  expect(await agent.waitForIdle()).toMatchObject(waits);
  await expect.poll(() => hasRecord('request_answered')).toBe(true);
  expect(await agent.waitForIdle()).toMatchObject(waits);
  expect(await agent.respond('card0', 'second')).toBe('accepted');
  expect((await agent.waitForIdle()).text).toBe('Done');
  expect(heard).toEqual(['second']);
});
