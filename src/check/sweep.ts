// Visits every place that a ledger allows, at two bits a place. It remembers no way there, so it is for showing that
// there is none.

import type { Transition } from './control.ts';
import type { Ledger } from './ledger.ts';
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
  const { graph, ledgers, budget, within, isGoal } = search;
  const { first, to, done, transition } = graph;
  const all = new Map<Ledger, Uint8Array>();
  function marksOf(ledger: Ledger): Uint8Array {
    let marks = all.get(ledger);
    if (!marks) {
      all.set(ledger, (marks = new Uint8Array((graph.size >> 2) + 1)));
      budget.bytes += marks.length + 2_000;
    }
    return marks;
  }

  const stack: (Place & { marks: Uint8Array; edge: number })[] = [];
  function enter(node: number, ledger: Ledger, marks: Uint8Array): void {
    if (++budget.states % 1024 === 0) budget.enforce();
    mark(marks, node, OPEN);
    stack.push({ node, ledger, marks, edge: first[node] as number });
  }

  for (let roots: Place[] = [{ node: 0, ledger: ledgers.first }]; roots.length > 0;) {
    const later: Place[] = [];
    for (const root of roots) {
      if (markOf(marksOf(root.ledger), root.node) !== CLOSED) enter(root.node, root.ledger, marksOf(root.ledger));
      for (let top = stack.at(-1); top; top = stack.at(-1)) {
        const edge = top.edge++;
        if (edge === first[top.node + 1]) {
          mark(top.marks, top.node, CLOSED);
          stack.pop();
          continue;
        }
        const [node, how, way] = [to[edge] as number, done[edge], transition[edge] as Transition];
        let ledger = ledgers.after(top.ledger, how, way);
        if (ledger === undefined && how?.entry) {
          await ledgers.prepare(top.ledger, how.entry);
          budget.enforce();
          ledger = ledgers.after(top.ledger, how, way);
        }
        if (!ledger) continue;
        if (isGoal(edge, node, ledger)) return { node, ledger };
        if (!within[node]) continue;
        const marks = ledger === top.ledger ? top.marks : marksOf(ledger);
        const state = markOf(marks, node);
        if ((cycle && way.move.optional) || (ledger.age > top.ledger.age && !cycle?.spansRuns)) {
          if (state !== NEW) continue;
          mark(marks, node, PUT_OFF);
          later.push({ node, ledger });
        } else if (state === NEW || state === PUT_OFF) enter(node, ledger, marks);
        else if (state === OPEN && cycle) return { node, ledger };
      }
    }
    roots = later;
  }
  return undefined;
}
