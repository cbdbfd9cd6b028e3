// Lays the loop's own charts out with ELK when the package is built. A user's workflow is laid out in the page, by
// src/inspect/layout, since ELK is too large to ship and has a licence of its own.

import ELK, { type ElkExtendedEdge, type ElkNode } from 'elkjs';
import type { AnyStateMachine } from 'xstate';
import { ownershipMachine } from '../../machines/ownership.ts';
import { agentMachine, runMachine, toolMachine } from '../../machines/index.ts';
import {
  parentOf,
  type Chart,
  type Edge,
  type PlacedState,
  type State,
  type Transition,
} from '../../src/inspect/chart.ts';
import { textWidth, type Point } from '../../src/inspect/geometry.ts';
import { decisionsOf } from '../../src/inspect/graph.ts';
import { cellsOf } from './cells.ts';
import { HINTS, isMain, NO_HINTS, type Cell, type Hints } from './hints.ts';
import { placeLabels } from './labels.ts';
import { portsOf } from './ports.ts';
import { straighten } from './straighten.ts';

const DOWN = {
  'elk.algorithm': 'layered',
  'elk.direction': 'DOWN',
  'elk.padding': '[top=10,left=16,bottom=6,right=18]',
  'elk.separateConnectedComponents': 'false',
  'elk.spacing.nodeNode': '28',
  'elk.spacing.edgeNode': '20',
  'elk.spacing.edgeEdge': '12',
  'elk.layered.spacing.nodeNodeBetweenLayers': '28',
  'elk.layered.spacing.edgeNodeBetweenLayers': '14',
  'elk.layered.spacing.edgeEdgeBetweenLayers': '6',
  'elk.layered.layering.strategy': 'INTERACTIVE',
  'elk.layered.crossingMinimization.semiInteractive': 'true',
  'elk.layered.nodePlacement.strategy': 'NETWORK_SIMPLEX',
  'elk.layered.thoroughness': '40',
};

const RIGHT = {
  ...DOWN,
  'elk.direction': 'RIGHT',
  'elk.spacing.nodeNode': '14',
  'elk.layered.spacing.nodeNodeBetweenLayers': '88',
  'elk.layered.spacing.edgeNodeBetweenLayers': '20',
  'elk.layered.spacing.edgeEdgeBetweenLayers': '10',
};

const INSIDE = {
  'elk.algorithm': 'layered',
  'elk.direction': 'RIGHT',
  'elk.padding': '[top=25,left=14,bottom=8,right=9]',
  'elk.spacing.edgeNode': '5',
  'elk.spacing.edgeEdge': '5',
  'elk.layered.spacing.nodeNodeBetweenLayers': '18',
  'elk.layered.spacing.edgeNodeBetweenLayers': '9',
  'elk.layered.nodePlacement.strategy': 'NETWORK_SIMPLEX',
};

const nodeId = (path: string): string => `#${path}`;
const edgeId = ({ from, to }: Edge): string => `${from} ${to}`;

function isStub(hints: Hints, { from, to = from }: Transition, all: Transition[]): boolean {
  // ELK lays each level out apart, so an edge cannot cross into another.
  if (parentOf(from) !== parentOf(to)) return true;
  if (to === from || isMain(hints, from, to) || all.filter((other) => other.from === from).length === 1) return false;
  return hints.stubs.some((stub) => (stub.from ?? from) === from && (stub.to ?? to) === to);
}

function toElk(states: State[], edges: Edge[], hints: Hints): ElkNode {
  const cells = cellsOf(states, edges, hints);
  const cell = (path: string): Cell => cells.get(path) as Cell;
  const hasPorts = (path: string): boolean => !states.some((state) => path && parentOf(state.path) === path);
  const endId = (edge: Edge, path: string): string => (hasPorts(path) ? `${edgeId(edge)} @${path}` : nodeId(path));

  // ELK gets every edge pointing to the later layer, so that it has no cycle to break in a way of its own.
  const toEdge = (edge: Edge): ElkExtendedEdge => {
    const { from, to, main } = edge;
    const backwards = cell(to).layer < cell(from).layer;
    const isStraight = cell(from).column === cell(to).column && (main || !backwards);
    return {
      id: edgeId(edge),
      sources: [endId(edge, backwards ? to : from)],
      targets: [endId(edge, backwards ? from : to)],
      layoutOptions: { 'elk.layered.priority.straightness': isStraight ? (main ? '100' : '10') : '1' },
    };
  };

  const toNode = ({ path, label, kind }: State): ElkNode => {
    const own = cell(path);
    const [along, across] = [own.layer * 1000, own.column * 1000];
    const [x, y] = hints.direction === 'DOWN' ? [across, along] : [along, across];
    const [node, position] = [{ id: nodeId(path), x, y }, { 'elk.position': `(${x},${y})` }];
    if (kind === 'compound' || kind === 'parallel')
      return { ...node, ...contents(path), layoutOptions: { ...position, ...INSIDE } };
    const isInner = path.includes('.');
    const least = isMain(hints, path) ? 104 : 80;
    const width =
      2 * Math.ceil((isInner ? textWidth(label, 11.5) + 14 : Math.max(least, textWidth(label, 12.5) + 20)) / 2);

    const ends = edges
      .filter(({ from, to }) => from === path || to === path)
      .map((edge) => ({
        id: endId(edge, path),
        other: cell(edge.from === path ? edge.to : edge.from),
        main: edge.main || (isInner && cell(edge.to).layer === cell(edge.from).layer + 1),
      }));
    const height = isInner ? 24 : hints.direction === 'DOWN' ? 27 : 34;
    const layoutOptions = { ...position, 'elk.portConstraints': 'FIXED_POS' };
    return {
      ...node,
      width,
      height,
      ports: portsOf(ends, own, isInner ? 'RIGHT' : hints.direction, width, height),
      layoutOptions,
    };
  };

  const contents = (parent: string): Pick<ElkNode, 'children' | 'edges'> => ({
    children: states.filter(({ path }) => parentOf(path) === parent).map(toNode),
    edges: edges.filter(({ from }) => parentOf(from) === parent).map(toEdge),
  });
  return { id: 'root', layoutOptions: { DOWN, RIGHT }[hints.direction], ...contents('') };
}

export async function layOut(machine: AnyStateMachine, hints = HINTS[machine.id] ?? NO_HINTS): Promise<Chart> {
  const { states, transitions } = decisionsOf(machine);
  const stubs = transitions.filter((transition) => isStub(hints, transition, transitions));
  const edges = new Map<string, Edge>();
  for (const { from, to = from } of transitions.filter((transition) => !stubs.includes(transition))) {
    const edge = { from, to, main: isMain(hints, from, to), points: [] };
    if (to !== from) edges.set(edgeId(edge), edge);
  }
  const root: ElkNode = await new ELK.default().layout(toElk(states, [...edges.values()], hints));

  const placed: PlacedState[] = [];
  const collect = (node: ElkNode, origin: Point): void => {
    const move = ({ x = 0, y = 0 }: Partial<Point>): Point => ({
      x: Math.round(origin.x + x),
      y: Math.round(origin.y + y),
    });
    for (const { id, sources: [source] = [], sections: [section] = [] } of node.edges ?? []) {
      const edge = edges.get(id);
      if (!edge || !section) throw new Error(`ELK did not route "${id}" in the ${machine.id} chart.`);
      edge.points = [section.startPoint, ...(section.bendPoints ?? []), section.endPoint].map(move);
      if (source?.split(/[#@]/).at(-1) === edge.to) edge.points.reverse();
    }
    for (const child of node.children ?? []) {
      const state = states.find(({ path }) => nodeId(path) === child.id) as State;
      placed.push({
        ...state,
        ...move(child),
        width: Math.round(child.width ?? 0),
        height: Math.round(child.height ?? 0),
        main: isMain(hints, state.path),
        stub: stubs.some(({ from }) => from === state.path),
      });
      collect(child, move(child));
    }
  };
  collect(root, { x: 0, y: 0 });

  const size = { width: Math.ceil(root.width ?? 0), height: Math.ceil(root.height ?? 0) };
  const chart = {
    id: machine.id,
    ...size,
    states: placed,
    edges: [...edges.values()],
    transitions,
    legend: hints.legend,
  };
  straighten(chart);
  placeLabels(chart);
  return chart;
}

export const layOutCharts = (): Promise<Chart[]> =>
  Promise.all([agentMachine, ownershipMachine, runMachine, toolMachine].map((machine) => layOut(machine)));
