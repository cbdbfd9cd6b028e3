// A clock that can stand still, so that no timeout runs while an agent is paused.

import type { Clock } from '../../kernel/run/timers.ts';

interface Alarm {
  due: number;
  ring: () => void;
  cancel?: () => void;
}

export class StoppableClock implements Clock {
  readonly base: Clock;
  readonly #alarms = new Set<Alarm>();
  /** How far it is behind its base. */
  #lag = 0;
  #stoppedAt: number | undefined;
  /** An agent's clock also stands still while an agent that is nested in it is paused. */
  #stops = 0;

  constructor(base: Clock) {
    this.base = base;
  }

  now(): number {
    return this.#stoppedAt ?? this.base.now() - this.#lag;
  }

  after(ms: number, ring: () => void): () => void {
    const alarm: Alarm = { due: this.now() + ms, ring };
    this.#alarms.add(alarm);
    if (this.#stops === 0) this.#set(alarm);
    return () => {
      alarm.cancel?.();
      this.#alarms.delete(alarm);
    };
  }

  stop(): void {
    this.#stoppedAt = this.now();
    this.#stops++;
    for (const alarm of this.#alarms) alarm.cancel?.();
  }

  start(): void {
    this.#stops--;
    if (this.#stops > 0) return;
    this.#lag = this.base.now() - this.now();
    this.#stoppedAt = undefined;
    for (const alarm of this.#alarms) this.#set(alarm);
  }

  /** Tells the true time again. Call it between runs, when no deadline depends on it. */
  catchUp(): void {
    this.#lag = 0;
  }

  #set(alarm: Alarm): void {
    alarm.cancel = this.base.after(Math.max(0, alarm.due - this.now()), () => {
      this.#alarms.delete(alarm);
      alarm.ring();
    });
  }
}
