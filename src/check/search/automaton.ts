// Most moves of a graph mean nothing to the question at hand. This leaves them out: it gives the smallest automaton
// that has the same sequences of labels as the graph, and the same sights after each. So whatever can be reached in
// one, together with any past, can be reached in the other.

import type { Budget } from '../explore/budget.ts';
import { Interner } from '../explore/interner.ts';

/** Nodes are numbered from 0, and the edges of node `n` are those from `first[n]` up to `first[n + 1]`. */
export interface Edges {
  readonly first: readonly number[];
  readonly to: readonly number[];
}

/** The label of an edge that means nothing, and of one that may not be taken. */
export const SILENT = 0;
export const BARRED = -1;

export interface Labelled extends Edges {
  readonly labels: ArrayLike<number>;
  /** What can be seen at a node, by number. */
  sightsAt(node: number): readonly number[];
}

export interface AutomatonState {
  readonly id: number;
  readonly sights: readonly number[];
  readonly next: readonly { readonly label: number; readonly to: AutomatonState }[];
}

interface Subset {
  sights: number[];
  next: [label: number, subset: number][];
}

const ascending = (a: number, b: number): number => a - b;

/** Each subset holds the nodes that one sequence of labels can lead to. */
function subsetsOf({ first, to, labels, sightsAt }: Labelled, budget: Budget): Subset[] {
  const entries: (number[] | undefined)[] = [];
  const ids = new Interner<number>();
  function idOf(nodes: Iterable<number>): number {
    const sorted = [...nodes].toSorted(ascending);
    return ids.get(sorted.join(), (id) => {
      entries.push(sorted);
      budget.bytes += 300 + 24 * sorted.length;
      return id;
    });
  }

  idOf([0]);
  const visitedBy = new Int32Array(first.length).fill(-1);
  const subsets: Subset[] = [];
  for (let id = 0; id < entries.length; id++) {
    budget.enforce();
    const nodes = entries[id] as number[];
    entries[id] = undefined;
    const sights = new Set<number>();
    const targets = new Map<number, Set<number>>();
    for (const node of nodes) visitedBy[node] = id;
    for (const node of nodes) {
      for (const sight of sightsAt(node)) sights.add(sight);
      for (let edge = first[node] as number; edge < (first[node + 1] as number); edge++) {
        const label = labels[edge] as number;
        const target = to[edge] as number;
        if (label > SILENT) {
          const known = targets.get(label);
          if (known) known.add(target);
          else targets.set(label, new Set([target]));
        } else if (label === SILENT && visitedBy[target] !== id) {
          visitedBy[target] = id;
          nodes.push(target);
        }
      }
    }
    const next = [...targets.keys()]
      .toSorted(ascending)
      .map((label): [number, number] => [label, idOf(targets.get(label) as Set<number>)]);
    subsets.push({ sights: [...sights].toSorted(ascending), next });
  }
  return subsets;
}

/** Numbers the subsets so that two have the same number only if no sequence of labels tells them apart. */
function groupsOf(subsets: readonly Subset[], budget: Budget): number[] {
  const numbered = (keyOf: (subset: Subset, at: number) => string): { groups: number[]; count: number } => {
    const ids = new Interner<number>();
    const groups = subsets.map((subset, at) => ids.get(keyOf(subset, at), (id) => id));
    return { groups, count: ids.size };
  };
  let known = numbered(({ sights, next }) => `${sights.join()} ${next.map(([label]) => label).join()}`);
  for (;;) {
    budget.enforce();
    const { groups, count } = known;
    known = numbered(({ next }, at) => `${groups[at]} ${next.map(([, subset]) => groups[subset]).join()}`);
    if (known.count === count) return groups;
  }
}

/** Gives the states. The first is that of node 0. */
export function automatonOf(graph: Labelled, budget: Budget): AutomatonState[] {
  const subsets = subsetsOf(graph, budget);
  const groups = groupsOf(subsets, budget);
  const members: Subset[] = [];
  for (const [at, subset] of subsets.entries()) members[groups[at] as number] ??= subset;
  const states = members.map(({ sights }, id) => ({ id, sights, next: [] as AutomatonState['next'] }));
  for (const state of states)
    state.next = (members[state.id] as Subset).next.map(([label, subset]) => ({
      label,
      to: states[groups[subset] as number] as AutomatonState,
    }));
  return states;
}
