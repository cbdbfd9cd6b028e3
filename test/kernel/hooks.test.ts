// Hooks, custom roles, changes of configuration, and a typed final answer.

import { type } from 'arktype';
import { ModelError, RunError, textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { modelOf, scripted } from '../support/agent.ts';
import { assertEventOrder } from '../support/contract.ts';
import { calls, fail, lines, resultsIn, spyTool, unstamped } from '../support/script.ts';

describe.each([
  ['throws', (error) => fail(error)],
  ['rejects', async (error) => fail(error)],
])('user code that %s', (_, raise) => {
  const cause = new Error('Broken');

  test.each(['transformContext', 'convertToLlm', 'onOverflow', 'shouldStopAfterTurn', 'model'])(
    'rule 12, fault 43: in %s ends the run with a RunError',
    async (name) => {
      const broken = name === 'model' ? modelOf(() => raise(cause)) : () => raise(cause);
      const script = [name === 'onOverflow' ? new ModelError('context_overflow', 'Too long') : 'Ok'];
      const { agent, seen, errors } = scripted(script, { [name]: broken });
      const error = await agent.prompt('Go').catch((thrown) => thrown);
      expect(error).toBeInstanceOf(RunError);
      expect(error.cause).toBe(cause);
      expect(error).toMatchObject({
        code: name === 'model' ? 'model_error' : 'hook_error',
        result: { reason: 'error' },
      });
      expect(await agent.waitForIdle()).toBe(error.result);
      expect([seen.named('agent_end').length, errors]).toEqual([1, []]);
      assertEventOrder(seen.events);
    },
  );

  test.each([
    ['beforeToolCall', 0],
    ['needsApproval', 0],
    ['onApproval', 0],
    ['afterToolCall', 1],
  ])('fault 43: in %s fails only its own call', async (name, runs) => {
    const hook = (call) => ((call.args ?? call).bad ? raise(cause) : name === 'onApproval');
    const a = spyTool('a', { needsApproval: name === 'needsApproval' ? hook : name === 'onApproval' });
    const script = [calls({ name: 'a', arguments: { bad: true } }, 'a'), 'Ok'];
    const { agent } = scripted(script, { tools: [a], ...(name !== 'needsApproval' && { [name]: hook }) });
    const results = resultsIn((await agent.prompt('Go')).messages);
    expect(results.map(textOf)).toEqual([expect.stringContaining('Broken'), 'a ran']);
    expect(a.runs).toHaveLength(runs + 1);
  });
});

describe('shaping a request', () => {
  test.each([undefined, {}, [null], [{ role: 'user', content: 7 }]].map((value) => [value]))(
    'fails, naming the hook, when transformContext gives %j',
    async (value) => {
      const run = scripted(['Ok'], { transformContext: () => value }).agent.prompt('Go');
      await expect(run).rejects.toMatchObject({
        code: 'hook_error',
        message: expect.stringContaining('transformContext'),
      });
    },
  );

  test('runs transformContext and then convertToLlm, and what they change in place is only sent', async () => {
    const append = (text: string) => (messages) => ((messages[0].content[0].text += text), messages);
    const { agent, model } = scripted(['A', 'B'], { transformContext: append(' 1'), convertToLlm: append(' 2') });
    await agent.prompt('Go');
    await agent.prompt('Again');
    expect(model.requests.map(({ messages }) => textOf(messages[0]))).toEqual(['Go 1 2', 'Go 1 2']);
    expect(textOf(agent.state.messages[0])).toBe('Go');
  });

  test('keeps a note until reset, and counts what it cost', async () => {
    const seen: unknown[] = [];
    const { agent } = scripted(() => 'Ok', {
      async transformContext(messages, _signal, { notes, note }) {
        seen.push(notes.count);
        await note('count', (notes.count ?? 0) + 1, { input: 5 });
        return messages;
      },
    });
    expect((await agent.prompt('One')).usage.total).toBe(5);
    await agent.prompt('Two');
    agent.reset();
    await agent.prompt('Three');
    expect(seen).toEqual([undefined, 1, undefined]);
  });

  const note = { role: 'note', file: 'a.txt' };

  test('keeps a custom role in the history, and drops it from the request', async () => {
    const { agent, model } = scripted(['Ok'], { messages: [note] });
    await agent.prompt('Go');
    expect([unstamped(agent.state.messages[0]), lines(model.requests[0].messages)]).toEqual([note, ['user: Go']]);
  });

  test('sends a custom prompt as convertToLlm words it, also on continue() after a failure', async () => {
    const convertToLlm = (messages) => messages.map((m) => (m.role === 'note' ? { role: 'user', content: m.file } : m));
    const { agent, model } = scripted(['Hi', new Error('Down'), 'Ok'], { convertToLlm });
    await agent.prompt('Go');
    await agent.prompt(note).catch(() => {});
    expect((await agent.continue()).text).toBe('Ok');
    expect(lines(model.requests[2].messages)).toEqual(['user: Go', 'assistant: Hi', 'user: a.txt']);
  });

  test('gives beforeToolCall the call as it was sent, the validated arguments and the history', async () => {
    let given;
    const { agent } = scripted([calls({ name: 'a', arguments: { n: '1' } }), 'Ok'], {
      tools: [spyTool('a', { parameters: z.object({ n: z.number() }) })],
      beforeToolCall: (call) => void (given = { ...call }),
    });
    await agent.prompt('Go');
    expect(given).toMatchObject({ toolCall: { arguments: { n: '1' } }, args: { n: 1 }, signal: { aborted: false } });
    expect(lines(given.messages)).toEqual(['user: Go', 'assistant: [a]']);
  });
});

describe('configure', () => {
  test('rule 15, fault 45: from a tool changes the next request', async () => {
    const next = scriptedModel([calls('added'), 'Ok']);
    const added = spyTool('added');
    const execute = () => agent.configure({ model: next, systemPrompt: 'New', tools: [added] });
    const { agent } = scripted([calls('a')], { tools: [spyTool('a', { execute })] });
    await agent.prompt('Go');
    expect([next.requests[0].systemPrompt, added.runs.length]).toEqual(['New', 1]);
  });

  test('rule 15, fault 45: during a request leaves it and its calls as they were', async () => {
    const a = spyTool('a');
    const script = [() => (agent.configure({ tools: [], systemPrompt: 'New' }), calls('a')), calls('a'), 'Ok'];
    const { agent, model } = scripted(script, { tools: [a] });
    await agent.prompt('Go');
    expect(model.requests.map(({ systemPrompt }) => systemPrompt)).toEqual(['', 'New', 'New']);
    expect(a.runs).toHaveLength(1);
  });

  test('rule 15: during a backoff changes the next attempt', async () => {
    const { agent } = scripted([new ModelError('overloaded', 'Busy')], { retry: { baseDelayMs: 0 } });
    agent.subscribe((event) => event.type === 'retry' && agent.configure({ model: scriptedModel(['Ok']) }));
    expect((await agent.prompt('Go')).text).toBe('Ok');
  });

  test('rule 15: with a new model also replaces a fallback that has taken over', async () => {
    const execute = () => agent.configure({ model: scriptedModel(['From the new model']) });
    const { agent } = scripted([new ModelError('overloaded', 'Busy')], {
      retry: { attempts: 1 },
      fallbackModel: scriptedModel([calls('a'), 'From the fallback']),
      tools: [spyTool('a', { execute })],
    });
    expect((await agent.prompt('Go')).text).toBe('From the new model');
  });
});

describe('a typed output', () => {
  const output = z.object({ n: z.number() });

  test.each([
    ['Zod', output.transform(({ n }) => n + 1), '{"n":1}', 2],
    ['ArkType', type('number[]'), '[1]', [1]],
    ['JSON Schema', { type: 'boolean' }, 'false', false],
    ['null', z.null(), 'null', null],
    ['a fence', output, '\n```json\r\n{"n":1}\r\n```\n', { n: 1 }],
    ['a quoted number', output, '{"n":"1"}', { n: 1 }],
  ])('is read with %s', async (_, schema, text, expected) => {
    expect((await scripted([text]).agent.prompt('Go', { output: schema })).output).toEqual(expected);
  });

  test.each(['', 'Sure: {"n":1}', '{"n":1234567890123456789}'])('is asked for again after %j', async (text) => {
    const { agent, seen } = scripted([text, '{"n":2}']);
    expect((await agent.prompt('Go', { output })).output).toEqual({ n: 2 });
    expect(agent.state.errorMessage).toBeUndefined();
    assertEventOrder(seen.events);
  });

  test('is the answer after the tools and follow-ups, and is asked for in its own run only', async () => {
    const { agent, model } = scripted([calls('a'), '{"n":1}', '{"n":2}', 'Hi'], { tools: [spyTool('a')] });
    agent.followUp('More', { wake: false });
    expect((await agent.prompt('Go', { output })).output).toEqual({ n: 2 });
    expect(await agent.prompt('Next')).not.toHaveProperty('output');
    expect(model.requests[3].systemPrompt).toBe('');
  });

  test.each([
    ['truncated', { text: '{"n":1}', stopReason: 'length' }, {}],
    ['stopped', '{"n":1}', { shouldStopAfterTurn: () => true }],
    ['limit', 'Wrong', { limits: { turns: 1 } }],
  ])('rule 12: is absent from a run that ends as %s', async (reason, reply, options) => {
    const result = await scripted([reply], options).agent.prompt('Go', { output });
    expect([result.reason, result.output, result.text]).toEqual([reason, undefined, undefined]);
  });

  test('outlasts a suspension', async () => {
    const { agent } = scripted([calls('a'), '{"n":1}'], { tools: [spyTool('a', { needsApproval: true })] });
    await agent.approve((await agent.prompt('Go', { output })).pendingApprovals[0].approvalId);
    expect((await agent.waitForIdle()).output).toEqual({ n: 1 });
  });
});
