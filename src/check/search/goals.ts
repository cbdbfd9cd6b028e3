// What a search looks for: once as a place in the graph, and once as something that a real Agent is seen to do.

import { AGENT, RUN } from '../control/actors.ts';
import type { ControlState } from '../control/control-states.ts';
import type { Graph } from './graph.ts';
import type { DataState } from '../data/data-states.ts';
import { Interner } from '../explore/interner.ts';
import type { KnownPast, KnownPasts } from './known-pasts.ts';
import type { Present } from '../properties.ts';
import type { Reads } from '../watch/reads.ts';
import type { Replay } from '../replay/replay.ts';
import type { Finding } from '../watch/rules.ts';
import { breach, callsIn, queuedIn, statusOf, type Invariant } from '../watch/view.ts';

export interface Goal {
  /** What the goal itself has been seen to read of the past. */
  readonly reads: Reads;
  /** No run reaches it in fewer turns. */
  readonly turns?: number;
  /** False if it is plain without a search that the graph has no such place. */
  mayBeIn(graph: Graph): boolean;
  /** Must be true wherever it may be true: also if it depends on what the ledgers do not keep. */
  test(graph: Graph, pasts: KnownPasts): (edge: number, node: number, known: KnownPast) => boolean;
  shows(replay: Replay): string | undefined;
}

export const finding = (found: Finding, message: string): Goal => ({
  reads: new Set(),
  mayBeIn: (graph) => graph.findings.has(found),
  test: (graph) => (edge) => graph.finds(edge, found),
  shows: (replay) => (replay.findings.has(found) ? message : undefined),
});

export const deadEnd = (): Goal => ({
  reads: new Set(),
  mayBeIn: (graph) => graph.stuck.size > 0,
  test: (graph) => (_, node) => graph.stuck.has(node),
  shows: (replay) => (replay.isStuck ? 'The run is stuck: it has not ended, and it waits for nothing.' : undefined),
});

export const moreTurnsThan = (turns: number): Goal => ({
  reads: new Set(['turn']),
  turns,
  mayBeIn: () => true,
  test: (graph, pasts) => {
    const isCounted = pasts.knows(new Set(['turn']));
    return (edge, _, known) => (graph.done[edge]?.entry?.turns ?? 0) > 0 && (!isCounted || known.turn > turns);
  },
  shows: (replay) =>
    replay.turn > turns ? `A run takes more than ${turns} turn${turns === 1 ? '' : 's'}.` : undefined,
});

function cached<K, V>(make: (key: K) => V): (key: K) => V {
  const known = new Map<K, V>();
  return (key) => known.get(key) ?? (known.set(key, make(key)).get(key) as V);
}

export function breachOf(invariant: Invariant): Goal {
  const reads: Reads = new Set();
  return {
    reads,
    mayBeIn: () => true,
    test(graph, pasts) {
      // Many states look the same to the predicate, and it is asked once for each look.
      const looks = new Interner<Partial<Present>>();
      const look = (part: Partial<Present>): Partial<Present> => looks.get(JSON.stringify(part), () => part);
      const ofControl = cached(({ actors, input }: ControlState) =>
        look({ status: statusOf((actors[RUN] ?? actors[AGENT])?.snapshot?.value ?? 'idle'), queued: queuedIn(input) }),
      );
      const ofHeld = cached(({ data, batch }: DataState) => look(callsIn(data, batch)));
      const verdicts = cached((known: KnownPast) => {
        const past = pasts.pastOf(known);
        return cached((control: Partial<Present>) =>
          cached((calls: Partial<Present>) => {
            const seen: Reads = new Set();
            const isBroken = breach(invariant, { ...(control as Present), ...calls, ...past }, seen) !== undefined;
            for (const path of seen) reads.add(path);
            return isBroken || !pasts.knows(seen);
          }),
        );
      });
      return (_, node, known) =>
        verdicts(known)(ofControl(graph.control[node] as ControlState))(ofHeld(graph.held[node] as DataState));
    },
    shows: (replay) => breach(invariant, replay.view, reads),
  };
}
