// From a call's argument text to what its tool gets, with each kind of schema.

import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import fc from 'fast-check';
import { textOf } from 'loopchart';
import * as v from 'valibot';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { scripted } from '../support/agent.ts';
import { calls, fail, resultsIn, spyTool } from '../support/script.ts';

/** Has the model make one call. Gives what the tool got, or else the error that the model saw. */
async function send(parameters: unknown, args: unknown, reply = {}) {
  const tool = spyTool('a', { parameters });
  const { agent, model } = scripted([{ ...calls({ name: 'a', arguments: args }), ...reply }, 'Ok'], { tools: [tool] });
  const { messages, reason } = await agent.prompt('Go');
  const [result] = resultsIn(messages);
  expect([reason, tool.runs.length]).toEqual(['completed', result.isError ? 0 : 1]);
  expect(JSON.parse(JSON.stringify(messages))).toEqual(messages);
  return {
    got: tool.runs[0],
    error: result.isError ? textOf(result) : undefined,
    replayed: model.requests[1].messages[1].content[0].arguments,
    schema: model.requests[0].tools[0].jsonSchema,
  };
}

const object = (properties: object, rest = {}) => ({ type: 'object', properties, ...rest });

const SCHEMAS = {
  Zod: z.object({
    count: z.number(),
    name: z.string().optional(),
    on: z.boolean().optional(),
    list: z.array(z.number()).optional(),
    inner: z.object({ depth: z.int() }).optional(),
    maybe: z.number().nullable().optional(),
    either: z.union([z.string(), z.number()]).optional(),
  }),
  ArkType: type({
    count: 'number',
    'name?': 'string',
    'on?': 'boolean',
    'list?': 'number[]',
    'inner?': { depth: 'number.integer' },
    'maybe?': 'number | null',
    'either?': 'string | number',
  }),
  Valibot: toStandardJsonSchema(
    v.object({
      count: v.number(),
      name: v.optional(v.string()),
      on: v.optional(v.boolean()),
      list: v.optional(v.array(v.number())),
      inner: v.optional(v.object({ depth: v.pipe(v.number(), v.integer()) })),
      maybe: v.optional(v.nullable(v.number())),
      either: v.optional(v.union([v.string(), v.number()])),
    }),
  ),
  'JSON Schema': object(
    {
      count: { type: 'number' },
      name: { type: 'string' },
      on: { type: 'boolean' },
      list: { type: 'array', items: { type: 'number' } },
      inner: { $ref: '#/$defs/inner' },
      maybe: { type: ['number', 'null'] },
      either: { anyOf: [{ type: 'string' }, { type: 'number' }] },
    },
    { required: ['count'], $defs: { inner: object({ depth: { type: 'integer' } }, { required: ['depth'] }) } },
  ),
};

describe.each(Object.entries(SCHEMAS))('with %s', (_, schema) => {
  test('describes the parameters to the model', async () => {
    expect((await send(schema, { count: 1 })).schema).toMatchObject(
      object({ count: { type: 'number' } }, { required: ['count'] }),
    );
  });

  test('names each field that is wrong', async () => {
    const { error } = await send(schema, { on: 3, inner: { depth: 1.5 }, list: [1, {}] });
    for (const field of [/count/, /- on:/, /inner\.depth/, /list\.1/]) expect(error).toMatch(field);
  });

  test('fault 18: converts quoted values, and leaves the stored call as it was', async () => {
    const given = { count: '-1.5', on: 'false', list: '[1,"2"]', inner: '{"depth":"3"}', maybe: 'null' };
    const { got, replayed } = await send(schema, given);
    expect(got).toEqual({ count: -1.5, on: false, list: [1, 2], inner: { depth: 3 }, maybe: null });
    expect(replayed).toEqual(given);
  });

  test('fault 18: converts nothing that is in doubt', async () => {
    for (const count of ['', ' ', '5 apples', '0x10', '007', '1e999', '9007199254740993', 'true', 'null', null, [1]])
      expect((await send(schema, { count })).error, JSON.stringify(count)).toMatch(/- count:/);
  });

  test('reads null for an optional field as absent, unless the field takes null', async () => {
    expect((await send(schema, { count: 1, name: null, inner: null, either: null, maybe: null })).got).toEqual({
      count: 1,
      maybe: null,
    });
  });

  test('reads arguments that were sent as one string', async () => {
    const { got, replayed } = await send(schema, JSON.stringify('{"count":1}'));
    expect([got, replayed]).toEqual([{ count: 1 }, { count: 1 }]);
  });

  test('fault 19: leaves valid fields alone, also when another is converted', async () => {
    const valid = { name: '12', maybe: null, either: '5' };
    expect((await send(schema, { count: 1, ...valid })).got).toEqual({ count: 1, ...valid });
    expect((await send(schema, { count: '1', ...valid })).got).toEqual({ count: 1, ...valid });
  });
});

describe('argument text', () => {
  const twoFields = object({ path: { type: 'string' }, text: { type: 'string' } });

  test.each(['{"path":"a","text":"half', '{"path":"a"}', ''])(
    'fault 15: does not run %j from a reply that the token limit cut',
    async (args) => {
      expect((await send(twoFields, args, { stopReason: 'length' })).error).toMatch(/truncated/);
    },
  );

  test('fault 15: cuts that are not in a row do not end the run', async () => {
    const script = (_, index) => (index < 12 ? { ...calls('a'), stopReason: index % 3 ? 'length' : 'stop' } : 'Ok');
    expect((await scripted(script, { tools: [spyTool('a')] }).agent.prompt('Go')).reason).toBe('completed');
  });

  test.each([
    '{"path":"a","text":"one\ntwo"}',
    '{"path":"a","text":"C:\\dir"}',
    '{"path":"a","text":"say "hi""}',
    '{"path":"a","text":"half',
    '{"path":"a"}{"path":"b"}',
    '["a"]',
    '"a"',
    '7',
  ])('fault 16: answers %j with an error, and replays an empty object', async (args) => {
    expect(await send(twoFields, args)).toMatchObject({ error: expect.stringMatching(/JSON/), replayed: {} });
  });

  test.each(['', ' ', '{}', 'null'])('fault 17: runs with an empty object for %j', async (args) => {
    const { got, replayed } = await send(undefined, args);
    expect([got, replayed]).toEqual([{}, {}]);
  });

  test.each(['1e999', '1234567890123456789', '[-9007199254740993]'])(
    'fault 16: refuses %s, which a number cannot hold',
    async (n) => {
      expect((await send(undefined, `{"n":${n}}`)).error).toMatch(/too many digits/);
    },
  );

  test('takes large numbers that stay as they were written', async () => {
    const { got } = await send(undefined, '{"n":[6.02e23,1500000000000000000,9007199254740991,"1234567890123456789"]}');
    expect(got.n).toEqual([6.02e23, 1.5e18, Number.MAX_SAFE_INTEGER, '1234567890123456789']);
  });

  const nested = (depth: number) => `{"a":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`;

  test('takes arguments 100 deep, and no deeper', async () => {
    expect((await send(undefined, nested(100))).got).toBeDefined();
    for (const depth of [101, 100_000]) expect((await send(undefined, nested(depth))).error).toMatch(/100 deep/);
  });

  test('holds quoted JSON to the same depth', async () => {
    const { error } = await send(object({ a: { type: 'object' } }), { a: nested(500) });
    expect(error).toMatch(/- a:/);
  });

  test('refuses arguments of more than eight million characters', async () => {
    expect((await send(undefined, { a: 'x'.repeat(8_000_000) })).error).toMatch(/longer than 8000000/);
  });

  test('keeps a key named __proto__ as data', async () => {
    const { got } = await send(object({ n: { type: 'number' } }), '{"n":"1","__proto__":{"admin":true}}');
    expect([got.n, got.admin, {}.admin]).toEqual([1, undefined, undefined]);
  });
});

describe('schemas', () => {
  test('gives the tool the defaults and transforms of its schema', async () => {
    const schema = z.object({ size: z.number().default(3), when: z.iso.date().transform((day) => new Date(day)) });
    expect((await send(schema, { when: '2020-01-02' })).got).toEqual({ size: 3, when: new Date('2020-01-02') });
  });

  test('waits for an asynchronous check, and survives one that throws', async () => {
    expect(
      (
        await send(
          z.object({}).refine(async () => false, 'Taken'),
          {},
        )
      ).error,
    ).toContain('Taken');
    expect((await send(z.object({ a: z.string().transform(() => fail()) }), { a: '' })).error).toContain('boom');
  });

  test.each(['constructor', 'toString'])('treats a field named %s like any other', async (name) => {
    const properties = { [name]: { type: 'string' } };
    expect((await send(object(properties), {})).got).toEqual({});
    expect((await send(object({}, { required: [name] }), {})).error).toContain(name);
  });

  test.each([
    ['allOf', { allOf: [{ type: 'number' }, { minimum: 0 }] }, '5', 5],
    ['a reference with a description', { $ref: '#/$defs/n', description: 'A number' }, '5', 5],
    ['a type with alternatives', { type: 'number', anyOf: [{ maximum: 1 }, { minimum: 4 }] }, '5', 5],
    ['an enum', { enum: [1, 2] }, '2', 2],
    ['a tuple', { type: 'array', prefixItems: [{ type: 'string' }, { type: 'number' }] }, ['1', '2'], ['1', 2]],
    [
      'a record',
      { type: 'object', additionalProperties: { type: 'number' } },
      { constructor: '1' },
      { constructor: 1 },
    ],
    [
      'patternProperties',
      { type: 'object', patternProperties: { '^s': { type: 'string' } }, additionalProperties: { type: 'number' } },
      { s: '1', n: '2' },
      { s: '1', n: 2 },
    ],
  ])('faults 18 and 19: converts only what must be converted under %s', async (_, field, given, expected) => {
    const schema = object({ field, other: { type: 'number' } }, { $defs: { n: { type: 'number' } } });
    expect((await send(schema, { field: given, other: '1' })).got).toEqual({ field: expected, other: 1 });
  });

  test('fault 19: any JSON reaches a tool that takes anything unchanged', async () => {
    const schema = object({ value: {}, n: { type: 'number' } });
    const property = fc.asyncProperty(fc.oneof(fc.json(), fc.json().map(JSON.stringify)), async (json) => {
      const { got } = await send(schema, `{"n":"1","value":${json}}`);
      expect(JSON.stringify(got.value)).toBe(JSON.stringify(JSON.parse(json)));
    });
    await fc.assert(property, { seed: 19, numRuns: 50 });
  });

  test('fault 20: validates a JSON Schema where code cannot be generated', async () => {
    const forbidden = new Proxy(Function, {
      construct: () => fail(new EvalError()),
      apply: () => fail(new EvalError()),
    });
    vi.stubGlobal('Function', forbidden).stubGlobal('eval', forbidden);
    onTestFinished(() => void vi.unstubAllGlobals());
    expect((await send(object({}, { required: ['path'] }), {})).error).toMatch(/required property "path"/);
  });

  test.each(['$defs', 'definitions'])('fault 21: sends %s, references and closed objects as they are', async (key) => {
    const node = object({ next: { $ref: `#/${key}/node` } }, { additionalProperties: false });
    const schema = object({ head: { $ref: `#/${key}/node` } }, { [key]: { node }, additionalProperties: false });
    const before = structuredClone(schema);
    const outcome = await send(schema, { head: { next: { extra: 1 } } });
    expect([outcome.schema, schema]).toEqual([before, before]);
    expect(outcome.error).toContain('extra');
  });

  test('reads a pattern that was not written for Unicode mode, and sends it as it is', async () => {
    const schema = object({ a: { type: 'string', pattern: String.raw`^[\w-.]+\_\@\\w-\p{Lu}$` } });
    expect(await send(schema, { a: 'a-b._@\\w-É' })).toMatchObject({ error: undefined, schema });
    expect((await send(schema, { a: 'a b_@\\w-É' })).error).toMatch(/- a:.*pattern/);
  });

  test.each([
    ['a URI with an umlaut', { type: 'string', format: 'uri' }, 'https://example.org/Köln', 5],
    ['a time with no zone', { type: 'string', format: 'date-time' }, '2030-01-02T09:00:00', 5],
    ['a nullable string', { type: 'string', nullable: true }, null, 5],
    ['a nullable enum', { type: 'string', enum: ['a'], nullable: true }, null, 'b'],
    ['a nullable reference', { $ref: '#/components/schemas/Count', nullable: true }, null, 'b'],
    ['a nullable allOf', { allOf: [{ $ref: '#/components/schemas/Count' }], nullable: true }, null, 'b'],
    ['an undeclared draft 4 bound', { type: 'number', minimum: 0, exclusiveMinimum: true }, 0.5, 0],
    ['a draft 4 bound that is not exclusive', { type: 'number', maximum: 5, exclusiveMaximum: false }, 5, 6],
    ['null keywords', { type: 'string', enum: null, maxLength: null, pattern: null, required: null }, 'a', 5],
    [
      'a reference into a tuple',
      { items: [{ type: 'boolean' }, { $ref: '#/properties/field/items/0' }] },
      [true, true],
      [true, 5],
    ],
    [
      'a repeated id',
      {
        anyOf: [
          { $id: 'Same', type: 'null' },
          { $id: 'Same', type: 'boolean' },
        ],
      },
      true,
      5,
    ],
    [
      'a reference by id',
      {
        anyOf: [
          { $id: 'Flag', type: 'boolean' },
          { type: 'array', items: { $ref: 'Flag' } },
        ],
      },
      [true],
      [5],
    ],
    [
      'a reference by anchor',
      {
        anyOf: [
          { $anchor: 'flag', type: 'boolean' },
          { type: 'array', items: { $ref: '#flag' } },
        ],
      },
      [true],
      [5],
    ],
    [
      'a reference inside a part with an id',
      { $id: 'Part', $defs: { flag: { type: 'boolean' } }, items: { $ref: '#/$defs/flag' } },
      [true],
      [5],
    ],
  ])('validates %s as its author means it', async (_, field, good, bad) => {
    const schema = object({ field }, { required: ['field'], components: { schemas: { Count: { type: 'integer' } } } });
    expect((await send(schema, { field: good })).got).toEqual({ field: good });
    expect((await send(schema, { field: bad })).error).toContain('field');
  });

  test.each([z.date(), z.coerce.date()])(
    'describes a Zod date as a string, and gives the tool a Date',
    async (date) => {
      const schema = z.object({ days: z.array(date), note: z.string() });
      const { got, schema: sent } = await send(schema, {
        days: ['2030-05-01T02:00:00+02:00', '2030-05-02'],
        note: '2030-05-01',
      });
      expect(got).toEqual({ days: [new Date('2030-05-01'), new Date('2030-05-02')], note: '2030-05-01' });
      expect(sent.properties.days.items).toEqual({ type: 'string', format: 'date-time' });
      expect((await send(schema, { days: ['soon'], note: '' })).error).toContain('days.0');
    },
  );

  test('makes no Date of a day that does not exist, and still refuses what JSON cannot carry', async () => {
    expect((await send(z.object({ day: z.date() }), { day: '2030-02-31' })).error).toContain('day');
    expect(() => spyTool('a', { parameters: z.object({ map: z.map(z.string(), z.string()) }) })).toThrow(/Map cannot/);
  });

  test('reads a draft 7 tuple and a draft 4 bound as their drafts mean them', async () => {
    const pair = { type: 'array', items: [{ type: 'string' }], additionalItems: false };
    const draft7 = object({ pair }, { $schema: 'http://json-schema.org/draft-07/schema#' });
    expect((await send(draft7, { pair: ['a'] })).got).toEqual({ pair: ['a'] });
    expect((await send(draft7, { pair: ['a', 'b'] })).error).toContain('pair');
    const n = { type: 'number', minimum: 5, exclusiveMinimum: true };
    expect(
      (await send(object({ n }, { $schema: 'http://json-schema.org/draft-04/schema#' }), { n: 5 })).error,
    ).toBeDefined();
  });
});
