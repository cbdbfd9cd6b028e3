// The three charts. Where they do not fit side by side, their headings are tabs.

import type { Chart } from '../chart.ts';
import { callDetails } from './call-view.ts';
import { ChartView } from './chart-view.ts';
import { button, div, html, set, setText, showRows, span } from './dom.ts';
import { isOver, toneOfState, visitAt } from './moment.ts';
import type { View } from './view.ts';

export class ChartsPanel {
  readonly element = div('charts');
  readonly #details = div('details');
  readonly #parts;

  constructor(charts: Chart[]) {
    this.#parts = charts.map((chart) => {
      const { id } = chart;
      const [view, name, state] = [new ChartView(chart), span('name'), span('chip')];
      const heading = button({ class: 'heading' }, () => this.open(id), span('title', id), name, state);
      const parts = [heading, view.caption, view.body, id === 'tool' && this.#details];
      const section = html('section', { 'data-chart': id, 'aria-label': `The ${id} chart` }, ...parts);
      this.element.append(section);
      return { id, view, name, state, section };
    });
    this.open('run');
  }

  open(chart: string): void {
    for (const { id, section } of this.#parts) set(section, 'data-open', id === chart && '');
  }

  describe(chart: string, state: string): string {
    return this.#parts.find(({ id }) => id === chart)?.view.describe(state) ?? '';
  }

  show(view: View): void {
    const { agent, run, tool, tools, at } = view;
    for (const { id, view: chart, name, state } of this.#parts) {
      const actor = id === 'agent' ? agent.root : id === 'run' ? run : tool;
      const visit = visitAt(actor, at);
      chart.show(actor, view, id === 'tool' ? tools : []);
      setText(name, actor?.call?.name ?? '');
      setText(state, visit?.state.split('.')[0] ?? 'none yet');
      set(state, 'data-tone', visit && !isOver(visit, at) ? toneOfState(visit.state) : 'idle');
    }
    showRows(this.#details, tool?.call ? callDetails(tool.call, at) : []);
  }
}
