// Working a transition out is most of what a tool call costs, and nearly all calls take the same few.

import type { AnyActorScope, AnyMachineSnapshot, AnyStateMachine, ExecutableActionObject } from 'xstate';

// XState leaves this out of its types. A test compares what an observer sees with and without the memory.
interface Inspectable {
  _sendInspectionEvent(event: object): void;
}

interface Step {
  snapshot: AnyMachineSnapshot;
  actions: ExecutableActionObject[];
  inspected: object[];
}

// Deadlines make inputs that never come again, so the memory is emptied now and then.
const MAX_STEPS = 1_000;

/**
 * The same chart, with XState's result for each state and event kept and shared by all its actors. The chart must have
 * no children, no built-in action but `assign`, and only JSON in its input and events.
 */
export function memoize<Chart extends AnyStateMachine>(chart: Chart): Chart {
  let steps = new Map<object, Map<string, Step>>();
  let count = 0;

  function learn(work: (scope: AnyActorScope) => AnyMachineSnapshot, scope: AnyActorScope): Step {
    const [actions, inspected]: [Step['actions'], object[]] = [[], []];
    const system = {
      ...scope.system,
      _sendInspectionEvent: (event: object) => void inspected.push({ ...event, actorRef: undefined }),
    };
    const actionExecutor = (action: ExecutableActionObject): void =>
      void actions.push({ ...action, info: { context: action.info.context, event: action.info.event } as never });
    return { snapshot: work({ ...scope, system, actionExecutor }), actions, inspected };
  }

  function take(
    from: object,
    cause: unknown,
    scope: AnyActorScope,
    work: (scope: AnyActorScope) => AnyMachineSnapshot,
  ) {
    const key = JSON.stringify(cause);
    let step = steps.get(from)?.get(key);
    if (!step) {
      if (++count > MAX_STEPS) [steps, count] = [new Map(), 0];
      step = learn(work, scope);
      steps.set(from, (steps.get(from) ?? new Map<string, Step>()).set(key, step));
    }
    const { self, system } = scope;
    const observers = system as unknown as Inspectable;
    const { actions, inspected } = step;
    for (const event of inspected) observers._sendInspectionEvent({ ...event, actorRef: self });
    // Deferred, so that whoever hears of an action finds the actor in its new state.
    scope.defer(() => {
      for (const { type, params, exec, info } of actions) {
        observers._sendInspectionEvent({ type: '@xstate.action', actorRef: self, action: { type, params } });
        exec?.({ context: info.context, event: info.event, self, system }, params);
      }
    });
    return step.snapshot;
  }

  return Object.assign(Object.create(chart) as Chart, {
    getInitialSnapshot: (scope: AnyActorScope, input: unknown) =>
      take(chart, input, scope, (own) => chart.getInitialSnapshot(own, input) as AnyMachineSnapshot),
    transition: (snapshot: AnyMachineSnapshot, event: { type: string }, scope: AnyActorScope) =>
      take(snapshot, event, scope, (own) => chart.transition(snapshot, event, own) as AnyMachineSnapshot),
  });
}
