// What `check` gives back, and how it reads.

import type { Bounds } from '../subject/bounds.ts';
import type { Budget } from '../explore/budget.ts';
import type { Example } from '../replay/example.ts';
import type { Findings } from './inquiry.ts';
import { HOLDS, type Judgement, type Verdict } from './judgement.ts';
import { SURVEY } from './survey.ts';
import type { ExampleCall } from '../subject/calls.ts';
import { familyOf, type Subject } from '../subject/subject.ts';
import { eventsOnlyRaised } from '../subject/workflow-traits.ts';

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
  /** One for each `canEnd` and `canRun` that holds. */
  readonly witnesses: readonly Example<Context>[];
  readonly bounds: Readonly<Bounds>;
  /** The calls that `holds` covers: your examples, and those that were generated. */
  readonly calls: readonly Required<ExampleCall>[];
  readonly assumptions: readonly string[];
  /** How many states were explored, and in how long. */
  readonly states: number;
  readonly ms: number;
  /** The states and transitions that the search never came across: the workflow's first, then the loop's. */
  readonly unreached: readonly string[];
  /** All of this, to read. */
  toString(): string;
  /** Throws an error with the report's text, unless the verdict is `holds`. */
  assertHolds(): void;
}

function assumptionsOf({ options, settings, tools, bounds, events, approver, code }: Subject): string[] {
  const shapers = (['transformContext', 'convertToLlm', 'onOverflow'] as const).filter((name) => options[name]);
  const untimed = [...tools.values()].filter(({ timeoutMs }) => (timeoutMs ?? settings.toolMs) === Infinity);
  const raised = settings.workflow ? eventsOnlyRaised(events, settings.workflow) : [];
  return [
    "The user's input is finite.",
    `Hooks, listeners and tools without a timeout settle${untimed.length > 0 ? ` (${untimed.map(({ name }) => name).join(', ')})` : ''}.`,
    'A wait for a person is not a hang.',
    'Hooks, schemas and predicates are pure functions of their arguments, as far as their code shows.',
    ...code.assumptions,
    'The calls below and the examples stand for all arguments, results and texts.',
    ...(settings.workflow && events.length === 0 ? ['The application sends the workflow no events.'] : []),
    ...(raised.length > 0
      ? [`Only the workflow raises ${raised.join(', ')}: the application sends none of these.`]
      : []),
    ...(shapers.length > 0 ? [`Not run, and taken neither to throw nor to spend tokens: ${shapers.join(', ')}.`] : []),
    ...(options.onApproval && !approver.isRun
      ? ['onApproval is not run. It may give any answer that the bounds allow.']
      : []),
    ...(approver.saysNo ? ['Only onApproval decides approvals.'] : []),
    ...(bounds.crashes > 0 ? ['What was committed survives a crash.'] : []),
  ];
}

function callsOf(subject: Subject): Required<ExampleCall>[] {
  const all = familyOf(subject).flatMap(({ calls }) => calls);
  return [...new Map(all.map((call) => [JSON.stringify(call), call])).values()];
}

function describeCalls(calls: readonly Required<ExampleCall>[]): string[] {
  const byTool = new Map<string, string[]>();
  for (const { name, arguments: args } of calls) {
    const json = JSON.stringify(args);
    byTool.set(name, [...(byTool.get(name) ?? []), `${name}(${json === '{}' ? '' : json})`]);
  }
  return [...byTool.values()].map((texts) => `  ${texts.join(', ')}`);
}

function describeBounds(subject: Subject): string[] {
  const { bounds, userTexts, events } = subject;
  const calls = callsOf(subject);
  const listed = (name: string, values: readonly unknown[]): string[] =>
    values.length > 0 ? [`${name}: ${values.map((value) => JSON.stringify(value)).join(', ')}`] : [];
  const { callsPerReply, replies, tokens, tools, approvals, ...counts } = bounds;
  return [
    `calls: up to ${callsPerReply} in a reply, of${calls.length > 0 ? ':' : ' none'}`,
    ...describeCalls(calls),
    ...listed('userTexts', userTexts),
    ...listed('events', events),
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

export function reportOf(findings: Findings, budget: Budget): Report {
  const { subject, judged, unreachedInWorkflows, unreachedInCharts } = findings;
  const all = [...judged].map(([claim, judgement]) => ({ ...claim, ...judgement }));
  const having = (verdict: Verdict) => all.filter((one) => one.verdict === verdict);
  const verdict = (['violated', 'incomplete'] as const).find((one) => having(one).length > 0) ?? 'holds';
  const properties = all.filter(({ isRule }) => !isRule);
  const rules = all.filter(({ isRule }) => isRule);
  const { states } = budget;
  const ms = Math.round(budget.elapsedMs);
  const assumptions = assumptionsOf(subject);
  const broken = rules.filter((rule) => rule.verdict === 'violated');
  const open = rules.find((rule) => rule.verdict === 'incomplete');
  const isSurvey = open?.name === SURVEY;
  const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`);
  const text = [
    `Verdict: ${verdict}`,
    '',
    ...[...properties, ...broken].flatMap((one) => describeResult(one.name, one)),
    ...(broken.length > 0
      ? []
      : describeResult(isSurvey ? open.name : `the loop's own ${rules.length} rules`, open ?? HOLDS)),
    ...(verdict === 'incomplete' && all.some(({ note }) => note?.includes('the budget')) ? [ADVICE] : []),
    ...(unreachedInWorkflows.length > 0 ? ['', 'Never reached:', ...indented(unreachedInWorkflows)] : []),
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
    calls: callsOf(subject),
    assumptions,
    states,
    ms,
    unreached: [...unreachedInWorkflows, ...unreachedInCharts],
    toString: () => text,
    assertHolds() {
      if (verdict !== 'holds') throw new Error(text);
    },
  };
}
