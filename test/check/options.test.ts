import { alwaysStops, canEnd, check, invariant, neverRuns, stopsWithin } from 'loopchart/check';
import { expect, test, vi } from 'vitest';
import { Budget } from '../../src/check/explore/budget.ts';
import { z } from 'zod';
import { callsOf, deploy, read } from './cast.ts';

const tools = [read, deploy];
const calls = callsOf(tools);

test.each([
  [{ calls: [...calls, { name: 'deploy', arguments: { env: 1 } }] }, 'deploy({"env":1}) fails its schema'],
  [{ calls: [...calls, { name: 'raed' }] }, '"calls" names "raed", which is no tool'],
  [{ calls: [...calls, { name: 'read', args: {} }] }, 'has no "args"'],
  [{ calls, properties: [neverRuns('delpoy')] }, 'names "delpoy", which is no tool. The tools are: read, deploy.'],
  [{ calls, properties: [alwaysStops] }, '"properties" must be an array of properties, such as alwaysStops()'],
  [{ calls, results: { raed: ['ok'] } }, '"results" names "raed"'],
  [{ calls, results: { read: 'ok' } }, 'results.read must be an array'],
  [{ calls, property: [] }, 'has no "property"'],
  [{ calls, bounds: { abort: 1 } }, '"bounds" has no "abort"'],
  [{ calls, bounds: { steering: Infinity } }, 'bounds.steering must be a whole number'],
  [{ calls, bounds: { replies: ['txet'] } }, 'bounds.replies must be a list of one or more of: text'],
  [{ calls, bounds: { tokens: [-1] } }, 'bounds.tokens must be a list of whole numbers of 0 or more'],
  [{ calls, bounds: { prompts: 0 } }, 'bounds.prompts must be a whole number of 1 or more'],
  [{ calls, events: [{ type: 'manager.agreed' }] }, '"events" are for a workflow'],
  [{ calls, userTexts: [''] }, '"userTexts" must be an array of strings that are not empty'],
  [{ calls, bounds: { tools: ['timeout'] } }, 'bounds.tools needs one of'],
  [{ calls, budget: { ms: 0 } }, 'budget.ms must be a number above 0'],
  [{ calls, output: z.object({ n: z.number() }) }, 'No example answer fits "output"'],
])('refuses what would make a verdict mean nothing: %j', (given, message) =>
  expect(check({ tools }, given)).rejects.toThrow(message),
);

test('refuses the options that an Agent would refuse', () =>
  expect(check({ limits: { turn: 5 } })).rejects.toThrow('There is no option "limits.turn"'));

test('refuses bounds that leave the model no reply', () =>
  expect(check({}, { bounds: { replies: ['calls'] } })).rejects.toThrow('leaves the model nothing to answer'));

test('refuses properties that cannot be meant', () => {
  expect(() => canEnd('done')).toThrow('one of: completed');
  expect(() => stopsWithin(0)).toThrow('a whole number above 0');
  expect(() => neverRuns(undefined)).toThrow('a tool, or its name');
  expect(() => invariant(() => true)).toThrow('a name and a function');
});

test('answers incomplete when there are too many batches to list', async () => {
  const report = await check({ tools }, { calls, bounds: { callsPerReply: 30 } });
  expect(report.properties[0]).toMatchObject({ verdict: 'incomplete', note: expect.stringContaining('batches') });
});

test.each([
  [undefined, true],
  [20_000, false],
])('with budget.ms %s, the time that other processes take is left out: %s', (ms, isLeftOut) => {
  const budget = new Budget({ ms });
  // The clock moves on, and the process neither works nor waits.
  const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 30_000);
  const { usedMs } = budget;
  clock.mockRestore();
  expect(usedMs < 20_000).toBe(isLeftOut);
});
