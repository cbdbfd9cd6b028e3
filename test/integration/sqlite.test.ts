import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { tool } from 'loopchart';
import { openConversation } from 'loopchart/durable';
import { sqliteStore } from 'loopchart/sqlite';
import { scriptedModel } from 'loopchart/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { storeTests } from '../support/store-faults.ts';
import { connect, hasNodeSqlite, openSqlite } from './durable/connect.ts';
import { survivesKills } from './durable/kills.ts';

const folder = mkdtempSync(join(tmpdir(), 'loopchart-sqlite-'));
afterAll(() => rmSync(folder, { recursive: true }));

describe(`sqliteStore on ${hasNodeSqlite ? 'node:sqlite' : 'better-sqlite3'}`, () => {
  const { store, close } = connect(join(folder, 'store.db'));
  afterAll(close);
  storeTests(() => store);

  test('says what to do about a path that it cannot open', () => {
    expect(() => sqliteStore(join(folder, 'no/such/folder.db'))).toThrow(
      hasNodeSqlite ? /folder exists/ : /better-sqlite3/,
    );
  });

  test('a full disk stops the run before the tool starts, and the run resumes once there is room', async () => {
    const db = openSqlite(join(folder, 'full.db'));
    let runs = 0;
    const agent = await openConversation({
      store: sqliteStore(db),
      id: 'chat',
      storeTimeoutMs: 200,
      model: scriptedModel([{ toolCalls: [{ name: 'pay', arguments: { memo: 'x'.repeat(100_000) } }] }, 'Paid.']),
      tools: [tool({ name: 'pay', description: 'Pay', execute: () => ++runs })],
      // SQLite meets this limit with the very error of a full disk.
      beforeToolCall: () => void (filled++ === 0 && db.exec('PRAGMA max_page_count = 1')),
    });
    let filled = 0;
    await expect(agent.prompt('Pay.')).rejects.toMatchObject({
      code: 'commit_failed',
      message: expect.stringContaining('disk is full'),
    });
    expect(runs).toBe(0);
    db.exec('PRAGMA max_page_count = 1000000');
    expect(await agent.continue()).toMatchObject({ text: 'Paid.' });
    expect(runs).toBe(1);
    await agent.close();
    db.close();
  });

  test('survives 200 SIGKILLs', { timeout: 600_000 }, async () => {
    const { killed, unknownOutcomes } = await survivesKills(join(folder, 'kills.db'), 200);
    expect(killed).toBeGreaterThanOrEqual(200);
    expect(unknownOutcomes).toBeGreaterThan(0);
  });
});
