// From a property to its verdict.

import { Inconclusive } from '../explore/budget.ts';
import type { Checker } from '../search/checker.ts';
import { exampleOf, type Example } from '../replay/example.ts';
import { breachOf, deadEnd, finding, moreTurnsThan } from '../search/goals.ts';
import type { Property } from '../properties.ts';
import { RULES } from '../watch/rules.ts';

export type Verdict = 'holds' | 'violated' | 'incomplete';

export interface Judgement {
  verdict: Verdict;
  /** What a proof rests on, or why there is none. */
  note?: string;
  /** Of a violation, or the witness of `canEnd`. */
  example?: Example;
}

export interface Claim {
  name: string;
  /** One of the loop's own rules. */
  isRule?: boolean;
  judge(checker: Checker): Promise<Judgement>;
}

const refuted = (example: Example | undefined): Judgement =>
  example ? { verdict: 'violated', example } : { verdict: 'holds' };

/** A violation of any part is one of the whole, whatever became of the other parts. */
export async function allOf(parts: readonly (() => Promise<Judgement>)[]): Promise<Judgement> {
  const judged: Judgement[] = [];
  for (const part of parts) {
    const judgement = await part().catch((error: unknown): Judgement => {
      if (error instanceof Inconclusive) return { verdict: 'incomplete', note: error.message };
      throw error;
    });
    if (judgement.verdict === 'violated') return judgement;
    judged.push(judgement);
  }
  const note = judged.flatMap((one) => one.note ?? []).join('; ') || undefined;
  const example = judged.find((one) => one.example)?.example;
  return judged.find(({ verdict }) => verdict === 'incomplete') ?? { verdict: 'holds', note, example };
}

function describeLimits({ subject }: Checker, restsOn: readonly string[]): string {
  const { limits } = subject.settings.policy;
  const { shouldStopAfterTurn, beforeToolCall } = subject.options;
  const named = restsOn.flatMap((what) => {
    if (what === 'hooks') return shouldStopAfterTurn ? 'shouldStopAfterTurn' : beforeToolCall ? 'beforeToolCall' : [];
    const limit = limits[what as keyof typeof limits];
    return limit === undefined ? [] : `${what === 'attempts' ? 'retry' : 'limits'}.${what} = ${limit}`;
  });
  return named.length > 0 ? `rests on ${named.join(' and ')}` : 'needs no limit';
}

const stops = (checker: Checker, name: string): (() => Promise<Judgement>)[] => [
  async () => refuted(await checker.reach(name, deadEnd())),
  async () => {
    const found = await checker.runForEver(name);
    return Array.isArray(found) ? { verdict: 'holds', note: describeLimits(checker, found) } : refuted(found);
  },
];

const within = async (checker: Checker, name: string, turns: number): Promise<Judgement> =>
  refuted((await checker.isCappedAt(turns)) ? undefined : await checker.reach(name, moreTurnsThan(turns)));

async function judge(checker: Checker, property: Property): Promise<Judgement> {
  const { name } = property;
  const never = async (...goal: Parameters<typeof finding>) => refuted(await checker.reach(name, finding(...goal)));
  switch (property.kind) {
    case 'alwaysStops':
      return allOf(stops(checker, name));
    case 'stopsWithin':
      return allOf([() => within(checker, name, property.turns), ...stops(checker, name)]);
    case 'neverRuns':
      return never(`ran:${property.tool}`, `${property.tool} runs.`);
    case 'approvedFirst':
      return never(`unapproved:${property.tool}`, `${property.tool} runs without an approval.`);
    case 'invariant':
      return refuted(await checker.reach(name, breachOf(property)));
    case 'neverEnds':
    case 'canEnd': {
      const judgement = await never(`ended:${property.reason}`, `A run ends as "${property.reason}".`);
      if (property.kind === 'neverEnds') return judgement;
      if (judgement.example) return { ...judgement, verdict: 'holds' };
      const told = { property: name, message: `No run ends as "${property.reason}".`, trace: [] };
      return refuted(exampleOf(checker.subject, { steps: [], shows: () => undefined }, told));
    }
  }
}

export const claimOf = (property: Property): Claim => ({
  name: property.name,
  judge: (checker) => judge(checker, property),
});

const TURN_LIMIT = 'no run has more turns than its limit';

export const RULE_CLAIMS: readonly Claim[] = [
  ...Object.entries(RULES).map(([key, name]): Claim => {
    const broken = finding(`broke:${key as keyof typeof RULES}`, 'The loop breaks one of its own rules.');
    return { name, isRule: true, judge: async (checker) => refuted(await checker.reach(name, broken)) };
  }),
  {
    name: TURN_LIMIT,
    isRule: true,
    async judge(checker) {
      const { turns } = checker.subject.settings.policy.limits;
      return turns === undefined ? { verdict: 'holds' } : within(checker, TURN_LIMIT, turns);
    },
  },
];
