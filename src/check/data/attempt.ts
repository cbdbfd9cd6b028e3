// One way that a task goes: what the kernel does in it, and what is guessed for it about the past.

import type { AnyEventObject } from 'xstate';
import type { Work } from '../../../machines/effects.ts';
import type { Queue, ReplyFacts } from '../../../machines/run-context.ts';
import { sameJson, type JsonObject } from '../../kernel/json.ts';
import { NO_USAGE, textBlock, type ToolCall } from '../../kernel/messages/messages.ts';
import { addRepeatGuard, isCounted, signaturesOf } from '../../kernel/records/carried.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import { askedCall, callAt } from '../../kernel/records/run-data.ts';
import type { Run } from '../../kernel/run/run.ts';
import { liveCall } from '../../kernel/work/call.ts';
import type { WorkflowStep } from '../../kernel/workflow/steps.ts';
import type { Answer } from '../control/next-control.ts';
import type { Choices } from '../explore/choices.ts';
import { CAUSES, sampleOf } from '../hooks/samples.ts';
import { mayBeAbandoned, responseOf } from '../subject/outcomes.ts';
import type { Cue, Return, Summary, ToolOutcome } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { callEventsOf, factsAfter, inputIn, type CallEvent } from '../watch/call-events.ts';
import type { Fact } from '../watch/rules.ts';
import { GUARDED_KEY, type DataState } from './data-states.ts';
import type { CallGroups } from './groups.ts';
import type { CallNote, Note, WorkflowEffect } from './notes.ts';
import type { PastChange } from './past-change.ts';

type Without<T, Keys extends string> = T extends unknown ? Omit<T, Keys> : never;

// The past keeps the token count. A deadline and the jitter only say when a timer runs out, which is at any moment.
const plain = (event: object): AnyEventObject =>
  JSON.parse(
    JSON.stringify(event, (key, value: unknown) =>
      ['tokens', 'jitter', 'deadline', 'until'].includes(key) ? value && 0 : value,
    ),
  ) as AnyEventObject;

export interface AttemptSetup {
  subject: Subject;
  groups: CallGroups;
  from: DataState;
  choices: Choices;
  work: Work | undefined;
  cue: Cue | undefined;
  usesSamples: boolean;
  /** A proof reads what results say, so it matters where they quote a tool or a person. */
  readsResults: boolean;
  queueOf(ticket: string): Queue | undefined;
}

export class Attempt {
  readonly facts: Fact[] = [];
  readonly notes: Note[] = [];
  readonly answers: Answer[] = [];
  readonly change: PastChange = { turns: 0, usage: NO_USAGE, messages: [], questions: [] };
  readonly from: DataState;
  /** Work cannot be stored halfway. So it is done again from the top, and only what follows its cue counts. */
  cue: Cue | undefined;
  doubt: string | undefined;
  isOptional = false;
  /** What a person asked for was refused, so nothing has happened. */
  isRefused = false;
  summary: Summary | undefined;
  run!: Run;
  /** Ends the attempt. `parked` if its work waits for a stand-in. */
  stop!: (parked: boolean) => void;
  readonly #setup: AttemptSetup;
  #edit: { call: number; toolCall: ToolCall } | undefined;
  #isGuardedRepeat = false;
  #isOffered: boolean | undefined;

  constructor(setup: AttemptSetup) {
    this.#setup = setup;
    this.from = setup.from;
    this.cue = setup.cue;
  }

  /** Before the cue, the work goes the way that it went when it was parked. */
  pick<T>(options: readonly T[]): T {
    return this.cue ? (options[0] as T) : this.#setup.choices.pick(options);
  }

  answer(event: object | undefined, to: Answer['to']): void {
    if (event) this.answers.push({ to, event: plain(event) });
  }

  addNote(note: Note): void {
    if (!this.cue) this.notes.push(note);
  }

  noteCall(call: number, note: Without<CallNote, 'call' | 'group'>): void {
    const { id } = this.#setup.groups.of(this.#callAt(call));
    this.addNote({ ...note, call, group: id });
  }

  /** Is told of each record before it is applied. */
  commit(record: RunRecord): void {
    if (record.type === 'tool_result') {
      this.#hideWording(record);
      this.#hideReason(record);
    }
    this.note(record);
    for (const fact of factsAfter(record, this.run.data)) this.note(fact);
    const id = record.type === 'message' && record.ticketId;
    if (id) this.note({ type: 'delivered', id, queue: this.#setup.queueOf(id) as Queue });
  }

  note(fact: Fact): void {
    if (this.cue) return;
    this.facts.push(fact);
    const { work } = this.#setup;
    if (fact.type === 'tool_start' && fact.workflow)
      this.noteCall(fact.call, { type: 'take', effect: fact.workflow.ends ? 'ends' : 'none' });
    if (fact.type === 'tool_result' && fact.refusal === 'workflow' && work?.type === 'start')
      this.noteCall(fact.call, { type: 'take', effect: 'refuses' });
    for (const event of callEventsOf(fact, this.run.data, this.from.batch)) this.#noteEvent(fact, event);
    if (fact.type === 'tool_result') {
      const isRepeat = fact.result.started && callAt(this.run.data, fact.call).repeats !== undefined;
      const lifted = isRepeat ? 'lifted' : undefined;
      this.noteCall(fact.call, {
        type: 'answer',
        isError: fact.result.isError,
        guard: fact.abandoned ? 'set' : lifted,
      });
    }
    if (inputIn(fact)) {
      const ticket = fact.type === 'message' ? fact.ticketId : undefined;
      const source = (ticket ? this.#setup.queueOf(ticket) : this.from.prompted) ?? 'laterPrompt';
      this.addNote({ type: 'user', source, ticket, effect: this.#effectOf(fact) });
    }
  }

  #noteEvent(fact: Fact, event: CallEvent): void {
    const { call } = fact as { call: number };
    if (event.type === 'call') this.noteCall(call, { type: 'start', approved: event.approved === true });
    if (event.type === 'execute') this.noteCall(call, { type: 'execute' });
    if (event.type !== 'result' && event.type !== 'failure') return;
    const kind = this.#setup.groups.kindOf(this.#outcomeOf(call));
    const isRepeat = isCounted(callAt(this.run.data, call).repeats);
    this.noteCall(call, { type: 'outcome', kind, event: event.type, effect: this.#effectOf(fact), isRepeat });
  }

  /** A result from outside was given in an earlier task, and is in the run's data. */
  #outcomeOf(call: number): ToolOutcome {
    const { cue, groups, usesSamples } = this.#setup;
    if (cue) return (cue as { outcome: ToolOutcome }).outcome;
    const { response } = callAt(this.run.data, call);
    const isGiven = (outcome: ToolOutcome): boolean => sameJson(responseOf(outcome as Return, usesSamples), response);
    return groups.outcomesOf(this.#callAt(call)).find(isGiven) as ToolOutcome;
  }

  #callAt(call: number): ToolCall {
    return this.#edit?.call === call ? this.#edit.toolCall : askedCall(callAt(this.run.data, call));
  }

  /** From here on the call is the edited one, also while the edit is only being checked. */
  edit(call: number, args: JsonObject): void {
    const toolCall = { ...callAt(this.run.data, call).toolCall, arguments: args };
    this.noteCall(call, { type: 'edit', into: this.#setup.groups.of(toolCall).id });
    this.#edit = { call, toolCall };
    this.#guessGuardOn(call);
  }

  /** A record has no step of the workflow's if that threw. */
  #effectOf(record: object): WorkflowEffect {
    if (!this.#setup.subject.settings.workflow) return 'none';
    const { workflow } = record as { workflow?: WorkflowStep };
    if (!workflow) return 'throws';
    return workflow.ends ? 'ends' : 'none';
  }

  /** A workflow may refuse any call before its schema or a hook does, and the graph does not know in which words. */
  #hideWording(record: Extract<RunRecord, { type: 'tool_result' }>): void {
    const isOfPreflight = this.#setup.work?.type === 'check' && record.refusal !== undefined;
    if (this.#setup.subject.settings.workflow && (isOfPreflight || record.refusal === 'workflow'))
      record.result = { ...record.result, content: [textBlock(sampleOf(CAUSES.refusal))] };
  }

  /** A person may give any reason for denying a tool that needs approval, and the result quotes it. */
  #hideReason(record: Extract<RunRecord, { type: 'tool_result' }>): void {
    const { subject, readsResults } = this.#setup;
    if (readsResults && record.refusal === 'denied' && subject.tools.get(record.result.toolName)?.needsApproval)
      record.result = { ...record.result, content: [textBlock(sampleOf(CAUSES.denial))] };
  }

  /** Whether each call that the work gives up has reported any progress, which its result then quotes. */
  guessUpdates(): void {
    const { subject, work, readsResults } = this.#setup;
    if (!readsResults || (work?.type !== 'refuse' && work?.type !== 'end')) return;
    for (const [call, { toolCall, starts, result }] of this.run.data.calls.entries()) {
      const isGivenUp = starts > 0 && !result && (work.type === 'end' || work.call === call);
      if (isGivenUp && subject.updating.has(toolCall.name) && this.pick([false, true]))
        liveCall(this.run, call).lastUpdate = sampleOf(CAUSES.update);
    }
  }

  /** Whether a tool is offered is part of whether its call is allowed. Only a repeat is asked the one without the other. */
  offers(): boolean {
    const { work } = this.#setup;
    if (this.#isOffered === undefined && this.#isGuardedRepeat && work?.type === 'check') {
      this.#isOffered = this.pick([true, false]);
      this.noteCall(work.call, { type: 'offer', allowed: this.#isOffered });
    }
    return this.#isOffered ?? true;
  }

  /** A request only asks whether a summary is due. The work that follows has it written. */
  guessSummary(): Summary | undefined {
    const { subject, work } = this.#setup;
    const { tokens } = subject.bounds;
    const ways = (['written', 'failed', 'postponed'] as const).flatMap((is) =>
      tokens.map((one) => ({ is, tokens: one })),
    );
    this.summary = this.pick([undefined, ...(work?.type === 'compact' ? ways : ways.slice(0, 1))]);
    return this.summary;
  }

  /** Whether an identical call was left with an unknown outcome. */
  guessGuard(): void {
    const { work } = this.#setup;
    if (work?.type !== 'check' && work?.type !== 'start') return;
    // That the charts ask about a call which does not exist is for the kernel to notice.
    const data = this.run.data.calls[work.call];
    if (data && (work.type === 'check' || (!data.repeats && data.starts === 0))) this.#guessGuardOn(work.call);
  }

  #guessGuardOn(call: number): void {
    const { subject, groups } = this.#setup;
    const toolCall = this.#callAt(call);
    const tool = subject.tools.get(toolCall.name);
    if (!tool || groups.profileOf(toolCall).refusal || !mayBeAbandoned(subject, tool)) return;
    this.#isGuardedRepeat = this.pick([false, true]);
    this.noteCall(call, { type: 'guard', exists: this.#isGuardedRepeat });
    if (!this.#isGuardedRepeat) return;
    const signatures = signaturesOf(toolCall, undefined);
    addRepeatGuard(this.run.data.carried, { signatures, idempotencyKey: `${GUARDED_KEY}-${call}` });
  }

  /** Whether each call was asked for too often. On resuming, the calls have been counted already. */
  guessRepeats(reply: ReplyFacts, isNew: boolean): ReplyFacts {
    const limit = this.#setup.subject.settings.policy.limits.repeatedCalls;
    if (!reply.repeats || limit === undefined) return reply;
    const repeats = Array.from({ length: reply.calls }, (_, call) => {
      const tooOften = this.pick([false, true]);
      if (isNew) this.noteCall(call, { type: 'count', tooOften });
      return tooOften ? limit : 0;
    });
    return { ...reply, repeats };
  }
}
