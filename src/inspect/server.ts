// Serves the page and one stream of trace lines: on loopback, and to whoever has the token. Without a debugger it takes
// nothing in.

import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { describe } from '../kernel/errors.ts';
import { toCommand, type Debugger } from './debugger/index.ts';
import type { Reader } from './log.ts';

/** The log is polled, so an agent's event never waits for a socket. */
const POLL_MS = 100;
const MOST_UNSENT_BYTES = 1_000_000;
const MOST_COMMAND_BYTES = 100_000;
const CLOSE_GRACE_MS = 500;

const HEADERS = {
  'cache-control': 'no-store',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'content-type': 'text/plain; charset=utf-8',
};

/** The newest conversations of a database whose ids hold some words. */
export interface Listed {
  conversations: { id: string; updatedAt: number }[];
  more: boolean;
}

export interface ServeOptions {
  port: number | undefined;
  /** Called for each page, with its name if it may set breakpoints, and with the conversation that it has chosen. */
  follow: (page: { name?: string; conversation?: string }) => Reader | Promise<Reader>;
  list?: (find: string) => Listed;
  debugger?: Debugger | undefined;
  keepAlive?: boolean;
}

export interface Served {
  url: string;
  close: () => Promise<void>;
}

type Answer = readonly [status: number, text: string];

function refusal(
  { headers: { host = '', origin } }: IncomingMessage,
  given: string,
  token: string,
): Answer | undefined {
  // Any port, so that a forwarded one works. DNS rebinding needs a name of the attacker's own.
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host)) return [403, 'Use 127.0.0.1 or localhost.'];
  if (origin !== undefined && origin !== `http://${host}`) return [403, 'Other origins are refused.'];
  const offered = Buffer.from(given);
  if (offered.length !== token.length || !timingSafeEqual(offered, Buffer.from(token)))
    return [403, 'The token is missing or wrong. Open the whole URL that the inspector gave.'];
  return undefined;
}

async function sendPage(response: ServerResponse): Promise<undefined> {
  const { html, policy } = await (await import('./built-page.ts')).builtPage();
  const headers = { ...HEADERS, 'content-type': 'text/html; charset=utf-8', 'content-security-policy': policy };
  response.writeHead(200, headers).end(html);
}

async function takeCommand(request: IncomingMessage, page: string, control: Debugger): Promise<Answer> {
  if (!(Number(request.headers['content-length']) <= MOST_COMMAND_BYTES))
    return [413, `A command needs a content-length of at most ${MOST_COMMAND_BYTES}.`];
  try {
    return control.obey(page, toCommand(await json(request))) ? [200, 'Done.'] : [409, 'That page is not open.'];
  } catch (error) {
    return [400, describe(error)];
  }
}

/** The open pages, each with its place in the trace. */
class Streams {
  readonly #readers = new Map<ServerResponse, Reader>();

  get size(): number {
    return this.#readers.size;
  }

  add(response: ServerResponse, reader: Reader): void {
    this.#readers.set(response, reader);
    response.writeHead(200, HEADERS);
    response.on('drain', () => setImmediate(this.feed).unref()).on('close', () => this.#readers.delete(response));
    this.feed();
  }

  /** A page that does not read is sent nothing more, and catches up from the log if it ever does. */
  readonly feed = (): void => {
    for (const [response, next] of this.#readers)
      for (let chunk; response.writableLength < MOST_UNSENT_BYTES && (chunk = next());) response.write(chunk);
  };

  readonly flushNow = (): void => {
    this.feed();
    for (const response of this.#readers.keys()) response.uncork();
  };

  end(onEnded: () => void): void {
    this.feed();
    for (const response of this.#readers.keys()) response.end(onEnded);
    this.#readers.clear();
  }
}

export async function serve(options: ServeOptions): Promise<Served> {
  const { port = 0, follow, list, debugger: control, keepAlive = false } = options;
  if (!Number.isInteger(port) || port < 0 || port > 65_535)
    throw new TypeError('The port must be a whole number from 0 to 65535.');
  const token = randomBytes(24).toString('base64url');
  const streams = new Streams();

  async function sendTrace(response: ServerResponse, conversation: string | undefined): Promise<undefined> {
    const name = control && randomBytes(9).toString('base64url');
    if (name) {
      control.openPage(name);
      response.on('close', () => control.closePage(name));
    }
    const reader = await follow({ name, conversation });
    if (!response.destroyed) streams.add(response, reader);
  }

  /** Gives nothing if it has answered by itself. */
  async function respond(request: IncomingMessage, response: ServerResponse): Promise<Answer | undefined> {
    const [path, search] = (request.url ?? '').split('?');
    const query = new URLSearchParams(search);
    const refused = refusal(request, query.get('token') ?? '', token);
    if (refused) return refused;
    if (control && request.method === 'POST' && path === '/control')
      return takeCommand(request, query.get('page') ?? '', control);
    if (request.method !== 'GET') return [405, 'The inspector is read-only.'];
    if (path === '/') return sendPage(response);
    if (path === '/trace') return sendTrace(response, query.get('conversation') ?? undefined);
    if (path === '/conversations' && list) return [200, JSON.stringify(list(query.get('find') ?? ''))];
    return [404, 'Not found.'];
  }

  const server = createServer((request, response) => {
    void respond(request, response)
      .catch((error: unknown): Answer => [500, describe(error)])
      .then((answer) => answer && response.writeHead(answer[0], HEADERS).end(answer[1]));
  });
  if (!keepAlive) server.unref().on('connection', (socket) => socket.unref());
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((cause: Error) => {
    throw new Error(`The inspector cannot listen on port ${port}: ${cause.message}. Choose another.`, { cause });
  });
  const poll = setInterval(streams.feed, POLL_MS).unref();
  // The end of a run is often the program's last act, and the page should still get it.
  process.on('exit', streams.flushNow);

  let closed: Promise<void> | undefined;
  async function close(): Promise<void> {
    clearInterval(poll);
    process.off('exit', streams.flushNow);
    const cut = setTimeout(() => server.closeAllConnections(), streams.size > 0 ? CLOSE_GRACE_MS : 0);
    streams.end(() => server.closeIdleConnections());
    await once(server.close(), 'close');
    clearTimeout(cut);
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`,
    close: () => (closed ??= close()),
  };
}
