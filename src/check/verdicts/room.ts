// A count can hold only because the default bounds leave no room to exceed it, as when a rule is kept for each prompt.

import type { Monitor } from '../policies/index.ts';
import { isExample, type Unreachable } from '../search/checker.ts';
import type { Goal } from '../search/goals.ts';
import type { Bounds } from '../subject/bounds.ts';
import { plainVariant } from '../subject/subject.ts';
import type { Evidence } from './claims.ts';
import { orIncomplete } from './judgement.ts';

const MOST_PROMPTS = 64;
/** A total is exceeded within a few calls, since an amount of just over half of it is among those generated. */
const PROMPTS_FOR_A_TOTAL = 12;
const MOST_STATES = 150_000;

/** Says which bounds let a real run break it, if some do that the user has not ruled out. */
export async function lackOfRoom(
  { name, facts }: Monitor,
  goal: Goal,
  { precision }: Unreachable,
  { subject, huntIn }: Evidence,
): Promise<string | undefined> {
  const needed = [...facts.counts.map((count) => count + 1), ...facts.limits.map(() => PROMPTS_FOR_A_TOTAL)];
  // A proof that did not count the user's input stands for any amount of it.
  if (needed.length === 0 || !(precision.tracked.has('input') || precision.reads.has('messages'))) return undefined;
  const plain = plainVariant(subject, false);
  const wider = { prompts: Math.min(Math.max(...needed), MOST_PROMPTS), callsPerReply: 3 } satisfies Partial<Bounds>;
  for (const bound of ['prompts', 'callsPerReply'] as const) {
    if (subject.givenBounds[bound] !== undefined || wider[bound] <= subject.bounds[bound]) continue;
    const { checker } = huntIn({ ...plain, bounds: { ...plain.bounds, [bound]: wider[bound] } });
    const { budget } = checker.explorer.setup;
    const found = await orIncomplete(() => budget.share(0.4, () => checker.reach(name, goal), MOST_STATES));
    if (isExample(found))
      return `it holds only within the default bounds: set bounds.${bound} to ${wider[bound]} to see a run that breaks it, or to ${subject.bounds[bound]} if no more can come`;
  }
  return undefined;
}
