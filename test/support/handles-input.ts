// Input, its ids and its tickets. Registered by handles.ts.

import { ModelError, textOf } from 'loopchart';
import { expect, test } from 'vitest';
import type { StartKind } from './handles.ts';
import { calls, heldTool, lines, never, spyTool } from './script.ts';

export function inputBehaviours(start: StartKind): void {
  test('input that an abort parked goes before a later prompt, and other input after it', async () => {
    const held = heldTool('held');
    const { agent, reopen } = await start((_, index) => (index ? 'Ok' : calls('held')), {
      tools: [held],
      timeouts: { abortGraceMs: 0 },
    });
    const run = agent.prompt('Go');
    await held.started;
    const tickets = [agent.followUp('F'), agent.steer('S')];
    await agent.abort();
    await run;
    await agent.steer('Unparked', { wake: false }).accepted;
    const { messages } = await agent.prompt('Typed later');
    expect(messages.map(textOf)).toEqual(['F', 'S', 'Typed later', 'Unparked', 'Ok']);
    expect(await Promise.all(tickets.map(({ delivered }) => delivered))).toEqual([true, true]);
    expect((await reopen()).state.messages).toEqual(agent.state.messages);
  });

  test('steering right after the abort of a suspended run starts the next', async () => {
    const { agent } = await start([calls('pay'), 'Instead'], { tools: [spyTool('pay', { needsApproval: true })] });
    await agent.prompt('Go');
    void agent.abort();
    expect(await agent.steer('No').delivered).toBe(true);
    expect(await agent.waitForIdle()).toMatchObject({ text: 'Instead' });
  });

  test('an abort right after a prompt ends that run, and what is steered after it starts the next', async () => {
    const { agent, model } = await start(({ messages }) => (textOf(messages.at(-1)) === 'Next' ? 'Ok' : never()));
    const run = agent.prompt('Go');
    void agent.abort();
    const ticket = agent.steer('Next');
    expect([(await run).reason, await ticket.delivered]).toEqual(['aborted', true]);
    expect([(await agent.waitForIdle()).text, model.requests.length]).toEqual(['Ok', 1]);
  });

  test('the guard on an unknown outcome outlasts its run, a reset and a reopening', async () => {
    const keys = [];
    const execute = (_, { idempotencyKey }) => (keys.push(idempotencyKey) === 1 ? never() : 'Paid');
    const { agent, reopen } = await start([calls('pay'), 'Unknown', calls('pay'), 'Paid'], {
      tools: [spyTool('pay', { execute, timeoutMs: 20 })],
    });
    await agent.prompt('Pay');
    await agent.reset();
    const again = await reopen();
    const { pendingApprovals } = await again.prompt('Pay');
    expect(keys).toHaveLength(1);
    await again.approve(pendingApprovals[0].approvalId);
    await again.waitForIdle();
    expect(keys).toEqual([keys[0], keys[0]]);
  });

  test('a decision takes no arguments that it would ignore', async () => {
    const pay = spyTool('pay', { needsApproval: true });
    const { agent } = await start([calls('pay')], { tools: [pay] });
    const [{ approvalId }] = (await agent.prompt('Go')).pendingApprovals;
    await expect(agent.approve(approvalId, { amount: 5 })).rejects.toThrow(/no option "amount"/);
    await expect(agent.approve(approvalId, {}, 'more')).rejects.toThrow(/more arguments/);
    await expect(agent.deny(approvalId, { reason: 'No' })).rejects.toThrow(/must be a string/);
    expect([agent.state.pendingApprovals.length, pay.runs]).toEqual([1, []]);
    await agent.abort();
  });

  test.each(['steer', 'followUp'] as const)('%s checks its options', async (verb) => {
    const { agent } = await start([]);
    expect(() => agent[verb]('Hi', { wakes: false })).toThrow(/no option "wakes"/);
    expect(() => agent[verb]('Hi', { id: 7 })).toThrow(/"id"/);
    expect(agent.state.queued).toEqual([]);
  });

  test('continue() keeps the schema of the answer that is still to come', async () => {
    const { agent, reopen } = await start([new ModelError('quota', 'No credit'), '{"n":1}'], { onError() {} });
    const output = { type: 'object', properties: { n: { type: 'number' } } };
    await expect(agent.prompt('Go', { output })).rejects.toMatchObject({ code: 'quota' });
    expect((await (await reopen()).continue()).output).toEqual({ n: 1 });
  });

  test('a prompt with the same id again adds nothing, and gives the first outcome', async () => {
    const { agent, reopen, model } = await start(['One', 'Two', new ModelError('quota', 'No credit')], {
      onError() {},
    });
    const both = await Promise.all([agent.prompt('A', { id: 'a' }), agent.prompt('A', { id: 'a' })]);
    await agent.prompt('B');
    await expect(agent.prompt('C', { id: 'c' })).rejects.toMatchObject({ code: 'quota' });
    const again = await reopen();
    for (const result of [both[1], await agent.prompt('A', { id: 'a' }), await again.prompt('A', { id: 'a' })])
      expect(result).toEqual(both[0]);
    await expect(again.prompt('C', { id: 'c' })).rejects.toMatchObject({ name: 'RunError', code: 'quota' });
    expect([again.state.messages[0].id, model.requests.length]).toEqual(['a', 3]);
    await expect(again.prompt('D', { id: again.state.messages[1].id })).rejects.toMatchObject({ code: 'id_taken' });
  });

  test('the same id again, while its run is suspended, is no error', async () => {
    const { agent } = await start([calls('pay')], { tools: [spyTool('pay', { needsApproval: true })] });
    const first = await agent.prompt('Go', { id: 'a' });
    expect(await agent.prompt('Go', { id: 'a' })).toEqual(first);
    await expect(agent.prompt('Other', { id: 'b' })).rejects.toMatchObject({ code: 'busy' });
    await agent.abort();
  });

  test('queued input with the same id again shares the outcome of the first', async () => {
    const { agent, reopen } = await start(() => 'Ok');
    const tickets = [agent.steer('S', { id: 's', wake: false }), agent.steer('S', { id: 's', wake: false })];
    await agent.followUp('Gone', { id: 'gone', wake: false }).accepted;
    expect(await agent.unqueue('gone')).toBe(true);
    await agent.continue();
    const again = await reopen();
    tickets.push(again.followUp('S', { id: 's' }), again.steer('Gone', { id: 'gone' }));
    await Promise.all(tickets.map(({ accepted }) => accepted));
    expect(await Promise.all(tickets.map(({ delivered }) => delivered))).toEqual([true, true, true, false]);
    await again.waitForIdle();
    expect([lines(again.state.messages), again.state.messages[0].id]).toEqual([['user: S', 'assistant: Ok'], 's']);
  });

  test('unqueue takes input back without its ticket, also after reopening', async () => {
    const { agent, reopen } = await start([]);
    await agent.followUp('Later', { wake: false }).accepted;
    const again = await reopen();
    const [{ id }] = again.state.queued;
    expect([await again.unqueue(id), await again.unqueue(id), await again.unqueue('none')]).toEqual([
      true,
      false,
      false,
    ]);
    expect(again.state.queued).toEqual([]);
  });
}
