// Closes whatever a run has left open, so that the history stays whole however it ended.

import type { Ending } from '../../../machines/run-context.ts';
import { NO_USAGE, type AssistantMessage } from '../messages/messages.ts';
import type { RunRecord } from '../records/records.ts';
import { resultOf } from '../records/result.ts';
import { callAt } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { REFUSALS } from '../tools/tool-output.ts';
import { answerRecords, refused, type CallEnding } from './answer.ts';
import type { Handler } from './handler.ts';
import { givenUp, lastUpdateOf, withheld } from './refuse.ts';

function endingOfOpen(run: Run, call: number): CallEnding {
  const live = run.live[call] ?? {};
  const { starts, lastUpdate } = callAt(run.data, call);
  if (starts === 0) return refused('skipped', REFUSALS.skipped);
  // There is no time left to ask afterToolCall, which may be there to redact.
  const update = run.env.settings.options.afterToolCall ? [] : (lastUpdate ?? lastUpdateOf(live));
  return withheld(live) ?? givenUp(REFUSALS.aborted, update);
}

function closingRecords(run: Run, ending: Ending): RunRecord[] {
  const { data } = run;
  const error = ending.reason === 'error' ? (run.fatal ?? data.failure) : undefined;
  const records: RunRecord[] = data.runId === undefined ? [{ type: 'run_start', runId: '' }] : [];
  if (data.compacting) records.push({ type: 'compaction_end', usage: run.summaryUsage });
  if (data.turnOpen && !data.reply) {
    const stopReason = ending.reason === 'aborted' ? 'aborted' : 'error';
    const remains = data.remains ??
      run.reply?.remains(stopReason) ?? { role: 'assistant', content: [], usage: NO_USAGE };
    const errorMessage = stopReason === 'error' && (error ?? data.failure)?.message;
    const message: AssistantMessage = { ...remains, stopReason, ...(errorMessage && { errorMessage }) };
    records.push({ type: 'message', message });
  }
  for (const [call, { result }] of data.calls.entries())
    if (!result) records.push(...answerRecords(run, call, endingOfOpen(run, call)));
  if (data.delivered < data.calls.length) records.push({ type: 'results', upTo: data.calls.length });
  if (data.turnOpen) records.push({ type: 'turn_end' });
  return [...records, { type: 'run_end', ...ending, ...(error && { error }) }];
}

export const end: Handler<'end'> = async (run, work) => {
  run.closed = true;
  await run.commits.none();
  let ending: Ending = run.fatal ? { reason: 'error' } : work.ending;
  try {
    await run.writeLast(closingRecords(run, ending));
  } catch {
    ending = { reason: 'error' };
    await run.writeLast(closingRecords(run, ending));
  }
  run.result = resultOf(run.data, ending, run.output);
  await run.listeners.none();
  return { type: 'ended' };
};
