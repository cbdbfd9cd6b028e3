// Explores everything that an agent can do within bounds, and judges properties of it.

import { isObject } from '../kernel/json.ts';
import { checkKeys } from './subject/bounds.ts';
import { Budget, type BudgetOptions } from './explore/budget.ts';
import { claimOf, RULE_CLAIMS, type Claim, type Judgement } from './verdicts/judge.ts';
import { familyOf, judgeFamily, toolNamesIn, type Family } from './verdicts/nested.ts';
import { alwaysStops, type Property } from './properties.ts';
import { reportOf, type Report } from './verdicts/report.ts';
import type { CheckedOptions, Examples } from './subject/subject.ts';

export interface CheckOptions extends Examples {
  /** `[alwaysStops()]` by default. The loop's own rules are always checked. */
  properties?: readonly Property[];
  /** When it runs out, what is still open is `incomplete`. */
  budget?: BudgetOptions;
}

const KEYS = ['calls', 'properties', 'results', 'texts', 'prompt', 'output', 'bounds', 'budget'];

function checkShapes({ chart: _variant, ...given }: CheckOptions): void {
  checkKeys(given, KEYS, 'The second argument of check()');
  const { calls = [], properties = [], results = {}, texts = [], budget = {} } = given;
  const needList = (name: string, list: unknown, fits: (item: unknown) => boolean, what: string): void => {
    if (!Array.isArray(list) || !list.every(fits)) throw new TypeError(`"${name}" must be an array of ${what}.`);
  };
  const isCall = (call: unknown): boolean =>
    isObject(call) && typeof call.name === 'string' && isObject(call.arguments ?? {});
  needList('calls', calls, isCall, '{ name, arguments }');
  for (const call of calls) checkKeys(call, ['name', 'arguments'], `The example call of "${call.name}"`);
  needList('properties', properties, (one) => isObject(one) && 'kind' in one, 'properties, such as alwaysStops()');
  needList('texts', texts, (text) => typeof text === 'string', 'strings');
  if (!isObject(results)) throw new TypeError('"results" must be an object with an array for each tool.');
  for (const [name, values] of Object.entries(results))
    if (!Array.isArray(values) || values.length === 0)
      throw new TypeError(`results.${name} must be an array of one or more example results.`);
  checkKeys(budget, ['states', 'ms', 'memoryMb'], '"budget"');
  for (const [name, value] of Object.entries(budget))
    if (value !== undefined && !(typeof value === 'number' && value > 0))
      throw new RangeError(`budget.${name} must be a number above 0.`);
}

// A property of a misspelt tool would hold, and mean nothing.
function checkNames(family: Family, { calls = [], results = {} }: Examples, properties: readonly Property[]): void {
  const tools = toolNamesIn(family);
  const need = (name: string, where: string): void => {
    if (!tools.includes(name))
      throw new TypeError(`${where} names "${name}", which is no tool. The tools are: ${tools.join(', ') || 'none'}.`);
  };
  for (const { name } of calls) need(name, '"calls"');
  for (const name of Object.keys(results)) need(name, '"results"');
  for (const property of properties) if ('tool' in property) need(property.tool, property.name);
}

/** How a run ends, how long it takes and what its state is are questions about the parent alone. */
function forChild(property: Property): Claim | undefined {
  if (property.kind === 'stopsWithin') return claimOf(alwaysStops());
  return property.kind === 'alwaysStops' || 'tool' in property ? claimOf(property) : undefined;
}

/** In states. */
const FIRST_SHARE = 3_000_000;
const LONGEST_TIMEOUT = 2 ** 31 - 1;

export async function check<Context = unknown>(
  options: CheckedOptions<Context>,
  given: CheckOptions = {},
): Promise<Report<Context>> {
  if (!isObject(options)) throw new TypeError('check() takes the options that you give to new Agent().');
  if (!isObject(given as unknown)) throw new TypeError('The second argument of check() must be an object.');
  checkShapes(given);
  const { properties = [alwaysStops()] } = given;
  const budget = new Budget(given.budget ?? {});
  const family = await familyOf(options as CheckedOptions, given, budget);
  checkNames(family, given, properties);

  const claims = [
    ...RULE_CLAIMS.map((rule) => [rule, rule] as const),
    ...properties.map((property) => [claimOf(property), forChild(property)] as const),
  ];
  const late: Judgement = { verdict: 'incomplete', note: 'a hook, a schema or a replay outlasted the budget' };
  const judged = new Map(claims.map(([claim]) => [claim, late]));
  const judgeAll = async (): Promise<void> => {
    // One hard property must not starve the others, so each first gets a share.
    for (const share of [Math.min(FIRST_SHARE, budget.limits.states / 20), Infinity])
      for (const [claim, childClaim] of claims) {
        if (judged.get(claim)?.verdict !== 'incomplete') continue;
        budget.yieldsAt = claim === claims.at(-1)?.[0] ? Infinity : budget.states + share;
        judged.set(claim, await judgeFamily(family, claim, childClaim));
      }
  };
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timeout = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.min(budget.limits.ms * 1.1 + 100, LONGEST_TIMEOUT));
  });
  try {
    await Promise.race([judgeAll(), timeout]);
  } finally {
    clearTimeout(timer);
  }
  const { subject, coverage } = family.checker;
  return reportOf(subject, judged, budget, coverage.missed(subject.chart)) as Report<Context>;
}
