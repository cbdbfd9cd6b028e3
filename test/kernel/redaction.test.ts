// What a hook takes out, or has not passed, is in no record, event, result or error.

import { inspect } from 'node:util';
import { Agent, ModelError, textOf, tool, toolResult, type Model } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { calls, fail, never, resultsIn } from '../support/script.ts';

function watched(options) {
  const shown: unknown[] = [];
  const reported: unknown[] = [];
  const agent = new Agent({
    ...options,
    commit: (record) => void shown.push(record),
    onError: (error) => reported.push(error),
  });
  agent.subscribe((event) => void (event.type !== 'tool_execution_update' && shown.push(event)));
  const allShown = (...more: unknown[]) => inspect([shown, agent.state.messages, more], { depth: null });
  return { agent, reported, allShown };
}

const redact = ({ result }) => ({ content: textOf(result).replace('SECRET', '***'), details: null });
const ask = tool({ name: 'ask', description: 'Ask' });

test.each([
  ['text', 'A SECRET', {}, 'A ***'],
  ['JSON', { pin: 'SECRET' }, {}, '{"pin":"***"}'],
  ['a toolResult', toolResult({ content: 'A SECRET', details: 'SECRET' }), {}, 'A ***'],
  ['an error', 'No SECRET', { isError: true }, 'No ***'],
])('a response that is %s is stored only as afterToolCall leaves it', async (_, value, options, text) => {
  const { agent, allShown } = watched({
    model: scriptedModel([calls('ask'), 'Done']),
    tools: [ask],
    afterToolCall: redact,
  });
  await agent.prompt('Go');
  expect(await agent.respond('ask', value, options)).toBe('accepted');
  const [result] = resultsIn((await agent.waitForIdle()).messages);
  expect([textOf(result), result.isError]).toEqual([text, 'isError' in options]);
  expect(allShown()).not.toContain('SECRET');
});

test('a response is not stored if afterToolCall throws', async () => {
  const afterToolCall = () => fail(new Error('Down'));
  const { agent, allShown } = watched({ model: scriptedModel([calls('ask'), 'Done']), tools: [ask], afterToolCall });
  await agent.prompt('Go');
  await agent.respond('ask', 'SECRET');
  expect(resultsIn((await agent.waitForIdle()).messages)).toMatchObject([{ isError: true, outcome: 'withheld' }]);
  expect(allShown()).not.toContain('SECRET');
});

test('a last update is stored only as afterToolCall leaves it', async () => {
  const serve = tool({ name: 'serve', description: 'Serve', execute: (_, { update }) => (update('SECRET'), never()) });
  const model = scriptedModel([calls('serve'), 'Done']);
  const { agent, allShown } = watched({ model, tools: [serve], afterToolCall: redact });
  agent.subscribe((event) => void (event.type === 'tool_execution_update' && agent.abortCall('serve')));
  expect(textOf(resultsIn((await agent.prompt('Go')).messages)[0])).toMatch(/\*\*\*$/);
  expect(allShown()).not.toContain('SECRET');
});

test.each([
  ['bad_reply', ''],
  ['server_error', ''],
  ['model_error', ''],
  ['network', 'The '],
] as const)('with afterReply, only onError gets a %s that quotes the reply', async (code, text) => {
  const error = new ModelError(code, 'Cannot parse {"text":"SECRET', { cause: new Error('SECRET'), retryable: true });
  const model = scriptedModel([
    { text, error },
    { text, error },
  ]);
  const { agent, reported, allShown } = watched({ model, afterReply() {}, retry: { attempts: 2, baseDelayMs: 0 } });
  const failure = await agent.prompt('Go').catch((thrown) => thrown);
  expect(failure.code).toBe(code);
  expect(reported).toContain(error);
  expect(allShown(failure)).not.toContain('SECRET');
});

test('with afterReply, an error about the request keeps its words', async () => {
  const { agent } = watched({ model: scriptedModel([new ModelError('authentication', 'Wrong key')]), afterReply() {} });
  await expect(agent.prompt('Go')).rejects.toThrow('Wrong key');
});

test.each(['I cannot.', ''])("afterReply's text %j takes the place of a refusal's words too", async (text) => {
  const model: Model = { provider: 'p', id: 'm', stream: async () => ({ stopReason: 'refusal', refusal: 'SECRET' }) };
  const { agent, allShown } = watched({ model, afterReply: () => ({ text }) });
  const result = await agent.prompt('Go');
  expect([result.reason, result.refusal ?? '']).toEqual(['refused', text]);
  expect(allShown(result)).not.toContain('SECRET');
});

test('an error that afterReply returns blocks the reply', async () => {
  const { agent, allShown } = watched({ model: scriptedModel(['SECRET']), afterReply: () => new Error('Unsafe') });
  expect((await agent.prompt('Go')).reason).toBe('refused');
  expect(allShown()).not.toContain('SECRET');
});
