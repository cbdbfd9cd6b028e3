// The user's workflow: its chart, its context, its last transition, and the rule that last refused a call.

import { fullLabel, isWithin, type Graph, type Transition, type TransitionName } from '../chart.ts';
import { layOutWorkflow } from '../layout/index.ts';
import type { AgentLog } from './agent-log.ts';
import { field, longText } from './call-view.ts';
import { ChartDrawing, keyOf, type Breakpoints } from './chart-drawing.ts';
import { div, html, idOf, reveal, set, showRows, span, type Row } from './dom.ts';
import { indentedArguments, inlineArguments } from './format.ts';
import type { At, CallLog } from './logs.ts';
import { countAt, latest } from './moment.ts';

function transitionsNamed({ transitions }: Graph, names: TransitionName[] = []): Transition[] {
  return names.flatMap(({ from, event, index }) =>
    transitions.filter((one) => one.from === from && one.event === event && one.index === index),
  );
}

function drawTransition(transition: Transition): HTMLElement {
  const { from, to, description } = transition;
  const way = to === undefined ? `in ${keyOf(from)}` : `${keyOf(from)} → ${keyOf(to)}`;
  return div(
    'transition',
    span('cause', fullLabel(transition)),
    span('', way),
    description && span('why', description),
  );
}

function drawRefusal(call: CallLog, rules: Transition[]): HTMLElement {
  const title = html('b', {}, `Refused ${call.name}(${inlineArguments(call.args)})`);
  const reasons = rules.length > 0 ? rules.map(drawTransition) : [span('', call.end?.text)];
  return html('div', { class: 'notice refusal', 'data-tone': 'bad' }, title, ...reasons);
}

/** The latest refusal, until a later reply's call has moved the workflow on. */
function refusalAt(agent: AgentLog, at: number): CallLog | undefined {
  const refusal = latest(agent.refusals, at);
  const nextReply = refusal && agent.replies[countAt(agent.replies, refusal.at)];
  const steps = agent.workflowSteps;
  const later = nextReply ? steps.slice(countAt(steps, nextReply.at), countAt(steps, at)) : [];
  const isStale = later.some(({ event }) => event?.startsWith('call.'));
  return isStale ? undefined : refusal?.call;
}

export class WorkflowView {
  readonly graph: At<'workflow'>;
  readonly drawing: ChartDrawing;
  readonly details = html('div', { class: 'details', 'data-scrolls': '' });
  #revealed = '';

  constructor(graph: At<'workflow'>, breakpoints: Breakpoints) {
    this.graph = graph;
    this.drawing = new ChartDrawing(layOutWorkflow(graph), breakpoints);
  }

  /** Gives the names of the active states. */
  show(agent: AgentLog, at: number): string {
    const step = latest(agent.workflowSteps, at);
    const { states = [] } = step ?? {};
    const taken = transitionsNamed(this.graph, step?.taken);
    const refused = refusalAt(agent, at);
    const rules = transitionsNamed(this.graph, refused?.end?.forbiddenBy);
    this.#light(states, taken, rules);

    const rows: (Row | undefined | false)[] = [
      refused && { key: `${idOf(refused)}`, make: () => drawRefusal(refused, rules) },
      step?.event !== undefined && {
        key: `step ${idOf(step)}`,
        make: () =>
          field(
            'Last transition',
            taken.length > 0 ? div('', ...taken.map(drawTransition)) : span('cause', step.event),
          ),
      },
      step && {
        key: `context ${step.context}`,
        make: () => field('Context', longText('code context', indentedArguments(step.context))),
      },
    ];
    showRows(this.details, rows);
    return states.map(keyOf).join(', ');
  }

  #light(active: string[], taken: Transition[], refusing: Transition[]): void {
    const { states, edges, canvas } = this.drawing;
    for (const [{ path }, element] of states) {
      const isActive = path !== '' && active.some((inner) => isWithin(inner, path));
      set(element, 'aria-current', isActive && 'true');
      set(element, 'data-lit', isActive && 'busy');
      set(element, 'data-passed', taken.some(({ from, to }) => from === path && to !== undefined) && '');
      for (const line of element.querySelectorAll<SVGElement>('[data-event]')) {
        const isOnLine = ({ from, to = from, event }: Transition): boolean =>
          from === path && to === path && event === line.dataset.event;
        set(line, 'data-taken', taken.some(isOnLine) && '');
        set(line, 'data-refused', refusing.some(isOnLine) && '');
      }
    }
    for (const [edge, element] of edges) {
      const isOnEdge = (transition: Transition): boolean => this.drawing.edgeOf(transition) === edge;
      set(element, 'data-taken', taken.some(isOnEdge) && '');
      set(element, 'data-refused', refusing.some(isOnEdge) && '');
    }
    this.drawing.showBreakpoints();

    // A large chart scrolls, and follows what happens in it.
    const revealed = JSON.stringify([active, refusing, canvas.clientHeight]);
    const entered = [...states].find(([{ path }]) => path === (taken.findLast(({ to }) => to)?.to ?? active[0]));
    if (revealed !== this.#revealed) reveal(canvas, canvas.querySelector('[data-refused]') ?? entered?.[1], 24);
    this.#revealed = revealed;
  }
}
