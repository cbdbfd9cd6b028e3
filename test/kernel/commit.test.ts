// The commit seam: the loop waits for each record, and ends when one fails.

import { ModelError } from 'loopchart';
import { expect, test } from 'vitest';
import { after, fakeClock, pass, scripted, timed } from '../support/agent.ts';
import { assertEventOrder, assertPaired } from '../support/contract.ts';
import { calls, deferred, fail, lines, spyTool } from '../support/script.ts';

/** A run with a retry, an approval, two tools and a follow-up. `effects` lists its requests and tool runs. */
function busyRun(commit) {
  const effects: string[] = [];
  const tools = ['a', 'b'].map((name) =>
    spyTool(name, { needsApproval: name === 'a', execute: () => effects.push(name) }),
  );
  const script = [new ModelError('network', 'Reset'), calls('a', 'b')];
  const started = scripted((_, index) => (effects.push('request'), script[index] ?? 'Ok'), {
    tools,
    onApproval: () => true,
    retry: { baseDelayMs: 0 },
    commit: (record) => (record.type === 'queued' ? undefined : commit(record)),
  });
  started.agent.followUp('Later', { wake: false });
  return { ...started, effects, run: started.agent.prompt('Go') };
}

async function recordsOfBusyRun() {
  const records = [];
  await busyRun((record) => void records.push(record)).run;
  return records;
}

test('commits each input, message, decision, tool start and result, as JSON', async () => {
  const records = await recordsOfBusyRun();
  expect(JSON.parse(JSON.stringify(records))).toEqual(records);
  const summary = records.flatMap(({ type, prompt, message }) =>
    (prompt ?? message) ? lines([prompt ?? message]) : /decision|^tool_|run_end/.test(type) ? type : [],
  );
  expect(summary.join(', ')).toBe(
    'user: Go, assistant: [a b], approval_decision, tool_start, tool_start, tool_result, tool_result, ' +
      'assistant: Ok, user: Later, assistant: Ok, run_end',
  );
});

test('shows and does nothing that depends on a record until it is committed', async () => {
  fakeClock();
  const EVENTS = { message: 'message_end', approval_decision: 'approval_end', tool_result: 'tool_execution_end' };
  for (const [held, { type, call, toolCallId }] of (await recordsOfBusyRun()).entries()) {
    const gate = deferred();
    let [count, before, settled] = [0, 0, false];
    const { run, seen, effects } = busyRun(() => {
      if (count++ !== held) return undefined;
      before = seen.events.length;
      return gate.promise;
    });
    void run.then(() => (settled = true));
    await pass(1000);
    const since = seen.events.slice(before).filter((event) => call === undefined || event.toolCallId === 'ab'[call]);
    expect([settled, count > held], type).toEqual([false, true]);
    expect(
      since.map((event) => event.type),
      type,
    ).not.toContain(EVENTS[type] ?? 'message_update');
    expect(effects, type).not.toContain(toolCallId);
    gate.resolve();
    expect((await timed(run)).result.reason).toBe('completed');
  }
});

test.each([
  ['throws', fail],
  ['rejects', async (error) => fail(error)],
])('ends the run when the commit of any one record %s, and starts and commits nothing more', async (_, raise) => {
  const cause = new Error('Disk full');
  for (const [failing, record] of (await recordsOfBusyRun()).entries()) {
    let count = 0;
    const { agent, run, seen, effects, errors } = busyRun(() => (count++ === failing ? raise(cause) : undefined));
    await expect(run, record.type).rejects.toMatchObject({ code: 'commit_failed', cause });
    const started = (await recordsOfBusyRun()).slice(0, failing).filter(({ type }) => /^(reply|tool)_start/.test(type));
    expect(effects.length, record.type).toBeLessThanOrEqual(started.length);
    expect(count - failing, record.type).toBeLessThanOrEqual(2);
    expect([seen.named('agent_end').length, errors, agent.state.status]).toEqual([1, [], 'idle']);
    assertEventOrder(seen.events);
    assertPaired(agent.state.messages);
    const inputs = lines([...agent.state.messages, ...agent.state.queued.map(({ message }) => message)]);
    expect(inputs.filter((text) => text === 'user: Later')).toHaveLength(1);
    expect((await agent.prompt('Again')).reason).toBe('completed');
  }
});

test('keeps the result of a tool whose commit failed', async () => {
  const commit = ({ type }) => (type === 'tool_result' ? fail() : undefined);
  const { agent } = scripted([calls('a')], { tools: [spyTool('a')], commit });
  await expect(agent.prompt('Go')).rejects.toMatchObject({ code: 'commit_failed' });
  expect(lines(agent.state.messages).at(-1)).toBe('toolResult: a ran');
});

test('rule 10: accepts a ticket, and sends its message, only once it is committed', async () => {
  fakeClock();
  const { agent, model } = scripted(['Ok'], { commit: ({ type }) => (type === 'queued' ? after(100) : undefined) });
  const accepted = agent.steer('Hi').accepted.then(() => Date.now());
  await pass(99);
  expect(model.requests).toEqual([]);
  await pass(1);
  expect([await accepted, model.requests.length]).toEqual([100, 1]);
});

test('rule 10: rejects a ticket whose commit fails, and never sends its message', async () => {
  const { agent, model, errors } = scripted([], {
    commit: async ({ type }) => (type === 'queued' ? fail() : undefined),
  });
  const ticket = agent.steer('Hi');
  await expect(ticket.accepted).rejects.toThrow('boom');
  expect(await ticket.delivered).toBe(false);
  await agent.waitForIdle();
  expect([model.requests, agent.state.queued, errors]).toEqual([[], [], [new Error('boom')]]);
});

test('rule 16: a decision whose commit fails rejects, and runs nothing', async () => {
  const a = spyTool('a', { needsApproval: true });
  const commit = ({ type }) => (type === 'approval_decision' ? fail() : undefined);
  const { agent } = scripted([calls('a')], { tools: [a], commit });
  await expect(agent.approve((await agent.prompt('Go')).pendingApprovals[0].approvalId)).rejects.toThrow('boom');
  expect(await agent.waitForIdle()).toMatchObject({ reason: 'error', error: { code: 'commit_failed' } });
  expect(a.runs).toEqual([]);
});
