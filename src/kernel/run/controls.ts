// The one switch over the charts' effects, and what every host with real time does for them.

import type { AnyActorRef } from 'xstate';
import type { Control, Effect, Work } from '../../../machines/effects.ts';
import { Pending } from './pending.ts';
import { Timers, type Clock } from './timers.ts';

type ControlHandlers<Actor> = {
  [Type in Control['type']]: (effect: Extract<Control, { type: Type }>, actor: Actor) => void;
};

/** What a host does for each control effect, and for all work. A new effect does not compile until each host has it. */
export type Controls<Actor = AnyActorRef> = ControlHandlers<Actor> & { work(work: Work, actor: Actor): void };

export function route<Actor>(effect: Effect, actor: Actor, controls: Controls<Actor>): void {
  switch (effect.type) {
    case 'timer':
    case 'cancel':
    case 'windDown':
    case 'abandon':
    case 'suspend':
    case 'release':
      return controls[effect.type](effect as never, actor);
    default:
      return controls.work(effect, actor);
  }
}

/** A finished actor may still get the answer to an effect. It is dropped. */
export function answer(actor: AnyActorRef, event: { type: string } | undefined): void {
  if (event && (actor.getSnapshot() as { status: string }).status === 'active') actor.send(event);
}

export interface LiveControls extends Pick<Controls, 'timer' | 'windDown' | 'work'> {
  clearTimers(): void;
}

/** Runs the timers, and counts the work in flight so that an aborted run can wait for it. */
export function liveControls(
  doWork: (work: Work, actor: AnyActorRef) => Promise<void>,
  send: typeof answer,
  clock?: Clock,
): LiveControls {
  const timers = new Timers(clock);
  const inFlight = new Pending();
  async function windDown(actor: AnyActorRef): Promise<void> {
    // The transition that asks for this may go on to ask for work.
    await Promise.resolve();
    await inFlight.none();
    send(actor, { type: 'wound-down' });
  }
  return {
    work: (effect, actor) => inFlight.add(doWork(effect, actor)),
    windDown: (_, actor) => void windDown(actor),
    timer: (effect, actor) => timers.perform(effect, (event) => send(actor, event)),
    clearTimers: () => timers.clear(),
  };
}
