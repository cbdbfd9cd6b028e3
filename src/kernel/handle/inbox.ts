// The queued input as one handle shows it: what is in the log, and what this handle is adding or taking back.

import type { AgentChartEvent } from '../../../machines/agent.ts';
import type { AgentMessage } from '../messages/messages.ts';
import type { QueuedInput } from '../records/records.ts';
import type { ConversationData } from './conversation-data.ts';

export interface Ticket {
  readonly id: string;
  /** Takes the message back. False if that is too late. */
  cancel(): boolean;
  /** Settles once the message is committed. */
  readonly accepted: Promise<void>;
  /** True once the message is in the history; false if it was cancelled, or the agent was reset. */
  readonly delivered: Promise<boolean>;
}

/** On Temporal, `cancel` has to ask the store. */
export interface HandleTicket extends Omit<Ticket, 'cancel'> {
  cancel(): boolean | Promise<boolean>;
}

interface Entry {
  readonly input: QueuedInput;
  /** The write that adds it. No run takes it before that has settled. */
  adding?: Promise<unknown>;
  /** The write that takes it back, while that is under way. */
  withdrawing?: Promise<unknown> | undefined;
  /** A run is moving it into the history. */
  claimed?: boolean;
  /** Made when a ticket first asks for it. */
  delivered?: Promise<boolean>;
  resolve?(delivered: boolean): void;
  reject?(why: unknown): void;
}

const ignore = (): void => {};

export class Inbox {
  /** Keeps the agent chart's queues in step, if this process has one. */
  tellChart: (event: AgentChartEvent) => void = ignore;
  readonly #stored = new Map<string, Entry>();
  /** Given here, and not in the log yet. It will come after all that is. */
  readonly #unstored = new Map<string, Entry>();
  readonly #claimed = new Set<Entry>();
  #list: readonly QueuedInput[] | undefined;

  get list(): readonly QueuedInput[] {
    this.#list ??= Object.freeze(this.#entries().flatMap(({ input, withdrawing }) => (withdrawing ? [] : input)));
    return this.#list;
  }

  /** Also those that are being taken back, since that can fail. */
  get all(): QueuedInput[] {
    return this.#entries().map(({ input }) => input);
  }

  has(id: string): boolean {
    return this.#entry(id) !== undefined;
  }

  isUnstored(id: string): boolean {
    return this.#unstored.has(id);
  }

  /** Shows input of this handle at once, before it is in the log. Call `announce` next. */
  add(input: QueuedInput): void {
    this.#unstored.set(input.id, { input: Object.freeze(input) });
    this.#list = undefined;
  }

  /** Tells the chart of input that `add` was given. No run takes it until `write` has settled. */
  announce(id: string, wake: boolean, write: Promise<unknown>): void {
    const entry = this.#entry(id);
    if (!entry) return;
    entry.adding = write.catch(ignore);
    this.#announce(entry.input, wake);
  }

  /** Takes in input that is in the log. */
  addStored(input: QueuedInput, wake: boolean): void {
    const own = this.#unstored.get(input.id);
    this.#unstored.delete(input.id);
    this.#stored.set(input.id, own ? Object.assign(own, { input }) : { input });
    this.#list = undefined;
    if (!own) this.#announce(input, wake);
  }

  /** Undefined if the input is not here. */
  deliveryOf(id: string): Promise<boolean> | undefined {
    const entry = this.#entry(id);
    if (!entry || entry.delivered) return entry?.delivered;
    entry.delivered = new Promise((resolve, reject) => Object.assign(entry, { resolve, reject }));
    // Most callers never look at it.
    entry.delivered.catch(ignore);
    return entry.delivered;
  }

  canWithdraw(id: string): boolean {
    const entry = this.#entry(id);
    return entry !== undefined && !entry.claimed && !entry.withdrawing;
  }

  /** Hides the input until `write` has settled. If it is still here by then, it shows again. */
  async withdrawFor(id: string, write: Promise<unknown>): Promise<void> {
    const entry = this.#entry(id);
    if (!entry) return;
    entry.withdrawing = write.catch(ignore);
    this.#list = undefined;
    await entry.withdrawing;
    entry.withdrawing = undefined;
    this.#list = undefined;
  }

  /** Gives the message to a run, and keeps it from being cancelled. Undefined if it already was. */
  async claim(id: string): Promise<AgentMessage | undefined> {
    await this.#entry(id)?.adding;
    while (this.#entry(id)?.withdrawing) await this.#entry(id)?.withdrawing;
    return this.claimNow(id) ? this.#entry(id)?.input.message : undefined;
  }

  claimNow(id: string): boolean {
    const entry = this.#entry(id);
    if (!entry || entry.withdrawing) return false;
    entry.claimed = true;
    this.#claimed.add(entry);
    return true;
  }

  /** What a run claimed and did not deliver can be cancelled again. */
  releaseClaims(): void {
    for (const entry of this.#claimed) entry.claimed = false;
    this.#claimed.clear();
  }

  /** An error in place of `delivered` says that nobody can tell. */
  remove(id: string, delivered: boolean | Error): void {
    const entry = this.#entry(id);
    if (!entry) return;
    this.#stored.delete(id);
    this.#unstored.delete(id);
    this.#claimed.delete(entry);
    this.#list = undefined;
    if (delivered instanceof Error) entry.reject?.(delivered);
    else entry.resolve?.(delivered);
    this.tellChart({ type: 'unqueued', ticket: id });
  }

  /** Catches up with records that were not heard one by one. */
  restore(data: ConversationData): void {
    for (const id of this.#stored.keys()) if (!data.queued.has(id)) this.remove(id, data.wasDelivered(id));
    for (const id of this.#unstored.keys()) if (data.runThatTook(id)) this.remove(id, true);
    for (const input of data.queued.values()) if (!this.#stored.has(input.id)) this.addStored(input, false);
  }

  /** What becomes of these messages will not be seen from here. */
  abandon(why: Error): void {
    for (const entry of this.#entries()) entry.reject?.(why);
  }

  #entry(id: string): Entry | undefined {
    return this.#stored.get(id) ?? this.#unstored.get(id);
  }

  #entries(): Entry[] {
    return [...this.#stored.values(), ...this.#unstored.values()];
  }

  #announce({ id, queue }: QueuedInput, wake: boolean): void {
    this.#list = undefined;
    this.tellChart({ type: 'queued', queue, ticket: id, wake });
  }
}
