// A graph, a past and a goal together: what each kind of search goes through.

import type { Transition } from '../control/control-states.ts';
import type { Budget } from '../explore/budget.ts';
import type { Binding } from '../past/call-steps.ts';
import type { Label, Past, Pasts } from '../past/pasts.ts';
import type { Goal, StateTest } from './goals.ts';
import { forEachEdge, type Graph } from './graph.ts';

export interface Place {
  node: number;
  past: Past;
}

/** A place, and how it was reached. */
export interface Hop extends Place {
  /** Undefined for what happens with no move of the graph's. */
  edge: number | undefined;
  bindings: readonly Binding[];
}

export interface Space {
  graph: Graph;
  pasts: Pasts;
  budget: Budget;
  /** By edge. Undefined if it may not be taken. */
  labels: readonly (Label | undefined)[];
  /** Whether the goal is met by taking an edge, and by being at a node. */
  finds(edge: number): boolean;
  test: StateTest;
}

const NOWHERE: StateTest = { sightAt: () => undefined, isMet: () => undefined };

function isBarred({ isWitness, isSurvey }: Partial<Goal>, graph: Graph, edge: number): boolean {
  const done = graph.done[edge];
  if (isSurvey) return done?.notes.some((note) => note.type === 'guard' && note.exists) ?? false;
  const step = done?.step;
  return isWitness === true && step?.type === 'tool' && step.outcome.is === 'return' && step.outcome.isMadeUp === true;
}

export function spaceOf(graph: Graph, pasts: Pasts, goal: Partial<Goal> = {}): Space {
  const { finding } = goal;
  const labels: (Label | undefined)[] = [];
  forEachEdge(graph, (edge) => {
    const isOpen = !isBarred(goal, graph, edge);
    labels.push(isOpen ? pasts.labelOf(graph.done[edge], graph.transition[edge] as Transition) : undefined);
  });
  return {
    graph,
    pasts,
    budget: pasts.setup.budget,
    labels,
    finds: (edge) => finding !== undefined && graph.finds(edge, finding),
    test: goal.test?.(graph, pasts) ?? NOWHERE,
  };
}
