// The Agent: turns method calls into events for the agent chart, and the run's events into state.

import { createActor, type Actor, type AnyActorRef, type AnyMachineSnapshot } from 'xstate';
import { agentMachine } from '../../../machines/agent.ts';
import { supplyEffects, type Effect } from '../../../machines/effects.ts';
import type { Owed, Queue, ResumePoint } from '../../../machines/run-context.ts';
import { RunError, shield } from '../errors.ts';
import type { AgentEvent, Listener } from '../records/events.ts';
import { owedBy } from '../records/facts.ts';
import { RunHost } from '../run/host.ts';
import { Inbox, type Ticket } from './inbox.ts';
import { randomId } from '../json.ts';
import { eventsUntilEnd, Listeners } from './listeners.ts';
import { toInputMessage, type Input } from '../messages/messages.ts';
import type { AgentOptions, Configuration, PromptOptions, QueueOptions } from '../options/options.ts';
import { commitEach, type AgentRecord, type QueuedInput, type RunRecord } from '../records/records.ts';
import { resultOf, type RunResult } from '../records/result.ts';
import { carriedPastReset, copyCarried, nothingCarried, type Carried } from '../records/carried.ts';
import { newRunData, type RunData } from '../records/run-data.ts';
import type { Probe } from '../run/probe.ts';
import { Run, type RunStart } from '../run/run.ts';
import type { Infer, Schema } from '../schema/schema.ts';
import {
  checkKeys,
  resolveConfig,
  resolveMessages,
  resolvePromptOptions,
  resolveSettings,
  type Config,
  type Settings,
} from '../options/settings.ts';
import { Projection, type AgentState, type Status } from './state.ts';
import { decide, type DecisionOutcome } from '../work/approval.ts';
import type { Decision } from '../tools/tool.ts';

/** A run that a caller asked for. One that input woke has none. */
export interface Launch extends RunStart {
  owed: Owed;
  signal?: AbortSignal | undefined;
  /** An interrupted run. */
  resume?: { data: RunData; point: ResumePoint };
}

interface Caller {
  resolve(result: RunResult<unknown>): void;
  reject(error: unknown): void;
}

export class Agent<Context = unknown> {
  /** The agent chart's actor. Its child `run` is the open run. */
  readonly actor: Actor<typeof agentMachine>;
  /** @internal The inspector adds itself here. */
  readonly probes = new Set<Probe>();
  /** @internal */ protected readonly settings: Settings;
  /** @internal */ protected config: Config;
  /** @internal */ protected projection: Projection;
  /** @internal */ protected carried: Carried = nothingCarried();
  /** @internal */ protected readonly inbox = new Inbox();
  /** @internal */ protected host: RunHost | undefined;
  /** @internal */ protected latest: RunResult<unknown> | undefined;
  #launch: (Launch & Caller) | undefined;
  #caller: Caller | undefined;
  #output: Launch['output'];
  #unlisten: (() => void) | undefined;
  #idlers: (() => void)[] = [];
  #state: AgentState<Context> | undefined;
  #status: Status = 'idle';
  readonly #listeners = new Listeners<[AgentEvent]>();
  readonly #watchers = new Listeners<[]>();
  readonly #nesters = new Listeners<[child: object, toolCallId: string]>();

  constructor(options: AgentOptions<Context>);
  /** @internal */
  constructor(options: AgentOptions<Context>, chart: typeof agentMachine);
  constructor(options: AgentOptions<Context>, chart = agentMachine) {
    this.settings = resolveSettings(options as AgentOptions);
    this.config = resolveConfig(options);
    this.projection = new Projection(resolveMessages(options.messages));
    const { policy, inspect } = this.settings;
    this.actor = createActor(chart, { id: 'agent', input: { policy }, inspect });
    supplyEffects(this.actor, (effect, actor) => this.perform(effect, actor));
    this.actor.subscribe(() => this.#followCharts());
    this.actor.start();
  }

  get state(): AgentState<Context> {
    if (this.#state) return this.#state;
    const { model, systemPrompt, thinkingLevel, tools } = this.config;
    const { projection, host } = this;
    const { messages, ...projected } = projection.read();
    return (this.#state = Object.freeze({
      model,
      systemPrompt,
      thinkingLevel,
      tools,
      context: this.settings.options.context as Context,
      get messages() {
        return messages();
      },
      ...projected,
      runStart: this.openRun()?.first,
      status: this.#status,
      isStreaming: host !== undefined && !projection.ended,
      streamingMessage: projection.replying ? host?.run.reply?.peek() : undefined,
      queued: this.inbox.list,
    }));
  }

  /** Starts a run. Resolves when it ends or suspends, and rejects with a `RunError` if it fails. */
  async prompt<S extends Schema | undefined = undefined>(
    input: Input,
    options: PromptOptions<S> = {},
  ): Promise<RunResult<S extends Schema ? Infer<S> : undefined>> {
    this.refuseIfBusy('prompt');
    return this.launch({
      ...resolvePromptOptions(options),
      prompt: toInputMessage(input),
      owed: 'reply',
    }) as Promise<never>;
  }

  /** Runs with no new prompt: after an error, an abort or a crash, or on what is queued. */
  async continue<S extends Schema | undefined = undefined>(
    options: PromptOptions<S> = {},
  ): Promise<RunResult<Infer<S>>> {
    this.refuseIfBusy('continue');
    const owed = owedBy(this.projection.messages);
    if (owed === 'nothing' && this.inbox.list.length === 0)
      throw new Error('There is nothing to continue: no message awaits a reply, and none is queued. Use prompt().');
    // The answer that is still owed is the one that the last prompt asked for.
    const { signal, output = owed === 'nothing' ? undefined : this.#output } = resolvePromptOptions(options);
    return this.launch({ signal, output, owed }) as Promise<never>;
  }

  /** Queues input for the start of the next turn. */
  steer(input: Input, options?: QueueOptions): Ticket {
    return this.#queue('steering', input, options);
  }

  /** Queues input for when the run would otherwise stop. */
  followUp(input: Input, options?: QueueOptions): Ticket {
    return this.#queue('followUp', input, options);
  }

  abort(): void {
    this.actor.send({ type: 'abort' });
  }

  /** Ends the run after this turn. */
  stop(): void {
    this.actor.send({ type: 'stop' });
  }

  approve(approvalId: string): Promise<DecisionOutcome> {
    return this.decide(approvalId, { approved: true });
  }

  deny(approvalId: string, reason?: string): Promise<DecisionOutcome> {
    return this.decide(approvalId, { approved: false, ...(typeof reason === 'string' && { reason }) });
  }

  /** Takes effect from the next request. */
  configure(changes: Partial<Configuration<Context>>): void {
    this.config = resolveConfig(changes, this.config);
    this.changed();
  }

  /** Waits until the agent is idle or its run is suspended, and gives the latest result. Never rejects. */
  async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    while (this.host && !(this.isSuspended() && this.host.run.deciding.size === 0))
      await new Promise<void>((resolve) => this.#idlers.push(resolve));
    return this.host ? resultOf(this.host.run.data, { reason: 'suspended' }) : this.latest;
  }

  /** Empties the history and both queues. */
  reset(): void {
    this.refuseIfBusy('reset');
    this.commit([{ type: 'reset' }])?.catch(this.settings.report);
    [this.projection, this.carried, this.latest] = [new Projection([]), carriedPastReset(this.carried), undefined];
    for (const { id } of this.inbox.list) this.dequeue(id, false);
    this.changed();
  }

  /** Gives a function that unsubscribes. */
  subscribe(listener: Listener): () => void {
    return this.#listeners.add(listener);
  }

  /** The events of the open or the next run, up to its `agent_end`. */
  events(): AsyncIterableIterator<AgentEvent> {
    return eventsUntilEnd((listener) => this.subscribe(listener));
  }

  /** Calls `listener` whenever `state` has changed, also between runs. */
  onChange(listener: () => void): () => void {
    return this.#watchers.add(listener);
  }

  /** Calls `listener` when a tool call starts another agent, and at once for those that are running. */
  onNested(listener: (child: Agent, toolCallId: string) => void): () => void {
    const unsubscribe = this.#nesters.add(listener as (child: object, toolCallId: string) => void);
    const { data, live = [] } = this.host?.run ?? {};
    for (const [call, { toolCall, result }] of data?.calls.entries() ?? []) {
      const child = result ? undefined : live[call]?.child;
      if (child) void shield(() => listener(child as Agent, toolCall.id), this.settings.report);
    }
    return unsubscribe;
  }

  /** @internal */
  protected refuseIfBusy(method: string): void {
    if (this.host || this.#launch)
      throw new Error(
        `${method}() cannot be called during a run. Add input with steer() or followUp(), or await waitForIdle() first.` +
          (this.#status === 'awaiting-approval' ? ' This run waits for approve(), deny() or abort().' : ''),
      );
  }

  /** @internal */
  protected commit(records: AgentRecord[], _run?: Run): Promise<boolean> | undefined {
    const { commit } = this.settings.options;
    return commit && commitEach(commit, records);
  }

  /** @internal */
  protected launch(launch: Launch): Promise<RunResult<unknown>> {
    const { owed, output, resume, signal } = launch;

    return new Promise((resolve, reject) => {
      this.#launch = { ...launch, resolve, reject };
      const wantsOutput = Boolean(output ?? resume?.data.outputSchema);
      this.actor.send({ type: 'run', owed, wantsOutput, resume: resume?.point });
      if (signal?.aborted) this.abort();
    });
  }

  /** @internal */
  protected async decide(approvalId: string, decision: Decision): Promise<DecisionOutcome> {
    if (this.projection.decided.has(approvalId)) return 'duplicate';
    try {
      return this.host ? await decide(this.host.run, approvalId, decision) : 'unknown';
    } finally {
      this.#wakeIdlers();
    }
  }

  /** @internal */
  protected enqueue(input: QueuedInput, wake: boolean, accepted?: Promise<void>): Promise<boolean> {
    const delivered = this.inbox.add(input, accepted);
    this.#state = undefined;
    this.actor.send({ type: 'queued', queue: input.queue, ticket: input.id, wake });
    this.changed();
    return delivered;
  }

  /** @internal */
  protected dequeue(id: string, delivered: boolean | Promise<boolean>): void {
    this.inbox.remove(id, delivered);
    this.#state = undefined;
    this.actor.send({ type: 'unqueued', ticket: id });
  }

  /** @internal */
  protected changed(): void {
    this.#state = undefined;
    if (this.#watchers.size > 0) void this.#watchers.call(this.settings.report);
  }

  /** @internal */
  protected receive(event: AgentEvent): Promise<unknown> | undefined {
    if (event.type !== 'message_update') this.projection.apply(event);
    if (event.type === 'message_end' && event.ticketId) this.dequeue(event.ticketId, true);
    this.changed();
    return this.#listeners.call(this.settings.report, event);
  }

  #newRun(data: RunData, start?: RunStart): Run {
    const { settings } = this;
    const peek = (): Record<Queue, readonly string[]> => {
      const { steering, followUp } = this.actor.getSnapshot().context;
      return { steering, followUp };
    };
    const env = {
      settings,
      probes: this.probes,
      config: () => this.config,
      queues: { peek, claim: (id: string) => this.inbox.claim(id) },
      sink: (event: AgentEvent) => this.receive(event),
      commit: (records: RunRecord[]) => this.commit(records, run),
      nest: (toolCallId: string, child: object) => void this.#nesters.call(settings.report, child, toolCallId),
    };
    const run: Run = new Run(env, data, start);
    return run;
  }

  /** @internal */
  protected openRun(): RunData | undefined {
    return this.host?.run.data;
  }

  /** @internal */
  protected isSuspended(): boolean {
    return this.#runSnapshot()?.matches({ 'awaiting-approval': 'suspended' }) === true;
  }

  /** @internal */
  protected suspend(run: Run): void {
    this.#caller?.resolve(resultOf(run.data, { reason: 'suspended' }));
    this.#caller = undefined;
    this.#wakeIdlers();
  }

  /** @internal */
  protected finishRun(run: Run): void {
    if (!run.refusal) this.latest = run.result;
    this.carried = run.data.carried;
    this.inbox.releaseClaims();
  }

  #queue(queue: Queue, given: Input, options: QueueOptions = {}): Ticket {
    checkKeys(options, ['wake']);
    const { wake = true } = options;
    const input = { id: randomId(), queue, message: toInputMessage(given) };
    const { id } = input;
    const committed = this.commit([{ type: 'queued', ...input, wake }])?.then(() => {});
    committed?.catch((error: unknown) => {
      this.dequeue(id, false);
      this.changed();
      this.settings.report(error);
    });
    const cancel = (): boolean => {
      if (!this.inbox.canCancel(id)) return false;
      // Another process may have delivered it a moment ago, and then the store refuses.
      const cancelled = this.commit([{ type: 'unqueued', id }])?.catch(this.settings.report);
      this.dequeue(id, cancelled?.then((stored) => stored === false) ?? false);
      this.changed();
      return true;
    };
    return { id, cancel, accepted: committed ?? Promise.resolve(), delivered: this.enqueue(input, wake, committed) };
  }

  /** @internal */
  protected perform(effect: Effect, actor: AnyActorRef): void {
    if (effect.type === 'begin') this.#startRun(actor);
    this.host?.perform(effect, actor);
  }

  #startRun(actor: AnyActorRef): void {
    // Input that arrived as the last run ended starts this one before the chart is ever seen idle.
    this.#closeRun();
    const launch = this.#launch;
    const run = this.#newRun(
      launch?.resume?.data ?? newRunData(this.projection.messages.slice(), copyCarried(this.carried)),
      launch,
    );
    [this.#launch, this.#caller, this.projection.ended] = [undefined, launch, false];
    this.#output = launch?.output;
    this.host = new RunHost(run, () => this.suspend(run));
    const onAbort = (): void => this.abort();
    launch?.signal?.addEventListener('abort', onAbort);
    this.#unlisten = () => launch?.signal?.removeEventListener('abort', onAbort);
    actor.subscribe(() => this.#followCharts());
  }

  #closeRun(): void {
    const { host } = this;
    const caller = this.#caller;
    const result = host?.run.result;
    if (!host || !result) return;
    [this.host, this.#caller] = [undefined, undefined];
    host.dispose();
    this.#unlisten?.();
    this.finishRun(host.run);
    if (host.run.refusal) caller?.reject(host.run.refusal);
    else if (result.reason !== 'error') caller?.resolve(result);
    else (caller?.reject ?? this.settings.report)(new RunError(result, host.run.cause));
  }

  #runSnapshot(): AnyMachineSnapshot | undefined {
    return this.actor.getSnapshot().children.run?.getSnapshot();
  }

  #followCharts(): void {
    const run = this.#runSnapshot();
    if (run && run.status !== 'active') return;
    if (!run) this.#closeRun();
    const value: unknown = run?.value ?? this.actor.getSnapshot().value;
    const status = (typeof value === 'string' ? value : Object.keys(value as object)[0]) as Status;
    if (!run) this.#wakeIdlers();
    if (status === this.#status) return;
    this.#status = status;
    this.changed();
  }

  #wakeIdlers(): void {
    for (const wake of this.#idlers.splice(0)) wake();
  }
}
