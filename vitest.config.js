import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import tsconfig from './tsconfig.json' with { type: 'json' };

// Tests import the public names, which resolve to the source.
const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [path]]) => ({
  find: new RegExp(`^${name}$`),
  replacement: fileURLToPath(new URL(path, import.meta.url)),
}));

const inTests = (path) => new URL(`test/${path}`, import.meta.url);

/** The tests that look further when WIDEN is set. */
const widenable = readdirSync(inTests(''), { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.test.ts') && !file.startsWith('integration/'))
  .filter((file) => readFileSync(inTests(file), 'utf8').includes('/support/widen.ts'))
  .map((file) => `test/${file}`);

// Time limits are there to end a hang. None may be so short that a slow machine meets it.
const project = (test) => ({
  resolve: { alias },
  test: { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 30_000 } }, ...test },
});

export default defineConfig({
  test: {
    // By default one core is kept free, which leaves a machine of two with one worker.
    maxWorkers: '100%',
    projects: [
      project({
        name: 'unit',
        include: ['test/**/*.test.ts'],
        exclude: ['test/integration/**', 'test/thorough/**'],
        // Modules are loaded once for each worker, so a test that needs `vi.mock` belongs in test/thorough.
        isolate: false,
        // These tests are too short to repay V8's optimizing compiler. Without it, and with fewer garbage
        // collections, they take a fifth less CPU.
        execArgv: ['--no-opt', '--min-semi-space-size=32', '--max-semi-space-size=32'],
        setupFiles: ['test/support/clean-slate.ts'],
      }),
      project({
        name: 'thorough',
        include: ['test/thorough/**/*.test.ts', ...widenable],
        env: { WIDEN: process.env.WIDEN ?? '5' },
        testTimeout: 300_000,
      }),
      project({
        name: 'integration',
        include: ['test/integration/**/*.test.ts'],
        exclude: ['**/node_modules/**'],
        fileParallelism: false,
      }),
    ],
  },
});
