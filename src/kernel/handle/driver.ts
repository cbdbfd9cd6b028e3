// All that the charts of one process need from the world around them. A store, the checker and the debugger each
// bring their own.

import type { AnyActorRef } from 'xstate';
import type { agentMachine } from '../../../machines/agent.ts';
import type { Effect } from '../../../machines/effects.ts';
import type { AgentRecord } from '../records/records.ts';
import type { Run } from '../run/run.ts';
import type { Clock } from '../run/timers.ts';

/**
 * Stands between the charts and their effects. It calls `pass` now, later or never. `pass` answers the actor that it
 * is given, so a gate can hold answers back too. A gate is called inside a transition, and must not throw.
 */
export type Gate = (effect: Effect, actor: AnyActorRef, pass: (actor: AnyActorRef) => void) => void;

export interface Driver {
  /** Gives no promise if there is nothing to wait for, and false if another process got there first. */
  commit?(records: readonly AgentRecord[], run?: Run): Promise<boolean> | undefined;
  gate?: Gate;
  clock?: Clock;
  newId?(): string;
  /** In place of the agent chart. */
  chart?: typeof agentMachine;
}
