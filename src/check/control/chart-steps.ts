// One event's effect on one chart, found by sending it to a real actor whose parent and children only take notes. Each
// is worked out once.

import { createActor, type AnyActorLogic, type AnyEventObject, type AnyStateMachine, type Snapshot } from 'xstate';
import { supplyEffects, type Effect } from '../../../machines/effects.ts';
import type { Policy, Spent } from '../../../machines/run-context.ts';
import { Choices } from '../explore/choices.ts';
import { Coverage } from './coverage.ts';
import { Interner } from '../explore/interner.ts';

/** The counters that would multiply the states. These hold 0 in their place. */
export const COUNTERS = ['turns', 'tokens', 'attempts', 'cuts'] as const;
export type Counter = (typeof COUNTERS)[number];

export const UNCOUNTED = Object.fromEntries(COUNTERS.map((counter) => [counter, 0]));

/** The counters that are known. `total` is the token count that an event carries. */
export type Counts = Partial<Record<Counter | 'total', number>>;

interface Context {
  policy?: Policy;
  spent?: Spent;
  delayMs?: number;
  waking?: readonly string[];
}

interface Persisted {
  status: Snapshot<unknown>['status'];
  value: string | object;
  context: Context;
}

export interface ActorState {
  readonly id: number;
  readonly name: string;
  readonly machine: AnyStateMachine;
  /** Undefined until the actor has started. */
  readonly snapshot: Persisted | undefined;
  readonly steps: Map<string, ChartStep>;
}

export type Output =
  | { effect: Effect }
  | { spawn: string; src: string; input: unknown }
  | { stop: string }
  /** With no `to`, it goes to the parent. */
  | { to?: string; event: AnyEventObject };

export interface Outcome {
  readonly id: number;
  readonly step: ChartStep;
  readonly next: ActorState;
  readonly outputs: readonly Output[];
  /** For each counter that the step looks at: the values that lead here, and what becomes of them. */
  readonly seen: Partial<Record<Counter, [before: number, after: number][]>>;
}

export interface ChartStep {
  readonly from: ActorState;
  readonly event: AnyEventObject;
  /** The counters that it looks at, and those of them that it compares with their limits. */
  readonly counters: Set<Counter>;
  readonly compared: Set<Counter>;
  /** Every way that it can go, whatever the counters hold. */
  readonly outcomes: Outcome[];
  /** The states and transitions that it goes through. */
  readonly coverage: Coverage;
  readonly byKey: Map<string, Outcome>;
  readonly given: Map<string, Map<Outcome, Counts> | undefined>;
}

interface Probe {
  key: string;
  next: ActorState;
  outputs: Output[];
  before: Counts;
  after: Counts;
}

// These follow from a counter, and the charts only ask whether they are above 0.
const signOnly = (key: string, value: unknown): unknown =>
  typeof value === 'number' && (key === 'delayMs' || key === 'attempt' || key === 'ms') ? Math.min(value, 1) : value;

const isCounter = (key: unknown): key is Counter => COUNTERS.includes(key as Counter);

/** The counts after a step that only adds to each, or sets it to 0. */
function carried({ step, seen }: Outcome, known: Counts): Counts | undefined {
  const after: Counts = {};
  for (const counter of step.counters) {
    const values = seen[counter] ?? [];
    const count = known[counter];
    if (count === undefined) continue;
    const added = new Set(values.map(([from, to]) => to - from));
    if (values.every(([, to]) => to === 0)) after[counter] = 0;
    else if (added.size === 1) after[counter] = count + ([...added][0] as number);
    else return undefined;
  }
  return after;
}

export class ChartSteps {
  readonly #limits: Policy['limits'];
  readonly #states = new Interner<ActorState>();
  readonly #isolated = new Map<AnyStateMachine, { id: number; logic: AnyStateMachine }>();
  #outputs: Output[] = [];
  #outcomes = 0;

  constructor({ limits }: Policy) {
    this.#limits = limits;
  }

  /** An actor that is yet to start. Its first event is `{ type: 'start', input }`. */
  unborn(machine: AnyStateMachine, name: string): ActorState {
    return this.#state(machine, name, undefined);
  }

  step(from: ActorState, event: AnyEventObject): ChartStep {
    const key = JSON.stringify(event);
    let step = from.steps.get(key);
    if (step) return step;
    step = {
      from,
      event,
      counters: new Set(),
      compared: new Set(),
      outcomes: [],
      coverage: new Coverage(),
      byKey: new Map(),
      given: new Map(),
    };
    from.steps.set(key, step);
    for (const { key: found, next, outputs, before, after } of this.#probes(step, {})) {
      const outcome: Outcome = step.byKey.get(found) ?? { id: this.#outcomes++, step, next, outputs, seen: {} };
      if (!step.byKey.has(found)) step.outcomes.push(outcome);
      step.byKey.set(found, outcome);
      for (const counter of step.counters)
        (outcome.seen[counter] ??= []).push([before[counter] ?? 0, after[counter] ?? 0]);
    }
    return step;
  }

  /** The outcomes that these counts allow, each with the counts after it. Undefined if there is one that is new. */
  given(step: ChartStep, known: Counts): Map<Outcome, Counts> | undefined {
    const after = step.compared.size === 0 && step.outcomes.length === 1 && carried(step.outcomes[0] as Outcome, known);
    if (after) return new Map([[step.outcomes[0] as Outcome, after]]);
    const key = JSON.stringify(known);
    if (!step.given.has(key)) {
      const found = this.#probes(step, known).map(({ key: found, after }) => [step.byKey.get(found), after] as const);
      step.given.set(key, found.every(([outcome]) => outcome) ? new Map(found as [Outcome, Counts][]) : undefined);
    }
    return step.given.get(key);
  }

  // A counter is only ever compared with its limit, so 0 and the values round the limit stand for all.
  #probes(step: ChartStep, known: Counts): Probe[] {
    const { compared } = step;
    for (;;) {
      const noticed = step.counters.size + compared.size;
      const choices = new Choices();
      const probes: Probe[] = [];
      const open = [...step.counters].filter((counter) => known[counter] === undefined);
      const values = open.map((counter) => {
        const limit = this.#limits[counter] as number;
        if (compared.has(counter)) return [...new Set([0, limit - 1, limit, limit + 1])];
        // Once the step is known, a counter that made no difference to it needs no second value.
        const isIdle =
          step.outcomes.length > 0 &&
          step.outcomes.every(({ seen }) => new Set(seen[counter]?.map(([from]) => from)).size > 1);
        return isIdle ? [0] : [0, limit + 1];
      });
      do {
        const counts = { ...known };
        for (const [at, counter] of open.entries()) counts[counter] = choices.pick(values[at] as number[]);
        counts.total ??= counts.tokens ? counts.tokens + 1 : 0;
        probes.push(this.#probe(step, counts));
      } while (choices.next());
      if (noticed === step.counters.size + compared.size) return probes;
    }
  }

  #probe({ from, event, counters, compared, coverage }: ChartStep, before: Counts): Probe {
    let watching = false;
    const notice = (key: unknown, alsoIn?: Set<Counter>): void => {
      if (!watching || !isCounter(key) || this.#limits[key] === undefined) return;
      counters.add(key);
      alsoIn?.add(key);
    };
    const noticing = <T extends object>(target: T, alsoIn?: Set<Counter>): T =>
      new Proxy(target, { get: (_, key) => (notice(key, alsoIn), Reflect.get(target, key)) });
    const { total, ...counts } = before;
    const old = from.snapshot?.context;
    const context = old?.spent &&
      old.policy && {
        ...old,
        spent: noticing({ ...old.spent, ...counts }),
        policy: { ...old.policy, limits: noticing({ ...old.policy.limits }, compared) },
      };

    const parent = createActor(this.#noteTaker(), {
      inspect: (seen) => coverage.note(seen),
    }).start();
    supplyEffects(parent, (effect) => {
      this.#outputs.push({ effect });
    });
    const snapshot = from.snapshot && { ...from.snapshot, context: context ?? old };
    const outputs: Output[] = (this.#outputs = []);
    const actor = createActor(this.#isolate(from.machine).logic, {
      id: from.name,
      parent,
      input: event.input as unknown,
      snapshot: snapshot as Snapshot<unknown> | undefined,
    }).start();
    if (snapshot) {
      watching = true;
      if ('tokens' in event) notice('tokens');
      actor.send('tokens' in event ? { ...event, tokens: total } : event);
    }

    const { spent } = (actor.getSnapshot().context ?? {}) as Context;
    // To replace the counters is to touch them all.
    if (context && spent !== context.spent) for (const counter of COUNTERS) notice(counter);
    watching = false;
    const result = actor.getPersistedSnapshot() as unknown as Persisted;
    const after: Counts = {};
    if (spent) {
      for (const counter of COUNTERS) after[counter] = spent[counter];
      result.context = { ...result.context, spent: { ...spent, ...UNCOUNTED } };
    }
    if (result.context?.delayMs) result.context = { ...result.context, delayMs: 1 };
    if (result.context?.waking) result.context = { ...result.context, waking: result.context.waking.toSorted() };
    const next = this.#state(from.machine, from.name, result);
    const json = JSON.stringify(outputs, signOnly);
    return { key: `${next.id}${json}`, next, outputs: JSON.parse(json) as Output[], before, after };
  }

  #state(machine: AnyStateMachine, name: string, snapshot: Persisted | undefined): ActorState {
    const json = JSON.stringify(snapshot) ?? '';
    return this.#states.get(`${this.#isolate(machine).id} ${name} ${json}`, (id) => ({
      id,
      name,
      machine,
      snapshot: snapshot && (JSON.parse(json) as Persisted),
      steps: new Map(),
    }));
  }

  #isolate(machine: AnyStateMachine): { id: number; logic: AnyStateMachine } {
    let isolated = this.#isolated.get(machine);
    if (!isolated) {
      const names = Object.keys(machine.implementations.actors as object);
      const logic = machine.provide({ actors: Object.fromEntries(names.map((src) => [src, this.#noteTaker(src)])) });
      this.#isolated.set(machine, (isolated = { id: this.#isolated.size, logic }));
    }
    return isolated;
  }

  /** Takes the place of a child made from `src`, or else of the parent. */
  #noteTaker(src?: string): AnyActorLogic {
    const ACTIVE = { status: 'active' };
    return {
      getInitialSnapshot: (_, input: unknown) => ({ ...ACTIVE, isNew: true, input }),
      getPersistedSnapshot: () => ACTIVE as Snapshot<unknown>,
      start: ({ isNew, input }: { isNew?: boolean; input: unknown }, { id }) => {
        if (src && isNew) this.#outputs.push({ spawn: id, src, input });
      },
      transition: (snapshot: unknown, event: AnyEventObject, { id }) => {
        this.#outputs.push(event.type === 'xstate.stop' ? { stop: id } : src ? { to: id, event } : { event });
        return snapshot;
      },
    };
  }
}

const MOST_POLICIES = 8;
const byPolicy = new Map<string, ChartSteps>();

/** The steps depend on nothing but the policy, so the checks of one process share them. */
export function chartStepsFor(policy: Policy): ChartSteps {
  const key = JSON.stringify(policy);
  const steps = byPolicy.get(key) ?? new ChartSteps(policy);
  byPolicy.delete(key);
  byPolicy.set(key, steps);
  for (const oldest of [...byPolicy.keys()].slice(0, -MOST_POLICIES)) byPolicy.delete(oldest);
  return steps;
}
