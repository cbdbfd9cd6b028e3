// The built-in actions of XState that the run and tool charts use. Each comes with what it does on a known path, where
// XState does not resolve it: see known-paths.ts.

import * as xstate from 'xstate';
import type { AnyActorLogic, AnyActorRef, AnyActorScope, AnyEventObject, AnyStateMachine } from 'xstate';

/** One event's way through a chart, as far as it has come. Nothing outside it has changed yet. */
export interface Passage {
  readonly chart: AnyStateMachine;
  readonly scope: AnyActorScope;
  readonly self: AnyActorRef;
  readonly event: AnyEventObject;
  context: object;
  /** The chart's own actions, which ask for effects. */
  readonly effects: xstate.ExecutableActionObject[];
  /** What is to happen to other actors. It may change `children`. */
  readonly orders: ((children: Record<string, AnyActorRef>) => void)[];
}

/** What an action does to a passage. */
export type Act = (passage: Passage, params: unknown) => void;

const acts = new WeakMap<object, Act>();

/** What the action of this name does to a passage. */
export function actOf(chart: AnyStateMachine, type: string): Act {
  const action = chart.implementations.actions[type] as xstate.ExecutableActionObject['exec'] & object;
  const builtIn = acts.get(action);
  if (builtIn) return builtIn;
  return ({ context, event, scope: { self, system }, effects }, params) => {
    effects.push({ type, params: params as never, exec: action, info: { context, event, self, system } });
  };
}

/** Wraps one of XState's action creators. `actFor` gets the same arguments, and gives the new action's `Act`. */
function withAct<Make extends (...args: never[]) => object>(make: Make, actFor: (...args: never[]) => Act): Make {
  return ((...args: never[]) => {
    const action = make(...args);
    acts.set(action, actFor(...args));
    return action;
  }) as Make;
}

type Given<T> = T | ((args: Passage, params: unknown) => T);

const valueOf = <T>(given: Given<T>, passage: Passage, params: unknown): T =>
  typeof given === 'function' ? (given as (args: Passage, params: unknown) => T)(passage, params) : given;

/** Unlike XState's, it takes no function for a single property: give values, or one function that gives them all. */
export const assign = withAct(xstate.assign, (change: Given<object>) => (passage, params) => {
  passage.context = { ...passage.context, ...valueOf(change, passage, params) };
});

export const spawnChild = withAct(
  xstate.spawnChild,
  (src: string, options: { id: Given<string>; input: Given<unknown> }) => (passage, params) => {
    const { chart, scope, orders } = passage;
    const id = valueOf(options.id, passage, params);
    const input = valueOf(options.input, passage, params);
    const logic = chart.implementations.actors[src] as AnyActorLogic;
    orders.push((children) => {
      const child = xstate.createActor(logic, { id, src, input, parent: scope.self });
      children[id] = child;
      scope.defer(() => child.start());
    });
  },
);

export const sendTo = withAct(xstate.sendTo, (to: Given<string>, what: Given<AnyEventObject>) => (passage, params) => {
  const id = valueOf(to, passage, params);
  const event = valueOf(what, passage, params);
  passage.orders.push(({ [id]: child }) => passage.scope.defer(() => child?.send(event)));
});

/** XState gives no other public way from an actor to the one that invoked or spawned it. */
export const parentOf = (actor: AnyActorRef): AnyActorRef | undefined => (actor as xstate.AnyActor).options.parent;

// XState's own throws if there is no parent, and a tool actor may run alone, as in a Temporal activity. Then it gets the
// event itself, and ignores it.
const sendAnyParent = ((what: AnyEventObject) =>
  xstate.sendTo(({ self }) => parentOf(self) ?? self, what)) as typeof xstate.sendParent;

export const sendParent = withAct(sendAnyParent, (what: Given<AnyEventObject>) => (passage, params) => {
  const { scope, self } = passage;
  const event = valueOf(what, passage, params);
  passage.orders.push(() => scope.defer(() => parentOf(self)?.send(event)));
});

export const stopChild = withAct(xstate.stopChild, (which: Given<string>) => (passage, params) => {
  const id = valueOf(which, passage, params);
  passage.orders.push((children) => {
    const child = children[id];
    delete children[id];
    if (child) passage.scope.defer(() => passage.scope.stopChild(child));
  });
});

export type Enqueue = (action: { type: string; params?: unknown }) => void;

/** Unlike XState's, it can enqueue only named actions. */
export const enqueueActions = withAct(
  xstate.enqueueActions,
  (collect: (args: Pick<Passage, 'context' | 'event'> & { enqueue: Enqueue }) => void) => (passage) => {
    const { chart, context, event } = passage;
    collect({ context, event, enqueue: ({ type, params }) => actOf(chart, type)(passage, params) });
  },
);
