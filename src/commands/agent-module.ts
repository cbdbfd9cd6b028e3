// Loading the module and the store that `loopchart rpc` and `loopchart acp` are given.

import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { ConversationStore } from '../durable/store.ts';
import { describe } from '../kernel/errors.ts';
import type { AgentSource } from '../serve/handles.ts';
import type { SqliteDatabase, SqliteStore } from '../stores/sqlite.ts';

// Not imported, for the reason that protocol-process.ts gives.
const { existsSync } = process.getBuiltinModule('node:fs');

interface AgentModule {
  default?: AgentSource;
  store?: ConversationStore;
}

/** Calls `serve` with what the module exports. A store that was opened here is closed afterwards. */
export async function withAgentModule(
  path: string,
  storePath: string | undefined,
  serve: (agent: AgentSource, store: ConversationStore | undefined) => Promise<void>,
): Promise<void> {
  const file = resolve(path);
  // The module may change the working directory.
  const storeFile = storePath === undefined ? undefined : resolve(storePath);
  const { default: agent, store } = await importModule(file);
  if (!agent) throw new Error(`${path} needs a default export: an Agent's options, or a function that gives them.`);
  // A module may have a `store` of its own that is no store of conversations.
  if (!storeFile) return serve(agent, typeof store?.append === 'function' ? store : undefined);
  const opened = await openSqlite(storeFile, file);
  try {
    await serve(agent, opened);
  } finally {
    opened.close();
  }
}

async function importModule(file: string): Promise<AgentModule> {
  if (!existsSync(file)) throw new Error(`There is no file ${file}.`);
  try {
    return (await import(pathToFileURL(file).href)) as AgentModule;
  } catch (cause) {
    // The fault is in the user's code, so the stack is of use.
    throw new Error(`${file} cannot be loaded: ${(cause instanceof Error && cause.stack) || describe(cause)}`, {
      cause,
    });
  }
}

async function openSqlite(storeFile: string, moduleFile: string): Promise<SqliteStore> {
  const { sqliteStore } = await import('../stores/sqlite.ts');
  if (process.getBuiltinModule('node:sqlite')) return sqliteStore(storeFile);
  let Database: new (path: string) => SqliteDatabase;
  try {
    Database = createRequire(moduleFile)('better-sqlite3') as typeof Database;
  } catch (cause) {
    const advice = 'Use Node 22.13 or later, or run: npm install better-sqlite3';
    throw new Error(`--store needs node:sqlite, which Node ${process.versions.node} lacks. ${advice}`, { cause });
  }
  return sqliteStore(new Database(storeFile));
}
