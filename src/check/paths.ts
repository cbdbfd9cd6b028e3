// The shortest path to a goal, among those that a ledger allows.

import type { Budget } from './budget.ts';
import type { Transition } from './control.ts';
import type { Graph } from './graph.ts';
import type { Entry, Ledger, Ledgers } from './ledger.ts';
import { costOf } from './steps.ts';

export interface Place {
  node: number;
  ledger: Ledger;
}

/** A place, and the edge that led to it. */
export interface Hop extends Place {
  edge: number;
}

export interface Search {
  graph: Graph;
  ledgers: Ledgers;
  budget: Budget;
  /** Marks the nodes that are worth a visit. */
  within: Uint8Array;
  isGoal(edge: number, node: number, ledger: Ledger): boolean;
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
  ledger: Ledger | undefined;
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
  const { graph, ledgers, budget, within, dives, from = { node: 0, ledger: ledgers.first } } = search;
  const { first, to, done, transition } = graph;
  const costs = new Map<Ledger, Map<number, number>>();
  const costsIn = (ledger: Ledger) =>
    costs.get(ledger) ?? (costs.set(ledger, new Map()).get(ledger) as Map<number, number>);
  const heap = new Heap();
  const last = budget.states + most;

  function offer(before: Visit, edge: number): void {
    if (search.byItself && transition[edge]?.move.optional) return;
    const node = to[edge] as number;
    const ledger = ledgers.after(before.ledger as Ledger, done[edge], transition[edge] as Transition);
    if (ledger === null) return;
    // The last term lets the first of equal moves win, in every turn alike.
    const cost = before.cost + costOf(graph.stepOf(edge)) + Math.min(edge - (first[before.node] as number), 999) / 1e4;
    const isGoal = ledger !== undefined && search.isGoal(edge, node, ledger);
    if (ledger && !isGoal) {
      const known = within[node] ? costsIn(ledger).get(node) : VISITED;
      if (known !== undefined && known <= cost) return;
      if (known === undefined) budget.states++;
      costsIn(ledger).set(node, cost);
    }
    const turn = ledger?.turn ?? (before.ledger as Ledger).turn + (done[edge]?.entry?.turns ?? 0);
    budget.bytes += 200;
    heap.push({ before, edge, node, ledger, cost, rank: dives ? cost - turn * TURN : cost, isGoal });
  }

  heap.push({ before: undefined, edge: -1, ...from, cost: 0, rank: 0, isGoal: false });
  for (let visit = heap.pop(), count = 0; visit; visit = heap.pop()) {
    if (++count % 256 === 0) budget.enforce();
    if (budget.states > last) return null;
    const { before, edge, node, ledger } = visit;
    if (visit.isGoal) return hopsTo(visit);
    if (!ledger) {
      const [earlier, entry] = [before?.ledger as Ledger, done[edge]?.entry as Entry];
      if (!earlier.next.has(entry)) {
        await ledgers.prepare(earlier, entry);
        budget.bytes += 1_000;
      }
      offer(before as Visit, edge);
    } else if (costsIn(ledger).get(node) !== VISITED) {
      costsIn(ledger).set(node, VISITED);
      for (let next = first[node] as number; next < (first[node + 1] as number); next++) offer(visit, next);
    }
  }
  return undefined;
}

function hopsTo(last: Visit): Hop[] {
  const hops: Hop[] = [];
  for (let at = last; at.before; at = at.before)
    hops.push({ edge: at.edge, node: at.node, ledger: at.ledger as Ledger });
  return hops.toReversed();
}
