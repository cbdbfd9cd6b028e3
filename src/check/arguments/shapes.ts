// Reads a JSON Schema as a list of simple alternatives. What it passes over, such as `not`, is left to the validator.

import { isObject, type Json } from '../../kernel/json.ts';
import { follow } from '../../kernel/schema/rewrite.ts';

/** One alternative of a schema: it has a single type, or lists its values. */
export interface Shape {
  type?: string;
  enum?: readonly Json[];
  default?: Json;
  examples?: readonly Json[];
  description?: string;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  multipleOf?: number;
  minLength?: number;
  maxLength?: number;
  /** A string must match them all. */
  patterns?: readonly string[];
  format?: string;
  items?: unknown;
  prefixItems?: readonly unknown[];
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: Readonly<Record<string, unknown>>;
  required?: readonly string[];
  additionalProperties?: unknown;
  patternProperties?: Readonly<Record<string, unknown>>;
  propertyNames?: unknown;
  minProperties?: number;
}

/** Where in the arguments a value is wanted. */
export interface Place {
  /** The whole schema, for references. */
  root: unknown;
  /** The keys from the root, with `*` for an item of an array. */
  path: readonly string[];
  /** The schemas on the way here. */
  within: readonly unknown[];
}

const MOST_ALTERNATIVES = 64;
const LOWER_BOUNDS = ['minimum', 'exclusiveMinimum', 'minLength', 'minItems'] as const;
const UPPER_BOUNDS = ['maximum', 'exclusiveMaximum', 'maxLength', 'maxItems'] as const;

/** A shape for the values that fit both. */
function merge(first: Shape, second: Shape): Shape[] {
  const merged = { ...first, ...second };
  if (first.type && second.type && first.type !== second.type) {
    if (![first.type, second.type].every((type) => type === 'number' || type === 'integer')) return [];
    merged.type = 'integer';
  }
  for (const key of LOWER_BOUNDS)
    if (first[key] !== undefined && second[key] !== undefined) merged[key] = Math.max(first[key], second[key]);
  for (const key of UPPER_BOUNDS)
    if (first[key] !== undefined && second[key] !== undefined) merged[key] = Math.min(first[key], second[key]);
  if (first.patterns && second.patterns) merged.patterns = [...first.patterns, ...second.patterns];
  if (first.required && second.required) merged.required = [...first.required, ...second.required];
  if (first.properties && second.properties) {
    const properties = new Map(Object.entries(first.properties));
    for (const [key, schema] of Object.entries(second.properties))
      properties.set(key, properties.has(key) ? { allOf: [properties.get(key), schema] } : schema);
    merged.properties = Object.fromEntries(properties);
  }
  return [merged];
}

function alternativesOf(schema: unknown, root: unknown, open: readonly unknown[]): Shape[] {
  if (schema === false || open.includes(schema)) return [];
  if (!isObject(schema)) return [{}];
  const { anyOf, oneOf, allOf, $ref, type, ...own } = schema;
  const expand = (part: unknown): Shape[] => alternativesOf(part, root, [...open, schema]);
  if (typeof own.pattern === 'string') own.patterns = [own.pattern];
  if ('const' in own) own.enum = [own.const];
  // Before 2020-12, a tuple was written as an array in `items`.
  if (Array.isArray(own.items)) Object.assign(own, { prefixItems: own.items, items: own.additionalItems });

  const demands = [
    ...(Array.isArray(allOf) ? allOf.map(expand) : []),
    ...[anyOf, oneOf].filter(Array.isArray).map((parts) => parts.flatMap(expand)),
    ...(typeof $ref === 'string' ? [expand(follow(root, $ref))] : []),
  ];
  let shapes: Shape[] = type ? [type].flat().map((name) => ({ ...own, type: name as string })) : [own];
  for (const choices of demands)
    shapes = shapes.flatMap((shape) => choices.flatMap((choice) => merge(shape, choice))).slice(0, MOST_ALTERNATIVES);
  return shapes;
}

function impliedType(shape: Shape): string {
  if (shape.properties ?? shape.required) return 'object';
  if (shape.items ?? shape.prefixItems) return 'array';
  const bound = shape.minimum ?? shape.maximum ?? shape.exclusiveMinimum ?? shape.exclusiveMaximum;
  return bound === undefined ? 'string' : 'number';
}

const DEEPEST = 24;

/** Empty where a schema contains itself for the second time, which ends the recursion. */
export function shapesAt(schema: unknown, { root, within }: Place): Shape[] {
  if (within.length > DEEPEST || (isObject(schema) && within.includes(schema))) return [];
  return alternativesOf(schema, root, []).map((shape) => ({ ...shape, type: shape.type ?? impliedType(shape) }));
}

export const inside = (place: Place, schema: unknown, key: string): Place => ({
  root: place.root,
  path: [...place.path, key],
  within: [...place.within, schema],
});

/** Below this depth only what is required is made, or a recursive schema would give millions of values. */
export const isDeep = ({ path }: Place): boolean => path.length > 5;

export interface Field {
  key: string;
  schema: unknown;
  required: boolean;
}

/** `keysOf` gives keys that fit a schema, for an object that is used as a map. */
export function fieldsOf(shape: Shape, place: Place, keysOf: (schema: unknown) => readonly Json[]): Field[] {
  const { properties = {}, required = [], minProperties = 0, patternProperties = {} } = shape;
  const declared = [...new Set([...Object.keys(properties), ...required])].map((key) => ({
    key,
    schema: Object.hasOwn(properties, key) ? properties[key] : shape.additionalProperties,
    required: required.includes(key),
  }));
  if (isDeep(place)) return declared.filter((field) => field.required);

  const maps = Object.entries(patternProperties).map(([pattern, schema]) => ({
    names: { pattern } as unknown,
    schema,
  }));
  const { additionalProperties } = shape;
  if (declared.length === 0 && isObject(additionalProperties))
    maps.push({ names: shape.propertyNames, schema: additionalProperties });
  const entries = maps.flatMap(({ names, schema }) =>
    keysOf(names).map((key, index) => ({ key: key as string, schema, required: index < minProperties })),
  );
  return [...declared, ...entries];
}
