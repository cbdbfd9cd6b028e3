// What a person can do to the calls of an open run: decide, edit, respond and abort one.

import { isOpenTo } from '../../kernel/records/interventions.ts';
import { callAt, type RunData } from '../../kernel/records/run-data.ts';
import type { Run } from '../../kernel/run/run.ts';
import { decide } from '../../kernel/work/approval.ts';
import { intervene } from '../../kernel/work/intervene.ts';
import { vetEdit } from '../../kernel/work/vet.ts';
import { undecidedIn } from '../watch/view.ts';
import { responseOf } from './outcomes.ts';
import type { PathStep, Return } from './steps.ts';

const abortOf = (data: RunData, call: number) =>
  ({ type: 'call_abort', call, toolCallId: callAt(data, call).toolCall.id }) as const;

/** The positions of the calls that `abortCall` can end. */
export const abortableIn = (data: RunData): number[] =>
  [...data.calls.keys()].filter((call) => isOpenTo(data, abortOf(data, call)));

/** Does what the step's verb does, on the run itself. False if it is refused, and so changes nothing. */
export async function interveneBy(run: Run, step: PathStep, usesSamples: boolean): Promise<boolean> {
  const { data } = run;
  if (step.type === 'abortCall') return (await intervene(run, abortOf(data, step.call))) === 'accepted';
  if (step.type === 'tool') {
    const { call } = step;
    const response = responseOf(step.outcome as Return, usesSamples);
    const toolCallId = callAt(data, call).toolCall.id;
    return (await intervene(run, { type: 'call_response', call, toolCallId, response })) === 'accepted';
  }
  if (step.type !== 'decide') return false;
  const approvalId = undecidedIn(data).find(({ call }) => call === step.call)?.request.approvalId ?? '';
  const edit = step.args ? await vetEdit(run, approvalId, step.args).catch(() => undefined) : {};
  return edit !== undefined && (await decide(run, approvalId, { approved: step.approved, ...edit })) !== 'unknown';
}
