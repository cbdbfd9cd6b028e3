// Lets the person change a text in their own editor.

import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Blocks until the editor has closed, so that nothing else reads the keys or draws meanwhile. */
export function editInEditor(text: string, env: NodeJS.ProcessEnv = process.env): string {
  const editor = env.VISUAL || env.EDITOR || (process.platform === 'win32' ? 'notepad' : 'vi');
  const folder = mkdtempSync(join(tmpdir(), 'loopchart-edit-'));
  // The name is not the model's, since it goes into a command.
  const file = join(folder, 'write.txt');
  const { isRaw } = process.stdin;
  try {
    writeFileSync(file, text);
    if (isRaw) process.stdin.setRawMode(false);
    // The variable may have options, as in "code --wait".
    const { status } = spawnSync(`${editor} "${file}"`, { shell: true, stdio: 'inherit' });
    if (status !== 0) throw new Error(`${editor} failed, so nothing is changed. EDITOR names the editor to use.`);
    return readFileSync(file, 'utf8');
  } finally {
    if (isRaw) process.stdin.setRawMode(true);
    rmSync(folder, { recursive: true, force: true });
  }
}
