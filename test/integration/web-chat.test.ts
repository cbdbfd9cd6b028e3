// examples/chat in Chromium. The server needs node:sqlite.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { launchBrowser } from '../support/browser.ts';

const data = mkdtempSync(join(tmpdir(), 'loopchart-chat-'));
const payments = () => (existsSync(join(data, 'payments')) ? readdirSync(join(data, 'payments')).length : 0);
let browser;
let server;

async function startServer(port = '0') {
  const args = ['--no-warnings', '--import', 'tsx', 'examples/chat/server.ts', '--port', port, '--data', data];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const said = String(await Promise.race([once(child.stdout, 'data'), once(child, 'exit')]));
  const [origin, managerLink] = said.match(/http\S+/g) ?? [];
  expect(origin, 'the server has started').toBeDefined();
  return { child, origin, managerLink };
}

async function killAndRestart() {
  server.child.kill('SIGKILL');
  await once(server.child, 'exit');
  server = await startServer(new URL(server.origin).port);
}

beforeAll(async () => {
  browser = await launchBrowser();
  server = await startServer();
});
afterAll(async () => {
  await browser?.close();
  server?.child.kill();
  rmSync(data, { recursive: true });
});

/** A browser of its own. Set CHAT_SCREENSHOTS to a folder to keep pictures. */
async function openPage(url) {
  const page = await browser.newPage({ viewport: { width: 900, height: 760 } });
  onTestFinished(() => page.close());
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => {
    // A refusal is logged, and so is Zod's test of whether the page allows eval.
    const isExpected = /^Failed to load resource|'script-src' was not explicitly set/.test(message.text());
    if (['error', 'warning'].includes(message.type()) && !isExpected) problems.push(message.text());
  });
  const ended = new Set();
  page.on('requestfinished', (request) => ended.add(request));
  page.on('requestfailed', (request) => ended.add(request));
  await page.goto(url);
  const click = (name) => page.getByRole('button', { name, exact: true }).last().click();
  /** The replay of a waiting run draws its buttons anew, so it has to be over before they are pressed. */
  async function reload(address = page.url()) {
    const [resumed] = await Promise.all([page.waitForResponse(/\/stream/), page.goto(address)]);
    // `resumed.finished()` never settles for a request that Chromium reports as failed.
    if (resumed.status() === 200) await expect.poll(() => ended.has(resumed.request()), { timeout: 30_000 }).toBe(true);
  }
  async function say(text) {
    await page.getByLabel('Message', { exact: true }).fill(text);
    await click('Send');
  }
  /** Waits until the last message has this text and nothing streams, and gives what each message says. */
  async function settled(text) {
    await page.locator('ol[aria-busy=false] > li:last-child', { hasText: text }).waitFor();
    return page
      .getByRole('listitem')
      .evaluateAll((items) =>
        items.map((item) =>
          [...item.querySelectorAll('p, output, .file')].map(({ textContent }) => textContent).join(' | '),
        ),
      );
  }
  async function picture(name) {
    if (process.env.CHAT_SCREENSHOTS)
      await page.screenshot({ path: join(process.env.CHAT_SCREENSHOTS, `${name}.png`) });
  }
  return { page, problems, reload, click, say, settled, picture };
}

const GREETING_END = 'Tell me which one it is.';

test('a customer reloads, regenerates, stops, edits, answers a question and approves, across a kill', async () => {
  const { page, problems, reload, click, say, settled, picture } = await openPage(server.origin);
  await page
    .getByLabel('Attach')
    .setInputFiles({ name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('Hi') });
  await page.getByText('1 attached').waitFor();
  await say('<b>Hello</b>');
  await page.getByText('I have your attachment.').waitFor();
  await reload();
  expect(await settled(GREETING_END)).toEqual(['note.txt | <b>Hello</b>', expect.stringMatching(/^I have your[^|]+$/)]);

  await say('Who are you?');
  await page.getByRole('listitem').nth(3).waitFor();
  const first = await settled(GREETING_END);
  await click('Regenerate');
  await page.getByText('Let me see.').waitFor();
  const second = await settled(GREETING_END);
  expect(second).toEqual([...first.slice(0, 3), expect.stringMatching(/^Let me see/)]);
  await reload();
  expect(await settled(GREETING_END)).toEqual(second);

  await click('Edit');
  await page.getByLabel('Edited message').fill('Read me the terms');
  await click('Save');
  await page.getByText('Clause 1:').waitFor();
  await page.reload();
  const shownAtReload = await page.getByText('Clause 1:').textContent();
  await page.getByText(`Clause ${shownAtReload.split('Clause').length + 1}:`).waitFor();
  await click('Stop');
  const stopped = await settled('Clause 1:');
  expect([stopped.length, stopped[3].includes('Clause 200:')]).toEqual([4, false]);
  await reload();
  expect(await settled('Clause 1:')).toEqual(stopped);

  await click('Edit');
  await page.getByLabel('Edited message').fill('Refund order 42');
  await click('Save');
  await settled('Where should the money go?');
  await reload();
  await settled('Store credit');
  await picture('question');
  await click('Store credit');
  await settled('Approve');
  await say('Thanks!');
  await settled('Thanks!');
  await picture('approval');

  await killAndRestart();
  await reload();
  await settled('Thanks!');
  expect(payments()).toBe(0);
  await click('Approve');
  const whole = await settled(GREETING_END);
  expect(whole.slice(2, 5)).toEqual([
    'Refund order 42',
    'Order 42 cost $18. | Store credit | Thank you. Here is the refund. | Refunded $18 for order 42.',
    'Thanks!',
  ]);
  await reload();
  expect(await settled(GREETING_END)).toEqual(whole);
  expect([payments(), problems]).toEqual([1, []]);
});

test("a large refund is the manager's to approve, and a stranger cannot open the chat", async () => {
  const before = payments();
  const customer = await openPage(server.origin);
  await customer.say('Refund order 77');
  await customer.settled('My card');
  await customer.click('My card');
  await customer.settled('A manager has to approve this.');
  expect(await customer.page.getByRole('button', { name: 'Approve' }).count()).toBe(0);
  await customer.picture('manager');

  const stranger = await openPage(server.origin);
  await stranger.page.goto(customer.page.url());
  expect(await stranger.page.getByRole('alert').textContent()).toBe('You may not open this conversation.');

  const manager = await openPage(server.managerLink);
  await manager.reload(customer.page.url());
  await manager.settled('Approve');
  await manager.click('Approve');
  const shown = await manager.settled('three days to show.');
  await customer.click('Check again');
  expect(await customer.settled('three days to show.')).toEqual(shown);
  expect([payments() - before, customer.problems, manager.problems]).toEqual([1, [], []]);
});
