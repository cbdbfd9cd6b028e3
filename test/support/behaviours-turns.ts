// Turns, batches and requests. Registered by behaviours.ts.

import { textOf, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Lacks, Start } from './behaviours.ts';
import { assertEventOrder } from './contract.ts';
import { calls, fail, heldTool, lines, resultsIn, spyTool } from './script.ts';

export function turnBehaviours(start: Start, lacks: Lacks): void {
  test('rule 1: refuses a second run, and points to steer, followUp and waitForIdle', async () => {
    const work = heldTool('work');
    const { agent } = await start([calls('work'), 'Done'], { tools: [work] });
    const run = agent.prompt('One');
    await work.started;
    const advice = /steer.*followUp.*waitForIdle/;
    await expect(agent.prompt('Two')).rejects.toThrow(advice);
    await expect(agent.continue()).rejects.toThrow(advice);
    if (!lacks.reset) await expect(async () => agent.reset()).rejects.toThrow(advice);
    work.finish();
    expect(lines((await run).messages)).toEqual([
      'user: One',
      'assistant: [work]',
      'toolResult: work ran',
      'assistant: Done',
    ]);
  });

  test('rule 2: reports a run in order', async () => {
    const { agent, seen } = await start([calls('a'), { text: ['Do', 'ne'] }], { tools: [spyTool('a')] });
    const ticket = await agent.steer('Waiting', { wake: false });
    await ticket.accepted;
    const result = await agent.prompt('Go');
    const end = await seen.until('agent_end');
    const message = (role: string) => [`message_start ${role}`, `message_end ${role}`];
    expect(seen.labels()).toEqual(
      [
        ['agent_start', 'turn_start', ...message('user'), ...message('user'), ...message('assistant')],
        ['tool_execution_start a', 'tool_execution_end a', ...message('toolResult'), 'turn_end'],
        ['turn_start', ...message('assistant'), 'turn_end', 'agent_end'],
      ].flat(),
    );
    expect(lines(result.messages).slice(0, 2)).toEqual(['user: Go', 'user: Waiting']);
    expect(end).toMatchObject({ reason: 'completed', messages: result.messages });
    expect(seen.named('turn_end')[0]).toMatchObject({ message: result.messages[2], toolResults: [result.messages[3]] });
    expect((await agent.state).messages).toEqual(result.messages);
  });

  test('rule 2: streams thinking, text and arguments as deltas of their blocks', async () => {
    const reply = { thinking: 'Hm', text: ['Le', 'ts'], ...calls({ name: 'a', arguments: { n: 1 } }) };
    const { agent, seen } = await start([reply, ''], { tools: [spyTool('a')] });
    await agent.prompt('Go');
    await seen.until('agent_end');
    const blocks: Record<string, string> = {};
    for (const { delta } of seen.named('message_update'))
      blocks[`${delta.index} ${delta.type}`] = (blocks[`${delta.index} ${delta.type}`] ?? '') + delta.text;
    expect(blocks).toEqual({ '0 thinking': 'Hm', '1 text': 'Lets', '2 toolArguments': '{"n":1}' });
  });

  test('gives each run its own messages and usage, and the model the whole conversation', async () => {
    const { agent, model } = await start([
      { text: 'A', usage: { input: 10, output: 1 } },
      { text: 'B', usage: { input: 20, output: 2, cacheRead: 5 } },
    ]);
    await agent.prompt('One');
    const result = await agent.prompt('Two');
    expect(lines(result.messages)).toEqual(['user: Two', 'assistant: B']);
    expect(result.usage).toEqual({ input: 20, output: 2, cacheRead: 5, cacheWrite: 0, total: 22 });
    expect(lines(model.requests[1].messages)).toEqual(['user: One', 'assistant: A', 'user: Two']);
  });

  test('rule 3: sends a paused reply back with nothing after it, and joins the answer', async () => {
    const { agent, model } = await start([{ text: 'Half ', stopReason: 'paused' }, 'and half']);
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'completed', text: 'Half and half' });
    expect(lines(model.requests[1].messages)).toEqual(['user: Go', 'assistant: Half ']);
  });

  test('rule 3: takes an empty reply as a natural stop', async () => {
    const { agent } = await start(['']);
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'completed', text: '' });
  });

  test.each(['length', 'unknown'] as const)('rule 3: ends as truncated on the stop reason %s', async (stopReason) => {
    const { agent } = await start([{ text: 'Hal', stopReason }]);
    const result = await agent.prompt('Go');
    expect(result).toMatchObject({ reason: 'truncated', partialText: 'Hal' });
    expect(result.text).toBeUndefined();
  });

  test('rules 3 and 6: runs no call of a cut reply, and gives up when cuts repeat', async () => {
    const a = spyTool('a');
    const { agent, model } = await start(() => ({ ...calls('a', 'a'), stopReason: 'length' }), { tools: [a] });
    const result = await agent.prompt('Go');
    expect(result.reason).toBe('truncated');
    expect(a.runs).toEqual([]);
    expect(model.requests).toHaveLength(3);
    expect(resultsIn(result.messages).map(textOf)).toEqual(Array(6).fill(expect.stringMatching(/truncated/)));
  });

  test("rule 4: checks calls in order, runs them together, and stores results in the model's order", async () => {
    const [a, b, blocked] = [heldTool('a'), heldTool('b'), spyTool('blocked')];
    const checked: string[] = [];
    const { agent, seen } = await start([calls('a', 'blocked', 'b'), 'Done'], {
      tools: [a, b, blocked],
      beforeToolCall({ toolCall }) {
        checked.push(`${toolCall.name} with ${a.runs.length + b.runs.length} running`);
        return { block: toolCall.name === 'blocked' };
      },
    });
    const run = agent.prompt('Go');
    await Promise.all([a.started, b.started]);
    b.finish();
    await seen.until('tool_execution_end b');
    expect(seen.named('message_start toolResult')).toEqual([]);
    a.finish();
    const result = await run;
    await seen.until('agent_end');
    expect(checked).toEqual(['a with 0 running', 'blocked with 0 running', 'b with 0 running']);
    expect(seen.labels(/^tool_/).map((text) => text.slice('tool_execution_'.length))).toEqual(
      'start a, start blocked, end blocked, start b, end b, end a'.split(', '),
    );
    expect(resultsIn(result.messages).map(({ toolName }) => toolName)).toEqual(['a', 'blocked', 'b']);
  });

  test.each([
    ['one sequential tool', { executionMode: 'sequential' }, {}],
    ['toolExecution', {}, { toolExecution: 'sequential' }],
  ] as const)('rule 5: finishes each call before the next begins, with %s', async (_, mode, options) => {
    const tools = [spyTool('a'), spyTool('b', mode)];
    const { agent, seen } = await start([calls('a', 'missing', 'b'), 'Done'], { tools, ...options });
    await agent.prompt('Go');
    await seen.until('agent_end');
    expect(seen.labels(/^tool_|end toolResult/)).toEqual(
      ['a', 'missing', 'b'].flatMap((name) => [
        `tool_execution_start ${name}`,
        `tool_execution_end ${name}`,
        'message_end toolResult',
      ]),
    );
  });

  test('rule 6: turns each way that a call fails into an error result, and goes on', async () => {
    const refused = [
      spyTool('typed', { parameters: z.object({ path: z.string() }) }),
      spyTool('blocked'),
      spyTool('denied', { needsApproval: true }),
      spyTool('before'),
    ];
    const ran = [spyTool('throws', { execute: () => fail(new Error('Disk full')) }), spyTool('after'), spyTool('fine')];
    const names = ['missing', ...[...refused, ...ran].map(({ name }) => name)];
    const { agent, seen } = await start([calls(...names), 'Done'], {
      tools: [...refused, ...ran],
      onApproval: () => false,
      beforeToolCall: ({ toolCall: { name } }) =>
        name === 'before' ? fail(new Error('Policy down')) : { block: name === 'blocked', reason: 'Not on Sundays' },
      afterToolCall: ({ toolCall }) => (toolCall.name === 'after' ? fail(new Error('Filter down')) : undefined),
    });
    const result = await agent.prompt('Go');
    expect(result).toMatchObject({ reason: 'completed', text: 'Done' });
    expect(resultsIn(result.messages).map((message) => [message.isError, textOf(message)])).toEqual([
      ...[
        /Unknown tool "missing".*typed/,
        /path/,
        /Not on Sundays/,
        /denied/,
        /Policy down/,
        /Disk full/,
        /Filter down/,
      ].map((text) => [true, expect.stringMatching(text)]),
      [false, 'fine ran'],
    ]);
    expect(refused.flatMap(({ runs }) => runs)).toEqual([]);
    await seen.until('agent_end');
    assertEventOrder(seen.events);
  });

  test.each(['transformContext', 'convertToLlm', 'shouldStopAfterTurn'])(
    'rule 6: ends the run with an error when %s throws',
    async (hook) => {
      const { agent, seen } = await start(['Hi'], { [hook]: () => fail(new Error('Hook down')) });
      await expect(agent.prompt('Go')).rejects.toMatchObject({
        code: 'hook_error',
        message: expect.stringMatching(new RegExp(`${hook}.*Hook down`)),
      });
      expect(await seen.until('agent_end')).toMatchObject({ reason: 'error' });
      assertEventOrder(seen.events);
    },
  );

  const finish = () => spyTool('finish', { execute: () => toolResult({ content: 'Bye', terminate: true }) });

  test('rule 7: ends the tool work when every result terminates', async () => {
    const { agent } = await start([{ text: 'Last', ...calls('finish', 'finish') }], { tools: [finish()] });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'terminated', text: 'Last' });
  });

  test.each(['plain', 'missing', 'data'])('rule 7: goes on when the call "%s" does not terminate', async (other) => {
    const tools = [finish(), spyTool('plain'), spyTool('data', { execute: () => ({ terminate: true }) })];
    const { agent } = await start([calls('finish', other), calls(other, 'finish'), 'Done'], { tools });
    expect(await agent.prompt('Go')).toMatchObject({ reason: 'completed', text: 'Done' });
  });

  test.each(['steer', 'followUp'] as const)('rule 7: reads what %s queued after a batch terminates', async (verb) => {
    const last = heldTool('last');
    const { agent } = await start([calls('last'), 'Done'], { tools: [last] });
    const run = agent.prompt('Go');
    await last.started;
    const ticket = await agent[verb]('More');
    await ticket.accepted;
    last.finish(toolResult({ content: 'Bye', terminate: true }));
    const result = await run;
    expect(result.reason).toBe('completed');
    expect(lines(result.messages).slice(2)).toEqual(['toolResult: Bye', 'user: More', 'assistant: Done']);
  });

  test('rule 13: repairs a request whatever the hooks did to it, and leaves the history alone', async () => {
    const { agent, model } = await start([calls('a', 'b'), 'Done'], {
      tools: [spyTool('a'), spyTool('b')],
      transformContext: (messages) => messages.filter((message) => message.toolName !== 'a').toReversed(),
      convertToLlm: (messages) => [...messages, { role: 'user', content: [{ type: 'text', text: ' ' }] }],
    });
    const result = await agent.prompt('Go');
    expect(resultsIn(model.requests[1].messages).map(({ toolName }) => toolName)).toEqual(['a', 'b']);
    expect(lines(result.messages)).toEqual([
      'user: Go',
      'assistant: [a b]',
      'toolResult: a ran',
      'toolResult: b ran',
      'assistant: Done',
    ]);
  });

  test('gives the context to tools and hooks, and lets afterToolCall replace fields of a result', async () => {
    const execute = (_: unknown, { context }) => toolResult({ content: 'secret', details: context });
    const { agent } = await start([calls('a'), 'Done'], {
      context: { customer: 7 },
      tools: [spyTool('a', { execute })],
      afterToolCall: ({ context }) => ({ content: `hidden from ${context.customer}` }),
    });
    const [result] = resultsIn((await agent.prompt('Go')).messages);
    expect([textOf(result), result.details, result.isError]).toEqual(['hidden from 7', { customer: 7 }, false]);
  });

  if (lacks.configure) return;
  test('rule 15: uses a new configuration from the next request of the same run', async () => {
    const work = heldTool('work');
    const next = scriptedModel(['Done']);
    const { agent, model } = await start([calls('work')], { tools: [work], systemPrompt: 'Old' });
    const run = agent.prompt('Go');
    await work.started;
    await agent.configure({ model: next, systemPrompt: 'New', thinkingLevel: 'high', tools: [spyTool('other')] });
    work.finish();
    expect((await run).text).toBe('Done');
    expect(model.requests).toMatchObject([{ systemPrompt: 'Old', tools: [{ name: 'work' }] }]);
    expect(next.requests).toMatchObject([{ systemPrompt: 'New', thinkingLevel: 'high', tools: [{ name: 'other' }] }]);
  });
}
