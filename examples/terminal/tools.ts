// Three tools that only read, and one that writes after asking.

import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { tool } from 'loopchart';
import { z } from 'zod';
import { readLines, replaceFile, statOf } from './files.ts';
import { isSecret, type Workspace } from './workspace.ts';

const MAX = { entries: 500, pageChars: 40_000, lineChars: 2000, matches: 50, matchChars: 200 };
const path = z.string().describe('Relative to the working folder');

const cut = (line: string, chars: number): string =>
  line.length > chars ? `${line.slice(0, chars).toWellFormed()} [line cut]` : line;

const entriesOf = async (folder: string) =>
  (await readdir(folder, { withFileTypes: true }))
    .filter(({ name }) => !isSecret(name))
    .sort((a, b) => (a.name < b.name ? -1 : 1));

/** Follows no link, so it stays in the folder and cannot go round in circles. */
async function* filesUnder(folder: string): AsyncGenerator<string> {
  for (const entry of await entriesOf(folder).catch(() => [])) {
    if (entry.isFile()) yield join(folder, entry.name);
    else if (entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name))
      yield* filesUnder(join(folder, entry.name));
  }
}

export function workspaceTools(workspace: Workspace) {
  const list = tool({
    name: 'list',
    description: 'List a folder. The names of folders end in "/". Files that may hold secrets are left out.',
    parameters: z.object({ path: path.default('.') }),
    repeatable: true,
    async execute({ path }) {
      const folder = await workspace.locate(path);
      if (!(await statOf(folder))?.isDirectory()) throw new Error(`${path} is not a folder.`);
      const names = (await entriesOf(folder)).map((entry) => entry.name + (entry.isDirectory() ? '/' : ''));
      const left = names.splice(MAX.entries).length;
      return [...names, ...(left ? [`[${left} more entries]`] : [])].join('\n') || '[empty folder]';
    },
  });

  const read = tool({
    name: 'read',
    description: 'Read a text file. A long one comes a page at a time.',
    parameters: z.object({ path, fromLine: z.int().min(1).default(1) }),
    repeatable: true,
    async execute({ path, fromLine }) {
      const lines = await readLines(await workspace.locate(path), path);
      if (lines.length === 0) return '[empty file]';
      if (fromLine > lines.length) throw new Error(`${path} ends at line ${lines.length}.`);
      let page = '';
      for (const [index, line] of lines.slice(fromLine - 1).entries()) {
        if (page.length > MAX.pageChars)
          return `${page}[${lines.length} lines in all. Read on with fromLine ${fromLine + index}.]`;
        page += `${cut(line, MAX.lineChars)}\n`;
      }
      return page;
    },
  });

  const search = tool({
    name: 'search',
    description: 'Find the lines that contain a text, in any case. Skips node_modules, hidden folders and links.',
    parameters: z.object({ text: z.string().min(1), path: path.default('.') }),
    repeatable: true,
    async execute({ text, path }, { signal }) {
      const start = await workspace.locate(path);
      const isFolder = (await statOf(start))?.isDirectory();
      const wanted = text.toLowerCase();
      const matches: string[] = [];
      for await (const file of isFolder ? filesUnder(start) : [start]) {
        signal.throwIfAborted();
        const name = workspace.nameOf(file);
        const lines = await (isFolder ? readLines(file, name).catch(() => []) : readLines(file, name));
        for (const [index, line] of lines.entries()) {
          if (!line.toLowerCase().includes(wanted)) continue;
          if (matches.length === MAX.matches) return `${matches.join('\n')}\n[More lines match. Narrow the search.]`;
          matches.push(`${name}:${index + 1}: ${cut(line.trim(), MAX.matchChars)}`);
        }
      }
      return matches.join('\n') || '[no match]';
    },
  });

  const write = tool({
    name: 'write',
    description: 'Create a text file, or replace one whole. The user is asked first.',
    parameters: z.object({ path, content: z.string() }),
    executionMode: 'sequential',
    // A policy that throws refuses the call, so nobody is asked about a write that could not be made.
    needsApproval: async ({ path }) => Boolean(await writableFile(workspace, path)),
    async execute({ path, content }) {
      // Located again, since the folder may have changed while the question was open.
      const file = await writableFile(workspace, path);
      await replaceFile(file, content);
      return `Wrote ${Buffer.byteLength(content)} bytes to ${workspace.nameOf(file)}.`;
    },
  });

  return [list, read, search, write];
}

async function writableFile(workspace: Workspace, path: string): Promise<string> {
  const file = await workspace.locate(path);
  if ((await statOf(file))?.isFile() === false) throw new Error(`${path} exists and is not a regular file.`);
  return file;
}

/** What a `write` call would do, for the person who decides. It names the real file, which a link may hide. */
export async function describeWrite(workspace: Workspace, path: string): Promise<string> {
  const file = await workspace.locate(path);
  return `${(await statOf(file)) ? 'Replace' : 'Create'} ${workspace.nameOf(file)}`;
}
