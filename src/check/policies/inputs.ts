// Checks what is given to a policy. A mistake here would give a rule that holds and means nothing.

import { isObject } from '../../kernel/json.ts';

type Named = string | { readonly name: string };

/** A tool or its name, or several of them. */
export type Tools = Named | readonly Named[];

export function toolNames(given: Tools, owner: string): string[] {
  const list: readonly unknown[] = Array.isArray(given) ? given : [given];
  const names = list.map((tool) => (isObject(tool) ? tool.name : tool));
  if (names.length === 0 || !names.every((name) => typeof name === 'string' && name !== ''))
    throw new TypeError(`${owner} takes a tool, or its name, or an array of them.`);
  return [...new Set(names as string[])];
}

export function checkOptions(
  given: unknown,
  known: Record<string, 'function' | 'string' | 'any'>,
  owner: string,
): void {
  const keys = Object.keys(known).join(', ');
  if (!isObject(given)) throw new TypeError(`${owner} takes its options as an object: { ${keys} }.`);
  for (const [key, value] of Object.entries(given)) {
    if (!Object.hasOwn(known, key)) throw new TypeError(`${owner} has no option "${key}". Its options are: ${keys}.`);
    if (value !== undefined && known[key] !== 'any' && typeof value !== known[key])
      throw new TypeError(`${owner} needs a ${known[key]} as "${key}".`);
  }
}

/** Throws if JSON would lose a part of the value, as it does of a `Set`. A field that is undefined counts as left out. */
export function requireJson(value: unknown, complaint: string, path = '', parents: readonly unknown[] = []): void {
  const refuse = (what: string): never => {
    throw new TypeError(`${complaint} ${path ? `has ${what} at ${path}` : `is ${what}`}.`);
  };
  if (value === null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) return;
  if (typeof value !== 'object')
    refuse(value === undefined || typeof value === 'number' ? String(value) : `a ${typeof value}`);
  if (parents.includes(value)) refuse('a cycle');
  const prototype = Object.getPrototypeOf(value) as object | null;
  const isPlain = Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
  if (!isPlain) refuse(`a ${prototype.constructor.name}`);
  const within = [...parents, value];
  for (const [key, item] of Object.entries(value as object))
    if (item !== undefined || Array.isArray(value)) requireJson(item, complaint, `${path}.${key}`, within);
}
