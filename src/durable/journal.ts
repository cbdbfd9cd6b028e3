// One process's end of a conversation's log. Every write names the entry that it follows, so it is only stored if this
// process has seen everything before it. After a refusal it reads on, asks whether the write still makes sense, and
// tries again.

import type { AgentEvent } from '../kernel/records/events.ts';
import { randomId, type Json } from '../kernel/json.ts';
import type { AgentMessage } from '../kernel/messages/messages.ts';
import { decode, encode, FORMAT, type LogRecord } from './format.ts';
import { Ledger } from './ledger.ts';
import type { Append, ConversationStore, StoredLog } from './store.ts';

export interface Write {
  records: LogRecord[];
  /** `need` fails unless this process drives the run. `keep` takes or renews the lease if it can. */
  lease?: 'need' | 'keep' | 'release';
  /** Asked with the ledger up to date. False drops the write. */
  onlyIf?: () => boolean;
  /** The records are right after any entry, so they need not win a race with a busy writer. */
  anywhere?: boolean;
}

interface Queued extends Write {
  resolve(stored: boolean): void;
  reject(error: unknown): void;
}

export class ConversationDeleted extends Error {
  override readonly name = 'ConversationDeleted';

  constructor(id: string) {
    super(`Conversation "${id}" has been deleted.`);
  }
}

export class LeaseLost extends Error {
  constructor(id: string) {
    super(`this process lost its lease on conversation "${id}", and another has taken the run over.`);
  }
}

/** Whoever wrote the latest of these drives the run. */
const claimsRun = ({ type }: LogRecord): boolean => type === 'run_start' || type === 'run_resume';

export class Journal {
  readonly id: string;
  readonly ledger = new Ledger();
  /** Hears each record of another process once it is in the ledger, with the events that it stands for. */
  onForeign: ((record: LogRecord, events: AgentEvent[]) => void) | undefined;
  /** Hears every record, this process's too, with the number of its entry. */
  onRecord: ((record: LogRecord, events: AgentEvent[], seq: number) => void) | undefined;
  /** When the lease was last renewed from here, while this process holds it. */
  heldSince: number | undefined;
  /** When another process's lease runs out, by this process's clock. */
  rivalUntil = 0;
  /** Why the log can never be read again: it is deleted, damaged or newer. */
  unreadable: Error | undefined;

  readonly #store: ConversationStore;
  readonly #leaseMs: number;
  readonly #owner: string;
  readonly #sharesLease: boolean;
  #drives = false;
  #logId = '';
  #seq = 0;
  #queue: Queued[] = [];
  #busy: Promise<unknown> = Promise.resolve();

  /** Processes that name the same `sharedOwner` hold the lease together, and must fence one another with `onlyIf`. */
  constructor(store: ConversationStore, id: string, leaseMs: number, sharedOwner?: string) {
    [this.#store, this.id, this.#leaseMs] = [store, id, leaseMs];
    [this.#owner, this.#sharesLease] = [sharedOwner ?? randomId(), sharedOwner !== undefined];
  }

  /** Reads the log, and starts one with `first` if there is none. */
  async open(first?: { context?: Json; messages: AgentMessage[] }): Promise<void> {
    let log = await this.#store.read(this.id, 0);
    if (!log && first) {
      await this.#store.create(this.id, randomId(), encode([{ type: 'conversation', format: FORMAT, ...first }]));
      log = await this.#store.read(this.id, 0);
    }
    this.#logId = log?.logId ?? '';
    this.#take(log);
  }

  /** The number of the latest entry in the ledger. */
  get seq(): number {
    return this.#seq;
  }

  get hasRival(): boolean {
    return this.rivalUntil > Date.now();
  }

  /** Reads what other processes have written. */
  pull(): Promise<void> {
    return this.#inTurn(() => this.#pull());
  }

  /** Resolves once the records are durable, or with false if `onlyIf` dropped them. */
  write(write: Write): Promise<boolean> {
    const stored = this.writeLater(write);
    void this.flush();
    return stored;
  }

  /** The same, but the records wait for the next write and share its trip to the store. */
  writeLater(write: Write): Promise<boolean> {
    return new Promise((resolve, reject) => this.#queue.push({ ...write, resolve, reject }));
  }

  /** Never rejects: each write hears of its own failure. */
  flush(): Promise<void> {
    return this.#inTurn(async () => {
      while (this.#queue.length > 0) {
        // A condition can depend on the writes before it, so it starts a batch of its own.
        const end = this.#queue.findIndex((write, index) => index > 0 && write.onlyIf);
        const batch = this.#queue.splice(0, end < 0 ? Infinity : end);
        await this.#append(batch).catch((error: unknown) => {
          for (const write of batch) write.reject(error);
          // What the run wrote next would follow a gap.
          if (batch.some(({ lease }) => lease === 'need')) this.#drives = false;
        });
      }
    });
  }

  #inTurn(task: () => Promise<void>): Promise<void> {
    const done = this.#busy.then(task);
    this.#busy = done.catch(() => {});
    return done;
  }

  async #append(batch: Queued[]): Promise<void> {
    for (let refusals = 0, lost = false; ; refusals++, lost = true) {
      if (batch[0]?.onlyIf?.() === false) batch.shift()?.resolve(false);
      const claims = this.#sharesLease || batch[0]?.records.some(claimsRun) === true;
      const drives = !this.hasRival && (this.#drives || claims);
      for (const write of batch.splice(0))
        if (write.lease === 'need' && !drives) write.reject(new LeaseLost(this.id));
        else batch.push(write);

      const records = batch.flatMap((write) => write.records);
      const lease = this.#leaseFor(batch, drives);
      const data = records.length > 0 ? encode(records) : undefined;
      if (lost && data && !lease && batch.every(({ anywhere }) => anywhere)) {
        if (!(await this.#send({ logId: this.#logId, data }))) throw new ConversationDeleted(this.id);
        // Its place is only known by reading, and so it is heard like another process's.
        await this.#pull().catch(() => {});
        for (const write of batch) write.resolve(true);
        return;
      }
      const sentAt = Date.now();
      // From here on another process may have it.
      if (lease?.ms === 0) this.heldSince = undefined;
      if ((!lease && !data) || (await this.#send({ logId: this.#logId, after: this.#seq, lease, data }))) {
        if (lease?.ms) this.heldSince = sentAt;
        if (data) this.#seq++;
        for (const record of records) this.#apply(record, this.#seq);
        this.#drives = this.ledger.run !== undefined && (this.#drives || records.some(claimsRun));
        for (const write of batch) write.resolve(true);
        return;
      }
      const seq = this.#seq;
      await this.#pull();
      if (this.#seq > seq) refusals = 0;
      if (refusals > 8) throw new Error(`The store keeps refusing writes to conversation "${this.id}".`);
    }
  }

  #leaseFor(batch: Queued[], drives: boolean): Append['lease'] {
    const wish = batch.findLast(({ lease }) => lease)?.lease;
    const held = this.heldSince !== undefined;
    if (!wish || !(drives || (held && wish === 'release'))) return undefined;
    const isOver = wish === 'release' || batch.some(({ records }) => records.at(-1)?.type === 'run_end');
    return { owner: this.#owner, ms: isOver ? 0 : this.#leaseMs, take: !held };
  }

  /** A connection can drop after the store has committed, so a failure is checked against the log. */
  async #send(append: Append): Promise<boolean> {
    if (this.unreadable) throw this.unreadable;
    try {
      return await this.#store.append(this.id, append);
    } catch (error) {
      const log = append.data && (await this.#store.read(this.id, this.#seq).catch(() => {}));
      if (log && log.entries.some(({ data }) => data === append.data)) return true;
      throw error;
    }
  }

  async #pull(): Promise<void> {
    if (this.unreadable) throw this.unreadable;
    const log = await this.#store.read(this.id, this.#seq);
    try {
      this.#take(log);
    } catch (error) {
      this.unreadable = error as Error;
      throw error;
    }
  }

  #take(log: StoredLog | undefined): void {
    if (log?.logId !== this.#logId) throw new ConversationDeleted(this.id);
    const isOurs = log.lease?.owner === this.#owner;
    this.rivalUntil = log.lease && !isOurs ? Date.now() + log.lease.expiresInMs : 0;
    if (!isOurs) this.heldSince = undefined;
    for (const entry of log.entries) {
      for (const record of decode(this.id, entry).records) {
        if (claimsRun(record)) this.#drives = false;
        this.#apply(record, entry.seq, this.onForeign);
      }
      this.#seq = entry.seq;
    }
  }

  #apply(record: LogRecord, seq: number, listener?: Journal['onForeign']): void {
    // An abort or a stop can arrive after the run that it was meant for.
    const meantFor = (record.type === 'abort' || record.type === 'stop') && record.runId;
    if (meantFor && meantFor !== this.ledger.run?.runId) return;
    const events: AgentEvent[] = [];
    this.ledger.apply(record, (listener ?? this.onRecord) && ((event) => void events.push(event)));
    listener?.(record, events);
    this.onRecord?.(record, events, seq);
  }
}
