// The kernel's `Run` for the length of one task. It may write only while the part of the log that the task works on is
// as it left it, so a worker that Temporal has given up on can change nothing, and no two can start one call.

import type { Work } from '../../../machines/effects.ts';
import type { Author } from '../../durable/log-copy.ts';
import { answerLeft } from '../../kernel/handle/answers.ts';
import type { LogRecord, RecordOf } from '../../kernel/handle/log-records.ts';
import { randomId } from '../../kernel/json.ts';
import { conditionFor, onlyIf, stillRunningIn, writeToolStart } from '../../durable/run-writes.ts';
import { shield } from '../../kernel/errors.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import { applyStep } from '../../kernel/records/apply.ts';
import { approvalOf } from '../../kernel/records/run-data.ts';
import { Run } from '../../kernel/run/run.ts';
import type { Config, Settings } from '../../kernel/options/settings.ts';
import { takeIn } from '../../kernel/work/intervene.ts';
import { LiveSender } from '../../durable/live-sender.ts';
import type { Replica } from './replicas.ts';

/** After an abort is stored, none of these is. */
const STARTS = new Set<RunRecord['type']>(['reply_start', 'tool_start', 'tool_taken']);

/** Why a task was cut short: another wrote first, or something failed. */
export type Interruption = 'overtaken' | { error: unknown };

export class FencedRun {
  readonly run: Run;
  /** The run's step, after this task's own writes. */
  mark: string;
  interruption: Interruption | undefined;
  /** Resolves once there is an `interruption`. */
  readonly interrupted: Promise<undefined>;
  readonly #replica: Replica;
  readonly #work: Work;
  readonly #live: LiveSender;
  readonly #unfollow: () => void;
  #onInterrupted: (value: undefined) => void = () => {};
  #seen: string;

  constructor(replica: Replica, work: Work, settings: Settings, config: Config) {
    const { data, progress, channel, journal } = replica;
    this.#replica = replica;
    this.#work = work;
    this.#live = new LiveSender(channel, journal.copy, true);
    this.mark = progress.mark;
    this.#seen = this.#look();
    this.interrupted = new Promise((resolve) => (this.#onInterrupted = resolve));
    this.run = new Run(
      {
        settings,
        config: () => config,
        stamper: { newId: randomId, now: Date.now },
        queues: { peek: () => progress.queues, claim: (id) => data.queued.get(id)?.message },
        sink: (event) => shield(() => this.#live.add(event), settings.report),
        commit: (records) => this.#commit(records),
      },
      data.copyRunData(),
    );
    if (data.run && data.asked.abort) this.run.cancel();
    this.#unfollow = replica.follow({
      hear: (record, author) => this.#hear(record, author),
      answer: (question) => {
        if (question.type === 'watch') this.#live.sendReplySoFar();
        else if (this.run.live[question.call]?.executing) void this.noteStillRunning();
      },
      lose: (error) => this.interrupt({ error }),
    });
  }

  /** Fires the signals. Whatever the task still does changes nothing. */
  interrupt(why: Interruption): void {
    this.interruption ??= why;
    this.run.closed = true;
    this.run.cancel();
    this.#onInterrupted(undefined);
  }

  /** Notes in the log that the task's tool is running still, so that nobody believes that it never ran. */
  async noteStillRunning(): Promise<void> {
    const { data, journal } = this.#replica;
    const records = stillRunningIn(this.run, data.run);
    if (records.length === 0) return;
    const isOpen = (): boolean => data.run?.runId === this.run.data.runId;
    await journal.write({ records: onlyIf(records, isOpen), once: true }).catch(this.run.env.settings.report);
  }

  dispose(): void {
    this.run.closed = true;
    this.#live.stop();
    this.#unfollow();
  }

  /** The part of the log that this task works on. */
  #look(): string {
    const { data, progress } = this.#replica;
    const work = this.#work;
    const { run } = data;
    const call = 'call' in work ? run?.calls[work.call] : undefined;
    if (!run || !call || !('call' in work)) return progress.mark;
    const approval = approvalOf(run, work.call);
    return [
      progress.mark,
      call.open,
      !!approval,
      !!approval?.decision,
      call.starts,
      call.takenAt,
      !!call.result,
    ].join();
  }

  #hear(record: LogRecord, author: Author): void {
    const { run } = this;
    const seen = this.#seen;
    this.#seen = this.#look();
    // The calls of a batch each have a task, and all of them step the one workflow.
    if (author !== run && 'workflow' in record && record.workflow) applyStep(run.data.carried, record.workflow);
    // Whether the workflow hears of a repeat's failure depends on how its twins have ended.
    if (author !== run && record.type === 'tool_result') this.#noteResultOfSibling(record);
    if (author === run) this.mark = this.#replica.progress.mark;
    // The records that close a run are right only for the log that they were made from.
    else if (this.#seen !== seen || this.#work.type === 'end') this.interrupt('overtaken');
    else if (record.type === 'abort') run.cancel();
    else if (this.#work.type === 'execute') this.#hearWhileExecuting(record, this.#work.call);
  }

  #noteResultOfSibling({ call, result }: RecordOf<'tool_result'>): void {
    const sibling = this.run.data.calls[call];
    if (sibling && 'call' in this.#work && this.#work.call !== call) sibling.result = result;
  }

  /** What is meant for the running tool reaches it here, and not through the workflow. */
  #hearWhileExecuting(record: LogRecord, call: number): void {
    const { run } = this;
    if (record.type === 'call_abort' && record.call === call) void takeIn(run, record);
    if (record.type === 'approval_decision' && run.askers.has(record.approvalId)) void takeIn(run, record);
    if (
      record.type === 'request_left' &&
      record.request.verb === 'approve' &&
      run.askers.has(record.request.approvalId)
    )
      answerLeft(this.#replica.journal, run, record.id, record.request).catch(run.env.settings.report);
  }

  /** A client has to know whether a response may be stored as it is given. */
  #storedForm(record: RunRecord): RunRecord {
    if (record.type !== 'tool_start' || !record.awaited || !this.run.env.settings.options.afterToolCall) return record;
    return { ...record, awaited: { ...record.awaited, hasHook: true } };
  }

  async #commit(records: RunRecord[]): Promise<boolean> {
    const { data, journal } = this.#replica;
    const mayStand = (): boolean =>
      !this.interruption && !(data.asked.abort && records.some(({ type }) => STARTS.has(type)));
    const condition = conditionFor(records);
    const write = onlyIf(
      records.map((record) => this.#storedForm(record)),
      () => mayStand() && condition?.(data) !== false,
    );
    // A client must hear the deltas before it can read the message that they belong to.
    await this.#live.flush();
    try {
      const full = { records: write, lease: 'need', run: this.run } as const;
      const isToolStart = records.some(({ type }) => type === 'tool_start' || type === 'tool_taken');
      if (await (isToolStart ? writeToolStart(journal, full, this.run) : journal.write(full))) return true;
      if (mayStand()) return false;
      this.interrupt('overtaken');
    } catch (error) {
      this.interrupt({ error });
    }
    throw new Error('The task was cut short, so its records were not stored.');
  }
}
