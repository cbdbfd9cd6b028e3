import { agentMachine, runMachine, toolMachine } from 'loopchart/machines';
import { createMachine } from 'xstate';
import { describe, expect, test } from 'vitest';
import { HINTS } from '../../scripts/layout/hints.ts';
import { layOut } from '../../scripts/layout/index.ts';
import { overlap, segmentsOf } from '../../src/inspect/geometry.ts';

const pathsOf = (node) => Object.values(node.states).flatMap((child) => [child.path.join('.'), ...pathsOf(child)]);
const isInside = (inner, outer) => inner?.startsWith(`${outer}.`);
const touches = (point, state) => overlap({ ...point, width: 0, height: 0 }, state, 2);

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

  test('has hints that match the machine (scripts/layout/hints.ts)', () => {
    const placed = hints.layers.split(/\s+/).filter((word) => word.length > 1);
    expect(new Set(placed)).toEqual(new Set(Object.keys(machine.root.states)));
    const links = hints.main.flatMap((path) =>
      path.split(' ').flatMap((to, i, all) => (i ? `${all[i - 1]} ${to}` : [])),
    );
    expect(new Set(edges.filter(({ main }) => main).map(({ from, to }) => `${from} ${to}`))).toEqual(new Set(links));
  });

  test('has no state, label or edge on top of a state or a label', () => {
    const boxes = [...states, ...edges.flatMap(({ label }) => label ?? [])];
    const lines = edges.flatMap(({ from, to, points }) =>
      segmentsOf(points).map((line) => ({ ...line, path: from, to })),
    );
    const clashes = boxes.flatMap((box) =>
      [...boxes, ...lines].flatMap((other) =>
        box !== other && !isInside(other.path, box.path) && !isInside(box.path, other.path) && overlap(box, other, -1)
          ? [[box, other]]
          : [],
      ),
    );
    expect(clashes).toEqual([]);
  });

  test('fits a window of 1024 by 700 at no less than four fifths of its size', () => {
    expect(Math.min(712 / width, 460 / height)).toBeGreaterThanOrEqual(0.8);
  });
});

test('draws a state that the hints do not know', async () => {
  const machine = createMachine({
    initial: 'idle',
    states: { idle: { always: 'fresh' }, fresh: { on: { go: 'idle' } } },
  });
  const { states, edges } = await layOut(machine, HINTS.agent);
  expect(states).toMatchObject([{ path: 'idle', kind: 'transient' }, { path: 'fresh' }]);
  expect(edges).toHaveLength(2);
});
