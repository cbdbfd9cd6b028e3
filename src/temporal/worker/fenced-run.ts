// The kernel's `Run` for the length of one task. It may write only while the part of the log that the task works on is
// as it left it, so a worker that Temporal has given up on can change nothing, and no two can start one call.

import { setTimeout as pause } from 'node:timers/promises';
import type { Work } from '../../../machines/effects.ts';
import type { LogRecord } from '../../durable/format.ts';
import { ConversationDeleted, LeaseLost } from '../../durable/journal.ts';
import { adriftIn, conditionFor } from '../../durable/run-writes.ts';
import { shield } from '../../kernel/errors.ts';
import { copyCarried } from '../../kernel/records/carried.ts';
import type { RunRecord } from '../../kernel/records/records.ts';
import { approvalOf, newRunData } from '../../kernel/records/run-data.ts';
import { Run } from '../../kernel/run/run.ts';
import type { Config, Settings } from '../../kernel/options/settings.ts';
import { passOn } from '../../kernel/work/approval.ts';
import { LiveSender } from './live.ts';
import type { Replica } from './replicas.ts';

/** After an abort is stored, none of these is. */
const STARTS = new Set<RunRecord['type']>(['reply_start', 'tool_start']);

/** A tool's result cannot be had again, so it waits out a short outage of the store. */
const RESULT_ATTEMPTS = 60;
const RESULT_RETRY_MS = 1_000;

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
  readonly #own = new WeakSet<LogRecord>();
  readonly #unfollow: () => void;
  #onInterrupted: (value: undefined) => void = () => {};
  #seen: string;

  constructor(replica: Replica, work: Work, settings: Settings, config: Config) {
    const { ledger, progress, log } = replica;
    [this.#replica, this.#work, this.#live] = [replica, work, new LiveSender(log)];
    [this.mark, this.#seen] = [progress.mark, this.#look()];
    this.interrupted = new Promise((resolve) => (this.#onInterrupted = resolve));
    this.run = new Run(
      {
        settings,
        config: () => config,
        queues: { peek: () => progress.queues, claim: (id) => ledger.queued.get(id)?.message },
        sink: (event) => shield(() => this.#live.add(event), settings.report),
        commit: (records) => this.#commit(records),
      },
      ledger.forkRun() ?? newRunData(ledger.messages.slice(), copyCarried(ledger.carried)),
    );
    if (ledger.run && ledger.asked.abort) this.run.cancel();
    this.#unfollow = replica.follow({
      hear: (record) => this.#hear(record),
      answerRoll: (call) => void (this.run.live[call]?.executing && this.leaveAdrift()),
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
  async leaveAdrift(): Promise<void> {
    const { ledger, log } = this.#replica;
    const records = adriftIn(this.run, ledger.run);
    const onlyIf = (): boolean => ledger.run?.runId === this.run.data.runId;
    if (records.length > 0) await log.write({ records, onlyIf }).catch(this.run.env.settings.report);
  }

  dispose(): void {
    this.run.closed = true;
    this.#unfollow();
  }

  /** The part of the log that this task works on. */
  #look(): string {
    const { ledger, progress } = this.#replica;
    const work = this.#work;
    const { run } = ledger;
    const call = 'call' in work ? run?.calls[work.call] : undefined;
    if (!run || !call || !('call' in work)) return progress.mark;
    const approval = approvalOf(run, work.call);
    return [progress.mark, call.open, !!approval, !!approval?.decision, call.starts, !!call.result].join();
  }

  #hear(record: LogRecord): void {
    const { run } = this;
    const seen = this.#seen;
    this.#seen = this.#look();
    if (this.#own.has(record)) this.mark = this.#replica.progress.mark;
    // The records that close a run are right only for the log that they were made from.
    else if (this.#seen !== seen || this.#work.type === 'end') this.interrupt('overtaken');
    else if (record.type === 'abort') run.cancel();
    else if (record.type === 'approval_decision' && run.askers.has(record.approvalId)) void this.#passOn(record);
  }

  async #passOn(record: Extract<RunRecord, { type: 'approval_decision' }>): Promise<void> {
    // The request may be in the log and not yet in the run's data.
    await this.run.commits.none();
    this.run.apply([record]);
    passOn(this.run, record.approvalId);
  }

  async #commit(records: RunRecord[]): Promise<boolean> {
    const { ledger, log } = this.#replica;
    const mayStand = (): boolean =>
      !this.interruption && !(ledger.asked.abort && records.some(({ type }) => STARTS.has(type)));
    const condition = conditionFor(ledger, records);
    const onlyIf = (): boolean => mayStand() && condition?.() !== false;
    for (const record of records) this.#own.add(record);
    // A client must hear the deltas before it can read the message that they belong to.
    await this.#live.flush();
    for (let attempt = 1; ; attempt++)
      try {
        if (await log.write({ records, lease: 'need', onlyIf })) return true;
        if (mayStand()) return false;
        this.interrupt('overtaken');
        break;
      } catch (error) {
        const isFinal = error instanceof ConversationDeleted || error instanceof LeaseLost;
        if (!isFinal && records.at(-1)?.type === 'tool_result' && attempt < RESULT_ATTEMPTS)
          await pause(RESULT_RETRY_MS);
        else {
          this.interrupt({ error });
          break;
        }
      }
    throw new Error('The task was cut short, so its records were not stored.');
  }
}
