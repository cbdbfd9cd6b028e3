// Putting a question to one of the user's hooks, and noting what it looks at to answer.

import { UNKNOWN_REASON, watched, type Reads } from './reads.ts';
import type { HookName } from './stand-ins.ts';
import type { CheckedOptions } from './subject.ts';

/** `yes` stops the run, or blocks the call. */
export type Verdict = 'no' | 'yes' | 'throws';

/** A hook needed more than the graph keeps, so the graph went on as if it had given this verdict. */
export interface Question {
  hook: HookName;
  fields: object;
  verdict: Verdict;
}

/** To the charts, a permission check that throws is one that blocks. */
export const VERDICTS: Record<HookName, readonly Verdict[]> = {
  shouldStopAfterTurn: ['no', 'yes', 'throws'],
  beforeToolCall: ['no', 'yes'],
};

export const callHook = async (
  options: CheckedOptions,
  hook: HookName,
  fields: object,
  reads: Reads,
): Promise<unknown> => options[hook]?.(watched(fields, reads) as never);

export async function verdictOf(hook: HookName, answer: Promise<unknown>): Promise<Verdict> {
  try {
    const value = await answer;
    return (hook === 'beforeToolCall' ? (value as { block?: boolean } | undefined)?.block : value) ? 'yes' : 'no';
  } catch {
    return hook === 'beforeToolCall' ? 'yes' : 'throws';
  }
}

export function answerFor(hook: HookName, verdict: Verdict): unknown {
  if (verdict === 'throws') throw new Error('The hook threw.');
  return hook === 'beforeToolCall' ? { block: verdict === 'yes', reason: UNKNOWN_REASON } : verdict === 'yes';
}
