// The page as one HTML text. In the package, scripts/build.js replaces this module with its result. From the source it
// is built on first use, so it always shows the charts as they are.

import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export interface BuiltPage {
  html: string;
  /** The content security policy, which allows the page's own script and style by their hashes. */
  policy: string;
}

let page: Promise<BuiltPage> | undefined;

async function build(): Promise<BuiltPage> {
  const cwd = fileURLToPath(new URL('../..', import.meta.url));
  // In another process, because laying the charts out would hold up this one's agents.
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'scripts/page.ts'], { cwd });
  return JSON.parse(stdout) as BuiltPage;
}

export const builtPage = (): Promise<BuiltPage> => (page ??= build());
