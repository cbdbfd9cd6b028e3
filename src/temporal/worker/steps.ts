// The kernel's work as a task does it. Most is done as it stands. The rest has something that only this worker knows,
// and that has to reach the log or the workflow before the task ends.

import type { TimerEffect, Work } from '../../../machines/effects.ts';
import type { RunEvent } from '../../../machines/run-context.ts';
import { ModelError } from '../../kernel/model/model.ts';
import { Reply } from '../../kernel/model/reply.ts';
import { approvalOf, callAt } from '../../kernel/records/run-data.ts';
import type { Run } from '../../kernel/run/run.ts';
import { Timers } from '../../kernel/run/timers.ts';
import { liveCall } from '../../kernel/work/call.ts';
import { doWork, type Answer } from '../../kernel/work/index.ts';
import { failAttempt } from '../../kernel/work/request.ts';
import { openTurn } from '../../kernel/work/turn.ts';
import type { Task } from '../protocol.ts';

/** What a task knows of the activity that carries it. */
export interface Delivery {
  /** A worker took this task before, and Temporal heard no more of it. */
  isRepeat: boolean;
  /** Has the workflow read the log. */
  nudge(): void;
}

type Of<T extends Work['type']> = Extract<Work, { type: T }>;

export async function doTask(run: Run, { work, starts, consult }: Task, delivery: Delivery): Promise<Answer> {
  // A refusal gives the result that a call has already.
  if ('call' in work && work.type !== 'ask' && work.type !== 'expire' && callAt(run.data, work.call).result)
    return doWork(run, { type: 'refuse', call: work.call, why: 'skipped' });
  if (work.type === 'request') return delivery.isRepeat ? loseRequest(run, work) : request(run, work);
  if (work.type === 'ask' && consult) return awaitDecision(run, work);
  if (work.type !== 'execute') return doWork(run, work);
  if (callAt(run.data, work.call).starts !== starts) return { type: 'call.lost', call: work.call };
  return execute(run, work.call, delivery);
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
  const model = (fallback && run.env.settings.options.fallbackModel) || run.config.model;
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

function timerOpFor(event: RunEvent): TimerEffect['op'] | undefined {
  if (event.type === 'call.asked') return 'pause';
  if (event.type === 'call.decided' && event.pending === 0) return 'resume';
  return event.type === 'call.returned' ? 'stop' : undefined;
}

/** An aborted run is closed by another task, which cannot know what a tool that it abandons has spent. */
function storeUsage(run: Run, call: number): void {
  const live = liveCall(run, call);
  const { usage } = live;
  if (!usage || live.answering || run.closed) return;
  live.usage = undefined;
  // A write that fails cuts the task short by itself.
  run.write({ type: 'note', key: 'temporal.usage', value: null, usage })?.catch(() => {});
}

/** Commits the call's start, runs its tool, and keeps its time. */
async function execute(run: Run, call: number, delivery: Delivery): Promise<Answer> {
  const started = await doWork(run, { type: 'start', call, mayRepeat: !!approvalOf(run.data, call) });
  if (started?.type === 'start.stopped') return doWork(run, { type: 'refuse', call, why: 'afterAbandoned' });
  if (started?.type !== 'started') return started;
  const { timeoutMs: ms } = started;
  run.onCancel.add(() => storeUsage(run, call));
  const timers = new Timers();
  const elapsed = new Promise<'elapsed'>((resolve) => {
    const time = (op: TimerEffect['op'] | undefined): void =>
      op && timers.perform({ type: 'timer', timer: 'tool', op, call, ms }, () => resolve('elapsed'));
    run.notify = (event) => {
      time(timerOpFor(event));
      if (event.type === 'call.asked') delivery.nudge();
    };
    time('start');
  });
  try {
    const answer = await Promise.race([doWork(run, { type: 'execute', call, timed: ms !== undefined }), elapsed]);
    if (answer !== 'elapsed') return answer;
    // The tool's signal and the tokens that it has spent are here, so this is where the call is answered.
    const refused = await doWork(run, { type: 'refuse', call, why: 'timeout' });
    return refused?.type === 'answered' ? { type: 'tool.elapsed' } : refused;
  } finally {
    timers.clear();
  }
}
