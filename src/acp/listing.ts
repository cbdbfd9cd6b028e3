// Finding stored sessions. An editor lists them by folder, which a store's index does not know, so a session's id
// starts with a hash of its folder.

import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import type { ListSessionsRequest, ListSessionsResponse, SessionInfo } from '@agentclientprotocol/sdk';
import { LogCopy } from '../durable/log-copy.ts';
import { readInto } from '../durable/open-log.ts';
import { DEFAULT_STORE_TIMEOUT_MS, within } from '../durable/patience.ts';
import type { ConversationInfo, ConversationStore, IndexedStore } from '../durable/store.ts';
import { describe } from '../kernel/errors.ts';
import { randomId } from '../kernel/json.ts';

const PREFIX = 'acp-';
const PAGE_SIZE = 100;

const prefixFor = (cwd: string): string =>
  `${PREFIX}${createHash('sha256').update(resolve(cwd)).digest('hex').slice(0, 16)}-`;

export const newSessionId = (cwd: string): string => prefixFor(cwd) + randomId();

/** A store of the user's own may have no index, and then it cannot list the newest or by prefix. */
export const isIndexed = (store: ConversationStore | undefined): store is IndexedStore => store?.heads !== undefined;

/** The newest come first. */
export async function listSessions(
  store: IndexedStore,
  { cwd, cursor }: ListSessionsRequest,
): Promise<ListSessionsResponse> {
  const prefix = cwd ? prefixFor(cwd) : PREFIX;
  const after = cursor ? fromCursor(cursor) : undefined;
  const found = await store.list({ prefix, order: 'newest', limit: PAGE_SIZE + 1, after });
  const page = found.slice(0, PAGE_SIZE);
  // By the start of the id, so that one log is read for each folder.
  const folders = new Map<string, string | undefined>(cwd ? [[prefix, cwd]] : []);
  const sessions: SessionInfo[] = [];
  for (const { id, title, updatedAt } of page) {
    const start = id.slice(0, id.lastIndexOf('-') + 1);
    const folder = folders.get(start) ?? (await folderOf(store, id));
    folders.set(start, folder);
    if (folder) sessions.push({ sessionId: id, cwd: folder, title, updatedAt: new Date(updatedAt).toISOString() });
  }
  const last = page.at(-1);
  return { sessions, ...(last && found.length > PAGE_SIZE && { nextCursor: `${last.updatedAt}:${last.id}` }) };
}

function fromCursor(cursor: string): Pick<ConversationInfo, 'id' | 'updatedAt'> {
  const [, updatedAt, id] = /^(\d{1,15}):(.+)$/.exec(cursor) ?? [];
  if (!id) throw new TypeError('The cursor is not one that session/list gave.');
  return { id, updatedAt: Number(updatedAt) };
}

async function folderOf(store: ConversationStore, id: string): Promise<string | undefined> {
  const copy = new LogCopy(id, randomId());
  try {
    await within(DEFAULT_STORE_TIMEOUT_MS, readInto(copy, store));
  } catch (error) {
    // One damaged log must not hide the other sessions.
    console.error(describe(error));
  }
  const { cwd } = copy.data.notes;
  return typeof cwd === 'string' ? cwd : undefined;
}
