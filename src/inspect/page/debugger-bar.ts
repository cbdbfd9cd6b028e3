// Breakpoints, and the buttons that pause and release an agent. It shows only if the program has allowed control.

import type { Command } from '../debugger/index.ts';
import type { Breakpoints } from './chart-drawing.ts';
import { button, div, html, set, showRows, span, type Row } from './dom.ts';
import { latest, openStay } from './moment.ts';
import type { Session } from './session.ts';
import type { Source } from './source.ts';
import type { Controls, View } from './view.ts';

const KEY = 'breakpoints';

function wordsFor(breakpoint: string): string {
  const [kind, ...rest] = breakpoint.split(' ');
  if (kind === 'state') return `${rest[0]}: ${rest.slice(1).join(' ')}`;
  return kind === 'request' ? 'each request' : breakpoint;
}

export class DebuggerBar implements Breakpoints {
  readonly #buttons = {
    pause: button({ title: 'Pause before the next state (P)' }, () => this.send('pause'), 'Pause'),
    step: button({ title: 'Go on to the next state (S)' }, () => this.send('step'), 'Step'),
    continue: button({ title: 'Go on to the next breakpoint (C)' }, () => this.send('continue'), 'Continue'),
  };
  readonly #adder = html('select', { 'aria-label': 'Add a breakpoint' });
  readonly #list = span('breakpoints');
  readonly element = div('bar debugger', ...Object.values(this.#buttons), this.#adder, this.#list);
  readonly #source: Source;
  readonly #controls: Controls;
  readonly #states: string[];
  readonly #set = new Set(JSON.parse(sessionStorage.getItem(KEY) ?? '[]') as string[]);
  /** The connection that has been told of the breakpoints. The server forgets them when it closes. */
  #page: string | undefined;
  #agent: number | undefined;
  #seenPause = -1;

  /** `states` are the breakpoints that the loop's own charts offer. */
  constructor(source: Source, controls: Controls, states: string[]) {
    this.#source = source;
    this.#controls = controls;
    this.#states = states;
    this.#adder.addEventListener('change', () => {
      if (!this.has(this.#adder.value)) this.toggle(this.#adder.value);
      this.#adder.selectedIndex = 0;
      this.#adder.blur();
    });
  }

  has(breakpoint: string): boolean {
    return this.#page !== undefined && this.#set.has(breakpoint);
  }

  toggle(breakpoint: string): void {
    if (this.#page === undefined) return;
    if (!this.#set.delete(breakpoint)) this.#set.add(breakpoint);
    sessionStorage.setItem(KEY, JSON.stringify([...this.#set]));
    this.#source.command({ breakpoints: [...this.#set] });
    this.#controls.redraw();
  }

  send(action: NonNullable<Command['action']>): void {
    if (this.#page === undefined || this.#buttons[action].disabled) return;
    this.#source.command({ action, agent: this.#agent });
    this.#controls.seek();
  }

  /** Call it before the view is made, since it turns the page to an agent that has just been paused. */
  follow(session: Session | undefined): void {
    const page = this.#source.status === 'live' ? session?.header.page : undefined;
    const isNew = page !== this.#page;
    this.#page = page;
    set(this.element, 'hidden', page === undefined && '');
    set(document.body, 'data-control', page !== undefined && '');
    if (!session || page === undefined) return;
    if (isNew) this.#source.command({ breakpoints: [...this.#set] });
    const paused = [...session.agents.values()].filter(({ pauses }) => openStay(pauses, Infinity));
    // A user who is at one paused agent is not taken to another.
    const next = paused.some(({ id }) => id === this.#agent) ? undefined : paused.at(-1);
    const since = next?.pauses.at(-1)?.start.t ?? -1;
    if (next && since > this.#seenPause) this.#controls.select(next);
    this.#seenPause = Math.max(this.#seenPause, ...paused.map(({ pauses }) => pauses.at(-1)?.start.t ?? -1));
  }

  show(view: View | undefined): void {
    if (this.#page === undefined) return;
    const agent = view?.agent;
    this.#agent = agent?.id;
    const isPaused = agent !== undefined && openStay(agent.pauses, Infinity) !== undefined;
    this.#buttons.pause.disabled = !agent || agent.isStored || isPaused;
    this.#buttons.step.disabled = !isPaused;
    this.#buttons.continue.disabled = !isPaused;

    const agents = [...(view?.session.agents.values() ?? [])];
    const tools = new Set(agents.flatMap(({ descriptions }) => latest(descriptions, Infinity)?.tools ?? []));
    const ownStates = agent?.workflow?.states.flatMap(({ path }) => (path ? `state workflow ${path}` : [])) ?? [];
    const choices = ['request', ...[...tools].map((name) => `tool ${name}`), ...ownStates, ...this.#states];
    showRows(this.#adder, [
      { key: '', make: () => html('option', { value: '' }, 'Pause before…') },
      ...choices.map((value) => ({ key: value, make: () => html('option', { value }, wordsFor(value)) })),
    ]);
    showRows(this.#list, [
      ...[...this.#set].map((breakpoint) => this.#chip(breakpoint)),
      this.#set.size === 0 && { key: '', make: () => span('about', 'or click a state') },
    ]);
  }

  #chip(breakpoint: string): Row {
    const words = wordsFor(breakpoint);
    const attributes = { class: 'chip', 'data-tone': 'bad', 'aria-label': `Remove the breakpoint before ${words}` };
    return { key: breakpoint, make: () => button(attributes, () => this.toggle(breakpoint), `${words} ×`) };
  }
}
