// Draws one chart once, then lights it for each moment.

import { fullLabel, STUB_LENGTH, type Chart, type Edge, type PlacedState, type Transition } from '../chart.ts';
import { overlap, placesBeside, textWidth, type Box, type Point } from '../geometry.ts';
import { div, html, idOf, set, showRows, span, svg } from './dom.ts';

import { isOver, stayOf, toneOfState, trailAt, visitAt, type Moment } from './moment.ts';
import type { ActorLog, At, Visit } from './session.ts';

const CORNER = 7;
const ARROW = 6;

function towards(from: Point, to: Point, distance: number): Point {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const share = Math.min(distance / length, 0.5);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function drawEdge({ points, main, from, to, label }: Edge): SVGElement {
  const [last, tip] = points.slice(-2) as [Point, Point];
  const [dx, dy] = [Math.sign(tip.x - last.x) * ARROW, Math.sign(tip.y - last.y) * ARROW];
  const line = points.map((point, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before) return `M${point.x} ${point.y}`;
    if (!after) return `L${point.x - dx / 2} ${point.y - dy / 2}`;
    const [a, b] = [towards(point, before, CORNER), towards(point, after, CORNER)];
    return `L${a.x} ${a.y}Q${point.x} ${point.y} ${b.x} ${b.y}`;
  });
  return svg(
    'g',
    { class: main ? 'edge main' : 'edge', 'data-edge': `${from} ${to}` },
    svg('path', { class: 'line', d: line.join('') }),
    svg('path', { class: 'head', d: `M${tip.x} ${tip.y}l${-dx - dy / 2} ${-dy - dx / 2}l${dy} ${dx}z` }),
    label && svg('text', { x: label.x + label.width / 2, y: label.y + label.height / 2 }, label.text),
  );
}

function drawState(state: PlacedState, edges: Edge[]): SVGElement {
  const { x, y, width, height, kind, path, label } = state;
  const inset = (by: number, name: string): SVGElement =>
    svg('rect', { class: name, x: by, y: by, width: width - 2 * by, height: height - 2 * by, rx: 7 - by });
  const isLeftFree = !edges.some(({ points }) =>
    points.some((point) => point.x === x && Math.abs(point.y - y - height / 2) < 8),
  );
  const initial = isLeftFree ? `M-9 ${height / 2 - 3.5}l6 3.5l-6 3.5z` : `M${width / 2 - 3.5} -9l3.5 6l3.5 -6z`;
  const classes = ['state', kind, state.main && 'main', path.includes('.') && 'inner'].filter(Boolean).join(' ');
  return svg(
    'g',
    { class: classes, transform: `translate(${x} ${y})`, 'data-state': path ? label : undefined, tabindex: 0 },
    inset(-3.5, 'halo'),
    inset(0, 'box'),
    kind === 'final' && inset(2.5, 'ring'),
    state.initial && svg('path', { class: 'initial', d: initial }),
    state.stub && svg('path', { class: 'stub', d: `M${width} ${height / 2}h6a3 3 0 1 0 6 0a3 3 0 1 0 -6 0` }),
    svg('text', { x: width / 2, y: kind === 'compound' ? 14 : height / 2 }, label),
  );
}

function drawTag(name: string, { x, y, width, height }: Box, text: string): SVGElement {
  return svg(
    'g',
    { class: `tag ${name}` },
    svg('rect', { x, y, width, height, rx: height / 2 }),
    svg('text', { x: x + width / 2, y: y + height / 2 }, text),
  );
}

const keyOf = (path: string): string => path.split('.').at(-1) || 'any state';
const hasMoved = ({ step }: Visit): boolean => step?.from !== step?.to;
const isWithin = (path: string, outer: string): boolean => path === outer || path.startsWith(`${outer}.`);

export class ChartView {
  readonly body: HTMLElement;
  readonly caption = div('caption');
  readonly #chart: Chart;
  readonly #states: Map<PlacedState, SVGElement>;
  readonly #edges: Map<Edge, SVGElement>;
  readonly #tags = svg('g', {});
  readonly #tip = html('div', { class: 'tip', role: 'tooltip', hidden: '' });

  constructor(chart: Chart) {
    const { width, height, states, edges, legend } = chart;
    this.#chart = chart;
    this.#states = new Map(states.map((state) => [state, drawState(state, edges)]));
    this.#edges = new Map(edges.map((edge) => [edge, drawEdge(edge)]));
    const layers = [...this.#states.values(), ...this.#edges.values(), this.#tags];
    const picture = svg('svg', { class: 'chart', viewBox: `0 0 ${width} ${height}` }, ...layers);
    picture.style.maxWidth = `${width * 1.3}px`;
    this.body = div('canvas', picture, legend && div('legend', span('stub-mark'), legend), this.#tip);
    for (const [state, element] of this.#states) {
      for (const type of ['pointerenter', 'focus']) element.addEventListener(type, () => this.#explain(state, element));
      for (const type of ['pointerleave', 'blur']) element.addEventListener(type, () => set(this.#tip, 'hidden', ''));
    }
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
    const byStub = taken.filter((transition) => transition.to !== undefined && !this.#edgeOf(transition));
    const others = siblings.flatMap((sibling) => visitAt(sibling, moment.at) ?? []);

    for (const [{ path }, element] of this.#states) {
      const isHere = ({ state }: Visit): boolean => isWithin(state, path);
      const isCurrent = (active && isHere(active)) || others.some((other) => isHere(other) && !other.final);
      set(element, 'aria-current', isCurrent && 'true');
      set(element, 'data-lit', active && isHere(active) && toneOfState(active.state));
      set(element, 'data-passed', (trail.some(isHere) || taken.some(({ from }) => from === path)) && '');

      set(element, 'data-stub-taken', byStub.some(({ from }) => from === path) && '');
    }
    for (const [edge, element] of this.#edges)
      set(element, 'data-taken', taken.some((transition) => this.#edgeOf(transition) === edge) && '');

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
    const known = this.#chart.transitions.find((t) => t.from === from && t.event === event && t.guard === guard);
    return known ?? { from, event, guard, to, otherwise: false };
  }

  #edgeOf({ from, to }: Transition): Edge | undefined {
    return this.#chart.edges.find((edge) => edge.from === from && edge.to === to);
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
      const text = stayOf(active, moment);
      const width = text.length * 5.6 + 10;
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
      renamed.add(this.#edgeOf(transition));
    }
    for (const [edge, element] of this.#edges) {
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
    const edge = this.#edgeOf(transition);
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

  #explain({ path, label, description }: PlacedState, element: SVGElement): void {
    const tip = this.#tip;
    const exits = this.#chart.transitions
      .filter(({ from }) => from === path)
      .flatMap((exit) => [span('cause', fullLabel(exit)), span('', exit.to ? `→ ${keyOf(exit.to)}` : 'stays')]);
    tip.replaceChildren(html('b', {}, label), html('p', {}, description), div('exits', ...exits));
    set(tip, 'hidden', undefined);
    const { left, top, bottom } = element.getBoundingClientRect();
    const fitsBelow = bottom + tip.offsetHeight + 16 < innerHeight;
    tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${fitsBelow ? bottom + 8 : top - tip.offsetHeight - 8}px`;
  }
}
