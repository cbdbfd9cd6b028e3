// What can happen next, in any state.

import type { Work } from '../../../machines/effects.ts';
import { AGENT, RUN } from './actors.ts';
import { isAboutToEndTurn, isAboutToPeek } from './timing.ts';
import { allowance } from '../subject/bounds.ts';
import { queuesOf, type NextControl, type Fields, type Reaction, type Snapshot } from './next-control.ts';
import type { InputMemory } from '../watch/rules.ts';
import type { PathStep } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { mayEnd } from '../subject/workflow-traits.ts';

/** What a move asks of the kernel. */
export type Task =
  | { do: 'work'; work: Work }
  /** Lets a stand-in that waits go on. */
  | { do: 'finish'; work: Work }
  | { do: 'answer' | 'abortCall' | 'resume' }
  /** The application sends an event that ends the workflow. Its other events change nothing that the loop sees. */
  | { do: 'endWorkflow' };

export type Make = (next: NextControl, reaction: Reaction) => void;

/** A move has no step of its own if its task has several to choose from. */
export type Add = (step: PathStep | undefined, make: Make, task?: Task) => void;

/**
 * After a cancel, the work that was asked for before it starts nothing and reads no queue. It makes no difference what
 * happens in between, so it is all done first.
 */
const isDraining = ({ jobs, outbox }: Pick<Fields, 'jobs' | 'outbox'>): boolean =>
  jobs.some(({ work }) => work.type !== 'end') || outbox.some(({ event }) => event.type !== 'ended');

function startAgent(subject: Subject, { actors }: NextControl): void {
  actors.start(AGENT, subject.chart, { policy: subject.settings.policy });
}

function prompt({ output }: Subject, next: NextControl): void {
  next.isPrompt = true;
  next.actors.send(AGENT, { type: 'run', owed: 'reply', wantsOutput: output && true });
}

/** The moves of the loop, the model, the tools, the approver and the clock. One of them always comes. */
export function addCertain(
  subject: Subject,
  { phase, outbox, jobs, parked, windDown, timers, actors, cancelled }: Snapshot,
  add: Add,
): void {
  const { bounds } = subject;
  if (phase === 'new')
    return add({ type: 'prompt' }, (next) => {
      startAgent(subject, next);
      prompt(subject, next);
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
      fields.windDown = '';
      fields.outbox = [{ to: windDown, event: { type: 'wound-down' } }];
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
  if (actors[RUN]) add(undefined, (next, reaction) => next.react(reaction), { do: 'answer' });
  for (const live of timers) {
    const { timer, call, owner, paused } = live;
    const kinds =
      timer === 'tool' || timer === 'result' ? bounds.tools : timer === 'approval' ? bounds.approvals : undefined;
    if (!paused && (kinds?.includes('timeout') ?? true))
      add({ type: 'timer', timer, call }, (next) => {
        next.fields.timers = timers.filter((other) => other !== live);
        next.actors.send(owner, { type: `${timer}.elapsed` });
      });
  }
}

/** The bounds limit here how many messages wait at once. It is for the past to say how many were sent in all. */
function addMessages({ bounds }: Subject, { tickets }: InputMemory, add: Add, isParked = false): void {
  for (const queue of ['steering', 'followUp'] as const) {
    const ids = Array.from({ length: allowance(bounds)[queue] }, (_, at) => `${queue}-${at + 1}`);
    const id = ids.find((one) => !tickets.some((ticket) => ticket.id === one));
    if (id)
      add({ type: 'queue', queue, ...(isParked && { isParked }) }, (next) => {
        next.note({ type: 'queued', id, queue, isParked });
        next.actors.send(AGENT, { type: 'queued', queue, ticket: id, wake: !isParked });
      });
  }
}

function addInput(subject: Subject, state: Snapshot, add: Add, atEveryMoment: boolean): void {
  const { bounds } = subject;
  const { input, actors, phase } = state;
  const { tickets } = input;
  const isIdle = phase === 'live' && !actors[RUN];
  if (atEveryMoment || isIdle || isAboutToPeek(state)) addMessages(subject, input, add);
  if (!atEveryMoment && isIdle && input.halted) addMessages(subject, input, add, true);
  for (const [ticket, { id }] of bounds.cancels > 0 ? tickets.entries() : [])
    add({ type: 'cancel', ticket }, (next) => {
      next.note({ type: 'cancelled', id });
      next.actors.send(AGENT, { type: 'unqueued', ticket: id });
    });
}

/** What the user, the store and the process may do at any moment. */
export function addOptional(subject: Subject, state: Snapshot, add: Add, atEveryMoment: boolean): void {
  const { phase, used, input, actors, jobs, outbox, cancelled } = state;
  const { bounds } = subject;
  const isOpen = actors[RUN] !== undefined;
  const isAboutToEnd = jobs[0]?.work.type === 'end';
  // A run's first work is done at once, so nothing comes before it.
  if (jobs[0]?.work.type === 'begin') return;
  if (!isOpen && phase === 'live' && bounds.prompts > 1) add({ type: 'prompt' }, (next) => prompt(subject, next));
  if (subject.events.length > 0 && mayEnd(subject.settings.workflow))
    add({ type: 'send' }, () => {}, { do: 'endWorkflow' });
  if (!cancelled || !isDraining({ jobs, outbox })) {
    // Input that comes just before a run's last work does the same as input that comes just after it.
    if (!isAboutToEnd) addInput(subject, state, add, atEveryMoment);
    const mayStop = atEveryMoment ? !cancelled && !isAboutToEnd && !input.ended : isAboutToEndTurn(state);
    if (isOpen && bounds.tools.includes('abort') && outbox.length === 0)
      add(undefined, (next, reaction) => next.react(reaction), { do: 'abortCall' });
    const allowed = {
      stop: mayStop ? bounds.stops : 0,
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
  if (!isOpen || used.crash >= bounds.crashes) return;
  const restore = (next: NextControl, openRun: string): void =>
    next.actors.send(AGENT, { type: 'restored', openRun, queues: { ...queuesOf(actors[AGENT]), waking: [] } });
  add({ type: 'crash' }, (next) => {
    next.use('crash');
    next.actors.stop(AGENT);
    startAgent(subject, next);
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
