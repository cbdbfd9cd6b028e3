// A monitor is a rule about the calls of a whole conversation. The search, the hunt and `audit` all step it the same way.

import { describe } from '../../kernel/errors.ts';
import { canonical, copy, freeze, isObject, sameJson, type Json } from '../../kernel/json.ts';
import { requireJson, toolNames, checkOptions, type Tools } from './inputs.ts';

/** The arguments that `execute` gets, as JSON. */
export type CallArguments = Readonly<Record<string, unknown>>;

/**
 * What a monitor hears, which is what a workflow hears. A call that is refused sends nothing. A call whose outcome is
 * unknown sends only `call`, and a repeat under the same idempotency key sends no second one.
 */
export type MonitorEvent<Args = CallArguments, Result = unknown> =
  | { readonly type: 'call'; readonly name: string; readonly args: Args; readonly result?: undefined }
  | { readonly type: 'result'; readonly name: string; readonly args: Args; readonly result: Result }
  | { readonly type: 'failure'; readonly name: string; readonly args: Args; readonly result?: undefined };

/** An event as it is given to `step`. On a `call`, `approved` says that a person approved these very arguments. */
export type Observation = MonitorEvent & { readonly approved?: boolean };

/** The next state, or the words for how the event broke the rule. An audit then goes on, from `goesOnFrom` if it is set. */
export type Stepped =
  | { readonly state: Json; readonly broken?: undefined }
  | { readonly broken: string; readonly goesOnFrom?: Json };

/** What a monitor tells a search about itself. */
export interface MonitorFacts {
  /** The tools whose events can change its state or break it. Undefined if any may. */
  readonly hears: readonly string[] | undefined;
  /** The tools that must each start in some run, or a proof says nothing. */
  readonly about: readonly string[];
  /** What it reads of an event, besides the type and the name. */
  readonly reads: { readonly args: boolean; readonly result: boolean; readonly approved: boolean };
  /** Set if it tells results apart by a `when`. Undefined for an event that `when` is not asked about. */
  readonly accepts?: ((event: Observation) => boolean | undefined) | undefined;
  /** It is broken by the lack of an earlier call. */
  readonly needsEarlierCall?: boolean;
  /** It is made by `monitor`, so `reads` says only what it may read. */
  readonly isOwn?: boolean;
  /** The user's functions in it. */
  readonly code: readonly unknown[];
  /** The numbers of calls that it states. */
  readonly counts: readonly number[];
  /** The limits that it states on the calls of `hears`, and how it finds the amount of a call, if that is known. */
  readonly limits: readonly { readonly limit: number; readonly amountOf?: (args: CallArguments) => unknown }[];
}

export interface Monitor {
  readonly kind: 'monitor';
  readonly name: string;
  readonly facts: MonitorFacts;
  /** States are frozen, and two that mean the same have the same JSON text. */
  readonly initial: Json;
  /** Set if the rule is broken before anything has happened. */
  readonly brokenAtStart?: string;
  /** A pure function. User code that throws breaks the rule; one that gives the wrong type is a `TypeError`. */
  readonly step: (state: Json, event: Observation) => Stepped;
  /** Set if it also hears the user: it is called wherever a workflow gets `user.message`. */
  readonly stepOnUserMessage?: (state: Json, text: string) => Stepped;
  /** Set for a rule with `per`. Events with different keys do not affect each other, so each key may have its own state. */
  readonly keyOf?: (event: Observation) => string;
}

export interface MonitorDefinition<State, Args = CallArguments, Result = unknown> {
  /** Any JSON. Keep it small: a search ends only if the monitor has finitely many states. */
  initial: State;
  /** A pure function. Its `state` is its own copy. */
  next: (state: State, event: MonitorEvent<Args, Result>) => State;
  /** For a rule about what the user has said, such as a yes before a payment. Pure, as `next` is. */
  onUserMessage?: (state: State, text: string) => State;
  /** Asked of `initial`, and after every event. */
  holds: (state: State) => boolean;
  /** The only tools that `next` hears of. Naming them makes a search quicker. */
  tools?: Tools;
  /** Amounts that the rule compares arguments with. Generated numbers lie around them. */
  limits?: readonly number[];
}

/** Marks what the user's own function threw, as opposed to a mistake in how it answered. */
class Thrown extends Error {}

/** Calls one of the user's functions. Inside `orBroken`, a throw breaks the rule. */
export function ask<T>(what: string, call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw new Thrown(`Its ${what} throws: ${describe(error)}`, { cause: error });
  }
}

export function orBroken(step: () => Stepped): Stepped {
  try {
    return step();
  } catch (error) {
    if (error instanceof Thrown) return { broken: error.message };
    throw error;
  }
}

const LONGEST_VALUE = 200;

/** A value as it is shown in a report. */
export function show(value: unknown): string {
  const text = typeof value === 'number' ? String(value) : (JSON.stringify(value) ?? 'undefined');
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE).toWellFormed()}…` : text;
}

export const showCall = ({ name, args }: MonitorEvent): string =>
  `${name}(${Object.keys(args).length > 0 ? show(args) : ''})`;

function showEvent(event: MonitorEvent): string {
  if (event.type === 'result') return `${showCall(event)} returns ${show(event.result)}`;
  return `${showCall(event)} ${event.type === 'call' ? 'starts' : 'fails'}`;
}

const DEFINITION = {
  initial: 'any',
  next: 'function',
  onUserMessage: 'function',
  holds: 'function',
  tools: 'any',
  limits: 'any',
} as const;

/** A rule of your own, as a small state machine over the calls and their outcomes. */
export function monitor<State, Args = CallArguments, Result = unknown>(
  name: string,
  definition: MonitorDefinition<State, Args, Result>,
): Monitor {
  if (typeof name !== 'string' || !name || !isObject(definition))
    throw new TypeError('monitor() takes a name and { initial, next, holds }.');
  const owner = `The monitor "${name}"`;
  checkOptions(definition, DEFINITION, owner);
  const { next, onUserMessage, holds, limits = [] } = definition;
  if (!next || !holds) throw new TypeError(`${owner} needs the functions "next" and "holds".`);
  if (!Array.isArray(limits) || !limits.every((limit) => Number.isFinite(limit)))
    throw new TypeError(`${owner} needs an array of numbers as "limits".`);
  const hears = definition.tools === undefined ? undefined : toolNames(definition.tools, owner);

  function toState(value: unknown, source: string, before?: Json): Json {
    requireJson(value, `${owner} must have JSON as its state, but ${source}`);
    if (sameJson(value, before)) return before as Json;
    return freeze(JSON.parse(canonical(value)) as Json);
  }

  function judge(state: Json, when: () => string): Stepped {
    const answer: unknown = ask('"holds"', () => holds(state as State));
    // A promise, or a forgotten `return`, would otherwise pass for an answer.
    if (typeof answer !== 'boolean')
      throw new TypeError(`${owner} must give true or false from "holds", at once, but it gave ${show(answer)}.`);
    return answer ? { state } : { broken: `${when()}, its state is ${show(state)}, which does not hold.` };
  }

  function step(state: Json, observation: Observation): Stepped {
    if (hears && !hears.includes(observation.name)) return { state };
    // A spread would read `result`, and a search watches whether `next` does.
    const { approved: _, ...fields } = Object.getOwnPropertyDescriptors(observation);
    const event = Object.defineProperties({}, fields) as MonitorEvent;
    return orBroken(() => {
      const own = copy(state);
      const given = ask('"next"', () => next(own as State, event as MonitorEvent<Args, Result>));
      const after = toState(given, 'what "next" gave', state);
      // Most events change nothing, and that state has been judged already.
      return after === state ? { state } : judge(after, () => `After ${showEvent(event)}`);
    });
  }

  const stepOnUserMessage = (state: Json, text: string): Stepped =>
    orBroken(() => {
      const given = ask('"onUserMessage"', () => onUserMessage?.(copy(state) as State, text));
      return judge(toState(given, 'what "onUserMessage" gave'), () => `After the user says ${show(text)}`);
    });

  const initial = toState(definition.initial, '"initial"');
  return {
    kind: 'monitor',
    name,
    facts: {
      hears,
      about: hears ?? [],
      reads: { args: true, result: true, approved: false },
      isOwn: true,
      code: [next, onUserMessage, holds],
      counts: [],
      limits: limits.map((limit: number) => ({ limit })),
    },
    initial,
    brokenAtStart: orBroken(() => judge(initial, () => 'At the start')).broken,
    step,
    ...(onUserMessage && { stepOnUserMessage }),
  };
}
