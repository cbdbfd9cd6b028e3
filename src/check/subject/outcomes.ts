// How a call may end. One that runs a nested agent also passes up what that agent spends, asks and abandons.

import type { AgentOptions } from '../../kernel/options/options.ts';
import { resolveSettings, type Settings } from '../../kernel/options/settings.ts';
import { isToolResult, toolResult, type Tool } from '../../kernel/tools/tool.ts';
import type { Bounds } from './bounds.ts';
import type { ToolOutcome } from './steps.ts';
import { childOf, type CheckedOptions, type Subject } from './subject.ts';

export const FAILURE = 'The tool failed.';
/** Stands for no limit. */
const MOST_TOKENS = 1e12;

const settingsOf = (child: CheckedOptions): Settings => resolveSettings(child as AgentOptions);

/** What a nested agent can spend within its limits, with the agents that it starts in turn. */
function dearestRun(tool: Tool, bounds: Bounds, levelsLeft = Infinity): number {
  const child = childOf(tool);
  const levels = Math.min(levelsLeft, Reflect.get(tool, 'maxDepth') as number);
  if (!child || !(levels > 0)) return 0;
  const { turns = Infinity, tokens = Infinity } = settingsOf(child).policy.limits;
  const call = Math.max(0, ...(child.tools ?? []).map((own) => dearestRun(own, bounds, levels - 1)));
  const turn = Math.max(...bounds.tokens) + bounds.callsPerReply * call;
  return Math.min(turns * turn, tokens + turn, MOST_TOKENS);
}

/** Whether a call of this tool can be left with an unknown outcome. `above` are the tools that it is nested in. */
export function mayBeAbandoned(subject: Subject, tool: Tool | undefined, above: readonly Tool[] = []): boolean {
  const { bounds, results, settings } = subject;
  if (!tool || tool.repeatable || above.includes(tool)) return false;
  const timesOut = bounds.tools.includes('timeout') && (tool.timeoutMs ?? settings.toolMs) !== Infinity;
  const saysSo = results[tool.name]?.some((value) => isToolResult(value) && value.abandoned) ?? false;
  return (
    timesOut || saysSo || bounds.crashes > 0 || bounds.tools.includes('lost') || childAbandons(subject, tool, above)
  );
}

// A child is not stored, so it sees no crash.
const asChild = (subject: Subject, child: CheckedOptions): Subject => ({
  ...subject,
  settings: settingsOf(child),
  bounds: { ...subject.bounds, crashes: 0 },
});

function childAbandons(subject: Subject, tool: Tool, above: readonly Tool[] = []): boolean {
  const child = childOf(tool);
  return child?.tools?.some((own) => mayBeAbandoned(asChild(subject, child), own, [...above, tool])) ?? false;
}

/** The names of the tools, at any depth below this one, whose approvals can reach its agent. */
function askersBelow(subject: Subject, tool: Tool, above: readonly Tool[] = []): string[] {
  const child = childOf(tool);
  if (!child || child.onApproval || above.includes(tool)) return [];
  return (child.tools ?? []).flatMap((own) => [
    ...(own.needsApproval || mayBeAbandoned(asChild(subject, child), own) ? [own.name] : []),
    ...askersBelow(subject, own, [...above, tool]),
  ]);
}

export function outcomesOf(subject: Subject, name: string): ToolOutcome[] {
  const { bounds, results, tools, allCalls } = subject;
  const tool = tools.get(name) as Tool;
  const nests = childOf(tool) !== undefined;
  const costs = nests ? [...new Set([...bounds.tokens, dearestRun(tool, bounds)])] : [undefined];
  const giving = (is: 'succeed' | 'terminate', values: readonly unknown[]): ToolOutcome[] =>
    values.flatMap((value) => costs.map((tokens) => ({ is, value, tokens })));
  const askers = askersBelow(subject, tool);
  return [
    ...[...new Set(bounds.tools)].flatMap((is): ToolOutcome[] => {
      if (is === 'timeout') return [];
      if (is === 'succeed' || is === 'terminate') return giving(is, results[name] ?? ['ok']);
      return [{ is }, ...(is === 'fail' && nests ? giving('succeed', [new Error(FAILURE)]) : [])];
    }),
    ...allCalls.filter((call) => askers.includes(call.name)).map((about) => ({ is: 'ask', about }) as const),
    ...(childAbandons(subject, tool) ? giving('succeed', [toolResult({ content: 'ok', abandoned: true })]) : []),
  ];
}
