// The host of the charts' effects during a search. It does no work: it notes what is asked for, and who waits for it.

import type { AnyEventObject } from 'xstate';
import type { AgentChartContext } from '../../../machines/agent.ts';
import type { Effect, Work } from '../../../machines/effects.ts';
import type { Queue } from '../../../machines/run-context.ts';
import { ticketsIn } from '../../../machines/tickets.ts';
import { route } from '../../kernel/run/controls.ts';
import { Actors, AGENT, RUN, type ActorStates, type Surroundings } from './actors.ts';
import type { ChartSteps } from './chart-steps.ts';
import type { Choices } from '../explore/choices.ts';
import { NO_INPUT, watchInput, type Finding, type InputFact, type InputMemory } from '../watch/rules.ts';
import { withTimer, type Timer } from './timers.ts';

/** With no `to`, it goes to the actor that asked for the work. */
export interface Answer {
  to?: typeof AGENT | typeof RUN;
  event: AnyEventObject;
}

/** All that the charts and the input rules learn of a task. */
export interface Reaction {
  readonly id: number;
  readonly answers: readonly Answer[];
  readonly facts: readonly InputFact[];
  /** The work waits for its stand-in. */
  readonly parked: boolean;
}

/** What an effect does to the run's data at once. */
export type Change = 'prompt' | 'laterPrompt' | 'wake' | 'cancel' | 'interrupt' | 'forget';

interface Job {
  work: Work;
  /** The actor that asked, or '' once it is gone. */
  owner: string;
}

export interface Fields {
  /** Work that is yet to be done, oldest first; work that waits for a stand-in; and answers on their way. */
  jobs: readonly Job[];
  parked: readonly Job[];
  outbox: readonly { to: string; event: AnyEventObject }[];
  timers: readonly Timer<string>[];
  /** The actor that waits for the work to end. */
  windDown: string;
  phase: 'new' | 'live' | 'interrupted';
  used: Readonly<Record<'crash' | 'stop' | 'abort' | 'failed', number>>;
  cancelled: boolean;
  input: InputMemory;
}

export type Snapshot = Readonly<Fields> & { readonly actors: ActorStates };

const EACH_RUN = { stop: 0, abort: 0, failed: 0 };
const NO_EFFECTS = { jobs: [], parked: [], outbox: [], timers: [], windDown: '', cancelled: false };

export const UNSTARTED: Fields = { ...NO_EFFECTS, phase: 'new', used: { crash: 0, ...EACH_RUN }, input: NO_INPUT };

export const queuesOf = (agent: ActorStates[string] | undefined): Record<Queue, string[]> => {
  const { steering = [], followUp = [] } = (agent?.snapshot?.context ?? {}) as Partial<AgentChartContext>;
  return { steering: ticketsIn(steering), followUp: ticketsIn(followUp) };
};

/** A control state while a move is changing it. */
export class NextControl implements Surroundings {
  readonly fields: Fields;
  readonly actors: Actors;
  readonly changes: Change[] = [];
  readonly findings: Finding[] = [];
  /** The move is a prompt, so a run that it opens was not woken by input. */
  isPrompt = false;

  constructor(from: Snapshot, charts: ChartSteps, choices: Choices) {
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
    route(effect, owner, {
      timer(timer) {
        fields.timers = withTimer(fields.timers, timer, owner);
      },
      cancel: () => {
        // A request gives up at once. A tool may ignore its signal.
        fields.parked = fields.parked.filter(({ work }) => work.type !== 'request');
        fields.cancelled = true;
        fields.used = { ...fields.used, stop: 0 };
        this.changes.push('cancel');
      },
      windDown() {
        fields.windDown = owner;
      },
      abandon() {},
      suspend: () => this.note({ type: 'suspended' }),
      release: () => {
        fields.phase = 'interrupted';
        this.note({ type: 'interrupted' });
        this.changes.push('interrupt');
      },
      work: (work) => {
        if (work.type === 'begin') this.#open(work.resumed);
        fields.jobs = [...fields.jobs, { work, owner }];
      },
    });
  }

  #open(isResumed: boolean): void {
    const { fields } = this;
    if (fields.phase === 'new') this.changes.push('prompt');
    else if (!isResumed) this.changes.push(this.isPrompt ? 'laterPrompt' : 'wake');
    this.note({ type: 'opened', woken: fields.phase === 'live' && !this.isPrompt });
    fields.phase = 'live';
  }

  gone(path: string): void {
    const { fields } = this;
    if (path === RUN) {
      Object.assign(fields, NO_EFFECTS, { used: { ...fields.used, ...EACH_RUN } });
      return;
    }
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
      if (fact.type !== 'run_end') continue;
      fields.parked = [];
      fields.used = { ...fields.used, stop: 0 };
    }
    if (parked && job?.owner) fields.parked = [...fields.parked, job].toSorted((a, b) => (a.owner < b.owner ? -1 : 1));
    fields.outbox = answers.map(({ to = job?.owner ?? '', event }) => ({ to, event }));
  }
}
