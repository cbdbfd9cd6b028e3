// Has Temporal drive a conversation's runs, and follows them through the log. Each verb stores a record and then tells
// the workflow to read the log, so what it was given is durable first and never enters workflow history.

import { closedError } from '../../durable/errors.ts';
import type { Journal } from '../../durable/journal.ts';
import { LiveReceiver } from '../../durable/live-receiver.ts';
import { LogChannel } from '../../durable/log-channel.ts';
import type { Author } from '../../durable/log-copy.ts';
import { Polling } from '../../durable/poller.ts';
import { describe } from '../../kernel/errors.ts';
import type { ConversationData, RunSummary } from '../../kernel/handle/conversation-data.ts';
import { busyError } from '../../kernel/handle/errors.ts';
import type { LogRecord } from '../../kernel/handle/log-records.ts';
import type { Cause, Runner } from '../../kernel/handle/parts.ts';
import type { Launch } from '../../kernel/handle/launch.ts';
import { resultOrThrow, settledFrom } from '../../kernel/handle/results.ts';
import type { Status } from '../../kernel/handle/state.ts';
import { View } from '../../kernel/handle/view.ts';
import type { AgentEvent } from '../../kernel/records/events.ts';
import type { LeftRequest } from '../../kernel/records/records.ts';
import type { RunResult } from '../../kernel/records/result.ts';
import { Pending } from '../../kernel/run/pending.ts';
import { startRecords } from '../../kernel/work/turn.ts';
import { POLL_MS, type Storage } from '../storage.ts';
import { NOT_STORED_YET, WithheldResponses } from '../withheld-responses.ts';
import { RunWatch } from './run-watch.ts';
import type { WorkflowLink } from './workflow-link.ts';

export interface RemoteSetup extends Storage {
  journal: Journal;
  link: WorkflowLink;
  report: (error: unknown) => void;
}

export class RemoteRunner implements Runner {
  readonly local = undefined;
  readonly view: View;
  readonly requests = new Pending();
  readonly #setup: RemoteSetup;
  readonly #data: ConversationData;
  readonly #channel: LogChannel;
  readonly #live: LiveReceiver;
  readonly #polling: Polling;
  readonly #watch: RunWatch;
  readonly #withheld: WithheldResponses;
  #stopLive: (() => Promise<void>) | undefined;
  /** The latest run that a caller here started or joined. */
  #launch: Launch | undefined;
  #startedHere: RunSummary | undefined;
  #hasCaller = false;
  #unwatchSignal: (() => void) | undefined;
  /** The ids of the input that was queued here, while it waits. */
  readonly #ownInput = new Set<string>();
  #ownsRun = false;
  /** Something is stored that Temporal could not be told of. */
  #mustNudge = false;

  constructor(setup: RemoteSetup) {
    const { store, channel, journal, link, report } = setup;
    this.#setup = setup;
    this.#data = journal.data;
    this.view = new View(journal.data, report);
    this.#channel = new LogChannel(channel, journal.copy.id, report);
    this.#live = new LiveReceiver(this.#channel, journal, this.view);
    this.#watch = new RunWatch({ journal, link, view: this.view, requests: this.requests });
    this.#withheld = new WithheldResponses(channel, journal.copy.id, journal.data, report);
    this.#polling = new Polling(store, journal, {
      interval: () => POLL_MS * (journal.data.run ? 1 : 5),
      onTick: () => this.#tick(),
      report,
    });
    journal.copy.onRecord = (record, events, author) => this.#hear(record, events, author);
    journal.onProgress = (wrote) => {
      if (wrote) this.#channel.announce(journal.copy.seq);
      this.#live.showDue();
      this.#watch.noteProgress();
    };
    link.afterWrites = () => journal.flush();
    journal.onEnd = (why) => this.#end(why);
  }

  get status(): Status {
    const { runStart, pendingApprovals, pendingResults } = this.view.projection;
    if (runStart === undefined) return 'idle';
    if (pendingApprovals.length > 0) return 'awaiting-approval';
    return pendingResults.length > 0 && this.#data.waitsForPerson ? 'awaiting-result' : 'running';
  }

  get ownsRun(): boolean {
    return this.#ownsRun;
  }

  async connect(): Promise<void> {
    const { journal } = this.#setup;
    try {
      this.#stopLive = await this.#live.start();
      await journal.refresh();
      this.#catchUp();
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  busyError(verb: string): Error {
    return busyError(verb, this.status);
  }

  start(launch: Launch): Promise<RunResult<unknown>> {
    const { journal, link } = this.#setup;
    const records = (data: ConversationData): LogRecord[] => {
      if (data.run || journal.copy.hasRival) throw this.busyError(launch.verb);
      launch.check?.(data);
      const start = startRecords(launch, { queues: { claimParked: () => data.parked } });
      // Only a worker has the workflow's machine.
      const untold = start.map((record) =>
        record.type === 'turn_start' ? record : { ...record, untold: true as const },
      );
      // No worker may see the run without an abort that came before it.
      return launch.signal?.aborted ? [...untold, { type: 'abort', runId: launch.runId }] : untold;
    };
    return this.#call(launch, async () => {
      await journal.write({ records, lease: 'need', after: link.expectRun() });
      return this.#startedHere as RunSummary;
    });
  }

  /** Sees to it that a workflow has the open run. */
  resume(launch: Launch): Promise<RunResult<unknown>> {
    const summary = this.#data.latestRun as RunSummary;
    return this.#call(launch, () => this.#setup.link.refuseIfElsewhere().then(() => summary));
  }

  interrupt(): void {}

  withhold(request: LeftRequest): LeftRequest {
    return this.#withheld.withhold(request);
  }

  prepare(cause: Cause): Promise<unknown> | undefined {
    const { link } = this.#setup;
    if (cause.type !== 'input') return link.expect();
    this.#ownInput.add(cause.id);
    // The workflow of an open run reads the log at each step, and again when the run has ended.
    return this.#data.run ? undefined : link.expectRun();
  }

  async actOn(): Promise<void> {
    try {
      await this.#setup.link.nudge();
      this.#mustNudge = false;
    } catch (cause) {
      this.#mustNudge = true;
      const { id } = this.#setup.journal.copy;
      const advice = 'This handle keeps trying while it is open, and continue() does it from any other.';
      const warning = this.#withheld.isHoldingAny ? ` ${NOT_STORED_YET}` : '';
      const message = `This is stored in conversation "${id}", but Temporal could not be told: ${describe(cause)}. ${advice}${warning}`;
      throw new Error(message, { cause });
    }
  }

  async nextLook(): Promise<void> {
    await this.#watch.nextProgress(POLL_MS);
  }

  async waitForIdle(): Promise<RunResult<unknown> | undefined> {
    const { journal, report } = this.#setup;
    const data = this.#data;
    try {
      await this.requests.none();
      if (!journal.endedBy) await journal.refresh();
      await this.#watch.until(() => !data.run && data.waking.size === 0);
    } catch (error) {
      if (error !== journal.endedBy) report(error);
      return undefined;
    }
    const { latestRun } = data;
    if (!latestRun || (data.run && !data.hasOpenRequests)) return undefined;
    const output = latestRun.runId === this.#launch?.runId ? this.#launch.output : undefined;
    return (await settledFrom(latestRun, output)).result;
  }

  async chartState(): Promise<Status> {
    const { journal, link } = this.#setup;
    if ((await link.describe()).isRunning) return link.status();
    await journal.refresh();
    if (!this.#data.run) return 'idle';
    return journal.copy.hasRival ? 'running-elsewhere' : 'interrupted';
  }

  async close(): Promise<void> {
    const { journal } = this.#setup;
    const closed = closedError(journal.copy.id, 'connectConversation');
    this.view.closedBy ??= closed;
    journal.isClosing = true;
    await this.requests.none();
    journal.end(closed);
    await Promise.all([this.#stopLive?.(), this.#withheld.close()]);
  }

  /** Stores what a caller asks for, tells Temporal, and waits for the run's result. */
  async #call(launch: Launch, store: () => Promise<RunSummary>): Promise<RunResult<unknown>> {
    if (this.#hasCaller) throw this.busyError(launch.verb);
    this.#hasCaller = true;
    try {
      const stored = store();
      const unwatchSignal = launch.watchSignal();
      const tell = async (): Promise<RunSummary> => {
        const summary = await stored.catch((error: unknown) => {
          unwatchSignal();
          throw error;
        });
        this.#unwatchSignal?.();
        this.#unwatchSignal = unwatchSignal;
        this.#launch = launch;
        await this.actOn();
        return summary;
      };
      const told = tell();
      this.requests.add(told);
      return await this.#resultOf(await told, launch);
    } finally {
      this.#hasCaller = false;
    }
  }

  async #resultOf(summary: RunSummary, { output }: Launch): Promise<RunResult<unknown>> {
    const stop = await this.#watch.until(() => summary.ending !== undefined);
    if (stop === 'orphaned')
      throw new Error(
        `Run ${summary.runId} of conversation "${this.#setup.journal.copy.id}" is open, but its workflow has ended. Resume it with continue(), or end it with abort().`,
      );
    if (summary.ending) await this.view.listening.none();
    return resultOrThrow(await settledFrom(summary, output));
  }

  #hear(record: LogRecord, events: AgentEvent[], author: Author): void {
    const { view } = this;
    switch (record.type) {
      // The listeners here have seen what a resumed run reports again.
      case 'run_resume':
        return;
      case 'run_start':
        if (author === 'handle') this.#startedHere = this.#data.latestRun;
        this.#ownsRun = author === 'handle' || this.#gaveWakingInput(record.prompt !== undefined);
        break;
      // A listener that is itself waiting for the person must not outlast the deadline.
      case 'approval_decision':
        if (view.projection.pendingApprovals.some(({ deadline = Infinity }) => deadline <= Date.now()))
          view.listening.forget();
        break;
      case 'call_response':
        if (!record.response) view.listening.forget();
        break;
      case 'run_end':
        this.#unwatchSignal?.();
        break;
      default:
    }
    view.hear(record, events, false);
    if (record.type === 'run_end' && record.reason === 'aborted') view.listening.forget();
  }

  /** A run that nobody prompted belongs to whoever gave the oldest of the input that woke it. */
  #gaveWakingInput(wasPrompted: boolean): boolean {
    const { queued, waking } = this.#data;
    for (const id of this.#ownInput) if (!queued.has(id) && !this.view.inbox.has(id)) this.#ownInput.delete(id);
    const [oldest = ''] = waking;
    return !wasPrompted && this.#ownInput.has(oldest);
  }

  #catchUp(): void {
    if (this.#live.needsCatchUp) void this.#channel.ask({ type: 'watch' });
  }

  #tick(): void {
    this.#catchUp();
    if (this.#mustNudge) this.actOn().catch(() => {});
  }

  #end(why: Error): void {
    if (!this.view.closedBy) this.#setup.report(why);
    this.#polling.stop();
    this.#unwatchSignal?.();
    this.view.end(why);
    this.#watch.noteProgress();
  }
}
