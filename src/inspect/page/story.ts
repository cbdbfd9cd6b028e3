// The steps of a counterexample, numbered as in the checker's report.

import { button, div, html, reveal, set, setText, showRows, span, type Row } from './dom.ts';
import type { Session } from './session.ts';
import type { Controls, View } from './view.ts';

/** The last step that happens. The report's last line may only say that some repeat. */
export function violationStep({ header, steps }: Session): number | undefined {
  return header.story && steps.size > 0 ? Math.max(...steps.keys()) : undefined;
}

/** A step is told as it begins, so its effects are all there just before the next is told. */
export function endOfStep({ steps, entries }: Session, step: number): number {
  const from = steps.get(step)?.at ?? 0;
  for (let at = from + 1; at < entries.length; at++) if (entries[at]?.type === 'note') return at - 1;
  return entries.length - 1;
}

export function isAtViolation({ session, at }: View): boolean {
  const step = violationStep(session);
  return step !== undefined && at >= (session.steps.get(step)?.at ?? Infinity);
}

export class StoryPanel {
  readonly #title = html('h2', { class: 'title' });
  readonly #message = html('p', {});
  readonly #list = html('ol', { class: 'steps' });
  readonly element = html('section', { class: 'story', hidden: '' }, this.#title, this.#message, this.#list);
  readonly #controls: Controls;
  #current: number | undefined;

  constructor(controls: Controls) {
    this.#controls = controls;
  }

  show({ session, at }: View): void {
    const { story } = session.header;
    set(this.element, 'hidden', !story && '');
    if (!story) return;
    const { violated, steps, loopFrom = Infinity } = story;
    setText(this.#title, violated ? 'Counterexample' : 'Example');
    setText(this.#message, story.message);
    set(this.element, 'data-tone', violated ? 'bad' : 'good');
    const last = violationStep(session);
    const told = session.entries.findLast((entry, index) => index <= at && entry.type === 'note' && entry.step);
    const current = told?.type === 'note' ? told.step : undefined;

    const rows = steps.map((text, index): Row => {
      const step = index + 1;
      const isMarked = loopFrom < Infinity ? step === steps.length : step === last;
      const make = (): HTMLElement => {
        const mark = isMarked && span('chip', violated ? 'violation' : 'shown');
        const go = (): void => this.#controls.seek(endOfStep(session, session.steps.has(step) ? step : step - 1));
        const attributes = { 'data-step': step, 'data-loop': step >= loopFrom ? '' : undefined };
        const line = div('line', span('number', `${step}.`), span('words', text), mark);
        return html('li', { ...attributes, 'data-violation': isMarked ? '' : undefined }, button({}, go, line));
      };
      const update = (element: Element): void => set(element, 'aria-current', step === current && 'step');
      return { key: `${step} ${isMarked} ${text}`, make, update };
    });
    showRows(this.#list, rows);
    if (current !== this.#current) reveal(this.#list, this.#list.querySelector('[aria-current]'), 40);
    this.#current = current;
  }
}
