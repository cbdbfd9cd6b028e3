// Running one call on a worker. The workflow cannot keep a tool's time, since the wait for a worker must not count. So
// the call's own chart runs here, from its start to its result, and decides when its timeout pauses and when it is over.

import { createActor, type AnyActorRef } from 'xstate';
import { supplyEffects, type Work } from '../../../machines/effects.ts';
import { actorIdOf, toolMachine } from '../../../machines/tool.ts';
import { answer, liveControls, route } from '../../kernel/run/controls.ts';
import type { Run } from '../../kernel/run/run.ts';
import { liveCall } from '../../kernel/work/call.ts';
import { doWork, type Answer } from '../../kernel/work/index.ts';

const nothing = (): void => {};

/** `nudge` has the workflow read the log. */
export function executeCall(run: Run, call: number, mayRepeat: boolean, nudge: () => void): Promise<Answer> {
  const chart = createActor(toolMachine, { id: actorIdOf(call), input: { resume: { at: 'approved' } } });
  // With a workflow, the next call of the batch waits to hear that this one has started.
  const holdsUpOthers = run.env.settings.workflow !== undefined && call < run.data.calls.length - 1;

  return new Promise<Answer>((resolve) => {
    function finish(result: Answer): void {
      live.clearTimers();
      resolve(result);
    }

    async function perform(work: Work, actor: AnyActorRef): Promise<void> {
      await Promise.resolve();
      const result = await doWork(run, work.type === 'start' ? { ...work, mayRepeat } : work);
      if (result?.type === 'started') {
        run.onCancel.add(() => storeUsage(run, call));
        if (holdsUpOthers) nudge();
      }
      if (result?.type === 'answered' || result?.type === 'failed') finish(result);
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

/** An aborted run is closed by another task, which cannot know what a tool that it abandons has spent. */
function storeUsage(run: Run, call: number): void {
  const live = liveCall(run, call);
  const { usage, usageByModel } = live;
  if (!usage || live.answering || run.closed) return;
  live.usage = undefined;
  live.usageByModel = undefined;
  // A write that fails cuts the task short by itself.
  run.write({ type: 'note', key: 'temporal.usage', value: null, usage, usageByModel })?.catch(() => {});
}
