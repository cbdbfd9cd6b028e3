// Models often quote a number or send a list as JSON text. This converts such values where the schema leaves no doubt.

import { isObject, parseJson } from '../json.ts';

type Schema = Record<string, unknown>;

/** The target of a reference inside the same document, or undefined. */
export function resolveRef(root: unknown, ref: string): unknown {
  const keys = decodeURIComponent(ref).split('/').slice(1);
  return keys.reduce(
    (node: unknown, key) => (node as Schema | undefined)?.[key.replaceAll('~1', '/').replaceAll('~0', '~')],
    root,
  );
}

/** Every schema that a value in this place might have to fit. */
function branches(schema: unknown, root: unknown, seen = new Set<unknown>()): Schema[] {
  if (!isObject(schema)) return schema === false ? [] : [{}];
  if (seen.has(schema)) return [];
  seen.add(schema);
  const parts = [schema.anyOf, schema.oneOf, schema.allOf].filter(Array.isArray).flat() as unknown[];
  if (typeof schema.$ref === 'string') parts.push(resolveRef(root, schema.$ref));
  const inner = parts.flatMap((part) => branches(part, root, seen));
  // A part that names no type, such as a bound, still has that of the whole.
  const type = schema.type ?? (schema.allOf ? inner.find((part) => part.type)?.type : undefined);
  const typed = type ? inner.map((part) => (part.type ? part : { ...part, type })) : inner;
  return parts.length === 0 || schema.type ? [schema, ...typed] : typed;
}

const typeOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

function allows(schema: Schema, type: string): boolean {
  const values = 'const' in schema ? [schema.const] : schema.enum;
  if (!schema.type) return !Array.isArray(values) || values.some((value) => typeOf(value) === type);
  return [schema.type].flat().some((name) => (name === 'integer' ? 'number' : name) === type);
}

function unquote(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function convert(value: unknown, schemas: unknown[], root: unknown): unknown {
  const options = schemas.flatMap((schema) => branches(schema, root));
  const fitting = (item: unknown): Schema[] => options.filter((option) => allows(option, typeOf(item)));
  if (typeof value === 'string' && fitting(value).length === 0) {
    const parsed = unquote(value);
    if (fitting(parsed).length > 0) value = parsed;
  }
  const fits = fitting(value);
  const within = (item: unknown, find: (schema: Schema) => unknown): unknown =>
    convert(item, fits.map(find).filter(Boolean), root);
  if (Array.isArray(value))
    return value.map((item: unknown, index) =>
      within(item, ({ prefixItems, items }) => {
        const tuple = prefixItems ?? items;
        return (Array.isArray(tuple) ? (tuple[index] as unknown) : undefined) ?? items;
      }),
    );
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [
    key,
    within(item, ({ properties, patternProperties, additionalProperties }) => {
      if (isObject(properties) && Object.hasOwn(properties, key)) return properties[key];
      const matching = Object.entries(patternProperties ?? {}).find(([pattern]) => RegExp(pattern).test(key));
      return matching?.[1] ?? additionalProperties;
    }),
  ]);
  return Object.fromEntries(entries);
}

/** A copy of `value` in which only strings change, and only where the schema allows no string. */
export const coerce = (value: unknown, schema: unknown): unknown => convert(value, [schema], schema);
