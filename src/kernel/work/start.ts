// A call's start: it is counted by the workflow and committed, before its tool runs.

import type { Work } from '../../../machines/effects.ts';
import { finite } from '../options/settings.ts';
import { isCounted } from '../records/carried.ts';
import type { RunRecord } from '../records/records.ts';
import { callAt } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import type { Stepper } from '../workflow/steps.ts';
import { isForbidden } from '../workflow/workflow.ts';
import { answer, forbidden, refused, type CallEnding } from './answer.ts';
import { changedArgs, prepare, repeatGuardOn, timeoutOf } from './call.ts';
import type { Answer, Handler } from './handler.ts';
import { askWorkflow, copyArgs, writeSteps } from './workflow.ts';

/** What to commit and what to tell the chart, or else the result that refuses the call. */
interface Plan {
  record?: RunRecord;
  answer?: Answer;
  refusal?: CallEnding;
}

async function plan(run: Run, { call, mayRepeat }: Extract<Work, { type: 'start' }>, stepper?: Stepper): Promise<Plan> {
  const { runId, turns } = run.data;
  const data = callAt(run.data, call);
  const prepared = await prepare(run, call);
  if (run.halted || run.fatal) return {};
  if (prepared.problem !== undefined) return { refusal: refused(prepared.refusal, prepared.problem) };

  const { tool, args } = prepared;
  const isFirst = data.starts === 0;
  const repeats = data.repeats ?? (isFirst ? repeatGuardOn(run, data, args) : undefined);
  if (isFirst && repeats && !mayRepeat) return { answer: { type: 'start.stopped' } };
  const workflow =
    stepper && isFirst && !isCounted(repeats)
      ? askWorkflow(() => stepper.call({ name: tool.name, args: copyArgs(args), call, phase: 'start' }))
      : undefined;
  if (workflow && isForbidden(workflow)) return { refusal: forbidden(workflow) };
  return {
    record: {
      type: 'tool_start',
      call,
      toolCallId: data.toolCall.id,
      idempotencyKey: data.idempotencyKey ?? repeats?.idempotencyKey ?? `${runId}-${turns}-${call}`,
      args: changedArgs(data, args),
      repeats,
      workflow,
    },
    answer: { type: 'started', timeoutMs: finite(timeoutOf(run, tool)) },
  };
}

export const start: Handler<'start'> = async (run, work) => {
  const { workflow } = run.env.settings;
  await run.listeners.none();
  let planned: Plan = {};
  if (workflow)
    await writeSteps(run, workflow, async (_tell, stepper) => {
      planned = await plan(run, work, stepper);
      return planned.record ? [planned.record] : [];
    });
  else {
    planned = await plan(run, work);
    if (planned.record) await run.write(planned.record);
  }
  // Those who heard of the start come before the tool.
  await run.listeners.none();
  return planned.refusal ? answer(run, work.call, planned.refusal) : planned.answer;
};
