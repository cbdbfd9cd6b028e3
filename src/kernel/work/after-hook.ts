// Passing a call's result through `afterToolCall`.

import { describe } from '../errors.ts';
import { copy, sameJson } from '../json.ts';
import { askedCall, type CallData } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { errorResult, fromFields } from '../tools/tool-output.ts';
import type { ToolResult } from '../tools/tool.ts';
import type { CallEnding } from './answer.ts';

export interface Hooked {
  data: CallData;
  args: unknown;
  signal(): AbortSignal;
}

/** The result as the hook leaves it. Throws if the hook does, or gives something else than a result's fields. */
export async function askAfterHook(run: Run, { data, args, signal }: Hooked, result: ToolResult): Promise<ToolResult> {
  const toolCall = askedCall(data);
  const hook = () => run.env.settings.options.afterToolCall?.(run.hookContext({ toolCall, args, result }, signal));
  const changes = await run.named('afterToolCall', hook, toolCall.id);
  if (changes && 'abandoned' in changes) throw new TypeError('only a tool can say "abandoned".');
  const given = Object.entries(changes ?? {}).filter(([, value]) => value !== undefined);
  return fromFields({ ...result, ...Object.fromEntries(given) });
}

export async function afterHook(run: Run, call: Hooked, ending: CallEnding): Promise<CallEnding> {
  const hadFailed = ending.result.isError;
  const withheld = ending.outcome ?? 'withheld';
  // The hook may change the result in place.
  const before = copy(ending.result);
  try {
    const result = await askAfterHook(run, call, ending.result);
    // An error in place of a success hides the result. It does not undo the call.
    const outcome = result.isError && !hadFailed ? withheld : ending.outcome;
    return { ...ending, result, outcome, ...(!sameJson(result, before) && { rewritten: true }) };
  } catch (error) {
    // The hook may be there to redact, so the result that it has not passed is withheld.
    const text = `The tool ran, but its result is withheld: afterToolCall failed: ${describe(error)}`;
    return { result: errorResult(text), outcome: withheld, rewritten: true };
  }
}
