// What a handle has accepted, and so has to see through for as long as it is open: input until the run that takes it
// has ended, and a decision or an abort until its run has.

import type { Duty } from '../../machines/ownership.ts';
import type { ConversationData } from '../kernel/handle/conversation-data.ts';
import type { LogRecord } from '../kernel/handle/log-records.ts';
import type { Cause } from '../kernel/handle/parts.ts';

export class Duties {
  readonly #data: ConversationData;
  /** The ids of this handle's input that has yet to reach a run. */
  readonly #input = new Set<string>();
  #run: { runId: string | undefined; duty: Duty } | undefined;

  constructor(data: ConversationData) {
    this.#data = data;
  }

  get duty(): Duty {
    const { run, waking } = this.#data;
    if (run && run.runId === this.#run?.runId) return this.#run?.duty ?? 'none';
    for (const id of this.#input) {
      if (waking.has(id)) return 'input';
      // It has been taken back, or parked.
      this.#input.delete(id);
    }
    return 'none';
  }

  /** The ids of this handle's input that should start a run. */
  get waking(): string[] {
    return [...this.#input].filter((id) => this.#data.waking.has(id));
  }

  add(cause: Cause): void {
    const data = this.#data;
    if (cause.type !== 'input') this.#seeRunThrough('decision');
    else if (data.queued.has(cause.id)) this.#input.add(cause.id);
    else if (data.runThatTook(cause.id) === data.latestRun) this.#seeRunThrough('input');
  }

  /** Takes in a record that is in the data. */
  hear(record: LogRecord): void {
    if (record.type === 'message' && record.ticketId && this.#input.delete(record.ticketId))
      this.#seeRunThrough('input');
  }

  #seeRunThrough(duty: Duty): void {
    const { run } = this.#data;
    if (run && (duty === 'decision' || run.runId !== this.#run?.runId)) this.#run = { runId: run.runId, duty };
  }
}
