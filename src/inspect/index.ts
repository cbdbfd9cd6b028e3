// The inspector: a local page that shows agents' charts as they run.

import type { Agent } from '../kernel/handle/agent.ts';
import { Recorder, type RecordOptions, type WatchOptions } from './record.ts';
import { serve } from './server.ts';

export { recordTrace, type RecordOptions, type TraceRecorder, type WatchOptions } from './record.ts';

export interface InspectorOptions extends RecordOptions {
  /** A free one by default. */
  port?: number;
}

export interface Inspector {
  /** The page's address. It holds the token, so whoever has it can read the conversations. */
  readonly url: string;
  /** Shows an agent, also in the middle of a run. Gives a function that stops watching it. */
  readonly watch: <Context>(agent: Agent<Context>, options?: WatchOptions) => () => void;
  /** Writes what all watched agents did so far to a trace file. */
  readonly save: (path: string | URL) => Promise<void>;
  /** Stops watching and serving. An open page keeps what it has. */
  readonly close: () => Promise<void>;
}

/** Serves the inspector on 127.0.0.1. It never keeps the process alive. */
export async function startInspector({ port, ...options }: InspectorOptions = {}): Promise<Inspector> {
  const recorder = new Recorder(options);
  const { url, close } = await serve({ port, follow: () => recorder.log.follow() });
  return {
    url,
    watch(agent, watchOptions) {
      const tap = recorder.watch(agent, watchOptions);
      return () => tap.stop();
    },
    save: (path) => recorder.save(path),
    close() {
      recorder.stopped = true;
      return close();
    },
  };
}
