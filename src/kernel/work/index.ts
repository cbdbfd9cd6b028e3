// Does one piece of the charts' work, and gives the event that answers it. It needs only the run's data, so it can run
// in any process that has replayed the run's records.

import type { Work } from '../../../machines/effects.ts';
import type { Run } from '../run/run.ts';
import { ask, expire, settle } from './approval.ts';
import type { Answer, Handler } from './handler.ts';
import { check } from './preflight.ts';
import { compact } from './compact.ts';
import { end } from './end.ts';
import { execute, receive, reconcile } from './execute.ts';
import { refuse } from './refuse.ts';
import { start } from './start.ts';
import { checkOutput, correct } from './output.ts';
import { request, retry } from './request.ts';
import { admit, begin, deliver, endTurn, peek } from './turn.ts';

export type { Answer };

const HANDLERS: { [T in Work['type']]: Handler<T> } = {
  begin,
  peek,
  admit,
  request,
  retry,
  compact,
  check,
  ask,
  expire,
  settle,
  start,
  execute,
  reconcile,
  receive,
  refuse,
  deliver,
  endTurn,
  checkOutput,
  correct,
  end,
};

/** Never rejects. An error that ends the run is answered with `failed`, which is meant for the run chart. */
export function doWork(run: Run, work: Work): Promise<Answer> {
  const handler = HANDLERS[work.type] as (run: Run, work: Work) => Promise<Answer>;
  return handler(run, work).catch((error: unknown) => {
    // A hook that rejects because its signal fired has not failed.
    if (run.closed || run.cancelled) return undefined;
    run.noteFatal(error);
    return { type: 'failed' };
  });
}
