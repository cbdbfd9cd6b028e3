import { readFileSync } from 'node:fs';
import { readLog } from 'loopchart/durable';
import { expect, test } from 'vitest';
import { call, desk, texts } from './desk.ts';

// Written by the first release, and never to be written again: every later release must open it.
const VERSION_1 = readFileSync(new URL('fixtures/format-1.jsonl', import.meta.url), 'utf8')
  .trim()
  .split(/\r?\n/);

async function load(store, [first, ...rest]) {
  await store.create('chat', 'log', first);
  for (const [index, data] of rest.entries()) await store.append('chat', { logId: 'log', after: index + 1, data });
}

test('a format 1 log opens whole, and its open run finishes', async () => {
  const d = desk([]);
  await load(d.store, VERSION_1);
  const notes = [];
  const agent = await d.open({
    tools: [d.tool('look'), d.tool('pay')],
    transformContext: (messages, _signal, request) => (notes.push(request.notes), messages),
  });
  expect(agent.state).toMatchObject({
    status: 'awaiting-approval',
    context: { customer: 'c-7' },
    queued: [{ queue: 'followUp', message: { content: [{ text: 'Then say goodbye.' }] } }],
    pendingApprovals: [{ toolName: 'pay', args: { order: 2 } }],
  });
  expect(texts(agent)).toEqual([
    'Look at this.',
    'Be brief.',
    'Looking.',
    'look ok',
    'Seen.',
    'Stop that.',
    '',
    'Pay both.',
    '',
  ]);
  expect(agent.state.messages[0].content[1]).toEqual({ type: 'image', data: 'AAAA', mimeType: 'image/png' });

  await agent.approve(agent.state.pendingApprovals[0].approvalId);
  expect(await agent.waitForIdle()).toMatchObject({ reason: 'completed', usage: { total: 13 } });
  expect(texts(agent).slice(9)).toEqual([
    expect.stringMatching(/denied.*Too much/),
    'pay ok',
    'Done.',
    'Then say goodbye.',
    'Done.',
  ]);
  expect([d.runs.map(({ args }) => args), notes[0]]).toEqual([[{ order: 2 }], { summary: 'kept' }]);
});

test('the messages of a format 1 log have ids and times that never change, and can be gone back to', async () => {
  const d = desk([]);
  await load(d.store, VERSION_1);
  const agent = await d.open();
  const { messages } = agent.state;
  expect(new Set(messages.map(({ id }) => id)).size).toBe(messages.length);
  expect(messages.every(({ timestamp }) => timestamp > 0)).toBe(true);
  await agent.abort();
  await agent.waitForIdle();
  await agent.rewind(messages[5].id);
  expect((await d.open()).state.messages).toEqual(messages.slice(0, 5));
});

/** Version 0.1 stops at an entry that begins with a `conversation` record of another format, and at nothing else that is JSON. */
function releasedReaderStopsAt({ entries }) {
  const stops = ({ records: [first] }) => first.type === 'conversation' && first.format !== 1;
  return entries.find(({ data }) => stops(JSON.parse(data)))?.seq;
}

test('the reader of format 1 stops at the first entry that this version writes, and not before', async () => {
  const d = desk([]);
  await load(d.store, VERSION_1);
  const agent = await d.open();
  expect(releasedReaderStopsAt(await d.store.read('chat', 0))).toBeUndefined();
  await agent.steer('New.', { wake: false }).accepted;
  expect(releasedReaderStopsAt(await d.store.read('chat', 0))).toBe(VERSION_1.length + 1);
  await d.open({ id: 'new' });
  expect(releasedReaderStopsAt(await d.store.read('new', 0))).toBe(1);
});

test('queued input is stored once, and the audit trail has it where it was delivered too', async () => {
  const d = desk([]);
  const agent = await d.open();
  agent.steer([{ type: 'image', mimeType: 'image/png', data: 'PIXELSAA' }]);
  await agent.waitForIdle();
  const count = (value) => JSON.stringify(value).split('PIXELS').length - 1;
  expect([count(await d.store.read('chat', 0)), count(await d.log())]).toEqual([1, 2]);
});

test.each([
  [
    'a newer format',
    (lines) => lines.with(0, lines[0].replace('"format":1', '"format":3')),
    /format 3.*Upgrade loopchart/,
  ],
  ['a newer format further on', (lines) => [...lines, '{"format":3,"at":1,"records":[{"type":"stop"}]}'], /format 3/],
  ['a damaged entry', (lines) => lines.with(3, lines[3].slice(0, 20)), /Entry 4 .* damaged/],
  ['something else', () => ['{"hello":1}'], /Entry 1 .* damaged/],
])('a log with %s is refused, untouched', async (_, change, message) => {
  const d = desk([]);
  await load(d.store, change(VERSION_1));
  const before = await d.store.read('chat', 0);
  await expect(d.open()).rejects.toThrow(message);
  expect(await d.store.read('chat', 0)).toEqual(before);
});

test('the log reads as an audit trail, with intent before effect and no deltas', async () => {
  const d = desk([[call('pay')], { text: ['Do', 'ne.'] }]);
  const agent = await d.open({ tools: [d.tool('pay', { needsApproval: true })], onApproval: () => true });
  await agent.prompt('Go.');
  await agent.close();
  const log = await readLog(d.store, 'chat');
  const wanted = /^(run_|message|approval_|tool_)/;
  expect(log.map(({ type }) => type).filter((type) => wanted.test(type))).toEqual([
    'run_start',
    'message',
    'approval_request',
    'approval_decision',
    'tool_start',
    'tool_result',
    'message',
    'run_end',
  ]);
  expect(log.every(({ at, seq }) => at > 0 && seq > 0)).toBe(true);
  expect(JSON.stringify(log)).not.toContain('"Do"');
  expect(await readLog(d.store, 'none')).toEqual([]);
});

test.each([
  [{ store: undefined }, /"store" needs a store/],
  [{ id: '' }, /id must be text/],
  [{ id: 'a\0' }, /id must be text/],
  [{ leaseMs: 0 }, /leaseMs/],
  [{ model: undefined }, /needs a model/],
  [{ limits: { turns: -1 } }, /limits.turns/],
  [{ context: { db: { query() {} } } }, /context\.db\.query is a function.*"deps"/],
  [{ context: { roles: [new Set()] } }, /context\.roles\[0\] is an instance of Set/],
  [{ storeTimeoutMs: 0 }, /storeTimeoutMs/],
  [{ commit() {} }, /"commit"/],
])('opening with %o fails, and leaves no conversation behind', async (options, message) => {
  const d = desk([]);
  await expect(d.open(options)).rejects.toThrow(message);
  expect(await d.store.list()).toEqual([]);
});
