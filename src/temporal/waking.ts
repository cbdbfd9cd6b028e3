// Which queued input would start a run on an idle agent, as the log tells it.

import { parksInput } from '../../machines/agent.ts';
import type { LogRecord } from '../durable/format.ts';
import type { Ledger } from '../durable/ledger.ts';

/** Brings a set of ticket ids up to date with a record that has just entered the ledger. */
export function trackWaking(waking: Set<string>, record: LogRecord, { asked }: Ledger): void {
  if (record.type === 'queued' && record.wake) waking.add(record.id);
  else if (record.type === 'unqueued') waking.delete(record.id);
  else if (record.type === 'message' && record.ticketId) waking.delete(record.ticketId);
  else if (record.type === 'abort' || record.type === 'reset') waking.clear();
  // What was sent after an abort is meant for the next run.
  else if (record.type === 'run_end' && parksInput(record.reason) && !asked.abort) waking.clear();
}
