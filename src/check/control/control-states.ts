// The half of a state that names no tool: the charts, the effects that they have asked for, and what the user may still
// do. Where each move leads from it is worked out once.

import type { Queue } from '../../../machines/run-context.ts';
import { AGENT, RUN, type ActorStates } from './actors.ts';
import type { ChartSteps, Outcome } from './chart-steps.ts';
import { Choices } from '../explore/choices.ts';
import {
  NextControl,
  queuesOf,
  UNSTARTED,
  type Change,
  type Fields,
  type Reaction,
  type Snapshot,
} from './next-control.ts';
import { Interner } from '../explore/interner.ts';
import { hasInputTooEarly } from './timing.ts';
import type { Coverage } from './coverage.ts';
import { addCertain, addOptional, type Add, type Make, type Task } from './moves.ts';
import type { Finding } from '../watch/rules.ts';
import { inputKindOf, type InputKind, type PathStep } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';

export interface Waiting extends Record<Queue, readonly string[]> {
  /** The messages that can still be claimed. */
  inbox: Readonly<Record<string, Queue>>;
}

export interface Transition {
  readonly move: Move;
  readonly to: ControlState;
  readonly changes: readonly Change[];
  readonly findings: readonly Finding[];
  readonly counted: readonly Outcome[];
  /** What it means to the past of a run, if anything. Many transitions share one. */
  readonly mark: Mark | undefined;
  /** Equal for transitions with the same mark and findings. */
  readonly meaning: string;
}

export interface Mark {
  readonly id: number;
  readonly counted: readonly Outcome[];
  readonly endsRun: boolean;
  readonly input: InputKind | undefined;
}

export interface Move {
  readonly from: ControlState;
  readonly step?: PathStep;
  readonly task?: Task;
  /** The user may never make this move, so a run cannot count on it. */
  readonly optional: boolean;
  readonly make: Make;
  readonly after: Map<Reaction | undefined, Transition[]>;
}

export interface ControlState extends Snapshot {
  readonly id: number;
  moves?: Move[];
  waiting?: { key: string; value: Waiting };
}

export const opensLaterRun = ({ changes }: Pick<Transition, 'changes'>): boolean =>
  changes.includes('wake') || changes.includes('laterPrompt');

export class ControlStates {
  readonly first: ControlState;
  readonly #subject: Subject;
  readonly #atEveryMoment: boolean;
  readonly #coverage: Coverage;
  readonly #charts: ChartSteps;
  readonly #controls = new Interner<ControlState>();
  readonly #marks = new Interner<Mark>();
  readonly #tasks = new Interner<Task>();
  readonly #reactions = new Interner<Reaction>();

  constructor(subject: Subject, charts: ChartSteps, coverage: Coverage, atEveryMoment: boolean) {
    this.#coverage = coverage;
    this.#atEveryMoment = atEveryMoment;
    this.#subject = subject;
    this.#charts = charts;
    this.first = this.#control(UNSTARTED, {});
  }

  reaction(parts: Omit<Reaction, 'id'>): Reaction {
    return this.#reactions.get(JSON.stringify(parts), (id) => ({ id, ...parts }));
  }

  /** What a task sees if it looks at the queues. */
  waitingIn(control: ControlState): NonNullable<ControlState['waiting']> {
    if (control.waiting) return control.waiting;
    const { steering, followUp } = queuesOf(control.actors[AGENT]);
    const value = { steering, followUp, inbox: Object.fromEntries(control.input.tickets.map((t) => [t.id, t.queue])) };
    return (control.waiting = { key: JSON.stringify(value), value });
  }

  /** What follows from it follows from another state too. */
  isLeftOut(control: ControlState): boolean {
    return !this.#atEveryMoment && hasInputTooEarly(control);
  }

  movesOf(control: ControlState): Move[] {
    if (control.moves) return control.moves;
    const moves: Move[] = (control.moves = []);
    const adder =
      (optional: boolean): Add =>
      (step, make, task) =>
        void moves.push({
          from: control,
          step,
          task: task && this.#tasks.get(JSON.stringify(task), () => task),
          optional,
          make,
          after: new Map(),
        });
    if (this.isLeftOut(control)) return moves;
    addCertain(this.#subject, control, adder(false));
    if (control.phase !== 'new') addOptional(this.#subject, control, adder(true), this.#atEveryMoment);
    return moves;
  }

  after(move: Move, reaction: Reaction | undefined): Transition[] {
    let transitions = move.after.get(reaction);
    if (transitions) return transitions;
    transitions = [];
    const choices = new Choices();
    do {
      const next = new NextControl(move.from, this.#charts, choices);
      move.make(next, reaction as Reaction);
      const { actors, fields, changes, findings } = next;
      if (!actors.at(RUN) && fields.phase === 'live') {
        const { steering, followUp } = queuesOf(actors.at(AGENT));
        next.note({ type: 'idle', queued: [...steering, ...followUp] });
        changes.push('forget');
      }
      const { counted, taken } = actors;
      for (const { coverage } of taken) this.#coverage.add(coverage);
      const endsRun = opensLaterRun({ changes }) || changes.includes('forget');
      const input = inputKindOf(move.step);
      const key =
        (counted.length > 0 || endsRun || input) && `${counted.map(({ id }) => id).join()} ${endsRun} ${input}`;
      const mark = key ? this.#marks.get(key, (id) => ({ id, counted, endsRun, input })) : undefined;
      const meaning = mark || findings.length > 0 ? `${mark?.id} ${findings.join()}` : '';
      transitions.push({ move, to: this.#control(fields, actors.states), changes, findings, counted, mark, meaning });
    } while (choices.next());
    move.after.set(reaction, transitions);
    return transitions;
  }

  #control(fields: Fields, actors: ActorStates): ControlState {
    let key = JSON.stringify(Object.values(fields));
    for (const path in actors) key += ` ${actors[path]?.id}`;
    return this.#controls.get(key, (id) => ({ id, actors, ...fields, moves: undefined, waiting: undefined }));
  }
}
