import { Agent, fromAgent, ModelError, tool } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { assign, createActor, createMachine, sendTo, toPromise, waitFor } from 'xstate';
import { z } from 'zod';
import { calls, heldTool, lines, spyTool } from '../support/script.ts';

function start(logic, on = {}, options = {}) {
  const keep = (key) => assign({ [key]: ({ event }) => event[key] });
  const machine = createMachine({
    context: {},
    initial: 'working',
    states: {
      working: {
        invoke: {
          id: 'agent',
          src: logic,
          input: { prompt: 'Go' },
          onDone: { target: 'over', actions: keep('output') },
          onError: { target: 'over', actions: keep('error') },
        },
        on: {
          leave: 'over',
          again: { target: 'working', reenter: true },
          tell: { actions: sendTo('agent', ({ event }) => event.command) },
          ...on,
        },
      },
      over: {},
    },
  });
  const actor = createActor(machine, options).start();
  return { actor, ended: waitFor(actor, (state) => state.matches('over')).then(({ context }) => context) };
}

test('is done with the typed result, and tells its parent of each event but the deltas', async () => {
  const seen = [];
  const logic = fromAgent(new Agent({ model: scriptedModel(['{"n":1}']) }), { output: z.object({ n: z.number() }) });
  const { ended } = start(logic, { 'agent.*': { actions: ({ event }) => seen.push(event.type.slice(6)) } });
  expect((await ended).output).toMatchObject({ reason: 'completed', output: { n: 1 } });
  expect(seen.join(' ')).toBe(
    'agent_start turn_start message_start message_end message_start message_end turn_end agent_end',
  );
});

test('runs with no parent, and a function makes an agent for each actor', async () => {
  const model = scriptedModel(({ messages }) => String(messages.length));
  const logic = fromAgent(() => new Agent({ model }));
  const results = await Promise.all(
    ['A', 'B'].map((prompt) => toPromise(createActor(logic, { input: { prompt } }).start())),
  );
  expect(results.map(({ text }) => text)).toEqual(['1', '1']);
});

test.each([
  ['Done', { output: { text: 'Done' } }],
  [new ModelError('quota', 'None'), { error: { name: 'RunError', code: 'quota' } }],
])('stays open through a suspension, until the run ends with %s', async (last, outcome) => {
  const pay = spyTool('pay', { needsApproval: true });
  const agent = new Agent({ model: scriptedModel([calls('pay'), last]), tools: [pay], onError() {} });
  const { actor, ended } = start(fromAgent(agent), {
    'agent.approval_request': { actions: assign(({ event }) => event) },
  });
  const { context } = await waitFor(actor, (state) => state.context.approvalId);
  expect(await agent.waitForIdle()).toMatchObject({ reason: 'suspended' });
  actor.send({ type: 'tell', command: { type: 'approve', approvalId: context.approvalId } });
  expect(await ended).toMatchObject(outcome);
  expect(pay.runs).toHaveLength(1);
});

test('takes input that is sent as it starts', async () => {
  const agent = new Agent({ model: scriptedModel(['A', 'B']) });
  const { actor, ended } = start(fromAgent(agent));
  actor.send({ type: 'tell', command: { type: 'followUp', input: 'More' } });
  expect(lines((await ended).output.messages)).toEqual(['user: Go', 'assistant: A', 'user: More', 'assistant: B']);
});

test('fails on a command with bad input', async () => {
  const { actor, ended } = start(fromAgent(new Agent({ model: scriptedModel(['A']) })));
  actor.send({ type: 'tell', command: { type: 'steer', input: '' } });
  expect((await ended).error.message).toMatch(/input is empty/);
});

test('aborts the run when its state is left', async () => {
  const slow = heldTool('slow');
  const agent = new Agent({ model: scriptedModel([calls('slow')]), tools: [slow], timeouts: { abortGraceMs: 0 } });
  const { actor } = start(fromAgent(agent));
  await slow.started;
  actor.send({ type: 'leave' });
  expect(await agent.waitForIdle()).toMatchObject({ reason: 'aborted' });
});

test('waits for the aborted run when its state is entered again', async () => {
  const slow = heldTool('slow');
  const agent = new Agent({
    model: scriptedModel([calls('slow'), 'Second']),
    tools: [slow],
    timeouts: { abortGraceMs: 0 },
  });
  const { actor, ended } = start(fromAgent(agent));
  await slow.started;
  actor.send({ type: 'again' });
  expect(await ended).toMatchObject({ output: { text: 'Second' } });
});

test("fails on an agent that is busy, and leaves the other caller's run alone", async () => {
  const slow = heldTool('slow');
  const agent = new Agent({ model: scriptedModel([calls('slow'), 'Mine']), tools: [slow] });
  const running = agent.prompt('First');
  const { actor, ended } = start(fromAgent(agent));
  actor.send({ type: 'tell', command: { type: 'abort' } });
  expect((await ended).error.message).toMatch(/during a run/);
  slow.finish();
  expect(await running).toMatchObject({ text: 'Mine' });
});

test('shows an inspector nothing of the model', async () => {
  let shown = '';
  const model = { ...scriptedModel(['A']), apiKey: 'made-up-key' };
  await start(fromAgent(new Agent({ model })), {}, { inspect: (event) => (shown += JSON.stringify(event)) }).ended;
  expect(shown).toContain('agent.turn_end');
  expect(shown).not.toContain('made-up-key');
});

test('is done with the result and the events of its own run, when input wakes another as that ends', async () => {
  const tools = [spyTool('pay', { needsApproval: true })];
  const agent = new Agent({ model: scriptedModel([calls('pay'), '{"n":1}', 'Other']), tools });
  const stop = agent.subscribe(({ type }) => void (type === 'agent_end' && (stop(), agent.followUp('More'))));
  let starts = 0;
  const { actor, ended } = start(fromAgent(agent, { output: z.object({ n: z.number() }) }), {
    'agent.approval_request': { actions: assign(({ event }) => event) },
    'agent.agent_start': { actions: () => starts++ },
  });
  const { context } = await waitFor(actor, (state) => state.context.approvalId);
  await agent.waitForIdle();
  await agent.approve(context.approvalId);
  expect([(await ended).output, starts]).toMatchObject([{ text: '{"n":1}', output: { n: 1 } }, 1]);
  expect(await agent.waitForIdle()).toMatchObject({ text: 'Other' });
});

test('fails if the answer of a run that another has overtaken no longer fits its schema', async () => {
  const tools = [spyTool('pay', { needsApproval: true })];
  const agent = new Agent({ model: scriptedModel([calls('pay'), '{"n":1}', 'Other']), tools });
  let isInStock = true;
  const stop = agent.subscribe(({ type }) => {
    if (type !== 'agent_end') return;
    stop();
    isInStock = false;
    agent.followUp('More');
  });
  const output = z.object({ n: z.number().refine(() => isInStock) });
  const { actor, ended } = start(fromAgent(agent, { output }), {
    'agent.approval_request': { actions: assign(({ event }) => event) },
  });
  const { context } = await waitFor(actor, (state) => state.context.approvalId);
  await agent.waitForIdle();
  await agent.approve(context.approvalId);
  expect((await ended).error).toMatchObject({ code: 'invalid_output', result: { partialText: '{"n":1}' } });
});

test('says what its input is when it has none', async () => {
  const actor = createActor(fromAgent(new Agent({ model: scriptedModel([]) })));
  await expect(toPromise(actor.start())).rejects.toThrow('{ prompt }');
});

test('takes results and abortCall as commands, and a result that is refused does not end the run', async () => {
  const ask = tool({ name: 'ask', description: 'Ask', resultSchema: z.number() });
  const agent = new Agent({ model: scriptedModel([calls('ask', 'slow'), 'Done']), tools: [ask, heldTool('slow')] });
  const command = (given) => sendTo('agent', given);
  const { ended } = start(fromAgent(agent), {
    'agent.result_request': { actions: command({ type: 'respond', toolCallId: 'ask', value: 'many' }) },
    'agent.command_refused': { actions: command({ type: 'respond', toolCallId: 'ask', value: 7 }) },
    'agent.result_end': { actions: command({ type: 'abortCall', toolCallId: 'slow' }) },
  });
  expect(lines((await ended).output.messages).slice(2)).toEqual([
    'toolResult: 7',
    expect.stringMatching(/aborted/),
    'assistant: Done',
  ]);
});
