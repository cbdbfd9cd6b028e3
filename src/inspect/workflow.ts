// Records a workflow: its chart, and then each of its steps.

import type { AnyStateMachine } from 'xstate';
import type { WorkflowTransition, WorkflowView } from '../kernel/workflow/types.ts';
import { isWithin, parentOf, withAncestors, type Graph, type TransitionName } from './chart.ts';
import type { Content } from './content.ts';
import { graphOf, pathsIn, plainPath } from './graph.ts';
import type { Fact } from './trace.ts';

/** Each step holds the whole context, so one that grows would make a trace grow by its square. */
const CONTEXT_CHARS = 20_000;

export interface WorkflowNews extends WorkflowView {
  event?: string;
  transitions?: readonly WorkflowTransition[];
  /** The application's own event. */
  sent?: object;
}

export class WorkflowNarrator {
  readonly #content: Content;
  readonly #graph: Graph;
  /** Without the machine, the chart has only what the workflow was seen to do, and grows as it does more. */
  readonly #hasMachine: boolean;
  #active: string[] | undefined;
  #latest = '';

  constructor(content: Content, machine: AnyStateMachine | undefined) {
    this.#content = content;
    this.#hasMachine = machine !== undefined;
    const root = { path: '', label: 'any state', description: '', kind: 'any', initial: false } as const;
    this.#graph = machine ? graphOf(machine) : { states: [root], transitions: [] };
    for (const part of [...this.#graph.states, ...this.#graph.transitions])
      part.description &&= content.text(part.description);
  }

  namesOf(transitions: readonly WorkflowTransition[] = []): TransitionName[] {
    return transitions.map(({ state, event, index }) => {
      const from = this.#graph.states.find(({ path }) => plainPath(path) === state)?.path ?? state;
      return { from, event, index };
    });
  }

  /** With no event, it tells only of a state that the trace does not have yet. */
  tell({ value, context, event, transitions, sent }: WorkflowNews): Fact[] {
    const states = pathsIn(value);
    const json = JSON.stringify([value, context]);
    if (event === undefined && json === this.#latest) return [];
    const taken = this.namesOf(transitions);
    const hasGrown = !this.#hasMachine && this.#learn(states, taken);
    const facts: Fact[] = hasGrown || !this.#active ? [{ type: 'workflow', ...this.#graph }] : [];
    this.#active = states;
    this.#latest = json;
    facts.push({
      type: 'workflow_step',
      states,
      value: JSON.stringify(value),
      context: this.#content.json(context).slice(0, CONTEXT_CHARS),
      event,
      taken: taken.length > 0 ? taken : undefined,
      sent: sent && this.#content.json(sent),
    });
    return facts;
  }

  /** A refusal can name a rule that was never taken. */
  tellRules(rules: TransitionName[]): Fact[] {
    const hasGrown = !this.#hasMachine && this.#active && this.#learn(this.#active, rules);
    return hasGrown ? [{ type: 'workflow', ...this.#graph }] : [];
  }

  /** True if any of it is new. */
  #learn(active: string[], taken: TransitionName[]): boolean {
    const { states, transitions } = this.#graph;
    const size = states.length + transitions.length;
    const all = [...new Set(active.flatMap(withAncestors))];
    for (const path of [...all, ...taken.flatMap(({ from }) => (from ? withAncestors(from) : []))]) {
      if (states.some((state) => state.path === path)) continue;
      const parent = states.find((state) => state.path === parentOf(path));
      const region = all.filter((other) => parentOf(other) === parentOf(path)).length > 1 && all.includes(path);
      if (parent?.path) parent.kind = region ? 'parallel' : 'compound';
      const label = plainPath(path.split('.').at(-1) ?? '');
      states.push({ path, label, description: '', kind: 'atomic', initial: false, region });
    }
    const entered = all.filter((path) => !this.#active?.some((before) => isWithin(before, path)));
    for (const name of taken) {
      const { from, event, index } = name;
      if (transitions.some((one) => one.from === from && one.event === event && one.index === index)) continue;
      const wasLeft = from !== '' && !all.includes(from);
      const near = entered.find((path) => isWithin(path, wasLeft ? parentOf(from) : from));
      transitions.push({ ...name, otherwise: false, to: near ?? (wasLeft ? entered[0] : undefined) });
    }
    return states.length + transitions.length > size;
  }
}
