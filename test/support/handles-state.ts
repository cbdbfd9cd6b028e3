// What a handle shows, live and after reopening. Registered by handles.ts.

import fc from 'fast-check';
import { agentTool, fromAgent, ModelError, wrapModel } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { createActor, toPromise } from 'xstate';
import type { StartKind } from './handles.ts';
import { calls, spyTool } from './script.ts';

const named = (id, script) => ({ ...wrapModel(scriptedModel(script), (request, next) => next(request)), id });

export function stateBehaviours(start: StartKind, runs: number): void {
  test('reopened state equals live state, whatever was done', async () => {
    const verbs = ['prompt', 'prompt', 'fail', 'pay', 'pay', 'decide', 'abort', 'queue', 'reset', 'note', 'continue'];
    const holds = async (steps) => {
      let next;
      const reply = () => {
        const step = next ?? { text: 'Ok', usage: { input: 30, output: 2 } };
        next = undefined;
        return step;
      };
      const { agent, reopen } = await start(reply, {
        tools: [spyTool('pay', { needsApproval: true }), spyTool('look')],
        context: { customer: 7 },
        onError() {},
      });
      for (const [at, verb] of steps.entries()) {
        const [pending] = agent.state.pendingApprovals;
        if (verb === 'fail') next = new ModelError('quota', 'No credit');
        if (verb === 'pay') next = calls('look', 'pay', 'pay');
        const acts = {
          decide: () => (at % 2 ? agent.approve(pending?.approvalId ?? '') : agent.deny(pending?.approvalId ?? '')),
          abort: () => agent.abort(),
          queue: () => agent.followUp(`Queued ${at}`, { wake: at % 2 === 0 }).accepted,
          reset: () => agent.reset(),
          note: () => agent.note(`key ${at % 2}`, { at }),
          continue: () => agent.continue(),
        };
        try {
          await (acts[verb] ?? (() => agent.prompt(`Prompt ${at}`)))();
        } catch (error) {
          expect(['busy', 'quota', 'nothing_to_do']).toContain(error.code);
        }
        const result = await agent.waitForIdle();
        const again = await reopen();
        expect({ ...again.state }).toEqual({ ...agent.state });
        expect(await again.waitForIdle()).toEqual(result);
      }
      await agent.abort();
    };
    const steps = fc.array(fc.constantFrom(...verbs), { minLength: 6, maxLength: 10 });
    await fc.assert(fc.asyncProperty(steps, holds), { seed: 13, numRuns: runs, endOnFailure: true });
  });

  test('continue() on a reopened wait for approval resolves as suspended', async () => {
    const { agent, reopen } = await start([calls('pay')], { tools: [spyTool('pay', { needsApproval: true })] });
    const { pendingApprovals } = await agent.prompt('Go');
    const again = await reopen();
    expect(again.state).toMatchObject({ status: 'awaiting-approval', pendingToolCalls: ['pay'], isStreaming: true });
    expect(await again.continue()).toMatchObject({ reason: 'suspended', pendingApprovals });
    await again.abort();
  });

  test('every message has an id and a time, which last, and which the model is not sent', async () => {
    const before = Date.now();
    const { agent, reopen, model } = await start([calls('a'), 'Done'], {
      tools: [spyTool('a')],
      messages: [{ role: 'user', content: 'Earlier', id: 'kept', timestamp: before }],
    });
    await agent.prompt('Go');
    const { messages } = agent.state;
    expect([messages[0].id, new Set(messages.map(({ id }) => id)).size]).toEqual(['kept', 5]);
    for (const { timestamp } of messages) expect(timestamp).toBeGreaterThanOrEqual(before);
    expect((await reopen()).state.messages).toEqual(messages);
    expect(model.requests[1].messages.filter((message) => 'id' in message || 'timestamp' in message)).toEqual([]);
  });

  test('tools and hooks get deps, and nothing stores them', async () => {
    const deps = { token: () => 'SECRET' };
    const seen = [];
    const note = (given) => void seen.push(given.deps);
    const tools = [spyTool('a', { execute: (_, given) => note(given), needsApproval: (_, given) => note(given) })];
    const { agent } = await start([calls('a'), 'Done'], { tools, deps, beforeToolCall: note, afterToolCall: note });
    await agent.prompt('Go');
    expect(seen.map((given) => given === deps)).toEqual([true, true, true, true]);
  });

  test('notes are JSON, and outlast a reset, going back and reopening', async () => {
    const { agent, reopen } = await start(['One']);
    await agent.prompt('Go');
    await Promise.all([agent.note('title', 'Refund'), agent.note('allow', ['ls']), agent.note('__proto__', 1)]);
    await agent.note('__proto__', undefined);
    await expect(agent.note('bad', { at: new Date() })).rejects.toThrow(/value\.at is an instance of Date/);
    await agent.rewind(agent.state.messages[0].id);
    await agent.reset();
    expect((await reopen()).state.notes).toEqual({ title: 'Refund', allow: ['ls'] });
  });

  test('usage is by model, with children and summaries, and contextTokens follows the request', async () => {
    const child = named('child', [{ text: 'Found', usage: { input: 7 } }]);
    const summariser = named('small', () => ({ text: 'Summary', usage: { input: 11 } }));
    const long = 'word '.repeat(2_000);
    const { agent, reopen } = await start(
      [
        { ...calls({ name: 'helper', arguments: { prompt: 'Find' } }), usage: { input: 3_000 } },
        { text: 'One', usage: { input: 3_100 } },
        { text: 'Two', usage: { input: 3_200 } },
      ],
      {
        tools: [agentTool({ name: 'helper', description: 'Helps', model: child })],
        ...compaction({ model: summariser }),
      },
    );
    await agent.prompt(long);
    await agent.prompt('Short');
    expect(agent.state.contextTokens).toBeGreaterThanOrEqual(3_200);
    expect((await agent.compact()).reason).toBe('completed');
    expect(agent.state.contextTokens).toBeLessThan(300);
    const { usage } = agent.state;
    expect(usage).toMatchObject({ scripted: { input: 9_300 }, child: { input: 7 }, small: { input: 11 } });
    expect([Object.keys(usage).length, (await reopen()).state.usage]).toEqual([3, usage]);
  });

  test('fromAgent takes the handle', async () => {
    const { agent } = await start(['Hello']);
    const actor = createActor(fromAgent(agent), { input: { prompt: 'Hi' } }).start();
    expect(await toPromise(actor)).toMatchObject({ text: 'Hello' });
  });
}
