// Sends deltas and tool updates to the clients, in order and in few messages.

import { setTimeout as pause } from 'node:timers/promises';
import type { AgentEvent } from '../../kernel/records/events.ts';
import { toJson } from '../../kernel/json.ts';
import type { SharedLog } from '../shared-log.ts';

/** The first event goes at once. Those that follow within this time go together. */
const GAP_MS = 25;

export class LiveSender {
  readonly #log: SharedLog;
  #waiting: AgentEvent[] = [];
  #sent: Promise<void> = Promise.resolve();
  #pacing = false;

  constructor(log: SharedLog) {
    this.#log = log;
  }

  /** Ignores the events that clients derive from the log. */
  add(event: AgentEvent): void {
    const last = this.#waiting.at(-1);
    if (event.type === 'tool_execution_update') this.#waiting.push({ ...event, update: toJson(event.update) });
    else if (event.type === 'tool_call_start') this.#waiting.push(event);
    else if (event.type !== 'message_update') return;
    else if (last?.type === 'message_update' && last.delta.index === event.delta.index)
      last.delta = { ...last.delta, text: last.delta.text + event.delta.text };
    else this.#waiting.push(event);
    if (!this.#pacing) void this.#pace();
  }

  /** Resolves once everything so far is published. Never rejects. */
  flush(): Promise<void> {
    if (this.#waiting.length === 0) return this.#sent;
    const live = { after: this.#log.journal.seq, events: this.#waiting };
    this.#waiting = [];
    return (this.#sent = this.#sent.then(() => this.#log.publishLive(live)));
  }

  async #pace(): Promise<void> {
    this.#pacing = true;
    // What is written in one go is sent in one go.
    await Promise.resolve();
    while (this.#waiting.length > 0) await Promise.all([this.flush(), pause(GAP_MS)]);
    this.#pacing = false;
  }
}
