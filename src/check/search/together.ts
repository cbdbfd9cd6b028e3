// The monitors of one workflow mostly remember what the workflow does, so one search can carry them all for little more
// than the price of one. Those that it never finds broken are proved. The others get a search each.

import type { Json } from '../../kernel/json.ts';
import type { Budget } from '../explore/budget.ts';
import { ObserverStates, type Observer, type ObserverInput, type ObserverNode } from '../past/observers.ts';
import type { HeardEvent } from '../watch/call-events.ts';

interface Part {
  states: ObserverStates;
  /** By their ids. */
  nodes: ObserverNode[];
  /** It was found broken, or to read a sample, and is followed no further. */
  isGivenUp: boolean;
}

export class Together implements Observer {
  readonly initial: Json;
  readonly types: Observer['types'];
  readonly #parts: Part[];
  readonly #inputs = new WeakMap<HeardEvent, (ObserverInput | undefined)[]>();

  constructor(observers: readonly Observer[], budget: Budget) {
    this.#parts = observers.map((observer) => {
      const states = new ObserverStates(observer, budget);
      return { states, nodes: [states.first], isGivenUp: false };
    });
    this.initial = observers.map(() => 0);
    this.types = [...new Set(observers.flatMap(({ types }) => types))];
  }

  /** For each observer, whether the search has left it unbroken. */
  get kept(): boolean[] {
    return this.#parts.map(({ isGivenUp }) => !isGivenUp);
  }

  hears(tool: string): boolean {
    return this.#parts.some(({ states }) => states.observer.hears(tool));
  }

  keyOf(event: HeardEvent): string {
    return this.#parts.map(({ states }) => states.input(event)?.id).join();
  }

  step(state: Json, event: HeardEvent, sample?: string): { state: Json } {
    const inputs = this.#inputs.get(event) ?? this.#parts.map(({ states }) => states.input(event, sample));
    this.#inputs.set(event, inputs);
    const ids = this.#parts.map((part, at) => {
      const id = (state as number[])[at] as number;
      const input = inputs[at];
      if (part.isGivenUp || !input) return part.isGivenUp ? 0 : id;
      const { to, doubt } = part.states.after(part.nodes[id] as ObserverNode, input);
      part.nodes[to.id] = to;
      part.isGivenUp = to.isBroken || doubt !== undefined;
      return part.isGivenUp ? 0 : to.id;
    });
    return { state: ids };
  }
}
