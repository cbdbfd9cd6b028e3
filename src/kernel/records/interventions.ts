// What may reach into a call from outside its run, from any process: a decision, a result, an abort. They race with one
// another and with the run, so each is stored only while the call is still open to it.

import type { CallEvent } from '../../../machines/calls.ts';
import type { RunRecord } from './records.ts';
import { awaitsResult, pendingApprovals, type CallData, type RunData } from './run-data.ts';

export type Intervention = Extract<RunRecord, { type: 'approval_decision' | 'call_response' | 'call_abort' }>;

export const isIntervention = (record: { type: string }): record is Intervention =>
  record.type === 'approval_decision' || record.type === 'call_response' || record.type === 'call_abort';

/** The position of the call that it is about. Undefined if that call is not one of this turn's. */
export function callOf(data: RunData, record: Intervention): number | undefined {
  if (record.type !== 'approval_decision')
    return data.calls[record.call]?.toolCall.id === record.toolCallId ? record.call : undefined;
  return Object.hasOwn(data.approvals, record.approvalId) ? data.approvals[record.approvalId]?.call : undefined;
}

export function isOpenTo(data: RunData | undefined, record: Intervention): boolean {
  const call = data?.calls[callOf(data, record) ?? -1];
  if (!call) return false;
  if (record.type === 'approval_decision') return !data?.approvals[record.approvalId]?.decision;
  return record.type === 'call_response' ? awaitsResult(call) : !call.result && !call.aborted;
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
    ...(decision.args !== undefined && { edited: true }),
  };
}

/** What the charts are told of a call whose result has been settled from outside, if it has. */
export function settledEvent({ aborted, response, expired }: CallData, call: number): CallEvent | undefined {
  if (aborted) return { type: 'call.aborted', call };
  if (expired) return { type: 'call.expired', call };
  return response && { type: 'call.responded', call };
}

/** What the charts are told of an intervention that is in a run's data. */
export function eventOf(data: RunData, record: Intervention): CallEvent | undefined {
  if (record.type === 'approval_decision') return decidedEvent(data, record.approvalId);
  return callOf(data, record) === undefined
    ? undefined
    : settledEvent(data.calls[record.call] as CallData, record.call);
}

/** A person has ended the call's wait, and a process has to give it its result. */
const isOwedResult = (call: CallData): boolean => call.open === true && settledEvent(call, 0) !== undefined;

/** The run can do nothing until a decision or a result comes, and needs no process to wait for it. */
export function waitsForPerson(data: RunData): boolean {
  const approvals = pendingApprovals(data);
  if (approvals.some(({ fromTool }) => fromTool) || data.calls.some(isOwedResult)) return false;
  if (approvals.length > 0) return true;
  // In a sequential batch, the calls after the one that waits are not open yet.
  return data.calls.some(awaitsResult) && data.calls.every((call) => !call.open || awaitsResult(call));
}

/**
 * The same for a run in which a tool waits for an approval of its own, as a nested agent does. That tool's process keeps
 * the run. `slots` is how many calls may run at once.
 */
export function toolsWaitForPerson(data: RunData, slots = Infinity): boolean {
  const open = data.calls.filter((call) => call.open && !awaitsResult(call));
  const started = open.filter(({ starts }) => starts > 0);
  const isAnyAboutToStart = started.length < Math.min(open.length, slots);
  return started.length > 0 && !isAnyAboutToStart && started.every(({ undecided = [] }) => undecided.length > 0);
}
