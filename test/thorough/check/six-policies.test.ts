import { check } from 'loopchart/check';
import { describe, expect, test } from 'vitest';
import { PATIENT } from '../../check/cast.ts';
import { SIX_POLICIES } from '../../check/policies/six-policies.ts';

const budget = { ...PATIENT, memoryMb: 500 };

describe.each(SIX_POLICIES)('$title', ({ tools, results, properties, policy, workflow, twin }) => {
  test('is proved of its workflow, at the default bounds', async () => {
    (await check({ tools, workflow }, { results, properties, budget })).assertHolds();
  });

  test('is broken by its twin, on a real Agent too', async () => {
    const { violations } = await check({ tools, workflow: twin }, { results, properties, budget });
    expect(violations.map(({ property }) => property)).toEqual([policy.name]);
    expect((await violations[0].replay()).reproduced).toBe(true);
  });
});
