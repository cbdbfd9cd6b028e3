import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { Agent, textOf } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { describeWrite, workspaceTools } from '../../examples/terminal/tools.ts';
import { Workspace } from '../../examples/terminal/workspace.ts';
import { widened } from '../support/widen.ts';

let base: string;
let workspace: Workspace;
const at = (path: string) => join(base, 'work', path);
const outside = (path = '') => join(base, 'work-other', path);

beforeEach(async () => {
  base = mkdtempSync(join(tmpdir(), 'loopchart-tools-'));
  for (const folder of [at('src'), at('.git'), at('node_modules'), outside()]) mkdirSync(folder, { recursive: true });
  writeFileSync(at('src/a.txt'), 'one\nTwo needle\n');
  for (const file of [outside('b.txt'), at('.env'), at('.git/config')]) writeFileSync(file, 'HIDDEN needle');
  writeFileSync(at('node_modules/c.js'), 'needle');
  symlinkSync(outside(), at('out'));
  symlinkSync(outside('b.txt'), at('out.txt'));
  symlinkSync(outside('new.txt'), at('broken'));
  symlinkSync(at('.env'), at('settings'));
  symlinkSync(at('src/a.txt'), at('alias'));
  symlinkSync(at('.'), at('src/loop'));
  workspace = await Workspace.open(at('.'));
});
afterEach(() => rmSync(base, { recursive: true }));

async function call(name: string, args: Record<string, unknown>, decide = () => true) {
  let asked = false;
  const agent = new Agent({
    model: scriptedModel([{ toolCalls: [{ name, arguments: args }] }, 'Done.']),
    tools: workspaceTools(workspace),
    onApproval: () => {
      asked = true;
      return decide();
    },
  });
  const result = (await agent.prompt('Go')).messages.find(({ role }) => role === 'toolResult');
  return { text: textOf(result), isError: result.isError, asked };
}
const refused = (why: string) => ({ text: expect.stringContaining(why), isError: true, asked: false });

test('lists, reads and searches the folder without asking', async () => {
  expect(await call('list', { path: 'src' })).toEqual({ text: 'a.txt\nloop', isError: false, asked: false });
  expect((await call('read', { path: 'alias' })).text).toBe('one\nTwo needle\n');
  expect((await call('read', { path: at('src/a.txt'), fromLine: 2 })).text).toBe('Two needle\n');
  expect((await call('search', { text: 'NEEDLE' })).text).toBe('src/a.txt:2: Two needle');
  expect((await call('list', {})).text).not.toMatch(/\.env|\.git/);
});

test.for(['list', 'read', 'search', 'write'])('%s refuses paths that lead outside or to secrets', async (name) => {
  const attempt = (path: string) => call(name, { path, text: 'needle', content: 'x' });
  for (const path of ['..', '../work-other/b.txt', 'src/../../x', outside('b.txt'), 'out', 'out/new/c.txt', 'out.txt'])
    expect(await attempt(path), path).toEqual(refused('outside the working folder'));
  for (const path of ['.env', '.ENV', 'src/.env.local', 'prod.env', 'settings', '.git/config', 'tls.key', '.npmrc'])
    expect(await attempt(path), path).toEqual(refused('may hold secrets'));
  expect(await attempt('broken')).toEqual(refused('broken link'));
});

test('no path reads or changes what is outside or secret', async () => {
  const names = [
    '..',
    '.',
    '',
    'src',
    'loop',
    'out',
    'out.txt',
    'broken',
    'settings',
    '.env',
    'work',
    'work-other',
    'b.txt',
  ];
  const paths = fc
    .array(fc.constantFrom(...names), { minLength: 1, maxLength: 4 })
    .map((parts) => `./${parts.join('/')}`);
  await fc.assert(
    fc.asyncProperty(paths, fc.constantFrom('read', 'search', 'write'), async (path, name) => {
      expect((await call(name, { path, text: 'needle', content: 'x' })).text).not.toContain('HIDDEN');
    }),
    { seed: 1, numRuns: widened(30) },
  );
  expect([readdirSync(base), readdirSync(outside())]).toEqual([['work', 'work-other'], ['b.txt']]);
  for (const file of [outside('b.txt'), at('.env')]) expect(readFileSync(file, 'utf8')).toBe('HIDDEN needle');
});

test.for(['..notes', '.env.example', 'environment.ts', 'secrets.ts'])(
  'reads %s, which only looks forbidden',
  async (path) => {
    writeFileSync(at(path), 'fine');
    expect((await call('read', { path })).text).toBe('fine\n');
  },
);

test.for(['utf8', 'utf16le'] as const)(
  'reads %s with a byte order mark and CRLF like a clean file',
  async (encoding) => {
    writeFileSync(at('saved.txt'), '\uFEFFé\r\n\r\nb\r\n', encoding);
    expect((await call('read', { path: 'saved.txt' })).text).toBe('é\n\nb\n');
  },
);

test('says why it does not read a file', async () => {
  writeFileSync(at('image'), Buffer.from([137, 80, 0, 1]));
  writeFileSync(at('huge'), 'x'.repeat(8_000_001));
  writeFileSync(at('deploy'), `-----BEGIN OPENSSH ${'PRIVATE'} KEY-----`);
  execFileSync('mkfifo', [at('pipe')]);
  const reasons = {
    image: 'binary',
    huge: 'The limit is',
    deploy: 'private key',
    pipe: 'not a regular file',
    src: 'a folder',
    none: 'does not exist',
  };
  for (const [path, why] of Object.entries(reasons)) expect(await call('read', { path })).toEqual(refused(why));
  expect((await call('search', { text: 'needle' })).text).toBe('src/a.txt:2: Two needle');
});

test('gives a long file in pages that add up to it, and marks what it cuts', async () => {
  const content = Array.from({ length: 10_000 }, (_, line) => `line ${line}\n`).join('');
  writeFileSync(at('long'), content);
  const pages: string[] = [];
  for (let fromLine = 1; fromLine;) {
    const [page, next] = (await call('read', { path: 'long', fromLine })).text.split(/\[.*fromLine (\d+)\.\]$/);
    pages.push(page);
    fromLine = Number(next);
  }
  expect([pages.length, pages.join('')]).toEqual([3, content]);
  expect((await call('search', { text: 'line' })).text).toMatch(/long:50: line 49\n\[More lines match/);
  writeFileSync(at('wide'), 'x'.repeat(5000));
  expect((await call('read', { path: 'wide' })).text).toMatch(/^x{2000} \[line cut\]\n$/);
});

test('writes only after a yes', async () => {
  const args = { path: 'new/notes.md', content: 'é' };
  expect(await call('write', args, () => false)).toMatchObject({ isError: true, asked: true });
  expect(readdirSync(at('.'))).not.toContain('new');
  expect(await call('write', args)).toEqual({ text: 'Wrote 2 bytes to new/notes.md.', isError: false, asked: true });
  expect(readFileSync(at('new/notes.md'), 'utf8')).toBe('é');
});

test('a replaced file keeps its mode, and a hard link to it keeps its text', async () => {
  linkSync(outside('b.txt'), at('run.sh'));
  chmodSync(at('run.sh'), 0o700);
  await call('write', { path: 'run.sh', content: 'new' });
  expect([readFileSync(at('run.sh'), 'utf8'), statSync(at('run.sh')).mode & 0o777]).toEqual(['new', 0o700]);
  expect(readFileSync(outside('b.txt'), 'utf8')).toBe('HIDDEN needle');
});

test('refuses a write whose path began to lead outside while the question was open', async () => {
  const relink = () => (symlinkSync(outside(), at('later')), true);
  expect((await call('write', { path: 'later/c.txt', content: 'x' }, relink)).text).toContain('outside the working');
  expect(readdirSync(outside())).toEqual(['b.txt']);
});

test('the question names the real file, and says whether it exists', async () => {
  expect(await describeWrite(workspace, 'alias')).toBe('Replace src/a.txt');
  expect(await describeWrite(workspace, 'b.txt')).toBe('Create b.txt');
});
