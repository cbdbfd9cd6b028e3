// approve() and deny().

import type { Decision } from '../../tools/tool.ts';
import { decide, unlessExpired, type DecisionOutcome } from '../../work/approval.ts';
import type { Parts } from '../parts.ts';
import { refuseIfClosed, track } from './write.ts';

export function decideApproval(parts: Parts, approvalId: string, decision: Decision): Promise<DecisionOutcome> {
  refuseIfClosed(parts);
  return track(parts, decideAndAct(parts, approvalId, decision));
}

async function decideAndAct(parts: Parts, approvalId: string, decision: Decision): Promise<DecisionOutcome> {
  const { log, runner } = parts;
  const run = runner.local?.run;
  let outcome: DecisionOutcome;
  if (run && Object.hasOwn(run.data.approvals, approvalId)) {
    outcome = await decide(run, approvalId, decision).finally(() => runner.local?.wakeIdlers());
  } else {
    outcome = await decideInLog(parts, approvalId, decision);
  }
  // Also after a duplicate: it may be a client's retry, and the first may have crashed before the run went on.
  const approvals = log.data.run?.approvals ?? {};
  if (Object.hasOwn(approvals, approvalId)) await runner.actOn?.({ type: 'decision', approvalId });
  return outcome;
}

/** For a run that is not open in this process. */
async function decideInLog({ log, runner, now }: Parts, approvalId: string, given: Decision): Promise<DecisionOutcome> {
  let outcome: DecisionOutcome = 'unknown';
  await log.write({
    after: runner.prepare?.({ type: 'decision', approvalId }),
    records(data) {
      const request = data.pendingApprovals.get(approvalId);
      outcome = data.decided.has(approvalId) ? 'duplicate' : 'unknown';
      if (!request || data.asked.abort) return undefined;
      // A running tool asked for this one, and has gone with its process.
      if (request.fromTool && !log.isRunHeld) return undefined;
      const decision = unlessExpired(request, given, now());
      outcome = decision === given ? 'accepted' : 'duplicate';
      return [{ type: 'approval_decision', approvalId, ...decision }];
    },
  });
  return outcome;
}
