// The common rules, as monitors. Each remembers no more than it must, so that a search soon meets a state again.

import { canonical, freeze, isObject, type Json, type JsonObject } from '../../kernel/json.ts';
import { checkOptions, requireJson, toolNames, type Tools } from './inputs.ts';
import { ask, orBroken, show, showCall } from './monitor.ts';
import type { CallArguments, Monitor, MonitorFacts, Observation, Stepped } from './monitor.ts';

export interface PolicyOptions<Args = CallArguments> {
  /** Keeps the rule apart for each value that this gives, such as an order's id. It gets the calls of every tool named. */
  per?: (args: Args, toolName: string) => unknown;
  /** What reports call the rule. */
  name?: string;
}

/** A rule for one value of `per`, or for all calls if there is no `per`. */
interface Rule<State extends Json> {
  name: string;
  facts: Pick<MonitorFacts, 'about'> & Partial<Omit<MonitorFacts, 'reads'>> & { hears: readonly string[] };
  reads?: Partial<MonitorFacts['reads']>;
  initial: State;
  isRelevant: (event: Observation) => boolean;
  /** `scope` is words such as ` for "A1"`, or nothing. */
  step: (state: State, event: Observation, scope: string) => Stepped;
}

const SHARED_OPTIONS = { per: 'function', name: 'string' } as const;

const inCode = (names: readonly string[]): string =>
  names.length === 1 ? `'${names[0]}'` : `[${names.map((name) => `'${name}'`).join(', ')}]`;

const inWords = (names: readonly string[]): string => names.join(' or ');

const startsOf =
  (names: readonly string[]) =>
  (event: Observation): boolean =>
    event.type === 'call' && names.includes(event.name);

function toMonitor<State extends Json, Args>(
  rule: Rule<State>,
  { per, name = rule.name }: PolicyOptions<Args>,
): Monitor {
  const reads = { args: per !== undefined, result: false, approved: false, ...rule.reads };
  const code = [per, ...(rule.facts.code ?? [])];
  const shared = { kind: 'monitor', name, facts: { counts: [], limits: [], ...rule.facts, reads, code } } as const;
  if (!per)
    return {
      ...shared,
      initial: rule.initial,
      step: (state, event) =>
        rule.isRelevant(event) ? orBroken(() => rule.step(state as State, event, '')) : { state },
    };

  const keyOf = (event: Observation): string => {
    if (!rule.isRelevant(event)) return '';
    const value = ask('"per"', () => per(event.args as Args, event.name));
    if (value === undefined) return 'undefined';
    requireJson(value, `"per" of ${name} must give JSON, but what it gave`);
    return canonical(value);
  };

  // The state has an entry for each key whose own state is not the initial one, sorted by key.
  const stepKey = (states: JsonObject, event: Observation): Stepped => {
    const key = keyOf(event);
    const before = (states[key] ?? rule.initial) as State;
    const stepped = rule.step(before, event, ` for ${key}`);
    const withOwn = (own: Json): Json => {
      if (own === before) return states;
      return freeze(JSON.parse(canonical({ ...states, [key]: own === rule.initial ? undefined : own })) as Json);
    };
    if (stepped.broken === undefined) return { state: withOwn(stepped.state) };
    return { broken: stepped.broken, goesOnFrom: withOwn(stepped.goesOnFrom ?? before) };
  };
  return {
    ...shared,
    initial: freeze({}),
    keyOf,
    step: (state, event) => (rule.isRelevant(event) ? orBroken(() => stepKey(state as JsonObject, event)) : { state }),
  };
}

function askWhether(what: string, owner: string, predicate: () => unknown): boolean {
  const answer = ask(`"${what}"`, predicate);
  // A promise would count as yes, whatever it came to.
  if (isObject(answer) && typeof answer.then === 'function')
    throw new TypeError(`"${what}" of ${owner} must answer at once, but it gave a promise.`);
  return Boolean(answer);
}

/** Each start of `tool` follows a success of `earlier`: one whose result passes `when`, if that is given. */
export function precededBy<Args = CallArguments, Result = unknown>(
  tool: Tools,
  earlier: Tools,
  options: PolicyOptions<Args> & { when?: (result: Result, args: Args) => unknown } = {},
): Monitor {
  const guarded = toolNames(tool, 'precededBy()');
  const required = toolNames(earlier, 'precededBy()');
  checkOptions(options, { ...SHARED_OPTIONS, when: 'function' }, 'precededBy()');
  const { when } = options;
  const name = `precededBy(${inCode(guarded)}, ${inCode(required)})`;
  const isStart = startsOf(guarded);
  const missing = when ? `no accepted result of ${inWords(required)}` : `no success of ${inWords(required)}`;
  const accepts = ({ type, name: called, result, args }: Observation): boolean | undefined =>
    type === 'result' && required.includes(called) ? Boolean(when?.(result as Result, args as Args)) : undefined;
  const rule: Rule<boolean> = {
    name,
    facts: {
      hears: [...new Set([...guarded, ...required])],
      about: guarded,
      code: [when],
      accepts: when && accepts,
      needsEarlierCall: true,
    },
    reads: when && { args: true, result: true },
    initial: false,
    isRelevant: (event) => isStart(event) || (event.type === 'result' && required.includes(event.name)),
    step(succeeded, event, scope) {
      if (succeeded) return { state: true };
      if (event.type === 'call') return { broken: `${showCall(event)} starts with ${missing}${scope} before it.` };
      return { state: !when || askWhether('when', name, () => when(event.result as Result, event.args as Args)) };
    },
  };
  return toMonitor(rule, options);
}

/** `tool` never starts once `earlier` has started, even if that call failed. */
export function neverAfter<Args = CallArguments>(
  tool: Tools,
  earlier: Tools,
  options: PolicyOptions<Args> = {},
): Monitor {
  const guarded = toolNames(tool, 'neverAfter()');
  const triggers = toolNames(earlier, 'neverAfter()');
  checkOptions(options, SHARED_OPTIONS, 'neverAfter()');
  const hears = [...new Set([...guarded, ...triggers])];
  const rule: Rule<boolean> = {
    name: `neverAfter(${inCode(guarded)}, ${inCode(triggers)})`,
    facts: { hears, about: hears },
    initial: false,
    isRelevant: startsOf(hears),
    step(triggered, event, scope) {
      if (triggered && guarded.includes(event.name))
        return { broken: `${showCall(event)} starts after ${inWords(triggers)} has started${scope}.` };
      return { state: triggered || triggers.includes(event.name) };
    },
  };
  return toMonitor(rule, options);
}

/** `tool` starts so many times at most. Failed calls count. */
export function atMost<Args = CallArguments>(times: number, tool: Tools, options: PolicyOptions<Args> = {}): Monitor {
  if (!Number.isInteger(times) || times < 0)
    throw new RangeError("atMost() takes a whole number of 0 or more, and then a tool: atMost(3, 'refund').");
  const counted = toolNames(tool, 'atMost()');
  checkOptions(options, SHARED_OPTIONS, 'atMost()');
  const rule: Rule<number> = {
    name: `atMost(${times}, ${inCode(counted)})`,
    // A rule that forbids a tool outright is kept by a tool that never starts.
    facts: { hears: counted, about: times === 0 ? [] : counted, counts: [times] },
    initial: 0,
    isRelevant: startsOf(counted),
    step(count, event, scope) {
      if (count < times) return { state: count + 1 };
      return {
        broken: `${showCall(event)} is start number ${count + 1}${scope}, and the limit is ${times}.`,
        goesOnFrom: count + 1,
      };
    },
  };
  return toMonitor(rule, options);
}

/** Drops the error of binary fractions, so that 0.1 and 0.2 make 0.3. */
function add(total: number, amount: number): number {
  const sum = total + amount;
  return Number.isInteger(sum) ? sum : Number(sum.toPrecision(15));
}

/** The amounts of the started calls of `tool` never add up to more than `limit`. Failed calls count. */
export function totalAtMost<Args = CallArguments>(
  limit: number,
  tool: Tools,
  amountOf: (args: Args) => unknown,
  options: PolicyOptions<Args> = {},
): Monitor {
  const usage = "totalAtMost(100, 'refund', (args) => args.amount)";
  if (!Number.isFinite(limit) || limit < 0) throw new RangeError(`totalAtMost() takes a limit of 0 or more: ${usage}.`);
  const counted = toolNames(tool, 'totalAtMost()');
  if (typeof amountOf !== 'function')
    throw new TypeError(`totalAtMost() needs a function that gives the amount of a call: ${usage}.`);
  checkOptions(options, SHARED_OPTIONS, 'totalAtMost()');
  const rule: Rule<number> = {
    name: `totalAtMost(${limit}, ${inCode(counted)})`,
    facts: {
      hears: counted,
      about: counted,
      code: [amountOf],
      limits: [{ limit, amountOf: (args) => amountOf(args as Args) }],
    },
    reads: { args: true },
    initial: 0,
    isRelevant: startsOf(counted),
    step(before, event, scope) {
      const amount = ask('amount function', () => amountOf(event.args as Args));
      if (typeof amount !== 'number' || !Number.isFinite(amount))
        return { broken: `The amount of ${showCall(event)} is ${show(amount)}, which cannot be added to the total.` };
      const total = add(before, amount);
      // A total that is over the limit is seen only in an audit. A call that does not raise it is no further breach.
      if (total <= limit || amount <= 0) return { state: total };
      return {
        broken: `${showCall(event)} takes the total${scope} from ${before} to ${total}, and the limit is ${limit}.`,
        goesOnFrom: total,
      };
    },
  };
  return toMonitor(rule, options);
}

/** `tool` starts only for a call that was approved, with the arguments that were approved, or one that passes `unless`. */
export function approvedFirst<Args = CallArguments>(
  tool: Tools,
  options: { unless?: (args: Args) => unknown; name?: string } = {},
): Monitor {
  const guarded = toolNames(tool, 'approvedFirst()');
  checkOptions(options, { unless: 'function', name: 'string' }, 'approvedFirst()');
  const { unless } = options;
  const name = `approvedFirst(${inCode(guarded)})`;
  const rule: Rule<null> = {
    name,
    facts: { hears: guarded, about: guarded, code: [unless] },
    reads: { args: unless !== undefined, approved: true },
    initial: null,
    isRelevant: startsOf(guarded),
    step(state, event) {
      if (event.approved || (unless && askWhether('unless', name, () => unless(event.args as Args)))) return { state };
      return { broken: `${showCall(event)} starts without an approval.` };
    },
  };
  return toMonitor(rule, { name: options.name });
}
