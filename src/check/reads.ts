// Which parts of its argument a hook or a predicate looks at. A pure function cannot tell two values apart that agree
// on all that it read, so only those parts have to be remembered.

/** Paths such as `toolResults.*.toolName`. To reach an object or an array is to read its keys or its length. */
export type Reads = Set<string>;

/** The fields that grow with the run. The graph leaves them out, and the ledger keeps them. */
export const GROWING = ['turn', 'usage', 'messages', 'ran', 'succeeded'];

/** Stands for the reason that a `beforeToolCall` would have given, had it been asked. To read it is to know nothing. */
export const UNKNOWN_REASON = '\uFFFC';

/** Up to so many of the last messages are told apart from a look at all of them. */
const TAIL = 4;

function watch(value: unknown, path: string, reads: Reads): unknown {
  if (typeof value !== 'object' || value === null) return value;
  // Getters and no Proxy, so that the copy can be cloned and printed like the original.
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, item] of Object.entries(value)) {
    let watched: unknown;
    const get = (): unknown => {
      const at = `${path}.${Array.isArray(value) ? '*' : key}`;
      reads.add(at);
      if (typeof item === 'string' && item.startsWith(UNKNOWN_REASON)) reads.add(UNKNOWN_REASON);
      if (path === 'messages') reads.add(`messages#${Math.min((value as []).length - Number(key), TAIL + 1)}`);
      return (watched ??= watch(item, at, reads));
    };
    define(copy, key, get);
  }
  return copy;
}

function define(target: object, key: string, get: () => unknown): void {
  const open = { enumerable: true, configurable: true };
  const set = (value: unknown): void => void Object.defineProperty(target, key, { ...open, writable: true, value });
  Object.defineProperty(target, key, { ...open, get, set });
}

/** `fields`, with every look at what the checker may have forgotten noted in `reads`. */
export function watched<T extends object>(fields: T, reads: Reads): T {
  const copy: Record<string, unknown> = {};
  for (const key of Object.keys(fields)) {
    let value: unknown;
    const get = (): unknown => {
      reads.add(key);
      return (value ??= watch(Reflect.get(fields, key), key, reads));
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
