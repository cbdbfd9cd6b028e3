// A call's preflight: may it run, and does it need approval?

import { describe } from '../errors.ts';
import { isObject, toJson } from '../json.ts';
import type { RunRecord } from '../records/records.ts';
import { callAt } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { answer, refused } from './answer.ts';
import { prepare, repeatGuardOn } from './call.ts';
import type { Handler } from './handler.ts';

/** Why `beforeToolCall` blocks a call, if it does. */
async function askHook(run: Run, call: number, args: unknown): Promise<string | undefined> {
  const fields = {
    toolCall: callAt(run.data, call).toolCall,
    args,
    get messages() {
      return run.history;
    },
  };
  const hook = () => run.env.settings.options.beforeToolCall?.(run.hookContext(fields));
  const verdict: unknown = await run.named('beforeToolCall', hook, fields.toolCall.id);
  if (isObject(verdict) && verdict.block) return describe(verdict.reason || 'This call was blocked.');
  // A misspelt block must not let the call through. `false` is none, because `condition && { block: true }` gives it.
  const isMisspelt = isObject(verdict) && !('block' in verdict) && Object.keys(verdict).length > 0;
  if (isMisspelt || verdict === true || (verdict && typeof verdict === 'string'))
    throw new TypeError('beforeToolCall must return nothing, or { block: true, reason }.');
  return undefined;
}

export const check: Handler<'check'> = async (run, { call }) => {
  const data = callAt(run.data, call);
  const { options } = run.env.settings;
  await run.listeners.none();
  if (run.halted) return undefined;
  if (!data.open) await run.write({ type: 'call_open', call });
  await run.listeners.none();
  if (run.halted) return undefined;
  const prepared = await prepare(run, call);
  if (run.cancelled) return undefined;
  if (prepared.problem !== undefined) return answer(run, call, refused(prepared.refusal, prepared.problem));

  const { tool, args } = prepared;
  let { needsApproval = false } = tool;
  let bound: Extract<RunRecord, { type: 'call_bound' }> | undefined;
  try {
    if (options.beforeToolCall) {
      const blocked = await askHook(run, call, args);
      if (run.cancelled) return undefined;
      if (blocked !== undefined) return answer(run, call, refused('blocked', blocked));
    }
    const repeats = repeatGuardOn(run, data, args);
    if (typeof needsApproval === 'function') {
      const policy = needsApproval.bind(tool, args, { context: options.context });
      needsApproval = Boolean(await run.named('needsApproval', policy, data.toolCall.id));
    }
    if (options.beforeToolCall || needsApproval || repeats)
      bound = { type: 'call_bound', call, args: toJson(args), repeats };
  } catch (error) {
    if (run.cancelled) return undefined;
    const text = `This call was not run: its permission check failed: ${describe(error)}`;
    return answer(run, call, refused('blocked', text));
  }
  if (bound) await run.write(bound);
  return { type: 'checked', needsApproval, isGuardedRepeat: bound?.repeats !== undefined };
};
