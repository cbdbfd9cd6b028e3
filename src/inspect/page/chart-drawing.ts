// Draws a chart once. Its views then light the states and edges.

import { fullLabel, LINE_HEIGHT, TITLE_HEIGHT } from '../chart.ts';
import type { Chart, Edge, PlacedState, Transition } from '../chart.ts';
import type { Point } from '../geometry.ts';
import { shortened } from '../layout/words.ts';
import { div, html, set, span, svg, type Child } from './dom.ts';

const CORNER = 7;
const ARROW = 6;

export const keyOf = (path: string): string => path.split('.').at(-1) || 'any state';

function towards(from: Point, to: Point, distance: number): Point {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const share = Math.min(distance / length, 0.5);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function drawEdge({ points, main, from, to, label }: Edge): SVGElement {
  const [last, tip] = points.slice(-2) as [Point, Point];
  const dx = Math.sign(tip.x - last.x) * ARROW;
  const dy = Math.sign(tip.y - last.y) * ARROW;
  const line = points.map((point, index) => {
    const before = points[index - 1];
    const after = points[index + 1];
    if (!before) return `M${point.x} ${point.y}`;
    if (!after) return `L${point.x - dx / 2} ${point.y - dy / 2}`;
    const a = towards(point, before, CORNER);
    const b = towards(point, after, CORNER);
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

const holdsStates = ({ kind }: PlacedState): boolean => kind === 'compound' || kind === 'parallel';

function drawWords(state: PlacedState): Child[] {
  const { head, width, height, label, kind } = state;
  if (!head) return [svg('text', { x: width / 2, y: holdsStates(state) ? 14 : height / 2 }, label)];
  const name = shortened(label) + (kind === 'history' ? ' ↺' : '');
  const isCentred = head.lines.length === 0 && !holdsStates(state);
  const left = head.x + (holdsStates(state) ? 0 : 11);
  const lines = head.lines.map(({ text, event }, index) => {
    const y = head.y + TITLE_HEIGHT + (index + 0.5) * LINE_HEIGHT - 2;
    return svg('text', { class: 'rule start', 'data-event': event, x: left, y }, text);
  });
  const title = { class: isCentred ? '' : 'start', x: isCentred ? width / 2 : left, y: head.y + TITLE_HEIGHT / 2 };
  return [svg('text', title, name), ...lines];
}

function drawState(state: PlacedState, edges: Edge[]): SVGElement {
  const { x, y, width, height, kind, path, label, head } = state;
  const inset = (by: number, name: string): SVGElement =>
    svg('rect', { class: name, x: by, y: by, width: width - 2 * by, height: height - 2 * by, rx: 7 - by });
  const middle = head ? TITLE_HEIGHT / 2 : height / 2;
  const isLeftFree = !edges.some(({ points }) =>
    points.some((point) => point.x === x && Math.abs(point.y - y - middle) < 8),
  );
  const initial = isLeftFree ? `M-9 ${middle - 3.5}l6 3.5l-6 3.5z` : `M${width / 2 - 3.5} -9l3.5 6l3.5 -6z`;
  const isInner = !head && path.includes('.');
  const classes = ['state', kind, holdsStates(state) && 'holder', state.region && 'region', state.main && 'main'];
  const attributes = { transform: `translate(${x} ${y})`, 'data-state': path ? label : undefined, tabindex: 0 };
  return svg(
    'g',
    { class: [...classes, isInner && 'inner'].filter(Boolean).join(' '), ...attributes },
    inset(-3.5, 'halo'),
    inset(0, 'box'),
    kind === 'final' && inset(2.5, 'ring'),
    state.initial && svg('path', { class: 'initial', d: initial }),
    state.stub && svg('path', { class: 'stub', d: `M${width} ${height / 2}h6a3 3 0 1 0 6 0a3 3 0 1 0 -6 0` }),
    ...drawWords(state),
    svg('circle', { class: 'breakpoint', cx: 1, cy: height - 1, r: 5 }),
  );
}

function drawExit(exit: Transition): HTMLElement[] {
  const { to, forbids, description } = exit;
  const effect = to === undefined ? (forbids ? 'never' : 'stays') : `→ ${keyOf(to)}`;
  return [span('cause', fullLabel(exit)), span('', effect, description && span('why', description))];
}

/** What the page lets a user do with a state. */
export interface Breakpoints {
  has(breakpoint: string): boolean;
  toggle(breakpoint: string): void;
}

export class ChartDrawing {
  readonly chart: Chart;
  readonly picture: SVGElement;
  readonly canvas: HTMLElement;
  readonly states: Map<PlacedState, SVGElement>;
  readonly edges: Map<Edge, SVGElement>;
  readonly #tip = html('div', { class: 'tip', role: 'tooltip', hidden: '' });
  readonly #breakpoints: Breakpoints;

  constructor(chart: Chart, breakpoints: Breakpoints) {
    const { width, height, states, edges, legend } = chart;
    this.chart = chart;
    this.#breakpoints = breakpoints;
    this.states = new Map(states.map((state) => [state, drawState(state, edges)]));
    this.edges = new Map(edges.map((edge) => [edge, drawEdge(edge)]));
    const layers = [...this.states.values(), ...this.edges.values()];
    this.picture = svg('svg', { class: 'chart', viewBox: `0 0 ${width} ${height}` }, ...layers);
    this.picture.style.setProperty('--width', `${width}px`);
    this.picture.style.setProperty('--height', `${height}px`);
    this.canvas = div('canvas', this.picture, legend && div('legend', span('stub-mark'), legend), this.#tip);
    for (const [state, element] of this.states) {
      for (const type of ['pointerenter', 'focus']) element.addEventListener(type, () => this.#explain(state, element));
      for (const type of ['pointerleave', 'blur']) element.addEventListener(type, () => set(this.#tip, 'hidden', ''));
      if (state.path === '') continue;
      const toggle = (): void => breakpoints.toggle(this.#breakpointOf(state));
      element.addEventListener('click', toggle);
      element.addEventListener('keydown', ({ key }) => key === 'Enter' && toggle());
    }
  }

  edgeOf({ from, to }: Transition): Edge | undefined {
    return this.chart.edges.find((edge) => edge.from === from && edge.to === to);
  }

  showBreakpoints(): void {
    for (const [state, element] of this.states)
      set(element, 'data-breakpoint', this.#breakpoints.has(this.#breakpointOf(state)) && '');
  }

  #breakpointOf({ path }: PlacedState): string {
    return `state ${this.chart.id} ${path}`;
  }

  #explain({ path, label, description, tools }: PlacedState, element: SVGElement): void {
    const tip = this.#tip;
    const exits = this.chart.transitions.filter(({ from }) => from === path).flatMap(drawExit);
    const about = [description, tools && `Offers ${tools.join(', ')}.`].filter(Boolean).join(' ');
    tip.replaceChildren(html('b', {}, label), html('p', {}, about), div('exits', ...exits));
    set(tip, 'hidden', undefined);
    const { left, top, bottom } = element.getBoundingClientRect();
    const fitsBelow = bottom + tip.offsetHeight + 16 < innerHeight;
    tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${Math.max(8, fitsBelow ? bottom + 8 : top - tip.offsetHeight - 8)}px`;
  }
}
