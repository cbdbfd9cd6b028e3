// What a run's effects work on: its data, the one way to change it, and the signals and listeners of this process.

import type { Queue, RunEvent } from '../../../machines/run-context.ts';
import { describe, Fatal, type Failure } from '../errors.ts';
import type { AgentEvent } from '../records/events.ts';
import { NO_USAGE, type AgentMessage, type Usage } from '../messages/messages.ts';
import { stampRecord, type Stamper } from '../messages/stamp.ts';
import type { UsageByModel } from '../messages/usage.ts';
import type { Model, ToolChoice } from '../model/model.ts';
import type { HookContext } from '../options/hooks.ts';
import { Pending } from './pending.ts';
import { probed, type Probe } from './probe.ts';
import type { QueuedInput, RunRecord } from '../records/records.ts';
import type { Reply } from '../model/reply.ts';
import type { RunResult } from '../records/result.ts';
import { apply } from '../records/apply.ts';
import type { RunData } from '../records/run-data.ts';
import type { CompiledSchema } from '../schema/schema.ts';
import type { Config, Settings } from '../options/settings.ts';
import type { Clock } from './timers.ts';
import type { Decision, ToolRequest } from '../tools/tool.ts';

/** Queued input, by ticket id. A message leaves its queue at the `message_end` that names its ticket. */
export interface Queues {
  peek(): Record<Queue, readonly string[]>;
  /** Gives the message and keeps it from being cancelled, or undefined if it already was. */
  claim(ticketId: string): AgentMessage | undefined | Promise<AgentMessage | undefined>;
  /** Claims the input that a halted run left waiting. It goes before the prompt. */
  claimParked?(): readonly QueuedInput[];
}

/** All that a run knows of whoever started it. */
export interface RunEnvironment {
  settings: Settings;
  config(): Config;
  queues: Queues;
  /** Neither throws nor rejects. */
  sink(event: AgentEvent): Promise<unknown> | undefined | void;
  /** Gives no promise if there is nothing to wait for, and false if another process got there first. */
  commit?(records: RunRecord[]): Promise<boolean> | undefined;
  /** Hears each record as the run applies it, before its events. */
  onApply?: ((record: RunRecord) => void) | undefined;
  /** The system's by default. */
  clock?: Clock;
  /** Gives messages their ids. The checker's search has none, so that equal histories stay equal. */
  stamper?: Stamper;
  nest?(toolCallId: string, child: object): void;
  probes?: ReadonlySet<Probe>;
}

export interface RunStart {
  runId?: string;
  prompt?: AgentMessage;
  output?: CompiledSchema;
  toolChoice?: ToolChoice;
  /** The run only writes a summary. */
  compact?: RunData['compact'];
}

/** What this process holds for a call. None of it is needed to resume the call in another. */
export interface LiveCall {
  args?: { value: unknown };
  controller?: AbortController;
  /** Set by the first to answer the call: its tool, or a timeout. */
  answering?: Promise<unknown>;
  /** The commits that the running tool has caused: its requests for approval, and its progress. */
  commits?: Pending;
  /** Settles once its start is committed, or has come to nothing. */
  starting?: Promise<unknown>;
  executing?: boolean;
  /** What the tool last gave to `update`. */
  lastUpdate?: unknown;
  /** It has timed out or been aborted, so what its tool still does counts for nothing. */
  isGivenUp?: boolean;
  /** The latest agent that the tool started. */
  child?: object;
  /** The tool has returned, and afterToolCall has not. */
  returned?: { outcome: 'unknown' | 'withheld' };
  /** The tokens that the tool has counted, and that are not stored yet. */
  usage?: Usage;
  usageByModel?: UsageByModel;
  /** How many more are on their way to the store, and so neither in `usage` nor in the run's data. */
  tokensBeingStored?: number;
}

/** A running tool that waits for a decision. */
interface Asker extends Pick<ToolRequest, 'checkEdit'> {
  resolve(decision: Decision): void;
}

export class Run {
  readonly env: RunEnvironment;
  readonly data: RunData;
  readonly start: RunStart;
  /** Sends the run chart news that no effect was waiting for. */
  notify: (event: RunEvent) => void = () => {};
  /** The configuration of the latest request, which is also that of its calls. */
  config: Config;
  mainModel: Model | undefined;
  live: LiveCall[] = [];
  reply: Reply | undefined;
  /** What the summary that is being written has cost so far. */
  summaryUsage = NO_USAGE;

  /** By call: the decision, result or abort that is being committed. */
  readonly intervening = new Map<number, Promise<unknown>>();
  /** Edits and results that are being checked. */
  readonly vetting = new Pending();
  /** By approval id. */
  readonly askers = new Map<string, Asker>();
  /** By approval id: aborts the signal of an `onApproval` that has yet to answer. */
  readonly consulting = new Map<string, AbortController>();
  asked = 0;
  readonly listeners = new Pending();
  readonly commits = new Pending();
  /** Settles after the latest write that steps the workflow. */
  workflowWrites: Promise<unknown> = Promise.resolve();
  /** Nothing more may start. */
  cancelled = false;
  /** The run is ending, and what is still in flight may change nothing. */
  closed = false;
  /** Listeners are no longer waited for. */
  abandoned = false;
  /** Why a released run was never this process's to start. */
  refusal: Error | undefined;
  /** The first fatal error. */
  fatal: Failure | undefined;
  cause: unknown;
  output: unknown;
  result: RunResult<unknown> | undefined;
  readonly onCancel = new Set<() => void>();

  #controller: AbortController | undefined;
  #broken = false;
  #backlog: AgentEvent[] = [];
  #emitting = false;
  #history: readonly AgentMessage[] | undefined;

  constructor(env: RunEnvironment, data: RunData, start: RunStart = {}) {
    this.env = env;
    this.data = data;
    this.start = start;
    this.config = env.config();
  }

  /** Made on first use: most runs never read it. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.cancelled) this.#controller.abort();
    return this.#controller.signal;
  }

  /** The time by the run's clock. */
  now(): number {
    return this.env.clock?.now() ?? Date.now();
  }

  /** A hook's argument: `fields`, the user's `context` and `deps`, and the run's signal. */
  hookContext<T extends object>(fields: T, signal = (): AbortSignal => this.signal): T & HookContext {
    Object.defineProperty(fields, 'signal', { get: signal, enumerable: true });
    const { context, deps } = this.env.settings.options;
    return Object.assign(fields, { context, deps }) as T & HookContext;
  }

  /** Calls the user's code under a name, so that a debugger can say what the run waits for. */
  named<T>(name: string, code: () => T, toolCallId?: string): T {
    return probed(this.env.probes, name, code, toolCallId);
  }

  /** The history as it is now, for hooks. The calls of a batch share one copy. */
  get history(): readonly AgentMessage[] {
    if (this.#history?.length !== this.data.messages.length) this.#history = Object.freeze(this.data.messages.slice());
    return this.#history;
  }

  cancel(): void {
    this.cancelled = true;
    this.#controller?.abort();
    for (const call of this.live) call?.controller?.abort();
    for (const cancel of this.onCancel) cancel();
    for (const asker of this.askers.values()) asker.resolve({ approved: false, reason: 'The run was aborted.' });
  }

  /** No further step may be taken. Ask after the last `await` before the step. */
  get halted(): boolean {
    return this.cancelled || this.closed;
  }

  /** Commits the records, then applies them. Those of one call reach the store together. */
  write(...records: RunRecord[]): Promise<boolean> | undefined {
    if (this.closed) throw new Error('The run has ended.');
    return this.writeLast(records);
  }

  /** The same, also once the run is closed. */
  writeLast(given: RunRecord[]): Promise<boolean> | undefined {
    const { stamper } = this.env;
    const records = stamper ? given.map((record) => stampRecord(record, stamper)) : given;
    // A log with a gap would be worse than a short one, so after a failure the run is only closed in memory.
    if (this.#broken && this.closed) {
      this.apply(records);
      return undefined;
    }
    const committed = this.#broken ? Promise.reject(this.cause) : this.env.commit?.(records);
    if (!committed) {
      this.apply(records);
      return undefined;
    }
    const written = committed.then(
      (stored) => {
        if (stored) this.apply(records);
        return stored;
      },
      (cause: unknown) => {
        // A tool that has finished keeps its result.
        if (records.at(-1)?.type === 'tool_result') this.apply(records);
        this.lose(cause);
        throw cause;
      },
    );
    this.commits.add(written);
    return written;
  }

  /** Keeps the first error that ends the run. */
  noteFatal(error: unknown): void {
    if (this.fatal) return;
    this.fatal = { code: error instanceof Fatal ? error.code : 'internal', message: describe(error) };
    this.cause = error instanceof Fatal ? error.cause : error;
  }

  /** Ends the run, because its records can no longer be committed. */
  lose(cause: unknown): void {
    if (this.#broken) return;
    this.#broken = true;
    this.fatal = { code: 'commit_failed', message: `A record could not be committed: ${describe(cause)}` };
    this.cause = cause;
    this.notify({ type: 'failed' });
  }

  /** Applies records that are committed. */
  apply(records: RunRecord[]): void {
    for (const record of records) {
      apply(this.data, record, this.#hold);
      this.env.onApply?.(record);
    }
    const first = this.#emitting ? undefined : this.#backlog.shift();
    if (first) this.emit(first);
  }

  // A listener can cause events itself, by approving say. They wait until every listener has seen the current one.
  readonly emit = (first: AgentEvent): void => {
    if (this.#emitting) return this.#hold(first);
    this.#emitting = true;
    let taken = 0;
    for (let event: AgentEvent | undefined = first; event; event = this.#backlog[taken++]) {
      const promise = this.env.sink(event);
      if (promise) this.#waitForListeners(promise, event);
    }
    if (taken > 1) this.#backlog = [];
    this.#emitting = false;
  };

  readonly #hold = (event: AgentEvent): void => void this.#backlog.push(event);

  #waitForListeners(promise: Promise<unknown>, { type }: AgentEvent): void {
    if (!this.abandoned) this.listeners.add(this.named(`a listener of ${type}`, () => promise));
  }
}

/** A run that is only asked about its calls. It has no input and no listeners, and nothing may be written through it. */
export function undrivenRun(
  setup: Pick<RunEnvironment, 'settings' | 'clock'> & { config: Config },
  data: RunData,
): Run {
  const queues: Queues = { peek: () => ({ steering: [], followUp: [] }), claim: () => undefined };
  return new Run({ ...setup, config: () => setup.config, queues, sink: () => {} }, data);
}
