// What a search remembers of the calls: the workflow's state, the property's, and the guards and counts of repeats.

import type { Profile } from '../data/profiles.ts';
import type { Budget } from '../explore/budget.ts';
import { Interner } from '../explore/interner.ts';
import type { AutomatonState } from '../search/automaton.ts';
import type { ObserverNode } from './observers.ts';
import type { WorkflowNode } from './workflow-states.ts';

/** The calls that a position of the reply may still be, given all that has happened to it. */
export interface Candidates {
  readonly id: number;
  readonly members: readonly Profile[];
}

/** The open calls of a reply, by position. */
export interface OpenCalls {
  readonly id: number;
  /** Undefined while a call may be any of its group. */
  readonly candidates: readonly (Candidates | undefined)[];
  /** Where the agent is that a call runs. */
  readonly children: readonly (ChildPlace | undefined)[];
  readonly changed: Map<number, OpenCalls>;
}

export interface ChildPlace {
  readonly id: number;
  readonly tool: string;
  readonly state: AutomatonState;
}

export interface Repeats {
  readonly id: number;
  /** The signatures of the calls whose outcome is unknown, sorted. */
  readonly guards: readonly string[];
  /** How often the run has asked for each call, by its id. */
  readonly asked: Readonly<Record<number, number>>;
  /** By the ids of the workflow's state and of the observer's. */
  readonly memories: Map<number, Memory>[];
}

export interface Remembered {
  readonly workflow: WorkflowNode | undefined;
  readonly observer: ObserverNode | undefined;
  readonly repeats: Repeats;
}

export type Parts = Readonly<Partial<Record<keyof Remembered, boolean>>>;

export interface Memory extends Remembered {
  readonly id: number;
}

/** More than there can be of anything that has an id, so that two ids make one number. */
export const PAIR = 2 ** 26;
const BYTES = { memory: 700, calls: 600, member: 20 };

export class Memories {
  readonly noCalls: OpenCalls;
  readonly noRepeats: Repeats;
  readonly #budget: Budget;
  readonly #candidates = new Interner<Candidates>();
  readonly #calls = new Interner<OpenCalls>();
  readonly #children = new Interner<ChildPlace>();
  readonly #repeats = new Interner<Repeats>();
  #count = 0;

  constructor(budget: Budget) {
    this.#budget = budget;
    this.noCalls = this.#openCalls([], []);
    this.noRepeats = this.repeats([], {});
  }

  memory({ workflow, observer, repeats }: Remembered): Memory {
    const byObserver = (repeats.memories[workflow?.id ?? 0] ??= new Map());
    const key = observer?.id ?? 0;
    let memory = byObserver.get(key);
    if (!memory) {
      memory = { id: this.#count++, workflow, observer, repeats };
      byObserver.set(key, memory);
      this.#budget.bytes += BYTES.memory;
    }
    return memory;
  }

  /** `base`, with some parts as `other` has them. */
  withParts(base: Memory, other: Memory, parts: Parts): Memory {
    const { workflow } = parts.workflow ? other : base;
    const { observer } = parts.observer ? other : base;
    const { repeats } = parts.repeats ? other : base;
    if (workflow === base.workflow && observer === base.observer && repeats === base.repeats) return base;
    return this.memory({ workflow, observer, repeats });
  }

  repeats(guards: readonly string[], asked: Repeats['asked']): Repeats {
    return this.#repeats.get(JSON.stringify([guards, asked]), (id) => {
      this.#budget.bytes += BYTES.memory;
      return { id, guards, asked, memories: [] };
    });
  }

  candidates(members: readonly Profile[]): Candidates {
    return this.#candidates.get(members.map(({ id }) => id).join(), (id) => {
      this.#budget.bytes += BYTES.member * members.length;
      return { id, members };
    });
  }

  childPlace(tool: string, state: AutomatonState): ChildPlace {
    return this.#children.get(`${tool} ${state.id}`, (id) => ({ id, tool, state }));
  }

  withCandidates(calls: OpenCalls, call: number, candidates: Candidates | undefined): OpenCalls {
    if (calls.candidates[call] === candidates) return calls;
    const key = call * PAIR + (candidates ? candidates.id + 1 : 0);
    let changed = calls.changed.get(key);
    if (!changed) {
      changed = this.#openCalls(withAt(calls.candidates, call, candidates), calls.children);
      calls.changed.set(key, changed);
    }
    return changed;
  }

  withChild(calls: OpenCalls, call: number, child: ChildPlace | undefined): OpenCalls {
    if (calls.children[call] === child) return calls;
    return this.#openCalls(calls.candidates, withAt(calls.children, call, child));
  }

  #openCalls(candidates: OpenCalls['candidates'], children: OpenCalls['children']): OpenCalls {
    const key = `${candidates.map((one) => one?.id).join()} ${children.map((one) => one?.id).join()}`;
    return this.#calls.get(key, (id) => {
      this.#budget.bytes += BYTES.calls;
      return { id, candidates, children, changed: new Map() };
    });
  }
}

/** The list never ends in undefined, so that equal lists have equal lengths. */
function withAt<T>(list: readonly (T | undefined)[], at: number, item: T | undefined): (T | undefined)[] {
  const changed = Array.from({ length: Math.max(list.length, at + 1) }, (_, one) => (one === at ? item : list[one]));
  return changed.slice(0, changed.findLastIndex((one) => one !== undefined) + 1);
}
