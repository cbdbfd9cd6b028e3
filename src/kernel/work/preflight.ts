// A call's preflight: may it run, and does it need approval?

import { describe } from '../errors.ts';
import { isObject, toJson } from '../json.ts';
import { isCounted } from '../records/carried.ts';
import type { ToolCall } from '../messages/messages.ts';
import type { RunRecord } from '../records/records.ts';
import { callAt } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { isForbidden, NOT_OFFERED, type Forbidden, type Workflow } from '../workflow/workflow.ts';
import { answer, forbidden, refused, type CallEnding } from './answer.ts';
import { isCutShort, liveCall, prepare, repeatGuardOn, signalOf } from './call.ts';
import type { Handler } from './handler.ts';
import { askWorkflow, copyArgs, stepperOf } from './workflow.ts';

/** Why `beforeToolCall` blocks a call, if it does. */
export async function askHook(run: Run, call: number, toolCall: ToolCall, args: unknown): Promise<string | undefined> {
  const live = liveCall(run, call);
  const fields = {
    toolCall,
    args,
    get messages() {
      return run.history;
    },
  };
  const hook = () => run.env.settings.options.beforeToolCall?.(run.hookContext(fields, () => signalOf(run, live)));
  const verdict: unknown = await run.named('beforeToolCall', hook, fields.toolCall.id);
  if (isObject(verdict) && verdict.block) return describe(verdict.reason || 'This call was blocked.');
  // A misspelt block must not let the call through. `false` is none, because `condition && { block: true }` gives it.
  const isMisspelt = isObject(verdict) && !('block' in verdict) && Object.keys(verdict).length > 0;
  if (isMisspelt || verdict === true || (verdict && typeof verdict === 'string'))
    throw new TypeError('beforeToolCall must return nothing, or { block: true, reason }.');
  return undefined;
}

/** Refuses a call whose tool the workflow does not offer, before any hook or schema is asked about it. */
function notOffered(run: Run, workflow: Workflow, call: number): CallEnding | undefined {
  const { name } = callAt(run.data, call).toolCall;
  const { state } = stepperOf(run, workflow);
  if (workflow.offers(state, name)) return undefined;
  const others = [...run.config.toolsByName.keys()].filter((other) => workflow.offers(state, other));
  const instead = others.length > 0 ? `The tools now are: ${others.join(', ')}.` : 'There are no tools now.';
  if (!run.config.toolsByName.has(name)) return refused('unknownTool', `Unknown tool "${name}". ${instead}`);
  return forbidden({ ...NOT_OFFERED, reason: `${NOT_OFFERED.reason} ${instead}` });
}

/** Tries a call alone against the workflow's present state, and changes nothing. */
export function tryOnWorkflow(run: Run, call: number, args: unknown): Forbidden | undefined {
  const { workflow } = run.env.settings;
  if (!workflow) return undefined;
  const { name } = callAt(run.data, call).toolCall;
  const answer = workflow.call(stepperOf(run, workflow).state, {
    name,
    args: copyArgs(args),
    call,
    phase: 'preflight',
  });
  return isForbidden(answer) ? answer : undefined;
}

export const check: Handler<'check'> = async (run, { call }) => {
  const data = callAt(run.data, call);
  const { options, workflow } = run.env.settings;
  await run.listeners.none();
  if (run.halted) return undefined;
  if (!data.open && !data.aborted) await run.write({ type: 'call_open', call });
  await run.listeners.none();
  if (run.halted) return undefined;
  // The abort may have come before the call had an actor to hear it.
  if (data.aborted) return { type: 'call.aborted', call };
  const unavailable = workflow && askWorkflow(() => notOffered(run, workflow, call));
  if (unavailable) return answer(run, call, unavailable);
  const prepared = await prepare(run, call);
  if (isCutShort(run, data)) return undefined;
  if (prepared.problem !== undefined) return answer(run, call, refused(prepared.refusal, prepared.problem));

  const { tool, args } = prepared;
  let { needsApproval = false } = tool;
  let bound: Extract<RunRecord, { type: 'call_bound' }> | undefined;
  try {
    if (options.beforeToolCall) {
      const blocked = await askHook(run, call, data.toolCall, args);
      if (isCutShort(run, data)) return undefined;
      if (blocked !== undefined) return answer(run, call, refused('blocked', blocked));
    }
    const repeats = repeatGuardOn(run, data, args);
    const refusal = isCounted(repeats) ? undefined : tryOnWorkflow(run, call, args);
    if (refusal) return answer(run, call, forbidden(refusal));
    if (typeof needsApproval === 'function') {
      const policy = needsApproval.bind(tool, args, { context: options.context, deps: options.deps });
      needsApproval = Boolean(await run.named('needsApproval', policy, data.toolCall.id));
    }
    if (data.aborted) return undefined;
    if (options.beforeToolCall || needsApproval || repeats)
      bound = { type: 'call_bound', call, args: toJson(args), repeats };
  } catch (error) {
    if (isCutShort(run, data)) return undefined;
    const text = `This call was not run: its permission check failed: ${describe(error)}`;
    return answer(run, call, refused('blocked', text));
  }
  if (bound) await run.write(bound);
  return { type: 'checked', needsApproval, isGuardedRepeat: bound?.repeats !== undefined };
};
