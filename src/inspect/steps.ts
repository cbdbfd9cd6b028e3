// The only module that reads XState's inspection events. It turns them into actors and their steps.

import type {
  AnyActorRef,
  AnyMachineSnapshot,
  InspectedMicrostepEvent,
  InspectedSnapshotEvent,
  StateValue,
} from 'xstate';
import { guardName, pathsIn } from './graph.ts';
import type { Fact } from './trace.ts';

export type ChartFact = Extract<Fact, { type: 'actor' | 'step' }>;
type ActorFact = Extract<Fact, { type: 'actor' }>;

const stateOf = (snapshot: AnyMachineSnapshot): string => pathsIn(snapshot.value as StateValue).join();

export interface StepCallbacks {
  report: (fact: ChartFact) => void;
  /** Gets the root actor's context after each of its events. */
  onRootEvent: (context: unknown) => void;
  /** Wraps the observer, since a throw inside one would kill the actor that is being watched. */
  guard: <Event>(observer: (event: Event) => void) => (event: Event) => void;
}

/** Reports the actors that there are now, then each new one and each transition. Gives a function that stops. */
export function followSteps(root: AnyActorRef, { report, onRootEvent, guard: guarded }: StepCallbacks): () => void {
  const known = new WeakSet<object>();
  const announce = (actor: AnyActorRef, snapshot: AnyMachineSnapshot, state: string): ActorFact => {
    known.add(actor);
    return { type: 'actor', actor: actor.id, chart: snapshot.machine.id, state };
  };
  const discover = (actor: AnyActorRef): void => {
    const snapshot = actor.getSnapshot() as AnyMachineSnapshot;
    // A call that has finished stays a child until its batch ends, and only then does its result reach the history.
    const final = snapshot.status === 'done' || undefined;
    if (snapshot.status !== 'active' && !(final && snapshot.machine.id === 'tool')) return;
    report({ ...announce(actor, snapshot, stateOf(snapshot)), earlier: true, final });
    for (const child of Object.values(snapshot.children as Record<string, AnyActorRef>)) discover(child);
  };
  discover(root);

  // A child takes its first steps inside the step that spawns it, which is reported later. They wait for that one.
  let early: ChartFact[] = [];
  const hold = (fact: ChartFact): void => void early.push(fact);
  const onSnapshot = guarded(({ actorRef, snapshot }: InspectedSnapshotEvent): void => {
    const current = snapshot as AnyMachineSnapshot;
    if (current.status === 'active') report(announce(actorRef as AnyActorRef, current, stateOf(current)));
  });
  const onStep = guarded((event: InspectedMicrostepEvent): void => {
    const actor = event.actorRef as AnyActorRef;
    const snapshot = event.snapshot as AnyMachineSnapshot;
    const isUnborn = event.event.type === 'xstate.init';
    const tell = isUnborn ? hold : report;
    if (actor === root) onRootEvent(snapshot.context);
    for (const { source, target, guard, eventType } of event._transitions) {
      // With neither a target nor a guard, a transition only keeps the books.
      if (!target && !guard) continue;
      const from = source.path.join('.');
      const to = stateOf(snapshot);
      if (!known.has(actor)) tell(announce(actor, snapshot, from || to));
      const final = snapshot.status === 'done' || undefined;
      tell({ type: 'step', actor: actor.id, from, to, event: eventType, guard: guardName(guard), final });
    }
    if (isUnborn || early.length === 0) return;
    for (const fact of early) report(fact);
    early = [];
  });
  const subscription = root.system.inspect((event) => {
    if (event.type === '@xstate.microstep') onStep(event);
    else if (event.type === '@xstate.snapshot' && !known.has(event.actorRef)) onSnapshot(event);
  });
  return () => subscription.unsubscribe();
}
