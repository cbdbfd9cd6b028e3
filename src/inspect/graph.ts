// Reads a machine's states and transitions. XState's own graph leaves out the eventless ones.

import type { AnyStateMachine, AnyStateNode, StateValue } from 'xstate';
import { isObject } from '../kernel/json.ts';
import type { Graph, State, Transition } from './chart.ts';

// A dot parts the keys of a path, so one inside a key is swapped for a character that looks like it.
const escaped = (key: string): string => key.replaceAll('.', '\u2024');

/** A path with its keys as they are written in the machine. */
export const plainPath = (path: string): string => path.replaceAll('\u2024', '.');

const pathOf = (node: Pick<AnyStateNode, 'path'>): string => node.path.map(escaped).join('.');

/** The innermost active states. There are several where a state is parallel. */
export function pathsIn(value: StateValue): string[] {
  if (typeof value === 'string') return [escaped(value)];
  return Object.entries(value).flatMap(([key, inner = {}]) => {
    const paths = pathsIn(inner);
    return paths.length === 0 ? [escaped(key)] : paths.map((path) => `${escaped(key)}.${path}`);
  });
}

/** Steps in a trace and edges in a layout name a guard the same way, which is how the page matches them. */
export function guardName(guard: unknown): string | undefined {
  if (typeof guard === 'function') return guard.name || 'guard';
  return isObject(guard) ? (guard.type as string) : (guard as string | undefined);
}

function transitionsOf(node: AnyStateNode): Transition[] {
  return [...node.transitions.values(), node.always ?? []].flatMap((choices) =>
    choices.flatMap(({ eventType, guard, target = [], actions, description }, index) => {
      const transition: Transition = {
        from: pathOf(node),
        event: eventType,
        index,
        guard: guardName(guard),
        otherwise: !guard && index > 0,
        description,
      };
      if (target.length > 0) return target.map((to) => ({ ...transition, to: pathOf(to) }));
      return guard || actions.length > 0 ? transition : { ...transition, forbids: true };
    }),
  );
}

function kindOf(node: AnyStateNode): State['kind'] {
  if (!node.parent) return 'any';
  if (node.type !== 'atomic') return node.type;
  return node.always?.some(({ guard, target }) => !guard && target) ? 'transient' : 'atomic';
}

function stateOf(node: AnyStateNode): State {
  const { parent } = node;
  const tools: unknown = isObject(node.meta) && node.meta.tools;
  return {
    path: pathOf(node),
    label: parent ? node.key : 'any state',
    description: parent ? (node.description ?? '') : 'These apply wherever a state has no answer of its own.',
    kind: kindOf(node),
    initial: parent?.type === 'compound' && parent.initial.target[0] === node,
    ...(parent?.type === 'parallel' && node.type !== 'history' && { region: true }),
    ...(Array.isArray(tools) && { tools: tools.map(String) }),
  };
}

const nodesFrom = (node: AnyStateNode): AnyStateNode[] => [node, ...Object.values(node.states).flatMap(nodesFrom)];

/** Everything in a machine. A state comes before those inside it. */
export function graphOf(machine: AnyStateMachine): Graph {
  const nodes = nodesFrom(machine.root);
  return { states: nodes.map(stateOf), transitions: nodes.flatMap(transitionsOf) };
}

/** One of the loop's own charts, without the transitions that only keep the books. */
export function decisionsOf(machine: AnyStateMachine): Graph {
  const graph = graphOf(machine);
  const transitions = graph.transitions.filter(({ guard, to }) => guard !== undefined || to !== undefined);
  const leavesAnyState = transitions.some(({ from, to }) => from === '' && to);
  return { states: graph.states.filter(({ path }) => path !== '' || leavesAnyState), transitions };
}
