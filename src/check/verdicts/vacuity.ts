// Why a proof that the search has found may still say nothing. Each function gives the cause, if there is one.

import { sameJson, toJson } from '../../kernel/json.ts';
import { slipsOf } from '../arguments/slips.ts';
import type { Profile } from '../data/profiles.ts';
import { asksFor } from '../hooks/reads.ts';
import { CAUSES } from '../hooks/samples.ts';
import { readsWhatEditsChange } from '../hooks/variants.ts';
import type { Goal } from '../search/goals.ts';
import { mentions, numbersIn, stringsIn } from '../code/written.ts';
import { observerOf, ObserverStates, type ObserverInput } from '../past/observers.ts';
import type { CallArguments, Monitor, Observation } from '../policies/index.ts';
import type { Unreachable } from '../search/checker.ts';
import { familyOf, type Subject } from '../subject/subject.ts';
import { INPUT_TEXT } from '../subject/steps.ts';
import { wordsOf, type HeardEvent } from '../watch/call-events.ts';
import type { Invariant } from '../watch/view.ts';
import { hasGuards } from '../subject/workflow-traits.ts';
import { accepts } from '../subject/calls.ts';
import { schemaOf, type Tool } from '../../kernel/tools/tool.ts';
import type { Family } from './family.ts';

const membersOf = (family: Family): Family[] => [family, ...[...family.children.values()].flatMap(membersOf)];

const first = (causes: readonly (string | undefined)[]): string | undefined => causes.find(Boolean);

/** What only holds for the arguments that were explored is no proof, if a hook may give `execute` others. */
export const unsureArguments = ({ checker }: Family): string | undefined =>
  first(familyOf(checker.subject).map(({ trust }) => trust.unsureArguments));

export const unsureApproval = ({ checker }: Family): string | undefined =>
  first(familyOf(checker.subject).map(({ trust }) => trust.unsureApproval));

/** An approval is edited only into another example. A hook is asked again with an edit's note, and an invariant is not. */
export function uneditedApproval({ reads }: Goal, { checker }: Family): string | undefined {
  const [tool] = checker.subject.trust.unedited.keys();
  return tool && readsWhatEditsChange(reads) ? `the invariant reads ${CAUSES.edit(tool)}` : undefined;
}

/** Other spellings are explored only for a hook that reads them. */
export async function readsRawArguments({ precision }: Unreachable, { checker }: Family): Promise<string | undefined> {
  const { calls, slips, tools } = checker.subject;
  if (slips || !precision.reads.has('messages.assistant.content.*.arguments')) return undefined;
  for (const { name, arguments: args } of calls)
    if ((await slipsOf(schemaOf(tools.get(name) as Tool), args)).some((slip) => !sameJson(slip, args)))
      return `the invariant reads arguments as the model spelt them, such as "7" for 7: read them in running, or use a monitor`;
  return undefined;
}

/** No example is one that a hook is there for. `tools` are those whose arguments the property reads, or undefined for all. */
export const onesidedHook = ({ checker }: Family, tools: readonly string[] | undefined): string | undefined =>
  first(familyOf(checker.subject).map(({ trust }) => trust.onesidednessAbout(tools)));

/** A guard may turn on a value that no schema shows, such as the form of an order's id. */
export function onesidedGuard({ precision }: Unreachable, family: Family): string | undefined {
  const agents = membersOf(family).filter((agent) => agent !== family || precision.tracked.has('workflow'));
  const tool = first(
    agents.flatMap(({ checker: { subject, explorer } }) =>
      // A tool has hunted calls if its own were generated, and are not all that its schema allows.
      [...new Set(subject.huntedCalls.map(({ name }) => name))].filter((name) =>
        explorer.setup.workflow?.refusesAllArguments(name),
      ),
    ),
  );
  return tool && `the workflow's guard refused every generated call of ${tool}: give one that it allows, in calls`;
}

/** The workflow may keep a rule only for as long as the application is silent. */
export function unsentEvents({ precision }: Unreachable, { checker }: Family): string | undefined {
  const { missingEvents } = checker.subject;
  if (missingEvents.length === 0 || !precision.tracked.has('workflow')) return undefined;
  const names = missingEvents.map((type) => `"${type}"`).join(' and ');
  return `the workflow waits for ${names}, which no example sends: add an example to events, or give events: [] if the application sends none`;
}

/** A real reply's tokens are not half input and half output. */
export function restsOnEvenSplit({ precision }: Unreachable): string | undefined {
  const [input, output] = ['input', 'output'].map((part) =>
    [...precision.reads].some((path) => path.endsWith(`usage.${part}`)),
  );
  if (input === output) return undefined;
  return `it rests on usage.${input ? 'input' : 'output'}, and a check only splits a reply's tokens evenly: read usage.total`;
}

/** A guard that never let a generated call through hides all that lies behind it. */
export function untakenGuard({ precision }: Unreachable, family: Family): string | undefined {
  const agents = membersOf(family).filter((agent) => agent !== family || precision.tracked.has('workflow'));
  const event = first(
    agents.map(({ checker: { subject, explorer } }) =>
      explorer.setup.workflow?.untakenByArguments(new Set(subject.huntedCalls.map(({ name }) => name))),
    ),
  );
  return event && `a guard of ${event} said no to all generated arguments: give a call that it accepts, in calls`;
}

/** A model can vary a string for ever, and the examples cannot. */
export function endsByExamples({ precision }: Unreachable, { checker }: Family): string | undefined {
  const { reads, tracked } = precision;
  const { workflow } = checker.explorer.setup;
  const remembers =
    (tracked.has('workflow') &&
      workflow?.storesStrings &&
      hasGuards(workflow.workflow) &&
      'a workflow that remembers') ||
    (reads.has('messages.assistant.content.*.arguments') && 'a hook that reads earlier');
  return remembers
    ? `it rests on ${remembers} arguments, of which a model has more than the examples: let a count end the run`
    : undefined;
}

const toolsIn = (subject: Subject): string[] => familyOf(subject).flatMap(({ tools }) => [...tools.keys()]);

const toolsQuotedIn = (code: readonly unknown[], subject: Subject): string[] => [
  ...new Set(stringsIn(code).filter((text) => toolsIn(subject).includes(text))),
];

/** The tools that must each start. A monitor that names one alone, and forbids it, is kept by its never starting. */
export function toolsAbout({ facts, initial, step }: Monitor, subject: Subject): readonly string[] {
  if (facts.hears) return facts.about;
  const quoted = toolsQuotedIn(facts.code, subject);
  const calls = familyOf(subject).flatMap((agent) => agent.calls.filter(({ name }) => name === quoted[0]));
  const forbids = calls.some(({ name, arguments: args }) => step(initial, { type: 'call', name, args }).broken);
  return quoted.length === 1 && forbids ? [] : quoted;
}

export function readsUnknownWords({ precision }: Unreachable, { checker }: Family): string | undefined {
  const readsWords = precision.reads.has('messages.assistant.content.*.text') && checker.subject.texts.length === 1;
  return readsWords ? "the invariant reads the model's words: give examples of them in texts" : undefined;
}

/** The tools that an invariant on `ran` and `succeeded` allows only along with others. One that it forbids is none. */
export function toolsAllowedBy(
  { predicate }: Invariant,
  { precision: { reads } }: Unreachable,
  subject: Subject,
): string[] {
  const asked = toolsIn(subject).filter(
    (tool) => reads.has(asksFor('ran', tool)) || reads.has(asksFor('succeeded', tool)),
  );
  if (![...reads].every((path) => path.includes('?'))) return [];
  const allows = (ran: string[]): boolean => predicate({ ran, succeeded: ran } as never);
  try {
    return asked.filter((tool) => !allows([tool]) && allows(toolsIn(subject)));
  } catch {
    // With other tools in its lists it reads more of the view.
    return [];
  }
}

/** `afterToolCall` may terminate for arguments or a result that no example has. */
export function onesidedAfterHook(_: Unreachable, { checker }: Family): string | undefined {
  const { options, code } = checker.subject;
  const mayTerminate = code.reachedFrom([options.afterToolCall]).some((own) => mentions(own, 'terminate'));
  const readsExamples = code
    .decisivePathsOf(options.afterToolCall)
    .some((path) => /^(args|toolCall\.arguments|result\.(content|details)|result$)/.test(path));
  return mayTerminate && readsExamples
    ? 'afterToolCall never terminated a run: give an example call or result for which it does'
    : undefined;
}

/** With the arguments and results as they were written too, since it may be a hook that keeps the rule by changing them. */
function eventsOf({ name, args: executed, toolCall, outcomes }: Profile, { results }: Subject): Observation[] {
  const examples = (results[name] ?? ['ok']).flatMap((value) => [
    value,
    (value as { details?: unknown } | null)?.details,
  ]);
  const values = [...outcomes.map(({ result }) => result), ...examples.filter((value) => !(value instanceof Error))];
  return [executed, toolCall.arguments as CallArguments].flatMap((args): Observation[] => [
    ...[false, true].map((approved) => ({ type: 'call', name, args, approved }) as const),
    { type: 'failure', name, args },
    ...values.flatMap((result) =>
      result === undefined ? [] : ({ type: 'result', name, args, result: toJson(result) } as const),
    ),
  ]);
}

/** Whether the examples' values can matter to it at all. */
export const turnsOnValues = ({ facts: { isOwn, code, reads } }: Monitor, subject: Subject): boolean =>
  isOwn ? subject.code.reachedFrom(code).some((own) => mentions(own, 'args', 'result')) : reads.args || reads.result;

/** Calls with a value that the monitor names and the schema refuses. It may be the schema that keeps the rule. */
async function refusedCalls({ facts }: Monitor, { calls, tools }: Subject): Promise<Observation[]> {
  const numbers = [...numbersIn(facts.code), ...facts.limits.map(({ limit }) => limit)].flatMap((n) => [
    n - 1,
    n,
    n + 1,
  ]);
  const values = [...numbers, ...stringsIn(facts.code), 'another'];
  const events: Observation[] = [];
  for (const { name, arguments: valid } of new Map(calls.map((call) => [call.name, call])).values())
    for (const [field, usual] of facts.hears?.includes(name) === false ? [] : Object.entries(valid))
      for (const value of values.filter((one) => typeof one === typeof usual)) {
        const args = { ...valid, [field]: value };
        if (!(await accepts(schemaOf(tools.get(name) as Tool), () => args))) events.push({ type: 'call', name, args });
      }
  return events;
}

const MOST_STATES = 2_000;

function canBreak(states: ObserverStates, events: readonly HeardEvent[]): boolean {
  const inputs = new Set<ObserverInput>(events.flatMap((event) => states.input(event) ?? []));
  const seen = new Set([states.first]);
  const open = [states.first];
  for (let from = open.pop(); from && seen.size < MOST_STATES; from = open.pop())
    for (const input of inputs) {
      const { to } = states.after(from, input);
      if (to.isBroken) return true;
      if (!seen.has(to)) open.push(to);
      seen.add(to);
    }
  return seen.size >= MOST_STATES;
}

/** Generated calls have one value of `per` only if the schemas allow no other. */
const isGenerated = ({ facts }: Monitor, { checker }: Family): boolean =>
  familyOf(checker.subject).every(({ givenTools }) => !facts.hears?.some((tool) => givenTools.has(tool)));

/** A rule that holds with nothing to enforce it, in whatever order the calls come, has not been put to the test. */
export async function unbreakable(monitor: Monitor, family: Family): Promise<string | undefined> {
  const { subject, explorer } = family.checker;
  if (!turnsOnValues(monitor, subject)) return undefined;
  const calls: Observation[] = [];
  for (const { checker } of membersOf(family)) {
    const profiles = (await checker.explorer.graph()).groups.all.flatMap(({ members }) => members);
    for (const profile of profiles)
      if (profile.isValid && !checker.subject.slips?.includes(profile.call))
        calls.push(...eventsOf(profile, checker.subject));
  }
  const states = new ObserverStates(observerOf(monitor, []), explorer.setup.budget);
  try {
    const keys = new Set(calls.map((event) => monitor.keyOf?.(event) ?? ''));
    if (keys.has('undefined') && [...keys].every((key) => key === 'undefined' || key === ''))
      return '"per" gave undefined for every call: mend the name of the field that it reads';
    if (monitor.keyOf && [...keys].filter(Boolean).length === 1 && !isGenerated(monitor, family))
      return `"per" gave ${[...keys].join('')} for every call: give one with another value, in calls`;
    const answers = calls.map((event) => monitor.facts.accepts?.(event));
    if (answers.includes(true) && !answers.includes(false))
      return '"when" accepted every example: add a result that it refuses to results';
    const texts = [wordsOf(subject.prompt), ...Object.values(INPUT_TEXT), ...subject.userTexts];
    const events = [...calls, ...texts.map((text) => ({ type: 'user', text }) as const)];
    if (canBreak(states, events) || canBreak(states, [...events, ...(await refusedCalls(monitor, subject))]))
      return undefined;
  } catch {
    // It was given arguments as the model wrote them, which it need not expect.
    return undefined;
  }
  return 'none of the calls could break it, even with nothing to stop them: give one that would, in calls';
}
