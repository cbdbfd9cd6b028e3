// One agent on each way of reaching a model: the three APIs, and an AI SDK provider on a fake fetch.

import { createGoogleGenerativeAI } from 'ai-sdk-google-4';
import { Agent, type AgentEvent } from 'loopchart';
import { fromAiSdk } from 'loopchart/ai-sdk';
import { API_KEY, WIRES, type ScriptedReply, type Step } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';

export const PROVIDERS = [...WIRES, 'ai-sdk'] as const;
export type Provider = (typeof PROVIDERS)[number];

function geminiResponse({ status, error, body, text = [], calls = [], stop, usage }: ScriptedReply): Response {
  if (status) return new Response(body ?? JSON.stringify({ error: { message: 'Failed.', ...error } }), { status });
  const parts = [
    ...[text].flat().map((piece) => ({ text: piece })),
    ...calls.map(({ name, arguments: args = {} }) => ({ functionCall: { name, args } })),
  ];
  const chunks = [
    ...parts.map((part) => ({ candidates: [{ content: { role: 'model', parts: [part] } }] })),
    {
      candidates: [{ finishReason: stop === 'length' ? 'MAX_TOKENS' : 'STOP' }],
      usageMetadata: { promptTokenCount: usage?.input ?? 10, candidatesTokenCount: usage?.output ?? 5 },
    },
  ];
  const headers = { 'content-type': 'text/event-stream' };
  return new Response(chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join(''), { headers });
}

/** `answer` gets each request's body as text, and its number from 0. */
export async function startOn(provider: Provider, answer: (body: string, at: number) => Step, options: any = {}) {
  const { id = 'test-model', modelOptions, ...agentOptions } = options;
  const bodies: string[] = [];
  const respond = (body: string): ScriptedReply => {
    const step = answer(body, bodies.push(body) - 1);
    return typeof step === 'string' ? { text: step } : step;
  };
  const server = provider === 'ai-sdk' ? undefined : await testServer(({ body }) => respond(JSON.stringify(body)));
  const fetch = async (_url: unknown, init: any) => geminiResponse(respond(init.body));
  const google = createGoogleGenerativeAI({ apiKey: API_KEY, baseURL: 'http://127.0.0.1:9', fetch });
  const modelNamed = (name: string) =>
    provider === 'ai-sdk'
      ? fromAiSdk(google(name) as never, modelOptions)
      : server!.model(provider, { id: name, ...modelOptions });

  const settings = { model: modelNamed(id), retry: { baseDelayMs: 0 }, ...agentOptions };
  const agent = new Agent(settings);
  const events: AgentEvent[] = [];
  agent.subscribe((event) => void events.push(event));
  const eventsOf = (type: string): any[] => events.filter((event) => event.type === type);
  return { agent, settings, bodies, modelNamed, events, eventsOf };
}

export const refusal = (message: string, status = 400, fields: object = {}): ScriptedReply => ({
  status,
  error: { message, ...fields },
});
