// One process's copy of a stored log: how far it has read, what that adds up to, and who has the lease.

import { describe } from '../kernel/errors.ts';
import { ConversationData } from '../kernel/handle/conversation-data.ts';
import type { LogRecord } from '../kernel/handle/log-records.ts';
import { carriedPastReset, copyCarried } from '../kernel/records/carried.ts';
import type { AgentEvent } from '../kernel/records/events.ts';
import type { Run } from '../kernel/run/run.ts';
import { ConversationDeleted } from './errors.ts';
import { damaged, decode, FORMAT, withMessage } from './format.ts';
import type { Append, StoredEntry, StoredLog } from './store.ts';

/** Who wrote a record: a run of this process, this handle itself, or another process. */
export type Author = Run | 'handle' | 'other';

export type RecordListener = (record: LogRecord, events: AgentEvent[], author: Author) => void;

/** Whoever wrote the latest of these drives the run. */
export const claimsRun = ({ type }: LogRecord): boolean => type === 'run_start' || type === 'run_resume';

const MOVES_WAIT = new Set<LogRecord['type']>([
  'approval_request',
  'approval_decision',
  'call_response',
  'call_abort',
  'abort',
  'tool_start',
  'tool_result',
]);

/** A checkpoint up to this size is always worth writing again. */
const SMALL_CHECKPOINT_CHARS = 16_000;

export class LogCopy {
  readonly id: string;
  readonly data = new ConversationData();
  /** This process's name on a lease. */
  readonly owner: string;
  /** Hears each record once it is in `data`. The records of a run here come with no events: the run has its own. */
  onRecord: RecordListener | undefined;
  /** Called before each entry of another process is taken in. */
  beforeEntry: (() => void) | undefined;
  logId = '';
  /** The number of the last entry that is wholly in `data`. */
  seq = 0;
  /** The number of the entry that started the latest reply. */
  replyAt = 0;
  /** The number of the latest entry that could have begun or ended a wait for a person. */
  movedAt = 0;
  /** That of the log's newest format so far. */
  format = 1;
  /** The latest claim on the open run is this process's, and all that the run has written since is in the log. */
  hasClaim = false;
  /** When the lease was last renewed from here, while this process holds it. */
  heldSince: number | undefined;
  /** When another process's lease runs out, by this process's clock. */
  rivalUntil = 0;
  /** When the open run, or the input that wakes the next, began, by this process's clock. Undefined if it began with a write from here. */
  busySince: number | undefined;
  /** The same for the oldest waking input, which may have come during a run. */
  #wakingSince: number | undefined;
  /** How far the store's clock is ahead of this process's. Entries are dated by the store's. */
  storeLeadMs = 0;
  #isLeaseOurs = false;
  #checkpointChars = 0;
  #charsSinceCheckpoint = 0;

  constructor(id: string, owner: string) {
    this.id = id;
    this.owner = owner;
  }

  get hasRival(): boolean {
    return this.rivalUntil > Date.now();
  }

  get isRunHeld(): boolean {
    return this.hasRival || this.#isLeaseOurs;
  }

  /** Takes in what a read says of the log as a whole. */
  takeHead(head: Omit<StoredLog, 'entries'> | undefined, sentAt: number): void {
    if (head?.logId !== this.logId) throw new ConversationDeleted(this.id);
    const { lease, now } = head;
    // The store read its clock at some moment since `sentAt`. So a slow read does not spoil what a quick one has shown.
    if (now !== undefined) this.storeLeadMs = Math.min(Math.max(this.storeLeadMs, now - Date.now()), now - sentAt);
    this.#isLeaseOurs = lease?.owner === this.owner;
    this.rivalUntil = lease && !this.#isLeaseOurs ? Date.now() + lease.expiresInMs : 0;
    if (!this.#isLeaseOurs) this.heldSince = undefined;
  }

  /** Notes the lease of a write that was stored. */
  takeLease(lease: Append['lease'], sentAt: number): void {
    if (!lease) return;
    this.#isLeaseOurs = lease.ms > 0;
    this.heldSince = lease.ms > 0 ? sentAt : undefined;
  }

  /** The same for a write that a read has found in the log, since when the lease may have changed hands. */
  confirmLease(lease: Append['lease'], sentAt: number): void {
    if (this.#isLeaseOurs) this.takeLease(lease, sentAt);
  }

  /**
   * The form of a reset that opening can start from. It repeats all guards and notes, so once those are many it is
   * undefined until as much else has been written. Otherwise the log would grow by the square of its resets.
   */
  checkpoint(): LogRecord | undefined {
    if (this.#checkpointChars > Math.max(SMALL_CHECKPOINT_CHARS, this.#charsSinceCheckpoint)) return undefined;
    const { context, carried, notes, usage } = this.data;
    return { type: 'reset', kept: { context, carried: carriedPastReset(copyCarried(carried)), notes, usage } };
  }

  #countEntry(chars: number, isCheckpoint: boolean): void {
    if (isCheckpoint) this.#checkpointChars = chars;
    this.#charsSinceCheckpoint = isCheckpoint ? 0 : this.#charsSinceCheckpoint + chars;
  }

  takeForeign(entry: StoredEntry): void {
    const { format, at, records } = decode(this.id, entry);
    // The first one that is read may be a checkpoint.
    this.seq = entry.seq - 1;
    this.beforeEntry?.();
    for (const record of records) {
      try {
        this.#apply(withMessage(record, this.data.queued), 'other', at - this.storeLeadMs);
      } catch (cause) {
        throw damaged(this.id, entry.seq, describe(cause), cause);
      }
    }
    this.#countEntry(entry.data.length, records[0]?.type === 'reset' && records[0].kept !== undefined);
    this.format = Math.max(this.format, format);
    this.seq = entry.seq;
  }

  /** Takes in an entry of this process, from the very objects that it was made of. */
  takeOwn(
    writes: readonly { records: readonly LogRecord[]; author: Author }[],
    { data = '', checkpoint = false }: Append,
  ): void {
    for (const { records, author } of writes) for (const record of records) this.#apply(record, author);
    this.#countEntry(data.length, checkpoint);
    this.format = FORMAT;
    this.seq++;
  }

  #apply(record: LogRecord, author: Author, writtenAt?: number): void {
    const hadWakingInput = this.data.waking.size > 0;
    const wasIdle = !this.data.run && !hadWakingInput;
    const events: AgentEvent[] = [];
    const emit = this.onRecord && typeof author === 'string' ? (event: AgentEvent) => events.push(event) : undefined;
    if (!this.data.apply(record, emit)) return;
    if (!hadWakingInput) this.#wakingSince = writtenAt;
    if (wasIdle) this.busySince = writtenAt;
    if (record.type === 'run_end') this.busySince = this.#wakingSince;
    if (record.type === 'reply_start') this.replyAt = this.seq + 1;
    if (MOVES_WAIT.has(record.type)) this.movedAt = this.seq + 1;
    if (claimsRun(record)) this.hasClaim = author !== 'other';
    if (record.type === 'run_end') this.hasClaim = false;
    this.onRecord?.(record, events, author);
  }
}
