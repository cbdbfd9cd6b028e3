// The kernel's work as a task does it. Most is done as it stands. The rest has something that only this worker knows,
// and that has to reach the log or the workflow before the task ends.

import { modelFor } from '../../kernel/work/shape.ts';
import type { Work } from '../../../machines/effects.ts';
import { ModelError } from '../../kernel/model/model.ts';
import { Reply } from '../../kernel/model/reply.ts';
import { approvalOf, callAt } from '../../kernel/records/run-data.ts';
import type { Run } from '../../kernel/run/run.ts';
import { doWork, type Answer } from '../../kernel/work/index.ts';
import { failAttempt } from '../../kernel/work/request.ts';
import { openTurn } from '../../kernel/work/turn.ts';
import { tellUntold } from '../../kernel/work/workflow.ts';
import type { Task } from '../protocol.ts';
import { executeCall } from './execute.ts';

/** What a task knows of the activity that carries it. */
export interface Delivery {
  /** A worker took this task before, and Temporal heard no more of it. */
  isRepeat: boolean;
  /** Has the workflow read the log. */
  nudge(): void;
}

type Of<T extends Work['type']> = Extract<Work, { type: T }>;

export async function doTask(run: Run, task: Task, delivery: Delivery): Promise<Answer> {
  const { work, starts, consult } = task;
  // A refusal gives the result that a call has already.
  if ('call' in work && work.type !== 'ask' && work.type !== 'expire' && callAt(run.data, work.call).result)
    return doWork(run, { type: 'refuse', call: work.call, why: 'skipped' });
  if (work.type === 'begin' && work.resumed) return resume(run);
  if (work.type === 'request') return delivery.isRepeat ? loseRequest(run, work) : request(run, work);
  if (work.type === 'ask' && consult) return awaitDecision(run, work);
  if (work.type === 'start') return start(run, work, starts);
  if (work.type !== 'execute') return doWork(run, work);
  const call = callAt(run.data, work.call);
  if (call.aborted) return doWork(run, { type: 'refuse', call: work.call, why: 'aborted' });
  if (call.awaited) return doWork(run, work);
  // An earlier delivery of this task has begun to run the tool.
  if (call.starts !== starts || (task.isStarted && call.takenAt === starts))
    return { type: 'call.lost', call: work.call };
  return executeCall(run, { ...task, call: work.call }, delivery.nudge);
}

/** The answer has no timeout: that is kept by the worker that runs the tool. */
async function start(run: Run, work: Of<'start'>, starts: number | undefined): Promise<Answer> {
  const isDone = callAt(run.data, work.call).starts !== starts;
  const answer = isDone ? undefined : await doWork(run, work);
  return isDone || answer?.type === 'started' ? { type: 'started' } : answer;
}

/** Loading the run has claimed it, so there is nothing to write but what the workflow makes of a client's input. */
async function resume(run: Run): Promise<Answer> {
  try {
    await tellUntold(run);
    return { type: 'begun' };
  } catch (error) {
    if (run.halted) return undefined;
    run.noteFatal(error);
    return { type: 'failed' };
  }
}

async function request(run: Run, work: Of<'request'>): Promise<Answer> {
  const answer = await doWork(run, work);
  // The run may be closed on another worker, which has not seen the text so far.
  if (run.cancelled && !run.closed && run.reply && run.data.streaming)
    await run.write({ type: 'message', message: run.reply.remains('aborted') });
  return answer;
}

async function loseRequest(run: Run, { fallback }: Of<'request'>): Promise<Answer> {
  if (run.cancelled) return undefined;
  const model = modelFor(run, fallback);
  if (!run.data.streaming)
    await run.write(...openTurn(run), { type: 'reply_start', provider: model.provider, model: model.id });
  return failAttempt(run, new Reply(model), new ModelError('network', 'The worker that made the request was lost.'));
}

/** The kernel consults `onApproval` in the background, and the task must last until that is done. */
async function awaitDecision(run: Run, work: Of<'ask'>): Promise<Answer> {
  if (run.cancelled || approvalOf(run.data, work.call)?.decision) return undefined;
  await new Promise<void>((resolve) => {
    run.notify = () => resolve();
    run.onCancel.add(resolve);
    void doWork(run, work);
  });
  return undefined;
}
