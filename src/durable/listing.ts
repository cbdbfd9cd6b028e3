// The index behind `store.list`: what each write says of its conversation, and how a store turns that into a status.

import { describe } from '../kernel/errors.ts';
import { ConversationData } from '../kernel/handle/conversation-data.ts';
import { isRunRecord, type LogRecord } from '../kernel/handle/log-records.ts';
import { checkKeys } from '../kernel/options/settings.ts';
import { waitsForPerson } from '../kernel/records/interventions.ts';
import { apply } from '../kernel/records/apply.ts';
import { nothingCarried } from '../kernel/records/carried.ts';
import { pendingApprovals, type ApprovalData, type RunData } from '../kernel/records/run-data.ts';
import { decode } from './format.ts';
import type { ConversationInfo, ConversationStatus, ConversationStore, ListOptions, LogSummary } from './store.ts';

const MAX_TITLE_LENGTH = 1_000;

/** The summary that a conversation will have once `records` are stored. */
export function summaryAfter(data: ConversationData, records: readonly LogRecord[]): LogSummary {
  let isOpen = data.run !== undefined;
  let isAborted = data.asked.abort;
  let title = data.noteOf('title');
  let waiting = data.pendingApprovals.size;
  const ofTools = new Set(data.approvalsOfTools);
  for (const record of records) {
    if (record.type === 'conversation') title = record.notes?.title;
    if (record.type === 'app_note' && record.key === 'title') title = record.value;
    if (record.type === 'abort') isAborted = true;
    if (record.type === 'approval_request') {
      waiting++;
      if (record.request.fromTool) ofTools.add(record.request.approvalId);
    }
    if (record.type === 'approval_decision') {
      waiting--;
      ofTools.delete(record.approvalId);
    }
    if (record.type === 'run_start' || record.type === 'run_end') {
      isOpen = record.type === 'run_start';
      isAborted = false;
      waiting = 0;
    }
  }
  let status: LogSummary['status'] = isOpen ? 'running' : 'idle';
  if (isOpen && !isAborted && waiting > 0) status = ofTools.size > 0 ? 'tool-waiting' : 'waiting';
  if (isOpen && !isAborted && data.run && dependsOnCalls(data, records))
    status = statusByCalls(batchAfter(data.run, records));
  return typeof title === 'string' ? { status, title: title.slice(0, MAX_TITLE_LENGTH) } : { status };
}

/** Counting approvals is not enough where a call waits for its result, or has been aborted. */
function dependsOnCalls({ run, awaitedCalls, abortedCalls }: ConversationData, records: readonly LogRecord[]): boolean {
  if (records.some((record) => record.type === 'call_abort' || (record.type === 'tool_start' && record.awaited)))
    return true;
  const hasHadAny = awaitedCalls.size > 0 || abortedCalls.size > 0;
  return hasHadAny && run?.calls.some(({ awaited, aborted }) => awaited ?? aborted) === true;
}

/** A run's calls and approvals as `records` will leave them. Of a wide batch, only what they change is copied. */
function batchAfter(run: RunData, records: readonly LogRecord[]): RunData {
  const calls = run.calls.slice();
  const after: RunData = { ...run, messages: [], carried: nothingCarried(), calls, approvals: {} };
  for (const call of calls)
    for (const id of call.undecided ?? []) after.approvals[id] = { ...(run.approvals[id] as ApprovalData) };
  for (const record of records) {
    // It would change any call, and no status.
    if (!isRunRecord(record) || record.type === 'tool_adrift') continue;
    const position =
      'approvalId' in record ? after.approvals[record.approvalId]?.call : 'call' in record ? record.call : undefined;
    const call = after.calls[position ?? -1];
    if (call) after.calls[position as number] = { ...call };
    apply(after, record);
  }
  return after;
}

function statusByCalls(run: RunData): LogSummary['status'] {
  if (waitsForPerson(run)) return 'waiting';
  return pendingApprovals(run).some(({ fromTool }) => fromTool) ? 'tool-waiting' : 'running';
}

/** For a log of format 1, which has no summary. It reads back only as far as the start or end of the last run. */
export async function statusFromLog(store: ConversationStore, id: string, seq: number): Promise<LogSummary['status']> {
  for (let count = 2; ; count *= 8) {
    const after = Math.max(0, seq - count);
    const { entries = [] } = (await store.read(id, after)) ?? {};
    let records: LogRecord[];
    try {
      records = entries.flatMap((entry) => decode(id, entry).records);
    } catch {
      // One damaged log must not keep the others from being listed. Opening it says what is wrong.
      return 'idle';
    }
    const last = records.findLastIndex(({ type }) => type === 'run_start' || type === 'run_end');
    if (last >= 0 || after === 0) return summaryAfter(new ConversationData(), records.slice(Math.max(0, last))).status;
  }
}

export function statusOf(stored: LogSummary['status'], hasLease: boolean): ConversationStatus {
  if (stored === 'idle' || stored === 'waiting') return stored;
  if (!hasLease) return 'interrupted';
  return stored === 'running' ? 'running' : 'waiting';
}

/** The inverse of `statusOf`: the rows that have each status. Each is one range of an index. */
export const ROWS_WITH_STATUS: Record<ConversationStatus, { stored: LogSummary['status']; hasLease?: boolean }[]> = {
  idle: [{ stored: 'idle' }],
  running: [{ stored: 'running', hasLease: true }],
  waiting: [{ stored: 'waiting' }, { stored: 'tool-waiting', hasLease: true }],
  interrupted: [
    { stored: 'running', hasLease: false },
    { stored: 'tool-waiting', hasLease: false },
  ],
};

export interface ListQuery extends Omit<ListOptions, 'after'> {
  after?: Pick<ConversationInfo, 'id' | 'updatedAt'>;
}

/** Checks the options of `list`. `updatedAtOf` is asked when a page of the newest is continued from an id. */
export async function toListQuery(
  options: ListOptions,
  updatedAtOf: (id: string) => Promise<number | undefined>,
): Promise<ListQuery> {
  checkKeys(options, ['after', 'limit', 'status', 'prefix', 'order']);
  const { after, limit, status, prefix = '', order = 'id' } = options;
  if (status !== undefined && !Object.hasOwn(ROWS_WITH_STATUS, status))
    throw new TypeError(
      `status must be one of ${Object.keys(ROWS_WITH_STATUS).join(', ')}, but it is ${describe(status)}.`,
    );
  if (order !== 'id' && order !== 'newest')
    throw new TypeError(`order must be "id" or "newest", but it is ${describe(order)}.`);
  if (typeof prefix !== 'string' || prefix.includes('\0') || !prefix.isWellFormed())
    throw new TypeError('prefix must be text, without NUL.');
  if (limit !== undefined && limit !== Infinity && !(Number.isSafeInteger(limit) && limit >= 0))
    throw new RangeError(`limit must be a whole number of 0 or more, but it is ${describe(limit)}.`);
  const query = { limit: limit === Infinity ? undefined : limit, status, prefix, order };
  if (!after) return query;
  if (typeof after !== 'string') return { ...query, after };
  const updatedAt = order === 'id' ? 0 : await updatedAtOf(after);
  if (updatedAt === undefined)
    throw new Error(`Conversation "${after}" is gone, so no page starts after it. Pass the whole entry as "after".`);
  return { ...query, after: { id: after, updatedAt } };
}

/** The first id that is past all those that start with `prefix`. Undefined if there is none. */
export function pastPrefix(prefix: string): string | undefined {
  const points = Array.from(prefix, (char) => char.codePointAt(0) as number);
  while (points.at(-1) === 0x10_ffff) points.pop();
  const last = points.pop();
  // The code points after U+D7FF are the surrogates, which no text holds by themselves.
  return last === undefined ? undefined : String.fromCodePoint(...points, last === 0xd7_ff ? 0xe0_00 : last + 1);
}
