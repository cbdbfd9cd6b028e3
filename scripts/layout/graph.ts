// Reads a machine's states and transitions. XState's own graph leaves out the eventless ones.

import type { AnyStateMachine, AnyStateNode } from 'xstate';
import type { State, Transition } from '../../src/inspect/chart.ts';
import { guardName } from '../../src/inspect/guards.ts';

const pathOf = (node: AnyStateNode): string => node.path.join('.');

function transitionsOf(node: AnyStateNode): Transition[] {
  return [...node.transitions.values(), node.always ?? []].flatMap((choices) =>
    choices
      .map(({ eventType, guard, target }, index) => ({
        from: pathOf(node),
        event: eventType,
        guard: guardName(guard),
        otherwise: !guard && index > 0,
        to: target?.[0] && pathOf(target[0]),
      }))
      .filter(({ guard, to }) => guard !== undefined || to !== undefined),
  );
}

function kindOf(node: AnyStateNode): State['kind'] {
  if (!node.parent) return 'any';
  if (node.type === 'compound' || node.type === 'final') return node.type;
  if (node.type !== 'atomic') throw new Error(`The inspector cannot draw the ${node.type} state "${node.id}" yet.`);
  return node.always?.some(({ guard, target }) => !guard && target) ? 'transient' : 'atomic';
}

export function graphOf(machine: AnyStateMachine): { states: State[]; transitions: Transition[] } {
  const descend = (node: AnyStateNode): AnyStateNode[] => [node, ...Object.values(node.states).flatMap(descend)];
  const nodes = descend(machine.root);
  const transitions = nodes.flatMap(transitionsOf);
  const states = nodes
    .filter((node) => node.parent ?? transitions.some(({ from, to }) => from === '' && to))
    .map((node) => ({
      path: pathOf(node),
      label: node.parent ? node.key : 'any state',
      description: node.parent ? (node.description ?? '') : 'These apply wherever a state has no answer of its own.',
      kind: kindOf(node),
      initial: node.parent?.initial.target[0] === node,
    }));
  return { states, transitions };
}
