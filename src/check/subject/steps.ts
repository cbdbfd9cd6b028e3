// The moves that a path is made of. The search finds them, and a replay makes them on a real Agent.

import type { TimerEffect } from '../../../machines/effects.ts';
import type { Ending, Queue } from '../../../machines/run-context.ts';
import type { JsonObject } from '../../kernel/json.ts';
import type { ModelErrorCode } from '../../kernel/model/model.ts';
import type { ApplicationEvent } from '../../kernel/workflow/types.ts';
import type { ScriptedCall } from '../../testing/index.ts';

export interface Reply {
  thinking?: string;
  text?: string;
  toolCalls?: readonly ScriptedCall[];
  /** A block of its own, after the text and the calls. */
  lastText?: string;
  stopReason?: 'length' | 'refusal' | 'paused' | 'unknown';
  error?: ModelErrorCode;
  tokens: number;
}

/** A tool ends: it returns `value`, or throws it if it is an `Error`. */
export interface Return {
  is: 'return';
  value: unknown;
  /** What a nested agent spent, and how it ended. */
  tokens?: number;
  childEnds?: Ending['reason'];
  /** The user gave no such example. */
  isMadeUp?: boolean;
  /** What a search gives in place of a value that the user has no example of: one that shows when it is read. */
  sample?: unknown;
}

export type ToolOutcome =
  | Return
  /** `about` is the call of a nested agent whose approval is passed up. */
  | { is: 'ask'; about?: ScriptedCall }
  | { is: 'lost' };

/** A summary that is due is written, fails and ends the run, or fails while the request still fits. */
export interface Summary {
  is: 'written' | 'failed' | 'postponed';
  tokens: number;
}

/** What a stand-in is waiting to be told. */
export type Cue =
  | { type: 'reply'; reply: Reply }
  | { type: 'tool'; call: number; outcome: ToolOutcome }
  /** `outcome` is what the call turns out to have returned. */
  | { type: 'reconcile'; call: number; found: 'done' | 'not-run' | 'unknown'; outcome?: Return };

/** Without `text`, a message has the usual words for its kind. */
export type PathStep =
  | Cue
  /** The loop's own steps: do the oldest piece of work, and hand its answer to the charts. */
  | { type: 'work'; summary?: Summary }
  | { type: 'answer' }
  | { type: 'decide'; call: number; approved: boolean; args?: JsonObject }
  | { type: 'abortCall'; call: number }
  | { type: 'timer'; timer: TimerEffect['timer']; call?: number }
  | { type: 'prompt'; text?: string }
  /** `isParked` is how a graph says, once a run has halted, that the message came just before. */
  | { type: 'queue'; queue: Queue; text?: string; isParked?: boolean }
  /** `ticket` is a position among the messages that wait. */
  | { type: 'cancel'; ticket: number }
  | { type: 'send'; event?: ApplicationEvent }
  /** A step of the agent that a call runs. */
  | { type: 'child'; call: number; step: PathStep }
  | { type: 'stop' | 'abort' | 'failed' | 'crash' | 'release' | 'resume' };

export function isLoopStep(step: PathStep): boolean {
  return step.type === 'child' ? isLoopStep(step.step) : step.type === 'work' || step.type === 'answer';
}

/** Whether a tool does something that the user gave no example of. */
export const isMadeUp = (step: PathStep | undefined): boolean =>
  step?.type === 'tool' && step.outcome.is === 'return' && step.outcome.isMadeUp === true;

export type InputKind = Queue | 'prompt' | 'cancel';

export function inputKindOf(step: PathStep | undefined): InputKind | undefined {
  if (step?.type === 'queue') return step.queue;
  return step?.type === 'cancel' || step?.type === 'prompt' ? step.type : undefined;
}

/** What a step from outside the loop costs. The loop's own cost 1. */
export const ONE_STEP = 1000;

/** A trace is as long as its moves from outside. Among equals, the plainer is shorter. */
export function costOf(step: PathStep): number {
  if (step.type === 'work' && step.summary) return ONE_STEP;
  if (isLoopStep(step)) return 1;
  if (step.type === 'tool' && step.outcome.is === 'return' && !step.outcome.isMadeUp) return ONE_STEP;
  if (step.type !== 'reply') return ONE_STEP + (step.type === 'decide' && step.args ? 50 : 10);
  const { text, lastText, thinking, toolCalls = [], stopReason, error, tokens } = step.reply;
  const extras =
    (thinking ? 5 : 0) +
    (lastText ? 15 : 0) +
    (text && toolCalls.length > 0 ? 5 : 0) +
    (stopReason || error ? 1100 : 0);
  return ONE_STEP + 20 * toolCalls.length + extras + (tokens === 0 ? 1 : Math.log10(tokens) / 10);
}

export const INPUT_TEXT: Record<Queue, string> = { steering: 'Change course.', followUp: 'One more thing.' };
