// Puts each edge's label beside it, where it touches nothing. ELK would give labels rows of their own, which doubles
// the height of the run chart.

import { shortLabel, STUB_LENGTH, type Chart } from '../../src/inspect/chart.ts';
import { overlap, placesBeside, segmentsOf, textWidth, type Box } from '../../src/inspect/geometry.ts';

export function placeLabels({ states, edges, transitions, width, height }: Chart): void {
  const taken: Box[] = states.map((state) => ({ ...state, width: state.width + (state.stub ? STUB_LENGTH : 0) }));
  for (const edge of edges.toSorted((a, b) => Number(b.main) - Number(a.main))) {
    const choices = transitions.filter(({ from, to }) => from === edge.from && to === edge.to);
    const named = choices.find(({ guard }) => !guard) ?? choices.at(-1);
    if (!named || edge.from.includes('.')) continue;
    const text = shortLabel(named) + (choices.length > 1 ? ` +${choices.length - 1}` : '');
    const own = segmentsOf(edge.points);
    const others = edges.filter((other) => other !== edge).flatMap(({ points }) => segmentsOf(points));
    // Further from other edges than from its own, so that it is clear whose label it is.
    const isFree = (box: Box): boolean =>
      box.x >= 0 &&
      box.y >= 0 &&
      box.x + box.width <= width &&
      box.y + box.height <= height &&
      !own.some((line) => overlap(box, line, 1)) &&
      !taken.some((other) => overlap(box, other, 2)) &&
      !others.some((line) => overlap(box, line, line.width > 0 ? 3 : 7));
    const place = [...placesBeside(edge.points, textWidth(text, 10.5), 12)].find(isFree);
    if (!place) continue;
    edge.label = { ...place, text };
    taken.push(place);
  }
}
