// What a property remembers of the calls, as a small state machine that a search carries along.

import type { Json } from '../../kernel/json.ts';
import type { Budget } from '../explore/budget.ts';
import { Interner } from '../explore/interner.ts';
import { textOfValue } from '../hooks/hooks.ts';
import { asksFor } from '../hooks/reads.ts';
import { stringsIn } from '../code/written.ts';
import { tripwire } from '../hooks/samples.ts';
import type { Monitor, Observation, Stepped } from '../policies/index.ts';
import type { HeardEvent } from '../watch/call-events.ts';

export interface Observer {
  readonly initial: Json;
  /** The kinds of event that it hears. */
  readonly types: readonly HeardEvent['type'][];
  hears(tool: string): boolean;
  /** Of an event that it hears. Equal for events that it cannot tell apart. */
  keyOf(event: HeardEvent): string;
  /** `sample` is set if the event's result or text is only a sample. The step then says whether that mattered. */
  step(state: Json, event: HeardEvent, sample?: string): Stepped & { doubt?: string | undefined };
}

const BROKEN = { broken: 'It happens.' };

export const startOf = (tool: string): Observer => ({
  initial: false,
  types: ['execute'],
  hears: (name) => name === tool,
  keyOf: () => '',
  step: () => BROKEN,
});

function stepMonitor(monitor: Monitor, state: Json, event: HeardEvent): Stepped {
  if (event.type === 'user') return monitor.stepOnUserMessage?.(state, event.text) ?? { state };
  return event.type === 'execute' || event.type === 'succeed' ? { state } : monitor.step(state, event as Observation);
}

/**
 * `next` may take `result` out of every event, and use it for one tool alone. So to take it counts as a read only if
 * none of the monitor's tools has examples. To look into it always does, and so does an answer that changes when the
 * result is one of the values that the monitor compares with.
 */
function readsResult(monitor: Monitor, state: Json, event: Observation, hasExamples: boolean): boolean {
  let isRead = false;
  let takes = 0;
  const value = tripwire({}, () => (isRead = true), { toJSON: () => null });
  const get = (): unknown => {
    takes++;
    return value;
  };
  try {
    const { broken } = monitor.step(state, Object.defineProperty({ ...event }, 'result', { get, enumerable: true }));
    // The words for a breach show the result.
    if (!hasExamples && takes > (broken === undefined ? 0 : 1)) return true;
  } catch {
    return true;
  }
  const stepWith = (result: unknown): string => {
    const stepped = monitor.step(state, { ...event, result } as Observation);
    return 'state' in stepped ? JSON.stringify(stepped.state) : 'broken';
  };
  const usual = isRead || stepWith(event.result);
  return isRead || [true, false, ...stringsIn(monitor.facts.code)].some((result) => stepWith(result) !== usual);
}

/** `withExamples` are the tools that have example results. */
export function observerOf(monitor: Monitor, withExamples: readonly string[]): Observer {
  const { hears: tools, reads } = monitor.facts;
  const hears = (tool: string): boolean => tools?.includes(tool) ?? true;
  const hasExamples = withExamples.some(hears);
  return {
    initial: monitor.initial,
    types: ['call', 'result', 'failure', ...(monitor.stepOnUserMessage ? (['user'] as const) : [])],
    hears,
    keyOf(event) {
      if (event.type === 'user') return event.text;
      const { name, args, result, approved } = event as Observation;
      return textOfValue([
        name,
        reads.args && args,
        reads.result && [result, typeof result],
        reads.approved && approved,
      ]);
    },
    step(state, event, sample) {
      const stepped = stepMonitor(monitor, state, event);
      const isRead =
        sample !== undefined &&
        (event.type === 'user' || (reads.result && readsResult(monitor, state, event as Observation, hasExamples)));
      return isRead ? { ...stepped, doubt: `the monitor reads ${sample}` } : stepped;
    },
  };
}

export interface ToolLists {
  readonly ran: readonly string[];
  readonly succeeded: readonly string[];
}

export const NO_TOOLS: ToolLists = { ran: [], succeeded: [] };

export function withTool(lists: ToolLists, event: HeardEvent): ToolLists {
  if (event.type !== 'execute' && event.type !== 'succeed') return lists;
  const list = event.type === 'execute' ? 'ran' : 'succeeded';
  return lists[list].includes(event.name) ? lists : { ...lists, [list]: [...lists[list], event.name].toSorted() };
}

/** An invariant's `ran` and `succeeded`, as far as it reads them. */
export function toolListsFor(reads: ReadonlySet<string>): Observer {
  const keeps = (list: string, tool: string): boolean => reads.has(list) || reads.has(asksFor(list, tool));
  const isRead = (list: string): boolean =>
    [...reads].some((path) => path === list || path.startsWith(asksFor(list, '')));
  return {
    initial: NO_TOOLS as unknown as Json,
    types: [...(isRead('ran') ? (['execute'] as const) : []), ...(isRead('succeeded') ? (['succeed'] as const) : [])],
    hears: (tool) => keeps('ran', tool) || keeps('succeeded', tool),
    keyOf: (event) => (event.type === 'user' ? '' : event.name),
    step(state, event) {
      const isKept = event.type !== 'user' && keeps(event.type === 'execute' ? 'ran' : 'succeeded', event.name);
      return { state: isKept ? (withTool(state as unknown as ToolLists, event) as unknown as Json) : state };
    },
  };
}

export interface ObserverNode {
  readonly id: number;
  readonly state: Json;
  readonly isBroken: boolean;
  readonly steps: Map<number, ObserverOutcome>;
}

export interface ObserverInput {
  readonly id: number;
  readonly event: HeardEvent;
  readonly sample: string | undefined;
}

export interface ObserverOutcome {
  readonly to: ObserverNode;
  readonly doubt: string | undefined;
}

const BYTES = { node: 700, perCharacter: 8, step: 120 };
const STEP_IN_STATES = 4;

/** The states of an observer. Each step is worked out once. */
export class ObserverStates {
  readonly observer: Observer;
  readonly first: ObserverNode;
  readonly #broken: ObserverNode;
  readonly #budget: Budget;
  readonly #nodes = new Interner<ObserverNode>();
  readonly #inputs = new Interner<ObserverInput>();

  constructor(observer: Observer, budget: Budget) {
    this.observer = observer;
    this.#budget = budget;
    this.first = this.#node(observer.initial);
    this.#broken = this.#nodes.get('broken', (id) => ({ id, state: null, isBroken: true, steps: new Map() }));
  }

  get size(): number {
    return this.#nodes.size;
  }

  /** Undefined if the observer does not hear it. */
  input(event: HeardEvent, sample?: string): ObserverInput | undefined {
    const { observer } = this;
    if (!observer.types.includes(event.type) || (event.type !== 'user' && !observer.hears(event.name)))
      return undefined;
    return this.#inputs.get(`${event.type} ${sample} ${observer.keyOf(event)}`, (id) => ({ id, event, sample }));
  }

  after(from: ObserverNode, { id, event, sample }: ObserverInput): ObserverOutcome {
    let outcome = from.steps.get(id);
    if (!outcome) {
      const stepped = from.isBroken ? BROKEN : this.observer.step(from.state, event, sample);
      const to = 'state' in stepped ? this.#node(stepped.state) : this.#broken;
      outcome = { to, doubt: 'doubt' in stepped ? stepped.doubt : undefined };
      from.steps.set(id, outcome);
      this.#budget.bytes += BYTES.step;
      this.#budget.effort += STEP_IN_STATES;
    }
    return outcome;
  }

  #node(state: Json): ObserverNode {
    const key = JSON.stringify(state);
    return this.#nodes.get(key, (id) => {
      this.#budget.bytes += BYTES.node + BYTES.perCharacter * key.length;
      return { id, state, isBroken: false, steps: new Map() };
    });
  }
}
