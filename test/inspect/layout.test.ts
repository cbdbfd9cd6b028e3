import fc from 'fast-check';
import { agentMachine, runMachine, toolMachine } from 'loopchart/machines';
import { createMachine } from 'xstate';
import { describe, expect, test } from 'vitest';
import { HINTS } from '../../scripts/layout/hints.ts';
import { layOut } from '../../scripts/layout/index.ts';
import { parentOf } from '../../src/inspect/chart.ts';
import { overlap, segmentsOf } from '../../src/inspect/geometry.ts';
import { graphOf } from '../../src/inspect/graph.ts';
import { layOutWorkflow } from '../../src/inspect/layout/index.ts';
import { widened } from '../support/widen.ts';

const pathsOf = (node) => Object.values(node.states).flatMap((child) => [child.path.join('.'), ...pathsOf(child)]);
const isInside = (inner, outer) => inner?.startsWith(`${outer}.`);
const touches = (point, state) => overlap({ ...point, width: 0, height: 0 }, state, 2);

/** A state may hold other states, the edges of those, and labels. Nothing else may lie on a state or on a label. */
function clashesIn({ states, edges }) {
  const labels = edges.flatMap(({ from, to, label }) => (label ? { ...label, paths: [from, to] } : []));
  const lines = edges.flatMap(({ from, to, points }) =>
    segmentsOf(points).map((line) => ({ ...line, paths: [from, to] })),
  );
  const boxes = [...states.map((state) => ({ ...state, paths: [state.path] })), ...labels];
  const holds = (outer, inner) => inner.paths.some((path) => isInside(path, outer.path));
  return boxes.flatMap((box) =>
    [...boxes, ...lines]
      .filter((other) => box !== other && !holds(box, other) && !holds(other, box) && overlap(box, other, -1))
      .map((other) => [box, other]),
  );
}

describe.each([agentMachine, runMachine, toolMachine])('the $id chart', async (machine) => {
  const hints = HINTS[machine.id];
  const { states, edges, transitions, width, height } = await layOut(machine, hints);
  const state = (path) => states.find((one) => one.path === path);

  test('has every state, and an edge or a stub for every way out of one', () => {
    expect(states.flatMap(({ path }) => path || [])).toEqual(pathsOf(machine.root));
    const undrawn = transitions.filter(
      ({ from, to = from }) => to !== from && !state(from).stub && !edges.some((e) => e.from === from && e.to === to),
    );
    expect(undrawn).toEqual([]);
    for (const { from, to, points } of edges)
      expect([from, to, touches(points[0], state(from)), touches(points.at(-1), state(to))]).toEqual([
        from,
        to,
        true,
        true,
      ]);
  });

  test('has no hint for a state that is gone (scripts/layout/hints.ts)', () => {
    const named = [hints.layers, ...hints.main]
      .flatMap((words) => words.split(/\s+/))
      .filter((word) => word.length > 1);
    expect(Object.keys(machine.root.states)).toEqual(expect.arrayContaining([...new Set(named)]));
  });

  test('has no state, label or edge on top of a state or a label', () => {
    expect(clashesIn({ states, edges })).toEqual([]);
  });

  test('fits a window of 1024 by 700 at no less than two thirds of its size', () => {
    expect(Math.min(712 / width, 460 / height)).toBeGreaterThanOrEqual(2 / 3);
  });
});

test.each(['retrying', 'admitting', 'output-check', 'aborting'])(
  'draws the run chart no higher, and with nothing on top of another, when %s has no hint',
  async (key) => {
    const hinted = await layOut(runMachine);
    const chart = await layOut(runMachine, { ...HINTS.run, layers: HINTS.run.layers.replace(key, '.') });
    expect(chart.states).toHaveLength(hinted.states.length);
    expect(clashesIn(chart)).toEqual([]);
    expect(chart.height).toBeLessThan(hinted.height * 1.15);
  },
);

test('draws a chart that has no hints at all', async () => {
  const machine = createMachine({
    initial: 'idle',
    states: { idle: { always: 'fresh' }, fresh: { on: { go: 'idle' } } },
  });
  const { states, edges } = await layOut(machine);
  expect(states).toMatchObject([{ path: 'idle', kind: 'transient' }, { path: 'fresh' }]);
  expect(edges).toHaveLength(2);
});

/** A machine of nested, parallel, final and history states, with transitions between any two of them. */
function machineFrom(shapes, links) {
  const nodes = [{ id: 'n0', on: {}, states: {} }];
  for (const [index, { parent, type }] of shapes.entries()) {
    const hosts = nodes.filter((node) => node.type !== 'final' && node.type !== 'history');
    const host = hosts[parent % hosts.length];
    const key = `state${'.x'.repeat(index % 4)}${index}`;
    const isFirst = Object.keys(host.states).length === 0;
    const node = { id: `n${index + 1}`, on: {}, states: {}, type: isFirst && type === 'history' ? undefined : type };
    if (isFirst && host.type !== 'parallel') host.initial = key;
    host.states[key] = node;
    nodes.push(node);
  }
  for (const [index, [from, to]] of links.entries())
    nodes[from % nodes.length].on[`call.tool${index}`] = { target: `#n${to % nodes.length}`, guard: () => true };
  return createMachine(nodes[0]);
}

describe('a workflow', () => {
  test('of any shape has every state inside its parent, every edge between its ends, and nothing covered', () => {
    const type = fc.constantFrom(undefined, undefined, undefined, 'parallel', 'final', 'history');
    const shapes = fc.array(fc.record({ parent: fc.nat(4), type }), { maxLength: 14, size: 'max' });
    const links = fc.array(fc.tuple(fc.nat(20), fc.nat(20)), { maxLength: 20, size: 'max' });
    const laysOut = (...parts) => {
      const graph = graphOf(machineFrom(...parts));
      const chart = layOutWorkflow(graph);
      const state = (path) => chart.states.find((one) => one.path === path);
      expect(new Set(chart.states.flatMap(({ path }) => path || []))).toEqual(
        new Set(graph.states.flatMap(({ path }) => path || [])),
      );
      for (const one of chart.states) {
        const outer = (parentOf(one.path) && state(parentOf(one.path))) || { x: 0, y: 0, ...chart };
        expect(one.x >= outer.x && one.x + one.width <= outer.x + outer.width).toBe(true);
        expect(one.y >= outer.y && one.y + one.height <= outer.y + outer.height).toBe(true);
      }
      for (const { from, to } of graph.transitions.filter((one) => one.to !== one.from)) {
        const { points, label } = chart.edges.find((edge) => edge.from === from && edge.to === to);
        expect([touches(points[0], state(from)), touches(points.at(-1), state(to))]).toEqual([true, true]);
        expect(segmentsOf(points).filter(({ width, height }) => width > 0 && height > 0)).toEqual([]);
        expect(label.text).toMatch(/^call\.tool/);
      }
      expect(clashesIn(chart)).toEqual([]);
    };
    fc.assert(fc.property(shapes, links, laysOut), { seed: 7, numRuns: widened(20) });
  });

  test('lists in a state its tools and the events that it takes without leaving', () => {
    const on = { 'call.refund': { guard: 'withinCap' }, 'call.delete': {} };
    const machine = createMachine({
      initial: 'resolve',
      states: { resolve: { meta: { tools: ['look', 'ask'] }, on } },
    });
    const [resolve] = layOutWorkflow(graphOf(machine)).states;
    expect(resolve.head.lines.map(({ text }) => text)).toEqual([
      'offers look, ask',
      'call.refund [withinCap]',
      'call.delete: never',
    ]);
  });
});
