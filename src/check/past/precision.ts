// How much of the past a search remembers. What it leaves out can go either way, so less is quicker and never unsound.

import type { Counter } from '../control/chart-steps.ts';

/**
 * `input` counts what the user sends. `callCount` counts a run's calls, which bounds how often any can be repeated.
 * `repeats` counts each example call by itself, which shows what real runs do and proves nothing: a model can vary its
 * arguments for ever.
 */
export type Tracked = Counter | 'input' | 'workflow' | 'callCount' | 'repeats';

export interface Precision {
  /** What hooks and predicates are given truly. */
  readonly reads: ReadonlySet<string>;
  readonly tracked: ReadonlySet<Tracked>;
  /** The tools whose calls of unknown outcome are remembered. Any call of another may be a repeat of one. */
  readonly guarded: ReadonlySet<string>;
  /** Lowers the limit of one counter by so much. */
  readonly headStart?: Partial<Record<Counter, number>>;
}

export const NO_PAST: Precision = { reads: new Set(), tracked: new Set(), guarded: new Set() };

export interface More {
  reads?: Iterable<string>;
  tracked?: Iterable<Tracked>;
  guarded?: Iterable<string>;
}

export function withMore(precision: Precision, { reads = [], tracked = [], guarded = [] }: More): Precision {
  const all = {
    reads: new Set([...precision.reads, ...reads]),
    tracked: new Set([...precision.tracked, ...tracked]),
    guarded: new Set([...precision.guarded, ...guarded]),
  };
  if (all.reads.has('workflow')) all.tracked.add('workflow');
  return all;
}

export const sizeOf = ({ reads, tracked, guarded }: Precision): number => reads.size + tracked.size + guarded.size;
