import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, agentTool } from 'loopchart';
import { alwaysStops, approvedFirst, canEnd, invariant, neverRuns } from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { parseTrace } from '../../../src/inspect/parse.ts';
import { callsOf, checkNarrowly, deploy, neverCalled, read, toolNamed, verdictsOf } from '../../check/cast.ts';

afterEach(() => vi.useRealTimers());

const violationOf = async (...given) => (await checkNarrowly(...given)).violations[0];

test('a violation happens again on a real Agent, and not with the mended options', async () => {
  const violation = await violationOf({ tools: [read] }, [approvedFirst(read)]);
  const events = [];
  const again = await violation.replay({ onAgent: (agent) => agent.subscribe(({ type }) => events.push(type)) });
  expect(again).toMatchObject({ reproduced: true, trace: violation.trace });
  expect(again.agent).toBeInstanceOf(Agent);
  expect([events[0], events.at(-1)]).toEqual(['agent_start', 'tool_run_start']);
  await expect(again.agent.prompt('More.')).rejects.toThrow('the agent of a replay');

  const mended = await violation.replay({ options: { tools: [{ ...read, needsApproval: true }] } });
  expect(mended.reproduced).toBe(false);
  expect(mended.agent.state.pendingApprovals).toHaveLength(1);
});

test('an endless run is mended by any limit', async () => {
  const violation = await violationOf({ tools: [read], limits: { turns: Infinity } }, [alwaysStops()]);
  const mended = await violation.replay({ options: { tools: [read], limits: { turns: 300 } } });
  expect(mended).toMatchObject({ reproduced: false, result: { reason: 'limit' } });
});

test('a replay waits for hooks and schemas that take their time', async () => {
  const late = (value) => new Promise((resolve) => setImmediate(() => setImmediate(resolve, value)));
  const slow = toolNamed('slow', {
    parameters: read.parameters.refine(() => late(true)),
    needsApproval: () => late(false),
  });
  const options = {
    tools: [slow],
    beforeToolCall: () => late(undefined),
    afterToolCall: () => late({ terminate: true }),
  };
  expect((await checkNarrowly(options, [canEnd('terminated')])).verdict).toBe('holds');
});

test('a check works under a fake clock, and leaves no timer', async () => {
  vi.useFakeTimers();
  const options = { tools: [{ ...deploy, reconcile: neverCalled }], timeouts: { toolMs: 5, approvalMs: 5 } };
  const bounds = { replies: ['text', 'calls', 'retryableError'], tools: ['succeed', 'timeout'], aborts: 1, crashes: 1 };
  const at = (status) => invariant(status, (state) => state.status !== status);
  const report = await checkNarrowly(options, ['streaming', 'retrying', 'tool-batch', 'aborting'].map(at), bounds);
  expect(verdictsOf(report)).toEqual(Array(4).fill('violated'));
  expect(vi.getTimerCount()).toBe(0);
});

test('a crash is replayed through recovery, on a second Agent', async () => {
  const pay = toolNamed('pay', { reconcile: neverCalled });
  const unknown = invariant(
    'known',
    ({ messages }) => !messages.at(-1)?.content[0]?.text?.startsWith('Outcome unknown'),
  );
  const violation = await violationOf({ tools: [pay], limits: { turns: 1 } }, [unknown], { crashes: 1 });
  expect(violation.trace.slice(-3)).toEqual([
    'The process crashes.',
    'The run is resumed from its records.',
    'reconcile of pay answers "unknown".',
  ]);
  const agents = new Set();
  await violation.replay({ onAgent: (agent) => agents.add(agent) });
  expect(agents.size).toBe(2);
});

test('a counterexample is saved as a trace that the inspector reads', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-check-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const violation = await violationOf({ tools: [read], limits: { turns: Infinity } }, [alwaysStops()]);
  await violation.saveTrace(join(folder, 'trace.jsonl'));
  const text = readFileSync(join(folder, 'trace.jsonl'), 'utf8');
  expect(() => parseTrace(text)).not.toThrow();
  for (const part of ['alwaysStops()', 'tool-batch', 'read starts.']) expect(text).toContain(part);
});

describe('nested agents', () => {
  const helper = (options, more = {}) => ({
    ...agentTool({ name: 'helper', description: 'Helps', model: scriptedModel([]), ...options }),
    ...more,
  });
  const calls = [{ name: 'helper', arguments: { prompt: 'Help.' } }, ...callsOf([read, deploy])];
  const checkWith = (options, properties) => checkNarrowly(options, properties, {}, { calls });

  test("the child's tools are explored too", async () => {
    const properties = [alwaysStops(), approvedFirst(deploy), approvedFirst(read)];
    const report = await checkWith({ tools: [helper({ tools: [read, deploy] })] }, properties);
    expect(verdictsOf(report)).toEqual(['holds', 'holds', 'violated']);
    expect(report.violations[0].trace.at(-1)).toBe('In helper: read starts.');
    expect((await report.violations[0].replay()).reproduced).toBe(true);
  });

  test('a child that never stops is found, unless the parent never starts it', async () => {
    const tools = [helper({ tools: [read, deploy], limits: { turns: Infinity } })];
    const properties = [alwaysStops(), neverRuns(deploy)];
    expect(verdictsOf(await checkWith({ tools }, properties))).toEqual(['violated', 'violated']);
    const blocked = { tools, beforeToolCall: () => ({ block: true }) };
    expect(verdictsOf(await checkWith(blocked, properties))).toEqual(['holds', 'holds']);
  });

  test("a child's tool with no example call gets generated ones", async () => {
    const tools = [helper({ tools: [read, deploy, toolNamed('hidden')] })];
    expect((await checkWith({ tools }, [neverRuns('hidden')])).verdict).toBe('violated');
  });
});
