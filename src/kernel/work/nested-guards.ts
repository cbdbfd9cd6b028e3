// A nested agent's calls are calls of its parent's conversation: once their branch is left, a repeat needs approval,
// however the parent words the task.

import { startedCallsIn } from '../handle/left-calls.ts';
import { partsOf } from '../handle/parts.ts';
import { addRepeatGuard, digestOfSignature, signaturesOf } from '../records/carried.ts';
import { callAt } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { toolOf } from './call.ts';

/** The parts of the agent that a call to an `agentTool` has made, unless that tool is `repeatable`. */
function childOf(run: Run, call: number) {
  const child = run.live[call]?.child;
  const tool = child && toolOf(run, callAt(run.data, call));
  return child && tool?.agent && !tool.repeatable ? partsOf(child) : undefined;
}

/** Gives a child that has yet to start the guards on the calls of branches that were left. */
export function passGuardsDown(run: Run, call: number): void {
  const data = childOf(run, call)?.log.data;
  // A call that is itself a repeat has been approved as a whole.
  if (!data || callAt(run.data, call).repeats) return;
  for (const guard of Object.values(run.data.carried.repeatGuards ?? {}))
    if (guard.idempotencyKey === undefined) addRepeatGuard(data.carried, guard);
  data.revision++;
}

/** Digests of the calls that a child has started, with those that have not ended. */
export function nestedCallsOf(run: Run, call: number): string[] {
  const parts = childOf(run, call);
  if (!parts) return [];
  const { messages, run: open } = parts.log.data;
  const repeatable = new Set(parts.runner.local?.config.tools.flatMap((tool) => (tool.repeatable ? tool.name : [])));
  const ended = startedCallsIn(messages.filter((one) => one.role !== 'toolResult' || !repeatable.has(one.toolName)));
  const ofOpenBatch = (open?.calls ?? [])
    .filter(({ starts, toolCall }) => starts > 0 && !repeatable.has(toolCall.name))
    .map(({ toolCall, executedArgs, result }) => [
      ...signaturesOf(toolCall, executedArgs),
      ...(result?.nestedCalls ?? []),
    ]);
  return [...new Set([...ended, ...ofOpenBatch].flat().map(digestOfSignature))];
}
