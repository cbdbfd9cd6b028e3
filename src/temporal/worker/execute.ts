// Running one call on a worker. The workflow cannot keep a tool's time, since the wait for a worker must not count. So
// the call's own chart runs here, from its start to its result, and decides when its timeout pauses and when it is over.

import { createActor, type AnyActorRef } from 'xstate';
import { supplyEffects, type Work } from '../../../machines/effects.ts';
import { actorIdOf, toolMachine } from '../../../machines/tool.ts';
import { finite } from '../../kernel/options/settings.ts';
import { callAt } from '../../kernel/records/run-data.ts';
import { answer, liveControls, route } from '../../kernel/run/controls.ts';
import type { Run } from '../../kernel/run/run.ts';
import { capText } from '../../kernel/tools/tool-output.ts';
import { liveCall, timeoutOf, toolOf } from '../../kernel/work/call.ts';
import { doWork, type Answer } from '../../kernel/work/index.ts';
import { storeProgress } from '../../kernel/work/progress.ts';
import { lastUpdateOf } from '../../kernel/work/refuse.ts';
import type { Task } from '../protocol.ts';

type CallTask = Pick<Task, 'mayRepeat' | 'isStarted'> & { call: number };

/** No worker waits for a result from outside: the workflow does. */
const ENDS_TASK = new Set(['answered', 'failed', 'result.requested', 'call.responded', 'call.expired']);

const nothing = (): void => {};

/** `nudge` has the workflow read the log. */
export function executeCall(run: Run, task: CallTask, nudge: () => void): Promise<Answer> {
  const { call } = task;
  const chart = createActor(toolMachine, { id: actorIdOf(call), input: { resume: { at: 'approved' } } });

  return new Promise<Answer>((resolve) => {
    function finish(result: Answer): void {
      live.clearTimers();
      resolve(result);
    }

    async function perform(work: Work, actor: AnyActorRef): Promise<void> {
      await Promise.resolve();
      const result = await (work.type === 'start' ? start(run, task) : doWork(run, work));
      if (result?.type === 'started') {
        // An aborted run is closed by another task, which cannot know what a tool that it abandons has spent.
        run.onCancel.add(() => void storeProgress(run, call));
        run.onCancel.add(() => storeLastUpdate(run, call));
      }
      if (result && ENDS_TASK.has(result.type)) finish(result);
      else if (result) answer(actor, result);
      // A tool that has timed out gives no answer when it returns, and its refusal is on its way.
      else if (run.halted) finish(undefined);
    }

    const live = liveControls(perform, answer);
    supplyEffects(chart, (effect, actor) =>
      route(effect, actor, {
        ...live,
        // An approval's deadline is the workflow's to keep.
        timer: (timer) => (timer.timer === 'tool' ? live.timer(timer, actor) : undefined),
        // Only the run chart asks for these.
        cancel: nothing,
        abandon: nothing,
        suspend: nothing,
        release: nothing,
      }),
    );
    run.notify = (event) => {
      if (event.type.startsWith('call.')) answer(chart, event);
      if (event.type === 'call.asked') nudge();
    };
    run.onCancel.add(() => run.closed && live.clearTimers());
    chart.start();
    chart.send({ type: 'go' });
  });
}

/** Either way the log says that the tool is about to run, and it takes that once. */
async function start(run: Run, { call, mayRepeat = false, isStarted }: CallTask): Promise<Answer> {
  if (!isStarted) return doWork(run, { type: 'start', call, mayRepeat });
  try {
    // After an abort, the chart goes on to refuse the call.
    if (!run.halted) await run.write({ type: 'tool_taken', call });
  } catch {
    // A write that fails has cut the task short.
    return undefined;
  }
  const tool = toolOf(run, callAt(run.data, call));
  return { type: 'started', timeoutMs: tool && finite(timeoutOf(run, tool)) };
}

/** The task that closes an aborted run has not seen the tool's updates. What `afterToolCall` has not passed stays out of the log. */
function storeLastUpdate(run: Run, call: number): void {
  const live = liveCall(run, call);
  const content = capText(lastUpdateOf(live), run.env.settings.toolResultChars);
  if (content.length === 0 || live.answering || run.closed || run.env.settings.options.afterToolCall) return;
  run.write({ type: 'call_update', call, content })?.catch(() => {});
}
