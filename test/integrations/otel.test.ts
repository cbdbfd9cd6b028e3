import { context, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Agent, agentTool, ModelError } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { memoryStore, openConversation } from 'loopchart/durable';
import { traceAgent } from 'loopchart/otel';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test } from 'vitest';
import { calls, fail, heldTool, spyTool } from '../support/script.ts';

function traced(script, agentOptions = {}, options = {}) {
  const exporter = new InMemorySpanExporter();
  const processor = new SimpleSpanProcessor(exporter);
  let open = 0;
  const counter = { onStart: () => open++, onEnd: () => open--, forceFlush: async () => {}, shutdown: async () => {} };
  const tracer = new BasicTracerProvider({ spanProcessors: [processor, counter] }).getTracer('test');
  const errors = [];
  const agent = new Agent({ model: scriptedModel(script), onError: (error) => errors.push(error), ...agentOptions });
  const stop = traceAgent(agent, { tracer, name: 'main', ...options });
  onTestFinished(() => expect({ open, errors }).toEqual({ open: 0, errors: [] }));
  const spans = (name = '') => exporter.getFinishedSpans().filter((span) => span.name.startsWith(name));
  const pathOf = (span) => {
    const parent = spans().find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId);
    return parent ? `${pathOf(parent)} > ${span.name}` : span.name;
  };
  return { agent, tracer, stop, spans, paths: () => spans().map(pathOf) };
}

test('makes run, model and tool spans by the GenAI conventions', async () => {
  const usage = { input: 10, output: 2, cacheRead: 4, cacheWrite: 1 };
  const script = [
    { ...calls('read'), usage },
    { text: 'Done', usage },
  ];
  const { agent, spans, paths } = traced(script, { tools: [spyTool('read')] }, { conversationId: 'c1' });
  await agent.prompt('Go');
  const under = (name) => `invoke_agent main > ${name}`;
  expect(paths()).toEqual([...['chat scripted', 'execute_tool read', 'chat scripted'].map(under), 'invoke_agent main']);
  expect(spans().map(({ kind }) => SpanKind[kind])).toEqual(['CLIENT', 'INTERNAL', 'CLIENT', 'INTERNAL']);
  expect(spans().map(({ attributes }) => attributes)).toMatchObject([
    {
      'gen_ai.operation.name': 'chat',
      'gen_ai.provider.name': 'scripted',
      'gen_ai.request.model': 'scripted',
      'gen_ai.response.finish_reasons': ['tool_call'],
      'gen_ai.usage.cache_read.input_tokens': 4,
      'gen_ai.usage.cache_write.input_tokens': 1,
    },
    { 'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': 'read', 'gen_ai.tool.call.id': 'read' },
    { 'gen_ai.response.finish_reasons': ['stop'], 'gen_ai.conversation.id': 'c1' },
    { 'gen_ai.agent.name': 'main', 'gen_ai.usage.input_tokens': 20, 'loopchart.run.reason': 'completed' },
  ]);
});

test.each([false, true])('records content only when asked: %s', async (content) => {
  const script = [
    { thinking: 'SECRET1', text: 'SECRET2', ...calls({ name: 'read', arguments: { a: 'SECRET3' } }, 'bad') },
    new ModelError('quota', 'SECRET6'),
  ];
  const tools = [spyTool('read', { execute: () => 'SECRET4' }), spyTool('bad', { execute: () => fail('SECRET5') })];
  const { agent, spans } = traced(script, { tools, systemPrompt: 'SECRET7' }, { content });
  await agent.prompt('SECRET8').catch(() => {});
  const recorded = JSON.stringify(
    spans().map(({ name, attributes, events, status }) => [name, attributes, events, status]),
  );
  expect(new Set(recorded.match(/SECRET\d/g)).size).toBe(content ? 8 : 0);
});

test('gives each attempt a span, and names the cause of each failure', async () => {
  const script = [new ModelError('overloaded', 'Busy'), new ModelError('quota', 'None')];
  const { agent, spans } = traced(script, { retry: { baseDelayMs: 0 } });
  await agent.prompt('Go').catch(() => {});
  expect(spans().map(({ attributes, status }) => [attributes['error.type'], status.code])).toEqual(
    ['overloaded', 'quota', 'quota'].map((type) => [type, SpanStatusCode.ERROR]),
  );
});

test("puts a run under its caller's span, and a nested agent under its call", async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const helper = agentTool({ name: 'helper', description: '', model: scriptedModel(['Hi'], { id: 'small' }) });
  const { agent, tracer, paths } = traced([calls({ name: 'helper', arguments: { prompt: 'A' } }), 'Done'], {
    tools: [helper],
  });
  await tracer.startActiveSpan('GET', (span) => agent.prompt('Go').finally(() => span.end()));
  expect(paths()).toContain('GET > invoke_agent main > execute_tool helper > invoke_agent helper > chat small');
});

test('notes approvals on the span of their call', async () => {
  const { agent, spans } = traced([calls('pay'), 'Done'], {
    tools: [spyTool('pay', { needsApproval: true })],
    onApproval: () => false,
  });
  await agent.prompt('Go');
  expect(spans('execute_tool')[0].events).toMatchObject([
    { name: 'loopchart.approval_request' },
    { name: 'loopchart.approval_end', attributes: { 'loopchart.approval.approved': false } },
  ]);
});

test.each(['abort', 'stop'])('ends every span, nested ones too, on %s', async (how) => {
  const slow = heldTool('slow');
  const helper = agentTool({
    name: 'helper',
    description: '',
    model: scriptedModel([calls('slow'), 'Hi']),
    tools: [slow],
  });
  const script = [calls({ name: 'helper', arguments: { prompt: 'A' } }), 'Done'];
  const { agent, stop, spans } = traced(script, { tools: [helper], timeouts: { abortGraceMs: 0 } });
  const running = agent.prompt('Go');
  await slow.started;
  if (how === 'abort') agent.abort();
  else {
    stop();
    slow.finish();
  }
  await running;
  expect(spans()).toHaveLength(6);
});

test("nests a tool's own spans under its call, and a model's under its request", async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  async function work(name) {
    await Promise.resolve();
    tracer.startSpan(name).end();
  }
  const tools = ['a', 'b'].map((name) => spyTool(name, { execute: () => work(`query ${name}`) }));
  const { agent, tracer, paths } = traced([calls('a', 'b'), () => work('POST').then(() => 'Done')], { tools });
  await agent.prompt('Go');
  expect(paths().filter((path) => /query|POST/.test(path))).toEqual([
    'invoke_agent main > execute_tool a > query a',
    'invoke_agent main > execute_tool b > query b',
    'invoke_agent main > chat scripted > POST',
  ]);
});

test('gives a summary a span, with its model and tokens', async () => {
  const model = scriptedModel([{ text: 'Notes', usage: { input: 7 } }], { id: 'small' });
  const { agent, spans } = traced(['A', 'B'], compaction({ model, contextWindow: 100_000 }));
  await agent.prompt('One');
  await agent.prompt('Two');
  await agent.compact();
  expect(spans('chat small').map(({ attributes }) => attributes)).toMatchObject([
    { 'loopchart.compaction.reason': 'manual', 'gen_ai.usage.input_tokens': 7 },
  ]);
});

test('counts a request once, though two handles of its conversation are traced', async () => {
  const { tracer, spans } = traced([]);
  const options = { store: memoryStore(), id: 'c', model: scriptedModel(['A']), pollMs: 5 };
  const handles = [await openConversation(options), await openConversation(options)];
  for (const handle of handles) traceAgent(handle, { tracer });
  const heard = new Promise((resolve) =>
    handles[1].subscribe(({ type }) => void (type === 'agent_end' && resolve(type))),
  );
  await handles[0].prompt('Go');
  await heard;
  await Promise.all(handles.map((handle) => handle.close()));
  expect(spans('chat')).toHaveLength(1);
});
