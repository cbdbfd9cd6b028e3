// A store that lasts as long as its process, for tests.

import { statusOf, toListQuery } from './listing.ts';
import { memoryChannel } from './memory-channel.ts';
import type { ConversationInfo, IndexedStore, LogSummary, StoredLog } from './store.ts';

interface Log extends Pick<ConversationInfo, 'id' | 'createdAt' | 'updatedAt'> {
  logId: string;
  entries: string[];
  checkpoint: number;
  summary: LogSummary;
  lease?: { owner: string; until: number };
}

type Place = Pick<Log, 'id' | 'updatedAt'>;

/** UTF-8 bytes sort as code points do. Strings compare by UTF-16 units, which differs only for surrogates. */
function compareIds(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

const ORDERS = {
  id: (a: Place, b: Place) => compareIds(a.id, b.id),
  newest: (a: Place, b: Place) => b.updatedAt - a.updatedAt || compareIds(b.id, a.id),
};

/** The first `limit` in an order, without sorting them all. */
function firstOf(logs: Log[], limit: number, compare: (a: Log, b: Log) => number): Log[] {
  let kept: Log[] = [];
  let last: Log | undefined;
  for (const log of logs) {
    if (last && compare(log, last) > 0) continue;
    if (kept.push(log) <= 2 * limit) continue;
    kept = kept.toSorted(compare).slice(0, limit);
    last = kept.at(-1);
  }
  return kept.toSorted(compare).slice(0, limit);
}

const leaseOf = ({ lease }: Log): StoredLog['lease'] =>
  lease && { owner: lease.owner, expiresInMs: lease.until - Date.now() };

export function memoryStore(): IndexedStore {
  const logs = new Map<string, Log>();
  return {
    channel: memoryChannel(),

    async create(id, logId, data, summary = { status: 'idle' }) {
      const now = Date.now();
      if (!logs.has(id))
        logs.set(id, { id, logId, entries: [data], checkpoint: 1, summary, createdAt: now, updatedAt: now });
    },

    async read(id, after) {
      const log = logs.get(id);
      if (!log) return undefined;
      const entries = log.entries.slice(after).map((data, index) => ({ seq: after + index + 1, data }));
      return { logId: log.logId, entries, lease: leaseOf(log) };
    },

    async heads(ids) {
      return ids.flatMap((id) => {
        const log = logs.get(id);
        return log
          ? { id, logId: log.logId, seq: log.entries.length, checkpoint: log.checkpoint, lease: leaseOf(log) }
          : [];
      });
    },

    async append(id, { logId, after, data, lease, checkpoint, summary }) {
      const log = logs.get(id);
      if (log?.logId !== logId || log.entries.length !== (after ?? log.entries.length)) return false;
      if (lease) {
        const isFree = (log.lease?.until ?? 0) <= Date.now();
        if (log.lease?.owner !== lease.owner && !(lease.take && isFree)) return false;
        log.lease = lease.ms > 0 ? { owner: lease.owner, until: Date.now() + lease.ms } : undefined;
      }
      if (data === undefined) return true;
      log.entries.push(data);
      log.updatedAt = Date.now();
      if (checkpoint) log.checkpoint = log.entries.length;
      if (summary) log.summary = summary;
      return true;
    },

    async list(options = {}) {
      const query = await toListQuery(options, async (id) => logs.get(id)?.updatedAt);
      const { after, limit = Infinity, status, prefix = '', order = 'id' } = query;
      const now = Date.now();
      const statusNow = ({ summary, lease }: Log) => statusOf(summary.status, (lease?.until ?? 0) > now);
      const isWanted = (log: Log): boolean =>
        (!status || statusNow(log) === status) &&
        log.id.startsWith(prefix) &&
        (!after || ORDERS[order](after, log) < 0);
      const wanted = [...logs.values()].filter(isWanted);
      // The newest were mostly made last, and the search is quick if it meets them first.
      if (order === 'newest') wanted.reverse();
      return firstOf(wanted, limit, ORDERS[order]).map((log) => {
        const { id, createdAt, updatedAt, summary } = log;
        return { id, createdAt, updatedAt, ...summary, status: statusNow(log) };
      });
    },

    delete: async (id) => logs.delete(id),
  };
}
