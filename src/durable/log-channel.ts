// What the processes that share a log tell one another over a channel.

import type { AgentEvent } from '../kernel/records/events.ts';
import type { Channel } from './channel.ts';

/** An event that no record stands for. */
export interface LiveItem {
  event: Extract<AgentEvent, { type: 'message_update' | 'tool_call_start' | 'tool_execution_update' }>;
  /** For a delta: how much of its block came before it. So a listener can tell what it has missed, or has already. */
  offset?: number;
}

export interface LiveBatch {
  /** The number of the entry that they follow. For deltas, that is the one that started their reply. */
  after: number;
  items: LiveItem[];
}

/** From whoever writes or drives, to whoever follows. */
export type Update = { type: 'written'; seq: number } | ({ type: 'live' } & LiveBatch);

/** From whoever follows, to whoever drives. */
export type Question =
  /** Send the reply so far, and keep me posted. */
  | { type: 'watch' }
  /** If you are running this call's tool, say so in the log. */
  | { type: 'still-running'; call: number };

type Unsubscribe = () => Promise<void>;

/** One topic serves all conversations, so that a process need not subscribe again for each run. */
const QUESTIONS = 'questions';

export class LogChannel {
  readonly channel: Channel;
  readonly #id: string;
  readonly #report: (error: unknown) => void;
  /** The latest entry that has yet to be announced, while an announcement is on its way. */
  #unannounced: number | undefined;
  #isFailing = false;

  constructor(channel: Channel, id: string, report: (error: unknown) => void) {
    this.channel = channel;
    this.#id = id;
    this.#report = report;
  }

  /** Says that the log has this entry. Writes that come while that is on its way share the next announcement. */
  announce(seq: number): void {
    const isBusy = this.#unannounced !== undefined;
    this.#unannounced = seq;
    if (!isBusy) void this.#announce();
  }

  publishLive(batch: LiveBatch): Promise<void> {
    return this.#publish(`log:${this.#id}`, { type: 'live', ...batch });
  }

  onUpdate(listener: (update: Update) => void): Promise<Unsubscribe> {
    return this.channel.subscribe(`log:${this.#id}`, (text) => listener(JSON.parse(text) as Update));
  }

  ask(question: Question): Promise<void> {
    return this.#publish(QUESTIONS, { ...question, id: this.#id });
  }

  onQuestion(listener: (question: Question) => void): Promise<Unsubscribe> {
    return this.channel.subscribe(QUESTIONS, (text) => {
      const question = JSON.parse(text) as Question & { id: string };
      if (question.id === this.#id) listener(question);
    });
  }

  async #announce(): Promise<void> {
    while (this.#unannounced !== undefined) {
      const seq = this.#unannounced;
      await this.#publish(`log:${this.#id}`, { type: 'written', seq });
      if (this.#unannounced === seq) this.#unannounced = undefined;
    }
  }

  /** Never rejects. An outage is reported once. */
  async #publish(topic: string, message: object): Promise<void> {
    try {
      await this.channel.publish(topic, JSON.stringify(message));
      this.#isFailing = false;
    } catch (error) {
      if (!this.#isFailing) this.#report(error);
      this.#isFailing = true;
    }
  }
}
