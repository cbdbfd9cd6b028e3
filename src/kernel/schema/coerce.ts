// Models often quote a number, send a list as JSON text, or send null for a field that they mean to leave out. This
// mends such values where the schema leaves no doubt.

import { isObject, parseJson } from '../json.ts';
import { follow, type SchemaNode as Schema } from './rewrite.ts';

/** Marks a string that the schema's library wants as a Date. */
export const DATE_MARK = 'x-date';

/** Every schema that a value in this place might have to fit. */
export function branches(schema: unknown, root: unknown, seen = new Set<unknown>()): Schema[] {
  if (!isObject(schema)) return schema === false ? [] : [{}];
  if (seen.has(schema)) return [];
  seen.add(schema);
  const parts = [schema.anyOf, schema.oneOf, schema.allOf].filter(Array.isArray).flat() as unknown[];
  if (typeof schema.$ref === 'string') parts.push(follow(root, schema.$ref));
  const inner = parts.flatMap((part) => branches(part, root, seen));
  // A part that names no type, such as a bound, still has that of the whole.
  const type = schema.type ?? (schema.allOf ? inner.find((part) => part.type)?.type : undefined);
  const typed = type ? inner.map((part) => (part.type ? part : { ...part, type })) : inner;
  return parts.length === 0 || schema.type ? [schema, ...typed] : typed;
}

const typeOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

function allows(schema: Schema, type: string): boolean {
  const values = 'const' in schema ? [schema.const] : schema.enum;
  if (Array.isArray(values) && !values.some((value) => typeOf(value) === type)) return false;
  return !schema.type || [schema.type].flat().some((name) => (name === 'integer' ? 'number' : name) === type);
}

function unquote(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

/** Only for a day that exists, alone or with a time and its zone. */
function toDate(text: string): Date | string {
  const day = /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  if (!day || Number.isNaN(Date.parse(text))) return text;
  return new Date(day).toISOString().startsWith(day) ? new Date(text) : text;
}

/** The schema that one of an array's or an object's members must fit. */
export function memberSchema(schema: Schema, key: number | string): unknown {
  const { prefixItems, items, properties, patternProperties, additionalProperties } = schema;
  if (typeof key === 'number') return (prefixItems as unknown[] | undefined)?.[key] ?? items;
  if (isObject(properties) && Object.hasOwn(properties, key)) return properties[key];
  const matching = Object.entries(patternProperties ?? {}).find(([pattern]) => RegExp(pattern).test(key));
  return matching?.[1] ?? additionalProperties;
}

const isOptionalIn = ({ properties, required }: Schema, key: string): boolean =>
  isObject(properties) && Object.hasOwn(properties, key) && !(Array.isArray(required) && required.includes(key));

function convert(given: unknown, schemas: unknown[], root: unknown): unknown {
  const options = schemas.flatMap((schema) => branches(schema, root));
  const fitting = (item: unknown): Schema[] => options.filter((option) => allows(option, typeOf(item)));
  let value = given;
  if (typeof value === 'string' && fitting(value).length === 0) {
    const parsed = unquote(value);
    if (fitting(parsed).length > 0) value = parsed;
  }
  const fits = fitting(value);
  if (typeof value === 'string') return fits.length > 0 && fits.every((fit) => fit[DATE_MARK]) ? toDate(value) : value;

  const schemasAt = (key: number | string): unknown[] => fits.map((fit) => memberSchema(fit, key)).filter(Boolean);
  if (Array.isArray(value)) return value.map((item: unknown, index) => convert(item, schemasAt(index), root));
  if (!isObject(value)) return value;
  const meansAbsent = (key: string): boolean =>
    fits.some((fit) => isOptionalIn(fit, key)) &&
    !schemasAt(key).some((schema) => branches(schema, root).some((option) => allows(option, 'null')));
  const entries = Object.entries(value).filter(([key, item]) => item !== null || !meansAbsent(key));
  return Object.fromEntries(entries.map(([key, item]) => [key, convert(item, schemasAt(key), root)]));
}

/** A copy of `value` in which only strings and nulls change, and only where the schema does not take them as they are. */
export const coerce = (value: unknown, schema: unknown): unknown => convert(value, [schema], schema);
