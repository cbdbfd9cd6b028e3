// A chart with its geometry, as scripts/layout makes it from a machine and the page draws it.

import type { Box, Point } from './geometry.ts';

/** States are named by their path. The root, whose transitions apply in any state, has the empty path. */
export interface Transition {
  from: string;
  /** Empty for an eventless transition. */
  event: string;
  guard?: string;
  /** It has no guard, and follows guarded transitions for the same event. */
  otherwise: boolean;
  /** Absent if the state stays. */
  to?: string;
}

export interface State {
  path: string;
  label: string;
  description: string;
  kind: 'atomic' | 'transient' | 'compound' | 'final' | 'any';
  initial: boolean;
}

export interface PlacedState extends State, Box {
  main: boolean;
  /** Some of its exits are drawn as a stub, and not as edges. */
  stub: boolean;
}

/** All transitions from one state to another. */
export interface Edge {
  from: string;
  to: string;
  main: boolean;
  points: Point[];
  /** Absent where there is no room. The page then names the transition when it is taken. */
  label?: Box & { text: string };
}

export interface Chart {
  id: string;
  width: number;
  height: number;
  states: PlacedState[];
  edges: Edge[];
  transitions: Transition[];
  /** Says where the stubs lead. */
  legend: string;
}

export const STUB_LENGTH = 13;

const eventLabel = (event: string): string =>
  event.startsWith('xstate.done.actor.') ? `${event.slice('xstate.done.actor.'.length)} done` : event;

/** The shortest words that tell a transition from its siblings. */
export const shortLabel = ({ event, guard, otherwise }: Transition): string =>
  guard ? `[${guard}]` : eventLabel(event) || (otherwise ? 'else' : 'always');

export const fullLabel = ({ event, guard, otherwise }: Transition): string =>
  `${eventLabel(event) || 'always'}${guard ? ` [${guard}]` : otherwise ? ' [else]' : ''}`;
