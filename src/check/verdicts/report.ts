// What `check` gives back, and how it reads.

import type { Bounds } from '../subject/bounds.ts';
import type { Budget } from '../explore/budget.ts';
import type { Example } from '../replay/example.ts';
import type { Claim, Judgement, Verdict } from './judge.ts';
import { callText } from '../replay/story.ts';
import type { Subject } from '../subject/subject.ts';

export interface PropertyResult {
  readonly property: string;
  readonly verdict: Verdict;
  /** The limits that a proof of termination rests on, or why there is no verdict. */
  readonly note?: string;
}

export interface Report<Context = unknown> {
  /** `holds` only if every property and every rule of the loop does. */
  readonly verdict: Verdict;
  /** Of your properties, in their order. */
  readonly properties: readonly PropertyResult[];
  /** Of the loop's own rules. */
  readonly rules: readonly PropertyResult[];
  readonly violations: readonly Example<Context>[];
  /** One for each `canEnd` that holds. */
  readonly witnesses: readonly Example<Context>[];
  readonly bounds: Readonly<Bounds>;
  readonly assumptions: readonly string[];
  /** How many states were explored, and in how long. */
  readonly states: number;
  readonly ms: number;
  /** The states and transitions of the charts that the search never came across. */
  readonly unreached: readonly string[];
  /** All of this, to read. */
  toString(): string;
  /** Throws an error with the report's text, unless the verdict is `holds`. */
  assertHolds(): void;
}

function assumptionsOf({ options, settings, tools, bounds }: Subject): string[] {
  const shapers = (['transformContext', 'convertToLlm', 'onOverflow'] as const).filter((name) => options[name]);
  const untimed = [...tools.values()].filter(({ timeoutMs }) => (timeoutMs ?? settings.toolMs) === Infinity);
  return [
    "The user's input is finite.",
    `Hooks, listeners and tools without a timeout settle${untimed.length > 0 ? ` (${untimed.map(({ name }) => name).join(', ')})` : ''}.`,
    'A wait for a person is not a hang.',
    'Hooks, schemas and predicates are pure functions of their arguments, and do not depend on how a call id is spelt.',
    'The examples stand for all arguments, results and texts.',
    ...(shapers.length > 0 ? [`Not run, and taken neither to throw nor to spend tokens: ${shapers.join(', ')}.`] : []),
    ...(options.onApproval ? ['onApproval is not run. It may give any answer that the bounds allow.'] : []),
    ...(bounds.crashes > 0 ? ['What was committed survives a crash.'] : []),
  ];
}

function describeBounds({ bounds, calls }: Subject): string[] {
  const { callsPerReply, replies, tokens, tools, approvals, ...counts } = bounds;
  return [
    `calls: up to ${callsPerReply} in a reply, of ${calls.map(callText).join(', ') || 'none'}`,
    `replies: ${replies.join(', ')}`,
    `tokens: ${tokens.join(' or ')} for a reply`,
    `tools: ${tools.join(', ')}`,
    `approvals: ${approvals.join(', ')}`,
    Object.entries(counts)
      .map(([name, count]) => `${name}: ${count}`)
      .join(', '),
  ];
}

function describeResult(name: string, { verdict, note, example }: Judgement): string[] {
  const steps = example?.trace.map((line, at) => `  ${String(at + 1).padStart(4)}. ${line}`) ?? [];
  return [`${verdict}: ${name}${note ? ` (${note})` : ''}`, ...(example ? [`  ${example.message}`] : []), ...steps];
}

const ADVICE = 'To get a verdict, narrow "bounds", give fewer examples, or raise "budget".';

export function reportOf(subject: Subject, judged: Map<Claim, Judgement>, budget: Budget, unreached: string[]): Report {
  const all = [...judged].map(([claim, judgement]) => ({ ...claim, ...judgement }));
  const having = (verdict: Verdict) => all.filter((one) => one.verdict === verdict);
  const verdict = (['violated', 'incomplete'] as const).find((one) => having(one).length > 0) ?? 'holds';
  const [properties, rules] = [all.filter(({ isRule }) => !isRule), all.filter(({ isRule }) => isRule)];
  const [states, ms, assumptions] = [budget.states, Math.round(budget.elapsedMs), assumptionsOf(subject)];
  const broken = rules.filter((rule) => rule.verdict === 'violated');
  const open = rules.find((rule) => rule.verdict === 'incomplete');
  const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`);
  const text = [
    `Verdict: ${verdict}`,
    '',
    ...[...properties, ...broken].flatMap((one) => describeResult(one.name, one)),
    ...(broken.length > 0 ? [] : describeResult(`the loop's own ${rules.length} rules`, open ?? { verdict: 'holds' })),
    ...(verdict === 'incomplete' ? [ADVICE] : []),
    '',
    'Bounds:',
    ...indented(describeBounds(subject)),
    'Assumptions:',
    ...indented(assumptions),
    `Explored ${states.toLocaleString('en')} states in ${(ms / 1000).toFixed(1)} s, ` +
      `of a budget of ${budget.limits.states.toLocaleString('en')} states, ${budget.limits.ms / 1000} s ` +
      `and ${budget.limits.memoryMb.toLocaleString('en')} MB.`,
  ].join('\n');
  const resultOf = ({ name, verdict: own, note }: (typeof all)[number]): PropertyResult => ({
    property: name,
    verdict: own,
    ...(note && { note }),
  });
  return {
    verdict,
    properties: properties.map(resultOf),
    rules: rules.map(resultOf),
    violations: [...properties, ...rules].flatMap((one) => (one.verdict === 'violated' && one.example) || []),
    witnesses: having('holds').flatMap(({ example }) => example ?? []),
    bounds: subject.bounds,
    assumptions,
    states,
    ms,
    unreached,
    toString: () => text,
    assertHolds() {
      if (verdict !== 'holds') throw new Error(text);
    },
  };
}
