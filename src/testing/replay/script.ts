// A recording as runs to play: what came from outside the loop, and the steps that the loop took.

import type { Failure } from '../../kernel/errors.ts';
import type { JsonObject } from '../../kernel/json.ts';
import { isUnfinished, type AgentMessage, type AssistantMessage, type Usage } from '../../kernel/messages/messages.ts';
import type { ToolChoice } from '../../kernel/model/model.ts';
import type { Carried, Summary } from '../../kernel/records/carried.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';
import type { QueuedInput } from '../../kernel/records/records.ts';
import type { ApplicationEvent } from '../../kernel/workflow/types.ts';
import { stepOf, type SentRequest, type Step } from './steps.ts';

type EventOf<Type extends AgentEvent['type']> = Extract<AgentEvent, { type: Type }>;

/** `at` puts everything in a recording in order. */
type Placed<T> = T & { at: number };

/** What the application did while a run was open, or before it. */
export type Act = Placed<{ input: QueuedInput; isCancelled?: boolean } | { send: ApplicationEvent } | { stop: true }>;

/** How the model answered one request. */
export type Attempt = Placed<{
  reply?: AssistantMessage;
  error?: Failure;
  usage?: Usage | undefined;
  isRetried?: boolean;
}>;

export type RecordedResult = Placed<
  EventOf<'tool_execution_end'> & { terminate?: boolean; usage?: Usage | undefined; lacksDetails?: boolean }
>;

export interface RunStart {
  history: readonly AgentMessage[];
  /** What the recording itself had carried over from earlier runs, given what today's options have. */
  carried(today: Carried): Carried;
  /** For a recording that must work out which summary a later run starts with. */
  onSummary?(summary: Summary): void;
  outputSchema?: JsonObject | undefined;
  toolChoice?: ToolChoice | undefined;
  compact?: { instructions?: string } | undefined;
}

export interface RecordedRun extends RunStart {
  /** The run before it was played to its end, and nothing has changed the history since. */
  followsOn: boolean;
  prompt?: AgentMessage;
  /** The ids of the input that went before the prompt. */
  parked: string[];
  steps: Placed<Step>[];
  acts: Act[];
  attempts: Attempt[];
  summaries: EventOf<'compaction_end'>[];
  /** Both by the call's id. */
  results: Map<string, RecordedResult>;
  decisions: Map<string, Placed<EventOf<'approval_end'>>>;
  /** It was aborted, or the recording ends in it, so it is played only as far as its steps go. */
  isCut: boolean;
}

export class ScriptWriter {
  /** The runs that are ready to play. The reader takes them out. */
  readonly runs: RecordedRun[] = [];
  #run: RecordedRun | undefined;
  #at = 0;
  #followsOn = false;
  /** The events that were sent to the workflow between runs. */
  #sends: Act[] = [];
  readonly #waiting = new Map<string, Extract<Act, { input: QueuedInput }>>();
  /** By their ids, the open run's approvals, and whether each is a call's own. */
  readonly #approvals = new Map<string, boolean>();
  #batchWasCut = false;

  get run(): RecordedRun | undefined {
    return this.#run;
  }

  /** A run that is resumed is played as if nothing had interrupted it. */
  start(start: RunStart): void {
    if (this.#run) return;
    // Unless it follows on, the state that it is given has those events in it already.
    const sends = this.#followsOn ? this.#sends : [];
    const acts = [...this.#waiting.values(), ...sends].map((act) => Object.assign(act, { at: 0 }));
    const lists = { parked: [], steps: [], attempts: [], summaries: [], results: new Map(), decisions: new Map() };
    this.#run = { ...start, ...lists, acts, followsOn: this.#followsOn, isCut: false };
    this.#sends = [];
    this.#approvals.clear();
  }

  /** A reset, or a change of branch. */
  changeHistory(): void {
    this.#followsOn = false;
  }

  queue(input: QueuedInput): void {
    const act = { input, at: ++this.#at };
    this.#waiting.set(input.id, act);
    this.#run?.acts.push(act);
  }

  cancel(id: string): void {
    const act = this.#waiting.get(id);
    if (act) act.isCancelled = true;
    this.#waiting.delete(id);
  }

  send(event: ApplicationEvent): void {
    (this.#run?.acts ?? this.#sends).push({ send: event, at: ++this.#at });
  }

  stop(): void {
    this.#run?.acts.push({ stop: true, at: ++this.#at });
  }

  request(request: SentRequest): void {
    const step = this.#run?.steps.at(-1);
    if (step?.kind === 'request') step.request = request;
  }

  hear(event: AgentEvent): void {
    const run = this.#run;
    if (event.type === 'message_end' && event.ticketId) this.#waiting.delete(event.ticketId);
    if (!run || (event.type === 'agent_end' && event.reason === 'suspended')) return;
    if (event.type === 'approval_request') {
      // A resumed run announces its open requests again.
      if (this.#approvals.has(event.approvalId)) return;
      this.#approvals.set(event.approvalId, !event.fromTool);
    }
    const at = ++this.#at;
    const step = stepOf(event);
    // A crash took the answer to the request before.
    if (step?.kind === 'request' && run.steps.at(-1)?.kind === 'request') {
      run.steps.pop();
      run.attempts.pop();
    }
    if (step) run.steps.push({ ...step, at });
    if (step?.kind === 'request') run.attempts.push({ at });
    this.#keepAnswer(run, event, at);
    if (event.type === 'agent_end') this.#end(run, event);
  }

  /** The recording ends here. */
  finish(): void {
    if (this.#run) this.#close(this.#run, true);
  }

  #keepAnswer(run: RecordedRun, event: AgentEvent, at: number): void {
    const attempt = run.attempts.at(-1);
    if (event.type === 'retry' && attempt) Object.assign(attempt, { error: event.error, isRetried: true, at });
    else if (event.type === 'compaction_end') run.summaries.push(event);
    else if (event.type === 'approval_end' && this.#approvals.get(event.approvalId))
      run.decisions.set(event.toolCallId, { ...event, at });
    else if (event.type === 'tool_execution_end') {
      run.results.set(event.toolCallId, { ...event, at });
      this.#batchWasCut ||=
        event.abandoned || event.refusal === 'skipped' || (event.isError && event.result.started === undefined);
    } else if (event.type === 'message_end') this.#keepMessage(run, event, at);
  }

  #keepMessage(run: RecordedRun, { message, ticketId }: EventOf<'message_end'>, at: number): void {
    const attempt = run.attempts.at(-1);
    if (message.role === 'assistant') {
      this.#batchWasCut = false;
      if (attempt && !isUnfinished(message)) Object.assign(attempt, { reply: message, at });
    } else if (message.role !== 'toolResult' && !attempt && !run.prompt) {
      if (ticketId) run.parked.push(ticketId);
      else run.prompt = message;
    }
  }

  #end(run: RecordedRun, { reason, error, limit, stoppedBy }: EventOf<'agent_end'>): void {
    // Only a store keeps a record of the call itself.
    if (stoppedBy === 'stop') run.acts.push({ stop: true, at: this.#at - 0.5 });
    const attempt = run.attempts.at(-1);
    const tooMany = { code: 'too_many_calls', message: 'The reply has too many calls.' } as const;
    if (attempt && !attempt.reply) attempt.error ??= limit === 'callsPerReply' ? tooMany : error;
    const isCut = reason === 'aborted' || error?.code === 'commit_failed';
    if (isCut) run.steps.pop();
    while (isCut && this.#batchWasCut && run.steps.at(-1)?.kind === 'result') run.steps.pop();
    this.#close(run, isCut);
  }

  #close(run: RecordedRun, isCut: boolean): void {
    run.isCut = isCut;
    if (!run.prompt) run.parked = [];
    this.runs.push(run);
    this.#run = undefined;
    this.#followsOn = !isCut;
  }
}
