// Recording agents, for a trace file or for the live page.

import type { AnyStateMachine } from 'xstate';
import { readLog } from '../durable/format.ts';
import type { ConversationStore } from '../durable/store.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import type { Debugger } from './debugger/index.ts';
import { Log } from './log.ts';
import { factsOfLog } from './stored.ts';
import { Tap, type Identity, type Recording } from './tap.ts';
import type { Story } from './trace.ts';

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
  /** The workflow's machine, where this process has no options to take it from. Else only what it did is drawn. */
  workflow?: AnyStateMachine;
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

interface Extras {
  story?: Story;
  debugger?: Debugger | undefined;
}

export class Recorder implements Recording {
  readonly log: Log;
  readonly showsContent: boolean;
  readonly debugger: Debugger | undefined;
  stopped = false;
  readonly #taps = new WeakMap<object, Tap>();
  /** How many agents there are in all, and how many of them are neither nested nor stored. */
  #count = 0;
  #watched = 0;

  constructor(
    { title, content = true, maxBytes = 16_000_000, ...unknown }: RecordOptions,
    { story, debugger: control }: Extras = {},
  ) {
    // A misspelt `content: false` must not record everything.
    for (const key of Object.keys(unknown)) throw new TypeError(`The inspector has no option "${key}".`);
    if (typeof content !== 'boolean') throw new TypeError('"content" must be true or false.');
    if (title !== undefined && typeof title !== 'string') throw new TypeError('"title" must be a string.');
    if (typeof maxBytes !== 'number' || !(maxBytes > 0)) throw new TypeError('"maxBytes" must be a number above 0.');
    this.log = new Log(maxBytes, { title, content, story });
    this.showsContent = content;
    this.debugger = control;
  }

  watch<Context>(agent: AgentHandle<Context>, options: WatchOptions = {}): Tap {
    if (typeof agent?.onNested !== 'function')
      throw new TypeError('Only an Agent or another handle on a conversation can be watched.');
    this.#check(options);
    if (!this.#taps.has(agent)) this.#watched++;
    const { name = this.#watched === 1 ? 'agent' : `agent ${this.#watched}`, workflow } = options;
    return this.#tap(agent as AgentHandle, { name, workflow });
  }

  async load(store: ConversationStore, id: string, options: WatchOptions = {}): Promise<void> {
    this.#check(options);
    const lines = await readLog(store, id);
    if (lines.length === 0) throw new Error(`The store has no conversation "${id}".`);
    const { name = id, workflow } = options;
    const facts = factsOfLog(lines, { name, workflow, showsContent: this.showsContent });
    const agent = ++this.#count;
    for (const { fact, t } of facts) this.log.add(agent, fact, t);
  }

  nest(child: AgentHandle, parent: Tap, call: string, name: string): void {
    this.#tap(child, { name, parent, call });
  }

  async save(path: string | URL): Promise<void> {
    const text = this.log.text();
    // Loaded late, so that recording also works where there are no files.
    const { writeFile } = await import('node:fs/promises');
    await writeFile(path, text, { mode: 0o600 });
  }

  #check({ name, workflow, ...unknown }: WatchOptions): void {
    for (const key of Object.keys(unknown))
      throw new TypeError(`There is no option "${key}". Use "name" or "workflow".`);
    if (name !== undefined && typeof name !== 'string') throw new TypeError('"name" must be a string.');
    if (workflow !== undefined && !workflow?.root) throw new TypeError('"workflow" must be an XState 5 machine.');
    if (this.stopped) throw new Error('This inspector is closed. Start another with startInspector().');
  }

  #tap(agent: AgentHandle, identity: Omit<Identity, 'id'>): Tap {
    let tap = this.#taps.get(agent);
    if (!tap || tap.stopped) this.#taps.set(agent, (tap = new Tap(agent, { ...identity, id: ++this.#count }, this)));
    return tap;
  }
}

/** Records an agent, and the agents nested in it, from now on. No server is started. */
export function recordTrace<Context>(
  agent: AgentHandle<Context>,
  { name, workflow, ...options }: RecordOptions & WatchOptions = {},
): TraceRecorder {
  const recorder = new Recorder(options);
  const tap = recorder.watch(agent, { name, workflow });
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
