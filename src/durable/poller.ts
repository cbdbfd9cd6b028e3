// Looks for what other processes have written. All the open conversations of a store share one timer and, if the store
// has `heads`, one query.

import { ConversationError } from '../kernel/handle/errors.ts';
import type { Journal } from './journal.ts';
import { unavailableMessage, within } from './patience.ts';
import type { ConversationStore, LogHead } from './store.ts';

export interface PollOptions {
  /** How long until the next look. It is asked each time. */
  interval(): number;
  /** Called at each round, whether or not the store answers. */
  onTick?(): void;
  report(error: unknown): void;
}

const pollers = new WeakMap<ConversationStore, StorePoller>();

/** Keeps one journal up to date. It keeps the process alive only while somebody waits for the next round. */
export class Polling {
  readonly journal: Journal;
  readonly options: PollOptions;
  dueAt: number;
  readonly #poller: StorePoller;
  #isLooking = false;
  /** When the first look began that the store has failed since it last answered, and whether that has been reported. */
  #outage: { since: number; isReported: boolean } | undefined;
  #isStopped = false;
  #waiters: (() => void)[] = [];

  constructor(store: ConversationStore, journal: Journal, options: PollOptions) {
    this.journal = journal;
    this.options = options;
    this.dueAt = Date.now() + options.interval();
    this.#poller = pollers.get(store) ?? new StorePoller(store);
    pollers.set(store, this.#poller);
    this.#poller.add(this);
  }

  /** Resolves after the next round. */
  next(): Promise<void> {
    if (this.#isStopped) return Promise.resolve();
    this.#poller.keepAlive();
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  stop(): void {
    this.#isStopped = true;
    this.#poller.remove(this);
    this.#wake();
  }

  /** `heads` is the shared query's answer, by id. Without it, the journal reads for itself. */
  async look(heads: Promise<Map<string, LogHead>> | undefined): Promise<void> {
    this.dueAt = Date.now() + this.options.interval();
    if (!this.#isLooking) {
      this.#isLooking = true;
      await this.#read(heads);
      this.#isLooking = false;
    }
    if (!this.#isStopped) this.options.onTick?.();
    this.#wake();
  }

  async #read(heads: Promise<Map<string, LogHead>> | undefined): Promise<void> {
    const { journal } = this;
    const { copy } = journal;
    const beganAt = Date.now();
    try {
      const head = (await heads)?.get(copy.id);
      if (this.#isStopped) return;
      const isUnchanged = head?.logId === copy.logId && head.seq === copy.seq && !journal.health.isFailing;
      const rival = head?.lease && head.lease.owner !== copy.owner ? head.lease : undefined;
      if (!isUnchanged || (copy.hasRival && !rival) || (rival && !copy.hasRival && rival.expiresInMs > 0))
        await journal.refresh({ once: true });
      else if (rival && copy.hasRival) copy.rivalUntil = Date.now() + rival.expiresInMs;
      this.#outage = undefined;
    } catch (error) {
      this.#noteFailure(error, beganAt);
    }
  }

  /** An outage is reported once, when it has lasted as long as a write is tried. A shorter one costs only time. */
  #noteFailure(cause: unknown, beganAt: number): void {
    const { copy, endedBy, storeTimeoutMs } = this.journal;
    const outage = (this.#outage ??= { since: beganAt, isReported: false });
    if (endedBy || outage.isReported || Date.now() - outage.since < storeTimeoutMs) return;
    outage.isReported = true;
    const message = unavailableMessage(copy.id, storeTimeoutMs, cause);
    this.options.report(new ConversationError('store_unavailable', message, { cause }));
  }

  #wake(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }
}

class StorePoller {
  readonly #store: ConversationStore;
  readonly #members = new Set<Polling>();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #nextAt = Infinity;
  #heads: Promise<Map<string, LogHead>> | undefined;

  constructor(store: ConversationStore) {
    this.#store = store;
  }

  add(member: Polling): void {
    this.#members.add(member);
    if (member.dueAt < this.#nextAt) this.#schedule(member.dueAt);
  }

  remove(member: Polling): void {
    this.#members.delete(member);
    if (this.#members.size === 0) this.#schedule(Infinity);
  }

  keepAlive(): void {
    this.#timer?.ref?.();
  }

  #schedule(at: number): void {
    const wasKeptAlive = at !== Infinity && this.#timer?.hasRef?.() === true;
    clearTimeout(this.#timer);
    this.#nextAt = at;
    this.#timer = at === Infinity ? undefined : setTimeout(() => this.#round(), Math.max(0, at - Date.now()));
    if (!wasKeptAlive) this.#timer?.unref?.();
  }

  #round(): void {
    this.#timer = undefined;
    const members = [...this.#members];
    const heads = this.#store.heads ? (this.#heads ??= this.#readHeads(members)) : undefined;
    // Each that waits for it hears of a failure, but all may still be busy with the round before.
    heads?.catch(() => {});
    // One that is nearly due goes along now, so that the rounds fall together.
    const isDue = ({ dueAt, options }: Polling): boolean => dueAt - Date.now() <= options.interval() / 4;
    for (const member of members) if (heads || isDue(member)) void member.look(heads);
    this.#schedule(members.reduce((first, { dueAt }) => Math.min(first, dueAt), Infinity));
  }

  async #readHeads(members: readonly Polling[]): Promise<Map<string, LogHead>> {
    const ids = [...new Set(members.map(({ journal }) => journal.copy.id))];
    const ms = members.reduce((least, { journal }) => Math.min(least, journal.storeTimeoutMs), Infinity);
    const ask = async (): Promise<LogHead[]> => (await this.#store.heads?.(ids)) ?? [];
    try {
      return new Map((await within(ms, ask())).map((head) => [head.id, head]));
    } finally {
      this.#heads = undefined;
    }
  }
}
