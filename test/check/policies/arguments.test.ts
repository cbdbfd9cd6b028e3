import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import fc from 'fast-check';
import { tool } from 'loopchart';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { combine } from '../../../src/check/arguments/combine.ts';
import { coveringArguments, randomArguments, seeded } from '../../../src/check/arguments/index.ts';
import { atMost, monitor, totalAtMost } from '../../../src/check/policies/index.ts';
import { schemaOf } from '../../../src/kernel/tools/tool.ts';

const toolWith = (parameters, more = {}) =>
  tool({ name: 't', description: '', parameters, execute: () => '', ...more });
const cover = (parameters, monitors = [], hints = {}) => coveringArguments(toolWith(parameters), monitors, hints);
const valuesOf = async (field, monitors = []) => (await cover(z.object({ x: field }), monitors)).map(({ x }) => x);
const total = (limit, amountOf = ({ x }) => x) => totalAtMost(limit, 't', amountOf);

async function draw(count, subject, monitors = [], hints = {}) {
  const random = seeded(7);
  const drawn = [];
  while (drawn.length < count) drawn.push(await randomArguments(subject, monitors, random, hints));
  return drawn.filter(Boolean);
}

describe('the arguments that a proof covers', () => {
  test.each([
    ['an enum', z.enum(['dev', 'prod']), ['dev', 'prod']],
    ['a boolean', z.boolean(), [false, true]],
    ['a string', z.string(), ['a', 'b']],
    ['a default', z.string().default('prod'), [undefined, 'a', 'b', 'prod']],
    ['a field that may be left out or null', z.literal(3).nullish(), [undefined, 3, null]],
    ['bounds', z.number().min(-5).max(500), [1, 2, -5, 500]],
    ['open bounds', z.int().gt(10).lt(20), [11, 12, 19]],
    ['a narrow range', z.number().gt(0).lt(1), [0.9, 0.333333333333]],
    ['an integer without bounds', z.int(), [1, 2]],
    ['bounds on length', z.string().min(2).max(4), ['aa', 'ba', 'aaaa']],
    ['a format', z.email(), ['a@example.com', 'b@example.com']],
    ['a pattern', z.string().regex(/^ORD-\d{3}$/), ['ORD-111', 'ORD-222']],
    ['an array', z.array(z.boolean()).max(3), [[false], [true], [], [false, true], [false, true, false]]],
    ['a map', z.record(z.string(), z.literal(1)), [{}, { b: 1 }, { a: 1 }, { a: 1, b: 1 }]],
  ])('are these for %s', async (_, field, expected) => {
    expect(await valuesOf(field)).toEqual(expected);
  });

  test('are one call for a tool without parameters', async () => {
    expect(await cover(undefined)).toEqual([{}]);
  });

  test('have one string more than a stated count', async () => {
    expect(await valuesOf(z.string(), [atMost(3, 't')])).toEqual(['a', 'b', 'c', 'd']);
  });

  test.each([
    ['a number', z.number().positive(), total(100), [100, 101, 51]],
    ['a small limit', z.number(), total(5), [5, 5.1, 2.6]],
    ['a step', z.number().multipleOf(25), total(100), [100, 125, 75]],
    ['a maximum below the limit', z.int().min(1).max(60), total(100), [51, 1, 60]],
    ['a maximum far below it', z.number().positive().max(20), total(100), [20, 11]],
    [
      'a minimum and a conversion',
      z
        .int()
        .min(60)
        .transform((x) => x / 100),
      total(100),
      [10_000, 10_001, 5_001, 60],
    ],
    ['a minimum of one cent', z.number().min(0.01), total(100), [100, 101, 51]],
    ['another unit', z.int(), total(100, ({ x }) => x / 100), [10_000, 10_001, 5_001]],
    ['a conversion', z.number().transform((x) => x * 2), total(100), [50, 51, 26]],
    ['an amount in a string', z.string(), total(100, ({ x }) => Number(x)), ['100', '101', '51']],
    [
      'a monitor',
      z.number(),
      monitor('m', { initial: 0, next: () => 0, holds: () => true, limits: [20] }),
      [20, 21, 11],
    ],
  ])('lie around a limit, with %s', async (_, field, property, expected) => {
    expect(await valuesOf(field, [property])).toEqual(expected);
  });

  test('find the amount in a list, and leave other numbers alone', async () => {
    const parameters = z.object({ id: z.int(), lines: z.array(z.object({ price: z.number() })) });
    const calls = await cover(parameters, [
      total(100, ({ lines }) => lines.reduce((sum, { price }) => sum + price, 0)),
    ]);
    expect(new Set(calls.map(({ id }) => id))).toEqual(new Set([1, 2]));
    expect(new Set(calls.flatMap(({ lines }) => lines.map(({ price }) => price)))).toEqual(new Set([100, 101, 51]));
  });

  test('reach the limit with an amount that two fields make', async () => {
    const calls = await cover(z.object({ count: z.int(), price: z.number() }), [
      total(100, ({ count, price }) => count * price),
    ]);
    expect(calls.map(({ count, price }) => count * price)).toEqual(expect.arrayContaining([100, 101, 51]));
  });

  test('name what the examples name, and something else', async () => {
    const examples = [{ orders: [{ order: 'A1' }, { order: 'A2' }], other: 'no' }];
    const calls = await cover(z.object({ order: z.string() }), [], { examples });
    expect(calls.map(({ order }) => order)).toEqual(['A1', 'A2', 'a']);
  });

  test('stay few for a wide tool', async () => {
    const fields = Array.from({ length: 30 }, (_, index) => [`field${index}`, z.string().optional()]);
    expect((await cover(z.object(Object.fromEntries(fields)))).length).toBeLessThan(40);
  });

  test('bring every two values of different fields together', () => {
    fc.assert(
      fc.property(fc.array(fc.integer({ min: 1, max: 8 }), { minLength: 2, maxLength: 7 }), (sizes) => {
        const rows = combine(sizes, { isNested: false });
        for (const [one, size] of sizes.entries())
          for (const [other, otherSize] of sizes.slice(0, one).entries())
            expect(new Set(rows.map((row) => `${row[one]} ${row[other]}`)).size).toBe(size * otherSize);
      }),
      { seed: 1, numRuns: 40 },
    );
  });

  test('have every value of a long enum', async () => {
    const codes = Array.from({ length: 200 }, (_, index) => `c${index}`);
    const calls = await cover(z.object({ code: z.enum(codes), note: z.string() }));
    expect(new Set(calls.map(({ code }) => code)).size).toBe(200);
  });

  test('ask for an example when a refinement cannot be guessed', async () => {
    const parameters = z.object({ key: z.string().refine((key) => key.length === 41, 'Wrong length') });
    await expect(cover(parameters)).rejects.toThrow(/schema of "t" accepts\. Add .* to "calls"[^]*key: Wrong length/);
  });
});

const tree = z.object({
  name: z.string(),
  get children() {
    return z.array(tree).optional();
  },
});

const formats = ['email', 'url', 'uuid', 'uuidv7', 'ulid', 'nanoid', 'ipv4', 'ipv6', 'cidrv4', 'e164', 'base64', 'hex'];

const SCHEMAS = {
  ...Object.fromEntries(formats.map((name) => [name, z.object({ x: Reflect.get(z, name)() })])),
  times: z.object({ at: z.iso.datetime(), on: z.iso.date(), time: z.iso.time(), lasting: z.iso.duration() }),
  affixes: z.object({ x: z.string().startsWith('/').endsWith('.ts'), y: z.string().includes('@').min(5) }),
  cases: z.object({ x: z.string().length(3).uppercase() }),
  lookahead: z.object({ x: z.string().regex(/^(?=.*\d)(?=.*[A-Z])[A-Za-z\d]{8,}$/) }),
  branches: z.object({ x: z.string().regex(/^(?:feat|fix)\/[\p{Ll}-]+(\.\d+)?$/u) }),
  recursion: tree,
  tuple: z.object({ at: z.tuple([z.number(), z.string()]), rest: z.tuple([z.boolean()], z.number()) }),
  union: z.object({
    action: z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('move'), to: z.string() }),
      z.strictObject({ kind: z.literal('wait'), ms: z.int().min(100) }),
    ]),
  }),
  intersection: z.object({ x: z.intersection(z.object({ a: z.string() }), z.object({ b: z.number() })) }),
  'a map with fixed keys': z.object({ x: z.record(z.enum(['on', 'off']), z.number()) }),
  'a refined field': z.object({ x: z.number().refine((x) => x >= 10 && x % 2 === 0), y: z.boolean() }),
  'a refinement across fields': z.object({ from: z.string(), to: z.string() }).refine(({ from, to }) => from < to),
  'a refinement with a message': z.object({ x: z.string().refine((x) => x.startsWith('ORD-'), 'Start with "ORD-"') }),
  'an asynchronous refinement': z.object({ x: z.string().refine(async (x) => x.includes('@')) }),
  'a refinement that throws': z.object({ x: z.string().refine((x) => Boolean(new URL(x))) }),
  'nested refinements': z.object({
    legs: z
      .array(z.object({ on: z.string().refine((on) => /^\d{4}-/.test(on)), seats: z.int().refine((n) => n > 2) }))
      .min(1),
  }),
  valibot: toStandardJsonSchema(v.object({ x: v.pipe(v.string(), v.email()), n: v.optional(v.picklist([1, 2])) })),
  arktype: type({ x: 'string.uuid', 'n?': '5 < number.integer <= 9' }),
  'JSON Schema with references': {
    type: 'object',
    properties: { a: { $ref: '#/$defs/id' }, b: { allOf: [{ $ref: '#/$defs/id' }, { maxLength: 3 }] } },
    required: ['a', 'b'],
    $defs: { id: { type: 'string', pattern: String.raw`^[\w-.]+\_\d$` } },
  },
  'JSON Schema with conditions': {
    type: 'object',
    properties: {
      tags: { type: 'array', items: { type: 'string' }, minItems: 3, uniqueItems: true },
      n: { type: ['integer', 'null'], not: { const: 1 } },
      card: { type: 'string' },
      code: { type: 'string' },
    },
    required: ['tags', 'n'],
    dependentRequired: { card: ['code'] },
    additionalProperties: false,
  },
  'JSON Schema with patterned keys': {
    type: 'object',
    patternProperties: { '^x-': { type: 'number' } },
    minProperties: 1,
    additionalProperties: false,
  },
};

test.each(Object.entries(SCHEMAS))('gives different calls that the validator accepts: %s', async (_, parameters) => {
  const subject = toolWith(parameters);
  const covering = await coveringArguments(subject, []);
  const drawn = await draw(12, subject);
  expect(covering.length).toBeGreaterThan(1);
  expect(covering.length).toBeLessThan(70);
  expect(drawn.length).toBeGreaterThan(2);
  for (const args of [...covering, ...drawn]) expect((await schemaOf(subject).validate(args)).issues).toBeUndefined();
  expect(await coveringArguments(subject, [])).toEqual(covering);
});

describe('the arguments of the hunt', () => {
  test('have negative amounts, zero and fractions, where the schema allows them', async () => {
    const amountsOf = async (x) => (await draw(200, toolWith(z.object({ x })), [total(100)])).map((args) => args.x);
    expect(await amountsOf(z.number())).toEqual(expect.arrayContaining([-100, -1, 0, 100, 100.01, 200]));
    expect(Math.min(...(await amountsOf(z.number().positive())))).toBeGreaterThan(0);
  });

  test("try what the user's code compares with", async () => {
    const needsApproval = ({ env, size }) => env !== 'sandbox' || size > 7_500;
    const subject = toolWith(z.object({ env: z.string(), size: z.number() }), { needsApproval });
    const drawn = await draw(200, subject, [], { code: [(env) => env === 'eu-1'] });
    expect(drawn.map(({ env }) => env)).toEqual(expect.arrayContaining(['sandbox', 'eu-1', '']));
    expect(drawn.map(({ size }) => size)).toEqual(expect.arrayContaining([7_500, 7_501]));
  });
});
