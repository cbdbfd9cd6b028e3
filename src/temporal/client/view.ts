// What a client sees of a conversation: the log's events with the deltas between them, and the state that they add up to.

import type { LogRecord } from '../../durable/format.ts';
import type { Journal } from '../../durable/journal.ts';
import type { Ledger } from '../../durable/ledger.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';
import { Inbox } from '../../kernel/handle/inbox.ts';
import type { JsonObject } from '../../kernel/json.ts';
import { Listeners } from '../../kernel/handle/listeners.ts';
import type { AssistantMessage } from '../../kernel/messages/messages.ts';
import { Pending } from '../../kernel/run/pending.ts';
import type { Delta } from '../../kernel/model/reply.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import { Projection, type AgentState } from '../../kernel/handle/state.ts';
import type { LiveEvents } from '../shared-log.ts';
import { trackWaking } from '../waking.ts';

/** An Agent's state, less what only the worker and the workflow know. */
export type RemoteState<Context = unknown> = Omit<
  AgentState<Context>,
  'model' | 'systemPrompt' | 'thinkingLevel' | 'tools' | 'status'
> & { readonly status: 'idle' | 'running' | 'awaiting-approval' };

export interface Ended {
  runId: string | undefined;
  result: RunResult<unknown>;
  outputSchema: JsonObject | undefined;
}

interface Line {
  seq: number;
  record: LogRecord;
  events: AgentEvent[];
  result?: RunResult<unknown>;
}

/** These leave a suspended run as it is. */
const QUIET = new Set<LogRecord['type']>(['queued', 'unqueued', 'stop', 'run_resume', 'tool_adrift']);

export class View<Context> {
  readonly listeners = new Listeners<[AgentEvent]>();
  readonly watchers = new Listeners<[]>();
  /** The promises that listeners returned. */
  readonly listening = new Pending();
  readonly inbox = new Inbox();
  /** The tickets of this handle whose record has not been shown. */
  readonly unstored = new Set<string>();
  /** The open run. */
  run: { id: string | undefined; first: number; outputSchema: JsonObject | undefined } | undefined;
  latest: Ended | undefined;
  /** The latest entry that could have ended a suspension. */
  movedAt = 0;
  onEnded: (ended: Ended) => void = () => {};

  readonly #ledger: Ledger;
  readonly #report: (error: unknown) => void;
  readonly #waking = new Set<string>();
  #started = false;
  #projection = new Projection([]);
  #lines: Line[] = [];
  #live: LiveEvents[] = [];
  #shown = 0;
  #reply: { at: number; opening: AssistantMessage; blocks: Delta[] } | undefined;
  #state: RemoteState<Context> | undefined;

  constructor(journal: Journal, report: (error: unknown) => void) {
    [this.#ledger, this.#report] = [journal.ledger, report];
    journal.onRecord = (record, events, seq) => this.#hear(record, events, seq);
  }

  /** Takes what has been read so far as the starting state. */
  start(): void {
    const ledger = this.#ledger;
    this.#started = true;
    const { run, lastResult: result } = ledger;
    const errorMessage = !run && result?.reason === 'error' ? result.error.message : undefined;
    this.#projection = new Projection(ledger.messages.slice(), ledger.pendingApprovals, [], errorMessage);
    this.run = run && { id: run.runId, first: run.first, outputSchema: run.outputSchema };
    this.latest = result && { runId: undefined, result, outputSchema: undefined };
    for (const { wake: _, ...input } of ledger.queued.values()) void this.inbox.add(input);
    for (const {
      open,
      toolCall: { id: toolCallId, name: toolName, arguments: args },
    } of run?.calls ?? [])
      if (open) this.#projection.apply({ type: 'tool_execution_start', toolCallId, toolName, args });
    this.#projection.replying = run?.streaming ?? false;
  }

  get state(): RemoteState<Context> {
    if (this.#state) return this.#state;
    const { messages, ...projected } = this.#projection.read();
    return (this.#state = Object.freeze({
      context: this.#ledger.context as Context,
      get messages() {
        return messages();
      },
      ...projected,
      runStart: this.run?.first,
      status: !this.run ? 'idle' : projected.pendingApprovals.length > 0 ? 'awaiting-approval' : 'running',
      isStreaming: this.run !== undefined,
      streamingMessage: this.#streamingMessage(),
      queued: this.inbox.list,
    }));
  }

  /** True if the ledger has nothing that is still to be shown. */
  get isCurrent(): boolean {
    return this.#lines.length === 0;
  }

  /** Queued input is about to start a run. */
  get isWaking(): boolean {
    return this.#waking.size > 0;
  }

  hearLive(live: LiveEvents): void {
    this.#live.push(live);
    if (this.isCurrent) this.#showLive(this.#shown);
  }

  /** Shows the entries up to `seq`. Every live event that came before them must have been heard. */
  show(seq: number): void {
    const count = this.#lines.findLastIndex((line) => line.seq <= seq) + 1;
    for (const line of this.#lines.slice(0, count)) {
      this.#showLive(line.seq - 1);
      this.#showLine(line);
    }
    this.#lines = this.#lines.slice(count);
    this.#shown = Math.max(this.#shown, seq);
    this.#showLive(this.#shown);
  }

  changed(): void {
    this.#state = undefined;
    if (this.watchers.size > 0) void this.watchers.call(this.#report);
  }

  #hear(record: LogRecord, events: AgentEvent[], seq: number): void {
    const ledger = this.#ledger;
    trackWaking(this.#waking, record, ledger);
    if (!QUIET.has(record.type)) this.movedAt = seq;
    if (!this.#started) this.#shown = seq;
    else this.#lines.push({ seq, record, events, result: record.type === 'run_end' ? ledger.lastResult : undefined });
  }

  #showLine({ seq, record, events, result }: Line): void {
    switch (record.type) {
      case 'queued': {
        const { id, queue, message } = record;
        if (!this.unstored.delete(id)) void this.inbox.add({ id, queue, message });
        return this.changed();
      }
      case 'unqueued':
        this.inbox.remove(record.id, false);
        return this.changed();
      case 'reset':
        [this.#projection, this.latest] = [new Projection([]), undefined];
        for (const { id } of this.inbox.list) if (!this.unstored.has(id)) this.inbox.remove(id, false);
        return this.changed();
      // The listeners here have seen what a resumed run reports again.
      case 'run_resume':
        return;
      // A listener that is itself waiting for the person must not outlast the deadline.
      case 'approval_decision':
        if (this.state.pendingApprovals.some(({ deadline = Infinity }) => deadline <= Date.now()))
          this.listening.forget();
        break;
      case 'run_start':
        this.run = { id: record.runId, first: this.#projection.messages.length, outputSchema: record.outputSchema };
        break;
      case 'run_end':
        this.latest = result && { runId: this.run?.id, result, outputSchema: this.run?.outputSchema };
        this.run = undefined;
        break;
      default:
    }
    for (const event of events) {
      if (record.type === 'reply_start' && event.type === 'message_start')
        this.#reply = { at: seq, opening: event.message as AssistantMessage, blocks: [] };
      this.#emit(event);
    }
    if (record.type === 'run_end' && this.latest) this.onEnded(this.latest);
  }

  /** A worker that was given up on may go on sending, so only what belongs to an open reply or call is shown. */
  #showLive(upTo: number): void {
    if (this.#live.length === 0) return;
    const due = this.#live.filter(({ after }) => after <= upTo);
    this.#live = this.#live.filter(({ after }) => after > upTo);
    for (const { after, events } of due)
      for (const event of events)
        if (event.type === 'tool_execution_update') {
          if (this.#projection.read().pendingToolCalls.includes(event.toolCallId)) this.#emit(event);
        } else if (this.#projection.replying && after >= (this.#reply?.at ?? 0)) {
          if (event.type === 'tool_call_start') this.#emit(event);
          if (event.type !== 'message_update') continue;
          const { blocks = [] } = this.#reply ?? {};
          const { delta } = event;
          blocks[delta.index] = { ...delta, text: (blocks[delta.index]?.text ?? '') + delta.text };
          this.#emit(event);
        }
  }

  #emit(event: AgentEvent): void {
    this.#projection.apply(event);
    if (event.type === 'message_end' && event.ticketId) this.inbox.remove(event.ticketId, true);
    this.changed();
    const promise = this.listeners.call(this.#report, event);
    if (promise) this.listening.add(promise);
  }

  #streamingMessage(): AssistantMessage | undefined {
    if (!this.#projection.replying || !this.#reply) return undefined;
    const content = this.#reply.blocks.flatMap(({ type, text }): AssistantMessage['content'] =>
      type === 'text' ? [{ type, text }] : type === 'thinking' ? [{ type, thinking: text }] : [],
    );
    return { ...this.#reply.opening, content };
  }
}
