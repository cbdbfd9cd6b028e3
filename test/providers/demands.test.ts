// What servers demand of a request beyond their API's format.

import { Agent, toolResult, wrapModel, type ToolChoice } from 'loopchart';
import { fromAiSdk } from 'loopchart/ai-sdk';
import { compaction } from 'loopchart/compaction';
import { describe, expect, it } from 'vitest';
import { WIRES } from '../support/provider-server/index.ts';
import { PROVIDERS, refusal, startOn } from './every-provider.ts';
import { anyTool, call, failureOf, PNG, start } from './setup.ts';

/** The roles as a chat template counts them, which is without calls and their results. */
function rolesIn(body: string): string {
  const { messages, input, contents } = JSON.parse(body);
  const isTalk = (entry: any) =>
    !/"(tool_calls|tool_use|tool_result|function_call|functionCall|functionResponse)/.test(JSON.stringify(entry));
  const roles = (messages ?? input ?? contents)
    .filter(isTalk)
    .map(({ role }: any) => ({ user: 'u', assistant: 'a', model: 'a' })[role as string]);
  return roles.join('');
}

const said = (text: string) => ({ role: 'user', content: text });
const foreign = (content: object[], stopReason = 'stop') => ({
  role: 'assistant',
  content,
  stopReason,
  provider: 'other',
  model: 'other',
});
const RAGGED = [
  said('One'),
  said('Two'),
  foreign([{ type: 'text', text: 'Half' }], 'paused'),
  foreign([{ type: 'toolCall', id: 'c1', name: 'echo', arguments: {} }], 'toolUse'),
  { role: 'toolResult', toolCallId: 'c1', toolName: 'echo', content: [PNG], isError: true },
  said('Steering'),
  foreign([{ type: 'thinking', thinking: 'Only this' }]),
];

describe.each(PROVIDERS)('roles on %s', (provider) => {
  const template = (body: string) =>
    /^(ua)*u$/.test(rolesIn(body)) ? 'Done.' : refusal('Jinja Exception: Conversation roles must alternate', 500);

  it('alternate for a model whose template is known to want that', async () => {
    const { agent, bodies } = await startOn(provider, template, { id: 'google/gemma-3-27b', messages: RAGGED });
    expect([(await agent.prompt('Go')).text, bodies.length]).toEqual(['Done.', 1]);
    for (const text of ['One', 'Two', 'Half', 'Steering', 'Go', PNG.data]) expect(bodies[0]).toContain(text);
  });

  it('alternate for any other model once it has said so', async () => {
    const { agent, bodies } = await startOn(provider, template, { messages: RAGGED });
    expect([(await agent.prompt('Go')).text, (await agent.prompt('More')).text, bodies.length]).toEqual([
      'Done.',
      'Done.',
      3,
    ]);
  });
});

it('gives up on a refusal that keeping its rule does not mend', async () => {
  const { agent, server } = await start('chat', () => refusal('roles must alternate'));
  expect([(await failureOf(agent.prompt('Go'))).code, server.requests.length]).toEqual(['invalid_request', 2]);
});

it.each(['kimi-k2.5', 'deepseek-chat', 'gemini-3-pro', 'mistral-large'])(
  "%s gets what it wants on another model's calls, and on its own after a summary",
  async (id) => {
    let reads = 0;
    const script = ({ body }: any) =>
      body.tool_choice === 'none' || !body.tools
        ? 'Notes.'
        : reads++ < 8
          ? { thinking: 'More', calls: [call({}, undefined, 'read')] }
          : 'Read.';
    const tools = [anyTool('read', () => 'word '.repeat(1_000))];
    const modelOptions = { id, contextWindow: 8_000, request: { tool_choice: 'auto', parallel_tool_calls: false } };
    const { agent, server } = await start('chat', script, { tools, modelOptions, messages: RAGGED, ...compaction() });
    expect((await agent.prompt('Go')).text).toBe('Read.');
    const summary = server.requests.find(({ body }) => !body.tools)!.body;
    expect([summary.tool_choice, summary.parallel_tool_calls]).toEqual([undefined, undefined]);
  },
);

it("replaces Gemini's own signature once it has refused that", async () => {
  const signed = {
    index: 0,
    id: 'c1',
    function: { name: 'echo', arguments: '{}' },
    extra_content: { google: { thought_signature: 'stale' } },
  };
  const events = [{ choices: [{ delta: { tool_calls: [signed] }, finish_reason: 'tool_calls' }] }, 'data: [DONE]\n\n'];
  const { agent, server } = await start(
    'chat',
    [{ events }, refusal('Corrupted thought signature.'), 'Done.', 'Done.'],
    { modelOptions: { id: 'gemini-3-pro' } },
  );
  await agent.prompt('Go');
  await agent.prompt('More');
  const signatures = server.requests
    .slice(1)
    .map(({ body }) => body.messages[1].tool_calls[0].extra_content.google.thought_signature);
  expect(signatures).toEqual(['stale', 'skip_thought_signature_validator', 'skip_thought_signature_validator']);
});

it.each([
  [
    'chat',
    'thinking is enabled but reasoning_content is missing in assistant tool call message',
    '"reasoning_content":" "',
    true,
  ],
  ['chat', 'Function call is missing a thought_signature in functionCall parts.', 'skip_thought', true],
  ['chat', "'messages.1': property 'reasoning_content' is unsupported", 'Thought', false],
  ['chat', 'Unrecognized request argument supplied: stream_options', 'stream_options', false],
  ['anthropic', 'tools.0.custom.eager_input_streaming: Extra inputs are not permitted', 'eager_input', false],
  ['anthropic', 'cache_control: Extra inputs are not permitted', 'cache_control', false],
  [
    'responses',
    "reasoning.effort: 'max' is not supported with this model. Supported values are: 'low', and 'high'.",
    '"effort":"high"',
    true,
  ],
  ['chat', '`reasoning_effort` must be one of `low`, `medium`, or `high`', '"reasoning_effort":"high"', true],
  ['chat', 'level "max" not supported, valid levels: low, medium, high, xhigh', '"reasoning_effort":"xhigh"', true],
  [
    'chat',
    "{'loc': ('body', 'reasoning_effort'), 'msg': \"Input should be 'low', 'medium' or 'high'\", 'input': 'max'}",
    '"reasoning_effort":"high"',
    true,
  ],
  ['chat', 'Unrecognized request argument supplied: reasoning_effort', 'reasoning_effort', false],
  ['responses', 'Model grok-4 does not support parameter reasoningEffort.', '"effort"', false],
  ['responses', 'Your organization must be verified to generate reasoning summaries.', '"summary":"auto"', false],
  ['responses', 'Encrypted content is not supported with this model.', 'reasoning.encrypted_content', false],
  ['chat', 'user or tool message(s) should alternate with assistant message(s).', 'I have the tool results.', true],
] as const)('on %s, learns from "%s"', async (wire, message, part, wanted) => {
  const script = [{ thinking: 'Thought', calls: [call()] }, refusal(message), 'Done.'];
  const { agent, server } = await start(wire, script, { messages: RAGGED, thinkingLevel: 'max' });
  await agent.prompt('Go');
  expect(server.requests.slice(1).map(({ body }) => JSON.stringify(body).includes(part))).toEqual([!wanted, wanted]);
});

/** What an AI SDK model of this id is asked. */
async function aiSdkCall(modelId: string, options: any, toolChoice?: ToolChoice, settings = {}) {
  let seen: any;
  const doStream = (given: object) => ((seen = given), Promise.reject(new Error('Seen.')));
  const source = { specificationVersion: 'v4', provider: 'test', modelId, doStream } as never;
  const model = wrapModel(fromAiSdk(source, settings), (request, next) => next({ ...request, toolChoice }));
  await failureOf(new Agent({ model, ...options }).prompt('Go'));
  return seen;
}

it("gives an AI SDK model reasoning or a signature on another model's calls, if it wants them", async () => {
  const replyFor = async (id: string) =>
    (await aiSdkCall(id, { messages: RAGGED })).prompt.find(({ content }: any) => content.at(-1).type === 'tool-call')
      .content;
  expect(await replyFor('kimi-k2.5')).toMatchObject([{ type: 'reasoning', text: ' ' }, {}]);
  expect(await replyFor('gemini-3-pro')).toMatchObject([
    { providerOptions: { google: { thoughtSignature: 'skip_thought_signature_validator' } } },
  ]);
  expect(await replyFor('other-model')).toEqual([{ type: 'tool-call', toolCallId: 'c1', toolName: 'echo', input: {} }]);
});

it.each([
  ['o3', 'off', 'low'],
  ['o4-mini', 'max', 'high'],
  ['gpt-5-mini', 'off', 'minimal'],
  ['gpt-5-2025-08-07', 'xhigh', 'high'],
  ['gpt-5-pro', 'low', 'high'],
  ['gpt-5.1', 'minimal', 'low'],
  ['gpt-5.1-codex-max', 'max', 'xhigh'],
  ['openai/gpt-5.5', 'max', 'xhigh'],
  ['gpt-5.5', 'off', 'none'],
  ['gpt-5.5-pro', 'off', 'medium'],
  ['gpt-5.6-sol', 'max', 'max'],
  ['gpt-5.1-codex-mini', 'low', 'medium'],
  ['gpt-4.1', 'high', undefined],
  ['qwen3', 'xhigh', 'xhigh'],
])('asks %s for the level %s as the effort %s', async (id, thinkingLevel, effort) => {
  for (const wire of ['responses', 'chat'] as const) {
    const { agent, body } = await start(wire, ['Hi.'], { modelOptions: { id }, thinkingLevel });
    await agent.prompt('Go');
    expect(body().reasoning?.effort ?? body().reasoning_effort).toBe(effort);
  }
  expect((await aiSdkCall(id, { thinkingLevel })).reasoning).toBe(effort);
});

it('keeps its effort when another field is refused beside it', async () => {
  const script = [refusal('temperature is not supported with reasoning_effort above none'), 'Done.'];
  const { agent, body } = await start('chat', script, { thinkingLevel: 'high' });
  expect((await failureOf(agent.prompt('Go'))).code).toBe('invalid_request');
  await agent.prompt('Again');
  expect(body().reasoning_effort).toBe('high');
});

describe('a choice of tool', () => {
  const CHOICES: ToolChoice[] = ['auto', 'none', 'required', { name: 'echo' }];
  const SPELLINGS = {
    anthropic: [{ type: 'auto' }, { type: 'none' }, { type: 'any' }, { type: 'tool', name: 'echo' }],
    responses: ['auto', 'none', 'required', { type: 'function', name: 'echo' }],
    chat: ['auto', 'none', 'required', { type: 'function', function: { name: 'echo' } }],
  };

  async function bodyFor(wire: (typeof WIRES)[number], toolChoice: ToolChoice, options: object) {
    const { agent, settings, body } = await start(wire, ['Hi.'], options);
    agent.configure({ model: wrapModel(settings.model, (request, next) => next({ ...request, toolChoice })) });
    await agent.prompt('Go');
    return body();
  }

  it.each(WIRES)("is spelt for %s, and outranks the model's own", async (wire) => {
    const modelOptions = { request: { tool_choice: SPELLINGS[wire][2] } };
    for (const [at, choice] of CHOICES.entries())
      expect((await bodyFor(wire, choice, { modelOptions })).tool_choice).toEqual(SPELLINGS[wire][at]);
  });

  it('is spelt for the AI SDK, and is left out with no tools', async () => {
    const tools = [anyTool('echo', () => '')];
    const usual = { toolChoice: { type: 'required' } };
    const seen = await Promise.all([...CHOICES, undefined].map((choice) => aiSdkCall('m', { tools }, choice, usual)));
    expect(seen.map(({ toolChoice }) => Object.values(toolChoice).join())).toEqual([
      'auto',
      'none',
      'required',
      'tool,echo',
      'required',
    ]);
    expect((await aiSdkCall('m', {}, undefined, usual)).toolChoice).toBeUndefined();
    expect((await aiSdkCall('claude-haiku-4-5', { tools, thinkingLevel: 'high' }, 'required')).reasoning).toBe('none');
  });

  it.each([
    ['anthropic', 'claude-haiku-4-5', 'required', 'disabled', undefined],
    ['anthropic', 'claude-opus-4-6', 'required', 'disabled', undefined],
    ['anthropic', 'claude-haiku-4-5', 'none', 'enabled', undefined],
    ['anthropic', 'claude-fable-5', 'required', 'adaptive', undefined],
    ['chat', 'kimi-k2.5', 'required', 'disabled', undefined],
    ['chat', 'deepseek-chat', 'required', 'disabled', undefined],
    ['chat', 'anthropic/claude-sonnet-4.5', 'required', undefined, undefined],
    ['chat', 'gpt-5.1', 'required', undefined, 'high'],
  ] as const)('on %s with %s, as %s, leaves thinking %s', async (wire, id, choice, thinking, effort) => {
    const body = await bodyFor(wire, choice, { modelOptions: { id }, thinkingLevel: 'high' });
    expect([body.thinking?.type, body.reasoning_effort]).toEqual([thinking, effort]);
  });

  it('is asked for in words where the model cannot be forced', async () => {
    const body = await bodyFor('anthropic', { name: 'echo' }, { modelOptions: { id: 'claude-sonnet-5-6' } });
    expect([body.tool_choice, body.messages.at(-1).content[0].text]).toEqual([
      { type: 'auto' },
      'In this reply, you must call the tool "echo".',
    ]);
  });
});

describe.each(['anthropic', 'chat'] as const)("Claude's cache on %s", (wire) => {
  const markedIn = ({ system = [], messages }: any): number[] =>
    [...system, ...messages].flatMap((entry, at) => (JSON.stringify(entry).includes('cache_control') ? at : []));
  const options = { modelOptions: { id: 'anthropic/claude-sonnet-4.5' }, systemPrompt: 'Be brief.' };

  it('is marked on the system prompt and on the last block, which moves on', async () => {
    const tools = [anyTool('shot', () => toolResult({ content: 'Taken' }))];
    const { agent, server } = await start(wire, [{ calls: [call({}, 'a', 'shot')] }, 'Done.'], { ...options, tools });
    await agent.prompt('Go');
    expect(server.requests.map(({ body }) => markedIn(body))).toEqual([
      [0, 1],
      [0, 3],
    ]);
  });

  it("stays marked at the last request's end too, after a batch that would hide it", async () => {
    const { agent, body } = await start(wire, [{ calls: Array(12).fill(call()) }, 'Done.'], options);
    await agent.prompt('Go');
    expect(markedIn(body())).toEqual([0, 1, wire === 'chat' ? 14 : 3]);
  });

  it('is not marked when turned off', async () => {
    const { agent, body } = await start(wire, ['Done.'], {
      ...options,
      modelOptions: { ...options.modelOptions, cache: false },
    });
    await agent.prompt('Go');
    expect(markedIn(body())).toEqual([]);
  });
});
