import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Agent, agentTool } from 'loopchart';
import { alwaysStops, approvedFirst, check, invariant } from 'loopchart/check';
import { memoryStore, openConversation } from 'loopchart/durable';
import { recordTrace, startInspector } from 'loopchart/inspect';
import { sqliteStore } from 'loopchart/sqlite';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createMachine } from 'xstate';
import { airlineTools } from '../../examples/airline/tools.ts';
import { airlineDesk } from '../../examples/airline/workflow.ts';
import { deskScene } from '../../scripts/scene.ts';
import { gate, readingAgent, toolThat } from '../inspect/entries.ts';
import {
  CLI,
  eventually,
  expectActive,
  expectText,
  folder,
  opened,
  photograph,
  press,
  textsOf,
  visit,
  watching,
} from './inspector/pages.ts';

const call = (name, args = {}) => ({ toolCalls: [{ name, arguments: args }] });

describe('a request', () => {
  test('is shown as it was sent, with its tokens, what changed, and where the cache broke', async () => {
    const usage = { input: 1_500, cacheRead: 1_024, output: 9 };
    const transformContext = (messages) =>
      messages.length < 5 ? messages : messages.with(0, { role: 'user', content: 'My card is [removed].' });
    const model = scriptedModel([call('read'), { ...call('read'), usage }, 'Done.', 'Again.']);
    const agent = readingAgent(undefined, { model, systemPrompt: 'Be brief.', transformContext });
    const { page } = await watching(agent);
    await agent.prompt('My card is 4111.');
    await expectText(page, '.headline', 'completed');

    await page.locator('.assistant .link').nth(1).click();
    await expectText(page, '.request .bar', '1,500 tokens in · 1,024 read from the cache');
    await expectText(page, '.request .notice', '2 messages added.All of the earlier request is unchanged');
    expect(
      await page.locator('.part').evaluateAll((all) => all.map(({ dataset }) => `${dataset.role} ${dataset.status}`)),
    ).toEqual(['tool same', 'system same', 'user same', 'assistant added', 'toolResult added']);
    await press(page, 'Next request');
    await expectText(page, '.request .notice', "breaks the provider's cache at message 1");
    await expectText(page, '.cache-break + .part ins', '[removed].');
    await expectText(page, '.cache-break + .part del', '4111.');
    await photograph(page, 'request');

    agent.configure({ systemPrompt: 'Be thorough.' });
    await agent.prompt('More');
    await page.keyboard.press('l');
    await expectText(page, '.request .notice', 'cache at the system prompt');
    await expectText(page, '.messages .system', 'Be thorough.');
  });
});

describe('a workflow', () => {
  test('is the first chart, with its context, its last transition and the guard that refused, in a trace too', async () => {
    const { agent, play } = deskScene(0);
    const trace = recordTrace(agent);
    const { page } = await watching(agent);
    await expectActive(page, 'workflow', 'identify');
    const { pendingApprovals } = await play();
    for (const shown of [page, await opened(trace.text())]) {
      await expectActive(shown, 'workflow', 'helping', 'resolve');
      await eventually(() => shown.locator('[data-chart]').first().getAttribute('data-chart')).toBe('workflow');
      await expectText(
        shown,
        '.refusal',
        'Refused refund(amount: 140)call.refund [withinCap]in resolveAt most 100 in all.',
      );
      await expectText(shown, '[data-chart=workflow] [data-refused]', 'call.refund [withinCap]');
      await expectText(shown, '[data-chart=workflow] .field', 'result.look_up_orderdiagnose → resolve');
    }
    await agent.approve(pendingApprovals[0].approvalId);
    await expectText(page, '.context', '"refunded": 80');
    await expectActive(page, 'workflow', 'helping', 'diagnose');
    await eventually(() => page.locator('.refusal').count()).toBe(0);
    await agent.waitForIdle();
    agent.reset();
    await expectActive(page, 'workflow', 'identify');
  });

  test('with parallel regions and many rules has every word inside its state, at a size that can be read', async () => {
    const options = { tools: airlineTools(() => ({})), workflow: airlineDesk, context: { now: '2024-05-15' } };
    const { page } = await watching(new Agent({ model: scriptedModel([]), ...options }));
    await expectText(page, '[data-chart=workflow] [aria-current]', 'records');
    await photograph(page, 'airline');
    const words = await page.locator('[data-chart=workflow] .state text').evaluateAll((all) =>
      all.map((text) => {
        const box = text.parentElement.querySelector('.box').getBoundingClientRect();
        const { right, height } = text.getBoundingClientRect();
        return { text: text.textContent, isFine: right < box.right && height >= 9 };
      }),
    );
    expect(words.length).toBeGreaterThan(15);
    expect(words.filter(({ isFine }) => !isFine)).toEqual([]);
  });
});

describe('a stored conversation', () => {
  async function storeOne(store, id = 'ticket-7') {
    const model = scriptedModel(['First answer.', 'Second answer.', call('read'), call('deploy', { env: 'prod' })]);
    const tools = [toolThat('read', () => 'contents'), toolThat('deploy', () => 'ok', { needsApproval: true })];
    const workflow = createMachine({
      initial: 'looking',
      states: {
        looking: { meta: { tools: ['read'] }, on: { 'result.read': 'acting' } },
        acting: { meta: { tools: ['deploy'] } },
      },
    });
    const conversation = await openConversation({ store, id, model, tools, workflow });
    onTestFinished(() => conversation.close());
    await conversation.prompt(`Hello from ${id}`);
    await conversation.regenerate();
    await conversation.prompt('Ship it');
    return conversation;
  }

  test('is loaded from any store, with its timeline, charts, approvals and branches', async () => {
    const store = memoryStore();
    await (await storeOne(store)).close();
    const inspector = await startInspector();
    onTestFinished(inspector.close);
    await inspector.load(
      { ...store, append: () => expect.fail('It wrote.'), create: () => expect.fail('It wrote.') },
      'ticket-7',
    );
    const page = await visit(inspector.url);
    await expectText(page, '.headline', 'Waiting for approval of deploy');
    await expectText(page, '.position', 'Run 3 of 3 · turn 2');
    await expectActive(page, 'run', 'awaiting-approval', 'asking');
    await expectActive(page, 'tool', 'awaiting-approval');
    await expectActive(page, 'workflow', 'acting');
    await eventually(() => page.locator('[data-bar=approval]').count()).toBe(1);
    await eventually(() => page.locator('.messages').textContent()).not.toContain('First answer.');
    await page.getByText('2 branches').click();
    await expectText(page, '.branch', 'Parts after 1 messageFirst answer.');
    await photograph(page, 'stored');
    for (const _ of [1, 2, 3]) await page.keyboard.press('[');
    await expectText(page, '.position', 'Run 1 of 3');
  });

  test('that is watched has the chart of who drives it, and the charts of a run on another handle', async () => {
    const store = memoryStore();
    const finish = gate();
    const options = { store, id: 'shared', pollMs: 10, tools: [toolThat('read', () => finish.opened)] };
    const [driver, follower] = await Promise.all(
      [[call('read'), 'Done.'], []].map((script) => openConversation({ ...options, model: scriptedModel(script) })),
    );
    onTestFinished(() => Promise.all([driver.close(), follower.close()]).then(() => {}));
    const { page, inspector } = await watching(follower);
    inspector.watch(driver, { name: 'driver' });
    const result = driver.prompt('Go');
    await expectText(page, '.headline', 'Running read');
    await expectActive(page, 'ownership', 'following');
    await page.locator('.actor', { hasText: 'driver' }).click();
    await expectActive(page, 'ownership', 'driving');
    await photograph(page, 'ownership');
    finish.open('ok');
    await result;
    await page.locator('.actor').first().click();
    await expectText(page, '.headline', 'Run ended: completed');
    await eventually(() => textsOf(page, '.message .text')).toEqual(['Go', 'Done.']);
  });

  test('is chosen from the list of a SQLite file, which stays as it is', async () => {
    const file = join(folder, 'agents.db');
    const store = sqliteStore(file);
    for (const id of ['ticket-7', 'ticket-8']) await (await storeOne(store, id)).close();
    store.close();
    const before = await readFile(file);
    const command = spawn(process.execPath, [...CLI, 'inspect', file]);
    onTestFinished(() => void command.kill());
    const printed = String(await once(command.stdout, 'data'));
    expect(printed).toMatch(/2 conversations in .*agents\.db\n.* ticket-8\n.* ticket-7\n/);

    const page = await visit(printed.match(/http\S+/)[0]);
    await expectText(page, '.messages', 'Hello from ticket-8');
    await page.locator('[data-conversation=ticket-7]').click();
    await expectText(page, '.messages', 'Hello from ticket-7');
    await page.reload();
    await expectText(page, '.messages', 'Hello from ticket-7');
    await photograph(page, 'database');
    await page.getByLabel('Find a conversation').fill('-8');
    await eventually(() => textsOf(page, '.library .name')).toEqual(['ticket-8']);
    expect((await readFile(file)).equals(before)).toBe(true);
  });
});

describe('a breakpoint', () => {
  /** The agent is prompted only once the program has heard of the breakpoint. */
  async function pausing(agent, choose) {
    const { page, inspector } = await watching(agent, { control: true });
    await expectText(page, '.debugger select', 'each request');
    const isSet = (response) => response.request().postData()?.includes('"breakpoints":["');
    await Promise.all([
      page.waitForResponse(isSet),
      typeof choose === 'string' ? page.getByLabel('Add a breakpoint').selectOption({ label: choose }) : choose(page),
    ]);
    return { page, inspector, result: agent.prompt('Go') };
  }

  test('pauses before a tool, steps from state to state, and continues', async () => {
    const execute = vi.fn(() => 'contents');
    const { page, result } = await pausing(readingAgent(execute), 'tool read');
    await expectText(page, '.headline', 'Paused before the tool read');
    await photograph(page, 'paused');
    await press(page, 'Step');
    await expectText(page, '.headline', 'Paused before tool: executing');
    expect(execute).not.toHaveBeenCalled();
    await press(page, 'Step');
    await expectText(page, '.headline', 'Paused before run: tool-results');
    expect(execute).toHaveBeenCalledOnce();
    await press(page, 'Continue');
    expect((await result).text).toBe('Done.');
  });

  test('pauses before each request, which can be read before it is sent', async () => {
    const agent = readingAgent();
    const { page, result } = await pausing(agent, 'each request');
    await expectText(page, '.headline', 'Paused before a request');
    await press(page, 'Request');
    await expectText(page, '.part[data-role=user]', 'Go');
    expect(agent.state.model.requests).toHaveLength(0);
    await page.keyboard.press('c');
    await expectText(page, '.part[data-role=toolResult]', 'contents');
    expect(agent.state.model.requests).toHaveLength(1);
    agent.abort();
    expect((await result).reason).toBe('aborted');
    expect(agent.state.model.requests).toHaveLength(1);
    await expectText(page, '.headline', 'Run ended: aborted');
  });

  test('is set by a click on a state, and no timeout runs while it holds', async () => {
    const agent = readingAgent(undefined, { timeouts: { toolMs: 200 } });
    const { page, result } = await pausing(agent, (shown) => shown.locator('[data-state=executing]').click());
    await expectText(page, '.headline', 'Paused before tool: executing');
    await eventually(() => page.locator('.elapsed').textContent()).toMatch(/^[4-9]\d\d ms| s$/);
    await press(page, 'Continue');
    expect((await result).messages[2]).toMatchObject({ isError: false });
  });

  test('in a nested agent turns the page to it, and stops the timeout of the call that waits for it', async () => {
    const child = { model: scriptedModel([call('read'), 'Found.']), tools: [toolThat('read', () => 'ok')] };
    const tools = [agentTool({ name: 'ask', description: 'Ask', timeoutMs: 400, ...child })];
    const agent = new Agent({ model: scriptedModel([call('ask', { prompt: 'Well?' }), 'Done.']), tools });
    const { page, result } = await pausing(agent, 'tool read');
    await expectText(page, '.headline', 'Paused before the tool read');
    await eventually(() => page.locator('.elapsed').textContent()).toMatch(/^[6-9]\d\d ms| s$/);
    await press(page, 'Continue');
    expect((await result).messages[2]).toMatchObject({ isError: false, content: [{ text: 'Found.' }] });
  });

  test.each([
    ['the page is closed', ({ page }) => page.close()],
    ['the inspector is closed', ({ inspector }) => inspector.close()],
    ['the agent is no longer watched', ({ inspector }, agent) => inspector.watch(agent)()],
  ])('lets go when %s', async (_, release) => {
    const agent = readingAgent();
    const paused = await pausing(agent, 'run: streaming');
    await expectText(paused.page, '.headline', 'Paused before run: streaming');
    await release(paused, agent);
    expect((await paused.result).text).toBe('Done.');
  });

  test('cannot be set without the option', async () => {
    const agent = readingAgent();
    const { page, inspector } = await watching(agent);
    await expectActive(page, 'agent', 'idle');
    await page.locator('[data-state=streaming]').click();
    await eventually(() => page.locator('.debugger').isVisible()).toBe(false);
    const body = JSON.stringify({ action: 'pause', agent: 1 });
    expect((await fetch(inspector.url.replace('/?', '/control?'), { method: 'POST', body })).status).toBe(405);
    expect((await agent.prompt('Go')).text).toBe('Done.');
  });
});

describe('a counterexample', () => {
  async function counterexample(options, asked) {
    const [violation] = (await check(options, asked)).violations;
    const file = join(folder, 'counterexample.jsonl');
    await violation.saveTrace(file);
    const page = await opened(await readFile(file, 'utf8'));
    await eventually(() => textsOf(page, '.steps .words')).toEqual(violation.trace);
    await expectText(page, '.headline', `Violated: ${violation.property}. ${violation.message}`);
    return { page, violation };
  }

  test('has the violation as its headline, the report’s steps, the last of them marked, and the workflow', async () => {
    const workflow = createMachine({ initial: 'open', states: { open: { meta: { tools: ['deploy'] } } } });
    const options = { tools: [toolThat('deploy', () => 'ok')], workflow };
    const { page, violation } = await counterexample(options, { properties: [approvedFirst('deploy')] });
    await eventually(() => textsOf(page, '[data-violation] .number')).toEqual([`${violation.trace.length}.`]);
    await expectActive(page, 'tool', 'executing');
    await expectActive(page, 'workflow', 'open');
    await photograph(page, 'counterexample');
    await page.locator('[data-step="1"] button').click();
    await expectText(page, '.steps [aria-current]', violation.trace[0]);
    await eventually(() => page.locator('.call').count()).toBe(0);
  });

  test('shows a loop once, as a loop', async () => {
    const options = { tools: [toolThat('poll', () => 'ok')], limits: { turns: Infinity } };
    const { page, violation } = await counterexample(options, { properties: [alwaysStops()] });
    await eventually(() => textsOf(page, '[data-loop] .words')).toEqual([
      ...violation.cycle.loop,
      violation.trace.at(-1),
    ]);
    await eventually(() => page.locator('.note', { hasText: /^\d/ }).count()).toBe(violation.trace.length - 1);
    await photograph(page, 'loop');
  });

  test('tells a crash and its resumption as one story', async () => {
    const options = { tools: [toolThat('pay', () => 'ok')], limits: { turns: 1 } };
    const isKnown = ({ messages }) => !messages.at(-1)?.content[0]?.text?.startsWith('Outcome unknown');
    const properties = [invariant('known', isKnown)];
    const quiet = { prompts: 1, steering: 0, followUps: 0, stops: 0, aborts: 0, callsPerReply: 1 };
    const bounds = { ...quiet, crashes: 1, replies: ['calls'], tokens: [10], tools: ['succeed'] };
    const { page, violation } = await counterexample(options, { properties, bounds });
    expect(violation.trace).toContain('The process crashes.');
    await expectText(page, '.messages', 'The process crashed');
    await expectText(page, '.position', 'Run 1 of 1');
    await eventually(() => page.locator('[data-actor=agent]').count()).toBe(1);
    await eventually(() => textsOf(page, '.message.user .text')).toHaveLength(1);
    await photograph(page, 'crash');
  });
});
