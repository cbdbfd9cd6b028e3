// Whether what one function changes is what another reads.

import { types } from 'node:util';
import { entriesOf, type Effects } from './effects.ts';
import { ANY, isReference, type Place } from './values.ts';

export const overlap = (read: Place, written: Place): boolean =>
  read.owner === written.owner && (read.key === written.key || read.key === ANY || written.key === ANY);

/** These objects, and all that they hold at any depth. */
function within(objects: Iterable<object>): Set<unknown> {
  const all = new Set(objects);
  for (const object of all)
    if (typeof object !== 'function' && !types.isProxy(object))
      for (const entry of entriesOf(object)) if (isReference(entry)) all.add(entry);
  return all;
}

/**
 * The first of `reads` that `changes` may touch. Only some entries of a large collection are followed. So where one
 * function has a place in the others, it meets any place that the other function has in that collection.
 */
export function readAmong(reads: readonly Place[], changes: readonly Place[], both: readonly Effects[]) {
  const direct = reads.find((read) => changes.some((written) => overlap(read, written)));
  if (direct || changes.length === 0) return direct;
  for (const [collection, passedOver] of both.flatMap((effects) => [...effects.passedOver])) {
    const inside = within([collection]);
    const unseen = within(passedOver);
    const ofReader = reads.filter(({ owner }) => inside.has(owner));
    const ofWriter = changes.filter(({ owner }) => inside.has(owner));
    const isUnseen = [...ofReader, ...ofWriter].some(({ owner }) => unseen.has(owner));
    if (isUnseen && ofReader.length > 0 && ofWriter.length > 0) return ofReader[0];
  }
  return undefined;
}
