// Times each integration on one input and on one ten times larger. A ratio near 10 is linear growth.
// node bench/integrations.js [--no-build] [part of a case's name]

import { equal, ok } from 'node:assert';
import { parseArgs } from 'node:util';
import { prepare } from './setup.js';

const { values, positionals } = parseArgs({ options: { 'no-build': { type: 'boolean' } }, allowPositionals: true });
prepare({ build: !values['no-build'] });

const { Agent, agentTool, fromAgent, tool } = await import('loopchart');
const { fromAiSdk, toUIMessageStream } = await import('loopchart/ai-sdk');
const { compaction } = await import('loopchart/compaction');
const { mcpTools } = await import('loopchart/mcp');
const { traceAgent } = await import('loopchart/otel');
const { scriptedModel } = await import('loopchart/testing');
const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
const { InMemoryTransport } = await import('@modelcontextprotocol/sdk/inMemory.js');
const { Server } = await import('@modelcontextprotocol/sdk/server/index.js');
const { CallToolRequestSchema, ListToolsRequestSchema } = await import('@modelcontextprotocol/sdk/types.js');
const { BasicTracerProvider } = await import('@opentelemetry/sdk-trace-base');
const { createActor, toPromise } = await import('xstate');

const REPETITIONS = 5;
const PAGE = 'word '.repeat(400);
const limits = { turns: Infinity };
const list = (length, make) => Array.from({ length }, (_, index) => make(index));
const read = tool({ name: 'read', description: 'Read', execute: () => PAGE });
const batch = (size, name = () => 'read', args) =>
  scriptedModel([{ toolCalls: list(size, (index) => ({ name: name(index), arguments: args })) }, 'Done']);
const finish = async (agent, options) => equal((await agent.prompt('Go', options)).reason, 'completed');

async function finishCalls(agent, count) {
  const { messages } = await agent.prompt('Go');
  equal(messages.filter((message) => message.isError === false).length, count);
}

async function drain(stream) {
  let count = 0;
  for await (const _ of stream) count++;
  return count;
}

function aiSdkModel(parts) {
  const end = {
    type: 'finish',
    finishReason: { unified: 'stop', raw: 'stop' },
    usage: { inputTokens: {}, outputTokens: {} },
  };
  const doStream = async () => ({ stream: ReadableStream.from([...parts, end]) });
  return fromAiSdk({ specificationVersion: 'v4', provider: 'bench', modelId: 'bench', doStream });
}

const history = (size) => list(size, (index) => ({ role: index % 2 ? 'assistant' : 'user', content: PAGE }));

/** Each gives the smaller size, and the job. */
const CASES = {
  'no integration: calls in one batch': [
    100,
    (size) => finishCalls(new Agent({ model: batch(size), tools: [read] }), size),
  ],
  'no integration: agents': [
    50,
    (size) => Promise.all(list(size, () => finish(new Agent({ model: scriptedModel(['Done']) })))),
  ],
  'agentTool: children in one batch': [
    50,
    (size) => {
      const helper = agentTool({ name: 'helper', description: 'Help', model: scriptedModel(() => 'Hi') });
      return finishCalls(new Agent({ model: batch(size, () => 'helper', { prompt: 'Go' }), tools: [helper] }), size);
    },
  ],
  'output: items in the answer': [
    2_000,
    (size) => {
      const output = { type: 'array', items: { type: 'object', properties: { n: { type: 'number' } } } };
      return finish(new Agent({ model: scriptedModel([JSON.stringify(list(size, (n) => ({ n })))]) }), { output });
    },
  ],
  'compaction: turns in one run': [
    400,
    (size) => {
      const turn = (_, index) => (index < size ? { toolCalls: [{ name: 'read' }] } : 'Done');
      const hooks = compaction({ model: scriptedModel(() => 'Notes'), contextWindow: 32_000 });
      return finish(new Agent({ model: scriptedModel(turn), tools: [read], limits, ...hooks }));
    },
  ],
  'compaction: messages in one summary': [
    1_000,
    (size) => {
      const hooks = compaction({
        model: scriptedModel(() => 'Notes', { contextWindow: 32_000 }),
        contextWindow: 32_000,
      });
      return finish(new Agent({ model: scriptedModel(['Done']), messages: history(size), ...hooks }));
    },
  ],
  'mcpTools: tools listed and called': [
    100,
    async (size) => {
      const server = new Server({ name: 'bench', version: '1' }, { capabilities: { tools: {} } });
      server.setRequestHandler(ListToolsRequestSchema, ({ params: { cursor = '0' } = {} }) => ({
        tools: list(10, (index) => ({ name: `t.${Number(cursor) + index}`, inputSchema: { type: 'object' } })),
        nextCursor: Number(cursor) + 10 < size ? String(Number(cursor) + 10) : undefined,
      }));
      server.setRequestHandler(CallToolRequestSchema, () => ({ content: [{ type: 'text', text: PAGE }] }));
      const client = new Client({ name: 'bench', version: '1' });
      const [near, far] = InMemoryTransport.createLinkedPair();
      await Promise.all([server.connect(far), client.connect(near)]);
      await finishCalls(
        new Agent({ model: batch(size, (index) => `t_${index}`), tools: await mcpTools(client) }),
        size,
      );
      await client.close();
    },
  ],
  'fromAiSdk: deltas': [
    10_000,
    (size) =>
      finish(new Agent({ model: aiSdkModel(list(size, () => ({ type: 'text-delta', id: '0', delta: 'word ' }))) })),
  ],
  'fromAiSdk: messages in the request': [
    1_000,
    (size) => finish(new Agent({ model: aiSdkModel([]), messages: history(size) })),
  ],
  'toUIMessageStream: deltas, read after the run': [
    10_000,
    async (size) => {
      const agent = new Agent({ model: scriptedModel([{ text: list(size, () => 'word ') }]) });
      const stream = toUIMessageStream(agent);
      await finish(agent);
      ok((await drain(stream)) > size);
    },
  ],
  'toUIMessageStream: calls in one batch': [
    100,
    async (size) => {
      const agent = new Agent({ model: batch(size), tools: [read] });
      const [count] = await Promise.all([drain(toUIMessageStream(agent)), finishCalls(agent, size)]);
      ok(count > 2 * size);
    },
  ],
  'traceAgent: calls in one batch, with content': [
    100,
    (size) => {
      const agent = new Agent({ model: batch(size), tools: [read] });
      traceAgent(agent, { tracer: new BasicTracerProvider().getTracer('bench'), content: true });
      return finishCalls(agent, size);
    },
  ],
  'fromAgent: actors': [
    50,
    (size) => {
      const logic = fromAgent(() => new Agent({ model: scriptedModel(['Done']) }));
      return Promise.all(list(size, () => toPromise(createActor(logic, { input: { prompt: 'Go' } }).start())));
    },
  ],
  'agent.state: read after each delta': [
    10_000,
    (size) => {
      const agent = new Agent({ model: scriptedModel([{ text: list(size, () => 'word ') }]) });
      agent.onChange(() => agent.state);
      return finish(agent);
    },
  ],
};

async function medianMs(job, size) {
  const times = [];
  for (let repetition = 0; repetition < REPETITIONS; repetition++) {
    const start = performance.now();
    await job(size);
    times.push(performance.now() - start);
  }
  return times.toSorted((a, b) => a - b)[Math.floor(REPETITIONS / 2)];
}

console.log('| Case | Size | Time (ms) | At 10 times the size (ms) | Ratio |\n|---|--:|--:|--:|--:|');
for (const [name, [size, job]] of Object.entries(CASES)) {
  if (!name.includes(positionals[0] ?? '')) continue;
  // A round that is not counted, so that neither size is timed on cold code.
  await medianMs(job, size * 10);
  const large = await medianMs(job, size * 10);
  const small = await medianMs(job, size);
  console.log(
    `| ${name} | ${String(size)} | ${small.toFixed(1)} | ${large.toFixed(1)} | ${(large / small).toFixed(1)} |`,
  );
}
