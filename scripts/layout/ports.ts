// Fixes where edges meet a state. Left to itself ELK spreads them evenly, which bends the main path at every state.

import type { ElkPort } from 'elkjs';
import type { Cell } from './hints.ts';

/** One end of an edge, seen from the state that it touches. */
export interface End {
  id: string;
  other: Cell;
  main: boolean;
}

/** Shares of a side's length: an edge that runs straight gets the middle, and the others keep to their own side of it. */
function spread(ends: End[], own: Cell): Map<End, number> {
  const sorted = ends.toSorted((a, b) => a.other.column - b.other.column);
  const middle = sorted.findIndex(({ other, main }) => main && other.column === own.column);
  const shareOf = (index: number): number => {
    if (middle < 0) return (index + 1) / (sorted.length + 1);
    return 0.5 + (index - middle) / 2 / (index < middle ? middle + 1 : sorted.length - middle);
  };
  return new Map(sorted.map((end, index) => [end, shareOf(index)]));
}

export function portsOf(ends: End[], own: Cell, { width, height }: { width: number; height: number }): ElkPort[] {
  return (['NORTH', 'SOUTH'] as const).flatMap((side) => {
    const here = ends.filter(({ other }) => other.layer < own.layer === (side === 'NORTH'));
    return Array.from(spread(here, own), ([{ id }, share]) => ({
      id,
      x: Math.round(width * share),
      y: side === 'NORTH' ? 0 : height,
      layoutOptions: { 'elk.port.side': side },
    }));
  });
}
