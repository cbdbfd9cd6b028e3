// The package as a user gets it: installed into an empty project outside the checkout.

import { execFile } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { codeBlocks } from '../docs/code-blocks.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const INSTALL_MS = 600_000;
const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => `loopchart${path.slice(1)}`);
const CORE = ['', '/machines', '/testing', '/check', '/inspect', '/durable', '/compaction'].map(
  (path) => `loopchart${path}`,
);
const PEERS = Object.keys(manifest.peerDependencies ?? {});
const [quickStart] = codeBlocks('README.md', readFileSync(join(ROOT, 'README.md'), 'utf8'));

const scratch = mkdtempSync(join(tmpdir(), 'loopchart-package-'));
const source = join(scratch, 'source');
afterAll(() => rmSync(scratch, { recursive: true }));

function run(cwd: string, command: string, args: string[], env = process.env): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(command, args, { cwd, env }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
  });
}
// No key or address from the environment reaches the code that is run.
const node = (cwd: string, ...args: string[]) => run(cwd, process.execPath, args, {});
const install = (cwd: string, ...specs: string[]) =>
  run(cwd, 'npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...specs]);
const tsc = (cwd: string, ...args: string[]) =>
  node(cwd, join(ROOT, 'node_modules/typescript/bin/tsc'), '--strict', '--target', 'es2023', ...args);
const testedVersion = (name: string) =>
  `${name}@${JSON.parse(readFileSync(join(ROOT, 'node_modules', name, 'package.json'), 'utf8')).version}`;

async function packed(): Promise<string> {
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  await run(source, 'npm', ['pack', '--pack-destination', scratch]);
  return join(scratch, `${manifest.name}-${manifest.version}.tgz`);
}

// A repository of the files as they are now, with no dist/, so that either way has to build its own.
beforeAll(async () => {
  const files = await run(ROOT, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\0'))
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(source, file));
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], [...author, 'commit', '--quiet', '-m', 'Snapshot']])
    await run(source, 'git', args);
});

describe.for([
  ['npm pack', packed],
  ['a git URL', async () => `git+${pathToFileURL(source).href}`],
] as const)('installed from %s', ([, specOf]) => {
  const project = mkdtempSync(join(scratch, 'project-'));
  const write = (file: string, text: string) => writeFileSync(join(project, file), text);

  async function expectToLoad(names: string[]): Promise<void> {
    write(
      'load.cjs',
      `(async () => {
      for (const name of ${JSON.stringify(names)}) {
        const required = Object.keys(require(name));
        const imported = Object.keys(await import(name));
        if (required.length > 0 && required.join() === imported.join()) console.log(name);
      }
    })();`,
    );
    expect((await node(project, 'load.cjs')).trim().split('\n')).toEqual(names);
  }

  async function expectToCompile(names: string[]): Promise<void> {
    const exports = names.map((name, index) => `export * as entry${index} from '${name}';`);
    // It compiles only if the types are really there: a missing one would be `any`.
    const misuse = "import { Agent } from 'loopchart';\n// @ts-expect-error\nnew Agent({ model: 1 });";
    for (const file of ['consumer.ts', 'consumer.cts']) write(file, [...exports, misuse].join('\n'));
    const strictest = ['--noEmit', '--skipLibCheck', 'false', '--noUncheckedIndexedAccess', '--types', 'node'];
    expect(await tsc(project, ...strictest, '--module', 'nodenext', 'consumer.ts', 'consumer.cts')).toBe('');
    expect(await tsc(project, ...strictest, '--module', 'preserve', 'consumer.ts')).toBe('');
  }

  beforeAll(async () => {
    write('package.json', JSON.stringify({ private: true, type: 'module' }));
    await install(project, await specOf(), testedVersion('@types/node'), testedVersion('zod'));
  }, INSTALL_MS);

  test('holds the build and the docs, and brings no optional peer along', () => {
    const held = readdirSync(join(project, 'node_modules/loopchart'));
    expect(held.toSorted()).toEqual(['LICENSE', 'README.md', 'dist', 'docs', 'package.json']);
    expect(PEERS).toContain('openai');
    expect(PEERS.filter((name) => existsSync(join(project, 'node_modules', name)))).toEqual([]);
  });

  test("the README's quick start compiles and prints its answer", async () => {
    expect(quickStart.marks, 'the quick start has to run with no key').toEqual([]);
    write('quick-start.ts', quickStart.code);
    await tsc(project, '--module', 'nodenext', '--types', 'node', 'quick-start.ts');
    expect(await node(project, 'quick-start.js')).toMatch(/\w/);
  });

  test('the core loads by import and by require() with no optional peer', () => expectToLoad(CORE));

  test('a strict consumer of the core compiles with no optional peer', () => expectToCompile(CORE));

  test('the loopchart command runs', async () => {
    const command = join(project, 'node_modules/.bin/loopchart');
    expect(await run(project, command, ['--help'], { PATH: process.env.PATH })).toContain('inspect');
  });

  describe('with the optional peers', () => {
    // The AI SDK's own declarations import @types/json-schema, and do not depend on it.
    const specs = [...[...PEERS, '@types/pg'].map(testedVersion), '@types/json-schema@7'];
    beforeAll(() => install(project, ...specs), INSTALL_MS);

    test('every entry point loads by import and by require()', () => expectToLoad(ENTRY_POINTS));

    test('a strict consumer of every entry point compiles', () => expectToCompile(ENTRY_POINTS));

    // `tsc --init` turns this on.
    test("the docs' examples on stores compile with exactOptionalPropertyTypes", async () => {
      const files = ['durable', 'temporal'].flatMap((page) =>
        codeBlocks(page, readFileSync(join(ROOT, `docs/${page}.md`), 'utf8')).map(({ line, code }) => {
          write(`${page}-${line}.ts`, code);
          return `${page}-${line}.ts`;
        }),
      );
      const flags = ['--noEmit', '--skipLibCheck', '--exactOptionalPropertyTypes', '--types', 'node'];
      expect(await tsc(project, ...flags, '--module', 'nodenext', ...files)).toBe('');
    });
  });
});
