// Checking what a person gives for a call, before anything is stored: edited arguments, or a result.

import { copy, freeze, sameJson, toJson, type Json } from '../json.ts';
import { isCounted } from '../records/carried.ts';
import type { OutsideResult } from '../records/records.ts';
import { askedCall, callAt, type ApprovalData } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { resultSchemaOf, schemaOf, type Decision, type Tool } from '../tools/tool.ts';
import { repeatGuardOn, toolOf } from './call.ts';
import { askHook, tryOnWorkflow } from './preflight.ts';

/** Empty if the edit changes nothing. */
export type Edit = Pick<Decision, 'args' | 'rawArgs'>;

function toolAt(run: Run, call: number): Tool {
  const data = callAt(run.data, call);
  const tool = toolOf(run, data);
  if (!tool) throw new Error(`The agent has no tool "${data.toolCall.name}" here.`);
  return tool;
}

/** The edit goes through the call's preflight again. */
async function checkOwnCall(run: Run, call: number, rawArgs: Json): Promise<unknown> {
  const edited = { ...callAt(run.data, call), edit: rawArgs };
  const tool = toolAt(run, call);
  const validated = await schemaOf(tool).validate(rawArgs);
  if (validated.issues !== undefined) throw new Error(`Invalid arguments for "${tool.name}":\n${validated.issues}`);
  const args = validated.value;
  const blocked = run.env.settings.options.beforeToolCall && (await askHook(run, call, askedCall(edited), args));
  if (blocked !== undefined) throw new Error(blocked);
  // The call was answered meanwhile, so nothing will be stored.
  if (run.data.calls[call]?.toolCall !== edited.toolCall) return args;
  const refusal = isCounted(repeatGuardOn(run, edited, args)) ? undefined : tryOnWorkflow(run, call, args);
  if (refusal) throw new Error(refusal.reason);
  // Its answer no longer matters, but a policy that throws refuses a call.
  if (typeof tool.needsApproval === 'function') {
    const { context, deps } = run.env.settings.options;
    await tool.needsApproval(args, { context, deps });
  }
  return args;
}

function checkToolRequest(run: Run, approvalId: string, rawArgs: Json): unknown {
  const checkEdit = run.askers.get(approvalId)?.checkEdit;
  if (!checkEdit)
    throw new Error('The tool that asks gave no checkEdit, so its request can only be approved or denied.');
  return checkEdit(copy(rawArgs));
}

/** Throws the reason if these arguments may not take the place of an open request's. */
export async function vetEdit(run: Run, approvalId: string, rawArgs: Json): Promise<Edit> {
  const { call, request } = run.data.approvals[approvalId] as ApprovalData;
  const checked = request.fromTool
    ? checkToolRequest(run, approvalId, rawArgs)
    : checkOwnCall(run, call, freeze(rawArgs));
  const args = toJson(await checked);
  return sameJson(args, request.args) ? {} : { args, rawArgs };
}

/** Gives the result as `resultSchema` leaves it, or throws. Of a `toolResult`, the schema describes the `details`. */
export async function vetResult(run: Run, call: number, given: OutsideResult): Promise<OutsideResult> {
  const tool = toolAt(run, call);
  const schema = resultSchemaOf(tool);
  const { value, fields } = given;
  if (!schema || fields?.isError) return given;
  const validated = await schema.validate(fields ? fields.details : value);
  if (validated.issues !== undefined)
    throw new Error(`It does not fit the resultSchema of "${tool.name}":\n${validated.issues}`);
  const json = validated.value === undefined ? undefined : toJson(validated.value);
  return fields ? { fields: { ...fields, details: json } } : { value: json };
}
