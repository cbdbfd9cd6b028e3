// Sends a run's deltas and tool updates to other processes, in order and in few messages.

import { toJson } from '../kernel/json.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { LiveBatch, LiveItem, LogChannel } from './log-channel.ts';
import type { LogCopy } from './log-copy.ts';

/** The first event goes at once. Those that follow within this time go together. */
const GAP_MS = 25;

export class LiveSender {
  /** While false, nothing is sent, and only the reply so far is kept. */
  isWatched: boolean;
  readonly #channel: LogChannel;
  readonly #copy: LogCopy;
  /** The reply so far: each call's announcement, and each block as one delta. */
  #reply = new Map<string, LiveItem>();
  #deltas: LiveItem[] = [];
  #updates: LiveItem[] = [];
  #sent: Promise<void> = Promise.resolve();
  #isPacing = false;

  constructor(channel: LogChannel, copy: LogCopy, isWatched: boolean) {
    this.#channel = channel;
    this.#copy = copy;
    this.isWatched = isWatched;
  }

  /** Takes each event of the run. Those that listeners can derive from the log are not sent. */
  add(event: AgentEvent): void {
    switch (event.type) {
      case 'message_update':
        this.#addDelta(event);
        break;
      case 'tool_call_start':
        this.#reply.set(`call ${event.index}`, { event });
        if (this.isWatched) this.#deltas.push({ event });
        break;
      case 'tool_execution_update':
        if (this.isWatched) this.#updates.push({ event: { ...event, update: toJson(event.update) } });
        break;
      case 'message_start':
      case 'message_end':
      case 'retry':
      case 'agent_end':
        return this.#forgetReply();
      default:
        return;
    }
    if (this.isWatched && !this.#isPacing) void this.#pace();
  }

  /** For a process that has begun to listen, or has missed something. */
  sendReplySoFar(): void {
    this.isWatched = true;
    this.#deltas = [...this.#reply.values()];
    if (!this.#isPacing) void this.#pace();
  }

  /** Resolves once all that can be sent yet is published. Never rejects. */
  flush(): Promise<void> {
    const copy = this.#copy;
    // Deltas are told apart by the entry that started their reply, so they wait until the log has that.
    if (this.#deltas.length > 0 && copy.data.replyOpening)
      this.#send({ after: copy.replyAt, items: this.#deltas.splice(0) });
    if (this.#updates.length > 0) this.#send({ after: copy.seq, items: this.#updates.splice(0) });
    return this.#sent;
  }

  /** Sends what it can, and drops the rest. */
  stop(): void {
    this.#forgetReply();
  }

  #addDelta({ delta }: Extract<AgentEvent, { type: 'message_update' }>): void {
    const key = `block ${delta.index}`;
    const before = textOf(this.#reply.get(key));
    const itemWith = (text: string, offset: number): LiveItem => ({
      event: { type: 'message_update', delta: { ...delta, text } },
      offset,
    });
    this.#reply.set(key, itemWith(before + delta.text, 0));
    if (!this.isWatched) return;
    const last = this.#deltas.at(-1);
    const continuesLast = last?.event.type === 'message_update' && last.event.delta.index === delta.index;
    if (continuesLast) this.#deltas.splice(-1, 1, itemWith(textOf(last) + delta.text, last.offset ?? 0));
    else this.#deltas.push(itemWith(delta.text, before.length));
  }

  #forgetReply(): void {
    void this.flush();
    this.#deltas = [];
    this.#reply = new Map();
  }

  #send(batch: LiveBatch): void {
    this.#sent = this.#sent.then(() => this.#channel.publishLive(batch));
  }

  async #pace(): Promise<void> {
    this.#isPacing = true;
    // What is written in one go is sent in one go.
    await Promise.resolve();
    while (this.#deltas.length + this.#updates.length > 0)
      await Promise.all([this.flush(), new Promise((resolve) => setTimeout(resolve, GAP_MS))]);
    this.#isPacing = false;
  }
}

const textOf = (item: LiveItem | undefined): string =>
  item?.event.type === 'message_update' ? item.event.delta.text : '';
