// Asking for approvals, and taking each decision once.

import { describe } from '../errors.ts';
import type { ApprovalRequest } from '../records/events.ts';
import { copy, isObject, sameJson, storedJson, toJson, type Json } from '../json.ts';
import type { ApprovalVerdict } from '../options/hooks.ts';
import { checkKeys } from '../options/settings.ts';
import { decidedEvent } from '../records/interventions.ts';
import { approvalOf, callAt, pendingApprovals } from '../records/run-data.ts';
import type { LiveCall, Run } from '../run/run.ts';
import type { Decision, ToolRequest } from '../tools/tool.ts';
import { liveCall, signalOf } from './call.ts';
import type { Handler } from './handler.ts';
import { intervene, type DecisionOutcome } from './intervene.ts';
import { storeProgress, writeForTool } from './progress.ts';
import { vetEdit } from './vet.ts';

const EXPIRED: Decision = { approved: false, reason: 'The approval timed out.' };

/** A timer can fire late, or in no process at all, so the deadline itself is the judge. */
export const unlessExpired = ({ deadline = Infinity }: ApprovalRequest, decision: Decision, now: number): Decision =>
  now > deadline ? EXPIRED : decision;

function newRequest(run: Run, call: number, toolName: string, args: Json): ApprovalRequest {
  const { data } = run;
  const { approvalMs } = run.env.settings.policy;
  const { toolCall, starts, repeats } = callAt(data, call);
  const own = starts === 0 ? '' : `-${starts}-${(run.asked += 1)}`;
  return {
    approvalId: `approval-${data.runId}-${data.turns}-${call}${own}`,
    toolCallId: toolCall.id,
    toolName,
    args,
    ...(starts > 0 && { fromTool: true }),
    ...(starts === 0 && repeats && { repeats: repeats.idempotencyKey === undefined ? 'leftBranch' : 'unknownOutcome' }),
    ...(approvalMs !== undefined && { deadline: run.now() + approvalMs }),
  };
}

function isUndecided({ data }: Run, { approvalId }: ApprovalRequest): boolean {
  const approval = data.approvals[approvalId];
  return approval !== undefined && !approval.decision;
}

/** Throws if the verdict is misspelt, or its edit is refused. */
async function decisionIn(run: Run, request: ApprovalRequest, verdict: object): Promise<Decision> {
  checkKeys(verdict, ['approved', 'reason', 'by', 'args']);
  const { approved, reason, by, args } = verdict as ApprovalVerdict;
  const decision: Decision = { approved: approved === true };
  if (typeof reason === 'string') decision.reason = reason;
  if (typeof by === 'string') decision.by = by;
  const isEdited = decision.approved && args !== undefined && !sameJson(args, request.args);
  if (!isEdited || run.halted || !isUndecided(run, request)) return decision;
  return { ...decision, ...(await vetEdit(run, request.approvalId, storedJson(args, 'args', 'The edit'))) };
}

/** Puts a request to `onApproval`, if there is one. */
async function consult(run: Run, request: ApprovalRequest, live: LiveCall): Promise<void> {
  const { options } = run.env.settings;
  if (!options.onApproval || run.cancelled || !isUndecided(run, request)) return;
  const decidedElsewhere = new AbortController();
  run.consulting.set(request.approvalId, decidedElsewhere);
  let signal: AbortSignal | undefined;
  const readSignal = (): AbortSignal => (signal ??= AbortSignal.any([signalOf(run, live), decidedElsewhere.signal]));
  let decision: Decision;
  try {
    const hook = () => options.onApproval?.(run.hookContext(copy(request), readSignal));
    const verdict: unknown = await run.named('onApproval', hook, request.toolCallId);
    decision = isObject(verdict) ? await decisionIn(run, request, verdict) : { approved: verdict === true };
  } catch (error) {
    decision = { approved: false, reason: `The approval policy failed: ${describe(error)}` };
  }
  run.consulting.delete(request.approvalId);
  // A commit that fails has ended the run already.
  await decide(run, request.approvalId, decision).catch(() => {});
}

export const ask: Handler<'ask'> = async (run, { call }) => {
  if (run.cancelled) return undefined;
  const { toolCall, bound = {}, aborted } = callAt(run.data, call);
  if (aborted) return { type: 'call.aborted', call };
  const approval = approvalOf(run.data, call);
  const request = approval?.request ?? newRequest(run, call, toolCall.name, bound);
  if (!approval) await run.write({ type: 'approval_request', call, request });
  // The decision on a resumed run can arrive before its call's actor does.
  else if (approval.decision) return decidedEvent(run.data, request.approvalId);
  void consult(run, request, liveCall(run, call));
  return { type: 'asked' };
};

export async function askFromTool(run: Run, call: number, asked: ToolRequest): Promise<Decision> {
  const { toolName, args, childToolCallId, repeats, checkEdit } = asked;
  const request = newRequest(run, call, toolName, toJson(args));
  if (typeof childToolCallId === 'string') request.childToolCallId = childToolCallId;
  if (typeof repeats === 'string') request.repeats = repeats;
  const decided = new Promise<Decision>((resolve) => run.askers.set(request.approvalId, { resolve, checkEdit }));
  const live = liveCall(run, call);
  // The person may never come back to this process.
  void storeProgress(run, call);
  await writeForTool(run, live, { type: 'approval_request', call, request });
  // A listener may have answered already.
  if (isUndecided(run, request)) run.notify({ type: 'call.asked', call });
  void consult(run, request, live);
  return decided;
}

export async function decide(run: Run, approvalId: string, decision: Decision): Promise<DecisionOutcome> {
  const approval = Object.hasOwn(run.data.approvals, approvalId) ? run.data.approvals[approvalId] : undefined;
  if (!approval) return 'unknown';
  const meant = unlessExpired(approval.request, decision, run.now());
  const outcome = await intervene(run, { type: 'approval_decision', approvalId, ...meant });
  return outcome === 'accepted' && meant !== decision ? 'duplicate' : outcome;
}

/** The deadline of the call's oldest approval has passed, or that of its result. */
export const expire: Handler<'expire'> = async (run, { call }) => {
  const data = callAt(run.data, call);
  // A listener that is itself waiting for the person must not outlast the deadline.
  run.listeners.forget();
  await run.commits.none();
  if (data.result) return undefined;
  const [oldest] = pendingApprovals(run.data, call);
  if (oldest) await decide(run, oldest.approvalId, EXPIRED);
  else if (data.awaited) await intervene(run, { type: 'call_response', call, toolCallId: data.toolCall.id });
  return undefined;
};

export const settle: Handler<'settle'> = async (run) => {
  await run.listeners.none();
  // An edit or a result that a listener gave is checked first, and then committed.
  await run.vetting.none();
  await run.listeners.none();
  return run.halted ? undefined : { type: 'settled' };
};
