// The page: puts the panels together, and draws them when the trace or the cursor has moved.

import type { Chart } from '../chart.ts';
import { ActorsPanel } from './actors-panel.ts';
import { ChartsPanel } from './charts-panel.ts';
import { ConversationPanel } from './conversation-panel.ts';
import { Cursor } from './cursor.ts';
import { button, div, html, icon, set, setText, span } from './dom.ts';
import { headlineOf } from './headline.ts';
import { Source } from './source.ts';
import { TimelinePanel } from './timeline-panel.ts';

/** Put in by scripts/page.ts. */
declare const CHARTS: Chart[];

const CLOCK_MS = 100;
const STATUS = { connecting: 'Connecting', live: 'Connected', file: 'Trace file', disconnected: 'Disconnected' };
const LOGO = 'M13 8a5 5 0 1 1-1.6-3.7M11.8 1.6v3h-3M8 8h.01';

let frame = 0;
function redraw(): void {
  frame ||= requestAnimationFrame(draw);
}

const source = new Source(redraw);
const cursor = new Cursor(redraw);
const charts = new ChartsPanel(CHARTS);
const timeline = new TimelinePanel(cursor);
const [actors, conversation] = [new ActorsPanel(cursor), new ConversationPanel(cursor)];

const [title, status, sentence, elapsed] = [span('subject'), span('connection'), span('sentence'), span('elapsed')];
const headline = div('headline', sentence, elapsed);
const problem = button({ class: 'problem', role: 'alert', hidden: '' }, () => set(problem, 'hidden', ''));
const picker = html('input', { type: 'file', accept: '.jsonl', hidden: '' });

async function open(file: File | undefined): Promise<void> {
  try {
    if (file) await source.open(file);
    set(problem, 'hidden', '');
  } catch (error) {
    setText(problem, `${file?.name}, ${(error as Error).message}`);
    set(problem, 'hidden', undefined);
  }
  picker.value = '';
}

function switchTheme(): void {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  style.colorScheme = isDark ? 'light' : 'dark';
  localStorage.setItem('theme', style.colorScheme);
}

function draw(): void {
  frame = 0;
  const { session } = source;
  const view = session && cursor.view(session, source.now);
  setText(status, STATUS[source.status]);
  set(status, 'data-status', source.status);
  const nothing = source.status === 'live' ? 'No agent yet. Call inspector.watch(agent).' : 'No agent';
  const { text, time, tone } = view
    ? headlineOf(view, (chart, state) => charts.describe(chart, state))
    : { text: nothing, time: '', tone: 'idle' };
  setText(sentence, text);
  setText(elapsed, time);
  set(headline, 'data-tone', tone);
  const name = view && session.agents.size > 1 && view.agent.name;
  setText(title, [session?.header.title, name].filter(Boolean).join(' / '));
  set(title, 'title', title.textContent);
  if (view) for (const panel of [charts, timeline, actors, conversation]) panel.show(view);
}

const KEYS: Record<string, (event: KeyboardEvent) => void> = {
  ArrowLeft: ({ shiftKey }) => cursor.step(-1, shiftKey ? 'turn' : 'transition'),
  ArrowRight: ({ shiftKey }) => cursor.step(1, shiftKey ? 'turn' : 'transition'),
  '[': () => cursor.step(-1, 'run'),
  ']': () => cursor.step(1, 'run'),
  Home: () => cursor.step(-Infinity, 'transition'),
  ...Object.fromEntries(['l', 'L', 'End', 'Escape'].map((key) => [key, () => cursor.seek()])),
  '+': () => timeline.zoom(0.5),
  '=': () => timeline.zoom(0.5),
  '-': () => timeline.zoom(2),
  '0': () => timeline.fit(),
};

addEventListener('keydown', (event) => {
  const action = KEYS[event.key];
  if (!action || event.metaKey || event.ctrlKey !== event.altKey) return;
  event.preventDefault();
  action(event);
});
addEventListener('resize', redraw);
addEventListener('dragover', (event) => event.preventDefault());
addEventListener('drop', (event) => {
  event.preventDefault();
  void open(event.dataTransfer?.files[0]);
});
picker.addEventListener('change', () => void open(picker.files?.[0]));
setInterval(() => source.status === 'live' && redraw(), CLOCK_MS);

document.documentElement.style.colorScheme = localStorage.getItem('theme') ?? '';
document.body.append(
  html(
    'header',
    {},
    html('h1', {}, icon(LOGO), 'loopchart'),
    title,
    headline,
    status,
    button({}, () => picker.click(), 'Open'),
    button({}, () => source.save(), 'Save trace'),
    button(
      { class: 'square', 'aria-label': 'Switch theme', title: 'Switch theme' },
      switchTheme,
      icon('M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z'),
    ),
    picker,
  ),
  html('main', {}, charts.element, timeline.element),
  html('aside', {}, actors.element, conversation.element),
  problem,
);
redraw();
void source.connect();
