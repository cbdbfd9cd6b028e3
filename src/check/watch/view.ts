// Showing a state to an invariant.

import type { Queue } from '../../../machines/run-context.ts';
import { describe } from '../../kernel/errors.ts';
import { copy, freeze } from '../../kernel/json.ts';
import type { RunData } from '../../kernel/records/run-data.ts';
import type { Status } from '../../kernel/handle/state.ts';
import type { Past, Present, Property } from '../properties.ts';
import { watched, type Reads } from './reads.ts';
import type { BatchMemory, InputMemory } from './rules.ts';

export type Invariant = Extract<Property, { kind: 'invariant' }>;

export const statusOf = (value: string | object): Status =>
  (typeof value === 'string' ? value : Object.keys(value)[0]) as Status;

export function callsIn(data: RunData | undefined, batch: BatchMemory): Pick<Present, 'running' | 'pendingApprovals'> {
  return freeze({
    running: (data?.calls ?? [])
      .filter((_, call) => batch.calls[call]?.running)
      .map(({ toolCall }) => ({ name: toolCall.name, arguments: copy(toolCall.arguments) })),
    pendingApprovals: Object.values(data?.approvals ?? {})
      .filter(({ decision }) => !decision)
      .toSorted((a, b) => a.call - b.call)
      .map(({ request }) => ({ name: request.toolName, arguments: copy(request.args) })),
  });
}

export function queuedIn({ tickets }: InputMemory): Present['queued'] {
  const count = (queue: Queue): number => tickets.filter((ticket) => ticket.queue === queue).length;
  return freeze({ steering: count('steering'), followUp: count('followUp') });
}

/** Undefined if the invariant holds, and else what is wrong. */
export function breach({ name, predicate }: Invariant, state: Present & Past, reads: Reads): string | undefined {
  let value: unknown;
  try {
    value = predicate(watched(state, reads));
  } catch (error) {
    return `Its predicate throws: ${describe(error)}`;
  }
  // A promise, or a forgotten `return`, would otherwise pass for an answer.
  if (typeof value !== 'boolean')
    throw new TypeError(`The invariant "${name}" must give true or false, at once, but it gave ${describe(value)}.`);
  return value ? undefined : 'The invariant is false here.';
}
