// The charts: the user's workflow, if there is one, and then the loop's. Those that do not fit side by side are tabs.

import type { Chart } from '../chart.ts';
import { callDetails } from './call-view.ts';
import type { Breakpoints } from './chart-drawing.ts';
import { ChartView } from './chart-view.ts';
import { button, div, html, set, setText, showRows, span, type Child } from './dom.ts';
import type { ActorLog } from './logs.ts';
import { isOver, toneOfState, visitAt } from './moment.ts';
import type { Controls, View } from './view.ts';
import { WorkflowView } from './workflow-view.ts';

/** Every agent has these. The others are shown only for an agent that has their actor. */
const ALWAYS_SHOWN = new Set(['agent', 'run', 'tool']);

/** The window's least width for the loop's charts side by side, and how much more a workflow beside them needs. */
const GRID_WIDTH = 1320;
const GRID_HEIGHT = 820;
const WORKFLOW_WIDTH = 560;
/** The least width for a workflow beside the loop's tabs. */
const SPLIT_WIDTH = 1240;

class Section {
  readonly name = span('name');
  readonly state = span('chip');
  readonly body: HTMLElement;
  readonly element: HTMLElement;

  constructor(id: string, controls: Controls, ...parts: Child[]) {
    const heading = button(
      { class: 'heading' },
      () => controls.open('charts', id),
      span('title', id),
      this.name,
      this.state,
    );
    this.body = div('body', ...parts);
    this.element = html('section', { 'data-chart': id, 'aria-label': `The ${id} chart` }, heading, this.body);
  }
}

function actorOf(chart: string, { agent, run, tool }: View): ActorLog | undefined {
  if (chart === 'run') return run;
  return chart === 'tool' ? tool : agent.actors.lasting.get(chart);
}

export class ChartsPanel {
  readonly #group = div('group');
  readonly element = div('charts', this.#group);
  readonly #details = html('div', { class: 'details', 'data-scrolls': '' });
  readonly #breakpoints: Breakpoints;
  readonly #parts;
  readonly #workflowSection: Section;
  #workflow: WorkflowView | undefined;

  constructor(charts: Chart[], controls: Controls, breakpoints: Breakpoints) {
    this.#breakpoints = breakpoints;
    this.#workflowSection = new Section('workflow', controls);
    this.#parts = charts.map((chart) => {
      const { id } = chart;
      const view = new ChartView(chart, breakpoints);
      return {
        id,
        view,
        section: new Section(id, controls, view.caption, view.canvas, id === 'tool' && this.#details),
      };
    });
    this.#group.append(...this.#parts.map(({ section }) => section.element));
    this.#arrange(undefined);
  }

  describe(chart: string, state: string): string {
    return this.#parts.find(({ id }) => id === chart)?.view.describe(state) ?? '';
  }

  show(view: View): void {
    const { tool, tools, at } = view;
    this.#arrange(view);
    this.#showWorkflow(view);
    for (const { id, view: chart, section } of this.#parts) {
      const actor = actorOf(id, view);
      const visit = visitAt(actor, at);
      chart.show(actor, view, id === 'tool' ? tools : []);
      setText(section.name, actor?.call?.name ?? '');
      set(section.name, 'title', actor?.call?.name);
      setText(section.state, visit?.state.split('.')[0] ?? 'none yet');
      set(section.state, 'data-tone', visit && !isOver(visit, at) ? toneOfState(visit.state) : 'idle');
    }
    showRows(this.#details, tool?.call ? callDetails(tool.call, at) : []);
  }

  #arrange(view: View | undefined): void {
    const hasWorkflow = view?.agent.workflow !== undefined;
    // A click on the workflow's heading gives it all the room.
    const isEnlarged = hasWorkflow && view.tab === 'workflow';
    const isGrid =
      !isEnlarged && innerWidth >= GRID_WIDTH + (hasWorkflow ? WORKFLOW_WIDTH : 0) && innerHeight >= GRID_HEIGHT;
    const isBeside = hasWorkflow && !isEnlarged && innerWidth >= SPLIT_WIDTH;
    const workflow = this.#workflowSection.element;
    const home = isBeside ? this.element : this.#group;
    if (!hasWorkflow) workflow.remove();
    else if (workflow.parentElement !== home) home.prepend(workflow);

    const tabs = hasWorkflow && !isBeside ? ['workflow'] : [];
    for (const { id, section } of this.#parts) {
      const isShown = ALWAYS_SHOWN.has(id) || view?.agent.actors.lasting.has(id) === true;
      set(section.element, 'hidden', !isShown && '');
      if (isShown) tabs.push(id);
    }
    const open = tabs.find((id) => id === view?.tab) ?? (tabs.includes('workflow') ? 'workflow' : 'run');
    for (const section of this.#group.children)
      set(section, 'data-open', section.getAttribute('data-chart') === open && '');
    set(this.#group, 'data-layout', isGrid ? 'grid' : 'tabs');
    // The last tab is wider, since it has a tool's name in it.
    this.#group.style.setProperty('--tabs', String(tabs.length - 1));
  }

  #showWorkflow({ agent, at }: View): void {
    const section = this.#workflowSection;
    if (!agent.workflow) return;
    if (agent.workflow !== this.#workflow?.graph) {
      this.#workflow = new WorkflowView(agent.workflow, this.#breakpoints);
      section.body.replaceChildren(this.#workflow.drawing.canvas, this.#workflow.details);
    }
    const active = this.#workflow.show(agent, at);
    setText(section.state, active || 'none yet');
    set(section.state, 'title', active);
    set(section.state, 'data-tone', active ? 'busy' : 'idle');
  }
}
