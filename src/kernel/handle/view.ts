// What one handle shows of a conversation: its state, and the events for its listeners.

import type { Config, Settings } from '../options/settings.ts';
import type { AgentEvent, Listener } from '../records/events.ts';
import { Pending } from '../run/pending.ts';
import type { Run } from '../run/run.ts';
import { contextTokensOf } from './context-tokens.ts';
import type { ConversationData } from './conversation-data.ts';
import { Inbox } from './inbox.ts';
import { eventsUntilEnd, Listeners } from './listeners.ts';
import type { LogRecord } from './log-records.ts';
import { Projection } from './projection.ts';
import type { HandleState, Status } from './state.ts';
import { workflowViewer } from './workflow-events.ts';

/** What a handle's runner adds to the state. */
interface StateSource {
  readonly context: unknown;
  readonly runner: {
    readonly status: Status;
    /** Absent where the charts are in another process. */
    readonly local:
      | { readonly run: Run | undefined; readonly config: Config; readonly hasReportedEnd: boolean }
      | undefined;
  };
}

export class View {
  readonly inbox = new Inbox();
  readonly listeners = new Listeners<AgentEvent>();
  readonly watchers = new Listeners();
  readonly nesters = new Listeners<{ child: object; toolCallId: string }>();
  /** The promises that listeners gave for the events of a run in another process. */
  readonly listening = new Pending();
  projection: Projection;
  /** Why verbs are refused: the handle is being closed, or its log can no longer be read. */
  closedBy: Error | undefined;
  #hasEnded = false;
  readonly #closers = new Listeners<Error>();
  readonly #data: ConversationData;
  readonly #report: (error: unknown) => void;
  readonly #viewWorkflow: () => HandleState['workflow'];
  #state: HandleState | undefined;

  /** `settings` are absent where the agent's options live in another process. */
  constructor(data: ConversationData, report: (error: unknown) => void, settings?: Settings) {
    this.#viewWorkflow = workflowViewer(data, settings);
    this.#data = data;
    this.#report = report;
    this.projection = new Projection(data);
    this.inbox.restore(data);
  }

  /** The one projection from a conversation's records to `state`. */
  stateOf({ runner, context }: StateSource): HandleState {
    if (this.#state) return this.#state;
    const { projection } = this;
    const { readMessages } = projection;
    const { status, local } = runner;
    const run = local?.run;
    const isStreaming = run ? !local.hasReportedEnd : projection.runStart !== undefined && status !== 'interrupted';
    const replySoFar = (): HandleState['streamingMessage'] => (run ? run.reply?.peek() : projection.streamingMessage);
    const config = local?.config;
    const hookNotes = this.#data.carried.notes;
    let contextTokens: number | undefined;
    this.#state = Object.freeze({
      ...(config && {
        model: config.model,
        systemPrompt: config.systemPrompt,
        thinkingLevel: config.thinkingLevel,
        tools: config.tools,
      }),
      context,
      get messages() {
        return readMessages();
      },
      runStart: run ? run.data.first : projection.runStart,
      status,
      isStreaming,
      streamingMessage: isStreaming && projection.isReplying ? replySoFar() : undefined,
      pendingToolCalls: projection.pendingToolCalls,
      pendingApprovals: projection.pendingApprovals,
      pendingResults: projection.pendingResults,
      queued: this.inbox.list,
      errorMessage: projection.errorMessage,
      notes: this.#data.notes,
      usage: this.#data.usage,
      get contextTokens() {
        return (contextTokens ??= contextTokensOf(readMessages(), hookNotes, config));
      },
      workflow: this.#workflowOrStored(),
    });
    return this.#state;
  }

  /** Another process may have stored a state that the machine here lacks. The verbs say so; reading the state does not. */
  #workflowOrStored(): HandleState['workflow'] {
    try {
      return this.#viewWorkflow();
    } catch {
      return workflowViewer(this.#data)();
    }
  }

  /** Throws if the workflow's machine no longer has the stored state. */
  checkWorkflow(): void {
    this.#viewWorkflow();
  }

  nextChange(): Promise<void> {
    return new Promise((resolve) => {
      const stop = this.watchers.add(() => {
        stop();
        resolve();
      });
    });
  }

  /** Makes the next read of the state a new one, and tells nobody. */
  forgetState(): void {
    this.#state = undefined;
  }

  changed(): void {
    this.#state = undefined;
    if (this.watchers.size > 0) void this.watchers.call(this.#report);
  }

  /** Changes the state, and then tells the listeners. Gives a promise only if one of them did. */
  show(event: AgentEvent): Promise<unknown> | undefined {
    if (event.type !== 'message_update') this.projection.apply(event);
    this.#state = undefined;
    if (event.type === 'message_end' && event.ticketId) this.inbox.remove(event.ticketId, true);
    this.changed();
    return this.listeners.call(this.#report, event);
  }

  /** Shows an event that no run of this process waits for. */
  showForeign(event: AgentEvent): void {
    if (event.type === 'message_update') this.projection.addDelta(event.delta);
    const promise = this.show(event);
    if (promise) this.listening.add(promise);
  }

  /** Takes in a record that no run of this process wrote. `mayWake` is false if its input is for another process. */
  hear(record: LogRecord, events: readonly AgentEvent[], mayWake: boolean): void {
    this.#state = undefined;
    switch (record.type) {
      case 'queued': {
        const input = this.#data.queued.get(record.id);
        const isShown = this.inbox.has(record.id);
        if (input) this.inbox.addStored(input, record.wake && mayWake);
        if (!isShown) this.changed();
        return;
      }
      case 'unqueued':
        this.inbox.remove(record.id, false);
        return this.changed();
      case 'reset':
      case 'switch':
        return this.restore();
      default:
        for (const event of events) this.showForeign(event);
        if (events.length === 0) this.changed();
    }
  }

  /** Takes in a record of this process's run. The run reports its own events, and a tool's progress has none. */
  hearOwn(record: LogRecord): void {
    if (record.type === 'call_progress') this.changed();
  }

  /** Shows what the log says, with no events for what that skips. */
  restore(): void {
    this.projection = new Projection(this.#data);
    this.#state = undefined;
    this.inbox.restore(this.#data);
    this.changed();
  }

  events(): AsyncIterableIterator<AgentEvent> {
    return eventsUntilEnd((listener: Listener, end) => {
      const stops = [this.listeners.add(listener), this.onClose(end)];
      return () => stops.forEach((stop) => stop());
    });
  }

  onClose(listener: (why: Error) => void): () => void {
    const unsubscribe = this.#closers.add(listener);
    if (this.#hasEnded) queueMicrotask(() => this.#tellClosers());
    return unsubscribe;
  }

  /** Nothing more will be heard here, so nobody is left waiting for it. */
  end(why: Error): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.closedBy ??= why;
    this.inbox.abandon(why);
    this.listening.forget();
    this.#tellClosers();
  }

  #tellClosers(): void {
    void this.#closers.call(this.#report, this.closedBy as Error);
    this.#closers.clear();
  }
}
