// Builds dist/: one bundle for each entry point in package.json, the command, and the declarations.

import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { basename } from 'node:path';
import { build } from 'esbuild';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entryPoints = Object.values(exports)
  .filter(({ types }) => types)
  .map(({ types, default: file }) => ({
    in: types.replace('dist/types/', '').replace('.d.ts', '.ts'),
    out: basename(file, '.js'),
  }));

// The package carries the inspector's page ready made, in place of the module that makes it.
const page = execFileSync(process.execPath, ['--import', 'tsx', 'scripts/page.ts'], { encoding: 'utf8' });
const inlinePage = {
  name: 'inline-page',
  setup: ({ onLoad }) =>
    onLoad({ filter: /built-page\.ts$/ }, () => ({ contents: `export const builtPage = async () => (${page});` })),
};

rmSync('dist', { recursive: true, force: true });
// A few chunks load much faster than a file for each module.
await build({
  entryPoints: [...entryPoints, { in: 'src/cli.ts', out: 'cli' }],
  plugins: [inlinePage],
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  packages: 'external',
  target: 'es2023',
});
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });
