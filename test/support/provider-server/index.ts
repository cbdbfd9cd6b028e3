// A loopback server that speaks Anthropic Messages, OpenAI Responses and Chat Completions.
//
//   const server = await providerServer([{ calls: [{ name: 'read', arguments: { path: 'a' } }] }, 'Done.']);
//   const agent = new Agent({ model: server.model('anthropic'), tools });
//   await agent.prompt('Go');
//   server.requests[1].body;   // what was sent
//
// It answers each request with the next scripted reply (see `ScriptedReply`), in the format that the request's path
// asks for. A request that the real API would refuse gets that API's 400 and uses up no reply. Inside a vitest test,
// prefer `testServer` from './vitest.ts', which also closes the server and fails the test on such a refusal.

import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Model } from 'loopchart';
import { anthropic } from 'loopchart/anthropic';
import { openai, openaiChat } from 'loopchart/openai';
import { errorBody, framesOf, type ScriptedReply, type Wire } from './frames.ts';
import { refusalOf } from './rules.ts';

export { eventsOf, frame, framesOf, type ScriptedReply, type Wire } from './frames.ts';

export const WIRES = ['anthropic', 'responses', 'chat'] as const;
export const API_KEY = 'made-up-key-0123456789';
export const FACTORIES = { anthropic, responses: openai, chat: openaiChat };

export interface SeenRequest {
  wire: Wire;
  path: string;
  headers: IncomingHttpHeaders;
  body: any;
  /** Resolves when the response is over, or the client has hung up. */
  closed: Promise<unknown>;
}

export type Step = string | ScriptedReply;
export type Responder = (request: SeenRequest) => Step | Promise<Step>;
/** Replies in order, or one function that answers every request. */
export type Script = (Step | Responder)[] | Responder;

export interface ProviderServer {
  /** The `baseURL` for all three wires. */
  url: string;
  /** Every request, refused ones too. */
  requests: SeenRequest[];
  /** Why requests were refused. */
  refusals: string[];
  /** How many sockets were opened. */
  readonly connections: number;
  /** A model that talks to this server. `id` is the model id, and the other options are the provider's. */
  model(wire: Wire, options?: { id?: string } & Record<string, unknown>): Model;
  /** Adds replies to the script. */
  script(...steps: (Step | Responder)[]): void;
  close(): Promise<void>;
}

const wireOf = (path: string): Wire =>
  path.includes('/chat/completions') ? 'chat' : path.includes('/responses') ? 'responses' : 'anthropic';

export async function providerServer(script: Script = []): Promise<ProviderServer> {
  const steps = Array.isArray(script) ? [...script] : [];
  const requests: SeenRequest[] = [];
  const refusals: string[] = [];
  let connections = 0;

  async function choose(request: SeenRequest): Promise<ScriptedReply> {
    const refusal = refusalOf(request.wire, request.body);
    const step = refusal ? undefined : (steps.shift() ?? (Array.isArray(script) ? undefined : script));
    if (step === undefined) {
      refusals.push(refusal ?? 'The script has no reply left.');
      return { status: 400, error: { type: 'invalid_request_error', message: refusals.at(-1) } };
    }
    const reply = typeof step === 'function' ? await step(request) : step;
    return typeof reply === 'string' ? { text: reply } : reply;
  }

  const server = createServer((incoming, response) => {
    const chunks: Buffer[] = [];
    incoming.on('data', (chunk: Buffer) => chunks.push(chunk));
    incoming.on('end', () => {
      const path = incoming.url ?? '';
      const body = JSON.parse(Buffer.concat(chunks).toString());
      const request = { wire: wireOf(path), path, headers: incoming.headers, body, closed: once(response, 'close') };
      const serial = requests.push(request);
      void choose(request).then((reply) => answer(response, request, reply, serial));
    });
  });
  server.on('connection', () => connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return {
    url,
    requests,
    refusals,
    get connections() {
      return connections;
    },
    model: (wire, { id = 'test-model', ...options } = {}) =>
      FACTORIES[wire](id, { apiKey: API_KEY, baseURL: url, ...options }),
    script: (...more) => void steps.push(...more),
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

async function answer(response: ServerResponse, request: SeenRequest, reply: ScriptedReply, serial: number) {
  if (reply.status) {
    response.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers });
    return void response.end(reply.body ?? JSON.stringify(errorBody(request.wire, reply.error ?? {})));
  }
  if (reply.cutAfter === 0 && reply.ending === 'reset') return void response.destroy();
  response.writeHead(200, { 'content-type': 'text/event-stream', ...reply.headers }).flushHeaders();
  const frames = framesOf(request.wire, reply, { model: request.body.model, serial });
  if (!reply.pace && !reply.ending) return void response.end(frames.join(''));
  for (const [at, text] of frames.entries()) {
    await reply.pace?.(at, response);
    await new Promise((written) => response.write(text, written));
  }
  if (reply.ending === 'reset') response.destroy();
  else if (typeof reply.ending === 'function') reply.ending(response);
  else if (reply.ending !== 'hold') response.end();
}
