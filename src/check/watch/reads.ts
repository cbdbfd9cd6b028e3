// Which parts of its argument a hook or a predicate looks at. A pure function cannot tell two values apart that agree
// on all that it read, so only those parts have to be remembered.

import { isObject } from '../../kernel/json.ts';
import type { BeforeToolCall, TurnContext } from '../../kernel/options/options.ts';

/** Paths such as `toolResults.*.toolName`. To reach an object or an array is to read its keys or its length. */
export type Reads = Set<string>;

/** The fields that grow with the run. The graph leaves them out, and the ledger keeps them. */
const GROWING = ['turn', 'usage', 'messages', 'ran', 'succeeded'];

/** Stands for the reason that a `beforeToolCall` would have given, had it been asked. To read it is to know nothing. */
export const UNKNOWN_REASON = '\uFFFC';

/** Up to so many of the last messages are told apart from a look at all of them. */
const TAIL = 4;

/** The kernel freezes these, so a hook that changes one throws. */
const FROZEN = /^(message|toolResults\.)/;

/** Gives the copy of a part, which `make` makes unless it has one already. */
type Copier = (path: string, key: string, item: unknown, make: () => unknown) => unknown;

function watch(value: unknown, path: string, reads: Reads, copier: Copier): unknown {
  if (typeof value !== 'object' || value === null) return value;
  // Getters and no Proxy, so that the copy can be cloned and printed like the original.
  const copy = Array.isArray(value) ? [] : {};
  const isFrozen = FROZEN.test(path);
  for (const [key, item] of Object.entries(value)) {
    let watched: unknown;
    const get = (): unknown => {
      const at = `${path}.${Array.isArray(value) ? '*' : key}`;
      reads.add(at);
      if (typeof item === 'string' && item.startsWith(UNKNOWN_REASON)) reads.add(UNKNOWN_REASON);
      if (path === 'messages') reads.add(`messages#${Math.min((value as []).length - Number(key), TAIL + 1)}`);
      return (watched ??= copier(at, key, item, () => watch(item, at, reads, copier)));
    };
    define(copy, key, get, isFrozen);
  }
  return isFrozen ? Object.freeze(copy) : copy;
}

function define(target: object, key: string, get: () => unknown, isFrozen = false): void {
  const open = { enumerable: true, configurable: true };
  const set = (value: unknown): void => void Object.defineProperty(target, key, { ...open, writable: true, value });
  Object.defineProperty(target, key, { ...open, get, set: isFrozen ? undefined : set });
}

/**
 * A hook's `message`, `toolResults` and `toolCall` are the very objects that its `messages` holds, and `===` tells. So
 * each has one copy, whose reads go to the path by which it was reached first.
 */
function copierFor(fields: object, reads: Reads): Copier {
  const given = fields as Partial<TurnContext & BeforeToolCall>;
  const ofThisTurn: unknown[] = [];
  function placeOf(path: string, key: string): number {
    if (path === 'message') return 0;
    if (path === 'toolResults.*') return 1 + Number(key);
    if (path !== 'messages.*' || !given.toolResults || !given.messages) return -1;
    return Number(key) - (given.messages.length - 1 - given.toolResults.length);
  }
  return (path, key, item, make) => {
    if (given.toolCall && path === 'messages.*.content.*') {
      reads.add(`${path}.id`);
      if (isObject(item) && item.id === given.toolCall.id) return given.toolCall;
    }
    const place = placeOf(path, key);
    return place < 0 ? make() : (ofThisTurn[place] ??= make());
  };
}

/** `fields`, with every look at what the checker may have forgotten noted in `reads`. */
export function watched<T extends object>(fields: T, reads: Reads): T {
  const copy: Record<string, unknown> = {};
  const copier = copierFor(fields, reads);
  for (const key of Object.keys(fields)) {
    let value: unknown;
    const get = (): unknown => {
      reads.add(key);
      // Which of the messages is `message` depends on how many results follow it.
      if (reads.has('message') && reads.has('messages')) reads.add('toolResults');
      const item: unknown = Reflect.get(fields, key);
      return (value ??= copier(key, key, item, () => watch(item, key, reads, copier)));
    };
    if (key === 'message' || key === 'toolResults' || GROWING.includes(key)) define(copy, key, get);
    else copy[key] = Reflect.get(fields, key);
  }
  return copy as T;
}

/** The parts of `value` that `reads` names. */
export function project(value: unknown, path: string, reads: Reads): unknown {
  if (!reads.has(path)) return 0;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => project(item, `${path}.*`, reads));
  return Object.entries(value).map(([key, item]) => [key, project(item, `${path}.${key}`, reads)]);
}

/** How many of the last messages were looked at. */
export function tailOf(reads: Reads): number {
  if (reads.has(`messages#${TAIL + 1}`)) return Infinity;
  let tail = TAIL;
  while (tail > 0 && !reads.has(`messages#${tail}`)) tail--;
  return tail;
}

export function covers(known: Reads, reads: Reads): boolean {
  for (const path of reads) if (!known.has(path) || path === UNKNOWN_REASON) return false;
  return true;
}

export const readsGrowing = (reads: Reads): boolean => GROWING.some((field) => reads.has(field));
