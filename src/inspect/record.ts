// Recording agents, for a trace file or for the live page.

import type { Agent } from '../kernel/handle/agent.ts';
import { Content } from './content.ts';
import { Log } from './log.ts';
import { Tap, type Identity, type Recording } from './tap.ts';

export interface RecordOptions {
  /** Shown at the top of the page. */
  title?: string;
  /** False leaves out prompts, replies, arguments, results and error messages, and keeps their lengths. */
  content?: boolean;
  /** How much JSON is kept before the oldest entries are dropped. 16 MB by default. */
  maxBytes?: number;
}

export interface WatchOptions {
  /** The agent's name on the page. */
  name?: string;
}

export interface TraceRecorder {
  /** The trace so far, as JSON Lines. */
  text(): string;
  /** Writes the trace so far to a file. A new file is readable by its owner only. */
  save(path: string | URL): Promise<void>;
  /** Puts a remark of your own into the trace, at this moment. */
  note(text: string): void;
  /** Stops recording. What was recorded stays. */
  stop(): void;
}

export class Recorder implements Recording {
  readonly log: Log;
  readonly content: Content;
  stopped = false;
  readonly #taps = new WeakMap<object, Tap>();
  #count = 0;

  constructor({ title, content = true, maxBytes = 16_000_000, ...unknown }: RecordOptions) {
    // A misspelt `content: false` must not record everything.
    for (const key of Object.keys(unknown)) throw new TypeError(`The inspector has no option "${key}".`);
    if (typeof content !== 'boolean') throw new TypeError('"content" must be true or false.');
    if (title !== undefined && typeof title !== 'string') throw new TypeError('"title" must be a string.');
    if (typeof maxBytes !== 'number' || !(maxBytes > 0)) throw new TypeError('"maxBytes" must be a number above 0.');
    this.log = new Log(maxBytes, title);
    this.content = new Content(content);
  }

  watch<Context>(agent: Agent<Context>, { name }: WatchOptions = {}): Tap {
    if (typeof agent?.onNested !== 'function') throw new TypeError('Only an Agent can be watched.');
    if (name !== undefined && typeof name !== 'string') throw new TypeError('"name" must be a string.');
    if (this.stopped) throw new Error('This inspector is closed. Start another with startInspector().');
    return this.#tap(agent as Agent, { name: name ?? (this.#count === 0 ? 'agent' : `agent ${this.#count + 1}`) });
  }

  nest(child: Agent, parent: Tap, call: string, name: string): void {
    this.#tap(child, { name, parent, call });
  }

  async save(path: string | URL): Promise<void> {
    const text = this.log.text();
    // Loaded late, so that recording also works where there are no files.
    const { writeFile } = await import('node:fs/promises');
    await writeFile(path, text, { mode: 0o600 });
  }

  #tap(agent: Agent, identity: Omit<Identity, 'id'>): Tap {
    let tap = this.#taps.get(agent);
    if (!tap || tap.stopped) this.#taps.set(agent, (tap = new Tap(agent, { ...identity, id: ++this.#count }, this)));
    return tap;
  }
}

/** Records an agent, and the agents nested in it, from now on. No server is started. */
export function recordTrace<Context>(
  agent: Agent<Context>,
  { name, ...options }: RecordOptions & WatchOptions = {},
): TraceRecorder {
  const recorder = new Recorder(options);
  const tap = recorder.watch(agent, { name });
  return {
    text: () => recorder.log.text(),
    save: (path) => recorder.save(path),
    note(text) {
      if (typeof text !== 'string') throw new TypeError('A note must be a string.');
      tap.note(text);
    },
    stop() {
      recorder.stopped = true;
      tap.stop();
    },
  };
}
