// Putting a question to one of the user's hooks, and noting what it looks at to answer.

import { isObject, stringify } from '../../kernel/json.ts';
import { Inconclusive } from '../explore/budget.ts';
import { UNKNOWN_REASON, watched, type Reads } from './reads.ts';
import type { HookName } from '../subject/stand-ins.ts';
import type { CheckedOptions } from '../subject/subject.ts';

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

// The kernel takes an answer that looks like a misspelt block for one.
const blocks = (answer: unknown): boolean =>
  isObject(answer) && ('block' in answer ? Boolean(answer.block) : Object.keys(answer).length > 0);

export async function verdictOf(hook: HookName, answer: Promise<unknown>): Promise<Verdict> {
  try {
    const value = await answer;
    return (hook === 'beforeToolCall' ? blocks(value) : value) ? 'yes' : 'no';
  } catch {
    return hook === 'beforeToolCall' ? 'yes' : 'throws';
  }
}

/** Gives a test that throws if the call's arguments have changed since. Only a hook's verdict can be guessed. */
export function guardArguments(fields: object): () => void {
  const now = (): string | undefined => stringify(Reflect.get(fields, 'args'));
  const before = now();
  return () => {
    if (now() !== before) throw new Inconclusive('beforeToolCall both reads the messages and changes the arguments');
  };
}

export function answerFor(hook: HookName, verdict: Verdict): unknown {
  if (verdict === 'throws') throw new Error('The hook threw.');
  return hook === 'beforeToolCall' ? { block: verdict === 'yes', reason: UNKNOWN_REASON } : verdict === 'yes';
}
