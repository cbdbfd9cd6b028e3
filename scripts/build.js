// Builds dist/: one bundle for each entry point in package.json, and the declarations.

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

rmSync('dist', { recursive: true, force: true });
// A few chunks load much faster than a file for each module.
await build({
  entryPoints,
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  packages: 'external',
  target: 'es2023',
});
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });
