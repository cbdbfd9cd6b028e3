// Request and Response on node:http. Next.js, Hono, Bun and Deno have this built in.

import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';

type Handler = (request: Request) => Response | Promise<Response>;

async function respond(handler: Handler, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  const { method, url, headers } = incoming;
  const body = method === 'POST' ? Readable.toWeb(incoming) : undefined;
  const init = { method, headers, body, duplex: 'half' } as RequestInit;
  const response = await handler(new Request(`http://127.0.0.1${url}`, init));
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
  // A browser that leaves cancels the response's stream.
  await pipeline(response.body ? Readable.fromWeb(response.body as never) : [], outgoing);
}

/** Listens on loopback, and gives the origin. */
export async function listen(port: number, handler: Handler): Promise<string> {
  const server = createServer((incoming, outgoing) => {
    respond(handler, incoming, outgoing).catch(() => outgoing.destroy());
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
