// The moves that a path is made of. The search finds them, and a replay makes them on a real Agent.

import type { Queue } from '../../../machines/run-context.ts';
import type { TimerEffect } from '../../../machines/effects.ts';
import type { ModelErrorCode } from '../../kernel/model/model.ts';
import type { Reconciled } from '../../kernel/tools/tool.ts';
import type { ScriptedCall } from '../../testing/index.ts';

export interface Reply {
  text?: string;
  toolCalls?: readonly ScriptedCall[];
  stopReason?: 'length' | 'refusal' | 'paused' | 'unknown';
  error?: ModelErrorCode;
  tokens: number;
}

export type ToolOutcome =
  | { is: 'succeed' | 'terminate'; value: unknown; tokens?: number }
  /** `about` is the call of a nested agent whose approval is passed up. */
  | { is: 'ask'; about?: ScriptedCall }
  | { is: 'fail' | 'lost' };

/** What a stand-in is waiting to be told. */
export type Cue =
  | { type: 'reply'; reply: Reply }
  | { type: 'tool'; call: number; outcome: ToolOutcome }
  | { type: 'reconcile'; call: number; found: Reconciled };

export type PathStep =
  | Cue
  /** The loop's own steps: do the oldest piece of work, and hand its answer to the charts. */
  | { type: 'work' | 'answer' }
  | { type: 'decide'; call: number; approved: boolean }
  | { type: 'timer'; timer: TimerEffect['timer']; call?: number }
  | { type: 'queue'; queue: Queue }
  /** `ticket` is a position among the messages that wait. */
  | { type: 'cancel'; ticket: number }
  | { type: 'prompt' | 'stop' | 'abort' | 'failed' | 'crash' | 'release' | 'resume' };

export const isLoopStep = ({ type }: PathStep): boolean => type === 'work' || type === 'answer';

export type InputKind = Queue | 'cancel';

export const inputKindOf = (step: PathStep | undefined): InputKind | undefined =>
  step?.type === 'queue' ? step.queue : step?.type === 'cancel' ? step.type : undefined;

/** A trace is as long as its moves from outside. Among equals, the plainer is shorter. */
export function costOf(step: PathStep): number {
  if (isLoopStep(step)) return 1;
  if (step.type !== 'reply') return step.type === 'tool' && step.outcome.is === 'succeed' ? 1000 : 1010;
  const { toolCalls = [], stopReason, error, tokens } = step.reply;
  return 1000 + 20 * toolCalls.length + (stopReason || error ? 70 : 0) + Math.log10(1 + tokens) / 10;
}

export const INPUT_TEXT: Record<Queue, string> = { steering: 'Change course.', followUp: 'One more thing.' };
