// The timeline of the run that is shown, and the buttons that move through time.

import { barsOf, type Bar } from './bars.ts';
import { button, div, html, icon, idOf, set, setText, showRows, span, type Row } from './dom.ts';
import { clip, dateOf, duration } from './format.ts';
import type { CallLog } from './logs.ts';
import { countAt, countUpTo, turnAt } from './moment.ts';
import type { Controls, View } from './view.ts';

const LANES = ['state', 'model', 'tools'] as const;

/** 1, 2 or 5 times a power of ten, and at least `least`. */
function roundUp(least: number, steps = [1, 2, 5, 10]): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * (steps.find((step) => step * power >= least) ?? 10);
}

const tickLabel = (ms: number, step: number): string =>
  step < 100 && ms < 1000 ? `${+ms.toFixed(3)} ms` : `${+(ms / 1000).toFixed(6)} s`;

export class TimelinePanel {
  readonly element: HTMLElement;
  readonly #controls: Controls;
  readonly #lanes = { state: div('lane state'), model: div('lane model'), tools: div('lane tools') };
  readonly #ticks = div('ticks');
  readonly #playhead = div('playhead');
  readonly #track = div('track', this.#ticks, ...Object.values(this.#lanes), this.#playhead);
  readonly #position = span('position');
  readonly #live: HTMLElement;
  readonly #liveLabel = span('');
  readonly #calls = new WeakMap<Element, CallLog | undefined>();
  #view: View | undefined;
  #window = { from: 0, length: 1 };
  /** The window was set by the user. */
  #zoomed = false;
  #drawn = '';

  constructor(controls: Controls) {
    this.#controls = controls;
    const tool = (label: string, path: string, action: () => void): HTMLElement =>
      button({ class: 'square', title: label, 'aria-label': label }, action, icon(path));
    this.#live = button({ class: 'live' }, () => controls.seek(), this.#liveLabel, html('kbd', {}, 'L'));
    const keys = (names: string, what: string): HTMLElement => span('', html('kbd', {}, names), what);
    const bar = div(
      'bar',
      tool('Previous run ( [ )', 'M4 3.5v9M12 4 7.5 8l4.5 4', () => controls.step(-1, 'run')),
      tool('Step back (←)', 'M10 4 5.5 8l4.5 4', () => controls.step(-1, 'transition')),
      tool('Step forward (→)', 'm6 4 4.5 4L6 12', () => controls.step(1, 'transition')),
      tool('Next run ( ] )', 'M12 3.5v9M4 4l4.5 4L4 12', () => controls.step(1, 'run')),
      this.#position,
      span('keys', keys('← →', 'step'), keys('⇧ ← →', 'turn')),
      tool('Zoom out (-)', 'M4 8h8', () => this.zoom(2)),
      tool('Zoom in (+)', 'M4 8h8M8 4v8', () => this.zoom(0.5)),
      tool('Fit the run (0)', 'M2.5 4v8M13.5 4v8M5 8h6', () => this.fit()),
      this.#live,
    );
    const names = div('lane-names', ...LANES.map((lane) => span(lane, lane)));
    this.element = html('section', { class: 'timeline', 'aria-label': 'Timeline' }, bar, names, this.#track);
    this.#track.addEventListener('pointerdown', (event) => {
      this.#track.setPointerCapture(event.pointerId);
      this.#scrub(event);
      const tool = this.#calls.get((event.target as Element).closest('[data-bar]') ?? this.#track)?.actor;
      if (tool && this.#view) controls.select(this.#view.agent, tool);
    });
    this.#track.addEventListener('pointermove', (event) => event.buttons === 1 && this.#scrub(event));
    this.#track.addEventListener('wheel', (event) => this.#wheel(event), { passive: false });
  }

  zoom(factor: number, around = this.#view?.t ?? 0): void {
    const { from, length } = this.#window;
    const next = Math.min(Math.max(length * factor, 0.1), Math.max(length, (this.#view?.now ?? 0) * 2));
    this.#window = { from: around - ((around - from) * next) / length, length: next };
    this.#zoomed = true;
    this.#controls.redraw();
  }

  fit(): void {
    this.#zoomed = false;
    this.#controls.redraw();
  }

  show(view: View): void {
    const { agent, at, t, now, session, following } = view;
    const run = view.run ?? agent.runs[0];
    const isLive = session.header.now !== undefined && !agent.isStored;
    const start = run?.visits[0]?.t ?? 0;
    const last = run?.visits.at(-1);
    const end = !last ? start : last.final ? last.t : now;
    if (agent !== this.#view?.agent) this.#zoomed = false;
    // A run that still grows gets room in steps, so that its bars hold still.
    const whole = Math.max(end - start, 0.1);
    const length =
      !run || (end === now && isLive) ? roundUp(Math.max(whole, 2000), [1, 1.5, 2, 3, 4, 6, 8, 10]) : whole;
    const head = following ? end : t;
    if (!this.#zoomed) this.#window = { from: start, length };
    else if (t !== this.#view?.t && (this.#share(head) < 0 || this.#share(head) > 1))
      this.#window.from = head - this.#window.length / 2;
    this.#view = view;

    const width = this.#track.clientWidth;
    const grown = Math.round(Math.min(this.#share(end), 1) * width);
    const drawn = [idOf(agent), session.entries.length, this.#window.from, this.#window.length, width, grown].join();
    if (drawn !== this.#drawn) this.#draw(view, start, width);
    this.#drawn = drawn;
    this.#playhead.style.left = `${Math.min(Math.max(this.#share(head), 0), 1) * 100}%`;
    set(this.element, 'data-following', following && '');

    const turns = run ? turnAt(run, at) : 0;
    const place = [
      `Run ${countAt(agent.runs, at)} of ${agent.runs.length}`,
      turns && `turn ${turns}`,
      duration(Math.min(head, end) - start),
      view.storedAt !== undefined && dateOf(view.storedAt + head),
    ];
    setText(this.#position, view.run ? place.filter(Boolean).join(' · ') : 'No run yet');
    setText(this.#liveLabel, isLive ? 'Live' : 'End');
    set(this.#live, 'aria-pressed', String(following));
  }

  #share(t: number): number {
    return (t - this.#window.from) / this.#window.length;
  }

  #timeAt({ clientX }: MouseEvent): number {
    const { left, width } = this.#track.getBoundingClientRect();
    return this.#window.from + Math.min(Math.max((clientX - left) / width, 0), 1) * this.#window.length;
  }

  #scrub(event: PointerEvent): void {
    if (!this.#view) return;
    const t = Math.min(this.#timeAt(event), this.#view.now);
    const { timeline } = this.#view.agent;
    this.#controls.seek(timeline[countUpTo(timeline, t, (entry) => entry.t) - 1]?.at ?? -1, t);
  }

  #wheel(event: WheelEvent): void {
    event.preventDefault();
    this.#window.from += (event.deltaX / this.#track.clientWidth) * this.#window.length;
    this.zoom(Math.exp(event.deltaY / 400), this.#timeAt(event));
  }

  #draw({ agent, now }: View, origin: number, width: number): void {
    const { from, length } = this.#window;
    const x = (t: number): number => Math.round(Math.min(Math.max(this.#share(t), 0), 1) * width);
    const bars = barsOf(agent, from, from + length);

    const rows: Record<Bar['lane'], Row[]> = { state: [], model: [], tools: [] };
    // Of the slivers that fall on one spot only the first is drawn, so the work follows the width and not the run.
    const painted = new Set<string>();
    for (const { lane, row, rows: rowCount = 1, kind, tone, label, start, end, call } of bars) {
      const left = x(start);
      const right = x(end ?? now);
      const spot = `${kind} ${tone} ${row} ${left >> 2}`;
      if (right - left < 3 && (kind === 'state' || kind === 'pending' || painted.has(spot))) continue;
      painted.add(spot);
      const title = [
        clip(kind === 'tool' && call ? call.name : label, 200),
        end !== undefined && end > start && duration(end - start),
      ]
        .filter(Boolean)
        .join(' · ');
      const make = (): HTMLElement => {
        const element = html(
          'div',
          { 'data-bar': kind, 'data-tone': tone, 'data-thin': rowCount > 4 ? '' : undefined, title },
          right - left > 38 && rowCount <= 4 && span('', clip(label, 80)),
        );
        element.style.cssText = `left:${left}px;width:${Math.max(right - left - 1, 2)}px;--row:${row};--rows:${rowCount}`;
        this.#calls.set(element, call);
        return element;
      };
      rows[lane].push({ key: `${spot} ${left} ${right} ${title} ${idOf(call)}`, make });
    }
    for (const lane of LANES) showRows(this.#lanes[lane], rows[lane]);

    const step = roundUp((length * 80) / Math.max(width, 80));
    const first = Math.ceil((from - origin) / step);
    const ticks = Array.from({ length: Math.ceil(length / step) }, (_, index) => (first + index) * step);
    showRows(
      this.#ticks,
      ticks
        .filter((tick) => x(origin + tick) < width - 40)
        .map((tick) => ({
          key: `${tick} ${step} ${x(origin + tick)}`,
          make: () => {
            const element = span('', tickLabel(tick, step));
            element.style.left = `${x(origin + tick)}px`;
            return element;
          },
        })),
    );
  }
}
