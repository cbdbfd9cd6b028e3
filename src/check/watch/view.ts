// Showing a state to an invariant.

import type { Queue } from '../../../machines/run-context.ts';
import { describe } from '../../kernel/errors.ts';
import type { Status } from '../../kernel/handle/state.ts';
import { freeze, type Json } from '../../kernel/json.ts';
import type { CallData, RunData } from '../../kernel/records/run-data.ts';
import { watched, type Reads } from '../hooks/reads.ts';
import type { Present, Property, StateView } from '../properties.ts';
import type { BatchMemory, InputMemory } from './rules.ts';

export type Invariant = Extract<Property, { kind: 'invariant' }>;

export interface CallView {
  readonly name: string;
  readonly arguments: Json;
}

export const statusOf = (value: string | object): Status =>
  (typeof value === 'string' ? value : Object.keys(value)[0]) as Status;

export const runningIn = (data: RunData | undefined, batch: BatchMemory): [number, CallData][] =>
  [...(data?.calls ?? []).entries()].filter(([call]) => batch.calls[call]?.running);

export const undecidedIn = (data: RunData | undefined) =>
  Object.values(data?.approvals ?? {})
    .filter(({ decision }) => !decision)
    .toSorted((a, b) => a.call - b.call);

export function queuedIn({ tickets }: InputMemory): Present['queued'] {
  const count = (queue: Queue): number => tickets.filter((ticket) => ticket.queue === queue).length;
  return freeze({ steering: count('steering'), followUp: count('followUp') });
}

/** Undefined if the invariant holds, and else what is wrong. What it looks at is added to `reads`, if that is given. */
export function breach({ name, predicate }: Invariant, state: StateView, reads?: Reads): string | undefined {
  let value: unknown;
  try {
    value = predicate(reads ? watched(state, reads) : state);
  } catch (error) {
    return `Its predicate throws: ${describe(error)}`;
  }
  // A promise, or a forgotten `return`, would otherwise pass for an answer.
  if (typeof value !== 'boolean')
    throw new TypeError(`The invariant "${name}" must give true or false, at once, but it gave ${describe(value)}.`);
  return value ? undefined : 'The invariant is false here.';
}

const LONGEST_VALUE = 200;
const SHOWN = [
  'status',
  'running',
  'pendingApprovals',
  'queued',
  'ran',
  'succeeded',
  'turn',
  'usage',
  'workflow',
] as const;

/** The values that a predicate has looked at, in words. */
export function valuesRead(state: StateView, reads: Reads): string {
  const isRead = (field: string): boolean => [...reads].some((path) => path === field || path.startsWith(`${field}?`));
  const values = SHOWN.filter(isRead).map((field) => {
    const text = JSON.stringify(state[field]) ?? 'undefined';
    return `${field} is ${text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE).toWellFormed()}…` : text}`;
  });
  return values.length > 0 ? ` Its ${values.join(', and its ')}.` : '';
}
