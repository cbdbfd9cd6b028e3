// What the inspector's page says, and how it handles.

import { readFile } from 'node:fs/promises';
import { Agent, agentTool, ModelError } from 'loopchart';
import { recordTrace } from 'loopchart/inspect';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { gate, readingAgent, toolThat } from '../inspect/entries.ts';
import {
  eventually,
  expectActive,
  expectText,
  opened,
  photograph,
  press,
  textsOf,
  watching,
} from './inspector/pages.ts';

const call = (name, args = {}) => ({ toolCalls: [{ name, arguments: args }] });
const hang = () => new Promise(() => {});

describe('what the page says', () => {
  test('of a tool that hung is how long it had hung when the trace was saved', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const started = gate();
    const agent = readingAgent(() => (started.open(), new Promise(() => {})));
    const trace = recordTrace(agent);
    void agent.prompt('Go');
    await started.opened;
    vi.advanceTimersByTime(84_000);
    const text = trace.text();
    vi.useRealTimers();
    await expectText(await opened(text), '.headline', 'Running read1 m 24 s');
  });

  test('of an error is its words, and no key', async () => {
    const words = 'Unknown key: temperature in table customer_orders_2024_archive (req_011CSHoEeqs5C35K2UUqR7Fy)';
    const agent = readingAgent(() => Promise.reject(new Error(`${words}, with sk-made-up-key`)));
    const { page } = await watching(agent);
    await agent.prompt('Go');
    await expectText(page, '.call .output', `${words}, with [hidden]`);
  });

  test('of 30 agents marks, counts and filters those with a failed child or a failed earlier run', async () => {
    const { page, inspector } = await watching(readingAgent());
    const tools = [agentTool({ name: 'ask', description: 'Ask', model: scriptedModel([new Error('Child broke.')]) })];
    for (let number = 2; number <= 30; number++) {
      const script = { 7: [call('ask', { prompt: 'Well?' }), 'Fine.'], 23: [new Error('Broke.'), 'Fine.'] }[number];
      const agent = new Agent({ model: scriptedModel(script ?? ['Fine.']), tools });
      inspector.watch(agent);
      await agent.prompt('Go').catch(() => agent.prompt('Again'));
    }
    await expectText(page, '.actors .bar', '30 agents2 failed');
    const { height } = await page.locator('.actors .tree').boundingBox();
    expect(height / (await page.locator('.actor').first().boundingBox()).height).toBeGreaterThan(18);
    await photograph(page, 'fleet');
    await press(page, '2 failed');
    await eventually(() => textsOf(page, '.actor .words')).toEqual([
      'agent 7scripted1 failed nested agent',
      expect.stringMatching(/^agent 23scripted1 failed run$/),
    ]);
    await page.getByText('1 failed nested agent').click();
    await expectText(page, '.headline', 'Run ended: error (model_error: Child broke.)');
  });

  const listening = (type) => (agent) => agent.subscribe((event) => event.type === type && hang());
  test.each([
    ['afterToolCall of read', { afterToolCall: hang }],
    ['beforeToolCall of read', { beforeToolCall: hang }],
    ['transformContext', { transformContext: hang }],
    ['afterReply', { afterReply: hang }],
    ['shouldStopAfterTurn', { shouldStopAfterTurn: hang }],
    ['a listener of message_start', {}, listening('message_start')],
    ['a listener of tool_execution_start', {}, listening('tool_execution_start')],
  ])('of a run that hangs in %s names that', async (name, options, subscribe?) => {
    const agent = readingAgent(undefined, options);
    subscribe?.(agent);
    const { page } = await watching(agent);
    const result = agent.prompt('Go');
    await eventually(() => page.locator('.sentence').textContent()).toBe(`Waiting for ${name}`);
    await expectText(page, '[data-bar=hook]', name.replace(' of read', ''));
    agent.abort();
    await result;
    await expectText(page, '.headline', 'Run ended: aborted');
  });

  test('on the way back from the end has the run’s own time, and the turn of a retried request', async () => {
    const model = scriptedModel([call('read'), new ModelError('overloaded', 'Busy.'), 'Done.']);
    const agent = readingAgent(undefined, { model, retry: { baseDelayMs: 1 } });
    const trace = recordTrace(agent);
    await agent.prompt('Go');
    const page = await opened(trace.text().replace(/"savedAt":[\d.]+/, '"savedAt":3600000'));
    const seen = [];
    while (!seen.at(-1)?.includes('turn-end · turn 1')) {
      await page.keyboard.press('ArrowLeft');
      await page.evaluate(() => new Promise(requestAnimationFrame));
      const [state, position, ...times] = await Promise.all(
        ['[data-chart=run] .heading .chip', '.position', '.elapsed', '.tag.time'].map((selector) =>
          textsOf(page, selector),
        ),
      );
      expect([position, times].join()).not.toMatch(/\d [mh] /);
      seen.push(`${state} · ${position[0].split(' · ')[1]}`);
    }
    expect(seen.filter((line) => /^(streaming|retrying)/.test(line))).toEqual([
      'streaming · turn 2',
      ...seen.filter((line) => line.startsWith('retrying')).map(() => 'retrying · turn 2'),
      'streaming · turn 2',
    ]);
  });

  test('of a call that waits for a result, and of an edited approval, is who did what', async () => {
    const tools = [toolThat('pay', () => 'Paid', { needsApproval: true }), toolThat('ask', undefined)];
    const agent = new Agent({ model: scriptedModel([call('pay', { amount: 80 }), call('ask')]), tools });
    const { page } = await watching(agent);
    const { pendingApprovals } = await agent.prompt('Go');
    await agent.approve(pendingApprovals[0].approvalId, { args: { amount: 50 }, by: 'kim' });
    await expectText(page, '.headline', 'Waiting for respond() to ask');
    await expectActive(page, 'tool', 'awaiting-result');
    await page.locator('.call summary').first().click();
    await expectText(page, '.call .details', 'pay approved by kimEdited arguments{\n  "amount": 50');
    await photograph(page, 'outside');
  });

  test('of a run that ends on its turn limit is just that', async () => {
    const agent = readingAgent(undefined, { limits: { turns: 1 } });
    const { page } = await watching(agent);
    await agent.prompt('Go');
    await expectText(page, '.headline', 'Run ended: limit (the turn limit was reached)');
    expect((await textsOf(page, '.tag, .cause')).join()).not.toMatch(/steering/i);
  });

  test('of a trace of version 1 is all that it holds', async () => {
    const page = await opened(await readFile('test/inspect/fixtures/version-1.jsonl', 'utf8'));
    await expectText(page, '.headline', 'Run ended: completed');
    await expectText(page, '.messages', 'Saved by 0.1.0.');
    await expectText(page, '.call', 'contents');
    await press(page, 'Request');
    await expectText(page, '.request', 'saved before requests were recorded');
  });

  test('of a cut file offers what comes before the cut, and calls it partial', async () => {
    const page = await opened(await readFile('test/inspect/fixtures/version-1.jsonl', 'utf8'));
    const buffer = (await readFile('test/inspect/fixtures/version-1.jsonl')).subarray(0, 3_000);
    await page.locator('input[type=file]').setInputFiles({ name: 'cut.jsonl', mimeType: 'text/plain', buffer });
    await press(page, 'Open what comes before');
    await expectText(page, '.partial', 'This trace is partial.');
  });
});

describe('the page’s handling', () => {
  test('unfolds and folds a call that updates every 60 ms at each slow click', async () => {
    const finish = gate();
    const agent = readingAgent((_, { update }) => {
      const timer = setInterval(() => update(`at ${performance.now()}`), 60);
      return finish.opened.finally(() => clearInterval(timer));
    });
    const { page } = await watching(agent);
    const result = agent.prompt('Go');
    await expectText(page, '.call .output', 'at ');
    const card = await page.locator('.call').elementHandle();
    for (const isOpen of [true, false, true, false, true]) {
      await page.locator('.call .name').click({ delay: 150 });
      await eventually(() => card.evaluate(({ open, isConnected }) => [open, isConnected])).toEqual([isOpen, true]);
    }
    await expectText(page, '.call .details', '"path": "a.txt"');
    finish.open('ok');
    await result;
  });

  test('goes to the last request and run first, leaves Home to the list, and keeps its place over a reload', async () => {
    const { page, inspector } = await watching(readingAgent());
    const agent = readingAgent(undefined, { model: scriptedModel(['One.', call('read'), 'Two.']) });
    inspector.watch(agent, { name: 'second' });
    await agent.prompt('First');
    await agent.prompt('Second');
    await page.locator('.actor', { hasText: 'second' }).click();
    await expectText(page, '.messages', 'Two.');
    await page.keyboard.press('[');
    await expectText(page, '.position', 'Run 2 of 2');
    await expectActive(page, 'run', 'starting');
    await page.keyboard.press('End');
    await page.keyboard.press('Shift+ArrowLeft');
    await expectText(page, '.position', 'Run 2 of 2 · turn 2');
    await expectActive(page, 'run', 'streaming');

    const position = await page.locator('.position').textContent();
    await page.locator('.messages').focus();
    await page.keyboard.press('Home');
    await page.reload();
    await expectText(page, '.position', position);
    await expectText(page, '.subject', 'second');
  });

  /** In the page: the words whose contrast with what lies behind them is under 4.5 to 1. */
  function faintWords() {
    const pixel = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
    const luminanceOf = (colours) => {
      for (const colour of colours) Object.assign(pixel, { fillStyle: colour }).fillRect(0, 0, 1, 1);
      const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((value) => value / 255);
      const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
      return 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    };
    const behind = (element) =>
      element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
    return [...document.querySelectorAll('body :not(script, svg, svg *, option)')]
      .filter((element) => element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim()))
      .flatMap((element) => {
        const back = luminanceOf(behind(element));
        const front = luminanceOf([getComputedStyle(element).color]);
        return Math.max(back, front) / Math.min(back, front) < 4.5 ? element.textContent : [];
      });
  }

  const NAMES = ['create_pull_request', 'create_pull_request_review', 'list_pull_request_files'].map(
    (name) => `mcp__github_enterprise__${name}`,
  );
  test.each([
    [800, 700],
    [1280, 720],
    [1920, 1080],
  ])(
    'at %i by %i has long names whole, nothing overprinted or too faint, and a call’s arguments on a click',
    async (width, height) => {
      const toolCalls = NAMES.map((name, index) => ({ name, arguments: { number: 100 + index } }));
      const executes = [() => 'Created', () => Promise.reject(new Error('No such review')), hang];
      const tools = NAMES.map((name, index) => toolThat(name, executes[index]));
      const model = scriptedModel([new ModelError('overloaded', 'Busy.'), { toolCalls }]);
      const agent = new Agent({ model, tools, retry: { baseDelayMs: 1 } });
      const { page } = await watching(agent, {
        control: true,
        title: 'Release 2.4',
        page: { viewport: { width, height } },
      });
      const result = agent.prompt('Go');
      await expectText(page, '.headline', NAMES[2]);
      await page.locator('[data-actor=tool]').nth(1).click();
      await expectText(page, '[data-chart=tool] .details', '"number": 101');
      expect((await page.locator('[data-chart=tool] .details').boundingBox()).y).toBeGreaterThan(0);

      const isCut = (all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent);
      expect(
        await page.locator('aside .name, .keys span, .position, .sentence, header button').evaluateAll(isCut),
      ).toEqual([]);
      await eventually(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
      for (const colorScheme of ['light', 'dark']) {
        await page.emulateMedia({ colorScheme });
        await eventually(() => page.evaluate(faintWords)).toEqual([]);
        await photograph(page, `${width}-${colorScheme}`);
      }
      agent.abort();
      await result;
    },
  );
});
