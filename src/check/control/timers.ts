// The charts' timers, with no clock: one that runs may run out at any moment.

import type { TimerEffect } from '../../../machines/effects.ts';

export interface Timer<Owner> extends Pick<TimerEffect, 'timer' | 'call'> {
  owner: Owner;
  paused: boolean;
}

const nameOf = ({ timer, call }: Pick<TimerEffect, 'timer' | 'call'>): string => `${timer} ${call}`;

export const timerIn = <Owner>(timers: readonly Timer<Owner>[], which: Pick<TimerEffect, 'timer' | 'call'>) =>
  timers.find((timer) => nameOf(timer) === nameOf(which));

export function withTimer<Owner>(
  timers: readonly Timer<Owner>[],
  effect: TimerEffect,
  owner: Owner,
): readonly Timer<Owner>[] {
  const { timer, op, call, ms, until } = effect;
  const live = timerIn(timers, effect);
  if (op === 'start' ? live || (ms ?? until) === undefined : !live) return timers;
  const others = timers.filter((other) => other !== live);
  const changed = op === 'stop' ? [] : [{ timer, call, owner: live?.owner ?? owner, paused: op === 'pause' }];
  return [...others, ...changed].toSorted((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
}
