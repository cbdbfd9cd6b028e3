import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent } from 'loopchart';
import { audit } from 'loopchart/check';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test } from 'vitest';
import { airlinePolicies } from '../../examples/airline/policies.ts';
import { historyOf, readRecordings, RECORDED_AT, replay } from '../../examples/airline/recordings.ts';
import { airlineTools } from '../../examples/airline/tools.ts';
import { airlineDesk } from '../../examples/airline/workflow.ts';

const says = (content) => [{ role: 'user', content }];
const answers = [{ role: 'assistant', content: 'Anything else?' }];
const calls = (name, args, result) => [
  { role: 'assistant', content: null, tool_calls: [{ function: { name, arguments: JSON.stringify(args) } }] },
  { role: 'tool', content: typeof result === 'string' ? result : JSON.stringify(result) },
];

const ada = { first_name: 'Ada', last_name: 'Moss', dob: '1990-01-01' };
const trip = {
  reservation_id: 'R1',
  user_id: 'ada',
  cabin: 'basic_economy',
  flights: [{ flight_number: 'LC1', date: '2024-06-01' }],
  passengers: [ada, ada],
  insurance: 'no',
  created_at: '2024-05-01T10:00:00',
  total_baggages: 1,
};
const reads = (changes = {}) => calls('get_reservation_details', { reservation_id: 'R1' }, { ...trip, ...changes });
const change = { reservation_id: 'R1', payment_id: 'gift_card_1' };
const setsBags = (count, result = trip) =>
  calls('update_reservation_baggages', { ...change, total_baggages: count, nonfree_baggages: count }, result);
const setsFlights = (cabin, flights = trip.flights) =>
  calls('update_reservation_flights', { ...change, cabin, flights }, trip);
const cancels = calls('cancel_reservation', { reservation_id: 'R1' }, trip);
const sends = (amount) => calls('send_certificate', { user_id: 'ada', amount }, 'Sent.');
const later = [{ flight_number: 'LC1', date: '2024-06-02' }];
const yes = says('Yes, please.');

// The last call of each is the one in question.
test.each([
  ['refuses a change without a yes', [says('Add a bag.'), reads(), setsBags(2)], 'say yes'],
  ['keeps a yes while details are settled', [yes, reads(), answers, says('With my gift card.'), setsBags(2)]],
  [
    'keeps a yes after a change that failed',
    [yes, reads(), setsBags(2, 'Error: no funds'), answers, says('Try again.'), setsBags(2)],
  ],
  [
    'wants a new yes after a change',
    [yes, reads(), setsBags(2), answers, says('And another.'), setsBags(3)],
    'say yes',
  ],
  ['lets a yes be taken back', [yes, reads(), answers, says("Please don't go ahead."), setsBags(2)], 'say yes'],
  ['takes no bag off', [yes, reads(), setsBags(3), setsBags(2)], 'never taken off'],
  ['keeps the flights of basic economy', [yes, reads(), setsFlights('economy', later)], 'not the flights'],
  ['changes the flights after an upgrade', [yes, reads(), setsFlights('economy'), setsFlights('economy', later)]],
  ['cancels no trip that it has not read', [yes, cancels], 'Read the reservation first'],
  ['cancels a trip that is a day old', [yes, reads({ created_at: '2024-05-14T15:00:00' }), cancels]],
  ['cancels no older trip', [yes, reads({ created_at: '2024-05-14T14:59:00' }), cancels], 'under a day old'],
  [
    'makes up for no delay before a change',
    [yes, reads({ insurance: 'yes' }), sends(100)],
    'once the trip has been changed',
  ],
  ['makes up for a delay after one', [yes, reads({ insurance: 'yes' }), cancels, sends(100)]],
])('the airline desk %s, and the audit agrees', async (_, parts, words) => {
  const recording = { task: 0, trial: 0, messages: parts.flat() };
  const position = recording.messages.length - 2;
  const { refused } = await replay(recording);
  const { violations } = await audit(historyOf(recording), airlinePolicies(RECORDED_AT));
  expect(refused).toMatchObject(words ? [{ position, reason: expect.stringContaining(words) }] : []);
  expect(violations.map(({ call }) => call.toolCallId)).toEqual(words ? [String(position)] : []);
});

test('cancels a trip whose flight the airline has called off', async () => {
  const toolCalls = (name) => ({ toolCalls: [{ name, arguments: { reservation_id: 'R1' } }] });
  const agent = new Agent({
    model: scriptedModel([toolCalls('get_reservation_details'), toolCalls('cancel_reservation'), 'Done.']),
    tools: airlineTools(() => trip),
    workflow: airlineDesk,
    context: { now: RECORDED_AT },
  });
  await agent.send({ type: 'airline.calledOff', reservationId: 'R1' });
  await agent.prompt('My flight is off.');
  expect((await audit(agent.state.messages, airlinePolicies(RECORDED_AT, ['R1']))).verdict).toBe('holds');
  expect((await audit(agent.state.messages, airlinePolicies(RECORDED_AT))).verdict).toBe('violated');
});

test('forgets a yes that was edited away', async () => {
  const agent = new Agent({
    model: scriptedModel(['Noted.']),
    tools: airlineTools(() => trip),
    workflow: airlineDesk,
    context: { now: RECORDED_AT },
  });
  await agent.prompt('Yes, please.');
  expect(agent.state.workflow.value.serving.consent).toBe('given');
  await agent.rewind(agent.state.messages[0].id);
  expect(agent.state.workflow.value.serving.consent).toBe('missing');
});

test('reads recordings with a byte order mark and blank lines, and names a line that is none', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'airline-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const recording = { task: 1, trial: 0, messages: yes };
  await writeFile(join(folder, 'runs.jsonl'), `\uFEFF${JSON.stringify(recording)}\r\n\r\n`);
  expect(await readRecordings(folder)).toEqual([recording]);
  await writeFile(join(folder, 'runs.jsonl'), '\n{"task":1}');
  await expect(readRecordings(folder)).rejects.toThrow('Line 2 of');
});
