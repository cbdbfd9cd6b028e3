// Gives each state its layer and column: from the hints, or else from the states that it has edges to.

import type { Edge, State } from '../../src/inspect/chart.ts';
import type { Cell, Hints } from './hints.ts';

function hintedCells({ layers }: Hints, states: State[]): Map<string, Cell> {
  const cells = new Map<string, Cell>();
  for (const [layer, row] of layers.trim().split('\n').entries())
    for (const [column, word] of row.trim().split(/ +/).entries()) {
      const state = states.find(({ path }) => word === (path || '*'));
      if (state) cells.set(state.path, { layer, column });
    }
  return cells;
}

/** Right after a state that leads to it, in the first layer that holds no state which it has an edge to. */
function cellBeside(path: string, edges: Edge[], cells: Map<string, Cell>): Cell {
  const sources = edges.filter(({ to }) => to === path).flatMap(({ from }) => cells.get(from) ?? []);
  const targets = edges.filter(({ from }) => from === path).flatMap(({ to }) => cells.get(to) ?? []);
  const neighbours = [...sources, ...targets];
  const [anchor = { layer: -1, column: 0 }] = neighbours;
  const cell = { layer: anchor.layer + 1, column: anchor.column };
  while (neighbours.some(({ layer }) => layer === cell.layer)) cell.layer++;
  // Between two columns, so that the paths which run straight down a column stay straight.
  if (cells.size > 0 && neighbours.length > 0) cell.column += 0.5;
  return cell;
}

export function cellsOf(states: State[], edges: Edge[], hints: Hints): Map<string, Cell> {
  const cells = hintedCells(hints, states);
  // The states inside another stand in a row, in the machine's order.
  for (const [index, { path }] of states.entries())
    if (path.includes('.')) cells.set(path, { layer: states.length + index, column: 0 });

  const isReached = ({ path }: State): boolean => edges.some(({ from, to }) => to === path && cells.has(from));
  for (;;) {
    const left = states.filter(({ path }) => !cells.has(path));
    const next = left.find(isReached) ?? left.find(({ initial }) => initial) ?? left[0];
    if (!next) return cells;
    cells.set(next.path, cellBeside(next.path, edges, cells));
  }
}
