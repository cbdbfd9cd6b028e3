// What a task tells of its calls and of the workflow. The graph knows a call only by its position and its group, and
// guesses whatever depends on which call it is. A note holds the guess, for a search to check against the real answer.

import type { Queue } from '../../../machines/run-context.ts';

/** What an event does to a run, by way of the workflow. */
export type WorkflowEffect = 'none' | 'ends' | 'throws';

export type CallNote = { call: number; group: number } & (
  | { type: 'guard'; exists: boolean }
  /** At preflight: whether the workflow offers the tool, and whether it would allow the call. */
  | { type: 'offer' | 'try'; allowed: boolean }
  /** At the start, the workflow counts the call or refuses it. */
  | { type: 'take'; effect: 'none' | 'ends' | 'refuses' }
  /** The first start under an idempotency key. */
  | { type: 'start'; approved: boolean }
  | { type: 'execute' }
  /** An approver makes it another call of the same tool's, which is in the group `into`. */
  | { type: 'edit'; into: number }
  /** `kind` is that of what the tool returned. */
  | { type: 'outcome'; kind: string; event: 'result' | 'failure'; effect: WorkflowEffect; isRepeat: boolean }
  /** The call has its result, which may set or lift the guard on its repeats. */
  | { type: 'answer'; isError: boolean; guard?: 'set' | 'lifted' }
  /** Whether the model has asked for this very call too often. */
  | { type: 'count'; tooOften: boolean }
);

export type Note =
  | CallNote
  | { type: 'user'; source: Queue | 'prompt' | 'laterPrompt'; ticket?: string; effect: WorkflowEffect }
  | { type: 'request'; throws: boolean }
  /** An event of the application's ends the workflow. */
  | { type: 'endWorkflow' }
  | { type: 'endRun' };
