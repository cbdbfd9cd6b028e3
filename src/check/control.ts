// The half of a state that names no tool: the charts, the effects that they have asked for, and what the user may still
// do. It says which moves can come next, and where each leads.

import type { AnyEventObject } from 'xstate';
import type { AgentChartContext } from '../../machines/agent.ts';
import type { Effect, TimerEffect, Work } from '../../machines/effects.ts';
import type { Queue } from '../../machines/run-context.ts';
import { Actors, AGENT, RUN, type ActorStates, type Surroundings } from './actors.ts';
import { allowance } from './bounds.ts';
import type { ChartSteps, Outcome } from './chart-steps.ts';
import { Choices } from './choices.ts';
import { Interner } from './interner.ts';
import { NO_INPUT, watchInput, type Finding, type InputFact, type InputMemory } from './rules.ts';
import { inputKindOf, type InputKind, type Step } from './steps.ts';
import type { Subject } from './subject.ts';

/** What a move asks of the kernel. */
export type Task =
  | { do: 'work'; work: Work }
  /** Lets a stand-in that waits go on. */
  | { do: 'finish'; work: Work }
  | { do: 'decide' | 'resume' };

export interface Waiting extends Record<Queue, readonly string[]> {
  /** The messages that can still be claimed. */
  inbox: Readonly<Record<string, Queue>>;
}

/** All that the charts and the input rules learn of a task. */
export interface Reaction {
  readonly id: number;
  readonly answers: readonly { toRun: boolean; event: AnyEventObject }[];
  readonly facts: readonly InputFact[];
  /** The work waits for its stand-in. */
  readonly parked: boolean;
}

/** What an effect does to the run's data at once. */
export type Change = 'prompt' | 'wake' | 'cancel' | 'interrupt' | 'forget';

export interface Transition {
  readonly move: Move;
  readonly to: Control;
  readonly changes: readonly Change[];
  readonly findings: readonly Finding[];
  readonly counted: readonly Outcome[];
  /** What it means to a ledger, if anything. Many transitions share one. */
  readonly mark: Mark | undefined;
}

export interface Mark {
  readonly counted: readonly Outcome[];
  readonly endsRun: boolean;
  readonly input: InputKind | undefined;
}

export interface Move {
  readonly from: Control;
  /** Undefined where the task has several to choose from. */
  readonly step?: Step;
  readonly task?: Task;
  /** The user may never make this move, so a run cannot count on it. */
  readonly optional: boolean;
  readonly make: (next: Draft, reaction: Reaction) => void;
  readonly after: Map<Reaction | undefined, Transition[]>;
}

interface Job {
  work: Work;
  /** The actor that asked, or '' once it is gone. */
  owner: string;
}

interface Fields {
  jobs: readonly Job[];
  parked: readonly Job[];
  outbox: readonly { to: string; event: AnyEventObject }[];
  timers: readonly { timer: TimerEffect['timer']; call?: number; owner: string; paused: boolean }[];
  windDown: string;
  phase: 'new' | 'live' | 'interrupted';
  used: Readonly<Record<'crash' | 'stop' | 'abort' | 'failed', number>>;
  cancelled: boolean;
  input: InputMemory;
}

export interface Control extends Readonly<Fields> {
  readonly id: number;
  readonly actors: ActorStates;
  moves?: Move[];
  waiting?: { key: string; value: Waiting };
}

const EACH_RUN = { stop: 0, abort: 0, failed: 0 };
const NO_EFFECTS = { jobs: [], parked: [], outbox: [], timers: [], windDown: '', cancelled: false };

const queuesOf = (agent: ActorStates[string] | undefined): Pick<AgentChartContext, Queue> => {
  const { steering = [], followUp = [] } = (agent?.snapshot?.context ?? {}) as Partial<AgentChartContext>;
  return { steering, followUp };
};

/**
 * After a cancel, the work that was asked for before it starts nothing and reads no queue. It makes no difference what
 * happens in between, so it is all done first.
 */
const isDraining = ({ jobs, outbox }: Pick<Fields, 'jobs' | 'outbox'>): boolean =>
  jobs.some(({ work }) => work.type !== 'end') || outbox.some(({ event }) => event.type !== 'ended');

/** A control state while a move is changing it. It is the host of the charts' effects. */
class Draft implements Surroundings {
  readonly fields: Fields;
  readonly actors: Actors;
  readonly changes: Change[] = [];
  readonly findings: Finding[] = [];

  constructor(from: Control, charts: ChartSteps, choices: Choices) {
    const { jobs, parked, outbox, timers, windDown, phase, used, input, cancelled } = from;
    this.fields = { jobs, parked, outbox, timers, windDown, phase, used, input, cancelled };
    this.actors = new Actors(from.actors, charts, choices, this);
  }

  note(fact: InputFact): void {
    this.fields.input = watchInput(this.fields.input, fact, this.findings);
  }

  use(what: keyof Fields['used']): void {
    const { used } = this.fields;
    this.fields.used = { ...used, [what]: used[what] + 1 };
  }

  perform(effect: Effect, owner: string): void {
    const { fields } = this;
    switch (effect.type) {
      case 'timer':
        return this.#time(effect, owner);
      case 'cancel':
        // A request gives up at once. A tool may ignore its signal.
        fields.parked = fields.parked.filter(({ work }) => work.type !== 'request');
        [fields.cancelled, fields.used] = [true, { ...fields.used, stop: 0 }];
        return void this.changes.push('cancel');
      case 'windDown':
        fields.windDown = owner;
        return;
      case 'abandon':
        return;
      case 'suspend':
        return this.note({ type: 'suspended' });
      case 'release':
        fields.phase = 'interrupted';
        this.note({ type: 'interrupted' });
        return void this.changes.push('interrupt');
      case 'begin':
        if (!effect.resumed) this.changes.push(fields.phase === 'new' ? 'prompt' : 'wake');
        this.note({ type: 'opened', woken: fields.phase === 'live' });
        fields.phase = 'live';
    }
    fields.jobs = [...fields.jobs, { work: effect, owner }];
  }

  gone(path: string): void {
    const { fields } = this;
    if (path === RUN) return void Object.assign(fields, NO_EFFECTS, { used: { ...fields.used, ...EACH_RUN } });
    const orphan = <T extends { owner: string }>(item: T): T => (item.owner === path ? { ...item, owner: '' } : item);
    fields.jobs = fields.jobs.map(orphan);
    fields.timers = fields.timers.map(orphan);
    // What a tool returns after its call was answered is thrown away.
    fields.parked = fields.parked.filter(({ owner }) => owner !== path);
  }

  threw(): void {
    this.note({ type: 'threw' });
  }

  react({ answers, facts, parked }: Reaction, job?: Job): void {
    const { fields } = this;
    for (const fact of facts) {
      this.note(fact);
      if (fact.type === 'delivered') this.actors.send(AGENT, { type: 'unqueued', ticket: fact.id });
      if (fact.type === 'run_end') [fields.parked, fields.used] = [[], { ...fields.used, stop: 0 }];
    }
    if (parked && job?.owner) fields.parked = [...fields.parked, job].toSorted((a, b) => (a.owner < b.owner ? -1 : 1));
    fields.outbox = answers.map(({ toRun, event }) => ({ to: toRun ? RUN : (job?.owner ?? ''), event }));
  }

  #time({ timer, op, call, ms, until }: TimerEffect, owner: string): void {
    const { fields } = this;
    const live = fields.timers.find((other) => other.timer === timer && other.call === call);
    if (op === 'start' ? live || (ms ?? until) === undefined : !live) return;
    const others = fields.timers.filter((other) => other !== live);
    const changed = op === 'stop' ? [] : [{ timer, call, owner: live?.owner ?? owner, paused: op === 'pause' }];
    fields.timers = [...others, ...changed].toSorted((a, b) =>
      `${a.timer}${a.call}` < `${b.timer}${b.call}` ? -1 : 1,
    );
  }
}

export class Controls {
  readonly first: Control;
  readonly #subject: Subject;
  readonly #charts: ChartSteps;
  readonly #controls = new Interner<Control>();
  readonly #marks = new Interner<Mark>();
  readonly #tasks = new Interner<Task>();
  readonly #reactions = new Interner<Reaction>();

  constructor(subject: Subject, charts: ChartSteps) {
    [this.#subject, this.#charts] = [subject, charts];
    const used = { crash: 0, ...EACH_RUN };
    this.first = this.#control({ ...NO_EFFECTS, phase: 'new', used, input: NO_INPUT }, {});
  }

  reaction(parts: Omit<Reaction, 'id'>): Reaction {
    return this.#reactions.get(JSON.stringify(parts), (id) => ({ id, ...parts }));
  }

  /** What a task sees if it looks at the queues. */
  waitingIn(control: Control): NonNullable<Control['waiting']> {
    if (control.waiting) return control.waiting;
    const { steering, followUp } = queuesOf(control.actors[AGENT]);
    const value = { steering, followUp, inbox: Object.fromEntries(control.input.tickets.map((t) => [t.id, t.queue])) };
    return (control.waiting = { key: JSON.stringify(value), value });
  }

  movesOf(control: Control): Move[] {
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
    this.#addCertain(control, adder(false));
    if (control.phase !== 'new') this.#addOptional(control, adder(true));
    return moves;
  }

  after(move: Move, reaction: Reaction | undefined): Transition[] {
    let transitions = move.after.get(reaction);
    if (transitions) return transitions;
    transitions = [];
    const choices = new Choices();
    do {
      const next = new Draft(move.from, this.#charts, choices);
      move.make(next, reaction as Reaction);
      const { actors, fields, changes, findings } = next;
      if (!actors.at(RUN) && fields.phase === 'live') {
        const { steering, followUp } = queuesOf(actors.at(AGENT));
        next.note({ type: 'idle', queued: [...steering, ...followUp] });
        changes.push('forget');
      }
      const { counted } = actors;
      const [endsRun, input] = [changes.includes('wake') || changes.includes('forget'), inputKindOf(move.step)];
      const key =
        (counted.length > 0 || endsRun || input) && `${counted.map(({ id }) => id).join()} ${endsRun} ${input}`;
      const mark = key ? this.#marks.get(key, () => ({ counted, endsRun, input })) : undefined;
      transitions.push({ move, to: this.#control(fields, actors.states), changes, findings, counted, mark });
    } while (choices.next());
    move.after.set(reaction, transitions);
    return transitions;
  }

  #control(fields: Fields, actors: ActorStates): Control {
    let key = JSON.stringify(Object.values(fields));
    for (const path in actors) key += ` ${actors[path]?.id}`;
    return this.#controls.get(key, (id) => ({ id, actors, ...fields, moves: undefined, waiting: undefined }));
  }

  #startAgent({ actors }: Draft): void {
    actors.start(AGENT, this.#subject.chart, { policy: this.#subject.settings.policy });
  }

  /** The moves of the loop, the model, the tools, the approver and the clock. One of them always comes. */
  #addCertain({ phase, outbox, jobs, parked, windDown, timers, actors, cancelled }: Control, add: Add): void {
    const { bounds, output } = this.#subject;
    if (phase === 'new')
      return add({ type: 'prompt' }, (next) => {
        this.#startAgent(next);
        next.actors.send(AGENT, { type: 'run', owed: 'reply', wantsOutput: output && true });
      });
    if (phase === 'interrupted')
      return add(
        { type: 'resume' },
        (next, { answers }) => answers.forEach(({ event }) => next.actors.send(AGENT, event)),
        { do: 'resume' },
      );
    if (outbox.length > 0)
      return add({ type: 'answer' }, (next) => {
        next.fields.outbox = [];
        for (const { to, event } of outbox) next.actors.send(to, event);
      });

    const [oldest, ...later] = jobs;
    if (oldest)
      add(
        { type: 'work' },
        (next, reaction) => {
          next.fields.jobs = later;
          next.react(reaction, oldest);
        },
        { do: 'work', work: oldest.work },
      );
    else if (windDown && parked.length === 0)
      add({ type: 'work' }, ({ fields }) => {
        [fields.windDown, fields.outbox] = ['', [{ to: windDown, event: { type: 'wound-down' } }]];
      });
    if (cancelled && isDraining({ jobs, outbox })) return;
    for (const job of parked)
      add(
        undefined,
        (next, reaction) => {
          next.fields.parked = parked.filter((other) => other !== job);
          next.react(reaction, job);
        },
        { do: 'finish', work: job.work },
      );
    if (actors[RUN]) add(undefined, (next, reaction) => next.react(reaction), { do: 'decide' });
    for (const live of timers) {
      const { timer, call, owner, paused } = live;
      const kinds = timer === 'tool' ? bounds.tools : timer === 'approval' ? bounds.approvals : undefined;
      if (!paused && (kinds?.includes('timeout') ?? true))
        add({ type: 'timer', timer, call }, (next) => {
          next.fields.timers = timers.filter((other) => other !== live);
          next.actors.send(owner, { type: `${timer}.elapsed` });
        });
    }
  }

  /** The bounds limit here how many messages wait at once. It is for the ledger to say how many were sent in all. */
  #addInput({ tickets }: InputMemory, add: Add): void {
    const { bounds } = this.#subject;
    for (const queue of ['steering', 'followUp'] as const) {
      const ids = Array.from({ length: allowance(bounds)[queue] }, (_, at) => `${queue}-${at + 1}`);
      const id = ids.find((one) => !tickets.some((ticket) => ticket.id === one));
      if (id)
        add({ type: 'queue', queue }, (next) => {
          next.note({ type: 'queued', id, queue });
          next.actors.send(AGENT, { type: 'queued', queue, ticket: id, wake: true });
        });
    }
    for (const [ticket, { id }] of bounds.cancels > 0 ? tickets.entries() : [])
      add({ type: 'cancel', ticket }, (next) => {
        next.note({ type: 'cancelled', id });
        next.actors.send(AGENT, { type: 'unqueued', ticket: id });
      });
  }

  /** What the user, the store and the process may do at any moment. */
  #addOptional({ used, input, actors, jobs, outbox, cancelled }: Control, add: Add): void {
    const { bounds } = this.#subject;
    const isOpen = actors[RUN] !== undefined;
    const isAboutToEnd = jobs[0]?.work.type === 'end';
    if (!cancelled || !isDraining({ jobs, outbox })) {
      // Input that comes just before a run's last work does the same as input that comes just after it.
      if (!isAboutToEnd) this.#addInput(input, add);
      const allowed = {
        stop: cancelled || isAboutToEnd || input.ended ? 0 : bounds.stops,
        abort: bounds.aborts,
        failed: bounds.storeFailures,
      };
      for (const type of ['stop', 'abort', 'failed'] as const)
        if (isOpen && used[type] < allowed[type])
          add({ type }, (next) => {
            next.use(type);
            if (type !== 'failed') next.note({ type });
            next.actors.send(AGENT, { type });
          });
    }
    // Before its first record, a run leaves nothing to recover.
    if (!isOpen || used.crash >= bounds.crashes || jobs[0]?.work.type === 'begin') return;
    const restore = (next: Draft, openRun: string): void =>
      next.actors.send(AGENT, { type: 'restored', openRun, queues: { ...queuesOf(actors[AGENT]), waking: [] } });
    add({ type: 'crash' }, (next) => {
      next.use('crash');
      next.actors.stop(AGENT);
      this.#startAgent(next);
      next.note({ type: 'interrupted' });
      if (input.ended) return restore(next, 'none');
      next.perform({ type: 'release' }, RUN);
      // The dead process holds its lease for a while.
      restore(next, 'elsewhere');
      restore(next, 'interrupted');
    });
    add({ type: 'release' }, (next) => {
      next.use('crash');
      next.actors.send(AGENT, { type: 'release' });
      if (next.fields.phase === 'interrupted') restore(next, 'interrupted');
    });
  }
}

type Add = (step: Step | undefined, make: Move['make'], task?: Task) => void;
