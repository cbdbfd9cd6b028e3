// The charts' timers. It needs only setTimeout and Date, so it also runs in a workflow sandbox.

import type { TimerEffect } from '../../../machines/effects.ts';

// setTimeout fires at once when it is given more.
const LONGEST_TIMEOUT = 2 ** 31 - 1;

/** Calls `ring` once `deadline()` has passed. The deadline may move later meanwhile. Gives a function that cancels. */
export function alarm(deadline: () => number, ring: () => void): () => void {
  let handle: ReturnType<typeof setTimeout>;
  const wait = (): void => {
    const due = deadline();
    const left = Math.max(0, due - Date.now());
    handle = setTimeout(
      () => (left > LONGEST_TIMEOUT || deadline() > due ? wait() : ring()),
      Math.min(left, LONGEST_TIMEOUT),
    );
  };
  wait();
  return () => clearTimeout(handle);
}

export class Timers {
  readonly #live = new Map<string, { until: number; cancel: () => void; pausedWith?: number }>();

  perform({ timer, op, call, ms, until }: TimerEffect, send: (event: { type: string }) => void): void {
    const key = `${timer}:${call}`;
    const live = this.#live.get(key);
    const start = (at: number): void => {
      const ring = (): void => {
        this.#live.delete(key);
        send({ type: `${timer}.elapsed` });
      };
      this.#live.set(key, { until: at, cancel: alarm(() => at, ring) });
    };
    if (!live) {
      if (op === 'start' && (until ?? ms) !== undefined) start(until ?? Date.now() + (ms ?? 0));
    } else if (op === 'resume') {
      if (live.pausedWith !== undefined) start(Date.now() + live.pausedWith);
    } else if (op !== 'start') {
      live.cancel();
      if (op === 'pause') live.pausedWith = live.until - Date.now();
      else this.#live.delete(key);
    }
  }

  clear(): void {
    for (const { cancel } of this.#live.values()) cancel();
    this.#live.clear();
  }
}
