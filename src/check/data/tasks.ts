// Does a task with the kernel's own code, on a copy of a run's data, once for each thing that the stand-ins may answer.

import { setImmediate as nextTask } from 'node:timers/promises';
import type { Work } from '../../../machines/effects.ts';
import type { Queue } from '../../../machines/run-context.ts';
import { NO_USAGE, toMessage } from '../../kernel/messages/messages.ts';
import { resolveConfig, resolveSettings, type Config, type Settings } from '../../kernel/options/settings.ts';
import { owedBy, resumePoint } from '../../kernel/records/facts.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import { askedCall, callAt } from '../../kernel/records/run-data.ts';
import { Run } from '../../kernel/run/run.ts';
import { doWork } from '../../kernel/work/index.ts';
import { sendDuringRun } from '../../kernel/work/workflow.ts';
import type { Workflow } from '../../kernel/workflow/workflow.ts';
import { AGENT, RUN } from '../control/actors.ts';
import { UNCOUNTED } from '../control/chart-steps.ts';
import type { ControlStates, Waiting } from '../control/control-states.ts';
import type { Task } from '../control/moves.ts';
import { Choices } from '../explore/choices.ts';
import { Interner } from '../explore/interner.ts';
import { GUESSES, type HookCall } from '../hooks/hooks.ts';
import { project, projectMessage, readsContentOfResults } from '../hooks/reads.ts';
import { repliesOf } from '../subject/replies.ts';
import { never, standInModel, withStandIns, type Stage } from '../subject/stand-ins.ts';
import { INPUT_TEXT, type Cue, type PathStep, type Summary } from '../subject/steps.ts';
import { mayChangeModel } from '../subject/workflow-traits.ts';
import { inputFactOf, watchBatch, type Fact, type Finding } from '../watch/rules.ts';
import { Attempt } from './attempt.ts';
import { asSearched, consult, type Setting } from './consult.ts';
import { thaw, type DataState, type DataStates, type TaskResult } from './data-states.ts';
import { answersFor } from './answers.ts';
import { abortableIn, interveneBy } from '../subject/interventions.ts';
import type { CallGroups } from './groups.ts';
import { guessedWorkflow } from './guessed-workflow.ts';
import type { Note } from './notes.ts';
import type { PastChange } from './past-change.ts';

export interface TaskSetup extends Setting {
  controls: ControlStates;
  dataStates: DataStates;
  groups: CallGroups;
  /** The parts of messages that tell states apart. */
  kept: ReadonlySet<string>;
}

const MOST_ASKS = 2;

function repliesFor({ subject, groups, kept }: TaskSetup): Cue[] {
  const { bounds, output } = subject;
  const calls = groups.inReplies;
  const readsBlocks = kept.has('message.content') || kept.has('messages.assistant.content');
  const replies = repliesOf(subject, {
    calls: calls.flatMap(({ call, isValid }) => (!isValid || bounds.replies.includes('calls') ? call : [])),
    cutCalls: calls.flatMap(({ call, isValid }) => (isValid ? call : [])),
    hasAllBlocks: output !== undefined || readsBlocks,
    hasLastText: readsBlocks,
  });
  return replies.map((reply) => ({ type: 'reply', reply }));
}

export class Tasks implements Stage {
  readonly usesSamples: boolean;
  readonly #setup: TaskSetup;
  readonly #settings: Settings;
  readonly #config: Config;
  readonly #replies: readonly Cue[];
  readonly #changes = new Interner<PastChange>();
  readonly #notes = new Interner<readonly Note[]>();
  #now!: Attempt;

  constructor(setup: TaskSetup) {
    const { subject } = setup;
    this.#setup = setup;
    this.usesSamples = setup.isProof;
    const { workflow } = subject.settings;
    const options = withStandIns(subject.options, this, workflow && this.#guessed(workflow));
    this.#settings = resolveSettings(options);
    this.#config = resolveConfig(options);
    this.#replies = repliesFor(setup);
  }

  #guessed(workflow: Workflow): Workflow {
    return guessedWorkflow(workflow, {
      pick: (options) => this.#now.pick(options),
      offers: () => this.#now.offers(),
      tried: (call, allowed) => this.#now.noteCall(call, { type: 'try', allowed }),
      requested: (throws) => this.#now.addNote({ type: 'request', throws }),
    });
  }

  /** `waiting` is only called if the task looks at the queues. */
  async perform(from: DataState, task: Task, waiting: () => Waiting, mayGoOn: () => void): Promise<TaskResult[]> {
    const all: TaskResult[] = [];
    for (const step of this.#stepsFor(from, task)) {
      const choices = new Choices();
      mayGoOn();
      do {
        const result = await this.#attempt(from, task, step, choices, waiting);
        if (result) all.push(result);
      } while (choices.next());
    }
    return all;
  }

  #stepsFor({ data, cancelled, closed }: DataState, task: Task): readonly (PathStep | undefined)[] {
    const { groups } = this.#setup;
    const approvals = Object.values(data.approvals);
    if (task.do === 'answer') return cancelled || closed ? [] : answersFor(this.#setup, groups, data);
    if (task.do === 'abortCall')
      return cancelled || closed ? [] : abortableIn(data).map((call) => ({ type: 'abortCall', call }));
    if (task.do === 'endWorkflow') return data.workflowEnded ? [] : [undefined];
    if (task.do !== 'finish') return [undefined];
    if (!('call' in task.work)) return this.#replies;
    const { call } = task.work;
    const { approvalId, starts } = callAt(data, call);
    const outcomes = groups.outcomesOf(askedCall(callAt(data, call)));
    if (task.work.type === 'reconcile') {
      const returned = outcomes.filter((one) => one.is === 'return' && !one.isMadeUp && !(one.value instanceof Error));
      return [
        ...returned.map((outcome) => ({ type: 'reconcile', call, found: 'done', outcome }) as Cue),
        ...(['not-run', 'unknown'] as const).map((found) => ({ type: 'reconcile', call, found }) as const),
      ];
    }
    const asks = approvals.filter((one) => one.call === call && one.request.approvalId !== approvalId).length;
    // Or else a call could go on for ever by asking, or by being lost.
    const isSpent = (is: string): boolean =>
      (is === 'ask' && (cancelled || asks >= MOST_ASKS)) || (is === 'lost' && starts > 1);
    return outcomes.filter(({ is }) => !isSpent(is)).map((outcome) => ({ type: 'tool', call, outcome }));
  }

  async #attempt(from: DataState, task: Task, step: PathStep | undefined, choices: Choices, waiting: () => Waiting) {
    const { subject, groups, controls, dataStates, kept } = this.#setup;
    const cue = task.do === 'finish' ? (step as Cue) : undefined;
    const work = 'work' in task ? task.work : undefined;
    const queueOf = (id: string): Queue | undefined => waiting().inbox[id];
    const { usesSamples } = this;
    const readsResults = usesSamples && readsContentOfResults(kept);
    const attempt = new Attempt({ subject, groups, from, choices, work, cue, queueOf, usesSamples, readsResults });
    const run = this.#newRun(attempt, waiting);
    const { data } = run;
    const known = data.messages.length;
    if (cue?.type === 'tool') run.asked = Object.values(data.approvals).filter(({ call }) => call === cue.call).length;
    if (!cue) takeHalt(run, from);
    this.#now = attempt;
    const parked = await new Promise<boolean>((stop, fail) => {
      attempt.stop = stop;
      this.#start(attempt, task, step).then(() => stop(false), fail);
    });

    if (attempt.isRefused) return undefined;
    const { facts, answers, change } = attempt;
    const findings: Finding[] = [];
    const batch = facts.reduce((memory, fact) => watchBatch(memory, fact, findings, dataStates.terms), from.batch);
    change.turns = data.turns;
    change.usage = data.usage;
    if (kept.has('messages')) change.messages = data.messages.slice(known);
    const next = dataStates.hold({
      data,
      args: Array.from(run.live, (live) => live?.args),
      batch,
      prompted: data.runId === undefined ? from.prompted : undefined,
      judged: data.reply !== undefined && (from.judged || (task.do === 'work' && task.work.type === 'endTurn')),
      recoveries: from.recoveries - (task.do === 'resume' ? 1 : 0),
      cancelled: run.cancelled,
      closed: run.closed,
      fatal: run.fatal,
    });
    if (parked) {
      // Ends the timers of the work that is left hanging.
      run.closed = true;
      run.cancel();
    }
    return {
      step: attempt.summary ? ({ type: 'work', summary: attempt.summary } as const) : step,
      held: next,
      reaction: controls.reaction({ answers, facts: facts.flatMap((fact) => inputFactOf(fact) ?? []), parked }),
      findings,
      change: this.#intern(change),
      notes: this.#notes.get(JSON.stringify(attempt.notes), () => [...attempt.notes]),
      doubt: attempt.doubt,
      isOptional: attempt.isOptional,
    };
  }

  #newRun(attempt: Attempt, waiting: () => Waiting): Run {
    const { from } = attempt;
    const { prompt, output } = this.#setup.subject;
    const commit = (records: RunRecord[]): undefined => {
      for (const record of records) attempt.commit(record);
    };
    const messageOf = (queue: Queue) => asSearched(this.#setup, toMessage(INPUT_TEXT[queue]));
    const queues = {
      peek: () => ({ steering: waiting().steering, followUp: waiting().followUp }),
      claim: (id: string) => {
        const queue = waiting().inbox[id];
        return queue && messageOf(queue);
      },
      // Whatever waits when an idle agent is prompted is parked, or else it would have woken the agent.
      claimParked: () =>
        Object.entries(waiting().inbox).map(([id, queue]) => ({ id, queue, message: messageOf(queue) })),
    };
    const run = new Run(
      { settings: this.#settings, config: () => this.#config, queues, sink: () => {}, commit },
      thaw(from.data),
      from.prompted
        ? { prompt: asSearched(this.#setup, prompt), output }
        : { output: from.data.outputSchema && output },
    );
    run.live = from.args.map((args) => ({ args }));
    run.fatal = from.fatal;
    run.notify = (event) => attempt.answer(event, RUN);
    attempt.run = run;
    return run;
  }

  async #start(attempt: Attempt, task: Task, step: PathStep | undefined): Promise<void> {
    const { run } = attempt;
    const { data } = run;
    if ('work' in task) return this.#work(attempt, task.work);
    if (step) {
      if (step.type === 'decide' && step.args) attempt.edit(step.call, step.args);
      attempt.isRefused = !(await interveneBy(run, step, this.usesSamples));
    } else if (task.do === 'endWorkflow') {
      attempt.addNote({ type: 'endWorkflow' });
      const isOpen = data.runId !== undefined && !run.closed;
      if (isOpen) await sendDuringRun(run, this.#settings.workflow as Workflow, { type: 'any' });
    } else {
      const resume = resumePoint(data, this.#settings, this.#config);
      resume.reply &&= attempt.guessRepeats(resume.reply, false);
      resume.spent = { ...resume.spent, ...UNCOUNTED, repeatedCalls: Math.max(0, ...(resume.reply?.repeats ?? [])) };
      attempt.change.resumes = (turns, usage) =>
        resumePoint({ ...data, turns, usage }, this.#settings, this.#config).spent;
      const event = { type: 'run', owed: owedBy(data.messages), wantsOutput: Boolean(data.outputSchema), resume };
      attempt.answer(event, AGENT);
    }
  }

  async #work(attempt: Attempt, work: Work): Promise<void> {
    const { run } = attempt;
    attempt.guessGuard();
    attempt.guessUpdates();
    if (work.type === 'request' && work.fallback && mayChangeModel(this.#setup.subject.settings.workflow)) {
      // Between two attempts of one turn only the application can change the workflow's model.
      attempt.isOptional = attempt.pick([false, true]);
      if (attempt.isOptional) run.mainModel = standInModel(this, 'the model before');
    }
    const answer = await doWork(run, work);
    // Work that was left hanging ends later, in the time of another.
    if (attempt !== this.#now) return;
    if (answer?.type === 'replied') answer.reply = attempt.guessRepeats(answer.reply, true);
    attempt.answer(answer, answer?.type === 'failed' ? RUN : undefined);
  }

  #intern(change: PastChange): PastChange | undefined {
    const { kept } = this.#setup;
    const { turns, usage, messages, questions, resumes } = change;
    if (turns + usage.total + messages.length + questions.length === 0 && !resumes) return undefined;
    const asks = questions.map(({ call: { hook, fields }, verdict }) => [
      hook,
      verdict,
      fields.toolCall,
      ...['message', 'toolResults'].map((field) => project(fields[field], field, kept)),
    ]);
    const added = messages.map((message) => projectMessage(message, kept));
    return this.#changes.get(JSON.stringify([turns, usage, added, asks, resumes?.(0, NO_USAGE)]), () => change);
  }

  cue<T extends Cue['type']>(): Promise<Extract<Cue, { type: T }>> {
    const now = this.#now;
    const { cue } = now;
    if (!cue) {
      // A request for approval is still on its way to the charts.
      if (now.facts.some(({ type }) => type === 'approval_request')) void nextTask().then(() => now.stop(true));
      else now.stop(true);
      return never();
    }
    now.cue = undefined;
    takeHalt(now.run, now.from);
    return Promise.resolve(cue as Extract<Cue, { type: T }>);
  }

  positionOf(toolCallId: string): number {
    return this.#now.run.data.calls.findIndex(({ toolCall }) => toolCall.id === toolCallId);
  }

  serial(): number {
    return 0;
  }

  note(fact: Fact): void {
    this.#now.note(fact);
  }

  summary(): Summary | undefined {
    return this.#now.guessSummary();
  }

  lose(call: number): void {
    this.#now.answer({ type: 'call.lost', call }, AGENT);
    this.#now.stop(false);
  }

  async hook(given: HookCall): Promise<unknown> {
    const attempt = this.#now;
    const { call, answer, needsPast, doubt } = await consult(this.#setup, given, attempt.run.data, this.#setup.kept);
    if (!needsPast && !doubt) return answer;
    const { verdict, give } = attempt.pick(GUESSES[call.hook]);
    if (doubt) attempt.doubt ??= doubt;
    else attempt.change.questions.push({ call, verdict });
    return give();
  }
}

function takeHalt(run: Run, { cancelled, closed }: DataState): void {
  run.cancelled = cancelled;
  run.closed = closed;
}
