// Drives a stored conversation's runs in this process whenever the ownership chart says so, and follows them through
// the log while another process does.

import type { OpenRun } from '../../machines/agent.ts';
import { answerLeft, canVet } from '../kernel/handle/answers.ts';
import type { RunSummary } from '../kernel/handle/conversation-data.ts';
import type { Driver } from '../kernel/handle/driver.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import { LocalRunner } from '../kernel/handle/local-runner.ts';
import { isRunRecord, type LogRecord, type RecordOf } from '../kernel/handle/log-records.ts';
import type { Cause, Runner } from '../kernel/handle/parts.ts';
import type { Launch } from '../kernel/handle/launch.ts';
import { resultOrThrow, settledFrom } from '../kernel/handle/results.ts';
import type { Status } from '../kernel/handle/state.ts';
import { View } from '../kernel/handle/view.ts';
import { workflowRecords } from '../kernel/handle/workflow-events.ts';
import type { Config, Settings } from '../kernel/options/settings.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import { isIntervention, toolsWaitForPerson } from '../kernel/records/interventions.ts';
import type { RunRecord } from '../kernel/records/records.ts';
import { resultOf, suspendedEnd, type RunResult } from '../kernel/records/result.ts';
import { Pending } from '../kernel/run/pending.ts';
import type { Run } from '../kernel/run/run.ts';
import type { CompiledSchema } from '../kernel/schema/schema.ts';
import { takeIn } from '../kernel/work/intervene.ts';
import { LeaseLost } from './errors.ts';
import type { Journal } from './journal.ts';
import { LiveSharing, type Role } from './live-sharing.ts';
import type { Author } from './log-copy.ts';
import { OwnershipHost, type Resumption } from './ownership-host.ts';
import { Polling } from './poller.ts';
import { RunCommits } from './run-commits.ts';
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

const CHART_STATES = { none: 'idle', elsewhere: 'running-elsewhere', interrupted: 'interrupted' } as const;

export class StoredRunner implements Runner {
  readonly local: LocalRunner;
  readonly view: View;
  readonly requests = new Pending();
  /** The ids of the approvals of the open run that were decided through this handle. */
  readonly decidedHere = new Set<string>();
  /** Set by `close()`, to keep a run from starting anything more. */
  isHeld: (step: 'reply_start' | 'tool_start') => boolean = () => false;
  /** Called whenever the log or the run here may have moved. */
  onMove: () => void = () => {};

  readonly #setup: StoredSetup;
  readonly #journal: Journal;
  readonly #owner: OwnershipHost;
  readonly #polling: Polling;
  readonly #live: LiveSharing | undefined;
  /** Those of the run that is open here. */
  #commits: RunCommits | undefined;
  /** The run that is open here, once its start or its claim is in the log. */
  #driven: Run | undefined;
  /** The view shows a run that did not end as the log says. */
  #isViewStale = false;

  constructor(setup: StoredSetup) {
    const { store, journal, settings, config, pollMs, leaseMs, output } = setup;
    const { data } = journal;
    const view = new View(data, settings.report, settings);
    const onRunClosed = (run: Run): void => this.#noteRunClosed(run);
    const local = new LocalRunner({ settings, config, data, view, driver: this.#driver(), onRunClosed });
    const look = (): void => this.#look();
    const detach = (): void => this.#commits?.detach();
    this.#setup = setup;
    this.#journal = journal;
    this.view = view;
    this.local = local;
    this.#owner = new OwnershipHost({ journal, local, view, requests: this.requests, output, look, detach });
    this.#live = store.channel && new LiveSharing(store.channel, journal, view, settings.report);
    journal.copy.onRecord = (record, events, author) => this.#hear(record, events, author);
    journal.onProgress = (wrote) => this.#noteProgress(wrote);
    journal.onEnd = (why) => this.#end(why);
    this.#polling = new Polling(store, journal, {
      interval: () => Math.min(pollMs * (data.run ? 1 : 4), leaseMs / 3),
      onTick: () => this.#tick(),
      report: settings.report,
    });
    local.restore(this.#openRun(), []);
    this.#shareLive();
  }

  /** The ownership chart's actor. */
  get ownership(): OwnershipHost['actor'] {
    return this.#owner.actor;
  }

  get status(): Status {
    return this.local.status;
  }

  get ownsRun(): boolean {
    return this.local.ownsRun;
  }

  busyError(verb: string): Error {
    const { copy, data } = this.#journal;
    const isPlainlyBusy = !copy.hasRival && (!data.run || data.waitsForPerson);
    if (this.#driven || isPlainlyBusy) return this.local.busyError(verb);
    const advice = copy.hasRival
      ? 'is running in another process. Add input with steer() or followUp(), or await waitForIdle() first'
      : 'has an interrupted run. Resume it with continue(), approve() or deny(), or end it with abort() and waitForIdle()';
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
    const journal = this.#journal;
    const owner = this.#owner;
    if (owner.resumption) throw this.local.busyError(launch.verb);
    const summary = journal.data.latestRun as RunSummary;
    const renewedAfter = journal.copy.rivalUntil + this.#setup.leaseMs / 4;
    const resumption: Resumption = { launch };
    owner.resumption = resumption;
    try {
      for (;;) {
        owner.tell('duty.added');
        this.#look();
        await owner.claiming;
        if (resumption.result) return resumption.result;
        if (this.view.closedBy) throw this.view.closedBy;
        if (summary.ending) return settledFrom(summary, launch.output).then(resultOrThrow);
        if (this.local.isBusy || journal.copy.rivalUntil > renewedAfter) throw this.busyError(launch.verb);
        await this.#polling.next();
        if (journal.health.isFailing) await journal.refresh();
        launch.signal?.throwIfAborted();
      }
    } finally {
      owner.resumption = undefined;
    }
  }

  interrupt(type: 'abort' | 'stop'): void {
    // Another process may have taken a resting run, so that one is aborted only once the record is stored.
    if (type === 'abort' && this.#owner.is('resting') && this.#owner.isAtRest) return;
    this.#interrupt(type);
  }

  async actOn(cause: Cause): Promise<void> {
    const owner = this.#owner;
    owner.duties.add(cause);
    if (cause.type === 'decision' && cause.approvalId) this.decidedHere.add(cause.approvalId);
    if (owner.actor.getSnapshot().context.failures > 0) owner.tell('duty.added');
    // A run that is under way here hears of it by itself.
    if (!this.local.isBusy || owner.is('resting')) this.#look();
    await owner.claiming;
  }

  nextLook(): Promise<void> {
    return this.#polling.next();
  }

  /** Also waits for a run in another process, until that ends or suspends. */
  async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    const journal = this.#journal;
    const { local } = this;
    // Another process may have taken a resting run. The poller reports a store that cannot be read.
    if (!local.isBusy || this.#owner.isAtRest) await journal.refresh({ once: true }).catch(() => {});
    for (;;) {
      await this.requests.none();
      await local.waitForIdle();
      await journal.flush();
      this.#look();
      const isUnderWayHere = this.requests.none() !== undefined || (local.isBusy && !local.isSuspended);
      if (isUnderWayHere) continue;
      const isElsewhere = !local.isBusy && this.#openRun() === 'elsewhere' && !journal.endedBy;
      if (!isElsewhere) return local.waitForIdle();
      const { run, asked } = journal.data;
      // The other process has the same options, so an `onApproval` is about to answer.
      const { hasApprover, maxConcurrentTools } = local.settings.policy;
      if (run && !asked.abort && !hasApprover && toolsWaitForPerson(run, maxConcurrentTools))
        return resultOf(run, { reason: 'suspended' });
      await this.#polling.next();
    }
  }

  #driver(): Driver {
    return {
      commit: (records, run) => {
        const commits = this.#commits;
        if (commits && commits.run === run) return commits.commit(records);
        return Promise.reject(new LeaseLost(this.#journal.copy.id));
      },
      gate: (effect, actor, pass) => {
        if (effect.type === 'begin') this.#noteRunBegan();
        if (effect.type === 'start' && this.isHeld('tool_start')) return;
        if (effect.type === 'suspend') void this.#restThen(() => pass(actor));
        else pass(actor);
      },
    };
  }

  #interrupt(type: 'abort' | 'stop'): void {
    if (type === 'abort') this.#commits?.noteAbort();
    this.local.interrupt(type);
  }

  /** The caller may exit as soon as it hears that the run is suspended, so the lease goes first. */
  async #restThen(tellCaller: () => void): Promise<void> {
    const { run } = this.local;
    // A decision that comes meanwhile may leave the run as it is, waiting for another, and then nothing calls this again.
    do {
      await run?.commits.none();
      if (this.#owner.isAtRest && this.#journal.copy.heldSince !== undefined) this.#look();
      await this.#journal.flush();
    } while (run?.intervening.size);
    if (this.local.run === run && this.local.isSuspended) tellCaller();
  }

  #noteRunBegan(): void {
    const journal = this.#journal;
    const { local } = this;
    const run = local.run as Run;
    // A client on Temporal has left events that no worker has given to the workflow yet.
    if (journal.data.leftRequests.events.length > 0)
      journal.write({ records: (data) => workflowRecords(data, local.settings) }).catch(() => {});
    this.#commits = new RunCommits({ journal, local, runner: this }, run);
    if (run.data.runId !== undefined) this.#driven = run;
    this.#owner.tell('run.began');
    this.#shareLive();
  }

  #noteRunClosed(run: Run): void {
    const hasFailed = run.fatal?.code === 'commit_failed';
    const isAsLogged = !hasFailed && run.result?.reason !== 'suspended' && !this.#commits?.isDetached;
    this.#commits?.dispose();
    this.#commits = undefined;
    this.#driven = undefined;
    if (!this.#journal.data.run) this.decidedHere.clear();
    if (isAsLogged) this.#owner.tell('run.ended');
    else {
      if (run.data.runId) this.#owner.releasedRun = run;
      this.#isViewStale = true;
      this.#owner.tell(hasFailed ? 'run.failed' : 'run.released');
    }
    this.#restoreView();
    this.#shareLive();
    // The agent chart has yet to hear that its run is done.
    this.requests.add(Promise.resolve().then(() => this.#look()));
  }

  #hear(record: LogRecord, events: AgentEvent[], author: Author): void {
    const { duties } = this.#owner;
    duties.hear(record);
    // An abort can be stored long after its caller was told that the store is down.
    if (record.type === 'abort' && author === 'handle') duties.add({ type: 'abort' });
    if (typeof author !== 'string') return this.#hearOwn(record, author);
    // The run that this claim is for reports its own start.
    if (record.type === 'run_resume' && author === 'handle') return;
    const run = this.#driven;
    if (run && record.type === 'workflow_event') return run.apply([record]);
    if (run && isRunRecord(record)) return this.#hearOfDriven(run, record);
    this.view.hear(record, events, run !== undefined);
    if (run && record.type === 'request_left') this.#answerLeft(run, record);
    if (run && !run.cancelled && (record.type === 'abort' || record.type === 'stop')) this.#interrupt(record.type);
    if (!run && record.type === 'abort') this.#commits?.noteInputParked();
  }

  #hearOwn(record: LogRecord, run: Run): void {
    if (run !== this.local.run || this.#commits?.isDetached) this.#isViewStale = true;
    else if (record.type === 'run_start') {
      this.#driven = run;
      this.#shareLive();
    } else this.view.hearOwn(record);
  }

  /** Another process has written a record of the run that is open here. */
  #hearOfDriven(run: Run, record: RunRecord): void {
    const { data, copy } = this.#journal;
    // Whoever gives a resting run what it waited for is about to take it.
    const movesRestingRun = copy.heldSince === undefined && !data.waitsForPerson;
    if (record.type === 'tool_adrift') run.apply([record]);
    else if (isIntervention(record) && !movesRestingRun) void takeIn(run, record);
    else this.#owner.tell('overtaken');
  }

  /** Another handle has left an edit or a result. That of a running tool's request can be checked only here. */
  #answerLeft(run: Run, { id, request }: RecordOf<'request_left'>): void {
    // Only a Temporal worker can fetch a withheld response.
    if (request.verb !== 'send' && !('isWithheld' in request) && canVet(run, request))
      answerLeft(this.#journal, run, id, request).catch(this.#setup.settings.report);
  }

  #noteProgress(wrote: boolean): void {
    this.#live?.noteProgress(wrote);
    // Most writes are those of a run that goes on as before.
    if (wrote && this.#driven && this.#owner.is('driving')) this.onMove();
    else this.#look();
  }

  #tick(): void {
    // The records that ride along with the next write must not wait long for one.
    void this.#journal.flush();
    this.#look();
    this.#live?.tick();
  }

  #look(): void {
    const { local } = this;
    const before = this.status;
    const openRun = this.#openRun();
    if (!this.#driven) this.#restoreView();
    if (!local.isBusy && local.actor.getSnapshot().value !== CHART_STATES[openRun]) local.restore(openRun, []);
    this.#owner.look();
    const hasLostOwner = before === 'running-elsewhere' && this.status === 'interrupted' && !this.#owner.claiming;
    if (hasLostOwner) this.#reportLostOwner();
    this.#shareLive();
    this.onMove();
  }

  /** Ends the streams of a run whose process has gone, as that process would have if it had let go of the run. */
  #reportLostOwner(): void {
    const { run } = this.#journal.data;
    if (run) void this.view.listeners.call(this.#setup.settings.report, suspendedEnd(run));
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

  #shareLive(): void {
    void this.#live?.become(this.#role());
  }

  #role(): Role {
    if (this.#journal.endedBy) return 'none';
    if (this.#driven) return this.#owner.isAtRest ? 'none' : 'driver';
    return this.#openRun() === 'elsewhere' ? 'follower' : 'none';
  }

  /** The journal has ended: the handle is closed, or its log is deleted or can no longer be read. */
  #end(why: Error): void {
    const { view, local } = this;
    if (!view.closedBy) this.#setup.settings.report(why);
    const closedBy = (view.closedBy ??= why);
    this.#owner.tell('closed');
    this.#polling.stop();
    if (this.#driven) this.#driven.lose(why);
    else this.#commits?.refuse(why);
    this.#shareLive();
    // The listeners hear the end of the run first.
    if (local.isBusy) void local.waitForIdle().then(() => view.end(closedBy));
    else view.end(closedBy);
    this.onMove();
  }
}
