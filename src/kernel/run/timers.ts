// The charts' timers. By default they need only setTimeout and Date, so they also run in a workflow sandbox.

import type { TimerEffect } from '../../../machines/effects.ts';

export interface Clock {
  /** In milliseconds since the epoch. */
  now(): number;
  /** Calls `ring` after `ms`. Gives a function that cancels. */
  after(ms: number, ring: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, ring) {
    const timer = setTimeout(ring, ms);
    return () => clearTimeout(timer);
  },
};

// setTimeout fires at once when it is given more.
const LONGEST_TIMEOUT = 2 ** 31 - 1;

/** Calls `ring` once `deadline()` has passed. The deadline may move later meanwhile. Gives a function that cancels. */
export function alarm(deadline: () => number, ring: () => void, clock = systemClock): () => void {
  let cancel: () => void;
  function wait(): void {
    const due = deadline();
    const left = Math.max(0, due - clock.now());
    const isEarly = (): boolean => left > LONGEST_TIMEOUT || deadline() > due;
    cancel = clock.after(Math.min(left, LONGEST_TIMEOUT), () => (isEarly() ? wait() : ring()));
  }
  wait();
  return () => cancel();
}

/** What `promise` gives, or undefined if it takes longer than `ms`. If the run is cancelled first, only the promise counts. */
export function unlessLate<T>(ms: number, promise: Promise<T>, run: Timed): Promise<T | undefined> {
  const until = run.now() + ms;
  return new Promise((resolve, reject) => {
    const stopAlarm = alarm(
      () => until,
      () => resolve(undefined),
      run.env.clock,
    );
    run.onCancel.add(stopAlarm);
    promise.then(resolve, reject).finally(() => {
      stopAlarm();
      run.onCancel.delete(stopAlarm);
    });
  });
}

/** What `unlessLate` needs of a run. */
interface Timed {
  now(): number;
  env: { clock?: Clock };
  onCancel: Set<() => void>;
}

interface Timer {
  until: number;
  cancel(): void;
  /** The time that was left when it was paused. */
  pausedWith?: number;
}

export class Timers {
  readonly #clock: Clock;
  readonly #live = new Map<string, Timer>();

  constructor(clock = systemClock) {
    this.#clock = clock;
  }

  perform({ timer, op, call, ms, until }: TimerEffect, send: (event: { type: string }) => void): void {
    const key = `${timer}:${call}`;
    const live = this.#live.get(key);
    const clock = this.#clock;
    const ring = (): void => {
      this.#live.delete(key);
      send({ type: `${timer}.elapsed` });
    };
    const start = (at: number): void => {
      this.#live.set(key, { until: at, cancel: alarm(() => at, ring, clock) });
    };
    switch (op) {
      case 'start':
        if (!live && (until ?? ms) !== undefined) start(until ?? clock.now() + (ms ?? 0));
        break;
      case 'pause':
        live?.cancel();
        if (live) live.pausedWith ??= live.until - clock.now();
        break;
      case 'resume':
        if (live?.pausedWith !== undefined) start(clock.now() + live.pausedWith);
        break;
      case 'stop':
        live?.cancel();
        this.#live.delete(key);
    }
  }

  clear(): void {
    for (const timer of this.#live.values()) timer.cancel();
    this.#live.clear();
  }
}
