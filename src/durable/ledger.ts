// What a log adds up to.

import type { Ending } from '../../machines/run-context.ts';
import type { AgentEvent, ApprovalRequest } from '../kernel/records/events.ts';
import { copy, type Json } from '../kernel/json.ts';
import { seal, type AgentMessage } from '../kernel/messages/messages.ts';
import type { QueuedInput } from '../kernel/records/records.ts';
import { resultOf, type RunResult } from '../kernel/records/result.ts';
import { carriedPastReset, copyCarried, nothingCarried, type Carried } from '../kernel/records/carried.ts';
import { apply, newRunData, pendingApprovals, type RunData } from '../kernel/records/run-data.ts';
import type { LogRecord } from './format.ts';

export class Ledger {
  context: Json | undefined;
  messages: AgentMessage[] = [];
  carried: Carried = nothingCarried();
  readonly queued = new Map<string, QueuedInput & { wake: boolean }>();
  /** The ids of the approvals that have been decided. */
  readonly decided = new Set<string>();
  /** The ids of the tickets that reached the history. */
  readonly delivered = new Set<string>();
  /** The open run. Its `messages` is the ledger's own array. */
  run: RunData | undefined;
  /** What has been asked of the open run. */
  asked = { abort: false, stop: false };
  #ended: { data: RunData; ending: Ending; length: number } | undefined;

  get pendingApprovals(): ApprovalRequest[] {
    return this.run ? pendingApprovals(this.run) : [];
  }

  /** The result of the latest run that ended, without its `output`. */
  get lastResult(): RunResult<unknown> | undefined {
    if (!this.#ended) return undefined;
    const { data, ending, length } = this.#ended;
    return resultOf({ ...data, messages: data.messages.slice(0, length) }, ending);
  }

  /** A copy of the open run's data, for a run of this process to grow. */
  forkRun(): RunData | undefined {
    const { run } = this;
    return (
      run && {
        ...run,
        messages: run.messages.slice(),
        calls: run.calls.map((call) => ({ ...call })),
        approvals: copy(run.approvals),
        carried: copyCarried(run.carried),
      }
    );
  }

  apply(record: LogRecord, emit?: (event: AgentEvent) => void): void {
    switch (record.type) {
      case 'conversation':
        this.context = record.context;
        this.messages = record.messages.map(seal);
        return;
      case 'queued': {
        const { id, queue, message, wake } = record;
        return void this.queued.set(id, { id, queue, message: seal(message), wake });
      }
      case 'unqueued':
        return void this.queued.delete(record.id);
      case 'reset':
        [this.messages, this.carried, this.#ended] = [[], carriedPastReset(this.carried), undefined];
        return this.queued.clear();
      case 'abort':
      case 'stop':
        this.asked[record.type] = true;
        return;
      case 'run_start':
        this.run = newRunData(this.messages, this.carried);
        this.asked = { abort: false, stop: false };
        break;
      case 'message':
        if (record.ticketId && this.queued.delete(record.ticketId)) this.delivered.add(record.ticketId);
        break;
      case 'approval_decision':
        this.decided.add(record.approvalId);
        break;
      default:
    }
    const { run } = this;
    if (!run)
      throw new Error(`The log has a "${record.type}" record outside a run. It is damaged, or from a newer loopchart.`);
    apply(run, record, emit);
    if (record.type !== 'run_end') return;
    this.#ended = { data: run, ending: record, length: run.messages.length };
    this.run = undefined;
  }
}
