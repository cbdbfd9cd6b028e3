// An Agent whose records go to a log that other processes share. Any process may add input and decisions; only the
// holder of the lease drives the run.

import type { Launch } from '../kernel/handle/agent.ts';
import { describe } from '../kernel/errors.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { owedBy, resumePoint } from '../kernel/records/facts.ts';
import type { Input } from '../kernel/messages/messages.ts';
import type { AgentOptions, PromptOptions } from '../kernel/options/options.ts';
import type { AgentRecord } from '../kernel/records/records.ts';
import { resultOf, type RunResult } from '../kernel/records/result.ts';
import type { RunData } from '../kernel/records/run-data.ts';
import type { Run } from '../kernel/run/run.ts';
import type { CompiledSchema, Infer, Schema } from '../kernel/schema/schema.ts';
import { resolvePromptOptions } from '../kernel/options/settings.ts';
import { alarm } from '../kernel/run/timers.ts';
import type { Decision } from '../kernel/tools/tool.ts';
import { passOn, unlessExpired, type DecisionOutcome } from '../kernel/work/approval.ts';
import { Follower } from './follower.ts';
import type { LogRecord } from './format.ts';
import { LeaseLost, type Journal } from './journal.ts';
import { Poller } from './poller.ts';
import { adriftIn, conditionFor, writeDecision, writeForRun } from './run-writes.ts';

export interface Timing {
  leaseMs: number;
  pollMs: number;
}

type Resumed = { result: Promise<RunResult<unknown>> } | undefined;

const hasRunningCall = (data: RunData | undefined): boolean =>
  data?.calls.some(({ starts, result }) => starts > 0 && !result) === true;

export class Conversation<Context = unknown> extends Follower<Context> {
  readonly #timing: Timing;
  readonly #poller: Poller;
  /** Stands in for the schema of a typed run that is resumed here. */
  readonly #output: CompiledSchema | undefined;
  /** The open run that a decision or an abort from here is meant to resume, should its owner prove dead. */
  #owed: RunData | undefined;
  /** The last run that was let go of here with its calls open. Its tools may be running still. */
  #left: Run | undefined;
  #onToolResult: (() => void) | undefined;

  /** @internal */
  constructor(options: AgentOptions<Context>, journal: Journal, timing: Timing, output?: CompiledSchema) {
    super(options, journal);
    [this.#timing, this.#output] = [timing, output];
    const interval = (): number => Math.min(timing.pollMs * (journal.ledger.run ? 1 : 4), timing.leaseMs / 3);
    this.#poller = new Poller(() => this.#poll(), interval, this.settings.report);
  }

  override async prompt<S extends Schema | undefined = undefined>(
    input: Input,
    options?: PromptOptions<S>,
  ): Promise<RunResult<S extends Schema ? Infer<S> : undefined>> {
    // The run that was last seen open may have ended since.
    if (!this.host && this.journal.ledger.run) await this.track(this.sync());
    this.refuseIfBusy('prompt');
    if (this.journal.ledger.run) throw this.#busy('prompt');
    return super.prompt(input, options);
  }

  /** Resumes an interrupted run. If a lease is still out, it waits for that to expire, and fails if it is renewed. */
  override continue<S extends Schema | undefined = undefined>(
    options: PromptOptions<S> = {},
  ): Promise<RunResult<Infer<S>>> {
    return this.#continue(options) as Promise<never>;
  }

  async #continue(options: PromptOptions<Schema | undefined>): Promise<RunResult<unknown>> {
    this.refuseIfBusy('continue');
    const { journal } = this;
    await this.track(this.sync());
    const { run } = journal.ledger;
    if (!run) return super.continue(options);
    const expiry = journal.rivalUntil;
    for (;;) {
      this.refuseIfBusy('continue');
      if (journal.unreadable) throw journal.unreadable;
      const resumed = await this.track(this.#takeOver(resolvePromptOptions(options)));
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
    const { journal } = this;
    const reset = async (): Promise<void> => {
      const onlyIf = (): boolean => !journal.ledger.run;
      const [, stored] = await Promise.all([this.sync(), journal.write({ records: [{ type: 'reset' }], onlyIf })]);
      if (!stored) throw this.#busy('reset');
      this.rebuild();
    };
    return this.track(reset());
  }

  /** Also waits for a run in another process. */
  override async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    const { journal } = this;
    const { ledger } = journal;
    // The poller reports a store that cannot be read.
    if (!this.host && !this.closing) await this.sync().catch(() => {});
    for (;;) {
      await this.requests.none();
      const result = await super.waitForIdle();
      await journal.flush();
      if (this.requests.none() || (this.host && !this.isSuspended())) continue;
      if (this.host) return resultOf(this.host.run.data, { reason: 'suspended' });
      if (!ledger.run) return result ?? ledger.lastResult;
      if (!this.closing && !journal.unreadable && (journal.hasRival || this.#owed === ledger.run))
        await this.#poller.next();
      else return ledger.pendingApprovals.length > 0 ? resultOf(ledger.run, { reason: 'suspended' }) : result;
    }
  }

  /**
   * Lets go of the conversation. An open run stays open in the log, for any process to resume. Nothing more starts, and
   * tools that are running get `graceMs` to finish.
   */
  async close({ graceMs = 1_000 }: { graceMs?: number } = {}): Promise<void> {
    if (typeof graceMs !== 'number' || !(graceMs >= 0))
      throw new RangeError(`graceMs must be a number of 0 or more, or Infinity, but it is ${describe(graceMs)}.`);
    const close = async (): Promise<void> => {
      await this.requests.none();
      await this.#toolsFinish(graceMs);
      // A run that is ending has a result for its caller.
      if (this.state.status === 'ending') await this.host?.run.commits.none();
      await this.journal.flush();
      this.#release();
      await this.#letGo();
      await this.#poller.stop();
      this.stopFollowing(new Error(`Conversation "${this.id}" was closed here. The message is still queued in it.`));
    };
    return (this.closing ??= close());
  }

  /** @internal */
  protected override commit(records: AgentRecord[], run?: Run): Promise<boolean> | undefined {
    if (!run) return super.commit(records);
    const { type } = records.at(-1) as AgentRecord;
    if (this.host?.run !== run) return Promise.reject(new LeaseLost(this.id));
    // While closing, a step that would start something waits here until the run is released.
    if (this.closing && (type === 'reply_start' || type === 'tool_start')) return new Promise(() => {});
    return writeForRun(this.journal, records, run, this.#timing.leaseMs)?.then((stored) => {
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
    this.refuseIfClosed();
    const { ledger } = this.journal;
    const decide = async (): Promise<DecisionOutcome> => {
      if (!this.host) await this.sync();
      const { run } = ledger;
      const outcome = await (this.host ? super.decide(approvalId, decision) : this.#decideInLog(approvalId, decision));
      // Also after a duplicate: it may be a client's retry, and the first may have crashed before the run went on.
      const isOfOpenRun = run !== undefined && ledger.run === run && Object.hasOwn(run.approvals, approvalId);
      if (!this.host && isOfOpenRun) await this.#resumeWhenFree(run);
      await this.#letGo();
      return outcome === 'unknown' && ledger.decided.has(approvalId) && !isOfOpenRun ? 'duplicate' : outcome;
    };
    return this.track(decide());
  }

  async #decideInLog(approvalId: string, decision: Decision): Promise<DecisionOutcome> {
    const { journal } = this;
    const { run, decided } = journal.ledger;
    if (decided.has(approvalId)) return 'duplicate';
    const asked = run && Object.hasOwn(run.approvals, approvalId) ? run.approvals[approvalId] : undefined;
    // A running tool asked for this one, and its process has let go of it.
    if (!asked || (run?.calls[asked.call]?.starts && !journal.hasRival)) return 'unknown';

    const meant = unlessExpired(asked.request, decision);
    const record = { type: 'approval_decision', approvalId, ...meant } as const;
    const { toolCallId, toolName } = asked.request;
    const announce = (): void =>
      this.hear(record, [{ type: 'approval_end', toolCallId, toolName, approvalId, ...meant }]);
    // Deciding and taking a free run are one write, so the process whose decision counts is the one that acts on it.
    const resumed = await this.#takeOver({ first: record, onStored: announce });
    resumed?.result.catch(this.settings.report);
    if (!resumed) {
      if (!(await writeDecision(journal, record))) return 'duplicate';
      announce();
    }
    return meant === decision ? 'accepted' : 'duplicate';
  }

  /** Stores an abort or a stop, so that it reaches the owner and outlasts a crash. */
  #ask(type: 'abort' | 'stop'): void {
    const { journal } = this;
    const { ledger } = journal;
    const driven = this.host?.run;
    if (this.closing || (driven && (driven.data.runId === undefined || driven.closed))) return;
    const ask = async (): Promise<void> => {
      if (!driven) await this.sync();
      const { run } = ledger;
      // A run that began here meanwhile is not the one that was meant.
      if (!run || (!driven && this.host)) return;
      const how = driven ? ({ lease: 'keep' } as const) : { anywhere: true };
      await journal.write({ records: [{ type, runId: run.runId }], ...how, onlyIf: () => ledger.run === run });
      if (this.host && this.host.run.data.runId === run.runId) this.actor.send({ type });
      else if (type === 'abort' && ledger.run === run) await this.#resumeWhenFree(run);
    };
    this.track(ask()).catch(this.settings.report);
  }

  async #resumeWhenFree(run: RunData): Promise<void> {
    this.#owed = run;
    // What asked for this is durable already, so a failure here is tried again at the next poll.
    const resumed = await this.#takeOver().catch(this.settings.report);
    resumed?.result.catch(this.settings.report);
  }

  /** Takes the lease on the open run and resumes it, unless another process has it. `first` is stored with the claim. */
  async #takeOver({
    first,
    onStored,
    ...start
  }: Pick<Launch, 'signal' | 'output'> & { first?: AgentRecord; onStored?: () => void } = {}): Promise<Resumed> {
    const { journal } = this;
    const { ledger } = journal;
    const { run } = ledger;
    const records: AgentRecord[] = [...(first ? [first] : []), ...adriftIn(this.#left, run), { type: 'run_resume' }];
    const isWanted = first && conditionFor(ledger, [first]);
    const onlyIf = (): boolean =>
      !!run && ledger.run === run && !journal.hasRival && !this.host && isWanted?.() !== false;
    if (this.closing || !(await journal.write({ records, lease: 'need', onlyIf }))) return undefined;
    this.#owed = undefined;
    onStored?.();
    this.restore();
    const data = ledger.forkRun() as RunData;
    const output = start.output ?? (data.outputSchema && this.#output);
    const point = resumePoint(data, this.settings, this.config);
    const result = this.launch({ owed: owedBy(data.messages), resume: { data, point }, ...start, output });
    for (const type of ['stop', 'abort'] as const) if (ledger.asked[type]) this.actor.send({ type });
    return { result };
  }

  /** @internal */
  protected override suspend(run: Run): void {
    // The caller may exit at once, so the lease goes first.
    const letGo = Promise.resolve().then(() => this.#letGo());
    void this.track(letGo).then(() => this.host?.run === run && this.isSuspended() && super.suspend(run));
  }

  /** Gives the lease up, unless a run here still needs it. A tool that waits for an approval lives only here. */
  async #letGo(): Promise<void> {
    const { journal } = this;
    const { run } = journal.ledger;
    const isAtRest = (): boolean => !this.host || (this.isSuspended() && !hasRunningCall(this.host.run.data));
    if (journal.heldSince === undefined || !isAtRest()) return;
    const onlyIf = (): boolean => isAtRest() && journal.ledger.run === run;
    // If this fails, the lease runs out by itself.
    await journal.write({ records: adriftIn(this.#left, run), lease: 'release', onlyIf }).catch(() => {});
  }

  /** @internal */
  protected override finishRun(run: Run): void {
    super.finishRun(run);
    if (run.result?.reason === 'suspended' || run.fatal?.code === 'commit_failed')
      [this.stale, this.#left] = [true, run];
    if (!this.stale) return;
    // Input that another process added is for whoever drives the run next.
    const restored = Promise.resolve().then(() => this.restore(() => !this.journal.ledger.run));
    void this.track(restored.then(() => this.#letGo()));
  }

  /** The run here is suspended, and any process may take it. */
  #isFree(): boolean {
    return this.isSuspended() && this.journal.heldSince === undefined;
  }

  #release(): void {
    this.actor.send({ type: 'release' });
    this.restore();
  }

  /** @internal */
  protected override hear(record: LogRecord, events: AgentEvent[]): void {
    if (record.type === 'run_resume') this.#owed = undefined;
    const run = this.host?.run;
    if (run?.data.runId === undefined || record.type === 'queued' || record.type === 'unqueued')
      super.hear(record, events);
    else if (record.type === 'stop') this.actor.send({ type: 'stop' });
    // Whoever has moved a free run is about to take it.
    else if (this.#isFree()) this.#release();
    else if (record.type === 'abort') this.actor.send({ type: 'abort' });
    else if (record.type === 'tool_adrift') run.apply([record]);
    else if (record.type === 'approval_decision') {
      run.apply([record]);
      passOn(run, record.approvalId);
    } else run.lose(new LeaseLost(this.id));
  }

  async #poll(): Promise<void> {
    const { journal } = this;
    const { leaseMs } = this.#timing;
    const run = this.host?.run;
    const { heldSince } = journal;
    try {
      if (run && heldSince !== undefined && Date.now() - heldSince > leaseMs / 4)
        await journal.write({ records: [], lease: 'keep', onlyIf: () => journal.heldSince !== undefined });
      else await journal.flush();
      await this.sync();
    } catch (error) {
      if (journal.unreadable) this.stopFollowing(journal.unreadable);
      if (journal.unreadable || (heldSince !== undefined && Date.now() - heldSince > leaseMs)) run?.lose(error);
      throw error;
    }
    if (this.#owed && this.#owed === journal.ledger.run) await this.#resumeWhenFree(this.#owed);
    await this.#letGo();
  }

  async #toolsFinish(graceMs: number): Promise<void> {
    const isRunning = (): boolean => !this.isSuspended() && hasRunningCall(this.journal.ledger.run);
    await this.journal.flush();
    if (!this.host || !isRunning()) return;
    const until = Date.now() + graceMs;
    let stopAlarm: (() => void) | undefined;
    await new Promise<void>((resolve) => {
      stopAlarm = alarm(() => until, resolve);
      this.#onToolResult = () => void (isRunning() || resolve());
      this.host?.run.onCancel.add(() => void this.waitForIdle().then(() => resolve()));
    });
    stopAlarm?.();
  }

  #busy(method: string): Error {
    const advice = this.journal.hasRival
      ? 'is running in another process. Add input with steer() or followUp(), or await waitForIdle() first'
      : 'has an interrupted run. Resume it with continue(), approve() or deny(), or end it with abort() and waitForIdle()';
    return new Error(`${method}() cannot be called now: conversation "${this.id}" ${advice}.`);
  }
}
