// The page: puts the panels together, and draws them when the trace or the cursor has moved.

import type { Chart } from '../chart.ts';
import { ActorsPanel } from './actors-panel.ts';
import { ChartsPanel } from './charts-panel.ts';
import { ConversationPanel } from './conversation-panel.ts';
import { Cursor } from './cursor.ts';
import { DebuggerBar } from './debugger-bar.ts';
import { html, set } from './dom.ts';
import { headlineOf, type Headline } from './headline.ts';
import { LibraryPanel } from './library-panel.ts';
import { RequestPanel } from './request-panel.ts';
import { Source } from './source.ts';
import { StoryPanel } from './story.ts';
import { TimelinePanel } from './timeline-panel.ts';
import { TopBar } from './top-bar.ts';
import type { View } from './view.ts';

/** Put in by scripts/page.ts. */
declare const CHARTS: Chart[];

const CLOCK_MS = 100;
/** The longest that a pressed mouse button holds the page still. */
const PRESS_MS = 700;

let frame = 0;
let stillUntil = 0;
let view: View | undefined;

function redraw(): void {
  frame ||= requestAnimationFrame(draw);
}

const source = new Source(redraw, (problem) => topBar.complain(problem));
const cursor = new Cursor(redraw);
const topBar: TopBar = new TopBar(source, cursor);
const states = CHARTS.flatMap(({ id, states: all }) => all.flatMap(({ path }) => (path ? `state ${id} ${path}` : [])));
const debuggerBar = new DebuggerBar(source, cursor, states);
const panes = { charts: new ChartsPanel(CHARTS, cursor, debuggerBar), request: new RequestPanel(cursor) };
const timeline = new TimelinePanel(cursor);
const library = new LibraryPanel(source, redraw);
const sidebar = [new StoryPanel(cursor), new ActorsPanel(cursor), new ConversationPanel(cursor)];

function headline(): Headline {
  if (view) return headlineOf(view, (chart, state) => panes.charts.describe(chart, state));
  const text = source.status === 'live' ? 'No agent yet. Call inspector.watch(agent).' : 'No agent';
  return { text: source.session?.header.library ? 'No conversation' : text, time: '', tone: 'idle' };
}

function draw(): void {
  frame = 0;
  // What moves between the press and the release of a button loses its click.
  if (performance.now() < stillUntil) return redraw();
  const { session } = source;
  debuggerBar.follow(session);
  view = session && cursor.view(session, source.now);
  topBar.show(view, headline());
  debuggerBar.show(view);
  library.show();
  const pane = view?.pane ?? 'charts';
  for (const [name, { element }] of Object.entries(panes)) set(element, 'hidden', name !== pane && '');
  if (view) for (const panel of [panes[pane], timeline, ...sidebar]) panel.show(view);
}

const KEYS: Record<string, (event: KeyboardEvent) => void> = {
  ArrowLeft: ({ shiftKey }) => cursor.step(-1, shiftKey ? 'turn' : 'transition'),
  ArrowRight: ({ shiftKey }) => cursor.step(1, shiftKey ? 'turn' : 'transition'),
  '[': () => cursor.step(-1, 'run'),
  ']': () => cursor.step(1, 'run'),
  Home: () => cursor.toStart(),
  End: () => cursor.seek(),
  Escape: () => cursor.seek(),
  l: () => cursor.seek(),
  r: () => cursor.open(view?.pane === 'request' ? 'charts' : 'request'),
  p: () => debuggerBar.send('pause'),
  s: () => debuggerBar.send('step'),
  c: () => debuggerBar.send('continue'),
  '+': () => timeline.zoom(0.5),
  '=': () => timeline.zoom(0.5),
  '-': () => timeline.zoom(2),
  '0': () => timeline.fit(),
};

/** A field keeps every key, and a text that scrolls keeps those that go to its ends. */
function isTaken({ key, target }: KeyboardEvent): boolean {
  const within = (selector: string): boolean => target instanceof Element && target.closest(selector) !== null;
  return within('input, select') || ((key === 'Home' || key === 'End') && within('[data-scrolls]'));
}

addEventListener('keydown', (event) => {
  const action = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!action || event.metaKey || event.ctrlKey !== event.altKey || isTaken(event)) return;
  event.preventDefault();
  action(event);
});
addEventListener('pointerdown', ({ target }) => {
  if (!timeline.element.contains(target as Node)) stillUntil = performance.now() + PRESS_MS;
});
for (const type of ['pointerup', 'pointercancel']) addEventListener(type, () => (stillUntil = 0));
addEventListener('resize', redraw);
addEventListener('dragover', (event) => event.preventDefault());
addEventListener('drop', (event) => {
  event.preventDefault();
  void topBar.open(event.dataTransfer?.files[0]);
});
setInterval(() => source.status === 'live' && redraw(), CLOCK_MS);

document.body.append(
  topBar.element,
  html('main', {}, topBar.partial, debuggerBar.element, panes.charts.element, panes.request.element, timeline.element),
  html('aside', {}, library.element, ...sidebar.map(({ element }) => element)),
  topBar.problem,
);
draw();
void source.connect();
