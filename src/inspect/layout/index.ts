// Lays out any machine, from top to bottom. Each state's children are laid out by themselves, in layers, and an edge
// that leaves a state is handed on at its border. Only the page imports this.

import { isWithin, parentOf, type Chart, type Edge, type Graph, type PlacedState, type State } from '../chart.ts';
import { textWidth, type Box, type Point } from '../geometry.ts';
import { link, newNode, placeAcross, type Node } from './layers.ts';
import { ranksOf, wrap } from './ranks.ts';
import { joined, placeDown, type Piece } from './routes.ts';
import { headOf, labelOf } from './words.ts';

const PADDING = 14;
const LABEL_HEIGHT = 13;
const LABEL_INDENT = 6;

/** An edge that comes from outside a state, and ends at one inside it. */
interface Visitor {
  edge: Edge;
  end: string;
  by: 'top' | 'bottom';
}

/** A state with all that is in it, measured from its own corner. */
interface Block {
  node: Node;
  states: PlacedState[];
  pieces: Piece[];
  labels: (Box & { edge: Edge })[];
}

interface Whole extends Graph {
  edges: Edge[];
  texts: Map<Edge, string>;
  /** The edges whose source is their lower end. */
  upwards: Set<Edge>;
}

/** The child of `outer` that holds `path`, or `outer` itself. */
function childTowards(outer: string, path: string): string {
  if (path === outer) return outer;
  const end = path.indexOf('.', outer ? outer.length + 1 : 0);
  return end < 0 ? path : path.slice(0, end);
}

/** The edges between the state's children, and between itself and them. */
function edgesOf(path: string, { edges }: Whole): { edge: Edge; from: string; to: string }[] {
  return edges
    .filter(({ from, to }) => isWithin(from, path) && isWithin(to, path))
    .map((edge) => ({ edge, from: childTowards(path, edge.from), to: childTowards(path, edge.to) }))
    .filter(({ from, to }) => from !== to);
}

function moved<T extends Point>(point: T, by: Point): T {
  return { ...point, x: point.x + by.x, y: point.y + by.y };
}

/** Links two nodes through a point in each layer between them. Gives the point that has room for the label. */
function chain(layers: Node[][], edge: Edge, upper: Node, lower: Node, whole?: Whole): Node | undefined {
  const first = layers.findIndex((layer) => layer.includes(upper)) + 1;
  const between = layers.slice(
    first,
    layers.findIndex((layer) => layer.includes(lower)),
  );
  const text = whole?.texts.get(edge);
  const labelAt = whole?.upwards.has(edge) ? between.length - 1 : 0;
  let label: Node | undefined;
  let previous = upper;
  for (const [index, layer] of between.entries()) {
    const hasLabel = text !== undefined && index === labelAt;
    const point = hasLabel ? newNode(LABEL_INDENT + textWidth(text, 10.5), LABEL_HEIGHT, false) : newNode(0, 0, false);
    if (hasLabel) label = point;
    layer.push(point);
    link(edge, previous, point);
    previous = point;
  }
  link(edge, previous, lower);
  return label;
}

function leafBlock(state: State, whole: Whole): Block {
  const own = whole.transitions.filter(({ from }) => from === state.path);
  const head = { x: 0, y: 0, ...headOf(state, own) };
  const ends = whole.edges.filter(({ from, to }) => from === state.path || to === state.path);
  head.width = Math.max(head.width, 20 + 6 * ends.length);
  const { width, height } = head;
  const placed = { ...state, x: 0, y: 0, width, height, head, main: true, stub: false };
  return { node: newNode(width, height, true), states: [placed], pieces: [], labels: [] };
}

function blockOf(state: State, visitors: Visitor[], whole: Whole): Block {
  const { path } = state;
  const children = whole.states.filter((other) => other.path !== '' && parentOf(other.path) === path);
  const own = leafBlock(state, whole);
  if (children.length === 0) return own;

  const edges = edgesOf(path, whole);
  const amongChildren = edges.filter(({ from, to }) => from !== path && to !== path);
  const tied = children
    .toSorted((a, b) => Number(b.initial) - Number(a.initial))
    .map((child) => child.path)
    .filter((child) => amongChildren.some(({ from, to }) => from === child || to === child));
  const ranks = ranksOf(tied, amongChildren);
  const rankOf = (child: string): number => (child === path ? 0 : (ranks.get(child) ?? 1));
  const ends = [...visitors];
  for (const { edge, from, to } of edges) {
    const isUpwards = rankOf(from) > rankOf(to);
    if (isUpwards) whole.upwards.add(edge);
    ends.push({ edge, end: edge.from, by: isUpwards ? 'top' : 'bottom' });
    ends.push({ edge, end: edge.to, by: isUpwards ? 'bottom' : 'top' });
  }
  const blocks = new Map<string, Block>();
  for (const child of children) {
    const inside = ends.filter(({ end }) => end !== child.path && isWithin(end, child.path));
    blocks.set(child.path, blockOf(child, inside, whole));
  }
  const nodeOf = (inner: string): Node => (blocks.get(childTowards(path, inner)) ?? own).node;

  const rows: Node[][] = [];
  for (const child of tied) (rows[rankOf(child) - 1] ??= []).push(nodeOf(child));
  rows.push(...wrap(children.filter((child) => !ranks.has(child.path)).map((child) => nodeOf(child.path))));
  // The root is drawn only if it has something to say.
  const hasHead = path !== '' || own.states[0]?.head?.lines.length !== 0 || edges.length > amongChildren.length;
  own.node.isHead = true;
  const top = hasHead ? [own.node] : [];
  const bottom: Node[] = [];
  // Before each row of states comes a layer for labels.
  const layers = [top, ...rows.flatMap((row) => [[], row]), [], bottom];

  const labelled = edges.flatMap(({ edge, from, to }) => {
    const isUpwards = whole.upwards.has(edge);
    const node = chain(layers, edge, nodeOf(isUpwards ? to : from), nodeOf(isUpwards ? from : to), whole);
    return node ? [{ edge, node }] : [];
  });
  const crossings = visitors.map(({ edge, end, by }) => {
    const point = newNode(0, 0, false);
    (by === 'top' ? top : bottom).push(point);
    if (by === 'top') chain(layers, edge, point, nodeOf(end));
    else chain(layers, edge, nodeOf(end), point);
    return { edge, point };
  });

  const inset = path === '' ? PADDING : 0;
  placeAcross(layers, PADDING);
  const routes = placeDown(layers, inset);
  const right = layers.flat().reduce((most, { x, width }) => Math.max(most, x + width), 0);
  const node = newNode(right + PADDING, routes.bottom + (bottom.length > 0 ? 0 : PADDING), true);
  for (const { edge, point } of crossings) node.crossings.set(edge, point.x);

  const [self] = own.states as [PlacedState & { head: Box }];
  const frame = { ...self, width: node.width, height: node.height, head: moved(self.head, own.node) };
  const inner = [...blocks.values()];
  return {
    node,
    states: [
      ...(path !== '' ? [frame] : hasHead ? [moved(self, own.node)] : []),
      ...inner.flatMap((block) => block.states.map((one) => moved(one, block.node))),
    ],
    pieces: [
      ...routes.pieces,
      ...inner.flatMap((block) =>
        block.pieces.map(({ edge, points }) => ({ edge, points: points.map((point) => moved(point, block.node)) })),
      ),
    ],
    labels: [
      ...labelled.map(({ edge, node: { x, y, width, height } }) => ({ edge, x, y, width, height })),
      ...inner.flatMap((block) => block.labels.map((label) => moved(label, block.node))),
    ],
  };
}

function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}

/** `graph` starts with its root, as `graphOf` gives it. */
export function layOutWorkflow(graph: Graph): Chart {
  const { transitions } = graph;
  const leaving = transitions.filter(({ from, to = from }) => to !== from);
  const texts = new Map<Edge, string>();
  for (const shared of groupBy(leaving, ({ from, to }) => JSON.stringify([from, to])).values()) {
    const { from = '', to = '' } = shared[0] ?? {};
    texts.set({ from, to, main: true, points: [] }, labelOf(shared));
  }
  const edges = [...texts.keys()];
  const upwards = new Set<Edge>();
  const { node, states, pieces, labels } = blockOf(graph.states[0] as State, [], { ...graph, edges, texts, upwards });

  for (const [edge, own] of groupBy(pieces, (piece) => piece.edge))
    edge.points = upwards.has(edge) ? joined(own).toReversed() : joined(own);
  for (const { edge, x, y, width, height } of labels)
    edge.label = { x: x + LABEL_INDENT, y, width: width - LABEL_INDENT, height, text: texts.get(edge) ?? '' };
  return { id: 'workflow', width: node.width, height: node.height, states, edges, transitions, legend: '' };
}
