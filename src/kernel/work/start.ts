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
import { changedArgs, liveCall, prepare, repeatGuardOn, timeoutOf } from './call.ts';
import type { Answer, Handler } from './handler.ts';
import { askWorkflow, copyArgs, writeSteps } from './workflow.ts';

/** What to commit and what to tell the chart, or else the result that refuses the call. */
interface Plan {
  record?: Extract<RunRecord, { type: 'tool_start' }>;
  answer?: Answer;
  refusal?: CallEnding;
}

async function plan(run: Run, { call, mayRepeat }: Extract<Work, { type: 'start' }>, stepper?: Stepper): Promise<Plan> {
  const { runId, turns } = run.data;
  const data = callAt(run.data, call);
  const prepared = await prepare(run, call);
  if (run.halted || run.fatal) return {};
  if (data.aborted) return { answer: { type: 'call.aborted', call } };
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
  const timeoutMs = finite(timeoutOf(run, tool));
  // No process need wait for a result from outside, so its time limit is stored.
  const awaited = tool.execute ? undefined : { deadline: timeoutMs && run.now() + timeoutMs };
  return {
    record: {
      type: 'tool_start',
      call,
      toolCallId: data.toolCall.id,
      idempotencyKey: data.idempotencyKey ?? repeats?.idempotencyKey ?? `${runId}-${turns}-${call}`,
      args: changedArgs(data.toolCall, args),
      awaited,
      repeats,
      workflow,
    },
    answer: { type: 'started', timeoutMs: awaited ? undefined : timeoutMs },
  };
}

async function commitStart(run: Run, work: Extract<Work, { type: 'start' }>): Promise<Plan> {
  const { workflow } = run.env.settings;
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
  return planned;
}

export const start: Handler<'start'> = async (run, work) => {
  const { call } = work;
  const data = callAt(run.data, call);
  await run.listeners.none();
  if (data.aborted) return { type: 'call.aborted', call };
  const planned = await (liveCall(run, call).starting = commitStart(run, work));
  // Those who heard of the start come before the tool. One that waits for a person must not hold up a deadline.
  if (!planned.record?.awaited) await run.listeners.none();
  if (data.aborted) return { type: 'call.aborted', call };
  return planned.refusal ? answer(run, call, planned.refusal) : planned.answer;
};
