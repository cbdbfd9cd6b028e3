// Reading and writing text files, with errors that a model can act on.

import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

const MAX_FILE_BYTES = 8_000_000;

export const statOf = (file: string) => stat(file).catch(() => undefined);

/** `name` is what errors call the file. */
export async function readLines(file: string, name: string): Promise<string[]> {
  const info = await statOf(file);
  if (!info) throw new Error(`${name} does not exist. Use list to see what does.`);
  // Reading a pipe or a device might never end.
  if (!info.isFile())
    throw new Error(`${name} is ${info.isDirectory() ? 'a folder. Use list' : 'not a regular file'}.`);
  if (info.size > MAX_FILE_BYTES) throw new Error(`${name} has ${info.size} bytes. The limit is ${MAX_FILE_BYTES}.`);
  const bytes = await readFile(file);
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  const text = new TextDecoder(encoding).decode(bytes);
  if (text.includes('\0')) throw new Error(`${name} is a binary file of ${info.size} bytes.`);
  if (/-----BEGIN [A-Z ]*PRIVATE KEY/.test(text)) throw new Error(`${name} holds a private key, so it is not read.`);
  return text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [];
}

/** Renames a finished copy into place, so that a failed write leaves the old file whole. */
export async function replaceFile(file: string, content: string): Promise<void> {
  const draft = join(dirname(file), `.${randomUUID()}.tmp`);
  await mkdir(dirname(file), { recursive: true });
  try {
    await writeFile(draft, content, { flag: 'wx', mode: (await statOf(file))?.mode });
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}
