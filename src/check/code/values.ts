// What an expression may come to, when code is followed and not run. That is a set of real values, of the things below,
// and of the reads on which it depends.

import type { Insides } from './closures.ts';
import type { Code } from './syntax.ts';

export type Values = ReadonlySet<unknown>;

export const NOTHING: Values = new Set();

export function union(...all: Iterable<unknown>[]): Values {
  const joined = new Set<unknown>();
  for (const values of all) for (const value of values) joined.add(value);
  return joined;
}

export const isReference = (value: unknown): value is object => Object(value) === value;

/** In place of a key: any field or entry. */
export const ANY = '*';
/** In place of a key: what a library keeps in an object, and only its own methods look at. */
export const HIDDEN = '(hidden)';

/** In place of an owner: the variables that modules export and import. */
export const EXPORTS = '';

abstract class Supposed {
  readonly #mark = true;

  /** Unlike `instanceof`, this sets off no trap of a proxy. */
  static has(value: unknown): value is Supposed {
    return isReference(value) && #mark in value && value.#mark;
  }
}

/** A field of a real object, or a variable. Among values, it says that they depend on what it holds. */
export class Place extends Supposed {
  /** The object, or a text that stands for the variable's scope. */
  readonly owner: object | string;
  readonly key: string;
  /** What a note calls it. */
  readonly name: string;

  constructor(owner: object | string, key: string, name: string) {
    super();
    this.owner = owner;
    this.key = key;
    this.name = name;
  }
}

/** A part of what the loop gives the function, such as `toolCall.name`, or something worked out from that part. */
export class Given extends Supposed {
  readonly path: string;

  constructor(path: string) {
    super();
    this.path = path;
  }
}

/** A dependence on the world outside the program, such as "the clock". */
export class Outside extends Supposed {
  readonly what: string;

  constructor(what: string) {
    super();
    this.what = what;
  }
}

/** The calls of one function of a package. Among values, it says that they depend on its answer. */
export class PackageCall extends Outside {
  readonly code: object;
  /** The real objects that it is called on, and with. */
  readonly selves = new Set<object>();
  readonly args: Set<object>[] = [];
  /** Those that are called on what it gives. */
  readonly methods = new Set<string>();

  constructor(code: object, name: string) {
    super(name);
    this.code = code;
  }
}

/** An object or a variable that the code makes for itself, with all that is ever put in it. */
export class Box extends Supposed {
  readonly holds = new Set<unknown>();
  /** If it is made with `new`, those that its methods are in. */
  readonly prototypes = new Set<object>();
}

export interface Scope {
  readonly variables: ReadonlyMap<string, Box>;
  readonly outer: Scope | undefined;
  /** Of the real function that the code is a part of. */
  readonly insides: Insides;
  /** What is made for a node is made once, so that following the code again comes to an end. */
  readonly made: Map<object, unknown>;
}

export function boxOf(name: string, scope: Scope | undefined): Box | undefined {
  return scope && (scope.variables.get(name) ?? boxOf(name, scope.outer));
}

export const newScope = (names: readonly string[], outer: Scope | undefined, insides: Insides): Scope => ({
  variables: new Map(names.map((name) => [name, new Box()])),
  outer,
  insides,
  made: new Map(),
});

/** A function that the code makes for itself. */
export class Closure extends Supposed {
  readonly code: Code;
  readonly scope: Scope;

  constructor(code: Code, scope: Scope) {
    super();
    this.code = code;
    this.scope = scope;
  }
}

export const isReal = (value: unknown): boolean => !Supposed.has(value);

export const realObjectsIn = (values: Values): object[] => [...values].filter(isReference).filter(isReal);

export function only<T>(kind: abstract new (...args: never[]) => T, values: Iterable<unknown>): T[] {
  return [...values].filter((value) => Supposed.has(value) && value instanceof kind) as T[];
}

/** The values, and what their boxes hold at any depth. */
export function unboxed(values: Values): Values {
  const all = new Set(values);
  for (const value of all)
    if (Supposed.has(value) && value instanceof Box) for (const held of value.holds) all.add(held);
  return all;
}

/** All that something worked out from these values depends on. */
export function sourcesOf(values: Values): Values {
  const all = unboxed(values);
  return union(only(Place, all), only(Given, all), only(Outside, all));
}

export function cached<Key, Value>(known: Map<Key, unknown>, key: Key, make: () => Value): Value {
  if (!known.has(key)) known.set(key, make());
  return known.get(key) as Value;
}
