// The MCP reference server, over stdio. Only tools that stay on this machine are called.

import { createRequire } from 'node:module';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { Agent, textOf } from 'loopchart';
import { mcpTools } from 'loopchart/mcp';
import { scriptedModel } from 'loopchart/testing';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { WIRES } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';
import { calls, resultsIn, watch } from '../support/script.ts';

const program = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-everything/dist/index.js');
const transport = new StdioClientTransport({ command: process.execPath, args: [program, 'stdio'], stderr: 'ignore' });
const client = new Client({ name: 'test', version: '1' });
const send = vi.spyOn(transport, 'send');
const lastSent = (method) =>
  send.mock.calls.map(([message]) => message).findLast((message) => message.method === method);
let tools;

beforeAll(async () => {
  await client.connect(transport);
  tools = await mcpTools(client);
});
afterAll(() => client.close());

function start(name, args = {}) {
  const agent = new Agent({ model: scriptedModel([calls({ name, arguments: args }), 'Done']), tools });
  const events = watch(agent);
  return { agent, events, result: agent.prompt('Go').then(({ messages }) => resultsIn(messages)[0]) };
}

test.each(WIRES)('every tool can be offered over %s, and an image reaches the model', async (wire) => {
  const server = await testServer([
    { calls: [{ name: 'get-sum', arguments: { a: 2, b: 3 } }, { name: 'get-tiny-image' }] },
    'Done',
  ]);
  const { messages } = await new Agent({ model: server.model(wire), tools }).prompt('Go');
  const [sum, picture] = resultsIn(messages);
  expect(server.requests[0].body.tools).toHaveLength((await client.listTools()).tools.length);
  expect(textOf(sum)).toContain('is 5');
  expect(JSON.stringify(server.requests[1].body)).toContain(picture.content.find(({ type }) => type === 'image').data);
});

test('refuses bad arguments before the server sees them', async () => {
  const before = lastSent('tools/call');
  expect(await start('get-sum', { a: 'two' }).result).toMatchObject({ isError: true });
  expect(lastSent('tools/call')).toBe(before);
});

test("gives the server's own error to the model", async () => {
  const result = await start('get-resource-reference', { resourceId: -1 }).result;
  expect([result.isError, textOf(result)]).toEqual([true, expect.stringContaining('resourceId')]);
});

test('keeps structured content, resources and links', async () => {
  const structured = await start('get-structured-content', { location: 'Chicago' }).result;
  expect(structured.details).toEqual(JSON.parse(textOf(structured)));
  expect(textOf(await start('get-resource-reference').result)).toMatch(/Resource demo:\S+:\nResource 1/);
  expect(textOf(await start('get-resource-links', { count: 1 }).result)).toContain('Resource link: {"uri":"demo:');
});

test('reports progress, and cancels the request on an abort', async () => {
  const { agent, events, result } = start('trigger-long-running-operation', { duration: 2, steps: 100 });
  expect(await events.until('tool_execution_update')).toMatchObject({ update: { progress: 1, total: 100 } });
  agent.abort();
  expect(textOf(await result)).toMatch(/aborted/);
  expect(lastSent('notifications/cancelled').params.requestId).toBe(lastSent('tools/call').id);
});

test('runs a tool that exists only as a task', async () => {
  const result = await start('simulate-research-query', { topic: 'statecharts' }).result;
  expect([result.isError, textOf(result)]).toEqual([false, expect.stringContaining('statecharts')]);
});

test('cancels a task on an abort', async () => {
  const { agent, events, result } = start('simulate-research-query', { topic: 'statecharts' });
  await events.until('tool_execution_update');
  agent.abort();
  await result;
  expect(await client.experimental.tasks.getTask(lastSent('tasks/cancel').params.taskId)).toMatchObject({
    status: 'cancelled',
  });
});
