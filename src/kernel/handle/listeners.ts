// Calling listeners in order, and reading events as an iterator.

import { shield } from '../errors.ts';
import type { AgentEvent, Listener } from '../records/events.ts';

export function checkListener(listener: unknown): void {
  if (typeof listener !== 'function') throw new TypeError('A listener must be a function.');
}

interface Entry<Value> {
  readonly listener: (value: Value) => unknown;
  active: boolean;
}

export class Listeners<Value = void> {
  // Replaced and never changed, so that subscribing from inside a listener does not disturb the round.
  #all: readonly Entry<Value>[] = [];

  get size(): number {
    return this.#all.length;
  }

  add(listener: (value: Value) => unknown): () => void {
    checkListener(listener);
    const entry = { listener, active: true };
    this.#all = [...this.#all, entry];
    return () => {
      entry.active = false;
      this.#all = this.#all.filter((other) => other !== entry);
    };
  }

  clear(): void {
    this.#all = [];
  }

  /** Gives a promise only if a listener did. */
  call(report: (error: unknown) => void, value: Value): Promise<unknown> | undefined {
    const entries = this.#all;
    let all: Promise<unknown> | undefined;
    // Every delta comes through here, and V8 takes far longer to optimise a for-of loop.
    for (let at = 0; at < entries.length; at++) {
      const { listener, active } = entries[at] as Entry<Value>;
      const promise = active ? shield(listener, report, value) : undefined;
      if (promise) all = all ? Promise.all([all, promise]) : promise;
    }
    return all;
  }
}

/** The events from now until the next `agent_end`. They are buffered, so a slow reader never slows the run. */
export function eventsUntilEnd(
  subscribe: (listener: Listener, end: () => void) => () => void,
): AsyncIterableIterator<AgentEvent> {
  let incoming: AgentEvent[] = [];
  let outgoing: AgentEvent[] = [];
  const readers: ((result: IteratorResult<AgentEvent>) => void)[] = [];
  const DONE = { done: true, value: undefined } as const;
  let open = true;
  const close = (): void => {
    open = false;
    unsubscribe();
    for (const reader of readers.splice(0)) reader(DONE);
  };
  const unsubscribe = subscribe((event) => {
    const reader = readers.shift();
    if (reader) reader({ done: false, value: event });
    else incoming.push(event);
    if (event.type === 'agent_end') close();
  }, close);
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next() {
      if (outgoing.length === 0) {
        outgoing = incoming.toReversed();
        incoming = [];
      }
      const value = outgoing.pop();
      if (value) return Promise.resolve({ done: false, value });
      return open ? new Promise((resolve) => readers.push(resolve)) : Promise.resolve(DONE);
    },
    return() {
      outgoing = [];
      incoming = [];
      close();
      return Promise.resolve(DONE);
    },
  };
}
