// Opens the inspector's page in Chromium, and reads it.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { recordTrace, startInspector } from 'loopchart/inspect';
import { afterAll, expect, onTestFinished } from 'vitest';
import { readingAgent } from '../../inspect/entries.ts';
import { launchBrowser } from '../../support/browser.ts';

const browser = await launchBrowser();
export const folder = await mkdtemp(join(tmpdir(), 'loopchart-'));
afterAll(() => Promise.all([browser.close(), rm(folder, { recursive: true })]));

export const CLI = ['--import', 'tsx', 'src/cli.ts'];
export const eventually = (read) => expect.poll(read, { timeout: Number(process.env.WAIT_MS ?? 20_000) });

/** Each test also fails if its page asks anything of another origin, or reports an error. */
export async function visit(url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const problems = [];
  page.on(
    'request',
    (request) => new URL(request.url()).origin !== new URL(url).origin && problems.push(request.url()),
  );
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
  onTestFinished(async () => {
    await page.close();
    expect(problems).toEqual([]);
  });
  await page.goto(url);
  return page;
}

export async function watching(agent, { page: pageOptions, ...options } = {}) {
  const inspector = await startInspector(options);
  onTestFinished(inspector.close);
  inspector.watch(agent);
  return { inspector, page: await visit(inspector.url, pageOptions) };
}

export async function inspectFile(text, ...flags) {
  const file = join(folder, 'trace.jsonl');
  await writeFile(file, text);
  const command = spawn(process.execPath, [...CLI, 'inspect', file, ...flags]);
  onTestFinished(() => void command.kill());
  return visit(String(await once(command.stdout, 'data')).match(/http\S+/)[0]);
}

export const expectText = (page, selector, text) =>
  eventually(async () => (await page.locator(selector).allTextContents()).join('\n')).toContain(text);
export const activeIn = (page, chart) =>
  page.locator(`[data-chart=${chart}] [aria-current=true]`).evaluateAll((all) => all.map((one) => one.dataset.state));
export const expectActive = (page, chart, ...states) => eventually(() => activeIn(page, chart)).toEqual(states);

export async function finishedTrace() {
  const agent = readingAgent();
  const trace = recordTrace(agent);
  await agent.prompt('Go');
  return trace.text();
}

/** Gives a page a trace through its Open button, which is quicker than starting the command. */
export async function opened(text, options?) {
  const { page } = await watching(readingAgent(), { page: options });
  await page
    .locator('input[type=file]')
    .setInputFiles({ name: 'trace.jsonl', mimeType: 'text/plain', buffer: Buffer.from(text) });
  await expectText(page, '.connection', 'Trace file');
  return page;
}

/** With SCREENSHOTS set to a folder, leaves a picture there for a person to look at. */
export async function photograph(page, name) {
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}

export const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
export const textsOf = (page, selector) => page.locator(selector).allTextContents();
