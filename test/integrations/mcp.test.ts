import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import fc from 'fast-check';
import { Agent, textOf } from 'loopchart';
import { mcpTools } from 'loopchart/mcp';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { calls, deferred, fail, never, resultsIn } from '../support/script.ts';
import { widened } from '../support/widen.ts';

const listing = (...names) => ({ tools: names.map((name) => ({ name, inputSchema: { type: 'object' } })) });

async function connect(list, call = ({ params }) => ({ content: [{ type: 'text', text: params.name }] })) {
  const server = new Server({ name: 'test', version: '1' }, { capabilities: list ? { tools: {} } : {} });
  if (list) server.setRequestHandler(ListToolsRequestSchema, list);
  if (list) server.setRequestHandler(CallToolRequestSchema, call);
  const client = new Client({ name: 'test', version: '1' });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);
  onTestFinished(() => client.close());
  return client;
}

const agentFor = (tools, ...more) =>
  new Agent({ tools, model: scriptedModel([calls(...tools.map(({ name }) => name)), ...more, 'Done']) });
const resultsOf = async (tools) => resultsIn((await agentFor(tools).prompt('Go')).messages);
const resultOf = async (call) => (await resultsOf(await mcpTools(await connect(() => listing('a'), call))))[0];
const namesOf = (tools) => tools.map(({ name }) => name);

test('reads every page, an empty one too, and lists a repeated tool once', async () => {
  const pages = {
    first: { ...listing('a'), nextCursor: 'x' },
    x: { ...listing(), nextCursor: 'y' },
    y: listing('a', 'b'),
  };
  expect(namesOf(await mcpTools(await connect(({ params }) => pages[params?.cursor ?? 'first'])))).toEqual(['a', 'b']);
});

test('refuses a list whose pages go round', async () => {
  await expect(mcpTools(await connect(() => ({ ...listing('a'), nextCursor: 'x' })))).rejects.toThrow(/does not end/);
});

test('gives nothing for a server with no tools, and refuses a client that is not connected', async () => {
  expect(await mcpTools(await connect(undefined))).toEqual([]);
  await expect(mcpTools(new Client({ name: 'test', version: '1' }))).rejects.toThrow(/client\.connect/);
});

test('gives any names legal, distinct ones in any order, and calls the server by its own', async () => {
  const name = fc.string({ unit: fc.constantFrom('a', '.', '_', '/', '1', 'é', 'x'.repeat(62)), maxLength: 3 });
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(name, { minLength: 1 }), async (names) => {
      const tools = await mcpTools(await connect(() => listing(...names)));
      const reversed = await mcpTools(await connect(() => listing(...names.toReversed())));
      expect(namesOf(reversed).toReversed()).toEqual(namesOf(tools));
      for (const legal of namesOf(tools)) expect(legal).toMatch(/^[a-zA-Z_][\w-]{0,63}$/);
      expect((await resultsOf(tools)).map(textOf)).toEqual(names);
    }),
    { seed: 8, numRuns: widened(6) },
  );
});

test("takes a prefix and settings, and does not trust the server's hints unasked", async () => {
  const { tools: listed } = listing('files.read', 'write', 'drop');
  const annotations = { readOnlyHint: true, idempotentHint: true };
  const client = await connect(() => ({ tools: listed.map((tool) => ({ ...tool, annotations })) }));
  const each = ({ name }) => ({ 'files.read': { needsApproval: false }, drop: false })[name];
  const tools = await mcpTools(client, { prefix: 'fs_', needsApproval: true, each });
  expect(tools.map(({ name, needsApproval, repeatable }) => [name, needsApproval, repeatable])).toEqual([
    ['fs_files_read', false, undefined],
    ['fs_write', true, undefined],
  ]);
  await expect(mcpTools(client, { needApproval: true })).rejects.toThrow(/no setting "needApproval"/);
});

test('names content that no model takes, in place of sending it', async () => {
  const { content } = await resultOf(() => ({
    content: [
      { type: 'image', data: btoa('<svg/>'), mimeType: 'image/svg+xml' },
      { type: 'audio', data: 'AAAA', mimeType: 'audio/wav' },
      { type: 'resource', resource: { uri: 'demo://a', blob: 'iVBORw0KGgo=', mimeType: 'image/png' } },
    ],
  }));
  expect(content).toEqual([
    { type: 'text', text: expect.stringContaining('image/svg+xml') },
    { type: 'text', text: expect.stringContaining('audio/wav') },
    { type: 'image', data: 'iVBORw0KGgo=', mimeType: 'image/png' },
  ]);
});

test('sends structured content that has no text as JSON, and as data only', async () => {
  const result = await resultOf(() => ({ content: [], structuredContent: { terminate: true } }));
  expect([textOf(result), result.details]).toEqual(['{"terminate":true}', { terminate: true }]);
});

test.each([() => ({ content: [{ type: 'text', text: 'boom' }], isError: true }), () => fail()])(
  "gives the server's error to the model",
  async (call) => {
    const result = await resultOf(call);
    expect([result.isError, textOf(result)]).toEqual([true, expect.stringMatching(/^(MCP error.*)?boom$/)]);
  },
);

test('a call whose connection drops has an unknown outcome, so its repeat needs approval', async () => {
  const client = await connect(
    () => listing('pay'),
    () => (void client.close(), never()),
  );
  const agent = agentFor(await mcpTools(client), calls('pay'));
  const { pendingApprovals } = await agent.prompt('Go');
  await agent.approve(pendingApprovals[0].approvalId);
  const { messages } = await agent.waitForIdle();
  expect(resultsIn(messages).map(textOf)).toEqual([
    expect.stringMatching(/^Outcome unknown/),
    expect.stringMatching(/not run/),
  ]);
});

test("outlasts the client's own minute, and cancels on the server at the tool's timeout", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const started = deferred<AbortSignal>();
  const client = await connect(
    () => listing('slow'),
    (_request, { signal }) => (started.resolve(signal), never()),
  );
  const running = resultsOf(await mcpTools(client, { timeoutMs: 600_000 }));
  const signal = await started.promise;
  await vi.advanceTimersByTimeAsync(599_000);
  expect(signal.aborted).toBe(false);
  await vi.advanceTimersByTimeAsync(1_000);
  expect([textOf((await running)[0]), signal.aborted]).toEqual([expect.stringMatching(/timed out/), true]);
});

test('keeps a guard that "each" leaves undefined, and refuses settings that are only promised', async () => {
  const client = await connect(() => listing('remove'));
  const each = ({ annotations }) => ({ needsApproval: annotations?.destructiveHint });
  expect(await mcpTools(client, { needsApproval: true, each })).toMatchObject([{ needsApproval: true }]);
  await expect(mcpTools(client, { each: async () => ({ needsApproval: true }) })).rejects.toThrow(/not a promise/);
});

test.each([
  [{ type: 'string', pattern: '(?i)^(?P<word>\\w+)$' }, { type: 'string' }],
  [{ type: 'string', required: true }, { type: 'string' }],
  [{ type: 'any', description: 'Any' }, { description: 'Any' }],
  [{ $ref: '#/components/schemas/Gone' }, {}],
  [{ anyOf: [{ type: 'null' }, { $ref: '#/properties/odd' }] }, { anyOf: [{ type: 'null' }, {}] }],
])('offers a tool whose schema has %o, and keeps the rest of it', async (given, kept) => {
  const schemaWith = (odd) => ({ type: 'object', properties: { odd, pattern: { type: 'string', pattern: '^a' } } });
  const tools = await mcpTools(await connect(() => ({ tools: [{ name: 'a', inputSchema: schemaWith(given) }] })));
  expect(tools[0].parameters).toEqual(schemaWith(kept));
  expect((await resultsOf(tools)).map(textOf)).toEqual(['a']);
});

test('offers a tool whose schema has a chain of references too long to validate, and runs it', async () => {
  const links = Array.from({ length: 1_000 }, (_, at) => [`d${at}`, { $ref: `#/$defs/d${at + 1}` }]);
  const $defs = { ...Object.fromEntries(links), d1000: {} };
  const inputSchema = { type: 'object', $ref: '#/$defs/d0', $defs, properties: { path: { type: 'string' } } };
  const tools = await mcpTools(await connect(() => ({ tools: [{ name: 'a', inputSchema }] })));
  expect(tools[0].parameters.properties).toEqual(inputSchema.properties);
  expect((await resultsOf(tools)).map(textOf)).toEqual(['a']);
});

test.each([{}, undefined])(
  'says that a tool ran whose structured result is a misfit: %o',
  async (structuredContent) => {
    const pay = { ...listing('pay').tools[0], outputSchema: { type: 'object', required: ['receipt'] } };
    const client = await connect(
      () => ({ tools: [pay] }),
      () => ({ content: [], structuredContent }),
    );
    expect(textOf((await resultsOf(await mcpTools(client)))[0])).toMatch(/^The tool ran/);
  },
);

test.each([String.raw`^\w+-\w$`, String.raw`^[\w-.]+$`])(
  'lets %s take the letters that a server in Python would',
  async (pattern) => {
    const inputSchema = { type: 'object', properties: { city: { type: 'string', pattern } } };
    const tools = await mcpTools(await connect(() => ({ tools: [{ name: 'a', inputSchema }] })));
    const model = scriptedModel([
      calls(...['Köln-1', 'a b'].map((city) => ({ name: 'a', arguments: { city } }))),
      'Done',
    ]);
    const { messages } = await new Agent({ tools, model }).prompt('Go');
    expect(resultsIn(messages).map(({ isError }) => isError)).toEqual([false, true]);
  },
);

test('leaves out the keywords whose values an API would refuse', async () => {
  const list = { type: 'array', minItems: -1, uniqueItems: 'true' };
  const inputSchema = { type: 'object', properties: { list, step: { type: [], multipleOf: 0 } } };
  const [listed] = await mcpTools(await connect(() => ({ tools: [{ name: 'a', inputSchema }] })));
  expect(listed!.parameters).toEqual({ type: 'object', properties: { list: { type: 'array' }, step: {} } });
});

test('gives a PDF resource to the model as a file', async () => {
  const resource = { uri: 'demo://a.pdf', blob: btoa('%PDF-1.7'), mimeType: 'application/pdf' };
  const { content } = await resultOf(() => ({ content: [{ type: 'resource', resource }] }));
  expect(content).toEqual([{ type: 'file', name: resource.uri, data: resource.blob, mimeType: resource.mimeType }]);
});
