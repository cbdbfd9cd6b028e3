// One process's end of a conversation's log. Writes go one after another, and each names the entry that it follows.
// So it is stored only if this process has seen everything before it, and at most once however often it is sent.
// After a refusal or a failure the journal reads on, asks whether the write still makes sense, and sends it again.

import { ConversationError, WriteInDoubt } from '../kernel/handle/errors.ts';
import type { LogRecord } from '../kernel/handle/log-records.ts';
import type { Log, Write } from '../kernel/handle/parts.ts';
import { ConversationDeleted, LeaseLost } from './errors.ts';
import { encode } from './format.ts';
import { summaryAfter } from './listing.ts';
import { claimsRun, type Author, type LogCopy } from './log-copy.ts';
import { NoAnswer, unavailableMessage } from './patience.ts';
import { StoreHealth } from './store-health.ts';
import type { Append, ConversationStore } from './store.ts';
import { drop, WriteQueue, type JournalWrite, type Waiting } from './write-queue.ts';

export interface JournalOptions {
  leaseMs: number;
  storeTimeoutMs: number;
  /** All processes with this copy's `owner` hold the lease together, and fence one another by what they decide on. */
  sharesLease?: boolean;
}

/** The writes that share one trip to the store. */
interface Attempt {
  readonly writes: { write: Waiting; records: readonly LogRecord[] }[];
  readonly append: Append;
  readonly sentAt: number;
  /** The store has answered it with an error, and a read has not found it since. */
  state: 'sent' | 'failed' | 'absent';
}

/** A refusal is blind if the next read shows no entry that explains it. A store that keeps giving them is broken. */
const MAX_BLIND_REFUSALS = 8;

export class Journal implements Log {
  readonly copy: LogCopy;
  readonly health: StoreHealth;
  readonly isShared = true;
  /** Called after each read, and after each write of this process. */
  onProgress: (wrote: boolean) => void = () => {};
  /** Awaited between a read and taking its entries in. */
  beforeEntries: (() => Promise<void>) | undefined;
  /** Awaited before a run's records are sent. It must not reject. */
  beforeRunWrite: (() => Promise<void> | undefined) | undefined;
  /** Why nothing more can be read or written: the log is deleted, damaged or newer, or the journal is closed. */
  endedBy: Error | undefined;
  onEnd: (why: Error) => void = () => {};
  /** While set, the first write that is given up ends the journal, so that closing waits only once. */
  isClosing = false;

  readonly #store: ConversationStore;
  readonly #options: JournalOptions;
  readonly #queue = new WriteQueue();
  #isWorking = false;
  /** By their text: the entries that may be in the log, though the store never said so. */
  readonly #unconfirmed = new Map<string, Attempt>();
  #mustRead = false;
  #readsBegun = 0;
  #readsDone = 0;
  #blindRefusals = 0;

  constructor(store: ConversationStore, copy: LogCopy, options: JournalOptions) {
    this.#store = store;
    this.copy = copy;
    this.#options = options;
    this.health = new StoreHealth(options.storeTimeoutMs);
  }

  get data(): LogCopy['data'] {
    return this.copy.data;
  }

  get isRunHeld(): boolean {
    return this.copy.isRunHeld;
  }

  get busySince(): number | undefined {
    return this.copy.busySince;
  }

  get storeTimeoutMs(): number {
    return this.#options.storeTimeoutMs;
  }

  /** The share of the lease that has gone by since it was last renewed from here. Infinity if it is not held. */
  get leaseUsed(): number {
    return (Date.now() - (this.copy.heldSince ?? -Infinity)) / this.#options.leaseMs;
  }

  get isLeaseFresh(): boolean {
    return this.leaseUsed < 0.5;
  }

  /** Resolves once the records are durable, or with false if there were none to store. */
  write(write: JournalWrite): Promise<boolean> {
    const stored = this.writeLater(write);
    if (!this.#isWorking) void this.#work();
    return stored;
  }

  /** The same, but the records wait for the next write and share its trip to the store. */
  writeLater(write: JournalWrite): Promise<boolean> {
    if (this.endedBy) return Promise.reject(this.endedBy);
    return this.#queue.add(write, this.#readsBegun);
  }

  /** Reads all that was written before the call. Callers that come together share a read. */
  refresh({ once = false } = {}): Promise<unknown> {
    return this.write({ records: () => undefined, once });
  }

  /** Resolves when the writes so far are over, or the store has been given up on. Never rejects. */
  async flush(): Promise<void> {
    if (this.#queue.all.length > 0) await this.write({ records: [] }).catch(() => {});
  }

  end(why: Error): void {
    if (this.endedBy) return;
    this.endedBy = why;
    this.#queue.dropAll(why);
    this.onEnd(why);
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    // What is written in one go is stored in one go.
    await Promise.resolve();
    for (let next = this.#queue.next(); next; next = this.#queue.next()) {
      try {
        if (next.after) await next.after;
        else if (this.#mustRead) await this.#read();
        else {
          const ready = next.run && this.beforeRunWrite?.();
          if (ready) await ready;
          await this.#send(this.#nextWrites());
        }
      } catch (error) {
        await this.#recover(error);
      }
    }
    this.health.noteNothingWaits();
    this.#isWorking = false;
  }

  /** The writes for the next trip. One that decides on the data comes first, since any before it could change that. */
  #nextWrites(): Attempt['writes'] {
    const writes: Attempt['writes'] = [];
    for (const write of this.#queue.all) {
      if (write.isOver) continue;
      if (writes.length > 0 && (write.after || typeof write.records === 'function')) break;
      const records = typeof write.records === 'function' ? this.#decide(write, write.records) : write.records;
      if (!records) break;
      writes.push({ write, records });
    }
    return writes;
  }

  /**
   * Asks a write for its records. If they rest on old data, the store refuses them. Nothing would catch an answer of
   * "none", or a throw, so those count only after a read that began after the write was asked for.
   */
  #decide(write: Waiting, decide: Exclude<Write['records'], readonly unknown[]>): readonly LogRecord[] | undefined {
    const isCurrent = write.lease === 'release' || write.lease === 'keep' || this.#readsDone > write.readsBefore;
    try {
      const records = decide(this.data);
      if (records) return records;
      if (isCurrent) write.resolve(false);
    } catch (error) {
      if (isCurrent) write.reject(error);
    }
    write.isOver = isCurrent;
    this.#mustRead ||= !isCurrent;
    return undefined;
  }

  async #send(wanted: Attempt['writes']): Promise<void> {
    const { copy } = this;
    const claims = this.#options.sharesLease === true || wanted[0]?.records.some(claimsRun) === true;
    const mayDrive = !copy.hasRival && (copy.hasClaim || claims);
    for (const { write } of wanted) if (write.lease === 'need' && !mayDrive) drop(write, new LeaseLost(copy.id));
    const writes = wanted.filter(({ write }) => !write.isOver);
    const append = this.#appendFor(writes, mayDrive);
    const attempt: Attempt = { writes, append, sentAt: Date.now(), state: 'sent' };
    if (append.data === undefined && !append.lease) return this.#finish(attempt);

    // From here on another process may have it.
    if (append.lease?.ms === 0) copy.heldSince = undefined;
    const stored = await this.#append(attempt);
    this.health.noteWriteAnswered();
    if (!stored) return this.#noteRefusal(writes);

    this.#blindRefusals = 0;
    this.#unconfirmed.clear();
    if (append.after === undefined) {
      // Its place in the log is known only by reading.
      this.#unconfirmed.set(append.data as string, attempt);
      this.#mustRead = true;
      return;
    }
    copy.takeLease(append.lease, attempt.sentAt);
    this.#takeOwn(attempt);
    this.onProgress(append.data !== undefined);
  }

  #appendFor(writes: Attempt['writes'], mayDrive: boolean): Append {
    const { copy } = this;
    const records = writes.flatMap((each) => each.records);
    const wish = writes.findLast(({ write }) => write.lease)?.write.lease;
    const isHeld = copy.heldSince !== undefined;
    const append: Append = { logId: copy.logId, after: copy.seq };
    if (wish && (mayDrive || (isHeld && wish === 'release'))) {
      const isOver = wish === 'release' || records.some(({ type }) => type === 'run_end');
      append.lease = { owner: copy.owner, ms: isOver ? 0 : this.#options.leaseMs, take: !isHeld };
      if (this.#options.sharesLease) append.lease.outlivesProcess = true;
    }
    if (records.length === 0) return append;
    const checkpoint = records[0]?.type === 'reset' ? copy.checkpoint() : undefined;
    append.data = encode(
      checkpoint ? records.with(0, checkpoint) : records,
      copy.format,
      Date.now() + copy.storeLeadMs,
    );
    const canGoAnywhere = !append.lease && writes.every((each) => each.write.anywhere || each.records.length === 0);
    if (canGoAnywhere && writes[0]?.write.wasRefused && this.#unconfirmed.size === 0)
      return { ...append, after: undefined };
    if (checkpoint) append.checkpoint = true;
    return { ...append, summary: summaryAfter(copy.data, records) };
  }

  /** A connection can drop after the store has committed, so a failure is checked against the log. */
  async #append(attempt: Attempt): Promise<boolean> {
    const { append } = attempt;
    try {
      return await this.health.ask(() => this.#store.append(this.copy.id, append), this.#queue.awaited);
    } catch (error) {
      if (append.data !== undefined) this.#unconfirmed.set(append.data, attempt);
      if (error instanceof NoAnswer) throw error;
      attempt.state = 'failed';
      await this.#read().catch(() => {});
      throw error;
    }
  }

  #noteRefusal(writes: Attempt['writes']): void {
    this.#mustRead = true;
    for (const { write } of writes) write.wasRefused = true;
    if (++this.#blindRefusals <= MAX_BLIND_REFUSALS) return;
    this.#blindRefusals = 0;
    const error = new Error(`The store keeps refusing writes to conversation "${this.copy.id}".`);
    for (const { write } of writes) this.#giveUp(write, error);
  }

  #takeOwn(attempt: Attempt): void {
    const authorOf = ({ isOver, run }: Waiting): Author => (isOver ? 'other' : (run ?? 'handle'));
    if (attempt.append.data !== undefined)
      this.copy.takeOwn(
        attempt.writes.map(({ write, records }) => ({ records, author: authorOf(write) })),
        attempt.append,
      );
    this.#finish(attempt);
  }

  #finish({ writes }: Attempt): void {
    for (const { write } of writes) {
      write.isOver = true;
      write.resolve(true);
    }
  }

  async #read(): Promise<void> {
    const { copy } = this;
    const number = ++this.#readsBegun;
    const sentAt = Date.now();
    const log = await this.health.ask(() => this.#store.read(copy.id, copy.seq), this.#queue.awaited);
    if (log?.entries.length && this.beforeEntries) await this.beforeEntries();
    if (this.endedBy) return;
    this.#mustRead = false;
    this.#readsDone = number;
    let hasFoundOwn = false;
    try {
      copy.takeHead(log, sentAt);
      for (const entry of log?.entries ?? []) {
        const own = this.#unconfirmed.size > 0 ? this.#unconfirmed.get(entry.data) : undefined;
        this.#blindRefusals = 0;
        hasFoundOwn ||= own !== undefined;
        if (own) this.#confirm(own);
        else copy.takeForeign(entry);
      }
    } catch (error) {
      return this.end(error as ConversationDeleted);
    }
    for (const [text, attempt] of this.#unconfirmed) {
      if (attempt.state === 'failed') attempt.state = 'absent';
      // Another entry has taken its place, so it can never arrive.
      if ((attempt.append.after ?? Infinity) < copy.seq) this.#unconfirmed.delete(text);
    }
    this.onProgress(hasFoundOwn);
  }

  #confirm(attempt: Attempt): void {
    this.#unconfirmed.clear();
    this.health.noteWriteAnswered();
    this.copy.confirmLease(attempt.append.lease, attempt.sentAt);
    this.#takeOwn(attempt);
  }

  async #recover(cause: unknown): Promise<void> {
    // Whatever else needs a read asks for one again.
    this.#mustRead = this.#unconfirmed.size > 0;
    this.#blindRefusals = 0;
    // A timer can fire a moment early.
    const now = Date.now() + 2;
    for (const write of this.#queue.all) {
      if (write.isOver || write.isOverdue) continue;
      if (write.once) drop(write, cause);
      else if (now >= this.health.deadlineOf(write)) this.#giveUp(write, this.#unavailable(write, cause));
    }
    if (this.#queue.next()) await this.health.pause(this.#queue.awaited !== undefined);
  }

  #unavailable(write: Waiting, cause: unknown): Error {
    const mayBeStored = [...this.#unconfirmed.values()].some(
      ({ state, writes }) => state !== 'absent' && writes.some((each) => each.write === write),
    );
    const message = unavailableMessage(this.copy.id, this.#options.storeTimeoutMs, cause);
    return new (mayBeStored ? WriteInDoubt : ConversationError)('store_unavailable', message, { cause });
  }

  #giveUp(write: Waiting, error: Error): void {
    write.reject(error);
    if (this.isClosing) return this.end(error);
    if (write.untilStored && error instanceof ConversationError) {
      write.isOverdue = true;
      return;
    }
    write.isOver = true;
    if (write.lease !== 'need' || !write.run) return;
    // What the run wrote next would follow a gap.
    this.copy.hasClaim = false;
    for (const later of this.#queue.all) if (later.run === write.run) drop(later, error);
  }
}
