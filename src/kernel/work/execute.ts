// Running a tool, or finding out what became of one that ran before a crash.

import { describe, describeWithCauses } from '../errors.ts';
import { addUsage, NO_USAGE } from '../messages/messages.ts';
import { addModelUsage, UNNAMED } from '../messages/usage.ts';
import { callAt, pendingApprovals } from '../records/run-data.ts';
import { inScope } from '../run/scopes.ts';
import type { Run } from '../run/run.ts';
import { alarm } from '../run/timers.ts';
import { errorResult, fromFields, fromValue, REFUSALS } from '../tools/tool-output.ts';
import { isToolResult, type Reconciled, type ToolContext } from '../tools/tool.ts';
import { askFromTool } from './approval.ts';
import { answer, refuse, refused, type CallEnding } from './answer.ts';
import { liveCall, prepare, timeoutOf } from './call.ts';
import type { Handler } from './handler.ts';
import { copyArgs } from './workflow.ts';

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
    deps: run.env.settings.options.deps,
    update: (update) => void (isOpen() && run.emit({ type: 'tool_execution_update', toolCallId, toolName, update })),
    requestApproval: async (request) =>
      isOpen() && !run.cancelled ? askFromTool(run, call, request) : { approved: false, reason: 'The call has ended.' },
    addUsage(usage, model) {
      live.usage = addUsage(live.usage ?? NO_USAGE, usage);
      live.usageByModel = addModelUsage(live.usageByModel, typeof model === 'string' ? model : UNNAMED, usage);
    },
    tokensLeft: () =>
      (run.env.settings.policy.limits.tokens ?? Infinity) - run.data.usage.total - (live.usage?.total ?? 0),
    depthLeft: run.env.settings.depth,
    nest: (child) => run.env.nest?.(toolCallId, (live.child = child)),
  };
}

/** The arguments for the workflow, which `execute` may be about to change. */
const keptArgs = (run: Run, args: unknown): unknown => run.env.settings.workflow && copyArgs(args);

/** How a call ended, by what its tool gave. */
function endingOf(value: unknown, args: unknown): CallEnding {
  const result = fromValue(value);
  const wrapped = isToolResult(value) ? value : undefined;
  if (wrapped?.abandoned === true) return { result, outcome: 'unknown' };
  const isUnusable = result.isError && wrapped?.isError !== true;
  if (isUnusable) return { result, outcome: 'withheld' };
  const plain = typeof value === 'string' ? 'text' : 'json';
  return { result, ran: { args, returned: wrapped ? 'toolResult' : plain } };
}

export const execute: Handler<'execute'> = async (run, { call, timed }) => {
  const data = callAt(run.data, call);
  const prepared = await prepare(run, call);
  if (run.halted) return refuse(run, { type: 'refuse', call, why: 'skipped' });
  if (prepared.problem !== undefined) return answer(run, call, refused(prepared.refusal, prepared.problem));
  const live = liveCall(run, call);
  const context = toolContext(run, call);
  const args = keptArgs(run, prepared.args);
  let ending: CallEnding;
  live.executing = true;
  try {
    const value = await inScope(run.data.runId, context.toolCallId, () =>
      prepared.tool.execute(prepared.args, context),
    );
    ending = endingOf(value, args);
  } catch (error) {
    const text = run.cancelled ? `${REFUSALS.aborted} (${describe(error)})` : describeWithCauses(error);
    ending = { result: errorResult(text), ran: { args, returned: 'json' } };
  }
  // A tool that gives up on its signal cannot say whether its request got through.
  if (run.cancelled && ending.result.isError) ending.outcome = 'unknown';
  live.executing = false;
  // It timed out or was abandoned, and the run may be on another turn by now.
  if (data.result || live.answering || run.closed) return undefined;
  live.returned = { outcome: ending.outcome ?? 'withheld' };
  if (timed) run.notify({ type: 'call.returned', call });
  ending = await afterHook(run, call, { args: prepared.args, ending }, context);
  return data.result ? undefined : answer(run, call, ending);
};

async function afterHook(
  run: Run,
  call: number,
  { args, ending }: { args: unknown; ending: CallEnding },
  context: ToolContext,
): Promise<CallEnding> {
  const { options } = run.env.settings;
  if (!options.afterToolCall) return ending;
  const { toolCall } = callAt(run.data, call);
  const hadFailed = ending.result.isError;
  const withheld = ending.outcome ?? 'withheld';
  try {
    const fields = { toolCall, args, result: ending.result };
    const hook = () => options.afterToolCall?.(run.hookContext(fields, () => context.signal));
    const changes = await run.named('afterToolCall', hook, toolCall.id);
    if (changes && 'abandoned' in changes) throw new TypeError('only a tool can say "abandoned".');
    const given = Object.entries(changes ?? {}).filter(([, value]) => value !== undefined);
    const result = fromFields({ ...ending.result, ...Object.fromEntries(given) });
    // An error in place of a success hides the result. It does not undo the call.
    return { ...ending, result, outcome: result.isError && !hadFailed ? withheld : ending.outcome };
  } catch (error) {
    // The hook may be there to redact, so the result that it has not passed is withheld.
    const text = `The tool ran, but its result is withheld: afterToolCall failed: ${describe(error)}`;
    return { result: errorResult(text), outcome: withheld };
  }
}

export const reconcile: Handler<'reconcile'> = async (run, { call }) => {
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
  if (prepared.problem !== undefined)
    return { type: 'reconciled', repeatable: false, notRun: false, mayStillRun: false };

  const { tool, args } = prepared;
  const context = toolContext(run, call);
  const startedWith = keptArgs(run, args);
  const until = run.now() + timeoutOf(run, tool);
  let stopAlarm: (() => void) | undefined;
  const found = await new Promise<Reconciled | undefined>((resolve, reject) => {
    stopAlarm = alarm(
      () => until,
      () => resolve(undefined),
      run.env.clock,
    );
    run.onCancel.add(stopAlarm);
    Promise.resolve(run.named('reconcile', () => tool.reconcile?.(args, context), context.toolCallId)).then(
      resolve,
      reject,
    );
  }).catch(run.env.settings.report);
  stopAlarm?.();
  if (found?.outcome === 'done')
    return answer(
      run,
      call,
      await afterHook(run, call, { args, ending: endingOf(found.result, startedWith) }, context),
    );
  const { mayStillRun = false } = callAt(run.data, call);
  return {
    type: 'reconciled',
    repeatable: tool.repeatable === true,
    notRun: found?.outcome === 'not-run',
    mayStillRun,
  };
};
