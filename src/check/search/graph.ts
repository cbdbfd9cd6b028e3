// Every state that an agent can reach when its past is forgotten, and the moves between them. Whatever depends on the
// past can go either way here, so each real run is a path in this graph, and not each path is a real run.

import { RUN } from '../control/actors.ts';
import { Inconclusive, type Budget } from '../explore/budget.ts';
import type { ControlState, ControlStates, Move, Transition } from '../control/control-states.ts';
import { DataStates, type DataState, type TaskResult } from '../data/data-states.ts';
import type { Reads } from '../watch/reads.ts';
import type { Finding } from '../watch/rules.ts';
import type { PathStep } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { Tasks } from '../data/tasks.ts';

/** Nodes are numbered from 0, and the edges of node `n` are those from `first[n]` up to `first[n + 1]`. */
export interface Edges {
  readonly first: readonly number[];
  readonly to: readonly number[];
}

/** The rest of the budget is for finding paths in what was built. */
const SHARE = 0.8;
/** What each takes in memory, with all that hangs on it. */
const BYTES = { node: 120, edge: 50, control: 5_000, done: 1_200 };
const NOTHING_DONE = [undefined];

export class Graph implements Edges {
  readonly first = [0];
  readonly to: number[] = [];
  readonly done: (TaskResult | undefined)[] = [];
  readonly transition: Transition[] = [];
  readonly control: ControlState[] = [];
  readonly held: DataState[] = [];
  /** The nodes in which a run is open and nothing is sure to happen. */
  readonly stuck = new Set<number>();
  readonly findings = new Set<Finding>();
  /** Why the graph is not whole. */
  shortage: string | undefined;
  readonly tasks: Tasks;
  readonly #controls: ControlStates;
  readonly #dataStates: DataStates;
  readonly #budget: Budget;
  #sources: Edges | undefined;

  /** `kept` names the parts of messages that tell states apart. */
  constructor(subject: Subject, controls: ControlStates, budget: Budget, kept: Reads, learned: Reads) {
    [this.#controls, this.#budget, this.#dataStates] = [controls, budget, new DataStates(subject, kept)];
    this.tasks = new Tasks(subject, controls, this.#dataStates, kept, learned);
  }

  get size(): number {
    return this.control.length;
  }

  async build(): Promise<this> {
    const controls = this.#controls;
    this.#node(controls.first, this.#dataStates.none);
    try {
      for (let node = 0; node < this.size; node++) {
        if (node % 64 === 0) this.#budget.enforce(SHARE);
        const [control, held] = [this.control[node] as ControlState, this.held[node] as DataState];
        if (!control.moves) this.#budget.bytes += BYTES.control;
        let isStuck = control.actors[RUN] !== undefined;
        for (const move of controls.movesOf(control)) {
          const ways = move.task ? (this.#known(held, move) ?? (await this.#perform(held, move))) : NOTHING_DONE;
          if (!move.optional && ways.length > 0) isStuck = false;
          for (const done of ways)
            for (const transition of controls.after(move, done?.reaction)) this.#link(held, done, transition);
        }
        if (isStuck) this.stuck.add(node);
        this.first.push(this.to.length);
      }
    } catch (error) {
      if (!(error instanceof Inconclusive)) throw error;
      this.shortage = error.message;
      while (this.first.length <= this.size) this.first.push(this.to.length);
    }
    return this;
  }

  stepOf(edge: number): PathStep {
    return (this.done[edge]?.step ?? this.transition[edge]?.move.step) as PathStep;
  }

  finds(edge: number, finding: Finding): boolean {
    return this.done[edge]?.findings.includes(finding) || (this.transition[edge]?.findings.includes(finding) ?? false);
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

  async #perform(held: DataState, move: Move): Promise<TaskResult[]> {
    const task = move.task as NonNullable<Move['task']>;
    const { key, value } = this.#controls.waitingIn(move.from);
    let looked = held.done.has(task);
    const look = () => ((looked = true), value);
    const ways = await this.tasks.perform(held, task, look, () => this.#budget.enforce(SHARE));
    this.#budget.bytes += BYTES.done * ways.length;
    const byQueues = (held.done.get(task) ?? new Map()) as Map<string, TaskResult[]>;
    held.done.set(task, looked ? byQueues.set(key, ways) : ways);
    return ways;
  }

  #link(from: DataState, done: TaskResult | undefined, transition: Transition): void {
    let held = done?.held ?? from;
    for (const change of transition.changes) held = this.#dataStates.change(held, change);
    if (done) for (const finding of done.findings) this.findings.add(finding);
    for (const finding of transition.findings) this.findings.add(finding);
    this.to.push(this.#node(transition.to, held));
    this.done.push(done);
    this.#budget.bytes += BYTES.edge;
    this.transition.push(transition);
  }

  #node(control: ControlState, held: DataState): number {
    let node = held.nodes.get(control.id);
    if (node === undefined) {
      held.nodes.set(control.id, (node = this.size));
      this.control.push(control);
      this.held.push(held);
      this.#budget.states++;
      this.#budget.bytes += BYTES.node;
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
