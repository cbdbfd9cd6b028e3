// The inspector: a local page that shows agents' charts as they run.

import type { ConversationStore } from '../durable/store.ts';
import type { AgentHandle } from '../kernel/handle/handle.ts';
import { Debugger } from './debugger/index.ts';
import { Recorder, type RecordOptions, type WatchOptions } from './record.ts';
import { serve } from './server.ts';

export { recordTrace, type RecordOptions, type TraceRecorder, type WatchOptions } from './record.ts';

export interface InspectorOptions extends RecordOptions {
  /** A free one by default. */
  port?: number;
  /** Lets the page pause agents. Without it, nothing on the page can change one. */
  control?: boolean;
}

export interface Inspector {
  /** The page's address. It holds the token, so whoever has it can read the conversations. */
  readonly url: string;
  /** Shows an agent, also in the middle of a run. Gives a function that stops watching it. */
  readonly watch: <Context>(agent: AgentHandle<Context>, options?: WatchOptions) => () => void;
  /** Shows a stored conversation as its log has it now. It only reads. */
  readonly load: (store: ConversationStore, id: string, options?: WatchOptions) => Promise<void>;
  /** Writes what all watched agents did so far to a trace file. */
  readonly save: (path: string | URL) => Promise<void>;
  /** Stops watching and serving, and releases any agent that is paused. An open page keeps what it has. */
  readonly close: () => Promise<void>;
}

/** Serves the inspector on 127.0.0.1. It keeps the process alive only while an agent is paused. */
export async function startInspector({ port, control = false, ...options }: InspectorOptions = {}): Promise<Inspector> {
  if (typeof control !== 'boolean') throw new TypeError('"control" must be true or false.');
  const recorder = new Recorder(options, { debugger: control ? new Debugger() : undefined });
  const { url, close } = await serve({
    port,
    debugger: recorder.debugger,
    follow: ({ name }) => recorder.log.follow(name),
  });
  return {
    url,
    watch(agent, watchOptions) {
      const tap = recorder.watch(agent, watchOptions);
      return () => tap.stop();
    },
    load: (store, id, loadOptions) => recorder.load(store, id, loadOptions),
    save: (path) => recorder.save(path),
    close() {
      recorder.debugger?.closeAllPages();
      recorder.stopped = true;
      return close();
    },
  };
}
