// What the provider tests share: an agent on the loopback server, and a way to read a request in any wire format.

import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { Agent, tool, type AgentEvent, type Model, type RunError } from 'loopchart';
import { onTestFinished } from 'vitest';
import { API_KEY, FACTORIES, type Script, type SeenRequest, type Wire } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';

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

export interface Entry {
  kind: 'user' | 'text' | 'thinking' | 'call' | 'result' | 'image' | 'other';
  text?: string;
  id?: string;
  name?: string;
  args?: unknown;
}

export const kinds = (entries: Entry[]): string => entries.map(({ kind }) => kind).join(' ');
export const only = (entries: Entry[], kind: Entry['kind']): Entry[] => entries.filter((entry) => entry.kind === kind);

/** A request's history as one flat list. */
export function transcript({ wire, body }: SeenRequest): Entry[] {
  const parts = (content: any): any[] => (typeof content === 'string' ? [{ text: content }] : (content ?? []));
  const images = (content: any): Entry[] =>
    parts(content)
      .filter((part) => part.type?.includes('image'))
      .map((part) => ({
        kind: 'image',
        text: part.source?.data ?? (part.image_url.url ?? part.image_url).split(',')[1],
      }));
  const result = (id: string, content: any): Entry[] => [
    { kind: 'result', id, text: parts(content).reduce((text, part) => text + (part.text ?? ''), '') },
    ...images(content),
  ];
  const block = (role: string, part: any): Entry[] => {
    if (part.type === 'tool_use') return [{ kind: 'call', id: part.id, name: part.name, args: part.input }];
    if (part.type === 'tool_result') return result(part.tool_use_id, part.content);
    if (part.type?.endsWith('thinking')) return [{ kind: 'thinking', text: part.thinking }];
    if (part.type?.includes('image')) return images([part]);
    if (part.text === undefined) return [{ kind: 'other' }];
    return part.text ? [{ kind: role === 'user' ? 'user' : 'text', text: part.text }] : [];
  };
  const called = (id: string, { name, arguments: json }: any): Entry => ({
    kind: 'call',
    id,
    name,
    args: JSON.parse(json),
  });

  return (wire === 'responses' ? body.input : body.messages).flatMap((item: any): Entry[] => {
    if (item.role === 'system') return [];
    if (item.role === 'tool') return result(item.tool_call_id, item.content);
    if (item.type === 'function_call_output') return result(item.call_id, item.output);
    if (item.type === 'function_call') return [called(item.call_id, item)];
    if (item.type === 'reasoning') return [{ kind: 'thinking', text: item.summary[0]?.text }];
    if (!item.role) return [{ kind: 'other' }];
    const thinking = item.reasoning_content || item.reasoning_details?.[0].text;
    return [
      ...(thinking ? [{ kind: 'thinking', text: thinking }] : []),
      ...parts(item.content).flatMap((part) => block(item.role, part)),
      ...(item.tool_calls ?? []).map((made: any) => called(made.id, made.function)),
    ];
  });
}
