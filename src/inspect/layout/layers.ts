// Boxes in layers, with links between neighbouring layers: their order in a layer, and their places from left to right.

import type { Edge } from '../chart.ts';
import type { Box } from '../geometry.ts';

export interface Node extends Box {
  /** A state, or else a point that an edge passes through, with the edge's label to its right. */
  isState: boolean;
  /** It stays first in its layer. */
  isHead?: boolean;
  /** Where the edges that go on inside it cross its border, measured from its left. */
  crossings: Map<Edge, number>;
  above: Link[];
  below: Link[];
}

/** One piece of an edge. `fromX` is where it leaves the upper node, and `toX` where it meets the lower. */
export interface Link {
  edge: Edge;
  upper: Node;
  lower: Node;
  fromX: number;
  toX: number;
}

type Side = 'above' | 'below';

const SWEEPS = 9;
const STATE_GAP = 16;
const LINE_GAP = 11;
const PORT_GAP = 12;
const CORNER = 7;

export function newNode(width: number, height: number, isState: boolean): Node {
  return { x: 0, y: 0, width, height, isState, crossings: new Map(), above: [], below: [] };
}

export function link(edge: Edge, upper: Node, lower: Node): void {
  const piece = { edge, upper, lower, fromX: 0, toX: 0 };
  upper.below.push(piece);
  lower.above.push(piece);
}

const otherEnd = ({ upper, lower }: Link, side: Side): Node => (side === 'above' ? upper : lower);
const offsetOf = (node: Node, edge: Edge): number => node.crossings.get(edge) ?? (node.isState ? node.width / 2 : 0);

/** Where a node would be if its links on one side ran as straight as they can. */
function wantedX(node: Node, side: Side): number {
  const places = node[side].map((piece) => {
    const other = otherEnd(piece, side);
    return other.x + offsetOf(other, piece.edge) - offsetOf(node, piece.edge);
  });
  return places.length === 0 ? node.x : places.reduce((sum, x) => sum + x, 0) / places.length;
}

interface Wish {
  x: number;
  weight: number;
  /** How far to the right the next must be. */
  room: number;
}

/** The places nearest to those wished for that keep their order and their room. Those that collide move as a group. */
function settle(wishes: Wish[]): number[] {
  const groups: { sum: number; weight: number; count: number }[] = [];
  const offsets: number[] = [];
  let offset = 0;
  for (const { x, weight, room } of wishes) {
    const group = { sum: (x - offset) * weight, weight, count: 1 };
    for (let last = groups.at(-1); last && last.sum / last.weight > group.sum / group.weight; last = groups.at(-1)) {
      groups.pop();
      group.sum += last.sum;
      group.weight += last.weight;
      group.count += last.count;
    }
    groups.push(group);
    offsets.push(offset);
    offset += room;
  }
  const starts = groups.flatMap(({ sum, weight, count }) => Array<number>(count).fill(Math.round(sum / weight)));
  return starts.map((start, index) => start + (offsets[index] ?? 0));
}

function sweep(layer: Node[], side: Side, mayReorder: boolean): void {
  const wanted = new Map(layer.map((node) => [node, wantedX(node, side)]));
  const middleOf = (node: Node): number => (wanted.get(node) ?? 0) + (node.isState ? node.width / 2 : 0);
  if (mayReorder) layer.sort((a, b) => Number(b.isHead ?? 0) - Number(a.isHead ?? 0) || middleOf(a) - middleOf(b));
  const wishes = layer.map((node, index) => ({
    x: wanted.get(node) ?? 0,
    weight: node[side].length === 0 ? 0.01 : 1,
    room: node.width + (node.isState || layer[index + 1]?.isState ? STATE_GAP : LINE_GAP),
  }));
  for (const [index, x] of settle(wishes).entries()) (layer[index] as Node).x = x;
}

/** Gives each node its `x`, the least of which is `left`. */
export function placeAcross(layers: Node[][], left: number): void {
  for (let round = 0; round < SWEEPS; round++) {
    const isDown = round % 2 === 0;
    for (const layer of isDown ? layers : layers.toReversed())
      sweep(layer, isDown ? 'above' : 'below', round < SWEEPS - 2);
  }
  // A layer that no edge touches starts at the left, and a head has the corner wherever its edges would pull it.
  const isFree = (layer: Node[]): boolean =>
    layer.every(({ above, below }) => above.length + below.length === 0) ||
    (layer.length === 1 && layer[0]?.isHead === true);
  const tied = layers.filter((layer) => !isFree(layer));
  const least = tied.reduce((x, [first]) => Math.min(x, first?.x ?? x), Infinity);
  for (const layer of layers) {
    const shift = left - (isFree(layer) ? (layer[0]?.x ?? 0) : least);
    for (const node of layer) node.x = node.isHead ? left : node.x + shift;
  }
  const nodes = layers.flat();
  for (const node of nodes) for (const side of ['above', 'below'] as const) placeEnds(node, side);
}

/** An edge meets a state straight on if it can, and else as near to that as the other edges allow. */
function placeEnds(node: Node, side: Side): void {
  const end = side === 'above' ? 'toX' : 'fromX';
  const free = node[side].filter(({ edge }) => node.isState && !node.crossings.has(edge));
  for (const piece of node[side]) piece[end] = node.x + offsetOf(node, piece.edge);
  const taken = node[side].filter(({ edge }) => node.crossings.has(edge)).map((piece) => piece[end]);

  free.sort((a, b) => otherEnd(a, side).x - otherEnd(b, side).x);
  const first = node.x + CORNER;
  const last = node.x + node.width - CORNER;
  const room = Math.min(PORT_GAP, Math.floor((last - first) / Math.max(free.length - 1, 1)));
  const wishes = free.map((piece) => ({ x: otherEnd(piece, side).x, weight: 1, room }));
  for (const [index, wished] of settle(wishes).entries()) {
    const x = Math.min(Math.max(wished, first + index * room), last - (free.length - 1 - index) * room);
    (free[index] as Link)[end] = taken.some((other) => Math.abs(other - x) < 4) ? x + 8 : x;
  }
}
