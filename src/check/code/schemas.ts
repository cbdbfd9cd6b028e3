// The user's own functions in a schema: refinements, transforms and defaults.

import { insidesOf, isOfLibrary } from './closures.ts';
import { sourceOf } from './syntax.ts';
import { cached, isReference } from './values.ts';

/** By its source, since a library makes the same functions anew for every schema. */
const libraryCode = new Map<string, boolean>();

const isLibraryCode = (code: object): boolean =>
  cached(libraryCode, sourceOf(code), () => isOfLibrary(insidesOf(code)));

/** A library often keeps such a function in a closure, behind one of these. */
const WRAPPERS = ['check', 'transform', 'defaultValue', 'catchValue'];

export function codeOfSchema(schema: unknown): unknown[] {
  const seen = new Set<unknown>([schema]);
  const own: unknown[] = [];
  for (const part of seen) {
    if (!isReference(part)) continue;
    if (typeof part === 'function' && !isLibraryCode(part)) own.push(part);
    for (const [key, field] of Object.entries(Object.getOwnPropertyDescriptors(part))) {
      const { value, get } = field as { value?: unknown; get?: object };
      const code = get ?? value;
      if (typeof part !== 'function') seen.add(key === 'shape' ? Reflect.get(part, key) : value);
      if (!WRAPPERS.includes(key) || typeof code !== 'function' || !isLibraryCode(code)) continue;
      if (!get && !field.enumerable) continue;
      const [closure] = insidesOf(code).scopes;
      for (const held of Object.values(closure?.isOfModule ? {} : (closure?.variables ?? {})))
        if (typeof held === 'function') seen.add(held);
    }
  }
  return own;
}
