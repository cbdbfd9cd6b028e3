// The shortest path to a goal, among those that a past allows.

import type { Binding } from '../past/call-steps.ts';
import type { Label, NextPast, Past } from '../past/pasts.ts';
import { ONE_STEP } from '../subject/steps.ts';
import { findsAt, labelAt, sightAt, type Hop, type Place, type Space } from './space.ts';

export interface PathSearch extends Space {
  /** In place of the space's own goal. */
  isGoal?: (place: Place) => boolean;
  from?: Place;
  /** Marks the nodes that are worth a visit, and holds the pasts that are. */
  nodes?: Uint8Array | undefined;
  onlyPasts?: ReadonlySet<Past>;
  /** The user and the application do nothing. */
  byItself?: boolean;
  /**
   * Goes on to the next turn as soon as it can. That finds a run of 200 turns at the cost of one, and each turn of it
   * is still as short as can be.
   */
  dives?: boolean;
}

interface Visit extends Omit<Hop, 'past'> {
  before: Visit | undefined;
  /** Undefined while a hook has yet to be asked. */
  past: Past | undefined;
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
    const top = items[0];
    const last = items.pop();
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
const BYTES_PER_VISIT = 320;

/** The choices with which the goal is met by this edge, or at this place. */
function goalAt(search: PathSearch, edge: number | undefined, place: Place): readonly Binding[] | undefined {
  if (search.isGoal) return search.isGoal(place) ? [] : undefined;
  if (edge !== undefined && findsAt(search, edge)) return [];
  const sight = sightAt(search, place.node);
  return sight === undefined ? undefined : search.test.isMet(sight, place.past);
}

/** Gives up after `most` states, with `null`. */
export async function findPath(search: PathSearch, most = Infinity): Promise<Hop[] | undefined | null> {
  const { graph, pasts, budget, nodes, onlyPasts, dives, from = { node: 0, past: pasts.first } } = search;
  const { first, to } = graph;
  const costs = new Map<Past, Map<number, number>>();
  const heap = new Heap();
  const last = budget.states + most;

  function costsIn(past: Past): Map<number, number> {
    const known = costs.get(past) ?? new Map<number, number>();
    costs.set(past, known);
    return known;
  }

  function offer(before: Visit, edge: number | undefined, cost: number, { past, bindings }: NextPast): void {
    if (onlyPasts && !onlyPasts.has(past)) return;
    const node = edge === undefined ? before.node : (to[edge] as number);
    const met = goalAt(search, edge, { node, past });
    if (!met) {
      const best = nodes && !nodes[node] ? VISITED : costsIn(past).get(node);
      if (best !== undefined && best <= cost) return;
      if (best === undefined) budget.states++;
      costsIn(past).set(node, cost);
    }
    const rank = dives ? cost - past.run.turn * TURN : cost;
    budget.bytes += BYTES_PER_VISIT;
    heap.push({
      before,
      edge,
      node,
      past,
      bindings: met ? [...bindings, ...met] : bindings,
      cost,
      rank,
      isGoal: !!met,
    });
  }

  function follow(before: Visit, edge: number): void {
    const past = before.past as Past;
    const label = labelAt(search, edge);
    if (!label || (search.byItself && graph.isOptional(edge))) return;
    // The last term lets the first of equal moves win, in every turn alike.
    const cost = before.cost + graph.costOf(edge) + Math.min(edge - (first[before.node] as number), 999) / 1e4;
    const nexts = pasts.after(past, label);
    for (const next of nexts ?? []) offer(before, edge, cost, next);
    if (nexts) return;
    const rank = dives ? cost - (past.run.turn + Number(label.isReply)) * TURN : cost;
    heap.push({ before, edge, node: to[edge] as number, past: undefined, bindings: [], cost, rank, isGoal: false });
  }

  heap.push({ before: undefined, edge: undefined, ...from, bindings: [], cost: 0, rank: 0, isGoal: false });
  for (let visit = heap.pop(), count = 0; visit; visit = heap.pop()) {
    if (++count % 256 === 0) budget.enforce();
    if (budget.states > last) return null;
    const { node, past } = visit;
    if (visit.isGoal) return hopsTo(visit);
    if (!past) {
      const before = visit.before as Visit;
      const label = labelAt(search, visit.edge as number) as Label;
      if (!pasts.after(before.past as Past, label)) await pasts.prepare(before.past as Past, label);
      follow(before, visit.edge as number);
    } else if (costsIn(past).get(node) !== VISITED) {
      costsIn(past).set(node, VISITED);
      for (let edge = first[node] as number; edge < (first[node + 1] as number); edge++) follow(visit, edge);
      if (!search.byItself)
        for (const next of pasts.meanwhile(past)) offer(visit, undefined, visit.cost + ONE_STEP, next);
    }
  }
  return undefined;
}

function hopsTo(last: Visit): Hop[] {
  const hops: Hop[] = [];
  for (let at = last; at.before; at = at.before)
    hops.push({ edge: at.edge, node: at.node, past: at.past as Past, bindings: at.bindings });
  return hops.toReversed();
}
