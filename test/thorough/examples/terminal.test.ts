// The terminal example as a process of its own.

import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { testServer } from '../../support/provider-server/vitest.ts';

const folder = mkdtempSync(join(tmpdir(), 'loopchart-start-'));
writeFileSync(join(folder, 'plan.txt'), 'Plant quinces\n');
const state = mkdtempSync(join(tmpdir(), 'loopchart-state-'));
afterAll(() => [folder, state].forEach((each) => rmSync(each, { recursive: true })));

/** Made-up keys, with addresses that lead to the test's own server. */
const environment = (url: string) => ({
  PATH: process.env.PATH,
  XDG_STATE_HOME: state,
  ANTHROPIC_API_KEY: 'made-up-anthropic',
  ANTHROPIC_BASE_URL: url,
  OPENAI_API_KEY: 'made-up-openai',
  OPENAI_BASE_URL: url,
  OPENAI_ORG_ID: 'made-up-organization',
});

const start = (url: string, ...args: string[]) =>
  new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    const options = { cwd: new URL('../../..', import.meta.url), env: environment(url) };
    const argv = ['--import', 'tsx', 'examples/terminal/main.ts', '--dir', folder, ...args];
    execFile(process.execPath, argv, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

test('with no terminal the demo runs once, and sends and writes nothing although keys are set', async () => {
  const server = await testServer();
  const { code, stdout, stderr } = await start(server.url);
  expect([code, stderr, server.connections, readdirSync(folder)]).toEqual([0, '', 0, ['plan.txt']]);
  expect(stdout).toMatch(/scripted demo[^]*Inspector +http:\/\/127\.0\.0\.1:\d+/);
  expect(stdout).toMatch(/steering-drain[^]*streaming[^]*tool-preflight[^]*tool-batch[^]*follow-up-check[^]*idle/);
  expect(stdout).toContain('I read 1 line of plan.txt, starting with: Plant quinces');
  expect(stdout).not.toContain('\x1b');
});

test("a compatible server gets the prompt and the tools' results, and no provider's key, and --resume goes on", async () => {
  const server = await testServer([{ calls: [{ name: 'read', arguments: { path: 'plan.txt' } }] }, 'It is quinces.']);
  const { code, stdout } = await start(server.url, '--model', 'llama3:8b', '--base-url', server.url, 'Which', 'tree?');
  expect([code, stdout]).toEqual([0, expect.stringContaining('It is quinces.')]);
  const { wire, body, headers } = server.requests[1];
  expect([wire, body.model]).toEqual(['chat', 'llama3:8b']);
  expect(JSON.stringify(body.messages)).toMatch(/Which tree\?.*Plant quinces/);
  expect(JSON.stringify(headers)).not.toContain('made-up');

  const later = await testServer(['In autumn.']);
  const flags = ['--model', 'llama3:8b', '--base-url', later.url, '--context-window', '8000'];
  const resumed = await start(later.url, ...flags, '--resume', 'When?');
  expect(resumed.stdout).toMatch(/you: Which tree\?[^]*In autumn\.[^]*Context +█+░+ \d+%, [\d,]+ of 8,000 tokens/);
  expect(JSON.stringify(later.requests[0].body.messages)).toMatch(/Which tree\?.*It is quinces.*When\?/);
});

test('a failed run shows its cause and exits with 1', async () => {
  const server = await testServer([
    { status: 400, error: { type: 'invalid_request_error', message: 'No such model' } },
  ]);
  const { code, stdout } = await start(server.url, '--model', 'anthropic:x', '--base-url', server.url);
  expect([code, stdout]).toEqual([1, expect.stringContaining('No such model')]);
  expect(JSON.stringify(server.requests[0].headers)).not.toContain('made-up');
});
