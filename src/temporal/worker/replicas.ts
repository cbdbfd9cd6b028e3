// The conversations that a worker has in memory. Each is read once, and from then on only what has been added.

import type { LogRecord } from '../../durable/format.ts';
import { ConversationDeleted } from '../../durable/journal.ts';
import type { Ledger } from '../../durable/ledger.ts';
import { Poller } from '../../durable/poller.ts';
import { POLL_MS, SharedLog, type Storage } from '../shared-log.ts';
import { Progress } from './progress.ts';

/** A task that is at work on a replica. */
export interface Follower {
  hear(record: LogRecord): void;
  /** Another worker wants to know if this call's tool is still running. */
  answerRoll(call: number): void;
  /** The conversation has been deleted. */
  lose(error: Error): void;
}

export class Replica {
  readonly log: SharedLog;
  readonly ledger: Ledger;
  readonly progress: Progress;
  readonly opened: Promise<void>;
  /** How many activities are using it. */
  users = 0;
  readonly #report: (error: unknown) => void;
  readonly #followers = new Set<Follower>();
  #poller: Poller | undefined;
  readonly #unsubscribe: (() => Promise<void>)[] = [];

  constructor(storage: Storage, id: string, report: (error: unknown) => void) {
    this.#report = report;
    this.log = new SharedLog(storage, id, report);
    this.ledger = this.log.journal.ledger;
    this.progress = new Progress(this.ledger);
    this.log.journal.onRecord = (record, _events, seq) => {
      this.progress.hear(record, seq);
      for (const follower of this.#followers) follower.hear(record);
    };
    this.opened = this.#open();
  }

  /** Keeps the replica up to date, and gives `follower` each new record. Gives a function that ends that. */
  follow(follower: Follower): () => void {
    this.#followers.add(follower);
    this.#poller ??= new Poller(
      () => this.#pull(),
      () => POLL_MS,
      this.#report,
    );
    return () => {
      this.#followers.delete(follower);
      if (this.#followers.size > 0) return;
      void this.#poller?.stop();
      this.#poller = undefined;
    };
  }

  async close(): Promise<void> {
    await this.opened.catch(() => {});
    await Promise.all(this.#unsubscribe.map((unsubscribe) => unsubscribe()));
  }

  async #pull(): Promise<void> {
    try {
      await this.log.pull();
    } catch (error) {
      if (!(error instanceof ConversationDeleted)) throw error;
      for (const follower of this.#followers) follower.lose(error);
    }
  }

  async #open(): Promise<void> {
    // A read that fails is made again by the poller, which also reports it.
    this.#unsubscribe.push(await this.log.onWritten(() => this.#poller && void this.#pull().catch(() => {})));
    const answerRoll = (call: number): void => this.#followers.forEach((follower) => follower.answerRoll(call));
    this.#unsubscribe.push(await this.log.onRollCall(answerRoll));
    await this.log.journal.open();
  }
}

export class Replicas {
  readonly #storage: Storage;
  readonly #size: number;
  readonly #report: (error: unknown) => void;
  /** The least recently used comes first. */
  readonly #cached = new Map<string, Replica>();

  constructor(storage: Storage, size: number, report: (error: unknown) => void) {
    [this.#storage, this.#size, this.#report] = [storage, size, report];
  }

  /** Runs `task` on a replica that has all that was written before the call. */
  async use<T>(id: string, task: (replica: Replica) => T | Promise<T>): Promise<T> {
    const known = this.#cached.get(id);
    const replica = known ?? new Replica(this.#storage, id, this.#report);
    this.#cached.delete(id);
    this.#cached.set(id, replica);
    replica.users++;
    try {
      try {
        await replica.opened;
        if (known) await replica.log.pull();
      } catch (error) {
        if (this.#cached.get(id) === replica) this.#cached.delete(id);
        // The id may have been given to a new conversation.
        if (known && error instanceof ConversationDeleted) return await this.use(id, task);
        throw error;
      }
      return await task(replica);
    } finally {
      if (--replica.users === 0 && this.#cached.get(id) !== replica) await replica.close();
      await this.#trim(this.#size);
    }
  }

  close(): Promise<void> {
    return this.#trim(0);
  }

  async #trim(size: number): Promise<void> {
    for (const [id, replica] of this.#cached) {
      if (this.#cached.size <= size) return;
      if (replica.users > 0) continue;
      this.#cached.delete(id);
      await replica.close();
    }
  }
}
