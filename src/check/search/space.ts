// A graph, a past and a goal together: what each kind of search goes through.

import type { Budget } from '../explore/budget.ts';
import type { Binding } from '../past/call-steps.ts';
import type { Label, Past, Pasts } from '../past/pasts.ts';
import type { Goal, StateTest } from './goals.ts';
import { isMadeUp } from '../subject/steps.ts';
import type { EdgeKind, Graph } from './graph.ts';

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
  /** By the id of an edge's kind: what it means to a past, unless it may not be taken, and whether it meets the goal. */
  labels: readonly (Label | undefined)[];
  finds: readonly boolean[];
  test: StateTest;
}

const NOWHERE: StateTest = { sightAt: undefined, isMet: () => undefined };

function isBarred({ isWitness, isSurvey }: Partial<Goal>, { done }: EdgeKind): boolean {
  if (isSurvey) return done?.notes.some((note) => note.type === 'guard' && note.exists) ?? false;
  return isWitness === true && isMadeUp(done?.step);
}

export function spaceOf(graph: Graph, pasts: Pasts, goal: Partial<Goal> = {}): Space {
  return {
    graph,
    pasts,
    budget: pasts.setup.budget,
    labels: graph.kinds.map((kind) => (isBarred(goal, kind) ? undefined : pasts.labelOf(kind.done, kind.mark))),
    finds: graph.kinds.map(({ findings }) => findings.some((found) => found === goal.finding)),
    test: goal.test?.(graph, pasts) ?? NOWHERE,
  };
}

export const labelAt = ({ graph, labels }: Space, edge: number): Label | undefined =>
  labels[graph.kindOf[edge] as number];

export const findsAt = ({ graph, finds }: Space, edge: number): boolean => finds[graph.kindOf[edge] as number] === true;

export function sightAt({ test: { sightAt: sight } }: Space, node: number): number | undefined {
  return typeof sight === 'function' ? sight(node) : sight;
}
