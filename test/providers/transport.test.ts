import { request as httpRequest } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Agent } from 'loopchart';
import OpenAI, { AzureOpenAI } from 'openai';
import { Agent as Pool, getGlobalDispatcher, setGlobalDispatcher as setGlobal } from 'undici';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { API_KEY, FACTORIES, framesOf, WIRES } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';
import { anyTool, call, failureOf, listen, PNG, start } from './setup.ts';

afterEach(() => void vi.unstubAllGlobals());

/** A forward proxy to one server, and an undici dispatcher that goes through it. */
async function proxyTo(target: string) {
  const seen: string[] = [];
  const url = await listen((incoming, response) => {
    seen.push(incoming.url!);
    const { method, headers } = incoming;
    const onward = httpRequest(target + new URL(incoming.url!).pathname, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    );
    incoming.pipe(onward);
  });
  const direct = getGlobalDispatcher();
  const dispatch = (options: any, handler: any) =>
    direct.dispatch({ ...options, origin: url, path: options.origin + options.path }, handler);
  return { seen, dispatcher: { dispatch } };
}

function setGlobalDispatcher(dispatcher: object): void {
  const before = getGlobalDispatcher();
  setGlobal(dispatcher as any);
  onTestFinished(() => setGlobal(before));
}

describe.each(WIRES)('requests to %s', (wire) => {
  const Client = wire === 'anthropic' ? Anthropic : OpenAI;
  const stream = () => new Response(framesOf(wire, { text: 'Mocked.' }).join(''));

  it("are the same by default, through the user's fetch, a ready client and a dispatcher", async () => {
    const bodies = [];
    for (const path of ['default', 'fetch', 'client', 'dispatcher']) {
      const server = await testServer([{ thinking: 'Hm', text: 'Größe 😀', calls: [call(), call()] }, 'Done.']);
      const connection = { apiKey: API_KEY, baseURL: server.url };
      const options: any = {
        default: connection,
        fetch: { ...connection, fetch: (url: string, init: any) => fetch(url, { ...init, body: init.body.trim() }) },
        dispatcher: { ...connection, dispatcher: new Pool() },
        client: { client: new Client(connection) },
      }[path];
      const model = FACTORIES[wire]('test-model', {
        ...options,
        maxTokens: 99,
        request: { metadata: { user_id: 'é' } },
      });
      const agent = new Agent({ model, systemPrompt: 'Be "brief".', tools: [anyTool('echo', () => '日本')] });
      await agent.prompt([{ type: 'text', text: 'Go' }, PNG]);
      bodies.push(
        server.requests.map(({ body, headers }) => [body, headers['content-type'], headers['content-length']]),
      );
    }
    expect(bodies).toEqual(Array(4).fill(bodies[0]));
  });

  it.each([{}, { dispatcher: new Pool() }])(
    'encode each message once, beside the copy with a cache marker',
    async (modelOptions) => {
      const turns = Array.from({ length: 6 }, () => ({ calls: [call()] }));
      const { agent } = await start(wire, [...turns, 'Done.'], { modelOptions });
      // The prompt is copied at once, through JSON, and that is no encoding.
      const run = agent.prompt('The one prompt');
      const stringify = vi.spyOn(JSON, 'stringify');
      onTestFinished(() => void vi.restoreAllMocks());
      await run;
      const encodings = stringify.mock.results.filter(({ value }) => /^\[?\{"role".*The one prompt/.test(value));
      expect(encodings).toHaveLength(wire === 'anthropic' ? 2 : 1);
    },
  );

  it("encode a reply with another model's server call once", async () => {
    const search = {
      type: 'provider',
      providerData: { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search' },
    };
    const content = [search, { type: 'text', text: 'The one reply' }];
    const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
    const messages = [
      { role: 'user', content: [{ type: 'text', text: 'Search' }] },
      { role: 'assistant', content, stopReason: 'stop', usage, provider: 'anthropic', model: 'another' },
    ];
    const { agent } = await start(wire, () => 'Hi.', { messages });
    await agent.prompt('Go');
    const stringify = vi.spyOn(JSON, 'stringify');
    onTestFinished(() => stringify.mockRestore());
    await agent.prompt('Again');
    expect(stringify.mock.results.filter(({ value }) => /^\[?\{"(role|type)".*The one reply/.test(value))).toEqual([]);
  });

  it('show what a hook changed in place, and only while it does', async () => {
    let suffix = '';
    const transformContext = (messages: any[]) => {
      messages[0].content[0].text += suffix;
      return messages;
    };
    const { agent, sent } = await start(wire, () => 'Hi.', { transformContext });
    for (suffix of ['', ' on', ' back', '']) {
      await agent.prompt('Go');
      expect(sent()[0]!.text).toBe(`Go${suffix}`);
    }
  });

  it('show what a wrapping model changed in its own tools and messages', async () => {
    const server = await testServer(() => 'Hi.');
    const inner = server.model(wire);
    const tools = [{ name: 'first', description: 'A tool', jsonSchema: { type: 'object' } }];
    const block = { type: 'text', text: 'Old' };
    const messages = [Object.freeze({ role: 'user', content: [block] })];
    const stream = (request: any, reply: any) => inner.stream({ ...request, tools, messages }, reply);
    const agent = new Agent({ model: { ...inner, stream } });
    await agent.prompt('Go');
    tools.push({ ...tools[0]!, name: 'second' });
    block.text = 'New';
    await agent.prompt('Again');
    const { body } = server.requests[1]!;
    expect(body.tools).toHaveLength(2);
    expect(JSON.stringify(body)).toContain('"New"');
  });

  it('reuse their connection when the body ends just after the final marker', async () => {
    const { agent, server } = await start(wire, []);
    for (let left = 8; left; left--) {
      const held = new Promise<any>((ending) => server.script({ text: 'Hi.', ending }));
      await agent.prompt('Go');
      (await held).end();
      await server.requests.at(-1)!.closed;
    }
    // The next request may leave before the end of the last body has arrived.
    expect(server.connections).toBeLessThanOrEqual(3);
  });

  it('fault 29: are not retried by a ready client', async () => {
    const server = await testServer(() => ({ status: 500 }));
    const client = new Client({ apiKey: API_KEY, baseURL: server.url, maxRetries: 3 });
    const agent = new Agent({ model: FACTORIES[wire]('test-model', { client } as any), retry: { attempts: 1 } });
    await failureOf(agent.prompt('Go'));
    expect(server.requests).toHaveLength(1);
  });

  it.each(['before', 'after'])('reach a global fetch that was patched %s the model was made', async (moment) => {
    const server = await testServer();
    const bodies: any[] = [];
    const patch = () =>
      vi.stubGlobal('fetch', async (_url: string, init: any) => {
        bodies.push(JSON.parse(init.body));
        return stream();
      });
    if (moment === 'before') patch();
    const model = server.model(wire);
    if (moment === 'after') patch();
    expect((await new Agent({ model }).prompt('Go')).text).toBe('Mocked.');
    expect(bodies).toMatchObject([{ model: 'test-model' }]);
  });

  it("reach undici's mock dispatcher as a string", async () => {
    const { agent } = await start(wire, ['Hi.']);
    const direct = getGlobalDispatcher();
    const dispatch = vi.fn((options, handler) => direct.dispatch(options, handler));
    setGlobalDispatcher({ isMockActive: true, dispatch });
    await agent.prompt('Go');
    expect(dispatch.mock.calls[0]![0].body).toBeTypeOf('string');
  });

  it.each(['the process', 'the model'])('go through a proxy that is set for %s', async (scope) => {
    const server = await testServer(['One.', { status: 401 }]);
    const { seen, dispatcher } = await proxyTo(server.url);
    if (scope === 'the process') setGlobalDispatcher(dispatcher);
    const agent = new Agent({
      model: server.model(wire, scope === 'the model' ? { fetchOptions: { dispatcher } } : {}),
    });
    expect((await agent.prompt('Go')).text).toBe('One.');
    expect((await failureOf(agent.prompt('Again'))).code).toBe('authentication');
    expect(seen).toHaveLength(2);
  });

  it.each([307, 308])('follow a gateway that answers %i', async (status) => {
    const server = await testServer(['One.', 'Two.']);
    let asked = 0;
    const baseURL = await listen((incoming, response) => {
      asked++;
      incoming.resume().on('end', () => response.writeHead(status, { location: server.url + incoming.url! }).end());
    });
    const agent = new Agent({ model: server.model(wire, { baseURL }), retry: { attempts: 1 } });
    expect([(await agent.prompt('Go')).text, (await agent.prompt('Again')).text]).toEqual(['One.', 'Two.']);
    expect([asked, server.requests.length]).toEqual([2, 2]);
  });
});

it("lets Anthropic's middleware read the body", async () => {
  const bodies: unknown[] = [];
  const middleware = [(request: any, next: any) => (bodies.push(JSON.parse(request.body)), next(request))];
  const { agent, body } = await start('anthropic', ['Hi.'], { modelOptions: { middleware } });
  await agent.prompt('Go');
  expect(bodies).toEqual([body()]);
});

it.each([
  ['metadata_only', {}],
  ['metadata_only', { dispatcher: new Pool() }],
  ['content', {}],
  ['content', { dispatcher: new Pool() }],
])("gives Anthropic's own spans what they record in the mode %s", async (contentMode, options) => {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const modelOptions = { ...options, openTelemetry: { tracerProvider, traces: { contentMode } } };
  const { agent, sent } = await start('anthropic', ['Hi.'], { modelOptions });
  expect([(await agent.prompt('The one prompt')).text, sent()[0]!.text]).toEqual(['Hi.', 'The one prompt']);
  const { attributes } = await vi.waitFor(() => exporter.getFinishedSpans()[0] ?? expect.fail('No span yet.'), 30_000);
  expect(attributes['gen_ai.request.model']).toBe('test-model');
  expect(JSON.stringify(attributes).includes('The one prompt')).toBe(contentMode === 'content');
});

it("lets Azure's client find the deployment in the body", async () => {
  const server = await testServer(['Hi.']);
  const client = new AzureOpenAI({ apiKey: API_KEY, baseURL: `${server.url}/openai`, apiVersion: '1' });
  await new Agent({ model: FACTORIES.chat('mine', { client }) }).prompt('Go');
  expect(server.requests[0]!.path).toBe('/openai/deployments/mine/chat/completions?api-version=1');
});
