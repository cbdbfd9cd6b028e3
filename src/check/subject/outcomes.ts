// How a call may end. One that runs a nested agent also passes up what that agent spends, asks and abandons.

import type { Ending } from '../../../machines/run-context.ts';
import { toJson } from '../../kernel/json.ts';
import type { OutsideResult } from '../../kernel/records/records.ts';
import { addUsage, NO_USAGE } from '../../kernel/messages/messages.ts';
import { formOf, fromValue } from '../../kernel/tools/tool-output.ts';
import { isToolResult, toolResult, type Tool, type ToolResultFields } from '../../kernel/tools/tool.ts';
import { CAUSES, sampleOf } from '../hooks/samples.ts';
import type { ExampleCall } from './calls.ts';
import type { Return, ToolOutcome } from './steps.ts';
import { hasTimeout, promptIn, runsAgent, type Subject } from './subject.ts';

const FAILURE = 'The tool failed.';
const NO_CHILD = 'No agent was started.';
/** Stands for no limit. */
const MOST_TOKENS = 1e12;

export const usageOf = (tokens: number) => ({ input: Math.floor(tokens / 2), output: Math.ceil(tokens / 2) });

/** What an agent can spend within its own limits, with the agents that it starts in turn. */
function dearestRun({ settings, bounds, children }: Subject): number {
  const { turns = Infinity, tokens = Infinity } = settings.policy.limits;
  const call = Math.max(0, ...[...children.values()].map(dearestRun));
  const turn = Math.max(...bounds.tokens) + bounds.callsPerReply * call;
  return turn === 0 ? 0 : Math.min(turns * turn, tokens + turn, MOST_TOKENS);
}

/** Whether a call of this tool can be left with an unknown outcome, and so leave a guard on its repeats. */
export function mayBeAbandoned(subject: Subject, tool: Tool): boolean {
  const { bounds, results, workflowMayThrow } = subject;
  if (tool.repeatable) return false;
  const timesOut = bounds.tools.includes('timeout') && hasTimeout(subject, tool);
  const saysSo = results[tool.name]?.some((value) => isToolResult(value) && value.abandoned) ?? false;
  // A workflow that throws on one result ends the run, and with it the other calls of the batch.
  const isInterrupted = bounds.aborts + bounds.storeFailures + bounds.crashes > 0 || workflowMayThrow;
  return (
    timesOut ||
    saysSo ||
    isInterrupted ||
    bounds.tools.includes('lost') ||
    bounds.tools.includes('abort') ||
    childAbandons(subject, tool)
  );
}

/** Whether a nested agent can leave a call with an unknown outcome, without being aborted itself. */
function childAbandons(parent: Subject, tool: Tool): boolean {
  const child = parent.children.get(tool.name);
  return child !== undefined && [...child.tools.values()].some((own) => mayBeAbandoned(undisturbed(child), own));
}

const undisturbed = (child: Subject): Subject => ({
  ...child,
  bounds: { ...child.bounds, aborts: 0 },
  workflowMayThrow: false,
});

/** Unless the user has said how calls may end, a tool that takes `requestApproval` is taken to call it. */
function asksByItself({ bounds, givenBounds, code }: Subject, tool: Tool): boolean {
  if (!tool.execute) return false;
  return bounds.tools.includes('ask') || (!givenBounds.tools && code.takes(tool, 'requestApproval'));
}

/** The calls, at any depth below this tool, whose approvals can reach its agent. */
function askersBelow(parent: Subject, tool: Tool): ExampleCall[] {
  const child = parent.children.get(tool.name);
  if (!child || tool.agent?.onApproval) return [];
  return [...child.tools.values()].flatMap((own) => {
    const asks = Boolean(own.needsApproval) || asksByItself(child, own) || mayBeAbandoned(undisturbed(child), own);
    return [...child.calls.filter(({ name }) => asks && name === own.name), ...askersBelow(child, own)];
  });
}

/** What `respond` is given for it. */
export function responseOf({ value, sample }: Return, usesSamples: boolean): OutsideResult {
  const given = usesSamples ? (sample ?? value) : value;
  if (given instanceof Error) return { fields: { content: given.message, isError: true } };
  if (isToolResult(given)) return { fields: toJson(given) as OutsideResult['fields'] };
  return given === undefined ? {} : { value: toJson(given) };
}

/** The same result, and it asks to terminate. A workflow sees of it what it sees of `value`. */
function terminating(value: unknown): unknown {
  if (value instanceof Error) return value;
  const details = formOf(value) === 'toolResult' ? {} : { details: value };
  return toolResult({ ...fromValue(value), ...details, terminate: true });
}

/** Unless the user gave an example of a failure, its words are not known. Of a tool with no examples, nor are its details. */
function failureSample(name: string, examples: readonly unknown[] | undefined): unknown {
  const sample = sampleOf(CAUSES.failure(name));
  if (!examples) return toolResult({ content: sample, details: sample, isError: true });
  const isFailure = (value: unknown): boolean =>
    value instanceof Error || (isToolResult(value) && value.isError === true);
  return examples.some(isFailure) ? undefined : new Error(sample);
}

function returnsOfTool({ bounds, results, otherResults, code, settings }: Subject, tool: Tool): Return[] {
  const { name } = tool;
  const sample = sampleOf(CAUSES.result(name));
  const unknown = results[name] ? undefined : toolResult({ content: sample, details: sample });
  const failure = failureSample(name, results[name]);
  const successes = [
    ...(results[name] ?? ['ok']).map((value): Return => ({ is: 'return', value, sample: unknown })),
    ...(otherResults.get(name) ?? []).map((value): Return => ({ is: 'return', value, isMadeUp: true })),
  ];
  // What a tool spends is not bounded by what a reply costs.
  const tokens = Math.max(...bounds.tokens, settings.policy.limits.tokens ?? 0);
  const spending = code.takes(tool, 'addUsage') ? successes.map((one) => ({ ...one, tokens, isMadeUp: true })) : [];
  const byKind: Partial<Record<string, Return[]>> = {
    succeed: [...successes, ...spending],
    fail: [{ is: 'return', value: new Error(FAILURE), isMadeUp: true, sample: failure }],
    terminate: successes.map(({ value }) => ({
      is: 'return',
      value: terminating(value),
      isMadeUp: true,
      sample: unknown && terminating(unknown),
    })),
  };
  return [...new Set(bounds.tools)].flatMap((kind) => byKind[kind] ?? []);
}

/** A nested agent's tool gives `details` that say how the agent ended. It never throws, and never terminates. */
function returnsOfChild(parent: Subject, tool: Tool, child: Subject, endings: readonly Ending['reason'][]): Return[] {
  const { bounds, results } = parent;
  const examples = results[tool.name];
  const sample = sampleOf(CAUSES.result(tool.name));
  const costs = [...new Set([...bounds.tokens, dearestRun(child)])];
  function ending(reason: Ending['reason'], fields: ToolResultFields, isExample = false): Return[] {
    return costs.map((tokens) => {
      const given = { details: { reason, usage: addUsage(NO_USAGE, usageOf(tokens)) }, ...fields };
      const unknown = isExample ? undefined : toolResult({ ...given, content: sample });
      return { is: 'return', value: toolResult(given), tokens, childEnds: reason, sample: unknown };
    });
  }
  const answering = (reason: Ending['reason']): Return[] =>
    (examples ?? ['ok']).flatMap((value) =>
      value instanceof Error ? [{ is: 'return', value } as const] : ending(reason, fromValue(value), Boolean(examples)),
    );
  const failing = (reason: Ending['reason']): Return[] =>
    ending(reason, { content: `The agent did not finish (${reason}).`, isError: true });

  const answers = endings.filter((reason) => reason === 'completed' || reason === 'terminated');
  const failures = endings.filter((reason) => !['completed', 'terminated', 'aborted', 'suspended'].includes(reason));
  const returns = [
    ...(bounds.tools.includes('succeed') || bounds.tools.includes('terminate') ? answers.flatMap(answering) : []),
    ...(bounds.tools.includes('fail') ? failures.flatMap(failing) : []),
    ...(childAbandons(parent, tool) ? ending(answers[0] ?? 'error', { content: 'ok', abandoned: true }) : []),
  ];
  // Whether the child ever ends is judged on the child.
  return returns.length > 0 ? returns : failing(failures[0] ?? 'aborted');
}

/** `endings` are the ways in which the agent that the call runs may end, if it runs one. */
export function outcomesOf(subject: Subject, call: ExampleCall, endings: readonly Ending['reason'][]): ToolOutcome[] {
  const { bounds, tools, children } = subject;
  const tool = tools.get(call.name) as Tool;
  const child = children.get(call.name);
  if (runsAgent(tool) && !(child && promptIn(call.arguments))) return [{ is: 'return', value: new Error(NO_CHILD) }];
  return [
    ...(child ? returnsOfChild(subject, tool, child, endings) : returnsOfTool(subject, tool)),
    ...(asksByItself(subject, tool) ? [{ is: 'ask' } as const] : []),
    ...(tool.execute && bounds.tools.includes('lost') ? [{ is: 'lost' } as const] : []),
    ...askersBelow(subject, tool).map((about) => ({ is: 'ask', about }) as const),
  ];
}
