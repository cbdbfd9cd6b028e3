// Lines, JSON-RPC's own rules, a client that does not read, and the end of the input.

import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { memoryStore } from 'loopchart/durable';
import { serveRpc } from 'loopchart/rpc';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { LineReader } from '../../src/rpc/lines.ts';
import { modelOf } from '../support/agent.ts';
import { served } from '../support/rpc-client.ts';
import { calls, deferred, heldTool, spyTool } from '../support/script.ts';

const MIB = 2 ** 20;
const hello = () => ({ model: scriptedModel(() => 'Hello') });
const request = (id: unknown, method: string, params?: object) =>
  JSON.stringify({ jsonrpc: '2.0', id, method, params });
const parseLines = (all: string) =>
  all
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

describe('a bad line', () => {
  test.each([
    ['{"jsonrpc":', null, -32_700],
    [Buffer.from([0x22, 0xff, 0x22]), null, -32_700],
    ['7', null, -32_600],
    ['null', null, -32_600],
    ['[]', null, -32_600],
    ['{"id":1,"method":"state"}', 1, -32_600],
    ['{"jsonrpc":"2.0","id":"a"}', 'a', -32_600],
    [request({}, 'state'), null, -32_600],
    ['{"jsonrpc":"2.0","id":0,"method":"state","params":3}', 0, -32_600],
    [request(1, 'subscribe'), 1, -32_601],
    [request(1, 'constructor'), 1, -32_601],
    ['{"jsonrpc":"2.0","id":1,"method":"note","params":{"key":"a","value":12345678901234567891}}', 1, -32_602],
    [`{"jsonrpc":"2.0","id":1,"method":"note","params":${'['.repeat(500)}${']'.repeat(500)}}`, 1, -32_602],
  ])('number %# gets its error, and the next is answered', async (line, id, code) => {
    const { sendRaw, call } = served(hello());
    const answer = await sendRaw(Buffer.concat([Buffer.from(line), Buffer.from('\n')]));
    expect(answer).toEqual({ jsonrpc: '2.0', id, error: { code, message: expect.any(String) } });
    expect((await call('state')).status).toBe('idle');
  });

  test('that is too long is refused before it ends, and once', async () => {
    const { sendRaw, call, input, received } = served(hello(), { maxLineBytes: 100 });
    expect((await sendRaw('x'.repeat(101))).error).toEqual({ code: -32_600, message: expect.stringContaining('100') });
    input.write(`${'x'.repeat(500)}\n`);
    await call('state');
    expect(received).toHaveLength(2);
  });
});

test('gives the same lines however the bytes are cut', () => {
  const lineOf = fc.string({ unit: fc.constantFrom('a', 'é', '😀', '\r'), maxLength: 12 });
  const property = fc.property(fc.array(lineOf), fc.infiniteStream(fc.integer({ min: 1, max: 30 })), (all, sizes) => {
    const read = [];
    const reader = new LineReader(16, { line: (bytes) => read.push(String(bytes)), tooLong: () => read.push(null) });
    for (let rest = Buffer.from(all.join('\n')); rest.length > 0;) {
      const size = sizes.next().value;
      reader.push(rest.subarray(0, size));
      rest = rest.subarray(size);
    }
    reader.endLine();
    expect(read).toEqual(all.filter(Boolean).map((line) => (Buffer.byteLength(line) > 16 ? null : line)));
  });
  fc.assert(property, { seed: 20 });
});

test('reads a byte order mark, CRLF, blank lines and an unended last line, from web streams', async () => {
  const lines = `\uFEFF${request(1, 'branches')}\r\n\r\n  \n${request(2, 'prompt', { input: 'a\u2028b' })}`;
  const { readable, writable } = new TransformStream();
  const written = text(readable);
  await serveRpc(hello(), { input: new Response(lines).body, output: writable });
  expect(await written).not.toContain('\u2028');
  const answers = parseLines(await written).filter(({ id }) => id);
  expect(answers).toMatchObject([{ id: 1 }, { id: 2, result: { text: 'Hello' } }]);
  expect(answers[1].result.messages[0].content[0].text).toBe('a\u2028b');
});

test('answers a batch together, and a notification not at all', async () => {
  const { sendRaw, call, input, received } = served(hello());
  const notification = request(undefined, 'note', { key: 'a', value: 1 });
  input.write(`${notification}\n[${notification}]\n`);
  expect(await sendRaw(`[${request(7, 'stop')},${notification},3]\n`)).toMatchObject([
    { id: 7, result: null },
    { id: null, error: { code: -32_600 } },
  ]);
  expect((await call('state')).notes).toEqual({ a: 1 });
  expect(received).toHaveLength(2);
});

test('sends what it can of an update that is not JSON', async () => {
  const circle = {};
  circle.self = circle;
  const execute = (_, { update }) => [{ n: 1n }, circle].forEach((value) => update(value));
  const { call, seen } = served({ model: scriptedModel([calls('a'), 'Done']), tools: [spyTool('a', { execute })] });
  await call('prompt', { input: 'Go' });
  const updates = seen.named('tool_execution_update').map(({ update }) => update);
  expect(updates).toEqual([{ n: '1' }, expect.stringContaining('cannot be sent')]);
});

test('serves one socket as both streams, and answers after the client has shut its side', async () => {
  const server = createServer({ allowHalfOpen: true }, (socket) =>
    serveRpc(hello(), { input: socket, output: socket }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  const socket = connect(server.address().port, '127.0.0.1').end(request(1, 'prompt', { input: 'Hi' }));
  expect(parseLines(await text(socket)).at(-1).result.text).toBe('Hello');
});

describe('a client that stops reading', () => {
  /** Nothing is read until `readAll`, which also ends the input. */
  function unread(agent) {
    const input = new PassThrough();
    const output = new PassThrough();
    const done = serveRpc(agent, { input, output, graceMs: Infinity });
    async function readAll() {
      input.end();
      return (await Promise.all([text(output), done]))[0];
    }
    return { input, output, done, readAll, send: (...parts) => input.write(`${request(...parts)}\n`) };
  }

  async function letEverythingHappen() {
    for (let turn = 0; turn < 50; turn++) await nextTurn();
  }

  test('holds the run, which goes on when it reads again', async () => {
    const model = scriptedModel((_, index) => (index < 20 ? calls('big') : 'Done'));
    const { send, readAll } = unread({ model, tools: [spyTool('big', { execute: () => 'x'.repeat(100_000) })] });
    send(1, 'prompt', { input: 'Go' });
    await letEverythingHappen();
    expect(model.requests.length).toBeGreaterThan(1);
    expect(model.requests.length).toBeLessThan(6);
    expect(parseLines(await readAll()).at(-1).result.text).toBe('Done');
  });

  test('gets deltas merged, and loses no text', async () => {
    const count = 250_000;
    const streamed = deferred();
    const model = modelOf(async (_, reply) => {
      for (let at = 0; at < count; at++) reply.text(String(at % 10));
      streamed.resolve();
      return { stopReason: 'stop' };
    });
    const { send, readAll } = unread({ model });
    send(1, 'prompt', { input: 'Go' });
    await streamed.promise;
    const all = await readAll();
    expect(all.length).toBeLessThan(20 * MIB);
    const deltas = parseLines(all).flatMap(({ params }) => params?.delta?.text ?? []);
    expect(deltas.join('') === '0123456789'.repeat(count / 10)).toBe(true);
  });

  test("gets a tool's latest update, and not each of them", async () => {
    const updated = deferred();
    function execute(_, { update }) {
      for (let at = 1; at <= 2_000; at++) update({ at, log: 'x'.repeat(100_000) });
      updated.resolve();
    }
    const { send, readAll } = unread({
      model: scriptedModel([calls('a'), 'Done']),
      tools: [spyTool('a', { execute })],
    });
    send(1, 'prompt', { input: 'Go' });
    await updated.promise;
    const all = await readAll();
    expect(all.length).toBeLessThan(20 * MIB);
    expect(parseLines(all).findLast(({ params }) => params?.update).params.update.at).toBe(2_000);
  });

  test('is itself no longer read, and in the end gets every answer', async () => {
    const { input, send, readAll } = unread(hello());
    for (let id = 0; id < 4_000; id++) {
      send(id, 'state');
      if (id % 100 === 0) await nextTurn();
    }
    expect(input.isPaused()).toBe(true);
    expect(parseLines(await readAll()).map(({ id }) => id)).toEqual(Array.from({ length: 4_000 }, (_, id) => id));
  });

  test('and then goes away has its run aborted', async () => {
    const work = heldTool('work');
    const { send, output, done } = unread({ model: scriptedModel([calls('work')]), tools: [work] });
    send(1, 'prompt', { input: 'x'.repeat(100_000) });
    const { signal } = await work.started;
    output.destroy(new Error('EPIPE'));
    await done;
    expect(signal.aborted).toBe(true);
  });
});

describe('when the input ends', () => {
  test('a run that finishes within graceMs is answered whole', async () => {
    const output = new PassThrough();
    const input = Readable.from([request(1, 'prompt', { input: 'Hi' })]);
    await serveRpc({ model: scriptedModel([{ text: ['Hel', 'lo'], delayMs: 5 }]) }, { input, output });
    expect(parseLines(await text(output)).at(-1).result.text).toBe('Hello');
  });

  test.each(['the end', 'a signal'])('a run in memory is aborted by %s, and its request is answered', async (how) => {
    const work = heldTool('work');
    const stop = new AbortController();
    const agent = { model: scriptedModel([calls('work')]), tools: [work], timeouts: { abortGraceMs: 0 } };
    const { call, end, done, seen } = served(agent, { signal: stop.signal });
    const run = call('prompt', { input: 'Go' });
    const { signal } = await work.started;
    if (how === 'a signal') stop.abort();
    await (how === 'a signal' ? done : end());
    expect([(await run).reason, signal.aborted, seen.events.at(-1).type]).toEqual(['aborted', true, 'agent_end']);
  });

  test('a stored run is let go of, and the next client continues it at once', async () => {
    const store = memoryStore();
    const first = served({ model: scriptedModel([{ text: 'Never', delayMs: 60_000 }]) }, { store });
    const run = first.call('prompt', { input: 'Go' });
    await first.seen.until('message_start assistant');
    await first.end();
    expect((await run).reason).toBe('suspended');
    const { call } = served(hello(), { store });
    expect((await call('state')).status).toBe('interrupted');
    expect((await call('continue')).text).toBe('Hello');
  });
});
