// The process that fills a conversation, or the one that opens it again.

import { equal } from 'node:assert/strict';
import { DatabaseSync } from 'node:sqlite';
import { tool } from 'loopchart';
import { openConversation } from 'loopchart/durable';
import { sqliteStore } from 'loopchart/sqlite';
import { finish, span, task } from '../harness/span.js';
import { filler, TOOL } from '../harness/workloads.js';
import { localModel } from '../scaling/cases.js';

const { database, messages, fill } = task;
const result = filler(1024);
const tools = [tool({ ...TOOL, execute: () => result })];
const open = (store) => openConversation({ store, id: 'long', model: localModel({ deltas: 20 }), tools });

let agent;
let measured = {};
if (fill) {
  const handle = new DatabaseSync(database);
  const store = sqliteStore(handle);
  // Filling is not measured, and the log is the same without the flushes.
  handle.exec('PRAGMA synchronous = OFF');
  agent = await open(store);
  for (let count = 0; count < messages; count += 4) await agent.prompt('Go on.');
  await agent.close();
  store.close();
} else {
  measured = await span(async () => {
    agent = await open(sqliteStore(database));
    equal(agent.state.messages.length, messages);
  });
}
finish(measured);
