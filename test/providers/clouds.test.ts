// Anthropic's own Bedrock and Vertex clients, on a fake fetch. Their credentials are static, so none are looked up.

import { crc32 } from 'node:zlib';
import { AnthropicBedrock } from '@anthropic-ai/bedrock-sdk';
import { AnthropicVertex } from '@anthropic-ai/vertex-sdk';
import { Agent } from 'loopchart';
import { anthropic } from 'loopchart/anthropic';
import { describe, expect, it } from 'vitest';
import { eventsOf, framesOf, type ScriptedReply } from '../support/provider-server/index.ts';
import { refusalOf } from '../support/provider-server/rules.ts';
import { anyTool, call, failureOf, start } from './setup.ts';

const baseURL = 'http://127.0.0.1:9';

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** One message in the binary framing of AWS's event streams. */
function awsMessage(event: object): Buffer {
  const fields = { ':message-type': 'event', ':event-type': 'chunk', ':content-type': 'application/json' };
  const headers = Buffer.concat(
    Object.entries(fields).flatMap(([name, value]) => [
      Buffer.of(name.length),
      Buffer.from(name),
      Buffer.of(7, 0, value.length),
      Buffer.from(value),
    ]),
  );
  const payload = Buffer.from(JSON.stringify({ bytes: Buffer.from(JSON.stringify(event)).toString('base64') }));
  const lengths = Buffer.concat([uint32(16 + headers.length + payload.length), uint32(headers.length)]);
  const message = Buffer.concat([lengths, uint32(crc32(lengths)), headers, payload]);
  return Buffer.concat([message, uint32(crc32(message))]);
}

const CLOUDS = {
  Bedrock: {
    id: 'us.anthropic.claude-sonnet-4-5-20250929-v1:0',
    path: /\/model\/us\.anthropic\.claude.*\/invoke-with-response-stream$/,
    client: (options: object) =>
      new AnthropicBedrock({
        awsRegion: 'us-east-1',
        awsAccessKey: 'made-up',
        awsSecretKey: 'made-up',
        baseURL,
        ...options,
      }),
    respond: (reply: ScriptedReply) =>
      new Response(Buffer.concat(eventsOf('anthropic', reply).map(awsMessage)), {
        headers: { 'content-type': 'application/vnd.amazon.eventstream' },
      }),
  },
  Vertex: {
    // Newer ids look like Anthropic's own.
    id: 'claude-sonnet-4-6',
    path: /\/projects\/made-up\/.*claude-sonnet-4-6:streamRawPredict$/,
    client(options: object) {
      const authClient = { getRequestHeaders: async () => new Headers({ authorization: 'Bearer made-up' }) } as never;
      return new AnthropicVertex({ region: 'us-east5', projectId: 'made-up', authClient, baseURL, ...options });
    },
    respond: (reply: ScriptedReply) => new Response(framesOf('anthropic', reply).join('')),
  },
};

describe.each(Object.entries(CLOUDS))('%s', (_, { id, path, client, respond }) => {
  it('runs a tool loop, with markers on blocks and long arguments streamed by the beta', async () => {
    const seen: { url: string; headers: Headers; body: any }[] = [];
    const fetch = async (url: string, init: any) => {
      seen.push({ url, headers: new Headers(init.headers), body: JSON.parse(init.body) });
      return respond(seen.length > 1 ? { text: 'Done.' } : { calls: [call({ n: 1 })] });
    };
    const model = anthropic(id, { client: client({ fetch, defaultHeaders: { 'anthropic-beta': 'mine' } }) });
    const agent = new Agent({ model, systemPrompt: 'Be brief.', tools: [anyTool('echo', () => 'ok')] });
    expect((await agent.prompt('Go')).text).toBe('Done.');

    const { url, headers, body } = seen[1]!;
    expect(url).toMatch(path);
    expect(refusalOf('anthropic', { ...body, model: 'claude@cloud', stream: true })).toBeUndefined();
    expect(body.messages.at(-1).content[0]).toMatchObject({
      type: 'tool_result',
      cache_control: { type: 'ephemeral' },
    });
    expect(String(body.anthropic_beta ?? headers.get('anthropic-beta'))).toBe(
      'mine,fine-grained-tool-streaming-2025-05-14',
    );
  });

  it('asks by the field on each tool once the beta is refused', async () => {
    const bodies: any[] = [];
    const fetch = async (_url: string, init: any) => {
      bodies.push(JSON.parse(init.body));
      const hasBeta = bodies.at(-1).anthropic_beta ?? new Headers(init.headers).get('anthropic-beta');
      return hasBeta ? Response.json({ message: 'invalid beta flag' }, { status: 400 }) : respond({ text: 'Done.' });
    };
    const model = anthropic(id, { client: client({ fetch }) });
    const agent = new Agent({ model, tools: [anyTool('echo', () => 'ok')], retry: { baseDelayMs: 0 } });
    expect((await agent.prompt('Go')).text).toBe('Done.');
    expect(bodies.map(({ tools }) => tools[0].eager_input_streaming)).toEqual([undefined, true]);
  });

  it('reads only the start of an endless error', async () => {
    const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(2 ** 16).fill(120)) });
    const model = anthropic(id, { client: client({ fetch: async () => new Response(endless, { status: 429 }) }) });
    expect((await failureOf(new Agent({ model, retry: { attempts: 1 } }).prompt('Go'))).code).toBe('rate_limit');
  });
});

it("asks Anthropic's own API to stream long arguments by a field on each tool", async () => {
  const { agent, body } = await start('anthropic', ['Hi.'], {
    modelOptions: { request: { tools: [{ type: 'web_search' }] } },
  });
  await agent.prompt('Go');
  expect(body().tools.map((tool: any) => tool.eager_input_streaming)).toEqual([true, undefined]);
});
