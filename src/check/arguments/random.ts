// Draws one value of a schema, from a wider range than a proof covers.

import type { Json } from '../../kernel/json.ts';
import { below, pick, type Random } from './chance.ts';
import { aroundLimit, boundaryNumbers, distinctNumbers, fitsNumber, stepOf, tidy } from './numbers.ts';
import { writerFor } from './patterns.ts';
import { fieldsOf, inside, isDeep, shapesAt, type Place, type Shape } from './shapes.ts';
import { boundaryStrings, commonStrings, distinctStrings, fitsString, quotedIn } from './strings.ts';

export interface Pool {
  random: Random;
  /** Numbers and strings that the properties, the examples or the user's code mention. */
  numbers: readonly number[];
  strings: readonly string[];
  /** Whether to draw what a careless rule forgets: negative and huge numbers, empty and tricky strings. */
  isHostile: boolean;
}

const TRICKY_STRINGS = ['', ' ', 'A', ' a', 'a ', './a', '../a', 'a; b', 'a\nb', '*', '0', '-1', 'constructor', 'é'];

/** Picks a group first, so that a long one does not crowd out the others. */
function pickFrom<T>(
  groups: readonly (() => readonly T[])[],
  fits: (value: T) => boolean,
  random: Random,
): T | undefined {
  return pick(pick(groups, random)?.().filter(fits) ?? [], random);
}

function drawNumber(shape: Shape, { random, numbers, isHostile }: Pool): number | undefined {
  const step = stepOf(shape) ?? 1;
  const mentioned = pick(numbers, random) ?? 100;
  const rounded = (value: number): number => tidy(Math.round(value / step) * step);
  const ordinary = [
    () => distinctNumbers(shape, 6),
    () => aroundLimit(shape, mentioned),
    () =>
      [rounded(random() * mentioned), rounded(mentioned / 2), rounded(mentioned - step)].filter((value) => value > 0),
    () => [rounded(10 ** (1 + below(4, random)))],
  ];
  const hostile = [
    () => [-step, 0 - mentioned, 0 - rounded(mentioned / 2 + step)],
    () => [0, 0.01, 0.5, tidy(mentioned + 0.01), rounded(mentioned * 2), 1e9],
    () => boundaryNumbers(shape),
  ];
  const groups = isHostile ? [...ordinary, ...hostile] : ordinary;
  return pickFrom(groups, (value) => fitsNumber(shape, value), random) ?? pick(distinctNumbers(shape, 2), random);
}

function drawString(shape: Shape, { random, strings, isHostile }: Pool): string | undefined {
  const { patterns = [], description, examples = [] } = shape;
  const pattern = pick(patterns, random);
  const plain = (): readonly string[] => distinctStrings(shape, 2);
  const mentioned = [
    ...strings,
    ...quotedIn(description),
    ...examples.filter((example) => typeof example === 'string'),
  ];
  const ordinary = [
    () => commonStrings(below(3, random)),
    () => distinctStrings(shape, 8),
    () => mentioned,
    () =>
      mentioned.flatMap((text) => [`${text}${pick(['a', 'b', '1'], random)}`, `${pick(['a', 'b'], random)}${text}`]),
    () => (pattern ? [writerFor(pattern)((choices) => below(choices, random))] : commonStrings(below(3, random))),
  ];
  // Most bugs need one value twice, so the plain strings are drawn most often.
  const hostile = [plain, plain, plain, plain, plain, () => [...TRICKY_STRINGS, ...boundaryStrings(shape)]];
  const groups = isHostile ? [...ordinary, ...hostile] : ordinary;
  return pickFrom(groups, (text) => fitsString(shape, text), random) ?? pick(plain(), random);
}

const MOST_EXTRA_ITEMS = 7;

/** Undefined if no value was found. It may fail a rule that only the validator knows. */
export function drawValue(schema: unknown, place: Place, pool: Pool): Json | undefined {
  const { random } = pool;
  const shape = pick(shapesAt(schema, place), random);
  if (!shape) return undefined;
  if (shape.enum) return pick(shape.enum, random);
  const drawInside = (inner: unknown, key: string): Json | undefined =>
    drawValue(inner, inside(place, schema, key), pool);
  switch (shape.type) {
    case 'null':
      return null;
    case 'boolean':
      return random() < 0.5;
    case 'integer':
    case 'number':
      return drawNumber(shape, pool);
    case 'array': {
      const { prefixItems = [], minItems = 0, maxItems = Infinity } = shape;
      // Short arrays are the more likely.
      const extra = isDeep(place) ? 0 : below(2 + below(MOST_EXTRA_ITEMS, random), random);
      const length = Math.min(Math.max(minItems, prefixItems.length) + extra, maxItems);
      const items = Array.from({ length }, (_, index) => drawInside(prefixItems[index] ?? shape.items, '*'));
      return items.filter((item) => item !== undefined);
    }
    case 'object': {
      const fields = fieldsOf(shape, place, (names) => [drawInside(names, '') ?? 'a', drawInside(names, '') ?? 'b']);
      const given = fields.filter(({ required }) => required || random() < 0.6);
      const entries = given.map(({ key, schema: inner }) => [key, drawInside(inner, key)] as const);
      return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    }
    default:
      return drawString(shape, pool);
  }
}
