// A call's preflight, and the storing of its one result.

import { describe } from '../errors.ts';
import { signatureOf } from '../records/facts.ts';
import { canonical, isObject, sameJson, toJson } from '../json.ts';
import type { ToolCall } from '../messages/messages.ts';
import type { RunRecord } from '../records/records.ts';
import { approvalOf, callAt, pendingApprovals, type CallData, type RunData } from '../records/run-data.ts';
import type { LiveCall, Run } from '../run/run.ts';
import { capText, errorResult, REFUSALS } from '../tools/tool-output.ts';
import { schemaOf, type Tool, type ToolResult } from '../tools/tool.ts';
import type { Answer, Step } from './index.ts';

export const liveCall = (run: Run, call: number): LiveCall => (run.live[call] ??= {});

export const toolOf = (run: Run, { toolCall }: CallData): Tool | undefined => run.config.toolsByName.get(toolCall.name);

/** The earlier call of this run that may still take effect, and whose arguments come to the same once validated. */
export async function abandonedTwin(run: Run, data: CallData): Promise<RunData['abandoned'][number] | undefined> {
  const { toolCall } = data;
  const tool = toolOf(run, data);
  const validated = async ({ arguments: given }: ToolCall): Promise<string> => {
    const result = tool && (await schemaOf(tool).validate(given));
    return canonical(result && result.issues === undefined ? toJson(result.value) : given);
  };
  for (const earlier of run.data.abandoned) {
    if (earlier.toolCall.name !== toolCall.name) continue;
    if (signatureOf(earlier.toolCall) === signatureOf(toolCall)) return earlier;
    // If they cannot be compared, asking is the safe side.
    const both = await Promise.all([validated(earlier.toolCall), validated(toolCall)]).catch(() => []);
    if (both[0] === both[1]) return earlier;
  }
  return undefined;
}

/** Why a call is blocked, if it is. An answer that looks like a misspelt block must not let the call through. */
function blockedBy(verdict: unknown): string | undefined {
  if (isObject(verdict) && verdict.block) return describe(verdict.reason || 'This call was blocked.');
  // `false` stays nothing, because `condition && { block: true }` gives it.
  const isMisspelt = isObject(verdict) && !('block' in verdict) && Object.keys(verdict).length > 0;
  if (isMisspelt || verdict === true || (verdict && typeof verdict === 'string'))
    throw new TypeError('beforeToolCall must return nothing, or { block: true, reason }.');
  return undefined;
}

/** The records that give a call its result. They also open it, and close its approvals, where that is still to do. */
export function answerRecords(
  run: Run,
  call: number,
  { terminate, ...result }: ToolResult,
  abandoned = false,
): RunRecord[] {
  const { toolCall, open } = callAt(run.data, call);
  const content = capText(result.content, run.env.settings.toolResultChars);
  const records: RunRecord[] = open ? [] : [{ type: 'call_open', call }];
  for (const { approvalId } of pendingApprovals(run.data, call))
    records.push({ type: 'approval_decision', approvalId, approved: false, reason: 'The call ended first.' });
  records.push({
    type: 'tool_result',
    call,
    result: { role: 'toolResult', toolCallId: toolCall.id, toolName: toolCall.name, ...result, content },
    terminate,
    abandoned,
    usage: run.live[call]?.usage,
  });
  return records;
}

/** The first result wins: a tool and its timeout may both arrive. */
export async function answer(run: Run, call: number, result: ToolResult, abandoned = false): Promise<Answer> {
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  const write = (): Promise<unknown> | undefined => run.write(...answerRecords(run, call, result, abandoned));
  // A request that the tool has just made can only be closed once it is committed.
  if (!data.result) await (live.answering ??= live.asking ? live.asking.then(write) : write());
  return { type: 'answered', terminate: data.terminate ?? false, abandoned: data.abandoned ?? false };
}

type Prepared = { tool: Tool; args: unknown; problem?: undefined } | { problem: string };

/** Looks the tool up and validates the arguments, once in each process. */
export async function prepare(run: Run, call: number): Promise<Prepared> {
  const data = callAt(run.data, call);
  const { name, arguments: given, invalid } = data.toolCall;
  const tool = toolOf(run, data);
  const live = liveCall(run, call);
  if (!tool) {
    const names = [...run.config.toolsByName.keys()].join(', ');
    return { problem: `Unknown tool "${name}". ${names ? `The tools are: ${names}.` : 'There are no tools.'}` };
  }

  if (invalid) return { problem: `Invalid arguments for "${name}": ${invalid}. Send the call again.` };
  try {
    // A hook may have kept the arguments, and changed them since they were approved.
    if (live.args && (!data.approvalId || sameJson(toJson(live.args.value), data.bound)))
      return { tool, args: live.args.value };
    const schema = schemaOf(tool);
    let result = await schema.validate(given);
    // In another process a default may come out differently. Only what was approved may run.
    const isAsBound = (): boolean =>
      data.bound === undefined || (result.issues === undefined && sameJson(toJson(result.value), data.bound));
    if (!isAsBound()) result = await schema.validate(data.bound);
    if (!isAsBound())
      return { problem: 'This call was not run: its arguments no longer validate as they did when it was allowed.' };
    if (result.issues !== undefined) return { problem: `Invalid arguments for "${name}":\n${result.issues}` };
    live.args = result;
    return { tool, args: result.value };
  } catch (error) {
    return { problem: `The arguments for "${name}" could not be validated: ${describe(error)}` };
  }
}

export const check: Step<'check'> = async (run, { call }) => {
  const data = callAt(run.data, call);
  const { options } = run.env.settings;
  await run.listeners.none();
  if (run.halted) return undefined;
  if (!data.open) await run.write({ type: 'call_open', call });
  await run.listeners.none();
  if (run.halted) return undefined;
  const prepared = await prepare(run, call);
  const repeatsAbandoned = run.data.abandoned.length > 0 && (await abandonedTwin(run, data)) !== undefined;
  if (run.cancelled) return undefined;
  if (prepared.problem !== undefined) return answer(run, call, errorResult(prepared.problem));

  const { tool, args } = prepared;

  let { needsApproval = false } = tool;
  let bound: RunRecord | undefined;
  try {
    if (options.beforeToolCall) {
      const fields = {
        toolCall: data.toolCall,
        args,
        get messages() {
          return run.history;
        },
      };
      const hook = () => options.beforeToolCall?.(run.hookContext(fields));
      const blocked = blockedBy(await run.named('beforeToolCall', hook, data.toolCall.id));
      if (run.cancelled) return undefined;
      if (blocked !== undefined) return answer(run, call, errorResult(blocked));
    }
    if (typeof needsApproval === 'function') {
      const policy = needsApproval.bind(tool, args, { context: options.context });
      needsApproval = Boolean(await run.named('needsApproval', policy, data.toolCall.id));
    }
    if (options.beforeToolCall || needsApproval || repeatsAbandoned)
      bound = { type: 'call_bound', call, args: toJson(args) };
  } catch (error) {
    if (run.cancelled) return undefined;
    return answer(run, call, errorResult(`This call was not run: its permission check failed: ${describe(error)}`));
  }
  if (bound) await run.write(bound);
  return { type: 'checked', needsApproval, repeatsAbandoned };
};

export const refuse: Step<'refuse'> = async (run, { call, why }) => {
  const data = callAt(run.data, call);
  const live = liveCall(run, call);
  const reason = why === 'denied' && approvalOf(run.data, call)?.decision?.reason;
  // A second start follows a first whose outcome nobody knows.
  const text = REFUSALS[why === 'skipped' && data.starts > 1 ? 'aborted' : why] + (reason ? ` Reason: ${reason}` : '');
  const abandoned = (why === 'timeout' || why === 'unknown') && !toolOf(run, data)?.repeatable;
  const answered = answer(run, call, errorResult(text), abandoned);
  if (why === 'timeout')
    (live.controller ??= new AbortController()).abort(new DOMException('The tool timed out.', 'TimeoutError'));
  return answered;
};
