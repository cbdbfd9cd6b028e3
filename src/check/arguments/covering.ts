// The few values of a schema that a proof covers.

import { canonical, type Json } from '../../kernel/json.ts';
import { combine } from './combine.ts';
import { aroundLimit, boundaryNumbers, distinctNumbers, fitsNumber } from './numbers.ts';
import { writerFor } from './patterns.ts';
import { fieldsOf, inside, isDeep, shapesAt, type Place, type Shape } from './shapes.ts';
import { boundaryStrings, distinctStrings, fitsString } from './strings.ts';

/** What the properties and the user's examples ask of the values. */
export interface Wishes {
  /** How many different values a string or a plain number gets. */
  distinct: number;
  /** The limits that the value in this place counts towards, in its own unit. */
  limitsAt: (path: readonly string[], type: 'number' | 'string') => readonly number[];
  /** Whether other fields count towards the same amount, as a quantity and a price do. */
  sharesAmount: (path: readonly string[]) => boolean;
  /** The strings that the examples have in fields of this name. */
  stringsNamed: (key: string) => readonly string[];
  /** The strings, numbers and patterns that a rule compares a field of this name with. */
  comparedWith: (key: string) => readonly unknown[];
}

export const unique = <T>(values: readonly T[]): T[] => [
  ...new Map(values.map((value) => [canonical(value), value])).values(),
];

/** An amount so small that it takes more calls than this to reach its limit would cost a state for each. */
const MOST_CALLS_TO_A_LIMIT = 200;
const MOST_BORROWED_STRINGS = 4;
const MOST_COMPARED = 3;
/** Three small amounts have many more sums than one. */
const MOST_STEPS_BY_COMPARED = 20;
const LONGEST_ARRAY_BOUND = 100;

const fieldAt = (path: readonly string[]): string => path.findLast((part) => part !== '*') ?? '';

/** Each of these numbers, and one on either side of it. */
function comparedNumbers(shape: Shape, compared: readonly number[]): number[] {
  const thresholds = unique(compared).slice(0, MOST_COMPARED);
  return thresholds.flatMap((at) => [at - 1, at, at + 1]).filter((value) => fitsNumber(shape, value));
}

/** A string for each text or pattern that a rule compares the field with. */
function comparedStrings(shape: Shape, compared: readonly unknown[]): string[] {
  const texts = compared.flatMap((value) => {
    if (value instanceof RegExp) return writerFor(value.source)(() => 0);
    return typeof value === 'string' ? value : [];
  });
  // A prefix such as "git " may be compared with a text that was trimmed.
  const whole = texts.map((text) => (text.endsWith(' ') ? `${text}a` : text));
  const chosen = unique(whole.filter((text) => fitsString(shape, text))).slice(0, MOST_COMPARED);
  // A rule that looks only at the start misses what a pattern finds further on, as in "sudo rm".
  const findsFurtherOn = (text: string): boolean =>
    compared.some((value) => value instanceof RegExp && text.search(value) > 0) && fitsString(shape, text);
  return [
    ...chosen,
    ...chosen
      .map((text) => `a ${text}`)
      .filter(findsFurtherOn)
      .slice(0, 1),
  ];
}

function numbers(shape: Shape, { path }: Place, wishes: Wishes): number[] {
  const limits = wishes.limitsAt(path, 'number');
  const greatest = Math.max(...boundaryNumbers(shape));
  const around = limits.flatMap((limit) => {
    const values = aroundLimit(shape, limit);
    // Where the schema stops short of half the limit, its largest values get there soonest.
    return values.length === 0 && greatest < limit ? aroundLimit(shape, greatest) : values;
  });
  const compared = wishes.comparedWith(fieldAt(path)).filter((value) => typeof value === 'number');
  if (around.length === 0)
    return [...distinctNumbers(shape, wishes.distinct), ...boundaryNumbers(shape), ...comparedNumbers(shape, compared)];
  const below = compared.filter((at) => at < Math.min(...limits) && at >= Math.max(...limits) / MOST_STEPS_BY_COMPARED);
  const smallest = Math.max(...limits) / MOST_CALLS_TO_A_LIMIT;
  // "Above 0" names no least number, unless the numbers are whole.
  const stated = shape.type === 'integer' ? shape : { ...shape, exclusiveMinimum: undefined };
  const bounds = boundaryNumbers(stated).filter(
    (bound) => fitsNumber(shape, bound) && (bound <= 0 || bound >= smallest),
  );
  const shares = wishes.sharesAmount(path) ? distinctNumbers(shape, 1) : [];
  return [...around, ...bounds, ...shares, ...comparedNumbers(shape, below.slice(0, 1))];
}

function strings(shape: Shape, { path }: Place, wishes: Wishes): string[] {
  const fits = (text: string): boolean => fitsString(shape, text);
  const amounts = wishes.limitsAt(path, 'string').flatMap((limit) => aroundLimit({}, limit).map(String));
  if (amounts.some(fits)) return amounts.filter(fits);
  const key = fieldAt(path);
  const borrowed = wishes.stringsNamed(key).filter(fits).slice(0, MOST_BORROWED_STRINGS);
  // One string is always new, so that a call can also miss what the examples name.
  const count = Math.max(wishes.distinct, borrowed.length + 1);
  const plain = unique([...borrowed, ...distinctStrings(shape, count)]).slice(0, count);
  return [...plain, ...boundaryStrings(shape), ...comparedStrings(shape, wishes.comparedWith(key))];
}

function arrays(shape: Shape, itemsOf: (schema: unknown) => Json[], place: Place): Json[][] {
  const { prefixItems = [], minItems = 0, maxItems = Infinity } = shape;
  const columns = prefixItems.map(itemsOf);
  const heads = combine(
    columns.map((column) => column.length),
    { isNested: true },
  ).map((row) => row.map((value, position) => columns[position]?.[value] ?? null));
  const isClosed = prefixItems.length > 0 && shape.items === undefined;
  const items = isClosed || (isDeep(place) && minItems === 0) ? [] : itemsOf(shape.items);
  const [head = []] = heads;
  const filled = (length: number, first = 0): Json[] => [
    ...head,
    ...Array.from({ length: length - head.length }, (_, index) => items[(first + index) % items.length] ?? null),
  ];
  const lengths = [head.length + 2, ...(maxItems <= LONGEST_ARRAY_BOUND ? [maxItems] : [])];
  const withEachItem = items.map((_, first) => filled(Math.max(minItems, head.length + 1), first));
  const ofOtherLengths = items.length > 0 ? lengths.map((length) => filled(length)) : [];
  return [...withEachItem, ...heads, ...ofOtherLengths].filter(
    ({ length }) => length >= minItems && length <= maxItems,
  );
}

function objects(shape: Shape, schema: unknown, place: Place, wishes: Wishes): Json[] {
  const fields = fieldsOf(shape, place, (names) => coveringValues(names, inside(place, schema, ''), wishes));
  const columns = fields.map(({ key, schema: inner, required }) => {
    const values = coveringValues(inner, inside(place, schema, key), wishes);
    return required ? values : [undefined, ...values];
  });
  const rows = combine(
    columns.map((column) => column.length),
    { isNested: place.path.length > 0 },
  );
  return rows.map((row) => {
    const entries = fields.map(({ key }, field) => [key, columns[field]?.[row[field] ?? 0]] as const);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  });
}

/** The plainest value comes first. Some may fail a rule that only the validator knows. */
export function coveringValues(schema: unknown, place: Place, wishes: Wishes): Json[] {
  const valuesOf = (shape: Shape): readonly Json[] => {
    if (shape.enum) return shape.enum;
    switch (shape.type) {
      case 'null':
        return [null];
      case 'boolean':
        return [false, true];
      case 'integer':
      case 'number':
        return numbers(shape, place, wishes);
      case 'array': {
        // Items that must differ need as many values as the shortest array has items.
        const distinct = Math.max(wishes.distinct, shape.uniqueItems ? (shape.minItems ?? 0) : 0);
        return arrays(
          shape,
          (item) => coveringValues(item, inside(place, schema, '*'), { ...wishes, distinct }),
          place,
        );
      }
      case 'object':
        return objects(shape, schema, place, wishes);
      default:
        return strings(shape, place, wishes);
    }
  };
  const shapes = shapesAt(schema, place);
  return unique([
    ...shapes.flatMap(valuesOf),
    ...shapes.flatMap((shape) => ('default' in shape ? [shape.default ?? null] : [])),
  ]);
}
