// Looks for a place that a run can come back to by itself, with the very same past. It takes two bits a place.

import type { NextPast, Past } from '../past/pasts.ts';
import { labelAt, type Place, type Space } from './space.ts';

const NEW = 0;
const OPEN = 1;
const CLOSED = 2;
const PUT_OFF = 3;

const markOf = (marks: Uint8Array, node: number): number => ((marks[node >> 2] as number) >> ((node & 3) * 2)) & 3;

function mark(marks: Uint8Array, node: number, value: number): void {
  const shift = (node & 3) * 2;
  marks[node >> 2] = ((marks[node >> 2] as number) & ~(3 << shift)) | (value << shift);
}

interface Frame extends Place {
  marks: Uint8Array;
  /** The edge that is being followed, and the pasts after it that are still to be visited. */
  edge: number;
  nexts: NextPast[];
}

/**
 * It goes depth first, and puts off the moves that lie on no such cycle: the user's, and those that make the past of a
 * run grow. So it gets to every place in the end, also if there is no end to them. `nodes` marks those worth a visit.
 */
export async function findCycle(space: Space, nodes: Uint8Array, spansRuns: boolean): Promise<Place | undefined> {
  const { graph, pasts, budget } = space;
  const { first, to } = graph;
  const all = new Map<Past, Uint8Array>();
  const stack: Frame[] = [];
  let later: Place[] = [{ node: 0, past: pasts.first }];

  function marksOf(past: Past): Uint8Array {
    let marks = all.get(past);
    if (!marks) {
      marks = new Uint8Array((graph.size >> 2) + 1);
      all.set(past, marks);
      budget.bytes += marks.length + 300;
    }
    return marks;
  }

  function putOff(node: number, past: Past): void {
    if (markOf(marksOf(past), node) !== NEW) return;
    mark(marksOf(past), node, PUT_OFF);
    later.push({ node, past });
  }

  function enter(node: number, past: Past): void {
    if (++budget.states % 1024 === 0) budget.enforce();
    const marks = marksOf(past);
    mark(marks, node, OPEN);
    stack.push({ node, past, marks, edge: (first[node] as number) - 1, nexts: [] });
    for (const next of pasts.meanwhile(past)) putOff(node, next.past);
  }

  while (later.length > 0) {
    const roots = later;
    later = [];
    for (const root of roots) {
      if (markOf(marksOf(root.past), root.node) !== CLOSED) enter(root.node, root.past);
      for (let top = stack.at(-1); top; top = stack.at(-1)) {
        const past = top.nexts.pop()?.past;
        if (past) {
          const node = to[top.edge] as number;
          const state = markOf(marksOf(past), node);
          if (graph.isOptional(top.edge) || (past.run.age > top.past.run.age && !spansRuns)) putOff(node, past);
          else if (state === OPEN) return { node, past };
          else if (state !== CLOSED) enter(node, past);
        } else if (++top.edge === first[top.node + 1]) {
          mark(top.marks, top.node, CLOSED);
          stack.pop();
        } else {
          const label = labelAt(space, top.edge);
          if (!label || !nodes[to[top.edge] as number]) continue;
          if (!pasts.after(top.past, label, false)) await pasts.prepare(top.past, label);
          top.nexts = (pasts.after(top.past, label, false) ?? []).toReversed();
        }
      }
    }
  }
  return undefined;
}
