import { memoryStore, storeConformance } from 'loopchart/durable';
import { describe, expect, test } from 'vitest';
import { storeTests } from '../support/store-faults.ts';

describe('memoryStore', () => {
  storeTests(memoryStore);
});

test.each([
  ['ignores leases', (store) => ({ append: (id, { lease: _, ...append }) => store.append(id, append) })],
  [
    'lets anyone take a lease',
    (store) => ({
      append: (id, append) => store.append(id, { ...append, lease: append.lease && { ...append.lease, take: true } }),
    }),
  ],
  [
    'rewrites the JSON',
    (store) => ({
      append: (id, append) => store.append(id, { ...append, data: append.data?.replace('1e+21', '1e21') }),
    }),
  ],
  [
    'ignores the log id',
    (store) => ({
      append: async (id, append) => store.append(id, { ...append, logId: (await store.read(id, 0))?.logId }),
    }),
  ],
])('the conformance suite fails a store that %s', async (_, spoil) => {
  const store = memoryStore();
  const results = [];
  for (const { run } of storeConformance)
    results.push(
      await run({ ...store, ...spoil(store) }).then(
        () => 'passed',
        () => 'failed',
      ),
    );
  expect(results).toContain('failed');
});
