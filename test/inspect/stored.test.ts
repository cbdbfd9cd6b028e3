import { readFileSync } from 'node:fs';
import { ModelError } from 'loopchart';
import { memoryStore, openConversation } from 'loopchart/durable';
import { recordTrace } from 'loopchart/inspect';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { Recorder } from '../../src/inspect/record.ts';
import { entriesOf, toolThat } from './entries.ts';

async function loaded(store, id, options = {}) {
  const recorder = new Recorder(options);
  await recorder.load(store, id);
  return recorder.log;
}

/** The states that the run chart went through, but for those that it only stayed in. */
const pathIn = (trace) =>
  entriesOf(trace, 'step')
    .filter(({ actor }) => actor === 'run')
    .map(({ to }) => to.split('.')[0])
    .filter((state, index, all) => state !== all[index - 1]);

const read = { toolCalls: [{ name: 'read' }, { name: 'read', arguments: { other: true } }] };

test.each([
  ['a parallel batch', [read, 'Done.'], {}],
  ['a sequential batch', [read, 'Done.'], { toolExecution: 'sequential' }],
  [
    'approvals',
    [read, 'Done.'],
    { tools: [toolThat('read', () => 'ok', { needsApproval: true })], onApproval: () => true },
  ],
  ['a result from outside', [read], { tools: [toolThat('read', undefined)] }],
  ['a retry', [new ModelError('overloaded', 'Busy.'), 'Done.'], { retry: { baseDelayMs: 0 } }],
  ['a limit', [read], { limits: { turns: 1 } }],
  ['an error', [new Error('Broken.')], {}],
  [
    'queued input',
    ['One.', 'Two.'],
    {},
    (agent) => [agent.steer('Now', { wake: false }), agent.followUp('Later', { wake: false })],
  ],
])(
  'the states worked out from a log with %s are those that its run went through',
  async (_, script, options, queue?) => {
    const store = memoryStore();
    const tools = [toolThat('read', () => 'ok')];
    const agent = await openConversation({ store, id: 'one', model: scriptedModel(script), tools, ...options });
    const live = recordTrace(agent);
    queue?.(agent);
    await agent.prompt('Go').catch(() => {});
    const path = pathIn(live);
    await agent.close();
    expect(pathIn(await loaded(store, 'one'))).toEqual(path);
  },
);

test('a log of format 1 is told whole, and with content: false without its words', async () => {
  const lines = readFileSync(new URL('../durable/fixtures/format-1.jsonl', import.meta.url), 'utf8')
    .trim()
    .split('\n');
  const entries = lines.map((data, index) => ({ seq: index + 1, data }));
  const store = { append: () => expect.fail('It wrote.'), read: async () => ({ logId: 'log', entries }) };
  const trace = await loaded(store, 'old');
  expect(entriesOf(trace, 'run_end').map(({ reason }) => reason)).toEqual(['completed', 'completed', 'aborted']);
  expect(entriesOf(trace, 'approval_end')).toMatchObject([{ approved: false, reason: 'Too much.' }]);
  expect((await loaded(store, 'old', { content: false })).text()).not.toMatch(
    /Too much|Look at this|Be brief|look ok|Busy/,
  );
});

test('a conversation that is not there is an error, and is not made', async () => {
  const store = memoryStore();
  await expect(loaded(store, 'missing')).rejects.toThrow('The store has no conversation "missing".');
  expect(await store.list()).toEqual([]);
});

test('a watch follows a rewind and a switch, and lists the branches', async () => {
  const agent = await openConversation({
    store: memoryStore(),
    id: 'one',
    model: scriptedModel(['First.', 'Second.']),
  });
  const trace = recordTrace(agent);
  await agent.prompt('Go');
  const first = agent.state.messages[1];
  await agent.regenerate();
  await agent.switchTo(first.id);
  await agent.close();
  const told = entriesOf(trace).filter(({ type }) => type === 'message' || type === 'reset');
  expect(told.map(({ blocks, drop }) => blocks?.[0].text ?? drop)).toEqual(['Go', 'First.', 1, 'Second.', 1, 'First.']);
  expect(entriesOf(trace, 'branches').at(-1).branches).toMatchObject([
    { current: true },
    { current: false, shared: 1, messages: [{ text: 'Second.' }] },
  ]);
});
