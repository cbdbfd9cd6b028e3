import { chatClient } from 'loopchart/ai-sdk';
import { expect, test } from 'vitest';
import { deferred } from '../support/script.ts';

test('a stop that overtakes its message is sent again, without waiting for its first answer', async () => {
  const methods = [];
  const firstStopAnswered = deferred();
  async function fetch(_url, { method }) {
    methods.push(method);
    // The server holds the first stop, since the message's run has begun behind it.
    if (methods.length === 2) await firstStopAnswered.promise;
    return new Response(null, { status: 204 });
  }
  const client = chatClient({ id: 'c', fetch });
  const sent = client.transport.fetch('/api/chat', { method: 'POST' });
  const stopped = client.stop();
  await expect.poll(() => methods, { interval: 1 }).toEqual(['POST', 'DELETE', 'DELETE']);
  firstStopAnswered.resolve();
  await Promise.all([sent, stopped]);
});

test.each(['before', 'while'])(
  'a message that is aborted %s it waits for a stop fails at once, unsent',
  async (when) => {
    const methods = [];
    const stopAnswered = deferred();
    async function fetch(_url, { method }) {
      methods.push(method);
      await stopAnswered.promise;
      return new Response(null, { status: 204 });
    }
    const client = chatClient({ id: 'c', fetch });
    const stopped = client.stop();
    const controller = new AbortController();
    if (when === 'before') controller.abort();
    const outcomes = [];
    client.transport
      .fetch('/api/chat', { method: 'POST', signal: controller.signal })
      .catch((error) => outcomes.push(error));
    controller.abort();
    await expect.poll(() => outcomes, { interval: 1, timeout: 5_000 }).toEqual([controller.signal.reason]);
    stopAnswered.resolve();
    await stopped;
    await client.transport.fetch('/api/chat', { method: 'POST' });
    expect(methods).toEqual(['DELETE', 'POST']);
  },
);
