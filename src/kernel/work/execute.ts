// Running a tool, or finding out what became of one that ran before a crash.

import { describe } from '../errors.ts';
import { addUsage, NO_USAGE } from '../messages/messages.ts';
import { callAt, pendingApprovals } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { finite } from '../options/settings.ts';
import { alarm } from '../run/timers.ts';
import { errorResult, fromFields, fromValue, REFUSALS } from '../tools/tool-output.ts';
import { isToolResult, type Reconciled, type Tool, type ToolContext, type ToolResult } from '../tools/tool.ts';
import { askFromTool } from './approval.ts';
import { abandonedTwin, answer, liveCall, prepare, refuse, toolOf } from './call.ts';
import type { Step } from './index.ts';

const timeoutOf = (run: Run, tool: Tool | undefined): number => tool?.timeoutMs ?? run.env.settings.toolMs;

export const start: Step<'start'> = async (run, { call }) => {
  const { data } = run;
  const callData = callAt(data, call);
  const twin = data.abandoned.length > 0 ? await abandonedTwin(run, callData) : undefined;
  await run.listeners.none();
  if (run.halted) return undefined;
  const idempotencyKey = callData.idempotencyKey ?? twin?.idempotencyKey ?? `${data.runId}-${data.turns}-${call}`;
  await run.write({ type: 'tool_start', call, toolCallId: callData.toolCall.id, idempotencyKey });
  return { type: 'started', timeoutMs: finite(timeoutOf(run, toolOf(run, callData))) };
};

function toolContext(run: Run, call: number): ToolContext {
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  const { id: toolCallId, name: toolName } = data.toolCall;
  const isOpen = (): boolean => !data.result && !live.answering && !live.returned && !run.closed;
  return {
    // Each call has its own, so that a wide batch piles no listeners on one signal. Most tools never read it.
    get signal() {
      live.controller ??= new AbortController();
      if (run.cancelled) live.controller.abort();
      return live.controller.signal;
    },
    toolCallId,
    idempotencyKey: data.idempotencyKey ?? '',
    context: run.env.settings.options.context,
    update: (update) => void (isOpen() && run.emit({ type: 'tool_execution_update', toolCallId, toolName, update })),
    requestApproval: async (request) =>
      isOpen() && !run.cancelled ? askFromTool(run, call, request) : { approved: false, reason: 'The call has ended.' },
    addUsage: (usage) => void (live.usage = addUsage(live.usage ?? NO_USAGE, usage)),
    tokensLeft: () =>
      (run.env.settings.policy.limits.tokens ?? Infinity) - run.data.usage.total - (live.usage?.total ?? 0),
    nest: (child) => run.env.nest?.(toolCallId, (live.child = child)),
  };
}

export const execute: Step<'execute'> = async (run, { call, timed }) => {
  const data = callAt(run.data, call);
  const prepared = await prepare(run, call);
  if (run.halted) return refuse(run, { type: 'refuse', call, why: 'skipped' });
  if (prepared.problem !== undefined) return answer(run, call, errorResult(prepared.problem));
  // Its twin was abandoned after this call had passed preflight, so nobody was asked.
  if (!data.approvalId && run.data.abandoned.some(({ idempotencyKey }) => idempotencyKey === data.idempotencyKey))
    return refuse(run, { type: 'refuse', call, why: 'afterAbandoned' });
  const live = liveCall(run, call);
  const context = toolContext(run, call);
  let result: ToolResult;
  let abandoned = false;
  live.executing = true;
  try {
    const value = await prepared.tool.execute(prepared.args, context);
    abandoned = isToolResult(value) && value.abandoned === true && !prepared.tool.repeatable;
    result = fromValue(value);
  } catch (error) {
    result = errorResult(run.cancelled ? `${REFUSALS.aborted} (${describe(error)})` : describe(error));
  }
  live.executing = false;
  // It timed out or was abandoned, and the run may be on another turn by now.
  if (data.result || live.answering || run.closed) return undefined;
  live.returned = true;
  if (timed) run.notify({ type: 'call.returned', call });
  result = await afterHook(run, call, { args: prepared.args, result }, context);
  return data.result ? undefined : answer(run, call, result, abandoned);
};

async function afterHook(
  run: Run,
  call: number,
  done: { args: unknown; result: ToolResult },
  context: ToolContext,
): Promise<ToolResult> {
  const { options } = run.env.settings;
  let { result } = done;
  if (options.afterToolCall)
    try {
      const { toolCall } = callAt(run.data, call);
      const hook = () => options.afterToolCall?.(run.hookContext({ toolCall, ...done }, () => context.signal));
      const changes = await run.named('afterToolCall', hook, toolCall.id);
      if (changes && 'abandoned' in changes) throw new TypeError('only a tool can say "abandoned".');
      const given = Object.entries(changes ?? {}).filter(([, value]) => value !== undefined);
      result = fromFields({ ...result, ...Object.fromEntries(given) });
    } catch (error) {
      // The hook may be there to redact, so the result that it has not passed is withheld.
      result = errorResult(`The tool ran, but its result is withheld: afterToolCall failed: ${describe(error)}`);
    }
  return result;
}

export const reconcile: Step<'reconcile'> = async (run, { call }) => {
  await run.listeners.none();
  if (run.halted) return undefined;
  // The tool that asked for these is gone.
  for (const request of pendingApprovals(run.data, call))
    await run.write({
      type: 'approval_decision',
      approvalId: request.approvalId,
      approved: false,
      reason: 'The call was interrupted.',
    });
  const prepared = await prepare(run, call);
  if (run.cancelled) return undefined;
  if (prepared.problem !== undefined) return { type: 'reconciled', repeatable: false, neverRan: false };

  const { tool, args } = prepared;
  const context = toolContext(run, call);
  const until = Date.now() + timeoutOf(run, tool);
  let stopAlarm: (() => void) | undefined;
  const found = await new Promise<Reconciled | undefined>((resolve, reject) => {
    stopAlarm = alarm(
      () => until,
      () => resolve(undefined),
    );
    run.onCancel.add(stopAlarm);
    Promise.resolve(run.named('reconcile', () => tool.reconcile?.(args, context), context.toolCallId)).then(
      resolve,
      reject,
    );
  }).catch(run.env.settings.report);
  stopAlarm?.();
  if (found?.outcome === 'done')
    return answer(run, call, await afterHook(run, call, { args, result: fromValue(found.result) }, context));
  // A call that is still running somewhere has not run yet, but it may.
  const neverRan = found?.outcome === 'not-run' && !callAt(run.data, call).adrift;
  return { type: 'reconciled', repeatable: tool.repeatable === true, neverRan };
};
