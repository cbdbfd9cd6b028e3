// From a property to the searches that judge it.

import { Inconclusive } from '../explore/budget.ts';
import type { Monitor } from '../policies/index.ts';
import type { Property } from '../properties.ts';
import { exampleOf, type Example } from '../replay/example.ts';
import { isExample, type Checker, type Unreachable } from '../search/checker.ts';
import { breachOfInvariant, breachOfMonitor, deadEnd, finding, moreTurnsThan, starts } from '../search/goals.ts';
import type { Goal } from '../search/goals.ts';
import { familyOf, hasTimeout, type Subject } from '../subject/subject.ts';
import { RULES } from '../watch/rules.ts';
import type { Family } from './family.ts';
import { allOf, HOLDS, incomplete, orIncomplete, type Claim, type Judgement } from './judgement.ts';

/** What the claims of one check know in common. */
export interface Evidence {
  subject: Subject;
  /** The tools that have started in a real run. */
  started: Set<string>;
  /** The same agent with plain bounds, where a start is found soonest. */
  plain: Family;
  /** The breaches of monitors that one search has ruled out together. */
  ruledOut: Map<Goal, Unreachable>;
}

const refuted = (found: Example | Unreachable): Judgement =>
  isExample(found) ? { verdict: 'violated', example: found } : HOLDS;

/** What only holds for the arguments that were explored is no proof, if a hook may give `execute` others. */
function needSureArguments({ checker }: Family): void {
  const cause = familyOf(checker.subject).find(({ trust }) => trust.unsureArguments)?.trust.unsureArguments;
  if (cause) throw new Inconclusive(cause);
}

/** `afterProof` may find that the proof says nothing. */
function never(
  name: string,
  goal: Goal,
  afterProof?: (proof: Unreachable, family: Family) => Promise<Judgement>,
): Claim {
  return {
    name,
    breach: goal,
    async hunt({ checker }) {
      const found = await checker.reach(name, goal);
      return isExample(found) ? refuted(found) : undefined;
    },
    async prove(family) {
      const found = await family.checker.reach(name, goal);
      if (isExample(found)) return refuted(found);
      needSureArguments(family);
      return afterProof?.(found, family) ?? HOLDS;
    },
  };
}

function sometimes(name: string, goal: Goal, none: string): Claim {
  const witness: Goal = { ...goal, isWitness: true };
  const anyRun: Goal = { ...goal, takesAnyRun: true };
  async function hunt({ checker }: Family): Promise<Judgement | undefined> {
    const found = await checker.reach(name, witness);
    return isExample(found) ? { verdict: 'holds', example: found } : undefined;
  }
  async function prove(family: Family): Promise<Judgement> {
    const { checker } = family;
    const shown = await hunt(family);
    if (shown) return shown;
    if (isExample(await checker.reach(name, anyRun)))
      return incomplete('it takes a result that is none of your examples: add one to results, if the tool can give it');
    needSureArguments(family);
    const told = { property: name, message: none, trace: [] };
    return { verdict: 'violated', example: exampleOf(checker.subject, { steps: [], shows: () => undefined }, told) };
  }
  return { name, hunt, prove };
}

async function everStarts(tool: string, family: Family, { started, plain }: Evidence): Promise<boolean> {
  const goal: Goal = { ...starts(tool), takesAnyRun: true };
  const startsIn = async ({ checker }: Family): Promise<boolean> => isExample(await checker.reach(tool, goal));
  const { budget } = family.checker.explorer.setup;
  if (started.has(tool)) return true;
  const isSeen =
    (await orIncomplete(() => budget.share(0.5, () => startsIn(plain)))) === true || (await startsIn(family));
  if (isSeen) started.add(tool);
  return isSeen;
}

/**
 * A proof about arguments that needed no workflow may hold only because no example is one that a hook is there for.
 * `tools` are those whose arguments the property reads, or undefined for all.
 */
function unlessOnesided({ precision }: Unreachable, family: Family, tools: readonly string[] | undefined): Judgement {
  const cause = precision.tracked.has('workflow') ? undefined : onesidednessIn(family, tools);
  return cause ? incomplete(cause) : HOLDS;
}

const onesidednessIn = ({ checker }: Family, tools: readonly string[] | undefined): string | undefined =>
  familyOf(checker.subject).flatMap(({ trust }) => trust.onesidednessAbout(tools) ?? [])[0];

function claimOfMonitor(monitor: Monitor, evidence: Evidence): Claim {
  const { about, hears, reads } = monitor.facts;
  const goal = breachOfMonitor(monitor, Object.keys(evidence.subject.results));
  async function afterProof(proof: Unreachable, family: Family): Promise<Judgement> {
    needSureArguments(family);
    for (const tool of about)
      if (!(await everStarts(tool, family, evidence)))
        return incomplete(
          `${tool} never starts, so it holds for no reason: give the calls and results that lead there`,
        );
    return reads.args ? unlessOnesided(proof, family, hears) : HOLDS;
  }
  const alone = never(monitor.name, goal, afterProof);
  async function prove(family: Family): Promise<Judgement> {
    const proof = evidence.ruledOut.get(goal);
    // Only a search of its own shows whether it needs the workflow.
    return proof && !(reads.args && onesidednessIn(family, hears)) ? afterProof(proof, family) : alone.prove(family);
  }
  return { ...alone, prove, isMonitor: monitor.brokenAtStart === undefined };
}

function describeLimits({ subject }: Checker, restsOn: readonly string[]): string {
  const { policy, workflow } = subject.settings;
  const { shouldStopAfterTurn, beforeToolCall } = subject.options;
  const named = restsOn.flatMap((what) => {
    if (what === 'rules') {
      const hook = shouldStopAfterTurn ? 'shouldStopAfterTurn' : beforeToolCall && !workflow && 'beforeToolCall';
      return [...(workflow ? ['the workflow'] : []), ...(hook ? [hook] : [])];
    }
    const limit = policy.limits[what as keyof typeof policy.limits];
    return limit === undefined ? [] : `${what === 'attempts' ? 'retry' : 'limits'}.${what} = ${limit}`;
  });
  return named.length > 0 ? `rests on ${named.join(' and ')}` : 'needs no limit';
}

type Judge = (family: Family) => Promise<Judgement>;

/** A nested agent is judged by itself. What is wrong with it counts if its parent can start it. */
function inChildren(name: string, judge: Judge, { checker, children }: Family, isCutShort?: (tool: string) => boolean) {
  return [...children].map(([tool, child]) => async (): Promise<Judgement> => {
    if (isCutShort?.(tool)) return { verdict: 'holds', note: `${tool} ends by its timeout` };
    const judgement = await orIncomplete(() => judge(child));
    const { verdict, note, example } = judgement;
    if (verdict === 'holds') return { verdict, note: note && `in ${tool}, ${note}` };
    if (!isExample(await checker.reach(name, { ...starts(tool), takesAnyRun: true }))) return HOLDS;
    if (!example) return { ...judgement, note: `in ${tool}, ${note}` };
    const message = `In the agent that ${tool} runs, which the trace follows: ${example.message}`;
    return { verdict, example: { ...example, message } };
  });
}

function stops(name: string, family: Family): Promise<Judgement> {
  const { checker } = family;
  const { subject } = checker;
  const isTimed = (tool: string): boolean => hasTimeout(subject, subject.tools.get(tool) as never);
  return allOf([
    async () => refuted(await checker.reach(name, deadEnd())),
    async () => {
      const found = await checker.runForEver(name);
      return isExample(found) ? refuted(found) : { verdict: 'holds', note: describeLimits(checker, found.restsOn) };
    },
    ...inChildren(name, (child) => stops(name, child), family, isTimed),
  ]);
}

async function within(name: string, goal: Goal, { checker }: Family): Promise<Judgement> {
  return (await checker.isCappedAt(goal.turns as number)) ? HOLDS : refuted(await checker.reach(name, goal));
}

function claimOfJudge(name: string, prove: Judge, breach?: Goal): Claim {
  async function hunt(family: Family): Promise<Judgement | undefined> {
    const judgement = await prove(family);
    return judgement.verdict === 'violated' ? judgement : undefined;
  }
  return { name, hunt, prove, ...(breach && { breach }) };
}

export function claimOf(property: Property, evidence: Evidence): Claim {
  const { name } = property;
  switch (property.kind) {
    case 'monitor':
      return claimOfMonitor(property, evidence);
    case 'alwaysStops':
      return claimOfJudge(name, (family) => stops(name, family));
    case 'stopsWithin': {
      const goal = moreTurnsThan(property.turns);
      return claimOfJudge(name, (family) => allOf([() => within(name, goal, family), () => stops(name, family)]), goal);
    }
    case 'neverRuns':
      return never(name, starts(property.tool));
    case 'canRun':
      return sometimes(name, starts(property.tool), `No run starts ${property.tool}.`);
    case 'invariant':
      return never(name, breachOfInvariant(property), async (proof, family) => {
        const readsArguments = [...proof.precision.reads].some((path) => path.startsWith('running.*.arguments'));
        return readsArguments ? unlessOnesided(proof, family, undefined) : HOLDS;
      });
    case 'neverEnds':
    case 'canEnd': {
      const { kind, reason } = property;
      const goal = finding(`ended:${reason}`, `A run ends as "${reason}".`);
      return kind === 'neverEnds' ? never(name, goal) : sometimes(name, goal, `No run ends as "${reason}".`);
    }
  }
}

function rule(name: string, judge: Judge): Claim {
  const prove: Judge = (family) => allOf([() => judge(family), ...inChildren(name, prove, family)]);
  return { name, isRule: true, prove };
}

const TURN_LIMIT = 'no run has more turns than its limit';

export const ruleClaims = (): Claim[] => [
  ...Object.entries(RULES).map(([key, name]) => {
    const broken = finding(`broke:${key as keyof typeof RULES}`, 'The loop breaks one of its own rules.');
    return rule(name, async ({ checker }) => refuted(await checker.reach(name, broken)));
  }),
  rule(TURN_LIMIT, async (family) => {
    const { turns } = family.checker.subject.settings.policy.limits;
    return turns === undefined ? HOLDS : within(TURN_LIMIT, moreTurnsThan(turns), family);
  }),
];
