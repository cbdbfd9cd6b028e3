// What a log means to the workflow: the step that its run is at, and the news for the agent chart.

import type { Queues } from '../../../machines/agent.ts';
import type { Queue } from '../../../machines/run-context.ts';
import type { ConversationData } from '../../kernel/handle/conversation-data.ts';
import type { LogRecord } from '../../kernel/handle/log-records.ts';
import { eventOf } from '../../kernel/records/interventions.ts';
import type { Notice } from '../protocol.ts';

/** Only work that runs alone writes these, so the workflow always knows which was the latest. */
const MARKS = new Set<LogRecord['type']>([
  'run_start',
  'run_resume',
  'message',
  'failure',
  'retry',
  'results',
  'turn_end',
  'run_end',
  'reset',
  'switch',
]);

export class Progress {
  mark = '';
  /** The record that `mark` names. */
  step: LogRecord['type'] | undefined;
  readonly #data: ConversationData;
  readonly #notices: Notice[] = [];

  constructor(data: ConversationData) {
    this.#data = data;
  }

  get queues(): Record<keyof Queues, string[]> {
    const queued = [...this.#data.queued.values()];
    const tickets = (queue: Queue): string[] => queued.filter((input) => input.queue === queue).map(({ id }) => id);
    return { steering: tickets('steering'), followUp: tickets('followUp'), waking: [...this.#data.waking] };
  }

  noticesAfter(seq: number): Notice[] {
    return this.#notices.slice(this.#notices.findLastIndex((notice) => notice.seq <= seq) + 1);
  }

  /** Takes in a record that is in the data. */
  hear(record: LogRecord, seq: number): void {
    const { run } = this.#data;
    // The run's id tells this log from a deleted one of the same name.
    if (MARKS.has(record.type)) {
      this.mark = run?.runId ? `${seq}-${run.runId}` : String(seq);
      this.step = record.type;
    }
    const event = this.#eventFor(record);
    if (event) this.#notices.push({ seq, event });
  }

  #eventFor(record: LogRecord): Notice['event'] | undefined {
    const { run } = this.#data;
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
      case 'call_response':
      case 'call_abort':
        return run && eventOf(run, record);
      case 'request_left':
        return record.request.verb === 'send' ? undefined : { type: 'left' };
      default:
        return undefined;
    }
  }
}
