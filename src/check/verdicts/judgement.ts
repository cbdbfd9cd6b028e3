// A verdict with its reasons, and how those of several parts make one.

import { Inconclusive, ShareSpent } from '../explore/budget.ts';
import type { Example } from '../replay/example.ts';
import type { Goal } from '../search/goals.ts';
import type { Family } from './family.ts';

export type Verdict = 'holds' | 'violated' | 'incomplete';

export interface Judgement {
  verdict: Verdict;
  /** What a proof rests on, or why there is none. */
  note?: string | undefined;
  /** Of a violation, or the witness of `canEnd` or `canRun`. */
  example?: Example | undefined;
  /** The search did not get to its end. One that did, and proves nothing, is vacuous. */
  isCutShort?: boolean;
  /** It is incomplete for want of a larger share of the budget. */
  wantsMore?: boolean;
  /** How far the search got without finding a violation: "3 turns". */
  safeFor?: string | undefined;
}

export interface Claim {
  name: string;
  /** One of the loop's own rules. */
  isRule?: boolean;
  /** What a random run may show to be so, against the claim. */
  breach?: Goal;
  /** Its breach is found by an observer alone. */
  isMonitor?: boolean;
  /** Looks for a run that settles it, with no thought of a proof. */
  hunt?(family: Family): Promise<Judgement | undefined>;
  prove(family: Family): Promise<Judgement>;
}

export const HOLDS: Judgement = { verdict: 'holds' };

export const incomplete = (note: string): Judgement => ({ verdict: 'incomplete', note });

export async function orIncomplete<T>(judge: () => Promise<T>): Promise<T | Judgement> {
  try {
    return await judge();
  } catch (error) {
    if (!(error instanceof Inconclusive)) throw error;
    const safe = error.safeFor ? `; it holds for conversations of up to ${error.safeFor}` : '';
    return {
      ...incomplete(error.message + safe),
      isCutShort: true,
      wantsMore: error instanceof ShareSpent,
      safeFor: error.safeFor,
    };
  }
}

/** A violation of any part is one of the whole, whatever became of the other parts. */
export async function allOf(parts: readonly (() => Promise<Judgement>)[]): Promise<Judgement> {
  const judged: Judgement[] = [];
  for (const part of parts) {
    const judgement = await orIncomplete(part);
    if (judgement.verdict === 'violated') return judgement;
    judged.push(judgement);
  }
  const open = judged.filter(({ verdict }) => verdict === 'incomplete');
  const note = judged.flatMap((one) => one.note ?? []).join('; ') || undefined;
  return open.find(({ wantsMore }) => wantsMore) ?? open[0] ?? { verdict: 'holds', note };
}
