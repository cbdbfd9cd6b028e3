// Plain data: copying, freezing and comparing it.

export type Json = string | number | boolean | null | readonly Json[] | JsonObject;
export interface JsonObject {
  readonly [key: string]: Json | undefined;
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const AS_ASSIGNED = { enumerable: true, writable: true, configurable: true };

/** A deep copy of plain data. Strings are shared, so the cost follows the number of values and not their size. */
export function copy<T>(value: T, mapText?: (text: string) => string): T {
  if (typeof value === 'string' && mapText) return mapText(value) as T;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item: unknown) => copy(item, mapText)) as T;
  const copied: Record<string, unknown> = {};
  for (const key of Object.keys(value)) {
    const item = copy((value as Record<string, unknown>)[key], mapText);
    // To assign to this key would set the prototype.
    if (key === '__proto__') Object.defineProperty(copied, key, { ...AS_ASSIGNED, value: item });
    else copied[mapText ? mapText(key) : key] = item;
  }
  return copied as T;
}

export function freeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  for (const item of Object.values(value)) if (typeof item === 'object') freeze(item);
  return Object.freeze(value);
}

const knownJson = new WeakSet<object>();

/**
 * A frozen copy of a value that must be JSON as it stands, less its undefined fields. Throws with the path of what is not.
 * Parts that came from an earlier call are shared.
 */
export function frozenJson(value: unknown, path: string, parents: object[] = []): Json {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  // Adding 0 turns -0 into the 0 that JSON has.
  if (typeof value === 'number' && Number.isFinite(value)) return value + 0;
  if (typeof value !== 'object') {
    const what = typeof value === 'number' || value === undefined ? String(value) : `a ${typeof value}`;
    throw new TypeError(`${path} is ${what}.`);
  }
  if (knownJson.has(value)) return value as Json;
  if (parents.includes(value)) throw new TypeError(`${path} contains itself.`);
  const prototype = Object.getPrototypeOf(value) as object | null;
  // Another realm, such as Jest's, has an Object.prototype of its own.
  if (!Array.isArray(value) && prototype !== null && Object.getPrototypeOf(prototype) !== null)
    throw new TypeError(`${path} is an instance of ${prototype.constructor?.name || 'a class'}.`);
  parents.push(value);
  const json = Array.isArray(value)
    ? Array.from(value, (item: unknown, index) => frozenJson(item, `${path}[${index}]`, parents))
    : Object.fromEntries(
        Object.entries(value)
          .filter(([, item]) => item !== undefined)
          .map(([key, item]) => [key, frozenJson(item, `${path}.${key}`, parents)]),
      );
  parents.pop();
  knownJson.add(Object.freeze(json));
  return json;
}

// JSON.stringify throws on the first of these, and silently empties the others.
function keepContents(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint' || value instanceof Error) return String(value);
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Set ? [...value] : value;
}

/** Any value as JSON text. Throws on a cycle. */
export const stringify = (value: unknown): string | undefined => JSON.stringify(value, keepContents);

/** What a value would be after it was saved and loaded. Throws on a cycle. */
export const toJson = (value: unknown): Json => JSON.parse(stringify(value) ?? 'null') as Json;

/** JSON text that is the same for equal values, whatever the order of their keys. */
export const canonical = (value: unknown): string =>
  JSON.stringify(value, (_key, item: unknown) =>
    isObject(item) ? Object.fromEntries(Object.entries(item).toSorted(([a], [b]) => (a < b ? -1 : 1))) : item,
  );

export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b || Array.isArray(a) !== Array.isArray(b)) return false;
  const keys = Object.keys(a);
  return (
    keys.length === Object.keys(b).length && keys.every((key) => sameJson(Reflect.get(a, key), Reflect.get(b, key)))
  );
}

// Each message needs an id, and a call for random numbers costs far more than the numbers do.
const randomPool = new Uint32Array(384);
let randomUsed = randomPool.length;

function randomPart(): string {
  if (randomUsed === randomPool.length) {
    crypto.getRandomValues(randomPool);
    randomUsed = 0;
  }
  return (randomPool[randomUsed++] as number).toString(36).padStart(7, '0');
}

export const randomId = (): string => randomPart() + randomPart() + randomPart();

/** Undefined if there is no text, or it is not JSON. */
export function tryParse<T = unknown>(text: string | undefined): T | undefined {
  try {
    return text === undefined ? undefined : (JSON.parse(text) as T);
  } catch {
    return undefined;
  }
}

const MAX_DEPTH = 100;

/** Reads JSON that a model wrote. Throws if it nests too deep to walk, or if a number such as a long id would change. */
export function parseJson(text: string): unknown {
  const parsed: unknown = JSON.parse(text);
  let rounded: Set<number> | undefined;
  const visit = (value: unknown, depth: number): void => {
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
      // Fifteen digits and any zeros after them survive.
      rounded ??= new Set(
        text
          .match(/\d{16,}/g)
          ?.filter((digits) => /[1-9]/.test(digits.slice(15)))
          .map(Number),
      );
      if (rounded.has(Math.abs(value)) || !Number.isFinite(value))
        throw new RangeError('a number has too many digits to keep, and must be sent as a string');
    }
    if (typeof value !== 'object' || value === null) return;
    if (depth === MAX_DEPTH) throw new RangeError(`it nests more than ${MAX_DEPTH} deep`);
    for (const item of Object.values(value)) visit(item, depth + 1);
  };
  visit(parsed, 0);
  return parsed;
}

/** A frozen copy of a value that is to be stored. What is not JSON is refused, since storing would silently change it. */
export function storedJson(value: unknown, path: string, what: string, advice = ''): Json {
  try {
    return frozenJson(value, path);
  } catch (cause) {
    throw new TypeError(`${what} is stored, so it must be JSON: ${(cause as Error).message}${advice}`, { cause });
  }
}
