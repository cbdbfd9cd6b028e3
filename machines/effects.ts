// Everything the charts ask of the outside world. An effect holds only JSON references, and is answered by an event.

import type { AnyActorRef } from 'xstate';
import type { Ending, RunContext } from './run-context.ts';
import type { Refusal } from './calls.ts';

/** Work that reads or grows the history. It is answered only once its records are committed. */
export type Work =
  | { type: 'begin'; resumed: boolean }
  | { type: 'peek' }
  | { type: 'admit'; tickets: readonly string[] }
  /** With `mayCompact`, a request that needs a summary first is not sent. */
  | {
      type: 'request';
      mayCompact?: boolean;
      fallback: boolean;
      overflows: number;
      dropThinking: boolean;
      mediaCut?: RunContext['mediaCut'];
    }
  | { type: 'retry'; attempt: number; delayMs: number; fallback: boolean }
  | { type: 'compact'; fallback: boolean; overflows: number }
  | { type: 'check'; call: number }
  | { type: 'ask'; call: number }
  | { type: 'expire'; call: number }
  /** Unless `mayRepeat`, nothing is committed for a call that repeats a guarded one. */
  | { type: 'start'; call: number; mayRepeat: boolean }
  | { type: 'execute'; call: number; timed: boolean }
  | { type: 'reconcile'; call: number }
  | { type: 'receive'; call: number }
  | { type: 'refuse'; call: number; why: Refusal }
  | { type: 'deliver'; upTo: number }
  | { type: 'endTurn' }
  | { type: 'checkOutput' }
  | { type: 'correct' }
  | { type: 'settle' }
  | { type: 'end'; ending: Ending };

/** When it runs out, a timer sends `<timer>.elapsed` to the actor that started it. Starting a live one does nothing. */
export interface TimerEffect {
  type: 'timer';
  timer: 'backoff' | 'grace' | 'tool' | 'approval' | 'result';
  op: 'start' | 'stop' | 'pause' | 'resume';
  call?: number;
  ms?: number;
  /** An absolute deadline, in place of `ms`. */
  until?: number;
}

/** Effects on the work in flight. They take hold at once. */
export type Control =
  | TimerEffect
  /** Fire the abort signals, and start nothing more. */
  | { type: 'cancel' }
  /** Answer `wound-down` when no work is in flight. */
  | { type: 'windDown' }
  /** Stop waiting for listeners. */
  | { type: 'abandon' }
  /** Tell the caller that the run waits for a person. */
  | { type: 'suspend' }
  /** Let go of the run and leave its calls open. */
  | { type: 'release' };

export type Effect = Work | Control;

/** Performs effects and sends their answers to `actor`. It is called inside a transition, so it must not throw. */
export type Host = (effect: Effect, actor: AnyActorRef) => void;

// Keyed by actor system, so that all agents share one copy of each chart.
const hosts = new WeakMap<object, Host>();

/** Gives a root actor and its descendants their effects. Call it before `actor.start()`. */
export function supplyEffects(actor: Pick<AnyActorRef, 'system'>, host: Host): void {
  hosts.set(actor.system, host);
}

export function perform(self: AnyActorRef, effect: Effect): void {
  const host = hosts.get(self.system);
  if (!host) throw new Error('These charts have no effects. Call supplyEffects(actor, host) before actor.start().');
  host(effect, self);
}
