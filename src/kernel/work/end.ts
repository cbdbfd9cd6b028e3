// Closes whatever a run has left open, so that the history stays whole however it ended.

import type { Ending } from '../../../machines/run-context.ts';
import { NO_USAGE, type AssistantMessage } from '../messages/messages.ts';
import type { RunRecord } from '../records/records.ts';
import { resultOf } from '../records/result.ts';
import type { Run } from '../run/run.ts';
import { errorResult, REFUSALS } from '../tools/tool-output.ts';
import { answerRecords } from './call.ts';
import type { Step } from './index.ts';

const WITHHELD = 'The tool ran, but its result is withheld: the run was aborted before afterToolCall had passed it.';

function closingRecords(run: Run, ending: Ending): RunRecord[] {
  const { data } = run;
  const error = ending.reason === 'error' ? (run.fatal ?? data.failure) : undefined;
  const records: RunRecord[] = data.runId === undefined ? [{ type: 'run_start', runId: '' }] : [];
  if (data.turnOpen && !data.reply) {
    const stopReason = ending.reason === 'aborted' ? 'aborted' : 'error';
    const remains = data.remains ??
      run.reply?.remains(stopReason) ?? { role: 'assistant', content: [], usage: NO_USAGE };
    const errorMessage = stopReason === 'error' && (error ?? data.failure)?.message;
    const message: AssistantMessage = { ...remains, stopReason, ...(errorMessage && { errorMessage }) };
    records.push({ type: 'message', message });
  }
  for (const [call, { result, starts }] of data.calls.entries()) {
    if (result) continue;
    const text = run.live[call]?.returned ? WITHHELD : REFUSALS[starts > 0 ? 'aborted' : 'skipped'];
    records.push(...answerRecords(run, call, errorResult(text)));
  }
  if (data.delivered < data.calls.length) records.push({ type: 'results', upTo: data.calls.length });
  if (data.turnOpen) records.push({ type: 'turn_end' });
  return [...records, { type: 'run_end', ...ending, ...(error && { error }) }];
}

export const end: Step<'end'> = async (run, work) => {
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
