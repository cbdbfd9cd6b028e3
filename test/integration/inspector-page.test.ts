import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Agent, agentTool, ModelError } from 'loopchart';
import { startInspector } from 'loopchart/inspect';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { gate, readingAgent, toolThat } from '../inspect/entries.ts';
import {
  CLI,
  eventually,
  expectActive,
  expectText,
  finishedTrace,
  folder,
  inspectFile,
  visit,
  watching,
} from './inspector/pages.ts';

describe('a live agent', () => {
  test('lights its states as it streams, waits for approval, runs a batch and ends', async () => {
    const [speak, finish] = [gate(), gate()];
    const script = scriptedModel([
      {
        toolCalls: [{ name: 'read', arguments: { path: 'a.txt' } }, { name: 'deploy' }],
        usage: { input: 1_200, output: 34 },
      },
      'Steered.',
      'Followed up.',
    ]);
    const stream = async (request, reply) => {
      reply.text('So far');
      await speak.opened;
      return script.stream(request, reply);
    };
    const tools = [
      toolThat('read', () => 'the contents'),
      toolThat('deploy', () => finish.opened, { needsApproval: true }),
    ];
    const agent = new Agent({ model: { ...script, stream }, tools });
    const { page } = await watching(agent);
    await expectActive(page, 'agent', 'idle');

    const suspended = agent.prompt('Ship it');
    await expectActive(page, 'run', 'streaming');
    await expectText(page, '.message.streaming', 'So far');
    await expectText(page, '[data-chart=run] .caption', 'peeked [owesReply]');
    const time = () => page.locator('[data-chart=run] .tag.time').textContent();
    await eventually(time).not.toBe(await time());

    speak.open();
    const { pendingApprovals } = await suspended;
    await expectActive(page, 'run', 'awaiting-approval', 'suspended');
    await expectActive(page, 'tool', 'awaiting-approval', 'ready');
    await expectText(page, '.headline', 'Waiting for approval of deploy');
    agent.steer('Staging only');
    agent.followUp('Then the notes');
    await expectText(page, '[data-queue=steering]', 'Staging only');
    await expectText(page, '[data-queue=followUp]', 'Then the notes');

    await agent.approve(pendingApprovals[0].approvalId);
    await expectActive(page, 'run', 'tool-batch');
    await expectText(page, '[data-actor=tool]', 'readpath: "a.txt"donethe contents\ndeployexecuting');
    await page.reload();
    await expectActive(page, 'tool', 'executing');

    finish.open('deployed');
    await expectText(page, '.headline', 'Run ended: completed');
    await expectActive(page, 'agent', 'idle');
    await expectActive(page, 'run');
    await expectText(page, '.usage', '1,200 in · 34 out');
    await eventually(() => page.locator('.queue li').count()).toBe(0);
    for (const bar of ['model', 'approval', 'tool'])
      await eventually(() => page.locator(`[data-bar=${bar}]`).count()).toBeGreaterThan(0);
  });

  test('can be stepped back through transient states, and one key returns to live', async () => {
    const agent = readingAgent();
    const { page } = await watching(agent);
    await agent.prompt('Go');
    await expectText(page, '.messages', 'Run ended');

    await page.keyboard.press('Shift+ArrowLeft');
    await page.keyboard.press('Shift+ArrowLeft');
    await expectActive(page, 'run', 'streaming');
    await eventually(() => page.locator('.messages').textContent()).not.toMatch(/Reading|Done/);
    await page.keyboard.press('ArrowRight');
    await expectActive(page, 'run', 'replied');
    await expectText(page, '.messages', 'Reading.');
    await page.keyboard.press('ArrowRight');
    await expectActive(page, 'run', 'tool-preflight');
    await expectText(page, '[data-chart=run] .tag.taken', '[hasCallsLeft]');
    await eventually(() => page.locator('.messages').textContent()).not.toContain('contents');
    await page.keyboard.press('ArrowLeft');
    await expectActive(page, 'run', 'replied');

    await page.keyboard.press('l');
    await expectActive(page, 'agent', 'idle');
    await expectText(page, '.messages', 'Done.');
  });

  test('is shown as it was where the timeline is clicked, and stays there as the run goes on', async () => {
    const busy = new ModelError('overloaded', 'Try later', { retryAfterMs: 50_000 });
    const agent = new Agent({ model: scriptedModel([busy]) });
    const { page } = await watching(agent);
    const result = agent.prompt('Go');
    await expectText(page, '.headline', 'Retrying after overloaded: Try later');
    const bar = () => page.evaluate(() => document.querySelector('[data-bar=retry]')?.getBoundingClientRect().toJSON());
    await eventually(async () => (await bar())?.width ?? 0).toBeGreaterThan(40);
    const { x, y } = await bar();
    await page.mouse.click(x + 20, y + 5);
    agent.abort();
    await result;
    await expectText(page, '[data-bar=state]', 'retrying');
    await agent.continue().catch(() => {});
    await expectText(page, '.position', 'Run 1 of 2');
    await expectActive(page, 'run', 'retrying');
    await page.getByRole('button', { name: 'Live' }).click();
    await expectText(page, '.headline', 'Run ended: error');
  });

  test('is joined by others in the tree, a nested one under its tool actor', async () => {
    const answer = gate();
    const tools = [
      agentTool({ name: 'research', description: 'Research', model: scriptedModel([() => answer.opened]) }),
    ];
    const model = scriptedModel([{ toolCalls: [{ name: 'research', arguments: { prompt: 'Look it up' } }] }, 'Done.']);
    const agent = new Agent({ model, tools });
    const { page, inspector } = await watching(agent);
    inspector.watch(readingAgent(), { name: 'other' });
    const result = agent.prompt('Go');
    const tree = () =>
      page
        .locator('.actor')
        .evaluateAll((all) => all.map((one) => `${one.dataset.depth} ${one.querySelector('.name').textContent}`));
    await eventually(tree).toEqual(['0 agent', '1 run', '2 research', '3 research', '4 run', '0 other']);
    await page.locator('[data-actor=agent][data-depth="3"]').click();
    await expectActive(page, 'run', 'streaming');
    await expectText(page, '.message.user', 'Look it up');
    answer.open('Found.');
    await result;
  });

  test('is still shown rightly after its oldest entries were dropped', async () => {
    const finish = gate();
    const agent = readingAgent((_, { update }) => {
      for (let step = 0; step <= 500; step++) update(`step ${step}`);
      return finish.opened;
    });
    const { page } = await watching(agent, { maxBytes: 5_000 });
    const result = agent.prompt('Go');
    await expectText(page, '[data-actor=tool]', 'readpath: "a.txt"executingstep 500');
    await expectActive(page, 'run', 'tool-batch');
    await expectText(page, '.messages', 'oldest entries were dropped');
    finish.open('ok');
    await result;
  });

  test('is shown again when it runs after a full log has forgotten it', async () => {
    const inspector = await startInspector({ maxBytes: 5_000 });
    onTestFinished(inspector.close);
    const agent = readingAgent();
    inspector.watch(agent, { name: 'early' });
    for (let count = 0; count < 150; count++) inspector.watch(readingAgent());
    await agent.prompt('Go');
    const page = await visit(inspector.url);
    await page.locator('[data-actor=agent]', { hasText: 'early' }).click();
    await expectText(page, '.headline', 'Run ended: completed');
    await expectActive(page, 'agent', 'idle');
  });

  test('is not shown as still running once it is no longer watched', async () => {
    const finish = gate();
    const agent = readingAgent(() => finish.opened);
    const { page, inspector } = await watching(agent);
    const result = agent.prompt('Go');
    await expectText(page, '.headline', 'Running read');
    inspector.watch(agent)();
    finish.open('ok');
    await result;
    await expectText(page, '.headline', 'No longer watched');
    await expectText(page, '[data-actor=agent] .chip', 'unwatched');
  });

  test('stands out in the list when it has failed', async () => {
    const { page, inspector } = await watching(readingAgent());
    const failing = new Agent({ model: scriptedModel([new Error('Broken.')]) });
    inspector.watch(failing);
    await expect(failing.prompt('Go')).rejects.toThrow('Broken.');
    await expectText(page, '[data-actor=agent] .chip', 'idle\nerror');
  });

  test('has the open calls of a wide batch in the tree, before those that are done', async () => {
    const finish = gate();
    const toolCalls = Array.from({ length: 70 }, (_, index) => ({ name: index < 67 ? 'fast' : 'slow' }));
    const tools = [toolThat('fast', () => 'ok'), toolThat('slow', () => finish.opened)];
    const agent = new Agent({ model: scriptedModel([{ toolCalls }, 'Done.']), tools });
    const { page } = await watching(agent);
    const result = agent.prompt('Go');
    await expectText(page, '[data-actor=tool]', 'fastdoneok\nslowexecuting\nslowexecuting\nslowexecuting');
    finish.open('ok');
    await result;
  });

  test('shows markup from the user, the model and a tool as text', async () => {
    const markup = '</script><img src=/x onerror="window.ran=1"><b id=made>bold</b>';
    const toolCalls = [{ name: 'read', arguments: { path: markup } }, { name: markup }];
    const model = scriptedModel([{ text: markup, toolCalls }, 'Done.'], { id: markup });
    const agent = new Agent({ model, systemPrompt: markup, tools: [toolThat('read', () => markup)] });
    const { page } = await watching(agent, { title: markup });
    await agent.prompt(markup);
    await expectText(page, '.headline', 'completed');
    await page.locator('.call summary').first().click();
    for (const selector of ['.user .text', '.assistant .text', '.call .code', '.actor .output', '.subject'])
      await expectText(page, selector, markup);
    await eventually(() => page.evaluate(() => [window.ran, document.querySelectorAll('img, #made').length])).toEqual([
      undefined,
      0,
    ]);
  });

  test('has its newest message in view, unless the user has scrolled up', async () => {
    const toolCalls = Array.from({ length: 20 }, () => ({ name: 'read' }));
    const agent = new Agent({
      model: scriptedModel([{ toolCalls }, 'First.', 'Second.']),
      tools: [toolThat('read', () => 'ok')],
    });
    const { page } = await watching(agent);
    const below = () =>
      page.locator('.messages').evaluate((list) => list.scrollHeight - list.scrollTop - list.clientHeight);
    await agent.prompt('Go');
    await expectText(page, '.messages', 'First.');
    await eventually(() => below()).toBeLessThan(2);

    await page.locator('.messages').hover();
    await page.mouse.wheel(0, -300);
    await eventually(below).toBeGreaterThan(200);
    await agent.prompt('Again');
    await expectText(page, '.messages', 'Second.');
    await eventually(() => below()).toBeGreaterThan(300);
  });

  test('is not shown for a wrong token', async () => {
    const { inspector, page } = await watching(readingAgent());
    expect((await page.goto(`${inspector.url}x`)).status()).toBe(403);
    await eventually(() => page.locator('body').textContent()).toContain('The token is missing or wrong');
  });

  test('has its charts as tabs in a small window, with every name inside its state', async () => {
    const { page } = await watching(readingAgent(), { page: { viewport: { width: 1024, height: 700 } } });
    for (const chart of ['agent', 'run', 'tool']) {
      await page.locator(`[data-chart=${chart}] .heading`).click();
      const margins = () =>
        page.locator(`[data-chart=${chart}] [data-state]`).evaluateAll((states) =>
          states.map((state) => {
            const [box, name] = ['.box', 'text'].map((part) => state.querySelector(part).getBoundingClientRect().width);
            return box - name;
          }),
        );
      // The page draws in its next frame, and until then the chart is hidden.
      await eventually(async () => Math.min(...(await margins()))).toBeGreaterThan(2);
    }
    await eventually(() => page.evaluate(() => [document.body.scrollWidth, document.body.scrollHeight])).toEqual([
      1024, 700,
    ]);
  });

  test('follows the system’s theme until the user switches it', async () => {
    const { page } = await watching(readingAgent(), { page: { colorScheme: 'dark' } });
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    await eventually(() => background()).toBe('rgb(18, 21, 28)');
    await page.getByRole('button', { name: 'Switch theme' }).click();
    await page.reload();
    await eventually(() => background()).toBe('rgb(255, 255, 255)');
  });
});

describe('a trace file', () => {
  test('is saved from the page after the program has gone, and opened by the command', async () => {
    const agent = readingAgent();
    const { inspector, page } = await watching(agent);
    await expectText(page, '.connection', 'Connected');
    await agent.prompt('Go');
    await inspector.close();
    await expectText(page, '.connection', 'Disconnected');
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Save trace').click()]);

    const saved = await readFile(await download.path(), 'utf8');
    const opened = await inspectFile(`\uFEFF${saved.replaceAll('\n', '\r\n\r\n')}`);
    await expectText(opened, '.connection', 'Trace file');
    await expectText(opened, '.messages', await page.locator('.messages').textContent());
    await opened.keyboard.press('Shift+ArrowLeft');
    await expectActive(opened, 'run', 'streaming');
  });

  test('that is cut is refused with its line, and opened up to there on request', async () => {
    const cut = `${(await finishedTrace()).split('\n').slice(0, 12).join('\n')}\n{"t":`;
    const page = await inspectFile(cut, '--partial');
    await expectActive(page, 'agent', 'running');
    await expectText(page, '.partial', 'This trace is partial. Its end is missing, from line 13');
    const refusal = promisify(execFile)(process.execPath, [...CLI, 'inspect', join(folder, 'trace.jsonl')]);
    await expect(refusal).rejects.toMatchObject({ code: 1, stderr: expect.stringContaining('trace.jsonl, line 13: ') });
  });

  test('is opened from the page, where a foreign one changes nothing', async () => {
    const { page } = await watching(readingAgent());
    const choose = (name, text) =>
      page.locator('input[type=file]').setInputFiles({ name, mimeType: 'text/plain', buffer: Buffer.from(text) });
    await choose('run.jsonl', await finishedTrace());
    await expectText(page, '.messages', 'Done.');
    await choose('log.jsonl', '{"level":"info"}');
    await expectText(page, '[role=alert]', 'log.jsonl, line 1: This is not a loopchart trace');
    await expectText(page, '.messages', 'Done.');
  });
});
