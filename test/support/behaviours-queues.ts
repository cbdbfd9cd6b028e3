// Steering, follow-ups and their tickets. Registered by behaviours.ts.

import { ModelError, type AgentOptions } from 'loopchart';
import { expect, test } from 'vitest';
import type { Handle, Lacks, Start } from './behaviours.ts';
import { calls, heldTool, line, lines, spyTool } from './script.ts';

/** Gives the ticket once its message is committed. */
async function queue(agent: Handle, verb: 'steer' | 'followUp', text: string, options?: { wake: boolean }) {
  const ticket = await agent[verb](text, options);
  await ticket.accepted;
  return ticket;
}

const queuedIn = async (agent: Handle) => (await agent.state).queued.map(({ message }) => line(message));

/** A handle in another process answers with a promise. */
const cancel = async (ticket) => ticket.cancel();

export function queueBehaviours(start: Start, lacks: Lacks): void {
  /** A run that is held in its first tool call. Later requests get `rest`, and then "Ok". */
  async function startHeld(options: Partial<AgentOptions> = {}, rest = []) {
    const work = heldTool('work');
    const script = [calls('work'), ...rest];
    const started = await start((_, index) => script[index] ?? 'Ok', { tools: [work, spyTool('a')], ...options });
    const run = started.agent.prompt('Go');
    await work.started;
    return { ...started, work, run };
  }

  test('rule 8: lets steering in after the batch, and follow-ups only when nothing else continues', async () => {
    const { agent, work, run } = await startHeld({}, [calls('a')]);
    await queue(agent, 'followUp', 'Later');
    await queue(agent, 'steer', 'Now');
    work.finish();
    expect(lines((await run).messages).slice(2)).toEqual([
      'toolResult: work ran',
      'user: Now',
      'assistant: [a]',
      'toolResult: a ran',
      'assistant: Ok',
      'user: Later',
      'assistant: Ok',
    ]);
  });

  test('rule 8: steering skips no call of a sequential batch', async () => {
    const [a, b] = [heldTool('a'), spyTool('b')];
    const { agent } = await start([calls('a', 'b'), 'Ok'], { tools: [a, b], toolExecution: 'sequential' });
    const run = agent.prompt('Go');
    await a.started;
    await queue(agent, 'steer', 'Stop that');
    a.finish();
    expect(lines((await run).messages).slice(2, 5)).toEqual([
      'toolResult: a ran',
      'toolResult: b ran',
      'user: Stop that',
    ]);
  });

  test.each([
    [{}, 'S1 Ok S2 Ok F1 Ok F2 Ok'],
    [{ steeringMode: 'all' }, 'S1 S2 Ok F1 Ok F2 Ok'],
    [{ followUpMode: 'all' }, 'S1 Ok S2 Ok F1 F2 Ok'],
  ] as const)('rule 8: drains the queues with %j as %s', async (options, order) => {
    const { agent, work, run } = await startHeld(options);
    for (const text of ['F1', 'S1', 'F2', 'S2']) await queue(agent, text[0] === 'S' ? 'steer' : 'followUp', text);
    work.finish();
    const texts = lines((await run).messages.slice(3)).map((text) => text.split(' ')[1]);
    expect(texts.join(' ')).toBe(order);
  });

  test.each([
    ['stopped', 'shouldStopAfterTurn', { shouldStopAfterTurn: ({ message }) => message.stopReason === 'toolUse' }],
    ['stopped', 'stop', {}],
    ['aborted', 'abort', { timeouts: { abortGraceMs: 0 } }],
    ['limit', 'the turn limit', { limits: { turns: 1 } }],
  ])('rules 8 to 10: a run %s by %s leaves the queues for the next run', async (reason, cause, options) => {
    const { agent, model, work, run } = await startHeld(options);
    const ticket = await queue(agent, 'steer', 'Now');
    await queue(agent, 'followUp', 'Later');
    if (cause === 'stop' || cause === 'abort') await agent[cause]();
    if (cause !== 'abort') work.finish();
    expect((await run).reason).toBe(reason);
    expect((await agent.waitForIdle()).reason).toBe(reason);
    expect(model.requests).toHaveLength(1);
    expect(await queuedIn(agent)).toEqual(['user: Now', 'user: Later']);
    expect(lines((await agent.continue()).messages).slice(0, 2)).toEqual(['user: Now', 'assistant: Ok']);
    expect(await ticket.delivered).toBe(true);
  });

  test('rules 9 and 10: a failed run leaves the follow-ups queued, and they wake nothing', async () => {
    const { agent, model, work, run } = await startHeld({}, [new ModelError('authentication', 'Bad key')]);
    await queue(agent, 'followUp', 'Later');
    work.finish();
    await expect(run).rejects.toMatchObject({ code: 'authentication' });
    expect((await agent.waitForIdle()).reason).toBe('error');
    expect(model.requests).toHaveLength(2);
    expect(await queuedIn(agent)).toEqual(['user: Later']);
    expect(lines((await agent.continue()).messages)).toEqual(['assistant: Ok', 'user: Later', 'assistant: Ok']);
  });

  test('rule 8: a limit does not end a run that stops by itself', async () => {
    const { agent } = await start([{ text: 'Done', usage: { input: 50 } }], { limits: { turns: 1, tokens: 10 } });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'completed', text: 'Done' });
  });

  test('rule 8: a limit takes no follow-up from its queue', async () => {
    const { agent } = await start(['Done'], { limits: { turns: 1 } });
    await queue(agent, 'followUp', 'Later', { wake: false });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'limit', limit: 'turns', partialText: 'Done' });
    expect(await queuedIn(agent)).toEqual(['user: Later']);
  });

  test.each(['steer', 'followUp'] as const)('rule 10: %s wakes an idle agent', async (verb) => {
    const { agent, seen } = await start(['Hello']);
    const ticket = await queue(agent, verb, 'Hi');
    expect(await ticket.delivered).toBe(true);
    expect(lines((await seen.until('agent_end')).messages)).toEqual(['user: Hi', 'assistant: Hello']);
    expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed', text: 'Hello' });
    expect(await queuedIn(agent)).toEqual([]);
  });

  test('rules 9 and 10: an abort right after input parks it, and the run that it woke asks nothing', async () => {
    const { agent, model } = await start(['Hello']);
    const ticket = agent.steer('Hi');
    await agent.abort();
    await (
      await ticket
    ).accepted;
    await agent.waitForIdle();
    expect([model.requests, await queuedIn(agent)]).toEqual([[], ['user: Hi']]);
    expect(lines((await agent.prompt('Go')).messages)).toEqual(['user: Hi', 'user: Go', 'assistant: Hello']);
  });

  test('rule 10: input between a prompt and its abort stays queued, and does not go before that prompt', async () => {
    const { agent } = await start([{ text: 'Hello', delayMs: 60_000 }]);
    const run = agent.prompt('First');
    const ticket = agent.followUp('Second');
    await agent.abort();
    await (
      await ticket
    ).accepted;
    expect([line((await run).messages[0]), await queuedIn(agent)]).toEqual(['user: First', ['user: Second']]);
  });

  test('rule 9: an abort right after continue() ends that run', async () => {
    const { agent } = await start([{ text: 'Hello', delayMs: 60_000 }]);
    await queue(agent, 'steer', 'Hi', { wake: false });
    const run = agent.continue();
    await agent.abort();
    expect((await run).reason).toBe('aborted');
  });

  test('rule 10: input that does not wake waits for continue()', async () => {
    const { agent, model } = await start(['Hello']);
    await queue(agent, 'followUp', 'Hi', { wake: false });
    await agent.waitForIdle();
    expect(model.requests).toEqual([]);
    expect(lines((await agent.continue()).messages)).toEqual(['user: Hi', 'assistant: Hello']);
  });

  test('rule 10: a ticket can be cancelled until its message is delivered', async () => {
    const { agent, work, run } = await startHeld();
    const [dropped, kept] = [await queue(agent, 'steer', 'Oops'), await queue(agent, 'steer', 'Now')];
    expect(await cancel(dropped)).toBe(true);
    expect(await dropped.delivered).toBe(false);
    work.finish();
    expect(lines((await run).messages).slice(3)).toEqual(['user: Now', 'assistant: Ok']);
    expect([await cancel(kept), await kept.delivered, await cancel(dropped)]).toEqual([false, true, false]);
  });

  test('rule 10: input sent when a run is seen to end reaches the model once', async () => {
    const { agent, model, seen } = await start(['One', 'Two']);
    const sent = seen.until('agent_end').then(() => queue(agent, 'followUp', 'More'));
    await agent.prompt('Go');
    expect(await (await sent).delivered).toBe(true);
    await seen.until('agent_end', 2);
    expect(model.requests.map(({ messages }) => lines(messages))).toEqual([
      ['user: Go'],
      ['user: Go', 'assistant: One', 'user: More'],
    ]);
  });

  if (lacks.reset) return;
  test('rule 10: reset empties the history and the queues, and settles their tickets', async () => {
    const { agent, model } = await start(['One', 'Two']);
    await agent.prompt('Old');
    const ticket = await queue(agent, 'steer', 'Waiting', { wake: false });
    await agent.reset();
    expect(await ticket.delivered).toBe(false);
    await agent.prompt('New');
    expect(lines(model.requests[1].messages)).toEqual(['user: New']);
  });
}
