// The top of the page: what is shown, the headline, and the buttons for panes, files and the theme.

import { TraceError } from '../parse.ts';
import { button, div, html, icon, set, setText, span } from './dom.ts';
import { amount } from './format.ts';
import type { Headline } from './headline.ts';
import type { Session } from './session.ts';
import type { Source } from './source.ts';
import type { Controls, Pane, View } from './view.ts';

const STATUS = { connecting: 'Connecting', live: 'Connected', file: 'Trace file', disconnected: 'Disconnected' };
const LOGO = 'M13 8a5 5 0 1 1-1.6-3.7M11.8 1.6v3h-3M8 8h.01';
const MOON = 'M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z';

function switchTheme(): void {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  style.colorScheme = isDark ? 'light' : 'dark';
  localStorage.setItem('theme', style.colorScheme);
}

function whatIsMissing({ header, dropped }: Session): string {
  const start = dropped > 0 && `Its ${amount(dropped)} oldest entries were dropped to bound memory.`;
  const end = header.partial && `Its end is missing, from ${header.partial}`;
  return start || end ? ['This trace is partial.', start, end].filter(Boolean).join(' ') : '';
}

export class TopBar {
  readonly element: HTMLElement;
  readonly partial = html('div', { class: 'partial', role: 'status', 'data-tone': 'wait', hidden: '' });
  readonly problem = html('div', { class: 'problem', role: 'alert', hidden: '' });
  readonly #title = span('subject');
  readonly #status = span('connection');
  readonly #sentence = span('sentence');
  readonly #elapsed = span('elapsed');
  readonly #headline = div('headline', this.#sentence, this.#elapsed);
  readonly #picker = html('input', { type: 'file', accept: '.jsonl', hidden: '' });
  readonly #panes: Record<Pane, HTMLElement>;
  readonly #source: Source;

  constructor(source: Source, controls: Controls) {
    this.#source = source;
    this.#panes = {
      charts: button({ title: 'The charts (R)' }, () => controls.open('charts'), 'Charts'),
      request: button({ title: 'What the model was sent (R)' }, () => controls.open('request'), 'Request'),
    };
    this.element = html(
      'header',
      {},
      html('h1', {}, icon(LOGO), span('', 'loopchart')),
      this.#title,
      this.#headline,
      this.#status,
      span('panes', ...Object.values(this.#panes)),
      button({}, () => this.#picker.click(), 'Open'),
      button({}, () => source.save(), 'Save trace'),
      button({ class: 'square', 'aria-label': 'Switch theme', title: 'Switch theme' }, switchTheme, icon(MOON)),
      this.#picker,
    );
    this.#picker.addEventListener('change', () => void this.open(this.#picker.files?.[0]));
    document.documentElement.style.colorScheme = localStorage.getItem('theme') ?? '';
  }

  async open(file: File | undefined): Promise<void> {
    if (!file) return;
    try {
      await this.#source.open(file);
      set(this.problem, 'hidden', '');
    } catch (error) {
      const partial = error instanceof TraceError ? error.partial : undefined;
      this.complain(
        `${file.name}, ${(error as Error).message}`,
        partial && (() => this.#source.show(partial, file.name)),
      );
    }
    this.#picker.value = '';
  }

  complain(text: string, openPartial?: () => void): void {
    const choice = (label: string, action?: () => void): HTMLElement => {
      const choose = (): void => {
        set(this.problem, 'hidden', '');
        action?.();
      };
      return button({ class: 'link' }, choose, label);
    };
    const choices = div('line', openPartial && choice('Open what comes before', openPartial), choice('Close'));
    this.problem.replaceChildren(text, choices);
    set(this.problem, 'hidden', undefined);
  }

  show(view: View | undefined, { text, time, tone }: Headline): void {
    const { session, status } = this.#source;
    setText(this.#status, session?.header.library ? 'Read-only' : STATUS[status]);
    set(this.#status, 'data-status', status);
    setText(this.#sentence, text);
    set(this.#headline, 'title', text);
    setText(this.#elapsed, time);
    set(this.#headline, 'data-tone', tone);
    const name = view && (view.session.agents.size > 1 || view.agent.isStored) && view.agent.name;
    setText(this.#title, [session?.header.title, name].filter(Boolean).join(' / '));
    set(this.#title, 'title', this.#title.textContent);
    for (const [pane, element] of Object.entries(this.#panes))
      set(element, 'aria-pressed', String(pane === (view?.pane ?? 'charts')));
    setText(this.partial, session ? whatIsMissing(session) : '');
    set(this.partial, 'hidden', !this.partial.textContent && '');
  }
}
