// A refund service that can be killed at any moment. It keeps nothing in memory between requests.
// It has no authentication, so it listens on loopback only. docs/durable.md walks through it.

import { mkdirSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { textOf, type RunResult } from 'loopchart';
import { openConversation, type Conversation } from 'loopchart/durable';
import { sqliteStore } from 'loopchart/sqlite';
import { refundAgent } from './agent.ts';

const { values } = parseArgs({
  options: { port: { type: 'string', default: '8080' }, data: { type: 'string', default: '.cache/refunds' } },
});
mkdirSync(values.data, { recursive: true });
const store = sqliteStore(`${values.data}/agents.db`);
const options = refundAgent(`${values.data}/payments`);

const ROUTE = /^(GET|POST) \/chats\/([\w-]{1,64})(?:\/(continue)|\/(approve|deny)\/([\w-]+))?$/;
const MAX_BODY_BYTES = 100_000;

const summary = (agent: Conversation, result: RunResult<unknown> | undefined): object => ({
  status: result?.reason ?? agent.state.status,
  answer: result?.text,
  pendingApprovals: agent.state.pendingApprovals,
  transcript: agent.state.messages.map(textOf).filter(Boolean),
});

async function handle(request: IncomingMessage): Promise<[status: number, body: object]> {
  const [, method, id, resume, verb, approvalId = ''] = ROUTE.exec(`${request.method} ${request.url}`) ?? [];
  if (!id)
    return [404, { error: 'Use /chats/:id, and POST to it, to /continue, or to /approve/:id or /deny/:id under it.' }];
  // A browser sends Origin, and no web page may approve a refund.
  if (request.headers.origin) return [403, { error: 'Requests from web pages are refused.' }];
  if (request.headers['transfer-encoding'] || Number(request.headers['content-length']) > MAX_BODY_BYTES)
    return [413, { error: `Send a Content-Length of at most ${MAX_BODY_BYTES}.` }];
  const body = await text(request);

  const agent = await openConversation({ store, id, ...options });
  try {
    if (method === 'GET') return [200, summary(agent, undefined)];
    if (!verb) return [200, summary(agent, await (resume ? agent.continue() : agent.prompt(body)))];
    const decision = await (verb === 'approve' ? agent.approve(approvalId) : agent.deny(approvalId, body));
    return [decision === 'accepted' ? 200 : 409, { decision, ...summary(agent, await agent.waitForIdle()) }];
  } finally {
    await agent.close();
  }
}

const server = createServer((request, response) => {
  void handle(request)
    .catch((error: Error): [number, object] => [error instanceof TypeError ? 400 : 409, { error: error.message }])
    .then(([status, body]) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(`${JSON.stringify(body, null, 2)}\n`),
    );
});
server.listen(Number(values.port), '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port} as process ${process.pid}`);
});
