// What a log means to the workflow: the step that its run is at, and the news for the agent chart.

import type { AgentChartEvent, Queues } from '../../../machines/agent.ts';
import type { Queue } from '../../../machines/run-context.ts';
import type { LogRecord } from '../../durable/format.ts';
import type { Ledger } from '../../durable/ledger.ts';
import { decidedEvent } from '../../kernel/work/approval.ts';
import type { Notice } from '../protocol.ts';
import { trackWaking } from '../waking.ts';

/** Only work that runs alone writes these, so the workflow always knows which was the latest. */
const STEPS = new Set<LogRecord['type']>([
  'run_start',
  'run_resume',
  'message',
  'failure',
  'retry',
  'results',
  'turn_end',
  'run_end',
  'reset',
]);

export class Progress {
  mark = '';
  /** The record that `mark` names. */
  step: LogRecord['type'] | undefined;
  readonly #ledger: Ledger;
  readonly #notices: Notice[] = [];
  readonly #waking = new Set<string>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  get queues(): Queues {
    const queued = [...this.#ledger.queued.values()];
    const tickets = (queue: Queue): string[] => queued.filter((input) => input.queue === queue).map(({ id }) => id);
    return { steering: tickets('steering'), followUp: tickets('followUp'), waking: [...this.#waking] };
  }

  noticesAfter(seq: number): Notice[] {
    return this.#notices.slice(this.#notices.findLastIndex((notice) => notice.seq <= seq) + 1);
  }

  /** Takes in a record that is in the ledger. */
  hear(record: LogRecord, seq: number): void {
    const { run } = this.#ledger;
    // The run's id tells this log from a deleted one of the same name.
    if (STEPS.has(record.type)) [this.mark, this.step] = [`${seq}${run?.runId ? `-${run.runId}` : ''}`, record.type];
    const event = this.#eventFor(record);
    if (event) this.#notices.push({ seq, event });
    trackWaking(this.#waking, record, this.#ledger);
  }

  #eventFor(record: LogRecord): AgentChartEvent | undefined {
    const { run } = this.#ledger;
    switch (record.type) {
      case 'queued':
        return { type: 'queued', queue: record.queue, ticket: record.id, wake: record.wake };
      case 'unqueued':
        return { type: 'unqueued', ticket: record.id };
      case 'message':
        return record.ticketId ? { type: 'unqueued', ticket: record.ticketId } : undefined;
      case 'abort':
      case 'stop':
        return { type: record.type };
      case 'approval_request':
        return run?.calls[record.call]?.starts ? { type: 'call.asked', call: record.call } : undefined;
      case 'approval_decision':
        return run && decidedEvent(run, record.approvalId);
      default:
        return undefined;
    }
  }
}
