// A nested agent's calls are calls of its parent's conversation: once their branch is left, a repeat needs approval,
// however the parent words the task.

import { partsOf } from '../handle/parts.ts';
import type { Settings } from '../options/settings.ts';
import { addRepeatGuard, digestOfSignature, signaturesOf } from '../records/carried.ts';
import { callAt } from '../records/run-data.ts';
import type { Run } from '../run/run.ts';
import { toolOf } from './call.ts';
import { storeProgress } from './progress.ts';

/** By a child's settings: stores the digests of a call in each conversation above that child. */
const reporters = new WeakMap<Settings, (digests: string[]) => Promise<unknown>>();

/** For a child that has yet to start. What is `repeatable` is not guarded, and leaves only an empty list, for `audit`. */
export function guardChild(run: Run, call: number, child: object): void {
  const data = callAt(run.data, call);
  const tool = toolOf(run, data);
  const parts = partsOf(child);
  const local = parts?.runner.local;
  if (!parts || !local || !tool?.agent) return;

  // A call that is itself a repeat has been approved as a whole.
  if (!data.repeats && !tool.repeatable) {
    for (const guard of Object.values(run.data.carried.repeatGuards ?? {}))
      if (guard && guard.idempotencyKey === undefined) addRepeatGuard(parts.log.data.carried, guard);
    parts.log.data.revision++;
  }

  const report = (ofChild: string[]): Promise<unknown> => {
    const digests = tool.repeatable ? [] : ofChild;
    const isNews = digests.length > 0 || !data.nestedCalls;
    return Promise.all([
      isNews && !data.result ? storeProgress(run, call, digests) : undefined,
      reporters.get(run.env.settings)?.(digests),
    ]);
  };
  reporters.set(local.settings, report);
  // The child waits for its listeners, so each call is stored before it runs.
  parts.view.listeners.add((event) => {
    if (event.type !== 'tool_run_start') return undefined;
    if (local.config.toolsByName.get(event.toolName)?.repeatable) return report([]);
    const started = local.run?.data.calls.find(({ toolCall }) => toolCall.id === event.toolCallId);
    return started && report(signaturesOf(started.toolCall, started.executedArgs).map(digestOfSignature));
  });
}
