// Serves the page and one stream of trace lines: on loopback, to whoever has the token, for reading only.

import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Reader } from './log.ts';

/** The log is polled, so an agent's event never waits for a socket. */
const POLL_MS = 100;
const MOST_UNSENT_BYTES = 1_000_000;
const CLOSE_GRACE_MS = 500;

const HEADERS = {
  'cache-control': 'no-store',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'content-type': 'text/plain; charset=utf-8',
};

export interface ServeOptions {
  port: number | undefined;
  /** Called for each page. */
  follow: () => Reader;
  keepAlive?: boolean;
}

export interface Served {
  url: string;
  close: () => Promise<void>;
}

function refusal({ headers: { host = '', origin }, method }: IncomingMessage, given: string, token: string) {
  // Any port, so that a forwarded one works. DNS rebinding needs a name of the attacker's own.
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host)) return [403, 'Use 127.0.0.1 or localhost.'] as const;
  if (origin !== undefined && origin !== `http://${host}`) return [403, 'Other origins are refused.'] as const;
  const [a, b] = [Buffer.from(given), Buffer.from(token)];
  if (a.length !== b.length || !timingSafeEqual(a, b))
    return [403, 'The token is missing or wrong. Open the whole URL that the inspector gave.'] as const;
  return method === 'GET' ? undefined : ([405, 'The inspector is read-only.'] as const);
}

async function sendPage(response: ServerResponse): Promise<void> {
  try {
    const { html, policy } = await (await import('./built-page.ts')).builtPage();
    const headers = { ...HEADERS, 'content-type': 'text/html; charset=utf-8', 'content-security-policy': policy };
    response.writeHead(200, headers).end(html);
  } catch (error) {
    response.writeHead(500, HEADERS).end(`The page could not be loaded. ${String(error)}`);
  }
}

export async function serve({ port = 0, follow, keepAlive = false }: ServeOptions): Promise<Served> {
  if (!Number.isInteger(port) || port < 0 || port > 65_535)
    throw new TypeError('The port must be a whole number from 0 to 65535.');
  const token = randomBytes(24).toString('base64url');
  const pages = new Map<ServerResponse, Reader>();

  // A page that does not read is sent nothing more, and catches up from the log if it ever does.
  function feed(): void {
    for (const [response, next] of pages)
      for (let chunk; response.writableLength < MOST_UNSENT_BYTES && (chunk = next());) response.write(chunk);
  }

  const server = createServer((request, response) => {
    const [path, query] = (request.url ?? '').split('?');
    const refused = refusal(request, new URLSearchParams(query).get('token') ?? '', token);
    if (refused) response.writeHead(refused[0], HEADERS).end(refused[1]);
    else if (path === '/') void sendPage(response);
    else if (path === '/trace') {
      pages.set(response, follow());
      response.writeHead(200, HEADERS);
      response.on('drain', () => setImmediate(feed).unref()).on('close', () => pages.delete(response));
      feed();
    } else response.writeHead(404, HEADERS).end('Not found.');
  });
  if (!keepAlive) server.unref().on('connection', (socket) => socket.unref());
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((cause: Error) => {
    throw new Error(`The inspector cannot listen on port ${port}: ${cause.message}. Choose another.`, { cause });
  });
  const poll = setInterval(feed, POLL_MS).unref();
  // The end of a run is often the program's last act, and the page should still get it.
  process.on('exit', flushNow);
  function flushNow(): void {
    feed();
    for (const response of pages.keys()) response.uncork();
  }

  let closed: Promise<void> | undefined;
  async function close(): Promise<void> {
    clearInterval(poll);
    process.off('exit', flushNow);
    feed();
    for (const response of pages.keys()) response.end(() => server.closeIdleConnections());
    const cut = setTimeout(() => server.closeAllConnections(), pages.size > 0 ? CLOSE_GRACE_MS : 0);
    pages.clear();
    await once(server.close(), 'close');
    clearTimeout(cut);
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`,
    close: () => (closed ??= close()),
  };
}
