// Builds the inspector's page, with the charts laid out, and prints it as JSON: see src/inspect/built-page.ts.

import { createHash } from 'node:crypto';
import { build } from 'esbuild';
import type { BuiltPage } from '../src/inspect/built-page.ts';
import { layOutCharts } from './layout/index.ts';

const ICON =
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-3 -3 22 22"><rect x="-3" y="-3" width="22" height="22" rx="6" fill="#5448e6"/><path d="M13 8a5 5 0 1 1-1.6-3.7M11.8 1.6v3h-3" fill="none" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>';

async function bundle(entry: string, define: Record<string, string> = {}): Promise<string> {
  const { outputFiles } = await build({ entryPoints: [entry], bundle: true, minify: true, write: false, define });
  return outputFiles.map(({ text }) => text).join('');
}

const hash = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

const style = await bundle('src/inspect/page/style/index.css');
const script = await bundle('src/inspect/page/main.ts', { CHARTS: JSON.stringify(await layOutCharts()) });

const page: BuiltPage = {
  html: `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>loopchart inspector</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${style}</style>
<body>
<script>${script}</script>
</html>
`,
  policy: [
    "default-src 'none'",
    `script-src ${hash(script)}`,
    `style-src ${hash(style)}`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
};
process.stdout.write(JSON.stringify(page));
