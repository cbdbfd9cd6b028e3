// Stacks the layers, and leads each link through the gap between two of them: down, across on a track, and down.

import type { Edge } from '../chart.ts';
import type { Point } from '../geometry.ts';
import type { Link, Node } from './layers.ts';

/** A stretch of an edge, from top to bottom. */
export interface Piece {
  edge: Edge;
  points: Point[];
}

const MARGIN = 13;
const TRACK_GAP = 7;

const leftOf = ({ fromX, toX }: Link): number => Math.min(fromX, toX);
const rightOf = ({ fromX, toX }: Link): number => Math.max(fromX, toX);

/** Of two links that go the same way, the one that starts further along turns first, so that they do not cross. */
function tracksOf(links: Link[]): Map<Link, number> {
  const rightwards = links.filter(({ fromX, toX }) => toX > fromX).toSorted((a, b) => b.fromX - a.fromX);
  const leftwards = links.filter(({ fromX, toX }) => toX < fromX).toSorted((a, b) => a.fromX - b.fromX);
  const tracks = new Map<Link, number>();
  for (const link of [...rightwards, ...leftwards]) {
    let track = 0;
    for (const [other, used] of tracks)
      if (leftOf(link) < rightOf(other) + 4 && leftOf(other) < rightOf(link) + 4) track = Math.max(track, used + 1);
    tracks.set(link, track);
  }
  return tracks;
}

/** Gives each node its `y`, starting at `top`. */
export function placeDown(layers: Node[][], top: number): { pieces: Piece[]; bottom: number } {
  const pieces: Piece[] = [];
  let y = top;
  let bottom = top;
  for (const layer of layers.filter(({ length }) => length > 0)) {
    for (const node of layer) node.y = y;
    bottom = y + layer.reduce((most, { height }) => Math.max(most, height), 0);
    const links = layer.flatMap(({ below }) => below);
    const tracks = tracksOf(links);
    const lastTrack = [...tracks.values()].reduce((most, track) => Math.max(most, track), 0);
    y = bottom + (tracks.size > 0 ? 2 * MARGIN + lastTrack * TRACK_GAP : MARGIN);
    for (const link of links) {
      const { edge, upper, fromX, toX } = link;
      const turn = bottom + MARGIN + (tracks.get(link) ?? 0) * TRACK_GAP;
      const corners = tracks.has(link) ? [fromX, toX].map((x) => ({ x, y: turn })) : [];
      pieces.push({ edge, points: [{ x: fromX, y: upper.y + upper.height }, ...corners, { x: toX, y }] });
    }
  }
  return { pieces, bottom };
}

/** An edge's pieces as one line, from top to bottom, with a point only where it turns. */
export function joined(pieces: Piece[]): Point[] {
  const sorted = pieces.toSorted((a, b) => (a.points[0]?.y ?? 0) - (b.points[0]?.y ?? 0));
  const points = sorted.flatMap((piece) => piece.points);
  return points.filter(({ x }, index) => points[index - 1]?.x !== x || points[index + 1]?.x !== x);
}
