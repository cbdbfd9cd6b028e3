// Does one piece of the charts' work, and gives the event that answers it. It needs only the run's data, so it can run
// in any process that has replayed the run's records.

import type { Work } from '../../../machines/effects.ts';
import type { RunEvent } from '../../../machines/run-context.ts';
import type { ToolEvent } from '../../../machines/tool.ts';

import type { Run } from '../run/run.ts';
import { ask, expire, settle } from './approval.ts';
import { check, refuse } from './call.ts';
import { end } from './end.ts';
import { execute, reconcile, start } from './execute.ts';
import { checkOutput, correct } from './output.ts';
import { request, retry } from './request.ts';
import { admit, begin, deliver, endTurn, peek } from './turn.ts';

/** Undefined when the run was cancelled meanwhile, and nothing waits for the answer. */
export type Answer = RunEvent | ToolEvent | undefined;
export type Step<T extends Work['type']> = (run: Run, work: Extract<Work, { type: T }>) => Promise<Answer>;

const STEPS: { [T in Work['type']]: Step<T> } = {
  begin,
  peek,
  admit,
  request,
  retry,
  check,
  ask,
  expire,
  settle,
  start,
  execute,
  reconcile,
  refuse,
  deliver,
  endTurn,
  checkOutput,
  correct,
  end,
};

/** Never rejects. An error that ends the run is answered with `failed`, which is meant for the run chart. */
export async function doWork(run: Run, work: Work): Promise<Answer> {
  try {
    return await (STEPS[work.type] as (run: Run, work: Work) => Promise<Answer>)(run, work);
  } catch (error) {
    // A hook that rejects because its signal fired has not failed.
    if (run.closed || run.cancelled) return undefined;
    run.noteFatal(error);
    return { type: 'failed' };
  }
}
