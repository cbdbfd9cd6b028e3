// The shortest path to a goal, among those that a ledger allows.

import type { Budget } from '../explore/budget.ts';
import type { Transition } from '../control/control-states.ts';
import type { Graph } from './graph.ts';
import type { PastChange } from '../data/past-change.ts';
import type { KnownPast, KnownPasts } from './known-pasts.ts';
import { costOf } from '../subject/steps.ts';

export interface Place {
  node: number;
  known: KnownPast;
}

/** A place, and the edge that led to it. */
export interface Hop extends Place {
  edge: number;
}

export interface Search {
  graph: Graph;
  pasts: KnownPasts;
  budget: Budget;
  /** Marks the nodes that are worth a visit. */
  within: Uint8Array;
  isGoal(edge: number, node: number, known: KnownPast): boolean;
  from?: Place;
  /** The user does nothing. */
  byItself?: boolean;
  /**
   * Goes on to the next turn as soon as it can. That finds a run of 200 turns at the cost of one, and each turn of it
   * is still as short as can be.
   */
  dives?: boolean;
}

interface Visit {
  before: Visit | undefined;
  edge: number;
  node: number;
  /** Undefined while a hook has yet to be asked. */
  known: KnownPast | undefined;
  cost: number;
  rank: number;
  isGoal: boolean;
}

class Heap {
  readonly #items: Visit[] = [];

  push(item: Visit): void {
    const items = this.#items;
    let at = items.length;
    for (; at > 0 && (items[(at - 1) >> 1] as Visit).rank > item.rank; at = (at - 1) >> 1)
      items[at] = items[(at - 1) >> 1] as Visit;
    items[at] = item;
  }

  pop(): Visit | undefined {
    const items = this.#items;
    const [top, last] = [items[0], items.pop()];
    if (!last || items.length === 0) return top;
    let at = 0;
    for (let child = 1; child < items.length; at = child, child = 2 * at + 1) {
      if ((items[child + 1]?.rank ?? Infinity) < (items[child] as Visit).rank) child++;
      if ((items[child] as Visit).rank >= last.rank) break;
      items[at] = items[child] as Visit;
    }
    items[at] = last;
    return top;
  }
}

const VISITED = -1;
const TURN = 1e9;

/** Gives up after `most` states, with `null`. */
export async function findPath(search: Search, most = Infinity): Promise<Hop[] | undefined | null> {
  const { graph, pasts, budget, within, dives, from = { node: 0, known: pasts.first } } = search;
  const { first, to, done, transition } = graph;
  const costs = new Map<KnownPast, Map<number, number>>();
  const costsIn = (known: KnownPast) =>
    costs.get(known) ?? (costs.set(known, new Map()).get(known) as Map<number, number>);
  const heap = new Heap();
  const last = budget.states + most;

  function offer(before: Visit, edge: number): void {
    if (search.byItself && transition[edge]?.move.optional) return;
    const node = to[edge] as number;
    const known = pasts.after(before.known as KnownPast, done[edge], transition[edge] as Transition);
    if (known === null) return;
    // The last term lets the first of equal moves win, in every turn alike.
    const cost = before.cost + costOf(graph.stepOf(edge)) + Math.min(edge - (first[before.node] as number), 999) / 1e4;
    const isGoal = known !== undefined && search.isGoal(edge, node, known);
    if (known && !isGoal) {
      const best = within[node] ? costsIn(known).get(node) : VISITED;
      if (best !== undefined && best <= cost) return;
      if (best === undefined) budget.states++;
      costsIn(known).set(node, cost);
    }
    const turn = known?.turn ?? (before.known as KnownPast).turn + (done[edge]?.entry?.turns ?? 0);
    budget.bytes += 200;
    heap.push({ before, edge, node, known, cost, rank: dives ? cost - turn * TURN : cost, isGoal });
  }

  heap.push({ before: undefined, edge: -1, ...from, cost: 0, rank: 0, isGoal: false });
  for (let visit = heap.pop(), count = 0; visit; visit = heap.pop()) {
    if (++count % 256 === 0) budget.enforce();
    if (budget.states > last) return null;
    const { before, edge, node, known } = visit;
    if (visit.isGoal) return hopsTo(visit);
    if (!known) {
      const [earlier, entry] = [before?.known as KnownPast, done[edge]?.entry as PastChange];
      if (!earlier.next.has(entry)) {
        await pasts.prepare(earlier, entry);
        budget.bytes += 1_000;
      }
      offer(before as Visit, edge);
    } else if (costsIn(known).get(node) !== VISITED) {
      costsIn(known).set(node, VISITED);
      for (let next = first[node] as number; next < (first[node + 1] as number); next++) offer(visit, next);
    }
  }
  return undefined;
}

function hopsTo(last: Visit): Hop[] {
  const hops: Hop[] = [];
  for (let at = last; at.before; at = at.before)
    hops.push({ edge: at.edge, node: at.node, known: at.known as KnownPast });
  return hops.toReversed();
}
