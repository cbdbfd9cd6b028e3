// What every store must do, as cases that any test runner can register.

import { canonical, randomId } from '../kernel/json.ts';
import type { Append, ConversationStore } from './store.ts';

export interface ConformanceCase {
  name: string;
  /** Rejects if the store is wrong. It uses ids of its own, and deletes them. */
  run(store: ConversationStore): Promise<void>;
}

function expectEqual(actual: unknown, expected: unknown, what: string): void {
  const [got, wanted] = [actual, expected].map((value) => canonical(value ?? null));
  if (got !== wanted) throw new Error(`${what}: expected ${wanted?.slice(0, 200)}, got ${got?.slice(0, 200)}.`);
}

interface Fixture {
  store: ConversationStore;
  id: string;
  append: (append: Omit<Append, 'logId'>) => Promise<boolean>;
  texts: (after?: number) => Promise<string[] | undefined>;
  owner: () => Promise<string | undefined>;
}

const conformance = (name: string, check: (fixture: Fixture) => Promise<void>): ConformanceCase => ({
  name,
  async run(store) {
    const id = `conformance-${randomId()}`;
    await store.create(id, 'log', 'first');
    try {
      await check({
        store,
        id,
        append: (append) => store.append(id, { logId: 'log', ...append }),
        texts: async (after = 0) => (await store.read(id, after))?.entries.map(({ data }) => data),
        owner: async () => (await store.read(id, 0))?.lease?.owner,
      });
    } finally {
      for (const info of await store.list()) if (info.id.startsWith(id)) await store.delete(info.id);
    }
  },
});

const lease = (owner: string, ms: number, take: boolean): Append['lease'] => ({ owner, ms, take });

export const storeConformance: readonly ConformanceCase[] = [
  conformance('knows nothing of an id that was never created', async ({ store, id }) => {
    expectEqual(await store.read(`${id}-none`, 0), undefined, 'read');
    expectEqual(await store.append(`${id}-none`, { logId: 'log', after: 0, data: 'x' }), false, 'append');
    expectEqual(await store.delete(`${id}-none`), false, 'delete');
  }),

  conformance('keeps the first of several creations', async ({ store, id, texts }) => {
    await store.create(id, 'other', 'second');
    expectEqual([await texts(), (await store.read(id, 0))?.logId], [['first'], 'log'], 'the log');
    await Promise.all(['a', 'b', 'c'].map((name) => store.create(`${id}-raced`, name, name)));
    const raced = await store.read(`${id}-raced`, 0);
    expectEqual(raced?.entries, [{ seq: 1, data: raced?.logId }], 'the entries after a race');
  }),

  conformance('numbers entries from 1, and reads from any point in order', async ({ store, id, append, texts }) => {
    for (let after = 1; after <= 11; after++)
      expectEqual(await append({ after, data: `${after + 1}` }), true, 'append');
    const expected = [9, 10, 11, 12].map((seq) => ({ seq, data: `${seq}` }));
    expectEqual((await store.read(id, 8))?.entries, expected, 'the entries after 8');
    expectEqual(await texts(12), [], 'the entries after the last');
  }),

  conformance('gives text back unchanged', async ({ store, id, append, texts }) => {
    const data = JSON.stringify({ z: "'); DROP TABLE x; -- \0 \ud83d 😀 \\", a: 1e21, big: 'é'.repeat(3_000_000) });
    await append({ after: 1, data });
    expectEqual(await texts(1), [data], 'the entry');
    await store.create(`${id}'"; --😀`, 'log', 'odd');
    expectEqual((await store.read(`${id}'"; --😀`, 0))?.entries, [{ seq: 1, data: 'odd' }], 'an odd id');
  }),

  conformance('refuses a write that does not follow the last entry', async ({ append, texts, owner }) => {
    for (const after of [0, 2])
      expectEqual(await append({ after, data: 'x', lease: lease('a', 60_000, true) }), false, 'append');
    expectEqual([await texts(), await owner()], [['first'], undefined], 'the log and its owner');
  }),

  conformance('stores exactly one of several racing writes', async ({ append, texts, owner }) => {
    const names = ['a', 'b', 'c', 'd', 'e'];
    const stored = await Promise.all(names.map((data) => append({ after: 1, data })));
    expectEqual(
      await texts(1),
      names.filter((_, index) => stored[index]),
      'the entries',
    );
    const taken = await Promise.all(names.map((name) => append({ after: 2, lease: lease(name, 60_000, true) })));
    expectEqual(
      [await owner()],
      names.filter((_, index) => taken[index]),
      'the owners',
    );
  }),

  conformance('stores all of several racing writes that name no entry', async ({ store, id, append }) => {
    const names = ['a', 'b', 'c', 'd', 'e'];
    expectEqual(
      await Promise.all(names.map((data) => append({ data }))),
      names.map(() => true),
      'append',
    );
    const { entries = [] } = (await store.read(id, 1)) ?? {};
    expectEqual(
      [entries.map(({ seq }) => seq), entries.map(({ data }) => data).toSorted()],
      [[2, 3, 4, 5, 6], names],
      'the entries',
    );
  }),

  conformance(
    'keeps a lease for its owner, and still takes input from others',
    async ({ store, id, append, owner }) => {
      expectEqual(await append({ after: 1, lease: lease('a', 60_000, false) }), false, 'renewing a lease never taken');
      expectEqual(await append({ after: 1, data: 'a', lease: lease('a', 60_000, true) }), true, 'taking');
      expectEqual(await append({ after: 2, data: 'b', lease: lease('b', 60_000, true) }), false, 'taking a held lease');
      expectEqual(await append({ after: 2, data: 'input' }), true, 'a write with no lease');
      expectEqual(await append({ after: 3, lease: lease('a', 600_000, false) }), true, 'renewing');
      const left = (await store.read(id, 3))?.lease?.expiresInMs ?? 0;
      expectEqual(left > 540_000 && left <= 600_001, true, `the time left (${left} ms) is near 600000`);
      expectEqual(await append({ after: 3, lease: lease('a', 0, false) }), true, 'releasing');
      expectEqual(await owner(), undefined, 'the owner after a release');
    },
  ),

  conformance('fences an owner whose lease was taken over', async ({ store, id, append, texts }) => {
    await append({ after: 1, lease: lease('a', 20, true) });
    while (((await store.read(id, 1))?.lease?.expiresInMs ?? -1) >= 0)
      await new Promise((wake) => setTimeout(wake, 10));
    expectEqual(await append({ after: 1, lease: lease('b', 60_000, true) }), true, 'taking an expired lease');
    expectEqual(await append({ after: 1, data: 'late', lease: lease('a', 60_000, false) }), false, 'the old owner');
    await append({ after: 1, lease: lease('b', 0, false) });
    expectEqual(await append({ after: 1, data: 'late', lease: lease('a', 60_000, false) }), false, 'after a release');
    expectEqual(await texts(), ['first'], 'the log');
  }),

  conformance('deletes a log, and tells a new one from it', async ({ store, id, append, texts }) => {
    await append({ after: 1, data: 'second' });
    expectEqual([await store.delete(id), await texts()], [true, undefined], 'delete, then read');
    await store.create(id, 'new', 'again');
    expectEqual(
      [await append({ after: 1, data: 'stale' }), await texts()],
      [false, ['again']],
      'a write to the old log',
    );
  }),

  conformance('gives the heads of logs, if it has heads', async ({ store, id, append }) => {
    if (!store.heads) return;
    await append({ after: 1, data: 'second', checkpoint: true });
    await append({ after: 2, data: 'third', lease: lease('a', 60_000, true) });
    const heads = await store.heads([id, `${id}-none`]);
    expectEqual(
      heads.map((head) => [head.id, head.logId, head.seq, head.checkpoint, head.lease?.owner]),
      [[id, 'log', 3, 2, 'a']],
      'the heads',
    );
  }),

  conformance('lists conversations in order, in pages', async ({ store, id }) => {
    for (const name of ['b', 'C', 'a']) await store.create(`${id}/${name}`, 'log', 'first');
    const page = await store.list({ after: id, limit: 2 });
    expectEqual(
      page.map((info) => info.id),
      [`${id}/C`, `${id}/a`],
      'the page',
    );
    const isTime = (ms: number): boolean => typeof ms === 'number' && Math.abs(ms - Date.now()) < 86_400_000;
    expectEqual(
      page.every(({ createdAt, updatedAt }) => isTime(createdAt) && isTime(updatedAt)),
      true,
      'the times',
    );
  }),
];
