import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { check } from 'loopchart/check';
import { expect, onTestFinished, test } from 'vitest';
import { given, givenCalledOff, options } from '../../../examples/airline/proof.ts';
import { airlineDesk } from '../../../examples/airline/workflow.ts';
import { PATIENT } from '../../check/cast.ts';

const EXAMPLE = resolve(import.meta.dirname, '../../../examples/airline');
const CACHE = resolve(import.meta.dirname, '../../../.cache');

// A check also proves the loop's own rules of each mutant, which at the default bounds takes as long as the proof.
const QUICK = { callsPerReply: 1, replies: ['text', 'calls'], followUps: 0, stops: 0, aborts: 0 };

/** The machine, with one piece of its source replaced. */
async function mutated(before: string, after: string) {
  const parts = (await readFile(join(EXAMPLE, 'workflow.ts'), 'utf8')).split(before);
  expect(parts).toHaveLength(2);
  await mkdir(CACHE, { recursive: true });
  const folder = await mkdtemp(join(CACHE, 'airline-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'workflow.ts'), parts.join(after).replaceAll("from './", `from '${EXAMPLE}/`));
  return (await import(join(folder, 'workflow.ts'))).airlineDesk;
}

test("proves the airline's policies of its workflow", async () => {
  (await check({ ...options, workflow: airlineDesk }, { ...given, budget: PATIENT })).assertHolds();
});

test('and of a day on which the airline calls a flight off', async () => {
  const report = await check({ ...options, workflow: airlineDesk }, { ...givenCalledOff, budget: PATIENT });
  report.assertHolds();
  expect(report.unreached.join()).not.toContain('airline.calledOff');
});

test('catches a flight that is called off unlocking every cancellation', async () => {
  const workflow = await mutated('context.calledOff.includes(args.reservation_id)', 'context.calledOff.length > 0');
  const properties = givenCalledOff.properties.filter(({ name }) => name.includes('refundable'));
  const { violations } = await check(
    { ...options, workflow },
    { ...givenCalledOff, properties, bounds: QUICK, budget: PATIENT },
  );
  expect(violations[0].trace.join()).toContain('airline.calledOff');
});

test.each([
  ['five travellers at most', 'passengers.length <= 5', 'passengers.length <= 6'],
  ['each change follows a yes that still stands', "'result.update_reservation_baggages': 'used',", ''],
  ['one certificate, one credit card and three gift cards at most', 'mixesPaymentsFairly(args) &&', ''],
  ['flights in basic economy stay', "trip.cabin !== 'basic_economy'", "args.cabin !== 'basic_economy'"],
  ['no bag is taken off', '{ bags: event.args.total_baggages }', '{}'],
  ['only a refundable trip that has not begun is cancelled', ' && !hasBegun(trip, context.now)', ''],
])('catches a mistake of one line that breaks "%s"', async (name, before, after) => {
  const properties = given.properties.filter((property) => property.name === name);
  const workflow = await mutated(before, after);
  const { violations } = await check(
    { ...options, workflow },
    { ...given, properties, bounds: QUICK, budget: PATIENT },
  );
  expect(violations.map(({ property }) => property)).toEqual([name]);
  expect((await violations[0].replay()).reproduced).toBe(true);
});
