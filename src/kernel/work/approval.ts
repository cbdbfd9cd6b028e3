// Asking for approvals, and taking each decision once.

import type { CallEvent } from '../../../machines/tool.ts';
import { describe } from '../errors.ts';
import type { ApprovalRequest } from '../records/events.ts';
import { copy, toJson, type Json } from '../json.ts';
import { approvalOf, callAt, pendingApprovals, type RunData } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import type { Decision } from '../tools/tool.ts';
import { liveCall } from './call.ts';
import type { Handler } from './handler.ts';

export type DecisionOutcome = 'accepted' | 'duplicate' | 'unknown';

const EXPIRED: Decision = { approved: false, reason: 'The approval timed out.' };

/** A timer can fire late, or in no process at all, so the deadline itself is the judge. */
export const unlessExpired = ({ deadline = Infinity }: ApprovalRequest, decision: Decision, now: number): Decision =>
  now > deadline ? EXPIRED : decision;

function newRequest(run: Run, call: number, toolName: string, args: Json): ApprovalRequest {
  const { data } = run;
  const { approvalMs } = run.env.settings.policy;
  const { toolCall, starts } = callAt(data, call);
  const own = starts === 0 ? '' : `-${starts}-${(run.asked += 1)}`;
  return {
    approvalId: `approval-${data.runId}-${data.turns}-${call}${own}`,
    toolCallId: toolCall.id,
    toolName,
    args,
    ...(starts > 0 && { fromTool: true }),
    ...(approvalMs !== undefined && { deadline: run.now() + approvalMs }),
  };
}

/** Puts a request to `onApproval`, if there is one. */
async function consult(run: Run, request: ApprovalRequest): Promise<void> {
  const { options } = run.env.settings;
  if (!options.onApproval || run.cancelled || run.data.approvals[request.approvalId]?.decision) return;
  let decision: Decision;
  try {
    const hook = () => options.onApproval?.(run.hookContext(copy(request)));
    const answer: unknown = await run.named('onApproval', hook, request.toolCallId);
    decision = { approved: answer === true };
  } catch (error) {
    decision = { approved: false, reason: `The approval policy failed: ${describe(error)}` };
  }
  // A commit that fails has ended the run already.
  await decide(run, request.approvalId, decision).catch(() => {});
}

export const ask: Handler<'ask'> = async (run, { call }) => {
  if (run.cancelled) return undefined;
  const { toolCall, bound = {} } = callAt(run.data, call);
  const approval = approvalOf(run.data, call);
  const request = approval?.request ?? newRequest(run, call, toolCall.name, bound);
  if (!approval) await run.write({ type: 'approval_request', call, request });
  // The decision on a resumed run can arrive before its call's actor does.
  else if (approval.decision) return { type: 'call.decided', call, approved: approval.decision.approved, pending: 0 };
  void consult(run, request);
  return { type: 'asked' };
};

export async function askFromTool(
  run: Run,
  call: number,
  asked: { toolName: string; args: unknown },
): Promise<Decision> {
  const request = newRequest(run, call, asked.toolName, toJson(asked.args));
  const decided = new Promise<Decision>((resolve) => run.askers.set(request.approvalId, resolve));
  await (liveCall(run, call).asking = run.write({ type: 'approval_request', call, request }));
  // A listener may have answered already.
  if (!run.data.approvals[request.approvalId]?.decision) run.notify({ type: 'call.asked', call });
  void consult(run, request);
  return decided;
}

/** What the charts are told of a decision that is in a run's data. */
export function decidedEvent(data: RunData, approvalId: string): CallEvent | undefined {
  const { call, decision } = data.approvals[approvalId] ?? {};
  if (call === undefined || !decision) return undefined;
  const others = pendingApprovals(data, call);
  return {
    type: 'call.decided',
    call,
    approved: decision.approved,
    pending: others.length,
    until: others[0]?.deadline,
  };
}

/** Tells the charts of a decision, and a tool that waits for it. */
export function passOn(run: Run, approvalId: string): void {
  const event = decidedEvent(run.data, approvalId);
  if (!event) return;
  run.notify(event);
  run.askers.get(approvalId)?.({ ...(run.data.approvals[approvalId]?.decision as Decision) });
  run.askers.delete(approvalId);
}

export async function decide(run: Run, approvalId: string, decision: Decision): Promise<DecisionOutcome> {
  const approval = Object.hasOwn(run.data.approvals, approvalId) ? run.data.approvals[approvalId] : undefined;
  if (!approval) return 'unknown';
  if (run.deciding.has(approvalId)) await run.deciding.get(approvalId);
  if (approval.decision) return 'duplicate';
  if (run.halted) return 'unknown';
  const meant = unlessExpired(approval.request, decision, run.now());
  const record = { type: 'approval_decision', approvalId, ...meant } as const;
  const written = run.write(record);
  if (written)
    try {
      run.deciding.set(approvalId, written);
      run.listeners.add(written);
      if (!(await written)) return 'duplicate';
    } finally {
      run.deciding.delete(approvalId);
    }
  passOn(run, approvalId);
  return meant === decision ? 'accepted' : 'duplicate';
}

export const expire: Handler<'expire'> = async (run, { call }) => {
  // A listener that is itself waiting for the person must not outlast the deadline.
  run.listeners.forget();
  await run.commits.none();
  const [oldest] = pendingApprovals(run.data, call);
  if (oldest) await decide(run, oldest.approvalId, EXPIRED);
  return undefined;
};

export const settle: Handler<'settle'> = async (run) => {
  await run.listeners.none();
  return run.halted ? undefined : { type: 'settled' };
};
