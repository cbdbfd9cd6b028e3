// Visits every place that a ledger allows, at two bits a place. It remembers no way there, so it is for showing that
// there is none.

import type { Transition } from '../control/control-states.ts';
import type { KnownPast } from './known-pasts.ts';
import type { Place, Search } from './paths.ts';

const [NEW, OPEN, CLOSED, PUT_OFF] = [0, 1, 2, 3];

const markOf = (marks: Uint8Array, node: number): number => ((marks[node >> 2] as number) >> ((node & 3) * 2)) & 3;

function mark(marks: Uint8Array, node: number, value: number): void {
  const shift = (node & 3) * 2;
  marks[node >> 2] = ((marks[node >> 2] as number) & ~(3 << shift)) | (value << shift);
}

/**
 * Gives a place that is a goal, or with `cycle` one that a run can come back to with the very same past. It goes
 * depth first, and puts off the moves that lie on no such cycle: the user's, and those that make the past grow. So it
 * gets to every place in the end, also if there is no end to them.
 */
export async function sweep(search: Omit<Search, 'from'>, cycle?: { spansRuns: boolean }): Promise<Place | undefined> {
  const { graph, pasts, budget, within, isGoal } = search;
  const { first, to, done, transition } = graph;
  const all = new Map<KnownPast, Uint8Array>();
  function marksOf(known: KnownPast): Uint8Array {
    let marks = all.get(known);
    if (!marks) {
      all.set(known, (marks = new Uint8Array((graph.size >> 2) + 1)));
      budget.bytes += marks.length + 2_000;
    }
    return marks;
  }

  const stack: (Place & { marks: Uint8Array; edge: number })[] = [];
  function enter(node: number, known: KnownPast, marks: Uint8Array): void {
    if (++budget.states % 1024 === 0) budget.enforce();
    mark(marks, node, OPEN);
    stack.push({ node, known, marks, edge: first[node] as number });
  }

  for (let roots: Place[] = [{ node: 0, known: pasts.first }]; roots.length > 0;) {
    const later: Place[] = [];
    for (const root of roots) {
      if (markOf(marksOf(root.known), root.node) !== CLOSED) enter(root.node, root.known, marksOf(root.known));
      for (let top = stack.at(-1); top; top = stack.at(-1)) {
        const edge = top.edge++;
        if (edge === first[top.node + 1]) {
          mark(top.marks, top.node, CLOSED);
          stack.pop();
          continue;
        }
        const [node, how, way] = [to[edge] as number, done[edge], transition[edge] as Transition];
        let known = pasts.after(top.known, how, way);
        if (known === undefined && how?.entry) {
          await pasts.prepare(top.known, how.entry);
          budget.enforce();
          known = pasts.after(top.known, how, way);
        }
        if (!known) continue;
        if (isGoal(edge, node, known)) return { node, known };
        if (!within[node]) continue;
        const marks = known === top.known ? top.marks : marksOf(known);
        const state = markOf(marks, node);
        if ((cycle && way.move.optional) || (known.age > top.known.age && !cycle?.spansRuns)) {
          if (state !== NEW) continue;
          mark(marks, node, PUT_OFF);
          later.push({ node, known });
        } else if (state === NEW || state === PUT_OFF) enter(node, known, marks);
        else if (state === OPEN && cycle) return { node, known };
      }
    }
    roots = later;
  }
  return undefined;
}
