// Rewinding, regenerating, switching and forking. Registered by handles.ts.

import { atMost, audit } from 'loopchart/check';
import { agentTool, textOf } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import type { StartKind } from './handles.ts';
import { calls, lines, spyTool } from './script.ts';

const texts = (agent) => agent.state.messages.map(textOf);
const idOf = (agent, text: string) => agent.state.messages.find((message) => textOf(message) === text).id;

export async function forkOf(agent, options?) {
  const fork = await agent.fork(options);
  onTestFinished(() => fork.close?.());
  return fork;
}

export function treeBehaviours(start: StartKind): void {
  test('allMessages has the calls of a branch that was left, so that an audit counts them', async () => {
    const tools = [spyTool('pay', { repeatable: true })];
    const { agent, reopen } = await start([calls('pay'), 'Paid', calls('pay'), 'Paid again'], { tools });
    await agent.prompt('A');
    await agent.regenerate();
    const messages = (await reopen()).allMessages();
    const { violations } = await audit(messages, [atMost(1, 'pay')]);
    expect(violations.map(({ index }) => messages[index])).toEqual([agent.state.messages[2]]);
  });

  test('an edit keeps what followed as a branch, which can be switched back to', async () => {
    const { agent, reopen } = await start(['One', 'Two', 'Other']);
    await agent.prompt('A');
    await agent.prompt('B');
    const [one, two] = [idOf(agent, 'One'), idOf(agent, 'Two')];
    await agent.rewind(idOf(agent, 'B'));
    await agent.prompt('B, edited');
    expect(agent.branches()).toMatchObject([
      { id: two, length: 4, partsAfter: one, current: false },
      { id: idOf(agent, 'Other'), length: 4, current: true },
    ]);
    const again = await reopen();
    await again.switchTo(two);
    expect(texts(again)).toEqual(['A', 'One', 'B', 'Two']);
  });

  test('going back is refused, with a code, during a run, at an unknown message, and between a call and its result', async () => {
    const tools = [spyTool('a'), spyTool('pay', { needsApproval: true })];
    const { agent } = await start([calls('a', 'a'), 'Done', calls('pay')], { tools, ...compaction() });
    await expect(agent.regenerate()).rejects.toMatchObject({ code: 'nothing_to_do' });
    await agent.prompt('Go');
    const [first, reply, result] = agent.state.messages.map(({ id }) => id);
    for (const attempt of [() => agent.switchTo(reply), () => agent.switchTo(result), () => agent.rewind(result)])
      await expect(attempt()).rejects.toMatchObject({ code: 'splits_call' });
    await expect(agent.fork({ before: 'none' })).rejects.toMatchObject({ code: 'unknown_message' });
    await agent.prompt('Pay');
    for (const attempt of [
      () => agent.rewind(first),
      () => agent.regenerate(),
      () => agent.fork(),
      () => agent.compact(),
    ])
      await expect(attempt()).rejects.toMatchObject({ code: 'busy' });
    expect(agent.state.messages).toHaveLength(7);
    await agent.abort();
  });

  test('approving one repeat of a call that was left does not let the next one through', async () => {
    const refund = spyTool('refund');
    const { agent } = await start(({ messages }) => (messages.length < 5 ? calls('refund') : 'Done'), {
      tools: [refund],
    });
    await agent.prompt('Refund both');
    const { pendingApprovals } = await agent.regenerate();
    await agent.approve(pendingApprovals[0].approvalId);
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'suspended' });
    expect(refund.runs).toHaveLength(3);
    await agent.abort();
  });

  test("a nested agent's call on a branch that was left needs approval, however its task is worded", async () => {
    const refund = spyTool('refund');
    const model = scriptedModel(({ messages }) => (messages.length === 1 ? calls('refund') : 'Paid'));
    const tools = [agentTool({ name: 'billing', description: 'Pays.', model, tools: [refund] })];
    const task = (prompt: string) => ({ toolCalls: [{ name: 'billing', arguments: { prompt } }] });
    const asked = [];
    const onApproval = ({ toolName }) => asked.push(toolName) === 0;
    const { agent, reopen } = await start([task('Refund it'), 'Done', task('Pay it back'), 'Done'], {
      tools,
      onApproval,
    });
    await agent.prompt('Refund');
    await (await reopen()).regenerate();
    expect([asked, refund.runs.length]).toEqual([['refund'], 1]);
  });

  test('going back in a fork finds the summary that applied there', async () => {
    const summariser = scriptedModel(['The first summary', 'The second summary']);
    const echo = ({ messages }) => textOf(messages[0]);
    const { agent } = await start(echo, { ...compaction({ model: summariser }) });
    for (const text of ['A', 'B']) await agent.prompt(text);
    await agent.compact();
    for (const id of ['C', 'D']) await agent.prompt(id, { id });
    await agent.compact();
    const fork = await forkOf(agent);
    await fork.rewind('C');
    expect((await fork.prompt('E')).text).toContain('The first summary');
  });

  test('a fork regenerates from the prompt, and not from a correction of its typed answer', async () => {
    const output = { type: 'object' };
    const { agent } = await start(['No JSON', '{}', '{"again":true}']);
    await agent.prompt('Go', { output });
    const fork = await forkOf(agent);
    await fork.regenerate({ output });
    expect(texts(fork)).toEqual(['Go', '{"again":true}']);
  });

  test('a call that ran on a branch that was left needs approval, and is then a new call', async () => {
    const keys = [];
    const refund = spyTool('refund', { execute: (_, { idempotencyKey }) => keys.push(idempotencyKey) });
    const look = spyTool('look', { repeatable: true });
    const script = ({ messages }) => (messages.at(-1).role === 'user' ? calls('look', 'refund') : 'Done');
    const { agent, reopen } = await start(script, { tools: [refund, look] });
    await agent.prompt('Refund');
    const fork = await forkOf(agent, { before: agent.state.messages[0].id });
    expect(await fork.prompt('Refund')).toMatchObject({ pendingApprovals: [{ toolName: 'refund' }] });
    await fork.abort();

    const again = await reopen();
    const { pendingApprovals } = await again.regenerate();
    expect(pendingApprovals).toMatchObject([{ toolName: 'refund' }]);
    await again.approve(pendingApprovals[0].approvalId);
    expect((await again.waitForIdle()).text).toBe('Done');
    expect([new Set(keys).size, look.runs.length]).toEqual([2, 2]);
  });

  test('going back keeps the workflow and the tokens, and sends history.changed', async () => {
    const count = (key) => ({ actions: assign({ [key]: ({ context }) => context[key] + 1 }) });
    const workflow = createMachine({
      context: { heard: 0, changes: 0, sent: 0 },
      on: { 'user.message': count('heard'), 'history.changed': count('changes'), ping: count('sent') },
    });
    const { agent } = await start(() => ({ text: 'Ok', usage: { input: 5 } }), { workflow });
    await agent.prompt('A');
    await agent.regenerate();
    await agent.rewind(idOf(agent, 'A'));
    await agent.send({ type: 'ping' });
    expect(agent.state).toMatchObject({ workflow: { context: { heard: 1, changes: 2, sent: 1 } } });
    expect(agent.state.usage.scripted.input).toBe(10);
    await agent.prompt('B');
    const fork = await forkOf(agent, { before: idOf(agent, 'B') });
    await fork.prompt('C');
    expect([fork.state.workflow.context, agent.state.workflow.context]).toEqual([
      { heard: 3, changes: 3, sent: 1 },
      { heard: 2, changes: 2, sent: 1 },
    ]);
  });

  test("a hook's notes follow the branch", async () => {
    const seen = [];
    const transformContext = async (messages, _signal, { notes, note }) => {
      seen.push(notes.last);
      await note('last', textOf(messages.at(-1)));
      return messages;
    };
    const { agent } = await start(() => 'Ok', { transformContext });
    for (const text of ['A', 'B']) await agent.prompt(text);
    const [{ id }] = agent.branches();
    await agent.rewind(idOf(agent, 'B'));
    await agent.prompt('C');
    await agent.switchTo(id);
    await agent.prompt('D');
    expect(seen).toEqual([undefined, 'A', 'A', 'B']);
  });

  test('a summary is kept wherever it still applies', async () => {
    const summariser = scriptedModel(() => 'SUMMARY');
    const { agent, model } = await start((_, index) => `Reply ${index}`, compaction({ model: summariser }));
    for (const text of ['A', 'B', 'C']) await agent.prompt(text);
    await agent.compact({ instructions: 'Keep the order number.' });
    expect(JSON.stringify(summariser.requests)).toContain('Keep the order number.');
    const sentBy = async (handle, text) => {
      await handle.prompt(text);
      return lines(model.requests.at(-1).messages).map((line) => (line.includes('SUMMARY') ? 'summary' : line));
    };
    const fork = await forkOf(agent, { before: idOf(agent, 'C') });
    expect(await sentBy(fork, 'F')).toEqual(['summary', 'user: F']);
    await agent.rewind(idOf(agent, 'C'));
    expect(await sentBy(agent, 'D')).toEqual(['summary', 'user: D']);
    for (const handle of [agent, fork]) {
      await handle.rewind(idOf(handle, 'B'));
      expect(await sentBy(handle, 'E')).toEqual(['user: A', 'assistant: Reply 0', 'user: E']);
    }
    expect(summariser.requests).toHaveLength(1);
  });
}
