// Explores everything that an agent can do within bounds, and judges properties of it.

import { isObject, toJson } from '../kernel/json.ts';
import type { AgentOptions } from '../kernel/options/options.ts';
import { resolveConfig, resolveSettings } from '../kernel/options/settings.ts';
import { toolsBelow, type Tool } from '../kernel/tools/tool.ts';
import { resolveWorkflow } from '../kernel/workflow/machine-workflow.ts';
import { scriptedModel } from '../testing/index.ts';
import type { Hints } from './arguments/index.ts';
import { UserCode } from './code/user-code.ts';
import { Budget, type BudgetOptions } from './explore/budget.ts';
import { alwaysStops, codeOfProperty, toolsNamedBy, type Property } from './properties.ts';
import { checkKeys } from './subject/bounds.ts';
import { CallSource } from './subject/calls.ts';
import { resolveSubject, runsAgent, type CheckedOptions, type Examples } from './subject/subject.ts';
import { codeOf, hearsOf } from './subject/workflow-traits.ts';
import { Inquiry } from './verdicts/inquiry.ts';
import { reportOf, type Report } from './verdicts/report.ts';

export interface CheckOptions extends Examples {
  /** `[alwaysStops()]` by default. The loop's own rules are always checked. */
  properties?: readonly Property[];
  /** When it runs out, what is still open is `incomplete`. */
  budget?: BudgetOptions;
}

const KEYS = ['calls', 'properties', 'results', 'texts', 'userTexts', 'events', 'prompt', 'output', 'bounds', 'budget'];

function checkShapes({ chart: _variant, ...given }: CheckOptions): void {
  checkKeys(given, KEYS, 'The second argument of check()');
  const { calls = [], properties = [], results = {}, texts = [], userTexts = [], events = [], budget = {} } = given;
  const needList = (name: string, list: unknown, fits: (item: unknown) => boolean, what: string): void => {
    if (!Array.isArray(list) || !list.every(fits)) throw new TypeError(`"${name}" must be an array of ${what}.`);
  };
  const isCall = (call: unknown): boolean =>
    isObject(call) && typeof call.name === 'string' && isObject(call.arguments ?? {});
  needList('calls', calls, isCall, '{ name, arguments }');
  for (const call of calls) checkKeys(call, ['name', 'arguments'], `The example call of "${call.name}"`);
  needList('properties', properties, (one) => isObject(one) && 'kind' in one, 'properties, such as alwaysStops()');
  needList('texts', texts, (text) => typeof text === 'string', 'strings');
  needList(
    'userTexts',
    userTexts,
    (text) => typeof text === 'string' && text.trim() !== '',
    'strings that are not empty',
  );
  needList('events', events, isObject, 'events, such as { type: "manager.agreed" }');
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
function checkNames(
  all: readonly Tool[],
  { calls = [], results = {} }: Examples,
  properties: readonly Property[],
): void {
  const tools = [...new Set(all.map(({ name }) => name))];
  const need = (name: string, where: string): void => {
    if (!tools.includes(name))
      throw new TypeError(`${where} names "${name}", which is no tool. The tools are: ${tools.join(', ') || 'none'}.`);
  };
  for (const { name } of calls) need(name, '"calls"');
  for (const name of Object.keys(results)) need(name, '"results"');
  for (const property of properties) for (const tool of toolsNamedBy(property)) need(tool, property.name);
}

async function callSourceFor(options: CheckedOptions, given: Examples, properties: readonly Property[]) {
  const own = resolveConfig({ ...options, tools: options.tools, model: scriptedModel([]) }).tools;
  const tools = [...new Set(own.flatMap((tool) => [tool, ...toolsBelow(tool)]))];
  checkNames(tools, given, properties);
  const agents = [
    resolveSettings(options as AgentOptions).options,
    ...tools.filter(runsAgent).map(({ agent }) => agent),
  ];
  const { calls = [], results = {}, events = [] } = given;
  const code = new UserCode(agents, tools);
  const workflows = agents.map((agent) => resolveWorkflow(agent.workflow));
  const rulesFor = (tool: string | undefined): unknown[] => [
    ...agents.flatMap((agent) => [agent.beforeToolCall, agent.onApproval]),
    ...workflows.filter((workflow) => !tool || hearsOf(workflow, tool)).flatMap(codeOf),
    ...properties
      .filter((one) => !tool || !('facts' in one) || (one.facts.hears?.includes(tool) ?? true))
      .flatMap(codeOfProperty),
  ];
  const hints: Hints = {
    examples: [...calls.map((call) => call.arguments ?? {}), ...Object.values(results).flat(), ...events].map(asData),
    code: code.reachedFrom(rulesFor(undefined)),
    comparedWith: (tool, field) =>
      code.comparedWith([Reflect.get(tool, 'needsApproval'), ...rulesFor(tool.name)], field),
  };
  const monitors = properties.filter((property) => property.kind === 'monitor');
  const source = new CallSource({
    tools,
    given: calls,
    monitors,
    named: properties.flatMap(toolsNamedBy),
    hints,
    code,
  });
  await source.checkExamples();
  return source;
}

/** An example result may be anything that `execute` could return. */
function asData(value: unknown): unknown {
  try {
    return toJson(value);
  } catch {
    return null;
  }
}

const LONGEST_TIMEOUT = 2 ** 31 - 1;

export async function check<Context = unknown, Deps = unknown>(
  options: CheckedOptions<Context, Deps>,
  given: CheckOptions = {},
): Promise<Report<Context>> {
  if (!isObject(options)) throw new TypeError('check() takes the options that you give to new Agent().');
  if (!isObject(given as unknown)) throw new TypeError('The second argument of check() must be an object.');
  checkShapes(given);
  const { properties = [alwaysStops()] } = given;
  const budget = new Budget(given.budget ?? {});
  const checked = options as CheckedOptions;
  const subject = await resolveSubject(checked, given, await callSourceFor(checked, given, properties));
  const inquiry = new Inquiry(subject, properties, budget);
  let timer: ReturnType<typeof setTimeout> | undefined;
  // For the user's code that never settles.
  const timeout = new Promise<void>((resolve) => {
    function wait(): void {
      const left = budget.limits.ms * 1.1 + 100 - budget.usedMs;
      if (left > 0) timer = setTimeout(wait, Math.min(left, LONGEST_TIMEOUT));
      else resolve();
    }
    timer = setTimeout(wait, Math.min(budget.limits.ms * 1.1 + 100, LONGEST_TIMEOUT));
  });
  try {
    await Promise.race([inquiry.run(), timeout]);
  } finally {
    clearTimeout(timer);
  }
  return reportOf(inquiry.findings(), budget) as Report<Context>;
}
