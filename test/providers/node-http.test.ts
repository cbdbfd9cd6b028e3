// On Node, requests bypass fetch by default. They must behave as if they did not.

import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { createServer as createTcpServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from 'node:zlib';
import { Agent } from 'loopchart';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { API_KEY, FACTORIES, framesOf, type Wire } from '../support/provider-server/index.ts';
import { failureOf, listen, start, when } from './setup.ts';

const run = promisify(execFile);
const ONCE = { retry: { attempts: 1 } };

const agentAt = (wire: Wire, baseURL: string, options: object = {}) =>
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
    ['two codings', coded('gzip, br', brotliCompressSync(gzipSync(stream))), TEXT],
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
    const outcomes = [{}, { fetch }].map((options) =>
      agentAt(wire, `http://${host}`, options)
        .prompt('Go')
        .then(
          ({ text }) => text,
          ({ code }) => code,
        ),
    );
    expect(await Promise.all(outcomes)).toEqual([outcome, outcome]);
  });

  it.each(['its own', 'another'])('collects an answer from %s origin after a 303, and posts once', async (origin) => {
    const seen: unknown[] = [];
    const handler = (location: string) => (incoming: any, response: any) => {
      seen.push([incoming.method, JSON.stringify(incoming.headers).includes(API_KEY)]);
      incoming.resume();
      if (incoming.method === 'POST') response.writeHead(303, { location }).end();
      else response.end(stream);
    };
    const url = await listen(handler(origin === 'another' ? await listen(handler('')) : '/answer'));
    expect((await agentAt(wire, url).prompt('Go')).text).toBe(TEXT);
    expect(seen).toEqual([
      ['POST', true],
      ['GET', origin === 'its own'],
    ]);
  });

  it('ends at a final marker whose lines end in carriage returns, though the body stays open', async () => {
    const url = await listen((_, response) => response.write(stream.toString().replaceAll('\n', '\r')));
    expect((await agentAt(wire, url).prompt('Go')).text).toBe(TEXT);
  });

  it.each([
    ['a whole reply', 200, stream],
    ['a cut reply', 200, stream.subarray(0, 99)],
    ['a refusal', 429, refusal],
  ])('lets go of a request and its bytes after %s', async (_, status, bytes) => {
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const requests: WeakRef<object>[] = [];
    const note = ({ request }: any) => void requests.push(new WeakRef(request));
    subscribe('http.client.request.start', note);
    onTestFinished(() => void unsubscribe('http.client.request.start', note));
    const url = await listen((_, response) => response.writeHead(status, { connection: 'close' }).end(bytes));
    await agentAt(wire, url)
      .prompt('Go')
      .then(
        () => {},
        () => {},
      );
    await vi.waitFor(() => {
      collect();
      expect(requests.map((request) => !request.deref())).toEqual([true]);
    });
  });

  // Node 20's fetch may stall on this.
  it('fails on damaged compression', async () => {
    const url = await listen((_, response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(stream));
    expect((await failureOf(agentAt(wire, url).prompt('Go'))).message).toMatch(/closed.*incorrect header/);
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
    agent.configure({ model: server.model(wire, { timeout: 20_000 }) });
    const failure = failureOf(agent.prompt('Go'));
    while (!server.requests.length) await new Promise(setImmediate);
    await vi.advanceTimersByTimeAsync(20_000);
    expect((await failure).message).toMatch(/Request.* timed out/);
    await server.requests[0]!.closed;
  });

  it('gives up on a connection that is not made in ten seconds', async () => {
    let greeted: (socket: Socket) => void;
    const hello = new Promise<Socket>((resolve) => (greeted = resolve));
    const host = await listenTcp((socket) => socket.once('data', () => greeted(socket)).resume());
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const failure = failureOf(agentAt(wire, `https://${host}`).prompt('Go'));
    const closed = once(await hello, 'close');
    await vi.advanceTimersByTimeAsync(10_000);
    expect((await failure).code).toBe('timeout');
    await closed;
  });

  it('retries once, in the open, when the server has dropped the kept connection', async () => {
    const sockets: Socket[] = [];
    const baseURL = await listen((incoming, response) => {
      if (sockets.push(incoming.socket) === 2) response.destroy();
      else response.end(stream);
    });
    const { agent, eventsOf } = await start(wire, [], { modelOptions: { baseURL } });
    expect([(await agent.prompt('Go')).text, (await agent.prompt('Again')).text]).toEqual([TEXT, TEXT]);
    expect(sockets.map((socket) => sockets.indexOf(socket))).toEqual([0, 0, 2]);
    expect(eventsOf('retry')).toMatchObject([{ error: { code: 'network' } }]);
  });

  it("calls listeners in their own prompt's async context, also on a kept connection", async () => {
    const storage = new AsyncLocalStorage<string>();
    const { server, settings } = await start(wire, ({ body }) => ({
      text: [JSON.stringify(body).includes('Ann') ? 'Ann' : 'Bob'],
      pace: () => new Promise(setImmediate),
    }));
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

it('refuses an unknown certificate, trusts the ones that the process does, and lets the process exit', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const options = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test'.split(' ');
  await run('openssl', [...options, '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert]);
  const seen: object[] = [];
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ headers }, response) => {
    seen.push(headers);
    response.end(framesOf('chat', { text: 'Safe.' }).join(''));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const baseURL = `https://127.0.0.1:${(server.address() as any).port}`;

  expect((await failureOf(agentAt('chat', baseURL).prompt('Go'))).message).toMatch(/self.signed certificate/);
  expect(seen).toEqual([]);

  const program = `
    import { Agent } from 'loopchart';
    import { openaiChat } from 'loopchart/openai';
    const model = openaiChat('test-model', ${JSON.stringify({ apiKey: API_KEY, baseURL })});
    const { text } = await new Agent({ model }).prompt('Go');
    await new Promise(setImmediate);
    console.log(JSON.stringify([text, process.getActiveResourcesInfo().filter((name) => /TCP|Timeout/.test(name))]));`;
  const args = ['--import', 'tsx', '--input-type=module', '--eval', program];
  const { stdout } = await run(process.execPath, args, { env: { NODE_EXTRA_CA_CERTS: cert } });
  expect(JSON.parse(stdout)).toEqual(['Safe.', []]);
  expect(seen).toMatchObject([{ 'accept-encoding': 'gzip' }]);
});
