// What a check only samples: values that a real run may have in any form. No proof may rest on code that reads one.

import { isObject } from '../../kernel/json.ts';

/** The object replacement character. No real text has it, so it sets a sample apart wherever the kernel copies one. */
const MARK = '\uFFFC';

/** Text that stands in a search for what is not known. `cause` says what that is, and what to do about it. */
export const sampleOf = (cause: string): string => `${MARK}${cause}${MARK}`;

/** The cause, if the value is text with a sample in it. */
export function causeOf(value: unknown): string | undefined {
  return typeof value === 'string' && value.includes(MARK) ? value.split(MARK)[1] : undefined;
}

export const CAUSES = {
  userWords: "the user's words, which can be any: move the rule into a workflow, and give userTexts",
  userTexts: "the user's words: give examples of them in userTexts",
  result: (tool: string): string => `a result of ${tool}: give an example of each kind in results.${tool}`,
  failure: (tool: string): string => `a result of ${tool} that is an error: add an Error to results.${tool}`,
  update: 'the last update of a call that was given up, which is in its error result: look at isError first',
  denial: "the reason for a denial, which is in the call's error result: look at isError first",
  childUsage: 'the usage of a nested agent, of which only the least and the most are explored',
  changedResult: 'a result that afterToolCall may change in ways that were not explored',
  block: 'the wording of a block by a hook whose answer was guessed',
  rewrite: 'a text that afterReply may have rewritten',
  refusal: "the wording of the workflow's refusal",
  split: "usage.input or usage.output, and a check only splits a reply's tokens evenly: read usage.total",
  edit: (tool: string): string =>
    `the text of results, and an edited approval adds a note to that: give a second call of ${tool}, or leave "edit" out of bounds.approvals`,
  callId: "how a call's id is spelt, which is up to the provider: go by its name and arguments",
  signal: 'whether its signal has fired, which a check does not vary: leave an abort to the loop',
  changedArguments: (tool: string): string => `arguments that the execute of ${tool} changes: let it change a copy`,
  stamp: (field: string): string => `a message's ${field}, which a check makes up`,
  unfrozen: (option: string): string =>
    `a ${option} that is not deeply frozen, so that a tool may change it: freeze it, or move the rule into a workflow`,
};

export const isOfResult = (cause: string): boolean => cause.startsWith('a result of ');

/** The `details` of a tool that runs an agent. */
export const isReportOfChild = (details: unknown): details is Record<string, unknown> =>
  isObject(details) && Object.keys(details).join() === 'reason,usage';

const isPlain = (value: unknown): value is Record<string, unknown> =>
  Array.isArray(value) ||
  (isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value) as object | null));

/** A frozen Map can still change, and so can what a function or a getter gives. */
export function isDeeplyFrozen(value: unknown, seen = new Set<unknown>()): boolean {
  if (typeof value === 'function') return false;
  if (typeof value !== 'object' || value === null || seen.has(value)) return true;
  seen.add(value);
  if (!isPlain(value) || !Object.isFrozen(value)) return false;
  return Reflect.ownKeys(value).every((key) => {
    const field = Object.getOwnPropertyDescriptor(value, key) as PropertyDescriptor;
    return 'value' in field && isDeeplyFrozen(field.value, seen);
  });
}

/** A copy for hooks to write to, so that a check leaves the user's context as it was. It shares instances of classes. */
export function scratchCopy<T>(value: T, copies = new Map<unknown, unknown>()): T {
  if (!isPlain(value) || isDeeplyFrozen(value)) return value;
  if (copies.has(value)) return copies.get(value) as T;
  const copy = Array.isArray(value) ? [] : (Object.create(Object.getPrototypeOf(value) as object | null) as object);
  copies.set(value, copy);
  for (const key of Reflect.ownKeys(value)) {
    const field = Object.getOwnPropertyDescriptor(value, key) as PropertyDescriptor;
    if ('value' in field) field.value = scratchCopy(field.value as unknown, copies);
    Object.defineProperty(copy, key, field);
  }
  return copy as T;
}

/** The same object, which calls `onRead` at any look at it, also one for a key that it does not have. `quiet`
 * has the methods that take the place of its own, and do not count. */
export function tripwire<T extends object>(target: T, onRead: () => void, quiet: object = {}): T {
  const noting =
    <Rest extends unknown[], Result>(trap: (target: T, ...rest: Rest) => Result) =>
    (_: T, ...rest: Rest): Result => {
      onRead();
      return trap(target, ...rest);
    };
  // A proxy of the target itself would have to give a frozen field as it is, and so could not bind a method.
  const blank = (typeof target === 'function' ? () => {} : Array.isArray(target) ? [] : {}) as T;
  return new Proxy(blank, {
    get(_, key) {
      if (Object.hasOwn(quiet, key)) return Reflect.get(quiet, key) as unknown;
      onRead();
      const value: unknown = Reflect.get(target, key);
      return typeof value === 'function' && key !== 'constructor' ? (value.bind(target) as unknown) : value;
    },
    has: noting((real, key: string | symbol) => Reflect.has(real, key)),
    ownKeys: noting((real) => Reflect.ownKeys(real)),
    getPrototypeOf: noting((real) => Reflect.getPrototypeOf(real)),
    getOwnPropertyDescriptor: noting((real, key: string | symbol) => {
      const field = Reflect.getOwnPropertyDescriptor(real, key);
      const isLength = Array.isArray(real) && key === 'length';
      return field && (isLength ? { ...field, writable: true } : { ...field, configurable: true });
    }),
    apply: noting((real, self: unknown, args: unknown[]) => Reflect.apply(real as () => unknown, self, args)),
    set: (_, key, value) => Reflect.set(target, key, value),
    deleteProperty: (_, key) => Reflect.deleteProperty(target, key),
  });
}
