// What one of the user's functions reads and changes, and the steps on real objects by which that is found out.

import { types } from 'node:util';
import { privateField, type Insides } from './closures.ts';
import {
  ANY,
  Box,
  cached,
  EXPORTS,
  Given,
  isReal,
  isReference,
  NOTHING,
  only,
  Outside,
  PackageCall,
  Place,
  realObjectsIn,
  sourcesOf,
  unboxed,
  union,
} from './values.ts';
import type { Values } from './values.ts';

/** Of a large collection, so many objects are followed, and so many other values. */
const MOST_ENTRIES = 100;
/** Beyond so many, a part of what is given stands for its own parts. */
const MOST_PATHS = 100;

/** A variable of a closure that was read, by the function with these insides. */
export interface Captured {
  /** As the function spells it. */
  name: string;
  place: Place;
  value: unknown;
  insides: Insides;
}

export function descriptorOf(object: object, key: string): PropertyDescriptor | undefined {
  for (let at: object | null = object; at; at = Reflect.getPrototypeOf(at)) {
    const field = Reflect.getOwnPropertyDescriptor(at, key);
    if (field) return field;
  }
  return undefined;
}

export function prototypesOf(object: object): object[] {
  const prototype = Reflect.getPrototypeOf(object);
  return prototype ? [prototype, ...prototypesOf(prototype)] : [];
}

export const isCollection = (object: object): boolean =>
  Array.isArray(object) || [types.isMap, types.isSet, types.isWeakMap, types.isWeakSet].some((is) => is(object));

/** It runs no getter. */
export const fieldValuesOf = (object: object): unknown[] =>
  Object.values(Object.getOwnPropertyDescriptors(object)).map(({ value }) => value as unknown);

/** The keys and values of a map, the items of a set or an array, or the values of any other object's fields. */
export function entriesOf(object: object): unknown[] {
  if (ArrayBuffer.isView(object)) return [];
  if (types.isMap(object)) return [...object].flat();
  if (types.isSet(object) || Array.isArray(object)) return [...(object as Iterable<unknown>)];
  return fieldValuesOf(object);
}

/** A long path keeps its first two keys and its last. */
const pathInto = (path: string, key: string): string => [...path.split('.', 2).filter(Boolean), key].join('.');

const outsideAmong = (values: Values): string | undefined =>
  only(Outside, values).find((source) => !(source instanceof PackageCall))?.what;

export class Effects {
  /** All that its answer, or the way that it takes, depends on. */
  decisive = new Set<unknown>();
  readonly changed = new Set<Place>();
  /** Paths in what it is given: those that it changes, and those that it gives to code which was not followed. */
  readonly changedGiven = new Set<string>();
  readonly handedOn = new Set<string>();
  /** The paths in what it is given that it clones or serializes, whole or in part. */
  readonly cloned = new Set<string>();
  /** The methods that it calls on what it is given, such as `toolCall.id.startsWith`. */
  readonly methods = new Set<string>();
  /** By a path in what it is given, the strings, numbers and patterns that it compares that with. */
  readonly compared = new Map<string, Set<unknown>>();
  readonly captured = new Map<Place, Captured>();
  /** By the function. */
  readonly packageCalls = new Map<object, PackageCall>();
  /** By a large collection, the objects in it that were not followed. */
  readonly passedOver = new Map<object, object[]>();
  /** The user's real functions that it may call, and itself, each with the id of its script. */
  readonly reached = new Map<object, string>();
  /** A box has more in it than when the code that reads it was last followed. */
  hasGrown = false;
  /** There was too much code to follow it all, or an object on the way threw when it was looked at. */
  isUnfinished = false;
  /** It may call something other than the user's own code and the language's: a package, or one of Node's modules. */
  callsOut = false;
  readonly #given = new Map<string, Given>();
  readonly #places = new Map<object | string, Map<string, Place>>();
  readonly #entries = new Map<object, unknown[]>();
  readonly #names = new Map<object, string>();
  /** The real values of some paths in what it is given. */
  readonly #known: ReadonlyMap<string, readonly unknown[]>;

  constructor(known: ReadonlyMap<string, readonly unknown[]>) {
    this.#known = known;
  }

  get reads(): Place[] {
    return only(Place, this.decisive);
  }

  get outside(): string | undefined {
    return outsideAmong(this.decisive);
  }

  /** Those that its answer depends on. */
  get askedPackages(): PackageCall[] {
    return only(PackageCall, this.decisive);
  }

  /** The paths in what it is given that its answer depends on. */
  get decisivePaths(): string[] {
    const paths = only(Given, this.decisive).map(({ path }) => path);
    return [...paths, ...[...this.methods].filter((method) => paths.includes(method.replace(/\.[^.]*$/, '')))];
  }

  takes(path: string): boolean {
    return this.#given.has(path);
  }

  given(path: string): Values {
    return union([cached(this.#given, path, () => new Given(path))], this.#known.get(path) ?? []);
  }

  place(owner: object | string, key: string): Place {
    const ofOwner = cached(this.#places, owner, () => new Map<string, Place>());
    const parts = typeof owner === 'string' ? [key] : [this.#names.get(owner), /^[*(]/.test(key) ? '' : key];
    return cached(ofOwner, key, () => new Place(owner, key, parts.filter(Boolean).join('.') || 'an object'));
  }

  /** What was found at a place. An object is named by the first way to it. */
  found(place: Place, values: Iterable<unknown>): Values {
    const all = union([place], values);
    for (const object of realObjectsIn(all)) cached(this.#names, object, () => place.name);
    return all;
  }

  fill(box: Box, values: Iterable<unknown>): void {
    const { size } = box.holds;
    for (const value of values) box.holds.add(value);
    this.hasGrown ||= box.holds.size > size;
  }

  decide(values: Values): void {
    for (const source of sourcesOf(values)) this.decisive.add(source);
  }

  #someEntriesOf(object: object): unknown[] {
    const entries = entriesOf(object);
    const functions = entries.filter((entry) => typeof entry === 'function');
    const objects = entries.filter((entry) => typeof entry !== 'function').filter(isReference);
    const others = entries.filter((entry) => !isReference(entry));
    if (objects.length > MOST_ENTRIES) this.passedOver.set(object, objects.slice(MOST_ENTRIES));
    return [...functions, ...objects.slice(0, MOST_ENTRIES), ...others.slice(0, MOST_ENTRIES)];
  }

  /** `callGetter` follows a getter. None is run. */
  get(objects: Values, key: string, callGetter: (getter: unknown, self: object) => Values = () => NOTHING): Values {
    const inGiven = ({ path }: Given): Values => {
      const inner = key === ANY ? path : pathInto(path, key);
      return this.given(this.#given.size < MOST_PATHS || this.#given.has(inner) || !path ? inner : path);
    };
    const inReal = (object: object): Values => {
      const place = this.place(key !== ANY && types.isModuleNamespaceObject(object) ? EXPORTS : object, key);
      if (key === ANY)
        return this.found(
          place,
          cached(this.#entries, object, () => this.#someEntriesOf(object)),
        );
      if (key.startsWith('#')) return this.found(place, [privateField(object, key)]);
      const field: { get?: unknown; value?: unknown } | undefined = descriptorOf(object, key);
      // An array's length changes with its entries, and a write to those is one to any key.
      return this.found(place, field?.get ? callGetter(field.get, object) : [field?.value]);
    };
    const inBox = (box: Box): Values => {
      const fields = [...box.prototypes].flatMap((prototype) => descriptorOf(prototype, key) ?? []);
      const valueOf = (field: { get?: unknown; value?: unknown }) =>
        field.get ? callGetter(field.get, box) : [field.value];
      return union(box.holds, ...fields.map(valueOf));
    };
    return union(
      only(Place, objects),
      only(Outside, objects),
      ...only(Box, objects).map(inBox),
      ...only(Given, objects).map(inGiven),
      ...realObjectsIn(objects).map(inReal),
    );
  }

  set(objects: Values, key: string, values: Values): void {
    for (const box of only(Box, objects)) this.fill(box, values);
    for (const object of realObjectsIn(objects)) this.changed.add(this.place(object, key));
    // A box, or an object of the program's, that was only looked up by something given is not that thing.
    if (only(Box, objects).length > 0 || only(Place, objects).length > 0) return;
    for (const { path } of only(Given, objects)) {
      this.changedGiven.add(path);
      this.decide(values);
    }
  }

  /** Notes the constants among these values as what the given ones are compared with. */
  compare(values: Values): void {
    const all = unboxed(values);
    // In `(await ask(args)) === 'yes'`, it is the answer that is compared.
    if (outsideAmong(all)) return;
    const constants = [...all].filter(
      (value) => typeof value === 'string' || typeof value === 'number' || (isReal(value) && types.isRegExp(value)),
    );
    for (const { path } of constants.length > 0 ? only(Given, all) : [])
      for (const constant of constants) cached(this.compared, path, () => new Set<unknown>()).add(constant);
  }
}
