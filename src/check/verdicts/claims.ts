// From a property to the searches that judge it.

import { eventsIn } from '../policies/history.ts';
import type { Monitor } from '../policies/index.ts';
import { codeOfProperty, type EndReason, type Property } from '../properties.ts';
import { exampleOf, type Example } from '../replay/example.ts';
import { isExample, type Checker, type Unreachable } from '../search/checker.ts';
import { breachOfInvariant, breachOfMonitor, deadEnd, finding, moreTurnsThan, starts } from '../search/goals.ts';
import type { Goal } from '../search/goals.ts';
import { hasTimeout, type Subject } from '../subject/subject.ts';
import { RULES } from '../watch/rules.ts';
import type { Family } from './family.ts';
import { allOf, HOLDS, incomplete, orIncomplete, type Claim, type Judgement } from './judgement.ts';
import { lackOfRoom } from './room.ts';
import {
  endsByExamples,
  onesidedGuard,
  onesidedHook,
  restsOnEvenSplit,
  toolsAbout,
  turnsOnValues,
  unbreakable,
  onesidedAfterHook,
  readsUnknownWords,
  toolsAllowedBy,
  unsentEvents,
  readsRawArguments,
  uneditedApproval,
  unsureApproval,
  unsureArguments,
  untakenGuard,
} from './vacuity.ts';

/** What the claims of one check know in common. */
export interface Evidence {
  subject: Subject;
  /** The tools that have started in a real run. */
  started: Set<string>;
  /** The same agent with plain bounds, where a start is found soonest. */
  plain: Family;
  /** The checkers for a hunt in another variant of it. */
  huntIn: (variant: Subject) => Family;
  /** The breaches of monitors that one search has ruled out together. */
  ruledOut: Map<Goal, Unreachable>;
}

const TAKES_MADE_UP_RESULT =
  'it takes a result that is none of your examples: add one to results, if the tool can give it';

const refuted = (found: Example | Unreachable): Judgement =>
  isExample(found) ? { verdict: 'violated', example: found } : HOLDS;

const holdsUnless = (cause: string | undefined): Judgement => (cause ? incomplete(cause) : HOLDS);

/** What keeps any search that found no run from showing that there is none. */
const doubtOf = (proof: Unreachable, family: Family): string | undefined =>
  unsureArguments(family) ??
  unsureApproval(family) ??
  unsentEvents(proof, family) ??
  onesidedGuard(proof, family) ??
  untakenGuard(proof, family) ??
  restsOnEvenSplit(proof);

const AFTER_PROOF_OF_ENDING: Partial<Record<EndReason, AfterProof>> = {
  limit: endsByExamples,
  terminated: onesidedAfterHook,
};

type AfterProof = (proof: Unreachable, family: Family) => Promise<string | undefined> | string | undefined;

/** `afterProof` may find a cause for which the proof says nothing. */
function never(name: string, goal: Goal, afterProof?: AfterProof): Claim {
  return {
    name,
    breach: goal,
    async hunt({ checker }) {
      const found = await checker.reach(name, goal);
      return isExample(found) ? refuted(found) : undefined;
    },
    async prove(family) {
      const found = await family.checker.reach(name, goal);
      return isExample(found)
        ? refuted(found)
        : holdsUnless(doubtOf(found, family) ?? (await afterProof?.(found, family)));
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
    const found = await checker.reach(name, anyRun);
    const doubt = isExample(found) ? TAKES_MADE_UP_RESULT : doubtOf(found, family);
    if (doubt) return incomplete(doubt);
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

async function neverStarting(
  tools: readonly string[],
  family: Family,
  evidence: Evidence,
): Promise<string | undefined> {
  for (const tool of tools)
    if (!(await everStarts(tool, family, evidence)))
      return `${tool} never starts, so it holds for no reason: give the calls and results that lead there`;
  return undefined;
}

/** A monitor is about the whole conversation, so it starts where the history that the agent is given leaves it. */
function afterHistory(monitor: Monitor, { history }: Subject): Monitor {
  let { initial, brokenAtStart } = monitor;
  for (const recorded of eventsIn(history)) {
    const stepped =
      'text' in recorded
        ? monitor.stepOnUserMessage?.(initial, recorded.text)
        : monitor.step(initial, { approved: true, ...recorded.event });
    if (stepped?.broken !== undefined) brokenAtStart ??= `In the starting history: ${stepped.broken}`;
    else if (stepped) initial = stepped.state;
  }
  return { ...monitor, initial, brokenAtStart };
}

function claimOfMonitor(given: Monitor, evidence: Evidence): Claim {
  const { subject } = evidence;
  const monitor = afterHistory(given, subject);
  const { hears } = monitor.facts;
  const readsArguments = turnsOnValues(monitor, subject);
  const goal = breachOfMonitor(monitor, Object.keys(subject.results));
  async function afterProof(proof: Unreachable, family: Family): Promise<string | undefined> {
    const { precision } = proof;
    const idle = await neverStarting(toolsAbout(given, subject), family, evidence);
    if (idle) return idle;
    const onesided = readsArguments && !precision.tracked.has('workflow') ? onesidedHook(family, hears) : undefined;
    return onesided ?? (await unbreakable(given, family)) ?? lackOfRoom(monitor, goal, proof, evidence);
  }
  const alone = never(monitor.name, goal, afterProof);
  async function prove(family: Family): Promise<Judgement> {
    const proof = evidence.ruledOut.get(goal);
    // Only a search of its own shows whether it needs the workflow.
    if (!proof || (readsArguments && onesidedHook(family, hears))) return alone.prove(family);
    return holdsUnless(doubtOf(proof, family) ?? (await afterProof(proof, family)));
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
      if (isExample(found)) return refuted(found);
      const doubt = found.restsOn.includes('rules') && (doubtOf(found, family) ?? endsByExamples(found, family));
      return doubt ? incomplete(doubt) : { verdict: 'holds', note: describeLimits(checker, found.restsOn) };
    },
    ...inChildren(name, (child) => stops(name, child), family, isTimed),
  ]);
}

async function within(name: string, goal: Goal, family: Family): Promise<Judgement> {
  if (await family.checker.isCappedAt(goal.turns as number)) return HOLDS;
  const found = await family.checker.reach(name, goal);
  return isExample(found) ? refuted(found) : holdsUnless(doubtOf(found, family) ?? endsByExamples(found, family));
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
  const [shared] = codeOfProperty(property).flatMap((code) => evidence.subject.code.dependenceOf(code) ?? []);
  if (shared) return { name, prove: async () => incomplete(`it reads ${shared.cause}`) };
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
    case 'invariant': {
      const goal = breachOfInvariant(property);
      return never(name, goal, async (proof, family) => {
        const { reads, tracked } = proof.precision;
        const restsOnHooks = reads.has('running.*.arguments') && !tracked.has('workflow');
        const cause =
          (restsOnHooks ? onesidedHook(family, undefined) : undefined) ??
          readsUnknownWords(proof, family) ??
          uneditedApproval(goal, family) ??
          (await readsRawArguments(proof, family));
        return cause ?? neverStarting(toolsAllowedBy(property, proof, evidence.subject), family, evidence);
      });
    }
    case 'neverEnds':
    case 'canEnd': {
      const { kind, reason } = property;
      const goal = finding(`ended:${reason}`, `A run ends as "${reason}".`);
      return kind === 'neverEnds'
        ? never(name, goal, AFTER_PROOF_OF_ENDING[reason])
        : sometimes(name, goal, `No run ends as "${reason}".`);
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
