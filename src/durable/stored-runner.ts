// Drives a stored conversation's runs in this process whenever the ownership chart says so, and follows them through
// the log while another process does.

import { createActor, type Actor } from 'xstate';
import type { OpenRun } from '../../machines/agent.ts';
import { ownershipMachine, type OwnershipEffect, type OwnershipFacts } from '../../machines/ownership.ts';
import type { RunSummary } from '../kernel/handle/conversation-data.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import { LocalRunner } from '../kernel/handle/local-runner.ts';
import { isRunRecord, type LogRecord } from '../kernel/handle/log-records.ts';
import type { Cause, Launch, Runner } from '../kernel/handle/parts.ts';
import { resultOrThrow, settledFrom } from '../kernel/handle/results.ts';
import type { Status } from '../kernel/handle/state.ts';
import { View } from '../kernel/handle/view.ts';
import { workflowRecords } from '../kernel/handle/workflow-events.ts';
import type { Config, Settings } from '../kernel/options/settings.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { RunRecord } from '../kernel/records/records.ts';
import type { RunResult } from '../kernel/records/result.ts';
import type { RunData } from '../kernel/records/run-data.ts';
import { Pending } from '../kernel/run/pending.ts';
import type { Run } from '../kernel/run/run.ts';
import type { CompiledSchema } from '../kernel/schema/schema.ts';
import { passOn } from '../kernel/work/approval.ts';
import { Duties } from './duties.ts';
import { LeaseLost } from './errors.ts';
import type { Journal } from './journal.ts';
import { LiveSharing } from './live-sharing.ts';
import type { Author } from './log-copy.ts';
import { Polling } from './poller.ts';
import { RunCommits } from './run-commits.ts';
import { stillRunningIn } from './run-writes.ts';
import type { ConversationStore } from './store.ts';

export interface StoredSetup {
  store: ConversationStore;
  journal: Journal;
  settings: Settings;
  config: Config;
  leaseMs: number;
  pollMs: number;
  /** Stands in for the schema of a typed run that is resumed here. */
  output: CompiledSchema | undefined;
}

/** A `continue()` that waits for the lease. */
interface Resumption {
  launch: Launch;
  result?: Promise<RunResult<unknown>>;
}

const CHART_STATES = { none: 'idle', elsewhere: 'running-elsewhere', interrupted: 'interrupted' } as const;

export const hasRunningCall = (data: RunData | undefined): boolean =>
  data?.calls.some(({ starts, result }) => starts > 0 && !result) === true;

export class StoredRunner implements Runner {
  readonly local: LocalRunner;
  readonly view: View;
  readonly ownership: Actor<typeof ownershipMachine>;
  readonly requests = new Pending();
  /** The ids of the approvals of the open run that were decided through this handle. */
  readonly decidedHere = new Set<string>();
  /** Set by `close()`, to keep a run from starting anything more. */
  isHeld: (step: 'reply_start' | 'tool_start') => boolean = () => false;
  /** Called whenever the log or the run here may have moved. */
  onMove: () => void = () => {};

  readonly #setup: StoredSetup;
  readonly #journal: Journal;
  readonly #duties: Duties;
  readonly #polling: Polling;
  readonly #live: LiveSharing | undefined;
  /** Those of the run that is open here. */
  #commits: RunCommits | undefined;
  /** The run that is open here, once its start or its claim is in the log. */
  #driven: Run | undefined;
  /** The last run that was let go of here with its calls open. Its tools may be running still. */
  #left: Run | undefined;
  #resumption: Resumption | undefined;
  /** The claim, or the write about the lease, that is under way. */
  #claiming: Promise<void> | undefined;
  #leaseWrite: Promise<unknown> | undefined;
  /** The view shows a run that did not end as the log says. */
  #isViewStale = false;

  constructor(setup: StoredSetup) {
    const { store, journal, settings, config, pollMs, leaseMs } = setup;
    const { data } = journal;
    this.#setup = setup;
    this.#journal = journal;
    this.#duties = new Duties(data);
    this.view = new View(data, settings.report, settings);
    this.local = new LocalRunner({
      settings,
      config,
      data,
      view: this.view,
      driver: {
        commit: (records, run) =>
          this.#commits && this.#commits.run === run
            ? this.#commits.commit(records)
            : Promise.reject(new LeaseLost(journal.copy.id)),
        gate: (effect, actor, pass) => {
          if (effect.type === 'begin') this.#noteRunBegan();
          if (effect.type === 'suspend') void this.#restThen(() => pass(actor));
          else pass(actor);
        },
      },
      onRunClosed: (run) => this.#noteRunClosed(run),
    });
    this.#live = store.channel && new LiveSharing(store.channel, journal, this.view, settings.report);
    this.ownership = createActor(ownershipMachine, { id: 'ownership' });
    this.ownership.on('*', (effect) => this.#perform(effect));
    this.ownership.start();
    journal.copy.onRecord = (record, events, author) => this.#hear(record, events, author);
    journal.onProgress = (wrote) => {
      this.#live?.noteProgress(wrote);
      // Most writes are those of a run that goes on as before.
      if (wrote && this.#driven && this.ownership.getSnapshot().value === 'driving') this.onMove();
      else this.#look();
    };
    journal.onEnd = (why) => this.#end(why);
    this.#polling = new Polling(store, journal, {
      interval: () => Math.min(pollMs * (data.run ? 1 : 4), leaseMs / 3),
      onTick: () => this.#tick(),
      report: settings.report,
    });
    this.local.restore(this.#openRun(), []);
    this.#shareLive();
  }

  get status(): Status {
    return this.local.status;
  }

  get ownsRun(): boolean {
    return this.local.ownsRun;
  }

  busyError(verb: string): Error {
    const { copy, data } = this.#journal;
    if (this.#driven || (data.waitsForPerson && !copy.hasRival)) return this.local.busyError(verb);
    const advice = copy.hasRival
      ? 'is running in another process. Add input with steer() or followUp(), or await waitForIdle() first'
      : 'has an interrupted run. Resume it with continue(), approve() or deny(), or end it with abort() and waitForIdle()';
    const isStarting = this.local.isBusy && !data.run && !copy.hasRival;
    if (isStarting) return this.local.busyError(verb);
    return new ConversationError('busy', `${verb}() cannot be called now: conversation "${copy.id}" ${advice}.`);
  }

  async start(launch: Launch): Promise<RunResult<unknown>> {
    const { data } = this.#journal;
    if (data.run) {
      // The run that was last seen open may have ended since.
      const refreshed = this.#journal.refresh();
      this.requests.add(refreshed);
      await refreshed;
      if (this.view.closedBy) throw this.view.closedBy;
      if (data.run || this.local.isBusy) throw this.busyError(launch.verb);
    }
    return this.local.start(launch);
  }

  /** If a lease is still out, it waits for that to expire, and fails if it is renewed. */
  async resume(launch: Launch): Promise<RunResult<unknown>> {
    const { copy, data } = this.#journal;
    if (this.#resumption) throw this.local.busyError(launch.verb);
    const summary = data.latestRun as RunSummary;
    const renewedAfter = copy.rivalUntil + this.#setup.leaseMs / 4;
    const resumption: Resumption = { launch };
    this.#resumption = resumption;
    try {
      for (;;) {
        this.ownership.send({ type: 'duty.added' });
        this.#look();
        await this.#claiming;
        if (resumption.result) return resumption.result;
        if (this.view.closedBy) throw this.view.closedBy;
        if (summary.ending) return settledFrom(summary, launch.output).then(resultOrThrow);
        if (this.local.isBusy || copy.rivalUntil > renewedAfter) throw this.busyError(launch.verb);
        await this.#polling.next();
        if (this.#journal.isFailing) await this.#journal.refresh();
        launch.signal?.throwIfAborted();
      }
    } finally {
      this.#resumption = undefined;
    }
  }

  interrupt(type: 'abort' | 'stop'): void {
    // Another process may have taken a resting run, so that one is told only once the record is stored.
    if (type === 'abort' && this.#isAtRest() && this.ownership.getSnapshot().value === 'resting') return;
    if (type === 'abort') this.#commits?.noteAbort();
    this.local.interrupt(type);
  }

  async actOn(cause: Cause): Promise<void> {
    this.#duties.add(cause);
    if (cause.type === 'decision') this.decidedHere.add(cause.approvalId);
    if (this.ownership.getSnapshot().context.failures > 0) this.ownership.send({ type: 'duty.added' });
    // A run that is under way here hears of it by itself.
    if (cause.type !== 'input' || !this.local.isBusy) this.#look();
    await this.#claiming;
  }

  /** Also waits for a run in another process. */
  async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    const journal = this.#journal;
    const { local } = this;
    // The poller reports a store that cannot be read.
    if (!local.isBusy) await journal.refresh({ once: true }).catch(() => {});
    for (;;) {
      await this.requests.none();
      await local.waitForIdle();
      await journal.flush();
      this.#look();
      if (this.#claiming) await this.#claiming;
      else if (this.requests.none() || (local.isBusy && !local.isSuspended)) continue;
      else if (!local.isBusy && journal.data.run && journal.copy.hasRival && !journal.endedBy)
        await this.#polling.next();
      else return local.waitForIdle();
    }
  }

  /** Lets go of the run and the lease. Whatever is open stays open in the log. */
  async leave(): Promise<void> {
    this.local.release();
    await this.#journal.flush();
  }

  #perform({ type }: OwnershipEffect): void {
    const journal = this.#journal;
    switch (type) {
      case 'wake':
        return this.local.restore('none', this.#duties.waking);
      case 'claim':
        this.#claiming = this.#claim();
        return this.requests.add(this.#claiming);
      case 'renewLease':
        return this.#writeLease('keep', () => journal.copy.heldSince !== undefined);
      case 'releaseLease':
        return this.#writeLease('release', () => journal.copy.heldSince !== undefined && this.#isAtRest());
      case 'failRun':
        return this.local.run?.lose(new LeaseLost(journal.copy.id));
      case 'releaseRun':
        // A run that is ending cannot be released. It ends here, and the log has what the other process makes of it.
        if (this.local.run?.closed) this.#commits?.detach();
        return this.local.release();
      case 'leave':
        return void this.#giveUpLease().then(() => this.#send('left'));
    }
  }

  #send(type: 'left' | 'claim.lost' | 'claim.failed'): void {
    if (!this.#journal.endedBy) this.ownership.send({ type });
    this.#look();
  }

  /** Takes the lease on the open run and resumes it, unless another process is faster. */
  async #claim(): Promise<void> {
    const journal = this.#journal;
    const { local } = this;
    const { run } = journal.data;
    const resumption = this.#resumption;
    const isFree = (): boolean => journal.data.run === run && !journal.copy.hasRival && !local.isBusy;
    const records = [...stillRunningIn(this.#left, run), { type: 'run_resume' } as const];
    let outcome: 'claim.lost' | 'claim.failed' = 'claim.lost';
    try {
      const claimed = await journal.write({ records: () => (isFree() ? records : undefined), lease: 'need' });
      if (claimed && isFree() && journal.copy.hasClaim && !journal.endedBy) {
        this.#restoreChart();
        const result = local.resume(resumption?.launch ?? this.#launchFor(run as RunData));
        if (resumption) resumption.result = result;
        result.catch(resumption ? () => {} : this.#setup.settings.report);
        return;
      }
    } catch (error) {
      outcome = 'claim.failed';
      if (resumption) resumption.result = Promise.reject(error);
      else if (!journal.endedBy) this.#setup.settings.report(error);
    } finally {
      this.#claiming = undefined;
    }
    this.#send(outcome);
  }

  #launchFor({ runId = '', outputSchema }: RunData): Launch {
    const output = outputSchema && this.#setup.output;
    return { verb: 'continue', runId, owed: 'nothing', output, watchSignal: () => () => {} };
  }

  #writeLease(lease: 'keep' | 'release', isWanted: () => boolean): void {
    if (lease === 'keep' && this.#leaseWrite) return;
    const written = this.#journal.write({ records: () => (isWanted() ? [] : undefined), lease });
    // If this fails, the lease runs out by itself.
    this.#leaseWrite = written.catch(() => {}).finally(() => (this.#leaseWrite = undefined));
  }

  async #giveUpLease(): Promise<void> {
    const journal = this.#journal;
    const { copy } = journal;
    const records = (): LogRecord[] | undefined =>
      copy.heldSince === undefined || this.#driven ? undefined : stillRunningIn(this.#left, journal.data.run);
    await journal.write({ records, lease: 'release' }).catch(() => {});
    // If that failed, the lease runs out by itself.
    if (!this.#driven) copy.heldSince = undefined;
  }

  /** The caller may exit as soon as it hears that the run is suspended, so the lease goes first. */
  async #restThen(tellCaller: () => void): Promise<void> {
    const { run } = this.local;
    await Promise.resolve();
    this.#look();
    await this.#journal.flush();
    if (this.local.run === run && this.local.isSuspended) tellCaller();
  }

  #noteRunBegan(): void {
    const run = this.local.run as Run;
    const setup = {
      journal: this.#journal,
      local: this.local,
      busyError: (verb: string) => this.busyError(verb),
      checkWorkflow: () => this.view.checkWorkflow(),
      isHeld: (step: 'reply_start' | 'tool_start') => this.isHeld(step),
    };
    const { data } = this.#journal;
    // A client on Temporal has left events that no worker has given to the workflow yet.
    if (data.untoldEvents.size > 0)
      this.#journal.write({ records: () => workflowRecords(data, this.#setup.settings) }).catch(() => {});
    this.#commits = new RunCommits(setup, run);
    if (run.data.runId !== undefined) this.#driven = run;
    this.#shareLive();
    if (!this.#journal.endedBy) this.ownership.send({ type: 'run.began' });
  }

  #noteRunClosed(run: Run): void {
    const hasFailed = run.fatal?.code === 'commit_failed';
    const isAsLogged = !hasFailed && run.result?.reason !== 'suspended' && !this.#commits?.isDetached;
    this.#commits?.dispose();
    this.#commits = undefined;
    this.#driven = undefined;
    if (!isAsLogged) {
      this.#isViewStale = true;
      if (run.data.runId) this.#left = run;
    }
    if (!this.#journal.data.run) this.decidedHere.clear();
    const otherwise = hasFailed ? 'run.failed' : 'run.released';
    if (!this.#journal.endedBy) this.ownership.send({ type: isAsLogged ? 'run.ended' : otherwise });
    // The agent chart has yet to hear that its run is done.
    const restored = Promise.resolve().then(() => this.#look());
    this.requests.add(restored);
    this.#restoreView();
    this.#shareLive();
  }

  #hear(record: LogRecord, events: AgentEvent[], author: Author): void {
    this.#duties.hear(record);
    if (record.type === 'abort' && author === 'handle') this.#duties.add({ type: 'abort' });
    if (typeof author !== 'string') return this.#hearOwn(record, author);
    // The run that this claim is for reports its own start.
    if (record.type === 'run_resume' && author === 'handle') return;
    const run = this.#driven;
    if (run && record.type === 'workflow_event') return run.apply([record]);
    if (run && isRunRecord(record)) return this.#hearOfDriven(run, record);
    this.view.hear(record, events, run !== undefined);
    if (run && record.type === 'stop') this.local.interrupt('stop');
    if (run && record.type === 'abort' && !run.cancelled) {
      this.#commits?.noteAbort();
      this.local.interrupt('abort');
    }
  }

  #hearOwn(record: LogRecord, run: Run): void {
    if (run !== this.local.run || this.#commits?.isDetached) this.#isViewStale = true;
    else if (record.type === 'run_start') {
      this.#driven = run;
      this.#shareLive();
    }
  }

  /** Another process has written a record of the run that is open here. */
  #hearOfDriven(run: Run, record: RunRecord): void {
    const { data, copy } = this.#journal;
    // Whoever gives a resting run the decision that it waited for is about to take it.
    const movesRestingRun = copy.heldSince === undefined && !data.waitsForPerson;
    if (record.type === 'tool_adrift') run.apply([record]);
    else if (record.type === 'approval_decision' && !movesRestingRun) void this.#passDecision(run, record);
    else this.ownership.send({ type: 'overtaken' });
  }

  async #passDecision(run: Run, record: RunRecord & { type: 'approval_decision' }): Promise<void> {
    // The request may be in the log, and not yet in the run's own data.
    if (!Object.hasOwn(run.data.approvals, record.approvalId)) await run.commits.none();
    run.apply([record]);
    passOn(run, record.approvalId);
  }

  #tick(): void {
    // The records that ride along with the next write must not wait long for one.
    void this.#journal.flush();
    this.#look();
    this.#live?.tick();
  }

  #shareLive(): void {
    const { data, copy, endedBy } = this.#journal;
    const isDriving = this.#driven !== undefined && !this.#isAtRest();
    const role = isDriving ? 'driver' : data.run && copy.hasRival ? 'follower' : 'none';
    void this.#live?.become(endedBy ? 'none' : role);
  }

  #look(): void {
    const before = this.status;
    if (!this.#driven) this.#restoreView();
    if (!this.local.isBusy) this.#restoreChart();
    if (!this.#journal.endedBy) this.ownership.send({ type: 'looked', ...this.#facts() });
    if (before === 'running-elsewhere' && this.status === 'interrupted' && !this.#claiming) this.view.reportLostOwner();
    this.#shareLive();
    this.onMove();
  }

  #facts(): OwnershipFacts {
    const journal = this.#journal;
    const { data, copy } = journal;
    const { duty } = this.#duties;
    const isOverdue = (): boolean =>
      [...data.pendingApprovals.values()].some(({ deadline = Infinity }) => deadline < Date.now());
    const canOnlyWait = duty !== 'none' && data.waitsForPerson && !this.#setup.settings.policy.hasApprover;
    const holdsLease = copy.heldSince !== undefined;
    // A handle that is closing starts only what it has approved.
    const dutyIfClosing = duty === 'decision' && this.requests.none() ? duty : 'none';
    return {
      duty: this.view.closedBy ? dutyIfClosing : this.#resumption ? 'caller' : duty,
      runIsOpen: data.run !== undefined,
      isFree: !copy.hasRival && !journal.isFailing,
      waitsForPerson: canOnlyWait && !this.local.isBusy && !isOverdue(),
      holdsLease,
      leaseIsAging: holdsLease && journal.leaseUsed > 0.25,
      isAtRest: this.#isAtRest(),
    };
  }

  /** A tool that waits for an approval of its own lives only here, so its run keeps the lease. */
  #isAtRest(): boolean {
    return this.local.isSuspended && this.#journal.data.approvalsOfTools.size === 0;
  }

  #openRun(): OpenRun {
    const { data, copy } = this.#journal;
    if (!data.run) return 'none';
    return copy.hasRival ? 'elsewhere' : 'interrupted';
  }

  #restoreView(): void {
    if (!this.#isViewStale) return;
    this.#isViewStale = false;
    this.view.restore();
  }

  #restoreChart(): void {
    const openRun = this.#openRun();
    if (this.local.actor.getSnapshot().value !== CHART_STATES[openRun]) this.local.restore(openRun, []);
  }

  /** The journal has ended: the handle is closed, or its log is deleted or can no longer be read. */
  #end(why: Error): void {
    const { view } = this;
    if (!view.closedBy) this.#setup.settings.report(why);
    this.local.run?.lose(why);
    this.ownership.send({ type: 'closed' });
    this.#polling.stop();
    this.#shareLive();
    const end = (): void => view.end(view.closedBy ?? why);
    view.closedBy ??= why;
    // The listeners hear the end of the run first.
    if (this.local.isBusy) void this.local.waitForIdle().then(end);
    else end();
    this.onMove();
  }
}
