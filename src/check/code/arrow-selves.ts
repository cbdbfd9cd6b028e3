// V8 does not show the `this` that an arrow function closes over. It is an object of the class, or one with the method,
// in which the arrow is written, so it is among those of the heap.

import { everyObject } from './closures.ts';
import { descriptorOf } from './effects.ts';
import { sourceOf } from './syntax.ts';
import { cached } from './values.ts';

interface Heap {
  objects: readonly object[];
  /** Those that an arrow function with a `this` may be written in. */
  functions: readonly { code: object; source: string }[];
  holders: Map<object, object[]>;
}

let heap: Heap | undefined;

/** To go through the heap takes a few tenths of a second, so one look serves until other code can run. */
function currentHeap(): Heap {
  if (heap) return heap;
  const objects = everyObject();
  const functions = objects
    .filter((object) => typeof object === 'function')
    .map((code) => ({ code, source: sourceOf(code) }))
    .filter(({ source }) => source.includes('this') && source.includes('=>'));
  queueMicrotask(() => (heap = undefined));
  heap = { objects, functions, holders: new Map() };
  return heap;
}

/** The objects that have this method, or are of this class. A class is the `this` of its static fields. */
function holdersOf(code: object, objects: readonly object[]): object[] {
  const keys = ['constructor', String(descriptorOf(code, 'name')?.value)];
  const holders = objects.filter((object) => {
    try {
      return keys.some((key) => descriptorOf(object, key)?.value === code);
    } catch {
      // A module that is still loading throws at a look at its exports.
      return false;
    }
  });
  return sourceOf(code).startsWith('class') ? [code, ...holders] : holders;
}

const known = new WeakMap<object, object[]>();

/** Every object that may be its `this`. */
export function selvesOf(arrow: object): object[] {
  if (!known.has(arrow)) {
    const { objects, functions, holders } = currentHeap();
    const text = sourceOf(arrow);
    const around = functions.filter(({ source }) => source !== text && source.includes(text));
    known.set(arrow, [...new Set(around.flatMap(({ code }) => cached(holders, code, () => holdersOf(code, objects))))]);
  }
  return known.get(arrow) as object[];
}
