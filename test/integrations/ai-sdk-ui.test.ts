import {
  AbstractChat,
  createUIMessageStreamResponse,
  DefaultChatTransport,
  readUIMessageStream,
  validateUIMessages,
} from 'ai';
import fc from 'fast-check';
import { Agent, agentTool, ModelError, textOf } from 'loopchart';
import { answerApprovals, approvalsAnswered, toUIMessageStream } from 'loopchart/ai-sdk';
import { memoryStore, openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { calls, deferred, fail, heldTool, spyTool } from '../support/script.ts';

const brief = ({ parts }) =>
  parts
    .filter(({ type }) => type !== 'step-start')
    .map(({ type, state, text, output, errorText, parts: inner }) =>
      [type, state, text ?? output ?? errorText ?? inner?.[0].text].filter(Boolean).join(' '),
    );

async function read(stream) {
  let message;
  for await (message of readUIMessageStream({ stream, terminateOnError: true }));
  await validateUIMessages({ messages: [message] });
  return brief(message);
}

async function chunksOf(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

function streamOf(script, agentOptions = {}, options = {}) {
  const agent = new Agent({ model: scriptedModel(script), retry: { baseDelayMs: 0 }, ...agentOptions });
  const stream = toUIMessageStream(agent, options);
  agent.prompt('Go').catch(() => {});
  return { agent, stream };
}

test('has thinking, text, results and errors', async () => {
  const tools = [spyTool('read'), spyTool('bad', { execute: () => fail() })];
  const { stream } = streamOf([{ thinking: 'Hm', text: ['Let ', 'me'], ...calls('read', 'bad') }, 'Done'], { tools });
  expect(await read(stream)).toEqual([
    'reasoning done Hm',
    'text done Let me',
    'tool-read output-available read ran',
    'tool-bad output-error boom',
    'text done Done',
  ]);
});

test('can leave thinking out', async () => {
  expect(await read(streamOf([{ thinking: 'Hm', text: 'A' }], {}, { sendReasoning: false }).stream)).toEqual([
    'text done A',
  ]);
});

test('streams arguments and progress', async () => {
  const tools = [spyTool('read', { execute: (_args, { update }) => update({ done: 1 }) })];
  const chunks = await chunksOf(streamOf([calls('read'), 'Done'], { tools }).stream);
  expect(chunks).toContainEqual({ type: 'tool-input-delta', toolCallId: 'read', inputTextDelta: '{}' });
  expect(chunks).toContainEqual({
    type: 'tool-output-available',
    toolCallId: 'read',
    output: { done: 1 },
    preliminary: true,
  });
});

test('takes back a failed attempt, and keeps the steering before it', async () => {
  const busy = { text: 'Lost', ...calls('read'), error: new ModelError('overloaded', 'Busy') };
  const { agent, stream } = streamOf(['A', busy, 'B']);
  agent.followUp('More');
  expect(await read(stream)).toEqual(['text done A', 'steering-message More', 'text done B']);
});

test('does not echo the input that woke the agent', async () => {
  const agent = new Agent({ model: scriptedModel(['A']) });
  const stream = toUIMessageStream(agent);
  agent.steer('Go');
  expect(await read(stream)).toEqual(['text done A']);
});

test('is of the next run when it is made as one ends', async () => {
  const { agent } = streamOf(['A', 'B']);
  let next;
  agent.subscribe(({ type }) => void (type === 'agent_end' && (next ??= toUIMessageStream(agent))));
  await agent.waitForIdle();
  await agent.prompt('More');
  expect(await read(next)).toEqual(['text done B']);
});

test('gives calls that share an id a part each', async () => {
  const { stream } = streamOf([calls('read', 'read'), calls('read'), 'Done'], { tools: [spyTool('read')] });
  expect(await read(stream)).toEqual([...Array(3).fill('tool-read output-available read ran'), 'text done Done']);
});

test.each([
  [{ text: 'A', stopReason: 'length' }, {}, [{ type: 'finish', finishReason: 'length' }]],
  [new ModelError('quota', 'host.internal'), {}, [{ errorText: 'The run failed (quota).' }, { finishReason: 'error' }]],
  [new ModelError('quota', 'None'), { onError: ({ message }) => message }, [{ errorText: 'None' }, { type: 'finish' }]],
])('says how the run ended: %o', async (reply, options, ending) => {
  expect((await chunksOf(streamOf([reply], {}, options).stream)).slice(-ending.length)).toMatchObject(ending);
});

test('closes the text and drops half a call on an abort', async () => {
  const { agent, stream } = streamOf([{ text: 'Half', ...calls('read', 'more') }]);
  agent.subscribe(({ delta }) => delta?.type === 'toolArguments' && agent.abort());
  const [one, two] = stream.tee();
  expect(await read(one)).toEqual(['text done Half']);
  expect((await chunksOf(two)).at(-1)).toEqual({ type: 'abort' });
});

test('leaves the run going when it is cancelled', async () => {
  const slow = heldTool('slow');
  const { agent, stream } = streamOf([calls('slow'), 'Done'], { tools: [slow] });
  await slow.started;
  await stream.cancel();
  slow.finish();
  expect(await agent.waitForIdle()).toMatchObject({ text: 'Done' });
});

test('ends when its conversation is closed', async () => {
  const conversation = await openConversation({ store: memoryStore(), id: 'c', model: scriptedModel([]) });
  const chunks = chunksOf(toUIMessageStream(conversation));
  await conversation.close();
  expect((await chunks).at(-1)).toEqual({ type: 'abort' });
});

test('gives the same message wherever it joins the run', async () => {
  const reply = fc.record({
    thinking: fc.constantFrom('', 'Hm'),
    text: fc.array(fc.constantFrom('a', 'b'), { maxLength: 2 }),
    toolCalls: fc.array(fc.record({ name: fc.constantFrom('read', 'unknown') }), { minLength: 1, maxLength: 2 }),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(reply, { maxLength: 2 }), async (replies) => {
      const messages = [
        { role: 'user', content: 'Old' },
        { role: 'assistant', content: 'Old' },
      ];
      const { agent, stream } = streamOf([...replies, { text: ['x', 'y'] }], { tools: [spyTool('read')], messages });
      const joined = [toUIMessageStream(agent)];
      agent.subscribe(({ type }) => void (type !== 'agent_end' && joined.push(toUIMessageStream(agent))));
      const whole = await read(stream);
      for (const late of joined) expect(await read(late)).toEqual(whole);
    }),
    { seed: 8, numRuns: 6 },
  );
});

describe("the AI SDK's chat, over HTTP responses,", () => {
  function chatWith(source) {
    let idle = deferred();
    const called = [];
    async function fetch(_url, { body }) {
      const { messages } = JSON.parse(body);
      const agent = typeof source === 'function' ? await source() : source;
      const stream = toUIMessageStream(agent);
      if (messages.at(-1).role === 'user') void agent.prompt(messages.at(-1).parts[0].text);
      else await answerApprovals(agent, messages);
      return createUIMessageStreamResponse({ stream });
    }
    const state = {
      status: 'ready',
      messages: [],
      pushMessage: (message) => (state.messages = [...state.messages, message]),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: (value) => structuredClone(value),
    };
    const chat = new (class extends AbstractChat {})({
      state,
      transport: new DefaultChatTransport({ api: 'http://127.0.0.1:9', fetch }),
      sendAutomaticallyWhen: approvalsAnswered,
      onToolCall: ({ toolCall }) => void called.push(toolCall.toolCallId),
      onFinish: () => idle.resolve(),
    });
    const asked = () => chat.lastMessage.parts.filter((part) => part.state === 'approval-requested');
    async function answer(...decisions) {
      idle = deferred();
      for (const [at, { approval }] of asked().entries())
        await chat.addToolApprovalResponse({ id: approval.id, approved: decisions[at], reason: 'Because' });
      await idle.promise;
      expect(chat.error).toBeUndefined();
      await validateUIMessages({ messages: chat.messages });
    }
    return { chat, asked, answer, called };
  }

  test('answers the approvals of a batch, and goes on in the same message', async () => {
    const pay = spyTool('pay', { needsApproval: true, parameters: z.object({ cents: z.number().default(5) }) });
    const batch = { text: 'Paying', ...calls({ name: 'pay', id: 'a' }, { name: 'pay', id: 'b' }, 'read') };
    const agent = new Agent({ model: scriptedModel([batch, 'Done']), tools: [pay, spyTool('read')] });
    const { chat, asked, answer, called } = chatWith(agent);
    await chat.sendMessage({ text: 'Go' });
    expect([chat.status, asked().map(({ input }) => input)]).toEqual(['ready', [{ cents: 5 }, { cents: 5 }]]);
    await answer(true, false);
    expect(chat.messages).toHaveLength(2);
    expect(brief(chat.lastMessage)).toEqual([
      'text done Paying',
      'tool-pay output-available pay ran',
      'tool-pay output-denied',
      'tool-read output-available read ran',
      'text done Done',
    ]);
    expect(pay.runs).toHaveLength(1);
    expect(called).toEqual(['a', 'b', 'read']);
    expect(textOf(agent.state.messages[3])).toContain('Reason: Because');
  });

  test('answers the approvals of a sequential batch one after another', async () => {
    const tools = [spyTool('pay', { needsApproval: true })];
    const model = scriptedModel([calls({ name: 'pay', id: 'a' }, { name: 'pay', id: 'b' }), 'Done']);
    const { chat, answer } = chatWith(new Agent({ model, tools, toolExecution: 'sequential' }));
    await chat.sendMessage({ text: 'Go' });
    await answer(false);
    await answer(true);
    expect(brief(chat.lastMessage)).toEqual([
      'tool-pay output-denied',
      'tool-pay output-available pay ran',
      'text done Done',
    ]);
  });

  test('answers approvals of a conversation that is opened anew for each request', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const model = scriptedModel([calls({ name: 'pay', id: 'a' }, { name: 'pay', id: 'b' }), 'Done']);
    const store = memoryStore();
    let conversation;
    onTestFinished(() => conversation.close());
    async function reopen() {
      await conversation?.close();
      return (conversation = await openConversation({ store, id: 'c', model, tools: [pay] }));
    }
    const { chat, answer } = chatWith(reopen);
    await chat.sendMessage({ text: 'Go' });
    expect(await read(toUIMessageStream(await reopen(), { replay: true }))).toEqual(
      Array(2).fill('tool-pay approval-requested'),
    );
    await answer(true, false);
    expect(brief(chat.lastMessage)).toEqual([
      'tool-pay output-available pay ran',
      'tool-pay output-denied',
      'text done Done',
    ]);
  });

  test("shows a nested agent's call as what is to be approved, each time", async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const paying = (cents) => calls({ name: 'pay', arguments: { cents } });
    const helper = agentTool({
      name: 'helper',
      description: '',
      model: scriptedModel([paying(1), paying(2), 'Paid']),
      tools: [pay],
    });
    const model = scriptedModel([calls({ name: 'helper', arguments: { prompt: 'Pay' } }), 'Done']);
    const { chat, asked, answer } = chatWith(new Agent({ model, tools: [helper] }));
    await chat.sendMessage({ text: 'Go' });
    for (const cents of [1, 2]) {
      expect(asked()).toMatchObject([{ type: 'tool-pay', input: { cents } }]);
      await answer(cents === 2);
    }
    expect(pay.runs).toEqual([{ cents: 2 }]);
    expect(brief(chat.lastMessage)).toEqual([
      'tool-helper output-available Paid',
      'tool-pay output-denied',
      'tool-pay output-available Approved.',
      'text done Done',
    ]);
  });
});

test('replays a suspended run when asked, and ends', async () => {
  const { agent } = streamOf([{ text: 'A', ...calls('pay') }], { tools: [spyTool('pay', { needsApproval: true })] });
  await agent.waitForIdle();
  expect(await read(toUIMessageStream(agent, { replay: true }))).toEqual([
    'text done A',
    'tool-pay approval-requested',
  ]);
});

test('keeps the result of a running tool that is denied something under its own name', async () => {
  const execute = async (_, { requestApproval }) =>
    (await requestApproval({ toolName: 'shell', args: {} })).approved ? 'Both' : 'One';
  const { stream } = streamOf([calls('shell'), 'Done'], {
    tools: [spyTool('shell', { execute })],
    onApproval: () => false,
  });
  expect(await read(stream)).toEqual(['tool-shell output-available One', 'tool-shell output-denied', 'text done Done']);
});
