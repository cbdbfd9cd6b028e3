// One POST on Node's own HTTP client. It spares a request what fetch spends on web streams and on copies of the body.
// Node's modules are looked up on use, so that this file also loads in a browser.

import type { Chunks } from './chunks.ts';

type Http = typeof import('node:http');
type Incoming = InstanceType<Http['IncomingMessage']>;
type Readable = import('node:stream').Readable;

const { process: node, Buffer: Bytes } = globalThis;

/** As in Node's fetch. A socket that was idle for longer may have been closed by the server. */
const POOL = { keepAlive: true, timeout: 4_000, keepAliveMsecs: 60_000 };
const CONNECT_MS = 10_000;
/** Copying this much costs about as much as one more write. */
const SMALL_PART = 2_048;
const REDIRECTS = [301, 302, 307, 308];
const SEE_OTHER = 303;
const NO_BODY = [204, 205, 304];
const DECODERS = new Map<string, 'createUnzip' | 'createBrotliDecompress' | 'createZstdDecompress'>([
  ['gzip', 'createUnzip'],
  ['x-gzip', 'createUnzip'],
  ['deflate', 'createUnzip'],
  ['br', 'createBrotliDecompress'],
  ['zstd', 'createZstdDecompress'],
]);

/** The server wants the request elsewhere. */
export class Redirected extends Error {}

/** A successful response has no body of its own. Its text is here. */
export const bodies = new WeakMap<Response, Chunks>();

// Not the global agents, whose settings fetch would not see either.
const agents: Partial<Record<string, InstanceType<Http['Agent']>>> = {};

export function post(url: string, init: RequestInit, parts: readonly Uint8Array[]): Promise<Response> {
  return new Promise((resolve, reject) => {
    const { signal } = init;
    signal?.throwIfAborted();
    const secure = /^https:/i.test(url);
    const module = secure ? 'node:https' : 'node:http';
    const agent = (agents[module] ??= new (node.getBuiltinModule(module) as Http).Agent(POOL));
    // Not `request`, which proxy libraries patch to take over calls that they would not see from fetch.
    const { ClientRequest } = node.getBuiltinModule('node:http');
    const { urlToHttpOptions } = node.getBuiltinModule('node:url');

    const length = parts.reduce((sum, part) => sum + part.length, 0);
    const headers: Record<string, string> = { 'accept-encoding': 'gzip' };
    for (const [name, value] of init.headers as Headers) if (name !== 'host') headers[name] = value;
    headers['content-length'] = String(length);

    // The pool's timeout is for idle sockets. A stalled reply is the run's to time.
    const sending = new ClientRequest({
      ...urlToHttpOptions(new URL(url)),
      method: 'POST',
      headers,
      agent,
      timeout: 0,
    });
    const fail = (error: unknown): void => {
      reject(error);
      sending.destroy();
    };
    const abort = (): void => fail(signal?.reason);
    signal?.addEventListener('abort', abort);
    sending.on('error', reject).on('close', () => signal?.removeEventListener('abort', abort));
    // Unheard, this closes the request with neither a response nor an error.
    sending.on('upgrade', (_, socket) => {
      socket.destroy();
      fail(new Error('The server switched to another protocol.'));
    });
    sending.on('response', (incoming) => {
      try {
        const { location } = incoming.headers;
        if (incoming.statusCode !== SEE_OTHER || !location) return resolve(responseOf(incoming));
        resolve(collect(new URL(location, url), url, init));
        sending.destroy();
      } catch (error) {
        fail(error);
      }
    });
    if (!sending.reusedSocket) {
      const timer = setTimeout(() => fail(new Error(`Connecting timed out after ${CONNECT_MS} ms.`)), CONNECT_MS);
      const stop = (): void => clearTimeout(timer);
      sending.on('close', stop).on('socket', (socket) => socket.once(secure ? 'secureConnect' : 'connect', stop));
    }
    for (const part of length < parts.length * SMALL_PART ? [Bytes.concat(parts)] : parts) sending.write(part);
    sending.end();
  });
}

/** The request was served, and its answer is elsewhere. Sending it again would be paid for twice. */
function collect(target: URL, from: string, { headers, signal = null }: RequestInit): Promise<Response> {
  const own = target.origin === new URL(from).origin ? [...(headers as Headers)] : [];
  return fetch(target, { headers: own.filter(([name]) => !name.startsWith('content-')), signal });
}

function responseOf(incoming: Incoming): Response {
  const { statusCode: status = 0, rawHeaders } = incoming;
  if (REDIRECTS.includes(status) && incoming.headers.location) throw new Redirected();
  const body = NO_BODY.includes(status) ? void incoming.resume() : decoded(incoming);
  // The SDK reads the body of a failure. Node's Response takes any async iterable.
  const response = new Response(status < 300 ? null : (body as BodyInit | undefined), { status });
  for (let at = 0; at < rawHeaders.length; at += 2)
    response.headers.append(rawHeaders[at] as string, rawHeaders[at + 1] as string);
  if (body && response.ok) bodies.set(response, chunksOf(body));
  return response;
}

function decoded(incoming: Incoming): Readable {
  let body: Readable = incoming;
  for (const coding of incoming.headers['content-encoding']?.toLowerCase().split(',', 5).toReversed() ?? []) {
    const name = DECODERS.get(coding.trim());
    const create = name && node.getBuiltinModule('node:zlib')[name];
    // An error reaches the reader through the last stream.
    if (create) body = node.getBuiltinModule('node:stream').pipeline(body, create(), () => {});
  }
  return body;
}

/** What one read of the socket holds is handed over at once, though each event in it is an HTTP chunk of its own. */
function chunksOf(body: Readable): Chunks {
  const decoder = new (node.getBuiltinModule('node:string_decoder').StringDecoder)();
  let pieces: Uint8Array[] = [];
  let take: ((text: string) => void) | undefined;
  const flush = (): void => {
    if (!take || !pieces.length) return;
    const bytes = pieces.length > 1 ? Bytes.concat(pieces) : (pieces[0] as Uint8Array);
    pieces = [];
    take(decoder.write(bytes));
  };
  const add = (piece: Uint8Array): boolean => {
    if (pieces.push(piece) === 1) node.nextTick(flush);
    return true;
  };
  // The reader is synchronous and needs no queue, so pieces are caught as they enter the stream. The listener
  // makes the stream flow to its end.
  const push = body.push.bind(body);
  body.push = (piece: Uint8Array | null) => (piece ? add(piece) : push(piece));
  body.on('data', add);
  const ended = new Promise<Error | undefined>((resolve) => body.on('error', resolve).on('close', resolve));
  return {
    async read(taker) {
      take = taker;
      flush();
      const error = await ended;
      flush();
      if (error) throw error;
    },
    close: () => void body.destroy(),
  };
}
