// Lights one of the loop's charts for each moment.

import { fullLabel, isWithin, STUB_LENGTH, type Chart, type Edge, type Transition } from '../chart.ts';
import { overlap, placesBeside, textWidth, type Box } from '../geometry.ts';
import { ChartDrawing, keyOf, type Breakpoints } from './chart-drawing.ts';
import { div, html, idOf, set, showRows, span, svg } from './dom.ts';
import type { ActorLog, At, Visit } from './logs.ts';
import { isOver, stayOf, toneOfState, trailAt, visitAt, type Moment } from './moment.ts';

function drawTag(name: string, { x, y, width, height }: Box, text: string): SVGElement {
  return svg(
    'g',
    { class: `tag ${name}` },
    svg('rect', { x, y, width, height, rx: height / 2 }),
    svg('text', { x: x + width / 2, y: y + height / 2 }, text),
  );
}

const hasMoved = ({ step }: Visit): boolean => step?.from !== step?.to;

export class ChartView {
  readonly canvas: HTMLElement;
  readonly caption = div('caption');
  readonly #chart: Chart;
  readonly #drawing: ChartDrawing;
  readonly #tags = svg('g', {});

  constructor(chart: Chart, breakpoints: Breakpoints) {
    this.#chart = chart;
    this.#drawing = new ChartDrawing(chart, breakpoints);
    this.#drawing.picture.append(this.#tags);
    this.canvas = this.#drawing.canvas;
  }

  describe(path: string): string {
    return this.#chart.states.find((state) => state.path === path)?.description ?? '';
  }

  /** `siblings` are all the actors of this chart. Where several are in one state, it shows their number. */
  show(actor: ActorLog | undefined, moment: Moment, siblings: ActorLog[] = []): void {
    const visit = visitAt(actor, moment.at);
    const active = visit && !isOver(visit, moment.at) ? visit : undefined;
    const trail = actor ? trailAt(actor, moment.at) : [];
    const taken = trail.flatMap(({ step }) => (step ? this.#transitionOf(step) : []));
    const byStub = taken.filter((transition) => transition.to !== undefined && !this.#drawing.edgeOf(transition));
    const others = siblings.flatMap((sibling) => visitAt(sibling, moment.at) ?? []);

    for (const [{ path }, element] of this.#drawing.states) {
      const isHere = ({ state }: Visit): boolean =>
        path !== '' && state.split(',').some((inner) => isWithin(inner, path));
      const isCurrent = (active && isHere(active)) || others.some((other) => isHere(other) && !other.final);
      set(element, 'aria-current', isCurrent && 'true');
      set(element, 'data-lit', active && isHere(active) && toneOfState(active.state));
      set(element, 'data-passed', (trail.some(isHere) || taken.some(({ from }) => from === path)) && '');

      set(element, 'data-stub-taken', byStub.some(({ from }) => from === path) && '');
    }
    for (const [edge, element] of this.#drawing.edges)
      set(element, 'data-taken', taken.some((transition) => this.#drawing.edgeOf(transition) === edge) && '');

    this.#drawing.showBreakpoints();

    // Of steps too quick to see, the last that changed the state says most, unless the user has stepped to another.
    const chosen = !moment.following && visit?.at === moment.at;
    const { step } = (!chosen && trail.findLast(hasMoved)) || trail.at(-1) || {};
    // A stub says nothing of itself, so one that was taken is named too.
    const named = new Set([...(step ? [this.#transitionOf(step)] : []), ...byStub]);
    this.#showTags(active, [...named], others, moment);
    const stops = [trail[0]?.step?.from ?? '', ...trail.filter(hasMoved).map(({ state }) => state)];
    const path = stops.slice(-4).map(keyOf).join(' → ');
    showRows(this.caption, [
      step && { key: path, make: () => span('path', html('bdi', {}, path)) },
      step && { key: `${idOf(step)}`, make: () => span('cause', fullLabel(this.#transitionOf(step))) },
    ]);
  }

  // A trace from other charts than these can hold a transition that the layout lacks.
  #transitionOf({ from, event, guard, to }: At<'step'>): Transition {
    const known = this.#chart.transitions.find(
      (t) =>
        t.from === from &&
        t.event === event &&
        t.guard === guard &&
        (t.to === undefined || isWithin(to, t.to) || to.includes(',')),
    );
    return known ?? { from, event, index: 0, guard, to, otherwise: false };
  }

  #showTags(active: Visit | undefined, named: Transition[], others: Visit[], moment: Moment): void {
    const tags: [name: string, box: Box, text: string][] = [];
    for (const state of this.#chart.states) {
      const count = others.filter((other) => other.state === state.path).length;
      if (count > 1 || (count > 0 && others.length > 1 && state.path !== active?.state)) {
        const width = Math.max(16, textWidth(`${count}`, 10) + 8);
        tags.push(['count', { x: state.x - 7, y: state.y - 7, width, height: 16 }, `${count}`]);
      }
      if (!active || active.final || state.path !== active.state.split('.')[0]) continue;
      // Seen from the past, a rest that still goes on would only tell how long ago the run ended.
      if (!moment.following && active.left.t === undefined && active.state === 'idle') continue;
      const text = stayOf(active, moment);
      if (!text) continue;
      const width = text.length * 6 + 11;
      tags.push(['time', { x: state.x + state.width - width + 14, y: state.y - 10, width, height: 15 }, text]);
    }
    const renamed = new Set<Edge | undefined>();
    for (const transition of named) {
      const label = this.#labelFor(
        transition,
        tags.map(([, box]) => box),
      );
      if (!label) continue;
      tags.push(['taken', label, label.text]);
      renamed.add(this.#drawing.edgeOf(transition));
    }
    for (const [edge, element] of this.#drawing.edges) {
      const covered = tags.some(([, box]) => edge.label && overlap(box, edge.label));
      set(element, 'data-covered', (covered || renamed.has(edge)) && '');
    }
    showRows(
      this.#tags,
      tags.map((tag) => ({ key: JSON.stringify(tag), make: () => drawTag(...tag) })),
    );
  }

  /** Beside the edge, or else beside the state that was left, at the first place that hides no state. */
  #labelFor(transition: Transition, obstacles: Box[]): (Box & { text: string }) | undefined {
    const { states, width: right } = this.#chart;
    const source = states.find(({ path }) => path === transition.from);
    const edge = this.#drawing.edgeOf(transition);
    if (!source) return undefined;
    const words = transition.guard ? `[${transition.guard}]` : fullLabel(transition);
    const text = edge || transition.to === undefined ? words : `${words} → ${keyOf(transition.to)}`;
    const size = { width: textWidth(text, 10.5) + 14, height: 17 };
    const y = source.y + source.height / 2 - size.height / 2;
    const places = [
      ...placesBeside(edge?.points ?? [], size.width, size.height),
      { x: source.x + source.width + STUB_LENGTH + 3, y, ...size },
      { x: source.x - size.width - 12, y, ...size },
      { x: source.x + source.width / 2 + 10, y: source.y + source.height + 4, ...size },
      { x: source.x + source.width / 2 - 10 - size.width, y: source.y + source.height + 4, ...size },
    ];
    const taken = [...obstacles, ...states.filter(({ path }) => !transition.from.startsWith(`${path}.`))];
    const place = places.find((box) => box.x >= 0 && box.x + box.width <= right && !taken.some((o) => overlap(box, o)));
    return place && { ...place, text };
  }
}
