// Fixes where edges meet a state. Left to itself ELK spreads them evenly, which bends the main path at every state.

import type { ElkPort } from 'elkjs';
import type { Cell, Hints } from './hints.ts';

/** One end of an edge, seen from the state that it touches. */
export interface End {
  id: string;
  other: Cell;
  main: boolean;
}

/** The column in which an edge arrives. One that skips layers runs in the column of its later end. */
const laneOf = (own: Cell, other: Cell): number => (own.layer - other.layer > 1 ? own.column : other.column);

/** Shares of a side's length: an edge that runs straight gets the middle, and the others keep to their side of it. */
function spread(ends: End[], own: Cell): [End, number][] {
  const sorted = ends.toSorted((a, b) => laneOf(own, a.other) - laneOf(own, b.other));
  const middle = sorted.findLastIndex(({ other, main }) => main && laneOf(own, other) === own.column);
  const shareOf = (index: number): number => {
    if (middle < 0) return (index + 1) / (sorted.length + 1);
    return 0.5 + (index - middle) / 2 / (index < middle ? middle + 1 : sorted.length - middle);
  };
  return sorted.map((end, index) => [end, shareOf(index)]);
}

export function portsOf(
  ends: End[],
  own: Cell,
  direction: Hints['direction'],
  width: number,
  height: number,
): ElkPort[] {
  const sides = direction === 'DOWN' ? ['NORTH', 'SOUTH'] : ['WEST', 'EAST'];
  return sides.flatMap((side, far) => {
    const here = ends.filter(({ other }) => Number(other.layer >= own.layer) === far);
    return spread(here, own).map(([{ id }, share]) => ({
      id,
      x: Math.round(width * (direction === 'DOWN' ? share : far)),
      y: Math.round(height * (direction === 'DOWN' ? far : share)),
      layoutOptions: { 'elk.port.side': side },
    }));
  });
}
