// Stands in for the rest of your application: its pages, and a sign-in that makes each new browser a customer.

import { createHash, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

const MANAGER_SESSION = randomUUID();
export const MANAGER_LINK = `/sign-in/${MANAGER_SESSION}`;

const pathOf = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
const [script] = buildSync({
  entryPoints: [pathOf('page.tsx')],
  bundle: true,
  format: 'esm',
  write: false,
}).outputFiles;

const sessionOf = (request: Request): string | undefined =>
  /(?:^|; )session=([\w-]{36})/.exec(request.headers.get('cookie') ?? '')?.[1];

/** It is part of each chat's address, so it must not give the session away. */
const customerId = (session: string): string => createHash('sha256').update(session).digest('hex').slice(0, 16);

export function userOf(request: Request): { id: string; isManager: boolean } | undefined {
  const session = sessionOf(request);
  if (session === MANAGER_SESSION) return { id: 'manager', isManager: true };
  return session ? { id: customerId(session), isManager: false } : undefined;
}

function file(body: string | undefined, type: string): Response {
  const policy = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'";
  return new Response(body, {
    headers: { 'content-type': `${type}; charset=utf-8`, 'content-security-policy': policy },
  });
}

function newChat(session: string): Response {
  const location = `/chats/${customerId(session)}-${randomUUID().slice(0, 8)}`;
  const cookie = `session=${session}; Path=/; HttpOnly; SameSite=Lax`;
  return new Response(null, { status: 303, headers: { location, 'set-cookie': cookie } });
}

export function servePage(request: Request): Response {
  const { pathname } = new URL(request.url);
  if (pathname === '/') return newChat(sessionOf(request) ?? randomUUID());
  if (pathname === MANAGER_LINK) return newChat(MANAGER_SESSION);
  if (pathname.startsWith('/chats/')) return file(readFileSync(pathOf('index.html'), 'utf8'), 'text/html');
  if (pathname === '/page.js') return file(script?.text, 'text/javascript');
  if (pathname === '/page.css') return file(readFileSync(pathOf('page.css'), 'utf8'), 'text/css');
  return new Response('Not found.', { status: 404 });
}
