import { alwaysStops, approvedFirst } from 'loopchart/check';
import { compaction } from 'loopchart/compaction';
import { agentMachine } from 'loopchart/machines';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { createMachine } from 'xstate';
import { z } from 'zod';
import { callsOf, checkNarrowly, deploy, neverCalled, read, toolNamed, withoutExecute } from '../../check/cast.ts';

const unreached: string[][] = [];

async function expectToHold(options, bounds, more = {}) {
  const tools = options.tools ?? [read, deploy];
  const properties = [alwaysStops(), ...(tools.includes(deploy) ? [approvedFirst(deploy)] : [])];
  const report = await checkNarrowly({ ...options, tools }, properties, bounds, { chart: agentMachine, ...more });
  report.assertHolds();
  expect(report.violations).toEqual([]);
  unreached.push([...report.unreached]);
}

const QUEUE_MODES = ['one-at-a-time', 'all'];

test.each(['parallel', 'sequential'])(
  'the charts keep their rules in %s batches, whatever the user does',
  (toolExecution) =>
    expectToHold(
      { toolExecution },
      { callsPerReply: 2, tools: ['succeed', 'fail', 'terminate'], steering: 1, followUps: 1, stops: 1, aborts: 1 },
    ),
);

test.each(
  ['parallel', 'sequential'].flatMap((toolExecution) =>
    QUEUE_MODES.flatMap((steeringMode) =>
      QUEUE_MODES.map((followUpMode) => ({ toolExecution, steeringMode, followUpMode })),
    ),
  ),
)(
  'the charts keep their rules with $toolExecution tools, $steeringMode steering and $followUpMode follow-ups',
  (modes) => expectToHold({ ...modes, tools: [read] }, { steering: 2, followUps: 2 }),
);

test('the charts keep their rules for every kind of reply, with a fallback model and a typed answer', () =>
  expectToHold(
    {
      tools: [read],
      fallbackModel: scriptedModel([]),
      onOverflow: neverCalled,
      limits: { tokens: 5_000, repeatedCalls: 2 },
      shouldStopAfterTurn: ({ message }) => message.stopReason === 'length' && message.content.length > 1,
    },
    {
      replies: [
        'text',
        'calls',
        'unknownTool',
        'invalidArguments',
        'cut',
        'paused',
        'refusal',
        'unknownStop',
        'retryableError',
        'hardError',
        'overflow',
        'rejectedThinking',
        'tooManyCalls',
      ],
      tokens: [10, 5_000],
    },
    { output: z.object({ ok: z.boolean() }), texts: ['{"ok":true}'] },
  ));

test('the charts keep their rules when a provider refuses images', () =>
  expectToHold({ tools: [read] }, { replies: ['text', 'calls', 'rejectedMedia'], aborts: 1 }));

test('the charts keep their rules when input is taken back, the store fails and aborts repeat', () =>
  expectToHold({ tools: [read] }, { steering: 1, cancels: 1, storeFailures: 2, aborts: 2 }));

test('the charts keep their rules when calls time out, ask for approvals of their own or are lost', () =>
  expectToHold(
    { tools: [toolNamed('pay', { reconcile: neverCalled })], timeouts: { toolMs: 10, approvalMs: 10 } },
    { tools: ['succeed', 'timeout', 'ask', 'lost'], aborts: 1 },
  ));

test('the charts keep their rules when approvals time out, and slots are few', () =>
  expectToHold(
    { maxConcurrentTools: 1, onApproval: neverCalled, timeouts: { toolMs: 10, approvalMs: 10 } },
    { callsPerReply: 2, tools: ['succeed', 'timeout'], aborts: 1 },
  ));

test('no call starts twice, wherever a crash falls', () =>
  expectToHold({ tools: [deploy, toolNamed('pay', { reconcile: neverCalled })] }, { callsPerReply: 2, crashes: 1 }));

test('no call starts twice in two crashes, with input and an abort', () =>
  expectToHold({ tools: [toolNamed('fetch', { repeatable: true }), deploy] }, { crashes: 2, steering: 1, aborts: 1 }));

test('the charts keep their rules when summaries are written, fail or wait, and replies are blocked', () =>
  expectToHold(
    { tools: [], ...compaction(), afterReply: ({ message }) => ({ block: message.content.length > 1 }) },
    { replies: ['text', 'overflow'], aborts: 1 },
  ));

test('the charts keep their rules under a workflow that refuses, throws, ends and changes the model', () => {
  const workflow = createMachine({
    initial: 'open',
    states: {
      open: { meta: { tools: ['read'], model: scriptedModel([]) }, on: { 'result.read': 'over', close: 'over' } },
      over: { type: 'final' },
    },
  });
  return expectToHold(
    { tools: [read], workflow, fallbackModel: scriptedModel([]) },
    { replies: ['text', 'calls', 'retryableError'], prompts: 2, steering: 1, aborts: 1 },
    { events: [{ type: 'close' }] },
  );
});

test('the charts keep their rules when a person edits a call, aborts one, or gives its result', () => {
  const question = withoutExecute('question', { timeoutMs: 10 });
  return expectToHold(
    { tools: [deploy, question] },
    { tools: ['succeed', 'timeout', 'abort'], aborts: 1, crashes: 1 },
    { calls: [...callsOf([deploy, question]), { name: 'deploy', arguments: { path: 'b' } }] },
  );
});

test('the checks above have reached every state and every transition of the charts', () => {
  expect(unreached[0].length).toBeGreaterThan(0);
  expect(unreached[0].filter((name) => unreached.every((list) => list.includes(name)))).toEqual([
    // Only compact() starts such a run, and it is no part of a check.
    'run.starting: begun [onlyCompacts] -> compacting',
    'run.compacting: compacted [onlyCompacts] -> closing',
    // Only another process can store that a wait is over before this one has heard that it began.
    'tool.executing: call.expired -> refusing',
  ]);
});
