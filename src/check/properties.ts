// What can be asked of an agent.

import type { Ending, Queue } from '../../machines/run-context.ts';
import type { Json } from '../kernel/json.ts';
import type { AgentMessage, Usage } from '../kernel/messages/messages.ts';
import type { Status } from '../kernel/handle/state.ts';
import type { WorkflowView } from '../kernel/workflow/types.ts';
import type { Monitor } from './policies/index.ts';

export interface PastView {
  /** The replies that this run has had. */
  readonly turn: number;
  /** This run's. */
  readonly usage: Usage;
  readonly messages: readonly AgentMessage[];
  /** The tools that have started since the first prompt, and those that gave a result without `isError`. Sorted by name. */
  readonly ran: readonly string[];
  readonly succeeded: readonly string[];
  /** As `agent.state.workflow`. */
  readonly workflow: WorkflowView | undefined;
}

export interface Present {
  readonly status: Status;
  /** The calls whose tools have started and have no result yet, in the model's order, each with the arguments that `execute` got. A nested agent's follow the call that runs it. */
  readonly running: readonly { readonly name: string; readonly arguments: Json }[];
  readonly pendingApprovals: readonly { readonly name: string; readonly arguments: Json }[];
  /** How many messages wait in each queue. */
  readonly queued: Readonly<Record<Queue, number>>;
}

/** What an invariant sees, after every step. */
export interface StateView extends Present, PastView {}

export type EndReason = Ending['reason'];

export type Property = Monitor | PropertyOfRuns;

type PropertyOfRuns = { readonly name: string } & (
  | { readonly kind: 'alwaysStops' }
  | { readonly kind: 'stopsWithin'; readonly turns: number }
  | { readonly kind: 'neverRuns' | 'canRun'; readonly tool: string }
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

function ofTool(kind: 'neverRuns' | 'canRun', given: string | { readonly name: string }): Property {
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

/** Some run starts the tool. The report holds one, as a witness. */
export const canRun = (tool: string | { readonly name: string }): Property => ofTool('canRun', tool);

/** Some run ends so. The report holds one, as a witness. */
export const canEnd = (reason: EndReason): Property => ofReason('canEnd', reason);

export const neverEnds = (reason: EndReason): Property => ofReason('neverEnds', reason);

/** The predicate is true after every step. It must be a pure function of its argument. */
export function invariant(name: string, predicate: (state: StateView) => boolean): Property {
  if (typeof name !== 'string' || !name || typeof predicate !== 'function')
    throw new TypeError('invariant() takes a name and a function.');
  return { kind: 'invariant', name, predicate };
}

export function toolsNamedBy(property: Property): readonly string[] {
  if (property.kind === 'monitor') return property.facts.hears ?? [];
  return 'tool' in property ? [property.tool] : [];
}

/** The user's functions in it. */
export function codeOfProperty(property: Property): readonly unknown[] {
  if (property.kind === 'monitor') return property.facts.code;
  return property.kind === 'invariant' ? [property.predicate] : [];
}
