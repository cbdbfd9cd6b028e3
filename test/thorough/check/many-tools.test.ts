import { tool } from 'loopchart';
import { approvedFirst, check, neverRuns } from 'loopchart/check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { neverCalled, PATIENT, verdictsOf } from '../../check/cast.ts';

const toolsOf = (count: number) =>
  Array.from({ length: count }, (_, at) =>
    tool({
      name: `tool_${at}`,
      description: 'One of many',
      parameters: z.object({ path: z.string(), limit: z.number().optional() }),
      needsApproval: at === 1,
      execute: neverCalled,
    }),
  );

test('150 tools take no more states than 3, at default bounds and with generated arguments', async () => {
  const checkWith = (count: number) =>
    check(
      { tools: toolsOf(count) },
      { properties: [approvedFirst('tool_1'), neverRuns(`tool_${count - 1}`)], budget: PATIENT },
    );
  const few = await checkWith(3);
  const many = await checkWith(150);
  expect(verdictsOf(many)).toEqual(['holds', 'violated']);
  expect(many.violations[0].trace.at(-1)).toBe('tool_149 starts.');
  expect(many.states).toBe(few.states);
});
