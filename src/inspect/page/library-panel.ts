// The conversations of a database, to choose one from.

import type { Listed } from '../server.ts';
import { button, div, html, set, showRows, span, type Row } from './dom.ts';
import { dateOf } from './format.ts';
import type { Source } from './source.ts';

export class LibraryPanel {
  readonly #search = html('input', { type: 'search', placeholder: 'Find', 'aria-label': 'Find a conversation' });
  readonly #list = html('div', { class: 'tree' });
  readonly element = html(
    'section',
    { class: 'library', hidden: '' },
    div('bar', html('h2', { class: 'title' }, 'Conversations'), this.#search),
    this.#list,
  );
  readonly #source: Source;
  readonly #redraw: () => void;
  #found: Listed | undefined;
  #sought: string | undefined;

  constructor(source: Source, redraw: () => void) {
    this.#source = source;
    this.#redraw = redraw;
    this.#search.addEventListener('input', redraw);
  }

  show(): void {
    const isShown = this.#source.session?.header.library === true;
    set(this.element, 'hidden', !isShown && '');
    if (!isShown) return;
    if (this.#search.value !== this.#sought) void this.#find(this.#search.value);
    const { conversations = [], more = false } = this.#found ?? {};
    const remark = more ? 'These are the newest. Find the others by their id.' : conversations.length === 0 && 'None.';
    showRows(this.#list, [
      ...conversations.map(({ id, updatedAt }) => this.#row(id, updatedAt)),
      remark !== false && this.#found && { key: ` ${remark}`, make: () => div('quiet', remark) },
    ]);
  }

  async #find(sought: string): Promise<void> {
    this.#sought = sought;
    const found = await this.#source.list(sought);
    if (sought === this.#sought) this.#found = found;
    this.#redraw();
  }

  #row(id: string, updatedAt: number): Row {
    const line = (): HTMLElement => div('line', span('words', span('name', id)), span('facts', dateOf(updatedAt)));
    return {
      key: id,
      make: () => button({ class: 'actor', 'data-conversation': id }, () => this.#source.choose(id), line()),
      update: (element) => set(element, 'aria-pressed', String(this.#source.session?.roots[0]?.name === id)),
    };
  }
}
