// One run with no Agent, and the scripted model that users test with.

import { getEventListeners } from 'node:events';
import { runLoop, RunError } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { fakeClock, scripted, timed } from '../support/agent.ts';
import { calls, fail, label, lines, never, spyTool, unstamped } from '../support/script.ts';

const queuesOver = (lists) => ({ peek: (queue) => lists[queue], shift: (queue) => lists[queue].shift() });

test("gives an Agent's events and result, and leaves its history as it was", async () => {
  const script = [calls('a'), '{"n":1}'];
  const options = { tools: [spyTool('a')], messages: [{ role: 'user', content: 'Earlier' }] };
  const output = z.object({ n: z.number() });
  const labels: string[] = [];
  const onEvent = (event) => labels.push(label(event));
  const result = await runLoop('Go', { model: scriptedModel(script), ...options, output, onEvent });
  const { agent, seen } = scripted(script, options);
  expect(unstamped(result)).toEqual(unstamped(await agent.prompt('Go', { output })));
  expect(labels).toEqual(seen.events.map(label));
  expect(options.messages).toEqual([{ role: 'user', content: 'Earlier' }]);
});

test.each([
  [{}, 'Go S1 Ok S2 Ok F1 Ok F2 Ok'],
  [{ steeringMode: 'all', followUpMode: 'all' }, 'Go S1 S2 Ok F1 F2 Ok'],
])("rule 8: drains the caller's queues with %j", async (modes, order) => {
  const lists = { steering: ['S1', 'S2'], followUp: ['F1', 'F2'] };
  const { messages } = await runLoop('Go', { model: scriptedModel(() => 'Ok'), queues: queuesOver(lists), ...modes });
  expect(lines(messages).join(' ').replaceAll(/\w+: /g, '')).toBe(order);
  expect(lists).toEqual({ steering: [], followUp: [] });
});

test("rule 8: a limit takes nothing from the caller's queues", async () => {
  const lists = { steering: [], followUp: ['Later'] };
  const result = await runLoop('Go', { model: scriptedModel(['Ok']), queues: queuesOver(lists), limits: { turns: 1 } });
  expect([result.reason, lists.followUp]).toEqual(['limit', ['Later']]);
});

test.each(['peek', 'shift'])(
  'fault 43: ends with hook_error, and doubles no input, when queues.%s throws',
  async (name) => {
    const queues = { ...queuesOver({ steering: ['Now'], followUp: [] }), [name]: () => fail() };
    const error = await runLoop('Go', { model: scriptedModel(() => 'Ok'), queues, onError() {} }).catch(
      (thrown) => thrown,
    );
    expect(error).toMatchObject({ code: 'hook_error', message: expect.stringContaining(name) });
    expect(lines(error.result.messages).filter((text) => text === 'user: Now').length).toBeLessThan(2);
  },
);

test('rule 9: ends within the grace period when its signal fires, and lets go of the signal', async () => {
  fakeClock();
  const controller = new AbortController();
  const tools = [spyTool('a', { execute: () => (controller.abort(), never()) })];
  const run = runLoop('Go', { model: scriptedModel([calls('a')]), tools, signal: controller.signal });
  expect(await timed(run)).toMatchObject({ ms: 250, result: { reason: 'aborted' } });
  expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
});

test('rule 9: sends nothing if its signal has fired already', async () => {
  const result = await runLoop('Go', { model: scriptedModel([]), signal: AbortSignal.abort() });
  expect([result.reason, lines(result.messages)[0]]).toEqual(['aborted', 'user: Go']);
});

test('rule 11: survives a sink that throws', async () => {
  const errors: unknown[] = [];
  const options = { model: scriptedModel(['Ok']), onEvent: () => fail(), onError: (error) => errors.push(error) };
  expect((await runLoop('Go', options)).text).toBe('Ok');
  expect(errors).toContainEqual(new Error('boom'));
});

test('rule 12: rejects with a RunError', async () => {
  await expect(runLoop('Go', { model: scriptedModel([new Error('Down')]) })).rejects.toBeInstanceOf(RunError);
  const run = runLoop('Go', { model: scriptedModel(['Ok']), commit: () => fail() });
  await expect(run).rejects.toMatchObject({ code: 'commit_failed' });
});

test('rule 17: needs onApproval if a tool needs approval', async () => {
  const options = { model: scriptedModel([calls('a'), 'Ok']), tools: [spyTool('a', { needsApproval: () => true })] };
  await expect(runLoop('Go', options)).rejects.toThrow(/"a" needs approval.*onApproval/);
  expect(lines((await runLoop('Go', { ...options, onApproval: () => true })).messages)[2]).toBe('toolResult: a ran');
});

test('rules 17 and 18: refuses the repeat of an abandoned call when nobody can be asked', async () => {
  fakeClock();
  const a = spyTool('a', { timeoutMs: 10, execute: never });
  const { result } = await timed(runLoop('Go', { model: scriptedModel([calls('a'), calls('a'), 'Ok']), tools: [a] }));
  expect([result.text, a.runs.length]).toEqual(['Ok', 1]);
});

test.each([
  [undefined, /options must be an object|needs a model/],
  [{}, /needs a model/],
  [{ model: scriptedModel([]), maxTurns: 1 }, /no option "maxTurns"/],
])('refuses the options %o', async (options, message) => {
  await expect(runLoop('Go', options)).rejects.toThrow(message);
});

test.each([
  [[], /script has 0 replies/],
  [[{ content: 'Hi' }], /no field "content"/],
])('a scripted model says what is wrong with the script %j', async (script, message) => {
  await expect(runLoop('Go', { model: scriptedModel(script) })).rejects.toThrow(message);
});
