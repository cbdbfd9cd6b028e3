// Decides whether a goal can be met, by going through the automaton of a graph with every past, turn by turn.

import { Inconclusive } from '../explore/budget.ts';
import type { Label, NextPast, Past } from '../past/pasts.ts';
import { widestField, type WorkflowNode } from '../past/workflow-states.ts';
import { automatonOf, BARRED, type AutomatonState } from './automaton.ts';
import type { Graph } from './graph.ts';
import { sightAt, type Space } from './space.ts';

/** The memories grow, and it may be that only repeats which no real run has make them. */
export class GrowsByRepeats extends Inconclusive {}

/** What a search has shown so far. */
export interface Progress {
  /** No conversation of up to so many replies meets the goal. */
  safeTurns: number;
  /** Messages or events that change the workflow were counted as turns too. */
  countsInput: boolean;
}

/** A workflow or a monitor that still has new states after so many turns is taken to have no end of them. */
const MOST_TURNS = 1_000;
const WITH_GUESSED_REPEATS = { turns: 250, states: 10_000 };
const BYTES_PER_PLACE = 70;
const LONGEST_LIST = 12;
const NO_SIGHTS: number[] = [];

const known = new WeakMap<Graph, Map<string, AutomatonState[]>>();
const MOST_KEPT = 12;

/** A label's code is twice its id, and 1 more if the edge meets the goal. Many goals have the same automaton. */
export async function automatonFor(space: Space): Promise<AutomatonState[]> {
  const { graph, labels, finds, test, budget } = space;
  const codes = labels.map((label, kind) => (label ? 2 * label.id + Number(finds[kind]) : BARRED));
  const key = typeof test.sightAt === 'function' ? undefined : `${graph.to.length} ${test.sightAt} ${codes.join()}`;
  const ofGraph = known.get(graph) ?? new Map<string, AutomatonState[]>();
  const same = key && ofGraph.get(key);
  if (same) return same;

  const { first, to, kindOf } = graph;
  const ofEdges = Int32Array.from(kindOf, (kind) => codes[kind] as number);
  const lists: number[][] = [];
  const sights = Array.from({ length: graph.size }, (_, node) => {
    const sight = sightAt(space, node);
    return sight === undefined ? NO_SIGHTS : (lists[sight] ??= [sight]);
  });
  const labelled = { first, to, labels: ofEdges, sightsAt: (node: number) => sights[node] as number[] };
  const states = await budget.borrow(async () => automatonOf(labelled, budget));
  if (ofGraph.size >= MOST_KEPT) ofGraph.clear();
  if (key) known.set(graph, ofGraph.set(key, states));
  return states;
}

/** For each past, the automaton's states that it has been in. */
class Visited {
  readonly #byPast: (number[] | Uint8Array | undefined)[] = [];
  readonly #stateCount: number;

  constructor(stateCount: number) {
    this.#stateCount = stateCount;
  }

  /** False if the place was there already. */
  add({ id }: Past, state: number): boolean {
    while (this.#byPast.length <= id) this.#byPast.push(undefined);
    const states = this.#byPast[id];
    if (!states) this.#byPast[id] = [state];
    else if (states instanceof Uint8Array) return setBit(states, state);
    else if (states.includes(state)) return false;
    else if (states.push(state) > LONGEST_LIST) {
      const bits = new Uint8Array((this.#stateCount >> 3) + 1);
      for (const one of states) setBit(bits, one);
      this.#byPast[id] = bits;
    }
    return true;
  }
}

function setBit(bits: Uint8Array, at: number): boolean {
  const before = bits[at >> 3] as number;
  bits[at >> 3] = before | (1 << (at & 7));
  return before !== bits[at >> 3];
}

/** Notices a workflow or an observer that has no end of states. */
class Growth {
  readonly #space: Space;
  readonly #nodes = new Set<WorkflowNode>();
  #size = 0;
  #lastGrewAt = 0;

  constructor(space: Space) {
    this.#space = space;
  }

  note({ memory: { workflow } }: Past): void {
    if (workflow) this.#nodes.add(workflow);
  }

  check(turns: number): void {
    const { steps, setup } = this.#space.pasts;
    const size = this.#nodes.size + (setup.observer?.size ?? 0);
    if (size > this.#size) this.#lastGrewAt = turns;
    this.#size = size;
    if (turns > this.#lastGrewAt + 10) return;
    if (steps.guessedRepeats.size > 0 && (turns > WITH_GUESSED_REPEATS.turns || size > WITH_GUESSED_REPEATS.states))
      throw new GrowsByRepeats();
    if (turns > MOST_TURNS) throw new Inconclusive(`${this.culprit()} grows without bound: cap it, or leave it out`);
  }

  /** What has many states, if anything has. */
  culprit(): string | undefined {
    const ofObserver = this.#space.pasts.setup.observer?.size ?? 0;
    if (Math.max(this.#nodes.size, ofObserver) < 90) return undefined;
    if (ofObserver > this.#nodes.size * 2) return "the property's state";
    return `the workflow's context, most of all in "${widestField(this.#nodes)}",`;
  }
}

/** Gives the pasts of a way to the goal, or undefined if there is none. */
export async function searchBreadthFirst(space: Space, progress: Progress): Promise<Set<Past> | undefined> {
  const growth = new Growth(space);
  try {
    return await search(space, await automatonFor(space), progress, growth);
  } catch (error) {
    const culprit = error instanceof Inconclusive && error.message.includes('budget') && growth.culprit();
    if (culprit) error.message += `, as ${culprit} has many values and may grow without bound`;
    throw error;
  }
}

async function search(space: Space, states: AutomatonState[], progress: Progress, growth: Growth) {
  const { graph, pasts, budget, test } = space;
  const { labels } = pasts;
  const visited = new Visited(states.length);
  const places = { past: [] as Past[], state: [] as AutomatonState[], before: [] as number[] };
  let nextTurn: [Past, AutomatonState, number][] = [[pasts.first, states[0] as AutomatonState, -1]];
  let countsInput = false;

  function add(past: Past, state: AutomatonState, before: number): void {
    if (!visited.add(past, state.id)) return;
    places.past.push(past);
    places.state.push(state);
    places.before.push(before);
    budget.states++;
    budget.bytes += BYTES_PER_PLACE;
  }
  function wayTo(last: number, ...more: Past[]): Set<Past> {
    const way = new Set(more);
    for (let at = last; at >= 0; at = places.before[at] as number) way.add(places.past[at] as Past);
    return way;
  }
  // Input can make a memory grow with no reply in between, and a turn would then never be finished.
  function addInput(from: Past, past: Past, state: AutomatonState, before: number): void {
    if (past.memory === from.memory) return add(past, state, before);
    countsInput = true;
    nextTurn.push([past, state, before]);
  }

  for (let turns = 0, at = 0; nextTurn.length > 0; turns++) {
    const starts = nextTurn;
    nextTurn = [];
    for (const [past, state, before] of starts) add(past, state, before);
    for (; at < places.past.length; at++) {
      if (at % 64 === 0) budget.enforce();
      const past = places.past[at] as Past;
      const state = places.state[at] as AutomatonState;
      growth.note(past);
      for (const sight of state.sights) if (test.isMet(sight, past)) return wayTo(at);
      for (const { label: code, to } of state.next) {
        const label = labels[code >> 1] as Label;
        let nexts = pasts.after(past, label, false);
        if (!nexts) {
          await pasts.prepare(past, label);
          nexts = pasts.after(past, label, false) as readonly NextPast[];
        }
        for (const next of nexts) {
          if (code % 2 === 1) return wayTo(at, next.past);
          if (label.isReply) nextTurn.push([next.past, to, at]);
          else if (label.notes[0]?.note.type === 'user' && turns > 0) addInput(past, next.past, to, at);
          else add(next.past, to, at);
        }
      }
      for (const next of pasts.meanwhile(past)) addInput(past, next.past, state, at);
    }
    if (!graph.shortage && pasts.steps.doubts.size === 0 && turns > progress.safeTurns) {
      progress.safeTurns = turns;
      progress.countsInput = countsInput;
    }
    growth.check(turns);
  }
  return undefined;
}
