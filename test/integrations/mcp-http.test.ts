// Both MCP clients, against a small server on HTTP that can misbehave.

import { once } from 'node:events';
import { createServer } from 'node:http';
import * as v2 from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Agent, textOf } from 'loopchart';
import { mcpTools } from 'loopchart/mcp';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { calls, deferred } from '../support/script.ts';

const INFO = { name: 'test', version: '1' };
const MODERN = '2026-07-28';
const WORK = { name: 'work', inputSchema: { type: 'object' } };
const DONE = { content: [{ type: 'text', text: 'Done' }] };

const CLIENTS = {
  'version 1': (url) => [new Client(INFO), new StreamableHTTPClientTransport(url)],
  'version 2': (url) => [new v2.Client(INFO), new v2.StreamableHTTPClientTransport(url)],
  'version 2 with no session': (url) => [
    new v2.Client(INFO, { versionNegotiation: { mode: 'auto' }, extensions: [new TasksClientExtension()] }),
    new v2.StreamableHTTPClientTransport(url),
  ],
};

/** A handler gives a result, or undefined once it has taken the response over. */
async function connect(make, handlers, tools: unknown[] = [WORK]) {
  const seen = [];
  const capabilities = { tools: {}, tasks: { requests: { tools: { call: {} } } } };
  const usual = {
    initialize: () => ({ protocolVersion: '2025-11-25', capabilities, serverInfo: INFO }),
    'server/discover': () => ({ supportedVersions: [MODERN], capabilities: { tools: {} } }),
    'tools/list': () => ({ tools, ttlMs: 0, cacheScope: 'private' }),
  };
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return void response.writeHead(405).end();
    const { id, method, params } = JSON.parse(Buffer.concat(await request.toArray()).toString());
    seen.push({ method, params, headers: request.headers });
    if (id === undefined) return void response.writeHead(202).end();
    const send = (message) => {
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`);
    };
    const progress = () =>
      send({ method: 'notifications/progress', params: { progressToken: params._meta.progressToken, progress: 1 } });
    const handler = handlers[method] ?? usual[method] ?? (() => ({}));
    const result = await handler({
      params,
      response,
      progress,
      fail: (error) => (send({ id, error }), void response.end()),
    });
    if (!result) return;
    send({
      id,
      result: { ...(request.headers['mcp-protocol-version'] === MODERN && { resultType: 'complete' }), ...result },
    });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const [client, transport] = make(new URL(`http://127.0.0.1:${(server.address() as any).port}`));
  await client.connect(transport);
  const die = () => server.close().closeAllConnections();
  onTestFinished(() => client.close().then(die));

  async function start(args = {}) {
    const agent = new Agent({
      tools: await mcpTools(client),
      model: scriptedModel([calls({ name: 'work', arguments: args }), 'Ok']),
    });
    const [update, end] = [deferred(), deferred()];
    agent.subscribe((event) => {
      if (event.type === 'tool_execution_update') update.resolve(event.update);
      if (event.type === 'tool_execution_end') end.resolve({ text: textOf(event.result), abandoned: event.abandoned });
    });
    void agent.prompt('Go');
    return { agent, update: update.promise, end: end.promise };
  }
  const sent = (method) =>
    vi.waitFor(() => seen.find((message) => message.method === method) ?? expect.fail(method), {
      interval: 1,
      timeout: 30_000,
    });
  return { client, start, sent, die, run: async (args?) => (await start(args)).end };
}

/** Lets the pings' pauses pass quickly, while sockets keep real time. */
function hurry() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const ticker = setInterval(() => vi.advanceTimersByTime(250), 1);
  onTestFinished(() => (clearInterval(ticker), void vi.useRealTimers()));
}

const UNKNOWN = { text: expect.stringMatching(/^Outcome unknown/), abandoned: true };

describe.each(Object.entries(CLIENTS))('%s', (name, make) => {
  const modern = name.includes('no session');

  test('keeps the other tools, and most of one that is out of order', async () => {
    // Under the protocol of 2026, the client itself refuses a list that lacks these, before anything else can read it.
    const required = modern && { description: '', inputSchema: { type: 'object' } };
    const odd = [
      {
        name: 'untyped',
        inputSchema: {
          ...required?.inputSchema,
          properties: { a: { type: 'int', anyOf: [], minimum: '1' }, b: 'string' },
        },
      },
      { name: 'bare', description: null, ...required },
      { ...WORK, name: 'output', outputSchema: { type: 'object', properties: { a: { $ref: '#/gone' } } } },
      ...(modern ? [] : [{ description: 'No name' }]),
    ];
    const { client, run } = await connect(make, { 'tools/call': () => DONE }, [...odd, WORK]);
    const tools = await mcpTools(client);
    expect(tools.map((tool) => tool.name)).toEqual(['untyped', 'bare', 'output', 'work']);
    expect(tools[0].parameters).toEqual({ type: 'object', properties: { a: {}, b: {} } });
    expect((await run()).text).toBe('Done');
  });

  test('reports progress, and tells the server of an abort', async () => {
    const closed = deferred();
    const handler = ({ progress, response }) => (progress(), void response.on('close', closed.resolve));
    const { start, sent } = await connect(make, { 'tools/call': handler });
    const { agent, update } = await start();
    expect(await update).toEqual({ progress: 1 });
    agent.abort();
    await (modern ? closed.promise : sent('notifications/cancelled'));
  });

  test.each([401, 404, 429])('takes HTTP %i as a refusal', async (status) => {
    const { run } = await connect(make, { 'tools/call': ({ response }) => void response.writeHead(status).end('No.') });
    expect(await run()).toEqual({ text: expect.stringContaining(`HTTP ${status}`), abandoned: false });
  });

  test.each([-32_602, -32_000])('takes the protocol error %i as a refusal', async (code) => {
    const { run } = await connect(make, { 'tools/call': ({ fail }) => fail({ code, message: 'No such order' }) });
    expect(await run()).toEqual({ text: `MCP error ${code}: No such order`, abandoned: false });
  });

  test("does not know the outcome after a gateway's 504", async () => {
    const { run } = await connect(make, { 'tools/call': ({ response }) => void response.writeHead(504).end() });
    expect(await run()).toEqual(UNKNOWN);
  });

  test("gives up a call whose stream breaks, though the server's address still answers", async () => {
    let answering;
    const { start } = await connect(make, {
      'tools/call': ({ progress, response }) => (progress(), void (answering = response)),
    });
    const { update, end } = await start();
    await update;
    answering.destroy();
    expect(await end).toEqual(UNKNOWN);
  });

  test('gives up a call whose server ends its stream and goes away', async () => {
    hurry();
    const handler = ({ progress, response }) => (progress(), void response.end(() => setImmediate(die)));
    const { run, die } = await connect(make, { 'tools/call': handler });
    expect(await run()).toEqual(UNKNOWN);
  });

  test('waits for a long call while its server limits or fumbles the pings', async () => {
    const enough = deferred();
    const statuses = [429, 429, 502, 401, 502, 500];
    let calling = false;
    const ping = ({ response }) => {
      if (!calling) return { supportedVersions: [MODERN], capabilities: { tools: {} } };
      response.writeHead(statuses.shift() ?? 429).end();
      if (statuses.length === 0) enough.resolve(DONE);
      return undefined;
    };
    const { run } = await connect(make, {
      'tools/call': () => ((calling = true), enough.promise),
      ping,
      'server/discover': ping,
    });
    hurry();
    expect((await run()).text).toBe('Done');
  });

  describe('with a task', () => {
    const times = { createdAt: '2030-01-01T00:00:00Z', lastUpdatedAt: '2030-01-01T00:00:00Z' };
    const task = { taskId: 't', status: 'working', pollInterval: 1, pollIntervalMs: 1, ...times };
    const withTask = (handlers) =>
      connect(
        make,
        {
          'tools/call': ({ params }) => (modern ? { resultType: 'task', ...task } : params.task && { task }),
          ...handlers,
        },
        [{ ...WORK, execution: { taskSupport: 'required' } }],
      );

    test('polls it to its result, past a refused poll', async () => {
      const polls = [
        () => task,
        ({ response }) => void response.writeHead(429).end(),
        () => ({ ...task, status: 'completed', result: DONE }),
      ];
      const { run } = await withTask({ 'tasks/get': (call) => polls.shift()(call), 'tasks/result': () => DONE });
      expect((await run()).text).toBe('Done');
    });

    test('says why it failed', async () => {
      const { run } = await withTask({
        'tasks/get': () => ({ ...task, status: 'failed', statusMessage: 'No stock' }),
        'tasks/result': ({ fail }) => fail({ code: -32_603, message: 'No result' }),
      });
      expect(await run()).toEqual({ text: 'The task failed. No stock', abandoned: false });
    });

    test('cancels it on an abort', async () => {
      const { start, sent } = await withTask({ 'tasks/get': () => task });
      const { agent, update } = await start();
      await update;
      agent.abort();
      expect((await sent('tasks/cancel')).params.taskId).toBe('t');
    });

    test('does not know its outcome once the server has forgotten it', async () => {
      const { run } = await withTask({ 'tasks/get': ({ response }) => void response.writeHead(404).end() });
      expect(await run()).toEqual(UNKNOWN);
    });
  });
});

test('copies a marked argument into its header', async () => {
  const inputSchema = { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } };
  const { run, sent } = await connect(CLIENTS['version 2 with no session'], { 'tools/call': () => DONE }, [
    { ...WORK, inputSchema },
  ]);
  expect((await run({ region: 'north' })).text).toBe('Done');
  expect((await sent('tools/call')).headers['mcp-param-region']).toBe('north');
});
