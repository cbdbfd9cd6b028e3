// A machine as plain data, and with the geometry that the page draws it by.

import type { Box, Point } from './geometry.ts';

/** States are named by their path. The root, whose transitions apply in any state, has the empty path. */
export interface TransitionName {
  from: string;
  /** Empty for an eventless transition. */
  event: string;
  /** Its place among the state's transitions for that event. */
  index: number;
}

export interface Transition extends TransitionName {
  guard?: string;
  /** It has no guard, and follows guarded transitions for the same event. */
  otherwise: boolean;
  /** Absent if the state stays. */
  to?: string;
  description?: string;
  /** It has no guard, target or action, which is how a state turns an event down. */
  forbids?: boolean;
}

export interface State {
  path: string;
  label: string;
  description: string;
  kind: 'atomic' | 'transient' | 'compound' | 'parallel' | 'history' | 'final' | 'any';
  initial: boolean;
  /** It is active together with its siblings. */
  region?: boolean;
  /** The tools that a workflow's state offers in its `meta`. */
  tools?: string[];
}

export interface Graph {
  states: State[];
  transitions: Transition[];
}

/** A line of text under a state's name: its tools, or an event that it takes without leaving. */
export interface Line {
  text: string;
  event?: string;
}

export const TITLE_HEIGHT = 27;
export const LINE_HEIGHT = 15;

export interface PlacedState extends State, Box {
  main: boolean;
  /** Some of its exits are drawn as a stub, and not as edges. */
  stub: boolean;
  /** In a workflow: where its name and its lines go, measured from its own corner. */
  head?: Box & { lines: Line[] };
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

export const parentOf = (path: string): string => path.slice(0, Math.max(path.lastIndexOf('.'), 0));

/** A state and those around it, outermost first. */
export const withAncestors = (path: string): string[] =>
  path.split('.').map((_, index, keys) => keys.slice(0, index + 1).join('.'));

/** Every state is within itself, and within the root. */
export const isWithin = (path: string, outer: string): boolean =>
  outer === '' || path === outer || path.startsWith(`${outer}.`);

const eventLabel = (event: string): string =>
  event.replace(/^xstate\.done\.actor\.(.*)/, '$1 done').replace(/^xstate\.done\.state\..*/, 'done');

/** The shortest words that tell a transition from its siblings. */
export const shortLabel = ({ event, guard, otherwise }: Transition): string =>
  guard ? `[${guard}]` : eventLabel(event) || (otherwise ? 'else' : 'always');

export const fullLabel = ({ event, guard, otherwise }: Transition): string =>
  `${eventLabel(event) || 'always'}${guard ? ` [${guard}]` : otherwise ? ' [else]' : ''}`;
