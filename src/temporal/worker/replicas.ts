// The conversations that a worker has in memory. Each is read once, and from then on only what has been added.

import { ConversationDeleted } from '../../durable/errors.ts';
import type { Journal } from '../../durable/journal.ts';
import { LogChannel, type Question } from '../../durable/log-channel.ts';
import type { Author } from '../../durable/log-copy.ts';
import { readInto } from '../../durable/open-log.ts';
import { within } from '../../durable/patience.ts';
import { Polling } from '../../durable/poller.ts';
import type { ConversationData } from '../../kernel/handle/conversation-data.ts';
import type { LogRecord } from '../../kernel/handle/log-records.ts';
import { POLL_MS, sharedJournal, type Storage } from '../storage.ts';
import { Progress } from './progress.ts';

export interface ReplicaSetup extends Storage {
  storeTimeoutMs: number;
  report: (error: unknown) => void;
}

/** A task that is at work on a replica. */
export interface TaskListener {
  hear(record: LogRecord, author: Author): void;
  answer(question: Question): void;
  /** The conversation has been deleted, or can no longer be read. */
  lose(error: Error): void;
}

export class Replica {
  readonly journal: Journal;
  readonly data: ConversationData;
  readonly channel: LogChannel;
  readonly progress: Progress;
  readonly opened: Promise<void>;
  /** How many activities are using it. */
  users = 0;
  readonly #setup: ReplicaSetup;
  readonly #tasks = new Set<TaskListener>();
  #polling: Polling | undefined;
  readonly #subscribed: Promise<void>;
  readonly #unsubscribe: (() => Promise<void>)[] = [];

  constructor(setup: ReplicaSetup, id: string) {
    const journal = sharedJournal(setup.store, id, setup.storeTimeoutMs);
    const { copy } = journal;
    this.#setup = setup;
    this.journal = journal;
    this.data = journal.data;
    this.channel = new LogChannel(setup.channel, id, setup.report);
    this.progress = new Progress(journal.data);
    copy.onRecord = (record, _events, author) => {
      this.progress.hear(record, copy.seq + 1);
      for (const task of this.#tasks) task.hear(record, author);
    };
    journal.onProgress = (wrote) => {
      if (wrote) this.channel.announce(copy.seq);
    };
    journal.onEnd = (why) => {
      for (const task of this.#tasks) task.lose(why);
    };
    this.#subscribed = this.#subscribe();
    this.opened = this.#open();
  }

  /** Keeps the replica up to date, and gives `task` each new record. Gives a function that ends that. */
  follow(task: TaskListener): () => void {
    const { store, report } = this.#setup;
    this.#tasks.add(task);
    this.#polling ??= new Polling(store, this.journal, { interval: () => POLL_MS, report });
    return () => {
      this.#tasks.delete(task);
      if (this.#tasks.size > 0) return;
      this.#polling?.stop();
      this.#polling = undefined;
    };
  }

  async close(): Promise<void> {
    this.journal.end(new Error('This worker has let go of the conversation.'));
    await this.#subscribed.catch(() => {});
    await Promise.all(this.#unsubscribe.splice(0).map((unsubscribe) => unsubscribe()));
  }

  async #subscribe(): Promise<void> {
    const { journal, channel } = this;
    const stopUpdates = await channel.onUpdate((update) => {
      const isNews = update.type === 'written' && update.seq > journal.copy.seq;
      // A read that fails is made again by the poller, which also reports it.
      if (isNews && this.#tasks.size > 0) journal.refresh({ once: true }).catch(() => {});
    });
    this.#unsubscribe.push(stopUpdates);
    this.#unsubscribe.push(
      await channel.onQuestion((question) => this.#tasks.forEach((task) => task.answer(question))),
    );
  }

  async #open(): Promise<void> {
    const { journal } = this;
    const { store, storeTimeoutMs } = this.#setup;
    await this.#subscribed;
    if (!(await within(storeTimeoutMs, readInto(journal.copy, store)))) throw new ConversationDeleted(journal.copy.id);
  }
}

export class Replicas {
  readonly #setup: ReplicaSetup;
  readonly #size: number;
  /** The least recently used comes first. */
  readonly #cached = new Map<string, Replica>();

  constructor(setup: ReplicaSetup, size: number) {
    this.#setup = setup;
    this.#size = size;
  }

  /** Runs `task` on a replica that has all that was written before the call. If the store fails, Temporal tries again. */
  async use<T>(id: string, task: (replica: Replica) => T | Promise<T>): Promise<T> {
    const known = this.#cached.get(id);
    const replica = known ?? new Replica(this.#setup, id);
    this.#cached.delete(id);
    this.#cached.set(id, replica);
    replica.users++;
    try {
      try {
        await replica.opened;
        if (known) await replica.journal.refresh({ once: true });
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

  /** Also ends the requests of the tasks that were given up. */
  async close(): Promise<void> {
    const replicas = [...this.#cached.values()];
    this.#cached.clear();
    await Promise.all(replicas.map((replica) => replica.close()));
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
