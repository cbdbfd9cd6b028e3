// Replies and refusals as real servers send them.

import fc from 'fast-check';
import { textOf } from 'loopchart';
import { describe, expect, it } from 'vitest';
import { eventsOf, WIRES, type Wire } from '../support/provider-server/index.ts';
import { PROVIDERS, refusal, startOn } from './every-provider.ts';
import { anyTool, call, failureOf, start } from './setup.ts';

const ONCE = { retry: { attempts: 1 } };
const wordsOf = ({ content }: any) => content.map((block: any) => `${block.type} ${block.text ?? block.thinking}`);

const REFUSALS: [code: string, status: number, message: string, fields?: object][] = [
  ['context_overflow', 400, 'Invalid request: Your request exceeded model token limit: 4096'],
  ['context_overflow', 500, 'litellm.ContextWindowExceededError: too many'],
  ['context_overflow', 400, "The input (5000 tokens) is longer than the model's context length (4096 tokens)."],
  ['context_overflow', 400, "You passed 5000 input tokens. However, the model's context length is only 4096 tokens."],
  ['context_overflow', 400, 'The decoder prompt (length 5000) is longer than the maximum model length of 4096.'],
  ['context_overflow', 500, 'Context size has been exceeded.'],
  ['context_overflow', 400, 'Range of input length should be [1, 30720]'],
  ['quota', 429, 'Insufficient balance or no resource package. Please recharge.', { code: '1113' }],
  ['quota', 429, 'Your account is suspended', { type: 'exceeded_current_quota_error' }],
  ['quota', 429, 'Your team has either used all available credits or reached its monthly spending limit.'],
  ['quota', 429, 'Your prepayment credits are depleted.', { status: 'RESOURCE_EXHAUSTED' }],
  ['quota', 429, 'You exceeded your current quota, please check your plan and billing details.'],
  ['quota', 400, 'Budget has been exceeded! Current cost: 11, Max budget: 10'],
  ['quota', 400, 'Access denied', { code: 'Arrearage' }],
  ['quota', 403, '账户余额不足'],
  [
    'rate_limit',
    429,
    'You exceeded your current quota, please check your plan and billing details.',
    { status: 'RESOURCE_EXHAUSTED' },
  ],
  ['rate_limit', 429, 'Rate limit reached. Upgrade at https://console.example/settings/billing'],
  ['content_filter', 400, 'The response was filtered', { code: 'content_filter' }],
  ['content_filter', 400, 'Input data may contain inappropriate content.'],
  ['content_filter', 400, 'Content Exists Risk'],
  ['content_filter', 400, 'Invalid prompt: your prompt was flagged as potentially violating our usage policy.'],
  ['content_filter', 403, 'Your input was flagged for "violence"'],
];

const WAITS: [ms: number | undefined, body: unknown][] = [
  [27_000, [{ error: { code: 429, message: 'Over.', details: [{ retryDelay: '27s' }] } }]],
  [62_500, { error: { message: 'Rate limit reached. Please try again in 1m2.5s. Need more?' } }],
  [250, { error: { message: 'Please try again in 250ms.' } }],
  [6_000, { error: { message: 'Please retry after 6 seconds.' } }],
  [3_000, { error: { message: 'Slow down.', retry_after: 3 } }],
  [undefined, { error: { message: 'Try again later, with 5 shorter messages.' } }],
];

describe.each(PROVIDERS)('from %s', (provider) => {
  it("a refusal is known by any vendor's words, and a wait by the body", async () => {
    let reply: any;
    const { agent } = await startOn(provider, () => reply, ONCE);
    for (const [code, status, message, fields] of REFUSALS) {
      reply = refusal(message, status, fields);
      expect((await failureOf(agent.prompt('Go'))).code, message).toBe(code);
    }
    for (const [ms, body] of WAITS) {
      reply = { status: 429, body: JSON.stringify(body) };
      expect((await failureOf(agent.prompt('Go'))).cause.retryAfterMs, reply.body).toBe(ms);
    }
  });

  it('an empty reply that had no room is an overflow, and one that ran out of tokens is not', async () => {
    const replies = [0, 5].map((output) => ({ stop: 'length', usage: { input: 4_096, output } }));
    const { agent } = await startOn(provider, (_, at) => replies[at]!);
    expect((await failureOf(agent.prompt('Go'))).code).toBe('context_overflow');
    expect((await agent.prompt('Go')).reason).toBe('truncated');
  });

  it('a think block that opens the text is thinking, wherever the pieces part', async () => {
    let text: string[];
    const { agent, events } = await startOn(provider, () => ({ text }));
    const texts = fc.constantFrom<[string, string[]]>(
      ['\n<think>\n1 < 2 </b></think>\n\nYes <think>', ['thinking 1 < 2 </b>', 'text Yes <think>']],
      ['<think>Never closed </thi', ['thinking Never closed </thi']],
      ['So <think>no</think>', ['text So <think>no</think>']],
      [' <thin> ice', ['text  <thin> ice']],
      ['<thi', ['text <thi']],
    );
    const property = fc.asyncProperty(texts, fc.integer({ min: 1, max: 12 }), async ([whole, blocks], size) => {
      text = whole.match(new RegExp(`[^]{1,${size}}`, 'g'))!;
      agent.reset();
      events.length = 0;
      const reply = (await agent.prompt('Go')).messages.at(-1)!;
      expect(wordsOf(reply)).toEqual(blocks);
      const deltas = events.flatMap((event: any) => (event.delta?.type === 'text' ? event.delta.text : []));
      expect(deltas.join('')).toBe(textOf(reply));
    });
    await fc.assert(property, { seed: 14, numRuns: 20 });
  });

  it('a call is announced before its arguments, under its final id and its trimmed name', async () => {
    const calls = [call({ n: 1 }, 'same', ' echo\n'), call({ n: 2 }, 'same')];
    const tools = [anyTool('echo', () => 'ok')];
    const {
      agent,
      events,
      eventsOf: named,
    } = await startOn(provider, (_, at) => (at ? 'Done.' : { calls }), { tools });
    await agent.prompt('Go');
    const idsAndNames = (type: string) => named(type).map(({ toolCallId, toolName }) => [toolCallId, toolName]);
    expect(idsAndNames('tool_call_start')).toEqual(idsAndNames('tool_execution_start'));
    expect(named('tool_execution_end').map(({ isError }) => isError)).toEqual([false, false]);
    for (const start of named('tool_call_start'))
      expect(events.indexOf(start)).toBeLessThan(events.findIndex((event: any) => event.delta?.index === start.index));
  });
});

it('gives a think block back in its tags, to the model that wrote it', async () => {
  const { agent, body } = await start('chat', [{ text: '<think>Hm</think>Yes', calls: [call()] }, 'Done.']);
  await agent.prompt('Go');
  expect(body().messages[1].content).toBe('<think>\nHm</think>\n\nYes');
});

const WHOLE: Record<Wire, object> = {
  anthropic: {
    content: [
      { type: 'text', text: 'Hi' },
      ...[1, 2].map((n) => ({ type: 'tool_use', id: `c${n}`, name: 'echo', input: { n } })),
    ],
    stop_reason: 'tool_use',
    usage: { input_tokens: 10, output_tokens: 5 },
  },
  responses: eventsOf('responses', { text: 'Hi', calls: [call({ n: 1 }), call({ n: 2 })] }).at(-1).response,
  chat: {
    choices: [
      {
        finish_reason: 'tool_calls',
        message: {
          content: 'Hi',
          tool_calls: [1, 2].map((n) => ({ index: 0, function: { name: 'echo', arguments: `{"n":${n}}` } })),
        },
      },
    ],
    usage: { prompt_tokens: 10, completion_tokens: 5 },
  },
};

describe.each(WIRES)('on the %s wire', (wire) => {
  it('a whole JSON answer is used, once', async () => {
    const body = `\ufeff\n${JSON.stringify(WHOLE[wire], null, 2)}`;
    const { agent, ran, server } = await start(wire, [{ status: 200, body }, 'Done.']);
    const { messages } = await agent.prompt('Go');
    expect([textOf(messages[1]), ran, server.requests.length]).toEqual(['Hi', [{ n: 1 }, { n: 2 }], 2]);
    expect(messages[1]).toMatchObject({ usage: { input: 10, output: 5 } });
  });

  it('the finish reason of an empty reply can be an overflow', async () => {
    const { agent } = await start(wire, [{ stop: 'model_context_window_exceeded' }]);
    expect((await failureOf(agent.prompt('Go'))).code).toBe('context_overflow');
  });
});
