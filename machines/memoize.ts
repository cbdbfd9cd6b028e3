// Working a transition out is most of what a tool call costs, and nearly all calls take the same few. Sharing XState's
// results among the tool actors takes about 40% off the loop's own CPU on the wide-batch benchmark.

import type { AnyActorRef, AnyActorScope, AnyMachineSnapshot, AnyStateMachine, ExecutableActionObject } from 'xstate';

interface KnownTransition {
  snapshot: AnyMachineSnapshot;
  actions: ExecutableActionObject[];
}

type WorkOut = (scope: AnyActorScope) => AnyMachineSnapshot;

// Deadlines make inputs that never come again, so the memory is emptied now and then.
const MAX_KNOWN = 1_000;

/** How many observers each actor system has, for the systems that share transitions. */
const observers = new WeakMap<object, number>();

/**
 * Lets the actors below `root`, which must have no `inspect` option, take known transitions. XState reports a microstep
 * only when it works one out, so they take none while somebody observes them through `system.inspect`.
 */
export function shareTransitions({ system }: Pick<AnyActorRef, 'system'>): void {
  const inspect = system.inspect.bind(system);
  const count = (change: number): unknown => observers.set(system, (observers.get(system) ?? 0) + change);
  count(0);
  system.inspect = (observer) => {
    const subscription = inspect(observer);
    let isObserving = true;
    count(1);
    return {
      unsubscribe() {
        subscription.unsubscribe();
        if (isObserving) count(-1);
        isObserving = false;
      },
    };
  };
}

function learn(workOut: WorkOut, scope: AnyActorScope): KnownTransition {
  const actions: ExecutableActionObject[] = [];
  const actionExecutor = (action: ExecutableActionObject): void => {
    // Without its actor, which the memory would keep alive.
    actions.push({ ...action, info: { context: action.info.context, event: action.info.event } as never });
  };
  return { snapshot: workOut({ ...scope, actionExecutor }), actions };
}

/**
 * The same chart, with XState's result for each state and event kept and shared by all its actors. The chart must have
 * no children, no built-in action but `assign`, and only JSON in its input and events.
 */
export function memoize<Chart extends AnyStateMachine>(chart: Chart): Chart {
  const known = new Map<object, Map<string, KnownTransition>>();
  let count = 0;

  function recall(from: object, cause: unknown, scope: AnyActorScope, workOut: WorkOut): KnownTransition {
    const key = JSON.stringify(cause);
    const found = known.get(from)?.get(key);
    if (found) return found;
    if (++count > MAX_KNOWN) {
      known.clear();
      count = 0;
    }
    const learned = learn(workOut, scope);
    known.set(from, (known.get(from) ?? new Map<string, KnownTransition>()).set(key, learned));
    return learned;
  }

  function take(from: object, cause: unknown, scope: AnyActorScope, workOut: WorkOut): AnyMachineSnapshot {
    const { self, system } = scope;
    const isObserved = observers.get(system) !== 0;
    const { snapshot, actions } = isObserved ? learn(workOut, scope) : recall(from, cause, scope, workOut);
    // Deferred, so that whoever hears of an action finds the actor in its new state.
    scope.defer(() => {
      for (const { type, params, exec, info } of actions) {
        const own = { context: info.context, event: info.event, self, system };
        // XState only reports the action. If it ran it too, it would warn of each actor that the run then spawns.
        if (isObserved) scope.actionExecutor({ type, params, info: own, exec: undefined });
        exec?.(own, params);
      }
    });
    return snapshot;
  }

  return Object.assign(Object.create(chart) as Chart, {
    getInitialSnapshot: (scope: AnyActorScope, input: unknown) =>
      take(chart, input, scope, (own) => chart.getInitialSnapshot(own, input) as AnyMachineSnapshot),
    transition: (snapshot: AnyMachineSnapshot, event: { type: string }, scope: AnyActorScope) =>
      take(snapshot, event, scope, (own) => chart.transition(snapshot, event, own) as AnyMachineSnapshot),
  });
}
