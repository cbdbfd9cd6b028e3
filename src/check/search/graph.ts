// Every state that an agent can reach when its past is forgotten, and the moves between them. Whatever depends on the
// past can go either way here, so each real run is a path in this graph, and not each path is a real run.

import { RUN } from '../control/actors.ts';
import { Inconclusive, ShareSpent, type Budget } from '../explore/budget.ts';
import type { ControlState, ControlStates, Mark, Move, Transition, Waiting } from '../control/control-states.ts';
import { DataStates, type DataState, type TaskResult } from '../data/data-states.ts';
import type { Edges } from './automaton.ts';
import type { Setting } from '../data/consult.ts';
import { CallGroups } from '../data/groups.ts';
import type { Profile } from '../data/profiles.ts';
import type { Finding } from '../watch/rules.ts';
import { Interner } from '../explore/interner.ts';
import { costOf, isMadeUp, ONE_STEP, type PathStep } from '../subject/steps.ts';
import { Tasks } from '../data/tasks.ts';

/** The rest of the budget is for finding paths in what was built. */
const SHARE = 0.8;
/** What each takes in memory, with all that hangs on it. */
const BYTES = { node: 120, edge: 50, control: 5_000, done: 1_200 };
const NOTHING_DONE = [undefined];

export interface GraphSetup {
  setting: Setting;
  controls: ControlStates;
  profiles: readonly Profile[];
  budget: Budget;
}

/** All that a past or a goal can tell of an edge. A graph has a few hundred kinds. */
export interface EdgeKind {
  readonly id: number;
  readonly done: TaskResult | undefined;
  readonly mark: Mark | undefined;
  readonly findings: readonly Finding[];
}

export class Graph implements Edges {
  readonly first = [0];
  readonly to: number[] = [];
  readonly done: (TaskResult | undefined)[] = [];
  readonly transition: Transition[] = [];
  /** By edge, the id of its kind. */
  readonly kindOf: number[] = [];
  readonly kinds: EdgeKind[] = [];
  readonly control: ControlState[] = [];
  readonly held: DataState[] = [];
  /** The nodes in which a run is open and nothing is sure to happen. */
  readonly stuck = new Set<number>();
  readonly findings = new Set<Finding>();
  /** Why the graph is not whole. */
  shortage: string | undefined;
  readonly groups: CallGroups;
  readonly #tasks: Tasks;
  readonly #invalid: ReadonlySet<unknown>;
  readonly #controls: ControlStates;
  readonly #dataStates: DataStates;
  readonly #budget: Budget;
  readonly #kindIds = new Interner<number>();
  readonly #ofResults = new Map<TaskResult | undefined, Map<string, number>>();
  readonly #parts = new Interner<number, unknown>();
  #sources: Edges | undefined;

  /** `kept` names the parts of messages that tell states apart. */
  constructor({ setting, controls, profiles, budget }: GraphSetup, kept: ReadonlySet<string>) {
    this.#controls = controls;
    this.#budget = budget;
    this.#dataStates = new DataStates(setting.subject, kept);
    this.#invalid = new Set(profiles.flatMap(({ isValid, call }) => (isValid ? [] : [call])));
    this.groups = new CallGroups(setting.subject, profiles, kept);
    this.#tasks = new Tasks({ ...setting, controls, dataStates: this.#dataStates, groups: this.groups, kept });
  }

  get size(): number {
    return this.control.length;
  }

  /** With `withinShare` it throws when the share is spent, and a later call goes on from there. */
  async build(withinShare: boolean): Promise<this> {
    const mayGoOn = (): void => {
      this.#budget.enforceWhole(SHARE);
      if (withinShare) this.#budget.enforce();
    };
    if (this.size === 0) this.#node(this.#controls.first, this.#dataStates.none);
    try {
      for (let node = this.first.length - 1; node < this.size; node++) {
        if (node % 64 === 0) mayGoOn();
        const tasks = this.#expand(node, mayGoOn);
        if (tasks) await tasks;
      }
    } catch (error) {
      if (!(error instanceof Inconclusive) || error instanceof ShareSpent) throw error;
      this.shortage = error.message;
      while (this.first.length <= this.size) this.first.push(this.to.length);
    }
    return this;
  }

  /** Adds a node's edges. Gives a promise only if the kernel has work to do first. */
  #expand(node: number, mayGoOn: () => void): Promise<void> | undefined {
    const controls = this.#controls;
    const control = this.control[node] as ControlState;
    const held = this.held[node] as DataState;
    if (!control.moves) this.#budget.keep(BYTES.control);
    const moves = controls.movesOf(control);
    const waysOfMoves = moves.map((move) => (move.task ? this.#known(held, move) : NOTHING_DONE));
    const undone = moves[waysOfMoves.indexOf(undefined)];
    if (undone) return this.#perform(held, undone, mayGoOn).then(() => this.#expand(node, mayGoOn));
    let isStuck = control.actors[RUN] !== undefined && !controls.isLeftOut(control);
    for (const [at, move] of moves.entries())
      for (const done of waysOfMoves[at] ?? []) {
        if (!move.optional) isStuck = false;
        for (const transition of controls.after(move, done?.reaction)) this.#link(held, done, transition);
      }
    if (isStuck) this.stuck.add(node);
    this.first.push(this.to.length);
    return undefined;
  }

  /** Of two traces the cheaper is shown. One that rests on a doubtful guess comes last, as it may well be no real run. */
  costOf(edge: number): number {
    const step = this.stepOf(edge);
    const calls = step.type === 'reply' ? (step.reply.toolCalls ?? []) : [];
    const invalid = calls.filter((call) => this.#invalid.has(call)).length;
    return costOf(step) + 1.1 * ONE_STEP * invalid + (this.done[edge]?.doubt ? 100 * ONE_STEP : 0);
  }

  stepOf(edge: number): PathStep {
    return (this.done[edge]?.step ?? this.transition[edge]?.move.step) as PathStep;
  }

  /** The user or the application may never make this move, so a run cannot count on it. */
  isOptional(edge: number): boolean {
    return (this.transition[edge] as Transition).move.optional || this.done[edge]?.isOptional === true;
  }

  /** Marks the nodes from which one of `targets` can be reached. */
  leadingTo(targets: Iterable<number>): Uint8Array {
    const { first, to } = (this.#sources ??= reversed(this));
    const marked = new Uint8Array(this.size);
    const queue = [...new Set(targets)];
    for (const node of queue) marked[node] = 1;
    for (const node of queue)
      for (let edge = first[node] as number; edge < (first[node + 1] as number); edge++) {
        const source = to[edge] as number;
        if (!marked[source]) marked[queue[queue.push(source) - 1] as number] = 1;
      }
    return marked;
  }

  #known(held: DataState, { task, from }: Move): TaskResult[] | undefined {
    const known = task && held.done.get(task);
    return known instanceof Map ? known.get(this.#controls.waitingIn(from).key) : known;
  }

  async #perform(held: DataState, move: Move, mayGoOn: () => void): Promise<void> {
    const task = move.task as NonNullable<Move['task']>;
    const { key, value } = this.#controls.waitingIn(move.from);
    let looked = held.done.has(task);
    const look = (): Waiting => {
      looked = true;
      return value;
    };
    const ways = await this.#tasks.perform(held, task, look, mayGoOn);
    this.#budget.keep(BYTES.done * ways.length);
    const byQueues = (held.done.get(task) ?? new Map()) as Map<string, TaskResult[]>;
    held.done.set(task, looked ? byQueues.set(key, ways) : ways);
  }

  #link(from: DataState, done: TaskResult | undefined, transition: Transition): void {
    let held = done?.held ?? from;
    for (const change of transition.changes) held = this.#dataStates.change(held, change);
    this.kindOf.push(this.#kind(done, transition));
    this.to.push(this.#node(transition.to, held));
    this.done.push(done);
    this.#budget.keep(BYTES.edge);
    this.transition.push(transition);
  }

  #kind(done: TaskResult | undefined, { mark, findings: ofCharts, meaning }: Transition): number {
    const ofResult = this.#ofResults.get(done) ?? new Map<string, number>();
    let id = ofResult.get(meaning);
    if (id !== undefined) return id;
    const findings = [...(done?.findings ?? []), ...ofCharts];
    const parts = [done?.change, done?.notes].map((part) => this.#parts.get(part, Number));
    id = this.#kindIds.get(`${parts.join()} ${isMadeUp(done?.step)} ${mark?.id} ${findings.join()}`, (next) => {
      this.kinds.push({ id: next, done, mark, findings });
      for (const finding of findings) this.findings.add(finding);
      return next;
    });
    this.#ofResults.set(done, ofResult.set(meaning, id));
    return id;
  }

  #node(control: ControlState, held: DataState): number {
    let node = held.nodes.get(control.id);
    if (node === undefined) {
      held.nodes.set(control.id, (node = this.size));
      this.control.push(control);
      this.held.push(held);
      this.#budget.states++;
      this.#budget.keep(BYTES.node);
    }
    return node;
  }
}

export function forEachEdge({ first, to }: Edges, visit: (edge: number, from: number, to: number) => void): void {
  for (let node = 0; node + 1 < first.length; node++)
    for (let edge = first[node] as number; edge < (first[node + 1] as number); edge++)
      visit(edge, node, to[edge] as number);
}

function reversed(edges: Edges): Edges {
  const ends = edges.first.map(() => 0);
  for (const target of edges.to) (ends[target] as number)++;
  for (let node = 1; node < ends.length; node++) (ends[node] as number) += ends[node - 1] as number;
  const to = edges.to.slice();
  // Each node's end counts down to its start.
  forEachEdge(edges, (_, from, target) => void (to[--(ends[target] as number)] = from));
  return { first: ends, to };
}
