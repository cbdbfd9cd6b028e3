// How each of a run's records goes to the log: on what condition, and whether the run waits for it.

import { copyCarried } from '../kernel/records/carried.ts';
import type { AgentRecord } from '../kernel/records/records.ts';
import type { RunData } from '../kernel/records/run-data.ts';
import type { Run } from '../kernel/run/run.ts';
import type { Journal } from './journal.ts';
import type { Ledger } from './ledger.ts';

/** Losing one of these in a crash loses nothing: recovery comes to the same place without it. */
const LIGHT = new Set(['turn_start', 'reply_start', 'retry', 'call_open', 'call_bound', 'results', 'turn_end']);

/** What must hold for records that race with any process: a decision, and the delivery of queued input. */
export function conditionFor(ledger: Ledger, records: readonly AgentRecord[]): (() => boolean) | undefined {
  const last = records.at(-1);
  if (last?.type === 'approval_decision')
    return () => ledger.pendingApprovals.some(({ approvalId }) => approvalId === last.approvalId);
  const ticketId = last?.type === 'message' && last.ticketId;
  return ticketId ? () => ledger.queued.has(ticketId) : undefined;
}

/** False if the approval was decided first, or is gone. */
export function writeDecision(
  journal: Journal,
  record: Extract<AgentRecord, { type: 'approval_decision' }>,
): Promise<boolean> {
  return journal.write({ records: [record], lease: 'keep', onlyIf: conditionFor(journal.ledger, [record]) });
}

/** False if a run is open. */
function writeStart(journal: Journal, records: AgentRecord[], { data }: Run): Promise<boolean> {
  const { ledger } = journal;
  const onlyIf = (): boolean => {
    // Another process may have added whole runs since this one took its snapshot.
    Object.assign(data, {
      messages: ledger.messages.slice(),
      first: ledger.messages.length,
      carried: copyCarried(ledger.carried),
    });
    return !ledger.run && !journal.hasRival;
  };
  return journal.write({ records, lease: 'need', onlyIf });
}

/** Records for the tools of a run that was let go of, which are running still. */
export function adriftIn(left: Run | undefined, open: RunData | undefined): AgentRecord[] {
  if (!left || left.data.runId !== open?.runId) return [];
  return left.data.calls.flatMap(({ idempotencyKey = '' }, call) =>
    left.live[call]?.executing ? { type: 'tool_adrift', idempotencyKey } : [],
  );
}

export function writeForRun(
  journal: Journal,
  records: AgentRecord[],
  run: Run,
  leaseMs: number,
): Promise<boolean> | undefined {
  const last = records.at(-1) as AgentRecord;
  // Writing this one was how the lease was taken.
  if (last.type === 'run_resume') return undefined;
  if (last.type === 'run_start') return writeStart(journal, records, run);
  if (last.type === 'approval_decision') return writeDecision(journal, last);
  const onlyIf = conditionFor(journal.ledger, records);
  if (onlyIf) return journal.write({ records, lease: 'need', onlyIf });
  const leaseIsFresh = (): boolean => Date.now() - (journal.heldSince ?? 0) < leaseMs / 2;
  // This process may have been frozen while the answer was on its way, and nothing may start on a stale one.
  const confirm = (): boolean | Promise<boolean> => leaseIsFresh() || journal.write({ records: [], lease: 'need' });
  if (last.type === 'tool_start') return journal.write({ records, lease: 'need' }).then(confirm);
  // With a lease that may have run out, even a request to the model waits for the store's word.
  if (!leaseIsFresh() || !records.every(({ type }) => LIGHT.has(type)))
    return journal.write({ records, lease: 'need' });
  journal.writeLater({ records, lease: 'need' }).catch((error: unknown) => run.lose(error));
  return undefined;
}
