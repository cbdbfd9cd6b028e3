// Every ```ts block in README.md and docs/ is type-checked, and run as a module of its own in an empty folder.
//
//   ```ts no-run    type-checked only: it needs a key or a server
//   ```ts node22    run only on Node 22 and later: it needs node:sqlite, say
//
// For one page: DOCS_PAGE=docs/tools.md npm run test:thorough -- docs

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { BlockRunner, ROOT } from '../docs/block-runner.ts';
import { codeBlocks } from '../docs/code-blocks.ts';

const RUNS_HERE = { 'no-run': false, node22: Number.parseInt(process.versions.node) >= 22 };

const pages = process.env.DOCS_PAGE
  ? [process.env.DOCS_PAGE]
  : [
      'README.md',
      ...readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' }).map((name) => `docs/${name}`),
    ];
const blocks = pages
  .filter((page) => page.endsWith('.md'))
  .flatMap((page) => codeBlocks(page, readFileSync(join(ROOT, page), 'utf8')));

const sample = (code: string) => codeBlocks('sample.md', `# Sample\r\n\r\n\`\`\`ts\r\n${code}\r\n\`\`\`\r\n`)[0];
const mistyped = sample("import { Agent } from 'loopchart';\nnew Agent({ model: 1 });");
const failsLate = sample("setImmediate(() => { throw new Error('too late'); });");

// What the tutorial tells its reader to change, in its last program.
const tutorial = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8');
const desk = codeBlocks('docs/tutorial.md', tutorial).at(-1);
const exercises = [...tutorial.matchAll(/`([^`]+)` to `([^`]+)`/g)].map(([change, from, to]) => ({
  change,
  block: { ...desk, code: desk.code.replace(from, to) },
}));

let runner: BlockRunner;
beforeAll(() => {
  runner = new BlockRunner([mistyped, failsLate, ...exercises.map(({ block }) => block), ...blocks]);
}, 120_000);
afterAll(() => runner.close());

test.for(blocks.map((block) => [`${block.page}:${block.line}`, block] as const))('%s works', async ([, block]) => {
  expect(Object.keys(RUNS_HERE), 'the marks that a block may have').toEqual(expect.arrayContaining(block.marks));
  expect(runner.typeErrors(block)).toEqual([]);
  if (block.marks.every((mark) => RUNS_HERE[mark])) expect(await runner.failureOf(block)).toBeUndefined();
});

test('each change that the tutorial invites breaks its proof', async () => {
  expect(exercises).not.toEqual([]);
  for (const { change, block } of exercises)
    expect(await runner.failureOf(block), change).toContain('Verdict: violated');
});

describe('the check itself', () => {
  // The compiler looks at no types while any file has a syntax error, and every block would then pass.
  test('reports a type error at its line of the page', () => {
    expect(runner.typeErrors(mistyped)).toEqual([expect.stringMatching(/^sample\.md\(5,\d+\): error TS2322/)]);
  });

  test('reports an error thrown after the last line has run', async () => {
    expect(await runner.failureOf(failsLate)).toContain('too late');
  });
});
