// How each of a run's records goes to the log: on what condition, and whether the run waits for it.

import type { ConversationData } from '../kernel/handle/conversation-data.ts';
import { isIntervention, isOpenTo } from '../kernel/records/interventions.ts';
import type { AgentRecord } from '../kernel/records/records.ts';
import type { RunData } from '../kernel/records/run-data.ts';
import type { Run } from '../kernel/run/run.ts';
import type { Journal } from './journal.ts';
import type { JournalWrite } from './write-queue.ts';
import { LONGEST_PAUSE_MS } from './patience.ts';

/** Losing one of these in a crash loses nothing: recovery comes to the same place without it. */
const LIGHT = new Set(['turn_start', 'reply_start', 'retry', 'call_open', 'call_bound', 'results', 'turn_end']);

/** An abort that another process gave during an outage needs a moment after it, to be stored before a tool starts. */
const WAIT_AFTER_OUTAGE_MS = 2.5 * LONGEST_PAUSE_MS;

type Condition = (data: ConversationData) => boolean;

/** What must hold for records that race with any process: an intervention, queued input, and a step of the workflow. */
export function conditionFor(records: readonly AgentRecord[]): Condition | undefined {
  const last = records.at(-1);
  if (last && isIntervention(last)) return (data) => isOpenTo(data.run, last);
  const tickets = records.flatMap((record) => (record.type === 'message' && record.ticketId) || []);
  const [step] = records.flatMap((record) => ('workflow' in record && record.workflow) || []);
  if (tickets.length === 0 && !step) return undefined;
  return ({ queued, carried }) =>
    tickets.every((id) => queued.has(id)) && (!step || step.revision === (carried.workflow?.revision ?? 0));
}

export const onlyIf = (records: readonly AgentRecord[], condition: Condition | undefined): JournalWrite['records'] =>
  condition ? (data) => (condition(data) ? records : undefined) : records;

/** Records for the tools of a run that was let go of, which are running still. */
export function stillRunningIn(released: Run | undefined, open: RunData | undefined): AgentRecord[] {
  if (!released || released.data.runId !== open?.runId) return [];
  return released.data.calls.flatMap(({ idempotencyKey = '' }, call) =>
    released.live[call]?.executing ? { type: 'tool_adrift', idempotencyKey } : [],
  );
}

/** Stores the records of a run that has begun. Gives no promise if the run need not wait for them. */
export function writeForRun(journal: Journal, records: readonly AgentRecord[], run: Run): Promise<boolean> | undefined {
  const last = records.at(-1) as AgentRecord;
  const condition = conditionFor(records);
  const write: JournalWrite = { records: onlyIf(records, condition), lease: 'need', run };
  // Any process may intervene, so that is stored even if the lease has gone.
  if (isIntervention(last)) return journal.write({ ...write, lease: 'keep' });
  if (last.type === 'tool_start') return writeToolStart(journal, write, run);
  // With a lease that may have run out, even a request to the model waits for the store's word.
  if (condition || !journal.isLeaseFresh || !records.every(({ type }) => LIGHT.has(type))) return journal.write(write);
  journal.writeLater(write).catch((error: unknown) => run.lose(error));
  return undefined;
}

export async function writeToolStart(journal: Journal, write: JournalWrite, run: Run): Promise<boolean> {
  if (!(await journal.write(write))) return false;
  const wait = journal.health.failedAt + WAIT_AFTER_OUTAGE_MS - Date.now();
  if (wait > 0 && !run.cancelled) await new Promise((resolve) => setTimeout(resolve, wait));
  // This process may have been frozen while the answer was on its way, and nothing may start on a stale one.
  if (wait > 0 || !journal.isLeaseFresh) await journal.write({ records: [], lease: 'need', run });
  return true;
}
