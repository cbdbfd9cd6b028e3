// Guards the workflows that are running when a new version is deployed. If a change to the charts or to the workflow
// fails this, they start again from their logs, and the tools that they have running get an unknown outcome. Where that
// is meant, say so in the release notes, and record the history again:
//
//   RECORD=1 .ci/with-services npm run test:integration -- temporal-replay

import { readFileSync, writeFileSync } from 'node:fs';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { Worker } from '@temporalio/worker';
import { ModelError } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { calls, heldTool, never, spyTool, watch } from '../support/script.ts';
import { historiesOf, start, work, workflowBundle } from './temporal/services.ts';

const fixture = new URL('temporal/fixtures/history.json', import.meta.url);
const replay = (history) => Worker.runReplayHistory({ workflowBundle }, history, 'loopchart:recorded');

/** Three runs that between them use every kind of effect that reaches Temporal. */
async function record() {
  const [lost, held] = [heldTool('lost'), heldTool('held')];
  const options = {
    model: scriptedModel([
      new ModelError('overloaded', 'Overloaded'),
      calls('a', 'pay', 'missing', 'pay'),
      calls('slow', 'asks'),
      'Not JSON',
      '{"done":true}',
      calls('lost'),
      'Woken',
      calls('held'),
    ]),
    tools: [
      spyTool('a'),
      spyTool('pay', { needsApproval: true }),
      spyTool('slow', { execute: never, timeoutMs: 10, repeatable: true, executionMode: 'sequential' }),
      spyTool('asks', { execute: (_, { requestApproval }) => requestApproval({ toolName: 'inner', args: {} }) }),
      lost,
      held,
    ],
    retry: { baseDelayMs: 10 },
    timeouts: { approvalMs: 5_000 },
  };
  const { id, agent, worker } = await start(options);
  const seen = watch(agent);
  const [first] = (await agent.prompt('Go', { output: z.object({ done: z.boolean() }) })).pendingApprovals;
  await agent.steer('Meanwhile').accepted;
  await agent.approve(first.approvalId);
  await seen.until('approval_request inner');
  await agent.approve((await agent.waitForIdle()).pendingApprovals[0].approvalId);
  expect((await agent.waitForIdle()).output).toEqual({ done: true });

  agent.followUp('Wake up');
  await lost.started;
  await worker.close();
  await work(id, options);
  expect((await agent.waitForIdle()).text).toBe('Woken');

  const run = agent.prompt('Hold on');
  await held.started;
  await agent.abort();
  expect((await run).reason).toBe('aborted');
  await agent.chartState();
  return (await historiesOf(id))[0];
}

/** Takes out what names the machine, its processes and its files. */
function anonymous(key, value) {
  if (key === 'stackTrace') return undefined;
  if (key === 'identity' || key === 'workerIdentity') return 'recorded';
  return key === 'taskQueue' ? { name: 'loopchart' } : value;
}

test('a history that is made now replays', async () => {
  const history = JSON.parse(historyToJSON(await record()), anonymous);
  await expect(replay(history)).resolves.toBeUndefined();
  const lines = history.events.map((event) => JSON.stringify(event));
  if (process.env.RECORD) writeFileSync(fixture, `{"events":[\n${lines.join(',\n')}\n]}\n`);
});

test('the recorded history replays', async () => {
  await expect(replay(JSON.parse(readFileSync(fixture, 'utf8')))).resolves.toBeUndefined();
});

test('the recorded history does not replay on charts that take another path', async () => {
  const code = workflowBundle.code.replace(/type: .endTurn./, "type: 'checkOutput'");
  expect(code).not.toBe(workflowBundle.code);
  const history = JSON.parse(readFileSync(fixture, 'utf8'));
  await expect(Worker.runReplayHistory({ workflowBundle: { code } }, history)).rejects.toMatchObject({
    name: 'DeterminismViolationError',
  });
});

test('a suspended run outlives a version that cannot replay its workflow', async () => {
  const code = workflowBundle.code.replace(/await (\S+)\.load\(id\)/, '(await $1.read(id, 0), await $1.load(id))');
  expect(code).not.toBe(workflowBundle.code);
  const pay = spyTool('pay', { needsApproval: true });
  const options = { model: scriptedModel([calls('pay'), 'Paid']), tools: [pay] };
  const { id, agent, worker } = await start({ ...options, temporal: { workflowBundle: { code } } });
  const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
  await worker.close();
  await work(id, options);
  await agent.approve(approvalId);
  expect((await agent.waitForIdle()).text).toBe('Paid');
  expect(pay.runs).toHaveLength(1);
  expect(await historiesOf(id)).toHaveLength(2);
});
