// Reading a machine: its states by name, and the transitions that are about tools.

import type { AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { isObject } from '../json.ts';
import type { WorkflowMeta, WorkflowTransition } from './types.ts';

export const EVERY_TOOL = '*';

export const nameOf = (node: AnyStateNode): string => node.path.join('.');

export const metaOf = (node: AnyStateNode): WorkflowMeta => (node.meta ?? {}) as WorkflowMeta;

/** A state and all below it, in the order in which they are written. */
export const statesFrom = (node: AnyStateNode): AnyStateNode[] => [
  node,
  ...Object.values(node.states).flatMap(statesFrom),
];

/** Innermost first. */
export const ancestorsOf = ({ parent }: AnyStateNode): AnyStateNode[] =>
  parent ? [parent, ...ancestorsOf(parent)] : [];

/** A state's own transitions, each with its name. */
export function transitionsOf(node: AnyStateNode): [AnyTransitionDefinition, WorkflowTransition][] {
  const byEvent: [string, AnyTransitionDefinition[]][] = [...node.transitions, ['', node.always ?? []]];
  return byEvent.flatMap(([event, transitions]) =>
    transitions.map((transition, index): [AnyTransitionDefinition, WorkflowTransition] => [
      transition,
      Object.freeze({ state: nameOf(node), event, index }),
    ]),
  );
}

/** The tools that a state has transitions for under `<kind>.<tool>`, perhaps `EVERY_TOOL`. */
export function toolsIn(node: AnyStateNode, kind: 'call' | 'result' | 'failure'): string[] {
  const events = [...node.transitions.keys()].filter((event) => event.startsWith(`${kind}.`));
  return events.map((event) => event.slice(kind.length + 1));
}

export const toolsOfferedBy = (node: AnyStateNode): string[] => [
  ...(metaOf(node).tools ?? []),
  ...toolsIn(node, 'call'),
];

/** The transitions by which a state judges a call. Its `call.*` counts only if it has none for the tool itself. */
export const rulesFor = (node: AnyStateNode, tool: string): AnyTransitionDefinition[] | undefined =>
  node.transitions.get(`call.${tool}`) ?? node.transitions.get(`call.${EVERY_TOOL}`);

export const doesSomething = ({ target, actions }: AnyTransitionDefinition): boolean =>
  target !== undefined || actions.length > 0;

export const forbids = (transition: AnyTransitionDefinition): boolean =>
  !transition.guard && !doesSomething(transition);

/** The name of an action or a guard that is given by name. */
export function referenceIn(given: unknown): string | undefined {
  if (typeof given === 'string') return given;
  return isObject(given) ? String(given.type) : undefined;
}

/** As they are written. */
export function actionsOf(node: AnyStateNode): unknown[] {
  const initial = node.type === 'compound' ? node.initial.actions : [];
  return [...node.entry, ...node.exit, ...initial, ...transitionsOf(node).flatMap(([{ actions }]) => actions)];
}
