// Which cycles can go on for ever, and which limits end the others.

import { COUNTERS, type Counter, type Outcome } from '../control/chart-steps.ts';
import { opensLaterRun, type Transition } from '../control/control-states.ts';
import type { Subject } from '../subject/subject.ts';
import type { Edges } from './automaton.ts';
import { forEachEdge, type Graph } from './graph.ts';

const OUT = 0;
const NEW = -1;

/** Room for each node's place in the order of visits, the lowest that it leads back to, and its next edge. */
type Marks = Record<'order' | 'low' | 'next', Int32Array>;

/** The sets of nodes that lie on cycles, by Tarjan's algorithm. Only edges among `nodes` that `keeps` accepts count. */
function cyclesAmong(
  { first, to }: Edges,
  { order, low, next }: Marks,
  nodes: Iterable<number>,
  keeps: (edge: number) => boolean,
): number[][] {
  const roots = [...nodes];
  for (const node of roots) order[node] = NEW;
  const found: number[][] = [];
  const open: number[] = [];
  const path: number[] = [];
  const looped = new Set<number>();
  let count = 0;
  const enter = (node: number): void => {
    order[node] = low[node] = ++count;
    next[node] = first[node] as number;
    open.push(node);
    path.push(node);
  };
  const lower = (node: number, value: number): void => {
    low[node] = Math.min(low[node] as number, value);
  };
  for (const root of roots) {
    if (order[root] === NEW) enter(root);
    while (path.length > 0) {
      const node = path.at(-1) as number;
      const edge = (next[node] as number)++;
      if (edge < (first[node + 1] as number)) {
        const target = to[edge] as number;
        if (order[target] === OUT || !keeps(edge)) continue;
        if (target === node) looped.add(node);
        if (order[target] === NEW) enter(target);
        else lower(node, order[target] as number);
        continue;
      }
      path.pop();
      if (path.length > 0) lower(path.at(-1) as number, low[node] as number);
      if (low[node] !== order[node]) continue;
      const members = open.splice(open.lastIndexOf(node));
      for (const member of members) order[member] = OUT;
      if (members.length > 1 || looped.has(node)) found.push(members);
    }
  }
  return found;
}

type Values = NonNullable<Outcome['seen'][Counter]>;
const some = ({ counted }: Transition, counter: Counter, test: (values: Values) => boolean): boolean =>
  counted.some(({ seen }) => seen[counter] !== undefined && test(seen[counter]));

const spends = (transition: Transition, counter: Counter): boolean =>
  some(transition, counter, (values) => values.some(([before, after]) => after > before));

const resets = (transition: Transition, counter: Counter): boolean =>
  opensLaterRun(transition) || some(transition, counter, (values) => values.some(([before, after]) => after < before));

/** The transition cannot be taken once the counter has reached `count`. */
const endsAt = (transition: Transition, counter: Counter, count: number): boolean =>
  some(transition, counter, (values) => values.every(([before]) => before < count));

/** The transition cannot be taken while the counter is 0. */
export const needsSpent = (transition: Transition, counter: Counter): boolean =>
  some(transition, counter, (values) => values.every(([before]) => before > 0));

/**
 * A counter that is never reset on a cycle cannot be both spent and found below its limit for ever. So an endless run
 * gives up one of the two in the end, and must have a cycle without it.
 */
export function endlessCycles(graph: Graph, { settings, bounds }: Subject) {
  const { limits } = settings.policy;
  // A provider that reports no usage spends no tokens.
  const counters = COUNTERS.filter((counter) => counter !== 'tokens' || !bounds.tokens.includes(0));
  const endless: number[] = [];
  const restsOn = new Set<Counter>();
  let spansRuns = false;
  const room = (): Int32Array => new Int32Array(graph.size);
  const marks = { order: room(), low: room(), next: room() };
  const at = (edge: number): Transition => graph.transition[edge] as Transition;

  function examine(nodes: Iterable<number>, keeps: (edge: number) => boolean): void {
    for (const members of cyclesAmong(graph, marks, nodes, keeps)) {
      const inside = new Set(members);
      const taken = new Set<Transition>();
      for (const node of members)
        for (let edge = graph.first[node] as number; edge < (graph.first[node + 1] as number); edge++)
          if (inside.has(graph.to[edge] as number) && keeps(edge)) taken.add(at(edge));
      const has = (test: (transition: Transition) => boolean): boolean => [...taken].some(test);
      const isBounded = (transition: Transition, counter: Counter): boolean =>
        endsAt(transition, counter, (limits[counter] ?? Infinity) + 1);
      const counter = counters.find(
        (one) => has((t) => spends(t, one)) && has((t) => isBounded(t, one)) && !has((t) => resets(t, one)),
      );
      if (!counter) {
        for (const node of members) endless.push(node);
        spansRuns ||= has(opensLaterRun);
        continue;
      }
      restsOn.add(counter);
      examine(members, (edge) => keeps(edge) && !spends(at(edge), counter));
      examine(members, (edge) => keeps(edge) && !isBounded(at(edge), counter));
    }
  }
  // The user's input is finite, so an endless run has none from some point on.
  examine(graph.control.keys(), (edge) => !graph.isOptional(edge));
  return { endless, restsOn, spansRuns };
}

/** Whether no reply can follow the one that uses up the limit on turns. */
export function keepsTurnLimit(graph: Graph, limit: number): boolean {
  const isReply = (edge: number): boolean => (graph.done[edge]?.change?.turns ?? 0) > 0;
  // Twice a node, and 1 more once the chart has counted the reply.
  const seen = new Set<number>();
  forEachEdge(graph, (edge, _, to) => {
    if (isReply(edge)) seen.add(2 * to);
  });
  for (const state of seen) {
    const node = state >> 1;
    const isCounted = state % 2 === 1;
    for (let edge = graph.first[node] as number; edge < (graph.first[node + 1] as number); edge++) {
      const transition = graph.transition[edge] as Transition;
      if (opensLaterRun(transition) || (isCounted && endsAt(transition, 'turns', limit))) continue;
      if (isReply(edge) || resets(transition, 'turns')) return false;
      const counts = isCounted || spends(transition, 'turns') || graph.done[edge]?.change?.resumes !== undefined;
      seen.add(2 * (graph.to[edge] as number) + (counts ? 1 : 0));
    }
  }
  return true;
}
