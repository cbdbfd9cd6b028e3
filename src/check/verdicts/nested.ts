// Agents that run as tools of the one under check. A child gets nothing of its parent but a prompt, so it is explored
// by itself, once the parent is seen to start it.

import type { Budget } from '../explore/budget.ts';
import { Checker } from '../search/checker.ts';
import type { Example } from '../replay/example.ts';
import { finding } from '../search/goals.ts';
import { allOf, type Claim, type Judgement } from './judge.ts';
import { childOf, resolveSubject, type CheckedOptions, type Examples } from '../subject/subject.ts';

export interface Family {
  checker: Checker;
  /** With its tool's name, one for each prompt that the examples give it. */
  children: [string, Family][];
}

/** `known` ends the descent at an agent that has itself as a tool. */
export async function familyOf(
  options: CheckedOptions,
  examples: Examples,
  budget: Budget,
  known: readonly unknown[] = [],
): Promise<Family> {
  const checker = new Checker(await resolveSubject(options, examples), budget);
  const children: Family['children'] = [];
  for (const [name, tool] of checker.subject.tools) {
    const child = childOf(tool);
    if (!child || known.includes(child)) continue;
    // Nobody can queue input for a child, or stop it, and it is not stored.
    const bounds = { ...examples.bounds, steering: 0, followUps: 0, stops: 0, crashes: 0, storeFailures: 0 };
    const own = { ...examples, bounds, output: Reflect.get(tool, 'output') as Examples['output'] };
    const childOptions = { ...child, context: child.context ?? options.context, onApproval: () => false };
    for (const call of checker.subject.calls) {
      const prompt = call.arguments?.prompt;
      if (call.name === name && typeof prompt === 'string' && prompt.trim())
        children.push([name, await familyOf(childOptions, { ...own, prompt }, budget, [...known, child])]);
    }
    if (children.at(-1)?.[0] !== name)
      throw new TypeError(
        `No example call of "${name}" has a prompt, so its agent would never start. Add one to "calls".`,
      );
  }
  return { checker, children };
}

export const toolNamesIn = ({ checker, children }: Family): string[] => [
  ...checker.subject.tools.keys(),
  ...children.flatMap(([, child]) => toolNamesIn(child)),
];

/** `claimForChild` is what the claim asks of a nested agent, if anything. */
export function judgeFamily({ checker, children }: Family, claim: Claim, claimForChild?: Claim): Promise<Judgement> {
  const ofChild = (name: string, child: Family, childClaim: Claim) => async (): Promise<Judgement> => {
    const judgement = await judgeFamily(child, childClaim, childClaim);
    const { verdict, note, example } = judgement;
    if (verdict === 'holds') return { verdict, note: note && `in ${name}, ${note}` };
    const starts = await checker.reach(claim.name, finding(`ran:${name}`, `${name} runs.`));
    if (!starts) return { verdict: 'holds' };
    if (!example) return { verdict, note: `in ${name}, ${note}` };
    const message = `In the agent that ${name} runs, which the trace follows: ${example.message}`;
    return { verdict, example: { ...example, property: claim.name, message } satisfies Example };
  };
  return allOf([
    () => claim.judge(checker),
    ...(claimForChild ? children.map(([name, child]) => ofChild(name, child, claimForChild)) : []),
  ]);
}
