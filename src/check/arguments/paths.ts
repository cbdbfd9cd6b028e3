// Reading and replacing one value inside JSON.

import type { Json } from '../../kernel/json.ts';

export type Path = readonly string[];

/** Every value that is neither an object nor an array, with the keys that lead to it. */
export function* leavesOf(value: unknown, path: Path = []): Generator<{ path: Path; value: unknown }> {
  if (typeof value !== 'object' || value === null) yield { path, value };
  else for (const [key, item] of Object.entries(value)) yield* leavesOf(item, [...path, key]);
}

export function valueAt(value: Json | undefined, [key, ...rest]: Path): Json | undefined {
  if (key === undefined) return value;
  const hasKey = typeof value === 'object' && value !== null && Object.hasOwn(value, key);
  return hasKey ? valueAt(Reflect.get(value, key) as Json, rest) : undefined;
}

/** A copy with another value at the path. Undefined leaves the field or the item out. */
export function withValueAt(
  value: Json | undefined,
  [key, ...rest]: Path,
  replacement: Json | undefined,
): Json | undefined {
  if (key === undefined) return replacement;
  if (typeof value !== 'object' || value === null) return value;
  const changed = { ...(value as object), [key]: withValueAt(valueAt(value, [key]), rest, replacement) };
  const entries = Object.entries<unknown>(changed).filter(([, item]) => item !== undefined) as [string, Json][];
  return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}
