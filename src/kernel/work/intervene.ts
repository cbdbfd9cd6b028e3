// Taking a decision, a result or an abort into a run that is open in this process.

import { copy } from '../json.ts';
import { callOf, eventOf, isOpenTo, type Intervention } from '../records/interventions.ts';
import type { Run } from '../run/run.ts';

export type DecisionOutcome = 'accepted' | 'duplicate' | 'unknown';

/** Tells the charts of an intervention that is in the run's data, and a tool that waits for it. */
export function passOn(run: Run, record: Intervention): void {
  const event = eventOf(run.data, record);
  if (event) run.notify(event);
  if (record.type === 'approval_decision') run.consulting.get(record.approvalId)?.abort();
  // An abort decides all of its call's requests.
  for (const approvalId of record.type === 'approval_decision' ? [record.approvalId] : [...run.askers.keys()]) {
    const decision = run.data.approvals[approvalId]?.decision;
    if (!decision) continue;
    run.askers.get(approvalId)?.resolve(copy(decision));
    run.askers.delete(approvalId);
  }
}

/** The same for one that another writer has stored. */
export async function takeIn(run: Run, record: Intervention): Promise<void> {
  // What it answers may be in the log, and not yet in the run's own data.
  if (!isOpenTo(run.data, record)) await run.commits.none();
  run.apply([record]);
  passOn(run, record);
}

/** Commits the record if the call is still open to it. Those about one call take turns, so that only one can win. */
export async function intervene(run: Run, record: Intervention): Promise<DecisionOutcome> {
  const call = callOf(run.data, record);
  if (call === undefined) return 'unknown';
  while (run.intervening.has(call)) await run.intervening.get(call);
  if (!isOpenTo(run.data, record)) return 'duplicate';
  if (run.halted) return 'unknown';
  const written = run.write(record);
  if (written)
    try {
      run.intervening.set(call, written);
      run.listeners.add(written);
      if (!(await written)) return 'duplicate';
    } finally {
      run.intervening.delete(call);
    }
  passOn(run, record);
  return 'accepted';
}
