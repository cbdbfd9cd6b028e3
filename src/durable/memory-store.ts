// A store that lasts as long as its process, for tests.

import type { ConversationInfo, ConversationStore } from './store.ts';

interface Log extends ConversationInfo {
  logId: string;
  entries: string[];
  lease?: { owner: string; until: number };
}

// UTF-8 bytes sort as code points do. Padded, so that comparing the strings compares the numbers.
const sortKey = (id: string): string =>
  Array.from(id, (char) => char.codePointAt(0)?.toString(16).padStart(6, '0')).join('');

export function memoryStore(): ConversationStore {
  const logs = new Map<string, Log>();
  return {
    async create(id, logId, data) {
      if (!logs.has(id)) logs.set(id, { id, logId, entries: [data], createdAt: Date.now(), updatedAt: Date.now() });
    },
    async read(id, after) {
      const log = logs.get(id);
      if (!log) return undefined;
      const entries = log.entries.slice(after).map((data, index) => ({ seq: after + index + 1, data }));
      const lease = log.lease && { owner: log.lease.owner, expiresInMs: log.lease.until - Date.now() };
      return { logId: log.logId, entries, lease };
    },
    async append(id, { logId, after, data, lease }) {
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
      return true;
    },
    async list({ after = '', limit = Infinity } = {}) {
      return [...logs.values()]
        .map(({ id, createdAt, updatedAt }) => ({ key: sortKey(id), info: { id, createdAt, updatedAt } }))
        .filter(({ key }) => key > sortKey(after))
        .toSorted((a, b) => (a.key < b.key ? -1 : 1))
        .slice(0, limit)
        .map(({ info }) => info);
    },
    delete: async (id) => logs.delete(id),
  };
}
