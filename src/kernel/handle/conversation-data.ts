// What a conversation's records add up to. Every handle, and every Temporal worker, folds them with this one class.

import { parksInputNow } from '../../../machines/agent.ts';
import type { Ending } from '../../../machines/run-context.ts';
import { copy, freeze, type Json } from '../json.ts';
import { NO_USAGE, seal, type AgentMessage, type AssistantMessage } from '../messages/messages.ts';
import { minus, type UsageByModel } from '../messages/usage.ts';
import { carriedForRun, carriedPastReset, copyCarried, nothingCarried, type Carried } from '../records/carried.ts';
import type { AgentEvent, ApprovalRequest } from '../records/events.ts';
import { isIntervention, isOpenTo, waitsForPerson, type Intervention } from '../records/interventions.ts';
import type { GivenAnswer, QueuedInput, RunRecord } from '../records/records.ts';
import { apply, applyStep } from '../records/apply.ts';
import { awaitsResult, newRunData, type RunData } from '../records/run-data.ts';
import { LeftBranchCalls } from './left-branch-calls.ts';
import { LeftRequests } from './left-requests.ts';
import { endingEventOf, type FirstRecord, type LogRecord, type RecordOf } from './log-records.ts';
import { MessageTree, type TreeNode } from './message-tree.ts';
import { usageAfter } from './usage.ts';

type Emit = (event: AgentEvent) => void;

/** A run, for as long as anybody may ask for its result. */
export interface RunSummary {
  readonly runId: string;
  /** Once it has ended, this holds only the run's own messages. */
  data: RunData;
  ending?: Ending;
}

export class ConversationData {
  context: Json | undefined;
  tree = new MessageTree([], {});
  carried: Carried = nothingCarried();
  /** The application's notes. Those of the hooks are in `carried`. */
  #notes = new Map<string, Json>();
  #notesAsObject: Readonly<Record<string, Json>> | undefined;
  usage: UsageByModel = freeze({});
  /** Changes whenever what a new run would start from has changed. */
  revision = 0;

  /** The ids of the messages that the loop wrote itself, to have an answer corrected. */
  readonly corrections = new Set<unknown>();
  #leftBranchCalls = new LeftBranchCalls();
  readonly leftRequests = new LeftRequests();

  /** The input that waits, oldest first. */
  readonly queued = new Map<string, QueuedInput>();
  /** The ids of the waiting input that would start a run on an idle agent. */
  readonly waking = new Set<string>();
  /** The ids of the waiting input that came after the last run was halted. All other waiting input is parked. */
  readonly #unparked = new Set<string>();
  /** By the id of each input that no longer waits: the run that took it, or undefined if it was taken back. */
  readonly #takenBy = new Map<string, RunSummary | undefined>();

  /** The open run. It adds to the tree's own `messages`. */
  run: RunData | undefined;
  /** The open run, or else the last one of this history. */
  latestRun: RunSummary | undefined;
  /** What has been asked of the open run. */
  asked = { abort: false, stop: false };
  /** What the `message_start` of the open run's reply said, until that reply has ended. */
  replyOpening: AssistantMessage | undefined;
  readonly pendingApprovals = new Map<string, ApprovalRequest>();
  /** The ids of those among them that a running tool asked for. */
  readonly approvalsOfTools = new Set<string>();
  /** The ids of the approvals that have been decided. */
  readonly decided = new Set<string>();
  /** The ids of the calls that have waited for `respond()`, or do, and of those that `abortCall()` has ended. */
  readonly awaitedCalls = new Set<string>();
  readonly abortedCalls = new Set<string>();
  /** The very records that have won, so that their writer can tell its own from an equal one. */
  readonly interventions = new WeakSet<Intervention>();

  /** The answers that this process is checking, each with the function that gives the check up. */
  readonly beingChecked = new Map<GivenAnswer, () => void>();

  get messages(): AgentMessage[] {
    return this.tree.messages;
  }

  /** Made when it is read after a change, so that a note costs the same however many there are. */
  get notes(): Readonly<Record<string, Json>> {
    return (this.#notesAsObject ??= Object.freeze(Object.fromEntries(this.#notes)));
  }

  noteOf(key: string): Json | undefined {
    return this.#notes.get(key);
  }

  /** The input that was waiting when a run was aborted, failed, stopped or hit a limit. */
  get parked(): QueuedInput[] {
    const parked: QueuedInput[] = [];
    for (const input of this.queued.values()) {
      if (this.#unparked.has(input.id)) break;
      parked.push(input);
    }
    return parked;
  }

  /** The open run needs nothing but a decision or a result, and no process to wait for it. */
  get waitsForPerson(): boolean {
    return this.run !== undefined && !this.asked.abort && waitsForPerson(this.run);
  }

  /** The status of a run that `waitsForPerson`. */
  get waitingStatus(): 'awaiting-approval' | 'awaiting-result' | undefined {
    if (!this.waitsForPerson) return undefined;
    return this.pendingApprovals.size > 0 ? 'awaiting-approval' : 'awaiting-result';
  }

  /** An approval or a result has been asked for, and not given. */
  get hasOpenRequests(): boolean {
    return this.pendingApprovals.size > 0 || this.run?.calls.some(awaitsResult) === true;
  }

  /** The request that this answers is open. */
  awaits(answer: GivenAnswer): boolean {
    if (answer.verb === 'approve') return this.pendingApprovals.has(answer.approvalId);
    return this.run?.calls.some((call) => call.toolCall.id === answer.toolCallId && awaitsResult(call)) === true;
  }

  /** Input with this id has been given before, or a message has it. */
  knows(id: string): boolean {
    return this.queued.has(id) || this.#takenBy.has(id) || this.tree.find(id) !== undefined;
  }

  /** The run that took this input into the history. */
  runThatTook(id: string): RunSummary | undefined {
    return this.#takenBy.get(id);
  }

  wasDelivered(id: string): boolean {
    return this.runThatTook(id) !== undefined || this.tree.find(id) !== undefined;
  }

  /** What a new run starts from. It is the run's own, to grow. */
  copyNewRunData(): RunData {
    return newRunData(this.messages.slice(), carriedForRun(this.carried));
  }

  /** The same for going on with the open run, if there is one. */
  copyRunData(): RunData {
    const { run } = this;
    if (!run) return this.copyNewRunData();
    const { messages, carried } = this.copyNewRunData();
    return { ...run, messages, carried, calls: run.calls.map((call) => ({ ...call })), approvals: copy(run.approvals) };
  }

  /** False if the record came too late to mean anything. `emit` gets the events that it stands for. */
  apply(record: LogRecord, emit?: Emit): boolean {
    switch (record.type) {
      case 'conversation':
        this.#begin(record);
        break;
      case 'queued':
        return this.#enqueue(record);
      case 'unqueued':
        return this.#dequeue(record.id, undefined);
      case 'abort':
      case 'stop':
        if (record.runId !== undefined && record.runId !== this.run?.runId) return false;
        if (this.run) this.asked[record.type] = true;
        if (record.type === 'abort') this.#parkAfter({ type: 'abort' });
        return true;
      case 'app_note':
        this.#note(record);
        return true;
      case 'request_left':
        this.leftRequests.waiting.set(record.id, record.request);
        return true;
      case 'request_answered':
        return this.leftRequests.close(record);
      case 'workflow_event':
        if (this.run) apply(this.run, record, emit);
        else applyStep(this.carried, record.workflow, emit, { sent: record.event });
        break;
      case 'switch':
        this.#switchTo(this.tree.endAt(record));
        break;
      case 'reset':
        this.#reset(record);
        break;
      default:
        if (isIntervention(record)) {
          if (!isOpenTo(this.run, record)) return false;
          this.interventions.add(record);
        }
        this.#applyToRun(record, emit);
        this.leftRequests.keepOnly((answer) => this.awaits(answer));
        for (const [answer, giveUp] of this.beingChecked) if (!this.awaits(answer)) giveUp();
    }
    this.revision++;
    return true;
  }

  #begin({
    context,
    messages,
    carried = nothingCarried(),
    notes = {},
    noteChanges,
    corrections = [],
  }: FirstRecord): void {
    this.context = context;
    this.tree = new MessageTree(messages.map(seal), carried.notes, noteChanges);
    this.carried = copyCarried(carried);
    this.#leftBranchCalls = new LeftBranchCalls(carried);
    for (const id of corrections) this.corrections.add(id);
    this.#notes = new Map(Object.entries(freeze(notes)));
    this.#notesAsObject = undefined;
  }

  #reset({ kept }: RecordOf<'reset'>): void {
    if (kept) {
      this.#begin({ ...kept, type: 'conversation', messages: [] });
      this.usage = freeze(kept.usage);
    } else {
      this.tree = new MessageTree([], {});
      this.carried = carriedPastReset(this.carried);
      this.#leftBranchCalls = new LeftBranchCalls();
    }
    this.latestRun = undefined;
    for (const ids of [this.queued, this.waking, this.#unparked, this.#takenBy]) ids.clear();
    for (const ids of [this.decided, this.awaitedCalls, this.abortedCalls, this.corrections, this.leftRequests.waiting])
      ids.clear();
  }

  #switchTo(end: TreeNode | undefined): void {
    const route = this.tree.routeTo(end);
    const entered = route.entered.map(({ message }) => message);
    this.#leftBranchCalls.leave(this.carried, this.messages.slice(route.shared));
    this.#leftBranchCalls.enter(this.carried, entered);
    this.carried.notes = this.tree.notesAt(end);
    this.tree.follow(route);
    if (end) end.notes = this.carried.notes;
    this.latestRun = undefined;
  }

  /** A fork has the history up to `end`, and all that going back to there would keep but the tokens spent. */
  firstRecordOfFork(end: TreeNode | undefined): FirstRecord {
    const { shared, entered } = this.tree.routeTo(end);
    const messages = [...this.messages.slice(0, shared), ...entered.map(({ message }) => message)];
    const carried = { ...copyCarried(this.carried), notes: this.tree.notesAt(end) };
    new LeftBranchCalls().leave(carried, this.messages.slice(shared), this.run?.calls);
    const { context, notes } = this;
    const noteChanges = this.tree.noteChangesUpTo(end);
    const corrections = messages.flatMap(({ id }) => (this.corrections.has(id) ? [id as string] : []));
    return { type: 'conversation', context, messages, carried, notes, noteChanges, corrections };
  }

  #note({ key, value }: RecordOf<'app_note'>): void {
    this.#notes.delete(key);
    if (value !== undefined) this.#notes.set(key, freeze(value));
    this.#notesAsObject = undefined;
  }

  #enqueue({ id, queue, message, wake }: RecordOf<'queued'>): boolean {
    // A write whose answer was lost may have been sent twice.
    if (this.queued.has(id) || this.#takenBy.has(id)) return false;
    this.queued.set(id, Object.freeze({ id, queue, message: seal(message) }));
    this.#unparked.add(id);
    if (wake) this.waking.add(id);
    return true;
  }

  #dequeue(id: string, run: RunSummary | undefined): boolean {
    if (!this.queued.delete(id)) return false;
    this.waking.delete(id);
    this.#unparked.delete(id);
    this.#takenBy.set(id, run);
    return true;
  }

  #parkAfter(record: RecordOf<'abort' | 'run_end'>): void {
    if (!parksInputNow(endingEventOf(record))) return;
    this.waking.clear();
    this.#unparked.clear();
  }

  #applyToRun(record: RunRecord, emit?: Emit): void {
    if (record.type === 'run_start') {
      this.run = newRunData(this.messages, this.carried);
      this.latestRun = { runId: record.runId, data: this.run };
      this.asked = { abort: false, stop: false };
    }
    const { run, latestRun } = this;
    if (!run || !latestRun) throw new Error(`It has a "${record.type}" record outside a run.`);
    const spent = run.usage;
    const { notes } = run.carried;
    const summariser = run.compacting?.model;
    apply(run, record, emit);
    if (run.usage.total !== spent.total)
      this.usage = usageAfter(this.usage, record, minus(run.usage, spent), summariser);
    if (run.carried.notes !== notes) this.tree.keepNotes(run.carried.notes);
    if (!run.streaming) this.replyOpening = undefined;

    switch (record.type) {
      case 'reply_start': {
        const { provider, model } = record;
        this.replyOpening = { role: 'assistant', content: [], stopReason: 'stop', usage: NO_USAGE, provider, model };
        break;
      }
      case 'run_start':
        if (record.prompt?.id !== undefined) this.#takenBy.set(record.prompt.id, latestRun);
        break;
      case 'message':
        if (record.correction) this.corrections.add(record.message.id);
        if (record.ticketId) this.#dequeue(record.ticketId, latestRun);
        else if (record.isPrompt && record.message.id !== undefined) this.#takenBy.set(record.message.id, latestRun);
        break;
      case 'approval_request':
        this.pendingApprovals.set(record.request.approvalId, record.request);
        if (record.request.fromTool) this.approvalsOfTools.add(record.request.approvalId);
        break;
      case 'approval_decision':
        this.#closeApproval(record.approvalId);
        break;
      case 'tool_start':
        if (record.awaited) this.awaitedCalls.add(record.toolCallId);
        break;
      case 'call_abort':
        this.abortedCalls.add(record.toolCallId);
        for (const id of this.pendingApprovals.keys()) if (run.approvals[id]?.decision) this.#closeApproval(id);
        break;
      case 'run_end':
        this.#endRun(run, latestRun, record);
        break;
      default:
    }
  }

  #closeApproval(id: string): void {
    this.pendingApprovals.delete(id);
    this.approvalsOfTools.delete(id);
    this.decided.add(id);
  }

  #endRun(run: RunData, summary: RunSummary, record: RecordOf<'run_end'>): void {
    const { usage, failure, reply, outputSchema } = run;
    const messages = run.messages.slice(run.first);
    summary.data = { ...newRunData(messages), first: 0, usage, failure, reply, outputSchema };
    summary.ending = { reason: record.reason, limit: record.limit, stoppedBy: record.stoppedBy };
    // A run can be aborted with no record of it: before its start was stored, or by cancelling its workflow.
    const isUnrecordedAbort = record.reason === 'aborted' && !this.asked.abort;
    this.#parkAfter(isUnrecordedAbort ? { type: 'abort' } : record);
    this.run = undefined;
    this.asked = { abort: false, stop: false };
    this.pendingApprovals.clear();
    this.approvalsOfTools.clear();
  }
}
