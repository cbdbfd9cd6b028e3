// Working a transition out is most of what the charts cost, and nearly all events take the same few paths. So XState
// works each path out once: which guards it asks and which actions it takes, in order, and where it ends. From then on
// those guards and actions are called directly. This is kept because it takes about half off the CPU of the
// wide-batch benchmark. To measure that again, make `allowKnownPaths` do nothing.

import { assign } from 'xstate';
import type { AnyActorRef, AnyActorScope, AnyEventObject, AnyMachineSnapshot, AnyStateMachine } from 'xstate';
import { actOf, type Passage } from './actions.ts';

/** Asks a guard, or takes an action. An action counts as a guard that says no. */
type Visit = (passage: Passage, params: unknown) => boolean | void;

/** The known paths from one state, for one kind of event, form a tree that forks at each guard. */
interface Waypoint {
  visit: Visit;
  params: unknown;
  ifYes?: Path;
  ifNo?: Path;
}

type Path = Waypoint | { end: AnyMachineSnapshot };

/** The way that one passage went. */
interface Trail {
  visits: { visit: Visit; params: unknown; answer: 'ifYes' | 'ifNo' }[];
  end: AnyMachineSnapshot;
}

/** The actor systems that may take known paths. */
const systems = new WeakMap<object, { observers: number }>();

/**
 * Lets `root`, which must have no `inspect` option, and the actors below it take known paths. XState reports a microstep
 * only when it works one out, so they take none while somebody observes them through `system.inspect`.
 */
export function allowKnownPaths(root: AnyActorRef): void {
  const { system } = root;
  const inspect = system.inspect.bind(system);
  const allowed = { observers: 0 };
  systems.set(system, allowed);
  system.inspect = (observer) => {
    const subscription = inspect(observer);
    let isObserving = true;
    allowed.observers++;
    return {
      unsubscribe() {
        subscription.unsubscribe();
        if (isObserving) allowed.observers--;
        isObserving = false;
      },
    };
  };
}

const takesKnownPaths = ({ system }: AnyActorScope): boolean => systems.get(system)?.observers === 0;

/** Where the passage ends. Undefined if a guard gives an answer that it has not given there before. */
function follow(start: Path | undefined, passage: Passage): AnyMachineSnapshot | undefined {
  let path = start;
  while (path && 'visit' in path) path = path.visit(passage, path.params) ? path.ifYes : path.ifNo;
  return path?.end;
}

/** `known` with one more way through it. */
function withTrail(known: Path | undefined, { visits: [first, ...visits], end }: Trail): Path {
  if (!first) return { end };
  const { visit, params, answer } = first;
  const waypoint = (known as Waypoint | undefined) ?? { visit, params, ifYes: undefined, ifNo: undefined };
  waypoint[answer] = withTrail(waypoint[answer], { visits, end });
  return waypoint;
}

/** Has XState work a passage out, on a copy of the chart whose guards and actions note their turn. */
function trailFinder(chart: AnyStateMachine): (from: AnyMachineSnapshot | undefined, passage: Passage) => Trail {
  let finding: { passage: Passage; visits: Trail['visits'] } | undefined;
  const noted = (visit: Visit) => (_: unknown, params: unknown) => {
    const isYes = Boolean(finding && visit(finding.passage, params));
    finding?.visits.push({ visit, params, answer: isYes ? 'ifYes' : 'ifNo' });
    return isYes;
  };
  // XState takes an assign() in its turn, and any other action only after the transition.
  const notedAction = (type: string) => {
    const act = noted(actOf(chart, type));
    return assign((args, params) => {
      act(args, params);
      return {};
    });
  };
  const { guards, actions } = chart.implementations;
  const noting = chart.provide({
    guards: Object.fromEntries(Object.entries(guards).map(([name, guard]) => [name, noted(guard as unknown as Visit)])),
    actions: Object.fromEntries(Object.keys(actions).map((type) => [type, notedAction(type)])),
  }) as AnyStateMachine;

  return (from, passage) => {
    const { context, event, scope } = passage;
    const visits: Trail['visits'] = [];
    finding = { passage, visits };
    try {
      const { value, status, error } = from
        ? noting.transition(noting.resolveState({ value: from.value, context }), event, scope)
        : noting.getInitialSnapshot(scope, event.input);
      // XState catches what is thrown on the way to the initial state. Half a trail must not be kept.
      if (status === 'error') throw error;
      return { visits, end: chart.resolveState({ value, context: {} }) };
    } finally {
      finding = undefined;
    }
  };
}

/** Does what the passage has gathered, and gives the snapshot after it. */
function arrive(end: AnyMachineSnapshot, passage: Passage, before: Record<string, AnyActorRef>): AnyMachineSnapshot {
  const { chart, scope, context, effects, orders } = passage;
  const children = orders.length > 0 ? { ...before } : before;
  for (const effect of effects) scope.actionExecutor(effect);
  for (const order of orders) order(children);
  if (end.status === 'active') return { ...end, context, children };
  for (const child of Object.values(children)) scope.defer(() => scope.stopChild(child));
  const output: unknown = (chart.config.output as (args: object) => unknown)({ context });
  return { ...end, context, children, output } as AnyMachineSnapshot;
}

const CHILD_DONE = 'xstate.done.actor.';

/** The ends of all children take the same paths. XState's other events, such as a stop, take none. */
function kindOf({ type }: AnyEventObject): string | undefined {
  if (!type.startsWith('xstate.')) return type;
  return type.startsWith(CHILD_DONE) ? CHILD_DONE : undefined;
}

/**
 * The same chart, with the paths that its actors have taken kept for all of them. Its guards and actions must be named,
 * with fixed params. Its built-in actions must come from actions.ts, it may have no `invoke`, `after` or history state,
 * and its output may read only the context.
 */
export function withKnownPaths<Chart extends AnyStateMachine>(chart: Chart): Chart {
  const findTrail = trailFinder(chart);
  /** By state, and then by the kind of event. */
  const paths = new Map<string, Map<string, Path>>();

  function pathsFrom(from: AnyMachineSnapshot | undefined): Map<string, Path> {
    const value: unknown = from?.value ?? '';
    const state = typeof value === 'string' ? value : JSON.stringify(value);
    let known = paths.get(state);
    if (!known) paths.set(state, (known = new Map<string, Path>()));
    return known;
  }

  function take(
    from: AnyMachineSnapshot | undefined,
    kind: string,
    event: AnyEventObject,
    context: object,
    scope: AnyActorScope,
  ): AnyMachineSnapshot {
    const known = pathsFrom(from);
    let passage: Passage = { chart, scope, self: scope.self, event, context, effects: [], orders: [] };
    let end = follow(known.get(kind), passage);
    if (!end) {
      // Nothing outside the passage has changed yet, so it can start over.
      passage = { ...passage, context, effects: [], orders: [] };
      const trail = findTrail(from, passage);
      known.set(kind, withTrail(known.get(kind), trail));
      end = trail.end;
    }
    return arrive(end, passage, from?.children ?? {});
  }

  function getInitialSnapshot(scope: AnyActorScope, input: unknown): AnyMachineSnapshot {
    if (!takesKnownPaths(scope)) return chart.getInitialSnapshot(scope, input) as AnyMachineSnapshot;
    const context = (chart.config.context as (args: object) => object)({ input });
    return take(undefined, 'start', { type: 'xstate.init', input }, context, scope);
  }

  function transition(from: AnyMachineSnapshot, event: AnyEventObject, scope: AnyActorScope): AnyMachineSnapshot {
    const kind = kindOf(event);
    if (!takesKnownPaths(scope) || !kind || from.status !== 'active')
      return chart.transition(from, event, scope) as AnyMachineSnapshot;
    return take(from, kind, event, from.context as object, scope);
  }

  return Object.assign(Object.create(chart) as Chart, { getInitialSnapshot, transition });
}
