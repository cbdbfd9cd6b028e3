// Requests that go through the user's undici dispatcher.

import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { connect, createServer as createTcpServer, type Socket } from 'node:net';
import { createServer } from 'node:http';
import { createGzip, deflateSync, gzipSync } from 'node:zlib';
import { Agent } from 'loopchart';
import { MockAgent, Agent as Pool, ProxyAgent } from 'undici';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { API_KEY, FACTORIES, framesOf, type Wire } from '../support/provider-server/index.ts';
import { failureOf, listen, start, when } from './setup.ts';

const ONCE = { retry: { attempts: 1 } };

const agentAt = (wire: Wire, baseURL: string, options: object = { dispatcher: new Pool() }) =>
  new Agent({ model: FACTORIES[wire]('test-model', { apiKey: API_KEY, baseURL, ...options }), ...ONCE });

/** A loopback server with no HTTP of its own. Gives its host and port. */
async function listenTcp(handler: (socket: Socket) => void): Promise<string> {
  const server = createTcpServer((socket) => handler(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as any).port}`;
}

// One wire for each SDK.
describe.each(['anthropic', 'chat'] as const)('with %s', (wire) => {
  const TEXT = 'Größe 😀';
  const stream = Buffer.from(framesOf(wire, { text: TEXT }).join(''));
  const refusal = Buffer.from('{"error":{"code":"insufficient_quota"}}');
  const answer = (status: number, headers: string, body: Buffer = Buffer.of()) =>
    Buffer.concat([Buffer.from(`HTTP/1.1 ${status} X\r\nconnection: close\r\n${headers}\r\n`), body]);
  const coded = (coding: string, body: Buffer, status = 200) => answer(status, `content-encoding: ${coding}\r\n`, body);
  const byteChunks = [...stream].map((byte) => Buffer.from([0x31, 13, 10, byte, 13, 10]));

  it.each([
    ['a body that ends with its connection', answer(200, '', stream), TEXT],
    ['a chunk for each byte', answer(200, 'transfer-encoding: chunked\r\n', Buffer.concat(byteChunks)), TEXT],
    ['a byte order mark', answer(200, '', Buffer.concat([Buffer.from('\ufeff'), stream])), TEXT],
    ['early hints', Buffer.concat([Buffer.from('HTTP/1.1 103 X\r\n\r\n'), answer(200, '', stream)]), TEXT],
    ['gzip', coded('GZIP', gzipSync(stream)), TEXT],
    ['deflate', coded('deflate', deflateSync(stream)), TEXT],
    ['the identity coding', coded('identity', stream), TEXT],
    ['a compressed refusal', coded('gzip', gzipSync(refusal), 429), 'quota'],
    ['a cut refusal', answer(503, 'content-length: 99\r\n', refusal.subarray(0, 9)), 'overloaded'],
    ['no content', answer(204, ''), 'bad_reply'],
    ['a redirect to nowhere', answer(307, ''), 'invalid_request'],
    ['a switch of protocol', Buffer.from('HTTP/1.1 101 X\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n'), 'network'],
    ['what is not HTTP', Buffer.from('SSH-2.0\r\n'), 'network'],
    ['nothing', Buffer.of(), 'network'],
  ])('reads %s as fetch does', async (_, bytes, outcome) => {
    const host = await listenTcp((socket) => socket.once('data', () => socket.end(bytes)).resume());
    const outcomes = [{}, { dispatcher: new Pool() }].map((options) =>
      agentAt(wire, `http://${host}`, options)
        .prompt('Go')
        .then(
          ({ text }) => text,
          ({ code }) => code,
        ),
    );
    expect(await Promise.all(outcomes)).toEqual([outcome, outcome]);
  });

  it.each([302, 307])('posts once to a server that answers %i, and says what to do', async (status) => {
    const methods: unknown[] = [];
    const url = await listen((incoming, response) => {
      methods.push(incoming.resume().method);
      response.writeHead(status, { location: '/elsewhere' }).end();
    });
    expect((await failureOf(agentAt(wire, url).prompt('Go'))).message).toMatch(/redirects.*"baseURL"/);
    expect(methods).toEqual(['POST']);
  });

  it('goes through a proxy', async () => {
    const url = await listen((_, response) => response.end(stream));
    const tunnels: unknown[] = [];
    const proxy = createServer().on('connect', (request, socket) => {
      tunnels.push(`http://${request.url}`);
      const onward = connect(Number(new URL(url).port), '127.0.0.1');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(onward).pipe(socket);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const dispatcher = new ProxyAgent(`http://127.0.0.1:${(proxy.address() as any).port}`);
    onTestFinished(() => dispatcher.close().then(() => void proxy.close()));
    expect([(await agentAt(wire, url, { dispatcher }).prompt('Go')).text, tunnels]).toEqual([TEXT, [url]]);
  });

  it('does not fall back to fetch when the dispatcher fails', async () => {
    const dispatcher = new MockAgent();
    dispatcher.disableNetConnect();
    const { agent, server } = await start(wire, [], { modelOptions: { dispatcher }, ...ONCE });
    expect([(await failureOf(agent.prompt('Go'))).code, server.connections]).toEqual(['network', 0]);
  });

  it('ends at a final marker whose lines end in carriage returns, though the body stays open', async () => {
    const url = await listen((_, response) => response.write(stream.toString().replaceAll('\n', '\r')));
    expect((await agentAt(wire, url).prompt('Go')).text).toBe(TEXT);
  });

  it('fails on damaged compression', async () => {
    const url = await listen((_, response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(stream));
    expect((await failureOf(agentAt(wire, url).prompt('Go'))).message).toMatch(/stream closed/);
  });

  it('shows compressed text as it comes, and closes the request on abort', async () => {
    let closed: Promise<unknown> | undefined;
    const url = await listen((_, response) => {
      closed = once(response, 'close');
      const gzip = createGzip();
      gzip.pipe(response.writeHead(200, { 'content-encoding': 'gzip' }));
      gzip.write(framesOf(wire, { text: ['Some'], cutAfter: 'content' }).join(''), () => gzip.flush());
    });
    const agent = agentAt(wire, url);
    void when(agent, ({ type }) => type === 'message_update').then(() => agent.abort());
    expect((await agent.prompt('Go')).partialText).toBe('Some');
    await closed;
  });

  it("gives up at the SDK's timeout, and closes the request", async () => {
    const { agent, server } = await start(wire, [() => new Promise(() => {})], ONCE);
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    agent.configure({ model: server.model(wire, { timeout: 20_000, dispatcher: new Pool() }) });
    const failure = failureOf(agent.prompt('Go'));
    while (!server.requests.length) await new Promise(setImmediate);
    await vi.advanceTimersByTimeAsync(20_000);
    expect((await failure).message).toMatch(/Request.* timed out/);
    await server.requests[0]!.closed;
  });

  it('retries once, in the open, when the server has dropped the kept connection', async () => {
    const sockets: Socket[] = [];
    const baseURL = await listen((incoming, response) => {
      if (sockets.push(incoming.socket) === 2) response.destroy();
      else response.end(stream);
    });
    const { agent, eventsOf } = await start(wire, [], {
      modelOptions: { baseURL, dispatcher: new Pool({ connections: 1 }) },
    });
    expect([(await agent.prompt('Go')).text, (await agent.prompt('Again')).text]).toEqual([TEXT, TEXT]);
    expect(sockets.map((socket) => sockets.indexOf(socket))).toEqual([0, 0, 2]);
    expect(eventsOf('retry')).toMatchObject([{ error: { code: 'network' } }]);
  });

  it("calls listeners in their own prompt's async context, also on a kept connection", async () => {
    const storage = new AsyncLocalStorage<string>();
    const { server, settings } = await start(
      wire,
      ({ body }) => ({
        text: [JSON.stringify(body).includes('Ann') ? 'Ann' : 'Bob'],
        pace: () => new Promise(setImmediate),
      }),
      { modelOptions: { dispatcher: new Pool({ connections: 1 }) } },
    );
    const seen: unknown[] = [];
    for (const name of ['Ann', 'Bob', 'Ann', 'Bob']) {
      const agent = new Agent(settings);
      agent.subscribe((event) => void (event.type === 'message_update' && seen.push(storage.getStore())));
      await storage.run(name, () => agent.prompt(name));
      await server.requests.at(-1)!.closed;
    }
    expect(seen).toEqual(['Ann', 'Bob', 'Ann', 'Bob']);
    expect(server.connections).toBeLessThan(4);
  });
});
