import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { Agent, ModelError, toolResult } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { memoryStore, openConversation, readLog } from 'loopchart/durable';
import { recordTrace } from 'loopchart/inspect';
import { replay, scriptedModel } from 'loopchart/testing';
import { describe, expect, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import { readingAgent, toolThat } from '../inspect/entries.ts';
import { widened } from '../support/widen.ts';

const SAME = { same: true, difference: undefined };
const forbidden = (what) => () => expect.fail(`${what} was called.`);
const NO_MODEL = { provider: 'none', id: 'none', stream: forbidden('The model') };
const withoutExecute = (options) => ({
  ...options,
  model: NO_MODEL,
  tools: options.tools?.map((tool) => ({ ...tool, execute: forbidden('execute') })),
});
const calls = (...all) => ({ toolCalls: all.map(([name, args]) => ({ name, arguments: args })) });

/** One conversation, as a log and as a trace. */
async function record(options, script, play) {
  const store = memoryStore();
  const agent = await openConversation({ ...options, store, id: 'one', model: scriptedModel(script) });
  const trace = recordTrace(agent);
  await play(agent);
  await agent.waitForIdle();
  await agent.close();
  return { log: await readLog(store, 'one'), trace: trace.text() };
}

const capAt = (cap) =>
  createMachine({
    context: { paid: 0, cap },
    on: {
      'call.look': { guard: () => true },
      'call.refund': {
        description: 'Within the cap.',
        guard: ({ context, event }) => context.paid + event.args.amount <= context.cap,
        actions: assign({ paid: ({ context, event }) => context.paid + event.args.amount }),
      },
      'cap.raised': { actions: assign({ cap: ({ event }) => event.to }) },
    },
  });

describe.each(['log', 'trace'])('a %s', (kind) => {
  const look = toolThat('look', () => ({ card: '4111', total: 80 }));
  const refund = toolThat('refund', () => 'Refunded', { needsApproval: true });
  const desk = { systemPrompt: 'Be kind.', tools: [look, refund], workflow: capAt(100) };
  const script = [calls(['look', {}]), calls(['refund', { amount: 80 }]), 'Done.'];
  const recorded = record({ ...desk, onApproval: () => true }, script, (agent) => agent.prompt('Refund me'));
  const against = async (changes) => replay((await recorded)[kind], withoutExecute({ ...desk, ...changes }));

  test('is the same under the same options, with no model call and no execute', async () => {
    expect(await against({ onApproval: forbidden('onApproval') })).toEqual(SAME);
    expect(await replay((await recorded)[kind], desk)).toEqual(SAME);
  });

  test.each([
    [{ systemPrompt: 'Be curt.' }, /^Run 1, turn 1: the request is not as recorded: its system prompt .*"Be curt."/],
    [
      { tools: [{ ...look, description: 'Other' }, refund] },
      /^Run 1, turn 1: the request .*(tools differ|definition of look)/,
    ],
    [{ thinkingLevel: 'high' }, /its thinking level was unset, and is now high/],
    [
      { transformContext: (messages) => messages.slice(-2) },
      /^Run 1, turn 2: the request is not as recorded: .*message/,
    ],
    [
      { workflow: capAt(50) },
      /^Run 1, turn 2: in the recording an approval was asked for refund .* but now refund was refused .*Within the cap/,
    ],
    [
      { tools: [look, { ...refund, needsApproval: false }] },
      /an approval was asked for refund with "{"amount":80}", but now refund ran/,
    ],
    [
      { beforeToolCall: () => ({ block: true, reason: 'No.' }) },
      /look ran and gave the result .* but now look was refused and gave the error "No."/,
    ],
    [{ beforeToolCall: ({ args }) => void (args.all = true) }, /but now look ran with {"all":true}/],
    [
      { afterToolCall: () => ({ content: 'Hidden' }) },
      /^Run 1, turn 1: .*4111.* but now look ran and gave the result "Hidden"/,
    ],
    [
      { afterReply: ({ message }) => message.stopReason === 'stop' && { text: 'Bye.' } },
      /the reply was "Done.", but now the reply was "Bye."/,
    ],
    [
      { limits: { turns: 2 } },
      /^Run 1, turn 3: in the recording the model was asked, but now the run ended as "limit" \(turns\)/,
    ],
    [
      { transformContext: () => Promise.reject(new Error('Broken')) },
      /now the run ended as "error" \(hook_error\): transformContext failed: Broken/,
    ],
  ])('names the first difference that changed options make (%#)', async (changes, words) => {
    expect(await against(changes)).toEqual({ same: false, difference: expect.stringMatching(words) });
  });

  test('does not put a result or a reply through a hook that has changed it already', async () => {
    const afterToolCall = ({ result }) => ({ content: `${result.content[0].text}!` });
    const options = {
      tools: [look],
      afterToolCall,
      afterReply: ({ message }) => ({ text: `${message.content.length}!` }),
    };
    const both = await record(options, [calls(['look', {}]), 'Done.'], (agent) => agent.prompt('Go'));
    expect(await replay(both[kind], withoutExecute(options))).toEqual(SAME);
  });

  test('plays summaries, and calls neither their model nor that of a workflow’s state', async () => {
    const optionsWith = (model, summariser, contextWindow = 400) => ({
      tools: [toolThat('look', () => 'word '.repeat(80))],
      workflow: createMachine({ meta: { model, tools: ['look'] } }),
      ...compaction({ model: summariser, contextWindow }),
    });
    const model = scriptedModel((_, index) => (index < 6 ? calls(['look', { index }]) : 'Done.'));
    const summariser = scriptedModel(() => 'Looked.');
    const both = await record(optionsWith(model, summariser), [], (agent) =>
      agent.prompt('Go').then(() => agent.compact()),
    );
    expect(summariser.requests.length).toBeGreaterThan(1);
    expect(await replay(both[kind], optionsWith(NO_MODEL, NO_MODEL))).toEqual(SAME);
    const { difference } = await replay(both[kind], optionsWith(NO_MODEL, NO_MODEL, 100_000));
    expect(difference).toContain('in the recording a summary was written, but now the model was asked');
  });

  test('plays an edited approval, a result from outside, and calls that were aborted', async () => {
    const ask = toolThat('ask', undefined, { resultSchema: { type: 'object' } });
    const options = { ...desk, tools: [look, refund, ask], workflow: undefined };
    const batch = calls(['refund', { amount: 80 }], ['refund', { amount: 9 }], ['ask', {}], ['ask', { again: true }]);
    const both = await record(options, [batch, 'Done.'], async (agent) => {
      const [edited, aborted] = (await agent.prompt('Go')).pendingApprovals;
      await agent.approve(edited.approvalId, { args: { amount: 50 }, by: 'kim' });
      await agent.abortCall(aborted.toolCallId);
      const [answered, dropped] = (await agent.waitForIdle()).pendingResults;
      await agent.respond(answered.toolCallId, { ok: true });
      await agent.abortCall(dropped.toolCallId);
    });
    expect(await replay(both[kind], options)).toEqual(SAME);
    const beforeToolCall = ({ args }) => ({ block: args.amount === 50, reason: 'Not 50.' });
    expect((await replay(both[kind], { ...options, beforeToolCall })).difference).toMatch(
      /decision on refund is now refused.*Not 50/,
    );
  });

  test.each([
    ['before the first run', () => {}],
    ['after a reset', (agent) => agent.prompt('Hi').then(() => agent.reset())],
    [
      'after going back to the start',
      (agent) => agent.prompt('Hi').then(({ messages }) => agent.rewind(messages[0].id)),
    ],
  ])('plays an event that was sent %s', async (_, before) => {
    const states = { triage: { on: { escalated: 'billing' } }, billing: { meta: { systemPrompt: 'Invoices.' } } };
    const options = { workflow: createMachine({ initial: 'triage', states }) };
    const both = await record(options, ['One.', 'Two.'], async (agent) => {
      await before(agent);
      await agent.send({ type: 'escalated' });
      await agent.prompt('Go');
    });
    expect(await replay(both[kind], options)).toEqual(SAME);
  });

  test('goes back to the summary of an earlier place', async () => {
    const options = compaction({ model: scriptedModel((_, index) => `Summary ${index}.`) });
    const both = await record(
      options,
      () => 'word '.repeat(80),
      async (agent) => {
        for (const text of ['a', 'b', 'c', 'd', 'e', 'f']) {
          await agent.prompt(text);
          if (text === 'b' || text === 'e') await agent.compact();
        }
        const { id } = agent.state.messages.at(-1);
        await agent.rewind(agent.state.messages[6].id);
        await agent.prompt('g');
        await agent.switchTo(id);
        await agent.prompt('h');
      },
    );
    expect(await replay(both[kind], options)).toEqual(SAME);
  });

  test('counts the tokens that a tool has spent towards the limit', async () => {
    const usage = { input: 30, output: 0, cacheRead: 0, cacheWrite: 0, total: 30 };
    const options = { tools: [toolThat('look', (_, { addUsage }) => addUsage(usage))], limits: { tokens: 50 } };
    const both = await record(
      options,
      () => calls(['look', {}]),
      (agent) => agent.prompt('Go'),
    );
    expect(await replay(both[kind], options)).toEqual(SAME);
    expect((await replay(both[kind], { ...options, limits: {} })).difference).toContain('ended as "limit" (tokens)');
  });

  test('says so if it lacks what the workflow was told of a result', async () => {
    const found = { guard: ({ event }) => event.result.ok, target: 'found' };
    const states = { looking: { meta: { tools: ['look'] }, on: { 'result.look': found } }, found: {} };
    const replayed = async (value) => {
      const workflow = createMachine({ initial: 'looking', states });
      const options = { tools: [toolThat('look', () => value)], workflow, limits: { toolResultChars: 300 } };
      const both = await record(options, [calls(['look', {}]), 'Done.'], (agent) => agent.prompt('Go'));
      return (await replay(both[kind], options)).difference ?? 'same';
    };
    expect(await replayed({ ok: true, text: 'x'.repeat(400) })).toContain('the workflow may have been told more');
    expect(await replayed(toolResult({ content: 'Found.', details: { ok: true } }))).toMatch(
      kind === 'log' ? /^same$/ : /lacks the details of the result of look/,
    );
  });

  test('plays a typed answer and its correction', async () => {
    const output = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
    const both = await record({}, ['Seven', '{"n":7}'], (agent) => agent.prompt('Count', { output }));
    expect(await replay(both[kind], {})).toEqual(SAME);
  });

  test('of any conversation is the same under its own options', async () => {
    const name = fc.constantFrom('look', 'refund', 'fail', 'slow', 'finish', 'missing');
    const args = fc.constantFrom({ amount: 30 }, { amount: 90 }, '{"amount":');
    const during = fc.constantFrom('', '', '', 'steer', 'followUp', 'cancelled', 'stop', 'abort', 'send');
    const reply = fc.oneof(
      {
        weight: 6,
        arbitrary: fc.array(fc.tuple(name, args), { minLength: 1, maxLength: 3 }).map((all) => calls(...all)),
      },
      { weight: 3, arbitrary: fc.constant({ text: 'Fine.', thinking: 'Hm.' }) },
      fc.constantFrom(
        { error: new ModelError('overloaded', 'Busy.') },
        { error: new Error('Broken.') },
        { text: 'Cut', stopReason: 'length' },
      ),
    );
    const between = fc.constantFrom('prompt', 'prompt', 'prompt', 'regenerate', 'reset', 'send', 'steer', 'continue');
    const settings = fc.record({
      toolExecution: fc.constantFrom('parallel', 'sequential'),
      steeringMode: fc.constantFrom('all', 'one-at-a-time'),
      limits: fc.constantFrom({}, { turns: 2 }),
    });
    const plays = async (turns, verbs, chosen, approves) => {
      let agent;
      let count = 0;
      const act = {
        '': () => {},
        steer: () => agent.steer(`Steering ${count++}`, { wake: false }).accepted,
        followUp: () => agent.followUp(`Follow-up ${count++}`).accepted,
        cancelled: () => agent.followUp('Never mind').cancel(),
        stop: () => agent.stop(),
        abort: () => agent.abort(),
        send: () => agent.send({ type: 'cap.raised', to: 100 + 50 * ++count }),
        prompt: () => agent.prompt(`Prompt ${count++}`),
        regenerate: () => agent.regenerate(),
        continue: () => agent.continue(),
        reset: () => agent.reset(),
      };
      const options = {
        ...chosen,
        retry: { baseDelayMs: 0, attempts: 2 },
        timeouts: { abortGraceMs: 0 },
        workflow: createMachine({ ...capAt(100).config, meta: { tools: ['fail', 'slow', 'finish'] } }),
        tools: [
          look,
          refund,
          toolThat('fail', () => Promise.reject(new Error('No such order.'))),
          toolThat('slow', () => new Promise(() => {}), { timeoutMs: 1 }),
          toolThat('finish', () => toolResult({ content: 'Finished', terminate: true })),
        ],
      };
      const answer = async (_, index) => {
        const [given = 'The end.', what = ''] = turns[index] ?? [];
        await act[what]();
        return given;
      };
      const both = await record(
        { ...options, onApproval: () => count++ % approves === 0, onError: () => {} },
        answer,
        async (opened) => {
          agent = opened;
          for (const verb of ['prompt', ...verbs]) {
            await Promise.resolve()
              .then(act[verb])
              .catch(() => {});
            await agent.waitForIdle();
          }
        },
      );
      expect(await replay(both[kind], withoutExecute(options))).toEqual(SAME);
    };
    const inputs = [
      fc.array(fc.tuple(reply, during), { maxLength: 8 }),
      fc.array(between, { maxLength: 4 }),
      settings,
      fc.integer({ min: 1, max: 3 }),
    ];
    await fc.assert(fc.asyncProperty(...inputs, plays), { seed: 11, numRuns: widened(5) });
  });
});

test('plays a run that waited for its approval across two handles', async () => {
  const store = memoryStore();
  const options = { tools: [toolThat('pay', () => 'Paid', { needsApproval: true })], context: { customer: 7 } };
  const first = await openConversation({ ...options, store, id: 'one', model: scriptedModel([calls(['pay', {}])]) });
  const { pendingApprovals } = await first.prompt('Pay');
  await first.close();
  expect(await replay(await readLog(store, 'one'), options)).toEqual(SAME);
  const second = await openConversation({ ...options, store, id: 'one', model: scriptedModel(['Done.']) });
  await second.approve(pendingApprovals[0].approvalId);
  await second.waitForIdle();
  await second.close();

  const beforeToolCall = ({ context }) => ({ block: context.customer !== 7 });
  expect(await replay(await readLog(store, 'one'), { tools: options.tools, beforeToolCall })).toEqual(SAME);
});

test('plays a trace of version 1, which has no requests to compare', async () => {
  const saved = readFileSync(new URL('../inspect/fixtures/version-1.jsonl', import.meta.url));
  const read = toolThat('read', forbidden('execute'), { needsApproval: true });
  expect(await replay(saved, { tools: [read] })).toEqual(SAME);
  expect((await replay(saved, { tools: [] })).difference).toContain('Unknown tool "read"');
});

test('refuses what cannot be replayed, and says why', async () => {
  const agent = readingAgent();
  const [bare, small, unused] = [
    recordTrace(agent, { content: false }),
    recordTrace(agent, { maxBytes: 1_000 }),
    recordTrace(readingAgent()),
  ];
  const whole = recordTrace(agent);
  await agent.prompt('Go');
  await expect(replay(bare, {})).rejects.toThrow('"content: false"');
  await expect(replay(small, {})).rejects.toThrow('a larger "maxBytes"');
  for (const empty of [unused, []]) await expect(replay(empty, {})).rejects.toThrow('nothing to replay');
  await expect(replay('trace.jsonl', {})).rejects.toThrow('read the file first');
  await expect(replay(new Agent({ model: NO_MODEL }), {})).rejects.toThrow('replay takes what readLog gives');
  await expect(replay([{ type: 'turn_end' }], {})).rejects.toThrow('Record 1 of the log cannot be replayed');
  await expect(replay(whole, { systemPromt: '' })).rejects.toThrow('no option "systemPromt"');
  await expect(replay(whole, {}, { agent: 'other' })).rejects.toThrow('It has: "agent"');
});
