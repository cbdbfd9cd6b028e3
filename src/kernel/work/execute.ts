// Getting a call's result: from its tool, from outside, or from `reconcile` after a crash.

import { describe, describeWithCauses } from '../errors.ts';
import { copy, toJson } from '../json.ts';
import { addUsage, NO_USAGE } from '../messages/messages.ts';
import { addModelUsage, UNNAMED } from '../messages/usage.ts';
import { settledEvent } from '../records/interventions.ts';
import type { OutsideResult, StoredResponse } from '../records/records.ts';
import { callAt, pendingApprovals, startedArgs, type CallData } from '../records/run-data.ts';
import { inScope } from '../run/scopes.ts';
import type { LiveCall, Run } from '../run/run.ts';
import { unlessLate } from '../run/timers.ts';
import { errorResult, fromValue, REFUSALS } from '../tools/tool-output.ts';
import { isToolResult, toolResult, type ToolContext } from '../tools/tool.ts';
import { afterHook } from './after-hook.ts';
import { askFromTool } from './approval.ts';
import { answer, refused, type CallEnding } from './answer.ts';
import { isCutShort, liveCall, prepare, signalOf, timeoutOf } from './call.ts';
import type { Answer, Handler } from './handler.ts';
import { guardChild } from './nested-guards.ts';
import { storeUsageSoon, unstoredTokens } from './progress.ts';
import { givenUp, lastUpdateOf, refuse } from './refuse.ts';
import { copyArgs } from './workflow.ts';

/** What the tool does still counts. */
const isOpen = (run: Run, data: CallData, live: LiveCall): boolean =>
  !data.result && !data.aborted && !live.isGivenUp && !live.answering && !live.returned && !run.closed;

function toolContext(run: Run, call: number): ToolContext {
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  const { id: toolCallId, name: toolName } = data.toolCall;
  return {
    get signal() {
      return signalOf(run, live);
    },
    toolCallId,
    idempotencyKey: data.idempotencyKey ?? '',
    context: run.env.settings.options.context,
    deps: run.env.settings.options.deps,
    update(update) {
      if (!isOpen(run, data, live)) return;
      live.lastUpdate = update;
      run.emit({ type: 'tool_execution_update', toolCallId, toolName, update });
    },
    requestApproval: async (request) =>
      isOpen(run, data, live) && !run.cancelled
        ? askFromTool(run, call, request)
        : { approved: false, reason: 'The call has ended.' },
    addUsage(usage, model) {
      if (isOpen(run, data, live)) storeUsageSoon(run, call);
      live.usage = addUsage(live.usage ?? NO_USAGE, usage);
      live.usageByModel = addModelUsage(live.usageByModel, typeof model === 'string' ? model : UNNAMED, usage);
    },
    tokensLeft: () => (run.env.settings.policy.limits.tokens ?? Infinity) - run.data.usage.total - unstoredTokens(live),
    depthLeft: run.env.settings.depth,
    nest(child) {
      live.child = child;
      guardChild(run, call, child);
      run.env.nest?.(toolCallId, child);
    },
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

/** Where a call that gets its result from outside stands. The wait is in the log, so a crash does not end it. */
const whereItStands = (data: CallData, call: number): Answer =>
  settledEvent(data, call) ?? { type: 'result.requested', until: data.awaited?.deadline };

/** Answers with what the tool gave, once `afterToolCall` has passed it. */
async function finish(run: Run, call: number, args: unknown, given: CallEnding): Promise<Answer> {
  if (!run.env.settings.options.afterToolCall) return answer(run, call, given);
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  live.returned = { outcome: given.outcome ?? 'withheld' };
  const ending = await afterHook(run, { data, args, signal: () => signalOf(run, live) }, given);
  return data.result || data.aborted ? undefined : answer(run, call, ending);
}

export const execute: Handler<'execute'> = async (run, { call, timed }) => {
  const data = callAt(run.data, call);
  if (data.awaited) return run.halted ? undefined : whereItStands(data, call);
  const prepared = await prepare(run, call);
  if (data.aborted) return undefined;
  if (run.halted) return refuse(run, { type: 'refuse', call, why: 'skipped' });
  if (prepared.problem !== undefined) return answer(run, call, refused(prepared.refusal, prepared.problem));
  const live = liveCall(run, call);
  const context = toolContext(run, call);
  const args = keptArgs(run, prepared.args);
  let ending: CallEnding;
  live.executing = true;
  try {
    const value = await inScope(run.data.runId, context.toolCallId, () =>
      prepared.tool.execute?.(prepared.args, context),
    );
    ending = endingOf(value, args);
  } catch (error) {
    ending = run.cancelled
      ? givenUp(`${REFUSALS.aborted} (${describe(error)})`, lastUpdateOf(live))
      : { result: errorResult(describeWithCauses(error)), ran: { args, returned: 'json' } };
  }
  // A tool that gives up on its signal cannot say whether its request got through.
  if (run.cancelled && ending.result.isError) ending.outcome = 'unknown';
  live.executing = false;
  // It timed out or was abandoned, and the run may be on another turn by now.
  if (!isOpen(run, data, live)) return undefined;
  if (timed) run.notify({ type: 'call.returned', call });
  return finish(run, call, prepared.args, ending);
};

/** A result that is in counts even if the tool has been taken away or changed since. */
async function argsOfAwaited(run: Run, call: number): Promise<unknown> {
  const data = callAt(run.data, call);
  const prepared = await prepare(run, call);
  return prepared.problem === undefined ? prepared.args : copy(startedArgs(data));
}

const valueOf = ({ value, fields }: OutsideResult): unknown => (fields ? toolResult(fields) : value);

/** Puts a response through `afterToolCall` before it is stored, so that what the hook takes out is never in the log. */
export async function passResponse(run: Run, call: number, given: OutsideResult): Promise<StoredResponse> {
  if (!run.env.settings.options.afterToolCall) return given;
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  const args = await argsOfAwaited(run, call);
  const hooked = { data, args, signal: () => signalOf(run, live) };
  const { result, outcome, rewritten, ran } = await afterHook(run, hooked, endingOf(valueOf(given), args));
  return toJson({ fields: result, passed: { outcome, rewritten, returned: ran?.returned } }) as StoredResponse;
}

export const receive: Handler<'receive'> = async (run, { call }) => {
  const data = callAt(run.data, call);
  const args = await argsOfAwaited(run, call);
  if (data.aborted || run.closed) return undefined;
  const { passed, ...given } = data.response ?? {};
  // The process that stored it had no such hook.
  if (!passed) return finish(run, call, args, endingOf(valueOf(given), keptArgs(run, args)));
  const { returned, ...how } = passed;
  return answer(run, call, { result: fromValue(valueOf(given)), ...how, ran: returned && { args, returned } });
};

export const reconcile: Handler<'reconcile'> = async (run, { call }) => {
  const data = callAt(run.data, call);
  await run.listeners.none();
  if (run.halted) return undefined;
  if (data.awaited || data.aborted) return whereItStands(data, call);
  // The tool that asked for these is gone.
  for (const request of pendingApprovals(run.data, call))
    await run.write({
      type: 'approval_decision',
      approvalId: request.approvalId,
      approved: false,
      reason: 'The call was interrupted.',
    });
  if (data.aborted) return undefined;
  const prepared = await prepare(run, call);
  if (isCutShort(run, data)) return undefined;
  if (prepared.problem !== undefined)
    return { type: 'reconciled', repeatable: false, notRun: false, mayStillRun: false };

  const { tool, args } = prepared;
  const context = toolContext(run, call);
  const startedWith = keptArgs(run, args);
  const ask = async () => run.named('reconcile', () => tool.reconcile?.(args, context), context.toolCallId);
  const found = await unlessLate(timeoutOf(run, tool), ask(), run).catch(run.env.settings.report);
  if (data.aborted) return undefined;
  if (found?.outcome === 'done') return finish(run, call, args, endingOf(found.result, startedWith));
  return {
    type: 'reconciled',
    repeatable: tool.repeatable === true,
    notRun: found?.outcome === 'not-run',
    mayStillRun: data.mayStillRun ?? false,
  };
};
