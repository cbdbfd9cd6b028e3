// What is supposed of a call that is not followed: one of native code, of Node's or of a package's.

import childProcess from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import { types } from 'node:util';
import { serialize } from 'node:v8';
import { insidesOf, isOfPackage } from './closures.ts';
import { fieldValuesOf, isCollection, type Effects } from './effects.ts';
import { sourceOf } from './syntax.ts';
import {
  ANY,
  Box,
  cached,
  Closure,
  Given,
  HIDDEN,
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

/** The methods by which arrays, sets and maps change. */
export const CHANGING = 'add set delete clear push pop shift unshift splice sort reverse fill copyWithin'.split(' ');
const COMPARING = 'includes has startsWith endsWith indexOf test exec match search'.split(' ');
/** These are called to see whether they throw. */
const ASSERTING = /^(assert\w*|invariant|ok|equal|strictEqual|parse(Async)?|access(Sync)?)$/;
const CONVERTING = new Set<unknown>([String, Number, Boolean, Date]);
const GETTER_OF_PROMISES: unknown = Reflect.get(Reflect.getOwnPropertyDescriptor(fs, 'promises') ?? {}, 'get');
/** These functions of `Object` and `Reflect` change their first argument. */
const CHANGING_FIRST = new Set<unknown>([
  Object.assign,
  Object.defineProperty,
  Object.defineProperties,
  Reflect.set,
  Reflect.defineProperty,
  Reflect.deleteProperty,
]);

const CLONING = [structuredClone, serialize];

const BUILT_IN = [Object, Array, String, Number, Boolean, RegExp, Set, Map, Promise, Error, Math, JSON];
/** Native code may also be an addon's, or a host's dialog. */
export const OF_THE_LANGUAGE = new Set<unknown>(
  BUILT_IN.flatMap((one) => [one, ...fieldValuesOf(one), ...fieldValuesOf(Reflect.get(one, 'prototype') ?? {})]),
);

const CLOCK = new Outside('the clock');
const CHANCE = new Outside('a random number');
const FILES = new Outside('the file system, or another program');
const LOAD = new Outside('the state of the machine');
const SERVICE = new Outside('the answer of a service');
const OUTSIDE = new Map<unknown, Outside>([
  [Date.now, CLOCK],
  [Reflect.get(performance, 'now'), CLOCK],
  [Reflect.get(process, 'hrtime'), CLOCK],
  [Reflect.get(process.hrtime, 'bigint'), CLOCK],
  [Reflect.get(process, 'uptime'), CLOCK],
  ...[os.freemem, os.loadavg, os.uptime, process.memoryUsage].map((gauge) => [gauge, LOAD] as const),
  [Math.random, CHANCE],
  ...[crypto.randomInt, crypto.randomBytes, crypto.randomUUID].map((draw) => [draw, CHANCE] as const),
  [Reflect.get(globalThis.crypto, 'randomUUID'), CHANCE],
  [Reflect.get(globalThis.crypto, 'getRandomValues'), CHANCE],
  [crypto.randomFillSync, CHANCE],
  [fetch, SERVICE],
  ...[fs, fs.promises, childProcess]
    .flatMap(fieldValuesOf)
    .flatMap((value) => (typeof value === 'function' ? [[value, FILES] as const] : [])),
]);

export interface LibraryCall {
  callees: Values;
  /** As the source names it. */
  name: string | undefined;
  self: Values;
  args: readonly Values[];
  isAwaited: boolean;
  /** It stands in a `try` whose outcome matters. */
  isTried: boolean;
  /** Stands for what it makes. */
  result: Box;
  /** Follows a function that it is given. */
  callBack: (callbacks: Values, args: readonly Values[]) => Values;
}

/** An instance of a library's class, such as a client or a cache. A schema or a pattern remembers nothing that matters. */
function mayRemember(object: object): boolean {
  const isPlain = [Object.prototype, null].includes(Reflect.getPrototypeOf(object));
  const isConstant = types.isRegExp(object) || types.isPromise(object) || '~standard' in object;
  return typeof object !== 'function' && !isPlain && !isConstant && !isCollection(object);
}

const notNativeIn = (callees: Values): object[] =>
  realObjectsIn(callees).filter((code) => !sourceOf(code).includes('[native code]'));

const isLogger = (object: object): boolean => 'info' in object && 'warn' in object;

/** The language's own methods and conversions, such as `push` and `String`, and a logger's `child` are taken not to throw. */
function decidesByThrowing({ callees, name = '', self, isAwaited, isTried }: LibraryCall): boolean {
  if (ASSERTING.test(name)) return true;
  if (!isTried) return false;
  if (isAwaited) return true;
  const called = realObjectsIn(callees);
  if (called.length > 0 && called.every((callee) => CONVERTING.has(callee))) return false;
  if (name === 'child' && realObjectsIn(self).some(isLogger)) return false;
  return self.size === 0 || notNativeIn(callees).length > 0;
}

/** A client's method, a query that was built from a client, or a package's own function, such as `axios.get`. */
function asksService({ callees, isAwaited, self }: LibraryCall): boolean {
  const receivers = realObjectsIn(self);
  if (receivers.some((object) => '~standard' in object)) return false;
  const ofPackages = notNativeIn(callees);
  if (!isAwaited) return ofPackages.some(types.isAsyncFunction);
  const asked = only(Place, sourcesOf(self)).flatMap(({ owner, key }) => (key === ANY ? [owner] : []));
  return ofPackages.length > 0 || realObjectsIn(union(receivers, asked)).some(mayRemember);
}

function outsideOf(call: LibraryCall): Outside[] {
  const { callees, args } = call;
  const known = [...callees].flatMap((callee) => OUTSIDE.get(callee) ?? []);
  // Given no date, `Intl` formats the present one.
  const isFormat = /^format(ToParts)?$/.test(call.name ?? '') && only(PackageCall, sourcesOf(call.self)).length === 0;
  if ((callees.has(Date) || (isFormat && callees.size === 0)) && args.length === 0) known.push(CLOCK);
  return known.length === 0 && asksService(call) ? [SERVICE] : known;
}

/** A function that cannot be found may be anything, but for a method of what is given or was made on the spot. */
function callsOut(call: LibraryCall): boolean {
  const { callees, self } = call;
  if ([...callees].some((callee) => !OF_THE_LANGUAGE.has(callee)) || outsideOf(call).length > 0) return true;
  return callees.size === 0 && (self.size === 0 || realObjectsIn(self).some(mayRemember));
}

/** Under whatever name it is called, as in `push.apply(list, items)`. */
const isChangingMethod = (callee: unknown): boolean =>
  typeof callee === 'function' && OF_THE_LANGUAGE.has(callee) && CHANGING.includes(callee.name);

function supposeChanges({ callees, name = '', self, args }: LibraryCall, effects: Effects): void {
  const [first = NOTHING, ...others] = args;
  const receivers = realObjectsIn(self);
  for (const client of receivers.filter(mayRemember)) effects.changed.add(effects.place(client, HIDDEN));
  for (const { path } of only(Given, unboxed(union(...args)))) effects.handedOn.add(path);
  if ([...callees].some((callee) => CHANGING_FIRST.has(callee))) effects.set(first, ANY, union(...others));
  else if (CHANGING.includes(name) || [...callees].some(isChangingMethod))
    effects.set(union(receivers.filter(isCollection), only(Box, self), sourcesOf(self)), ANY, union(...args));
}

function packageCallsOf({ callees, name, self, args }: LibraryCall, effects: Effects): PackageCall[] {
  if (name) for (const earlier of only(PackageCall, sourcesOf(self))) earlier.methods.add(name);
  return notNativeIn(callees).flatMap((code) => {
    if (!effects.packageCalls.has(code) && !isOfPackage(insidesOf(code))) return [];
    const call = cached(effects.packageCalls, code, () => new PackageCall(code, `${name ?? 'a function'}()`));
    for (const object of realObjectsIn(self)) call.selves.add(object);
    for (const [at, arg] of args.entries())
      call.args[at] = new Set([...(call.args[at] ?? []), ...realObjectsIn(unboxed(arg))]);
    return call;
  });
}

const isFunction = (value: unknown): boolean => typeof value === 'function' || only(Closure, [value]).length > 0;

/** The values that have an identity, and so can be changed through another name. */
const thingsIn = (values: Values): Values => union(realObjectsIn(values), only(Box, values), only(Closure, values));

/** Notes what the call may change, and gives what it may answer. */
export function supposeCall(call: LibraryCall, effects: Effects): Values {
  const { name = '', self, args, result, callBack } = call;
  if (GETTER_OF_PROMISES && call.callees.has(GETTER_OF_PROMISES)) return new Set([fs.promises]);
  supposeChanges(call, effects);
  effects.callsOut ||= callsOut(call);
  const given = union(...args);
  if (CLONING.some((one) => call.callees.has(one)))
    for (const { path } of only(Given, sourcesOf(given))) effects.cloned.add(path);
  const receivers = realObjectsIn(self);
  const collections = receivers.filter(isCollection);
  const entries = effects.get(union(collections, only(Box, self), sourcesOf(self)), ANY);
  const data = union(
    realObjectsIn(given).filter((object) => !isFunction(object) && !mayRemember(object)),
    only(Box, given),
  );
  const inputs = union(entries, data, effects.get(data, ANY), sourcesOf(given));
  const answers = callBack(new Set([...unboxed(given)].filter(isFunction)), [inputs, inputs]);
  const clients = receivers.filter(mayRemember).map((client) => effects.place(client, ANY));
  const sources = union(sourcesOf(union(inputs, answers)), clients, outsideOf(call), packageCallsOf(call, effects));
  if (decidesByThrowing(call)) effects.decide(sources);
  if (COMPARING.includes(name)) {
    effects.compare(union(entries, self, given));
    return sources;
  }
  // It may give an entry, as `find` does, or something new with entries in it, as `filter` does.
  const things = thingsIn(union(inputs, answers));
  if (things.size + collections.length === 0 && sources.size > 0) return sources;
  effects.fill(result, union(things, entries, sources));
  return union([result], things, sources);
}
