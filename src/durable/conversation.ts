// An Agent whose records go to a log that other processes share. Any process may add input and decisions; only the
// holder of the lease drives the run.

import { Agent, type PromptOptions } from '../kernel/agent.ts';
import type { AgentEvent } from '../kernel/events.ts';
import { owedBy, resumePoint } from '../kernel/facts.ts';
import type { Input } from '../kernel/messages.ts';
import type { AgentOptions } from '../kernel/options.ts';
import { Pending } from '../kernel/pending.ts';
import type { AgentRecord } from '../kernel/records.ts';
import { resultOf, type RunResult } from '../kernel/result.ts';
import type { RunData } from '../kernel/run-data.ts';
import type { Run } from '../kernel/run.ts';
import type { Infer, Schema } from '../kernel/schema.ts';
import { Projection } from '../kernel/state.ts';
import type { Decision } from '../kernel/tool.ts';
import { passOn, unlessExpired, type DecisionOutcome } from '../kernel/work/approval.ts';
import type { LogRecord } from './format.ts';
import { LeaseLost, type Journal, type Write } from './journal.ts';
import { Poller } from './poller.ts';
import { writeDecision, writeForRun } from './run-writes.ts';

export interface Timing {
  leaseMs: number;
  pollMs: number;
}

export class Conversation<Context = unknown> extends Agent<Context> {
  readonly id: string;
  readonly #journal: Journal;
  readonly #timing: Timing;
  readonly #poller: Poller;
  /** The calls of this handle that are on their way to the store. */
  readonly #requests = new Pending();
  /** Tickets whose latest change is not in the log yet. */
  readonly #unstored = new Map<string, Promise<boolean>>();
  /** The open run that a decision or an abort from here is meant to resume, should its owner prove dead. */
  #owed: RunData | undefined;
  /** The last run here did not end as the log did, so the state is to be rebuilt. */
  #stale = false;
  #closing: Promise<void> | undefined;
  #onToolResult: (() => void) | undefined;

  /** @internal */
  constructor(options: AgentOptions<Context>, journal: Journal, timing: Timing) {
    super(options);
    [this.id, this.#journal, this.#timing] = [journal.id, journal, timing];
    journal.onForeign = (record, events) => this.#hear(record, events);
    const interval = (): number => Math.min(timing.pollMs * (journal.ledger.run ? 1 : 4), timing.leaseMs / 3);
    this.#poller = new Poller(() => this.#poll(), interval, this.settings.report);
    this.#rebuild();
    this.#restore();
  }

  override async prompt<S extends Schema | undefined = undefined>(
    input: Input,
    options?: PromptOptions<S>,
  ): Promise<RunResult<S extends Schema ? Infer<S> : undefined>> {
    // The run that was last seen open may have ended since.
    if (!this.host && this.#journal.ledger.run) await this.#track(this.#sync());
    this.refuseIfBusy('prompt');
    if (this.#journal.ledger.run) throw this.#busy('prompt');
    return super.prompt(input, options);
  }

  /** Resumes an interrupted run. If a lease is still out, it waits for that to expire, and fails if it is renewed. */
  override async continue(options: Pick<PromptOptions, 'signal'> = {}): Promise<RunResult<unknown>> {
    this.refuseIfBusy('continue');
    const journal = this.#journal;
    await this.#track(this.#sync());
    const { run } = journal.ledger;
    if (!run) return super.continue(options);
    const expiry = journal.rivalUntil;
    for (;;) {
      this.refuseIfBusy('continue');
      const resumed = await this.#track(this.#takeOver(options.signal));
      if (resumed) return resumed.result;
      if (journal.ledger.run !== run) return journal.ledger.lastResult ?? super.continue(options);
      if (journal.rivalUntil > expiry + this.#timing.leaseMs / 4) throw this.#busy('continue');
      await this.#poller.next();
      options.signal?.throwIfAborted();
    }
  }

  override abort(): void {
    this.#ask('abort');
    // A free run is ended by whichever process gets its lease.
    if (!this.#isFree()) super.abort();
  }

  override stop(): void {
    this.#ask('stop');
    super.stop();
  }

  /** Empties the history and both queues. The log keeps what they held. */
  // oxlint-disable-next-line typescript/no-misused-promises -- a caller that does not wait still gets writes in order
  override reset(): Promise<void> {
    this.refuseIfBusy('reset');
    const { ledger } = this.#journal;
    const reset = async (): Promise<void> => {
      const [, stored] = await Promise.all([
        this.#sync(),
        this.#journal.write({ records: [{ type: 'reset' }], onlyIf: () => !ledger.run }),
      ]);
      if (!stored) throw this.#busy('reset');
      this.#rebuild();
    };
    return this.#track(reset());
  }

  /** Also waits for a run in another process. */
  override async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    const { ledger } = this.#journal;
    for (;;) {
      await this.#requests.none();
      const result = await super.waitForIdle();
      await this.#journal.flush();
      if (this.#requests.none() || (this.host && !this.isSuspended())) continue;
      if (this.host) return resultOf(this.host.run.data, { reason: 'suspended' });
      if (ledger.run && !this.#closing && (this.#journal.hasRival || this.#owed === ledger.run))
        await this.#poller.next();
      else if (ledger.run && ledger.pendingApprovals.length > 0) return resultOf(ledger.run, { reason: 'suspended' });
      else return result ?? (ledger.run ? undefined : ledger.lastResult);
    }
  }

  /**
   * Lets go of the conversation. An open run stays open in the log, for any process to resume. Nothing more starts, and
   * tools that are running get `graceMs` to finish.
   */
  close({ graceMs = 1_000 }: { graceMs?: number } = {}): Promise<void> {
    const close = async (): Promise<void> => {
      await this.#requests.none();
      await this.#toolsFinish(graceMs);
      // A run that is ending has a result for its caller.
      if (this.state.status === 'ending') await this.host?.run.commits.none();
      await this.#journal.flush();
      this.#release();
      await this.#letGo();
      await this.#poller.stop();
    };
    return (this.#closing ??= close());
  }

  /** @internal */
  protected override openRun(): RunData | undefined {
    return super.openRun() ?? this.#journal.ledger.run;
  }

  /** @internal */
  protected override refuseIfBusy(method: string): void {
    this.#refuseIfClosed();
    this.#restore();
    super.refuseIfBusy(method);
  }

  /** @internal */
  protected override commit(records: AgentRecord[], run?: Run): Promise<boolean> | undefined {
    if (run) return this.#commitRun(records, run);
    this.#refuseIfClosed();
    const { ledger } = this.#journal;
    const { type, id } = records[0] as Extract<AgentRecord, { type: 'queued' | 'unqueued' }>;
    const onlyIf = type === 'unqueued' ? (): boolean => ledger.queued.has(id) : undefined;
    const stored = this.#journal.write({ records, onlyIf }).finally(() => {
      if (this.#unstored.get(id) === stored) this.#unstored.delete(id);
      // A cancel that could not be stored leaves the message queued.
      this.#stale ||= type === 'unqueued' && ledger.queued.has(id);
      // Whoever drives the open run takes the message, or is woken by it.
      this.#restore(ledger.run && id);
    });
    this.#unstored.set(id, stored);
    return this.#track(stored);
  }

  #commitRun(records: AgentRecord[], run: Run): Promise<boolean> | undefined {
    const { type } = records.at(-1) as AgentRecord;
    if (this.host?.run !== run) return Promise.reject(new LeaseLost(this.id));
    // While closing, a step that would start something waits here until the run is released.
    if (this.#closing && (type === 'reply_start' || type === 'tool_start')) return new Promise(() => {});
    return writeForRun(this.#journal, records, run, this.#timing.leaseMs)?.then((stored) => {
      if (type === 'tool_result') this.#onToolResult?.();
      if (type === 'run_start' && !stored) {
        run.refusal = this.#busy('prompt');
        this.#release();
      }
      return stored;
    });
  }

  /** @internal */
  protected override async decide(approvalId: string, decision: Decision): Promise<DecisionOutcome> {
    this.#refuseIfClosed();
    const { ledger } = this.#journal;
    const decide = async (): Promise<DecisionOutcome> => {
      if (!this.host) await this.#sync();
      const request = ledger.pendingApprovals.find((pending) => pending.approvalId === approvalId);
      if (!request) return ledger.decided.has(approvalId) ? 'duplicate' : 'unknown';
      const { run } = ledger;
      const driven = this.host?.run;
      let outcome: DecisionOutcome;
      if (driven) outcome = await super.decide(approvalId, decision);
      else {
        const meant = unlessExpired(request, decision);
        const record = { type: 'approval_decision', approvalId, ...meant } as const;
        if (!(await writeDecision(this.#journal, record))) return 'duplicate';
        outcome = meant === decision ? 'accepted' : 'duplicate';
        const { toolCallId, toolName } = request;

        this.#hear(record, [{ type: 'approval_end', toolCallId, toolName, approvalId, ...meant }]);
      }
      if (!this.host && (!driven || outcome === 'accepted')) await this.#resumeWhenFree(run);
      await this.#letGo();
      return outcome;
    };
    return this.#track(decide());
  }

  /** Stores an abort or a stop, so that it reaches the owner and outlasts a crash. */
  #ask(type: 'abort' | 'stop'): void {
    const journal = this.#journal;
    const { ledger } = journal;
    const driven = this.host?.run;
    if (this.#closing || (driven && (driven.data.runId === undefined || driven.closed))) return;
    const ask = async (): Promise<void> => {
      if (!driven) await this.#sync();
      const { run } = ledger;
      // A run that began here meanwhile is not the one that was meant.
      if (!run || (!driven && this.host)) return;
      await journal.write({ records: [{ type }], lease: driven && 'keep', onlyIf: () => ledger.run === run });
      if (this.host && this.host.run.data.runId === run.runId) this.actor.send({ type });
      else if (type === 'abort') await this.#resumeWhenFree(run);
    };
    this.#track(ask()).catch(this.settings.report);
  }

  async #resumeWhenFree(run: RunData | undefined): Promise<void> {
    this.#owed = run;
    // What asked for this is durable already, so a failure here is tried again at the next poll.
    const resumed = await this.#takeOver().catch(this.settings.report);
    resumed?.result.catch(this.settings.report);
  }

  /** Takes the lease on the open run and resumes it, unless another process has it. */
  async #takeOver(signal?: AbortSignal): Promise<{ result: Promise<RunResult<unknown>> } | undefined> {
    const journal = this.#journal;
    const { ledger } = journal;
    const { run } = ledger;
    const isFree = (): boolean => run !== undefined && ledger.run === run && !journal.hasRival && !this.host;
    const claim: Write = { records: [{ type: 'run_resume' }], lease: 'need', onlyIf: isFree };
    if (this.#closing || !(await journal.write(claim)) || !isFree()) return undefined;
    this.#owed = undefined;
    this.#restore();
    const data = ledger.forkRun() as RunData;
    const point = resumePoint(data, this.settings, this.config);
    const result = this.launch({ owed: owedBy(data.messages), resume: { data, point }, signal });
    for (const type of ['stop', 'abort'] as const) if (ledger.asked[type]) this.actor.send({ type });
    return { result };
  }

  /** @internal */
  protected override suspend(run: Run): void {
    // The caller may exit at once, so the lease goes first.
    const letGo = Promise.resolve().then(() => this.#letGo());
    void this.#track(letGo).then(() => this.host?.run === run && this.isSuspended() && super.suspend(run));
  }

  /** Gives the lease up, unless a run here still needs it. A tool that waits for an approval lives only here. */
  async #letGo(): Promise<void> {
    const isAtRest = (): boolean =>
      !this.host ||
      (this.isSuspended() && !this.host.run.data.calls.some(({ starts, result }) => starts > 0 && !result));
    if (this.#journal.heldSince === undefined || !isAtRest()) return;
    // If this fails, the lease runs out by itself.
    await this.#journal.write({ records: [], lease: 'release', onlyIf: isAtRest }).catch(() => {});
  }

  /** @internal */
  protected override finishRun(run: Run): void {
    super.finishRun(run);
    this.#stale ||= run.result?.reason === 'suspended' || run.fatal?.code === 'commit_failed';
    if (!this.#stale) return;

    void this.#track(
      Promise.resolve()
        .then(() => this.#restore())
        .then(() => this.#letGo()),
    );
  }

  /** The run here is suspended, and any process may take it. */
  #isFree(): boolean {
    return this.isSuspended() && this.#journal.heldSince === undefined;
  }

  #release(): void {
    this.actor.send({ type: 'release' });
    this.#restore();
  }

  /** Takes in a record that no run of this process wrote. */
  #hear(record: LogRecord, events: AgentEvent[]): void {
    if (record.type === 'run_resume') this.#owed = undefined;
    if (record.type === 'queued') {
      const { id, queue, message, wake } = record;
      if (!this.inbox.has(id)) void this.enqueue({ id, queue, message }, wake && this.#journal.heldSince !== undefined);
    } else if (record.type === 'unqueued') {
      this.dequeue(record.id, false);
      this.changed();
    } else if (record.type === 'reset') this.#rebuild();
    else if (this.host?.run.data.runId !== undefined) this.#hearWhileDriving(record, this.host.run);
    else if (!this.#stale) {
      if (record.type === 'run_end') this.latest = undefined;
      for (const event of events) void this.receive(event);
    }
  }

  #hearWhileDriving(record: LogRecord, run: Run): void {
    if (record.type === 'stop') this.actor.send(record);
    // Whoever has moved a free run is about to take it.
    else if (this.#isFree()) this.#release();
    else if (record.type === 'abort') this.actor.send(record);
    else if (record.type === 'approval_decision') {
      run.apply([record]);
      passOn(run, record.approvalId);
    } else run.lose(new LeaseLost(this.id));
  }

  async #sync(): Promise<void> {
    try {
      await this.#journal.pull();
    } finally {
      this.#restore();
    }
  }

  async #poll(): Promise<void> {
    const journal = this.#journal;
    const { leaseMs } = this.#timing;
    const run = this.host?.run;
    const { heldSince } = journal;
    try {
      if (run && heldSince !== undefined && Date.now() - heldSince > leaseMs / 4) {
        await journal.write({ records: [], lease: 'keep', onlyIf: () => journal.heldSince !== undefined });
      } else await journal.flush();
      await this.#sync();
    } catch (error) {
      if (heldSince !== undefined && Date.now() - heldSince > leaseMs) run?.lose(error);
      throw error;
    }

    if (this.#owed && this.#owed === journal.ledger.run) await this.#resumeWhenFree(this.#owed);
    await this.#letGo();
  }

  /** Tells the agent chart what the log says, while no run is open here. */
  #restore(handedOver?: string): void {
    if (this.host) return;
    if (this.#stale) this.#rebuild();
    const journal = this.#journal;
    const { value, context } = this.actor.getSnapshot();
    const [openRun, state] = !journal.ledger.run
      ? (['none', 'idle'] as const)
      : journal.hasRival
        ? (['elsewhere', 'running-elsewhere'] as const)
        : (['interrupted', 'interrupted'] as const);
    const waking = this.#closing ? [] : context.waking.filter((id) => id !== handedOver);
    if (value === state && waking.length === context.waking.length) return;
    this.actor.send({
      type: 'restored',
      openRun,
      queues: { steering: context.steering, followUp: context.followUp, waking },
    });
  }

  #rebuild(): void {
    const { ledger } = this.#journal;
    const { errorMessage } = this.projection.read();
    this.#stale = false;
    this.projection = new Projection(ledger.messages.slice(), ledger.pendingApprovals, ledger.decided, errorMessage);
    if (!ledger.run) this.latest = undefined;
    for (const { id } of this.inbox.list)
      if (!ledger.queued.has(id) && !this.#unstored.has(id)) this.dequeue(id, ledger.delivered.has(id));
    for (const { wake: _, ...input } of ledger.queued.values())
      if (!this.inbox.has(input.id) && !this.#unstored.has(input.id)) void this.enqueue(input, false);
    this.changed();
  }

  async #toolsFinish(graceMs: number): Promise<void> {
    const isRunning = (): boolean =>
      !this.isSuspended() &&
      this.#journal.ledger.run?.calls.some(({ starts, result }) => starts > 0 && !result) === true;
    await this.#journal.flush();
    if (!this.host || !isRunning()) return;
    let timer: ReturnType<typeof setTimeout> | undefined;
    await new Promise<void>((resolve) => {
      timer = setTimeout(resolve, graceMs);
      this.#onToolResult = () => void (isRunning() || resolve());
    });
    clearTimeout(timer);
  }

  #track<T>(request: Promise<T>): Promise<T> {
    this.#requests.add(request);
    return request;
  }

  #refuseIfClosed(): void {
    if (this.#closing)
      throw new Error(`Conversation "${this.id}" is closed here. Open it again with openConversation().`);
  }

  #busy(method: string): Error {
    const advice = this.#journal.hasRival
      ? 'is running in another process. Add input with steer() or followUp(), or await waitForIdle() first'
      : 'has an interrupted run. Resume it with continue(), approve() or deny(), or end it with abort() and waitForIdle()';
    return new Error(`${method}() cannot be called now: conversation "${this.id}" ${advice}.`);
  }
}
