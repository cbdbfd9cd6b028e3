import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { tool } from 'loopchart';
import { openConversation } from 'loopchart/durable';
import { sqliteStore } from 'loopchart/sqlite';
import { scriptedModel } from 'loopchart/testing';
import { afterAll, describe, expect, test } from 'vitest';
import { storeTests } from '../support/store-faults.ts';
import { expectMigrated, RELEASED_LOGS } from '../support/store-index.ts';
import { connect, hasNodeSqlite, openSqlite } from './durable/connect.ts';
import { bundle, survivesKills } from './durable/kills.ts';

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

  test('a file of version 0.1 is migrated in place', async () => {
    const db = openSqlite(join(folder, 'released.db'));
    db.exec(`
      CREATE TABLE loopchart_conversations (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, log_id TEXT NOT NULL, seq INTEGER NOT NULL,
        lease_owner TEXT, lease_until INTEGER NOT NULL DEFAULT 0, created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL);
      CREATE TABLE loopchart_entries (
        conversation INTEGER NOT NULL, seq INTEGER NOT NULL, data TEXT NOT NULL, PRIMARY KEY (conversation, seq));`);
    for (const [key, [id, entries]] of Object.entries(RELEASED_LOGS).entries()) {
      db.prepare("INSERT INTO loopchart_conversations VALUES (?, ?, 'log', ?, NULL, 0, 1, 1)").run(
        key,
        id,
        entries.length,
      );
      for (const [at, data] of entries.entries())
        db.prepare('INSERT INTO loopchart_entries VALUES (?, ?, ?)').run(key, at + 1, data);
    }
    await expectMigrated(sqliteStore(db));
  });

  test('the run of a process that was killed is free at once, and that of one that lives is not', async () => {
    const program = await bundle(new URL('durable/holder.ts', import.meta.url));
    const child = fork(program, [join(folder, 'store.db')], { execArgv: ['--no-warnings'] });
    await once(child, 'message');
    const options = { store, id: 'held', model: scriptedModel(['Back.']) };
    const statuses = async () => {
      const agent = await openConversation(options);
      await agent.close();
      return [agent.state.status, (await store.list({ prefix: 'held' }))[0].status];
    };
    expect(await statuses()).toEqual(['running-elsewhere', 'running']);
    child.kill('SIGKILL');
    await once(child, 'exit');
    expect(await statuses()).toEqual(['interrupted', 'interrupted']);
    const agent = await openConversation(options);
    expect((await agent.continue()).text).toBe('Back.');
    await agent.close();
    rmSync(program);
  });

  test('survives 200 SIGKILLs', { timeout: 600_000 }, async () => {
    const { killed, unknownOutcomes } = await survivesKills(join(folder, 'kills.db'), 200);
    expect(killed).toBeGreaterThanOrEqual(200);
    expect(unknownOutcomes).toBeGreaterThan(0);
  });
});
