// What the provider tests share: an agent on the loopback server.

import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { Agent, tool, type AgentEvent, type Model, type RunError } from 'loopchart';
import { onTestFinished } from 'vitest';
import { API_KEY, FACTORIES, type Script, type Wire } from '../support/provider-server/index.ts';
import { transcript, type Entry } from '../support/provider-server/transcript.ts';
import { testServer } from '../support/provider-server/vitest.ts';

export { transcript, type Entry };

export const PNG = { type: 'image', data: 'iVBORw0KGgoAAAANSUhEUg==', mimeType: 'image/png' } as const;
export const JPEG = { type: 'image', data: '/9j/4AAQSkZJRg==', mimeType: 'image/jpeg' } as const;

export const anyTool = (name: string, execute: (args: any, context: any) => unknown, options: object = {}) =>
  tool({ name, description: `The ${name} tool`, parameters: { type: 'object' }, execute, ...options });

export const call = (args: object | string = {}, id?: string, name = 'echo') => ({ name, id, arguments: args });

/** An agent with an `echo` tool. `ran` holds the arguments of each of its runs. */
export async function start(wire: Wire, script: Script, { modelOptions, tools = [], ...options }: any = {}) {
  const server = await testServer(script);
  const ran: unknown[] = [];
  const echo = anyTool('echo', (args) => {
    ran.push(args);
    return `echoed ${JSON.stringify(args)}`;
  });
  const settings = {
    model: server.model(wire, modelOptions),
    tools: [echo, ...tools],
    retry: { baseDelayMs: 0 },
    ...options,
  };
  const agent = new Agent(settings);
  const events: AgentEvent[] = [];
  agent.subscribe((event) => void events.push(event));
  return {
    server,
    agent,
    ran,
    settings,
    eventsOf: (type: string): any[] => events.filter((event) => event.type === type),
    /** The body of a request; by default of the last. */
    body: (at = -1) => server.requests.at(at)!.body,
    sent: (at = -1) => transcript(server.requests.at(at)!),
  };
}

/** A loopback server that closes with the test. Gives its URL. */
export async function listen(handler: RequestListener): Promise<string> {
  const server = createServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as any).port}`;
}

export const failureOf = (run: Promise<unknown>): Promise<RunError & { cause: any }> =>
  run.then(
    () => Promise.reject(new Error('The run should have failed.')),
    (error) => error,
  );

export const when = (agent: Agent, wanted: (event: any) => boolean): Promise<void> =>
  new Promise((resolve) => agent.subscribe((event) => void (wanted(event) && resolve())));

/** A model whose every request is answered by `respond`, with no socket. */
export const fetchModel = (wire: Wire, respond: () => BodyInit, id = 'test-model'): Model =>
  FACTORIES[wire](id, {
    apiKey: API_KEY,
    baseURL: 'http://127.0.0.1:9',
    fetch: async () => new Response(respond(), { headers: { 'content-type': 'text/event-stream' } }),
  });

export const streamOf = (chunks: Uint8Array[]): ReadableStream =>
  new ReadableStream({
    start(controller) {
      for (const chunk of chunks) controller.enqueue(chunk);
      controller.close();
    },
  });

export const kinds = (entries: Entry[]): string => entries.map(({ kind }) => kind).join(' ');
export const only = (entries: Entry[], kind: Entry['kind']): Entry[] => entries.filter((entry) => entry.kind === kind);
