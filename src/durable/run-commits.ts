// The commits of the runs that this process drives: the driver of a stored conversation's charts.

import { ticketsIn } from '../../machines/tickets.ts';
import type { ConversationData } from '../kernel/handle/conversation-data.ts';
import { ConversationError } from '../kernel/handle/errors.ts';
import type { LocalRunner } from '../kernel/handle/local-runner.ts';
import type { View } from '../kernel/handle/view.ts';
import type { AgentRecord } from '../kernel/records/records.ts';
import type { Run } from '../kernel/run/run.ts';
import { LeaseLost } from './errors.ts';
import type { Journal } from './journal.ts';
import { conditionFor, writeForRun } from './run-writes.ts';

export interface CommitSetup {
  journal: Journal;
  local: LocalRunner;
  runner: {
    readonly view: View;
    busyError(verb: string): Error;
    /** True while a step of this kind must not be taken, because the handle is closing. */
    isHeld(step: 'reply_start' | 'tool_start'): boolean;
  };
}

interface Reservation {
  /** Without records, it gives the place up. */
  fill(records?: readonly AgentRecord[]): void;
  written: Promise<boolean>;
}

/** An aborted run ends without a store that has been silent for this long. */
const ABORT_PATIENCE_MS = 1_000;

export class RunCommits {
  readonly run: Run;
  /** The run no longer waits for the store. Its records are still stored, in order, if they can be. */
  isDetached = false;
  readonly #setup: CommitSetup;
  /** Each ends the run's wait for one write. */
  readonly #waits = new Map<() => void, { isDecision: boolean }>();
  /** The `revision` of the data that the run's own was copied from. */
  #revision: number;
  /** The place that is kept for the run's start, so that a verb called right after `prompt` is stored after it. */
  #reserved: Reservation | undefined;
  #wasInputParked = false;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(setup: CommitSetup, run: Run) {
    this.#setup = setup;
    this.run = run;
    this.#revision = setup.journal.data.revision;
    if (run.data.runId === undefined) this.#reserveStart();
  }

  commit(records: readonly AgentRecord[]): Promise<boolean> | undefined {
    const { journal, local, runner } = this.#setup;
    const { run } = this;
    const { type } = records.at(-1) as AgentRecord;
    if (local.run !== run) return Promise.reject(new LeaseLost(journal.copy.id));
    // Writing this one was how the lease was taken.
    if (type === 'run_resume') return undefined;
    // The step waits here until the run is released. A workflow's writes take turns, so results would wait behind a start.
    const canWait = type === 'reply_start' || (type === 'tool_start' && !local.settings.workflow);
    if (canWait && runner.isHeld(type)) return new Promise(() => {});
    if (records[0]?.type === 'run_start') return this.#start(records);
    const written = writeForRun(journal, records, run);
    // What depends on a race is never taken as won.
    return written && this.#unlessDetached(written, conditionFor(records) === undefined, type === 'approval_decision');
  }

  /** From now on, a silent store does not keep the run from ending. */
  noteAbort(): void {
    this.#timer ??= setInterval(() => {
      if (this.#setup.journal.health.stalledMs >= ABORT_PATIENCE_MS) this.detach();
    }, ABORT_PATIENCE_MS / 4);
  }

  /** An abort has reached the log before this run's start. */
  noteInputParked(): void {
    this.#wasInputParked = true;
  }

  /** For a run whose start is not in the log. It is released, and its caller gets `why`. */
  refuse(why: Error): void {
    const { local } = this.#setup;
    this.run.refusal ??= why;
    if (local.run === this.run) local.release();
  }

  detach(): void {
    this.isDetached = true;
    clearInterval(this.#timer);
    for (const end of this.#waits.keys()) end();
  }

  /** Call it when the run's chart is done. */
  dispose(): void {
    this.#reserved?.fill();
    clearInterval(this.#timer);
    // Whoever gave a decision is still to hear whether it counts.
    for (const [end, { isDecision }] of this.#waits) if (!isDecision) end();
  }

  #unlessDetached(written: Promise<boolean>, otherwise: boolean, isDecision = false): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const end = (): void => resolve(otherwise);
      if (this.isDetached) end();
      this.#waits.set(end, { isDecision });
      written.then(resolve, reject).finally(() => this.#waits.delete(end));
    });
  }

  #reserveStart(): Reservation {
    let records: readonly AgentRecord[] | undefined;
    let release: () => void;
    const after = new Promise<void>((resolve) => (release = resolve));
    const written = this.#setup.journal.write({
      records: (data) => records && this.#decideStart(data, records),
      lease: 'need',
      run: this.run,
      after,
    });
    written.catch(() => {});
    const fill = (given?: readonly AgentRecord[]): void => {
      records = given;
      release();
    };
    this.#reserved = { fill, written };
    return this.#reserved;
  }

  /** False has the run try again, on the newest data. */
  async #start(records: readonly AgentRecord[]): Promise<boolean> {
    const { journal } = this.#setup;
    const { run } = this;
    const { fill, written } = this.#reserved ?? this.#reserveStart();
    this.#reserved = undefined;
    fill(records);
    try {
      if (await this.#unlessDetached(written, false)) return true;
      if (this.isDetached) throw new Refusal(abortedUnstored(journal.copy.id));
    } catch (error) {
      if (!(error instanceof Refusal) && !run.refusal) throw error;
      this.refuse((error as Error).cause as Error);
      return false;
    }
    Object.assign(run.data, journal.data.copyNewRunData());
    this.#revision = journal.data.revision;
    return false;
  }

  #decideStart(data: ConversationData, records: readonly AgentRecord[]): readonly AgentRecord[] | undefined {
    const { journal, local, runner } = this.#setup;
    const { launch } = local;
    try {
      if (local.run !== this.run || data.run || journal.copy.hasRival) throw runner.busyError(launch?.verb ?? 'prompt');
      launch?.check?.(data);
      runner.view.checkWorkflow();
      if (!launch && !this.#hasInputToAnswer(data)) throw runner.busyError('steer');
    } catch (cause) {
      throw new Refusal(cause);
    }
    const isCurrent = data.revision === this.#revision && conditionFor(records)?.(data) !== false;
    return isCurrent ? records : undefined;
  }

  /** False if the input that woke this run has since been answered by another process, or parked. */
  #hasInputToAnswer(data: ConversationData): boolean {
    // After an abort only the log can say. An aborted run still starts, and so ends as it does on an Agent.
    if (this.run.cancelled || this.#wasInputParked) return data.waking.size > 0;
    const { waking } = this.#setup.local.actor.getSnapshot().context;
    return ticketsIn(waking).some((id) => data.queued.has(id));
  }
}

/** The run must not start. It is released, and leaves no trace. */
class Refusal extends Error {
  constructor(cause: unknown) {
    super('The run was refused.', { cause });
  }
}

const abortedUnstored = (id: string): Error =>
  new ConversationError(
    'store_unavailable',
    `The run was aborted before the store of conversation "${id}" had answered.`,
  );
