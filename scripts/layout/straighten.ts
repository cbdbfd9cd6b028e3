// ELK does not count bends, so an edge that skips layers may jog twice where once would do.

import { STUB_LENGTH, type Chart } from '../../src/inspect/chart.ts';
import { overlap, segmentsOf, type Point } from '../../src/inspect/geometry.ts';

export function straighten({ states, edges }: Chart): void {
  for (const edge of edges) {
    if (edge.points.length !== 6) continue;
    const [start, a, , , b, end] = edge.points as [Point, Point, Point, Point, Point, Point];
    if (start.x !== a.x) continue;
    const obstacles = [
      ...states
        .filter(({ path }) => path !== edge.from && path !== edge.to)
        .map((state) => ({ ...state, width: state.width + STUB_LENGTH })),
      ...edges.filter((other) => other !== edge).flatMap(({ points }) => segmentsOf(points)),
    ];
    const routes = [
      [start, { x: start.x, y: b.y }, b, end],
      [start, a, { x: end.x, y: a.y }, end],
    ];
    const isFree = (route: Point[]): boolean =>
      !segmentsOf(route).some((line) => obstacles.some((obstacle) => overlap(line, obstacle, 4)));
    edge.points = routes.find(isFree) ?? edge.points;
  }
}
