// What a verb gives a runner to start a run with.

import type { Owed } from '../../../machines/run-context.ts';
import type { RunStart } from '../run/run.ts';
import type { ConversationData } from './conversation-data.ts';

/** A run that a caller asks for. */
export interface Launch extends RunStart {
  /** The verb's name, for errors. */
  verb: string;
  runId: string;
  owed: Owed;
  /** Throws if the run must not start after all. It is asked on the data that the start is stored on. */
  check?(data: ConversationData): void;
  signal?: AbortSignal | undefined;
  /**
   * Call it once the run is under way. An `abort()` or `stop()` that came before then ends the run now, and `signal`
   * aborts it until the function that this gives is called.
   */
  watchSignal(): () => void;
}
