// What the stores of this package do beyond the contract: list from an index, and take over the tables of version 0.1.

import { readFileSync } from 'node:fs';
import { openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { expect, onTestFinished, test } from 'vitest';
import { calls, heldTool, spyTool } from './script.ts';

const FORMAT_1 = readFileSync(new URL('../durable/fixtures/format-1.jsonl', import.meta.url), 'utf8')
  .trim()
  .split(/\r?\n/);

const upTo = (type: string) => FORMAT_1.slice(0, FORMAT_1.findIndex((entry) => entry.includes(`"${type}"`)) + 1);

/** By id, the entries of logs that version 0.1 wrote. Each is named after its status. */
export const RELEASED_LOGS = { idle: upTo('run_end'), interrupted: upTo('tool_start'), waiting: FORMAT_1 };

const idsOf = (infos) => infos.map(({ id }) => id);

async function open(store, id, options = {}) {
  const agent = await openConversation({ store, id, model: scriptedModel(() => 'Ok'), ...options });
  onTestFinished(() => agent.close({ graceMs: 0 }));
  return agent;
}

/** `store` holds `RELEASED_LOGS` in the tables of version 0.1. */
export async function expectMigrated(store): Promise<void> {
  for (const status of Object.keys(RELEASED_LOGS))
    expect(await store.list({ status, order: 'newest' })).toMatchObject([{ id: status, status }]);
  const agent = await open(store, 'waiting', { tools: [spyTool('look'), spyTool('pay')] });
  await agent.approve(agent.state.pendingApprovals[0].approvalId);
  expect((await agent.waitForIdle()).reason).toBe('completed');
  expect(idsOf(await store.list({ status: 'idle' }))).toEqual(['idle', 'waiting']);
  expect((await open(store, 'waiting')).state.messages).toEqual(agent.state.messages);
  await agent.close();
}

export function indexTests(getStore): void {
  test('lists by status, with the title', async () => {
    const [store, prefix] = [getStore(), `status-${Math.random()}/`];
    const asks = (_, { requestApproval }) => requestApproval({ toolName: 'inner', args: {} });
    const start = async (name, tool) => {
      const agent = await open(store, prefix + name, { model: scriptedModel([calls('t'), 'Ok']), tools: [tool] });
      const result = agent.prompt('Go');
      await (tool.started ?? result);
      return agent;
    };
    await (await start('idle', spyTool('t'))).note('title', 'It’s \0 "done"');
    await start('running', heldTool('t'));
    await start('waiting', spyTool('t', { needsApproval: true }));
    await start('waiting for a tool', spyTool('t', { execute: asks }));
    await (await start('interrupted', heldTool('t'))).close({ graceMs: 0 });
    await (await start('interrupted while a tool waited', spyTool('t', { execute: asks }))).close({ graceMs: 0 });

    const all = await store.list({ prefix });
    expect(all.map(({ status }) => status)).toEqual(all.map(({ id }) => id.slice(prefix.length).split(' ')[0]));
    expect(all.map(({ title }) => title).filter(Boolean)).toEqual(['It’s \0 "done"']);
    for (const status of ['idle', 'running', 'waiting', 'interrupted'])
      expect(await store.list({ prefix, status })).toEqual(all.filter((info) => info.status === status));
  });

  test('pages through a prefix in either order', async () => {
    const [store, prefix] = [getStore(), `pages-${Math.random()}%_`];
    const names = ['a', 'b', '😀', '\uffff', 'c', 'd', 'e'];
    for (const name of [...names.map((each) => prefix + each), `${prefix.slice(0, -1)}x`])
      await store.create(name, 'log', '{}');
    const { updatedAt } = (await store.list({ prefix, order: 'newest', limit: 1 }))[0];
    while (Date.now() <= updatedAt + 1) await new Promise(setImmediate);
    await store.append(`${prefix}b`, { logId: 'log', data: '{}' });
    for (const order of ['id', 'newest'])
      for (const cursorOf of [(info) => info, (info) => info.id]) {
        const all = await store.list({ prefix, order, status: 'idle' });
        const paged = [];
        for (let page = await store.list({ prefix, order, limit: 2 }); page.length > 0;) {
          paged.push(...page);
          page = await store.list({ prefix, order, limit: 2, status: 'idle', after: cursorOf(page.at(-1)) });
        }
        expect(paged).toEqual(all);
        const found = idsOf(all).map((id) => id.slice(prefix.length));
        if (order === 'id') expect(found).toEqual(['a', 'b', 'c', 'd', 'e', '\uffff', '😀']);
        else expect([found[0], found.length]).toEqual(['b', names.length]);
      }
  });

  test.each([[{ status: 'done' }], [{ order: 'desc' }], [{ limit: -1 }], [{ title: 'x' }]])(
    'list refuses %o',
    async (options) => {
      await expect(getStore().list(options)).rejects.toThrow(Object.keys(options)[0]);
    },
  );

  test('opening reads nothing from before a reset, and a fork outlives its original', async () => {
    const [store, id] = [getStore(), `reset-${Math.random()}`];
    const agent = await open(store, id, { context: { customer: 7 } });
    await agent.prompt('BEFORE');
    await agent.reset();
    await agent.prompt('After');
    const read = [];
    const counting = { ...store, read: (...args) => store.read(...args).then((log) => (read.push(log), log)) };
    expect({ ...(await open(counting, id)).state, model: null }).toEqual({ ...agent.state, model: null });
    expect(JSON.stringify(read)).not.toContain('BEFORE');

    await (await agent.fork({ id: `${id}-fork` })).close();
    await expect(agent.fork({ id: `${id}-fork` })).rejects.toMatchObject({ code: 'id_taken' });
    const { messages, context } = agent.state;
    await agent.close();
    await store.delete(id);
    expect((await open(store, `${id}-fork`, { create: false })).state).toMatchObject({ messages, context });
  });
}
