// The gate of a replay. It holds the charts' effects back, so that each can be let through at the very moment that the
// search meant. It sets no timer.

import type { AnyActorRef, AnyEventObject } from 'xstate';
import type { Effect, TimerEffect } from '../../../machines/effects.ts';
import { answer, route } from '../../kernel/run/controls.ts';
import { timerIn, withTimer, type Timer } from '../control/timers.ts';
import type { Cue } from '../subject/steps.ts';

/** A stand-in that waits to be told what to do. */
export interface Waiter {
  type: Cue['type'];
  call?: number | undefined;
  /** The actor of the call. */
  owner?: AnyActorRef | undefined;
  give(cue: Cue): void;
}

export interface RunWatcher {
  opened(): void;
  suspended(): void;
  released(): void;
}

const isActive = (actor: AnyActorRef): boolean => (actor.getSnapshot() as { status: string }).status === 'active';

export class HeldEffects {
  waiters: Waiter[] = [];
  readonly #watcher: RunWatcher;
  readonly #owners: AnyActorRef[] = [];
  #jobs: (() => void)[] = [];
  #windDown: (() => void) | undefined;
  #outbox: (() => void)[] = [];
  #timers: readonly Timer<AnyActorRef>[] = [];

  constructor(watcher: RunWatcher) {
    this.#watcher = watcher;
  }

  get hasAnswers(): boolean {
    return this.#outbox.length > 0;
  }

  get hasWork(): boolean {
    return this.#jobs.length > 0 || (this.#windDown !== undefined && this.waiters.length === 0);
  }

  /** Those that can run out. */
  get timers(): Timer<unknown>[] {
    return this.#timers.filter(({ paused }) => !paused);
  }

  get isEmpty(): boolean {
    return !this.hasAnswers && !this.hasWork && this.waiters.length === 0 && this.timers.length === 0;
  }

  hold(effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void): void {
    const send = (event: AnyEventObject): void => this.sendLater(actor, event);
    const job = (): void => pass(Object.create(actor, { send: { value: send } }) as AnyActorRef);
    route(effect, actor, {
      timer: (timer) => {
        this.#timers = withTimer(this.#timers, timer, actor);
      },
      windDown: () => {
        this.#windDown = job;
      },
      suspend: () => {
        this.#watcher.suspended();
        job();
      },
      release: () => {
        this.#watcher.released();
        job();
      },
      cancel: job,
      abandon: job,
      work: (work) => {
        if (work.type === 'begin') {
          this.clear();
          this.#watcher.opened();
        }
        if ('call' in work) this.#owners[work.call] = actor;
        this.#jobs.push(job);
      },
    });
  }

  sendLater(actor: AnyActorRef, event: AnyEventObject): void {
    this.#outbox.push(() => answer(actor, event));
  }

  doWork(): void {
    const job = this.#jobs.shift() ?? this.#windDown;
    if (job === this.#windDown) this.#windDown = undefined;
    job?.();
  }

  sendAnswers(): void {
    for (const send of this.#outbox.splice(0)) send();
  }

  /** Undefined if no such timer runs. */
  ringerOf(which: Pick<TimerEffect, 'timer' | 'call'>): (() => void) | undefined {
    const live = timerIn(this.#timers, which);
    if (!live || live.paused) return undefined;
    return () => {
      this.#timers = this.#timers.filter((other) => other !== live);
      answer(live.owner, { type: `${which.timer}.elapsed` });
    };
  }

  wait(type: Cue['type'], call: number | undefined): Promise<Cue> {
    const owner = call === undefined ? undefined : this.#owners[call];
    return new Promise((give) => this.waiters.push({ type, call, owner, give }));
  }

  /** Undefined if no stand-in waits for this cue. */
  giverOf(cue: Cue): (() => void) | undefined {
    const waiter = this.waiters.find(({ type, call }) => type === cue.type && call === Reflect.get(cue, 'call'));
    if (!waiter) return undefined;
    return () => {
      this.waiters = this.waiters.filter((other) => other !== waiter);
      waiter.give(cue);
    };
  }

  /** A tool whose call was answered without it ends now, and so does a request that was given up. */
  endLateWaiters(isCancelled: boolean): void {
    const late = this.waiters.filter(({ owner }) => (owner ? !isActive(owner) : isCancelled));
    this.waiters = this.waiters.filter((waiter) => !late.includes(waiter));
    for (const { type, call = 0, give } of late) {
      if (type === 'tool') give({ type, call, outcome: { is: 'return', value: new Error('It ended late.') } });
      if (type === 'reconcile') give({ type, call, found: 'unknown' });
    }
  }

  clear(): void {
    this.#jobs = [];
    this.#outbox = [];
    this.#timers = [];
    this.#windDown = undefined;
    this.waiters = [];
  }
}
