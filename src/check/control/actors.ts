// The actors of one agent, and the passing of events among them in XState's order: an idle actor takes an event at
// once, and a busy one finds it in its mailbox afterwards.

import type { AnyEventObject, AnyStateMachine } from 'xstate';
import type { Effect } from '../../../machines/effects.ts';
import { Inconclusive } from '../explore/budget.ts';
import type { ActorState, ChartStep, ChartSteps, Outcome } from './chart-steps.ts';
import type { Choices } from '../explore/choices.ts';

export const AGENT = 'agent';
export const RUN = 'agent/run';

/** By path, such as `agent/run/0`. */
export type ActorStates = Readonly<Record<string, ActorState>>;

export interface Surroundings {
  perform(effect: Effect, path: string): void;
  gone(path: string): void;
  threw(): void;
}

interface Live {
  path: string;
  state: ActorState;
  mailbox?: AnyEventObject[];
}

const MAX_EVENTS = 100_000;

export class Actors {
  /** The steps so far that looked at a counter. */
  readonly counted: Outcome[] = [];
  readonly taken: ChartStep[] = [];
  readonly #live = new Map<string, Live>();
  readonly #charts: ChartSteps;
  readonly #choices: Choices;
  readonly #around: Surroundings;
  #events = 0;

  constructor(states: ActorStates, charts: ChartSteps, choices: Choices, around: Surroundings) {
    this.#charts = charts;
    this.#choices = choices;
    this.#around = around;
    for (const path in states) this.#live.set(path, { path, state: states[path] as ActorState });
  }

  get states(): ActorStates {
    const states: Record<string, ActorState> = {};
    for (const path of [...this.#live.keys()].toSorted()) states[path] = this.at(path) as ActorState;
    return states;
  }

  at(path: string): ActorState | undefined {
    return this.#live.get(path)?.state;
  }

  start(path: string, machine: AnyStateMachine, input: unknown): void {
    this.#live.set(path, { path, state: this.#charts.unborn(machine, path.slice(path.lastIndexOf('/') + 1)) });
    this.send(path, { type: 'start', input });
  }

  stop(path: string): void {
    for (const other of this.#live.keys())
      if (other === path || other.startsWith(`${path}/`)) {
        this.#live.delete(other);
        this.#around.gone(other);
      }
  }

  send(path: string, event: AnyEventObject): void {
    const actor = this.#live.get(path);
    if (!actor) return;
    if (actor.mailbox) {
      actor.mailbox.push(event);
      return;
    }
    actor.mailbox = [event];
    for (const next of actor.mailbox) if (this.#live.get(path) === actor) this.#process(actor, next);
    actor.mailbox = undefined;
  }

  #process(actor: Live, event: AnyEventObject): void {
    if (++this.#events > MAX_EVENTS) throw new Inconclusive('the charts send each other events without end');
    const { path } = actor;
    const step = this.#charts.step(actor.state, event);
    this.taken.push(step);
    const outcome = this.#choices.pick(step.outcomes);
    actor.state = outcome.next;
    const { machine, snapshot } = actor.state;
    if (step.counters.size > 0) this.counted.push(outcome);
    if (snapshot?.status === 'error') this.#around.threw();
    const children = machine.implementations.actors as Record<string, AnyStateMachine>;
    for (const output of outcome.outputs)
      if ('effect' in output) this.#around.perform(output.effect, path);
      else if ('spawn' in output)
        this.start(`${path}/${output.spawn}`, children[output.src] as AnyStateMachine, output.input);
      else if ('stop' in output) this.stop(`${path}/${output.stop}`);
      else if (output.to !== undefined) this.send(`${path}/${output.to}`, output.event);
      else this.send(path.slice(0, Math.max(0, path.lastIndexOf('/'))), output.event);
    if (snapshot?.status !== 'active' && this.#live.get(path) === actor) this.stop(path);
  }
}
