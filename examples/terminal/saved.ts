// Keeps a folder's conversations on disk, a file for each. Node 20 has no SQLite; on a later one, use `sqliteStore`.

import { createHash } from 'node:crypto';
import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { memoryStore, type ConversationStore } from 'loopchart/durable';

/** Outside the working folder, where the model's tools cannot reach. */
export function savingFolder(workingFolder: string, env: NodeJS.ProcessEnv): string {
  const name = createHash('sha256').update(workingFolder).digest('hex').slice(0, 16);
  return join(env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'loopchart-terminal', name);
}

export class SavedConversations {
  /** It works in memory, and adds each entry to its conversation's file as one line. */
  readonly store: ConversationStore;
  readonly #memory = memoryStore();
  readonly #folder: string;
  /** By id: the size of the file as this process left it. */
  readonly #sizes = new Map<string, number>();

  constructor(folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.#folder = folder;
    const memory = this.#memory;
    this.store = {
      ...memory,
      create: async (id, logId, data, summary) => {
        if (!this.#sizes.has(id)) this.#save(id, data);
        return memory.create(id, logId, data, summary);
      },
      append: async (id, append) => {
        const log = await memory.read(id, append.after ?? Infinity);
        const isNext = append.after === undefined || log?.entries.length === 0;
        if (isNext && append.data !== undefined) this.#save(id, append.data);
        return memory.append(id, append);
      },
    };
  }

  /** Reads a conversation into the store: the one with this id, or else the latest. Gives its id. */
  async load(wanted?: string): Promise<string> {
    const ids = readdirSync(this.#folder)
      .map((name) => basename(name, '.jsonl'))
      .sort((a, b) => statSync(this.#fileOf(b)).mtimeMs - statSync(this.#fileOf(a)).mtimeMs);
    const id = ids.find((each) => wanted === undefined || each === wanted);
    if (ids.length === 0) throw new Error('This folder has no saved conversation to resume.');
    if (id === undefined) throw new Error(`This folder has no conversation "${wanted}". It has: ${ids.join(', ')}.`);

    const bytes = readFileSync(this.#fileOf(id));
    // A line without its end is a write that a crash cut short.
    const size = bytes.lastIndexOf('\n') + 1;
    if (size < bytes.length) truncateSync(this.#fileOf(id), size);
    this.#sizes.set(id, size);
    const [first = '', ...others] = bytes.toString('utf8', 0, size).trimEnd().split('\n');
    await this.#memory.create(id, id, first);
    for (const data of others) await this.#memory.append(id, { logId: id, data });
    return id;
  }

  #fileOf(id: string): string {
    return join(this.#folder, `${id}.jsonl`);
  }

  #save(id: string, data: string): void {
    const file = this.#fileOf(id);
    const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
    if (size !== (this.#sizes.get(id) ?? 0)) throw new Error(`Another terminal has written to conversation ${id}.`);
    appendFileSync(file, `${data}\n`, { mode: 0o600, flush: true });
    this.#sizes.set(id, size + Buffer.byteLength(data) + 1);
  }
}
