// What can be asked of an agent.

import type { Ending, Queue } from '../../machines/run-context.ts';
import type { Json } from '../kernel/json.ts';
import type { AgentMessage, Usage } from '../kernel/messages/messages.ts';
import type { Status } from '../kernel/handle/state.ts';

export interface Past {
  /** The replies that this run has had. */
  readonly turn: number;
  /** This run's. */
  readonly usage: Usage;
  readonly messages: readonly AgentMessage[];
  /** The tools that have started since the prompt, and those that gave a result without `isError`. Sorted by name. */
  readonly ran: readonly string[];
  readonly succeeded: readonly string[];
}

export interface Present {
  readonly status: Status;
  /** The calls whose tools have started and have no result yet, in the model's order. */
  readonly running: readonly { readonly name: string; readonly arguments: Json }[];
  readonly pendingApprovals: readonly { readonly name: string; readonly arguments: Json }[];
  /** How many messages wait in each queue. */
  readonly queued: Readonly<Record<Queue, number>>;
}

/** What an invariant sees, after every step. */
export interface StateView extends Present, Past {}

export type EndReason = Ending['reason'];

export type Property = { readonly name: string } & (
  | { readonly kind: 'alwaysStops' }
  | { readonly kind: 'stopsWithin'; readonly turns: number }
  | { readonly kind: 'neverRuns' | 'approvedFirst'; readonly tool: string }
  | { readonly kind: 'canEnd' | 'neverEnds'; readonly reason: EndReason }
  | { readonly kind: 'invariant'; readonly predicate: (state: StateView) => boolean }
);

const REASONS: readonly EndReason[] = [
  'completed',
  'terminated',
  'stopped',
  'limit',
  'truncated',
  'refused',
  'aborted',
  'suspended',
  'error',
];

function ofTool(kind: 'neverRuns' | 'approvedFirst', given: string | { readonly name: string }): Property {
  const tool: unknown = typeof given === 'string' ? given : given?.name;
  if (typeof tool !== 'string') throw new TypeError(`${kind}() takes a tool, or its name.`);
  return { kind, tool, name: `${kind}('${tool}')` };
}

function ofReason(kind: 'canEnd' | 'neverEnds', reason: EndReason): Property {
  if (!REASONS.includes(reason))
    throw new TypeError(`No run ends as ${JSON.stringify(reason)}. Give ${kind}() one of: ${REASONS.join(', ')}.`);
  return { kind, reason, name: `${kind}('${reason}')` };
}

/** Every run ends: there is no endless cycle, and no state from which nothing follows. */
export const alwaysStops = (): Property => ({ kind: 'alwaysStops', name: 'alwaysStops()' });

/** Every run ends, after so many replies at most. */
export function stopsWithin(turns: number): Property {
  if (!Number.isInteger(turns) || turns < 1) throw new RangeError('stopsWithin() takes a whole number above 0.');
  return { kind: 'stopsWithin', turns, name: `stopsWithin(${turns})` };
}

export const neverRuns = (tool: string | { readonly name: string }): Property => ofTool('neverRuns', tool);

/** The tool runs only for a call that was approved, and with the arguments that were approved. */
export const approvedFirst = (tool: string | { readonly name: string }): Property => ofTool('approvedFirst', tool);

/** Some run ends so. The report holds one, as a witness. */
export const canEnd = (reason: EndReason): Property => ofReason('canEnd', reason);

export const neverEnds = (reason: EndReason): Property => ofReason('neverEnds', reason);

/** The predicate is true after every step. It must be a pure function of its argument. */
export function invariant(name: string, predicate: (state: StateView) => boolean): Property {
  if (typeof name !== 'string' || !name || typeof predicate !== 'function')
    throw new TypeError('invariant() takes a name and a function.');
  return { kind: 'invariant', name, predicate };
}
