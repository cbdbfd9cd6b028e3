// A person's answer to an open request: a decision on an approval, or the result of a call. These are the steps from
// what was given to the record that is stored, in whichever process takes them.

import { describe } from '../errors.ts';
import type { Intervention } from '../records/interventions.ts';
import type { GivenAnswer } from '../records/records.ts';
import type { RunData } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { unlessExpired } from '../work/approval.ts';
import { passResponse } from '../work/execute.ts';
import { vetEdit, vetResult } from '../work/vet.ts';
import type { Log } from './parts.ts';

export const positionOf = (run: RunData | undefined, toolCallId: string): number =>
  run?.calls.findIndex(({ toolCall }) => toolCall.id === toolCallId) ?? -1;

/** Only the process that runs a tool can check an edit of that tool's own request. */
export function canVet(run: Run, answer: GivenAnswer): boolean {
  if (answer.verb === 'respond') return true;
  return run.askers.has(answer.approvalId) || !run.data.approvals[answer.approvalId]?.request.fromTool;
}

/** The record for an answer, which has to be about an open request. Throws the reason if the answer is refused. */
export async function vet(run: Run, answer: GivenAnswer): Promise<Intervention> {
  const by = answer.by === undefined ? {} : { by: answer.by };
  if (answer.verb === 'approve') {
    const { approvalId, args } = answer;
    return { type: 'approval_decision', approvalId, approved: true, ...by, ...(await vetEdit(run, approvalId, args)) };
  }
  const { toolCallId } = answer;
  const call = positionOf(run.data, toolCallId);
  const data = run.data.calls[call];
  const valid = await vetResult(run, call, answer.response);
  // The position may be another call's by now.
  if (run.data.calls[call] !== data) throw new Error('The call has ended.');
  return { type: 'call_response', call, toolCallId, response: await passResponse(run, call, valid), ...by };
}

/** The record itself, or the one that says that its deadline has passed. */
export function inTime(run: RunData, record: Intervention, now: number): Intervention {
  if (record.type === 'call_abort') return record;
  if (record.type === 'call_response') {
    const { type, call, toolCallId } = record;
    return now > (run.calls[call]?.awaited?.deadline ?? Infinity) ? { type, call, toolCallId } : record;
  }
  const { type, approvalId } = record;
  const request = run.approvals[approvalId]?.request;
  const decision = request ? unlessExpired(request, record, now) : record;
  return decision === record ? record : { type, approvalId, ...decision };
}

/** Checks an answer that another handle has left in the log, and stores it or the reason why not. */
export async function answerLeft(log: Log, run: Run, id: string, answer: GivenAnswer): Promise<void> {
  // The request may be in the log, and not yet in the run's own data.
  await run.commits.none();
  const vetted = await vet(run, answer).catch(describe);
  await log.write({
    records(data) {
      // It is taken out as soon as its request has been closed.
      if (!data.run || !data.leftRequests.waiting.has(id)) return undefined;
      if (typeof vetted === 'string') return [{ type: 'request_answered', id, error: vetted }];
      const record = inTime(data.run, vetted, run.now());
      const outcome = record === vetted ? 'accepted' : 'duplicate';
      return [{ type: 'request_answered', id, outcome }, record];
    },
  });
}
