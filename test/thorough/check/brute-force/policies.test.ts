// For a longer look: CHECK_CASES=300 CHECK_SEED=1000 CHECK_RUNS=3000 npm run test:thorough -- brute-force

import { audit, check } from 'loopchart/check';
import { expect, test, vi } from 'vitest';
import { pick, seeded } from '../../../../src/check/arguments/chance.ts';
import { neverCalled, PATIENT } from '../../../check/cast.ts';
import { caseOf, USER_TEXTS, VACUOUS } from './cases.ts';
import { converse } from './conversation.ts';
import { everyPath } from './paths.ts';

// These four seeds have tool timeouts, approval deadlines, retries and crashes.
const FIRST_SEED = Number(process.env.CHECK_SEED ?? 9);
const SEEDS = Array.from({ length: Number(process.env.CHECK_CASES ?? 4) }, (_, index) => FIRST_SEED + index);
const MOST_RUNS = Number(process.env.CHECK_RUNS ?? 60);

const isBrokenIn = (events, { allows }) => events.some((_, index) => !allows(events.slice(0, index + 1)));

/** The properties that some real conversation breaks, each with its events. Where there are too many, some are sampled. */
async function truthOf(testCase) {
  const { claims, bounds, chosen } = testCase;
  const broken = new Map();
  const audited = new Set();
  async function observe(choose) {
    const { events, messages } = await converse(testCase, choose);
    const key = JSON.stringify(events);
    if (audited.has(key)) return;
    audited.add(key);
    const breaches = claims.filter((claim) => isBrokenIn(events, claim)).map(({ property }) => property.name);
    for (const name of breaches) if (!broken.has(name)) broken.set(name, events);
    // A history does not keep the order in which the calls of a batch end.
    if (bounds.callsPerReply > 1) return;
    const { properties } = await audit(
      messages,
      claims.map(({ property }) => property),
    );
    const found = properties.filter(({ verdict }) => verdict === 'violated').map(({ property }) => property);
    expect(found, `The audit of ${key}, in ${JSON.stringify(chosen)}`).toEqual(breaches);
  }

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'] });
  try {
    const isComplete = await everyPath(MOST_RUNS, observe);
    const random = seeded(chosen.seed);
    // The first choice is always to do nothing, and a run that is interrupted at once shows little.
    const sample = (choices) => (choices.length <= 3 && random() < 0.5 ? choices[0] : pick(choices, random));
    if (!isComplete) for (let runs = 0; runs < MOST_RUNS; runs++) await observe(sample);
    return { broken, isComplete };
  } finally {
    vi.useRealTimers();
  }
}

test.each(SEEDS)('check and audit agree with real Agents on workflows, hooks and monitors: seed %i', async (seed) => {
  const testCase = caseOf(seed);
  const { calls, results, events, bounds, claims, chosen, readsContext } = testCase;
  const { broken, isComplete } = await truthOf(testCase);
  const report = await check(testCase.optionsWith({ execute: neverCalled, reconcile: neverCalled }), {
    calls,
    results: { a: results, b: results },
    prompt: USER_TEXTS[0],
    userTexts: USER_TEXTS,
    events,
    bounds,
    properties: claims.map(({ property }) => property),
    budget: PATIENT,
  });

  const disagreements = report.properties.flatMap(({ property, verdict, note }) => {
    const breach = broken.get(property);
    // A check sends the application's events without number.
    const isRefuted = isComplete && events.length === 0;
    if (verdict === 'holds' && breach) return `${property} holds, but this breaks it: ${JSON.stringify(breach)}`;
    if (verdict === 'violated' && !breach && isRefuted) {
      const { trace } = report.violations.find((violation) => violation.property === property);
      return `${property} is violated, but no real run breaks it: ${JSON.stringify(trace)}`;
    }
    if (verdict !== 'incomplete') return [];
    const [, idleTool] = /^(\w+) never starts/.exec(note) ?? [];
    const isExcused =
      readsContext ||
      (!breach && (VACUOUS.test(note) || note.includes('could break it')) && !broken.has(`neverRuns('${idleTool}')`));
    return isExcused ? [] : `${property} is ${breach ? 'broken' : 'kept'}, but incomplete: ${note}`;
  });
  expect(disagreements, JSON.stringify({ ...chosen, calls })).toEqual([]);
  expect(report.rules.filter(({ verdict }) => verdict === 'violated')).toEqual([]);
});
