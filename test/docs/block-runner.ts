// Type-checks blocks in one compiler run, and runs them in one process, since starting either is what takes the time.

import { fork, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import tsconfig from '../../tsconfig.json' with { type: 'json' };
import type { CodeBlock } from './code-blocks.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const TIME_LIMIT_MS = 100_000;

export class BlockRunner {
  readonly #files = new Map<CodeBlock, string>();
  readonly #modules: string;
  readonly #folders = mkdtempSync(join(tmpdir(), 'loopchart-docs-'));
  readonly #diagnostics: string[];
  #child: ChildProcess | undefined;
  #output = '';

  constructor(blocks: CodeBlock[]) {
    // Inside the checkout, so that a block finds the installed packages.
    mkdirSync(join(ROOT, '.cache'), { recursive: true });
    this.#modules = mkdtempSync(join(ROOT, '.cache', 'docs-'));
    for (const [index, block] of blocks.entries()) {
      const file = `${index}-${block.page.replaceAll(/\W/g, '-')}.${block.extension}`;
      this.#files.set(block, file);
      // The padding makes the line numbers in errors those of the page.
      writeFileSync(join(this.#modules, file), '\n'.repeat(block.line) + block.code);
    }
    const config = { extends: '../../tsconfig.json', include: ['.'] };
    writeFileSync(join(this.#modules, 'tsconfig.json'), JSON.stringify(config));
    const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
    const { stdout } = spawnSync(process.execPath, [tsc, '--pretty', 'false'], {
      cwd: this.#modules,
      encoding: 'utf8',
    });
    this.#diagnostics = stdout.split(/\n(?=\S)/);
  }

  typeErrors(block: CodeBlock): string[] {
    const file = this.#files.get(block);
    return this.#diagnostics.filter((text) => text.startsWith(file)).map((text) => text.replace(file, block.page));
  }

  /** Gives nothing if the block runs to its end, and else what went wrong. */
  async failureOf(block: CodeBlock): Promise<string | undefined> {
    const child = (this.#child ??= this.#start());
    const url = pathToFileURL(join(this.#modules, this.#files.get(block))).href;
    this.#output = '';
    child.send({ url, folder: mkdtempSync(join(this.#folders, 'block-')) });
    const timer = setTimeout(() => {
      this.#output += `\nIt still ran after ${TIME_LIMIT_MS} ms. Does it leave a server or a timer open?`;
      child.kill('SIGKILL');
    }, TIME_LIMIT_MS);
    const done = new AbortController();
    const [outcome] = await Promise.race(['message', 'close'].map((name) => once(child, name, done)));
    done.abort();
    clearTimeout(timer);
    if (outcome === 'finished') return undefined;
    this.#child = undefined;
    return `The block did not reach its end (exit code ${outcome}).\n${this.#output}`;
  }

  close(): void {
    this.#child?.kill();
    for (const folder of [this.#modules, this.#folders]) rmSync(folder, { recursive: true, force: true });
  }

  #start(): ChildProcess {
    const paths = { ...tsconfig.compilerOptions.paths, 'loopchart/check': ['./test/docs/patient-check.ts'] };
    const config = { extends: join(ROOT, 'tsconfig.json'), compilerOptions: { baseUrl: ROOT, paths } };
    const configFile = join(this.#folders, 'tsconfig.json');
    writeFileSync(configFile, JSON.stringify(config));
    const child = fork(new URL('block-process.js', import.meta.url), {
      cwd: ROOT,
      execArgv: ['--import', pathToFileURL(createRequire(import.meta.url).resolve('tsx')).href],
      // No key or address from the environment reaches a block.
      env: { PATH: process.env.PATH, TSX_TSCONFIG_PATH: configFile },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (this.#output += chunk));
    return child;
  }
}
