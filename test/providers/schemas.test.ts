// No tool's schema makes a provider refuse the request. The test server checks each schema that it gets.

import fc from 'fast-check';
import { tool } from 'loopchart';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { PROVIDERS, startOn } from './every-provider.ts';
import { call, start } from './setup.ts';

const object = (properties: object, rest = {}) => ({ type: 'object', properties, ...rest });
const probe = (parameters: object, runs: unknown[] = []) =>
  tool({ name: 'probe', description: 'Probe', parameters, execute: (args) => void runs.push(args) });

const ODD = object(
  {
    bound: { type: 'number', minimum: 0, exclusiveMinimum: true },
    pair: { type: 'array', items: [{ type: 'string' }, { $ref: '#/properties/pair/items/0' }], additionalItems: false },
    maybe: { type: 'string', nullable: true, description: null },
    list: { type: ['array', 'null'] },
    first: { $id: 'Same', type: 'string' },
    second: { $id: 'Same', type: 'string', pattern: '^\\p{L}+$' },
    anything: true,
  },
  { required: ['bound', 'bound'], not: { required: ['never'] } },
);

const NAMED = object({ name: { type: 'string' } }, { required: ['name'] });

const KEYED = object(
  {
    $top: { type: 'integer' },
    top: { $ref: '#/properties/$top' },
    'filter[id]': { type: 'array', items: { $ref: '#/$defs/row' } },
    free: { type: 'object' },
  },
  { required: ['$top'], $defs: { row: object({ '@type': { type: 'string' }, 名前: { type: 'string' } }) } },
);

describe.each(PROVIDERS)('a schema for %s', (provider) => {
  it('is sent in a form that the API takes, and enforced as it was written', async () => {
    const runs: unknown[] = [];
    const good = { bound: 1, pair: ['a', 'b'], maybe: null, second: 'Köln' };
    const calls = [good, { bound: 0 }, { bound: 1, second: '1' }, { bound: 1, never: 1 }].map((args) =>
      call(args, undefined, 'probe'),
    );
    const { agent, bodies } = await startOn(provider, (_, at) => (at ? 'Done.' : { calls }), {
      tools: [probe(ODD, runs)],
    });
    await agent.prompt('Go');
    expect(runs).toEqual([good]);
    expect(bodies[0]).toContain('"exclusiveMinimum":0');
    expect(bodies[0]).not.toMatch(/"\$id"|additionalItems/);
  });

  it('has legal keys, which are mapped back where the schema declares them', async () => {
    const runs: unknown[] = [];
    const args = { top_2: '5', top: 1, filter_id: [{ type_2: 'kept', type: 'a', field: 'b' }], free: { top_2: 1 } };
    const answer = (_: string, at: number) => (at ? 'Done.' : { calls: [call(args, undefined, 'probe')] });
    const { agent, bodies } = await startOn(provider, answer, { tools: [probe(KEYED, runs)] });
    await agent.prompt('Go');
    expect(bodies[0]).toContain('"required":["top_2"]');
    expect(runs).toEqual([
      { $top: 5, top: 1, 'filter[id]': [{ type_2: 'kept', '@type': 'a', 名前: 'b' }], free: { top_2: 1 } },
    ]);
  });
});

it('sends what Zod writes for tuples, ids, dates and addresses in a form that the API takes', async () => {
  const point = z.tuple([z.number(), z.number()]).meta({ id: 'Point' });
  const tools = [probe(z.object({ from: point, to: point, $when: z.date(), icon: z.emoji() }))];
  const { agent } = await start('responses', ['Done.'], { tools });
  expect((await agent.prompt('Go')).text).toBe('Done.');
});

it.each([
  ['has an id', z.object({ name: z.string() }).meta({ id: 'Named' })],
  ['is a reference', { $ref: '#/definitions/Named', definitions: { Named: NAMED } }],
  ['is nullable', { ...NAMED, nullable: true }],
])('sends a plain object for a root that %s', async (_, parameters) => {
  const { agent, body } = await start('responses', ['Done.'], { tools: [probe(parameters)] });
  await agent.prompt('Go');
  expect(body().tools.at(-1).parameters).toMatchObject(NAMED);
});

it('keeps what a reference points to, when that lay in an alternative of the root', async () => {
  const anyOf = [object({ name: { type: 'string' }, alias: { $ref: '#/anyOf/0/properties/name' } }), NAMED];
  const { agent, body } = await start('responses', ['Done.'], { tools: [probe({ type: 'object', anyOf })] });
  await agent.prompt('Go');
  const { properties, $defs } = body().tools.at(-1).parameters;
  expect($defs[properties.alias.$ref.replace('#/$defs/', '')]).toEqual({ type: 'string' });
});

it('gives a tool back any keys, from the names that the model was shown', async () => {
  const { agent, server } = await start('anthropic', []);
  const key = fc.oneof(
    fc.string({ maxLength: 3, unit: fc.constantFrom(...'$a_2 /~%é'.split('')) }),
    fc.constant('k'.repeat(70)),
  );
  const property = fc.asyncProperty(fc.uniqueArray(key, { minLength: 1 }), async (keys) => {
    const runs: unknown[] = [];
    agent.configure({
      tools: [probe(object(Object.fromEntries(keys.map((name, at) => [name, { const: at }]))), runs)],
    });
    server.script(({ body }) => {
      const shown = Object.entries<any>(body.tools[0].input_schema.properties);
      return {
        calls: [call(Object.fromEntries(shown.map(([name, schema]) => [name, schema.const])), undefined, 'probe')],
      };
    }, 'Done.');
    await agent.prompt('Go');
    expect(runs).toEqual([Object.fromEntries(keys.map((name, at) => [name, at]))]);
  });
  await fc.assert(property, { seed: 14, numRuns: 25 });
});
