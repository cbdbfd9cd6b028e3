// What every piece of work on a call needs: its tool, its validated arguments, and whether it repeats a guarded call.

import { describe } from '../errors.ts';
import { sameJson, toJson, type Json } from '../json.ts';
import type { ToolCall } from '../messages/messages.ts';
import { digestOfSignature, guardOn, signaturesOf, type RepeatGuard } from '../records/carried.ts';
import { askedCall, callAt, type CallData } from '../records/run-data.ts';
import type { LiveCall, Run } from '../run/run.ts';
import { schemaOf, type Tool } from '../tools/tool.ts';

export const liveCall = (run: Run, call: number): LiveCall => (run.live[call] ??= {});

export const toolOf = (run: Run, { toolCall }: CallData): Tool | undefined => run.config.toolsByName.get(toolCall.name);

/** Each call has its own, so that a wide batch piles no listeners on one signal. Most tools never read it. */
export function signalOf(run: Run, live: LiveCall): AbortSignal {
  live.controller ??= new AbortController();
  if (run.cancelled) live.controller.abort();
  return live.controller.signal;
}

/**
 * Work on the call must stop, and write nothing: the call is answered without it, and its position may be another's
 * by now. Ask after each `await`.
 */
export const isCutShort = (run: Run, data: CallData): boolean => run.cancelled || data.aborted === true;

export const timeoutOf = (run: Run, tool: Tool): number => tool.timeoutMs ?? run.env.settings.toolMs;

/** `args` as JSON, unless they are those of `toolCall`, or cannot be stored. */
export function changedArgs(toolCall: ToolCall, args: unknown): Json | undefined {
  if (sameJson(args, toolCall.arguments)) return undefined;
  try {
    const json = toJson(args);
    return sameJson(json, toolCall.arguments) ? undefined : json;
  } catch {
    return undefined;
  }
}

/** The guard that an earlier, identical call has left. */
export function repeatGuardOn(run: Run, data: CallData, args: unknown): RepeatGuard | undefined {
  const { carried } = run.data;
  if (!(carried.repeatGuards ?? carried.guardsBeforeReset) || toolOf(run, data)?.repeatable) return undefined;
  const asked = askedCall(data);
  const signatures = signaturesOf(asked, changedArgs(asked, args));
  const guards = [...signatures, ...signatures.map(digestOfSignature)].map((one) => guardOn(carried, one));
  return guards.find((guard) => guard?.idempotencyKey) ?? guards.find(Boolean);
}

export type Prepared =
  | { tool: Tool; args: unknown; problem?: undefined }
  | { problem: string; refusal: 'unknownTool' | 'invalidArguments' };

const invalidArguments = (problem: string): Prepared => ({ problem, refusal: 'invalidArguments' });

/** Looks the tool up and validates the arguments, once in each process. */
export function prepare(run: Run, call: number): Prepared | Promise<Prepared> {
  const data = callAt(run.data, call);
  const tool = toolOf(run, data);
  const known = run.live[call]?.args;
  return tool && known && !data.approvalId ? { tool, args: known.value } : validate(run, call);
}

async function validate(run: Run, call: number): Promise<Prepared> {
  const data = callAt(run.data, call);
  const { name, arguments: given, invalid } = askedCall(data);
  const tool = toolOf(run, data);
  const live = liveCall(run, call);
  if (!tool) {
    const names = [...run.config.toolsByName.keys()].join(', ');
    return {
      problem: `Unknown tool "${name}". ${names ? `The tools are: ${names}.` : 'There are no tools.'}`,
      refusal: 'unknownTool',
    };
  }

  if (invalid) return invalidArguments(`Invalid arguments for "${name}": ${invalid}. Send the call again.`);
  try {
    // A hook may have kept the arguments, and changed them since they were approved.
    if (live.args && sameJson(toJson(live.args.value), data.bound)) return { tool, args: live.args.value };
    const schema = schemaOf(tool);
    let result = await schema.validate(given);
    // In another process a default may come out differently. Only what was approved may run.
    const isAsBound = (): boolean =>
      data.bound === undefined || (result.issues === undefined && sameJson(toJson(result.value), data.bound));
    if (!isAsBound()) result = await schema.validate(data.bound);
    if (!isAsBound())
      return invalidArguments(
        'This call was not run: its arguments no longer validate as they did when it was allowed.',
      );
    if (result.issues !== undefined) return invalidArguments(`Invalid arguments for "${name}":\n${result.issues}`);
    live.args = result;
    return { tool, args: result.value };
  } catch (error) {
    return invalidArguments(`The arguments for "${name}" could not be validated: ${describe(error)}`);
  }
}
