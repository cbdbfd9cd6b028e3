// Which of the charts' states and transitions the search has come across.

import type {
  AnyMachineSnapshot,
  AnyStateMachine,
  AnyStateNode,
  AnyTransitionDefinition,
  InspectionEvent,
} from 'xstate';

const nodesOf = (node: AnyStateNode): AnyStateNode[] => [node, ...Object.values(node.states).flatMap(nodesOf)];

const transitionsOf = (node: AnyStateNode): AnyTransitionDefinition[] => [
  ...[...node.transitions.values()].flat(),
  ...(node.always ?? []),
];

const nameOf = (transition: AnyTransitionDefinition): string => {
  const { source, eventType, guard, target } = transition;
  const siblings = transitionsOf(source).filter((other) => other.eventType === eventType);
  const which =
    typeof guard === 'string' ? ` [${guard}]` : siblings.length > 1 ? ` #${siblings.indexOf(transition) + 1}` : '';
  return `${source.id}: ${eventType || 'always'}${which}${target?.[0] ? ` -> ${target[0].key}` : ''}`;
};

const familyOf = (machine: AnyStateMachine): AnyStateMachine[] => [
  machine,
  ...Object.values(machine.implementations.actors as Record<string, AnyStateMachine>).flatMap(familyOf),
];

export class Coverage {
  readonly #states = new Set<string>();
  readonly #added = new Set<Coverage>();
  readonly #transitions = new Set<AnyTransitionDefinition>();

  note(event: InspectionEvent): void {
    if (event.type !== '@xstate.microstep') return;
    for (const { id } of (event.snapshot as AnyMachineSnapshot)._nodes) this.#states.add(id);
    for (const transition of event._transitions) {
      this.#transitions.add(transition);
      this.#states.add(transition.source.id);
    }
  }

  /** Counts what another has come across too. */
  add(other: Coverage): void {
    if (this.#added.has(other)) return;
    this.#added.add(other);
    for (const state of other.#states) this.#states.add(state);
    for (const transition of other.#transitions) this.#transitions.add(transition);
  }

  /** The states and transitions of this chart and those below it that were never reached. */
  missed(chart: AnyStateMachine): string[] {
    const taken = new Set([...this.#transitions].map(nameOf));
    const nodes = familyOf(chart).flatMap(({ root }) => nodesOf(root));
    return [
      ...nodes.map(({ id }) => id).filter((id) => !this.#states.has(id)),
      ...nodes
        .flatMap(transitionsOf)
        .map(nameOf)
        .filter((name) => !taken.has(name)),
    ];
  }
}
