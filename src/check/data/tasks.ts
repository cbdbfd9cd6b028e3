// Does a task with the kernel's own code, on a copy of a run's data, once for each thing that the stand-ins may answer.

import { setImmediate as nextTask } from 'node:timers/promises';
import type { AnyEventObject } from 'xstate';
import type { Work } from '../../../machines/effects.ts';
import type { Queue, ReplyFacts } from '../../../machines/run-context.ts';
import { addRepeatGuard, signatureOf, signaturesOf } from '../../kernel/records/carried.ts';
import { owedBy, resumePoint } from '../../kernel/records/facts.ts';
import { toJson } from '../../kernel/json.ts';
import { NO_USAGE, toMessage } from '../../kernel/messages/messages.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import { schemaOf } from '../../kernel/tools/tool.ts';
import { callAt, resultsOf } from '../../kernel/records/run-data.ts';
import { Run } from '../../kernel/run/run.ts';
import { resolveConfig, resolveSettings, type Config, type Settings } from '../../kernel/options/settings.ts';
import { decide } from '../../kernel/work/approval.ts';
import { doWork } from '../../kernel/work/index.ts';
import { AGENT, RUN } from '../control/actors.ts';
import { UNCOUNTED } from '../control/chart-steps.ts';
import { Choices } from '../explore/choices.ts';
import type { ControlStates, Waiting } from '../control/control-states.ts';
import type { Answer, Reaction } from '../control/next-control.ts';
import { thaw, TWIN_KEY, type DataState, type DataStates, type TaskResult } from './data-states.ts';
import { answerFor, callHook, guardArguments, verdictOf, VERDICTS } from '../watch/hooks.ts';
import { Interner } from '../explore/interner.ts';
import type { PastChange } from './past-change.ts';
import type { Task } from '../control/moves.ts';
import { mayBeAbandoned, outcomesOf } from '../subject/outcomes.ts';
import { covers, project, readsGrowing, type Reads } from '../watch/reads.ts';
import { inputFactOf, watchBatch, type Fact, type Finding } from '../watch/rules.ts';
import { never, withStandIns, type HookName, type Stage } from '../subject/stand-ins.ts';
import { INPUT_TEXT, type Cue, type PathStep } from '../subject/steps.ts';
import { repliesOf, type Subject } from '../subject/subject.ts';

/** One way that a task goes. */
interface Attempt {
  held: DataState;
  run: Run;
  choices: Choices;
  /** Work cannot be stored halfway. So it is done again from the top, and only what follows its cue counts. */
  cue: Cue | undefined;
  facts: Fact[];
  answers: Answer[];
  entry: PastChange;
  stop(parked: boolean): void;
  fail: (error: unknown) => void;
}

// The ledger keeps the token count. A deadline and the jitter only say when a timer runs out, which is at any moment.
const plain = (event: object): AnyEventObject =>
  JSON.parse(
    JSON.stringify(event, (key, value: unknown) =>
      ['tokens', 'jitter', 'deadline', 'until'].includes(key) ? value && 0 : value,
    ),
  ) as AnyEventObject;

const MOST_ASKS = 2;
const QUIET = new AbortController().signal;

export class Tasks implements Stage {
  readonly #subject: Subject;
  readonly #controls: ControlStates;
  readonly #dataStates: DataStates;
  readonly #kept: Reads;
  readonly #learned: Reads;
  readonly #settings: Settings;
  readonly #config: Config;
  readonly #replies: readonly Cue[];
  readonly #entries = new Interner<PastChange>();
  #now!: Attempt;

  /** What hooks are seen to read is added to `learned`. */
  constructor(subject: Subject, controls: ControlStates, dataStates: DataStates, kept: Reads, learned: Reads) {
    [this.#subject, this.#controls, this.#dataStates] = [subject, controls, dataStates];
    [this.#kept, this.#learned] = [kept, learned];
    const options = withStandIns(subject.options, this);
    [this.#settings, this.#config] = [resolveSettings(options), resolveConfig(options)];
    const namesMatter = kept.size > 0 || subject.settings.policy.limits.repeatedCalls !== undefined;
    this.#replies = repliesOf(subject, namesMatter).map((reply) => ({ type: 'reply', reply }));
  }

  /** `waiting` is only called if the task looks at the queues. */
  async perform(held: DataState, task: Task, waiting: () => Waiting, mayGoOn: () => void): Promise<TaskResult[]> {
    const all: TaskResult[] = [];
    for (const step of this.#stepsFor(held, task)) {
      const choices = new Choices();
      mayGoOn();
      do all.push(await this.#attempt(held, task, step, choices, waiting));
      while (choices.next());
    }
    return all;
  }

  #stepsFor({ data, cancelled, closed }: DataState, task: Task): readonly (PathStep | undefined)[] {
    const subject = this.#subject;
    const approvals = Object.values(data.approvals);
    if (task.do === 'decide') {
      const answers = subject.bounds.approvals.filter((kind) => kind !== 'timeout');
      const open = approvals.filter(({ decision }) => !decision && !cancelled && !closed).map(({ call }) => call);
      return [...new Set(open)].flatMap((call) =>
        answers.map((kind) => ({ type: 'decide', call, approved: kind === 'grant' }) as const),
      );
    }
    if (task.do !== 'finish') return [undefined];
    if (!('call' in task.work)) return this.#replies;
    const { call } = task.work;
    const { toolCall, approvalId, starts } = callAt(data, call);
    const outcomes = outcomesOf(subject, toolCall.name);
    if (task.work.type === 'reconcile') {
      const results = outcomes.flatMap((one) => (one.is === 'succeed' && !(one.value instanceof Error) ? [one] : []));
      const done = results.map(({ value }) => ({ outcome: 'done', result: value }) as const);
      return [...done, { outcome: 'not-run' } as const, { outcome: 'unknown' } as const].map((found) => ({
        type: 'reconcile',
        call,
        found,
      }));
    }
    const asks = approvals.filter((one) => one.call === call && one.request.approvalId !== approvalId).length;
    // Or else a call could go on for ever by asking, or by being lost.
    const isSpent = (is: string): boolean =>
      (is === 'ask' && (cancelled || asks >= MOST_ASKS)) || (is === 'lost' && starts > 1);
    return outcomes.filter(({ is }) => !isSpent(is)).map((outcome) => ({ type: 'tool', call, outcome }));
  }

  async #attempt(held: DataState, task: Task, step: PathStep | undefined, choices: Choices, waiting: () => Waiting) {
    const run = this.#newRun(held, waiting);
    const { data } = run;
    const known = data.messages.length;
    const entry: PastChange = { turns: 0, usage: NO_USAGE, messages: [], questions: [], abandoned: [] };
    const cue = task.do === 'finish' ? (step as Cue) : undefined;
    if (cue?.type === 'tool') run.asked = Object.values(data.approvals).filter(({ call }) => call === cue.call).length;
    if (!cue) [run.cancelled, run.closed] = [held.cancelled, held.closed];
    const parked = await new Promise<boolean>((stop, fail) => {
      this.#now = { held, run, choices, cue, facts: [], answers: [], entry, stop, fail };
      this.#start(task, step).then(() => stop(false), fail);
    });

    const { facts, answers } = this.#now;
    const findings: Finding[] = [];
    const batch = facts.reduce(
      (memory, fact) => watchBatch(memory, fact, findings, this.#dataStates.terms),
      held.batch,
    );
    entry.turns = data.turns;
    entry.usage = data.usage;
    if (this.#kept.has('messages')) entry.messages = data.messages.slice(known);
    for (const fact of facts)
      if (fact.type === 'tool_result' && fact.abandoned) {
        const { toolCall, executedArgs } = callAt(data, fact.call);
        entry.abandoned.push(signatureOf(toolCall.name, executedArgs ?? toolCall.arguments));
      }
    const judged = data.reply !== undefined && (held.judged || (task.do === 'work' && task.work.type === 'endTurn'));
    const { cancelled, closed, fatal } = run;
    const args = Array.from(run.live, (live) => live?.args);
    const prompted = held.prompted && data.runId === undefined;
    const recoveries = held.recoveries - (task.do === 'resume' ? 1 : 0);
    const next = this.#dataStates.hold({ data, args, batch, prompted, judged, recoveries, cancelled, closed, fatal });
    if (parked) {
      // Ends the timers of the work that is left hanging.
      run.closed = true;
      run.cancel();
    }
    const reaction = this.#controls.reaction({ answers, facts: facts.flatMap((f) => inputFactOf(f) ?? []), parked });
    return { step, held: next, reaction, findings, entry: this.#intern(entry) };
  }

  #newRun(held: DataState, waiting: () => Waiting): Run {
    const { prompt, output } = this.#subject;
    const queueOf = (id: string): Queue | undefined => waiting().inbox[id];
    const commit = (records: RunRecord[]): undefined => {
      for (const record of records) {
        this.note(record);
        const id = record.type === 'message' && record.ticketId;
        if (id) this.note({ type: 'delivered', id, queue: queueOf(id) as Queue });
      }
    };
    const queues = {
      peek: () => ({ steering: waiting().steering, followUp: waiting().followUp }),
      claim: (id: string) => queueOf(id) && toMessage(INPUT_TEXT[queueOf(id) as Queue]),
    };
    const run = new Run(
      { settings: this.#settings, config: () => this.#config, queues, sink: () => {}, commit },
      thaw(held.data),
      held.prompted ? { prompt, output } : { output: held.data.outputSchema && output },
    );
    run.live = held.args.map((args) => ({ args }));
    run.fatal = held.fatal;
    run.notify = (event) => this.#answer(event, RUN);
    return run;
  }

  async #start(task: Task, step: PathStep | undefined): Promise<void> {
    const { run, entry } = this.#now;
    const { data } = run;
    if ('work' in task) {
      this.#guessTwin(task.work);
      const answer = await doWork(run, task.work);
      if (answer?.type === 'replied') {
        answer.reply = this.#guessRepeats(answer.reply);
        entry.asked = entry.repeats && data.calls.map(({ toolCall }) => signatureOf(toolCall.name, toolCall.arguments));
      }
      // Work that was left hanging ends later, in the time of another.
      if (run === this.#now.run) this.#answer(answer, answer?.type === 'failed' ? RUN : undefined);
    } else if (step?.type === 'decide') {
      const pending = Object.values(data.approvals).find(({ call, decision }) => call === step.call && !decision);
      await decide(run, pending?.request.approvalId ?? '', { approved: step.approved });
    } else {
      const resume = resumePoint(data, this.#settings, this.#config);
      resume.reply &&= this.#guessRepeats(resume.reply);
      resume.spent = { ...resume.spent, ...UNCOUNTED, repeatedCalls: Math.max(0, ...(resume.reply?.repeats ?? [])) };
      entry.resumes = (turns, usage) => resumePoint({ ...data, turns, usage }, this.#settings, this.#config).spent;
      const event = { type: 'run', owed: owedBy(data.messages), wantsOutput: Boolean(data.outputSchema), resume };
      this.#answer(event, AGENT);
    }
  }

  #answer(event: object | undefined, to: Answer['to']): void {
    if (event) this.#now.answers.push({ to, event: plain(event) });
  }

  /** Whether an identical call was abandoned earlier is for the ledger to say. */
  #guessTwin(work: Work): void {
    const { run, choices, entry } = this.#now;
    const call = 'call' in work && run.data.calls[work.call];
    if (!call || !mayBeAbandoned(this.#subject, this.#subject.tools.get(call.toolCall.name))) return;
    const { toolCall } = call;
    const signature = signatureOf(toolCall.name, toolCall.arguments);
    const isAmong = async (abandoned: readonly string[]): Promise<boolean> => {
      const tool = this.#subject.tools.get(toolCall.name);
      const valid = tool && (await schemaOf(tool).validate(toolCall.arguments));
      const executed = valid && valid.issues === undefined ? toJson(valid.value) : undefined;
      return signaturesOf(toolCall, executed).some((own) => abandoned.includes(own));
    };
    if (work.type === 'check' || (work.type === 'start' && !call.repeats && call.starts === 0))
      entry.twin = { signature, exists: choices.pick([false, true]), isAmong };
    if (entry.twin?.exists) addRepeatGuard(run.data.carried, { signatures: [signature], idempotencyKey: TWIN_KEY });
  }

  /** And so is whether a call was repeated too often. */
  #guessRepeats(reply: ReplyFacts): ReplyFacts {
    const { choices, entry } = this.#now;
    const limit = this.#settings.policy.limits.repeatedCalls;
    if (!reply.repeats || limit === undefined) return reply;
    entry.repeats = Array.from({ length: reply.calls }, () => choices.pick([false, true]));
    return { ...reply, repeats: entry.repeats.map((tooOften) => (tooOften ? limit : 0)) };
  }

  #intern(entry: PastChange): PastChange | undefined {
    const kept = this.#kept;
    const { turns, usage, messages, questions, abandoned, asked, repeats, twin, resumes } = entry;
    const isEmpty = turns + usage.total + messages.length + questions.length + abandoned.length === 0;
    if (isEmpty && !repeats && !twin && !resumes) return undefined;
    const asks = questions.map(({ hook, verdict, fields }) => [
      hook,
      verdict,
      Reflect.get(fields, 'toolCall'),
      ...['message', 'toolResults'].map((field) => project(Reflect.get(fields, field), field, kept)),
    ]);
    const added = messages.map((message) => project(message, 'messages.*', kept));
    const key = JSON.stringify([turns, usage, added, asks, abandoned, asked, repeats, twin, resumes?.(0, NO_USAGE)]);
    return this.#entries.get(key, () => entry);
  }

  cue<T extends Cue['type']>(): Promise<Extract<Cue, { type: T }>> {
    const now = this.#now;
    const { cue, run, held } = now;
    if (!cue) {
      // A request for approval is still on its way to the charts.
      if (now.facts.some(({ type }) => type === 'approval_request')) void nextTask().then(() => now.stop(true));
      else now.stop(true);
      return never();
    }
    now.cue = undefined;
    [run.cancelled, run.closed] = [held.cancelled, held.closed];
    return Promise.resolve(cue as Extract<Cue, { type: T }>);
  }

  positionOf(toolCallId: string): number {
    return this.#now.run.data.calls.findIndex(({ toolCall }) => toolCall.id === toolCallId);
  }

  serial(): number {
    return 0;
  }

  note(fact: Fact): void {
    if (!this.#now.cue) this.#now.facts.push(fact);
  }

  lose(call: number): void {
    this.#answer({ type: 'call.lost', call }, AGENT);
    this.#now.stop(false);
  }

  async hook(hook: HookName, given: object): Promise<unknown> {
    const { run, choices, entry, fail } = this.#now;
    const { options, history, prompt } = this.#subject;
    const { reply } = run.data;
    // A past that could be true, for as long as the hook does not look.
    const past = { messages: [...history, prompt, reply, ...(hook === 'beforeToolCall' ? [] : resultsOf(run.data))] };
    const fields: Record<string, unknown> = { ...past, signal: QUIET, ...('turn' in given && { turn: 1 }) };
    for (const key of Object.keys(given)) if (!(key in fields)) fields[key] = Reflect.get(given, key);
    const reads: Reads = new Set();
    const needSameArguments = guardArguments(fields);
    const answer = callHook(options, hook, fields, reads);
    await verdictOf(hook, answer);
    for (const path of reads) this.#learned.add(path);
    if (covers(this.#kept, reads) && !readsGrowing(reads)) return answer;
    // Thrown from here, it would pass for the hook's own error.
    await Promise.resolve().then(needSameArguments).catch(fail);
    const verdict = choices.pick(VERDICTS[hook]);
    entry.questions.push({ hook, fields, verdict });
    return answerFor(hook, verdict);
  }
}
